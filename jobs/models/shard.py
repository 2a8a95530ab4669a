"""A shard as a task reads it. The driver knows only where its files are."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from pathlib import Path

import polars as pl

from ...pipelines.fingerprint import fingerprint
from ...schemas.contract import Table
from ...schemas.tables.clinical import BINS_20MIN, BINS_HOURLY, ENCOUNTERS, EVENTS, LABELS
from ..lake.held import Held
from ..lake.run import Run
from ..lake.store import Partition, Snapshot, scan_files
from ..spark import run_tasks


def present_after(time: datetime) -> pl.Expr:
    return pl.col("discharge_time").ge(time).fill_null(True)


@dataclass(frozen=True)
class Only:
    """Which of a shard's predictions are wanted: a condition on `encounters`, and one on encounter_id and `time`."""

    encounters: pl.Expr = field(default_factory=lambda: pl.lit(True))
    moments: pl.Expr = field(default_factory=lambda: pl.lit(True))

    @classmethod
    def between(cls, start: datetime, end: datetime) -> "Only":
        inside = (pl.col("admit_time") < end) & present_after(start)
        return cls(inside, pl.col("time").is_between(start, end, "left"))

    @classmethod
    def among(cls, moments: pl.DataFrame) -> "Only":
        key = pl.struct("encounter_id", "time")
        theirs = pl.col("encounter_id").is_in(moments["encounter_id"].unique().implode())
        return cls(theirs, key.is_in(moments.select(key).to_series().implode()))


@dataclass(frozen=True)
class Shard:
    snapshot: Snapshot
    site: str
    number: int
    files: dict[str, list[str]]
    fingerprint: str
    """A shard's files get new names whenever it is rewritten, so this changes with its data."""
    gathered: Held | None = None
    """The site's `earlier_diagnoses`, where they were read once for many shards."""

    @property
    def place(self) -> tuple[str, int]:
        return self.site, self.number

    def scan(self, table: Table) -> pl.LazyFrame:
        return self.own(scan_files(table, self.files.get(table.name, [])))

    def own(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        return rows.filter(site=self.site, shard=self.number)

    def earlier_diagnoses(self, encounters: pl.DataFrame) -> pl.DataFrame:
        """Those of these patients' earlier encounters, which may lie in any shard of the site."""
        if self.gathered:
            return self.own(self.gathered.scan()).collect()
        return _earlier_diagnoses(self.snapshot, self.site, encounters)


def shards_of(snapshot: Snapshot, **partitions: Partition) -> list[Shard]:
    """Every shard, or those that `site` and `shard` select."""
    files: dict[tuple[str, int], dict[str, list[str]]] = defaultdict(dict)
    for table in (EVENTS, BINS_20MIN, BINS_HOURLY, LABELS):
        for site, number, path in snapshot.files(table, **partitions).select("site", "shard", "path").iter_rows():
            files[site, number].setdefault(table.name, []).append(path)
    encounters, shards = snapshot.files(ENCOUNTERS).select("site", "path").rows(), []
    for (site, number), own in sorted(files.items()):
        names = [Path(path).name for paths in own.values() for path in paths]
        own[ENCOUNTERS.name] = [path for holder, path in encounters if holder == site]
        shards.append(Shard(snapshot, site, number, own, fingerprint(names)))
    return shards


def looking_back(run: Run, shards: Sequence[Shard]) -> list[Shard]:
    """Read each site's earlier diagnoses once, and not once for each shard. They become part of the fingerprints."""
    if not shards:
        return []
    sites, gather = sorted({shard.site for shard in shards}), partial(_gather, run, shards[0].snapshot)
    found = dict(zip(sites, run_tasks(run, "Reading earlier diagnoses", gather, sites), strict=True))
    return [
        replace(shard, gathered=held, fingerprint=f"{shard.fingerprint}+{digests.get(shard.number, '')}")
        for shard in shards
        for held, digests in [found[shard.site]]
    ]


def own_fingerprint(whole: str) -> str:
    """What a shard's fingerprint was before `looking_back`."""
    return whole.partition("+")[0]


def _gather(run: Run, snapshot: Snapshot, site: str) -> tuple[Held, dict[int, str]]:
    rows = _earlier_diagnoses(snapshot, site, snapshot.read(ENCOUNTERS, site=site)).sort("shard", pl.exclude("shard"))
    digests = {number: fingerprint(own.write_csv()) for (number,), own in rows.group_by("shard")}
    return Held.of(run.scratch, rows), digests


def _earlier_diagnoses(snapshot: Snapshot, site: str, encounters: pl.DataFrame) -> pl.DataFrame:
    from ...pipelines.tasks.earlier import carried_over, earlier_encounters

    pairs = earlier_encounters(encounters, snapshot.scan(ENCOUNTERS, site=site))
    return carried_over(pairs, snapshot.scan(EVENTS, site=site, shard=pairs["earlier_shard"].unique().to_list()))
