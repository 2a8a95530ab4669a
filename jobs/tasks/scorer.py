"""What a release does, for a task that a file defines."""

from collections.abc import Collection
from functools import cached_property

import numpy as np
import polars as pl
from scipy.special import expit, logit

from ...pipelines.evaluation.curves import curves
from ...pipelines.evaluation.metrics import compare
from ...pipelines.evaluation.results import Findings
from ...pipelines.evaluation.sides import with_sides
from ...pipelines.evaluation.subgroups import ENCOUNTER, MOMENT
from ...pipelines.live.reliance import PROBED_HOURS, Probes, Reliance
from ...pipelines.tasks import release as together
from ...pipelines.tasks.alarms import alerts
from ...pipelines.tasks.cohort import LEARNT_FROM, thinned
from ...pipelines.tasks.hours import Hours
from ...pipelines.tasks.inputs import input_matrix
from ...pipelines.tasks.judging import measured
from ...pipelines.tasks.models import Rows, model_odds, task_of
from ...pipelines.training.model import Model
from ...pipelines.ventilation.explaining import top_reasons
from ...schemas.settings.tasks import TaskFile
from ...schemas.tables.alerts import ALERTS, RELEVANCE
from ...schemas.tables.clinical import ENCOUNTERS, LABELS
from ...schemas.tables.evaluation import COMPARISONS, CURVES, METRICS
from ...schemas.tables.models import PREDICTIONS
from ..lake.store import Partition, Snapshot
from ..models.scorer import Scorer
from ..models.shard import Shard
from .reading import PERSON, at_a_sender, looks_back, read_hours, read_inputs, read_moments


