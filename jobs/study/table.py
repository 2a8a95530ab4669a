"""`lungcast study`: from a researcher's table to registered models and every table of results, in one commit."""

from functools import partial

import polars as pl

from ...pipelines.study.judging import judge
from ...pipelines.study.storage import score_rows
from ...pipelines.study.study import run_study
from ...pipelines.study.table import TableRequest, table_cohort
from ...schemas.tables.evaluation import COHORT_FLOW
from ...schemas.tables.models import PREDICTIONS
from .. import progress
from ..lake.change import Change
from ..lake.run import Run
from ..models.registry import Release, next_version, register
from ..models.scoring import MODE
from ..spark import run_tasks
from .publishing import stage_findings


def study_table(run: Run, request: TableRequest) -> None:
    cohort, flow = table_cohort(request, run.settings, run.start_time)
    study = run_study(cohort, run.settings, partial(run_tasks, run))
    with progress.step("Evaluating"):
        held = cohort.where(pl.col("split") != "train")
        scored = [study.validation, *(score_rows(model, held.cases, held.inputs) for model in study.models)]
        scored = pl.concat(scored, how="diagonal")
        judged = judge(scored, study.models, study.winner, run.settings.evaluation)
    with progress.step("Publishing"), run.lake.lock(f"train-{request.task}"):
        snapshot, change = run.lake.snapshot(), Change(run)
        release = Release(request.task, next_version(snapshot, request.task), study.models, study.winner)
        predictions = scored.with_columns(mode=pl.lit(MODE), shard=0)
        stage_findings(
            run, change, release, [*study.findings, *judged, (COHORT_FLOW, flow), (PREDICTIONS, predictions)]
        )
        sites = dict(cohort.cases.group_by("split").agg(pl.col("site").unique()).iter_rows())
        register(run, change, release, [(model, sites) for model in study.models], snapshot)
        change.commit()
