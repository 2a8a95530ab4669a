"""A lake follows its contracts as they grow."""

from dataclasses import replace

import polars as pl
import pytest
from deltalake import DeltaTable
from lakes import put, read

from lungcast.api import open_lake
from lungcast.jobs.lake import journal
from lungcast.jobs.lake.change import Change
from lungcast.jobs.running import running
from lungcast.schemas.contract import SITE, Column, Table
from lungcast.schemas.tables import TABLES

BEDS = Column("beds", "int", "How many beds it has.")
BEFORE = Table("wards", "ward", [SITE, Column("ward", "text", "Its name.")], partitions=("site",))
AFTER = replace(BEFORE, grain="ward of a site", columns=[SITE, BEDS, Column("ward", "text", "What it is called.")])
ROOMS = Table("rooms", "room", [SITE, BEDS])


@pytest.fixture
def outgrown(lake, monkeypatch):
    monkeypatch.setitem(TABLES, "wards", BEFORE)
    put(lake, wards=pl.DataFrame({"site": "north", "ward": ["A"]}))
    monkeypatch.setitem(TABLES, "wards", AFTER)
    monkeypatch.setitem(TABLES, "rooms", ROOMS)
    return lake


def test_readers_take_what_a_lake_lacks_as_null_or_empty(outgrown):
    reader = open_lake(outgrown.root)
    for name, rows in (("wards", [("north", None, "A")]), ("rooms", [])):
        for found in (reader.sql(f"FROM {name}"), reader.table(name).collect()):
            assert (found.schema, found.rows()) == (TABLES[name].schema, rows)
    assert not outgrown.table_path("rooms").exists()


def test_a_writer_adds_what_a_lake_lacks_and_old_and_new_files_read_together(outgrown):
    with running(outgrown, "test") as run:
        change = Change(run)
        change.append(AFTER, pl.DataFrame({"site": "south", "ward": ["B"], "beds": 12}))
        change.commit()
    path, reader = outgrown.table_path("wards"), open_lake(outgrown.root)
    for found in (read(outgrown, "wards"), reader.sql("FROM wards"), pl.read_delta(path)):
        assert sorted(found.select("ward", "beds").rows()) == [("A", None), ("B", 12)]
    assert reader.sql("SELECT ward FROM wards WHERE beds IS NULL").rows() == [("A",)]
    assert reader.sql("SELECT ward FROM wards WHERE beds > 1").rows() == [("B",)]
    assert reader.table("wards").filter(pl.col("beds").is_null()).collect()["ward"].to_list() == ["A"]
    for table in (AFTER, ROOMS):
        delta = DeltaTable(outgrown.table_path(table.name))
        comments = {field.name: field.metadata["comment"] for field in delta.schema().fields}
        assert comments == {column.name: column.comment for column in table.columns}
        assert (delta.metadata().description, delta.protocol().min_reader_version) == (table.description, 1)


def test_a_lake_that_meets_its_contracts_has_no_table_opened(outgrown, monkeypatch):
    journal.prepare(outgrown)
    before = outgrown.snapshot()
    monkeypatch.setattr(DeltaTable, "__init__", None)
    journal.prepare(outgrown)
    assert outgrown.snapshot() == before
