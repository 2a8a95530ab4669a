"""What `backfill --dry-run` prints and writes."""

import re
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .shared import print_table

if TYPE_CHECKING:
    from ..jobs.lake.store import Lake
    from ..schemas.settings.loading import SiteSettings

_MOST_NAMES = 40


def print_survey(lake: "Lake", name: str, site: "SiteSettings") -> None:
    import polars as pl

    from ..jobs.load.listing import in_short
    from ..jobs.load.survey import survey
    from ..pipelines.gates.survey import starter_mapping

    files, unmatched, found = survey(lake, name, site)
    if files:
        print_table(["file", "rows", "rejected", "would be held because"], map(astuple, files), "Files")
    else:
        click.echo(f"No file in {site.path} matches the format or mapping. Describe the files in a mapping.")
    if unmatched:
        click.echo(f"\nNot read, since no table of the format or mapping fits: {in_short(unmatched, 100)}.")
    known = pl.col("concept").is_not_null()
    sections = {
        "Names and units that are understood": found.filter(known & pl.col("doubt").is_null()).drop(
            "doubt", "suggestion"
        ),
        "Doubtful units": found.filter(pl.col("doubt").is_not_null()).drop("suggestion"),
        "Unmapped names, most frequent first": found.filter(~known).drop("concept", "doubt").head(_MOST_NAMES),
    }
    for title, rows in sections.items():
        if rows.height:
            print_table(rows.columns, rows.iter_rows(), title)
    starter = _free_path(re.sub(r"[^\w-]+", "_", name))
    starter.write_text(starter_mapping(found), encoding="utf-8")
    click.echo(f"\nNothing was loaded. Edit {starter}, then add --mapping {starter} to this command.")


def _free_path(stem: str) -> Path:
    """A name that cannot overwrite a mapping that someone has edited."""
    path, number = Path(f"{stem}.mapping.toml"), 1
    while path.exists():
        number += 1
        path = Path(f"{stem}.mapping-{number}.toml")
    return path
