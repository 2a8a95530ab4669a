"""The commands that run the study on a table, and score new patients with its winner."""

import codecs
import csv
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .launching import fail_on, run_flow
from .shared import lake_option, print_table, printable
from .sql import print_csv

if TYPE_CHECKING:
    from ..jobs.study.summary import StudySummary

_FILE = click.Path(exists=True, dir_okay=False, resolve_path=True)
_HELD_OUT = ("test", "external")
_LISTED = 12


def _task(_context: click.Context, _option: click.Parameter, name: str | None) -> str:
    if name is not None and not re.fullmatch(r"[a-z0-9_]{1,40}", name):
        raise click.BadParameter("Use up to 40 small letters, digits and underscores.")
    return f"study_{name}" if name else "study"


def _codec(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise click.BadParameter("There is no such encoding. Try cp1252, latin-1 or gb18030.") from None


def _columns(name: str, help: str) -> Any:
    def split(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> list[str]:
        # A name that holds a comma is quoted, as in a CSV header.
        return list(dict.fromkeys(name.strip() for row in csv.reader(given) for name in row if name.strip()))

    return click.option(name, multiple=True, callback=split, metavar="C,D", help=help)


_name = click.option("--name", "task", callback=_task, metavar="NAME", help="Keeps studies apart, as task study_NAME.")
_encoding = click.option("--encoding", type=_codec, metavar="NAME", help="That of a CSV file, if not UTF-8 or UTF-16.")
_decimal = click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, where 1,234 is unclear.")


@click.command()
@click.argument("table", type=_FILE)
@click.option("--outcome", required=True, metavar="COLUMN", help="What to predict. It has two values.")
@click.option("--positive", metavar="VALUE", help="The outcome of a case. Default: 1 or yes, else the rarer value.")
@click.option("--group", metavar="COLUMN", help="Names the patient. Default: every identifier that repeats.")
@click.option("--external", type=_FILE, help="Another centre's table, used only for testing.")
@_columns("--ignore", "Columns to leave out, such as those known only after the outcome.")
@_columns("--keep", "Columns to use though they look like identifiers or dates, or give the outcome away.")
@_columns("--compare", "Scores to compare with: columns, or lods, sofa, mods, lips, slip and [study.points].")
@_name
@_encoding
@_decimal
@lake_option
def study(lake: str, **request: Any) -> None:
    """Run a prediction study on a table with one row per case.

    TABLE is a CSV, Excel or Parquet file. The study selects features, and tunes, compares and explains eight kinds of
    model.
    """
    from ..jobs.lake.store import Lake
    from ..pipelines.study.table import TableRequest, table_cohort

    store = Lake.at(lake)
    # A fault in the table is reported before Spark and Prefect start, and leaves no lake behind.
    table_cohort(TableRequest(**request), store.settings(), datetime.now(UTC))
    fail_on(run_flow(store, "study.study", request))
    print_study(store.root, request["task"])
    named = request["task"].removeprefix("study").replace("_", " --name ", 1)
    click.echo(f"`lungcast predict TABLE{named}` scores new patients with it.")


@click.command()
@click.argument("table", type=_FILE)
@click.option("--id", "id_column", metavar="COLUMN", help="A column to copy into the output.")
@_name
@_encoding
@_decimal
@lake_option
def predict(lake: str, table: str, task: str, **options: Any) -> None:
    """Score a table's rows with the winner of the latest study. It prints CSV."""
    from ..jobs.lake.store import Lake
    from ..jobs.study.predicting import predict_table

    rows = predict_table(Lake.at(lake), task, Path(table), **options)
    print_csv(rows.columns, rows.iter_rows())


def print_study(lake: str | Path, task: str) -> None:
    """Print the serving version's cohort, features and AUROCs."""
    from ..jobs.lake.store import Lake
    from ..jobs.study.summary import StudySummary

    summary = StudySummary.read(Lake.at(lake), task)
    splits = [split for split in _HELD_OUT if split in summary.metrics["split"]]
    print_table(["model", "cross-validation", *splits], _aurocs(summary, splits), "AUROC, with its interval")
    click.echo()
    for line in (*_cohort(summary), *_features(summary)):
        click.echo(printable(line))
    click.echo(f"\n{summary.winner} won the cross-validation, and serves {task} as version {summary.version}.")


def _aurocs(summary: "StudySummary", splits: list[str]) -> Iterator[list[str]]:
    found = summary.metrics.filter(metric="auroc").rows_by_key(["model", "split"], named=True, unique=True)
    for model, _, auroc in summary.models.iter_rows():
        rows = [found[model, split] for split in splits]
        cells = [r["note"] if r["value"] is None else "{value:.3f} ({low:.3f}-{high:.3f})".format(**r) for r in rows]
        yield [model, f"{auroc:.3f}", *cells]


def _cohort(summary: "StudySummary") -> Iterator[str]:
    counts = summary.metrics.filter(metric="auroc", model=summary.winner).rows_by_key("split", named=True, unique=True)
    for split, title in {"validation": "Training", "test": "Test", "external": "External"}.items():
        if split in counts:
            yield "{}: {n:,} rows of {patients:,} patients, with {positives:,} cases.".format(title, **counts[split])
    for reason, excluded in summary.flow.select("reason", "excluded").iter_rows():
        if excluded:
            yield f"Excluded: {excluded:,}, {reason}."


def _features(summary: "StudySummary") -> Iterator[str]:
    selected, candidates = summary.features.filter("selected").sort("rank"), summary.features["candidate"].sum()
    yield f"Selected {selected.height} of {candidates} features: {_few(selected['feature'].to_list())}."
    noted = summary.features.drop_nulls("note").group_by("note", maintain_order=True).agg("feature").rows()
    # However many notes there are, none about a giveaway or the patients is held back.
    grave = [row for row in noted if "outcome" in row[0] or "patients" in row[0]]
    others = [row for row in noted if row not in grave]
    for note, names in grave + others[:_LISTED]:
        yield f"{_few(names)}: {note}."
    if len(others) > _LISTED:
        yield "The table study_features has notes on more columns."


def _few(names: list[str]) -> str:
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return ", ".join(names[:_LISTED]) + more


COMMANDS = [study, predict]
