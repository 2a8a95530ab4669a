"""`lungcast train surgery`: the table study on the lake's cardiac operations, published in one commit."""

from dataclasses import replace
from functools import partial

import polars as pl

from ...pipelines.evaluation.cohort import apply_exclusions
from ...pipelines.evaluation.subgroups import HOSPITAL_NAME
from ...pipelines.study.cohort import ROW, Cohort, with_folds
from ...pipelines.study.study import run_study
from ...pipelines.surgery.cohort import EXCLUSIONS, assign_sides
from ...pipelines.surgery.inputs import CANDIDATES, ORGAN_SCORES, PAPER_FEATURES, RISK_SCORES
from ...pipelines.surgery.labels import TASK
from ...schemas.errors import LungcastError
from ...schemas.settings import Settings
from ...schemas.tables.clinical import EVENTS
from ...schemas.tables.evaluation import COHORT_FLOW
from ...schemas.tables.models import ENCOUNTER_SPLITS
from .. import progress
from ..lake.change import Change
from ..lake.run import Run
from ..models.registry import Release, next_version, register
from ..models.scoring import score_all
from ..models.shards import Shard, labelled_shards
from ..models.tasks import Request
from ..spark import run_tasks
from ..study.publishing import stage_findings
from .scoring import SurgeryScorer
from .stays import read_shard, read_stays

_CASE = [*ROW, "hospital", "patient_id", "time", "target", "label", "split", "fold"]


def train(run: Run, request: Request) -> None:
    snapshot, settings = run.lake.snapshot(), run.settings
    stays, shards = read_stays(snapshot, settings.surgery.target), labelled_shards(snapshot, EVENTS)
    cohort, flow = _cohort(run, settings, request, stays, shards)
    done = run_study(cohort.where(pl.col("split").is_not_null()), settings, partial(run_tasks, run))

    labelling = {"labels": settings.surgery.labels.model_dump()}
    models = [replace(model, settings=model.settings | labelling) for model in done.models]
    release, change = Release(TASK, next_version(snapshot, TASK), models, done.winner), Change(run)
    splits = cohort.cases.select(*ROW, "split")
    scorer = SurgeryScorer.of(run, snapshot, release, stays, splits)
    predictions = score_all(run, change, release, scorer, shards)
    crossed = done.validation.select(*ROW, "model", "split", "time", "target", "score")
    judged = scorer.judged(run, pl.concat([predictions, crossed], how="diagonal"))
    with progress.step("Publishing"), run.lake.lock(f"score-{TASK}"):
        stage_findings(run, change, release, [*done.findings, *judged, (COHORT_FLOW, flow), (ENCOUNTER_SPLITS, splits)])
        sides = cohort.cases.drop_nulls("split").group_by("split").agg(HOSPITAL_NAME.unique().sort())
        register(run, change, release, [(model, dict(sides.iter_rows())) for model in models], snapshot)
        change.commit()


def _cohort(
    run: Run, settings: Settings, request: Request, stays: pl.DataFrame, shards: list[Shard]
) -> tuple[Cohort, pl.DataFrame]:
    operated = stays.drop_nulls("time")
    work = [(own, shard.bins) for shard in shards if (own := shard.own(operated)).height]
    if not work:
        raise LungcastError(
            "Not enough data: no encounter has a cardiac operation with a known end. Send each as a `procedure` with "
            "its `end_time`, under a name that `operations` in [surgery.labels] matches."
        )
    read = run_tasks(run, "Reading the operations", partial(read_shard, settings.surgery.labels, settings.study), work)
    described, inputs = (pl.concat(frames) for frames in zip(*read, strict=True))
    everyone = pl.concat([described.with_row_index("place"), stays.filter(pl.col("time").is_null())], how="diagonal")
    cases, flow = apply_exclusions(everyone, EXCLUSIONS)
    if cases.is_empty():
        reasons = "; ".join(f"{count}, {reason}" for reason, count in flow.select("reason", "excluded").rows() if count)
        raise LungcastError(f"Not enough data: every encounter is excluded ({reasons}). Load more.")
    cases = assign_sides(cases.sort(ROW), settings, request.train, request.validate, request.test)
    scores = [*ORGAN_SCORES, *RISK_SCORES, *settings.study.points]
    cohort = Cohort(
        with_folds(cases, settings.study, settings.evaluation).select(_CASE),
        inputs[cases["place"]],
        CANDIDATES,
        scores,
        computed=scores,
        feature_sets={"paper": PAPER_FEATURES},
        trusted=frozenset(CANDIDATES),
    )
    return cohort, flow
