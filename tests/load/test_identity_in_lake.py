"""Merges, deaths and moves between beds that arrive on later nights."""

import json

from fhir_resources import PATIENT, reading, stay, when
from lakes import backfill, read, write
from specs import assert_as_in_one_load, at, tables


def test_a_merge_and_a_move_to_the_icu_on_later_nights_equal_one_load(lake, folder, cases):
    write(lake.root, "lungcast.toml", "[load]\nshard_events = 1\n")
    old = {"subject": {"reference": "Patient/old"}}
    april = {"start": when("2024-04-01 10:00"), "end": when("2024-04-02 10:00")}
    link = [{"type": "replaces", "other": {"reference": "Patient/old"}}]
    nights = {
        "1-now-in-icu": [PATIENT, stay(), reading("hr-p", "8867-4", 70), stay("april", period=april, **old)],
        "2-back-on-ward": [
            PATIENT | {"id": "old", "deceasedDateTime": april["end"]},
            reading("lactate", "2524-7", 6.2, "mmol/L", **old),
        ],
        "3-discharged": [PATIENT | {"link": link, "meta": {"lastUpdated": when("2024-04-03 10:00")}}],
    }
    for name, resources in nights.items():
        beds = (cases / "formats" / "location-without-period" / name / "all.ndjson").read_text()
        write(folder, f"{name}.ndjson", beds + "\n".join(map(json.dumps, resources)))
        assert backfill(lake, "north", folder, format="fhir", timezone="UTC") == []
    assert_as_in_one_load(lake, folder, format="fhir", timezone="UTC")
    encounters = read(lake, "encounters").sort("encounter_id")
    assert encounters.filter(patient_id="p").select("encounter_id", "died").rows() == [("april", True), ("e", False)]
    assert encounters.filter(patient_id="p")["shard"].n_unique() == 1
    assert encounters.select("icu_admit_time", "icu_discharge_time").drop_nulls().rows() == [
        (at("2024-03-04 02:00"), at("2024-03-06 12:00"))
    ]
    assert read(lake, "events").filter(concept="lactate")["encounter_id"].to_list() == ["e"]


def test_a_field_that_is_not_understood_is_a_problem_of_the_run(lake, folder):
    write(folder, "encounters.csv", "encounter_id,patient_id,admit_time,age,sex\ne,p,2024-03-01 10:00,60,2\n")
    (problem,) = backfill(lake, "north", folder, timezone="UTC")
    assert "sex (1)" in problem and read(lake, "encounters").select("age", "sex").rows() == [(60, None)]


def test_the_raw_log_merges_patients():
    stays = """
        encounter_id,patient_id,admit_time,discharge_time,age,sex,died,merged_into,recorded_time
        e1,p,2024-03-01 10:00,2024-03-02 10:00,60,F,0,q,
        e2,q,2024-04-01 10:00,,60,F,1,,2024-04-02 10:00
    """
    found = tables("encounter_id,time,type,value,unit\ne1,2024-03-01 11:00,hr,60,\n", stays, timezone="UTC")
    assert found.encounters["patient_id"].to_list() == ["q", "q"]
