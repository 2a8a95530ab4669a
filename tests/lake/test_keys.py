"""The gate on keys, where a repeat lies in two files."""

from datetime import UTC, datetime

import polars as pl
import pytest
from lakes import put, read

from lungcast.jobs.lake import keys
from lungcast.jobs.lake.change import Change
from lungcast.jobs.lake.files import write_rows
from lungcast.jobs.running import running
from lungcast.schemas.errors import LungcastError
from lungcast.schemas.tables.clinical import BINS_20MIN
from lungcast.schemas.tables.provenance import FORGOTTEN

REPEAT = "no two rows share site, encounter_id, bin"


def publish(lake, *rows, site="north", shards=None):
    """A row is an encounter, its bin and its shard."""
    frame = pl.DataFrame(rows, ["encounter_id", "bin", "shard"], orient="row")
    frame = frame.with_columns(site=pl.lit(site), end_time=datetime.now(UTC))
    with running(lake, "test") as run:
        change = Change(run)
        change.replace(BINS_20MIN, frame, site=site, shard=shards or frame["shard"].unique().to_list())
        change.commit()


def test_a_repeat_in_another_shard_is_refused_whether_that_is_new_or_published(lake):
    with pytest.raises(LungcastError, match=REPEAT):
        publish(lake, ("a", 0, 0), ("b", 0, 1), ("a", 0, 2))
    publish(lake, ("a", 0, 0), ("b", 0, 1))
    with pytest.raises(LungcastError, match=REPEAT):
        publish(lake, ("a", 0, 2))
    publish(lake, ("a", 1, 2))
    assert sorted(read(lake, "bins_20min").select("encounter_id", "bin").rows()) == [("a", 0), ("a", 1), ("b", 0)]


def test_a_move_or_another_sites_id_is_no_repeat_and_needs_no_task(lake, monkeypatch):
    monkeypatch.setattr(keys, "on_executor", None)
    publish(lake, ("a", 0, 0), ("b", 0, 1))
    publish(lake, ("a", 0, 2), shards=[0, 2])
    publish(lake, ("a", 0, 0), site="south")
    assert read(lake, "bins_20min").height == 3


def test_a_shard_that_a_load_has_yet_to_clear_does_not_stop_it(lake):
    publish(lake, ("a", 0, 1))
    put(lake, encounter_files=pl.DataFrame({"site": ["north"], "shard": 1, "stale": True}))
    publish(lake, ("a", 0, 0))
    assert read(lake, "bins_20min")["shard"].to_list() == [0, 1]


def test_a_repeat_between_two_tasks_files_is_refused(lake):
    row = pl.DataFrame({"site": ["north"], "kind": "patient_id", "digest": "d", "run_id": "r"})
    with pytest.raises(LungcastError, match="no two rows share site, kind, digest"), running(lake, "test") as run:
        change = Change(run)
        change.append(FORGOTTEN, write_rows(lake, FORGOTTEN, row) + write_rows(lake, FORGOTTEN, row))
        change.commit()
