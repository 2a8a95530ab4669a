"""Which measurements a model rests on, found by scoring invented patients who differ in one measurement each.

This asks nothing of a model but its scores, so it holds for every kind, whenever and wherever it was trained.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import product

import numpy as np
import polars as pl
from scipy.special import logit

from ...schemas.concepts import CONCEPTS, MEASUREMENTS, VITALS
from ...schemas.tables.clinical import BINS_20MIN, BINS_HOURLY, ENCOUNTERS, EVENTS
from ..bins.hourly import bins_hourly
from ..bins.timeline import Timeline
from ..bins.twenty_minutes import bins_20min

# Every patient has these taken, so one that a stay lacks has gone missing.
ROUTINE = ("heart_rate", "resp_rate", "spo2", "sbp")
PROBED_HOURS = 12

_START, _HOUR = datetime(2020, 1, 1, tzinfo=UTC), timedelta(hours=1)
_CHANGE = {"changed": pl.String, "steps": pl.Int64}
_CHANGING_HOURS = 6
_STEPS = (-6, -2, 2, 6)  # From the middle of the normal range, in halves of its width.
# The usual value and the step, where the dictionary has no normal range with a width.
_USUAL = {"fio2": (0.21, 0.07), "gcs": (15, 1.2), "peep": (0, 1.5), "o2_flow": (0, 1.5), "urine": (80, 20)}
_TAKEN_ONCE = ("weight", "height")
_MINOR = 0.1  # Of the weightiest input.
# Labs are drawn about daily, so they decide only for a model whose vitals weigh less than this beside them.
_VITALS_DECIDE = 0.25


# The weight of each measurement whose age decides whether a score is fresh. It may name none.
Reliance = dict[str, float]


@dataclass(frozen=True)
class Probes:
    """A normal patient, then for each concept and step one who drifts that far over the last hours before `end`."""

    concepts: list[str]
    end: datetime
    encounters: pl.DataFrame
    events: pl.DataFrame

    @classmethod
    def of(cls, sent: Collection[str], hours: int = PROBED_HOURS) -> "Probes":
        """They have only the measurements that are `sent`, since a model may answer anything to one it never meets."""
        concepts = [name for name in MEASUREMENTS if name in sent and name not in _TAKEN_ONCE and _scale(name)]
        changes = pl.DataFrame([(None, 0), *product(concepts, _STEPS)], _CHANGE, orient="row")
        changes = changes.with_columns(encounter_id=pl.int_range(pl.len()).cast(pl.String).str.zfill(6))
        facts = {"site": "", "shard": 0, "admit_time": _START, "icu_admit_time": _START, "age": 60, "sex": "female"}
        encounters = changes.select("encounter_id", **{name: pl.lit(value) for name, value in facts.items()})
        encounters = pl.concat([ENCOUNTERS.empty(), encounters], how="diagonal_relaxed")
        events = pl.concat([EVENTS.empty(), _charted(changes, concepts, hours)], how="diagonal_relaxed")
        return cls(concepts, _START + hours * _HOUR, encounters, events.select(EVENTS.schema.names()))

    def hourly(self) -> pl.DataFrame:
        return pl.concat([BINS_HOURLY.empty(), *map(BINS_HOURLY.conform, bins_hourly(*self._binning))])

    def twenty_minutes(self) -> pl.DataFrame:
        return pl.concat([BINS_20MIN.empty(), *map(BINS_20MIN.conform, bins_20min(*self._binning))])

    def reliance(self, scores: np.ndarray, inputs: np.ndarray) -> Reliance:
        """From each patient's probability. Where none moves, the concepts that reach the `inputs` weigh the same."""
        odds = logit(scores.clip(1e-9, 1 - 1e-9))
        moves = self._by_concept(np.abs(odds[1:] - odds[0]).round(5))
        read = self._by_concept(np.sum(~np.isclose(inputs[1:], inputs[0], equal_nan=True), axis=1))
        return _deciding(moves or dict.fromkeys(read, 1.0))

    @property
    def _binning(self) -> tuple[Timeline, datetime, timedelta]:
        return Timeline.of(self.encounters, self.events), self.end, self.end - _START

    def _by_concept(self, changes: np.ndarray) -> dict[str, float]:
        means = changes.reshape(len(self.concepts), len(_STEPS)).mean(axis=1).tolist()
        return {name: mean for name, mean in zip(self.concepts, means, strict=True) if mean}


def _scale(name: str) -> tuple[float, float] | None:
    low, high = CONCEPTS[name].normal or (0, 0)
    return ((low + high) / 2, (high - low) / 2) if low < high else _USUAL.get(name)


def _charted(changes: pl.DataFrame, concepts: Sequence[str], hours: int) -> pl.DataFrame:
    """Every concept in every hour, in stored order."""
    rows = [(name, *(_scale(name) or ()), *CONCEPTS[name].plausible) for name in concepts]
    schema = {"concept": pl.String} | dict.fromkeys(["usual", "step", "low", "high"], pl.Float64)
    grid = changes.join(pl.DataFrame(rows, schema, orient="row"), how="cross", maintain_order="left_right")
    grid = grid.join(pl.DataFrame({"hour": range(hours)}), how="cross", maintain_order="left_right")
    progress = (1 - (hours - 1 - pl.col("hour")) / _CHANGING_HOURS).clip(0)
    drift = pl.col("concept").eq_missing(pl.col("changed")) * progress * pl.col("steps") * pl.col("step")
    time = pl.lit(_START) + pl.duration(hours="hour", minutes=40)
    value = (pl.col("usual") + drift).clip("low", "high")
    return grid.select("encounter_id", "concept", time=time, known_time=time, value=value, status=pl.lit("final"))


def _deciding(weights: dict[str, float]) -> Reliance:
    vitals = {name: weight for name, weight in weights.items() if name in VITALS}
    if vitals and max(vitals.values()) >= _VITALS_DECIDE * max(weights.values()):
        weights = vitals
    return {name: weight for name, weight in weights.items() if weight >= _MINOR * max(weights.values())}
