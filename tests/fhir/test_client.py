"""The client against a stand-in that expires tokens, throttles and cuts downloads short."""

import gzip
import json
from datetime import UTC, datetime, timedelta

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from fhir_server import StandIn, outcome, pem_of
from specs import tables_of

from lungcast.jobs.fhir.fetching import fetch_export, fetch_updates
from lungcast.jobs.fhir.keys import read_key
from lungcast.jobs.fhir.server import Server
from lungcast.jobs.lake.run import Run
from lungcast.pipelines.fhir.replies import patients_named, resources_in, retry_after
from lungcast.schemas.errors import LungcastError
from lungcast.schemas.settings import Settings
from lungcast.schemas.settings.fhir import FhirSettings

HOUR = timedelta(hours=1)


def of(patient, kind, name, **more):
    return {"resourceType": kind, "id": name, "subject": {"reference": f"Patient/{patient}"}, **more}


def admit(server, *patients, readings=5):
    for patient in patients:
        server.put({"resourceType": "Patient", "id": patient}, of(patient, "Encounter", patient, status="in-progress"))
        server.put(*(of(patient, "Observation", f"{patient}-{n}") for n in range(readings)))


def taken(folder):
    """The resources that have arrived since the last look."""
    files = sorted(folder.rglob("*.ndjson.gz"))
    resources = [json.loads(line) for file in files for line in gzip.decompress(file.read_bytes()).splitlines()]
    for file in files:
        file.unlink()
    return {f"{resource['resourceType']}/{resource.get('id')}": resource for resource in resources}


def times(count, route, reply):
    """Give this reply to the first `count` requests for a route."""
    replies = iter([reply] * count)
    return lambda request: next(replies, None) if request.route.startswith(route) else None


def session(server, **settings):
    settings = FhirSettings(url=server.url, client_id="lungcast", key_id="first", **settings)
    return Server(settings, read_key(settings, None))


@pytest.mark.parametrize(("version", "method", "gzips"), [(3, "GET", False), (3, "POST", False), (4, "POST", True)])
def test_exports_survive_expired_tokens_throttling_and_cuts(server, fetch, folder, version, method, gzips):
    admit(server, "ann", "bob", readings=50)
    server.version, server.gzips, server.token_uses, server.polls, server.cut_after = version, gzips, 3, 2, 300
    server.interfere = times(2, "jobs", (429, outcome("throttled"), {"Retry-After": "0.05"}))
    server.ahead = HOUR
    assert fetch(fetch_export, export_method=method) == []
    assert taken(folder) == server.resources
    assert len(server.tokens) > 3 and not server.jobs
    assert any(request.headers["Range"] for request in server.asked("files/Observation"))

    server.ahead = 2 * HOUR
    server.put(of("ann", "Observation", "new"))
    server.delete("Observation/bob-1")
    assert fetch(fetch_export, export_method=method) == []
    second = taken(folder)
    assert second.keys() == {"Observation/new", "Bundle/None"}
    assert second["Bundle/None"]["entry"] == [{"request": {"method": "DELETE", "url": "Observation/bob-1"}}]
    assert abs(datetime.fromisoformat(second["Bundle/None"]["meta"]["lastUpdated"]) - server.now()) < HOUR / 60


@pytest.mark.parametrize("kept", [lambda lines: b"".join(lines[:3]), lambda lines: b"".join(lines)[:-9]])
def test_a_cut_that_the_wire_does_not_show_is_fetched_again(server, fetch, folder, kept):
    admit(server, "ann")

    def shortened(request):
        if request.route.startswith("files/Observation") and len(server.asked("files/Observation")) == 1:
            return 200, kept(server.files[request.route].splitlines(keepends=True)), {}
        return None

    server.interfere = shortened
    assert fetch(fetch_export) == []
    assert taken(folder) == server.resources


def test_an_interrupted_export_is_resumed_without_its_finished_files(server, fetch, folder):
    admit(server, "ann")
    server.polls = 1
    assert "not ready" in fetch(fetch_export, export_wait_minutes=0)[0]
    server.interfere = times(1, "files/Observation", (503, b"", {"Retry-After": "3600"}))
    with pytest.raises(LungcastError, match="HTTP 503"):
        fetch(fetch_export, connections=1)
    assert len(server.asked("$export")) == 1 and len([file for file in folder.rglob("*") if file.is_file()]) == 2

    first = list(server.jobs.values())[0]["output"][0]["url"].removeprefix(f"{server.url}/")  # noqa: RUF015
    assert fetch(fetch_export) == []
    assert taken(folder) == server.resources
    assert len(server.asked(first)) == 1
    assert ["_since" in request.query for request in server.asked("$export")] == [False, True]


