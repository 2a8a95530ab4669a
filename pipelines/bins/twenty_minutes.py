"""`bins_20min`: the latest value that became known in each 20 minutes."""

from collections.abc import Iterator
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from ...schemas.concepts import MEASUREMENTS
from .timeline import MINUTE, NEVER, Timeline, numbered

WIDTH = 20 * MINUTE

_STAY = 2**32


def bins_20min(timeline: Timeline, complete_through: datetime | None, max_stay: timedelta) -> Iterator[pl.DataFrame]:
    """Every bin until discharge has a row. After it, as for a late result, only bins with a value do."""
    origin = np.full(timeline.encounters.height, NEVER)
    np.minimum.at(origin, timeline.stay, timeline.known)
    counts = timeline.bin_counts(origin, pl.col("discharge_time"), WIDTH, complete_through, max_stay)
    for stays, versions in timeline.batches(counts):
        stay = timeline.stay[versions]
        number = (timeline.known[versions] - origin[stay]) // WIDTH
        stands = timeline.superseded[versions] >= origin[stay] + (number + 1) * WIDTH
        places = (stay * _STAY + number)[stands]
        owner, regular = numbered(counts[stays])
        late = np.unique(places[(number >= counts[stay])[stands]])
        rows = np.sort(np.concatenate([(owner + stays.start) * _STAY + regular, late]), kind="stable")
        values = np.full((len(MEASUREMENTS), len(rows)), np.nan)
        # Versions are in order of time, and the last assignment to a cell is the one that stays.
        values[timeline.concept[versions][stands], np.searchsorted(rows, places)] = timeline.value[versions][stands]
        row_stay, row_number = np.divmod(rows, _STAY)
        keys = timeline.keys(row_stay, "bin", row_number, origin[row_stay] + (row_number + 1) * WIDTH)
        yield pl.DataFrame(
            keys + [pl.Series(c, v, nan_to_null=True) for c, v in zip(MEASUREMENTS, values, strict=True)]
        )
