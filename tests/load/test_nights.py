"""What a night may bring, one case at a time."""

import os
from datetime import date

import pytest
from lakes import backfill, contents, read, write
from specs import at

from lungcast.jobs.load import storing
from lungcast.jobs.load.discovery import Sighting
from lungcast.jobs.load.overrule import release, withdraw
from lungcast.jobs.load.site import locked_site
from lungcast.jobs.running import running
from lungcast.schemas.errors import LungcastError
from lungcast.schemas.tables.clinical import BINS_HOURLY

EVENTS = "encounter_id,time,type,value,unit,recorded_time,status\n"
ENCOUNTERS = "encounter_id,patient_id,admit_time,discharge_time,died,age,sex\n"
SECOND = "e2,p2,2024-03-01 10:00,,,70,M\n"


def heart_rates(lake, encounter):
    return read(lake, "bins_hourly").filter(encounter_id=encounter).sort("hour")["heart_rate"].to_list()


def fates(lake, name):
    files = read(lake, "source_files").filter(file=name).sort("loaded_time")
    return files.select("status", "rows_read", "accepted", "duplicates", "rejected", "waiting", "held").rows()


def same(first, second):
    return all(first[name].equals(second[name]) for name in first)


def test_a_correction_rewrites_only_its_own_shard(loaded, folder):
    before = loaded.snapshot().files(BINS_HOURLY)["path"]
    write(folder, "events-2.csv", EVENTS + "e1,2024-03-01 10:30,heart_rate,85,/min,2024-03-01 12:10,corrected\n")
    backfill(loaded, "north", folder)
    assert heart_rates(loaded, "e1") == [80, 80, 85, 85, 85, 85]
    assert (loaded.snapshot().files(BINS_HOURLY)["path"] == before).to_list() == [False, True]


def test_an_open_stay_follows_the_site_in_time_until_its_death_arrives(loaded, folder):
    assert heart_rates(loaded, "e2") == [None, None]
    write(folder, "events-2.csv", EVENTS + "e1,2024-03-01 14:10,spo2,95,%,,\n")
    backfill(loaded, "north", folder)
    assert heart_rates(loaded, "e2") == [None, None, 90, 90]
    write(folder, "encounters-2.csv", ENCOUNTERS + "e2,p2,2024-03-01 10:00,2024-03-01 12:45,1,70,M\n")
    backfill(loaded, "north", folder)
    assert heart_rates(loaded, "e2") == [None, None, 90]
    assert read(loaded, "encounters").filter(encounter_id="e2")["died"].item()


def test_events_wait_for_their_encounter(loaded, folder):
    write(folder, "events-2.csv", EVENTS + "e3,2024-03-01 10:10,heart_rate,70,/min,,\n")
    backfill(loaded, "north", folder)
    assert fates(loaded, "events-2.csv") == [("admitted", 1, 0, 0, 0, 1, 0)]
    (folder / "events-2.csv").unlink()
    write(folder, "encounters-2.csv", ENCOUNTERS + "e3,p3,2024-03-01 10:00,2024-03-01 11:00,0,50,M\n")
    backfill(loaded, "north", folder)
    assert fates(loaded, "events-2.csv") == [("admitted", 1, 1, 0, 0, 0, 0)]
    assert heart_rates(loaded, "e3") == [70]


def test_renamed_resent_and_overwritten_files_add_only_what_is_new(loaded, folder):
    before = loaded.snapshot().versions
    (folder / "events.csv").rename(folder / "events-old.csv")
    write(folder, "encounters.csv", (folder / "encounters.csv").read_text() + "\n")
    backfill(loaded, "north", folder)
    assert [loaded.snapshot().versions[name] for name in ("events", "bins_hourly")] == [
        before["events"],
        before["bins_hourly"],
    ]

    path = write(
        folder, "events.csv", EVENTS + "e1,2024-03-01 10:30,heart_rate,80,/min,,\ne1,2024-03-01 11:30,hr,60,,,\n"
    )
    backfill(loaded, "north", folder)
    stat = path.stat()
    path.write_text(path.read_text().replace("11:30", "12:20"))
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    backfill(loaded, "north", folder)
    assert sorted(read(loaded, "events")["value"]) == [60, 60, 80, 90]
    assert read(loaded, "source_files").filter(file="events.csv")["duplicates"].sum() == 2


def test_a_value_that_was_cut_short_goes_when_its_file_is_completed(loaded, folder):
    text = "encounter_id,time,type,unit,value\ne1,2024-03-01 11:30,heart_rate,/min,120\n"
    os.utime(write(folder, "events-2.csv", text[:-2]), (0, 0))
    write(folder, "events-3.csv.part", text.replace("120", "55"))
    backfill(loaded, "north", folder)
    write(folder, "events-2.csv", text)
    backfill(loaded, "north", folder)
    assert heart_rates(loaded, "e1")[:2] == [80, 120]
    assert [status for status, *_ in fates(loaded, "events-2.csv")] == ["replaced", "admitted"]


def test_a_file_that_changes_while_it_is_read_is_left_for_later(loaded, folder):
    with running(loaded, "test") as run, locked_site(run, "north") as site:
        intake = storing.Intake(folder, site.store, site.mapping, frozenset(), 1e9, None)
    assert storing.take_in(intake, (Sighting("events.csv", 1, "as it was before"), None)) is None


