"""The MIMIC-IV demo gives the same through `fhir` as through `mimic4`, wherever the two copies hold the same facts."""

import gzip
import json
from datetime import datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from specs import tables_of

from lungcast.pipelines.tasks.events import says

TABLES = ["hosp/patients", "hosp/admissions", "hosp/procedures_icd", "hosp/diagnoses_icd", "icu/icustays"]
TABLES += ["icu/d_items", "icu/outputevents", "icu/inputevents", "icu/procedureevents"]
RESOURCES = ["Patient", "Encounter", "EncounterED", "EncounterICU", "Location", "Condition", "Procedure"]
RESOURCES += ["ObservationOutputevents", "MedicationAdministrationICU", "ProcedureICU"]
# Of what has no rate, the FHIR copy keeps only the time at which it ended.
INFUSED = pl.col("dose_unit").str.contains("/")


@pytest.fixture(scope="module")
def copies(open_data, tmp_path_factory):
    def load(format, files):
        folder = tmp_path_factory.mktemp(format)
        for file in files:
            (folder / file.name).symlink_to(file)
        return tables_of(folder, format=format)

    files = [open_data / "mimic-iv-fhir-demo" / "fhir" / f"Mimic{name}.ndjson.gz" for name in RESOURCES]
    lines = (line for file in files[1:4] for line in gzip.decompress(file.read_bytes()).splitlines())
    ids = {resource["id"]: resource["identifier"][0]["value"] for resource in map(json.loads, lines)}
    fhir = load("fhir", files)
    mimic = load("mimic4", [open_data / "mimic-iv-demo" / f"{name}.csv.gz" for name in TABLES])
    renamed = [rows.with_columns(pl.col("encounter_id").replace(ids)) for rows in (fhir.encounters, fhir.events)]
    return {"encounters": (renamed[0], mimic.encounters), "events": (renamed[1], mimic.events)}


def on_the_wall(rows, zone):
    """The FHIR copy puts MIMIC's times, which have no zone, in New York's."""

    def plain(value):
        return value.astimezone(ZoneInfo(zone)).replace(tzinfo=None) if isinstance(value, datetime) else value

    # Two identical rows are two events only where they have ids, as they do in FHIR.
    return {tuple(map(plain, row)) for row in rows.rows()}


def test_the_encounters_are_the_same(copies):
    fhir, mimic = copies["encounters"]
    same = pl.col("encounter_id", "sex", "died", "unit", "admit_time", "icu_admit_time")
    # The FHIR copy has only the day of a death, so it cannot end an ICU stay at the hour.
    left = pl.when(~pl.col("died")).then("icu_discharge_time")
    assert fhir.height == 287
    assert on_the_wall(fhir.select(same, left), "America/New_York") == on_the_wall(mimic.select(same, left), "UTC")
    # One copy has a day of birth, and the other a year.
    ages = fhir.join(mimic, on="encounter_id").select(pl.col("age_right") - pl.col("age"))
    assert set(ages.to_series()) == {0, 1}


@pytest.mark.parametrize(
    ("which", "columns", "count"),
    [
        (pl.col("concept") == "urine", ["time", "known_time", "value"], 7286),
        (pl.col("concept") == "diagnosis", ["time", "text", "unit"], 4824),
        ((pl.col("concept") == "procedure") & pl.col("unit").is_null(), ["time", "end_time", "text"], 1468),
        ((pl.col("concept") == "procedure") & pl.col("unit").is_not_null(), ["text", "unit"], 687),
        ((pl.col("concept") == "transfusion") & INFUSED, ["time", "end_time", "text"], 232),
        (
            says("propofol|phrine|fentanyl|heparin") & INFUSED,
            ["time", "end_time", "text", pl.col("dose").round(2)],
            2800,
        ),
    ],
    ids=["urine", "diagnoses", "bedside procedures", "coded procedures", "transfusions", "infusions"],
)
def test_the_events_are_the_same(copies, which, columns, count):
    fhir, mimic = (events.filter(which).select("encounter_id", *columns) for events in copies["events"])
    assert on_the_wall(fhir, "America/New_York") == on_the_wall(mimic, "UTC")
    assert fhir.height == count
