"""Judging a fit on validation data. Targets are examples by targets, with NaN where a label is undecided."""

import numpy as np
from scipy.special import logit
from scipy.stats import rankdata

_EDGE = 1e-12


def aurocs(scores: np.ndarray, targets: np.ndarray, cases: int) -> np.ndarray:
    """Each target's AUROC, or NaN if it has fewer cases or controls than `cases`."""
    found = np.full(targets.shape[1], np.nan)
    for column, (score, label) in enumerate(zip(scores.T, targets.T, strict=True)):
        positives, negatives = (label == 1).sum(), (label == 0).sum()
        if min(positives, negatives) >= cases:
            decided = ~np.isnan(label)
            mean_rank = rankdata(score[decided])[label[decided] == 1].mean()
            found[column] = (mean_rank - (positives + 1) / 2) / negatives
    return found


def losses(scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each target's mean cross-entropy, or 0 if none of its labels is decided."""
    decided = ~np.isnan(targets)
    likelihood = np.where(targets == 1, scores, 1 - scores).clip(_EDGE)
    return -(np.log(likelihood) * decided).sum(0) / decided.sum(0).clip(1)


def merit(scores: np.ndarray, targets: np.ndarray, cases: int) -> float:
    """Higher is better: the first target's AUROC or, where too few cases make that noise, minus the mean loss."""
    first = aurocs(scores[:, :1], targets[:, :1], cases)[0]
    return float(-losses(scores, targets).mean() if np.isnan(first) else first)


def counts(targets: np.ndarray) -> np.ndarray:
    return np.array([(targets == 1).sum(0), (~np.isnan(targets)).sum(0)], np.float64)


def prior_log_odds(counts: np.ndarray) -> np.ndarray:
    """Where a model starts. Half a case keeps it finite for a target with one class."""
    return logit((counts[0] + 0.5) / (counts[1] + 1))
