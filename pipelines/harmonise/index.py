"""The index, `encounter_files`: each encounter's shard, the parts that hold its rows, and what became of them."""

import numpy as np
import polars as pl

from ...schemas.tables.provenance import FATES

# An encounter may come before its events, so it takes at least this much of its shard's room.
_LEAST_ROWS = 250


def count_fates(rows: pl.DataFrame) -> pl.DataFrame:
    flags = rows.select("encounter_id", "part", "file_id", *((pl.col("fate") == fate).alias(fate) for fate in FATES))
    return flags.group_by("encounter_id", "part", "file_id").agg(pl.col(FATES).sum().cast(pl.Int64))


def reindexed(
    index: pl.DataFrame,
    fresh: pl.DataFrame,
    kept_parts: list[str],
    changed: pl.Series,
    open_stays: pl.Series,
    room: int,
) -> pl.DataFrame:
    """The index with the entries of `kept_parts` and the `fresh` ones, and with every affected encounter marked stale.

    Sending an encounter's own row again does not make it stale, unless that `changed` it or is rejected.
    """
    kept = pl.col("part").is_in(kept_parts)
    both = pl.concat([frame.select("encounter_id", "part", "rejected") for frame in (index.filter(~kept), fresh)])
    own_row = pl.col("part").str.ends_with("encounters")
    affected = both.filter(~own_row | ((pl.col("rejected") > 0) & both.is_unique()))
    stale = pl.concat([affected["encounter_id"], index.filter("stale")["encounter_id"], changed]).unique()
    is_stale = pl.col("encounter_id").is_in(stale.implode())
    entries = pl.concat([index.filter(kept).drop("shard"), fresh], how="diagonal")
    # An encounter that has lost all its rows keeps an empty entry until its shard has been cleared of it.
    emptied = index.filter(is_stale).join(entries, on="encounter_id", how="anti").drop("shard", "last_known_time")
    entries = pl.concat([entries, emptied.with_columns(pl.lit(0, pl.Int64).alias(f) for f in FATES)], how="diagonal")
    shards = _shards(entries, index.select("encounter_id", "shard").unique(), open_stays, room)
    return entries.join(shards, on="encounter_id").with_columns(stale=is_stale)


def _shards(entries: pl.DataFrame, assigned: pl.DataFrame, open_stays: pl.Series, room: int) -> pl.DataFrame:
    """Keep each encounter's shard, and fill the last shard and then further ones with the new encounters.

    Open stays go last and together, since they will change again tomorrow.
    """
    sizes = entries.group_by("encounter_id").agg(size=pl.sum_horizontal(FATES).sum().clip(min(_LEAST_ROWS, room), room))
    sizes = sizes.join(assigned, on="encounter_id", how="left")
    last = int(np.max(assigned["shard"].to_numpy(), initial=0))
    used = min(int(sizes.filter(shard=last)["size"].sum()), room)
    new = sizes.filter(pl.col("shard").is_null())
    new = new.sort(pl.col("encounter_id").is_in(open_stays.implode()), "encounter_id")
    before = pl.col("size").cum_sum() - pl.col("size") + used
    return pl.concat([assigned, new.select("encounter_id", shard=(last + before // room).cast(pl.Int64))])
