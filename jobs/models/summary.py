"""A task's current results, read for showing."""

from dataclasses import dataclass

import polars as pl

from ...pipelines.training.model import PREDICTING
from ...schemas.tables.evaluation import BENEFIT_ESTIMATES, METRICS
from ...schemas.tables.models import MODELS, PREDICTIONS
from ..lake.store import Lake
from .registry import serving_version


@dataclass(frozen=True)
class Summary:
    """Of the serving version: the models that predict, their test metrics, and the benefit over all hospitals."""

    version: int
    models: pl.DataFrame
    tested: pl.DataFrame
    benefit: pl.DataFrame
    predictions: int

    @classmethod
    def read(cls, lake: Lake, task: str) -> "Summary":
        snapshot = lake.snapshot()
        version = serving_version(snapshot, task)
        return cls(
            version,
            snapshot.read(MODELS).filter(pl.col("purpose").is_in(PREDICTING), task=task, version=version),
            snapshot.read(METRICS, task=task).filter(version=version, split="test", subgroup="all"),
            snapshot.read(BENEFIT_ESTIMATES, task=task).filter(subgroup="all"),
            int(snapshot.files(PREDICTIONS, task=task, version=version)["rows"].sum()),
        )

    @property
    def serving(self) -> dict[str, str]:
        return self.models.filter("serving").row(0, named=True)
