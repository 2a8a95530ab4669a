from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from statsmodels.stats.contingency_tables import StratifiedTable
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from lungcast.pipelines.benefit.estimates import estimate_benefit
from lungcast.pipelines.benefit.mortality import Counts, pooled
from lungcast.pipelines.benefit.severity import SEVERITY_BINS, with_severity
from lungcast.schemas.contract import TIME
from lungcast.schemas.settings.evaluation import EvaluationSettings

SETTINGS = EvaluationSettings()


def at(hours):
    return None if hours is None else datetime(2024, 1, 1, tzinfo=UTC) + timedelta(hours=hours)


def group(n, deaths=0, diagnosed=100, algotime=30, discharged=200, ards=True, flagged=None, hospital="A"):
    hours = {"admit_time": 0, "algotime": algotime, "diagnosis_time": diagnosed, "discharge_time": discharged}
    return pl.DataFrame({"died": np.arange(n) < deaths}).with_columns(
        site=pl.lit(hospital),
        hospital=pl.lit(hospital),
        **{name: pl.lit(at(hour), TIME) for name, hour in hours.items()},
        ards=pl.lit(ards, pl.Boolean),
        flagged=pl.lit(flagged, pl.Boolean),
    )


def encounters(*groups):
    ids = pl.int_range(pl.len()).cast(pl.String)
    return pl.concat(groups).with_columns(encounter_id=ids, patient_id=ids, admission_id=ids)


def hospital(early_n, early_deaths, late_n, late_deaths, name="A"):
    return pl.concat([group(early_n, early_deaths, 10, hospital=name), group(late_n, late_deaths, hospital=name)])


def estimates(rows, subgroup="all"):
    return estimate_benefit(rows, SETTINGS).filter(subgroup=subgroup).rows_by_key("analysis", named=True, unique=True)


def interval(row, name):
    return row[name], row[f"{name}_low"], row[f"{name}_high"]


def counts(row):
    return tuple(row[name] for name in Counts._fields)


def test_the_counts_of_lam_2022_give_its_figures():
    found = estimates(encounters(hospital(266, 14, 995, 116), group(39_442, 656, None, ards=False)))
    row = found["early_vs_late"]
    assert counts(row) == (266, 14, 995, 116)
    assert round(row["fisher_p"], 6) == 0.002008
    assert interval(row, "risk_ratio") == pytest.approx((0.451, 0.264, 0.773), abs=5e-4)
    newcombe = confint_proportions_2indep(14, 266, 116, 995, method="newcomb")
    assert interval(row, "risk_difference") == pytest.approx((14 / 266 - 116 / 995, *newcombe))
    wilson = proportion_confint(130, 1261, method="wilson")
    assert interval(found["mortality_with_ards"], "share") == pytest.approx((130 / 1261, *wilson))
    assert round(found["mortality_without_ards"]["share"], 4) == 0.0166


def test_a_death_counts_once_per_admission_whose_first_algotime_and_diagnosis_decide():
    first = encounters(hospital(40, 5, 60, 20))
    second = first.with_columns(
        pl.col("encounter_id") + "b", algotime=at(150), diagnosis_time=at(120), flagged=True, died=None, ards=False
    )
    both = pl.concat([second, first], how="vertical_relaxed")
    assert_frame_equal(estimate_benefit(both, SETTINGS), estimate_benefit(first, SETTINGS))


def test_a_diagnosis_at_algotime_is_late_and_the_undecided_are_left_out():
    unknown = [group(7, algotime=None), group(5, ards=None), group(3).with_columns(died=pl.lit(None, pl.Boolean))]
    found = estimates(encounters(group(20, 4, diagnosed=29.99), group(30, 6, diagnosed=30), *unknown))
    assert counts(found["early_vs_late"]) == (20, 4, 30, 6)
    assert (found["mortality_with_ards"]["n"], found["mortality_without_ards"]["n"]) == (57, 0)


def test_pooling_agrees_with_statsmodels_and_undoes_simpsons_paradox():
    tables = {"A": (200, 12, 50, 2), "B": (40, 18, 300, 120), "C": (3, 1, 9, 2)}
    rows = encounters(*(hospital(*table, name) for name, table in tables.items()), group(15, 9, hospital="only late"))
    expected = StratifiedTable([[[d1, n1 - d1], [d0, n0 - d0]] for n1, d1, n0, d0 in tables.values()])
    found = estimates(rows)
    row = found["early_vs_late_pooled"]
    assert found["early_vs_late"]["risk_ratio_high"] < 1 < row["risk_ratio"]
    assert row["risk_ratio"] == pytest.approx(expected.riskratio_pooled)
    assert row["p"] == pytest.approx(expected.test_null_odds().pvalue)
    weights = [200 * 50 / 250, 40 * 300 / 340, 3 * 9 / 12]
    assert row["risk_difference"] == pytest.approx(np.average([0.02, 0.05, 1 / 9], weights=weights))
    assert counts(row) == (243, 31, 359, 124)
    assert counts(estimates(rows, "hospital=B")["early_vs_late"]) == tables["B"]


