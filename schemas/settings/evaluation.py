"""Settings of the evaluation that all tasks share."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from .section import Section

Share = Annotated[float, Field(gt=0, lt=1)]


class EvaluationSettings(Section):
    seed: NonNegativeInt = 0
    """Decides the splits, the folds and the resamples."""
    test_share: float = Field(default=0.25, gt=0, lt=0.5)
    """The share of patients to aim for in the test split, unless its hospitals are named."""
    validation_share: float = Field(default=0.15, gt=0, lt=0.5)
    """The same for the validation split."""
    resamples: int = Field(default=1000, ge=100, le=100_000)
    """Bootstrap resamples of patients behind each interval."""
    confidence: Share = 0.95
    """The level of every interval."""
    min_events: int = Field(default=10, ge=2)
    """With fewer patients than this on either side of a label, the answer is "not enough data"."""
    sensitivity: Share = 0.8
    """The threshold is the highest that reaches this sensitivity on validation data."""
    age_cuts: tuple[PositiveInt, ...] = Field(default=(18, 45, 65, 80), min_length=1)
    """The ages at which a new age band begins."""
    min_deaths: PositiveInt = 5
    """A comparison of mortality needs this many deaths, and `min_events` admissions in each group."""
    landmark_hours: PositiveFloat = 48
    """Hours after admission at which the landmark analysis forms its groups and measures severity."""
    min_overlap: Share = 0.4
    """With less overlap between the groups' propensity scores, the landmark analysis gives no adjusted estimate."""
