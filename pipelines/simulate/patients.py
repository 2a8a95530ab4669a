"""Who is admitted, and why. Times are hours after admission, and infinite for what never happens."""

import numpy as np
from scipy.special import expit

from .parameters import ILLNESS, Columns, weighted
from .scenario import Hospital

ORGANS = ("infection", "lung", "shock")
RACES = {"White": 0.6, "Black": 0.17, "Hispanic": 0.12, "Asian": 0.06, "Other": 0.05}
READMITTED = 0.15


def draw_patients(count: int, hospital: Hospital, rng: np.random.Generator) -> Columns:
    """One row per admission. Neighbouring rows with the same `person` share their lasting traits."""
    person = np.cumsum(rng.random(count) >= READMITTED * (np.arange(count) > 0)) - 1
    traits = {name: values[person] for name, values in _people(count, hospital, rng).items()} | {"person": person}
    traits["surgical"] &= np.diff(person, prepend=-1) > 0
    traits |= _presentation(traits, hospital, rng)
    traits |= _operation(traits, rng)
    return traits | _workup(traits, hospital, rng)


def _people(count: int, hospital: Hospital, rng: np.random.Generator) -> Columns:
    age = np.round(18 + 82 * rng.beta(6 * (hospital.age - 18) / 82, 6 * (100 - hospital.age) / 82, count))
    people = {
        "age": age,
        "older": (age - 61) / 16,
        "male": rng.random(count) < 0.51,
        "race": rng.choice(len(RACES), count, p=list(RACES.values())),
        "frailty": rng.normal(size=count),
        "vulnerability": rng.normal(size=count),
        "surgical": rng.random(count) < hospital.surgery,
    }
    for name, condition in ILLNESS["conditions"].items():
        people[name] = rng.random(count) < expit(weighted(condition["odds"], people))
    return people | {
        "wasting": 0.5 * people["frailty"] + 0.85 * rng.normal(size=count),
        "weak_heart": 1.6 * people["heart_failure"] + rng.normal(-0.3, 0.7, count),
        "congestion": 0.6 * people["heart_failure"] + rng.normal(size=count),
        "inflamed": rng.normal(size=count),
        "gas_exchange": rng.normal(0, 0.07, count) - 0.03 * people["older"] - 0.1 * people["copd"],
    }


def _presentation(traits: Columns, hospital: Hospital, rng: np.random.Generator) -> Columns:
    count, reasons = len(traits["age"]), ILLNESS["reasons"]
    reason = np.argmax([weighted(row["weight"], traits) + rng.gumbel(size=count) for row in reasons.values()], axis=0)
    reason[traits["surgical"]] = list(reasons).index("other")
    gravity = hospital.acuity * rng.lognormal(0.1 * traits["frailty"], 0.35) * np.where(traits["surgical"], 0.5, 1)
    pushes = np.array([row["push"] for row in reasons.values()])[reason].T
    pushes = pushes * gravity * rng.lognormal(0, 0.3, pushes.shape)
    # Some arrive at their worst, and others on the way there.
    stage = rng.uniform(0.35, 1.05, count)
    return {
        "reason": reason,
        **{name: reason == index for index, name in enumerate(reasons)},
        **{f"{organ}_push": push for organ, push in zip(ORGANS, pushes, strict=True)},
        **{organ: push * stage for organ, push in zip(ORGANS, pushes, strict=True)},
        "recovery_hours": rng.lognormal(np.log(90) + 0.1 * traits["frailty"], 0.35),
    }


def _operation(traits: Columns, rng: np.random.Generator) -> Columns:
    count, surgery = len(traits["age"]), ILLNESS["surgery"]
    operation = rng.choice(len(surgery["shares"]), count, p=surgery["shares"])
    bypass = np.round(np.array(surgery["bypass_minutes"])[operation] * rng.lognormal(0, 0.27, count))
    long_bypass = np.log(bypass / 105) / 0.31
    blood_loss = 0.6 * long_bypass + 0.7 * traits["anemia"] + rng.normal(0, 0.8, count)
    start = np.where(traits["surgical"], rng.uniform(14, 60, count), np.inf)
    facts = {
        "operation": operation,
        "bypass_minutes": bypass,
        "clamp_minutes": np.round(bypass * rng.uniform(0.5, 0.82, count)),
        "long_bypass": long_bypass,
        "surgery_start": start,
        "surgery_end": start + bypass / 60 + rng.uniform(2, 3, count),
        "red_cells": rng.random(count) < expit(blood_loss - 0.8),
        "plasma": rng.random(count) < expit(blood_loss - 1.6),
        "platelet_units": rng.random(count) < expit(blood_loss - 2.2),
    }
    return facts | {"surgery_ards_chance": traits["surgical"] * expit(weighted(surgery["ards"], traits | facts))}


def _workup(traits: Columns, hospital: Hospital, rng: np.random.Generator) -> Columns:
    """When the first full blood work, with a differential, is due. It completes the inputs of Lam et al. (2022)."""
    count = len(traits["age"])
    at_once = (rng.random(count) < expit(traits["infection"] - 1.9) * hospital.ordering) | traits["surgical"]
    drawn = np.where(at_once, rng.uniform(0.75, 4, count), 1 + rng.gamma(2, 27, count))
    known = drawn + rng.uniform(0.5, 2, count)
    return {"workup_drawn": drawn, "workup_known": known, "algotime": known + 40 / 60}
