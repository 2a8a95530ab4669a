"""The task that brings one shard up to date."""

from dataclasses import dataclass
from datetime import timedelta

import polars as pl

from ...pipelines.harmonise.events import CONCEPT
from ...pipelines.harmonise.index import event_entries
from ...pipelines.harmonise.rows import as_they_came
from ...pipelines.harmonise.versions import in_stored_order, originals, resolve_events
from ...schemas.contract import Table
from ...schemas.tables.clinical import EVENTS, REJECTED_EVENTS
from ...schemas.tables.provenance import ENCOUNTER_FILES
from ..lake.files import write_batches
from ..lake.held import Held
from ..lake.interim import scan_interim
from ..lake.store import scan_files
from .derive import Deriver, Written
from .site import Store


@dataclass(frozen=True)
class Part:
    name: str
    recipe: str
    file: str
    file_id: str
    admitted: bool


@dataclass(frozen=True)
class Plan:
    """For all shards of a commit: the ids that are stale, every encounter, and the rejected rows of stale ones."""

    stale: Held
    encounters: Held
    rejected_encounters: Held
    retractions: Held


@dataclass(frozen=True)
class ShardWork:
    """The parts that hold a shard's stale encounters, and its present files by table."""

    site: str
    shard: int
    parts: list[Part]
    present: dict[str, list[str]]


@dataclass(frozen=True)
class ShardResult:
    """The shard's new files by table, which include its bins and labels unless it has an open stay."""

    files: Written
    entries: Held | None


def update_shard(deriver: Deriver, plan: Plan, work: ShardWork) -> ShardResult:
    run, store = deriver.run, Store.of(deriver.run.lake, work.site)
    ids, encounters, rejected = (
        held.scan().filter(shard=work.shard).collect()
        for held in (plan.stale, plan.encounters, plan.rejected_encounters)
    )
    stale, events, entries = ids["encounter_id"], EVENTS.empty(), None
    rejected = rejected.drop("shard").with_columns(type=pl.lit("encounter"))
    if work.parts and ids["has_events"].any():
        max_stay = timedelta(days=run.settings.load.max_stay_days)
        stored = _stored_rows(store, work.parts, stale.filter(ids["has_events"]))
        rows = resolve_events(stored, encounters, plan.retractions.read(), max_stay)
        events = rows.filter(fate="accepted")
        fates = event_entries(rows, events)
        entries = Held.of(run.scratch, ENCOUNTER_FILES.conform(_placed(work, fates).with_columns(stale=False)))
        rejected = pl.concat([rejected, originals(rows.filter(fate="rejected")).select(rejected.columns)])
    events = EVENTS.conform(in_stored_order(_merged(EVENTS, work, stale, events).cast({"concept": CONCEPT})))
    rejected = _merged(REJECTED_EVENTS, work, stale, _with_rows(store, rejected))
    files = {t.name: write_batches(run.lake, t, [rows]) for t, rows in ((EVENTS, events), (REJECTED_EVENTS, rejected))}
    if not encounters["discharge_time"].has_nulls():
        files |= deriver.write(encounters, events)
    return ShardResult(files, entries)


def _stored_rows(store: Store, parts: list[Part], stale: pl.Series) -> pl.DataFrame:
    # The range lets the reader skip row groups, which the list alone does not.
    encounter = pl.col("encounter_id")
    in_range = encounter.is_between(pl.lit(stale.min()), pl.lit(stale.max()))
    scans = [
        scan_interim(store.harmonised(part.name, part.recipe))
        .filter(in_range, encounter.is_in(stale.implode()))
        .with_columns(
            part=pl.lit(part.name), file=pl.lit(part.file), file_id=pl.lit(part.file_id), admitted=part.admitted
        )
        for part in parts
    ]
    return pl.concat(scans).collect()


def _with_rows(store: Store, rejected: pl.DataFrame) -> pl.DataFrame:
    """A row that was sound by itself, and is rejected only beside others, has to be fetched as it came."""
    lacking = pl.col("row").is_null()
    fetched = [
        rows.drop("row").join(as_they_came(scan_interim(store.raw(part)).collect(), rows["line"]), on="line")
        for (part,), rows in rejected.filter(lacking).partition_by("part", as_dict=True).items()
    ]
    return pl.concat([rejected.filter(~lacking), *fetched], how="diagonal")


def _placed(work: ShardWork, rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(site=pl.lit(work.site), shard=work.shard)


def _merged(table: Table, work: ShardWork, stale: pl.Series, rows: pl.DataFrame) -> pl.DataFrame:
    fresh = table.conform(_placed(work, rows))
    others = scan_files(table, work.present[table.name]).filter(~pl.col("encounter_id").is_in(stale.implode()))
    return pl.concat([others.collect(), fresh])