def test_an_export_that_the_server_has_lost_is_run_again(server, fetch, folder):
    admit(server, "ann")
    server.polls = 1
    fetch(fetch_export, export_wait_minutes=0)
    server.jobs.clear()
    assert fetch(fetch_export) == []
    assert taken(folder) == server.resources


def test_an_export_with_errors_holds_the_cursor_and_quotes_no_patient(server, fetch, folder):
    admit(server, "ann")
    server.errors = [
        outcome("suppressed", "Ann Example is a VIP"),
        outcome("Ann"),
        outcome("value", severity="warning"),
    ]
    (problem,) = fetch(fetch_export)
    assert "other (1), suppressed (1);" in problem and "Ann" not in problem
    assert taken(folder) == server.resources
    assert fetch(fetch_export, tolerated_errors=["suppressed", "other"]) == []
    server.errors = []
    fetch(fetch_export)
    assert ["_since" in request.query for request in server.asked("$export")] == [False, False, True]


def test_tokens_go_only_to_configured_hosts(server, fetch, folder):
    admit(server, "ann")
    with StandIn() as store:
        server.files_url, store.files, store.tokens = store.url, server.files, server.tokens
        with pytest.raises(LungcastError, match=f"{store.origin}, which may not have a token"):
            fetch(fetch_export)
        assert store.log == []
        assert fetch(fetch_export, hosts=[store.origin]) == []
        assert taken(folder) == server.resources

        store.log.clear()
        server.files_need_token = store.files_need_token = False
        server.put(of("ann", "Observation", "new"))
        assert fetch(fetch_export, hosts=[store.origin]) == []
        assert store.log and not any(request.headers["Authorization"] for request in store.log)


def test_neither_redirects_nor_links_nor_discovery_carry_a_secret_away(server):
    with StandIn() as other:
        other.interfere = lambda request: (200, {}, {})
        server.interfere = times(1, "Patient", (302, b"", {"Location": f"{other.url}/Patient"}))
        session(server).request("a search", "GET", "Patient")
        assert [request.headers["Authorization"] for request in other.log] == [None]

        for route, reply in {
            "Patient": (200, {"resourceType": "Bundle", "link": [{"relation": "next", "url": other.url}]}, {}),
            ".well-known": (200, {"token_endpoint": f"{other.url}/token"}, {}),
            "token": (307, b"", {"Location": f"{other.url}/token"}),
        }.items():
            server.interfere = times(1, route, reply)
            with pytest.raises(LungcastError):
                list(session(server).pages("a search", "Patient"))
        assert len(other.log) == 1


def test_updates_are_paged_and_follow_the_servers_clock(server, fetch, folder):
    server.ahead = -200 * HOUR
    admit(server, "old", readings=0)
    server.ahead = -3 * HOUR
    admit(server, "ann", "bob", "cy", readings=9)
    server.ahead = -2 * HOUR
    server.interfere = times(1, "Observation", (401, outcome("expired"), {}))
    assert fetch(fetch_updates, page_size=10) == []
    assert taken(folder) == server.resources
    assert not any("patient" in request.query for request in server.log)

    server.put(of("ann", "Observation", "new"))
    server.ahead = -HOUR
    server.interfere = times(1, "Procedure", (500, outcome("exception", "Ann Example"), {}))
    with pytest.raises(LungcastError, match=r"search for Procedure \(HTTP 500, exception\)") as caught:
        fetch(fetch_updates)
    assert "Ann" not in str(caught.value) and not [file for file in folder.rglob("*") if file.is_file()]
    fetch(fetch_updates)
    assert taken(folder).keys() == {"Observation/new"}
    fetch(fetch_updates)
    assert list(folder.rglob("*.gz")) == []


def test_updates_by_patient_follow_the_census(server, fetch, folder):
    server.demands_patient, server.ahead = True, -3 * HOUR
    admit(server, "ann", "bob", "vip")
    server.put({"resourceType": "Patient", "id": "cy"}, of("cy", "Observation", "emergency-room"))
    with pytest.raises(LungcastError, match="per_patient = true"):
        fetch(fetch_updates)

    server.ahead = -2 * HOUR
    server.interfere = times(1, "Patient/vip", (403, outcome("forbidden", "vip"), {}))
    (problem,) = fetch(fetch_updates, per_patient=True)
    assert "1 of the patients" in problem and "vip" not in problem
    assert {name[12:15] for name in taken(folder) if name.startswith("Observation")} == {"ann", "bob"}

    server.ahead = -HOUR
    server.put(of("ann", "Encounter", "ann", status="finished"), of("cy", "Encounter", "cy", status="in-progress"))
    assert fetch(fetch_updates, per_patient=True) == []
    second = taken(folder)
    assert second["Encounter/ann"]["status"] == "finished"
    assert {name[12:15] for name in second if name.startswith("Observation")} == {"eme", "vip"}

    server.log.clear()
    fetch(fetch_updates, per_patient=True)
    assert {request.query["patient"][0] for request in server.asked("Observation")} == {"bob", "cy", "vip"}


