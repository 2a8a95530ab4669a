"""The `fhir` format, on resources written by hand and on the open sets."""

import gzip
import json
from collections import Counter

import polars as pl
import pytest
from fhir_resources import LOINC, PATIENT, SNOMED, coded, deletion, event, pressure, reading, stay, when
from specs import at, tables_of

from lungcast.pipelines.harmonise.versions import STANDS
from lungcast.pipelines.sources.fhir import tables
from lungcast.schemas.codes import has_code
from lungcast.schemas.errors import UnreadableFileError


@pytest.fixture
def load(tmp_path):
    def load(*resources, stays=(stay(),), **options):  # noqa: B008
        lines = map(json.dumps, [PATIENT, *stays, *resources])
        (tmp_path / "all.ndjson").write_text("\n".join(lines))
        return tables_of(tmp_path, format="fhir", **options)

    return load


ORIGIN = ("file", "file_id", "line", "part", "order")


def by_id(events, *columns):
    return {name.partition("/")[2]: tuple(rest) for name, *rest in events.select("event_id", *columns).iter_rows()}


def test_observations_give_values_by_their_codes_and_units(load, tmp_path):
    local = {"system": "urn:ours", "code": "88674"}
    (tmp_path / "mapping.toml").write_text('[names]\n"urn:ours|T" = "temperature"')
    found = load(
        pressure("bp", 120, 80),
        reading("low", "1988-5", None, valueQuantity={"value": 0.5, "comparator": "<", "unit": "mg/dL"}),
        reading("both", "", 97, "%") | {"code": coded("2708-6", "59408-5")},
        reading("vital", "2708-6", 96, "%", category=[coded("vital-signs", system="urn:category")]),
        reading("gas", "2708-6", 95, "%"),
        reading("second", "", 70) | {"code": {"coding": [local, {"system": LOINC, "code": "8867-4"}]}},
        reading("lookalike", "", 70) | {"code": {"coding": [local]}},
        reading("own", "", 98.6, "degF") | {"code": coded("T", system="urn:ours")},
        reading("absent", "8867-4", None, dataAbsentReason=coded("unknown")),
        reading("mask", "107117-4", None, valueCodeableConcept={"text": "Face mask"}),
        mapping=str(tmp_path / "mapping.toml"),
    )
    assert by_id(found.event_rows, "concept", "value", "censored", "text") == {
        "bp/8480-6": ("sbp", 120, False, None),
        "bp/8462-4": ("dbp", 80, False, None),
        "low": ("crp", 5, True, None),
        "both": ("spo2", 97, False, None),
        "vital": ("spo2", 96, False, None),
        "gas": ("sao2", 95, False, None),
        "second": ("heart_rate", 70, False, None),
        "own": ("temperature", 37, False, None),
        "mask": ("oxygen_device", None, False, "Face mask"),
    }


def test_a_version_is_known_when_issued_or_else_when_saved(load):
    noon, years_on = {"issued": "2024-03-01T07:00:00-05:00"}, "2027-01-01 00:00"
    cases = {
        "bare": ({}, "11:00"),
        "issued": (noon | {"saved": "13:00", "version": "1"}, "12:00"),
        "saved": ({"saved": "13:00"}, "13:00"),
        "saved-again": (noon | {"saved": "13:00", "version": "2"}, "13:00"),
        "moved": ({"saved": years_on, "version": "2"}, "11:00"),
        "amended-late": (noon | {"saved": years_on, "version": "2", "status": "amended"}, years_on),
        "amended-then-moved": (noon | {"saved": years_on, "version": "1", "status": "amended"}, "12:00"),
    }
    found = load(*(reading(name, "8867-4", 70, **more) for name, (more, _) in cases.items()))
    assert by_id(found.events, "known_time") == {name: (at(known),) for name, (_, known) in cases.items()}


