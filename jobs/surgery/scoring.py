"""Scoring every operation at its end, a shard at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import polars as pl

from ...pipelines.evaluation.subgroups import PATIENT
from ...pipelines.study.cohort import ROW
from ...pipelines.study.judging import Findings, judge
from ...pipelines.study.storage import score_rows
from ...pipelines.surgery.cohort import ELIGIBLE
from ...schemas.settings.study import StudySettings, SurgeryLabelSettings
from ...schemas.tables.evaluation import CURVES, METRICS
from ...schemas.tables.models import ENCOUNTER_SPLITS, PREDICTIONS
from .. import progress
from ..lake.run import Run
from ..lake.store import Snapshot
from ..models.registry import Release
from ..models.results import Results
from ..models.shards import Shard
from .stays import Work, read_shard, read_stays


@dataclass(frozen=True)
class SurgeryScorer:
    snapshot: Snapshot
    release: Release
    stays: pl.DataFrame
    labelling: SurgeryLabelSettings

    @classmethod
    def load(cls, run: Run, snapshot: Snapshot, release: Release) -> "SurgeryScorer":
        splits = snapshot.read(ENCOUNTER_SPLITS, task=release.task, version=release.version)
        return cls.of(run, snapshot, release, read_stays(snapshot, release.models[0].targets[0]), splits)

    @classmethod
    def of(
        cls, run: Run, snapshot: Snapshot, release: Release, stays: pl.DataFrame, splits: pl.DataFrame
    ) -> "SurgeryScorer":
        """An operation that came after the split is external, unless the models have learnt from its patient."""
        stays = stays.drop_nulls("time").join(splits.select(*ROW, "split", recorded=True), on=ROW, how="left")
        learnt_from = (pl.col("split") == "train").any().over(PATIENT)
        split = pl.when("recorded").then("split").when(~learnt_from).then(pl.lit("external"))
        return cls(snapshot, release, stays.with_columns(split=split), run.settings.surgery.labels)

    def predict(self, shard: Shard) -> Callable[[Release], pl.DataFrame]:
        return partial(_predict, self.labelling, (shard.own(self.stays), shard.bins))

    def report(self, run: Run, results: Results, predictions: pl.DataFrame) -> None:
        if SurgeryLabelSettings.model_validate(self.release.models[0].settings["labels"]) != self.labelling:
            progress.say(
                "[surgery.labels] has changed, so the results stay as they were until `lungcast train surgery`."
            )
            return
        # Cross-validation happened once, in training, so its rows stand.
        crossed = {"version": self.release.version, "split": "validation"}
        kept = [
            (table, self.snapshot.read(table, task=self.release.task).filter(**crossed)) for table in (METRICS, CURVES)
        ]
        for table, rows in kept + self.judged(run, predictions):
            results.add(table, rows, baseline_version=self.release.version)

    def judged(self, run: Run, predictions: pl.DataFrame) -> Findings:
        scored = predictions.drop_nulls("split").join(self.stays.drop("split", "time", "target"), on=ROW, how="inner")
        with progress.step("Evaluating"):
            return judge(scored, self.release.models, self.release.serving, run.settings.evaluation)


def _predict(labelling: SurgeryLabelSettings, work: Work, release: Release) -> pl.DataFrame:
    if work[0].is_empty():
        return PREDICTIONS.empty()
    stays, inputs = read_shard(labelling, StudySettings.model_validate(release.models[0].settings["study"]), work)
    # Exclusions decide where a score counts, never who gets one.
    rows = stays.select("encounter_id", "time", split=pl.when(ELIGIBLE).then("split"))
    return pl.concat(score_rows(model, rows, inputs) for model in release.models)
