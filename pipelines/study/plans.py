"""The models of a study, and fitting one on a part of the training data."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from ...schemas.concepts import name_key
from ...schemas.errors import LungcastError
from ...schemas.settings.study import Algorithm, StudySettings
from .algorithms import GRIDS, Fitter, Parameters
from .cohort import Cohort
from .forests import Sample
from .predictors import Fitted, Member
from .preparation import Preparation
from .selection import Selection, select_features

BLEND = "blend"


@dataclass(frozen=True)
class Plan:
    name: str
    algorithm: Algorithm | Literal["score"]
    features: Literal["selected", "all"] | tuple[str, ...]
    oversampled: bool = False
    rising: bool = False
    """For a score: whether its direction is known."""

    def grid(self, settings: StudySettings) -> list[Parameters]:
        if self.algorithm == "score":
            return [{"rising": self.rising}]
        return GRIDS[self.algorithm][: None if settings.tuning else 1]

    def blended(self, settings: StudySettings) -> bool:
        return self.algorithm in settings.unselected and isinstance(self.features, str) and not self.oversampled


def study_plans(cohort: Cohort, settings: StudySettings) -> list[Plan]:
    plans = []
    for name in dict.fromkeys(settings.algorithms):
        plans.append(Plan(name, name, "selected"))
        plans += [Plan(f"{name}_oversampled", name, "selected", oversampled=True)] * settings.oversampling
    plans += [Plan(f"{name}_all", name, "all") for name in dict.fromkeys(settings.unselected)]
    plans += [Plan(f"random_forest_{name}", "random_forest", tuple(one)) for name, one in cohort.feature_sets.items()]
    plans += [Plan(score_model(name), "score", (name,), rising=name in cohort.computed) for name in cohort.scores]
    if len({plan.name for plan in plans} - {BLEND}) < len(plans):
        raise LungcastError("A score to compare with has the name of another score or of a model. Rename it.")
    return plans


def score_model(column: str) -> str:
    """A model's name is also its file's."""
    return "_".join(filter(None, map(name_key, column.replace("_", " ").split())))[:60] or "score"


@dataclass(frozen=True)
class Part:
    """All that is learnt from the training rows outside one fold, or from all of them, before any model is."""

    fold: int | None
    preparation: Preparation
    selection: Selection
    sample: Sample
    held: np.ndarray
    """The matrix of the fold's own rows."""

    @classmethod
    def learn(cls, training: Cohort, settings: StudySettings, seed: int, fold: int | None) -> "Part":
        seen, held = _sides(training, fold)
        preparation, sample = _prepare(seen, seen.candidates)
        selection = select_features(sample, preparation, settings.selection, seed)
        return cls(fold, preparation, selection, sample, preparation.matrix(held.inputs))

    def fit(
        self, training: Cohort, plan: Plan, parameters: Parameters, settings: StudySettings, seed: int
    ) -> tuple[Fitted, np.ndarray]:
        """The model, and its probabilities for the fold."""
        preparation, sample, held = self.preparation, self.sample, self.held
        if isinstance(plan.features, tuple):
            # These columns are to be judged alone, so no others may help to impute them.
            seen, unseen = _sides(training, self.fold)
            preparation, sample = _prepare(seen, list(plan.features))
            held = preparation.matrix(unseen.inputs)
        columns = preparation.columns(self.selection.features if plan.features == "selected" else preparation.features)
        sample = sample.only(columns).oversampled(seed) if plan.oversampled else sample.only(columns)
        fitted = Fitted(preparation, [Member(columns, Fitter(sample, settings, seed).fit(plan.algorithm, parameters))])
        return fitted, fitted.probability(held)


def _sides(training: Cohort, fold: int | None) -> tuple[Cohort, Cohort]:
    held = pl.col("fold").eq_missing(fold)
    return training.where(~held), training.where(held)


def _prepare(seen: Cohort, features: list[str]) -> tuple[Preparation, Sample]:
    preparation = Preparation.fit(seen.inputs, features, seen.patient)
    return preparation, Sample(preparation.matrix(seen.inputs), seen.label, seen.patient, np.ones(seen.cases.height))
