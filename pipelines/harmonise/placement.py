"""Placing events that name only an admission, or only a patient, in encounters.

Such rows are *filed* under their patient, or else under the id that they name. All the ids of one patient share a
shard and go stale together, so a shard's task can place the rows afresh whenever the patient's encounters change.
"""

from datetime import timedelta

import polars as pl

from ...schemas.codes import has_code
from ...schemas.tasks.inputs import COMORBIDITIES
from ..sources.identifiers import PATIENT
from .patients import BETWEEN_IDS, FORMER_IDS
from .zones import instant

# How long before an admission a patient's events, such as the emergency room's, still belong to it.
_BEFORE_ADMISSION = timedelta(hours=24)
# A stay ends with the death, but its diagnoses may be stamped with the discharge that is entered afterwards.
_AFTER_DEATH = timedelta(hours=24)
_MOMENT = ["patient_id", "at", "chronic"]


def patients_of_ids(encounters: pl.DataFrame) -> pl.DataFrame:
    """Every id that the rows of these encounters may be filed under, as `encounter_id`, with its `patient_id`."""
    ids = (pl.col("encounter_id"), pl.col("admission_id"), PATIENT + pl.col("patient_id"))
    pairs = [encounters.select(encounter_id=id_, patient_id="patient_id") for id_ in ids]
    if FORMER_IDS in encounters:
        merged = encounters.drop_nulls(FORMER_IDS).select("patient_id", pl.col(FORMER_IDS).str.split(BETWEEN_IDS))
        pairs.append(
            merged.explode(FORMER_IDS).select(encounter_id=PATIENT + pl.col(FORMER_IDS), patient_id="patient_id")
        )
    return pl.concat(pairs).unique("encounter_id", keep="first", maintain_order=True)


def admission_at(moments: pl.DataFrame, encounters: pl.DataFrame) -> pl.Series:
    """For each `patient_id` and time `at`, the latest begun admission that is in progress, else one about to begin."""
    found = _admissions_at(moments.with_columns(chronic=False), encounters).filter(~pl.col("encloses"))
    return moments.join(found, on=["patient_id", "at"], how="left", maintain_order="left")["admission_id"]


def _admissions_at(moments: pl.DataFrame, encounters: pl.DataFrame) -> pl.DataFrame:
    """The admission of each distinct moment, and any other that `encloses` it, as a stay does a procedure's visit.

    What is `chronic` goes to the next admission, however far off that is.
    """
    admissions = encounters.group_by("patient_id", "admission_id").agg(
        pl.col("died").any(),
        start=pl.col("admit_time").min(),
        end=pl.when(~pl.col("discharge_time").has_nulls()).then(pl.col("discharge_time").max()),
    )
    at, start, end = pl.col("at"), pl.col("start"), pl.col("end")
    pairs = moments.select(_MOMENT).unique().drop_nulls().join(admissions, on="patient_id")
    in_progress = (start <= at) & (at <= end).fill_null(True)
    # An open admission that another has followed may only lack its discharge.
    overtaken = end.is_null() & (start < pl.when(start <= at).then(start).max().over(_MOMENT))
    coming = (start > at) & ((start - at <= _BEFORE_ADMISSION) | pl.col("chronic"))
    just_died = (start <= at) & pl.col("died") & (at - end <= _AFTER_DEATH)
    standing = pl.when(in_progress, ~overtaken).then(0).when(coming).then(1).when(in_progress | just_died).then(2)
    pairs = pairs.with_columns(standing=standing).drop_nulls("standing")
    pairs = pairs.sort("standing", (at - start).abs(), "admission_id", descending=[False, False, True])
    pairs = pairs.with_columns(encloses=~pl.struct(_MOMENT).is_first_distinct(), inner_end=end.first().over(_MOMENT))
    around = in_progress & (end.is_null() | (end >= pl.col("inner_end")))
    return pairs.filter(~pl.col("encloses") | around).select(*_MOMENT, "admission_id", "encloses")


