"""The models of the paper's experiments, as variations on a main one."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from ...schemas.settings.ards import StudySettings
from ...schemas.settings.evaluation import EvaluationSettings
from ..evaluation.splits import hospital_folds
from ..evaluation.subgroups import HOSPITAL
from ..training.model import Model
from .models import FLAT_TREES, SUMMARY_TREES


def variant(model: Model, suffix: str, purpose: str, targets: list[str] | None = None, **changes: Any) -> Model:
    """An untrained model like this one. A change to a section of the settings names only the keys that differ."""
    changed = {key: model.settings[key] | new if isinstance(new, dict) else new for key, new in changes.items()}
    name = "_".join(filter(None, [model.kind, suffix]))
    return Model(name, model.kind, purpose, targets or model.targets, model.settings | changed)


def candidates(network: Model, trees: Model, study: StudySettings) -> list[Model]:
    """The grids. The trees of each target are a model of their own, so those of the first stand for all."""
    networks = [
        variant(
            network,
            f"search_{layers}x{units}_{rate}",
            "search",
            network={"layers": layers, "units": units},
            training={"learning_rate": rate},
        )
        for layers, units, rate in product(study.layers, study.units, study.learning_rates)
    ]
    boosted = [
        variant(
            replace(trees, kind=kind),
            f"search_{depth}_{rate}",
            "search",
            trees.targets[:1],
            trees={"depth": depth, "learning_rate": rate},
        )
        for kind, depth, rate in product((SUMMARY_TREES, FLAT_TREES), study.tree_depths, study.tree_learning_rates)
    ]
    return list({model.name: model for model in networks + boosted}.values())


def fewer_targets(network: Model, aurocs: np.ndarray, count: int) -> Model:
    """Keep the first target, on which training stops, and the best others. One without an AUROC is the worst."""
    best = np.argsort(-np.nan_to_num(aurocs[1:], nan=-1), kind="stable")[: count - 1] + 1
    return variant(network, f"{count}_targets", "fewer_targets", [network.targets[i] for i in [0, *sorted(best)]])


def rivals(network: Model, study: StudySettings) -> list[Model]:
    """Networks without attention, with one target, and from other seeds."""
    found = [variant(network, "no_attention", "no_attention", network={"attention": False})]
    for target in network.targets:
        if target in (*study.single_targets, *study.convergence_targets):
            found.append(variant(network, f"only_{target}", "single_task", [target]))
    # Convergence is compared over all epochs, so none of these stops early.
    unstopped = {"patience": network.settings["training"]["epochs"]}
    lists = {"": network.targets} | {f"only_{t}_": [t] for t in network.targets if t in study.convergence_targets}
    for (prefix, targets), number in product(lists.items(), range(1, study.seeds + 1)):
        seed = network.settings["seed"] + number
        found.append(variant(network, f"{prefix}seed_{seed}", "convergence", targets, seed=seed, training=unstopped))
    return found


def hospitals_left_out(stays: pl.DataFrame, most: int, settings: EvaluationSettings) -> Iterator[pl.DataFrame]:
    """`stays` with the `side` of each fold. A site with more than `most` hospitals has them dealt into groups."""
    grouped = stays.with_columns(hospital=(pl.col("hospital").rank("dense").over("site") % most).cast(pl.String))
    if grouped.n_unique(HOSPITAL) > 1:
        for _, fold in hospital_folds(grouped, settings):
            if "train" in fold["split"]:
                yield stays.with_columns(side=fold["split"].replace("test", "external"))
