"""A lake of each format, as its release wrote it, opens whole and goes on working."""

import json
from itertools import count

import polars as pl
import pytest
from click.testing import CliRunner
from deltalake import DeltaTable
from kept_lakes import ARCHIVES, LAST_HOUR, deliver_hours, send_to, unpack
from lakes import read
from polars.testing import assert_frame_equal
from receiver import control_id, listening

from lungcast.api import open_lake
from lungcast.cli.main import lungcast
from lungcast.flows.engine import launch
from lungcast.flows.live import hourly
from lungcast.flows.loading import nightly
from lungcast.jobs.lake import definitions, journal
from lungcast.jobs.lake.fenced import Fenced
from lungcast.jobs.lake.store import FORMAT_VERSION
from lungcast.jobs.study.predicting import predict_table
from lungcast.schemas.contract import Column, Table
from lungcast.schemas.tables import TABLES
from lungcast.schemas.views import VIEWS

KEY = ["task", "model", "version", "site", "encounter_id", "time", "target"]


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name.partition(".")[0])
def kept(request, tmp_path):
    return unpack(request.param, tmp_path)


def as_delta_reads(lake):
    return {path.name: pl.read_delta(path) for path in (lake.root / "tables").iterdir()}


def assert_holds(found, rows):
    """`found` may have further columns, which are null."""
    assert_frame_equal(found.select(rows.columns), rows, check_row_order=False)
    assert not any(column.count() for column in found.drop(rows.columns))


def every_file(lake):
    return {path: path.stat().st_mtime_ns for path in lake.root.rglob("*")}


def test_readers_see_every_row_and_write_nothing(kept, tmp_path):
    before, stored, reader = every_file(kept), as_delta_reads(kept), open_lake(kept.root)
    assert all(
        stored[name].height for name in ("models", "outbox", "alerts", "monitoring", "forgotten", "study_scores")
    )
    for name, table in TABLES.items():
        for found in (reader.sql(f"FROM {name}"), reader.table(name).collect()):
            assert_holds(found, stored.get(name, table.empty()))
    commands = [
        ["status"],
        ["explain", "ward", "now0"],
        ["report", "--out", str(tmp_path / "report.html")],
        ["export", str(tmp_path / "meds")],
        *(["sql", f"FROM {view}"] for view in VIEWS),
    ]
    for command in commands:
        done = CliRunner().invoke(lungcast, [*command, "--lake", str(kept.root)], catch_exceptions=False)
        assert done.exit_code == 0
    assert every_file(kept) == before


def test_only_optional_columns_have_been_added(kept):
    for name, rows in as_delta_reads(kept).items():
        table = TABLES[name]
        assert rows.schema.items() <= table.schema.items()
        assert {column.name for column in table.columns if column.required} <= set(rows.columns)
        assert DeltaTable(kept.table_path(name)).metadata().partition_columns == list(table.partitions)


def test_a_migration_survives_a_kill_after_each_of_its_writes(kept, monkeypatch):
    stored, sites = as_delta_reads(kept), TABLES["sites"]
    grown = [*sites.columns, Column("beds", "int", "Beds.")]
    monkeypatch.setitem(TABLES, "sites", Table("sites", "feed", grown, sites.key, sites.partitions))
    monkeypatch.setitem(TABLES, "wards", Table("wards", "ward", grown))

    def dying(plain, wrote=lambda *_: True):
        def write(*arguments, **options):
            fatal = wrote(*arguments)
            result = plain(*arguments, **options)
            if fatal:
                raise SystemExit
            return result

        return write

    alterer = type(kept.delta("sites").alter)
    for name in ("add_columns", "set_column_metadata", "set_table_description"):
        monkeypatch.setattr(alterer, name, dying(getattr(alterer, name)))
    create = dying(definitions._open_or_create, lambda lake, table, _: not lake.table_path(table.name).exists())
    monkeypatch.setattr(definitions, "_open_or_create", create)
    monkeypatch.setattr(Fenced, "write", dying(Fenced.write))
    for kills in count():  # noqa: B007
        try:
            journal.prepare(kept)
            break
        except SystemExit:
            # From the first write on, the earlier release refuses the lake, and this one reads it.
            assert json.loads(kept.snapshot_path.read_text())["format"] == FORMAT_VERSION
            assert_holds(read(kept, "sites"), stored["sites"])
    assert kills >= 4
    for name, rows in as_delta_reads(kept).items():
        assert_holds(rows, stored.get(name, TABLES[name].empty()))
        delta = DeltaTable(kept.table_path(name))
        comments = {field.name: field.metadata["comment"] for field in delta.schema().fields}
        assert comments == {column.name: column.comment for column in TABLES[name].columns}
        assert delta.version() == kept.snapshot().versions[name]


