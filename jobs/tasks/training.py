"""`lungcast train` for a task that a file defines: from the lake's stays to models and results, in one commit."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from ...pipelines.evaluation.cohort import apply_exclusions, cohort_statistics
from ...pipelines.evaluation.subgroups import HOSPITAL_NAME
from ...pipelines.tasks.cohort import ENCOUNTER, LEARNT_FROM, reasons
from ...pipelines.tasks.judging import by_fold, with_fold_thresholds
from ...pipelines.tasks.models import task_of
from ...pipelines.tasks.release import best_of, scored, settle, with_ensemble_abstaining
from ...pipelines.training.model import Model
from ...pipelines.ventilation.explaining import relevance_sums
from ...schemas.settings.tasks import TaskFile
from ...schemas.tables.alerts import INPUT_CHECKS, TOP_INPUTS
from ...schemas.tables.clinical import BINS_HOURLY
from ...schemas.tables.evaluation import COHORT_FLOW, COHORT_STATISTICS, METRICS
from ...schemas.tables.models import ENCOUNTER_SPLITS, TRAINING_CURVES
from .. import progress
from ..lake.change import Change
from ..lake.run import Run
from ..models.registry import Release, next_version, register
from ..models.results import Results
from ..models.scoring import score_all
from ..models.shards import labelled_shards
from ..models.tasks import Request
from .cohort import check_inputs, read_cohort, split_cohort
from .fitting import fit_models, materialise, score_held_out
from .parts import Part, over_own, parts_of
from .scoring import Tables, TaskScorer, judge

_EXPLAINED_ROWS = 5000


def train(name: str, run: Run, request: Request) -> None:
    snapshot, task, settings = run.lake.snapshot(), run.settings.tasks[name], run.settings.evaluation
    by_shard = parts_of(snapshot, name)
    parts = list(by_shard.values())
    rows, splits = split_cohort(run, task, read_cohort(run, task, parts), request)
    learning = rows.filter(LEARNT_FROM, pl.col("side").is_in(["train", "validation"]))
    checks = check_inputs(run, task, parts, learning)
    leaks = checks.filter("left_out")["input"].to_list()

    folds = rows.select(pl.col("fold").max().fill_null(0) + 1).item()
    taught, fitter = materialise(run, name, task, leaks, parts, learning)
    models, curves = fit_models(run, task, leaks, fitter, taught, folds)
    held_out = learning.drop_nulls("fold").with_columns(
        split=pl.when(pl.col("excluded").is_null()).then(pl.lit("validation"))
    )
    odds, unsure = score_held_out(run, models, parts, held_out)
    with progress.step("Calibrating"):
        models, odds = settle(models, held_out, odds, unsure, settings)
    release = Release(name, next_version(snapshot, name), models, best_of(models, held_out, odds, settings))

    crossed: Tables = []
    if folds > 1:
        unsure = with_ensemble_abstaining(models, unsure)
        scores = {m.name: scored(m, held_out, odds[m.name], unsure.get(m.name)) for m in models}
        crossed = _cross_validated(run, task, release, scores, request.full)
    scorer, change = TaskScorer(snapshot, release, by_shard, splits, crossed), Change(run)
    results = Results(release, run.run_id)
    scorer.report(run, results, score_all(run, change, release, scorer, labelled_shards(snapshot, BINS_HOURLY)))
    _add_top_inputs(run, change, release, parts, rows)

    with progress.step("Publishing"), run.lake.lock(f"score-{name}"):
        for model, curve in curves.items():
            points = pl.DataFrame(curve, infer_schema_length=None)
            change.append(TRAINING_CURVES, release.stamp(points, run.run_id, model=model))
        change.append(INPUT_CHECKS, release.stamp(checks, run.run_id))
        change.append(ENCOUNTER_SPLITS, release.stamp(splits, run.run_id))
        _add_cohort(results, task, rows)
        results.stage(change)
        sides = rows.drop_nulls("side").unique(ENCOUNTER).group_by("side").agg(HOSPITAL_NAME.unique().sort())
        register(run, change, release, [(model, dict(sides.sort("side").iter_rows())) for model in models], snapshot)
        change.commit()
    fitter.tensors.remove()


def _cross_validated(run: Run, task: TaskFile, release: Release, scores: dict[str, pl.DataFrame], full: bool) -> Tables:
    """Results of the split `validation`: over all folds together, and with `full` for each of them."""
    settings = run.settings.evaluation
    scores = {name: with_fold_thresholds(task, rows, settings).drop_nulls("split") for name, rows in scores.items()}
    found = judge(run, "Cross-validating", release, scores)
    for model in release.models if full else []:
        for rows in by_fold(model, task, scores[model.name], settings):
            found.append((METRICS, rows.with_columns(model=pl.lit(model.name))))
    return found


def _add_cohort(results: Results, task: TaskFile, rows: pl.DataFrame) -> None:
    cohort, flow = apply_exclusions(rows, {reason: pl.col("excluded") == reason for reason in reasons(task)})
    results.add(COHORT_FLOW, flow)
    stays = cohort.group_by(ENCOUNTER).agg(
        pl.col("age", "sex", "race").first(), pl.col("label").max(), split=pl.col("side").first(), predictions=pl.len()
    )
    labels = stays.with_columns(target=pl.lit(task.label.target))
    statistics = cohort_statistics(stays, labels, ["age", "sex", "race", "predictions"])
    results.add(COHORT_STATISTICS, statistics)


def _add_top_inputs(run: Run, change: Change, release: Release, parts: Sequence[Part], rows: pl.DataFrame) -> None:
    for model in (model for model in release.models if model.settings.get("model", {}).get("reasons")):
        moments = rows.drop_nulls("time").select(*ENCOUNTER, "shard", "hour")
        sample = moments.filter(pl.int_range(pl.len()).shuffle(0).over("site") < _EXPLAINED_ROWS)
        sums = pl.concat(over_own(run, "Explaining", partial(_relevance, model), parts, sample))
        means = sums.group_by("site", "input").agg(pl.all().sum()).sort("site", "input")
        means = means.with_columns(
            relevance=pl.col("size") / pl.col("n"), direction=pl.col("signs") / pl.col("present")
        )
        ranked = means.fill_nan(None).with_columns(
            rank=pl.col("relevance").rank("ordinal", descending=True).over("site")
        )
        change.append(TOP_INPUTS, release.stamp(ranked, run.run_id, model=model.name))


def _relevance(model: Model, part: Part, moments: pl.DataFrame) -> pl.DataFrame:
    rows = part.inputs(task_of(model), model.settings["leaks"], moments)
    return relevance_sums(model, rows.read_by(model)).with_columns(site=pl.lit(part.site))
