"""From the harmonised rows of some encounters to the versions of their events.

Nothing here depends on how the rows were batched, only on what they say and on the order of their files.
"""

from datetime import timedelta

import polars as pl

from .coma import coma_totals
from .misdated import event_reason, with_strays_rejected
from .placement import place_events
from .reasons import first_reason
from .retractions import with_retractions
from .succession import sort_key, with_succession
from .zones import instant, time_note

# The versions that were never replaced or withdrawn. Labels rest on these.
STANDS = pl.col("superseded_time").is_null() & (pl.col("status") != "retracted")


def resolve_events(
    rows: pl.DataFrame, encounters: pl.DataFrame, retractions: pl.DataFrame, max_stay: timedelta, *, shifted: bool
) -> pl.DataFrame:
    """All the rows of some encounters, each with its `fate`. Those accepted have the columns of `events`.

    The rows come with their file's `order` and `seen_time`, and whether it is `admitted`.
    """
    if "named" in rows:
        rows = with_retractions(place_events(rows, encounters), retractions)
    stays = encounters.select("encounter_id", "timezone", "admit_time", "discharge_time")
    rows = _in_utc(rows.join(stays, on="encounter_id", how="left"))
    misdated = pl.when("admitted").then(event_reason(max_stay, shifted=shifted))
    rows = rows.with_columns(pl.col("reason").fill_null(misdated), censored=pl.col("bound").is_not_null())
    fate = first_reason(
        (pl.col("reason").is_not_null(), "rejected"),
        (~pl.col("admitted"), "held"),
        (pl.col("admit_time").is_null(), "waiting"),
    )
    rows = (rows if shifted else with_strays_rejected(rows)).with_columns(fate=fate)
    sound = rows["fate"].is_null()
    versions = with_succession(rows.filter(sound))
    return pl.concat([versions, *coma_totals(versions), rows.filter(~sound)], how="diagonal")


def originals(rows: pl.DataFrame) -> pl.DataFrame:
    """Resolved rows without those that were made from others, so each row of a file once."""
    return rows.filter(pl.col("copy").ne_missing(True)) if "copy" in rows else rows


def in_stored_order(events: pl.DataFrame) -> pl.DataFrame:
    """The order of `events` in its files, which lets the bins be made in one pass."""
    series = sort_key(events["encounter_id"]) * 2**16 + events["concept"].to_physical()
    keys = events.select("time", "known_time", "value", series=series)
    return events[keys.select(pl.arg_sort_by("series", "time", "known_time", "value", nulls_last=True)).to_series()]


def _in_utc(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.with_columns(
        instant(rows, "time"),
        instant(rows, "time", end_of_day=True).alias("known_time"),
        instant(rows, "recorded_time", end_of_day=True),
        instant(rows, "end_time", end_of_day=True),
        time_note(rows, "time"),
    )
    return rows.with_columns(
        known_time=pl.max_horizontal("known_time", "recorded_time"),
        # Feeds write a zero or the like for an end that they do not know.
        end_time=pl.when(pl.col("end_time") >= pl.col("time")).then("end_time"),
    )