def test_a_patient_who_joins_the_group_is_fetched_with_the_export(server, fetch, folder, cases):
    lines = next((cases / "formats" / "group-member-without-patient").iterdir()).read_text().splitlines()
    encounter, observation = ({**json.loads(line), "meta": {}} for line in lines)
    patient = encounter["subject"]["reference"].removeprefix("Patient/")
    server.ahead = -2 * HOUR
    server.put({"resourceType": "Patient", "id": patient, "gender": "female", "birthDate": "1960-02-03"})
    server.ahead = -HOUR
    assert fetch(fetch_export, export="Group/beds/$export") == [] and server.asked("Patient") == []
    taken(folder)

    server.put(encounter, observation, of("ann", "Encounter", "other"))
    (problem,) = fetch(fetch_export, export="Group/beds/$export")
    assert "1 of the export's patients" in problem and "ann" not in problem
    assert tables_of(folder, format="fhir", timezone="UTC").encounters.select("age", "sex").rows() == [(64, "female")]


def test_a_search_that_includes_no_patient_is_made_up_for(server, fetch, folder):
    server.ahead = -200 * HOUR
    server.put({"resourceType": "Patient", "id": "ann"})
    server.ahead = -HOUR
    server.put(of("ann", "Encounter", "stay", status="finished"))
    assert fetch(fetch_updates, searches=["Encounter?_lastUpdated=ge{since}"]) == []
    assert taken(folder).keys() == {"Encounter/stay", "Patient/ann"}


def test_a_pause_is_obeyed_and_a_token_is_renewed_before_it_expires(server, monkeypatch):
    server.key, server.token_seconds = rsa.generate_private_key(65537, 2048), 0.3
    monkeypatch.setenv("LUNGCAST_FHIR_KEY", pem_of(server.key))
    server.interfere = times(1, "Patient", (429, b"", {"Retry-After": "1"}))
    session(server).request("a search", "GET", "Patient?_count=1")
    first, second = server.asked("Patient")
    assert second.time - first.time >= 1 and second.headers["Authorization"] != first.headers["Authorization"]


def test_a_missing_or_wrong_key_is_named_but_not_shown(server, monkeypatch):
    with StandIn() as other:
        monkeypatch.setenv("LUNGCAST_FHIR_KEY", pem_of(other.key))
    with pytest.raises(LungcastError, match=r"refused the sign-in \(HTTP 400\). Check client_id"):
        session(server).request("a search", "GET", "Patient")
    monkeypatch.setenv("LUNGCAST_FHIR_KEY", "swordfish")
    with pytest.raises(LungcastError, match=r"^Set \$LUNGCAST_FHIR_KEY to [^$]*password.$"):
        session(server)
    settings = FhirSettings(url=server.url, client_id="lungcast", key_id="first", key_block="north-key")
    key = read_key(settings, {"north-key": pem_of(server.key)}.get)
    assert "PRIVATE" not in repr(key)
    assert Server(settings, key).request("a search", "GET", "Patient?_count=1").is_success


@pytest.mark.parametrize("url", ["http://ehr.invalid/fhir", "https://me:secret@ehr.invalid", "https://ehr.invalid?k=1"])
def test_settings_refuse_a_url_that_would_leak(url):
    with pytest.raises(LungcastError, match="url: give"):
        FhirSettings.parse({"url": url}, "the settings")


def test_a_site_without_a_server_is_left_alone(lake):
    for function in (fetch_export, fetch_updates):
        function(Run(lake, Settings(), "fetch", {}), "north")
    assert not lake.root.exists()


def test_replies_are_read_as_the_specifications_write_them():
    now = datetime(1999, 12, 31, 23, 58, 59, tzinfo=UTC)
    given = ["120", "Fri, 31 Dec 1999 23:59:59 GMT", "Fri, 31 Dec 1999 00:00:00 GMT", "soon", None]
    assert [retry_after(text, now) for text in given] == [120, 60, 0, None, None]
    members = [{"entity": {"reference": "Patient/1"}}, {"entity": {"reference": "Patient/2"}, "inactive": True}]
    assert patients_named({"resourceType": "Group", "member": members}) == {"1"}
    assert patients_named({"entry": [{"item": {"reference": "https://ehr.invalid/Patient/3/_history/2"}}]}) == {"3"}
    entry = {"request": {"method": "DELETE", "url": "Observation/1"}, "response": {"lastModified": "2024-01-01"}}
    (deletion,) = resources_in({"resourceType": "Bundle", "entry": [entry]})
    assert deletion["entry"] == [{"request": entry["request"]}] and deletion["meta"] == {"lastUpdated": "2024-01-01"}
