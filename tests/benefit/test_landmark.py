import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from polars.testing import assert_frame_equal
from scipy.special import expit

from lungcast.pipelines.benefit.estimates import estimate_benefit
from lungcast.pipelines.benefit.landmark import adjusted
from lungcast.schemas.settings.evaluation import EvaluationSettings

SETTINGS = EvaluationSettings()
benchmark = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/benefit_coverage.py")))


def cases(n=400, selection=1.0):
    random = np.random.default_rng(0)
    severity = random.normal(size=n)
    early, died = random.random(n) < expit(-selection * severity), random.random(n) < expit(2 * severity - 1)
    ids = {"site": "s", "patient_id": np.arange(n).astype(str), "subgroup": "A"}
    return pl.DataFrame(ids | {"early": early, "died": died, "severity_x": severity})


def plain_risks(rows):
    early, died = rows["early"].to_numpy(), rows["died"].to_numpy()
    propensity = sm.Logit(early, sm.add_constant(rows["severity_x"].to_numpy())).fit(disp=False).predict()
    return np.average(died, weights=early * (1 - propensity)), np.average(died, weights=~early * propensity)


def test_estimates_agree_with_statsmodels_and_intervals_with_the_jackknife():
    rows = cases()
    found, (early, late) = adjusted(rows, SETTINGS), plain_risks(rows)
    assert (found["risk_difference"], found["risk_ratio"]) == pytest.approx((early - late, early / late), abs=1e-4)
    early, late = np.array([plain_risks(rows.filter(pl.col("patient_id") != one)) for one in rows["patient_id"]]).T
    errors = [values.std() * 399**0.5 for values in (early - late, np.log(early / late))]
    widths = (
        found["risk_difference_high"] - found["risk_difference"],
        np.log(found["risk_ratio_high"] / found["risk_ratio"]),
    )
    assert widths == pytest.approx([1.96 * error for error in errors], rel=0.02)


def test_a_patients_repeated_admissions_add_no_certainty():
    once, thrice = adjusted(cases(), SETTINGS), adjusted(pl.concat([cases()] * 3), SETTINGS)
    assert thrice["risk_difference_low"] == pytest.approx(once["risk_difference_low"], abs=1e-3)


def test_repeated_constant_and_empty_covariates_change_nothing():
    more = cases().with_columns(severity_again=pl.col("severity_x") * 2, severity_same=1, severity_none=None)
    expected = adjusted(cases(), SETTINGS)["risk_difference"]
    assert adjusted(more, SETTINGS)["risk_difference"] == pytest.approx(expected, abs=1e-4)


def test_overlap_is_the_area_that_the_groups_share():
    rows = cases(4000).with_columns(severity_x=pl.col("early") + np.random.default_rng(1).normal(size=4000))
    assert adjusted(rows, SETTINGS)["overlap"] == pytest.approx(0.617, abs=0.02)  # Two normals, 1 apart: 2 Phi(-1/2).


@pytest.mark.parametrize("selection", [5, 1e6])
def test_groups_that_hardly_overlap_get_no_estimate(selection):
    found = adjusted(cases(selection=selection), SETTINGS)
    assert found["overlap"] < 0.3
    assert "overlap too little" in found["note"]
    assert "risk_difference" not in found


def test_too_many_covariates_get_no_estimate():
    noise = {f"severity_{i}": np.random.default_rng(i).normal(size=60) for i in range(20)}
    assert adjusted(cases(60).with_columns(**noise), SETTINGS)["note"] == "not enough data for 21 covariates"


def test_with_recorded_confounding_alone_the_adjusted_interval_covers_zero():
    found = benchmark.study(benchmark.Scenario(), 200)
    assert found["landmark_adjusted"]["answers"] == 1
    assert 0.91 <= found["landmark_adjusted"]["covers_truth"] <= 0.99
    assert found["landmark_crude"]["covers_truth"] < 0.5


def test_a_planted_effect_is_found():
    found = benchmark.study(benchmark.Scenario(cases=5000, effect=-1), 10)["landmark_adjusted"]
    assert found["finds_benefit"] == 1
    assert found["estimate"] == pytest.approx(found["truth"], abs=0.01)


def test_row_order_changes_nothing():
    rows, _ = benchmark.simulate(0, benchmark.Scenario())
    assert_frame_equal(estimate_benefit(rows.reverse(), SETTINGS), estimate_benefit(rows, SETTINGS), check_exact=True)
