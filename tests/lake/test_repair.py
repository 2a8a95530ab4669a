"""A file of the lake that is cut short is named to readers and writers, and `repair` mends it."""

import os
import re
from pathlib import Path

import polars as pl
import pytest
from kept_lakes import ARCHIVES, unpack
from lakes import contents, put, read
from polars.testing import assert_frame_equal

from lungcast.api import open_lake
from lungcast.flows.engine import launch
from lungcast.flows.loading import repair
from lungcast.jobs.lake import journal
from lungcast.jobs.lake.damage import log_entry
from lungcast.jobs.maintenance import maintain
from lungcast.jobs.repairing import repair_bookkeeping
from lungcast.jobs.running import running
from lungcast.schemas.errors import LungcastError

SITES = pl.DataFrame({"site": ["north", "south"]})


def cut(path, share=0.5):
    os.truncate(path, int(Path(path).stat().st_size * share))
    return path


def zeroed(path, start=0):
    """Its size stays as it was."""
    with Path(path).open("r+b") as file:
        file.seek(start)
        file.write(bytes(200 if start else Path(path).stat().st_size))
    return path


def assert_named(lake, path, table="sites"):
    def write():
        with running(lake, "test"):
            read(lake, table)

    for use in (lambda: open_lake(lake.root).sql(f"FROM {table}"), write):
        with pytest.raises(LungcastError, match=f"{re.escape(str(path))} is cut short.*lungcast repair"):
            use()


@pytest.fixture
def filled(lake):
    put(lake, sites=SITES.head(1))
    put(lake, sites=SITES)
    # Another path, since this process remembers the versions that it has read.
    return type(lake).at(lake.root.rename(lake.root.with_name("moved")))


@pytest.mark.parametrize("harm", [cut, lambda path: cut(path, 0), Path.unlink])
@pytest.mark.parametrize("name", ["snapshot.json", *(f"tables/sites/_delta_log/{n:020}.json" for n in (1, 2))])
def test_the_snapshot_or_a_log_entry_comes_back(filled, harm, name):
    salt = filled.snapshot().salt
    harm(filled.root / name)
    assert_named(filled, filled.root / name)
    repair_bookkeeping(filled)
    put(filled)
    assert (read(filled, "sites")["site"].to_list(), filled.snapshot().salt) == (["north", "south"], salt)


def test_a_checkpoint_comes_back(lake):
    journal.prepare(lake)
    with journal.opened(lake) as opened:
        journal.commit(lake, opened, [journal.Edit(journal.TABLES["cycles"], [], {})] * 101)
    assert_named(lake, cut(log_entry(lake.table_path("cycles"), 99, "checkpoint.parquet")), "cycles")
    repair_bookkeeping(lake)
    assert read(lake, "cycles").is_empty()


@pytest.mark.parametrize(("name", "sites"), [("journal.json", 2), (f"tables/sites/_delta_log/{3:020}.json", 1)])
def test_a_killed_commit_is_taken_back_if_its_journal_is_cut_and_else_finished(filled, monkeypatch, name, sites):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(journal, "move_snapshot", lambda *_: exit())
        put(filled, sites=SITES.head(1))
    with pytest.raises(LungcastError, match=f"{cut(filled.root / name)} is cut short"):
        put(filled)
    repair_bookkeeping(filled)
    put(filled)
    assert read(filled, "sites").height == pl.read_delta(filled.table_path("sites")).height == sites


def test_a_snapshot_whose_salt_is_lost_needs_a_backup_once_a_patient_is_forgotten(tmp_path):
    lake = unpack(ARCHIVES[0], tmp_path)
    before, text = lake.snapshot(), lake.snapshot_path.read_text()
    lake.snapshot_path.write_text("")
    with pytest.raises(LungcastError, match="back from a backup"):
        repair_bookkeeping(lake)
    lake.snapshot_path.write_text(text[:100])
    repair_bookkeeping(lake)
    assert lake.snapshot().salt == before.salt
    assert all(lake.snapshot().sizes(name) == before.sizes(name) for name in before.versions)


def test_a_snapshot_from_an_older_backup_is_brought_up_to_date(filled):
    backup = filled.snapshot_path.read_bytes()
    put(filled, sites=SITES.tail(1))
    filled.snapshot_path.write_bytes(backup)
    repair_bookkeeping(filled)
    assert read(filled, "sites")["site"].to_list() == ["south"]


def test_maintenance_keeps_no_spare_of_rows_that_were_replaced(filled):
    with running(filled, "maintain", alone=True) as run:
        maintain(run, 0)
    assert len(list(filled.root.glob("spare/tables/sites/site=*/*"))) == 2
    assert filled.snapshot().versions["sites"] == filled.delta("sites").version()


def test_data_files_are_restored_or_made_again_and_dropped_only_when_asked(tmp_path):
    lake = unpack(ARCHIVES[-1], tmp_path)
    journal.prepare(lake)
    before, models, snapshot = contents(lake, "home"), read(lake, "models"), lake.snapshot()
    first = {name: sorted(snapshot.paths(name))[0] for name in snapshot.versions if snapshot.paths(name)}
    assert_named(lake, zeroed(first["events"]), "events")
    assert_named(lake, cut(first["models"]), "models")
    zeroed(first["bins_hourly"], start=4)
    Path(first["encounter_files"]).unlink()
    runs = cut(*lake.snapshot().paths("runs"))
    with pytest.raises(LungcastError, match=f"cannot be made again: {runs}.*--lose-rows"):
        launch(repair, str(lake.root))
    for name in ("home", "ward"):
        (tmp_path / name).rename(tmp_path / f"{name}-gone")
    assert launch(repair, str(lake.root), True) == []
    assert_frame_equal(read(lake, "models"), models)
    for name, columns in {"events": ["time", "value"], "bins_hourly": ["hour", "heart_rate"], "encounters": []}.items():
        now, then = (tables[name].select("encounter_id", *columns) for tables in (contents(lake, "home"), before))
        assert_frame_equal(now, then, check_row_order=False)
