"""The best that any model could do: the true chance of ARDS, given the hidden state at algotime."""

import numpy as np
import polars as pl

from .course import advance, ards_chance


def ards_probability(truth: pl.DataFrame, rollouts: int = 64, seed: int = 0) -> pl.Series:
    """For each row of `truth`, the chance that the stay has ARDS by its end. It is null without an algotime.

    The chain is run on from the stored state, `rollouts` times. Each run withholds ARDS and adds up the chance that it
    would have begun, which is far less noisy than counting the runs in which it does.
    """
    states = truth["state"].struct.unnest()
    begun = np.isfinite(states["ards_onset"].to_numpy())
    at_risk = np.flatnonzero(
        ~begun & np.isinf(states["discharge"].to_numpy()) & truth["algotime"].is_not_null().to_numpy()
    )
    probability, rng = begun.astype(float), np.random.default_rng(seed)
    for rows in np.array_split(at_risk, len(at_risk) * rollouts // 50_000 + 1):
        probability[rows] = 1 - _spared(states[np.repeat(rows, rollouts)], rng).reshape(-1, rollouts).mean(axis=1)
    return truth.select(ards_probability=pl.when(pl.col("algotime").is_not_null()).then(probability)).to_series()


def _spared(states: pl.DataFrame, rng: np.random.Generator) -> np.ndarray:
    state = {column.name: column.to_numpy(writable=True) for column in states}
    spared, rows = np.ones(len(states)), np.arange(len(states))
    while len(rows):
        spared[rows] *= 1 - ards_chance(state)
        advance(state, rng)
        staying = np.flatnonzero(np.isinf(state["discharge"]))
        state, rows = {name: values[staying] for name, values in state.items()}, rows[staying]
    return spared
