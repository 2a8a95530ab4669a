"""Forgetting a patient whose rows do not have the id as it is: they look it up, or have lost its zeros."""

import shutil

import polars as pl
import pytest
from lakes import backfill, files_with, read, write

from lungcast.jobs import forgetting
from lungcast.jobs.load.site import Store, source_files
from lungcast.jobs.running import running

FLOWSHEET = "FSD_ID,LINE,FLO_MEAS_ID,RECORDED_TIME,ENTRY_TIME,MEAS_VALUE\n"
AT = "8,2024-03-01 07:00,2024-03-01 07:12"


def erase(lake, patient):
    with running(lake, "forget", alone=True) as run:
        forgetting.forget(run, "north", forgetting.patient_digest(lake, "north", patient))


def stored(lake, name, column):
    """A column of the stored rows of the files whose names start so."""
    files = [file for file in source_files(lake.snapshot(), "north").values() if file.file.startswith(name)]
    parts = [pl.read_parquet(Store.of(lake, "north").raw(part)) for file in files for part in file.parts]
    return sorted(value for rows in parts for value in rows[column])


def test_rows_and_entries_that_lead_to_the_patient_are_erased_and_stay_out(lake, folder, cases, monkeypatch):
    shutil.copytree(cases / "formats/clarity", folder)
    # Z1's admission is 500, which is also the line of one of Z2's rows, and of a row that waits for its entry.
    write(folder, "IP_FLWSHT_MEAS_2.csv", f"{FLOWSHEET}73,500,{AT},71\n79,500,{AT},72\n" + f"73,9,{AT},71\n" * 8)
    backfill(lake, "north", folder, mapping=folder / "mapping.toml")
    others = read(lake, "events").filter(pl.col("encounter_id").str.starts_with("600")).select("time", "value")
    assert 0 < others.height < read(lake, "events").height

    def killed(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(forgetting, "catch_up", killed)
        erase(lake, "Z1")
    erase(lake, "Z1")
    assert stored(lake, "IP_FLWSHT_MEAS", "FSD_ID") == [*["73"] * 10, "74", "79"]
    assert stored(lake, "IP_FLWSHT_REC", "FSD_ID") == ["73"]
    assert read(lake, "events").select("time", "value").equals(others)

    # A row comes without its erased entry, and the entry of the row 74 comes only now.
    write(folder, "IP_FLWSHT_MEAS_3.csv", f"{FLOWSHEET}72,1,{AT},99\n")
    write(folder, "IP_FLWSHT_REC_2.csv", "FSD_ID,INPATIENT_DATA_ID\n71,9001\n74,9001\n79,9002\n")
    assert backfill(lake, "north", folder, mapping=folder / "mapping.toml") == []
    assert stored(lake, "IP_FLWSHT_MEAS", "FSD_ID") == [*["73"] * 10, "79"]
    assert stored(lake, "IP_FLWSHT_REC", "FSD_ID") == ["73", "79"]
    assert set(read(lake, "events")["value"]) == {*others["value"], 72}
    assert [path for path in files_with(lake, '"9001"') if path.suffix == ".parquet"] == []


def test_a_held_file_that_lost_its_zeros_is_cleared(lake, folder):
    header, stay = "encounter_id,patient_id,admit_time,age,sex,name\n", "2024-03-01 10:00,60,F"
    write(folder, "encounters.csv", f"{header}0012,007,{stay},SECRET\n0013,008,{stay},other\n")
    backfill(lake, "north", folder, timezone="UTC")
    write(folder, "encounters-2.csv", f"{header}12,7,{stay},SECRET\n14,7,{stay},SECRET\n13,8,{stay},other\n")
    rows = "".join(f"{encounter},2024-03-01 11:00,hr,80,\n" for encounter in (12, 13, 14))
    write(folder, "events-2.csv", "encounter_id,time,type,value,unit\n" + rows)
    assert "leading zeros" in backfill(lake, "north", folder)[0]
    erase(lake, "007")
    assert files_with(lake, "SECRET") == []
    assert stored(lake, "encounters", "patient_id") == ["008", "8"]
    assert stored(lake, "events", "encounter_id") == ["13"]
