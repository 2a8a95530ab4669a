"""What a release of the ARDS task does."""

from collections.abc import Collection

import numpy as np
import polars as pl

from ...pipelines.ards.cohort import EXCLUSIONS, moments_of, split_for, stays_of, studied, study_split
from ...pipelines.ards.inputs import as_column, from_column, model_inputs
from ...pipelines.ards.judging import benefit_cohort, first_scores, measured, with_labels
from ...pipelines.ards.models import GRU, fine_tune, input_settings, raw_scores
from ...pipelines.evaluation.cohort import apply_exclusions
from ...pipelines.evaluation.curves import curves
from ...pipelines.evaluation.metrics import compare
from ...pipelines.evaluation.results import Findings
from ...pipelines.evaluation.subgroups import ENCOUNTER
from ...pipelines.live.reliance import Probes, Reliance
from ...pipelines.training.calibrating import recalibrated
from ...pipelines.training.examples import Examples, Labelled
from ...pipelines.training.model import Model, Trial
from ...schemas.settings.ards import TARGETS, LabelSettings
from ...schemas.tables.clinical import BINS_20MIN, BINS_HOURLY, LABELS
from ...schemas.tables.evaluation import BENEFIT_ESTIMATES, COHORT_FLOW, COMPARISONS, CURVES, METRICS
from ...schemas.tables.models import PREDICTIONS
from ..lake.store import Partition, Snapshot
from ..models.scorer import Scorer
from ..models.shard import Shard
from .stays import read_stays


class ArdsScorer(Scorer):
    def read(self, shard: Shard, encounters: pl.DataFrame, wanted: pl.Expr) -> pl.DataFrame:
        """Its own columns are each target's label, `ended` for the score that is studied, and the latest values."""
        model = self.release.model
        stays = stays_of(encounters, shard.scan(LABELS).filter(task=self.release.task).collect(), {})
        due = moments_of(stays, self.settings.ards.labels).filter(wanted)
        due = due.select(*ENCOUNTER, "shard", "patient_id", "time", "age", "sex", "ended", *TARGETS, start="admit_time")
        if due.is_empty():
            return due
        required = model.settings["labels"]["required"]
        examples, latest = model_inputs(due, shard.scan(BINS_20MIN), input_settings(model), required)
        taught = pl.col("ended") & pl.col(model.targets[0]).is_not_null()
        complete = pl.all_horizontal(
            True, *(pl.col(one).is_not_null() for one in model.settings["required_if_held_out"])
        )
        return due.hstack(latest).with_columns(
            label=model.targets[0],
            taught=taught,
            excluded=pl.when(~(taught & complete)).then(pl.lit("outside the study")),
            inputs=as_column(examples),
        )

    def predict(self, moments: pl.DataFrame, alarmed: pl.DataFrame | None) -> Findings:
        examples, sided = self._examples(moments), moments.with_columns(side=pl.when("ended").then("side"))
        rows = sided.select("encounter_id", "time", study_split(self.release.model.settings["required_if_held_out"]))
        scores = (
            model.scored(
                rows.with_columns(split_for(model.purpose), model=pl.lit(model.name)), raw_scores(model, examples)
            )
            for model in self.release.models
        )
        return [(PREDICTIONS, pl.concat(scores))]

    @property
    def labels_stand(self) -> bool:
        return LabelSettings.model_validate(self.release.model.settings["labels"]) == self.settings.ards.labels

    def stays(self, snapshot: Snapshot, splits: pl.DataFrame, **sites: Partition) -> pl.DataFrame:
        return studied(read_stays(snapshot, **sites), splits)

    def judge(self, model: Model, snapshot: Snapshot, stays: pl.DataFrame, predictions: pl.LazyFrame) -> Findings:
        settings, own = self.settings.evaluation, predictions.filter(model=model.name).collect()
        scored = with_labels(own.drop_nulls("split"), stays)
        found = [(METRICS, measured(model, scored, settings)), (METRICS, first_scores(model, own, stays, settings))]
        found.append((CURVES, curves(scored, settings)))
        network = next(one.name for one in self.release.models if (one.kind, one.purpose) == (GRU, model.purpose))
        if model.name != network:
            other = predictions.filter(model=network).collect()
            paired = compare(scored.filter(pl.col("split") != "train"), other, settings)
            found.append((COMPARISONS, paired.with_columns(baseline=pl.lit(network))))
        return found

    def describe(self, snapshot: Snapshot, stays: pl.DataFrame, predictions: pl.LazyFrame) -> Findings:
        from ...pipelines.benefit.estimates import estimate_benefit
        from ...pipelines.benefit.severity import SEVERITY_BINS, with_severity

        settings, scores = self.settings.evaluation, predictions.filter(model=self.release.serving).collect()
        cohort = benefit_cohort(self.release.model, scores, stays)
        cases = cohort.filter(pl.col("ards").max().over("site", "patient_id", "admission_id") == 1)
        bins = snapshot.scan(BINS_HOURLY).select(SEVERITY_BINS).join(cases.lazy(), on=ENCOUNTER, how="semi")
        benefit = estimate_benefit(with_severity(cohort, bins.collect(engine="streaming"), settings), settings)
        counted = scores.select(*ENCOUNTER, "split").drop_nulls().unique()
        _, flow = apply_exclusions(stays.join(counted, on=ENCOUNTER, how="left"), EXCLUSIONS)
        return [(BENEFIT_ESTIMATES, benefit), (COHORT_FLOW, flow)]

    def raw(self, moments: pl.DataFrame) -> tuple[np.ndarray, None]:
        return raw_scores(self.release.model, self._examples(moments)), None

    def reliance(self, sent: Collection[str]) -> Reliance:
        """As shown by its first target."""
        model, probes = self.release.model, Probes.of(sent)
        moments = probes.encounters.with_columns(time=probes.end)
        examples, latest = model_inputs(moments, probes.twenty_minutes().lazy(), input_settings(model))
        return probes.reliance(raw_scores(model, examples)[:, 0], latest.to_numpy())

    def tuned(self, train: pl.DataFrame, validation: pl.DataFrame) -> list[Model]:
        model, both = self.release.model, pl.concat([train, validation])
        data = Labelled(np.arange(both.height), self._examples(both), both.select(model.targets).to_numpy())
        model = fine_tune(Trial(model, *np.split(data.rows, [train.height])), data)
        return [
            recalibrated(model, validation, raw_scores(model, self._examples(validation)), self.settings.evaluation)
        ]

    def watched(self, moments: pl.DataFrame) -> tuple[np.ndarray, list[str]]:
        """Each input's latest value."""
        measurements = input_settings(self.release.model).measurements
        values = moments.select("age", *measurements, "sirs", male=pl.col("sex") == "male").cast(pl.Float32)
        return values.to_numpy(), values.columns

    def _examples(self, moments: pl.DataFrame) -> Examples:
        return from_column(moments["inputs"], input_settings(self.release.model))
