"""Vitals, labs and drugs: when they are ordered, and what they show."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from ...schemas.concepts import CONCEPTS
from .bedside import DEVICES, Bedside, Stays
from .course import STEP_HOURS
from .parameters import ORDERS, VALUES, Columns, weighted
from .rows import rows

WORKUP = ("chemistry", "blood_count", "differential")
CHARTED_ONLY_WITH = {"peep": "pressure_support", "o2_flow": "flow"}


def chart(stays: Stays, ordering: float, rng: np.random.Generator) -> Iterator[pl.DataFrame]:
    count = len(stays.traits["age"])
    steps = np.ceil(stays.course.times["discharge"] / STEP_HOURS).astype(int)
    who = np.repeat(np.arange(count), steps)
    # Each step's orders follow the state at its start, so that an order never anticipates the course.
    rounds = Bedside(stays, who, (np.arange(len(who)) - np.repeat(np.cumsum(steps) - steps, steps)) * STEP_HOURS)
    arrival = Bedside(stays, np.arange(count), np.zeros(count))
    personal = {concept: rng.normal(0, row.get("person", 0), count) for concept, row in VALUES.items()}
    for name, panel in ORDERS["panels"].items():
        orders = _panel_orders(name, panel, rounds, arrival, ordering, rng)
        at = Bedside(stays, orders["who"], orders["hour"])
        for concept in panel["concepts"]:
            if concept == "oxygen_device":
                yield rows(concept, **orders, text=pl.Series(DEVICES).gather(at.device))
                continue
            at.known[concept] = _measure(concept, at, personal[concept], rng)
            found = rows(concept, **orders, value=at[concept])
            yield found.filter(at[CHARTED_ONLY_WITH[concept]] > 0) if concept in CHARTED_ONLY_WITH else found
    for name, drug in ORDERS["drugs"].items():
        yield _doses(name, drug, rounds, rng)


def _spread(per_day: dict[str, float], factor: float, rounds: Bedside, rng: np.random.Generator) -> Columns:
    """Moments at the given rate, about evenly spaced: one falls each time the running total of the rate gains 1."""
    rate = np.broadcast_to(np.maximum(weighted(per_day, rounds), 0), len(rounds)) * (factor * STEP_HOURS / 24)
    total = np.cumsum(rate)
    ticks = np.arange(np.ceil(total[-1])) + rng.random()
    ticks += rng.uniform(0, 0.3, len(ticks))
    ticks = ticks[ticks < total[-1]]
    step = np.searchsorted(total, ticks, side="right")
    return {"who": rounds.who[step], "hour": rounds.hour[step] + STEP_HOURS * (1 - (total[step] - ticks) / rate[step])}


def _panel_orders(
    name: str, panel: dict[str, Any], rounds: Bedside, arrival: Bedside, ordering: float, rng: np.random.Generator
) -> Columns:
    traits, times = rounds.stays.traits, rounds.stays.course.times
    first = np.flatnonzero(rng.random(len(arrival)) < weighted(panel.get("on_arrival", {}), arrival))
    parts = [
        {"who": first, "hour": rng.uniform(0, 0.25 if name == "vitals" else 1.5, len(first))},
        _spread(panel.get("per_day", {}), ordering, rounds, rng),
    ]
    if name == "breathing":
        parts += [{"who": arrival.who, "hour": times[change]} for change in ("intubation", "extubation")]
    if name == "blood_gas":
        for hours in (0.5, 3.5):
            parts += [{"who": arrival.who, "hour": traits["surgery_end"] + hours + rng.random(len(arrival))}]
    who, hour = (np.concatenate([part[column] for part in parts]) for column in ("who", "hour"))
    known = hour + panel["minutes"] / 60 * rng.lognormal(0, 0.4, len(who))
    orders = {
        "who": who,
        "hour": hour,
        "known": known,
        "punctual": np.arange(len(who)) < len(first) * (name == "vitals"),
    }
    if name == "differential":
        orders = {column: values[hour > traits["workup_known"][who]] for column, values in orders.items()}
    if name in WORKUP:
        workup = [arrival.who, traits["workup_drawn"], traits["workup_known"], np.ones(len(arrival), bool)]
        orders = {column: np.append(orders[column], more) for column, more in zip(orders, workup, strict=True)}
    during = orders["hour"] < times["discharge"][orders["who"]]
    return {column: values[during] for column, values in orders.items()}


def _measure(concept: str, at: Bedside, personal: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    row, (least, most) = VALUES[concept], CONCEPTS[concept].plausible
    value = weighted(row["mean"], at) + personal[at.who] + row.get("noise", 0) * rng.standard_normal(len(at))
    if factor := row.get("times"):
        value = np.exp(value) * (at[factor] if isinstance(factor, str) else factor)
    return np.clip(value, row.get("least", least), row.get("most", most)).round(row.get("digits", 0))


def _doses(name: str, drug: dict[str, Any], rounds: Bedside, rng: np.random.Generator) -> pl.DataFrame:
    given = _spread(drug["per_day"], 1, rounds, rng)
    hour, discharge = given["hour"], rounds.stays.course.times["discharge"][given["who"]]
    dose = (drug["dose"] * rng.choice([0.5, 1, 1, 1.5, 2], len(hour))).round(3)
    end = (
        {"end": np.minimum(hour + drug["hours"] * rng.uniform(0.6, 1.4, len(hour)), discharge)}
        if "hours" in drug
        else {}
    )
    known = hour + rng.uniform(0, 0.25, len(hour))
    return rows("medication", **given, **end, known=known, text=name, value=dose, detail=drug["unit"]).filter(
        hour < discharge
    )
