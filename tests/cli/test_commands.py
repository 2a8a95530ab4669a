"""The command as users run it. Real processes load one lake, and the reading commands are then called in this one."""

import csv
import io
import json
import os
import sqlite3
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from click.testing import CliRunner
from lakes import read, write

from lungcast.cli.main import lungcast
from lungcast.jobs.lake.store import Lake
from lungcast.jobs.load.registration import describe_site, register
from lungcast.schemas.errors import LungcastError
from lungcast.schemas.mapping import read_mapping
from lungcast.schemas.settings.loading import SiteSettings

MARKER = "ZEBRA7731"
ENCOUNTERS = f"""
    encounter_id,patient_id,admit_time,discharge_time,age,sex,race
    {MARKER}-e,{MARKER}-p,2024-03-01 10:00,2024-03-01 14:00,60,F,=1+1
"""
EVENTS = f"""
    encounter_id,time,type,value,unit
    {MARKER}-e,2024-03-01 10:30,heart_rate,80,/min
    {MARKER}-e,2024-03-01 11:30,medication,{MARKER},
    {MARKER}-e,{MARKER},{MARKER},{MARKER},{MARKER}
"""
# Python tells an audit hook of every connection, in the command and in each of Spark's workers.
WATCH_CONNECTIONS = """
    import os, sys

    def watch(event, arguments):
        address = arguments[1] if event == "socket.connect" else arguments if event == "socket.getaddrinfo" else None
        if isinstance(address, tuple):
            with open(os.environ["CONNECTIONS"], "a") as file:
                print(address[0], file=file)

    sys.addaudithook(watch)
"""


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(204)
        self.end_headers()


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    """A backfill of one site, then a night on which a second has lost its folder and the first sends a bad file."""
    root = tmp_path_factory.mktemp("night")
    lake, server = Lake.at(root / "lake"), HTTPServer(("127.0.0.1", 0), Webhook)
    server.posts = []
    threading.Thread(target=server.serve_forever, daemon=True).start()
    write(root, "hook/sitecustomize.py", WATCH_CONNECTIONS)
    write(root, "numba.py", "raise SystemError('Spark took a file of the user for a library.')")
    environment = os.environ | {
        "PREFECT_HOME": str(root / "prefect"),
        "PYTHONPATH": str(root / "hook"),
        "CONNECTIONS": str(root / "connections"),
        "LUNGCAST_LAKE": str(lake.root),
        "LUNGCAST_WEBHOOK": f"http://127.0.0.1:{server.server_port}/",
        "TZ": "Pacific/Auckland",
    }
    environment = {k: v for k, v in environment.items() if k not in ("LUNGCAST_DEBUG", "PREFECT_API_URL")}

    def run(*arguments):
        command = [sys.executable, "-m", "lungcast.cli", *arguments]
        return subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True, timeout=600)

    for site in ("gone", "north"):
        write(root, f"{site}/encounters.csv", ENCOUNTERS)
        write(root, f"{site}/events.csv", EVENTS)
    register(lake, "gone", describe_site(lake, "gone", root / "gone"))
    (root / "gone").rename(root / "moved")
    backfill = run("backfill", "north", "north", "--timezone", "Europe/Berlin")
    write(root, "north/events-2.csv", EVENTS.replace("11:30,medication", "12:30,spo2"))
    write(root, "north/events-3.csv", EVENTS.replace("10:30,heart_rate,80", "12:30,heart_rate,90"))
    nightly = run("nightly")
    server.shutdown()
    return root, backfill, nightly, server.posts


def call(root, *arguments):
    return CliRunner().invoke(lungcast, [*arguments, "--lake", str(root / "lake")], catch_exceptions=False).stdout


def test_a_backfill_prints_its_steps_and_a_summary_and_no_noise(night):
    _, backfill, _, _ = night
    assert backfill.returncode == 0, backfill.stderr
    assert backfill.stdout.splitlines()[-1].split()[:7] == ["north", "1", "2", "4", "3", "0", "1"]
    assert all(line.split()[1] == "s" for line in backfill.stderr.splitlines())


def test_failures_stop_no_other_site_or_file_and_are_told_by_exit_code_status_and_webhook(night):
    root, _, nightly, (post,) = night
    assert nightly.returncode == 1
    assert "Traceback" not in nightly.stderr
    for text in (nightly.stderr, call(root, "status"), post["text"]):
        assert "gone is not a folder" in text
        assert "events-2.csv is held. 2 of 3 rows were rejected" in text
    assert read(Lake.at(root / "lake"), "bins_hourly")["heart_rate"].to_list() == [80, 80, 90, 90]


