"""The cohort of one training: its rows, their sides and folds, and the screening of their inputs."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from ...pipelines.evaluation.splits import assign_splits, patient_folds
from ...pipelines.evaluation.subgroups import PATIENT
from ...pipelines.tasks.cohort import ENCOUNTER, LEARNT_FROM, MOMENT, NO_SOURCE, SHARED_PATIENT, never_predicted
from ...pipelines.tasks.inputs import input_matrix
from ...pipelines.tasks.screening import screen, screened_columns
from ...schemas.concepts import MEASUREMENTS
from ...schemas.errors import LungcastError
from ...schemas.settings.tasks import TaskFile
from .. import progress
from ..lake.run import Run
from ..models.tasks import Request
from ..spark import run_tasks
from .parts import PERSON, Part, over_own, senders

_MOST_SCREENED = 20_000


def read_cohort(run: Run, task: TaskFile, parts: Sequence[Part]) -> pl.DataFrame:
    """Every moment with its label, exclusion and patient, and one row without a time for each other encounter."""
    if not parts:
        raise LungcastError("Not enough data: the lake has no encounters. Load some with `lungcast backfill`.")
    found = run_tasks(run, "Reading the cohort", partial(_moments, task), parts)
    excluded = pl.when(pl.col("site").is_in(senders(task, parts))).then("excluded").otherwise(pl.lit(NO_SOURCE))
    return pl.concat(found).with_columns(excluded=excluded).sort(MOMENT)


def split_cohort(run: Run, task: TaskFile, rows: pl.DataFrame, request: Request) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows with `side`, and `fold` where they are held out from one of the fits; and each encounter's split.

    Unless hospitals are named for validation, the folds take the place of a validation split.
    """
    labelled = rows.filter(pl.col("label").is_not_null(), pl.col("excluded").ne_missing(NO_SOURCE))
    stays = labelled.select(*ENCOUNTER, "patient_id", "hospital").unique(maintain_order=True)
    if stays.is_empty():
        why = rows.unique(ENCOUNTER)["excluded"].mode().sort()[0]
        raise LungcastError(f"Not enough data: no encounter has the task's label. The commonest reason: {why}.")
    folds = 1 if request.validate else task.training.full_folds if request.full else task.training.folds
    settings = run.settings.evaluation.model_copy(update={"validation_share": 0} if folds > 1 else {})
    splits = assign_splits(stays, settings, request.train, request.validate, request.test)
    if folds > 1 and (train := splits.filter(split="train")).height:
        held_out = patient_folds(train, folds, settings).select(*ENCOUNTER, "fold")
    else:
        held_out = splits.filter(split="validation").select(*ENCOUNTER, fold=pl.lit(0, pl.Int64))
    rows = rows.join(
        splits.select(*ENCOUNTER, side="split", named=True), on=ENCOUNTER, how="left", maintain_order="left"
    )
    rows = rows.join(held_out, on=ENCOUNTER, how="left", maintain_order="left")
    shared = pl.when(pl.col("named") & pl.col("side").is_null()).then(pl.lit(SHARED_PATIENT))
    rows = rows.with_columns(excluded=pl.coalesce("excluded", shared)).drop("named")
    _check_enough(rows.filter(LEARNT_FROM, side="train"))
    return rows, splits.select(*ENCOUNTER, "split")


def check_inputs(run: Run, task: TaskFile, parts: Sequence[Part], rows: pl.DataFrame) -> pl.DataFrame:
    """Rows of `input_checks`, from the rows that will be learnt from."""
    columns = screened_columns(task)
    order = np.random.default_rng(task.training.seed).permutation(rows.height)
    drawn = (
        rows.select(*PATIENT, "label")
        .with_row_index()[order]
        .unique([*PATIENT, "label"], keep="first", maintain_order=True)
    )
    drawn = drawn.group_by("label").head(_MOST_SCREENED)["index"]
    rows = rows.select(*ENCOUNTER, "shard", "hour", "label", drawn=pl.int_range(pl.len()).is_in(drawn.implode()))
    samples, labels, missing, unmeasured = zip(
        *over_own(run, "Checking inputs", partial(_look, task, columns), parts, rows), strict=True
    )
    checks = pl.DataFrame(screen(np.concatenate(samples), np.concatenate(labels), columns), infer_schema_length=None)
    name, leaks = pl.col("input"), pl.col("leak").is_not_null()
    checks = checks.with_columns(
        n=rows.height,
        missing=np.sum(missing, 0) / rows.height,
        unmeasured=pl.when(name.is_in(MEASUREMENTS)).then(pl.Series(np.sum(unmeasured, 0) / rows.height)),
        left_out=(leaks & ~name.is_in(task.inputs.trusted)) | name.is_in(task.inputs.leave_out),
    )
    for row in checks.filter(leaks).iter_rows(named=True):
        kept = "It is kept, since `inputs.trusted` names it."
        gone = "It is left out, with all that derives from it; `inputs.trusted` would keep it."
        progress.say(f"{row['input']} gives the label away: {row['leak']}. {gone if row['left_out'] else kept}")
    return checks


def _check_enough(train: pl.DataFrame) -> None:
    cases, others = (train.filter(label=label).select(PATIENT).unique().height for label in (1, 0))
    if min(cases, others) < 2:
        raise LungcastError(
            f"Not enough data: the training side has {cases} patients with the label and {others} without it. "
            "Load more with `lungcast backfill`, or hold fewer hospitals out."
        )


def _moments(task: TaskFile, part: Part) -> pl.DataFrame:
    hours = part.hours(task)
    moments = part.moments(task, hours).drop("site", "shard")
    rows = pl.concat([moments, never_predicted(task, hours, part.encounters, moments)], how="diagonal")
    people = part.encounters.select(*ENCOUNTER, "shard", *PERSON)
    return rows.join(people, on="encounter_id", how="left")


def _look(task: TaskFile, columns: list[str], part: Part, rows: pl.DataFrame) -> tuple[np.ndarray, ...]:
    """The drawn rows' inputs and labels, and for each input how many rows lack a value, and a new one."""
    hours, ages = part.hours(task, rows), [f"{name}_hours_since" if name in MEASUREMENTS else name for name in columns]
    values, ages = np.hsplit(input_matrix(hours, hours.rows(rows), task.inputs, columns + ages), 2)
    drawn = rows["drawn"].to_numpy()
    return values[drawn], rows["label"].to_numpy()[drawn], np.isnan(values).sum(0), (ages != 0).sum(0)
