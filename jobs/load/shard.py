"""The task that brings one shard's `events` and `rejected_events` up to date."""

from dataclasses import dataclass
from datetime import timedelta

import polars as pl

from ...pipelines.harmonise.events import CONCEPT
from ...pipelines.harmonise.index import count_fates
from ...pipelines.harmonise.rows import as_they_came
from ...pipelines.harmonise.versions import in_stored_order, last_known_times, resolve_events
from ...schemas.contract import Table
from ...schemas.tables.clinical import EVENTS, REJECTED_EVENTS
from ..lake.files import DataFile, write_batches
from ..lake.store import Lake, scan_files
from .parts import read_part
from .site import Store


@dataclass(frozen=True)
class Part:
    name: str
    recipe: str
    file: str
    file_id: str
    admitted: bool


@dataclass(frozen=True)
class ShardWork:
    """The `stale` encounters of a shard, what is known of them, and the shard's present files by table."""

    site: str
    shard: int
    stale: pl.Series
    encounters: pl.DataFrame
    rejected_encounters: pl.DataFrame
    parts: list[Part]
    present: dict[str, list[str]]


@dataclass(frozen=True)
class ShardResult:
    events: list[DataFile]
    rejected: list[DataFile]
    entries: pl.DataFrame | None


def update_shard(lake: Lake, max_stay: timedelta, work: ShardWork) -> ShardResult:
    store = Store.of(lake, work.site)
    events, entries = EVENTS.empty(), None
    rejected = work.rejected_encounters.with_columns(type=pl.lit("encounter"))
    if work.parts:
        rows = resolve_events(_stored_rows(store, work), work.encounters, max_stay)
        events = rows.filter(fate="accepted")
        entries = count_fates(rows).join(last_known_times(events), on="encounter_id", how="left")
        rejected = pl.concat([rejected, rows.filter(fate="rejected").select(rejected.columns)])
    events = _merged(EVENTS, work, events).cast({"concept": CONCEPT})
    rejected = _merged(REJECTED_EVENTS, work, _with_rows(store, rejected))
    return ShardResult(
        write_batches(lake, EVENTS, [in_stored_order(events)]),
        write_batches(lake, REJECTED_EVENTS, [rejected]),
        entries,
    )


def _stored_rows(store: Store, work: ShardWork) -> pl.DataFrame:
    # The range lets the reader skip row groups, which the list alone does not.
    encounter = pl.col("encounter_id")
    in_range = encounter.is_between(pl.lit(work.stale.min()), pl.lit(work.stale.max()))
    scans = [
        read_part(store.harmonised(part.name, part.recipe))
        .filter(in_range, encounter.is_in(work.stale.implode()))
        .with_columns(
            part=pl.lit(part.name), file=pl.lit(part.file), file_id=pl.lit(part.file_id), admitted=part.admitted
        )
        for part in work.parts
    ]
    return pl.concat(scans).collect()


def _with_rows(store: Store, rejected: pl.DataFrame) -> pl.DataFrame:
    """A row that was sound by itself, and is rejected only beside others, has to be fetched as it came."""
    lacking = pl.col("row").is_null()
    fetched = [
        rows.drop("row").join(as_they_came(read_part(store.raw(part)).collect(), rows["line"]), on="line")
        for (part,), rows in rejected.filter(lacking).partition_by("part", as_dict=True).items()
    ]
    return pl.concat([rejected.filter(~lacking), *fetched], how="diagonal")


def _merged(table: Table, work: ShardWork, rows: pl.DataFrame) -> pl.DataFrame:
    fresh = table.conform(rows.with_columns(site=pl.lit(work.site), shard=work.shard))
    others = scan_files(table, work.present[table.name]).filter(~pl.col("encounter_id").is_in(work.stale.implode()))
    return pl.concat([others.collect(), fresh])
