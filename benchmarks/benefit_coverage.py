"""How the landmark analysis behaves where the true effect of early diagnosis is known.

Run `python benchmarks/benefit_coverage.py`. It fails unless the adjusted interval covers a true zero in 91-99% of
the simulations, and finds a planted effect in most.
"""

from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit

from lungcast.pipelines.benefit.estimates import estimate_benefit
from lungcast.pipelines.benefit.severity import with_severity
from lungcast.schemas.settings.evaluation import EvaluationSettings

SETTINGS = EvaluationSettings()

# Each measure's typical value, its change with one standard deviation of illness, and the share of cases that lack it.
VITALS = {"spo2": (92, -2, 0), "fio2": (50, 8, 0.3), "resp_rate": (24, 3, 0), "heart_rate": (100, 10, 0)}
VITALS |= {"sbp": (115, -12, 0)}
LABS = {"lactate": (2, 0.4, 0.3), "creatinine": (1.2, 0.3, 0.05), "bilirubin_total": (1, 0.3, 0.2)}
LABS |= {"platelets": (200, -0.3, 0.05)}


class Scenario(NamedTuple):
    cases: int = 1261  # As in Lam et al. 2022.
    effect: float = 0
    """What early diagnosis adds to the log odds of death."""
    hidden: float = 0
    """The strength of an unrecorded cause of both late diagnosis and death. Recorded severity's is 0.8."""
    missed: float = 0
    """The share of fatal late cases that die before they are diagnosed, and so never count as ARDS."""


SCENARIOS = {
    "no effect": Scenario(),
    "no effect, 250 cases": Scenario(cases=250),
    "planted effect": Scenario(effect=-1),
    "no effect, hidden confounder": Scenario(hidden=0.8),
    "no effect, deaths before diagnosis": Scenario(missed=0.3),
}


def _at(hours: np.ndarray | float) -> pl.Expr:
    seconds = pl.lit(hours) * 3600
    return pl.lit(datetime(2024, 1, 1, tzinfo=UTC)) + pl.duration(seconds=seconds.cast(pl.Int64))


def simulate(seed: int, scenario: Scenario) -> tuple[pl.DataFrame, float]:
    """Encounters in which sicker patients are diagnosed later and die more often, and the true risk difference."""
    random, n = np.random.default_rng(seed), scenario.cases
    illness, hidden, age = random.normal(size=(3, n))
    hospital = random.integers(0, 7, n)
    bins, recorded = {}, 0.3 * age + (hospital - 3) / 6
    for name, (typical, step, lacking) in (VITALS | LABS).items():
        z, seen = 0.6 * illness + 0.8 * random.normal(size=n), random.random(n) >= lacking
        bins[name] = np.where(seen, typical + step * z if name in VITALS else typical * np.exp(step * z), np.nan)
        recorded += seen * z / 6
    risk = 0.8 * recorded + scenario.hidden * hidden
    propensity = expit(-1 - risk)
    early = random.random(n) < propensity
    odds = -2.3 + risk + 0.1 * recorded**2  # Curved, so that no linear adjustment is exactly right.
    died = random.random(n) < expit(odds + scenario.effect * early)
    truth = np.average(expit(odds + scenario.effect) - expit(odds), weights=propensity * (1 - propensity))

    landmark = SETTINGS.landmark_hours
    diagnosed = np.where(early, random.uniform(1, landmark, n), landmark + random.exponential(110, n))
    ids = pl.DataFrame({"site": "s", "encounter_id": np.arange(n).astype(str)})
    encounters = ids.with_columns(
        hospital=hospital.astype(str),
        patient_id="encounter_id",
        admission_id="encounter_id",
        age=62 + 12 * age,
        admit_time=_at(0),
        algotime=_at(random.exponential(31, n)),
        diagnosis_time=_at(diagnosed),
        discharge_time=_at(diagnosed + random.exponential(200, n)),
        ards=~(died & ~early & (random.random(n) < scenario.missed)),
        died=died,
        flagged=None,
    )
    hourly = ids.with_columns(end_time=_at(landmark), **bins).fill_nan(None)
    return with_severity(encounters, hourly, SETTINGS), float(truth)


def study(scenario: Scenario, simulations: int) -> dict[str, dict[str, float]]:
    """For the crude and the adjusted analysis: the mean truth and estimate, and how often the interval is right."""
    found = []
    for seed in range(simulations):
        encounters, truth = simulate(seed, scenario)
        found.append(estimate_benefit(encounters, SETTINGS).with_columns(truth=truth))
    low, high = pl.col("risk_difference_low"), pl.col("risk_difference_high")
    summary = (
        pl.concat(found)
        .filter(pl.col("analysis").str.starts_with("landmark"))
        .group_by("analysis", maintain_order=True)
        .agg(
            truth=pl.col("truth").mean(),
            estimate=pl.col("risk_difference").mean(),
            answers=low.is_not_null().mean(),
            covers_truth=pl.col("truth").is_between(low, high).mean(),
            finds_benefit=(high < 0).mean(),
        )
    )
    return summary.rows_by_key("analysis", named=True, unique=True)


if __name__ == "__main__":
    results = {name: study(scenario, 200) for name, scenario in SCENARIOS.items()}
    for name, analyses in results.items():
        for analysis, figures in analyses.items():
            print(f"{name:36}{analysis:19}", *(f"{figure} {value:7.1%} " for figure, value in figures.items()))
    assert 0.91 <= results["no effect"]["landmark_adjusted"]["covers_truth"] <= 0.99
    assert results["planted effect"]["landmark_adjusted"]["finds_benefit"] >= 0.8
