"""A site whose encounters are joined and whose events are placed, through the lake."""

import polars as pl
from lakes import backfill, files_with, read, write
from linked import FILES, MAPPING
from specs import assert_as_in_one_load

from lungcast.jobs.forgetting import forget, patient_digest
from lungcast.jobs.lake.change import Change
from lungcast.jobs.load.overrule import release, withdraw
from lungcast.jobs.running import running
from lungcast.schemas.tables import TABLES

# Events come first, so that the ids of one patient start in different shards and have to be brought together.
NIGHTS = [["labs", "drugs", "icu"], ["admissions"], ["people", "formulary", "deleted"]]


def test_files_in_any_order_equal_one_load_and_a_patient_can_be_forgotten(lake, folder):
    write(lake.root, "lungcast.toml", "[load]\nshard_events = 1\n")
    write(folder, "mapping.toml", MAPPING)
    for night in NIGHTS:
        for name in night:
            write(folder, f"{name}.csv", FILES[f"{name}.csv"])
        assert backfill(lake, "north", folder) == []
    assert_as_in_one_load(lake, folder, mapping=str(folder / "mapping.toml"))
    files = read(lake, "source_files").filter(file="labs.csv")
    assert files.select("rows_read", "accepted", "rejected", "waiting").row(0) == (9, 7, 1, 1)
    assert read(lake, "rejected_events")["encounter_id"].to_list() == ["SECRET-a#1"]

    with running(lake, "withdraw") as run:
        withdraw(run, "north", "deleted.csv")
        scores = read(lake, "labels").with_columns(
            model=pl.lit("m"), version=1, mode=pl.lit("live"), score=0.5, run_id=pl.lit(run.run_id)
        )
        change = Change(run)
        change.append(TABLES["predictions"], scores)
        change.commit()
    assert "retracted" not in read(lake, "events")["status"]
    assert "SECRET-a#1" in scores["encounter_id"]

    with running(lake, "forget", alone=True) as run:
        forget(run, "north", patient_digest(lake, "north", "SECRET-p"))
    assert files_with(lake, "SECRET") == []
    assert read(lake, "events")["value"].to_list() == [70]


def test_a_held_file_answers_no_look_up_until_it_is_released(lake, folder):
    write(folder, "mapping.toml", MAPPING.replace('"formulary*"', '["formulary*", "labs*"]'))
    for name in ("admissions.csv", "drugs.csv"):
        write(folder, name, FILES[name])
    write(folder, "labs.csv", "patient_id,time,type,value,unit,key\nq,never,hr,heparin,,7\n")
    (problem,) = backfill(lake, "north", folder)
    assert "labs.csv is held" in problem
    assert sorted(read(lake, "events")["text"]) == ["7", "8"]
    with running(lake, "release") as run:
        release(run, "north", "labs.csv")
    assert sorted(read(lake, "events")["text"]) == ["8", "heparin"]


def test_an_outpatient_who_has_only_events_can_be_forgotten(lake, folder):
    write(folder, "mapping.toml", MAPPING)
    write(
        folder,
        "labs.csv",
        "patient_id,time,type,value,unit\nSECRET,2024-03-01 08:00,hr,60,\nq,2024-03-01 08:00,hr,70,\n",
    )
    assert backfill(lake, "north", folder) == []
    with running(lake, "forget", alone=True) as run:
        forget(run, "north", patient_digest(lake, "north", "SECRET"))
    assert files_with(lake, "SECRET") == []
    assert read(lake, "source_files")["waiting"].to_list() == [1]
