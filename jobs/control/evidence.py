"""What decisions rest on: a site's predictions beside their labels, and their inputs.

Executors score, and only the rows that are learnt from come back with their inputs.
"""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

import numpy as np
import polars as pl

from ...pipelines.control.standing import Served
from ...pipelines.tasks.cohort import ENCOUNTER, LEARNT_FROM, MOMENT
from ...pipelines.tasks.models import Rows, model_odds, task_of
from ...pipelines.tasks.release import abstentions, scored
from ...pipelines.training.model import Model
from ...schemas.settings.control import DAY
from ...schemas.tables.clinical import ENCOUNTERS, LABELS
from ...schemas.tables.models import ENCOUNTER_SPLITS, PREDICTIONS
from ..lake.store import Snapshot
from ..models.registry import Release, load_release
from ..models.scoring import MODE
from ..spark import run_tasks
from ..tasks.parts import Part, over_own, parts_of
from .ledger import Ledger

_NO_ROWS = {
    **{name: PREDICTIONS.schema[name] for name in (*MOMENT, "shard", "target", "score", "indeterminate")},
    **{"patient_id": pl.String, "label": pl.Float64, "excluded": pl.String, "start": PREDICTIONS.schema["time"]},
}


class Evidence:
    def __init__(self, ledger: Ledger) -> None:
        self.run, self.task, self.site = ledger.run, ledger.task, ledger.site
        self._ledger = ledger

    @property
    def snapshot(self) -> Snapshot:
        return self.run.lake.snapshot()

    @property
    def mature_until(self) -> datetime:
        """Later on, the cases are known before the others are, which would bias every figure."""
        plan, task = self._ledger.plan, self.run.settings.tasks.get(self.task)
        hours = plan.stay_days * 24
        if task:
            hours = task.label.lead_hours if task.label.kind == "recorded" else task.label.horizon_hours or hours
        return self._ledger.now - (hours / 24 + plan.late_days) * DAY

    def release(self, served: Served) -> Release:
        """The serving model alone or, if it is the ensemble, with the models that it weighs."""
        whole = load_release(self.snapshot, self.task, *served)
        needed = {whole.serving, *serving_model(whole).settings.get("weights", ())}
        return Release(self.task, whole.version, [m for m in whole.models if m.name in needed], whole.serving)

    def learnt(self, version: int) -> pl.DataFrame:
        """The site's rows of `splits` that the version has learnt from."""
        splits = self.snapshot.read(ENCOUNTER_SPLITS, task=self.task, version=version)
        return splits.filter(pl.col("split").is_in(["train", "validation"]), site=self.site)

    def scored(self, release: Release, start: datetime, end: datetime) -> pl.DataFrame:
        """The labelled rows of a period, with the release's score, and `seen` if it has learnt from their patient."""
        if not self._ledger.own_models:
            return self._stored(release, start, end)
        work = partial(_score, release, pl.col("time").is_between(start, end, "left") & LEARNT_FROM)
        rows = _joined(run_tasks(self.run, f"{self.site}: judging {self.task}", work, self._parts(start, end)))
        seen = self._people().join(self.learnt(release.version), on=ENCOUNTER, how="semi")["patient_id"]
        return rows.with_columns(seen=pl.col("patient_id").is_in(seen.implode()))

    def moments(self, release: Release, start: datetime, end: datetime) -> pl.DataFrame:
        """Every prediction time of a period, whatever its label."""
        work = partial(_moments, release.models[0], pl.col("time").is_between(start, end, "left"))
        return _joined(run_tasks(self.run, f"{self.site}: reading {self.task}", work, self._parts(start, end)))

    def inputs(self, release: Release, moments: pl.DataFrame) -> Rows:
        columns, parts = task_of(release.models[0]).columns(), list(parts_of(self.snapshot, self.task).values())
        found = over_own(self.run, f"{self.site}: reading inputs", partial(_inputs, release.models[0]), parts, moments)
        if not found:
            return Rows(moments, np.empty((0, len(columns)), np.float32), columns)
        return Rows(pl.concat(r.frame for r in found), np.concatenate([r.inputs for r in found]), columns)

    def _people(self) -> pl.DataFrame:
        return self.snapshot.scan(ENCOUNTERS, site=self.site).select(*ENCOUNTER, "patient_id").collect()

    def _parts(self, start: datetime, end: datetime) -> list[Part]:
        """The site's shards, each with only the encounters that reach into the period."""
        inside = (pl.col("admit_time") < end) & pl.col("discharge_time").ge(start).fill_null(True)
        parts = [part for part in parts_of(self.snapshot, self.task).values() if part.site == self.site]
        parts = [Part(p.name, p.site, p.shard, p.encounters.filter(inside), p.files) for p in parts]
        return [part for part in parts if part.encounters.height]

    def _stored(self, release: Release, start: datetime, end: datetime) -> pl.DataFrame:
        """For `ards` and `surgery`, whose stored predictions say which are held out. The first target is judged."""
        own = {"task": self.task, "target": serving_model(release).targets[0]}
        labels = self.snapshot.scan(LABELS, site=self.site).filter(**own).select(*MOMENT, label="value")
        rows = (
            self.snapshot.scan(PREDICTIONS, task=self.task, version=release.version, mode=MODE, site=self.site)
            .filter(pl.col("time").is_between(start, end, "left"), model=release.serving, **own)
            .filter(pl.col("split").is_in(["test", "external"]))
            .join(labels.drop_nulls("label"), on=MOMENT, how="inner")
        )
        people = rows.collect().join(self._people(), on=ENCOUNTER, how="inner")
        return people.with_columns(seen=False, excluded=pl.lit(None, pl.String))


def serving_model(release: Release) -> Model:
    return next(model for model in release.models if model.name == release.serving)


def judged(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows that count: in the task's cohort, and new to the model."""
    return rows.filter(pl.col("excluded").is_null(), ~pl.col("seen"))


def with_scores(release: Release, rows: Rows) -> pl.DataFrame:
    model = serving_model(release)
    odds = model_odds(release.models, rows)[model.name]
    return scored(model, rows.frame, odds, abstentions(release.models, rows).get(model.name)).with_columns(odds=odds)


def _joined(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    filled = [frame for frame in frames if frame.height]
    return pl.concat(filled).sort(MOMENT) if filled else pl.DataFrame(schema=_NO_ROWS)


def _with_people(part: Part, rows: pl.DataFrame) -> pl.DataFrame:
    people = part.encounters.select("encounter_id", "patient_id")
    return rows.join(people, on="encounter_id", how="left").with_columns(
        start=pl.col("time") - pl.duration(hours="hour")
    )


def _score(release: Release, condition: pl.Expr, part: Part) -> pl.DataFrame:
    rows = part.rows(release.models[0], condition)
    return _with_people(part, with_scores(release, rows)) if rows.frame.height else rows.frame


def _moments(model: Model, condition: pl.Expr, part: Part) -> pl.DataFrame:
    task = task_of(model)
    return _with_people(part, part.moments(task, part.hours(task)).filter(condition))


def _inputs(model: Model, part: Part, moments: pl.DataFrame) -> Rows:
    return part.inputs(task_of(model), model.settings["leaks"], moments)
