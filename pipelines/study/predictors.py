"""Fitted models as plain arrays. Whatever library fitted one, scoring needs only NumPy and one compiled loop."""

from dataclasses import dataclass

import numba
import numpy as np
from scipy.special import expit

from ..evaluation.logistic import log_odds
from .preparation import Preparation

_EVERY_ROW = np.ones((0, 0), bool)


@dataclass(frozen=True)
class Linear:
    low: np.ndarray
    high: np.ndarray
    slopes: np.ndarray
    intercept: float

    def probability(self, x: np.ndarray) -> np.ndarray:
        return expit(x.clip(self.low, self.high) @ self.slopes + self.intercept)


@dataclass(frozen=True)
class Trees:
    """Trees whose leaves add up, with `offset`, to log odds or else to a probability.

    Tree i has the nodes from `starts[i]`, and numbers its children from there. A leaf's children are -1.
    """

    starts: np.ndarray
    left: np.ndarray
    right: np.ndarray
    column: np.ndarray
    threshold: np.ndarray
    value: np.ndarray
    weight: np.ndarray
    offset: float
    gives_odds: bool

    def total(self, x: np.ndarray, counted: np.ndarray = _EVERY_ROW) -> np.ndarray:
        """`counted`, by tree and row, can leave trees out of a row's sum."""
        nodes = self.starts, self.left, self.right, self.column, self.threshold, self.value
        return _add_leaves(*nodes, np.ascontiguousarray(x, np.float32), counted) + self.offset

    def probability(self, x: np.ndarray) -> np.ndarray:
        return expit(self.total(x)) if self.gives_odds else self.total(x)


@dataclass(frozen=True)
class Cascade:
    """A Deep Forest. Each layer's forests see the inputs and the probabilities of the layer before."""

    layers: list[list[Trees]]

    def probability(self, x: np.ndarray) -> np.ndarray:
        votes = np.empty((len(x), 0), np.float32)
        for forests in self.layers:
            seen = np.hstack([x, votes], dtype=np.float32)
            votes = np.column_stack([forest.probability(seen) for forest in forests])
        return votes.mean(axis=1)


@dataclass(frozen=True)
class Member:
    """A predictor, the columns of the matrix that it reads, and the line that turns its log odds into its part."""

    columns: np.ndarray
    predictor: Linear | Trees | Cascade
    slope: float = 1.0
    intercept: float = 0.0

    def odds(self, x: np.ndarray) -> np.ndarray:
        return self.slope * log_odds(self.predictor.probability(x[:, self.columns])) + self.intercept


@dataclass(frozen=True)
class Fitted:
    """A whole model, short of its calibration. Its log odds are the sum over its members; only a blend has several."""

    preparation: Preparation
    members: list[Member]

    @property
    def features(self) -> list[str]:
        """Those that it predicts from. The preparation's others only help to impute them."""
        columns = np.unique(np.concatenate([member.columns for member in self.members]))
        return list(dict.fromkeys(self.preparation.terms[column].feature for column in columns))

    def probability(self, x: np.ndarray) -> np.ndarray:
        return expit(np.sum([member.odds(x) for member in self.members], axis=0))


@numba.njit(cache=True, nogil=True)
def _add_leaves(
    starts: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    column: np.ndarray,
    threshold: np.ndarray,
    value: np.ndarray,
    x: np.ndarray,
    counted: np.ndarray,
) -> np.ndarray:
    total = np.zeros(len(x))
    for tree, root in enumerate(starts):
        for row in range(len(x)):
            if len(counted) == 0 or counted[tree, row]:
                node = root
                while left[node] >= 0:
                    node = root + (left[node] if x[row, column[node]] <= threshold[node] else right[node])
                total[row] += value[node]
    return total
