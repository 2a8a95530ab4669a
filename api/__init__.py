"""Reading a lake from Python. Nothing here can change it, and nothing starts Spark or Prefect."""

import os
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ..jobs.lake.store import Lake, Snapshot
from ..jobs.query import plain_errors, query, snapshot_as_of
from ..schemas.errors import LungcastError
from ..schemas.tables import TABLES

__all__ = ["LungcastError", "Reader", "open_lake"]


def open_lake(location: str | Path | None = None, *, as_of: str | None = None) -> "Reader":
    """Open a folder or URL; by default $LUNGCAST_LAKE, else ./lake. `as_of` is a run's id, or an ISO date or time."""
    lake = Lake.at(location or os.environ.get("LUNGCAST_LAKE", "lake"))
    with plain_errors(lake):
        return Reader(snapshot_as_of(lake, as_of))


@dataclass(frozen=True, repr=False)
class Reader:
    """The lake as it was when it was opened, so that all answers agree with each other."""

    _snapshot: Snapshot

    def __repr__(self) -> str:
        return f"<Lungcast lake at {self._snapshot.lake.root}>"

    def sql(self, text: str, *parameters: object) -> pl.DataFrame:
        """Run one query on the tables and views. Each ? in it stands for one of the parameters."""
        with plain_errors(self._snapshot.lake):
            return query(self._snapshot, text, parameters).pl()

    def table(self, name: str) -> pl.LazyFrame:
        """A table, of which only the rows and columns that you `collect` are read."""
        if name not in TABLES:
            raise LungcastError(f"There is no table {name!r}. Choose from: {', '.join(sorted(TABLES))}.")
        with plain_errors(self._snapshot.lake):
            return self._snapshot.scan(TABLES[name])
