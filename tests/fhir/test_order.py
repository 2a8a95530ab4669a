"""Corrections of FHIR resources that say nothing of when they were saved."""

import json

from fhir_resources import PATIENT, coded, reading, stay
from specs import tables_of

from lungcast.pipelines.harmonise.versions import STANDS


def test_a_resource_that_comes_again_in_a_later_file_is_a_correction(tmp_path):
    died = {"dischargeDisposition": coded("exp")}
    nights = {
        "2024-03-07": [PATIENT, stay(), reading("k", "2823-3", 7.9, "mmol/L")],
        "2024-03-08": [PATIENT | {"gender": "male"}, stay(hospitalization=died), reading("k", "2823-3", 3.9, "mmol/L")],
    }
    for day, resources in nights.items():
        (tmp_path / f"{day}.ndjson").write_text("\n".join(map(json.dumps, resources)))
    found = tables_of(tmp_path, format="fhir", timezone="UTC")
    assert found.encounters.select("sex", "died").rows() == [("male", True)]
    assert found.events.filter(STANDS)["value"].to_list() == [3.9]