def test_a_changed_mapping_and_zone_replay_the_stored_rows_without_the_files(loaded, folder):
    for path in folder.iterdir():
        path.unlink()
    write(folder, "mapping.toml", 'names.Puls = "heart_rate"')
    backfill(loaded, "north", folder, timezone="Europe/Berlin")
    assert read(loaded, "events").filter(encounter_id="e2").select("time", "value").rows() == [
        (at("11:30"), 90),
        (at("11:30"), 95),
    ]
    assert read(loaded, "rejected_events").is_empty()


def test_a_mapping_that_would_reject_what_is_published_is_refused(loaded, folder):
    before = contents(loaded)
    write(folder, "mapping.toml", 'names.heart_rate = "glucose"')
    with pytest.raises(LungcastError, match=r"events\.csv would fail its gate"):
        backfill(loaded, "north", folder)
    assert same(before, contents(loaded))


def test_a_mostly_rejected_file_is_held_whole_until_it_is_released_and_can_be_withdrawn(loaded, folder):
    before = contents(loaded)
    write(folder, "events-2.csv", EVENTS + "e1,2024-03-01 11:30,hr,60,,,\n" + "e1,2024-03-01 11:30,glucose,6,,,\n" * 2)
    (problem,) = backfill(loaded, "north", folder)
    assert "events-2.csv is held. 2 of 3 rows were rejected" in problem
    assert fates(loaded, "events-2.csv") == [("held", 3, 0, 0, 2, 0, 1)]
    assert read(loaded, "data_quality").filter(success=False).select("subject", "broken").rows() == [
        ("events-2.csv", False)
    ]
    assert same(before, contents(loaded))

    with running(loaded, "release") as run:
        release(run, "north", "events-2.csv")
    assert heart_rates(loaded, "e1")[:2] == [80, 60]

    with running(loaded, "withdraw") as run:
        withdraw(run, "north", str(folder / "events-2.csv"))
    (folder / "events-2.csv").rename(folder / "events-again.csv")
    assert backfill(loaded, "north", folder) == []
    assert same(before, contents(loaded))
    assert read(loaded, "rejected_events")["file"].to_list() == ["events.csv"]


def test_withdrawing_every_file_empties_the_site(loaded):
    with running(loaded, "withdraw") as run:
        for name in ("encounters.csv", "events.csv"):
            withdraw(run, "north", name)
    assert [name for name, rows in contents(loaded).items() if rows.height] == []
    assert read(loaded, "encounter_files").is_empty()


def test_an_empty_or_oversized_file_is_held_until_it_is_replaced(loaded, folder):
    loaded.settings_path.write_text(
        loaded.settings_path.read_text().replace("[load]", "[load]\nmax_file_gigabytes = 1e-6")
    )
    write(folder, "events-2.csv", EVENTS)
    write(folder, "events-3.csv", EVENTS + "e1,2024-03-01 12:30,hr,70,,,\n" * 100)
    empty, oversized = sorted(backfill(loaded, "north", folder))
    assert "has no rows" in empty
    assert "over 1e-06 GB" in oversized
    write(folder, "events-2.csv", EVENTS + "e1,2024-03-01 11:30,hr,60,,,\n")
    loaded.settings_path.write_text(loaded.settings_path.read_text().replace("1e-6", "1"))
    assert backfill(loaded, "north", folder) == []
    for name in ("events-2.csv", "events-3.csv"):
        assert [status for status, *_ in fates(loaded, name)] == ["replaced", "admitted"]


def test_a_file_that_could_not_be_read_is_tried_again_under_a_new_mapping(loaded, folder):
    write(folder, "events-2.csv", "").write_bytes((EVENTS + "e1,2024-03-01 11:30,temp,38,°C,,\n").encode("cp1252"))
    assert "encoding" in backfill(loaded, "north", folder)[0]
    write(folder, "mapping.toml", 'encoding = "cp1252"')
    assert backfill(loaded, "north", folder) == []
    assert fates(loaded, "events-2.csv") == [("admitted", 1, 1, 0, 0, 0, 0)]


def test_another_patients_stay_under_a_published_id_is_rejected_and_reported_once(loaded, folder):
    before = contents(loaded)
    write(folder, "encounters-2.csv", ENCOUNTERS + "e1,p9,2024-03-02 10:00,2024-03-02 16:00,0,60,F\n" + SECOND)
    (problem,) = backfill(loaded, "north", folder)
    assert "1 row rejected, because the encounter or admission is listed under two patients" in problem
    assert same(before, contents(loaded))
    assert '"p9"' in read(loaded, "rejected_events").filter(type="encounter")["row"].item()

    write(folder, "encounters-3.csv", (folder / "encounters-2.csv").read_text() + SECOND)
    assert backfill(loaded, "north", folder) == []
    write(folder, "encounters-4.csv", ENCOUNTERS + SECOND.replace("p2", "p3"))
    (problem,) = backfill(loaded, "north", folder)
    assert "under another patient than in an earlier file" in problem
    assert read(loaded, "encounters")["patient_id"].sort().to_list() == ["p1", "p3"]


def test_backfills_by_date_add_up(lake, folder):
    months = (1, 2, 3)
    write(folder, "encounters.csv", ENCOUNTERS + "".join(f"e{m},p,2024-0{m}-28,2024-0{m}-28,0,60,F\n" for m in months))
    write(folder, "events.csv", EVENTS + "".join(f"e{m},2024-0{m}-28 10:00,hr,60,,,\n" for m in months))
    seen = []
    for period in [(date(2024, 1, 1), date(2024, 1, 28)), (date(2024, 3, 1), date.max), None]:
        backfill(lake, "north", folder, period)
        seen.append(sorted(read(lake, "events")["encounter_id"]))
    assert seen == [["e1"], ["e1", "e3"], ["e1", "e2", "e3"]]
