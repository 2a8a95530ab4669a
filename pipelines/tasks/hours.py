"""Some stays hour by hour, and what was known at the end of each hour."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property

import numpy as np
import polars as pl
from numba import njit

from ...schemas.settings.tasks import TaskFile
from ...schemas.tasks.inputs import HOURLY, STATISTICS
from ..bins.deaths import ended_by_death
from ..bins.timeline import MINUTE, NEVER
from ..ventilation import episodes
from .events import STANDS_UNDATED, USABLE, matching
from .labels import stays_of

_HOUR = 60 * MINUTE


@dataclass(frozen=True)
class Hours:
    """`bins` holds every hour of the `stays`, in order. `events` holds their dated versions, replaced or not.

    The `undated` diagnoses are for exclusions alone.
    """

    stays: pl.DataFrame
    bins: pl.DataFrame
    events: pl.DataFrame
    undated: pl.DataFrame

    @classmethod
    def of(cls, task: TaskFile, encounters: pl.DataFrame, bins: pl.LazyFrame, events: pl.LazyFrame) -> "Hours":
        stays = stays_of(encounters, task)
        theirs = pl.col("encounter_id").is_in(stays["encounter_id"].implode())
        due = pl.col("hour") < (task.times.last_hour or NEVER)
        hours = bins.filter(theirs, due).cast({pl.Float64: pl.Float32}).sort("encounter_id", "hour").collect()
        own = events.filter(theirs).collect()
        return cls(stays_of(ended_by_death(stays, own), task), hours, own.filter(USABLE), own.filter(STANDS_UNDATED))

    def with_earlier(self, diagnoses: pl.DataFrame) -> "Hours":
        """With those that earlier encounters carry over. That is for inputs: they are not events of these stays."""
        return replace(self, events=pl.concat([self.events, diagnoses], how="diagonal")) if diagnoses.height else self

    def without(self, concepts: Sequence[str]) -> "Hours":
        """As if these had never been measured."""
        blank = [name + suffix for name in concepts for suffix in HOURLY if name + suffix in self.bins]
        bins = self.bins.with_columns(pl.lit(None, pl.Float32).alias(name) for name in blank)
        return replace(self, bins=bins, events=self.events.filter(~pl.col("concept").is_in(list(concepts))))

    @cached_property
    def spans(self) -> pl.DataFrame:
        """The stays that have bins, with the number of their `first` row and their `count`."""
        rows = self.bins.select("encounter_id").with_row_index()
        counted = rows.group_by("encounter_id").agg(first=pl.col("index").min(), count=pl.len())
        return self.stays.join(counted.cast({pl.UInt32: pl.Int64}), on="encounter_id", how="inner")

    def moments(self, task: TaskFile) -> pl.DataFrame:
        """Who gets a score and when: encounter_id, time, hour and `bin`, which is a row of `bins`."""
        rows = self.bins.select("encounter_id", time="end_time", hour=pl.col("hour") + 1).with_row_index("bin")
        rows = rows.join(self.stays.select("encounter_id", "end"), on="encounter_id", maintain_order="left")
        since = pl.col("hour") - task.times.first_hour
        due = (since >= 0) & (since % task.times.every_hours == 0) & pl.col("time").le(pl.col("end")).fill_null(True)
        if task.label.kind == "ventilation":
            due &= pl.Series(~self.ventilated())
        elif task.label.ends_predictions and task.label.event:
            due &= pl.Series(self.known(matching(self.events, task.label.event)) == 0)
        return rows.filter(due).drop("end")

    def rows(self, moments: pl.DataFrame) -> np.ndarray:
        """The rows of `bins` that end at these moments, which have an encounter_id and an hour."""
        spans = moments.select("encounter_id", "hour").join(self.spans, "encounter_id", "left", maintain_order="left")
        return (spans["first"] + spans["hour"] - 1).to_numpy()

    def ventilated(self, memory: timedelta | None = None) -> np.ndarray:
        """Whether invasive ventilation was known of, ever or within `memory`."""
        named = episodes.records(self.events)
        masked = self.known(named.filter(episodes.PRESSURE_SUPPORT)) > 0
        charted = self.known(episodes.settings_charted(self.events), memory) > 0
        return (self.known(named.filter(episodes.INVASIVE), memory) > 0) | (charted & ~masked)

    def known(
        self, versions: pl.DataFrame, memory: timedelta | None = None, value: pl.Expr | float = 1.0, add: bool = False
    ) -> np.ndarray:
        """For each hour, the highest `value` among the versions that stood as it ended, or their sum, or else 0.

        With `memory`, a version is forgotten that long after it ended.
        """

        def row(time: pl.Expr) -> pl.Expr:
            after = (time.to_physical().fill_null(NEVER) - pl.col("start").to_physical()) // _HOUR
            return pl.col("first") + after.clip(0, pl.col("count"))

        stops = pl.col("superseded_time")
        if memory is not None:
            stops = pl.min_horizontal(stops, pl.max_horizontal("time", "end_time") + memory)
        spans = self.spans.select("encounter_id", "start", "first", "count")
        places = versions.with_columns(amount=value).join(spans, on="encounter_id", how="inner")
        places = places.select(begin=row(pl.col("known_time")), stop=row(stops), amount=pl.col("amount").cast(float))
        found = np.zeros(self.bins.height)
        begin, stop, amount = (column.to_numpy(writable=True) for column in places.drop_nulls())
        _spread(found, begin, stop, amount, add)
        return found

    def news(self, name: str) -> np.ndarray:
        """Whether each hour brought a value for a later hour than the bins had before."""
        age = pl.col(f"{name}_hours_since")
        newer = (pl.col("hour") == 0) | (age <= age.shift()).fill_null(True)
        return self.bins.select(newer & pl.col(name).is_not_null()).to_series().to_numpy()

    def history(self, name: str, rows: np.ndarray, window: int) -> dict[str, np.ndarray]:
        """Statistics of the new values in the last `window` hours, at these rows."""
        places = np.flatnonzero(self.news(name))
        values = self.bins[name].to_numpy()[places].astype(np.float64)
        earliest = rows - np.minimum(self.bins["hour"].to_numpy()[rows], window - 1)
        found = _summarise(places, values, np.searchsorted(places, earliest), np.searchsorted(places, rows, "right"))
        return dict(zip(STATISTICS, found, strict=True))


@njit(cache=True)
def _spread(found: np.ndarray, begin: np.ndarray, stop: np.ndarray, amount: np.ndarray, add: bool) -> None:
    for version in range(len(begin)):
        for row in range(begin[version], stop[version]):
            found[row] = found[row] + amount[version] if add else max(found[row], amount[version])


@njit(cache=True)
def _summarise(places: np.ndarray, values: np.ndarray, begin: np.ndarray, stop: np.ndarray) -> np.ndarray:
    found = np.full((7, len(begin)), np.nan, np.float32)
    for row in range(len(begin)):
        first, count = begin[row], stop[row] - begin[row]
        found[4, row] = count
        if not count:
            continue
        low, high, mean, middle = np.inf, -np.inf, 0.0, 0.0
        for i in range(first, first + count):
            low, high = min(low, values[i]), max(high, values[i])
            mean, middle = mean + values[i], middle + (places[i] - places[first])
        mean, middle = mean / count, middle / count
        found[0, row], found[1, row], found[2, row] = low, high, mean
        if count > 1:
            spread = together = span = 0.0
            for i in range(first, first + count):
                x, y = places[i] - places[first] - middle, values[i] - mean
                spread, together, span = spread + y * y, together + x * y, span + x * x
            found[3, row], found[6, row] = np.sqrt(spread / (count - 1)), together / span
            found[5, row] = values[first + count - 1] - values[first]
    return found
