"""Small charts for the tasks that files define. Times are hours after ICU admission."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
from specs import MAX_STAY, Tables, tables

from lungcast.pipelines.tasks.cohort import labelled_moments
from lungcast.pipelines.tasks.hours import Hours
from lungcast.pipelines.tasks.inputs import input_matrix
from lungcast.pipelines.tasks.labels import label_task
from lungcast.schemas.concepts import CONCEPTS
from lungcast.schemas.settings import Settings

START = datetime(2024, 3, 1, tzinfo=UTC)


def at(hour):
    return None if hour is None else START + timedelta(hours=hour)


def task(name="ventilation", **changes):
    return Settings.parse({"tasks": {name: changes}}, "the test").tasks[name]


def note(hour, concept, value, **more):
    """`known` and `end` are hours too."""
    times = {"time": hour, "recorded_time": more.pop("known", hour), "end_time": more.pop("end", None)}
    row = {"encounter_id": "e", "type": concept, "value": str(value), "unit": CONCEPTS[concept].unit}
    return row | {name: None if hour is None else at(hour).isoformat() for name, hour in times.items()} | more


@dataclass
class Chart:
    tables: Tables
    through: datetime | None

    def labels(self, task):
        return label_task(task, self.tables.encounters, self.tables.events, self.through, MAX_STAY)

    def by_hour(self, task, target=None):
        rows = self.labels(task).filter(target=target or task.label.target)
        return {(time - START) // timedelta(hours=1): value for time, value in rows.select("time", "value").rows()}

    def hours(self, task):
        return Hours.of(task, self.tables.encounters, self.tables.hourly().lazy(), self.tables.events.lazy())

    def moments(self, task):
        return labelled_moments(task, self.hours(task), self.labels(task))

    def matrix(self, task, leaks=()):
        hours = self.hours(task)
        return input_matrix(hours, np.arange(hours.bins.height), task.inputs, task.columns(), leaks)

    def input(self, task, name):
        """Its values by the hour of the prediction, from 1."""
        values = self.matrix(task)[:, task.columns().index(name)]
        return {hour: None if np.isnan(value) else round(float(value), 4) for hour, value in enumerate(values, 1)}


def chart(*notes, leaves=40, through=None, **facts):
    end = None if leaves is None else at(leaves).isoformat()
    stay = {"encounter_id": "e", "patient_id": "p", "admit_time": at(-10).isoformat(), "age": 60, "sex": "F"}
    stay |= {"icu_admit_time": at(0).isoformat(), "icu_discharge_time": end, "discharge_time": end, "died": False}
    events = pl.DataFrame([note(0, "heart_rate", 80), *notes], infer_schema_length=None)
    return Chart(tables(events.write_csv(), pl.DataFrame([stay | facts]).write_csv()), at(through))
