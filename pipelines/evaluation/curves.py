"""The rows of `curves`: few enough points to store and draw, each of them exact."""

import numpy as np
import polars as pl

from ...schemas.settings.evaluation import EvaluationSettings
from ...schemas.tables.evaluation import CURVES
from .measures import net_benefit
from .ranking import Ranking, ranked
from .results import result_rows

_STEPS = 50
_CALIBRATION_BINS = 10
_DECISION_THRESHOLDS = np.concatenate([np.arange(1, 20) / 200, np.arange(5, 46) / 50])

Curve = dict[str, np.ndarray | float]


def curves(scored: pl.DataFrame, settings: EvaluationSettings) -> pl.DataFrame:
    """One model's rows of `curves`, without `task`, `model`, `version` and `run_id`, from a frame as for `evaluate`.

    A target and split with too few events has none.
    """
    found = []
    for key, rows in ranked(scored):
        ranking = Ranking.of(rows)
        if not ranking.enough(settings.min_events):
            continue
        drawn = _discrimination(ranking)
        if ranking.holds_probabilities:
            drawn |= {"calibration": _calibration(ranking), "decision": _decision(ranking)}
        for name, curve in drawn.items():
            found += [key | {"curve": name} | point for point in pl.DataFrame(curve).with_row_index("point").to_dicts()]
    return result_rows(CURVES, found)


def _counts_at(ranking: Ranking, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The true and the false positives at each threshold."""
    flagged = np.searchsorted(-ranking.score, -thresholds, side="right")
    hits = np.append(0, np.cumsum(ranking.label))[flagged]
    return hits, flagged - hits


def _discrimination(ranking: Ranking) -> dict[str, Curve]:
    # Equal steps among the positives and among the negatives leave no gap on either axis, however rare the label.
    sides = ranking.score[ranking.label], ranking.score[~ranking.label]
    steps = [np.quantile(side, np.linspace(0, 1, _STEPS + 1), method="nearest") for side in sides]
    thresholds = np.unique(steps)[::-1]
    hits, false_alarms = _counts_at(ranking, thresholds)
    recall, rate = hits / hits[-1], np.append(0, false_alarms / false_alarms[-1])
    precision, prevalence = hits / (hits + false_alarms), float(ranking.label.mean())
    return {
        "roc": {"x": rate, "y": np.append(0, recall), "reference": rate, "threshold": np.append(np.nan, thresholds)},
        "precision_recall": {"x": recall, "y": precision, "reference": prevalence, "threshold": thresholds},
    }


def _calibration(ranking: Ranking) -> Curve:
    """Tenths of the rows by score. Equal scores stay together, so there may be fewer."""
    score, label = ranking.score[::-1], ranking.label[::-1]
    lowest = np.unique(score[np.arange(_CALIBRATION_BINS) * len(score) // _CALIBRATION_BINS])
    part = np.searchsorted(lowest, score, side="right") - 1
    mean_score, share = (np.bincount(part, values) / np.bincount(part) for values in (score, label))
    return {"x": mean_score, "y": share, "reference": mean_score, "threshold": lowest}


def _decision(ranking: Ranking) -> Curve:
    at, n, prevalence = _DECISION_THRESHOLDS, len(ranking.label), ranking.label.mean()
    hits, false_alarms = _counts_at(ranking, at)
    flag_all = net_benefit(prevalence, 1 - prevalence, at)
    return {"x": at, "y": net_benefit(hits / n, false_alarms / n, at), "reference": flag_all, "threshold": at}
