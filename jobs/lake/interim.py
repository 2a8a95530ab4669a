"""Parquet files outside the tables, which one task writes for later ones."""

import io
from pathlib import Path

import polars as pl

from .places import replace_file
from .store import scan_parquet

# Small row groups let a task read little more of a sorted file than its own range.
_GROUP_ROWS = 32_768


def write_interim(path: Path, rows: pl.DataFrame, *, by_range: bool, notes: str = "") -> None:
    """Without `by_range` the file is quicker to write, and can only be read whole."""
    # Written through Python, so that a full disk is an OSError like any other.
    content = io.BytesIO()
    groups = _GROUP_ROWS if by_range else None
    rows.write_parquet(
        content, compression="lz4", statistics=by_range, row_group_size=groups, metadata={"notes": notes}
    )
    replace_file(path, content.getvalue())


def scan_interim(path: Path) -> pl.LazyFrame:
    return scan_parquet([str(path)])


def notes_of(path: Path) -> str:
    return pl.read_parquet_metadata(str(path))["notes"]
