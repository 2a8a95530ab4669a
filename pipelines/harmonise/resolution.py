"""Deciding between the versions of each encounter."""

from datetime import timedelta

import polars as pl

from ...schemas.concepts import name_key
from ...schemas.mapping import Mapping
from .assembly import VERDICT, assemble, identified
from .encounters import FIELDS, STARTS, TIMES
from .reasons import TWO_PATIENTS, first_reason, impossible_stay
from .retractions import withdrawn
from .zones import instant

_THING = ["level", "encounter_id"]
_SOUND = pl.col("admitted") & pl.col("reason").is_null()


def without_repeats(rows: pl.DataFrame) -> pl.DataFrame:
    """Of sound rows that differ only in when they were recorded, as those of an hourly census do, the latest.

    The others could change nothing, whatever rows come later. Each retraction counts from its own time.
    """
    origin = ["recorded_time", "file", "file_id", "line"]
    rows = rows.sort(origin, descending=[True, False, False, False], nulls_last=True)
    repeatable = _SOUND & (pl.col("level") != "retraction")
    latest = rows.filter(repeatable).unique(rows.drop(*origin, "part").columns, keep="first")
    return pl.concat([latest, rows.filter(~repeatable)])


def resolve_encounters(
    rows: pl.DataFrame, site: str, mapping: Mapping, max_stay: timedelta
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """One row for each encounter, and all the rows again with their `fate` and `reason`.

    `rows` are a whole site's, with their `file`, `file_id` and whether it is `admitted`. Their order does not matter.
    """
    rows = _in_utc(rows, site, mapping).sort("file", "file_id", "line", "level", "supplement").with_row_index("index")
    rows = rows.with_columns(pl.col("reason").fill_null(impossible_stay(max_stay)))
    encounters, rows = _linked(identified(rows), max_stay) if mapping.linked else _whole(rows)
    encounters = encounters.with_columns(
        pl.col("hospital").fill_null(site), pl.col("admission_id").fill_null(pl.col("encounter_id")), site=pl.lit(site)
    )
    rows = rows.with_columns(pl.col("reason").fill_null(pl.when("admitted").then("conflict")))
    fate = first_reason(
        (pl.col("reason").is_not_null(), "rejected"),
        (~pl.col("admitted"), "held"),
        (pl.col("level") == "retraction", "accepted"),
        (pl.col("withdrawn"), "duplicates"),
        (pl.col("chosen").is_null(), "waiting"),
        ((pl.col("index") == pl.col("chosen")) | pl.col("supplement"), "accepted"),
    )
    return encounters, rows.with_columns(fate=fate.fill_null("duplicates"))


def _whole(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    merged = _merged(_leading_versions(rows.filter(_SOUND)))
    rows = rows.join(merged.select(*_THING, "conflict", chosen="index"), on=_THING, how="left")
    return merged.filter(pl.col("conflict").is_null()), rows.with_columns(withdrawn=False)


def _linked(rows: pl.DataFrame, max_stay: timedelta) -> tuple[pl.DataFrame, pl.DataFrame]:
    retraction = pl.col("level") == "retraction"
    rows = rows.with_columns(withdrawn=withdrawn(rows, rows.filter(_SOUND, retraction)))
    things = _merged(_leading_versions(rows.filter(_SOUND, ~retraction, ~pl.col("withdrawn"))))
    encounters, verdicts = assemble(things, max_stay)
    rows = rows.join(verdicts.select(VERDICT), on=_THING, how="left")
    return encounters, rows.with_columns(encounter_id=pl.coalesce("filed", "encounter_id"))


def _in_utc(rows: pl.DataFrame, site: str, mapping: Mapping) -> pl.DataFrame:
    zones = {name_key(hospital): zone for hospital, zone in mapping.timezones.items()}
    stay = pl.when(pl.col("level") == "icu").then(pl.coalesce("admission_id", "encounter_id")).otherwise("encounter_id")
    named = pl.when(_SOUND).then("hospital").max().over(stay)
    hospitals = rows.select(pl.coalesce("hospital", named, pl.lit(site))).to_series()
    by_hospital = {
        hospital: zones.get(name_key(hospital), mapping.timezone or "UTC") for hospital in hospitals.unique()
    }
    rows = rows.with_columns(timezone=hospitals.replace_strict(by_hospital, return_dtype=pl.String))
    return rows.with_columns(instant(rows, name, end_of_day=name not in STARTS) for name in TIMES)


def _leading_versions(rows: pl.DataFrame) -> pl.DataFrame:
    """The latest recorded versions, and of those the ones with the latest discharge, and any supplements."""

    def latest(name: str) -> pl.Expr:
        top = pl.when(~pl.col("supplement")).then(name).max().over(_THING)
        return pl.col("supplement") | pl.col(name).eq_missing(top)

    # A later discharge says nothing about whose stay it is, so patients are counted before that tie-break.
    rows = rows.filter(latest("recorded_time"))
    rows = rows.with_columns(two_patients=_differ("patient_id").over(_THING))
    return rows.filter(latest("discharge_time")).filter(latest("icu_discharge_time"))


def _differ(name: str) -> pl.Expr:
    return (pl.col(name).min() != pl.col(name).max()).fill_null(False)


def _merged(rows: pl.DataFrame) -> pl.DataFrame:
    """Filled over empty, field by field, with the `conflict` that remains."""
    main = ~pl.col("supplement")
    merged = rows.group_by(_THING).agg(
        pl.col(FIELDS).max(),
        pl.col("index", "file", "file_id").filter(main).first(),
        pl.col("timezone").filter(main).max(),
        pl.col("two_patients", "anonymous").any(),
        differ=pl.any_horizontal(_differ(name) for name in FIELDS if name not in ("recorded_time", "death_time")),
    )
    shared_admission = pl.col("admission_id").is_not_null() & _differ("patient_id").over("admission_id")
    conflict = first_reason(
        (pl.col("two_patients") | shared_admission, TWO_PATIENTS),
        (pl.col("differ"), "versions of the encounter conflict: send one with a later recorded_time"),
    )
    return merged.filter(pl.col("index").is_not_null()).with_columns(conflict=conflict)
