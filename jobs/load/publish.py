"""The second half of a load: publish stale encounters with their events, bins and labels, some shards at a time."""

from functools import partial

import polars as pl

from ...schemas.tables.clinical import EVENTS, REJECTED_EVENTS
from ...schemas.tables.provenance import ENCOUNTER_FILES, FATES
from ..lake.change import Change
from ..spark import run_tasks
from .derive import DERIVED, derived_with, files_by_shard, stage_derived
from .encounters import Resolution, resolve
from .shard import Part, ShardResult, ShardWork, update_shard
from .site import Site

_SHARDS_PER_COMMIT = 256


def has_stale(site: Site) -> bool:
    return site.snapshot.scan(ENCOUNTER_FILES, site=site.name).select(pl.col("stale").any()).collect().item()


def publish(site: Site) -> None:
    index, resolution = site.snapshot.read(ENCOUNTER_FILES, site=site.name), resolve(site)
    shards = index.filter("stale")["shard"].unique().sort().head(_SHARDS_PER_COMMIT).to_list()
    due = pl.col("stale") & pl.col("shard").is_in(shards)
    task = partial(update_shard, site.run.lake, site.max_stay)
    results = run_tasks(site.run, f"{site.name}: events", task, _works(site, resolution, index.filter(due), shards))
    index = _settled(index, due, shards, results)

    change = Change(site.run, site.name)
    change.replace(EVENTS, [file for result in results for file in result.events], site=site.name, shard=shards)
    change.replace(REJECTED_EVENTS, [file for r in results for file in r.rejected], site=site.name, shard=shards)
    encounters = resolution.stage(site, change, index)
    folder = site.run.lake.table_path(EVENTS.name)
    fresh = {shard: [str(folder / f.path) for f in r.events] for shard, r in zip(shards, results, strict=True)}
    moved = _advance_clock(site, index, encounters)
    stage_derived(site, change, DERIVED, encounters, files_by_shard(site, EVENTS, moved) | fresh)
    site.derived_with = site.derived_with or derived_with(site.run.settings)
    change.replace(ENCOUNTER_FILES, index, site=site.name)
    site.stage_files(change, index)
    site.stage_state(change)
    change.commit()


def _works(site: Site, resolution: Resolution, entries: pl.DataFrame, shards: list[int]) -> list[ShardWork]:
    parts = {
        name: Part(name, file.recipe, file.file, file.file_id, file.status == "admitted")
        for file in site.files.values()
        for name in file.harmonised
        if name.endswith("events")
    }
    stale = entries.select("encounter_id", "shard").unique()
    encounters = resolution.encounters.join(stale, on="encounter_id")
    rejected = resolution.rows.filter(fate="rejected").join(stale, on="encounter_id")
    present = {table.name: files_by_shard(site, table, shards) for table in (EVENTS, REJECTED_EVENTS)}
    by_shard = entries.partition_by("shard", as_dict=True)
    return [
        ShardWork(
            site.name,
            shard,
            by_shard[shard,]["encounter_id"].unique(),
            encounters.filter(shard=shard),
            rejected.filter(shard=shard).drop("shard"),
            [parts[name] for name in by_shard[shard,]["part"].unique() if name in parts],
            {name: files[shard] for name, files in present.items()},
        )
        for shard in shards
    ]


def _settled(index: pl.DataFrame, due: pl.Expr, shards: list[int], results: list[ShardResult]) -> pl.DataFrame:
    """The index with what became of the events just published."""
    own_rows = index.filter(due, pl.col("part").str.ends_with("encounters"), pl.sum_horizontal(FATES) > 0)
    events = [
        result.entries.with_columns(shard=pl.lit(shard, pl.Int64), site=pl.lit(index["site"][0]))
        for shard, result in zip(shards, results, strict=True)
        if result.entries is not None
    ]
    settled = pl.concat([own_rows, *events], how="diagonal").with_columns(stale=False)
    return pl.concat([index.filter(~due), settled], how="diagonal")


def _advance_clock(site: Site, index: pl.DataFrame, encounters: pl.DataFrame) -> list[int]:
    """Set the site's "complete through" time. If it moves, so do the ends of open stays: return their shards."""
    before, site.complete_through = site.complete_through, index.select(pl.col("last_known_time").max()).item()
    open_stays = encounters.filter(pl.col("discharge_time").is_null())
    return [] if site.complete_through == before else open_stays["shard"].unique().to_list()
