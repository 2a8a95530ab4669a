"""Reading and staging a site's index, which gains an entry for every open stay with every hourly file.

So it is only ever summed whole, as a stream, and is rewritten one group of shards at a time.
"""

from collections.abc import Sequence

import polars as pl

from ...pipelines.harmonise.index import count_fates, reindexed
from ...schemas.tables.provenance import ENCOUNTER_FILES, FATES, SHARDS_PER_GROUP
from ..lake.change import Change
from ..lake.held import Held
from .encounters import Resolution, resolve
from .site import Site

# In an outline, the part that stands for all those that stay as they are.
_KEPT = "kept.events"

_GROUP = pl.col("shard") // SHARDS_PER_GROUP


def groups_of(shards: Sequence[int] | pl.Series) -> list[int]:
    return sorted({shard // SHARDS_PER_GROUP for shard in shards})


def scan_groups(site: Site, groups: list[int]) -> pl.LazyFrame:
    return site.snapshot.scan(ENCOUNTER_FILES, site=site.name, shard_group=groups)


def stage_index(site: Site, spans: dict[str, Held], touched: list[Held]) -> Change:
    """The index, with the tables that follow from it."""
    change, resolution = Change(site.run, site.name), resolve(site)
    kept = [part for file in site.files.values() if file.file_id not in spans for part in file.named("events")]
    before = _outline(site, kept)
    index = _stage_outline(site, change, before, _reindex(site, before, resolution, spans, touched), kept)
    resolution.stage(site, change, index)
    site.stage_files(change, index, resolution.repeats)
    return change


def _reindex(
    site: Site, index: pl.DataFrame, resolution: Resolution, spans: dict[str, Held], touched: list[Held]
) -> pl.DataFrame:
    # Until their shard is published, all of a file's events are waiting.
    counts = [(pl.col("rows") if fate == "waiting" else pl.lit(0)).cast(pl.Int64).alias(fate) for fate in FATES]
    fresh = [
        found.read()
        .group_by("encounter_id", "part")
        .agg(pl.col("rows").sum())
        .select("encounter_id", "part", pl.lit(file_id).alias("file_id"), *counts)
        for file_id, found in spans.items()
        if site.files[file_id].live
    ]
    return reindexed(
        index,
        pl.concat([count_fates(resolution.rows), *fresh]),
        kept_parts=[_KEPT],
        changed=pl.concat([resolution.changed(), *(held.read()["encounter_id"] for held in touched)]),
        encounters=resolution.encounters,
        room=site.run.settings.load.shard_events,
        published=resolution.published if site.mapping.linked else None,
    )


def _outline(site: Site, kept_parts: list[str]) -> pl.DataFrame:
    """The index, with each encounter's entries for these parts summed into one."""
    index, kept = site.snapshot.scan(ENCOUNTER_FILES, site=site.name), pl.col("part").is_in(kept_parts)
    summed = index.filter(kept).group_by("encounter_id")
    summed = summed.agg(pl.col("shard", "stale", "file_id").first(), pl.col(FATES).sum())
    both = pl.concat([index.filter(~kept), summed.with_columns(part=pl.lit(_KEPT))], how="diagonal")
    return both.collect(engine="streaming")


def _stage_outline(
    site: Site, change: Change, before: pl.DataFrame, after: pl.DataFrame, kept_parts: list[str]
) -> pl.LazyFrame:
    """Stage the groups in which the outline has changed, and return the whole index as it will be."""
    both = pl.concat(rows.select("encounter_id", "part", "shard", "stale", *FATES) for rows in (before, after))
    groups = groups_of(both.filter(both.is_unique())["shard"].unique())
    after = after.filter(_GROUP.is_in(groups))
    places = after.filter(part=_KEPT).select("encounter_id", "shard", "stale")
    kept = scan_groups(site, groups).filter(pl.col("part").is_in(kept_parts)).drop("shard", "stale").collect()
    rows = pl.concat([kept.join(places, on="encounter_id"), after.filter(pl.col("part") != _KEPT)], how="diagonal")
    return stage_groups(site, change, groups, rows)


def stage_groups(site: Site, change: Change, groups: list[int], rows: pl.DataFrame) -> pl.LazyFrame:
    """Put the rows in place of these groups, and return the whole index as it will be."""
    rows = ENCOUNTER_FILES.conform(rows.with_columns(site=pl.lit(site.name), shard_group=_GROUP))
    if groups:
        change.replace(ENCOUNTER_FILES, rows, site=site.name, shard_group=groups)
    present = site.snapshot.files(ENCOUNTER_FILES, site=site.name)["shard_group"]
    return pl.concat([scan_groups(site, sorted(set(present) - set(groups))), rows.lazy()])
