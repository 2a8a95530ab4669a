import json
from datetime import UTC, datetime

import polars as pl
import pytest
from deltalake import DeltaTable
from lakes import read, write

from lungcast.jobs.lake import journal
from lungcast.jobs.lake.change import Change
from lungcast.jobs.lake.store import Lake
from lungcast.jobs.maintenance import maintain
from lungcast.jobs.query import query
from lungcast.jobs.running import running
from lungcast.schemas.errors import LungcastError
from lungcast.schemas.tables import TABLES
from lungcast.schemas.tables.clinical import BINS_20MIN


def bins(site="north", **columns):
    keys = {"site": site, "encounter_id": "e1", "bin": [0, 1, 2], "end_time": datetime.now(UTC), "shard": 0}
    return pl.DataFrame(keys | columns)


def publish(lake, rows):
    with running(lake, "test") as run:
        change = Change(run)
        change.replace(BINS_20MIN, rows, site=rows["site"][0])
        change.commit()


def test_every_table_is_at_reader_version_1_with_a_comment_on_every_column(lake):
    journal.prepare(lake)
    for name in TABLES:
        table = DeltaTable(lake.table_path(name))
        assert (table.protocol().min_reader_version, table.protocol().reader_features) == (1, None)
        assert all(field.metadata["comment"] for field in table.schema().fields)


@pytest.mark.parametrize(
    ("columns", "expectation"),
    [
        ({"spo2": [95.0, 101.0, None]}, "spo2 is at least .* and at most 100"),
        ({"spo2": [95.0, float("nan"), 96.0]}, "spo2 is at least .* and at most 100"),
        ({"encounter_id": ["e1", None, "e1"]}, "encounter_id is never null"),
        ({"bin": [0, 1, 1]}, "no two rows share site, encounter_id, bin"),
    ],
)
def test_a_table_that_breaks_its_contract_is_not_published(lake, columns, expectation):
    publish(lake, bins(spo2=90.0))
    with pytest.raises(LungcastError, match=f"Bad data in bins_20min: {expectation}"):
        publish(lake, bins(**columns))
    assert read(lake, "bins_20min")["spo2"].to_list() == [90] * 3
    assert read(lake, "data_quality").filter(success=False)["expectation"].str.contains(expectation).to_list() == [True]


def test_any_name_of_site_or_lake_is_text_to_every_reader_before_and_after_maintenance(tmp_path, spark):
    lake, sites = Lake.at(tmp_path / "it's [a] lake"), ["007", "St. Mary's/é %20=*", "null"]
    for site in sites * 4:
        publish(lake, bins(site))
    with running(lake, "maintain", alone=True) as run:
        maintain(run, keep_days=0)
    path = lake.table_path("bins_20min")
    assert len(list(path.glob("site=*/*/*.parquet"))) == 3
    assert sorted(read(lake, "bins_20min")["site"].unique()) == sites
    assert query(lake, "SELECT DISTINCT site FROM bins_20min WHERE site != '007' ORDER BY 1").fetchall() == [
        (s,) for s in sites[1:]
    ]
    rows = spark.read.format("delta").load(str(path)).select("site").distinct().collect()
    assert sorted(row.site for row in rows) == sites


def test_a_run_sees_all_of_a_commit_that_was_killed_while_the_run_waited_for_the_lake(lake, monkeypatch):
    journal.prepare(lake)
    lock = Lake.lock

    def killed(*_):
        raise SystemExit

    def after_another_writer(self, name, **options):
        if name == "writers" and not options["shared"]:
            with monkeypatch.context() as patch, pytest.raises(SystemExit):
                patch.setattr(journal, "move_snapshot", killed)
                publish(lake, bins())
        return lock(self, name, **options)

    monkeypatch.setattr(Lake, "lock", after_another_writer)
    with running(lake, "maintain", alone=True):
        assert read(lake, "bins_20min").height == 3


def test_a_lake_of_a_later_format_or_a_folder_of_other_data_is_refused(lake, tmp_path):
    journal.prepare(lake)
    lake.snapshot_path.write_text(json.dumps(json.loads(lake.snapshot_path.read_text()) | {"format": 99}))
    with pytest.raises(LungcastError, match="later Lungcast"):
        journal.prepare(lake)
    write(tmp_path, "other/files/thesis.txt", "")
    with pytest.raises(LungcastError, match="holds other data"):
        journal.prepare(Lake.at(tmp_path / "other"))


@pytest.mark.parametrize(
    ("line", "words"),
    [("shard_event = 5", r"load\.shard_event: there is no such key"), ("keep_versions_days = 31", "equal to 30")],
)
def test_a_misspelt_or_impossible_setting_is_an_error(lake, line, words):
    write(lake.root, "lungcast.toml", f"[load]\n{line}\n")
    with pytest.raises(LungcastError, match=words):
        lake.settings()
