"""`forget` clears the files that were fetched from a server, and those that are fetched later."""

import gzip

from lakes import files_with, read

from lungcast.jobs.fhir.connecting import connect_site
from lungcast.jobs.fhir.fetching import fetch_export, fetch_updates
from lungcast.jobs.forgetting import forget, patient_digest
from lungcast.jobs.load.loading import load_site
from lungcast.jobs.load.registration import describe_site
from lungcast.jobs.running import running


def test_the_folder_is_cleared_now_and_after_each_download(server, lake, folder):
    def put_pulse(patient, value):
        now, subject = server.now().isoformat(), {"subject": {"reference": f"Patient/{patient}"}}
        pulse = {"resourceType": "Observation", "id": f"o{value}", "status": "final", "effectiveDateTime": now}
        code = {"code": {"coding": [{"system": "http://loinc.org", "code": "8867-4"}]}}
        server.put(pulse | subject | code | {"valueQuantity": {"value": value}})

    def fetched():
        return b"".join(gzip.decompress(path.read_bytes()) for path in folder.rglob("*.gz"))

    for patient, value in {"ZEBRA1": 70, "other": 80}.items():
        stay = {"resourceType": "Encounter", "id": f"{patient}-stay", "class": {"code": "IMP"}, "status": "in-progress"}
        stay |= {"period": {"start": server.now().isoformat()}, "subject": {"reference": f"Patient/{patient}"}}
        server.put({"resourceType": "Patient", "id": patient, "gender": "male"}, stay)
        put_pulse(patient, value)
    site = describe_site(lake, "north", folder, format="fhir", timezone="UTC")
    connect_site(lake, "north", site, url=server.url, client_id="lungcast", key_id="first")
    with running(lake, "nightly") as run:
        fetch_export(run, "north")
        load_site(run, "north")
    assert b"ZEBRA" in fetched()
    files = read(lake, "source_files").height
    with running(lake, "forget", alone=True) as run:
        forget(run, "north", patient_digest(lake, "north", "ZEBRA1"))
    assert b"ZEBRA" not in fetched()

    put_pulse("ZEBRA1", 71)
    put_pulse("other", 81)
    with running(lake, "hourly") as run:
        fetch_updates(run, "north")
        load_site(run, "north")
    assert run.problems == []
    assert b"ZEBRA" not in fetched()
    assert files_with(lake, "ZEBRA") == []
    assert sorted(read(lake, "events")["value"]) == [80, 81]
    assert read(lake, "source_files").height == files + 1
