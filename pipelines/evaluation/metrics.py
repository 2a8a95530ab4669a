"""The rows of `metrics` and `comparisons`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from ...schemas.errors import LungcastError
from ...schemas.settings.evaluation import EvaluationSettings
from ...schemas.tables.evaluation import COMPARISONS, METRICS
from .bootstrap import Resamples, interval
from .measures import ALL_METRICS, AT_THRESHOLD, measure, trials
from .ranking import Ranking, ranked
from .results import result_rows
from .subgroups import subgroup_columns, subgroups

_PREDICTION = ["site", "encounter_id", "time", "target"]
_COMPARED = ("auroc", "auprc", "brier")


def evaluate(
    scored: pl.DataFrame, settings: EvaluationSettings, thresholds: Mapping[str, float] | None = None
) -> pl.DataFrame:
    """One model's rows of `metrics`, without `task`, `model`, `version` and `run_id`.

    `scored` has site, patient_id, target, split, label (0 or 1) and score; rows with a null label, score or split are
    left out. Each of hospital, sex, age and race adds its subgroups. `known` is true where the case was already
    diagnosed at the prediction time, and null for targets that have no such time.
    `thresholds` holds one per target, from `choose_thresholds`.
    """
    found = []
    for key, rows in ranked(scored, keep=subgroup_columns(scored.columns, settings.age_cuts)):
        whole, threshold = Ranking.of(rows), (thresholds or {}).get(key["target"])
        resamples = Resamples.draw(whole.patients(), settings.resamples, settings.seed)
        for subgroup, members in subgroups(rows):
            ranking = whole.take(members)
            measures = measure(ranking, resamples, threshold, settings.min_events, whole.holds_probabilities)
            patients = trials(ranking, threshold)
            for metric in ALL_METRICS:
                used = threshold if metric in AT_THRESHOLD else None
                row = key | {"subgroup": subgroup, "metric": metric, "threshold": used} | ranking.counts
                found.append(row | _estimate(measures[metric], patients.get(metric), settings.confidence))
    return result_rows(METRICS, found)


def compare(scored: pl.DataFrame, baseline: pl.DataFrame, settings: EvaluationSettings) -> pl.DataFrame:
    """Rows of `comparisons`, without the columns that name the task, the two models and the run.

    Both frames are as for `evaluate`, with encounter_id and time. Only the predictions that both made are compared.
    """
    if any(frame.select(_PREDICTION).is_duplicated().any() for frame in (scored, baseline)):
        raise LungcastError("A model has two scores for one encounter, time and target. Compare one version and mode.")
    other = baseline.select(*_PREDICTION, other=pl.col("score").cast(pl.Float64)).drop_nulls("other")
    both = scored.join(other, on=_PREDICTION, how="inner", nulls_equal=True)
    found = []
    for (key, rows), (_, other_rows) in zip(
        ranked(both), ranked(both.drop_nulls("score").with_columns(score="other")), strict=True
    ):
        pair = Ranking.of(rows), Ranking.of(other_rows)
        resamples = Resamples.draw(pair[0].patients(), settings.resamples, settings.seed)
        ours, theirs = (measure(one, resamples, None, settings.min_events, one.holds_probabilities) for one in pair)
        for metric in _COMPARED:
            difference = _difference(ours[metric], theirs[metric], settings.confidence)
            found.append(key | {"metric": metric} | pair[0].counts | difference)
    return result_rows(COMPARISONS, found)


def _estimate(draws: np.ndarray | str, patients: int | None, confidence: float) -> dict[str, Any]:
    if isinstance(draws, str):
        return {"note": draws}
    low, high = interval(draws[1:], confidence)
    if patients and low == high and low in (0, 1):
        # Ten out of ten is the same in every resample, yet far from certain. The exact binomial bound says how far.
        bound = ((1 - confidence) / 2) ** (1 / patients)
        low, high = (bound, 1.0) if low == 1 else (0.0, 1 - bound)
    return {"value": float(draws[0]), "low": low, "high": high}


def _difference(ours: np.ndarray | str, theirs: np.ndarray | str, confidence: float) -> dict[str, Any]:
    if isinstance(ours, str) or isinstance(theirs, str):
        return {"note": ours if isinstance(ours, str) else theirs}
    gap = ours - theirs
    draws = gap[1:][np.isfinite(gap[1:])]
    low, high = interval(draws, confidence)
    # Adding one keeps p above zero: a thousand resamples cannot show less than about 0.002.
    tail = (min((draws <= 0).sum(), (draws >= 0).sum()) + 1) / (len(draws) + 1)
    values = {"value": ours[0], "baseline_value": theirs[0], "difference": gap[0]}
    return values | {"low": low, "high": high, "p": min(1.0, 2 * tail)}
