"""Scoring a task's moments a shard at a time, with their alerts and reasons, and the results that follow."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import polars as pl

from ...pipelines.evaluation.curves import curves
from ...pipelines.evaluation.metrics import compare
from ...pipelines.tasks.alarms import with_alarms
from ...pipelines.tasks.cohort import ENCOUNTER, MOMENT
from ...pipelines.tasks.judging import measured
from ...pipelines.tasks.models import task_of
from ...pipelines.tasks.release import score
from ...pipelines.training.model import Model
from ...pipelines.ventilation.explaining import top_reasons
from ...schemas.contract import Table
from ...schemas.tables.alerts import ALERTS, RELEVANCE
from ...schemas.tables.clinical import ENCOUNTERS, LABELS
from ...schemas.tables.evaluation import COMPARISONS, CURVES, METRICS
from ...schemas.tables.models import ENCOUNTER_SPLITS, PREDICTIONS
from .. import progress
from ..lake.run import Run
from ..lake.store import Snapshot
from ..models.registry import Release
from ..models.results import Results
from ..models.shards import Shard
from .parts import PERSON, Part, parts_of

RESULTS = (METRICS, CURVES, COMPARISONS)

Tables = list[tuple[Table, pl.DataFrame]]


@dataclass(frozen=True)
class TaskScorer:
    """`crossed` holds the results of cross-validation, which no stored prediction could give again.

    `local` holds, for a site, the models to use in place of the release's, such as ones with its own threshold.
    """

    snapshot: Snapshot
    release: Release
    parts: Mapping[tuple[str, int], Part]
    splits: pl.DataFrame
    crossed: Tables
    local: Mapping[str, Sequence[Model]] = field(default_factory=dict)

    @classmethod
    def load(cls, _run: Run, snapshot: Snapshot, release: Release) -> "TaskScorer":
        splits = snapshot.read(ENCOUNTER_SPLITS, task=release.task, version=release.version)
        kept = {"version": release.version, "split": "validation"}
        tables = RESULTS if splits.filter(split="validation").is_empty() else ()
        crossed = [(table, snapshot.read(table, task=release.task).filter(**kept)) for table in tables]
        return cls(snapshot, release, parts_of(snapshot, release.task), splits, crossed)

    def predict(self, shard: Shard) -> Callable[[Release], Tables]:
        part = self.parts[shard.site, shard.number]
        sides = self.splits.filter(site=shard.site).join(part.encounters, on="encounter_id", how="semi")
        return partial(_predict, part, sides.select("encounter_id", "split"), self.local.get(shard.site))

    def report(self, run: Run, results: Results, predictions: pl.DataFrame) -> None:
        release, trained = self.release, task_of(self.release.models[0])
        if run.settings.tasks[release.task].labelling != trained.labelling:
            progress.say(f"The task's labels have changed, so its results stand until `lungcast train {release.task}`.")
            return
        labels = self.snapshot.scan(LABELS).filter(task=release.task, target=trained.label.target)
        known = (
            labels.select(*MOMENT, "onset_time", label="value")
            .drop_nulls("label")
            .join(self.splits.lazy().select(*ENCOUNTER, side="split").drop_nulls(), on=ENCOUNTER, how="inner")
            .join(self.snapshot.scan(ENCOUNTERS).select(*ENCOUNTER, *PERSON), on=ENCOUNTER, how="inner")
            .collect()
        )
        scores = {}
        for model in release.models:
            thresholds = {site: _threshold(models, model.name) for site, models in self.local.items()}
            usual = pl.lit(_threshold(release.models, model.name), pl.Float64)
            threshold = pl.col("site").replace_strict(thresholds, default=usual, return_dtype=pl.Float64)
            own = predictions.filter(model=model.name).with_columns(threshold=threshold)
            scores[model.name] = own.join(known, on=MOMENT, how="inner")
        for table, rows in [*self.crossed, *judge(run, "Evaluating", release, scores)]:
            results.add(table, rows)


def judge(run: Run, title: str, release: Release, scores: Mapping[str, pl.DataFrame]) -> Tables:
    """Each model's results. The others are compared with LightGBM or, if the task has none, with the serving model."""
    baseline = next((model.name for model in release.models if model.kind == "lightgbm"), release.serving)
    settings, task, found = run.settings.evaluation, task_of(release.models[0]), []
    with progress.step(title):
        for model in release.models:
            rows = scores[model.name]
            results = [(METRICS, part) for part in measured(model, task, rows, settings, model.name == release.serving)]
            results.append((CURVES, curves(rows, settings)))
            if model.name != baseline:
                paired = compare(rows.filter(pl.col("split") != "train"), scores[baseline], settings)
                results.append(
                    (COMPARISONS, paired.with_columns(baseline=pl.lit(baseline), baseline_version=release.version))
                )
            found += [(table, part.with_columns(model=pl.lit(model.name))) for table, part in results]
    return found


def _threshold(models: Sequence[Model], name: str) -> float | None:
    return next(model.thresholds.get(model.targets[0]) for model in models if model.name == name)


def _predict(part: Part, sides: pl.DataFrame, local: Sequence[Model] | None, release: Release) -> Tables:
    models = local or release.models
    rows, policy = part.rows(models[0]), task_of(models[0]).alarms
    if rows.frame.is_empty():
        return [(table, table.empty()) for table in (PREDICTIONS, ALERTS, RELEVANCE)]
    frame = rows.frame.join(sides, on="encounter_id", how="left", maintain_order="left")
    frame = frame.select(*MOMENT, split=pl.when(pl.col("excluded").is_null()).then("split"))
    scores = {
        name: found.with_columns(model=pl.lit(name))
        for name, found in score(models, replace(rows, frame=frame)).items()
    }
    reasons = [
        top_reasons(model, rows.read_by(model), frame.with_columns(model=pl.lit(model.name)))
        for model in models
        if model.settings.get("model", {}).get("reasons")
    ]
    return [
        (PREDICTIONS, pl.concat(scores.values())),
        (ALERTS, with_alarms(scores[release.serving], policy).filter("alarm") if policy else ALERTS.empty()),
        (RELEVANCE, pl.concat(reasons) if reasons else RELEVANCE.empty()),
    ]
