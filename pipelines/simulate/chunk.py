"""One chunk of a simulation, from its seed to its frames."""

from datetime import UTC, datetime, time
from typing import NamedTuple

import numpy as np
import polars as pl

from .bedside import Stays
from .chart import chart
from .course import TIMES, run_course
from .dialect import Clock, raw_events
from .faults import with_faults
from .notes import notes
from .parameters import ILLNESS, Columns
from .patients import RACES, draw_patients
from .scenario import Chunk, Scenario


class Simulated(NamedTuple):
    encounters: pl.DataFrame
    events: pl.DataFrame
    truth: pl.DataFrame


def simulate_chunk(scenario: Scenario, chunk: Chunk) -> Simulated:
    """The raw log of one of `scenario.chunks()`, as its hospital writes it, and the hidden facts behind it."""
    hospital, rng = chunk.hospital, np.random.default_rng(chunk.entropy)
    clock = Clock(hospital, scenario.start, scenario.days)
    traits = draw_patients(chunk.encounters, hospital, rng)
    traits |= _circumstances(traits, scenario, chunk, clock, rng)
    stays = Stays(traits, run_course(traits, scenario.early_hazard_ratio, rng))
    events = pl.concat([*chart(stays, hospital.ordering, rng), *notes(stays, hospital.codes, rng)], rechunk=True)
    admitted = pl.lit(pl.Series(traits["admitted"])).gather(pl.col("who"))
    events = with_faults(events, hospital.mess, rng).with_columns(
        time=_minute(admitted, "hour"), known=_minute(admitted, "known"), end=_minute(admitted, "end")
    )
    facts = _facts(stays, chunk)
    raw = raw_events(events.drop("hour", "punctual"), hospital, clock, facts["encounter_id"])
    return Simulated(_encounters(facts, clock), raw, _truth(facts, stays, scenario, clock))


def _circumstances(
    traits: Columns, scenario: Scenario, chunk: Chunk, clock: Clock, rng: np.random.Generator
) -> Columns:
    """What bears on the chart but not on the course."""
    count, shift = chunk.encounters, scenario.shift
    admitted = rng.integers(clock.end, size=count)
    admitted = admitted[np.lexsort((admitted, traits["person"]))]
    shifted = np.zeros(count)
    if shift and shift.hospital == chunk.hospital.name:
        shifted[admitted >= (shift.start - scenario.start).days * 24 * 60] = shift.size
    return {
        "admitted": admitted,
        "admitted_clock": clock.local.dt.hour().to_numpy()[admitted // 60],
        "oxygen_target": rng.normal(72, 6, count),
        "shift": shifted,
        "decoy": rng.gamma(1, 0.7, count),
    }


def _minute(admitted: pl.Expr, hours: str) -> pl.Expr:
    """Minutes since the start of the period, and null for never."""
    return admitted + (pl.col(hours) * 60).floor().cast(pl.Int64, strict=False)


def _facts(stays: Stays, chunk: Chunk) -> pl.DataFrame:
    traits, name = stays.traits, chunk.hospital.name
    drawn = traits["workup_drawn"] < stays.course.times["discharge"]
    stayed = drawn & (traits["algotime"] <= stays.course.times["discharge"])
    hours = stays.course.times | {"algotime": np.where(stayed, traits["algotime"], np.inf)}
    facts = pl.DataFrame(traits | hours).with_row_index("number", chunk.first + 1)
    facts = facts.with_columns(_minute(pl.col("admitted"), column).alias(column) for column in [*hours, "surgery_end"])
    # A person cannot return after dying or while still in hospital, so such an admission is someone else's.
    can_return = pl.col("death").shift().is_null() & (pl.col("admitted") > pl.col("discharge").shift() + 24 * 60)
    returns = (pl.col("person").diff() == 0) & can_return
    patient = pl.when(returns).then(None).otherwise("number").forward_fill()
    return facts.with_columns(
        encounter_id=f"{name}-E" + pl.col("number").cast(pl.String).str.zfill(7),
        patient_id=f"{name}-P" + patient.cast(pl.String).str.zfill(7),
        hospital=pl.lit(name),
    )


def _encounters(facts: pl.DataFrame, clock: Clock) -> pl.DataFrame:
    icu = pl.when("surgical").then(pl.lit("CSICU")).when("bleeding").then(pl.lit("SICU")).otherwise(pl.lit("MICU"))
    return facts.select(
        "encounter_id",
        "patient_id",
        "hospital",
        admit_time=clock.write(pl.col("admitted")),
        discharge_time=clock.write(pl.col("discharge")),
        age=pl.col("age").cast(pl.Int32),
        sex=pl.when("male").then(pl.lit("male")).otherwise(pl.lit("female")),
        race=pl.col("race").replace_strict(dict(enumerate(RACES))),
        died=pl.when(pl.col("discharge") < clock.end).then(pl.col("death").is_not_null().cast(pl.Int8)),
        icu_admit_time=clock.write(pl.col("icu_admission")),
        icu_discharge_time=clock.write(pl.col("icu_discharge")),
        unit=pl.when(pl.col("icu_admission") < clock.end).then(icu).otherwise(pl.lit("Ward")),
    )


def _truth(facts: pl.DataFrame, stays: Stays, scenario: Scenario, clock: Clock) -> pl.DataFrame:
    """Whole stays, even where the log stops at the end of the period."""
    start = datetime.combine(scenario.start, time(), UTC)
    return facts.rename({"admitted": "admission"}).select(
        "encounter_id",
        "patient_id",
        "hospital",
        *((start + pl.duration(minutes=name)).alias(name) for name in ["admission", "algotime", *TIMES, "surgery_end"]),
        "covid",
        "heart_failure",
        "surgery_ards_chance",
        "shift",
        reason=pl.when("surgical")
        .then(pl.lit("cardiac_surgery"))
        .otherwise(pl.col("reason").replace_strict(dict(enumerate(ILLNESS["reasons"])))),
        open=pl.col("discharge") >= clock.end,
        ards=pl.col("ards_onset").is_not_null(),
        died=pl.col("death").is_not_null(),
        state=pl.DataFrame(stays.course.at_algotime).to_struct(),
    )
