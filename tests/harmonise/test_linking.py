"""Joining encounters from several files, and placing events in them."""

import pytest
from lakes import write
from linked import FILES, MAPPING
from polars.testing import assert_frame_equal
from specs import at, tables_of

from lungcast.pipelines.sources.identifiers import made_from
from lungcast.schemas.errors import LungcastError

FIRST, SECOND = "SECRET-a#1", "SECRET-a#2"


@pytest.fixture
def site(folder):
    def load(mapping=MAPPING, **changes):
        for name, text in (FILES | {f"{name}.csv": text for name, text in changes.items()}).items():
            write(folder, name, text)
        return tables_of(folder, mapping=str(write(folder, "mapping.toml", mapping)))

    return load


def test_spells_make_stays_and_a_patient_gives_age_sex_and_one_death(site):
    encounters = site().encounters.sort("encounter_id")
    assert encounters.select("encounter_id", "icu_discharge_time", "unit", "age", "sex", "died").rows() == [
        (FIRST, at("2024-03-03 00:00"), "medical", 63, "female", False),
        (SECOND, at("2024-03-07 00:00"), "cardiac", 63, "female", False),
        ("SECRET-b", None, None, 64, "female", True),
        ("c", None, None, 74, "male", False),
    ]


def test_each_event_goes_to_its_stays_and_an_outpatients_waits(site):
    tables = site()
    found = tables.events.filter(status="final")
    assert {key: found.filter(encounter_id=key)["value"].drop_nulls().to_list() for key in found["encounter_id"]} == {
        FIRST: [61, 62, 63],
        SECOND: [63, 64],
        "SECRET-b": [65],
        "c": [70],
    }
    assert found.drop_nulls("text").select("encounter_id", "text").rows() == [
        (FIRST, "J80"),
        (SECOND, "J80"),
        (SECOND, "heparin"),
        ("SECRET-b", "8"),
    ]
    assert tables.event_rows.filter(fate="waiting")["value"].to_list() == [60]


def test_a_readmission_to_the_icu_changes_no_earlier_bin(site):
    before = site(icu=FILES["icu.csv"].rsplit("SECRET-a", 1)[0]).twenty()
    until_then = [
        bins.filter(bins["end_time"] <= at("2024-03-06 00:00"), encounter_id=FIRST)
        for bins in (before, site().twenty())
    ]
    assert 63.0 in until_then[0]["heart_rate"]
    assert_frame_equal(*until_then)


def test_a_retraction_by_id_acts_from_its_own_time(site):
    assert site().hourly().filter(encounter_id=FIRST)["heart_rate"].to_list()[5:9] == [61, 62, 62, 61]


def test_a_correction_that_moves_the_time_still_replaces_its_event(site):
    labs = """
        patient_id,time,recorded_time,type,value,unit,event_id
        SECRET-p,2024-03-02 06:00,2024-03-02 06:00,hr,62,,x
        SECRET-p,2024-03-06 06:00,2024-03-06 07:00,hr,82,,x
    """
    assert site(labs=labs).events.filter(value=62)["superseded_time"].item() == at("2024-03-06 07:00")


def test_a_retracted_admission_goes_and_its_events_wait(site):
    tables = site(deleted="encounter_id,recorded_time\nc,2024-03-05\n")
    assert "c" not in tables.encounters["encounter_id"]
    assert tables.event_rows.filter(value=70)["fate"].item() == "waiting"


@pytest.mark.parametrize(
    ("stay", "reason"),
    [
        ("s,c,SECRET-p,2024-03-01 12:00", "two patients"),
        ("SECRET-b,c,q,2024-03-01 12:00", "id of another admission"),
        ("s,c,q,2020-03-01 12:00", "over 1100 days"),
    ],
)
def test_an_icu_stay_that_contradicts_its_admission_is_rejected(site, stay, reason):
    tables = site(icu=f"encounter_id,admission_id,patient_id,icu_admit_time\n{stay}\n")
    assert reason in tables.encounter_rows.filter(level="icu")["reason"].item()
    assert tables.encounters["icu_admit_time"].is_null().all()


def test_a_mapping_must_have_the_dictionaries_that_it_looks_up(site):
    with pytest.raises(LungcastError, match="has the name drugs"):
        site(MAPPING.replace('name = "drugs"', 'name = "other"'))


def test_ids_that_were_saved_as_floats_still_match(site):
    tables = site(
        admissions="admission_id,patient_id,admit_time\n7,q,2024-03-01 10:00\n",
        drugs="encounter_id,time,code\n7.0,2024-03-01 11:00,7\n",
    )
    assert tables.events.filter(text="heparin")["encounter_id"].to_list() == ["7"]


@pytest.mark.parametrize("made_up", ["MRN#7@20240301T100000", "MRN#7@20240301T100000#2"])
def test_a_made_up_id_leads_back_to_its_patient(made_up):
    assert "patient/MRN#7" in made_from(made_up)
