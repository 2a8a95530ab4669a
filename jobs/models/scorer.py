"""What every kind of task does with a release: score, evaluate, and adapt to a site. It all runs on executors.

*Moments* are a frame with one row for each prediction time: site, shard, encounter_id, patient_id, time, the `start`
of the stay, the `label` of the first target, why the row is `excluded` from the cohort if it is, whether it is
`taught`, and its `inputs`. A task may add columns of its own.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import polars as pl

from ...pipelines.evaluation.results import Findings
from ...pipelines.live.freshness import with_freshness
from ...pipelines.live.reliance import Reliance
from ...pipelines.training.calibrating import recalibrated
from ...pipelines.training.model import Model
from ...schemas.contract import Table
from ...schemas.settings import Settings
from ...schemas.tables.clinical import ENCOUNTERS, EVENTS
from ...schemas.tables.models import PREDICTIONS
from ..lake.store import Partition, Snapshot, scan_files
from .registry import Release
from .shard import Only, Shard


@dataclass(frozen=True)
class Scorer(ABC):
    release: Release
    settings: Settings

    tables: ClassVar[tuple[Table, ...]] = (PREDICTIONS,)

    def score(
        self,
        shard: Shard,
        only: Only | None = None,
        sides: pl.DataFrame | None = None,
        alarmed: pl.DataFrame | None = None,
    ) -> dict[str, pl.DataFrame]:
        """The shard's rows for each of `tables`, by name, less the task, version, mode and run_id.

        `sides` has each encounter's `side`; without it every `split` is null. `alarmed` has the encounter_id and time
        of alerts from before these moments, whose silence goes on.
        """
        found = {table.name: table.empty() for table in self.tables}
        if (moments := self.moments(shard, only)).is_empty():
            return found
        sides = pl.DataFrame(schema={"encounter_id": pl.String, "side": pl.String}) if sides is None else sides
        moments = moments.join(sides.select("encounter_id", "side"), "encounter_id", "left", maintain_order="left")
        place = {"site": pl.lit(shard.site), "shard": pl.lit(shard.number, pl.Int64)}
        return found | {table.name: rows.with_columns(**place) for table, rows in self.predict(moments, alarmed)}

    def moments(self, shard: Shard, only: Only | None = None) -> pl.DataFrame:
        """Where there are none, the frame may lack its columns."""
        only = only or Only()
        encounters = shard.scan(ENCOUNTERS).filter(only.encounters).collect()
        return self.read(shard, encounters, only.moments) if encounters.height else pl.DataFrame()

    @abstractmethod
    def read(self, shard: Shard, encounters: pl.DataFrame, wanted: pl.Expr) -> pl.DataFrame:
        """The wanted moments of these encounters."""

    @abstractmethod
    def predict(self, moments: pl.DataFrame, alarmed: pl.DataFrame | None) -> Findings:
        """Every model's rows for moments that have a `side`."""

    @property
    def looks_back(self) -> bool:
        """Whether the inputs draw on a patient's earlier encounters."""
        return False

    @property
    @abstractmethod
    def labels_stand(self) -> bool:
        """Whether the lake's labels still mean what they did in training."""

    @abstractmethod
    def stays(self, snapshot: Snapshot, splits: pl.DataFrame, **sites: Partition) -> pl.DataFrame:
        """The encounters of the lake or of a `site`, with their shard, their `side`, and what the results need."""

    @abstractmethod
    def judge(self, model: Model, snapshot: Snapshot, stays: pl.DataFrame, predictions: pl.LazyFrame) -> Findings:
        """One model's results, given all of the release's retrospective predictions."""

    def describe(self, snapshot: Snapshot, stays: pl.DataFrame, predictions: pl.LazyFrame) -> Findings:
        """The task's other results, which are about the serving model."""
        return []

    @abstractmethod
    def raw(self, moments: pl.DataFrame) -> tuple[np.ndarray, np.ndarray | None]:
        """The serving model's uncalibrated probabilities, by moment and target, and where it abstains if it can."""

    @abstractmethod
    def reliance(self, sent: Collection[str]) -> Reliance:
        """Which of the concepts that a site has `sent` the serving model rests on."""

    def with_freshness(self, scores: pl.DataFrame, shard: Shard, reliance: Reliance) -> pl.DataFrame:
        """The shard's scores with their `measured_time` and `oldest_inputs`."""
        return with_freshness(scores, shard.scan(EVENTS), reliance)

    def scored(self, moments: pl.DataFrame) -> pl.DataFrame:
        """The moments with the serving model's `score` for its first target, and `raw` in place of their inputs."""
        model, (raw, unsure) = self.release.model, self.raw(moments)
        rows = moments.drop("inputs").with_columns(
            raw=raw, indeterminate=pl.lit(None, pl.Boolean) if unsure is None else pl.Series(unsure)
        )
        return replace(model, targets=model.targets[:1]).scored(rows, raw)

    def recalibrated(self, scored: pl.DataFrame) -> Model:
        """The serving model with the calibration and thresholds that rows of `scored` give."""
        return recalibrated(self.release.model, scored, scored["raw"].to_numpy(), self.settings.evaluation)

    def thinned(self, moments: pl.DataFrame) -> pl.DataFrame:
        """As many of the moments as fine-tuning should read."""
        return moments

    @abstractmethod
    def tuned(self, train: pl.DataFrame, validation: pl.DataFrame) -> list[Model]:
        """The models after going on learning. `validation` stops that, and sets calibration and thresholds anew."""

    @abstractmethod
    def watched(self, moments: pl.DataFrame) -> tuple[np.ndarray, list[str]]:
        """The inputs that are watched for drift, as a matrix with NaN for what is missing, and its columns."""


def senders(snapshot: Snapshot, concepts: Sequence[str], **sites: Partition) -> list[str]:
    """The sites that record any of these concepts. At another, no event would look like none happening."""

    def holds(path: str) -> bool:
        found = scan_files(EVENTS, [path]).select("concept").filter(pl.col("concept").is_in(concepts))
        return not found.head(1).collect().is_empty()

    files = snapshot.files(EVENTS, **sites).group_by("site").agg("path").rows()
    return sorted(site for site, paths in files if any(map(holds, paths)))
