"""What is fitted on validation data once a model is trained: its calibration, then its thresholds."""

import math
from collections.abc import Mapping
from typing import TypedDict

import numpy as np
import polars as pl
from scipy.special import expit

from ...schemas.errors import LungcastError
from ...schemas.settings.evaluation import EvaluationSettings
from .logistic import fit_logistic, log_odds
from .ranking import Ranking, ranked

_LEAST_SLOPE = 0.01


class Calibration(TypedDict):
    """Calibrated log odds are `slope` times the raw log odds, plus `intercept`. It is plain JSON."""

    slope: float
    intercept: float
    fitted: bool
    """False where there was not enough data, and scores pass as they are."""


def fit_calibration(scored: pl.DataFrame, settings: EvaluationSettings) -> dict[str, Calibration]:
    """Platt scaling for each target, fitted on the `validation` rows of a frame as for `evaluate`."""
    unchanged = Calibration(slope=1.0, intercept=0.0, fitted=False)
    fits = {target: _platt(ranking) for target, ranking in _validation(scored, settings).items()}
    return {target: fits.get(target) or unchanged for target in scored["target"].unique().sort()}


def calibrate(scored: pl.DataFrame, calibrations: Mapping[str, Calibration]) -> pl.DataFrame:
    """`scored`, which needs only `target` and `score`, with its scores calibrated."""
    slope, intercept, fitted = (
        scored["target"].replace_strict({target: fit[name] for target, fit in calibrations.items()}).to_numpy()
        for name in ("slope", "intercept", "fitted")
    )
    raw = scored["score"].cast(pl.Float64)
    calibrated = pl.Series(expit(slope * log_odds(raw.to_numpy()) + intercept))
    return scored.with_columns(score=calibrated.zip_with(pl.Series(fitted) & raw.is_not_null(), raw))


def choose_thresholds(scored: pl.DataFrame, settings: EvaluationSettings) -> dict[str, float]:
    """For each target, the highest threshold that reaches the wanted sensitivity on the `validation` rows.

    Calibrate first. A target with too few events gets no threshold.
    """
    thresholds = {}
    for target, ranking in _validation(scored, settings).items():
        cases = ranking.score[ranking.label]
        needed = max(1, math.ceil(round(settings.sensitivity * len(cases), 9)))
        thresholds[target] = float(cases[needed - 1])
    return thresholds


def _validation(scored: pl.DataFrame, settings: EvaluationSettings) -> dict[str, Ranking]:
    groups = ranked(scored.filter(pl.col("split") == "validation"))
    rankings = {key["target"]: Ranking.of(rows) for key, rows in groups}
    return {target: ranking for target, ranking in rankings.items() if ranking.enough(settings.min_events)}


def _platt(ranking: Ranking) -> Calibration | None:
    if not ranking.holds_probabilities:
        raise LungcastError("Calibration needs scores between 0 and 1. Pass the model's output through a sigmoid.")
    positives, negatives = ranking.label.sum(), (~ranking.label).sum()
    # Platt's softened labels keep the fit finite when the classes do not overlap.
    label = np.where(ranking.label, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    odds = log_odds(ranking.score)
    line = np.array([np.ones_like(odds), odds])
    fit = fit_logistic(line, label) if odds[0] > odds[-1] else None
    if fit is not None and fit[1] >= _LEAST_SLOPE:
        return Calibration(slope=float(fit[1]), intercept=float(fit[0]), fitted=True)
    # A negative slope would reverse the model's ranking. Scores that say nothing shrink to the prevalence instead.
    fit = fit_logistic(line[:1], label, offset=_LEAST_SLOPE * odds)
    return None if fit is None else Calibration(slope=_LEAST_SLOPE, intercept=float(fit[0]), fitted=True)
