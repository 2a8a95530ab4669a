"""The labels of every task. Each encounter's rows come from that encounter alone."""

from datetime import datetime, timedelta

import polars as pl

from ..schemas.settings import Settings
from .ards.labels import label_ards
from .bins.deaths import ended_by_death
from .surgery.labels import label_surgery
from .tasks.labels import label_task


def label_encounters(
    encounters: pl.DataFrame, events: pl.DataFrame, complete_through: datetime | None, settings: Settings
) -> pl.DataFrame:
    """Rows of task, encounter_id, time, target, value and onset_time, for encounters of one site."""
    encounters = ended_by_death(encounters, events)
    labels = [
        label_ards(encounters, events, complete_through, settings.ards.labels),
        label_surgery(encounters, events, complete_through, settings.surgery.labels),
    ]
    max_stay = timedelta(days=settings.load.max_stay_days)
    for name, task in settings.tasks.items():
        if task.enabled:
            rows = label_task(task, encounters, events, complete_through, max_stay)
            labels.append(rows.select(pl.lit(name).alias("task"), pl.all()))
    return pl.concat(labels).sort("task", "encounter_id", "time", "target")


def label_settings(settings: Settings) -> str:
    """The settings that labels depend on. When they change, the lake is labelled again."""
    files = "".join(name + task.labelling for name, task in sorted(settings.tasks.items()))
    return settings.ards.labels.model_dump_json() + settings.surgery.labels.model_dump_json() + files
