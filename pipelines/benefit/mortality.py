"""Comparisons of two groups' mortality, as columns of `benefit_estimates`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import stats

from ...schemas.settings.evaluation import EvaluationSettings
from ...schemas.tables.evaluation import NOT_ENOUGH_DATA

Row = dict[str, Any]


class Counts(NamedTuple):
    early_n: int
    early_deaths: int
    late_n: int
    late_deaths: int

    @classmethod
    def of(cls, cases: pl.DataFrame) -> "Counts":
        early, died = cases["early"], cases["died"]
        return cls(*(int(part.sum()) for part in (early, early & died, ~early, ~early & died)))

    def columns(self) -> Row:
        return self._asdict() | {"n": self.early_n + self.late_n, "events": self.early_deaths + self.late_deaths}

    def enough(self, settings: EvaluationSettings) -> bool:
        deaths = self.early_deaths + self.late_deaths
        survivors = self.early_n + self.late_n - deaths
        return min(self.early_n, self.late_n) >= settings.min_events and min(deaths, survivors) >= settings.min_deaths


def with_interval(name: str, value: float, low: float, high: float) -> Row:
    return {name: float(value), f"{name}_low": float(low), f"{name}_high": float(high)}


def normal_interval(value: float, variance: float, confidence: float) -> np.ndarray:
    """The value and the ends of its interval."""
    return value + np.array([0, -1, 1]) * stats.norm.ppf((1 + confidence) / 2) * np.sqrt(variance)


def wilson(events: int, n: int, confidence: float) -> tuple[float, float, float]:
    """The share and the ends of its interval."""
    low, high = stats.binomtest(events, n).proportion_ci(confidence, method="wilson")
    return events / n, low, high


def early_vs_late(counts: Counts, settings: EvaluationSettings) -> Row:
    """Fisher's exact test, the risk difference with Newcombe's interval, and the risk ratio with Katz's."""
    if not counts.enough(settings):
        return counts.columns() | {"note": NOT_ENOUGH_DATA}
    early_n, early_deaths, late_n, late_deaths = counts
    _, p = stats.fisher_exact([[early_deaths, early_n - early_deaths], [late_deaths, late_n - late_deaths]])
    early, early_low, early_high = wilson(early_deaths, early_n, settings.confidence)
    late, late_low, late_high = wilson(late_deaths, late_n, settings.confidence)
    below, above = np.hypot(early - early_low, late_high - late), np.hypot(early_high - early, late - late_low)
    difference = with_interval("risk_difference", early - late, early - late - below, early - late + above)
    return counts.columns() | {"fisher_p": p} | difference | _risk_ratio([counts], settings.confidence)


def pooled(hospitals: Sequence[Counts], settings: EvaluationSettings) -> Row:
    """Mantel-Haenszel estimates and test. A hospital that lacks one of the groups says nothing, and is left out."""
    hospitals = [counts for counts in hospitals if counts.early_n and counts.late_n]
    table = np.array(hospitals, dtype=float).reshape(-1, 4)
    total = Counts(*map(int, table.sum(axis=0)))
    n1, d1, n0, d0 = table.T
    n, deaths = n1 + n0, d1 + d0
    spread = (n1 * n0 * deaths * (n - deaths) / (n**2 * (n - 1))).sum()
    if not total.enough(settings) or spread == 0:
        return total.columns() | {"note": NOT_ENOUGH_DATA}
    weight, excess = (n1 * n0 / n).sum(), ((d1 * n0 - d0 * n1) / n).sum()
    difference = excess / weight
    # The variance of Sato (1989), which holds for many small hospitals as well as for a few large ones.
    sato_p = ((n1**2 * d0 - n0**2 * d1 + n1 * n0 * (n0 - n1) / 2) / n**2).sum()
    sato_q = ((d1 * (n0 - d0) + d0 * (n1 - d1)) / (2 * n)).sum()
    variance = (difference * sato_p + sato_q) / weight**2
    return (
        total.columns()
        | with_interval("risk_difference", *normal_interval(difference, variance, settings.confidence))
        | _risk_ratio(hospitals, settings.confidence)
        | {"p": stats.chi2.sf(excess**2 / spread, 1)}
    )


def _risk_ratio(hospitals: Sequence[Counts], confidence: float) -> Row:
    """With the variance of Greenland and Robins (1985), which for one table is Katz's."""
    n1, d1, n0, d0 = np.array(hospitals, dtype=float).T
    n = n1 + n0
    early, late = (d1 * n0 / n).sum(), (d0 * n1 / n).sum()
    if early == 0 or late == 0:
        return {"note": "no risk ratio, as one group has no deaths"}
    variance = ((n1 * n0 * (d1 + d0) - d1 * d0 * n) / n**2).sum() / (early * late)
    return with_interval("risk_ratio", *np.exp(normal_interval(np.log(early / late), variance, confidence)))
