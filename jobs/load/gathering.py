"""Reading rows that are spread over many parts, as those of a site that sends files every hour are.

What has been read from more than a few parts is kept *gathered* in one file, so the next load opens only newer parts.
Such a file says which parts it is of, and parts never change. So it needs no commit, and may be deleted at any time.
"""

import json
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from ...pipelines.fingerprint import fingerprint
from ...pipelines.harmonise.resolution import without_repeats
from ...schemas.contract import TIME
from ..lake.interim import notes_of, scan_interim, write_interim
from .site import Site, SourceFile, Store

REPEATS = pl.Schema({"file_id": pl.String, "duplicates": pl.Int64})

_FEW_PARTS = 16
_PARTS_AT_ONCE = 128
_PAIR = ["encounter_id", "part"]

EncounterParts = dict[str, tuple[SourceFile, str]]


@dataclass(frozen=True)
class Part:
    name: str
    recipe: str
    file: str
    file_id: str
    admitted: bool
    order: str
    seen_time: datetime

    @classmethod
    def of(cls, file: SourceFile, name: str) -> "Part":
        return cls(name, file.recipe, file.file, file.file_id, file.status == "admitted", file.order, file.seen_time)

    def scan(self, store: Store) -> pl.LazyFrame:
        return scan_interim(store.harmonised(self.name, self.recipe)).with_columns(part=pl.lit(self.name))


def _with_files(rows: pl.LazyFrame, parts: list[Part]) -> pl.LazyFrame:
    """The rows with what is now true of their files."""
    files = pl.LazyFrame(parts).drop("recipe").rename({"name": "part"}).cast({"seen_time": TIME})
    return rows.join(files, on="part", maintain_order="left")


def event_rows(store: Store, shard: int, parts: list[Part], entries: pl.DataFrame, *, keep: bool) -> pl.DataFrame:
    """The rows of the index's `entries`, all of one shard. With `keep`, more are expected."""
    return _with_files(_gathered_events(store, shard, parts, entries, keep=keep).lazy(), parts).collect()


def _gathered_events(store: Store, shard: int, parts: list[Part], entries: pl.DataFrame, *, keep: bool) -> pl.DataFrame:
    path, ids = store.gathered / f"{shard}.{parts[0].recipe}.parquet", entries["encounter_id"].unique()
    theirs = pl.col("encounter_id").is_in(ids.implode())
    if not path.exists():
        rows = read_events(store, parts, ids)
        if keep and len(parts) > _FEW_PARTS:
            write_interim(path, rows, by_range=False)
        return rows
    known = scan_interim(path).collect()
    found = [known.join(entries, on=_PAIR, how="semi")]
    lacking = entries.join(found[0].select(_PAIR).unique(), on=_PAIR, how="anti")
    names = set(lacking["part"])
    if unread := [part for part in parts if part.name in names]:
        found.append(read_events(store, unread, lacking["encounter_id"].unique()).join(lacking, on=_PAIR, how="semi"))
    rows = pl.concat(found)
    if keep:
        write_interim(path, pl.concat([known.filter(~theirs), rows]), by_range=False)
    else:
        path.unlink(missing_ok=True)
    return rows


def read_events(store: Store, parts: list[Part], ids: pl.Series) -> pl.DataFrame:
    # The range lets the reader skip row groups, which the list alone does not.
    encounter = pl.col("encounter_id")
    in_range = encounter.is_between(pl.lit(ids.min()), pl.lit(ids.max()))
    return pl.concat(part.scan(store).filter(in_range, encounter.is_in(ids.implode())) for part in parts).collect()


def encounter_parts(site: Site) -> EncounterParts:
    """Each under a key that changes with anything that changes its rows."""
    return {
        fingerprint(name, file.recipe, file.status, file.periods, file.order, file.released): (file, name)
        for file in site.files.values()
        for name in file.named("encounters")
    }


def encounter_rows(site: Site, parts: EncounterParts) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The parts' rows without their repeats, and how many of those `duplicates` each `file_id` has."""
    # A held file is soon replaced or released, and all that was gathered with it would have to be read again.
    found, sizes = _without_repeats(site, {key: part for key, part in parts.items() if part[0].status == "admitted"})
    read = pl.DataFrame([(parts[key][0].file_id, size) for key, size in sizes.items()], REPEATS, orient="row")
    left = [rows.group_by("file_id").agg(duplicates=-pl.len().cast(pl.Int64)) for rows in found]
    held = pl.collect_all(_scan_encounters(site, *part) for key, part in parts.items() if key not in sizes)
    return pl.concat(found + held), pl.concat([read, *left]).group_by("file_id").sum()


def _without_repeats(site: Site, parts: EncounterParts) -> tuple[list[pl.DataFrame], dict[str, int]]:
    """What is left of the parts' rows, if there are any parts, and how many rows each had."""
    path = site.store.gathered / "encounters.parquet"
    sizes: dict[str, int] = json.loads(notes_of(path)) if path.exists() else {}
    sizes = sizes if sizes.keys() <= parts.keys() else {}
    found = [scan_interim(path).collect()] if sizes else []
    unread = sorted(parts.keys() - sizes.keys())
    for first in range(0, len(unread), _PARTS_AT_ONCE):
        keys = unread[first : first + _PARTS_AT_ONCE]
        frames = pl.collect_all(_scan_encounters(site, *parts[key]) for key in keys)
        sizes |= {key: frame.height for key, frame in zip(keys, frames, strict=True)}
        found = [without_repeats(pl.concat(found + frames))]
    if unread and len(sizes) > _FEW_PARTS:
        write_interim(path, found[0], by_range=False, notes=json.dumps(sizes))
    return found, sizes


def _scan_encounters(site: Site, file: SourceFile, name: str) -> pl.LazyFrame:
    day, admitted = pl.col("admit_time").dt.date(), pl.col("admitted")
    asked_for = pl.any_horizontal(day.is_between(*period) for period in file.periods) if file.periods else pl.lit(True)
    asked_for, part = asked_for.fill_null(True), Part.of(file, name)
    rows = _with_files(part.scan(site.store), [part])
    return rows.with_columns(admitted=asked_for & admitted, deferred=~asked_for & admitted, released=file.released)
