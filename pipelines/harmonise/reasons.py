"""Reasons for rejecting a row. They are fixed phrases, so they may be counted and shown without patient data."""

from collections.abc import Sequence
from datetime import timedelta

import polars as pl

from .times import UNREADABLE

TWO_PATIENTS = "encounter or admission is listed under two patients"
CONFLICT = "versions of the encounter conflict: send it again, once, in a later file"
DROPPED_ZEROS = "patient_id has lost its leading zeros, as in a spreadsheet: export the ids as text"
ROUNDED_ID = "id is rounded to a form like 1.23457E+11, as in a spreadsheet: export the ids as text"
NO_ZONE = "hospital has no time zone: add it under [timezones] in the mapping"
FUTURE = "time is in the future: check the site's time zone, or set `shifted_dates` if its dates are made up"
MISTYPED_YEAR = "stay seems to be in a mistyped year: if it is right, use `lungcast release` on its file"
AFTER_DISCHARGE = "time is over 14 days after discharge"
BEFORE_ADMISSION = "vital sign is dated most of a year before admission"
STRAY = "time stands alone, weeks after all others of an open stay"
# Rows that are newly rejected for these reasons are a problem of the run, since someone at the site must mend them.
REPORTED = (
    *(TWO_PATIENTS, CONFLICT, DROPPED_ZEROS, ROUNDED_ID, NO_ZONE),
    *(FUTURE, MISTYPED_YEAR, AFTER_DISCHARGE, BEFORE_ADMISSION, STRAY),
)

SOUND = pl.col("admitted") & pl.col("reason").is_null()

Fault = tuple[pl.Expr, str | pl.Expr]


def first_reason(*faults: Fault) -> pl.Expr:
    """The reason of the first condition that holds, else null."""
    reason = pl.lit(None, pl.String)
    for condition, words in reversed(faults):
        reason = pl.when(condition).then(pl.lit(words) if isinstance(words, str) else words).otherwise(reason)
    return reason


def row_faults(times: Sequence[str]) -> list[Fault]:
    """What can be wrong with a row of any kind."""
    return [
        (pl.col("ragged"), "row has more fields than the header"),
        (pl.col("encounter_id").is_null(), "encounter_id is missing"),
        *((pl.col(f"{name}_clock") == UNREADABLE, f"{name} cannot be read") for name in times),
    ]


def impossible_stay(max_stay: timedelta) -> pl.Expr:
    times = ("admit_time", "discharge_time", "icu_admit_time", "icu_discharge_time")
    return first_reason(
        (pl.col("discharge_time") < pl.col("admit_time"), "discharge is before admission"),
        (pl.col("icu_discharge_time") < pl.col("icu_admit_time"), "ICU discharge is before ICU admission"),
        (pl.max_horizontal(times) - pl.min_horizontal(times) > max_stay, f"stay is over {max_stay.days} days long"),
    )
