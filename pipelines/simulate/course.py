"""The hidden course of a stay: a Markov chain in steps of two hours.

Infection, lung injury and shock each follow a push, which fades with recovery and is renewed by setbacks. They set the
hazards of everything else. Nothing that is charted feeds back into the chain.
"""

from dataclasses import dataclass

import numpy as np

from .parameters import ILLNESS, Columns, weighted
from .patients import ORGANS

STEP_HOURS = 2
MAX_STEPS = 60 * 24 // STEP_HOURS
CRITICAL = 4.5
TRAITS = ["older", "frailty", "vulnerability", "recovery_hours", "algotime"]
TRAITS += ["surgery_start", "surgery_end", "surgery_ards_chance"]
TIMES = ["ards_onset", "ards_diagnosis", "sepsis_onset", "icu_admission", "icu_discharge"]
TIMES += ["intubation", "extubation", "dnr_order", "death", "discharge"]


@dataclass(frozen=True)
class Course:
    levels: Columns
    """Each organ's illness, by step and admission."""
    times: Columns
    """When each of TIMES happened. A death is also a discharge."""
    at_algotime: Columns
    """The whole state at the end of the step that holds algotime, or at discharge if that came first."""


def run_course(traits: Columns, early_hazard_ratio: float, rng: np.random.Generator) -> Course:
    count = len(traits["age"])
    state = {name: traits[name].copy() for name in [*TRAITS, *ORGANS, *(f"{organ}_push" for organ in ORGANS)]}
    state |= {name: np.full(count, np.inf) for name in TIMES} | {"hour": np.zeros(count)}
    levels = {organ: np.zeros((MAX_STEPS + 2, count), np.float32) for organ in ORGANS}
    times = {name: state[name].copy() for name in TIMES}
    at_algotime = {name: values.copy() for name, values in state.items()}
    rows, step = np.arange(count), 0
    for organ in ORGANS:
        levels[organ][0] = state[organ]
    while len(rows):
        _begin_ards(state, rng.random(len(rows)) < ards_chance(state), rng)
        advance(state, rng, early_hazard_ratio)
        step += 1
        for organ in ORGANS:
            levels[organ][step, rows] = state[organ]
        left = np.isfinite(state["discharge"])
        wait = state["algotime"] - state["hour"]
        _store(at_algotime, state, rows, (wait > -STEP_HOURS) & (left | (wait <= 0)))
        _store(times, state, rows, left)
        if left.any():
            state, rows = {name: values[~left] for name, values in state.items()}, rows[~left]
    return Course(levels, _ended(times), at_algotime)


def ards_chance(state: Columns) -> np.ndarray:
    """The chance that ARDS begins now."""
    usual = _chance("ards", state | {"arriving": state["hour"] == 0})
    chance = np.maximum(usual, _just_operated(state) * state["surgery_ards_chance"])
    return chance * np.isinf(state["ards_onset"])


def advance(state: Columns, rng: np.random.Generator, early_hazard_ratio: float = 1.0) -> None:
    """Take one step, in place. The caller decides whether ARDS begins."""
    now, count = state["hour"], len(state["hour"])
    seen = state | {
        "severity": severity(state["infection"], state["lung"], state["shock"]),
        "arriving": now == 0,
        "in_icu": np.isfinite(state["icu_admission"]) & np.isinf(state["icu_discharge"]),
        "dnr": np.isfinite(state["dnr_order"]),
    }
    _care(seen, early_hazard_ratio, rng)
    setback = np.flatnonzero(rng.random(count) < _chance("setback", seen))
    operating = (now <= state["surgery_end"]) & (state["surgery_end"] < now + STEP_HOURS)
    fading = np.exp(-STEP_HOURS / state["recovery_hours"])
    size = rng.gamma(2, 0.5, len(setback))
    for organ, strain in zip(ORGANS, (0.4, 0.15, 0.6), strict=True):
        push = state[f"{organ}_push"] * fading + strain * operating
        push[setback] += size * rng.uniform(0.1, 1.2, len(setback))
        target = push if organ == "infection" else push + 0.3 * np.maximum(state["infection"] - 1, 0)
        wander = (0.04 + 0.04 * state[organ]) * rng.normal(size=count)
        state[organ] = np.clip(state[organ] + 0.13 * (target - state[organ]) + wander, 0, CRITICAL)
        state[f"{organ}_push"] = push
    state["hour"] = now + STEP_HOURS


