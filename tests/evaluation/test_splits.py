import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from lungcast.pipelines.evaluation.splits import assign_splits, hospital_folds, patient_folds
from lungcast.schemas.errors import LungcastError
from lungcast.schemas.settings.evaluation import EvaluationSettings

SETTINGS = EvaluationSettings()


def frame(rows):
    return pl.DataFrame(rows, ["site", "hospital", "patient_id"], orient="row")


def cohort(sizes, site="s"):
    return frame([(site, hospital, f"{hospital}-{i}") for hospital, size in sizes.items() for i in range(size)])


def sides(rows):
    return {split: "".join(sorted(set(part["hospital"]))) for (split,), part in rows.group_by("split")}


def shares(rows):
    return dict(rows["split"].value_counts(normalize=True).rows())


@pytest.mark.parametrize(
    ("named", "expected"),
    [
        (
            {"train": "AB", "validate": "C", "test": "D"},
            {"train": "AB", "validation": "C", "test": "D", "external": "E"},
        ),
        ({"validate": "C", "test": "D"}, {"train": "ABE", "validation": "C", "test": "D"}),
        ({"train": "ABC", "test": "D"}, {"train": "ABC", "validation": "E", "test": "D"}),
        ({"train": "ABCE", "test": "D"}, {"train": "ABCE", "validation": "ABCE", "test": "D"}),
        ({"train": "ABCE"}, {"train": "ABCE", "validation": "ABCE", "test": "D"}),
        ({"train": "ABCE", "validate": "D"}, {"train": "ABCE", "validation": "D", "test": "ABCE"}),
        ({"test": "BCDE"}, {"train": "A", "validation": "A", "test": "BCDE"}),
    ],
)
def test_named_hospitals_go_where_they_are_named(named, expected):
    lists = {side: list(names) for side, names in named.items()}
    assert sides(assign_splits(cohort(dict.fromkeys("ABCDE", 100)), SETTINGS, **lists)) == expected


@pytest.mark.parametrize(("hospitals", "expected"), [(2, (1, 1, 1)), (3, (1, 1, 1)), (7, (4, 1, 2))])
def test_hospitals_are_held_out_while_there_are_any(hospitals, expected):
    found = sides(assign_splits(cohort(dict.fromkeys("ABCDEFG"[:hospitals], 100)), SETTINGS))
    assert tuple(len(found[split]) for split in ("train", "validation", "test")) == expected
    assert set(found["test"]).isdisjoint(found["train"] + found["validation"])
    assert (found["train"] == found["validation"]) == (hospitals == 2)


@pytest.mark.parametrize("sizes", [{"A": 3000}, {"A": 3000, "B": 10, "C": 5}, {str(i): 5 + i % 20 for i in range(186)}])
def test_one_hospital_or_tiny_ones_or_many_give_the_wanted_shares(sizes):
    found = shares(assign_splits(cohort(sizes), SETTINGS))
    assert found == pytest.approx({"train": 0.6, "validation": 0.15, "test": 0.25}, abs=0.02)


def test_a_patient_at_two_hospitals_stays_on_the_held_out_side():
    rows = frame([("s", "A", "1"), ("s", "C", "1"), ("s", "A", "2"), ("s", "B", "2"), ("s", "A", "3"), ("r", "A", "1")])
    found = assign_splits(rows, SETTINGS, ["s/A", "r"], ["B"], ["C"])
    assert found["split"].to_list() == [None, "test", None, "validation", "train", "train"]


@given(st.lists(st.tuples(*(st.sampled_from(ids) for ids in ("rs", "ABCD", "0123456789"))), min_size=1, max_size=60))
def test_no_patient_is_on_two_sides_or_none_and_row_order_changes_nothing(rows):
    found = assign_splits(frame(rows), SETTINGS)
    assert found.group_by("site", "patient_id").agg(pl.col("split").drop_nulls().n_unique())["split"].eq(1).all()
    assert_frame_equal(assign_splits(frame(rows[::-1]), SETTINGS).reverse(), found)


def test_a_patients_side_is_fixed_by_the_seed_alone():
    few = assign_splits(cohort({"A": 12}), SETTINGS)["split"]
    assert "".join(split[:2] for split in few) == "trtevatrtrtrtrtrtrtrvatr"  # Pinned: a new hash would move patients.
    assert few.equals(assign_splits(cohort({"A": 500}), SETTINGS)["split"].head(12))
    assert not few.equals(assign_splits(cohort({"A": 12}), EvaluationSettings(seed=1))["split"])


def test_a_site_names_all_its_hospitals():
    rows = pl.concat([cohort({"A": 50, "B": 50}), cohort({"C": 50}, site="C"), cohort({"D": 50}, site="r")])
    assert sides(assign_splits(rows, SETTINGS, [], ["C"], ["s"])) == {"train": "D", "validation": "C", "test": "AB"}


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ({"test": ["Z"]}, "No hospital or site in the cohort is called 'Z'. Choose from r/A, r/s, s/A, s/B"),
        ({"test": ["A"]}, "more than one thing.*r/A, s/A"),
        ({"test": ["s"]}, "more than one thing.*r/s, s/A, s/B"),
        ({"train": ["B"], "test": ["s/B"]}, "s/B is named for both train and test"),
        ({"train": ["r"], "validate": ["r/A"]}, "r/A is named for both train and validation"),
        ({"validate": ["r"], "test": ["s/A", "B"]}, "none is left to train on"),
    ],
)
def test_bad_names_are_explained(named, message):
    with pytest.raises(LungcastError, match=message):
        assign_splits(pl.concat([cohort({"A": 5, "B": 5}), cohort({"A": 5, "s": 5}, site="r")]), SETTINGS, **named)


def test_folds_are_even_and_keep_a_patient_together():
    rows = pl.concat([cohort({"A": 23})] * 3)
    found = patient_folds(rows, 5, SETTINGS)
    assert found.unique().group_by("fold").len().sort("fold")["len"].to_list() == [5, 5, 5, 4, 4]
    assert_frame_equal(patient_folds(rows.reverse(), 5, SETTINGS).reverse(), found)
    with pytest.raises(LungcastError, match="23 patients cannot fill 24 folds"):
        patient_folds(rows, 24, SETTINGS)


def test_each_hospital_is_left_out_once_with_its_patients():
    rows = pl.concat([cohort({"A": 50, "B": 50, "C": 50}), frame([("s", "B", "A-0")])])
    folds = dict(hospital_folds(rows, SETTINGS))
    assert list(folds) == ["s/A", "s/B", "s/C"]
    assert sides(folds["s/A"]) == {"train": "BC", "validation": "BC", "test": "A", None: "B"}
    assert sides(folds["s/C"]) == {"train": "AB", "validation": "AB", "test": "C"}
    with pytest.raises(LungcastError, match="at least two"):
        next(hospital_folds(cohort({"A": 5}), SETTINGS))