class FileScorer(Scorer):
    tables = (PREDICTIONS, ALERTS, RELEVANCE)

    @cached_property
    def task(self) -> TaskFile:
        """As it was trained."""
        return task_of(self.release.model)

    def read(self, shard: Shard, encounters: pl.DataFrame, wanted: pl.Expr) -> pl.DataFrame:
        hours = read_hours(self.task, shard, encounters)
        moments = read_moments(self.release.task, self.task, shard, hours).filter(wanted)
        if moments.is_empty():
            return moments
        rows = read_inputs(self.task, self.release.model.settings["leaks"], shard, moments, hours)
        people = hours.stays.select(*ENCOUNTER, "shard", "patient_id", "start")
        moments = moments.join(people, on="encounter_id", how="left", maintain_order="left")
        return moments.with_columns(taught=LEARNT_FROM.fill_null(False), inputs=np.ascontiguousarray(rows.inputs))

    def rows(self, moments: pl.DataFrame) -> Rows:
        return Rows(moments.drop("inputs"), moments["inputs"].to_numpy(), self.task.columns())

    def predict(self, moments: pl.DataFrame, alarmed: pl.DataFrame | None) -> Findings:
        models, split = self.release.models, pl.when(pl.col("excluded").is_null()).then("side")
        rows = self.rows(moments.select(*MOMENT, "inputs", split=split))
        scores = {name: own.with_columns(model=pl.lit(name)) for name, own in together.score(models, rows).items()}
        reasons = [
            top_reasons(model, rows.read_by(model), rows.frame.with_columns(model=pl.lit(model.name)))
            for model in models
            if model.settings.get("model", {}).get("reasons")
        ]
        found = [(PREDICTIONS, pl.concat(scores.values()))]
        found += [(ALERTS, alerts(scores[self.release.serving], self.task.alarms, alarmed))] if self.task.alarms else []
        return found + ([(RELEVANCE, pl.concat(reasons))] if reasons else [])

    @property
    def looks_back(self) -> bool:
        return looks_back(self.task)

    @property
    def labels_stand(self) -> bool:
        return self.settings.tasks[self.release.task].labelling == self.task.labelling

    def stays(self, snapshot: Snapshot, splits: pl.DataFrame, **sites: Partition) -> pl.DataFrame:
        stays = with_sides(snapshot.scan(ENCOUNTERS, **sites).select(*ENCOUNTER, "shard", *PERSON).collect(), splits)
        return stays.filter(at_a_sender(snapshot, self.task, **sites))

    def judge(self, model: Model, snapshot: Snapshot, stays: pl.DataFrame, predictions: pl.LazyFrame) -> Findings:
        target = self.task.label.target
        labels = snapshot.scan(LABELS).filter(task=self.release.task, target=target)
        known = labels.select(*MOMENT, "onset_time", label="value").drop_nulls("label")
        known = known.join(stays.lazy().drop("shard").drop_nulls("side"), on=ENCOUNTER, how="inner")
        own = predictions.filter(model=model.name).join(known, on=MOMENT, how="inner")
        own = own.with_columns(threshold=pl.lit(model.thresholds.get(target), pl.Float64))
        return self.measure(model, own.collect(), predictions.filter(model=self.baseline.name))

    @property
    def baseline(self) -> Model:
        """What the other models are compared with: LightGBM or, if the task has none, the serving model."""
        return next((one for one in self.release.models if one.kind == "lightgbm"), self.release.model)

    def measure(self, model: Model, rows: pl.DataFrame, baseline_rows: pl.LazyFrame) -> Findings:
        release, settings, baseline = self.release, self.settings.evaluation, self.baseline.name
        found = [(METRICS, part) for part in measured(model, self.task, rows, settings, model.name == release.serving)]
        found.append((CURVES, curves(rows, settings)))
        if model.name != baseline:
            other = baseline_rows.select(*MOMENT, "target", "score").collect()
            paired = compare(rows.filter(pl.col("split") != "train"), other, settings)
            found.append((COMPARISONS, paired.with_columns(baseline=pl.lit(baseline))))
        return found

    def raw(self, moments: pl.DataFrame) -> tuple[np.ndarray, np.ndarray | None]:
        models, serving, rows = self.release.models, self.release.serving, self.rows(moments)
        odds = model_odds(models, rows)[serving].astype(float)
        return expit(odds)[:, None], together.abstentions(models, rows).get(serving)

    def reliance(self, sent: Collection[str]) -> Reliance:
        task, last = self.task, min(self.task.times.last_hour or PROBED_HOURS, PROBED_HOURS)
        probes = Probes.of(sent, last)
        hours = Hours.of(task, probes.encounters, probes.hourly().lazy(), probes.events.lazy())
        moments = probes.encounters.select("encounter_id", hour=last)
        inputs = input_matrix(
            hours, hours.rows(moments), task.inputs, task.columns(), self.release.model.settings["leaks"]
        )
        moments = moments.with_columns(inputs=np.ascontiguousarray(inputs))
        return probes.reliance(self.raw(moments)[0][:, 0], self.watched(moments)[0])

    def recalibrated(self, scored: pl.DataFrame) -> Model:
        odds, unsure = logit(scored["raw"].to_numpy()[:, 0]), scored["indeterminate"].fill_null(False).to_numpy()
        return together.recalibrated(self.release.model, scored.drop("raw"), odds, unsure, self.settings.evaluation)

    def thinned(self, moments: pl.DataFrame) -> pl.DataFrame:
        return thinned(moments.sort(MOMENT), self.task)

    def tuned(self, train: pl.DataFrame, validation: pl.DataFrame) -> list[Model]:
        return together.fine_tune(
            self.release.models, self.rows(train), self.rows(validation), self.settings.evaluation
        )

    def watched(self, moments: pl.DataFrame) -> tuple[np.ndarray, list[str]]:
        rows, read = (
            self.rows(moments),
            {name for one in self.release.models for name in one.settings.get("columns", ())},
        )
        places = [place for place, name in enumerate(rows.columns) if name in read]
        return rows.inputs[:, places], [rows.columns[place] for place in places]
