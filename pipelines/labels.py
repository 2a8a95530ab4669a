"""The labels of every task. Each encounter's rows come from that encounter alone."""

from datetime import datetime

import polars as pl

from ..schemas.settings import Settings
from .ards.labels import label_ards
from .surgery.labels import label_surgery


def label_encounters(
    encounters: pl.DataFrame, events: pl.DataFrame, complete_through: datetime | None, settings: Settings
) -> pl.DataFrame:
    """Rows of task, encounter_id, time, target, value and onset_time, for encounters of one site."""
    labels = label_ards(encounters, events, complete_through, settings.ards.labels)
    labels = pl.concat([labels, label_surgery(encounters, events, complete_through, settings.surgery.labels)])
    return labels.sort("task", "encounter_id", "time", "target")


def label_settings(settings: Settings) -> str:
    """The settings that labels depend on. When they change, the lake is labelled again."""
    return settings.ards.labels.model_dump_json() + settings.surgery.labels.model_dump_json()
