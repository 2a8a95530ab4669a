"""`lungcast study`: from a researcher's table to registered models and every table of results, in one commit."""

import polars as pl

from ...pipelines.evaluation.results import Findings
from ...pipelines.study.cohort import Cohort
from ...pipelines.study.judging import judge_model
from ...pipelines.study.storage import score_rows
from ...pipelines.study.study import Study, run_study
from ...pipelines.study.table import TableRequest, table_cohort
from ...pipelines.training.model import Model
from ...schemas.tables.evaluation import COHORT_FLOW
from ...schemas.tables.models import PREDICTIONS
from .. import progress
from ..lake.change import Change
from ..lake.run import Run
from ..load.subjects import enrol
from ..models.registry import Release, next_version, register
from ..models.remote import Kept, later, once
from ..models.results import Results, Work
from ..models.scoring import MODE
from .executors import Executors


def study_table(run: Run, request: TableRequest) -> None:
    """The file may be on this machine alone, so it is read here. From then on it is treated like the lake's rows."""
    cohort, flow = table_cohort(request, run.settings, run.start_time)
    cohort = enrol(run, request.task, cohort)
    sites = dict(cohort.cases.group_by("split").agg(pl.col("site").unique()).iter_rows())
    kept = Kept.of(run.scratch, cohort)
    study = run_study(kept, run.settings, Executors(run))
    models, winner, scored = once(run, "Scoring", _scored, kept, study)
    work: list[Work] = [(one.name, later(judge_model, scored, one, winner, run.settings.evaluation)) for one in models]
    with run.lake.lock(f"train-{request.task}"):
        snapshot, change = run.lake.snapshot(), Change(run)
        release = Release(request.task, next_version(snapshot, request.task), models, winner)
        results = Results(run, release)
        results.gather("Evaluating", [(None, later(_findings, study, scored, flow)), *work])
        with progress.step("Publishing"):
            results.stage(change)
            register(run, change, release, [(model, sites) for model in models], snapshot)
            change.commit()


def _scored(cohort: Cohort, study: Study) -> tuple[list[Model], str, pl.DataFrame]:
    held = cohort.where(pl.col("split") != "train")
    scored = [study.validation, *(score_rows(model, held.cases, held.inputs) for model in study.models)]
    return study.models, study.winner, pl.concat(scored, how="diagonal")


def _findings(study: Study, scored: pl.DataFrame, flow: pl.DataFrame) -> Findings:
    return [*study.findings, (COHORT_FLOW, flow), (PREDICTIONS, scored.with_columns(mode=pl.lit(MODE), shard=0))]
