"""Feeds as hospitals send them: corrected, shifted, mistyped or saved by a spreadsheet."""

import shutil
from datetime import UTC, datetime, timedelta

import polars as pl
from lakes import backfill, files_with, read, write
from specs import at

from lungcast.jobs.forgetting import forget, patient_digest
from lungcast.jobs.load.feed import check_feed
from lungcast.jobs.load.loading import load_site
from lungcast.jobs.load.overrule import release
from lungcast.jobs.running import running
from lungcast.pipelines.sources import delimited

CENSUS = "encounter_id,patient_id,admit_time,discharge_time,age,sex,died\n"
EVENTS = "encounter_id,time,type,value,unit\n"


def night(lake, folder, source):
    shutil.copytree(source, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    return backfill(lake, "north", folder)


def test_a_corrected_census_keeps_its_stays(cases, lake, folder):
    assert [night(lake, folder, cases / f"feeds/corrected-stay/night{n}") for n in (1, 2)] == [[], []]
    assert read(lake, "encounters").select("encounter_id", "died", "discharge_time").rows() == [
        ("A", True, at("2024-03-03 00:00")),
        ("B", False, at("2024-03-02 00:00")),
        ("C", False, at("2024-03-03 00:00")),
    ]
    assert read(lake, "events").height == 3


def test_an_overwritten_file_is_a_correction_and_so_is_putting_it_back(cases, lake, folder):
    seen = []
    for number in (1, 2, 1):
        assert night(lake, folder, cases / f"feeds/overwritten-file/night{number}") == []
        seen += read(lake, "bins_hourly")["potassium"].drop_nulls().unique().to_list()
    assert seen == [7.9, 3.9, 7.9]


def test_a_value_that_comes_back_in_the_next_file_stands_and_a_rotated_file_keeps_its_place(cases, lake, folder):
    high, low = ((cases / f"feeds/overwritten-file/night{n}/events.csv").read_text() for n in (1, 2))
    write(folder, "events-2.csv", low)
    write(folder, "events-3.csv", high)
    night(lake, folder, cases / "feeds/overwritten-file/night1")
    assert read(lake, "bins_hourly")["potassium"].max() == 7.9
    (folder / "events-3.csv").rename(folder / "events-4.csv")
    write(folder, "events-3.csv", low.replace("3.9", "4.4"))
    backfill(lake, "north", folder)
    assert read(lake, "bins_hourly")["potassium"].max() == 4.4


def test_a_mistyped_month_neither_moves_the_clock_nor_hides_the_next_nights_drop(cases, lake, folder):
    (problem,) = night(lake, folder, cases / "feeds/gate-after-typo/night1")
    assert "1 row rejected, because the time stands alone" in problem
    assert read(lake, "sites")["complete_through"].item() == at("2024-03-15 20:00")
    shutil.copytree(cases / "feeds/gate-after-typo/night2", folder, dirs_exist_ok=True)
    with running(lake, "nightly") as run:
        load_site(run, "north")
        check_feed(run, "north")
    assert "The last day brought 150 measurements" in run.problems[0]


def test_times_without_an_offset_wait_for_a_zone(cases, lake):
    (problem,) = backfill(lake, "north", cases / "feeds/naive-times", timezone=None)
    assert "events.csv is held. Its times have no offset" in problem
    assert read(lake, "events").is_empty()
    assert backfill(lake, "north", cases / "feeds/naive-times", timezone="America/New_York") == []
    assert read(lake, "events")["time"].min() == at("2024-01-14 13:10")


def test_a_feed_from_the_east_that_is_read_as_utc_is_held(cases, lake, folder):
    source = cases / "feeds/east-of-utc"
    last = pl.read_csv(source / "events-live.csv", try_parse_dates=True)["time"].max()
    ahead = datetime.now(UTC).replace(tzinfo=None) + timedelta(hours=9) - last - timedelta(minutes=5)
    for path in source.iterdir():
        rows = pl.read_csv(path, try_parse_dates=True)
        write(folder, path.name, rows.with_columns(pl.col(pl.Datetime) + ahead).write_csv())
    (problem,) = backfill(lake, "north", folder)
    assert "still in the future" in problem
    assert read(lake, "events").is_empty()
    assert backfill(lake, "north", folder, timezone="Asia/Tokyo") == []
    assert read(lake, "events").height == pl.read_csv(source / "events-live.csv").height


def test_ids_that_a_spreadsheet_has_damaged_are_held(cases, lake, folder):
    (problem,) = night(lake, folder, cases / "feeds/excel-patient-ids")
    assert "encounters.csv is held. A spreadsheet seems to have rounded its ids" in problem
    assert read(lake, "encounters").is_empty()
    write(folder, "encounters.csv", CENSUS + "007,01,2024-03-14 08:00,2024-03-15 08:00,60,F,0\n")
    write(folder, "events-2.csv", EVENTS + "7,2024-03-14 09:00,hr,60,\n")
    (problem,) = backfill(lake, "north", folder)
    assert "events-2.csv is held. Its ids lack the leading zeros that they have in encounters.csv" in problem


def test_a_feed_that_comes_again_an_hour_later_is_held(lake, folder):
    def deliver(shift):
        stays = [f"e{n},p{n},2024-03-01 0{shift}:00,,60,F,\n" for n in range(3)]
        pulses = [f"e0,2024-03-01 {hour + shift:02}:30,hr,{60 + hour**2 % 17},\n" for hour in range(12)]
        write(folder, "encounters.csv", CENSUS + "".join(stays))
        write(folder, "events.csv", EVENTS + "".join(pulses))
        return backfill(lake, "north", folder)

    assert deliver(0) == []
    assert ["shifted by +1 hours" in problem for problem in deliver(1)] == [True, True]
    assert read(lake, "events").height == 12


def test_what_disappears_without_a_retraction_is_a_problem(lake, folder):
    write(folder, "encounters.csv", CENSUS + "e1,p1,2024-03-01 00:00,2024-04-09 00:00,60,F,0\n")
    write(folder, "events.csv", EVENTS + "e1,2024-03-01 01:00,hr,60,\ne1,2024-04-08 01:00,hr,61,\n")
    assert backfill(lake, "north", folder) == []
    write(folder, "encounters.csv", CENSUS + "e1,p1,2024-03-01 00:00,2024-03-09 00:00,60,F,0\n")
    assert "1 row taken out of `events`" in backfill(lake, "north", folder)[0]
    write(folder, "mapping.toml", '[[encounters]]\nfiles = "encounters*"\nwhere.sql = "sex = \'M\'"')
    (problem,) = backfill(lake, "north", folder)
    assert "1 row taken out of `encounters`" in problem


def test_forgetting_a_patient_spares_a_stay_that_was_corrected_to_another(lake, folder):
    write(folder, "encounters-1.csv", CENSUS + "e1,SECRET,2024-03-01 00:00,,60,F,\n")
    write(folder, "encounters-2.csv", CENSUS + "e1,right,2024-03-01 00:00,,60,F,\n")
    write(folder, "events.csv", EVENTS + "e1,2024-03-01 01:00,hr,60,\n")
    backfill(lake, "north", folder)
    with running(lake, "forget", alone=True) as run:
        forget(run, "north", patient_digest(lake, "north", "SECRET"))
    assert (read(lake, "encounters")["patient_id"].item(), read(lake, "events").height) == ("right", 1)
    assert files_with(lake, "SECRET") == []


def test_a_person_can_vouch_for_a_stay_of_a_year(lake, folder):
    stays = ["e1,p1,2023-03-01 00:00,2024-03-03 00:00,60,F,0\n", "e2,p2,2024-03-01 00:00,2024-03-03 00:00,60,F,0\n"]
    write(folder, "encounters.csv", CENSUS + "".join(stays))
    (problem,) = backfill(lake, "north", folder)
    assert "mistyped year" in problem
    with running(lake, "release") as run:
        release(run, "north", "encounters.csv")
    write(folder, "encounters-2.csv", CENSUS + stays[0].replace("F,0", "F,1"))
    assert backfill(lake, "north", folder) == []
    assert read(lake, "encounters")["died"].to_list() == [True, False]


def test_the_order_of_day_and_month_is_settled_for_a_whole_file(cases, lake, folder):
    (problem,) = night(lake, folder, cases / "feeds/one-swapped-date")
    assert "events.csv is held. Dates such as 01/02/2024" in problem
    # The file is sorted, and its first block ends before the 13th.
    note = "x" * (delimited.BLOCK_BYTES // 1000)
    rows = [f"A,{4 + n // 120:02}/03/2024 {n % 120 // 6:02}:{n % 6}0,hr,60,,{note}\n" for n in range(1200)]
    write(folder, "events.csv", "encounter_id,time,type,value,unit,note\n" + "".join(rows))
    assert backfill(lake, "north", folder) == []
    assert read(lake, "events")["time"].dt.strftime("%b").value_counts().rows() == [("Mar", 1200)]
