"""Encounters and events as rows of the Medical Event Data Standard.

MEDS has one clock, and models read it as what was known. So `time` is the known time, and only the versions that stand
are written. Further columns, which the standard allows, keep what Lungcast needs to read the rows back.
"""

import hashlib

import polars as pl

from ..schemas.concepts import CONCEPTS
from .harmonise.versions import STANDS

_TIME = pl.Datetime("us")
COLUMNS = {
    "subject_id": pl.Int64,
    "time": _TIME,
    "code": pl.String,
    "numeric_value": pl.Float32,
    **dict.fromkeys(["text_value", "admission_id", "encounter_id", "concept", "unit"], pl.String),
    **dict.fromkeys(["happened_time", "end_time"], _TIME),
    **dict.fromkeys(["dose", "age"], pl.Float64),
    **dict.fromkeys(["dose_unit", "race", "hospital"], pl.String),
    "source": pl.Int32,
}
_PATIENT = ["site", "patient_id"]
_OF_ADMISSION = ["admit_time", "discharge_time", "died", "age", "race", "hospital"]


def with_subjects(encounters: pl.DataFrame) -> pl.DataFrame:
    """Add each one's `subject_id` and `split`, and the ids that it is written under: `admission` and `stay`."""
    patients = encounters.select(_PATIENT).unique()
    digests = [hashlib.sha256("\0".join(patient).encode()).digest() for patient in patients.iter_rows()]
    hashed = pl.Series([int.from_bytes(digest[:8]) >> 1 for digest in digests], dtype=pl.Int64)
    numbers = patients["patient_id"].cast(pl.Int64, strict=False)
    one_site = patients["site"].n_unique() == 1
    own = one_site and numbers.cast(pl.String).eq_missing(patients["patient_id"]).all()
    split = (hashed % 10).replace_strict({0: "held_out", 1: "tuning"}, default="train")
    encounters = encounters.join(patients.with_columns(subject_id=numbers if own else hashed, split=split), on=_PATIENT)
    # Stays that disagree about their admission, as eICU's do, are each written as an admission of their own.
    agree = (pl.struct(_OF_ADMISSION).n_unique() == 1) & pl.col("icu_admit_time").is_not_null().all()
    admission = pl.when(agree.over("site", "admission_id")).then("admission_id").otherwise("encounter_id")
    prefix = pl.lit("") if one_site else pl.col("site") + "/"
    return encounters.with_columns(admission=prefix + admission, stay=prefix + pl.col("encounter_id"))


def meds_rows(encounters: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
    """All the rows of some subjects, in the standard's order."""
    rows = pl.concat(
        [*_of_subjects(encounters), *_of_stays(encounters), _of_events(encounters, events)], how="diagonal"
    )
    rows = rows.with_columns(pl.col(pl.Datetime("us", "UTC")).dt.replace_time_zone(None))
    return rows.select(*COLUMNS).cast(pl.Schema(COLUMNS)).sort("subject_id", "time", "code", "numeric_value", "source")


def code_metadata(codes: pl.DataFrame) -> pl.DataFrame:
    """The description and parents of each distinct `code` and `concept`."""
    titles = {name: concept.title for name, concept in CONCEPTS.items()}
    loinc = {name: f"LOINC/{concept.loinc[0]}" for name, concept in CONCEPTS.items() if concept.loinc}
    parent = pl.col("concept").replace_strict(loinc, default=None, return_dtype=pl.String)
    return codes.sort("code").select(
        "code",
        description=pl.col("concept").replace_strict(titles, default=None, return_dtype=pl.String),
        parent_codes=pl.concat_list(parent).list.drop_nulls(),
    )


def _of_subjects(encounters: pl.DataFrame) -> list[pl.DataFrame]:
    """The lake holds ages, so a birth is the first day of the year that the first of them implies."""
    people = (
        encounters.sort("admit_time", "stay")
        .group_by("subject_id")
        .agg(
            pl.col("sex").drop_nulls().first(),
            year=(pl.col("admit_time").dt.year() - pl.col("age").floor()).drop_nulls().first().cast(pl.Int32),
            death=pl.col("discharge_time").filter("died").max(),
        )
    )
    born = pl.datetime("year", 1, 1, time_zone="UTC")
    return [
        people.drop_nulls("sex").select("subject_id", code="GENDER//" + pl.col("sex").str.head(1).str.to_uppercase()),
        people.drop_nulls("year").select("subject_id", time=born, code=pl.lit("MEDS_BIRTH")),
        people.drop_nulls("death").select("subject_id", time="death", code=pl.lit("MEDS_DEATH")),
    ]


def _of_stays(encounters: pl.DataFrame) -> list[pl.DataFrame]:
    def marks(rows: pl.DataFrame, time: str, code: pl.Expr, *more: str | pl.Expr) -> pl.DataFrame:
        return rows.drop_nulls(time).select("subject_id", *more, admission_id="admission", time=time, code=code)

    admissions, stay = encounters.unique("admission"), pl.col("stay").alias("encounter_id")
    outcome = pl.col("died").replace_strict({True: "DIED", False: "ALIVE"}, default="UNK")
    unit = pl.col("unit").fill_null("UNK")
    return [
        marks(admissions, "admit_time", pl.lit("HOSPITAL_ADMISSION"), "age", "race", "hospital"),
        marks(admissions, "discharge_time", "HOSPITAL_DISCHARGE//" + outcome),
        marks(encounters, "icu_admit_time", "ICU_ADMISSION//" + unit, stay),
        marks(encounters, "icu_discharge_time", "ICU_DISCHARGE//" + unit, stay),
    ]


def _of_events(encounters: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
    stays = encounters.select("site", "encounter_id", "subject_id", "admission", "stay", "admit_time", "discharge_time")
    rows = events.filter(STANDS).join(stays, on=["site", "encounter_id"])
    # A row that was placed in several stays of an admission is written once, under the admission.
    source = pl.struct("admission", "file_id", "line", "concept", "time", "text", "value")
    rows = rows.with_columns(stay=pl.when(source.is_unique()).then("stay")).filter(source.is_first_distinct())
    concept, kinds = pl.col("concept"), {name: concept.kind.upper() for name, concept in CONCEPTS.items()}
    number = pl.concat_str(concept.replace_strict(kinds), concept, "unit", separator="//")
    text = pl.concat_str(concept.str.to_uppercase(), "unit", "text", separator="//", ignore_nulls=True)
    # An undated diagnosis goes at the end of the stay, where no model sees it early.
    latest = pl.max_horizontal(pl.col("known_time").max().over("admission"), "admit_time")
    undated = pl.max_horizontal("known_time", pl.coalesce("discharge_time", latest))
    # Equal amounts at one time came from different sources, and are numbered so that they are read back as such.
    equal = pl.int_range(pl.len()).over("admission", "concept", "time", "text", "value", "dose")
    return rows.select(
        *("subject_id", "concept", "unit", "end_time", "dose", "dose_unit"),
        time=pl.when(pl.col("time").is_null()).then(undated).otherwise("known_time"),
        code=pl.when(pl.col("text").is_null()).then(number).otherwise(text),
        numeric_value="value",
        text_value=pl.coalesce("text", pl.col("bound") + pl.col("value").cast(pl.String)),
        admission_id="admission",
        encounter_id="stay",
        happened_time="time",
        source=pl.when(equal > 0).then(equal + 1),
    )
