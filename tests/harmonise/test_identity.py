import random
from itertools import permutations

import polars as pl
import pytest
from lakes import write
from polars.testing import assert_frame_equal
from specs import MAX_STAY, at, blocks_of, from_file, tables

from lungcast.pipelines.harmonise.reasons import TWO_PATIENTS
from lungcast.pipelines.harmonise.resolution import resolve_encounters, without_repeats
from lungcast.pipelines.harmonise.rows import harmonise
from lungcast.pipelines.sources.dictionaries import NO_ENTRIES

HEADER = "encounter_id,patient_id,admit_time,discharge_time,age,sex,died,recorded_time,admission_id"
EVENT = "encounter_id,time,type,value,unit\ne1,2024-03-01 11:00,hr,60,\n"


def resolved(*rows):
    """The outcome of these rows of encounters, which must be the same in every order."""
    outcomes = [tables(EVENT, "\n".join([HEADER, *order, ""])) for order in permutations(rows)]
    facts = [o.encounters.select("patient_id", "discharge_time", "age", "sex", "died").rows() for o in outcomes]
    assert all(fact == facts[0] for fact in facts)
    return facts[0], set(outcomes[0].encounter_rows["reason"].drop_nulls()), outcomes[0].column("fate")


def test_the_later_record_wins_even_over_a_later_discharge():
    facts, _, _ = resolved(
        "e1,p1,2024-03-01 10:00,2024-03-09 10:00,60,F,1,2024-03-09 11:00,",
        "e1,p1,2024-03-01 10:00,2024-03-05 10:00,61,F,0,2024-03-10 11:00,",
    )
    assert facts == [("p1", at("2024-03-05 10:00"), 61, "female", False)]


def test_then_the_later_discharge_wins_and_then_filled_over_empty():
    facts, _, _ = resolved(
        "e1,p1,2024-03-01 10:00,,59,F,0,,",
        "e1,p1,2024-03-01 10:00,2024-03-05 10:00,60,,,,",
        "e1,p1,2024-03-01 10:00,2024-03-05 10:00,,f,yes,,",
    )
    assert facts == [("p1", at("2024-03-05 10:00"), 60, "female", True)]


def test_a_conflict_that_remains_is_rejected_and_its_events_wait():
    facts, reasons, fates = resolved("e1,p1,2024-03-01 10:00,,60,F,,,", "e1,p1,2024-03-01 10:00,,70,F,,,")
    assert (facts, fates) == ([], ["waiting"])
    assert "conflict" in reasons.pop()


@pytest.mark.parametrize(
    "other", ["e1,p2,2024-03-01 10:00,2024-03-02 10:00,60,F,,,", "e2,p2,2024-03-01 10:00,,60,F,,,a1"]
)
def test_an_encounter_or_admission_under_two_patients_is_rejected(other):
    assert resolved("e1,p1,2024-03-01 10:00,,60,F,,,a1", other)[:2] == ([], {TWO_PATIENTS})


@pytest.mark.parametrize(
    ("age", "years"), [("> 89", 90), (">89", 90), ("90+", 90), (">=90", 90), ("64 years", 64), ("", None)]
)
def test_ages_as_they_are_written(age, years):
    assert resolved(f"e1,p1,2024-03-01 10:00,,{age},F,,,")[0][0][2] == years


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("e1,p1,2024-03-01 10:00,2024-02-01 10:00,60,F,,,", "discharge is before admission"),
        ("e1,p1,2024-03-01 10:00,2042-03-02 00:00,60,F,,,", "stay is over 1100 days"),
        ("e1,,2024-03-01 10:00,,60,F,,,", "patient_id is missing"),
    ],
)
def test_an_impossible_encounter_is_rejected_with_its_reason(row, reason):
    facts, reasons, _ = resolved(row)
    assert facts == []
    assert reasons.pop().startswith(reason)


def test_one_result_in_two_feeds_counts_once_and_different_ones_all_count():
    loaded = tables("""
        encounter_id,time,type,value,unit,recorded_time,event_id
        e1,2024-03-01 10:10,temperature,37,Cel,2024-03-01 10:20,NULL
        e1,2024-03-01 10:10,Temp,98.6,F,2024-03-01 10:40,NULL
        e1,2024-03-01 10:10,temperature,38,Cel,,NULL
    """)
    assert loaded.column("fate") == ["accepted", "duplicates", "accepted"]
    assert loaded.hourly()["temperature"][0] == (37 + 38) / 2


def test_of_three_versions_in_one_file_one_stands():
    events = tables("""
        encounter_id,time,type,value,unit,recorded_time,event_id,status
        e1,2024-03-01 10:10,k,4.3,,2024-03-01 13:00,x,corrected
        e1,2024-03-01 10:10,k,4.1,,2024-03-01 11:00,x,final
        e1,2024-03-01 10:10,k,4.2,,2024-03-01 11:00,x,corrected
    """).events
    assert events.select("value", "superseded_time").rows() == [(4.1, at("11:00")), (4.2, at("13:00")), (4.3, None)]


@pytest.mark.parametrize("seed", range(10))
def test_leaving_out_repeats_as_they_come_changes_no_encounter(folder, seed):
    pick = random.Random(seed).choice
    recorded = ["", "2024-03-04", "2024-03-04 10:00", "2024-03-04 11:00", "2024-03-04T10:30+01:00"]
    lines = [
        f"e{n},p{pick([n] * 9 + [0])},2024-03-01 10:00,{pick(['', '2024-03-03 10:00'])},{pick([60, ''])},"
        f"{pick('FFFFM')},,{pick(recorded)},"
        for n in list(range(8)) * 12
    ]
    write(folder, "encounters.csv", "\n".join([HEADER, *lines, ""]))
    ((name, raw),), mapping = blocks_of(folder)
    rows = harmonise(raw, name, mapping, NO_ENTRIES)["encounters"]
    rows = from_file(rows, name)
    left = rows.clear()
    for piece in rows.sample(fraction=1, shuffle=True, seed=seed).iter_slices(20):
        left = without_repeats(pl.concat([left, piece]))
    assert left.height == without_repeats(rows).height < rows.height
    whole, lean = (resolve_encounters(some, "site", mapping, MAX_STAY)[0].drop("index") for some in (rows, left))
    assert_frame_equal(lean, whole, check_row_order=False)