def severity(infection: np.ndarray, lung: np.ndarray, shock: np.ndarray) -> np.ndarray:
    return np.sqrt((0.6 * infection) ** 2 + lung**2 + shock**2)


def _care(state: Columns, early_hazard_ratio: float, rng: np.random.Generator) -> None:
    """Decide this step's events, and write their times into the state's own arrays."""
    now, in_icu = state["hour"], state["in_icu"]

    def happens(name: str, hazard: str, possible: np.ndarray | bool, ratio: np.ndarray | float = 1.0) -> np.ndarray:
        rows = np.flatnonzero((rng.random(len(now)) < _chance(hazard, state, ratio)) & possible & np.isinf(state[name]))
        state[name][rows] = now[rows] + STEP_HOURS * rng.uniform(0.05, 1, len(rows))
        return rows

    # A planned operation runs its course: nobody leaves, or is intubated for another reason, until it is over.
    planned = np.isfinite(state["surgery_end"]) & (now < state["surgery_end"] + 4)
    for name, time in ("intubation", "surgery_start"), ("icu_admission", "surgery_end"):
        np.copyto(state[name], state[time], where=planned & (state[time] < now + STEP_HOURS))
    ventilated = np.isfinite(state["intubation"]) & np.isinf(state["extubation"])
    happens("sepsis_onset", "sepsis", True)
    happens("dnr_order", "dnr", ~planned)
    happens("icu_admission", "icu_admission", ~planned)
    happens("extubation", "extubation", ventilated & ~planned & (now > state["intubation"] + 6))
    rows = happens("intubation", "intubation", ~planned & ~state["dnr"] & np.isinf(state["icu_discharge"]))
    state["icu_admission"][rows] = np.minimum(state["icu_admission"][rows], state["intubation"][rows])
    ventilated[rows] = True
    happens("icu_discharge", "icu_discharge", in_icu & ~ventilated & (now > state["icu_admission"] + 12))
    early = state["ards_diagnosis"] < np.minimum(state["algotime"], now)
    happens("death", "death", ~planned & (now > 0), np.where(early, early_hazard_ratio, 1))
    undiagnosed = np.isfinite(state["ards_onset"]) & (now < state["ards_diagnosis"])
    on_ward = np.isinf(state["icu_admission"]) | (state["icu_discharge"] < now)
    happens("discharge", "discharge", on_ward & ~planned & ~undiagnosed & (now >= 20))
    np.copyto(state["discharge"], state["death"], where=np.isfinite(state["death"]))
    state["discharge"][np.isinf(state["discharge"]) & (now >= (MAX_STEPS - 1) * STEP_HOURS)] = MAX_STEPS * STEP_HOURS


def _chance(hazard: str, state: Columns, ratio: np.ndarray | float = 1.0) -> np.ndarray:
    return -np.expm1(-STEP_HOURS * ratio * np.exp(weighted(ILLNESS["hazards"][hazard], state)))


def _just_operated(state: Columns) -> np.ndarray:
    return (state["surgery_end"] < state["hour"]) & (state["hour"] <= state["surgery_end"] + STEP_HOURS)


def _begin_ards(state: Columns, begins: np.ndarray, rng: np.random.Generator) -> None:
    rows = np.flatnonzero(begins)
    now = state["hour"][rows]
    state["ards_onset"][rows] = now
    state["ards_diagnosis"][rows] = now + rng.gamma(2, np.where(now == 0, 4, 36))
    injury = rng.gamma(6, 0.25, len(rows))
    state["lung_push"][rows] += injury
    # The injury of an operation shows within hours. Otherwise it builds over a day.
    state["lung"][rows] += 0.8 * injury * _just_operated(state)[rows]


def _store(target: Columns, state: Columns, rows: np.ndarray, chosen: np.ndarray) -> None:
    picked = np.flatnonzero(chosen)
    if len(picked):
        for name, values in target.items():
            values[rows[picked]] = state[name][picked]


def _ended(times: Columns) -> Columns:
    """Cut what was due after the stay's end. What had begun ends with it, and ARDS is diagnosed at the latest then."""
    end = times["discharge"]
    times = {name: np.where(values <= end, values, np.inf) for name, values in times.items()}
    for begin, finish in ("icu_admission", "icu_discharge"), ("intubation", "extubation"), TIMES[:2]:
        times[finish] = np.where(np.isfinite(times[begin]), np.minimum(times[finish], end), np.inf)
    return times
