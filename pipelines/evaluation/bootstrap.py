"""The bootstrap of patients, as weights on rows that are sorted once.

In each resample every patient has an independent Poisson(1) weight. The weights are windows onto one seeded stream:
patient p has `stream[start[p] + r]` in resample r. So no matrix of patients by resamples is ever built, and a row's
weights lie side by side, where one instruction handles many.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numba
import numpy as np

from .ranking import Ranking

_STREAM = 1 << 21
_BLOCK = 512  # Resamples per pass over the rows: their running totals then fit the first-level cache.


@lru_cache(maxsize=2)
def _stream(seed: int, length: int) -> np.ndarray:
    return np.random.default_rng([seed, 0]).poisson(1, length).astype(np.uint8)


@dataclass(frozen=True)
class Resamples:
    stream: np.ndarray
    start: np.ndarray
    count: int

    @classmethod
    def draw(cls, patients: int, count: int, seed: int) -> "Resamples":
        # Starts differ, so the weights within a resample are independent. With many patients the windows overlap, and
        # a draw serves another, random patient in another resample, which leaves resamples all but uncorrelated.
        length = max(_STREAM, 4 * patients)
        start = np.random.default_rng([seed, 1]).permutation(patients) * (length // patients)
        return cls(_stream(seed, length + count), start, count)

    def weights(self, resample: int) -> np.ndarray:
        """Each patient's weight in one resample, for a statistic that `totals` does not cover."""
        return self.stream[self.start + resample]


class Totals(NamedTuple):
    """Weighted totals. Along the last axis of each, the data as it is comes first and then every resample."""

    positives: np.ndarray
    negatives: np.ndarray
    true_positives: np.ndarray
    false_positives: np.ndarray
    misranked: np.ndarray
    """Pairs whose negative outscores its positive. A tie is half a pair."""
    precision: np.ndarray
    """The precision at each positive's score, summed."""
    sums: np.ndarray


def totals(ranking: Ranking, resamples: Resamples, flagged: int, terms: np.ndarray) -> Totals:
    """Totals with the first `flagged` rows flagged. `sums` adds up each row of `terms`, which has one value per row."""
    rows = ranking.label, _step_ends(ranking), flagged, np.ascontiguousarray(terms.T)
    start = resamples.start[ranking.patient]
    parts = [_walk(np.ones(1, np.uint8), np.zeros_like(start), 1, *rows)]
    for first in range(0, resamples.count, _BLOCK):
        parts.append(_walk(resamples.stream[first:], start, min(_BLOCK, resamples.count - first), *rows))
    found = np.hstack(parts)
    return Totals(*found[:6], sums=found[6:])


def _step_ends(ranking: Ranking) -> np.ndarray:
    """Where the curves turn: at both ends of each run of equal scores that holds a positive."""
    run_ends = np.flatnonzero(np.append(ranking.score[1:] != ranking.score[:-1], True))
    has_positive = np.diff(np.cumsum(ranking.label)[run_ends], prepend=0) > 0
    ends = np.zeros(len(ranking.score), np.bool_)
    ends[run_ends] = has_positive | np.append(has_positive[1:], False)
    return ends


@numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
def _walk(
    stream: np.ndarray,
    start: np.ndarray,
    count: int,
    label: np.ndarray,
    step_ends: np.ndarray,
    flagged: int,
    terms: np.ndarray,
) -> np.ndarray:
    found = np.zeros((6 + terms.shape[1], count))
    positives, negatives, misranked, precision = found[0], found[1], found[4], found[5]
    positives_before, negatives_before = np.zeros(count), np.zeros(count)
    for row in range(len(label)):
        weights = stream[start[row] : start[row] + count]
        side = positives if label[row] else negatives
        for r in range(count):
            side[r] += weights[r]
        for term in range(terms.shape[1]):
            total, value = found[6 + term], terms[row, term]
            for r in range(count):
                total[r] += weights[r] * value
        if step_ends[row]:
            for r in range(count):
                gained = positives[r] - positives_before[r]
                misranked[r] += gained * (negatives[r] + negatives_before[r]) * 0.5
                precision[r] += gained * positives[r] / max(positives[r] + negatives[r], 1.0)
                positives_before[r], negatives_before[r] = positives[r], negatives[r]
        if row + 1 == flagged:
            for r in range(count):
                found[2, r], found[3, r] = positives[r], negatives[r]
    return found


def interval(draws: np.ndarray, confidence: float) -> tuple[float, float]:
    """The percentile interval, over the resamples in which the statistic exists."""
    draws = np.sort(draws[np.isfinite(draws)])
    places = np.array([1 - confidence, 1 + confidence]) / 2 * (len(draws) - 1)
    low, high = np.interp(places, np.arange(len(draws)), draws)
    return float(low), float(high)
