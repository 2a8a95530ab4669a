"""The commands that only read. They start neither Spark nor Prefect."""

import csv
import json
import math
import sys
from collections.abc import Iterator, Sequence
from datetime import date
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import click

from ..schemas.errors import LungcastError
from .shared import lake_option, print_table, printable

if TYPE_CHECKING:
    from ..jobs.lake.store import Lake

_TABLE_ROWS = 1000

_SITES = """
SELECT site, coalesce(e.encounters, 0) AS encounters, f.* EXCLUDE (site), complete_through
FROM sites
LEFT JOIN (SELECT site, count(*) AS encounters FROM encounters GROUP BY site) e USING (site)
LEFT JOIN (
    SELECT site, count(*) AS files, sum(rows_read) AS rows_read, sum(accepted) AS accepted,
        sum(duplicates) AS duplicates, sum(rejected) AS rejected, sum(waiting) AS waiting, sum(held) AS held
    FROM source_files WHERE status IN ('admitted', 'held') GROUP BY site
) f USING (site)
ORDER BY site"""
_STATUS = {
    "Held files": "SELECT site, file, reason FROM source_files WHERE status = 'held' ORDER BY ALL",
    "Unfinished loads, which the next backfill or nightly finishes": """
        SELECT site, count(DISTINCT encounter_id) AS encounters FROM encounter_files WHERE stale GROUP BY ALL""",
    "Most rejected": """
        SELECT site, reason, count(*) AS rows FROM rejected_events WHERE reason != 'ignored'
        GROUP BY ALL ORDER BY rows DESC, site, reason LIMIT 10""",
    "Serving models": "SELECT task, model, version, run_id FROM models WHERE serving ORDER BY ALL",
    "Latest run of each command": """
        SELECT DISTINCT ON (command) command, start_time, status, replace(problems, chr(10), ' ') AS problems
        FROM runs ORDER BY start_time DESC""",
}


@click.command()
@click.argument("query")
@click.option("--format", type=click.Choice(["table", "csv", "json"]), default="table", show_default=True)
@lake_option
def sql(lake: str, query: str, format: str) -> None:
    """Query the lake, in DuckDB's SQL. Try "SHOW TABLES"."""
    import duckdb

    from ..jobs.lake.store import Lake
    from ..jobs.query import query as run_query

    try:
        result = run_query(Lake.at(lake), query)
        {"table": _print_table, "csv": print_csv, "json": _print_json}[format](result.columns, iter(result.iter_rows()))
    except (duckdb.ConversionException, duckdb.OutOfRangeException, duckdb.InvalidInputException) as error:
        # DuckDB's own message would quote the value.
        raise LungcastError(f"A value does not fit the query ({type(error).__name__}). Try TRY_CAST or TRY.") from None
    except duckdb.Error as error:
        raise LungcastError(str(error)) from None


@click.command()
@lake_option
def status(lake: str) -> None:
    """Show what is loaded, held, rejected and serving."""
    from ..jobs.lake.store import Lake
    from ..jobs.query import query

    print_sites(Lake.at(lake))
    for title, statement in _STATUS.items():
        result = query(Lake.at(lake), statement)
        if rows := result.fetchall():
            print_table(result.columns, rows, title)


@click.command()
def concepts() -> None:
    """List the concepts, with their units and the other names that they go by."""
    from ..schemas.concepts import CONCEPTS

    rows = [
        (c.name, ", ".join(filter(None, c.units)), " to ".join(map(str, c.plausible)), ", ".join(c.aliases + c.loinc))
        for c in CONCEPTS.values()
    ]
    print_table(["concept", "units", "plausible", "other names"], rows)


def print_sites(lake: "Lake", only: str | None = None) -> None:
    from ..jobs.query import query

    result = query(lake, _SITES)
    print_table(result.columns, [row for row in result.fetchall() if only in (None, row[0])], "Sites")


def _print_table(columns: Sequence[str], rows: Iterator[tuple[Any, ...]]) -> None:
    print_table(columns, [row for _, row in zip(range(_TABLE_ROWS), rows, strict=False)])
    if next(rows, None) is not None:
        click.echo(f"Only the first {_TABLE_ROWS:,} rows are shown. --format csv gives them all.", err=True)


def print_csv(columns: Sequence[str], rows: Iterator[tuple[Any, ...]]) -> None:
    def cell(value: object) -> object:
        # A spreadsheet would run text that starts like a formula.
        if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
            value = f"'{value}"
        return printable(value) if isinstance(value, str) and sys.stdout.isatty() else _plain(value)

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(cell, columns))
    writer.writerows(map(cell, row) for row in rows)


def _print_json(columns: Sequence[str], rows: Iterator[tuple[Any, ...]]) -> None:
    opening = "["
    for row in rows:
        sys.stdout.write(opening + json.dumps(dict(zip(columns, map(_plain, row), strict=True)), default=str))
        opening = ",\n "
    sys.stdout.write("[]\n" if opening == "[" else "]\n")


def _plain(value: object) -> object:
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    return value.isoformat() if isinstance(value, date) else value


COMMANDS = [sql, status, concepts]
