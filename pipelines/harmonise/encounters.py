"""Harmonising rows of encounters, and deciding between the versions of each."""

from datetime import timedelta

import polars as pl

from ...schemas.concepts import name_key
from ...schemas.mapping import Mapping
from ..sources.delimited import LINE
from .numbers import read_numbers
from .reasons import first_reason, row_faults
from .times import read_times
from .zones import instant

TIMES = ("admit_time", "discharge_time", "icu_admit_time", "icu_discharge_time", "recorded_time")
FIELDS = ("patient_id", "hospital", "admission_id", "age", "sex", "race", "unit", "died", *TIMES)
TWO_PATIENTS = "encounter or admission is listed under two patients"

_UNKNOWN = ["unknown", "u", "unk", "not recorded", "declined", "none"]
_SEXES = (
    dict.fromkeys(["f", "female", "woman"], "female")
    | dict.fromkeys(["m", "male", "man"], "male")
    | dict.fromkeys(["o", "x", "other", "nonbinary", "non-binary", "intersex"], "other")
)
_DIED = dict.fromkeys(["1", "1.0", "true", "t", "yes", "y", "died", "dead", "expired"], True) | dict.fromkeys(
    ["0", "0.0", "false", "f", "no", "n", "alive", "survived"], False
)


def harmonise_encounters(log: pl.DataFrame, mapping: Mapping, *, supplement: bool = False) -> pl.DataFrame:
    rows = read_times(log, TIMES, mapping).hstack(read_numbers(log["age"], mapping.decimal))
    sex, died = (pl.col(name).str.to_lowercase().replace(_UNKNOWN, [None]) for name in ("sex", "died"))
    # Ages over 89 are hidden by law as "> 89" or "90+"; either means 90 or more.
    strictly = pl.col("age").str.contains(r"(?i)^(?:[<>][^=]|over|under|above|below|\w+ than)")
    age = pl.col("number") + pl.when(strictly).then(pl.when(pl.col("bound") == ">").then(1).otherwise(-1)).otherwise(0)
    in_years = pl.col("suffix").str.contains(r"(?i)^(?:\+|y|yrs?|years?(?: old)?)$").fill_null(True)
    reason = first_reason(
        *row_faults(TIMES),
        *(
            []
            if supplement
            else [(pl.col(name).is_null(), f"{name} is missing") for name in ("patient_id", "admit_time")]
        ),
        (pl.col("fault").is_not_null() | ~in_years | ~age.is_between(0, 125), "age is not 0 to 125 years"),
        (~sex.is_in(list(_SEXES)), "sex is not understood: translate it under [values.sex] in the mapping"),
        (~died.is_in(list(_DIED)), "died is not understood: translate it under [values.died] in the mapping"),
    )
    rows = rows.with_columns(
        reason=reason,
        age=age,
        sex=sex.replace_strict(_SEXES, default=None, return_dtype=pl.String),
        died=died.replace_strict(_DIED, default=None, return_dtype=pl.Boolean),
    )
    return rows.select(
        pl.col("encounter_id").fill_null(""),
        pl.col(LINE).alias("line"),
        *FIELDS,
        *(f"{name}_clock" for name in TIMES),
        "reason",
        supplement=pl.lit(supplement),
    )


def resolve_encounters(
    rows: pl.DataFrame, site: str, mapping: Mapping, max_stay: timedelta
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """One row for each encounter, and all the rows again with their `fate` and `reason`.

    `rows` are a whole site's, with their `file`, `file_id` and whether it is `admitted`. Their order does not matter.
    """
    rows = _in_utc(rows, site, mapping).sort("file", "file_id", "line").with_row_index("index")
    rows = rows.with_columns(pl.col("reason").fill_null(_impossible_stay(max_stay)))
    sound = pl.col("admitted") & pl.col("reason").is_null()
    merged = _merged(_leading_versions(rows.filter(sound)))
    encounters = merged.filter(pl.col("conflict").is_null()).with_columns(
        pl.col("hospital").fill_null(site), pl.col("admission_id").fill_null(pl.col("encounter_id")), site=pl.lit(site)
    )
    verdicts = merged.select("encounter_id", "conflict", chosen="index")
    rows = rows.join(verdicts, on="encounter_id", how="left")
    rows = rows.with_columns(pl.col("reason").fill_null(pl.when("admitted").then("conflict")))
    fate = first_reason(
        (pl.col("reason").is_not_null(), "rejected"),
        (~pl.col("admitted"), "held"),
        (pl.col("chosen").is_null(), "waiting"),
        ((pl.col("index") == pl.col("chosen")) | pl.col("supplement"), "accepted"),
    )
    return encounters, rows.with_columns(fate=fate.fill_null("duplicates"))


def _in_utc(rows: pl.DataFrame, site: str, mapping: Mapping) -> pl.DataFrame:
    zones = {name_key(hospital): zone for hospital, zone in mapping.timezones.items()}
    named = pl.when(pl.col("admitted") & pl.col("reason").is_null()).then("hospital").max().over("encounter_id")
    hospitals = rows.select(pl.coalesce("hospital", named, pl.lit(site))).to_series()
    by_hospital = {hospital: zones.get(name_key(hospital), mapping.timezone) for hospital in hospitals.unique()}
    rows = rows.with_columns(timezone=hospitals.replace_strict(by_hospital, return_dtype=pl.String))
    return rows.with_columns(instant(rows, name, end_of_day="admit" not in name) for name in TIMES)


def _impossible_stay(max_stay: timedelta) -> pl.Expr:
    times = [name for name in TIMES if name != "recorded_time"]
    return first_reason(
        (pl.col("discharge_time") < pl.col("admit_time"), "discharge is before admission"),
        (pl.col("icu_discharge_time") < pl.col("icu_admit_time"), "ICU discharge is before ICU admission"),
        (pl.max_horizontal(times) - pl.min_horizontal(times) > max_stay, f"stay is over {max_stay.days} days long"),
    )


def _leading_versions(rows: pl.DataFrame) -> pl.DataFrame:
    """The latest recorded versions, and of those the ones with the latest discharge, and any supplements."""

    def latest(name: str) -> pl.Expr:
        top = pl.when(~pl.col("supplement")).then(name).max().over("encounter_id")
        return pl.col("supplement") | pl.col(name).eq_missing(top)

    # A later discharge says nothing about whose stay it is, so patients are counted before that tie-break.
    rows = rows.filter(latest("recorded_time"))
    rows = rows.with_columns(two_patients=_differ("patient_id").over("encounter_id"))
    return rows.filter(latest("discharge_time")).filter(latest("icu_discharge_time"))


def _differ(name: str) -> pl.Expr:
    return (pl.col(name).min() != pl.col(name).max()).fill_null(False)


def _merged(rows: pl.DataFrame) -> pl.DataFrame:
    """Filled over empty, field by field, with the `conflict` that remains."""
    main = ~pl.col("supplement")
    merged = rows.group_by("encounter_id").agg(
        pl.col(FIELDS).max(),
        pl.col("index", "file", "file_id").filter(main).first(),
        pl.col("timezone").filter(main).max(),
        pl.col("two_patients").any(),
        differ=pl.any_horizontal(_differ(name) for name in FIELDS if name != "recorded_time"),
    )
    shared_admission = pl.col("admission_id").is_not_null() & _differ("patient_id").over("admission_id")
    conflict = first_reason(
        (pl.col("two_patients") | shared_admission, TWO_PATIENTS),
        (pl.col("differ"), "versions of the encounter conflict: send one with a later recorded_time"),
    )
    return merged.filter(pl.col("index").is_not_null()).with_columns(conflict=conflict)
