"""Early against late diagnosis at a fixed hour, adjusted for severity by overlap weights (Li et al. 2018).

Each case is weighted by its probability of being in the other group. That balances the mean of every covariate, and
no weight can exceed 1, so a few unusual cases cannot carry the estimate.
"""

import numpy as np
import polars as pl
import polars.selectors as cs
from scipy import stats
from scipy.special import expit

from ...schemas.settings.evaluation import EvaluationSettings
from ...schemas.tables.evaluation import NOT_ENOUGH_DATA
from ..evaluation.logistic import fit_logistic, information
from ..evaluation.subgroups import PATIENT
from .mortality import Counts, Row, normal_interval, with_interval

_RIDGE = 1e-3  # Only enough to keep the fit finite when covariates repeat each other or separate the groups.


def adjusted(cases: pl.DataFrame, settings: EvaluationSettings) -> Row:
    """`cases` has site, patient_id, subgroup (its hospital), early, died and the `severity_` columns."""
    counts = Counts.of(cases)
    if not counts.enough(settings):
        return counts.columns() | {"note": NOT_ENOUGH_DATA}
    severity = _severity(cases)
    if not severity:
        return counts.columns() | {"note": "no measure of severity to adjust for"}
    inputs = np.array([np.ones(cases.height), *severity, *_hospitals(cases, settings)])
    # With fewer than two cases of the smaller group per covariate, the propensity model fits noise.
    if min(counts.early_n, counts.late_n) < 2 * len(inputs):
        return counts.columns() | {"note": f"{NOT_ENOUGH_DATA} for {len(inputs) - 1} covariates"}
    early = cases["early"].to_numpy()
    coefficients = fit_logistic(inputs, early, ridge=_RIDGE)
    propensity = early.astype(float) if coefficients is None else expit(coefficients @ inputs)
    # The area that the two groups' densities of the propensity share, by Bayes' rule.
    overlap = min(1.0, float(np.minimum(propensity / early.mean(), (1 - propensity) / (1 - early.mean())).mean()))
    if overlap < settings.min_overlap:
        return counts.columns() | {"overlap": overlap, "note": "the groups overlap too little to be compared"}
    return counts.columns() | {"overlap": overlap} | _effect(cases, inputs, propensity, settings.confidence)


def _severity(cases: pl.DataFrame) -> list[np.ndarray]:
    """Standardised measures. A missing value takes the mean, and that it is missing becomes a covariate."""
    covariates, patterns = [], {}
    for column in cases.select(cs.starts_with("severity_").cast(pl.Float64)):
        values = column.to_numpy()
        seen = np.isfinite(values)
        if seen.any() and values[seen].min() < values[seen].max():
            covariates.append(np.where(seen, (values - values[seen].mean()) / values[seen].std(), 0))
            if not seen.all():
                patterns[seen.tobytes()] = ~seen
    return covariates + list(patterns.values())


def _hospitals(cases: pl.DataFrame, settings: EvaluationSettings) -> list[np.ndarray]:
    """A flag for each hospital with enough cases for its own term. The small ones share the intercept."""
    sizes = cases["subgroup"].value_counts().sort("subgroup")
    large = sizes.filter(pl.col("count") >= 2 * settings.min_events)["subgroup"]
    return [(cases["subgroup"] == name).to_numpy() for name in (large[1:] if len(large) == len(sizes) else large)]


def _effect(cases: pl.DataFrame, inputs: np.ndarray, propensity: np.ndarray, confidence: float) -> Row:
    """Intervals come from each patient's influence, which includes their influence on the propensity model."""
    early, died = cases["early"].to_numpy(), cases["died"].to_numpy()
    patient = cases.select(pl.struct(PATIENT).rank("dense") - 1).to_series().to_numpy()
    inverse = np.linalg.inv(information(inputs, propensity) + _RIDGE * np.eye(len(inputs)))
    on_coefficients = inverse @ inputs * (early - propensity)

    def mortality(group: np.ndarray, weight: np.ndarray, sign: int) -> tuple[float, np.ndarray]:
        risk = np.average(died, weights=group * weight)
        residual = group * (died - risk)
        gradient = sign * inputs @ (residual * propensity * (1 - propensity))
        return risk, np.bincount(patient, weight * residual + gradient @ on_coefficients) / (group * weight).sum()

    early_risk, on_early = mortality(early, 1 - propensity, -1)
    late_risk, on_late = mortality(~early, propensity, 1)
    if early_risk == 0 or late_risk == 0:
        return {"note": f"{NOT_ENOUGH_DATA}: one group has no deaths"}
    # Residuals are too small by the share of the data that the fit has used up.
    correction = cases.height / (cases.height - len(inputs) - 2)
    difference, variance = early_risk - late_risk, correction * ((on_early - on_late) ** 2).sum()
    log_variance = correction * ((on_early / early_risk - on_late / late_risk) ** 2).sum()
    ratio = np.exp(normal_interval(np.log(early_risk / late_risk), log_variance, confidence))
    return (
        with_interval("risk_difference", *normal_interval(difference, variance, confidence))
        | with_interval("risk_ratio", *ratio)
        | {"p": stats.chi2.sf(difference**2 / variance, 1)}
    )
