"""Corrections that only the order of files shows."""

import random
import tempfile
from datetime import date, timedelta

import polars as pl
import pytest
from lakes import write
from specs import STAY, at, tables_of

from lungcast.pipelines.harmonise.reasons import CONFLICT, DROPPED_ZEROS, TWO_PATIENTS
from lungcast.pipelines.harmonise.versions import STANDS
from lungcast.pipelines.sources.order import Delivery, Series, series_of

EVENTS = "encounter_id,time,type,value,unit,event_id,status,recorded_time"
CENSUS = "encounter_id,patient_id,admit_time,discharge_time,age,sex,died,unit,admission_id,recorded_time"


def sent(*files, mapping=None):
    """The tables of files of events. Each row is "time,type,value,unit" and perhaps ",id,status,recorded time"."""
    with tempfile.TemporaryDirectory() as folder:
        write(folder, "encounters.csv", STAY)
        for number, rows in enumerate(files):
            fields = [(row + ",,,").split(",")[:7] for row in rows]
            lines = [f"e1,2024-03-01 {','.join(row[:6])},{row[6] and f'2024-03-01 {row[6]}'}" for row in fields]
            write(folder, f"events-{number}.csv", "\n".join([EVENTS, *lines, ""]))
        return tables_of(folder, mapping=mapping and str(write(folder, "mapping.toml", mapping)))


def standing(*files, **options):
    return sorted(sent(*files, **options).events.filter(STANDS)["value"])


def potassium(*values, id_=""):
    return [f"11:00,k,{value},mmol/L,{id_}" for value in values]


@pytest.mark.parametrize("id_", ["", "x"])
@pytest.mark.parametrize(
    ("files", "stands"),
    [
        ([[7.9], [3.9]], [3.9]),
        ([[3.9], [7.9], [3.9]], [3.9]),
        ([[4, 5]], [4, 5]),
        ([[4, 5], [4, 6]], [4, 6]),
        ([[4], [4, 5], [4, 5]], [4, 5]),
    ],
)
def test_a_later_file_replaces_what_it_differs_from(files, stands, id_):
    assert standing(*(potassium(*values, id_=id_) for values in files)) == stands


def test_a_file_that_repeats_one_of_two_values_drops_the_other_unless_it_may_be_sending_only_news():
    assert standing(potassium(7.9, 4), potassium(4)) == [4]
    assert standing(["11:00,k,7.9,,,,11:10", "11:00,k,4,,,,12:10"], ["11:00,k,4,,,,12:10"]) == [4, 7.9]
    assert standing(["11:00,k,7.9,,order", "15:00,k,4,,order"], ["15:00,k,4,,order"]) == [4, 7.9]


def test_a_later_file_may_move_an_event_back_in_time():
    tables = sent(["14:00,k,7.9,,x"], ["11:00,k,3.9,,x"])
    assert tables.hourly()["potassium"].head(6).to_list() == [None, *[3.9] * 5]


def test_an_id_that_each_days_file_uses_anew_is_a_new_event():
    assert standing(["01:00,hr,80,,1"], ["23:00,hr,95,,1"]) == [80, 95]
    assert standing(["01:00,hr,80,,1"], ["23:00,hr,80,,1"]) == [80]
    assert standing(["01:00,hr,80,,1"], ["23:00,hr,95,,1,corrected"]) == [95]


def test_recorded_times_decide_before_file_order_and_leave_the_past_alone():
    tables = sent(["10:10,k,3.9,,,,12:30"], ["10:10,k,7.9,,,,10:30"])
    assert tables.hourly()["potassium"].head(4).to_list() == [7.9, 7.9, 3.9, 3.9]


def test_a_correction_without_a_recorded_time_is_known_no_sooner_than_what_it_corrects():
    assert sent(["10:10,k,7.9,,,,12:30"], ["10:10,k,3.9,"]).hourly()["potassium"].head(3).to_list() == [None, None, 3.9]


def test_an_explicit_correction_outlasts_its_original_in_any_file():
    original, correction = ["11:00,k,7.9,,x"], ["11:00,k,3.9,,x,corrected"]
    assert standing(correction, original) == standing(original, correction, original) == [3.9]
    assert standing(original, correction, ["11:00,k,4.4,,x"]) == [4.4]
    assert standing(["11:00,k,7.9,,x,corrected", *correction]) == [3.9]
    assert standing(["11:00,k,7.9,,x,,11:30", *correction]) == [3.9]
    assert standing(["11:00,potassium,,,,retracted"], ["11:00,k,7.9,"]) == []


