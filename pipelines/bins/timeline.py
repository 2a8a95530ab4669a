"""The measurements of some encounters as flat arrays, which both kinds of bin are made from."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from ...schemas.concepts import MEASUREMENTS
from ...schemas.contract import TIME
from .deaths import ended_by_death

NEVER = 2**62
MINUTE = 60_000_000

# Hours are counted over the ICU stay, or over the admission where there is none.
STAY_START = pl.coalesce("icu_admit_time", "admit_time")
STAY_END = pl.coalesce(pl.when(pl.col("icu_admit_time").is_not_null()).then("icu_discharge_time"), "discharge_time")

# Bins are made and written this many at a time, which bounds memory whatever the length of the stays.
_BATCH_ROWS = 60_000


@dataclass(frozen=True)
class Timeline:
    """Versions with a value, in stored order. Times are microseconds, and `stay` is a row of `encounters`."""

    encounters: pl.DataFrame
    stay: np.ndarray
    concept: np.ndarray
    time: np.ndarray
    known: np.ndarray
    superseded: np.ndarray
    value: np.ndarray

    @classmethod
    def of(cls, encounters: pl.DataFrame, events: pl.DataFrame) -> "Timeline":
        """`events` must be in stored order, and belong to these encounters."""
        encounters = ended_by_death(encounters, events).sort("encounter_id")
        columns = events.select(
            pl.col("encounter_id").cast(pl.Enum(encounters["encounter_id"])).to_physical().cast(pl.Int64),
            pl.col("concept").cast(pl.String).cast(pl.Enum(MEASUREMENTS), strict=False).to_physical().cast(pl.Int64),
            pl.col("time", "known_time").to_physical(),
            pl.col("superseded_time").to_physical().fill_null(NEVER),
            "value",
        ).drop_nulls()
        return cls(encounters, *(column.to_numpy(writable=True) for column in columns))

    def instants(self, time: pl.Expr) -> np.ndarray:
        return self.encounters.select(time.cast(TIME).to_physical()).to_series().to_numpy(writable=True)

    def bin_counts(
        self, start: np.ndarray, end: pl.Expr, width: int, complete_through: datetime | None, max_stay: timedelta
    ) -> np.ndarray:
        """A finished stay has every bin that it reaches into, and an open one every bin that is complete."""
        so_far = pl.lit(complete_through or datetime(1000, 1, 1, tzinfo=UTC), TIME)
        open_end = self.instants(pl.min_horizontal(so_far, pl.col("admit_time") + max_stay))
        closed_end = self.instants(end.fill_null(pl.col("admit_time")))
        is_open = self.encounters.select(end.is_null()).to_series().to_numpy()
        return np.where(is_open, (open_end - start) // width, -((start - closed_end) // width)).clip(min=0)

    def batches(self, counts: np.ndarray) -> Iterator[tuple[slice, slice]]:
        """Runs of encounters with a bounded number of bins between them, and the versions of each run."""
        cuts = np.flatnonzero(np.diff((np.cumsum(counts) - counts) // _BATCH_ROWS, prepend=-1, append=-2))
        edges = np.searchsorted(self.stay, cuts)
        for i in range(len(cuts) - 1):
            yield slice(cuts[i], cuts[i + 1]), slice(edges[i], edges[i + 1])

    def keys(self, stay: np.ndarray, name: str, number: np.ndarray, end: np.ndarray) -> list[pl.Series]:
        ids = self.encounters.select("site", "encounter_id", "shard")[stay]
        return [
            ids["site"],
            ids["encounter_id"],
            pl.Series(name, number),
            pl.Series("end_time", end).cast(TIME),
            ids["shard"],
        ]


def numbered(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For counts 2, 1: the owners 0, 0, 1 and the numbers 0, 1, 0."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
