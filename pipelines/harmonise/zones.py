"""From readings of a clock to UTC.

Where the clocks change, a reading may name no instant or two. Either way the later instant is taken, so that nothing
is seen before it happened.
"""

from collections.abc import Sequence
from datetime import timedelta

import polars as pl

from ...schemas.contract import TIME
from .times import DATE, LOCAL, UTC

_DAY = timedelta(days=1)


def instant(rows: pl.DataFrame, name: str, *, end_of_day: bool = False) -> pl.Expr:
    """The column in UTC, by each row's `timezone`. A bare date gives the start of its day, or the end."""
    reading, clock = pl.col(name), pl.col(f"{name}_clock")
    if end_of_day:
        reading = pl.when(clock == DATE).then(reading + _DAY).otherwise(reading)
    local = [
        pl.when((clock != UTC) & (pl.col("timezone") == zone)).then(_in_zone(reading, zone))
        for zone in _zones_needed(rows, name)
    ]
    return pl.coalesce(*local, reading.dt.replace_time_zone("UTC")).cast(TIME).alias(name)


def time_note(rows: pl.DataFrame, name: str) -> pl.Expr:
    reading, clock = pl.col(name), pl.col(f"{name}_clock")
    note = pl.when(reading.is_null()).then(pl.lit("undated")).when(clock == DATE).then(pl.lit("date_only"))
    for zone in _zones_needed(rows, name):
        unclear = reading.dt.replace_time_zone(zone, ambiguous="null", non_existent="null").is_null()
        skipped = reading.dt.replace_time_zone(zone, ambiguous="latest", non_existent="null").is_null()
        why = pl.when(skipped).then(pl.lit("clock_gap")).otherwise(pl.lit("clock_repeat"))
        note = note.when((clock == LOCAL) & (pl.col("timezone") == zone) & unclear).then(why)
    return note.alias("time_note")


def _zones_needed(rows: pl.DataFrame, name: str) -> Sequence[str]:
    zones = rows["timezone"].filter(rows[f"{name}_clock"] != UTC).drop_nulls().unique()
    return sorted(zone for zone in zones if zone != "UTC")


def _in_zone(reading: pl.Expr, zone: str) -> pl.Expr:
    def placed(time: pl.Expr) -> pl.Expr:
        return time.dt.replace_time_zone(zone, ambiguous="latest", non_existent="null").dt.convert_time_zone("UTC")

    # A reading in the spring gap comes from a clock that was not put forward, so yesterday's offset applies.
    time = placed(reading)
    return time.fill_null(placed(pl.when(time.is_null()).then(reading) - _DAY) + _DAY)
