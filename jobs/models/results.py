"""Collecting a release's rows for the small tables of results."""

from functools import partial

import polars as pl

from ...schemas.contract import Table
from ..lake.change import Change
from .registry import Release


class Results:
    """They go into a change together, because it takes only one update of each table."""

    def __init__(self, release: Release, run_id: str) -> None:
        self._release, self._run_id = release, run_id
        self._parts: dict[str, tuple[Table, list[pl.DataFrame]]] = {}

    def add(self, table: Table, rows: pl.DataFrame, **names: str | int) -> None:
        """`names` are further columns that are the same in all rows, such as `model`."""
        stamped = table.conform(self._release.stamp(rows, self._run_id, **names))
        self._parts.setdefault(table.name, (table, []))[1].append(stamped)

    def stage(self, change: Change) -> None:
        for table, parts in self._parts.values():
            change.update(table, partial(self._merged, table, parts))

    def _merged(self, table: Table, parts: list[pl.DataFrame], earlier: pl.DataFrame) -> pl.DataFrame:
        """The rows take the place of those of the release's models, or of its task if the key names no model."""
        release = self._release
        stale = pl.col("task") == release.task
        if "model" in table.key:
            stale &= (pl.col("version") == release.version) & pl.col("model").is_in([m.name for m in release.models])
        return pl.concat([earlier.filter(~stale), *parts])
