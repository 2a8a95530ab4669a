import shutil

import polars as pl
import pytest
from lakes import backfill, files_with, put, read, write

from lungcast.jobs.forgetting import forget, patient_digest
from lungcast.jobs.lake.change import Change
from lungcast.jobs.load.subjects import enrol
from lungcast.jobs.running import running
from lungcast.jobs.spark import run_tasks
from lungcast.pipelines.study.cohort import Cohort
from lungcast.schemas.errors import LungcastError
from lungcast.schemas.tables import TABLES

ENCOUNTERS = "encounter_id,patient_id,admit_time,discharge_time,age,sex,name\n"
EVENTS = "encounter_id,time,type,value,unit\n"
STAY = "2024-03-01 10:00,2024-03-02 10:00,60,F"


@pytest.fixture
def marked(folder):
    write(folder, "encounters.csv", f"{ENCOUNTERS}SECRET-e1,SECRET-p,{STAY},SECRET name\ne2,p2,{STAY},other\n")
    rows = [
        "SECRET-e1,2024-03-01 11:00,hr,80,",
        "SECRET-e1,2024-03-01 11:00,hr,?,",
        ",SECRET-e1,2024-03-01 11:00,hr,80,/min",
    ]
    rows += ["SECRET-e3,2024-04-01 11:00,hr,70,", "e2,2024-03-01 11:00,hr,90,"]
    write(folder, "events.csv", EVENTS + "\n".join(rows) + "\n")
    return folder


def test_a_forgotten_patient_leaves_no_trace_and_stays_out(lake, marked):
    backfill(lake, "north", marked, timezone="UTC")
    write(lake.root, "tensors/ards/part", "SECRET-e1")
    with running(lake, "score") as run:
        scores = read(lake, "labels").with_columns(
            model=pl.lit("m"), version=1, mode=pl.lit("live"), score=0.5, run_id=pl.lit(run.run_id)
        )
        change = Change(run)
        change.append(TABLES["predictions"], scores)
        change.commit()
    with running(lake, "forget", alone=True) as run:
        forget(run, "north", patient_digest(lake, "north", "SECRET-p"))
    assert files_with(lake, "SECRET-e1") == files_with(lake, "SECRET-p") == files_with(lake, "SECRET name") == []
    assert set(read(lake, "predictions")["encounter_id"]) == {"e2"}

    # The files come again, and so does a stay whose events had been waiting without naming their patient.
    write(marked, "events-again.csv", (marked / "events.csv").read_text() + "\n")
    write(marked, "encounters-2.csv", f"{ENCOUNTERS}SECRET-e3,SECRET-p,{STAY},\n")
    assert backfill(lake, "north", marked) == []
    assert set(read(lake, "encounter_files")["encounter_id"]) == {"e2"}
    assert read(lake, "events")["value"].to_list() == [90]
    assert files_with(lake, "SECRET-e1") == files_with(lake, "SECRET-p") == []
    with pytest.raises(LungcastError, match="no such patient"), running(lake, "forget") as run:
        forget(run, "north", patient_digest(lake, "north", "mistyped"))


def test_with_pseudonyms_no_id_enters_the_lake_and_the_key_cannot_change(lake, marked, monkeypatch):
    monkeypatch.setenv("LUNGCAST_PSEUDONYM_KEY", "a key of enough length")
    backfill(lake, "north", marked, timezone="UTC", pseudonyms=True)
    assert files_with(lake, "SECRET") == files_with(lake, "enough length") == []
    assert read(lake, "events").join(read(lake, "encounters"), on="encounter_id").height == 2
    with running(lake, "forget", alone=True) as run:
        forget(run, "north", patient_digest(lake, "north", "p2"))
    assert read(lake, "events")["value"].to_list() == [80]

    monkeypatch.setenv("LUNGCAST_PSEUDONYM_KEY", "another key, as long")
    write(marked, "events-2.csv", EVENTS + "e2,2024-03-01 12:00,hr,90,\n")
    with pytest.raises(LungcastError, match="another pseudonym key"):
        backfill(lake, "north", marked, timezone="UTC")


def test_an_unexpected_error_in_a_task_does_not_quote_the_data(lake):
    with pytest.raises(LungcastError, match="Unexpected ValueError") as raised, running(lake, "test") as run:
        run_tasks(run, "parse", float, ["SECRET"])
    assert "SECRET" not in str(raised.value)
    assert read(lake, "runs")["status"].item() == "failed"
    assert files_with(lake, "SECRET") == []


def erase(lake, site, patient):
    with running(lake, "forget", alone=True) as run:
        forget(run, site, patient_digest(lake, site, patient))
    return run.problems


def test_forgetting_reaches_malformed_rows_and_later_merges(lake, folder, cases):
    shutil.copytree(cases / "feeds/forget", folder)
    merging = "encounter_id,patient_id,admit_time,age,sex,merged_into\n"
    assert "events_held.csv is held" in backfill(lake, "north", folder, timezone="UTC")[0]
    others = read(lake, "events").filter(encounter_id="B").select("time", "value")
    assert erase(lake, "north", "MARKPAT") == []
    assert files_with(lake, "MARK") == []
    assert read(lake, "events").select("time", "value").equals(others)

    write(folder, "encounters_3.csv", f"{merging}MARKNEWENC,MARKNEW,2024-02-01 10:00,60,F,MARKPAT\n")
    assert backfill(lake, "north", folder) == []
    assert files_with(lake, "MARK") == []


def test_forgetting_a_merged_id_erases_the_whole_patient(lake, cases):
    backfill(lake, "north", cases / "formats/fhir-merged-patient", format="fhir", timezone="UTC")
    former = read(lake, "encounters")["former_patient_ids"].drop_nulls()[0]
    assert erase(lake, "north", former) == []
    assert read(lake, "encounters").is_empty()
    assert read(lake, "source_files")["rows_read"].sum() == 0


def test_forgetting_reaches_a_studys_rows_by_id_or_number(lake, marked):
    backfill(lake, "north", marked, timezone="UTC")
    cases = pl.DataFrame({"site": "study", "encounter_id": list("12345")})
    cases = cases.with_columns(patient_id=pl.Series(["SECRET-p", "SECRET-p", "p2", "p9", "row 5"]))
    ids = pl.Series(["SECRET-p", "another id", "p2", "p9", None])
    subjects = cases.select("site", "encounter_id", person=pl.Series([0, 0, 2, 3, 4]), id=ids)
    cohort = Cohort(cases, cases.select("encounter_id"), [], subjects=subjects)
    run = put(lake)
    enrol(run, "study", cohort)
    rows = cases.drop("patient_id").with_columns(task=pl.lit("study"), run_id=pl.lit(run.run_id))
    put(lake, predictions=rows, study_inputs=rows)

    def left():
        assert read(lake, "predictions")["encounter_id"].equals(read(lake, "study_inputs")["encounter_id"])
        return "".join(read(lake, "predictions")["encounter_id"])

    erase(lake, "north", "SECRET-p")
    assert left() == "345"
    erase(lake, "study", "p9")
    erase(lake, "study", "row 5")
    assert left() == "3"
    assert enrol(put(lake), "study", cohort).cases["patient_id"].to_list() == ["p2", "row 5"]
    with pytest.raises(LungcastError, match="no such patient"):
        erase(lake, "study", "p8")