def test_pooled_intervals_are_as_wide_as_the_estimates_vary():
    random = np.random.default_rng(0)
    early_n, late_n, risk = random.integers(2, 9, 40), random.integers(5, 30, 40), random.uniform(0.2, 0.5, 40)
    tables = (
        [early_n, random.binomial(early_n, risk * 0.7), late_n, random.binomial(late_n, risk)] for _ in range(600)
    )
    found = pl.DataFrame([pooled([Counts(*row) for row in np.array(table).T], SETTINGS) for table in tables])
    for name, scale in (("risk_difference", np.asarray), ("risk_ratio", np.log)):
        value, low, high = (scale(column.to_numpy()) for column in interval(found, name))
        assert (high - low).mean() / (2 * 1.96) == pytest.approx(value.std(), rel=0.07)


def test_a_site_without_diagnosis_times_gets_a_note_and_no_estimate():
    undated = group(80, 30, diagnosed=None, flagged=True, hospital="U")
    alone = estimates(encounters(undated))
    for analysis in ("early_vs_late", "early_vs_late_pooled", "landmark_adjusted", "late_flagged", "hours_ahead"):
        assert {value for value in alone[analysis].values() if value} == {"all", "no diagnosis times for the 80 cases"}
    assert alone["mortality_with_ards"]["share"] == 30 / 80

    mixed = encounters(undated, hospital(40, 5, 60, 20))
    assert estimates(mixed, "hospital=U")["early_vs_late"]["note"] == "no diagnosis times for the 80 cases"
    row = estimates(mixed)["early_vs_late"]
    assert (counts(row), row["note"]) == ((40, 5, 60, 20), "80 of 180 cases are undated and left out")


@pytest.mark.parametrize("table", [(9, 3, 100, 20), (100, 20, 0, 0), (100, 1, 100, 3), (10, 9, 10, 9), (0, 0, 0, 0)])
def test_too_few_give_counts_but_no_estimate(table):
    found = estimates(encounters(hospital(*table), group(1, ards=False)))
    assert counts(found["early_vs_late"]) == table
    for analysis in ("early_vs_late", "early_vs_late_pooled", "landmark_crude", "landmark_adjusted"):
        row = found[analysis]
        assert (row["note"], row["fisher_p"], row["risk_difference"], row["p"]) == ("not enough data", None, None, None)


def test_a_group_without_deaths_has_a_difference_but_no_ratio():
    row = estimates(encounters(hospital(30, 0, 50, 10)))["early_vs_late"]
    assert (row["risk_difference"], row["risk_ratio"]) == (-0.2, None)
    assert "no deaths" in row["note"]


def test_flags_and_hours_worked_by_hand():
    found = estimates(
        encounters(
            group(10, diagnosed=40, flagged=True),
            group(20, diagnosed=100, flagged=True),
            group(10, diagnosed=150, flagged=False),
            group(15, diagnosed=10, flagged=True),
            group(5, diagnosed=60, flagged=None),
            group(25, diagnosed=None, ards=False, flagged=True),
            group(75, diagnosed=None, ards=False, flagged=False, algotime=2),
        )
    )
    assert [found[name]["share"] for name in ("late_flagged", "non_cases_flagged")] == [30 / 40, 25 / 100]
    assert [found["hours_ahead"][name] for name in ("n", "hours_mean", "hours_p25", "hours_median")] == [30, 50, 10, 70]
    assert found["hours_to_algotime"]["hours_mean"] == 30
    assert found["hours_to_diagnosis"]["hours_mean"] == pytest.approx((400 + 2000 + 1500 + 150 + 300) / 60)


def test_the_landmark_forms_its_groups_from_those_still_in_hospital():
    rows = encounters(group(20, 4, diagnosed=47), group(30, 6, diagnosed=48), group(9, 9, diagnosed=5, discharged=48))
    found = estimates(rows)
    assert counts(found["landmark_crude"]) == (20, 4, 30, 6)
    assert found["landmark_adjusted"]["note"] == "no measure of severity to adjust for"


def test_severity_is_the_admissions_last_row_known_at_the_landmark():
    stays = pl.DataFrame({"encounter_id": ["a", "b", "c"], "admission_id": ["1", "1", "2"], "age": [70.0, 70, 40]})
    stays = stays.with_columns(site=pl.lit("s"), patient_id="admission_id", admit_time=at(0))
    rows = [("a", 20, 99.0), ("b", 48, 90.0), ("b", 47, 95.0), ("b", 49, 80.0), ("c", 49, 70.0)]
    bins = pl.DataFrame(
        dict.fromkeys(SEVERITY_BINS, value) | {"site": "s", "encounter_id": stay, "end_time": at(hour)}
        for stay, hour, value in rows
    )
    found = with_severity(stays, bins, SETTINGS).select("severity_age", "severity_spo2", "severity_lactate")
    assert found.rows() == [(70, 90, pytest.approx(np.log(91)))] * 2 + [(40, None, None)]
