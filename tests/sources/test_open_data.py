"""The built-in formats on the real data sets, against their published counts and another group's hourly bins."""

import tarfile
from datetime import timedelta

import polars as pl
import pytest
from lakes import backfill, read, write
from specs import at, tables_of

from lungcast.jobs.lake.store import Lake
from lungcast.schemas.codes import has_code
from lungcast.schemas.tables.clinical import EVENTS

YAIB = {
    "crea": "creatinine", "bun": "bun", "na": "sodium", "k": "potassium", "cl": "chloride", "hgb": "hemoglobin",
    "wbc": "wbc", "plt": "platelets", "alb": "albumin", "bili": "bilirubin_total", "ast": "ast", "alt": "alt",
    "ca": "calcium", "phos": "phosphate", "lact": "lactate", "ph": "ph", "po2": "pao2", "pco2": "paco2",
    "inr_pt": "inr", "ptt": "ptt", "glu": "glucose", "mg": "magnesium", "sbp": "sbp", "dbp": "dbp", "map": "map",
}  # fmt: skip


@pytest.fixture(scope="module")
def eicu(open_data, tmp_path_factory):
    lake = Lake.at(tmp_path_factory.mktemp("eicu"))
    assert backfill(lake, "eicu", open_data / "eicu-crd-demo", format="eicu") == []
    return lake


def test_eicu_has_its_stays_deaths_and_diagnoses(eicu):
    encounters, events = read(eicu, "encounters"), read(eicu, "events")
    assert encounters.select(pl.col("encounter_id", "admission_id", "patient_id", "hospital").n_unique()).row(0) == (
        2520,
        2174,
        1841,
        186,
    )
    assert (encounters["died"].sum(), encounters["died"].null_count(), (encounters["age"] == 90).sum()) == (212, 28, 98)
    assert events.filter(has_code("ards"))["encounter_id"].n_unique() == 20
    assert events.filter(has_code("ards", "respiratory_failure"))["encounter_id"].n_unique() == 349
    assert events.filter(concept="oxygen_device", text="IMV")["encounter_id"].n_unique() == 527