def place_events(rows: pl.DataFrame, encounters: pl.DataFrame) -> pl.DataFrame:
    """The rows under their encounters, each with the id that it is `filed` under. One without a place keeps that id.

    A row that belongs to several stays comes again for each later one, as a `copy`.
    """
    rows = rows.with_columns(filed="encounter_id")
    claims = _claims(rows, encounters)
    direct = claims.join(
        encounters, left_on=["patient_id", "named"], right_on=["patient_id", "encounter_id"], how="semi"
    )
    loose = claims.join(direct, on="row", how="anti")
    admissions = encounters.select("patient_id", named="admission_id", admission_id="admission_id").unique()
    loose = loose.join(admissions, on=["patient_id", "named"], how="left")
    timed = loose.filter(pl.col("admission_id").is_null()).drop("admission_id")
    timed = timed.join(_admissions_at(timed, encounters).drop("encloses"), on=_MOMENT)
    shared = pl.concat([loose.drop_nulls("admission_id"), timed]).join(
        _windows(encounters), on=["patient_id", "admission_id"]
    )
    outside = (pl.col("at") < pl.col("opens")) | (pl.col("at") >= pl.col("closes"))
    shared = shared.filter(pl.col("undated") | ~outside.fill_null(False)).sort("row", "order")
    places = pl.concat([direct.select("row", encounter_id="named"), shared.select("row", "encounter_id")])
    places = claims.select("row").join(places, on="row", how="left", maintain_order="left_right")
    placed = rows[places["row"]].with_columns(
        encounter_id=pl.coalesce(places["encounter_id"], "filed"), copy=~places["row"].is_first_distinct()
    )
    return placed.with_columns(pl.when(~pl.col("undated")).then(name).alias(name) for name in ("time", "time_clock"))


def _claims(rows: pl.DataFrame, encounters: pl.DataFrame) -> pl.DataFrame:
    """What each `row` says of its place: its `patient_id`, the id that it has `named`, and its time `at`."""
    zones = encounters.group_by("patient_id").agg(pl.col("timezone").min())
    owners = patients_of_ids(encounters).join(zones, on="patient_id")
    clocks = ("time", "time_clock", "recorded_time")
    claims = rows.select("encounter_id", "named", "concept", "event_id", "undated", *clocks, chronic=_chronic(rows))
    claims = claims.with_row_index("row")
    claims = claims.join(owners, on="encounter_id", how="left", maintain_order="left")
    claims = claims.with_columns(at=instant(claims, "time"))
    # A correction may change the time, and must still find the version that it replaces.
    event = ["patient_id", "named", "concept", "event_id"]
    versions = claims.drop_nulls(["patient_id", "event_id"]).filter(pl.struct(event).is_duplicated()).drop_nulls("at")
    first = versions.sort("recorded_time", "at").unique(event, keep="first").select(*event, first="at")
    claims = claims.join(first, on=event, how="left", nulls_equal=True, maintain_order="left")
    return claims.select("row", "patient_id", "named", "undated", "chronic", at=pl.coalesce("first", "at"))


def _chronic(rows: pl.DataFrame) -> pl.Series:
    """Whether each row is the dated diagnosis of a comorbidity. An old acute one would pass for the stay's outcome."""
    dated = (rows["concept"] == "diagnosis").fill_null(False) & ~rows["undated"]
    code = pl.col("text").str.replace_all(".", "", literal=True)
    listed = [(pl.col("unit") == system) & code.str.contains(_comorbidities(system)) for system in ("icd9", "icd10")]
    codes = rows.select("unit", "text").filter(dated).select(pl.any_horizontal(*listed, has_code("heart_failure")))
    return dated.scatter(dated.arg_true(), codes.to_series().fill_null(False))


def _comorbidities(system: str) -> str:
    return f"^(?:{'|'.join(prefix for systems in COMORBIDITIES.values() for prefix in systems[system])})"


def _windows(encounters: pl.DataFrame) -> pl.DataFrame:
    """The part of its admission that each stay sees: from the end of the stay before to the start of the next.

    The days on the ward between two stays belong to both. Were they moved to the second once it began, the first one's
    bins would change, and their emptiness would foretell the readmission.
    """
    start = pl.coalesce("icu_admit_time", "admit_time")
    stays = encounters.sort(start, "encounter_id").with_row_index("order")
    admission = ["patient_id", "admission_id"]
    return stays.select(
        *admission,
        "encounter_id",
        "order",
        opens=pl.when(pl.int_range(pl.len()) > 0)
        .then(pl.min_horizontal(pl.col("icu_discharge_time").shift(), start))
        .over(admission),
        closes=start.shift(-1).over(admission),
    )
