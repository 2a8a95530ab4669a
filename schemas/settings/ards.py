"""Settings of the ARDS task. Those marked "reconstructed" fill gaps in the text of Lam et al. (2022)."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, model_validator

from ..concepts import CONCEPTS
from .section import Section

_REQUIRED = [
    *("sbp", "dbp", "heart_rate", "temperature", "resp_rate", "spo2", "creatinine", "bun", "glucose", "wbc"),
    *("platelets", "hematocrit", "neutrophils_pct", "lymphocytes_pct"),
]
_OPTIONAL = [
    *("monocytes_pct", "rbc", "bilirubin_total", "inr", "lactate", "ast", "alt", "ph", "hemoglobin", "pao2", "paco2"),
]


def _scalable(name: str) -> str:
    normal = CONCEPTS[name].normal if name in CONCEPTS else []
    if not normal or normal[0] == normal[1]:
        raise ValueError(f"{name!r} is not a measurement with a normal range")
    return name


Measurement = Annotated[str, AfterValidator(_scalable)]


class LabelSettings(Section):
    codes: Literal["narrow", "broad"] = "narrow"
    """Which codes mean ARDS. `broad` adds acute respiratory failure. Reconstructed."""
    required: list[Measurement] = Field(default=_REQUIRED, min_length=1)
    """With age and sex, what must be known before algotime. Reconstructed."""
    delay_minutes: int = Field(default=40, ge=20)
    """From the last required measurement to algotime."""
    fallback_hours: PositiveFloat = 8
    """From admission to the prediction for a stay that has not reached algotime."""
    low_spo2: float = 91
    """SpO2 below this is the severe kind of hypoxemia."""
    reduced_spo2: float = 96
    """SpO2 below this is the mild kind."""


class InputSettings(Section):
    measurements: list[Measurement] = Field(default=_REQUIRED + _OPTIONAL, min_length=1)
    """The rows of the tensor, between age and sex and the SIRS score. Reconstructed."""
    steps: PositiveInt = 64
    """How many of the latest 20-minute bins a model sees."""
    age_centre: float = 60
    """Subtracted from age. Reconstructed."""
    age_spread: PositiveFloat = 20
    """What age is then divided by. Reconstructed."""
    limit: PositiveFloat = 20
    """Scaled values are clipped to this size. Reconstructed."""

    @model_validator(mode="after")
    def _each_once(self) -> Self:
        if len(set(self.measurements)) < len(self.measurements):
            raise ValueError("a measurement is listed twice")
        return self


class ArdsSettings(Section):
    labels: LabelSettings = Field(default_factory=LabelSettings)
    inputs: InputSettings = Field(default_factory=InputSettings)
