"""What each metric is. Each comes as an array: its value on the data, then its value in every resample."""

import numpy as np
from scipy.special import expit

from ...schemas.tables.evaluation import NOT_ENOUGH_DATA
from .bootstrap import Resamples, Totals, totals
from .logistic import fit_logistic, information, log_odds
from .ranking import Ranking

OF_RANKS = ("auroc", "auprc")
AT_THRESHOLD = ("sensitivity", "specificity", "ppv", "npv", "f1", "net_benefit")
OF_PROBABILITIES = ("brier", "scaled_brier", "calibration_slope", "calibration_intercept")
ALL_METRICS = (*OF_RANKS, *AT_THRESHOLD, *OF_PROBABILITIES)

# A metric that cannot be given is the reason why.
Measures = dict[str, np.ndarray | str]


def measure(
    ranking: Ranking, resamples: Resamples, threshold: float | None, min_events: int, probabilities: bool
) -> Measures:
    if not ranking.enough(min_events):
        return dict.fromkeys(ALL_METRICS, NOT_ENOUGH_DATA)
    calibration = _calibration(ranking) if probabilities else {}
    terms = [(ranking.score - ranking.label) ** 2, *(influence for _, influence in calibration.values())]
    found = totals(ranking, resamples, ranking.flagged(threshold), np.array(terms))
    with np.errstate(divide="ignore", invalid="ignore"):
        measures = _of_ranks(found) | _at_threshold(found, threshold or 0.0) | _brier(found)
    measures |= dict.fromkeys(("calibration_slope", "calibration_intercept"), "no finite fit")
    for (name, (value, _)), shift in zip(calibration.items(), found.sums[1:], strict=True):
        measures[name] = value + shift - shift[0]

    measures |= {name: NOT_ENOUGH_DATA for name, count in trials(ranking, threshold).items() if count < min_events}
    if threshold is None:
        measures |= dict.fromkeys(AT_THRESHOLD, f"{NOT_ENOUGH_DATA} to choose a threshold")
    elif threshold >= 1:
        measures["net_benefit"] = "the threshold is not below 1"
    if not probabilities:
        measures |= dict.fromkeys((*OF_PROBABILITIES, "net_benefit"), "the scores are not probabilities")
    return measures


def trials(ranking: Ranking, threshold: float | None) -> dict[str, int]:
    """For each metric that is a share, the number of patients that it rests on."""
    cases, others = ranking.patients(ranking.label), ranking.patients(~ranking.label)
    flagged = ranking.flagged(threshold)
    return dict.fromkeys(OF_RANKS, min(cases, others)) | {
        "sensitivity": cases,
        "specificity": others,
        "ppv": ranking.patients(slice(flagged)),
        "npv": ranking.patients(slice(flagged, None)),
    }


def net_benefit(hits: np.ndarray, false_alarms: np.ndarray, threshold: np.ndarray | float) -> np.ndarray:
    """`hits` and `false_alarms` are shares of all rows."""
    return hits - false_alarms * threshold / (1 - threshold)


def _of_ranks(found: Totals) -> Measures:
    return {
        "auroc": 1 - found.misranked / (found.positives * found.negatives),
        "auprc": found.precision / found.positives,
    }


def _at_threshold(found: Totals, threshold: float) -> Measures:
    n = found.positives + found.negatives
    flagged = found.true_positives + found.false_positives
    true_negatives = found.negatives - found.false_positives
    return {
        "sensitivity": found.true_positives / found.positives,
        "specificity": true_negatives / found.negatives,
        "ppv": found.true_positives / flagged,
        "npv": true_negatives / (n - flagged),
        "f1": 2 * found.true_positives / (flagged + found.positives),
        "net_benefit": net_benefit(found.true_positives / n, found.false_positives / n, threshold),
    }


def _brier(found: Totals) -> Measures:
    n = found.positives + found.negatives
    brier, prevalence = found.sums[0] / n, found.positives / n
    return {"brier": brier, "scaled_brier": 1 - brier / (prevalence * (1 - prevalence))}


def _calibration(ranking: Ranking) -> dict[str, tuple[float, np.ndarray]]:
    """Slope and intercept, each with every row's influence on it.

    A resample's fit is then one Newton step from the whole sample's, which is a weighted sum like any other.
    """
    odds, label = log_odds(ranking.score), ranking.label
    line = np.array([np.ones_like(odds), odds])
    # Unless the two classes' scores interleave, the best slope is infinite or undefined.
    interleaved = odds[label].min() < odds[~label].max() and odds[~label].min() < odds[label].max()
    # The scores' own log odds are the offset, so both fits start from perfect calibration, where they read 1 and 0.
    wanted = {"calibration_intercept": (line[:1], 0)} | ({"calibration_slope": (line, 1)} if interleaved else {})
    fits = {}
    for name, (inputs, perfect) in wanted.items():
        coefficients = fit_logistic(inputs, label, offset=odds)
        if coefficients is not None:
            fitted = expit(coefficients @ inputs + odds)
            influence = np.linalg.pinv(information(inputs, fitted))[-1] @ inputs * (label - fitted)
            fits[name] = perfect + coefficients[-1], influence
    return fits
