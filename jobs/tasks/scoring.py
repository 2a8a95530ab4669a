"""Scoring a task's moments a shard at a time, with their alerts and reasons, and the results that follow."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from ...pipelines.evaluation.curves import curves
from ...pipelines.evaluation.metrics import compare
from ...pipelines.evaluation.subgroups import PATIENT
from ...pipelines.tasks.alarms import with_alarms
from ...pipelines.tasks.cohort import ENCOUNTER, MOMENT
from ...pipelines.tasks.judging import measured
from ...pipelines.tasks.models import task_of
from ...pipelines.tasks.release import score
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
from .parts import PERSON, Part, parts_of, senders

RESULTS = (METRICS, CURVES, COMPARISONS)

Tables = list[tuple[Table, pl.DataFrame]]


@dataclass(frozen=True)
class TaskScorer:
    """`crossed` holds the results of cross-validation, which no stored prediction could give again."""

    snapshot: Snapshot
    release: Release
    parts: Mapping[tuple[str, int], Part]
    splits: pl.DataFrame
    crossed: Tables

    @classmethod
    def load(cls, _run: Run, snapshot: Snapshot, release: Release) -> "TaskScorer":
        splits = snapshot.read(ENCOUNTER_SPLITS, task=release.task, version=release.version)
        kept = {"version": release.version, "split": "validation"}
        tables = RESULTS if splits.filter(split="validation").is_empty() else ()
        crossed = [(table, snapshot.read(table, task=release.task).filter(**kept)) for table in tables]
        parts = parts_of(snapshot, release.task)
        return cls(snapshot, release, parts, _with_later(splits, release, list(parts.values())), crossed)

    def predict(self, shard: Shard) -> Callable[[Release], Tables]:
        part = self.parts[shard.site, shard.number]
        sides = self.splits.filter(site=shard.site).join(part.encounters, on="encounter_id", how="semi")
        return partial(_predict, part, sides.select("encounter_id", "split"))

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
            threshold = pl.lit(model.thresholds.get(trained.label.target), pl.Float64)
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


def _with_later(splits: pl.DataFrame, release: Release, parts: Sequence[Part]) -> pl.DataFrame:
    """A stay that came after the split is external, if its site has the label and its patient was not learnt from."""
    stays = pl.concat([ENCOUNTERS.empty(), *(part.encounters for part in parts)]).select(*ENCOUNTER, "patient_id")
    learnt = stays.join(splits.filter(pl.col("split").is_in(["train", "validation"])), on=ENCOUNTER, how="semi")
    later = stays.join(splits, on=ENCOUNTER, how="anti").join(learnt, on=PATIENT, how="anti")
    later = later.filter(pl.col("site").is_in(senders(task_of(release.models[0]), parts)))
    return pl.concat([splits.select(*ENCOUNTER, "split"), later.select(*ENCOUNTER, split=pl.lit("external"))])


def _predict(part: Part, sides: pl.DataFrame, release: Release) -> Tables:
    models = release.models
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
