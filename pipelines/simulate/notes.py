"""What staff and coders write down: diagnoses, operations, limits on care and COVID-19 tests."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from .bedside import Stays
from .parameters import ILLNESS
from .rows import rows


def notes(stays: Stays, system: str, rng: np.random.Generator) -> Iterator[pl.DataFrame]:
    yield from _diagnoses(stays, system, rng)
    yield from _covid(stays, rng)
    yield from _operations(stays)
    yield _note(stays, "code_status", stays.course.times["dnr_order"], text="DNR")


def _note(
    stays: Stays, concept: str, hour: np.ndarray, delay: float = 0.1, **columns: np.ndarray | pl.Series | str
) -> pl.DataFrame:
    """One row for each admission that is still there at its `hour`."""
    who = np.flatnonzero(hour <= stays.course.times["discharge"])
    chosen = {name: values if isinstance(values, str) else values[who] for name, values in columns.items()}
    return rows(concept, who=who, hour=hour[who], known=hour[who] + delay, **chosen)


def _when(holds: np.ndarray, hour: np.ndarray) -> np.ndarray:
    return np.where(holds, hour, np.inf)


def _diagnoses(stays: Stays, system: str, rng: np.random.Generator) -> Iterator[pl.DataFrame]:
    traits, times, codes = stays.traits, stays.course.times, ILLNESS["codes"]
    count, column = len(traits["age"]), ["icd10", "icd9"].index(system)
    history, billing = rng.uniform(0.1, 1.5, count), times["discharge"] + rng.uniform(12, 120, count)

    def dated(code: list[str], hour: np.ndarray) -> pl.DataFrame:
        return _note(stays, "diagnosis", hour, text=code[column], detail=system)

    def billed(code: list[str], holds: np.ndarray) -> pl.DataFrame:
        who = np.flatnonzero(holds)
        return rows("diagnosis", who=who, known=billing[who], text=code[column], detail=system)

    def sometimes(chance: float) -> np.ndarray:
        return rng.random(count) < chance

    for name, condition in ILLNESS["conditions"].items():
        yield dated(condition["codes"], _when(traits[name] & sometimes(0.85), history))
        yield billed(condition["codes"], traits[name] & sometimes(0.4))
    for name, reason in ILLNESS["reasons"].items():
        yield dated(reason["codes"], _when(traits[name] & ~traits["surgical"] & sometimes(0.8), history + 1))
    yield dated(codes["ards"], times["ards_diagnosis"])
    septic, peak = (
        np.isfinite(times["sepsis_onset"]),
        {organ: level.max(axis=0) for organ, level in stays.course.levels.items()},
    )
    noticed = np.minimum(times["sepsis_onset"] + rng.gamma(2, 5, count), times["discharge"])
    yield dated(codes["sepsis"], _when(septic, noticed))
    yield billed(codes["septic_shock"], septic & (peak["shock"] > 2.2))
    failing = peak["lung"] + rng.normal(0, 0.4, count) > 2.2
    yield billed(codes["respiratory_failure"], failing)
    yield billed(codes["dnr"], np.isfinite(times["dnr_order"]) & sometimes(0.7))


def _covid(stays: Stays, rng: np.random.Generator) -> Iterator[pl.DataFrame]:
    covid, count = stays.traits["covid"], len(stays.traits["age"])
    swab = _when(rng.random(count) < 0.25 + 0.7 * np.minimum(stays.traits["lung"] + covid, 1), rng.uniform(0, 3, count))
    result = pl.Series(["negative", "positive"]).gather((covid & (rng.random(count) < 0.9)).astype(int))
    yield _note(stays, "covid_test", swab, delay=4, text=result)
    # ICD-9 has no code for it.
    coded = np.minimum(rng.uniform(7, 20, count), stays.course.times["discharge"])
    yield _note(stays, "diagnosis", _when(covid, coded), text="U07.1", detail="icd10")


def _operations(stays: Stays) -> Iterator[pl.DataFrame]:
    traits = stays.traits
    name = pl.Series(ILLNESS["surgery"]["operations"]).gather(traits["operation"])
    yield _note(stays, "procedure", traits["surgery_start"], text=name, end=traits["surgery_end"])
    off_bypass = traits["surgery_end"] - 0.75
    yield _note(stays, "bypass_time", off_bypass, value=traits["bypass_minutes"])
    yield _note(stays, "clamp_time", off_bypass, value=traits["clamp_minutes"])
    for given, product in ("red_cells", "red cells"), ("plasma", "plasma"), ("platelet_units", "platelets"):
        yield _note(stays, "transfusion", _when(traits[given], off_bypass + 0.2), text=product)
