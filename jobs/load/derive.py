"""Computing the derived tables, bins and labels, from `events`: one task for each shard, and no shuffle."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

import polars as pl

from ...pipelines.labels import label_encounters, label_settings
from ...schemas.contract import Table
from ...schemas.settings import Settings
from ...schemas.tables.clinical import BINS_20MIN, BINS_HOURLY, EVENTS, LABELS
from ..lake.change import Change
from ..lake.files import DataFile, write_batches
from ..lake.store import Lake, scan_files
from ..spark import run_tasks
from .site import Site, fingerprint

DERIVED = (BINS_20MIN, BINS_HOURLY, LABELS)

_BIN_INPUTS = ("encounter_id", "concept", "time", "known_time", "superseded_time", "value")


@dataclass(frozen=True)
class _Work:
    encounters: pl.DataFrame
    event_files: list[str]


def derived_with(settings: Settings) -> str:
    return fingerprint(label_settings(settings))


def stage_derived(
    site: Site, change: Change, tables: Sequence[Table], encounters: pl.DataFrame, event_files: dict[int, list[str]]
) -> None:
    """Stage the tables for the shards in `event_files`.

    A whole shard is computed even if one encounter changed: that is quicker than reading the others' bins back.
    """
    if not event_files:
        return
    by_shard = encounters.partition_by("shard", as_dict=True)
    works = [_Work(by_shard[shard,], paths) for shard, paths in event_files.items() if (shard,) in by_shard]
    task = partial(_derive, site.run.lake, site.run.settings, site.complete_through, [table.name for table in tables])
    results = run_tasks(site.run, f"{site.name}: {', '.join(table.name for table in tables)}", task, works)
    for table in tables:
        files = [file for result in results for file in result[table.name]]
        change.replace(table, files, site=site.name, shard=list(event_files))


def files_by_shard(site: Site, table: Table, shards: Sequence[int]) -> dict[int, list[str]]:
    files = site.snapshot.files(table, site=site.name).select("shard", "path").rows_by_key("shard")
    return {shard: [path for (path,) in files.get(shard, [])] for shard in shards}


def _derive(
    lake: Lake, settings: Settings, complete_through: datetime | None, names: list[str], work: _Work
) -> dict[str, list[DataFile]]:
    # Only tasks need the compiled kernel, so the driver is spared importing numba.
    from ...pipelines.bins.hourly import bins_hourly
    from ...pipelines.bins.timeline import Timeline
    from ...pipelines.bins.twenty_minutes import bins_20min

    events = scan_files(EVENTS, work.event_files)
    events = (events if LABELS.name in names else events.select(_BIN_INPUTS)).collect()
    timeline, max_stay = Timeline.of(work.encounters, events), timedelta(days=settings.load.max_stay_days)
    written = {
        table.name: write_batches(lake, table, bins(timeline, complete_through, max_stay))
        for table, bins in ((BINS_20MIN, bins_20min), (BINS_HOURLY, bins_hourly))
        if table.name in names
    }
    if LABELS.name in names:
        labels = label_encounters(work.encounters, events, complete_through, settings)
        place = work.encounters.select("site", "shard").head(1)
        written[LABELS.name] = write_batches(lake, LABELS, [labels.join(place, how="cross")])
    return written
