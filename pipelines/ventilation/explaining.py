"""What a network can say beside its score: whether it conforms, and which inputs it rests on."""

from dataclasses import replace

import numpy as np
import polars as pl
from scipy.special import expit

from ..tasks.models import members, network_of
from ..tasks.teaching import LABEL, STAY
from ..training.examples import Labelled
from ..training.model import Model, Trial
from .conformal import indeterminate, trust_set

_MOST_TRUSTED = 2500
_ROWS_AT_ONCE = 8192


def with_trust_sets(model: Model, trial: Trial, data: Labelled) -> Model:
    """Add the conformal module, where asked for and data suffice. It reads the first member, whose `trial` this is."""
    if not (level := model.settings["model"].get("abstain")):
        return model
    network, rng, sets = network_of(members(model)[0]), np.random.default_rng(trial.model.settings["seed"]), []
    for label in (0, 1):
        train, held_out = (rng.permutation(data.find(rows)) for rows in (trial.train, trial.validation))
        train, held_out = (rows[data.targets[rows, LABEL] == label] for rows in (train, held_out))
        one_each = held_out[np.unique(data.targets[held_out, STAY], return_index=True)[1]]
        states, odds = network.read(data.examples.steps[train[:_MOST_TRUSTED]])
        sets.append(
            trust_set(states, np.abs(expit(odds) - label), network.read(data.examples.steps[one_each])[0], level)
        )
    return replace(model, settings=model.settings | {"trust_sets": sets if all(sets) else None})


def abstains(model: Model, matrix: np.ndarray) -> np.ndarray:
    return indeterminate(network_of(members(model)[0]).read(matrix)[0], model.settings["trust_sets"])


def relevance(model: Model, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gradient times input, and the gradient, of the raw log odds for each standardised input."""
    networks, found = [network_of(one).float() for one in members(model)], np.zeros((2, *matrix.shape), np.float32)
    for start in range(0, len(matrix), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        for network in networks:
            gradient, inputs = network.slopes(matrix[part])
            found[:, part] += gradient * inputs, gradient
    return found[0] / len(networks), found[1] / len(networks)


def top_reasons(model: Model, matrix: np.ndarray, moments: pl.DataFrame) -> pl.DataFrame:
    """Each of the moments once for each of its most relevant inputs, with rank, input, relevance and direction."""
    values, gradient = relevance(model, matrix)
    order = np.argsort(-np.abs(values), axis=1)[:, : model.settings["model"]["reasons"]]
    row, rank = np.indices(order.shape).reshape(2, -1)
    return moments[row].with_columns(
        rank=rank + 1,
        input=pl.Series(model.settings["columns"]).gather(order.ravel()),
        relevance=values[row, order.ravel()],
        direction=np.sign(gradient[row, order.ravel()]),
    )


def relevance_sums(model: Model, matrix: np.ndarray) -> pl.DataFrame:
    """For each input, over the rows that have it: the sums of its relevance's size and of its direction."""
    (values, gradient), present = relevance(model, matrix), ~np.isnan(matrix)
    sums = {"size": np.abs(values).sum(0, float), "signs": (np.sign(gradient) * present).sum(0, float)}
    return pl.DataFrame({"input": model.settings["columns"], "present": present.sum(0), "n": len(matrix)} | sums)
