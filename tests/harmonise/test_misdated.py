"""Times that can be read and cannot be true, and a clock that no single row moves."""

from datetime import timedelta

import pytest
from specs import NOW, at, tables, tables_of

from lungcast.pipelines.harmonise.reasons import (
    AFTER_DISCHARGE,
    BEFORE_ADMISSION,
    FUTURE,
    MISTYPED_YEAR,
    NO_ZONE,
    STRAY,
)

HEADER = "encounter_id,patient_id,admit_time,discharge_time,age,sex,died"
MARCH = [f"m{day},m{day},2024-03-{day:02} 10:00,,60,F," for day in range(1, 13)]


def loaded(stays, *events, **options):
    rows = [f"{event},hr,{60 + number}," for number, event in enumerate(events or ["m1,2024-03-01 11:00"])]
    events = "\n".join(["encounter_id,time,type,value,unit", *rows, ""])
    return tables(events, "\n".join([HEADER, *stays, ""]), **options)


def hours_ago(hours):
    return f"{NOW - timedelta(hours=hours):%Y-%m-%d %H:%M}"


def test_a_measurement_months_after_discharge_is_rejected_and_the_clock_stays(cases):
    found = tables_of(cases / "feeds/month-typo")
    assert found.column("reason") == [None] * 4 + [AFTER_DISCHARGE]
    assert found.clock() == at("2024-03-14 12:00")


@pytest.mark.parametrize(
    ("times", "reasons"),
    [
        (["2024-08-01 11:00"], [STRAY]),
        (["2024-08-01 11:00", "2024-08-01 12:00"], [None, None]),
        (["2023-03-01 12:00"], [BEFORE_ADMISSION]),
        ([hours_ago(1)], [None]),
        ([hours_ago(-1)], [FUTURE]),
    ],
)
def test_times_in_an_open_stay(times, reasons):
    found = loaded(MARCH[:1], "m1,2024-03-01 11:00", *(f"m1,{time}" for time in times))
    assert found.column("reason") == [None, *reasons]


def test_a_result_cannot_be_recorded_in_the_future_and_todays_date_is_not_the_future():
    header, stay = "encounter_id,time,type,value,unit,recorded_time", f"{HEADER}\ne1,p1,{hours_ago(30)},,60,F,\n"
    rows = [f"e1,{hours_ago(26)},hr,60,,{hours_ago(-5)}", f"e1,{NOW:%Y-%m-%d},hr,61,,", f"e1,{hours_ago(25)},hr,62,,"]
    found = tables("\n".join([header, *rows, ""]), stay)
    assert found.column("reason") == [FUTURE, None, None]
    assert found.clock() <= NOW + timedelta(minutes=15)


def test_no_single_row_moves_the_clock_far():
    few = ["m1,2024-03-12 11:00", "m1,2024-03-12 12:00"]
    assert loaded(MARCH, *few, "m1,2024-03-21 12:00").clock() == at("2024-03-12 12:00")
    assert loaded(MARCH, *few, "m1,2024-03-12 23:00").clock() == at("2024-03-12 23:00")
    busy = [f"m{day},2024-03-12 12:00" for day in range(1, 13)]
    assert loaded(MARCH, *busy, "m1,2024-03-12 23:00").clock() == at("2024-03-12 12:00")
    assert loaded(MARCH, *busy, "m1,2024-03-12 23:00", "m2,2024-03-12 22:30").clock() == at("2024-03-12 23:00")


@pytest.mark.parametrize(
    ("times", "patient", "reason"),
    [
        ("2204-03-05 10:00,2204-03-07 10:00", "x", FUTURE),
        (f"{hours_ago(-9)},", "x", FUTURE),
        ("2023-03-20 10:00,2024-03-02 10:00", "x", None),
        ("2025-03-05 10:00,2025-03-07 10:00", "x", MISTYPED_YEAR),
        ("2014-03-05 10:00,2014-03-07 10:00", "x", MISTYPED_YEAR),
        ("2023-03-05 10:00,", "x", MISTYPED_YEAR),
        ("2024-03-05 10:00,2025-03-07 10:00", "x", MISTYPED_YEAR),
        ("2014-03-05 10:00,2014-03-07 10:00", "m1", None),
        ("2022-08-05 10:00,2022-08-07 10:00", "x", None),
        ("2024-03-05 10:00,2025-04-09 10:00", "x", None),
        (f"{hours_ago(9)},", "x", None),
    ],
)
def test_a_stay_in_a_mistyped_year(times, patient, reason):
    rows = loaded([*MARCH, f"x,{patient},{times},60,F,"]).encounter_rows.sort("line")
    assert rows["reason"].to_list() == [None] * len(MARCH) + [reason]


@pytest.mark.parametrize("end", ["9999-12-31 00:00", "2099-12-31", "2999-01-01 00:00", hours_ago(-20)])
def test_a_placeholder_or_a_plan_for_the_end_leaves_the_stay_open(end):
    encounters = loaded([f"m1,m1,{hours_ago(9)},{end},60,F,0"]).encounters
    assert encounters.select("discharge_time", "died").rows() == [(None, None)]


@pytest.mark.parametrize(("year", "mapping"), [(2150, None), (NOW.year + 3, "shifted_dates = true")])
def test_shifted_dates_may_lie_in_the_future(year, mapping):
    found = loaded([f"e,p,{year}-03-01 10:00,,60,F,"], f"e,{year}-03-01 11:00", mapping=mapping)
    assert found.column("fate") == ["accepted"]


def test_a_hospital_needs_its_own_zone_where_the_site_has_none():
    stays = "encounter_id,patient_id,admit_time,age,sex,hospital\n"
    stays += "".join(f"{name},{name},2024-03-01 10:00,60,F,{name}\n" for name in ("north", "south"))
    found = tables(
        "encounter_id,time,type,value,unit\nnorth,2024-03-01 11:00,hr,60,\n", stays, 'timezones.north = "CET"'
    )
    assert found.encounter_rows.sort("line")["reason"].to_list() == [None, NO_ZONE]
