"""The shell, scripts, earlier runs and the Python API."""

import os
import pty
import subprocess
import sys

import polars as pl
import pytest
from click.testing import CliRunner
from lakes import put

from lungcast.api import LungcastError, open_lake
from lungcast.cli.main import lungcast
from lungcast.jobs.maintenance import maintain
from lungcast.jobs.running import running

HOSTILE = "x' OR '1'='1"


@pytest.fixture
def runs(lake):
    return [put(lake, sites=pl.DataFrame({"site": sites})) for sites in (["north"], ["south", HOSTILE])]


def test_an_earlier_run_can_be_read_by_its_id_or_a_time_until_maintenance_deletes_it(lake, runs):
    for moment in (runs[0].run_id, runs[0].end_time.isoformat(), runs[0].end_time.replace(tzinfo=None).isoformat()):
        assert open_lake(lake.root, as_of=moment).sql("SELECT site FROM sites").rows() == [("north",)]
    assert open_lake(lake.root, as_of=f"{runs[1].end_time:%Y-%m-%d}").table("sites").collect().height == 2
    for moment in ("2001-01-01", "last night"):
        with pytest.raises(LungcastError, match="No run is called"):
            open_lake(lake.root, as_of=moment)
    with running(lake, "maintain", alone=True) as run:
        maintain(run, keep_days=0)
    with pytest.raises(LungcastError, match="no longer kept"):
        open_lake(lake.root, as_of=runs[0].run_id).sql("SELECT site FROM sites")


def test_a_reader_keeps_its_moment_and_takes_parameters_as_text(lake, runs):
    reader = open_lake(lake.root)
    put(lake, sites=pl.DataFrame({"site": ["west"]}))
    assert reader.sql("SELECT site FROM sites WHERE site = ?", HOSTILE).rows() == [(HOSTILE,)]
    with pytest.raises(LungcastError, match="cannot be changed"):
        reader.sql("DELETE FROM sites")
    with pytest.raises(LungcastError, match="no table 'site'"):
        reader.table("site")


def test_a_script_on_standard_input_is_answered_query_by_query(lake, runs):
    script = "\ufeff-- Saved by Notepad\r\nSELECT ';' AS a;\r\nSELECT count(*) AS n FROM sites;\r\n"
    answer = CliRunner().invoke(lungcast, ["sql", "--format", "csv", "--lake", str(lake.root)], script.encode())
    assert answer.stdout.split() == ["a", ";", "n", "2"]


def test_the_shell_goes_on_after_an_error(lake, runs):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"SELECT nothing;\nSELECT 40 + count(*)\nFROM sites;\nquit\n")
    command = [sys.executable, "-m", "lungcast.cli", "sql", "--lake", str(lake.root)]
    done = subprocess.run(command, stdin=terminal, capture_output=True, text=True, timeout=60)
    assert (done.returncode, "nothing" in done.stderr, "42" in done.stdout.split()) == (0, True, True)


def test_pivots_and_plans_are_answered(lake, runs):
    reader = open_lake(lake.root)
    wide = "PIVOT (SELECT site FROM sites) ON site USING count(*)"
    for text in (wide, f"/* é; */ {wide}; -- done", f"WITH w AS ({wide}) FROM w"):
        assert reader.sql(text).to_dicts() == [{"south": 1, HOSTILE: 1}]
    assert reader.sql(f"UNPIVOT ({wide}) ON south").select("name", "value").rows() == [("south", 1)]
    for text in ("EXPLAIN FROM sites;", f"explain analyze {wide}", "EXPLAIN (FORMAT json) (FROM sites)"):
        assert "parquet" in reader.sql(text)["explain_value"].item().lower()
    shown = CliRunner().invoke(lungcast, ["sql", "EXPLAIN FROM sites", "--lake", str(lake.root)]).stdout
    assert len(shown.splitlines()) > 3 and "\\n" not in shown


@pytest.mark.parametrize(
    "text",
    [
        "EXPLAIN ANALYZE COPY sites TO '{}'",
        "EXPLAIN (ANALYZE) /* FROM */ COPY sites TO '{}'",
        "COPY (PIVOT sites ON site) TO '{}'",
        "EXPLAIN ANALYZE COPY (PIVOT sites ON site) TO '{}'",
        "PIVOT sites ON site; COPY sites TO '{}'",
    ],
)
def test_no_pivot_or_plan_writes(lake, runs, text):
    target = lake.table_path("sites") / "copy.csv"
    with pytest.raises(LungcastError, match="cannot be changed"):
        open_lake(lake.root).sql(text.format(target))
    assert not target.exists()
