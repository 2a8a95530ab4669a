"""Following a patient through one admission, whose encounter changes its id when they enter intensive care."""

from datetime import datetime, timedelta

import polars as pl

from ..bins.deaths import DIED
from ..bins.timeline import STAY_START

# No time zone is further ahead of another than this, and no day's end further from its start.
FURTHEST_AHEAD = timedelta(hours=26)


def dead(now: datetime) -> pl.Expr:
    """Whether the patient is known to have died, in this admission or a later one. It reads all their encounters."""
    death = pl.coalesce("discharge_time", "admit_time")
    latest = pl.when(DIED, death <= now + FURTHEST_AHEAD).then(death).max().over("patient_id")
    return (latest >= pl.col("admit_time")).fill_null(False)


def under_each_id(encounters: pl.DataFrame) -> pl.DataFrame:
    """The encounters, once for each id that they may have been scored under, which is `said_of`.

    An admission is an encounter until its first ICU stay takes its place, and what was said until then keeps its id.
    """
    first = STAY_START.eq(STAY_START.min().over("patient_id", "admission_id"))
    heirs = encounters.filter(first, ~pl.col("admission_id").is_in(pl.col("encounter_id").implode()))
    return pl.concat([encounters.with_columns(said_of="encounter_id"), heirs.with_columns(said_of="admission_id")])


def last_times(said: pl.LazyFrame, stays: pl.DataFrame) -> pl.DataFrame:
    """The latest `time` among the rows on each of the stays, which are given `under_each_id`."""
    rows = said.filter(pl.col("encounter_id").is_in(stays["said_of"].implode())).select("time", said_of="encounter_id")
    theirs = rows.join(stays.lazy().select("said_of", "encounter_id"), on="said_of")
    return theirs.group_by("encounter_id").agg(pl.col("time").max()).collect()
