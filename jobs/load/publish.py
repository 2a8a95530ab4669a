"""The second half of a load: publish stale encounters with their events, bins and labels, some shards at a time."""

from dataclasses import dataclass
from datetime import datetime
from functools import partial

import polars as pl

from ...pipelines.harmonise.clock import complete_through
from ...pipelines.harmonise.index import HAS_MOVED
from ...pipelines.harmonise.losses import Tally
from ...schemas.tables.clinical import ENCOUNTERS, EVENTS, REJECTED_EVENTS
from ...schemas.tables.provenance import ENCOUNTER_FILES, FATES
from ..lake.change import Change
from ..lake.files import paths_of
from ..lake.held import Held
from ..spark import on_executor, run_tasks
from .derive import DERIVED, Deriver, derived_with, files_by_shard
from .encounters import resolve
from .gathering import Part
from .index import groups_of, scan_groups, stage_groups
from .shard import REJECTED_ROW, Plan, ShardResult, ShardWork, update_shard
from .site import Site

_SHARDS_PER_COMMIT = 256


@dataclass(frozen=True)
class _Settled:
    staged: Change
    complete_through: datetime | None
    encounters: Held
    open_shards: list[int]
    losses: Tally


def has_stale(site: Site) -> bool:
    return site.snapshot.scan(ENCOUNTER_FILES, site=site.name).select(pl.col("stale").any()).collect().item()


def publish(site: Site) -> None:
    plan, works = on_executor(site.run, f"{site.name}: plan", partial(_plan, site))
    task = partial(update_shard, Deriver.of(site, DERIVED), plan)
    found = run_tasks(site.run, f"{site.name}: events, bins and labels", task, works)
    results = {work.shard: result for work, result in zip(works, found, strict=True)}
    entries = [result.entries for result in found if result.entries]
    settled = on_executor(site.run, f"{site.name}: index", partial(_settle, site, list(results), entries))
    change = Change(site.run, site.name)
    change.include(settled.staged)
    for table in (EVENTS, REJECTED_EVENTS):
        files = [file for result in found for file in result.files[table.name]]
        change.replace(table, files, site=site.name, shard=list(results))
    _stage_derived(site, change, settled, results)
    site.derived_with = site.derived_with or derived_with(site.run.settings)
    site.stage_state(change)
    change.commit()
    losses = sum((result.losses for result in found), settled.losses)
    site.run.problems += [f"{site.name}: {n:,} {'row' if n == 1 else 'rows'} {words}" for words, n in losses.items()]


def _plan(site: Site) -> tuple[Plan, list[ShardWork]]:
    stale_shards = site.snapshot.scan(ENCOUNTER_FILES, site=site.name).filter("stale").select("shard").unique()
    shards = stale_shards.collect(engine="streaming")["shard"].sort().head(_SHARDS_PER_COMMIT).to_list()
    index = scan_groups(site, groups_of(shards)).filter(pl.col("shard").is_in(shards)).collect()
    members = index.filter(~HAS_MOVED).select("encounter_id", "shard").unique()
    stale = index.filter("stale").select("encounter_id", "shard").unique()
    entries = index.filter("stale", pl.col("part").str.ends_with("events"), pl.sum_horizontal(FATES) > 0)
    resolution = resolve(site)
    encounters = ENCOUNTERS.conform(resolution.encounters.join(members, on="encounter_id"))
    rejected = resolution.rows.filter(fate="rejected").select(*REJECTED_ROW)
    rejected = rejected.join(members.join(stale, on=["encounter_id", "shard"], how="semi"), on="encounter_id")
    shared = (stale, entries.select("shard", "encounter_id", "part"), encounters, rejected)
    by_shard = (Held.of(site.run.scratch, rows.sort("shard", "encounter_id")) for rows in shared)
    plan = Plan(
        *by_shard,
        retractions=Held.of(site.run.scratch, resolution.retractions),
        shifted=site.mapping.shifted_dates,
        left_out=[file.file_id for file in site.files.values() if file.status != "admitted"],
    )
    part_names = dict(entries.group_by("shard").agg(pl.col("part").unique()).iter_rows())
    return plan, _works(site, {shard: part_names.get(shard, []) for shard in shards})


def _works(site: Site, part_names: dict[int, list[str]]) -> list[ShardWork]:
    parts = {name: Part.of(file, name) for file in site.files.values() for name in file.named("events")}
    present = {table.name: files_by_shard(site, table, list(part_names)) for table in (EVENTS, REJECTED_EVENTS)}
    return [
        ShardWork(site.name, shard, [parts[name] for name in names], {t: files[shard] for t, files in present.items()})
        for shard, names in sorted(part_names.items())
    ]


def _settle(site: Site, shards: list[int], entries: list[Held]) -> _Settled:
    """Stage the index with what became of the events just published, and the tables that follow from it."""
    groups, change, resolution = groups_of(shards), Change(site.run, site.name), resolve(site)
    index = scan_groups(site, groups).collect()
    due = pl.col("stale") & pl.col("shard").is_in(shards)
    own_rows = index.filter(due, pl.col("part").str.ends_with("encounters"), pl.sum_horizontal(FATES) > 0)
    events = [Held.together(entries).read()] if entries else []
    settled = pl.concat([own_rows, *events], how="diagonal").with_columns(stale=False)
    whole = stage_groups(site, change, groups, pl.concat([index.filter(~due), settled], how="diagonal"))
    encounters = resolution.stage(site, change, whole)
    site.stage_files(change, whole, resolution.repeats)
    open_shards = encounters.filter(pl.col("discharge_time").is_null())["shard"].unique().to_list()
    held = Held.of(site.run.scratch, encounters.filter(pl.col("shard").is_in(open_shards)))
    losses = resolution.losses(encounters, by_command=site.run.command in ("forget", "withdraw"))
    return _Settled(change, complete_through(whole), held, open_shards, losses)


def _stage_derived(site: Site, change: Change, settled: _Settled, results: dict[int, ShardResult]) -> None:
    """Open stays end at the site's "complete through" time, so their shards wait until that is known, and follow it."""
    moved = settled.open_shards if settled.complete_through != site.complete_through else []
    site.complete_through = settled.complete_through
    waiting = {
        shard: paths_of(site.run.lake, EVENTS, result.files[EVENTS.name])
        for shard, result in results.items()
        if shard in settled.open_shards
    }
    done = {shard: result.files for shard, result in results.items() if shard not in waiting}
    deriver = Deriver.of(site, DERIVED)
    done |= deriver.run_on(site, settled.encounters.paths, files_by_shard(site, EVENTS, moved) | waiting)
    deriver.stage(site, change, done)
