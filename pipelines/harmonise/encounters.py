"""Harmonising rows of encounters, each on its own: ids, times, age, sex and outcome, or the reason for rejecting it."""

import polars as pl

from ...schemas.mapping import Mapping
from ...schemas.sources import EncounterSource, RetractionSource
from ..sources.delimited import LINE
from ..sources.identifiers import PATIENT
from .numbers import read_numbers
from .reasons import first_reason, row_faults
from .retractions import RETRACTIONS
from .times import read_times

STARTS = ("admit_time", "icu_admit_time", "birth_time", "death_time")
TIMES = (*STARTS, "discharge_time", "icu_discharge_time", "recorded_time")
FIELDS = ("patient_id", "hospital", "admission_id", "age", "sex", "race", "unit", "died", *TIMES)

_OF_PATIENT = PATIENT + pl.col("patient_id")
# For each level: a row's own id, and what it is filed under if it has none.
_IDS = {
    "encounter": (pl.col("encounter_id"), None),
    "patient": (_OF_PATIENT, None),
    "admission": (pl.col("admission_id"), _OF_PATIENT),
    "icu": (pl.col("encounter_id"), pl.coalesce("admission_id", _OF_PATIENT)),
    "retraction": (pl.lit(RETRACTIONS), None),
}
_UNKNOWN = ["unknown", "u", "unk", "not recorded", "declined", "none"]
_SEXES = (
    dict.fromkeys(["f", "female", "woman"], "female")
    | dict.fromkeys(["m", "male", "man"], "male")
    | dict.fromkeys(["o", "x", "other", "nonbinary", "non-binary", "intersex"], "other")
)
_DIED = dict.fromkeys(["1", "1.0", "true", "t", "yes", "y", "died", "dead", "expired"], True) | dict.fromkeys(
    ["0", "0.0", "false", "f", "no", "n", "alive", "survived"], False
)


def harmonise_encounters(
    log: pl.DataFrame, mapping: Mapping, source: EncounterSource | RetractionSource
) -> pl.DataFrame:
    """Retractions are among these rows because they too are few, and concern the whole site."""
    level, supplement = (
        (source.level, source.supplement) if isinstance(source, EncounterSource) else ("retraction", False)
    )
    log = log.with_columns(pl.lit(None, pl.String).alias(name) for name in (*FIELDS, "event_id") if name not in log)
    own, owner = _IDS[level]
    log = log.with_columns(named="encounter_id", anonymous=own.is_null(), encounter_id=pl.coalesce(own, owner))
    rows = read_times(log, TIMES, mapping).hstack(read_numbers(log["age"], mapping.decimal))
    needed = [name for name in source.required if name not in ("encounter_id", "age", "sex")]
    sex, died = (pl.col(name).str.to_lowercase().replace(_UNKNOWN, [None]) for name in ("sex", "died"))
    # Ages over 89 are hidden by law as "> 89" or "90+"; either means 90 or more.
    strictly = pl.col("age").str.contains(r"(?i)^(?:[<>][^=]|over|under|above|below|\w+ than)")
    age = pl.col("number") + pl.when(strictly).then(pl.when(pl.col("bound") == ">").then(1).otherwise(-1)).otherwise(0)
    in_years = pl.col("suffix").str.contains(r"(?i)^(?:\+|y|yrs?|years?(?: old)?)$").fill_null(True)
    reason = first_reason(
        *row_faults(TIMES),
        *((pl.col(name).is_null(), f"{name} is missing") for name in needed),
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
        *("reason", "named", "event_id", "anonymous"),
        level=pl.lit(level),
        supplement=pl.lit(supplement),
    )