def test_corrections_and_deletions_take_effect_from_their_own_time(load):
    wrong = {"saved": "14:00", "status": "entered-in-error"}
    found = load(
        reading("amended", "8867-4", 90, saved="14:00", status="amended"),
        *(reading(name, "8867-4", 70) for name in ("amended", "wrong", "emptied", "deleted", "kept")),
        *(pressure(name, 120, 80) for name in ("panel", "stripped", "deleted-panel")),
        reading("wrong", "8867-4", 70, **wrong),
        reading("emptied", "8867-4", None, saved="14:00", status="corrected"),
        pressure("panel", 120, 80, **wrong),
        reading("stripped", "85354-9", None, **wrong),
        deletion("Observation/deleted/_history/2", "14:00"),
        deletion("Observation/deleted-panel", "14:00"),
        deletion("Condition/kept", "14:00"),
    )
    assert by_id(found.events.filter(STANDS), "value") == {"amended": (90,), "kept": (70,)}
    assert Counter(found.events.filter(status="final")["superseded_time"]) == {at("14:00"): 10, None: 1}


def test_drugs_procedures_diagnoses_and_limits_on_care(load):
    now, period = when("11:00"), {"start": when("11:00"), "end": when("15:00")}
    rate = {"numerator": {"value": 10, "unit": "mg"}, "denominator": {"value": 2, "unit": "h"}}
    inner = {"medicationReference": {"reference": "#m"}, "contained": [{"resourceType": "Medication", "id": "m"}]}
    inner["contained"][0]["code"] = {"text": "Heparin"}

    def given(name, **more):
        return event("MedicationAdministration", name, **{"status": "completed", "effectivePeriod": period} | more)

    ards = {"coding": [*coded("J80", system="http://hl7.org/fhir/sid/icd-10-cm")["coding"], {"code": "ours"}]}
    found = load(
        given("drip", medicationReference={"reference": "Medication/m"}, dosage={"rateRatio": rate}),
        {"resourceType": "Medication", "id": "m", "code": {"text": "Propofol"}},
        dict(reversed(given("inner", **inner, dosage={"dose": {"value": 5000, "unit": "U"}}).items())),
        given("refused", medicationCodeableConcept={"text": "Morphine"}, status="not-done"),
        event("Procedure", "cabg", status="completed", code={"text": "Coronary bypass"}, performedPeriod=period),
        event("Condition", "ards", code=ards, onsetDateTime=now, recordedDate="2024-03-02"),
        event("Condition", "undated", "2024-03-09 00:00", code=coded("67782005", system=SNOMED)),
        event("Condition", "maybe", code=ards, recordedDate=now, verificationStatus=coded("differential")),
        event("ServiceRequest", "dnr", status="active", authoredOn=now, doNotPerform=True, code={"text": "CPR"}),
        event("ServiceRequest", "fluids", status="active", authoredOn=now, code={"text": "Fluid resuscitation"}),
        event("Consent", "form", patient={"reference": "Patient/p"}, dateTime=now, category=[coded("dnr")]),
    )
    standing = found.events.filter(STANDS)
    assert by_id(standing, "concept", "text", "dose", "dose_unit", "time", "end_time") == {
        "drip": ("medication", "Propofol", 5, "mg/h", at("11:00"), at("15:00")),
        "inner": ("medication", "Heparin", 5000, "U", at("11:00"), at("15:00")),
        "cabg": ("procedure", "Coronary bypass", None, None, at("11:00"), at("15:00")),
        "ards/icd10-1": ("diagnosis", "J80", None, None, at("11:00"), None),
        "undated/snomed-1": ("diagnosis", "67782005", None, None, None, None),
        "dnr": ("code_status", "No CPR", None, None, at("11:00"), None),
        "form": ("code_status", "DNR", None, None, at("11:00"), None),
    }
    known = by_id(standing.filter(has_code("ards")), "known_time")
    assert known["ards/icd10-1"][0] > at("2024-03-02 23:59") and known["undated/snomed-1"] == (None,)


