"""What an encounter takes from its patient: who they are after any merges, their age, and their death."""

from datetime import timedelta

import polars as pl

from ..sources.identifiers import PATIENT
from .demographics import age_at

# The column of `encounters` that lists the ids that were merged into its patient's, with this between them.
FORMER_IDS, BETWEEN_IDS = "former_patient_ids", "\n"

_DAY = timedelta(days=1)
_ADMITTED, _DISCHARGED, _DEATH = pl.col("admit_time"), pl.col("discharge_time"), pl.col("death_time")
# The latest moment at which the death may have happened.
_DEAD_BY = pl.when("death_timed").then(_DEATH).otherwise(_DEATH + _DAY)
_BEGUN = (_ADMITTED < _DEAD_BY) | (_ADMITTED == _DEATH)
_WELL_BEFORE_DISCHARGE = _DISCHARGED - _DEAD_BY > _DAY


def under_survivors(things: pl.DataFrame) -> pl.DataFrame:
    """The patients, admissions and stays, each with the `patient_id` that survives all merges, and its FORMER_IDS."""
    merges = things.drop_nulls(["patient_id", "merged_into"]).sort("recorded_time", "patient_id", "merged_into")
    survivors = _survivors(merges.select("patient_id", "merged_into").rows())
    pairs = pl.DataFrame(sorted(survivors.items()), {"former": pl.String, "patient_id": pl.String}, orient="row")
    former = pairs.group_by("patient_id").agg(pl.col("former").str.join(BETWEEN_IDS).alias(FORMER_IDS))
    things = things.with_columns(pl.col("patient_id").replace(survivors))
    return things.join(former, on="patient_id", how="left", maintain_order="left")


def _survivors(merges: list[tuple[str, str]]) -> dict[str, str]:
    """The end of each merged id's chain. Of merges that would make a circle, the earliest gives way."""
    onward: dict[str, str] = {}

    def last(patient: str) -> str:
        while patient in onward:
            patient = onward[patient]
        return patient

    for merged, survivor in reversed(merges):
        if last(merged) != last(survivor):
            onward[last(merged)] = last(survivor)
    return {patient: last(patient) for patient in onward}


def with_patients(encounters: pl.DataFrame, patients: pl.DataFrame, max_stay: timedelta) -> pl.DataFrame:
    """The encounters with their age, sex and outcome, and ended by any death. Both frames are `under_survivors`."""
    rows = encounters.join(_records(patients), on="patient_id", how="left", suffix="_of_patient", maintain_order="left")
    rows = rows.with_columns(
        *(pl.coalesce(name, f"{name}_of_patient") for name in ("sex", "race", "birth_time", "death_time")),
        death_timed=pl.when(_DEATH.is_null()).then("death_timed_of_patient").otherwise("death_timed"),
    )
    # A death that is years into an open stay shows only that the discharge never came.
    reach = _DISCHARGED.fill_null(_ADMITTED + max_stay)
    # A bare date of discharge has become the midnight that ends it, which is not yet the next day.
    reached = (reach > _DEATH) | ((reach == _DEATH) & pl.col("discharge_dated").ne_missing(True))
    rows = rows.with_columns(pl.col("age").fill_null(age_at(_ADMITTED, pl.col("birth_time"))), during=_BEGUN & reached)
    rows = _with_outcomes(rows) if rows["death_time"].count() else rows
    return _ended_by_death(rows.with_columns(pl.col("died").fill_null(_survived()))).select(encounters.columns)


def _records(patients: pl.DataFrame) -> pl.DataFrame:
    """One row for each patient. The surviving record comes first, and those merged into it fill its gaps."""
    is_former = pl.col("encounter_id") != PATIENT + pl.col("patient_id")
    deaths = _DEATH.is_not_null()
    return (
        patients.sort(is_former, "encounter_id")
        .group_by("patient_id")
        .agg(
            pl.col("sex", "race", "birth_time", "death_time").drop_nulls().first(),
            pl.col("death_timed").filter(deaths).first(),
            pl.col("died", "deaths_listed", "outcome_unknown").max(),
        )
    )


def _with_outcomes(rows: pl.DataFrame) -> pl.DataFrame:
    """Decide `died` where the death has a date. What the feed states stands, unless it is over a day from that."""
    during, is_open = pl.col("during").fill_null(False), _DISCHARGED.is_null()
    # Of the admissions that a day of death falls in, it belongs to the one that went on longest, then the last begun.
    rows = rows.with_columns(until=pl.when(during).then(pl.min_horizontal(_DISCHARGED, _DEAD_BY)))
    rows = rows.with_columns(longest=pl.col("until") == pl.col("until").max().over("patient_id"))
    last = pl.col("longest") & (pl.when("longest").then(_ADMITTED).max().over("patient_id") == _ADMITTED)
    encloses = during & (_WELL_BEFORE_DISCHARGE | (pl.col("death_timed") & ~is_open))
    fatal = (last | encloses).fill_null(False)
    return rows.with_columns(
        died=pl.when(fatal & (is_open | _WELL_BEFORE_DISCHARGE))
        .then(True)
        .when(_DEATH - _DISCHARGED > _DAY)
        .then(False)
        .when(pl.col("died").is_not_null())
        .then("died")
        .when(fatal | (~is_open & _BEGUN))
        .then(fatal)
    )


def _survived() -> pl.Expr:
    """False for a finished stay of a patient who has no date of death, where that shows that they left alive."""
    dead = pl.col("died_of_patient")
    alive = dead.eq_missing(False) | (pl.col("deaths_listed_of_patient") & dead.is_null())
    unknown = pl.col("outcome_unknown", "outcome_unknown_of_patient").is_not_null()
    # A death without a date may have been in the last admission, or long after it.
    came_back = dead & (_ADMITTED.max().over("patient_id") > _DISCHARGED)
    left = (alive & ~pl.any_horizontal(unknown)) | came_back
    return pl.when(_DISCHARGED.is_not_null(), _DEATH.is_null(), left).then(False)


def _ended_by_death(rows: pl.DataFrame) -> pl.DataFrame:
    # A day of death may be that of another time zone, so it does not move a discharge by mere hours.
    surer = pl.col("death_timed") | _DISCHARGED.is_null() | _WELL_BEFORE_DISCHARGE
    end = pl.when(pl.col("during") | (pl.col("died") & _BEGUN), surer).then(_DEAD_BY)
    icu_start, icu_end = pl.col("icu_admit_time"), pl.col("icu_discharge_time")
    in_icu = icu_start.is_not_null() & (icu_end.fill_null(_DISCHARGED) >= end).fill_null(end.is_not_null())
    return rows.with_columns(
        discharge_time=pl.min_horizontal(_DISCHARGED, end),
        icu_discharge_time=pl.when(in_icu).then(pl.max_horizontal(icu_start, end)).otherwise(icu_end),
    )
