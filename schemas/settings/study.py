"""Settings of the table study of Zhang et al. (2024), and of the task that runs it on cardiac surgery."""

from typing import Literal, Self, get_args

import polars as pl
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator, model_validator

from .section import Section

Algorithm = Literal[
    "logistic", "decision_tree", "gbdt", "adaboost", "xgboost", "lightgbm", "random_forest", "deep_forest"
]


class PointsRule(Section):
    """A line of a points table. It earns its points where all of its conditions hold."""

    column: str
    points: float
    equals: str | None = None
    above: float | None = None
    at_least: float | None = None
    below: float | None = None
    at_most: float | None = None

    @model_validator(mode="after")
    def _has_one_kind_of_condition(self) -> Self:
        limited = any(limit is not None for limit in (self.above, self.at_least, self.below, self.at_most))
        if limited == (self.equals is not None):
            raise ValueError("give either `equals`, or some of `above`, `at_least`, `below` and `at_most`")
        return self


class SelectionSettings(Section):
    forests: PositiveInt = 30
    """Forests whose Gini importances are averaged for the ranking."""
    ranking_trees: PositiveInt = 20
    """Trees in each of them."""
    corrected: bool = True
    """Subtract the importance of a shuffled copy. The paper's plain Gini ranks continuous noise above real flags."""
    counting_trees: int = Field(default=150, ge=20)
    """Trees behind the out-of-bag error at each count of features."""
    every_count_to: PositiveInt = 15
    """Every count up to this is tried. Beyond it, each count is a third larger than the last."""
    leaf: PositiveInt | None = None
    """The fewest rows in a leaf. The default is a sixtieth of the rows, from 3 to 30."""
    criterion: Literal["brier", "error"] = "brier"
    """What the count minimises out of bag. The paper's error rate hardly moves when the outcome is rare."""


class StudySettings(Section):
    test_share: float = Field(default=0.3, gt=0, le=0.5)
    """The share of patients held out for testing."""
    folds: int = Field(default=5, ge=2, le=10)
    """Folds of the training patients, which decide tuning, calibration, thresholds and the winner."""
    algorithms: tuple[Algorithm, ...] = Field(default=get_args(Algorithm), min_length=1)
    """Each is fitted on the selected features."""
    oversampling: bool = True
    """Also fit each of them with the rarer outcome oversampled to 1:1, as the paper does."""
    unselected: tuple[Algorithm, ...] = ("logistic", "lightgbm", "random_forest")
    """These are also fitted on all features, since selection can lose signal."""
    tuning: bool = True
    """Try each algorithm's whole grid, not only its first entry."""
    trees: int = Field(default=240, ge=20)
    """Trees in a model. GBDT and AdaBoost have half as many, and each forest of a Deep Forest two thirds."""
    layers: PositiveInt = 5
    """The most layers of a Deep Forest."""
    explained: NonNegativeInt = 200
    """The most test rows that get SHAP values."""
    suspect_auroc: float = Field(default=0.9, gt=0.5, le=1)
    """A column that reaches this alone is pointed out."""
    giveaway_auroc: float = Field(default=0.98, gt=0.5, le=1)
    """A column that reaches this alone is left out, unless --keep names it."""
    selection: SelectionSettings = Field(default_factory=SelectionSettings)
    points: dict[str, tuple[PointsRule, ...]] = Field(default_factory=dict)
    """Your own points tables to compare the models with, by name."""


class SurgeryLabelSettings(Section):
    definition: Literal["berlin", "global"] = "berlin"
    """`global` is that of 2024, which also accepts SpO2/FiO2 and high-flow oxygen."""
    window_days: PositiveFloat = 7
    """How long after the operation the criterion may be met."""
    operations: str = (
        r"\bcabg\b|coronary (artery )?bypass|aortocoronary|\b[amt]vr\b|valv\w* (replace|repair|surgery)"
        r"|(replace|repair)\w* of \w+ valve|annuloplasty|^36\.?1\d$|^35\.?[12]\d$|^021[0-3]0\w\w$|^02[qru][fghj]0\w\w$"
    )
    """A regular expression, in any case, for the names and codes of bypass grafts and open valve surgery."""

    @field_validator("operations")
    @classmethod
    def _is_a_pattern(cls, pattern: str) -> str:
        if pl.Series([""]).str.contains(pattern, strict=False).has_nulls():
            raise ValueError("it is not a valid regular expression")
        return pattern


class SurgerySettings(Section):
    labels: SurgeryLabelSettings = Field(default_factory=SurgeryLabelSettings)
    target: Literal["oxygenation_criterion_met", "moderate_or_severe", "severe", "met_and_coded_ards"] = (
        "oxygenation_criterion_met"
    )
    """The label that the models learn."""
