"""Harmonising rows of encounters, each on its own: ids, times, age, sex and outcome, or the reason for rejecting it."""

from datetime import time

import polars as pl

from ...schemas.mapping import Mapping
from ...schemas.sources import EncounterSource, RetractionSource
from ..sources.delimited import LINE
from ..sources.identifiers import PATIENT
from .demographics import UNKNOWN, read_ages, read_outcomes, read_sexes, says_nothing
from .reasons import first_reason, row_faults
from .retractions import RETRACTIONS
from .times import DATE, LOCAL, UNREADABLE, read_times

# A stay can do without these, so one that cannot be read does not reject its row.
_LIFE = ("birth_time", "death_time")
STARTS = ("admit_time", "icu_admit_time", *_LIFE)
TIMES = (*STARTS, "discharge_time", "icu_discharge_time", "recorded_time")
_GIVEN = ("patient_id", "merged_into", "hospital", "admission_id", "age", "sex", "race", "unit", "died", *TIMES)
# What else decides an outcome: the death has a time of day, the discharge has none, the site lists its patients'
# deaths, and the row's outcome is neither dead nor alive.
# Each goes with the field that it qualifies.
QUALIFIERS = {
    "death_timed": "death_time",
    "discharge_dated": "discharge_time",
    "deaths_listed": "death_time",
    "outcome_unknown": "died",
}
FIELDS = (*_GIVEN, *QUALIFIERS)

_OF_PATIENT = PATIENT + pl.col("patient_id")
# For each level: a row's own id, and what it is filed under if it has none.
_IDS = {
    "encounter": (pl.col("encounter_id"), None),
    "patient": (_OF_PATIENT, None),
    "merge": (_OF_PATIENT, None),
    "admission": (pl.col("admission_id"), _OF_PATIENT),
    "icu": (pl.col("encounter_id"), pl.coalesce("admission_id", _OF_PATIENT)),
    "elsewhere": (pl.lit(None, pl.String), pl.coalesce("admission_id", _OF_PATIENT)),
    "retraction": (pl.lit(RETRACTIONS), None),
}


def harmonise_encounters(
    log: pl.DataFrame, mapping: Mapping, source: EncounterSource | RetractionSource
) -> pl.DataFrame:
    """Retractions are among these rows because they too are few, and concern the whole site.

    A field that is not understood, and that a stay can do without, is null. The row's `unread` names such fields.
    """
    level, supplement = (
        (source.level, source.supplement) if isinstance(source, EncounterSource) else ("retraction", False)
    )
    log = log.with_columns(pl.lit(None, pl.String).alias(name) for name in (*_GIVEN, "event_id") if name not in log)
    own, owner = _IDS[level]
    log = log.with_columns(named="encounter_id", anonymous=own.is_null(), encounter_id=pl.coalesce(own, owner))
    rows = _with_precision(read_times(log, TIMES, mapping), log["death_time"])
    rows = _with_demographics(rows, mapping, level)
    needed = [name for name in source.required if name not in ("encounter_id", "age", "sex")]
    reason = first_reason(
        *row_faults([name for name in TIMES if name not in _LIFE]),
        *((pl.col(name).is_null(), f"{name} is missing") for name in needed),
    )
    return rows.with_columns(reason=reason).select(
        pl.col("encounter_id").fill_null(""),
        pl.col(LINE).alias("line"),
        *FIELDS,
        *(f"{name}_clock" for name in TIMES),
        *("reason", "unread", "named", "event_id", "anonymous"),
        level=pl.lit(level),
        supplement=pl.lit(supplement),
    )


def _with_precision(rows: pl.DataFrame, written: pl.Series) -> pl.DataFrame:
    """Registers give the day of a death, which tables of timestamps then write as its first or last moment."""
    death, clock = pl.col("death_time"), pl.col("death_time_clock")
    last_moment = (clock == LOCAL) & (death.dt.time() >= time(23, 59, 59))
    midnight = pl.lit(written.cast(pl.String)).str.contains(r"[T ]00:00:00") | (death.dt.time() == time(0))
    return rows.with_columns(
        death_time=pl.when(last_moment).then(death.dt.truncate("1d")).otherwise(death),
        death_timed=pl.when(clock < DATE, ~midnight, ~last_moment).then(True),
        discharge_dated=pl.col("discharge_time_clock") == DATE,
    )


def _with_demographics(rows: pl.DataFrame, mapping: Mapping, level: str) -> pl.DataFrame:
    age, sex, outcome = read_ages(rows["age"], mapping.decimal), read_sexes(rows["sex"]), read_outcomes(rows["died"])
    unread = {
        "age": rows["age"].is_not_null() & age.is_null() & ~says_nothing(rows["age"]),
        "sex": rows["sex"].is_not_null() & sex.is_null(),
        "died": rows["died"].is_not_null() & outcome.is_null(),
        **{name: rows[f"{name}_clock"].eq_missing(UNREADABLE) for name in _LIFE},
    }
    names = pl.concat_str(
        (pl.when(lost).then(pl.lit(n)) for n, lost in unread.items()), separator=" ", ignore_nulls=True
    )
    listed = any(source.level == "patient" and "death_time" in source.columns for source in mapping.encounters)
    return rows.with_columns(
        age=age,
        sex=sex.replace(UNKNOWN, None),
        died=outcome.replace_strict({"dead": True, "alive": False}, default=None, return_dtype=pl.Boolean),
        deaths_listed=pl.lit((listed and level == "patient") or None, pl.Boolean),
        outcome_unknown=pl.when(outcome.eq_missing(UNKNOWN) | unread["died"] | unread["death_time"]).then(True),
        unread=names.replace("", None),
    )
