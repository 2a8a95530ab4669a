"""Rows that one task leaves for later ones, so that patients' rows never pass through Spark's driver."""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from .interim import write_interim
from .store import scan_parquet


@dataclass(frozen=True)
class Held:
    """A reference to rows in a run's scratch folder. The driver may pass it on and count it; only tasks read it."""

    paths: tuple[str, ...]
    height: int

    @classmethod
    def of(cls, scratch: Path, rows: pl.DataFrame) -> "Held":
        path = scratch / f"{uuid.uuid4().hex}.parquet"
        write_interim(path, rows, by_range=True)
        return cls((str(path),), rows.height)

    @classmethod
    def together(cls, parts: Iterable["Held"]) -> "Held":
        """The rows of one or more parts with the same columns, in order."""
        parts = list(parts)
        return cls(tuple(path for part in parts for path in part.paths), sum(part.height for part in parts))

    def scan(self) -> pl.LazyFrame:
        return scan_parquet(self.paths)

    def read(self) -> pl.DataFrame:
        return self.scan().collect()
