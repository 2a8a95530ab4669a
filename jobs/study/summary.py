"""A study's current results, read for showing."""

from dataclasses import dataclass

import polars as pl

from ...schemas.tables.evaluation import COHORT_FLOW, METRICS
from ...schemas.tables.models import MODELS
from ...schemas.tables.study import STUDY_FEATURES, STUDY_TUNING
from ..lake.store import Lake
from ..models.registry import serving_version


@dataclass(frozen=True)
class StudySummary:
    version: int
    winner: str
    models: pl.DataFrame
    """`model`, `kind` and the cross-validated `auroc`, from the best down."""
    metrics: pl.DataFrame
    features: pl.DataFrame
    flow: pl.DataFrame

    @classmethod
    def read(cls, lake: Lake, task: str) -> "StudySummary":
        snapshot = lake.snapshot()
        version = serving_version(snapshot, task)
        models = snapshot.read(MODELS).filter(task=task, version=version)
        tuned = snapshot.read(STUDY_TUNING, task=task, version=version).filter("chosen")
        return cls(
            version,
            models.filter("serving")["model"].item(),
            models.join(tuned, on="model").select("model", "kind", "auroc").sort(-pl.col("auroc"), "model"),
            snapshot.read(METRICS, task=task).filter(version=version, subgroup="all"),
            snapshot.read(STUDY_FEATURES, task=task, version=version),
            snapshot.read(COHORT_FLOW, task=task).sort("step"),
        )