def test_eicu_hourly_medians_agree_with_yaib(open_data, folder):
    """Only the real raw rows are read, and on one clock, since YAIB ignores when a result became known."""
    source = open_data / "eicu-crd-demo"
    labs = pl.read_csv(source / "partial/lab.csv.gz", infer_schema=False).with_columns(labresultrevisedoffset=None)
    write(folder, "lab.csv", labs.write_csv())
    for name in ("patient.csv.gz", "vitalAperiodic.csv.gz"):
        (folder / name).symlink_to(source / name)
    ours = tables_of(folder, format="eicu").hourly()
    theirs = pl.read_parquet(source / "derived-yaib-hourly/dyn.parquet").with_columns(
        encounter_id=pl.col("stay_id").cast(pl.Int64).cast(pl.String), hour=pl.col("time").dt.total_hours()
    )
    both = pl.concat(
        ours.filter(pl.col(f"{concept}_hours_since") == 0)
        .select("encounter_id", "hour", concept=pl.lit(concept), ours=concept)
        .join(theirs.select("encounter_id", "hour", theirs=pl.col(name).cast(pl.Float64)), on=["encounter_id", "hour"])
        for name, concept in YAIB.items()
    ).with_columns(agree=((pl.col("ours") - pl.col("theirs")).abs() < 1e-3).fill_null(False))
    pressure = pl.col("concept").is_in(["sbp", "dbp", "map"])
    assert both.group_by(pressure).agg(pl.len(), pl.col("agree").sum()).sort("concept").rows() == [
        (False, 7071, 7047),
        (True, 293_092, 267_474),
    ]

    # Each lab that differs was dropped by YAIB's ranges, was revised, or is magnesium, which YAIB converts again.
    minute = pl.col("labresultoffset").cast(pl.Int64)
    revised = labs.filter(pl.len().over("patientunitstayid", "labname", "labresultoffset") > 1)
    revised = revised.select(encounter_id="patientunitstayid", hour=minute // 60)
    differing = both.filter(~pressure, ~pl.col("agree"), pl.col("concept") != "magnesium").drop_nulls("theirs")
    # In two more hours YAIB dropped one of several values: a lactate of ">16.00", and a PaO2 under its floor of 40.
    assert sorted(differing.join(revised, on=["encounter_id", "hour"], how="anti")["concept"]) == ["lactate", "pao2"]

    # YAIB also pools arterial lines, which the demo lacks. On the cuff readings alone, a plain median agrees.
    cuff = pl.read_csv(source / "vitalAperiodic.csv.gz", infer_schema_length=None)
    cuff = cuff.filter(pl.col("noninvasivesystolic").is_between(1, 375))
    cuff = cuff.unique(["patientunitstayid", "observationoffset", "noninvasivesystolic"]).group_by(
        encounter_id=pl.col("patientunitstayid").cast(pl.String), hour=pl.col("observationoffset") // 60
    )
    plain = both.filter(concept="sbp").join(
        cuff.agg(pl.col("noninvasivesystolic").median()), on=["encounter_id", "hour"]
    )
    assert plain.filter(pl.col("ours") == pl.col("noninvasivesystolic")).height == both.filter(concept="sbp").height


def test_physionet_2012_loads_in_full(open_data, lake):
    assert backfill(lake, "p12", open_data / "physionet-challenge-2012", format="physionet2012") == []
    encounters = read(lake, "encounters")
    assert (encounters.height, encounters["died"].sum()) == (8000, 554 + 568)
    assert encounters.filter(unit="Cardiac Surgery Recovery Unit").height == 874 + 782
    ventilated = lake.snapshot().scan(EVENTS).filter(text="IMV").select(pl.col("encounter_id").n_unique())
    assert ventilated.collect().item() == 2529 + 2511
    assert read(lake, "source_files")["waiting"].sum() == 0


def test_physionet_2019_reads_the_same_from_an_archive_and_from_loose_records(open_data, tmp_path):
    with tarfile.open(open_data / "physionet-challenge-2019/training_setB.tar.gz") as archive:
        members = [member for _, member in zip(range(60), archive, strict=False) if member.isfile()]
        archive.extractall(tmp_path / "loose", members, filter="data")
    (tmp_path / "packed").mkdir()
    with tarfile.open(tmp_path / "packed/records.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "loose", "records")
    loose, packed = (tables_of(tmp_path / name, format="physionet2019") for name in ("loose", "packed"))
    assert loose.hourly().equals(packed.hourly())
    assert set(loose.encounters["hospital"]) == {"B"}
    for member in members:
        record = pl.read_csv(
            tmp_path / "loose" / member.name, separator="|", null_values="NaN", infer_schema_length=None
        )
        rows = loose.hourly().filter(encounter_id=member.name[-10:-4], heart_rate_hours_since=0)
        assert rows.select(pl.col("hour") + 1, "heart_rate").rows() == record.select("ICULOS", "HR").drop_nulls().rows()


def test_a_physionet_2012_record_needs_no_outcome(folder):
    rows = [
        "00:00,RecordID,132539",
        "00:00,Age,54",
        "00:00,Gender,-1",
        "00:00,Height,-1",
        "00:00,ICUType,4",
        "25:07,HR,73",
    ]
    write(folder, "set-c/132539.txt", "\n".join(["Time,Parameter,Value", *rows]))
    loaded = tables_of(folder, format="physionet2012")
    assert loaded.encounters.select("encounter_id", "age", "sex", "died").rows() == [("132539", 54, None, None)]
    assert loaded.events.select("time", "value").rows() == [
        (at("2000-01-01 00:00") + timedelta(hours=25, minutes=7), 73)
    ]
