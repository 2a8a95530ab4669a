"""Checks on a site's latest day against the two weeks before it. They find what is absent, which no file shows."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import polars as pl

from ...schemas.concepts import MEASUREMENTS
from ..bins.deaths import STILL_IN_HOSPITAL
from .files import Measure

_DAY = timedelta(days=1)
_BASELINE = timedelta(days=14)
_LOWEST_VOLUME = 0.4
_ENOUGH_EVENTS = 200
_ENOUGH_OF_CONCEPT = 30
_ENOUGH_ENCOUNTERS = 20


@dataclass(frozen=True)
class Window:
    """The baseline runs from `start` to `split`, and the latest day from there to `end`."""

    end: datetime

    @property
    def split(self) -> datetime:
        return self.end - _DAY

    @property
    def start(self) -> datetime:
        return self.split - _BASELINE


def count_arrivals(events: pl.LazyFrame, window: Window) -> pl.DataFrame:
    known = pl.col("known_time")
    recent = known > window.split
    arrived = events.filter(known.is_between(window.start, window.end), pl.col("concept").is_in(MEASUREMENTS))
    counts = arrived.group_by("concept").agg(
        recent=recent.sum(), baseline=(~recent).sum(), encounters=pl.col("encounter_id").filter(~recent).n_unique()
    )
    return counts.collect()


def feed_measures(counts: pl.DataFrame, encounters: pl.DataFrame, window: Window) -> list[Measure]:
    """Counts are scaled by how busy the site is, so that a quiet day is no alarm."""
    counts = counts.group_by("concept").sum()
    beds, admissions = _activity(encounters, window)
    observed, expected = int(counts["recent"].sum()), int(counts["baseline"].sum()) * beds
    shortfall = 1 - observed / expected if expected >= _ENOUGH_EVENTS else 0
    # Some tests are taken on admission and others daily, so a concept is held to the lower of the two expectations.
    due = pl.col("baseline") * min(beds, admissions)
    routine = (due >= _ENOUGH_OF_CONCEPT) & (pl.col("encounters") >= _ENOUGH_ENCOUNTERS)
    vanished = sorted(counts.filter(routine & (pl.col("recent") < due / 10))["concept"])
    return [
        Measure(
            "the volume of measurements holds up",
            shortfall,
            1 - _LOWEST_VOLUME,
            f"The last day brought {observed:,} measurements, where about {expected:,.0f} were expected.",
        ),
        Measure(
            "no routine measurement has vanished",
            len(vanished),
            0,
            f"The last day brought next to no {', '.join(vanished)}.",
        ),
    ]


def _activity(encounters: pl.DataFrame, window: Window) -> tuple[float, float]:
    """The latest day's occupied bed time and its admissions, each as a share of the baseline's."""

    def bed_seconds(start: datetime, end: datetime) -> pl.Expr:
        overlap = pl.min_horizontal("discharge_time", end) - pl.max_horizontal("admit_time", start)
        return overlap.dt.total_seconds().clip(0).sum()

    def admissions(start: datetime, end: datetime) -> pl.Expr:
        return pl.col("admit_time").is_between(start, end, closed="right").sum()

    # Of a patient who died at an unknown time, it is not known which days they filled a bed.
    shares = encounters.filter(STILL_IN_HOSPITAL | pl.col("discharge_time").is_not_null()).select(
        (amount(window.split, window.end) / amount(window.start, window.split)).alias(amount.__name__)
        for amount in (bed_seconds, admissions)
    )
    beds, admitted = (share if share < float("inf") else 0.0 for share in shares.row(0))
    return beds, admitted
