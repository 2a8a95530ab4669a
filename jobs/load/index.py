"""Reading and staging a site's index, which gains an entry for every open stay with every hourly file.

So it is only ever summed whole, as a stream, and is rewritten one group of shards at a time.
"""

from collections.abc import Sequence

import polars as pl

from ...schemas.tables.provenance import ENCOUNTER_FILES, FATES, SHARDS_PER_GROUP
from ..lake.change import Change
from .site import Site

# In an outline, the part that stands for all those that stay as they are.
KEPT = "kept.events"

_GROUP = pl.col("shard") // SHARDS_PER_GROUP


def groups_of(shards: Sequence[int] | pl.Series) -> list[int]:
    return sorted({shard // SHARDS_PER_GROUP for shard in shards})


def scan_groups(site: Site, groups: list[int]) -> pl.LazyFrame:
    return site.snapshot.scan(ENCOUNTER_FILES, site=site.name, shard_group=groups)


def outline(site: Site, kept_parts: list[str]) -> pl.DataFrame:
    """The index, with each encounter's entries for these parts summed into one."""
    index, kept = site.snapshot.scan(ENCOUNTER_FILES, site=site.name), pl.col("part").is_in(kept_parts)
    summed = index.filter(kept).group_by("encounter_id")
    summed = summed.agg(pl.col("shard", "stale", "file_id").first(), pl.col(FATES).sum())
    both = pl.concat([index.filter(~kept), summed.with_columns(part=pl.lit(KEPT))], how="diagonal")
    return both.collect(engine="streaming")


def stage_outline(
    site: Site, change: Change, before: pl.DataFrame, after: pl.DataFrame, kept_parts: list[str]
) -> pl.LazyFrame:
    """Stage the groups in which the outline has changed, and return the whole index as it will be."""
    both = pl.concat(rows.select("encounter_id", "part", "shard", "stale", *FATES) for rows in (before, after))
    groups = groups_of(both.filter(both.is_unique())["shard"].unique())
    after = after.filter(_GROUP.is_in(groups))
    places = after.filter(part=KEPT).select("encounter_id", "shard", "stale")
    kept = scan_groups(site, groups).filter(pl.col("part").is_in(kept_parts)).drop("shard", "stale").collect()
    rows = pl.concat([kept.join(places, on="encounter_id"), after.filter(pl.col("part") != KEPT)], how="diagonal")
    return stage_groups(site, change, groups, rows)


def stage_groups(site: Site, change: Change, groups: list[int], rows: pl.DataFrame) -> pl.LazyFrame:
    """Put the rows in place of these groups, and return the whole index as it will be."""
    rows = ENCOUNTER_FILES.conform(rows.with_columns(site=pl.lit(site.name), shard_group=_GROUP))
    if groups:
        change.replace(ENCOUNTER_FILES, rows, site=site.name, shard_group=groups)
    present = site.snapshot.files(ENCOUNTER_FILES, site=site.name)["shard_group"]
    return pl.concat([scan_groups(site, sorted(set(present) - set(groups))), rows.lazy()])
