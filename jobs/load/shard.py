"""The task that brings one shard up to date."""

from dataclasses import dataclass
from datetime import timedelta

import polars as pl

from ...pipelines.harmonise.events import CONCEPT
from ...pipelines.harmonise.index import event_entries
from ...pipelines.harmonise.losses import Tally, lost_events, newly_rejected
from ...pipelines.harmonise.rows import as_they_came
from ...pipelines.harmonise.versions import in_stored_order, originals, resolve_events
from ...schemas.contract import Table
from ...schemas.tables.clinical import EVENTS, REJECTED_EVENTS
from ..lake.files import write_batches
from ..lake.held import Held
from ..lake.interim import scan_interim
from ..lake.store import scan_files
from .derive import Deriver, Written
from .gathering import Part, event_rows
from .site import Store

REJECTED_ROW = ("encounter_id", "part", "file", "file_id", "line", "reason", "row")


@dataclass(frozen=True)
class Plan:
    """For all shards of a commit: the stale ids, their events' `entries` and rejected rows, and every encounter."""

    stale: Held
    entries: Held
    encounters: Held
    rejected_encounters: Held
    retractions: Held
    shifted: bool
    """Whether the site's mapping says that its dates are shifted."""
    left_out: list[str]
    """The ids of the files that are not admitted."""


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
    losses: Tally


def update_shard(deriver: Deriver, plan: Plan, work: ShardWork) -> ShardResult:
    run, store = deriver.run, Store.of(deriver.run.lake, work.site)
    ids, wanted, encounters, rejected = (
        held.scan().filter(shard=work.shard).collect()
        for held in (plan.stale, plan.entries, plan.encounters, plan.rejected_encounters)
    )
    stale, events, entries = ids["encounter_id"], EVENTS.empty(), None
    rows = events.with_columns(fate=pl.lit("accepted"), reason=pl.lit(None, pl.String))
    rejected = rejected.drop("shard").with_columns(type=pl.lit("encounter"))
    is_open = encounters["discharge_time"].has_nulls()
    if work.parts:
        max_stay = timedelta(days=run.settings.load.max_stay_days)
        stored = event_rows(store, work.shard, work.parts, wanted, keep=is_open)
        rows = resolve_events(stored, encounters, plan.retractions.read(), max_stay, shifted=plan.shifted)
        events = rows.filter(fate="accepted")
        fates = event_entries(rows, events)
        entries = Held.of(run.scratch, fates.with_columns(shard=pl.lit(work.shard, pl.Int64)))
        rejected = pl.concat([rejected, originals(rows.filter(fate="rejected")).select(rejected.columns)])
    events = EVENTS.conform(in_stored_order(_merged(EVENTS, work, stale, events).cast({"concept": CONCEPT})))
    rejected = _merged(REJECTED_EVENTS, work, stale, _with_rows(store, rejected))
    losses = _losses(plan, work, encounters.join(ids, on="encounter_id", how="semi"), rows, rejected)
    files = {t.name: write_batches(run.lake, t, [rows]) for t, rows in ((EVENTS, events), (REJECTED_EVENTS, rejected))}
    if not is_open:
        files |= deriver.write(encounters, events)
    return ShardResult(files, entries, losses)


def _losses(plan: Plan, work: ShardWork, stale: pl.DataFrame, rows: pl.DataFrame, rejected: pl.DataFrame) -> Tally:
    """Of the `stale` encounters that remain. Those that go, and files that are held, are reported as such."""
    admitted = ~pl.col("file_id").is_in(plan.left_out)
    theirs = pl.col("encounter_id").is_in(stale["encounter_id"].implode())
    events, before = (
        scan_files(table, work.present[table.name]).filter(admitted) for table in (EVENTS, REJECTED_EVENTS)
    )
    published = events.filter(theirs).select("file_id", "line", "concept", "status").collect()
    lost = lost_events(published, rows) if published.height else Tally()
    return lost + newly_rejected(before.collect(), rejected.filter(admitted))


def _with_rows(store: Store, rejected: pl.DataFrame) -> pl.DataFrame:
    """A row that was sound by itself, and is rejected only beside others, has to be fetched as it came."""
    lacking = pl.col("row").is_null()
    fetched = [
        rows.drop("row").join(as_they_came(scan_interim(store.raw(part)).collect(), rows["line"]), on="line")
        for (part,), rows in rejected.filter(lacking).partition_by("part", as_dict=True).items()
    ]
    return pl.concat([rejected.filter(~lacking), *fetched], how="diagonal")


def _merged(table: Table, work: ShardWork, stale: pl.Series, rows: pl.DataFrame) -> pl.DataFrame:
    fresh = table.conform(rows.with_columns(site=pl.lit(work.site), shard=work.shard))
    others = scan_files(table, work.present[table.name]).filter(~pl.col("encounter_id").is_in(stale.implode()))
    return pl.concat([others.collect(), fresh])
