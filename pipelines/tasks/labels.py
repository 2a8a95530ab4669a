"""When a task predicts, and its label at each of those times."""

from datetime import datetime, timedelta

import polars as pl

from ...schemas.contract import TIME
from ...schemas.settings.tasks import Label, TaskFile
from ..bins.deaths import ended_by_death
from ..bins.timeline import STAY_END, STAY_START
from ..ventilation import episodes, severity
from .events import STANDS, STANDS_UNDATED, holds, matching

HOUR = timedelta(hours=1)

_TIME, _ONSET = pl.col("time"), pl.col("onset")
_READ = (
    "encounter_id",
    "concept",
    "time",
    "time_note",
    "known_time",
    "superseded_time",
    "end_time",
    "value",
    "text",
    "unit",
)


def stays_of(encounters: pl.DataFrame, task: TaskFile) -> pl.DataFrame:
    """The encounters that the task predicts for, with their `start`, and their `end` unless they are open."""
    stays = encounters.drop_nulls("icu_admit_time") if task.cohort.icu else encounters
    return stays.with_columns(start=STAY_START, end=STAY_END).sort("encounter_id")


def sources(label: Label) -> list[str]:
    """A site that sends none of these concepts cannot say who has the event."""
    return [label.event.concept] if label.event else ["oxygen_device", "peep"] * (label.kind == "ventilation")


def onsets(events: pl.DataFrame, label: Label) -> pl.DataFrame:
    """The first `onset` in each encounter that has one, for a label that ends the predictions."""
    if label.event:
        return matching(events, label.event).filter(STANDS).group_by("encounter_id").agg(onset=_TIME.min())
    return episodes.first_episodes(events.filter(pl.col("concept").is_in(episodes.CONCEPTS), STANDS))


def label_task(
    task: TaskFile,
    encounters: pl.DataFrame,
    events: pl.DataFrame,
    complete_through: datetime | None,
    max_stay: timedelta,
) -> pl.DataFrame:
    """Rows of encounter_id, time, target, value and onset_time. A stay that cannot have the label has none."""
    through = pl.min_horizontal(pl.lit(complete_through, TIME).fill_null(STAY_START), pl.col("admit_time") + max_stay)
    stays = stays_of(ended_by_death(encounters, events), task).select(
        "encounter_id", "start", "end", "discharge_time", "died", seen=pl.col("end").fill_null(through), through=through
    )
    label = {"death": _deaths, "recorded": _recorded}.get(task.label.kind, _onsets)
    rows = label(task, stays, events)
    return rows.select("encounter_id", "time", "target", pl.col("value").cast(pl.Float64), onset_time="onset")


def _moments(task: TaskFile, stays: pl.DataFrame, until: pl.Expr) -> pl.DataFrame:
    times = task.times
    last = ((until - pl.col("start")).dt.total_microseconds() // 3_600_000_000).clip(upper_bound=times.last_hour)
    hours = stays.filter(last >= times.first_hour).with_columns(
        hour=pl.int_ranges(times.first_hour, last + 1, times.every_hours)
    )
    time = pl.col("start") + pl.duration(hours="hour")
    return hours.explode("hour").with_columns(time=time, target=pl.lit(task.label.target))


def _follows(label: Label, over: pl.Expr) -> pl.Expr:
    """Whether the onset comes within the horizon. That is undecided until it does, or the horizon or stay is over."""
    if label.horizon_hours is None:
        return pl.when(_ONSET.is_not_null() | over).then(_ONSET.is_not_null())
    horizon = _TIME + label.horizon_hours * HOUR
    return pl.when(horizon >= _ONSET).then(True).when(over | (pl.col("through") >= horizon)).then(False)


def _deaths(task: TaskFile, stays: pl.DataFrame, _events: pl.DataFrame) -> pl.DataFrame:
    left = pl.col("discharge_time").is_not_null()
    stays = stays.filter(pl.col("died").is_not_null() | ~left).with_columns(
        onset=pl.when("died").then("discharge_time")
    )
    return _moments(task, stays, pl.col("seen")).with_columns(value=_follows(task.label, left))


def _onsets(task: TaskFile, stays: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
    needed = [task.label.event.concept] if task.label.event else [*episodes.CONCEPTS, "pao2", "spo2"]
    if task.label.event:
        # An undated code says that the event happened but not when, so it takes the stay's labels away.
        found = matching(events, task.label.event)
        unplaced = found.filter(STANDS_UNDATED).join(found.filter(STANDS), on="encounter_id", how="anti")
        stays = stays.join(unplaced, on="encounter_id", how="anti")
    theirs = pl.col("encounter_id").is_in(stays["encounter_id"].implode())
    events = (
        events.lazy().filter(pl.col("concept").is_in(needed)).filter(theirs, STANDS).select(*_READ, "status").collect()
    )
    stays = stays.join(onsets(events, task.label), on="encounter_id", how="left", maintain_order="left")
    stays = stays.with_columns(onset=pl.when(_ONSET.le(pl.col("end")).fill_null(True)).then(_ONSET))
    rows = _moments(task, stays, pl.min_horizontal("seen", "onset"))
    labels = rows.with_columns(value=_follows(task.label, pl.col("end").is_not_null()).cast(pl.Float64))
    if task.label.kind != "ventilation":
        return labels
    step = task.times.every_hours * HOUR
    passed = pl.col("end").is_not_null() | _ONSET.is_not_null() | (pl.col("through") >= _TIME + step)
    scale = pl.when(passed).then(severity.severity(rows, events, step))
    return pl.concat([labels, rows.with_columns(target=pl.lit(severity.TARGET), value=scale)])


def _recorded(task: TaskFile, stays: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
    """A prediction takes the label that was recorded for the hour which it ends."""
    assert task.label.event
    recorded = events.lazy().filter(pl.col("concept") == task.label.event.concept, STANDS)
    ends = pl.col("start") + pl.duration(hours=(_TIME - pl.col("start")).dt.total_microseconds() // 3_600_000_000 + 1)
    hourly = (
        recorded.select("encounter_id", "time", value=holds(task.label.event))
        .join(stays.lazy().select("encounter_id", "start"), on="encounter_id", how="inner")
        .group_by("encounter_id", ends.alias("time"))
        .agg(pl.col("value").any())
        .collect()
    )
    first = hourly.group_by("encounter_id").agg(onset=_TIME.filter("value").min() + task.label.lead_hours * HOUR)
    rows = _moments(task, stays.join(first, on="encounter_id", how="inner"), pl.col("seen"))
    return rows.join(hourly, on=["encounter_id", "time"], how="left")
