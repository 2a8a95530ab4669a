"""Settings of the ARDS task. Those marked "reconstructed" fill gaps in the text of Lam et al. (2022)."""

from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, model_validator

from ..concepts import CONCEPTS
from .section import Section
from .training import TrainingSettings, TreeSettings

Target = Literal[
    "ards_1", "ards_2", "ards_3", "ards_4", "ards_5", "sepsis_6", "sepsis_7",
    "hypoxemia_8", "hypoxemia_9", "hypoxemia_10", "hypoxemia_11", "death_12", "covid_13",
]  # fmt: skip
TARGETS: tuple[Target, ...] = get_args(Target)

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


class NetworkSettings(Section):
    layers: PositiveInt = 4
    """Layers of the GRU."""
    units: int = Field(default=128, ge=2)
    """Units in each. The attention's two layers have as many, and half as many, which is reconstructed."""
    embedding: PositiveInt = 64
    """Width of the layer before the outputs. The paper gives both 64 and 128."""
    attention: bool = True
    """Whether the last state is joined by an attention-weighted sum of all states."""
    dropout: float = Field(default=0.2, ge=0, lt=1)
    """Between the GRU's layers and before the outputs. Reconstructed."""


class ExplanationSettings(Section):
    attention_stays: int = Field(default=50, ge=0)
    """How many test stays, drawn at random, have their attention written to `attributions`."""
    shap_stays: int = Field(default=3, ge=0)
    """How many each of true and false positives and negatives get SHAP values."""
    shap_orders: PositiveInt = 8
    """SHAP values average over this many random orders of the inputs, each also taken in reverse."""
    clusters: int = Field(default=3, ge=2, le=26)
    """How many phenotypes k-means looks for."""
    cluster_resamples: PositiveInt = 50
    """Resamples of patients behind each cluster's stability."""


class StudySettings(Section):
    """What `train ards --full` adds. The grids are reconstructed."""

    layers: list[PositiveInt] = Field(default=[2, 4], min_length=1)
    units: list[Annotated[int, Field(ge=2)]] = Field(default=[64, 128], min_length=1)
    learning_rates: list[PositiveFloat] = Field(default=[1e-3, 3e-4], min_length=1)
    tree_depths: list[PositiveInt] = Field(default=[3, 5, 7], min_length=1)
    tree_learning_rates: list[PositiveFloat] = Field(default=[0.01, 0.05, 0.1], min_length=1)
    target_counts: list[Annotated[int, Field(ge=1, le=12)]] = Field(default=[11, 9, 7, 5])
    """Networks with ever fewer targets. Each drops those with the lowest validation AUROC in the one before."""
    single_targets: list[Target] = Field(default=list(TARGETS))
    """Targets that get a network of their own."""
    convergence_targets: list[Target] = Field(default=["ards_1", "ards_2"])
    """Single-task networks that are trained from every seed, as the multitask one is."""
    seeds: PositiveInt = 3
    """Random starts behind the convergence curves."""
    hospital_folds: int = Field(default=10, ge=2)
    """Hospitals are left out one at a time, or in this many groups where there are more."""


class ArdsSettings(Section):
    seed: int = Field(default=0, ge=0, lt=2**31)
    """The same seed and data give the same models."""
    min_complete_share: float = Field(default=0.5, ge=0, le=1)
    """Held-out stays count only with every required input, as in the paper, if this share of all stays has them."""
    labels: LabelSettings = Field(default_factory=LabelSettings)
    inputs: InputSettings = Field(default_factory=InputSettings)
    network: NetworkSettings = Field(default_factory=NetworkSettings)
    training: TrainingSettings = Field(default_factory=TrainingSettings)
    """All reconstructed, except the 15 epochs and stopping on the AUROC of the first target."""
    trees: TreeSettings = Field(default_factory=TreeSettings)
    """All reconstructed."""
    explanations: ExplanationSettings = Field(default_factory=ExplanationSettings)
    study: StudySettings = Field(default_factory=StudySettings)
