"""Which rows, as they came, are a forgotten patient's."""

import json

import polars as pl
import pytest
from lakes import write
from specs import blocks_of

from lungcast.pipelines.sources.fhir.traces import line_without
from lungcast.pipelines.sources.identifiers import keyed_hash
from lungcast.pipelines.sources.traces import Forgotten, without

HEADER = "encounter_id,time,type,value,unit,note,MRN"
T = "2024-03-01 11:00"


def forgotten(patient, encounter, key=None):
    digests = (keyed_hash("salt", keyed_hash(key, text) if key else text) for text in (patient, encounter))
    return Forgotten(*(frozenset({digest}) for digest in digests), "salt", key)


def left(folder, row, gone):
    """What is left of the row, where the encounters B and 5 are someone else's."""
    write(folder, "events.csv", f"{HEADER}\n{row}\n")
    ((name, raw),), mapping = blocks_of(folder, timezone="UTC")
    kept = without(raw, mapping.sources_of(name), mapping, gone, lambda: pl.Series(["B", "5"]))
    return [",".join(cell or "" for cell in cells) for cells in kept.select(HEADER.split(",")).rows()]


@pytest.mark.parametrize(("patient", "encounter"), [("PAT-17", "ENC.9"), ("10000032", "29079034"), ("80", "7")])
@pytest.mark.parametrize(
    "row",
    [
        "{e},{t},hr,60,,,",
        "{e},never,hr,60,,,",
        "{e};{t};temp;37,5;C;;",
        '"""{e}""\t{t}\thr\t60"',
        "x,y,{e},{t},hr,60,,,z",
        "x,{t},hr,60,,,,a,{p}",
        ",{e},{t},hr,60,,",
        "{t},{e},hr,60,,,",
        ",{t},hr,60,,{p},",
        "outpatient,{t},hr,60,,,{p}",
    ],
)
def test_the_patients_row_goes_however_it_is_malformed(tmp_path, row, patient, encounter):
    assert left(tmp_path, row.format(e=encounter, p=patient, t=T), forgotten(patient, encounter)) == []


@pytest.mark.parametrize(
    "row", [f"B,{T},hr,80,,7,", f"waiting,{T},hr,80,,7,7", f"80,{T},hr,7,,,", "B,never,hr,80,,,", f"B;{T};hr;80;,,,,,,"]
)
def test_a_value_that_equals_a_short_id_erases_nothing(tmp_path, row):
    assert left(tmp_path, row, forgotten("80", "7")) == [row]


def test_another_patients_row_loses_only_the_mention(tmp_path):
    row = f"B,{T},medication,blood of PAT-17,,twin of PAT-17 and PAT-170.,PAT-17"
    assert left(tmp_path, row, forgotten("PAT-17", "7")) == [f"B,{T},medication,blood of ,,twin of  and PAT-170.,"]
    row = f"5,{T},platelets,10000032,,10000032,"
    assert left(tmp_path, row, forgotten("10000032", "7")) == [f"5,{T},platelets,10000032,,,"]


def test_an_id_that_slipped_past_its_pseudonym_is_found(tmp_path):
    assert left(tmp_path, f"x,ENC.9,{T},hr,60,,", forgotten("PAT-17", "ENC.9", key="k")) == []


def test_fhir_resources_go_by_whom_they_are_about():
    def about(patient, **more):
        return {"resourceType": "Observation", "id": "1", "subject": {"reference": f"Patient/{patient}"}} | more

    def after(resource):
        return json.loads(line_without(json.dumps(resource), forgotten("1", "2")) or "null")

    assert after(about(1)) is after({"resourceType": "Patient", "id": "1"}) is None
    assert after({"resourceType": "Condition", "encounter": {"reference": "Encounter/2"}}) is None
    assert after(about(2)) == about(2)
    assert after(about(12, performer=[{"reference": "Patient/1"}])) == about(12, performer=[{"reference": ""}])
    deletions = [{"request": {"method": "DELETE", "url": url}} for url in ("Encounter/2", "Encounter/1")]
    assert after({"resourceType": "Bundle", "entry": deletions})["entry"] == deletions[1:]