def test_values_from_two_sources_do_not_correct_each_other():
    assert standing(["11:00,pulse,80,"], ["11:00,hr,84,"]) == [80, 84]
    assert standing(["11:00,pulse,80,"], ["11:00,hr,80,"]) == [80]
    assert standing(["11:00,pulse,80,", "11:00,hr,84,,,corrected"]) == [80, 84]
    assert standing(["11:00,pulse,80,"], ["11:00,hr,80,"], ["11:00,pulse,90,"]) == [80, 90]


def test_equal_amounts_count_once_for_each_source():
    drains = ["11:00,left,100,mL", "11:00,right,100,mL"]
    names = 'names = { left = "urine", right = "urine" }'
    assert standing(drains, drains, mapping=names) == [100, 100]
    assert standing(drains, ["11:00,left,40,mL,,corrected"], mapping=names) == [40, 100]
    assert standing([drains[0], "11:00,right,70,mL,,corrected"], mapping=names) == [70, 100]
    assert standing([f"{row},panel" for row in drains], mapping=names) == [100, 100]


def test_an_id_may_be_shared_by_a_panel_or_by_two_tables(cases, folder):
    events = tables_of(cases / "feeds/shared-event-id").events.filter(STANDS)
    assert sorted(events["value"]) == [4, 6.9, 90, 140]
    write(folder, "encounters.csv", STAY)
    for name, row in {"lab": "11:00,glucose,100", "bedside": "15:00,glucose,180"}.items():
        write(folder, f"{name}.csv", f"encounter_id,time,type,value,unit,event_id\ne1,2024-03-01 {row},mg/dL,17\n")
    mapping = write(folder, "mapping.toml", '[[events]]\nfiles = "lab.csv"\n[[events]]\nfiles = "bedside.csv"')
    assert tables_of(folder, mapping=str(mapping)).events.filter(STANDS)["value"].to_list() == [100, 180]


@pytest.mark.parametrize("seed", range(4))
def test_rolling_extracts_agree_with_a_plain_reference(seed):
    chance = random.Random(seed)
    keys = [f"{hour}:00,{name}" for hour in range(11, 23) for name in ("hr", "sbp")]
    files = [[(key, chance.randint(80, 82)) for key in chance.choices(keys, k=30)] for _ in range(6)]
    expected = {}
    for rows in files:
        for key in keys:
            if values := {value for name, value in rows if name == key}:
                expected[key] = values
    tables = sent(*([f"{key},{value}," for key, value in rows] for rows in files))
    found = tables.events.filter(STANDS).select(
        pl.format("{},{}", pl.col("time").dt.strftime("%H:%M"), "type"), "value"
    )
    assert sorted(found.rows()) == sorted((key, value) for key, values in expected.items() for value in values)


def census(*files):
    """The encounters of these files, and the reasons for which rows were rejected."""
    with tempfile.TemporaryDirectory() as folder:
        write(folder, "events.csv", "encounter_id,time,type,value,unit\ne1,2024-03-01 11:00,hr,60,\n")
        for number, rows in enumerate(files):
            header = [] if rows[0].startswith("encounter_id") else [CENSUS]
            write(folder, f"encounters-{number}.csv", "\n".join([*header, *rows, ""]))
        tables = tables_of(folder)
    return tables.encounters.sort("encounter_id"), set(tables.encounter_rows["reason"].drop_nulls())


def stay(id_="e1", patient="p1", day=1, out="2024-03-09 10:00", died=0, unit="MICU", admission="", recorded=""):
    return f"{id_},{patient},2024-03-0{day} 10:00,{out},60,F,{died},{unit},{admission},{recorded}"


@pytest.mark.parametrize(
    ("change", "column", "value"),
    [
        ({"died": 1}, "died", True),
        ({"unit": "SICU"}, "unit", "SICU"),
        ({"out": "2024-03-05 10:00"}, "discharge_time", at("2024-03-05 10:00")),
        ({"out": "", "died": ""}, "discharge_time", None),
        ({"day": 2}, "admit_time", at("2024-03-02 10:00")),
        ({"patient": "p2"}, "patient_id", "p2"),
    ],
)
@pytest.mark.parametrize("recorded", ["", "2024-03-10 10:00"])
def test_the_later_file_corrects_an_encounter(change, column, value, recorded):
    encounters, reasons = census([stay(recorded=recorded)], [stay(**change)])
    assert (encounters[column].to_list(), reasons) == ([value], set())


