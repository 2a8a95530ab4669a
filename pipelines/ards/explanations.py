"""What the network attended to, and what moved its scores. They describe the model, and not the illness."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl

from ...schemas.tables.models import OUTCOMES
from ..training.examples import Examples

Row = dict[str, Any]


def attention_rows(steps: np.ndarray, weights: np.ndarray, names: list[str]) -> Iterator[Row]:
    """Each step's weight, and the scaled values that were measured at the step with the most."""
    for step, weight in enumerate(weights, start=1 - len(steps)):
        yield {"method": "attention", "step": step, "value": float(weight)}
    peak = int(weights.argmax())
    for name, value, measured in zip(names, *steps[peak].reshape(2, -1), strict=True):
        if measured:
            yield {"method": "peak_value", "step": peak + 1 - len(steps), "feature": name, "value": float(value)}


def shapley(
    predict: Callable[[Examples], np.ndarray], steps: np.ndarray, orders: int, seed: int
) -> tuple[float, np.ndarray]:
    """The base value, and each feature's Shapley value over all its steps. Together they add up to the prediction.

    An absent feature is still measured when it was, but has the value 0, the middle of its normal range.
    Every random order is also taken in reverse, which is exact for interactions of two features.
    """
    features = steps.shape[1] // 2
    players = np.flatnonzero(steps[:, :features].any(axis=0))
    turns = np.random.default_rng(seed).permuted(np.tile(np.arange(len(players)), (orders, 1)), axis=1)
    turns = np.vstack([turns, len(players) - 1 - turns])
    present = np.ones((len(turns), len(players) + 1, 1, 2 * features), np.float32)
    present[:, :, 0, players] = turns[:, None, :] < np.arange(len(players) + 1)[:, None]
    coalitions = Examples((present * steps).reshape(-1, 2 * features), np.full(present[..., 0].size, len(steps)))
    worth = predict(coalitions).reshape(len(turns), -1)
    values = np.zeros(features)
    values[players] = np.take_along_axis(np.diff(worth), turns, axis=1).mean(axis=0)
    return float(worth[0, 0]), values


def by_outcome(scored: pl.DataFrame, threshold: float, each: int, seed: int) -> pl.DataFrame:
    """A random few of the rows, which have `score` and `label`, for each `outcome` at the threshold."""
    flagged, case = pl.col("score") >= threshold, pl.col("label") == 1
    rules = flagged & case, flagged & ~case, ~flagged & ~case, ~flagged & case
    return pl.concat(
        at_random(scored.filter(rule), each, seed).with_columns(outcome=pl.lit(outcome))
        for outcome, rule in zip(OUTCOMES, rules, strict=True)
    )


def at_random(rows: pl.DataFrame, count: int, seed: int) -> pl.DataFrame:
    return rows[np.sort(np.random.default_rng(seed).permutation(rows.height)[:count])]