def test_patient_data_reaches_no_message_and_no_record_of_prefect(night):
    root, backfill, nightly, posts = night
    with sqlite3.connect(root / "prefect/prefect.db") as database:
        flows, records = database.execute("SELECT name FROM flow").fetchall(), "".join(database.iterdump())
    assert sorted(flows) == [("lungcast-backfill",), ("lungcast-nightly",)]
    assert "is not a folder" in records
    bookkeeping = call(root, "sql", "SELECT * FROM runs, data_quality, source_files", "--format", "csv")
    said = [backfill.stdout, backfill.stderr, nightly.stdout, nightly.stderr, call(root, "status"), str(posts)]
    assert [text for text in (*said, records, bookkeeping) if MARKER in text] == []


def test_no_connection_leaves_the_machine(night):
    assert set((night[0] / "connections").read_text().split()) - {"localhost", "::1"} == {"127.0.0.1"}


def test_sql_gives_utc_times_and_keeps_text_from_becoming_a_formula(night):
    query = "SELECT admit_time, race, age FROM encounters"
    assert json.loads(call(night[0], "sql", query, "--format", "json")) == [
        {"admit_time": "2024-03-01T09:00:00+00:00", "race": "=1+1", "age": 60}
    ]
    assert list(csv.reader(io.StringIO(call(night[0], "sql", query, "--format", "csv"))))[1][1:] == ["'=1+1", "60.0"]
    assert "bins_hourly" in call(night[0], "sql", "SHOW TABLES")
    assert call(night[0], "sql", "SELECT * FROM metrics", "--format", "json") == "[]\n"


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("DROP VIEW events", "cannot be changed"),
        ("COPY events TO 'events.csv'", "cannot be changed"),
        ("EXPLAIN ANALYZE COPY events TO 'LAKE/tables/x.csv'", "cannot be changed"),
        ("SELECT * FROM read_text('LAKE/lungcast.toml')", "Permission"),
        ("SELECT text::INT FROM events", "does not fit"),
        ("SELECT nothing FROM events", "nothing"),
    ],
)
def test_a_bad_query_is_explained_without_data(night, query, message):
    with pytest.raises(LungcastError, match=message) as raised:
        call(night[0], "sql", query.replace("LAKE", str(night[0] / "lake")))
    assert MARKER not in str(raised.value)


def test_reading_commands_load_neither_spark_nor_prefect(night):
    script = (
        "import sys; from lungcast.cli.main import lungcast; lungcast(['status'], standalone_mode=False); "
        "sys.exit(', '.join({'pyspark', 'prefect', 'torch', 'polars'} & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=night[0], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_demo_keeps_out_of_a_lake_with_real_sites(night):
    with pytest.raises(LungcastError, match="sites of its own"):
        call(night[0], "demo")


def test_a_real_site_keeps_out_of_the_demos_lake(lake, folder):
    for place in (lake.demo_folder / "alder", folder):
        write(place, "events.csv", EVENTS)
    register(lake, "alder", describe_site(lake, "alder", lake.demo_folder / "alder"))
    with pytest.raises(LungcastError, match="is the demo's"):
        call(folder.parent, "backfill", "north", str(folder))
    assert list(lake.settings().sites) == ["alder"]


def test_a_dry_run_suggests_a_mapping_and_makes_no_lake(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = ["e1,2024-03-01 10:30,Serum Creatinine (enz),1,mg/dL", "e1,2024-03-01 10:30,glucose,6.1,mg/dL"]
    rows += ['e1,2024-03-01 10:30,"Bed\n""no""",4,']
    write(tmp_path, "site/events.csv", "\n".join(["encounter_id,time,type,value,unit", *rows * 10, ""]))
    printed = call(tmp_path, "backfill", "north", "site", "--dry-run")
    assert "20 of 30 rows were rejected" in printed
    assert "values look like mmol/L" in printed
    assert not (tmp_path / "lake").exists()
    starter = tmp_path / "north.mapping.toml"
    assert read_mapping(SiteSettings(path="site", mapping=str(starter))).names == {}
    starter.write_text(starter.read_text().replace('# "', '"'))
    names = read_mapping(SiteSettings(path="site", mapping=str(starter))).names
    assert names == {"Serum Creatinine (enz)": "creatinine", 'Bed\n"no"': "ignore"}