def test_encounters_come_from_admissions_their_parts_and_their_locations(load):
    def place(start, end, **location):
        return {"location": location, "period": {"start": when(start), "end": when(end)}}

    moves = [place("10:00", "12:00", display="Ward 3"), place("12:00", "18:00", reference="Location/l")]
    icu = {"type": [coded("305351004", system=SNOMED)], "period": moves[1]["period"]}
    found = load(
        {"resourceType": "Location", "id": "l", "name": "North 4", "type": [coded("ICU")]},
        reading("triage", "8867-4", 70, effectiveDateTime=when("08:00"), encounter={"reference": "Encounter/er"}),
        deletion("Encounter/deleted", "12:00"),
        stays=[
            stay(location=moves, hospitalization={"dischargeDisposition": coded("exp")}),
            stay("er") | {"class": {"code": "EMER"}},
            stay("parent", location=moves, subject={"reference": "https://ehr.invalid/Patient/q/_history/1"}),
            stay("child", **icu, partOf={"reference": "Encounter/parent"}, subject={"reference": "Patient/q"}),
            stay("open", status="in-progress", subject={"reference": "Patient/r"}),
            stay("wrong", saved="11:00"),
            stay("wrong", saved="12:00", status="entered-in-error"),
            stay("deleted", saved="11:00"),
        ],
    )
    columns = ("encounter_id", "admission_id", "age", "died", "unit", "icu_admit_time", "discharge_time")
    assert found.encounters.sort("encounter_id").select(columns).rows() == [
        ("child", "parent", None, None, None, at("12:00"), at("2024-03-06 10:00")),
        ("e#1", "e", 59, True, "North 4", at("12:00"), at("2024-03-06 10:00")),
        ("open", "open", None, None, None, None, None),
    ]
    assert found.events["encounter_id"].to_list() == ["e#1"]


@pytest.mark.parametrize(("indent", "name", "encoding"), [(2, "b.json", "utf-8-sig"), (None, "b.json.gz", "utf-16")])
def test_a_bundle_gives_what_its_resources_do(load, tmp_path, indent, name, encoding):
    resources = [reading("o", "8867-4", 70), pressure("bp", 120, 80)]
    expected = load(*resources).events.drop(ORIGIN)
    entries = [{"fullUrl": f"urn:uuid:0{r['id']}", "resource": r} for r in [*resources, stay(), PATIENT]]
    text = json.dumps({"entry": entries, "resourceType": "Bundle"}, indent=indent)
    content = text.replace('"Patient/', '"urn:uuid:0').replace('"Encounter/', '"urn:uuid:0').encode(encoding)
    (tmp_path / "all.ndjson").write_text('{"transactionTime": "2024", "output": []}')
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    assert expected.height == 3 and tables_of(tmp_path, format="fhir").events.drop(ORIGIN).equals(expected)


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(PATIENT) + '\n{"resourceType": "Specimen", "note": "Ann',
        json.dumps(PATIENT) + '\n{"resourceType": "Observation", "note": {"text": "Ann"}',
        '{"resourceType": "Observation", "code": "Ann"}',
        '{"resourceType": "Bundle", "entry": ["Ann"]}',
        '{\n"resourceType": "Bundle", "entry": [{"Ann',
        '{"resourceType": "bundle", "entry": [], "id": "Ann"}',
        "name,age\nAnn,3\n",
    ],
)
def test_a_damaged_file_is_refused_without_being_quoted(tmp_path, text):
    (tmp_path / "bad.ndjson").write_text(text)
    with pytest.raises(UnreadableFileError) as caught:
        list(tables(tmp_path / "bad.ndjson"))
    assert "Ann" not in str(caught.value)


def test_synthea_gives_the_values_that_a_plain_reading_finds(open_data):
    folder = open_data / "synthea-fhir-covid" / "ndjson"
    found = tables_of(folder, format="fhir")
    stays, wanted = set(found.encounters["admission_id"]), Counter()
    concepts = {"8867-4": "heart_rate", "8480-6": "sbp", "59408-5": "spo2", "2703-7": "pao2", "19994-3": "fio2"}
    for observation in map(json.loads, gzip.decompress((folder / "Observation.ndjson.gz").read_bytes()).splitlines()):
        if (stay := observation["encounter"]["reference"].removeprefix("Encounter/")) in stays:
            for part in [observation, *observation.get("component", [])]:
                for concept in {concepts.get(coding["code"]) for coding in part["code"]["coding"]} - {None}:
                    value = part["valueQuantity"]["value"] / (100 if concept == "fio2" else 1)
                    wanted[stay, concept, round(value, 6)] += 1
    own = found.events.filter(pl.col("concept").is_in(list(concepts.values())), pl.col("named").is_in(list(stays)))
    assert wanted.total() > 500
    assert Counter(own.select("encounter_id", "concept", pl.col("value").round(6)).rows()) == wanted
    assert found.encounters["icu_admit_time"].count() == 6
    assert found.events.filter(has_code("ards")).height == 3
