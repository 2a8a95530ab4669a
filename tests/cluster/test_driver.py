"""The guard on the driver can fail, and the references that get past it."""

import numpy as np
import polars as pl
import pytest

from lungcast.jobs.lake.store import Lake, scan_files
from lungcast.jobs.models import remote
from lungcast.jobs.models.remote import Kept, once
from lungcast.jobs.running import running
from lungcast.schemas.errors import LungcastError
from lungcast.schemas.tables.clinical import LABELS

ROWS = pl.DataFrame({"site": "a", "shard": [0, 0, 3], "encounter_id": ["x", "y", "z"]})


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with running(Lake.at(tmp_path_factory.mktemp("driver") / "lake"), "test") as run:
        yield run


def test_rows_stay_on_executors_and_totals_come_back(run):
    held = remote.hold(run.scratch, ROWS)
    later, count = once(run, "test", lambda rows: (rows.tail(1), rows.select(pl.len())), held)
    assert (later.read().rows(), later.places, count.item()) == ([("a", 3, "z")], {("a", 3)}, 3)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda _: ROWS.height, "ids in a task's item"),
        (lambda rows: {"hidden": rows}, "ids in a task's result"),
        (lambda rows: rows["encounter_id"], "ids in a task's result"),
        (lambda _: np.zeros((50, 50)), "an array of values in a task's result"),
    ],
)
def test_rows_that_travel_fail_the_test(run, function, words):
    with pytest.raises(pytest.fail.Exception, match=words):
        once(run, "test", function, remote.hold(run.scratch, ROWS))


def test_a_step_that_reads_on_the_driver_fails_the_test(run, monkeypatch):
    monkeypatch.setattr(remote, "run_tasks", lambda _run, _title, function, items: list(map(function, items)))
    with pytest.raises(pytest.fail.Exception, match="a read of scratch"):
        once(run, "test", len, remote.hold(run.scratch, ROWS))
    with pytest.raises(pytest.fail.Exception, match="a read of tables/labels"):
        once(run, "test", scan_files, LABELS, [f"{run.lake.table_path('labels')}/any.parquet"])
    with pytest.raises(pytest.fail.Exception, match="ids in a frame"):
        once(run, "test", lambda: ROWS.lazy().collect().height)


def test_a_kept_file_that_was_swapped_is_not_unpickled(tmp_path):
    kept, other = Kept.of(tmp_path, [1]), Kept.of(tmp_path, [2])
    assert kept.read() == [1]
    kept.path.write_bytes(other.path.read_bytes())
    with pytest.raises(LungcastError, match="changed while"):
        kept.read()
