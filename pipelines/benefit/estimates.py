"""The rows of `benefit_estimates`."""

from collections.abc import Iterator

import polars as pl
import polars.selectors as cs

from ...schemas.contract import TIME
from ...schemas.settings.evaluation import EvaluationSettings
from ...schemas.tables.evaluation import BENEFIT_ESTIMATES, NOT_ENOUGH_DATA
from ..evaluation.cohort import distribution
from ..evaluation.results import result_rows
from ..evaluation.subgroups import HOSPITAL_NAME
from .landmark import adjusted
from .mortality import Counts, Row, early_vs_late, pooled, wilson, with_interval
from .severity import ADMISSION, landmark_time

NO_DIAGNOSIS_TIMES = "no diagnosis times"

_ALGOTIME, _DIAGNOSED, _DIED = pl.col("algotime"), pl.col("diagnosis_time"), pl.col("died")


def estimate_benefit(encounters: pl.DataFrame, settings: EvaluationSettings) -> pl.DataFrame:
    """Rows of `benefit_estimates`, without `task`, `model`, `version` and `run_id`.

    `encounters` has one row per encounter: site, hospital, encounter_id, patient_id, admission_id, admit_time,
    discharge_time, died, algotime, `ards` (the label, null if undecided), `diagnosis_time` (null if undated), `flagged`
    (whether the score at algotime reached the threshold; null unless the encounter was held out from the model and its
    threshold) and the columns that `with_severity` adds.
    """
    admissions = _admissions(encounters, settings)
    cases, others = admissions.filter("ards"), admissions.filter(~pl.col("ards"))
    dated = cases.drop_nulls("diagnosis_time")
    rows = [
        *_paper_comparison(admissions, settings),
        *_landmark(cases, settings),
        *_flags(admissions, settings),
        _row("mortality_with_ards", _share(cases["died"], settings, settings.min_deaths)),
        _row("mortality_without_ards", _share(others["died"], settings, settings.min_deaths)),
        _row("hours_to_algotime", _hours(cases, "admit_time", "algotime", settings)),
        _row("hours_to_diagnosis", _if_dated(cases, _hours(dated, "admit_time", "diagnosis_time", settings))),
    ]
    return result_rows(BENEFIT_ESTIMATES, rows)


def _admissions(encounters: pl.DataFrame, settings: EvaluationSettings) -> pl.DataFrame:
    """One row per admission, so that a death counts once. Its prediction is that of its first algotime."""
    rows = encounters.with_columns(
        pl.col("ards", "died", "flagged").cast(pl.Boolean),
        pl.col("algotime", "diagnosis_time", "discharge_time").cast(TIME),
        landmark=landmark_time(settings),
        subgroup="hospital=" + HOSPITAL_NAME,
    )
    discharged = pl.col("discharge_time")
    admissions = (
        rows.sort("algotime", "encounter_id", nulls_last=True)
        .group_by(ADMISSION)
        .agg(
            pl.col("subgroup", "algotime", "flagged", "landmark").first(),
            pl.col("admit_time", "diagnosis_time").min(),
            pl.col("ards").any(ignore_nulls=False),
            _DIED.max(),
            pl.when(discharged.null_count() == 0).then(discharged.max()),
            cs.starts_with("severity_").drop_nulls().first(),
        )
    )
    return admissions.sort(ADMISSION)


def _row(analysis: str, columns: Row, subgroup: str = "all") -> Row:
    return {"analysis": analysis, "subgroup": subgroup} | columns


def _if_dated(cases: pl.DataFrame, columns: Row) -> Row:
    """`columns` with a note of the undated cases that they leave out, or nothing but a note if all are undated."""
    undated = cases["diagnosis_time"].null_count()
    if undated == 0:
        return columns
    if undated == cases.height:
        return {"n": 0, "note": f"{NO_DIAGNOSIS_TIMES} for the {undated} cases"}
    notes = [columns.get("note"), f"{undated} of {cases.height} cases are undated and left out"]
    return columns | {"note": "; ".join(filter(None, notes))}


def _paper_comparison(admissions: pl.DataFrame, settings: EvaluationSettings) -> Iterator[Row]:
    def counts(cases: pl.DataFrame) -> Counts:
        return Counts.of(cases.with_columns(early=_DIAGNOSED < _ALGOTIME).drop_nulls(["early", "died"]))

    cases = admissions.filter("ards")
    hospitals = {name: cases.filter(subgroup=name) for name in admissions["subgroup"].unique().sort()}
    yield _row("early_vs_late", _if_dated(cases, early_vs_late(counts(cases), settings)))
    for name, own in hospitals.items():
        yield _row("early_vs_late", _if_dated(own, early_vs_late(counts(own), settings)), name)
    yield _row("early_vs_late_pooled", _if_dated(cases, pooled([counts(own) for own in hospitals.values()], settings)))


def _landmark(cases: pl.DataFrame, settings: EvaluationSettings) -> Iterator[Row]:
    landmark = pl.col("landmark")
    present = cases.filter(pl.col("discharge_time") > landmark)
    present = present.with_columns(early=landmark > _DIAGNOSED).drop_nulls(["early", "died"])
    yield _row("landmark_crude", _if_dated(cases, early_vs_late(Counts.of(present), settings)))
    yield _row("landmark_adjusted", _if_dated(cases, adjusted(present, settings)))


def _flags(admissions: pl.DataFrame, settings: EvaluationSettings) -> Iterator[Row]:
    scored = admissions.drop_nulls("flagged")
    cases = scored.filter("ards")
    late = cases.filter(_DIAGNOSED >= _ALGOTIME)
    yield _row("late_flagged", _if_dated(cases, _share(late["flagged"], settings)))
    yield _row("hours_ahead", _if_dated(cases, _hours(late.filter("flagged"), "algotime", "diagnosis_time", settings)))
    # A model that flags everyone flags every late case too, so the cost stands beside the gain.
    yield _row("non_cases_flagged", _share(scored.filter(~pl.col("ards"))["flagged"], settings))


def _share(happened: pl.Series, settings: EvaluationSettings, fewest: int = 0) -> Row:
    events, n = int(happened.sum()), happened.count()
    if n < settings.min_events or events < fewest:
        return {"n": n, "events": events, "note": NOT_ENOUGH_DATA}
    return {"n": n, "events": events} | with_interval("share", *wilson(events, n, settings.confidence))


def _hours(admissions: pl.DataFrame, start: str, end: str, settings: EvaluationSettings) -> Row:
    hours = admissions.select(hours=(pl.col(end) - pl.col(start)) / pl.duration(hours=1)).drop_nulls()
    if hours.height < settings.min_events:
        return {"n": hours.height, "note": NOT_ENOUGH_DATA}
    return {"n": hours.height} | hours.select(distribution(pl.col("hours"), "hours_")).row(0, named=True)
