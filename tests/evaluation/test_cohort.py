import polars as pl
import pytest

from lungcast.pipelines.evaluation.cohort import apply_exclusions, cohort_statistics

COHORT = pl.DataFrame(
    {
        "site": ["s", "s", "s", "s", "r"],
        "encounter_id": ["1", "2", "3", "4", "1"],
        "split": "test",
        "age": [10, 20, 60, None, 90],
        "sex": ["female", "female", "male", None, "male"],
        "died": [True, False, None, False, True],
        "lactate": [1.0, float("nan"), 3.0, None, 9.0],
    }
)


def test_each_encounter_leaves_at_its_first_exclusion_and_null_excludes_nobody():
    rules = {"under 18": pl.col("age") < 18, "died": pl.col("died"), "over 100": pl.col("age") > 100}
    kept, flow = apply_exclusions(COHORT, rules)
    assert kept["encounter_id"].to_list() == ["2", "3", "4"]
    assert flow.rows() == [(0, "all encounters", 0, 5), (1, "under 18", 1, 4), (2, "died", 1, 3), (3, "over 100", 0, 3)]


def test_an_encounter_with_many_rows_leaves_with_its_last():
    hours = pl.DataFrame({"site": "s", "encounter_id": ["1", "1", "2"], "hour": [3, 4, 3]})
    _, flow = apply_exclusions(hours, {"before hour 4": pl.col("hour") < 4, "the rest": pl.lit(True)})
    assert flow["remaining"].to_list() == [2, 1, 0]


def test_statistics_worked_by_hand():
    labels = pl.concat(
        COHORT.select("site", "encounter_id", target=pl.lit(target), label=pl.Series(values))
        for target, values in {"a": [1.0, 1, 1, 1, 0], "b": [None, 0.0, 0, None, None]}.items()
    )
    found = cohort_statistics(COHORT, labels, ["age", "sex", "died"], ["lactate"])
    cases = found.filter(target="a", label=1).drop("target", "split", "label")
    assert cases.rows() == [
        ("characteristic", "age", 4, 1, None, 30, pytest.approx(700**0.5), 15, 20, 40),
        ("characteristic", "sex=female", 4, 1, 2, 2 / 3, None, None, None, None),
        ("characteristic", "sex=male", 4, 1, 1, 1 / 3, None, None, None, None),
        ("characteristic", "died", 4, 1, 1, 1 / 3, None, None, None, None),
        ("input", "lactate", 4, 2, None, 2, pytest.approx(2**0.5), 1.5, 2, 2.5),
    ]
    assert found.filter(variable="age", label=0).select("target", "n", "mean").rows() == [("a", 1, 90), ("b", 2, 40)]


def test_hourly_rows_take_the_label_of_their_own_hour():
    hours = pl.DataFrame({"site": "s", "encounter_id": "1", "time": [0, 1], "split": "train", "spo2": [97, 85]})
    found = cohort_statistics(hours, hours.with_columns(target=pl.lit("a"), label="time"), [], ["spo2"])
    assert found.select("label", "n", "mean").rows() == [(0, 1, 97), (1, 1, 85)]
