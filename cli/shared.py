"""What the commands have in common: the --lake option and tables on the terminal."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime

import click

lake_option = click.option(
    "--lake",
    envvar="LUNGCAST_LAKE",
    default="lake",
    metavar="DIR_OR_URL",
    help="The lake. Default: $LUNGCAST_LAKE, else ./lake.",
)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    """Print aligned columns, numbers to the right. Nothing is cut to fit, so the output can be piped."""
    rows = list(rows)
    cells = [[printable(name) for name in columns], *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    numeric = [any(isinstance(row[i], int | float) for row in rows) for i in range(len(columns))]
    cells.insert(1, ["-" * width for width in widths])
    if title:
        click.secho(f"\n{title}", bold=True)
    for row in cells:
        aligned = (c.rjust(w) if right else c.ljust(w) for c, w, right in zip(row, widths, numeric, strict=True))
        click.echo("  ".join(aligned).rstrip())


def printable(text: str) -> str:
    """Spell out control characters, so that text from data cannot steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def _cell(value: object) -> str:
    match value:
        case None:
            return ""
        case float():
            return f"{value:.6g}" if abs(value) < 1e5 else f"{value:.1f}"
        case datetime():
            return f"{value:%Y-%m-%d %H:%M:%S}"
        case _:
            return printable(str(value))