def test_a_commit_that_was_killed_before_the_upgrade_is_finished_first(kept, monkeypatch):
    versions, cycles = kept.snapshot().versions, TABLES["cycles"]
    steps = [
        {"table": name, "version": versions[name] + 1, "mode": "overwrite", "filters": [], "files": []}
        for name in ("outbox", "cycles")
    ]
    kept.journal_path.write_text(json.dumps(steps))
    journal._apply(kept.delta("outbox"), steps[0])
    monkeypatch.setitem(TABLES, "cycles", Table("cycles", "cycle", cycles.columns, partitions=cycles.partitions))
    journal.prepare(kept)
    assert (read(kept, "outbox").height, read(kept, "cycles").height, kept.journal_path.exists()) == (0, 0, False)


@pytest.mark.parametrize(("before", "after"), [(0o755, 0o700), (0o750, 0o750)])
def test_an_upgrade_closes_a_lake_that_anyone_could_read(tmp_path, before, after):
    lake = unpack(ARCHIVES[0], tmp_path)
    lake.root.chmod(before)
    journal.prepare(lake)
    assert lake.root.stat().st_mode & 0o777 == after


def test_a_dry_run_knows_that_a_site_from_format_1_keeps_utc(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lake = unpack(ARCHIVES[0], tmp_path)

    def needs_zone(site):
        done = CliRunner().invoke(lungcast, ["backfill", site, "home", "--dry-run", "--lake", str(lake.root)])
        assert done.exit_code == 0
        return "--timezone" in done.output

    assert [needs_zone("home"), needs_zone("new")] == [False, True]


def test_every_model_scores_as_it_did_and_the_live_record_goes_on(kept, tmp_path):
    before = as_delta_reads(kept)
    pending = set(before["outbox"].filter(status="pending")["control_id"])
    deliver_hours(tmp_path, LAST_HOUR, LAST_HOUR + 2)
    with listening() as server:
        send_to(kept, server.port)
        assert launch(hourly, str(kept.root)) == []
    assert set() < pending < set(map(control_id, server.received))
    assert launch(nightly, str(kept.root)) == []
    after = {name: read(kept, name) for name in before}
    assert_holds(after["models"].join(before["models"], on=KEY[:3], how="semi"), before["models"])
    for name in ("predictions", "alerts"):
        said = before[name].filter(mode="live")
        assert_holds(after[name].filter(mode="live").join(said, on=KEY, how="semi"), said)
    # The ward's one shard has changed, so all of its stays were scored again.
    ended = pl.col("encounter_id").str.starts_with("old")
    then, now = (tables["predictions"].filter(ended) for tables in (before, after))
    assert set(then["task"]) == {"ventilation", "ards", "surgery"} and not set(then["run_id"]) & set(now["run_id"])
    assert_frame_equal(now.select(*KEY, "score"), then.select(*KEY, "score"), check_row_order=False, abs_tol=1e-5)
    for name in ("encounters", "bins_hourly", "labels", "rejected_events"):
        assert after[name].filter(site="home").height == before[name].filter(site="home").height > 0
    home = (tables["events"].filter(site="home").select("encounter_id", "time", "value") for tables in (before, after))
    assert_frame_equal(*home, check_row_order=False)
    assert predict_table(kept, "study", tmp_path / "table.csv", None, None, None).height == 90
    assert "# A comment" in kept.settings_path.read_text()
