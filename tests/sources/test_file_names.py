"""Which files are read as which table, and that all others are listed."""

import pytest
from lakes import write
from specs import STAY, tables_of

from lungcast.jobs.load.discovery import list_folder
from lungcast.jobs.load.listing import in_short
from lungcast.schemas.mapping import read_mapping
from lungcast.schemas.settings.loading import SiteSettings

EVENTS = "encounter_id,time,type,value,unit\ne1,2024-03-01 11:00,heart_rate,80,/min\n"


def mapping_of(**options):
    return read_mapping(SiteSettings(path=".", timezone="UTC", **options))


@pytest.mark.parametrize(
    ("format", "name", "like"),
    [
        ("log", "2024-03-14_events.csv", "events.csv"),
        ("log", "2024-03-14T0600Z events.csv", "events.csv"),
        ("log", "north_events_0314.csv", "events.csv"),
        ("log", "events/day=14/part-0000.snappy.parquet", "events.csv"),
        ("log", "events/encounters.csv", "encounters.csv"),
        ("log", "events.zip/encounters_1.csv", "encounters.csv"),
        ("log", "chartevents.csv", None),
        ("log", "old_events.csv", None),
        ("log", "Copy of events.csv", None),
        ("log", "events/backup/part-0.csv", None),
        ("mimic4", "20240314_labevents.csv.gz", "labevents.csv"),
        ("mimic4", "hosp/labevents_14MAR2024.csv.zst", "labevents.csv"),
        ("mimic4", "north_poe_detail-2.csv", "poe_detail.csv"),
        ("mimic4", "chartevents.parquet/000.parquet", "chartevents.csv"),
        ("mimic4", "d_labitems.csv", None),
        ("mimic4", "emar_detail.csv", None),
        ("eicu", "vitalPeriodic (1).csv", "vitalPeriodic.csv"),
        ("eicu", "apachePatientResult.csv", None),
        ("omop", "cdm.visit_detail.csv", "visit_detail.csv"),
        ("omop", "observation_period_2024.csv", None),
        ("clif", "2024_clif_patient_assessments.parquet", "clif_patient_assessments.parquet"),
        ("fhir", "export.zip/Patient.ndjson.bz2", "Patient.ndjson"),
        ("physionet2012", "all.zip/2012_Outcomes-a.csv", "Outcomes-a.txt"),
    ],
)
def test_a_name_is_read_as_its_own_table_and_no_other(format, name, like):
    mapping = mapping_of(format=format)
    assert like is None or mapping.sources_of(like)
    assert mapping.sources_of(name) == (mapping.sources_of(like) if like else [])


@pytest.mark.parametrize(
    ("pattern", "read", "left_out"),
    [
        ("lab.csv", ["a/LAB.csv", "a.zip/lab.csv"], ["2023_lab.csv", "lab_2023.csv", "lab.csv.gz", "lab/1.csv"]),
        ("lab_*.csv", ["lab_1.csv", "2024-03-14_lab_1.csv"], ["south_lab_1.csv", "lab_1/a.csv"]),
        ("lab.xlsx", ["lab.xlsx/Sheet1"], ["other.xlsx/lab"]),
    ],
)
def test_a_users_pattern_takes_nothing_that_it_left_out(tmp_path, pattern, read, left_out):
    mapping = mapping_of(mapping=str(write(tmp_path, "mapping.toml", f'[[events]]\nfiles = "{pattern}"')))
    assert [name for name in read + left_out if mapping.sources_of(name)] == read


def test_a_doubtful_name_is_settled_by_the_columns_and_the_rest_is_listed(tmp_path):
    files = {"encounters.csv": STAY, "north_events_0314.csv": EVENTS, "events/part-0.csv": EVENTS}
    files |= {"south_events.csv": EVENTS.replace("unit", "u")}
    others = {"adverse_events.csv": "encounter_id,grade\ne1,2\n", "events/README.txt": "Hello\n", "labs.csv": EVENTS}
    others |= {"events_2.csv.part": EVENTS, "staff_events.jsonl": '{"who": 1}\n'}
    for name, text in (files | others | {"mapping.toml": "", ".DS_Store": "", "events/_SUCCESS": ""}).items():
        write(tmp_path, name, text)
    listing = list_folder(tmp_path, mapping_of())
    assert {sighting.name for sighting in listing.sightings} == set(files)
    assert set(listing.unmatched) == set(others)


def test_the_case_of_a_zip_and_a_dated_name(cases):
    loaded = tables_of(cases / "feeds/zip-ignored", timezone="UTC")
    assert set(loaded.events["file"]) == {"2024-03-14_events.csv", "events.zip/events.csv"}


def test_many_names_are_told_in_short():
    names = [*(f"notes_{day}.txt" for day in range(1000, 2000)), "a\x1b.csv", "x.pdf", "y.pdf"]
    assert in_short(names, 2) == "a?.csv, notes_1000.txt and 999 like it, and 2 more"


@pytest.mark.parametrize(
    ("format", "folder"), [("eicu", "eicu-crd-demo"), ("mimic4", "mimic-iv-demo"), ("omop", "synthea-omop-27nj")]
)
def test_no_standard_table_is_taken_for_another(open_data, format, folder):
    mapping = mapping_of(format=format)
    listing = list_folder(open_data / folder, mapping)
    assert {mapping.fit_of(sighting.name).name for sighting in listing.sightings} == {"EXACT"}
    assert "SOURCE.md" in listing.unmatched
