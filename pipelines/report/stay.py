"""One stay on a timeline: its measurements, scores, alerts and main reasons."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import polars as pl

from ...schemas.concepts import CONCEPTS, MEASUREMENTS
from .parts import Listing, Row, number, titled

HOUR = timedelta(hours=1)
VITALS = {"heart_rate": "HR", "resp_rate": "RR", "spo2": "SpO2", "fio2": "FiO2", "sbp": "SBP", "temperature": "Temp"}
_MOST_STEPS = 40


@dataclass(frozen=True)
class Scores:
    """One task's scores for the stay, from the model that serves at its site or as they were given live."""

    task: str
    target: str
    live: bool
    rows: pl.DataFrame
    """model, version, time, score, indeterminate, `alert`"""
    threshold: float | None
    onset: datetime | None
    reasons: Mapping[datetime, str]

    @property
    def name(self) -> str:
        return self.task + " (live)" * self.live


def notable(rows: pl.DataFrame) -> pl.DataFrame:
    """The scores that call for reasons: the alerts, and the highest."""
    return rows.filter(pl.col("alert") | (pl.int_range(pl.len()) == pl.col("score").arg_max()))


@dataclass(frozen=True)
class Stay:
    encounter: Row
    events: pl.DataFrame
    """The dated versions that stand, in order."""
    scores: Sequence[Scores]
    simulated: bool

    def hours(self, time: datetime) -> float:
        return (time - self.encounter["admit_time"]) / HOUR

    def values(self, concept: str) -> pl.DataFrame:
        return self.events.filter(concept=concept).drop_nulls("value")

    @property
    def heading(self) -> str:
        stay = self.encounter
        who = ", ".join(filter(None, [stay["sex"], "" if stay["age"] is None else f"aged {stay['age']:.0f}"]))
        admitted = f"Admitted to {stay['hospital']} at {stay['admit_time']:%Y-%m-%d %H:%M} UTC, which is hour 0"
        ended = stay["discharge_time"] or stay["died"]
        return f"{admitted}{f'; {who}' if who else ''}. {'' if ended else 'The stay is open.'}".strip()

    def milestones(self) -> list[tuple[datetime, str]]:
        stay = self.encounter
        found = [
            (stay["admit_time"], "admitted"),
            (stay["icu_admit_time"], "into ICU"),
            (stay["icu_discharge_time"], "out of ICU"),
        ]
        found += [(own.onset, f"onset of {own.target}") for own in self.scores]
        found.append((stay["discharge_time"], "died" if stay["died"] else "discharged"))
        return sorted(dict.fromkeys((time, what) for time, what in found if time), key=lambda pair: pair[0])

    def happenings(self) -> list[tuple[datetime, str]]:
        charted = self.events.filter(
            pl.col("concept").is_in(["oxygen_device", "procedure", "code_status", "diagnosis"])
        )
        changes = charted.drop_nulls("text").filter(pl.col("text").ne_missing(pl.col("text").shift().over("concept")))
        found = [
            (time, f"{concept.replace('_', ' ')} {text}")
            for time, concept, text in changes.select("time", "concept", "text").rows()
        ]
        found += [(time, f"ALERT {own.name}") for own in self.scores for time in own.rows.filter("alert")["time"]]
        return sorted([*self.milestones(), *found], key=lambda pair: pair[0])


def timeline(stay: Stay) -> Listing:
    happenings, measured = stay.happenings(), stay.events.drop_nulls("value")
    times = [
        *measured["time"],
        *(time for time, _ in happenings),
        *(t for own in stay.scores for t in own.rows["time"]),
    ]
    # Values from long before admission must not widen the steps.
    span = stay.hours(max(times))
    width = next(
        (hours for hours in (1, 2, 3, 4, 6, 12) if span < hours * _MOST_STEPS), 24 * (int(span / 24) // _MOST_STEPS + 1)
    )

    def step(time: datetime) -> int:
        return int(stay.hours(time) // width)

    columns: dict[str, dict[int, str]] = {}
    for concept, title in VITALS.items():
        columns[title] = {step(row["time"]): _value(row) for row in stay.values(concept).to_dicts()}
    for own in stay.scores:
        columns[own.name] = {step(row["time"]): _risk(row) for row in own.rows.sort("score").to_dicts()}
    columns = {title: cells for title, cells in columns.items() if cells}
    notes: dict[int, list[str]] = {}
    for time, what in happenings:
        notes.setdefault(step(time), []).append(what)
    rows = [
        [
            f"{at * width:,}",
            *(cells.get(at, "") for cells in columns.values()),
            "; ".join(dict.fromkeys(notes.get(at, ()))),
        ]
        for at in sorted({*notes, *(at for cells in columns.values() for at in cells)})
    ]
    unsure = any(own.rows["indeterminate"].any() for own in stay.scores)
    caption = f"Each row covers {width} h, with its last values and highest scores."
    caption += " A score with ? was indeterminate." * unsure
    return Listing("The stay", caption, ["Hour", *columns, "What happened"], rows, (len(columns) + 1,))


def reasons(stay: Stay) -> Iterator[Listing]:
    found = sorted(
        ((row["time"], own, row) for own in stay.scores for row in notable(own.rows).to_dicts()), key=lambda one: one[0]
    )
    rows = [
        [
            f"{stay.hours(time):,.1f}",
            f"{'Alert' if row['alert'] else 'Highest score'}: {own.target}{' (live)' * own.live}",
            f"{row['model']} {row['version']}",
            _risk(row),
            "" if own.threshold is None else f"{own.threshold:.1%}",
            own.reasons.get(time, "None were recorded, and the inputs have changed since."),
        ]
        for time, own, row in found
    ]
    if rows:
        caption = "Reasons describe the model, and not the illness. In brackets is the score if that input were "
        caption += "unknown or, for ards, normal."
        yield Listing(
            "Alerts and main reasons",
            caption,
            ["Hour", "What", "Model", "Score", "Threshold", "Main reasons"],
            rows,
            (1, 2, 5),
        )


def measurements(stay: Stay) -> Iterator[Listing]:
    rows = []
    for name in MEASUREMENTS:
        if own := stay.values(name).to_dicts():
            ordered, normal = sorted(own, key=lambda row: row["value"]), CONCEPTS[name].normal
            values = map(_value, (own[0], ordered[0], ordered[-1], own[-1]))
            rows.append([titled(name), str(len(own)), *values, " to ".join(map(number, normal))])
    if rows:
        columns = ["Measurement", "Values", "First", "Lowest", "Highest", "Last", "Normal"]
        yield Listing("Vitals and labs", "As they stand now, after any corrections.", columns, rows)


def _value(row: Row) -> str:
    return (row["bound"] or "") + number(row["value"])


def _risk(row: Row) -> str:
    return f"{row['score']:.1%}" + "?" * bool(row["indeterminate"])
