"""Reading a task's moments and inputs from the lake, a shard at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

import numpy as np
import polars as pl

from ...pipelines.bins.timeline import STAY_END, STAY_START
from ...pipelines.tasks.cohort import labelled_moments
from ...pipelines.tasks.hours import Hours
from ...pipelines.tasks.inputs import input_matrix
from ...pipelines.tasks.labels import sources
from ...pipelines.tasks.models import Rows, task_of
from ...pipelines.training.model import Model
from ...schemas.contract import TIME
from ...schemas.errors import LungcastError
from ...schemas.settings.tasks import TaskFile
from ...schemas.tables.clinical import BINS_HOURLY, ENCOUNTERS, EVENTS, LABELS
from ..lake.run import Run
from ..lake.store import Snapshot, scan_files
from ..models.registry import Release
from ..spark import run_tasks

PERSON = ["patient_id", "hospital", "sex", "age", "race"]

_SHARDS_AT_ONCE = 24  # Spark limits the size of what one job returns.


@dataclass(frozen=True)
class Part:
    """One shard, as an executor reads it."""

    name: str
    site: str
    shard: int
    encounters: pl.DataFrame
    files: dict[str, list[str]]

    def own(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.filter(site=self.site, shard=self.shard)

    def hours(self, task: TaskFile, among: pl.DataFrame | None = None) -> Hours:
        """Of all its encounters, or of those in `among`."""
        encounters = self.encounters if among is None else self.encounters.join(among, on="encounter_id", how="semi")
        return Hours.of(
            task, encounters, *(scan_files(table, self.files[table.name]) for table in (BINS_HOURLY, EVENTS))
        )

    def moments(self, task: TaskFile, hours: Hours) -> pl.DataFrame:
        labels = scan_files(LABELS, self.files[LABELS.name]).filter(task=self.name).collect()
        return labelled_moments(task, hours, labels).with_columns(
            site=pl.lit(self.site), shard=pl.lit(self.shard, pl.Int64)
        )

    def inputs(self, task: TaskFile, leaks: Sequence[str], moments: pl.DataFrame, hours: Hours | None = None) -> Rows:
        """The moments' inputs. They have an encounter_id and an `hour`."""
        hours, columns = hours or self.hours(task, moments), task.columns()
        return Rows(moments, input_matrix(hours, hours.rows(moments), task.inputs, columns, leaks), columns)

    def rows(self, model: Model, condition: pl.Expr | bool = True) -> Rows:
        """The moments that meet the condition, with their inputs as this trained model's release takes them."""
        task = task_of(model)
        hours = self.hours(task)
        return self.inputs(task, model.settings["leaks"], self.moments(task, hours).filter(condition), hours)


def parts_of(snapshot: Snapshot, name: str) -> dict[tuple[str, int], Part]:
    """Every shard with encounters, by site and number."""
    paths = {
        table.name: snapshot.files(table).select("site", "shard", "path").rows_by_key(["site", "shard"])
        for table in (BINS_HOURLY, EVENTS, LABELS)
    }
    shards: dict = snapshot.read(ENCOUNTERS).sort("site", "shard").partition_by("site", "shard", as_dict=True)
    return {
        key: Part(
            name,
            key[0],
            key[1],
            encounters,
            {table: [path for (path,) in paths[table].get(key, [])] for table in paths},
        )
        for key, encounters in shards.items()
    }


def senders(task: TaskFile, parts: Sequence[Part]) -> list[str]:
    """The sites that record what the label is made from. At any other, no event would look like none happening."""
    needed = sources(task.label)

    def sends(part: Part) -> bool:
        concepts = scan_files(EVENTS, part.files[EVENTS.name]).select("concept")
        return not needed or not concepts.filter(pl.col("concept").is_in(needed)).head(1).collect().is_empty()

    sites = sorted({part.site for part in parts})
    return [site for site in sites if any(sends(part) for part in parts if part.site == site)]


def over_own(run: Run, title: str, function: Callable, parts: Sequence[Part], rows: pl.DataFrame) -> list:
    """Call `function(part, own)` on an executor for each shard that has some of the rows."""
    by_shard = rows.partition_by("site", "shard", as_dict=True)
    work = [(part, by_shard[part.site, part.shard]) for part in parts if (part.site, part.shard) in by_shard]
    return run_tasks(run, title, lambda pair: function(*pair), work)


def read_rows(
    run: Run,
    snapshot: Snapshot,
    release: Release,
    site: str,
    start: datetime | None = None,
    end: datetime | None = None,
) -> Rows:
    """A site's moments from `start` up to `end`, with their patients, labels, exclusions and the release's inputs."""
    since, until = pl.lit(start, TIME), pl.lit(end, TIME)
    period = pl.col("time").ge(since).fill_null(True) & pl.col("time").lt(until).fill_null(True)
    parts = [part for part in parts_of(snapshot, release.task).values() if part.site == site]
    if not parts:
        raise LungcastError(f"The site {site!r} has no encounters. `lungcast status` lists those that have.")
    overlaps = STAY_START.lt(until).fill_null(True) & STAY_END.ge(since).fill_null(True)
    parts = [replace(part, encounters=part.encounters.filter(overlaps)) for part in parts]
    # One part stays even if it is empty, to give the result its columns.
    parts = [part for part in parts if part.encounters.height] or parts[:1]
    read, title = partial(_with_people, release.models[0], period), f"{site}: reading {release.task}"
    batches = (parts[first : first + _SHARDS_AT_ONCE] for first in range(0, len(parts), _SHARDS_AT_ONCE))
    found = [rows for batch in batches for rows in run_tasks(run, title, read, batch)]
    frame, inputs = pl.concat(rows.frame for rows in found), np.concatenate([rows.inputs for rows in found])
    return Rows(frame, inputs, found[0].columns)


def _with_people(model: Model, period: pl.Expr, part: Part) -> Rows:
    rows, people = part.rows(model, period), part.encounters.select("encounter_id", *PERSON)
    return Rows(
        rows.frame.join(people, on="encounter_id", how="left", maintain_order="left"), rows.inputs, rows.columns
    )
