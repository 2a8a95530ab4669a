"""Loading and reading lakes in tests, by the same jobs that the flows call."""

import textwrap
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from lungcast.jobs.lake.change import Change
from lungcast.jobs.load.loading import ask_for, load_site
from lungcast.jobs.load.registration import describe_site, register
from lungcast.jobs.running import running
from lungcast.schemas.mapping import read_mapping
from lungcast.schemas.tables import TABLES

PROVENANCE = ("shard", "file", "file_id", "line")
PUBLISHED = ("encounters", "events", "bins_20min", "bins_hourly", "labels")


def write(folder, name, text):
    path = Path(folder) / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"))
    return path


def backfill(lake, site, folder, period=None, **options):
    """Load the folder, and return the run's problems. A site without a zone gets UTC, unless `timezone` is None."""
    settings = describe_site(lake, site, folder, **options)
    if "timezone" not in options and not read_mapping(settings).timezone:
        settings = settings.model_copy(update={"timezone": "UTC"})
    register(lake, site, settings)
    with running(lake, "backfill") as run:
        ask_for(run, site, period)
        load_site(run, site, period)
    return run.problems


def put(lake, command="test", **tables):
    """Replace tables by these rows, with anything valid in the required columns that they lack. Return the run."""
    with running(lake, command) as run:
        change = Change(run)
        for name, rows in tables.items():
            lacking = [column for column in TABLES[name].columns if column.required and column.name not in rows]
            change.replace(TABLES[name], rows.with_columns(pl.lit(_valid(c)).alias(c.name) for c in lacking))
        change.commit()
    return run


def _valid(column):
    plain = {"text": "x", "bool": False, "time": datetime(2024, 1, 1, tzinfo=UTC)}
    return column.choices[0] if column.choices else plain.get(column.kind, column.low or 0)


def read(lake, table):
    return lake.snapshot().read(TABLES[table])


def contents(lake, site=None):
    """The tables that must not depend on how the rows arrived, without their provenance and in one order."""
    tables = {name: read(lake, name).drop(PROVENANCE, strict=False) for name in PUBLISHED}
    if site:
        tables = {name: rows.filter(site=site).drop("site", "hospital", strict=False) for name, rows in tables.items()}
    return {name: rows.sort(pl.all()) for name, rows in tables.items()}


def files_with(lake, marker):
    def text(path):
        return pl.read_parquet(path).write_ndjson().encode() if path.suffix == ".parquet" else path.read_bytes()

    return [path for path in lake.root.rglob("*") if path.is_file() and marker.encode() in text(path)]
