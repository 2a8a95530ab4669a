"""Telling when a network's state is unlike both classes' training states, after Shashikumar et al., 2021."""

import math
from typing import TypedDict

import numpy as np

_TRUSTED_SHARE = 0.8


class TrustSet(TypedDict):
    """The mean direction of a class's well-fitted states, and the least likeness to it that conforms."""

    centre: list[float]
    least: float


def trust_set(states: np.ndarray, errors: np.ndarray, held_out: np.ndarray, level: float) -> TrustSet | None:
    """`held_out` has one state for each encounter. With too few of them nothing can be rejected at this level."""
    rank = math.floor(round(level * (len(held_out) + 1), 9))
    if not rank or not len(states):
        return None
    # Likeness to the mean direction ranks as the sum of cosines to all members does, and keeps no patient's state.
    centre = _directions(states[errors <= np.quantile(errors, _TRUSTED_SHARE)]).mean(0)
    return TrustSet(centre=centre.tolist(), least=float(np.sort(_directions(held_out) @ centre)[rank - 1]))


def indeterminate(states: np.ndarray, sets: list[TrustSet]) -> np.ndarray:
    """Whether the p-value is at most the level for every class."""
    directions = _directions(states)
    return np.all([directions @ one["centre"] < one["least"] for one in sets], axis=0)


def _directions(states: np.ndarray) -> np.ndarray:
    return states / np.linalg.norm(states, axis=1, keepdims=True).clip(1e-12)
