"""A site that sends a census and a file of events every hour, and so has its rows gathered."""

import shutil

import pytest
from lakes import backfill, contents, files_with, read, write
from polars.testing import assert_frame_equal
from specs import assert_as_in_one_load

from lungcast.jobs.forgetting import forget, patient_digest
from lungcast.jobs.lake.store import Lake
from lungcast.jobs.load.overrule import release, withdraw
from lungcast.jobs.load.site import Store
from lungcast.jobs.running import running

STAYS = ["SECRET", *(f"e{number}" for number in range(19))]


def deliver(folder, hours):
    """One stay changes its unit at hour 10, and one ends at 21. Each pulse corrects the one of the hour before."""
    for hour in hours:
        now, census, events = f"2024-03-01 {hour:02}:30", [], []
        for stay in STAYS:
            unit, left = "micu" if stay == "e0" and hour >= 10 else "ward", now * (stay == "e1" and hour == 21)
            if stay != "e1" or hour <= 21:
                census.append(f"{stay},{stay}-p,2024-03-01 00:00,{left},60,F,{unit},{now}")
                events.append(f"{stay},{now},{now},hr,{60 + hour},,{hour},final")
                events.append(f"{stay},2024-03-01 {hour - 1:02}:30,{now},hr,{100 + hour},,{hour - 1},corrected")
        header = "encounter_id,patient_id,admit_time,discharge_time,age,sex,unit,recorded_time"
        write(folder, f"encounters-{hour}.csv", "\n".join([header, *census, ""]))
        header = "encounter_id,time,recorded_time,type,value,unit,event_id,status"
        write(folder, f"events-{hour}.csv", "\n".join([header, *events, ""]))


@pytest.fixture(scope="module")
def twenty_hours(tmp_path_factory):
    root = tmp_path_factory.mktemp("hourly")
    write(root / "lake", "lungcast.toml", "[load]\nshard_events = 2\n")
    deliver(root / "site", range(1, 21))
    assert backfill(Lake.at(root / "lake"), "north", root / "site") == []
    return root


@pytest.fixture
def store(twenty_hours, lake, folder):
    shutil.copytree(twenty_hours / "lake", lake.root)
    shutil.copytree(twenty_hours / "site", folder, dirs_exist_ok=True)
    assert read(lake, "encounter_files")["shard_group"].n_unique() == 3
    return Store.of(lake, "north")


def test_a_further_hour_opens_no_earlier_part_and_accounts_for_every_row(store, lake, folder):
    for path in store.folder.iterdir():
        path.write_bytes(b"")
    for hour in (21, 22):
        deliver(folder, [hour])
        assert backfill(lake, "north", folder) == []
    assert_as_in_one_load(lake, folder)
    fates = read(lake, "source_files").select("file", "accepted", "duplicates").rows_by_key("file", unique=True)
    assert [fates[f"encounters-{hour}.csv"] for hour in (9, 20, 21, 22)] == [(0, 20), (0, 20), (1, 19), (19, 0)]
    assert fates["events-3.csv"] == (40, 0)
    assert len(list(store.gathered.iterdir())) == len(["encounters", *STAYS]) - len(["e1"])


def test_what_is_withdrawn_leaves_the_gathered_rows_and_can_come_back(store, lake, folder):
    before, names = contents(lake), ["encounters-20.csv", "events-7.csv"]
    with running(lake, "withdraw") as run:
        for name in names:
            withdraw(run, "north", name)
            (folder / name).unlink()
    assert_as_in_one_load(lake, folder)
    with running(lake, "release") as run:
        for name in names:
            release(run, "north", name)
    for name, rows in contents(lake).items():
        assert_frame_equal(rows, before[name])


def test_a_forgotten_patient_leaves_the_gathered_rows(store, lake):
    assert any(store.gathered in path.parents for path in files_with(lake, "SECRET"))
    with running(lake, "forget", alone=True) as run:
        forget(run, "north", patient_digest(lake, "north", "SECRET-p"))
    assert files_with(lake, "SECRET") == []
    assert read(lake, "encounters").height == 19