def test_a_later_recorded_time_wins_over_a_later_file():
    files = [stay(unit="SICU", recorded="2024-03-11 10:00")], [stay(recorded="2024-03-10 10:00")]
    assert census(*files)[0]["unit"].item() == "SICU"


def test_a_field_that_the_later_file_has_no_column_for_stays():
    brief = ["encounter_id,patient_id,admit_time,age,sex,unit", "e1,p1,2024-03-01 10:00,61,F,"]
    encounters, _ = census([stay(died=1)], brief)
    assert encounters.select("age", "unit", "died", "discharge_time").rows() == [
        (61, None, True, at("2024-03-09 10:00"))
    ]


@pytest.mark.parametrize(
    ("later", "reason"),
    [
        ([stay(patient="007", unit="SICU"), stay(patient="007", unit="CCU")], CONFLICT),
        ([stay(patient="p2", day=4)], TWO_PATIENTS),
        ([stay(patient="7")], DROPPED_ZEROS),
        ([stay(patient="007", admission="other")], TWO_PATIENTS),
    ],
)
def test_no_conflict_removes_a_stay(later, reason):
    first = [stay(patient="007"), stay("e2", "p2", admission="other")]
    encounters, reasons = census(first, later)
    assert encounters.select("patient_id", "unit", "admission_id").rows() == [
        ("007", "MICU", "e1"),
        ("p2", "MICU", "other"),
    ]
    assert reasons == {reason}


SEEN = at("2024-06-01 12:00")


@pytest.mark.parametrize(
    ("name", "time"),
    [
        ("events_2024-03-14T0830.csv", "2024-03-14 08:30"),
        ("20240314083015_events.csv.gz", "2024-03-14 08:30:15"),
        ("2024/03/14/events.csv", "2024-03-14 23:59:59.999999"),
        ("year=2024/month=3/day=14/events.csv", "2024-03-14 23:59:59.999999"),
        ("events_2024-03-08_2024-03-14.csv", "2024-03-14 23:59:59.999999"),
        ("events 14.03.2024.csv", "2024-03-14 23:59:59.999999"),
        ("EVENTS_14MAR2024.csv", "2024-03-14 23:59:59.999999"),
        ("events-2024-02.csv", "2024-02-29 23:59:59.999999"),
        ("events_2024-06-01.csv", "2024-06-01 12:00"),
        ("events_3-25-2024_0830.csv", "2024-03-25 08:30"),
        ("events_06-01-2024_0830.csv", "2024-06-01 08:30"),
        ("events_25032024.csv", "2024-03-25 23:59:59.999999"),
        ("events Mar 25, 2024.csv", "2024-03-25 23:59:59.999999"),
        ("events_1710405000.csv", "2024-03-14 08:30"),
        ("events_20420302.csv", "2024-06-01 12:00"),
        ("events-part-00002019.csv", "2024-06-01 12:00"),
    ],
)
def test_the_time_in_a_name(name, time):
    assert Delivery.of(name, SEEN, SEEN).time == at(time)


def test_files_of_one_time_go_by_name_and_then_by_when_they_were_seen():
    names = ["events.csv", "events-2.csv", "events-10.csv", "events-10-fixed.csv"]
    assert sorted(set(names), key=lambda name: Delivery.of(name, SEEN, SEEN).order) == names
    assert Delivery.of("a.csv", SEEN, SEEN).order < Delivery.of("a.csv", SEEN, SEEN + timedelta(seconds=1)).order


def test_a_series_shows_which_number_of_its_names_is_the_month():
    names = ["events_28-03-2024.csv", "events_02-04-2024.csv"]
    assert Delivery.of(names[1], SEEN, SEEN, Series(names, [])).time.date() == date(2024, 4, 2)


def test_yesterdays_file_follows_this_mornings_backfill_and_last_years_does_not():
    backfill, night = Delivery.of("events.csv", SEEN, SEEN), SEEN + timedelta(hours=9)
    names = ["events_2023-05-31.csv", "events.csv", "events_2024-05-30.csv", "events_2024-05-31.csv"]
    later = [Delivery.of(name, night, night, Series(names, [backfill])) for name in names if name != "events.csv"]
    assert [one.name for one in sorted([backfill, *later], key=lambda one: one.order)] == names


def test_the_names_of_one_series():
    names = ["day.csv", "day-2.csv.gz", "day_30MAR2024.csv", "day_2024-04-01T08.csv", "old/day.csv", "day - Copy.csv"]
    assert [series_of(name) == "day" for name in names] == [True] * 4 + [False] * 2
