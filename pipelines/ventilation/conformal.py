"""Telling when a network's state is unlike both classes' training states, after Shashikumar et al., 2021.

They compare states by cosine. A trained state lies close to a plane, where any input has a familiar direction, so the
measure here is the Mahalanobis distance.
"""

import math
from typing import TypedDict

import numpy as np

_TRUSTED_SHARE = 0.8
_SHRINKAGE = 0.01


class TrustSet(TypedDict):
    """The mean and spread of a class's well-fitted states, and the greatest distance from them that conforms."""

    centre: list[float]
    whitening: list[list[float]]
    reach: float


def trust_set(states: np.ndarray, errors: np.ndarray, held_out: np.ndarray, level: float) -> TrustSet | None:
    """`held_out` has one state for each encounter. With too few of them nothing can be rejected at this level."""
    rank = math.floor(round(level * (len(held_out) + 1), 9))
    if not rank or len(states) < 3:
        return None
    trusted = states[errors <= np.quantile(errors, _TRUSTED_SHARE)]
    spread = np.atleast_2d(np.cov(trusted.T))
    spread += (_SHRINKAGE * spread.diagonal().mean() + 1e-12) * np.eye(len(spread))
    whitening = np.linalg.inv(np.linalg.cholesky(spread)).T.round(6)
    found = TrustSet(centre=trusted.mean(0).tolist(), whitening=whitening.tolist(), reach=0)
    found["reach"] = float(np.sort(distances(held_out, found))[-rank])
    return found


def distances(states: np.ndarray, trusted: TrustSet) -> np.ndarray:
    # Rounding removes the last digits, which depend on the batch.
    return np.linalg.norm((states - trusted["centre"]) @ np.array(trusted["whitening"]), axis=1).astype(np.float32)


def indeterminate(states: np.ndarray, sets: list[TrustSet]) -> np.ndarray:
    """Whether the p-value is at most the level for every class."""
    return np.all([distances(states, one) > one["reach"] for one in sets], axis=0)
