"""`lungcast sql`: one query, a script on standard input, or a shell."""

import csv
import json
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from ..schemas.errors import LungcastError
from .shared import lake_option, print_table, printable

if TYPE_CHECKING:
    from ..jobs.lake.store import Lake

_TABLE_ROWS = 1000


@click.command()
@click.argument("query", required=False)
@click.option("--format", type=click.Choice(["table", "csv", "json"]), default="table", show_default=True)
@click.option("--as-of", metavar="RUN_OR_TIME", help="Read the lake as an earlier run left it.")
@lake_option
def sql(lake: str, query: str | None, format: str, as_of: str | None) -> None:
    """Query the lake, in DuckDB's SQL. Without QUERY, open a shell or read queries from standard input."""
    import duckdb

    from ..jobs.lake.store import Lake
    from ..jobs.query import plain_errors, snapshot_as_of

    store = Lake.at(lake)
    answer = partial(_answer, store, as_of, format)
    if query is not None:
        answer(query)
    elif sys.stdin.isatty():
        snapshot_as_of(store, as_of)
        _shell(answer)
    else:
        with plain_errors(store):
            statements = duckdb.extract_statements(sys.stdin.buffer.read().decode("utf-8-sig"))
        for statement in statements:
            answer(statement.query)


def _answer(lake: "Lake", as_of: str | None, format: str, text: str) -> None:
    from ..jobs.query import plain_errors, query, snapshot_as_of

    with plain_errors(lake):
        result = query(snapshot_as_of(lake, as_of), text)
        if format == "table" and result.columns == ["explain_key", "explain_value"]:
            click.echo("\n".join(printable(line) for _, plan in result.fetchall() for line in plan.splitlines()))
            return
        {"table": _print_table, "csv": print_csv, "json": _print_json}[format](result.columns, iter(result.iter_rows()))


def _shell(answer: Callable[[str], None]) -> None:
    """Queries may name patients, so their history is never written to a file."""
    import readline

    from ..schemas.tables import TABLES
    from ..schemas.views import VIEWS

    names = sorted([*TABLES, *VIEWS])
    readline.set_completer(lambda start, n: [*(name for name in names if name.startswith(start)), None][n])
    readline.parse_and_bind("tab: complete")
    click.echo("End each query with ; and leave with Ctrl-D. Try SHOW TABLES; or DESCRIBE latest_scores;")
    with suppress(EOFError):
        while True:
            try:
                answer(_read_query())
            except LungcastError as error:
                click.echo("\n".join(map(printable, f"Error: {error}".splitlines())), err=True)
            except KeyboardInterrupt:
                click.echo()
    click.echo()


def _read_query() -> str:
    text = ""
    while not text.rstrip().endswith(";"):
        text += input("       -> " if text.strip() else "lungcast> ") + "\n"
        if text.strip(" ;\n").lower() in ("exit", "quit", r"\q"):
            raise EOFError
    return text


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


COMMANDS = [sql]
