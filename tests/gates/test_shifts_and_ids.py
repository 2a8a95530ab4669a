from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from specs import at

from lungcast.pipelines.gates.shifts import shift_of_values, shifts_of_stays
from lungcast.pipelines.harmonise.spreadsheet_ids import dropped_zeros, look_rounded, with_rounded_rejected

HOUR = timedelta(hours=1)


def chart(hours, values):
    times = [at("00:00") + hour * HOUR for hour in hours]
    return pl.DataFrame({"patient_id": "p", "concept": "heart_rate", "time": times, "value": list(map(float, values))})


WEEK = chart(range(168), np.random.default_rng(0).integers(78, 84, 168))


@pytest.mark.parametrize("hours", [1, -1, 5.5, -9, 24])
def test_a_rolling_extract_that_is_shifted_is_caught(hours):
    later = WEEK.tail(144).with_columns(pl.col("time") + hours * HOUR)
    assert shift_of_values(later, WEEK.head(144)) == hours * HOUR


@pytest.mark.parametrize(
    ("new", "earlier"),
    [
        (WEEK.tail(144), WEEK.head(144)),
        (WEEK.gather_every(2), WEEK.gather_every(2, 1)),
        (chart(range(24, 48), range(24)), chart(range(24), range(24))),
        (chart(range(1, 48, 2), [80] * 24), chart(range(0, 48, 2), [80] * 24)),
        (chart(np.arange(0.5, 47, 4), [5] * 4 + [8] * 4 + [9] * 4), chart(range(48), [5] * 15 + [8] * 16 + [9] * 17)),
    ],
    ids=["overlap", "interleaved", "the same again next day", "constant", "settings"],
)
def test_rows_that_only_resemble_earlier_ones_pass(new, earlier):
    assert shift_of_values(new, earlier) is None


def test_a_census_is_shifted_only_if_nearly_all_its_stays_are():
    def census(*hours):
        return pl.DataFrame({"stay": range(len(hours)), "start": [at("00:00") + hour * HOUR for hour in hours]})

    late, good = census(*[1] * 8), census(*[0] * 8)
    files = {"late": late, "still late": late, "good": good, "some": census(1, 1, 1, 0, 0, 0), "two": census(5, 5)}
    assert shifts_of_stays(files.items(), good) == {"late": HOUR, "still late": HOUR}


def test_an_id_in_scientific_notation_belongs_to_nobody():
    ids = ["1.23457E+11", "1,23457E+11", "patient/1.2e+17", "1E+11", "12E45", "A+1", "123457"]
    rows = with_rounded_rejected(pl.DataFrame({"encounter_id": ids, "reason": None}))
    assert rows["reason"].is_not_null().to_list() == [True] * 4 + [False] * 3


@pytest.mark.parametrize(
    ("ids", "rounded"),
    [
        (["123457000000", "123457000000", "77"], True),
        ([f"123456789012{n}00000" for n in range(100, 103)], True),
        (["100000000000", "100000000001"], False),
        (["1234567890123450"], False),
        (["30000000"], False),
    ],
)
def test_long_ids_that_all_end_in_zeros_were_rounded(ids, rounded):
    assert look_rounded(pl.DataFrame({"patient_id": ids})) == rounded


def test_leading_zeros_were_dropped_unless_one_file_has_the_id_both_ways():
    def found(**files):
        return dropped_zeros(pl.DataFrame({"file_id": list(files), "id": list(files.values())}).explode("id")).rows()

    assert found(census=["007", "010"], labs=["7"]) == [("labs", "census")]
    assert found(old=["patient/007"], new=["patient/7"]) == [("new", "old")]
    assert found(census=["007", "7"], labs=["7"]) == []
