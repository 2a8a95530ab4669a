"""What a release of the surgery task does. Every operation is scored at its end."""

from collections.abc import Collection

import numpy as np
import polars as pl

from ...pipelines.evaluation.results import Findings
from ...pipelines.evaluation.sides import with_sides
from ...pipelines.evaluation.subgroups import ENCOUNTER
from ...pipelines.live.freshness import with_latest_of
from ...pipelines.live.reliance import Reliance
from ...pipelines.study.judging import judge_model
from ...pipelines.study.preparation import encode
from ...pipelines.study.revising import revised
from ...pipelines.study.storage import from_bytes, raw_scores, score_rows
from ...pipelines.surgery.cohort import ELIGIBLE
from ...pipelines.surgery.inputs import concepts_behind, events_behind
from ...pipelines.surgery.labels import operations
from ...pipelines.training.calibrating import recalibrated
from ...pipelines.training.model import Model
from ...schemas.settings.study import StudySettings, SurgeryLabelSettings
from ...schemas.tables.clinical import ENCOUNTERS, EVENTS, LABELS
from ...schemas.tables.models import PREDICTIONS
from ..lake.store import Partition, Snapshot
from ..models.scorer import Scorer
from ..models.shard import Shard
from .stays import read_operations, stays_with_labels


class SurgeryScorer(Scorer):
    def read(self, shard: Shard, encounters: pl.DataFrame, wanted: pl.Expr) -> pl.DataFrame:
        model, target = self.release.model, self.release.model.targets[0]
        stays = stays_with_labels(encounters.lazy(), shard.scan(LABELS), target).drop_nulls("time").filter(wanted)
        if stays.is_empty():
            return stays
        study = StudySettings.model_validate(model.settings["study"])
        return read_operations(self.settings.surgery.labels, study, shard, stays).select(
            *(*ENCOUNTER, "shard", "patient_id", "time", "start", "label", pl.col("label").alias(target), "inputs"),
            taught=ELIGIBLE,
            excluded=pl.when(~ELIGIBLE).then(pl.lit("outside the study")),
        )

    def predict(self, moments: pl.DataFrame, alarmed: pl.DataFrame | None) -> Findings:
        # Exclusions decide where a score counts, never who gets one.
        rows = moments.select("encounter_id", "time", split=pl.when("taught").then("side"))
        return [(PREDICTIONS, pl.concat(score_rows(model, rows, _inputs(moments)) for model in self.release.models))]

    @property
    def labels_stand(self) -> bool:
        trained = SurgeryLabelSettings.model_validate(self.release.model.settings["labels"])
        return trained == self.settings.surgery.labels

    def stays(self, snapshot: Snapshot, splits: pl.DataFrame, **sites: Partition) -> pl.DataFrame:
        encounters, labels = (snapshot.scan(table, **sites) for table in (ENCOUNTERS, LABELS))
        stays = stays_with_labels(encounters, labels, self.release.model.targets[0])
        return with_sides(stays.drop_nulls("time"), splits)

    def judge(self, model: Model, snapshot: Snapshot, stays: pl.DataFrame, predictions: pl.LazyFrame) -> Findings:
        scored = predictions.drop_nulls("split").collect().join(stays.drop("time", "target"), on=ENCOUNTER, how="inner")
        return judge_model(scored, model, self.release.serving, self.settings.evaluation)

    def raw(self, moments: pl.DataFrame) -> tuple[np.ndarray, None]:
        return raw_scores(self.release.model, _inputs(moments)), None

    def reliance(self, sent: Collection[str]) -> Reliance:
        """Selection has already said what the model rests on."""
        before, during = concepts_behind(self.release.model.settings["features"])
        return dict.fromkeys(before + during, 1.0)

    def with_freshness(self, scores: pl.DataFrame, shard: Shard, reliance: Reliance) -> pl.DataFrame:
        """Its inputs are meant to be of different ages, so the latest of them counts."""
        events = shard.scan(EVENTS).filter(pl.col("encounter_id").is_in(scores["encounter_id"].implode())).collect()
        operated = operations(shard.scan(ENCOUNTERS).collect(), events, self.settings.surgery.labels)
        taken = events_behind(self.release.model.settings["features"], events, operated)
        named = pl.lit(", ".join(sorted(reliance)) or None, pl.String)
        return with_latest_of(scores, taken.lazy(), list(reliance)).with_columns(oldest_inputs=named)

    def tuned(self, train: pl.DataFrame, validation: pl.DataFrame) -> list[Model]:
        model = revised(
            self.release.model, *((_inputs(side), side["label"].to_numpy()) for side in (train, validation))
        )
        return [recalibrated(model, validation, raw_scores(model, _inputs(validation)), self.settings.evaluation)]

    def watched(self, moments: pl.DataFrame) -> tuple[np.ndarray, list[str]]:
        """All candidates, since those that were not selected still help to impute the others."""
        terms = from_bytes(self.release.model.weights).preparation.terms
        return encode(terms, _inputs(moments)).astype(np.float32), [term.name for term in terms]


def _inputs(moments: pl.DataFrame) -> pl.DataFrame:
    return moments["inputs"].struct.unnest()
