"""The index, `encounter_files`: each encounter's shard, the parts that hold its rows, and what became of them."""

from datetime import timedelta

import numpy as np
import polars as pl

from ...schemas.tables.provenance import FATES
from ..sources.identifiers import PATIENT
from .clock import REACH, reach
from .placement import patients_of_ids
from .versions import originals

# An encounter may come before its events, so it takes at least this much of its shard's room.
_LEAST_ROWS = 250
_RECENT_DAYS = (0, 7, 30)
# An id that has joined its patient's shard leaves an empty entry in its old one, until that has been cleared of it.
_MOVED = "moved."
HAS_MOVED = pl.col("part").str.starts_with(_MOVED)


def count_fates(rows: pl.DataFrame) -> pl.DataFrame:
    flags = rows.select("encounter_id", "part", "file_id", *((pl.col("fate") == fate).alias(fate) for fate in FATES))
    return flags.group_by("encounter_id", "part", "file_id").agg(pl.col(FATES).sum().cast(pl.Int64))


def event_entries(rows: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
    """The entries of resolved rows of events, of which `events` are the accepted ones."""
    filed = "filed" if "filed" in rows else "encounter_id"
    fates = count_fates(originals(rows).with_columns(encounter_id=filed))
    return fates.join(reach(events, filed), on="encounter_id", how="left")


def with_kin(stale: pl.Series, before: pl.DataFrame, now: pl.DataFrame) -> pl.Series:
    """The ids, and all others of the patients that they have by the encounters as they were or as they are."""
    pairs = pl.concat([patients_of_ids(before), patients_of_ids(now)])
    patients = pairs.filter(pl.col("encounter_id").is_in(stale.implode())).select("patient_id")
    return pl.concat([stale, pairs.join(patients, on="patient_id", how="semi")["encounter_id"]]).unique()


def reindexed(
    index: pl.DataFrame,
    fresh: pl.DataFrame,
    kept_parts: list[str],
    changed: pl.Series,
    encounters: pl.DataFrame,
    room: int,
    published: pl.DataFrame | None = None,
) -> pl.DataFrame:
    """The index with the entries of `kept_parts` and the `fresh` ones, and with every affected encounter marked stale.

    Sending an encounter's own row again does not make it stale, unless that `changed` it or is rejected. Where events
    are placed, give the `published` encounters: a patient's ids then share a shard and go stale together.
    """
    left_behind, index = index.filter(HAS_MOVED), index.filter(~HAS_MOVED)
    kept = pl.col("part").is_in(kept_parts)
    both = pl.concat([frame.select("encounter_id", "part", "rejected") for frame in (index.filter(~kept), fresh)])
    own_row = pl.col("part").str.ends_with("encounters")
    affected = both.filter(~own_row | ((pl.col("rejected") > 0) & both.is_unique()))
    stale = pl.concat([affected["encounter_id"], index.filter("stale")["encounter_id"], changed]).unique()
    stale = stale if published is None else with_kin(stale, published, encounters)
    is_stale = pl.col("encounter_id").is_in(stale.implode())
    entries = pl.concat([index.filter(kept).drop("shard"), fresh], how="diagonal")
    # An encounter that has lost all its rows keeps an empty entry until its shard has been cleared of it.
    emptied = index.filter(is_stale).join(entries, on="encounter_id", how="anti").drop("shard", *REACH)
    entries = pl.concat([entries, emptied.with_columns(pl.lit(0, pl.Int64).alias(f) for f in FATES)], how="diagonal")
    assigned = index.select("encounter_id", "shard").unique()
    shards = (_shards if published is None else _shards_by_patient)(entries, assigned, encounters, room)
    moved = index.unique("encounter_id").join(shards, on=["encounter_id", "shard"], how="anti").filter(is_stale)
    moved = moved.with_columns(*(pl.lit(0, pl.Int64).alias(f) for f in FATES), part=_MOVED + pl.col("shard").cast(str))
    traces = pl.concat([left_behind, moved]).unique(["encounter_id", "part"]).drop(REACH)
    entries = entries.join(shards, on="encounter_id").with_columns(stale=is_stale)
    return pl.concat([entries, traces.with_columns(stale=True)], how="diagonal")


def _shards_by_patient(
    entries: pl.DataFrame, assigned: pl.DataFrame, encounters: pl.DataFrame, room: int
) -> pl.DataFrame:
    """The same as `_shards`, with each patient's ids as one. Where they are in several shards, all join the first."""
    owners = patients_of_ids(encounters).select("encounter_id", owner=PATIENT + pl.col("patient_id"))

    def owned(rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.join(owners, on="encounter_id", how="left")
        return rows.with_columns(own="encounter_id", encounter_id=pl.coalesce("owner", "encounter_id"))

    homes = owned(assigned).group_by("encounter_id").agg(pl.col("shard").min())
    latest = owned(encounters).sort("admit_time").unique("encounter_id", keep="last")
    shards = _shards(owned(entries), homes, latest, room)
    ids = owned(entries.select("encounter_id").unique())
    return ids.join(shards, on="encounter_id").select(encounter_id="own", shard="shard")


def _shards(entries: pl.DataFrame, assigned: pl.DataFrame, encounters: pl.DataFrame, room: int) -> pl.DataFrame:
    """Keep each encounter's shard, and fill the last shard and then further ones with the new encounters.

    Stays that are open or have just ended will change again tomorrow, so they go last and together. Within each such
    group the order is by id, which lets a shard's task read one range of each part.
    """
    sizes = entries.group_by("encounter_id").agg(size=pl.sum_horizontal(FATES).sum().clip(min(_LEAST_ROWS, room), room))
    sizes = sizes.join(assigned, on="encounter_id", how="left")
    last = int(np.max(assigned["shard"].to_numpy(), initial=0))
    used = min(int(sizes.filter(shard=last)["size"].sum()), room)
    new = sizes.filter(pl.col("shard").is_null()).join(_recency(encounters), on="encounter_id", how="left")
    new = new.sort("recency", "encounter_id")
    before = pl.col("size").cum_sum() - pl.col("size") + used
    return pl.concat([assigned, new.select("encounter_id", shard=(last + before // room).cast(pl.Int64))])


def _recency(encounters: pl.DataFrame) -> pl.DataFrame:
    # Not quite the latest admission, which one mistyped year would put far ahead.
    now = pl.col("admit_time").sort().tail(pl.len() // 1000 + 1).first()
    recent = ((pl.col("discharge_time") > now - timedelta(days=days)).fill_null(True) for days in _RECENT_DAYS)
    return encounters.select("encounter_id", recency=pl.sum_horizontal(recent))
