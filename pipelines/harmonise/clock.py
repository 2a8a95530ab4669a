"""A site's clock, `complete_through`: the latest time that its events reach. No single row can move it far."""

from datetime import datetime, timedelta
from itertools import pairwise

import polars as pl

from .misdated import CLOCK_SKEW

REACH = ("last_known_time", "second_known_time", "third_known_time")

_MOST_LONE_TIMES = 5
_BUSY_STAYS = 5
_BUSY_HOURS = timedelta(hours=6)
_LONGEST_STEP = {True: timedelta(hours=3), False: timedelta(days=2)}


def reach(events: pl.DataFrame, by: str = "encounter_id") -> pl.DataFrame:
    """The last three times at which something became known of each id."""
    known, seen = pl.col("known_time"), pl.col("seen_time")
    # What is dated today, without a time of day, becomes known only tonight.
    times = events.filter(~known.is_between(seen + CLOCK_SKEW, seen + timedelta(days=2))).select(by, known)
    latest = times.group_by(encounter_id=by).agg(known.unique().top_k(len(REACH)).sort(descending=True))
    return latest.select("encounter_id", *(known.list.get(n, null_on_oob=True).alias(c) for n, c in enumerate(REACH)))


def complete_through(index: pl.LazyFrame) -> datetime | None:
    """The latest time that another comes soon before, given each encounter's `reach`.

    Soon is within three hours where several stays are being charted, and else within two days.
    """
    stays = index.group_by("encounter_id").agg(pl.col(REACH).max()).drop_nulls(REACH[0])
    stays = stays.top_k(_BUSY_STAYS + _MOST_LONE_TIMES, by=REACH[0]).collect(engine="streaming")
    times = pl.concat(stays[name] for name in REACH).drop_nulls().sort(descending=True).to_list()
    for time, before in pairwise(times[: _MOST_LONE_TIMES + 1]):
        busy = (stays[REACH[0]] >= before - _BUSY_HOURS).sum() >= _BUSY_STAYS
        if time - before <= _LONGEST_STEP[busy]:
            return time
    return next(iter(times), None)
