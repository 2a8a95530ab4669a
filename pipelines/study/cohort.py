"""The study's data, and its division into training, folds and test."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from ...schemas.errors import LungcastError
from ...schemas.settings.evaluation import EvaluationSettings
from ...schemas.settings.study import StudySettings
from ..evaluation.splits import patient_folds
from ..evaluation.subgroups import PATIENT


@dataclass(frozen=True)
class Cohort:
    """`cases` has site, encounter_id, patient_id, time, target, label and split. `inputs` has the same rows in order.

    A user's column may have any name, so `inputs` is kept apart and its columns are only ever taken by name.
    """

    cases: pl.DataFrame
    inputs: pl.DataFrame
    candidates: list[str]
    """The inputs that selection and the models may use."""
    scores: list[str] = field(default_factory=list)
    """Inputs that are scores. Each is judged alone."""
    computed: list[str] = field(default_factory=list)
    """The scores that came from a points table. More points mean more risk, and `<score>_missing` is an input too."""
    feature_sets: Mapping[str, list[str]] = field(default_factory=dict)
    """Named sets of inputs that get a random forest of their own, without selection."""
    notes: Mapping[str, str] = field(default_factory=dict)
    """What to know about a column, including why one is not in `inputs`."""
    trusted: frozenset[str] = frozenset()
    """Candidates that stay even if they predict the outcome almost perfectly."""
    subjects: pl.DataFrame = field(default_factory=pl.DataFrame)
    """The ids of the rows of a researcher's table, until their hashes have been noted."""

    def where(self, holds: pl.Expr) -> "Cohort":
        mask = self.cases.select(holds.fill_null(False)).to_series()
        return replace(self, cases=self.cases.filter(mask), inputs=self.inputs.filter(mask))

    @property
    def label(self) -> np.ndarray:
        return self.cases["label"].cast(pl.Float64).to_numpy()

    @property
    def patient(self) -> np.ndarray:
        """Each row's patient, numbered from 0."""
        return self.cases.select(pl.struct(PATIENT).rank("dense") - 1).to_series().to_numpy()


def hold_out_test(cases: pl.DataFrame, share: float, settings: EvaluationSettings) -> pl.DataFrame:
    """Move a share of the `train` patients to `test`, the same share of cases as of others."""
    drawn = _drawn(cases, settings)
    tested = drawn["place"] < (drawn["among"] * share).round()
    return cases.with_columns(split=pl.when(tested).then(pl.lit("test")).otherwise("split"))


def with_folds(cases: pl.DataFrame, study: StudySettings, settings: EvaluationSettings) -> pl.DataFrame:
    """Add `fold` to the training rows, with cases spread evenly, or refuse if there are too few to learn from."""
    training = cases.filter(split="train")
    positives = training.filter(label=1).n_unique(PATIENT)
    others = training.n_unique(PATIENT) - positives
    needed = max(settings.min_events, study.folds)
    if min(positives, others) < needed:
        raise LungcastError(
            f"Not enough data: training has {positives} patients with the outcome and {others} without, and needs "
            f"{needed} of each. Add more patients."
        )
    return cases.with_columns(fold=_drawn(cases, settings)["place"] % study.folds)


def _drawn(cases: pl.DataFrame, settings: EvaluationSettings) -> pl.DataFrame:
    """For each training row, its patient's `place` in a random order `among` the cases, or among the others."""
    patients = cases.filter(split="train").group_by(PATIENT).agg(pl.col("label").max())
    if patients.height < 2:
        raise LungcastError("Not enough data: fewer than two patients are left to train on.")
    place = pl.col("fold").rank("ordinal").over("label").cast(pl.Int64) - 1
    drawn = patient_folds(patients, patients.height, settings).select(
        *PATIENT, place=place, among=pl.len().over("label")
    )
    return cases.select(PATIENT).join(drawn, on=PATIENT, how="left", maintain_order="left")
