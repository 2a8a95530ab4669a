"""Whose a study's rows are. Its tables know them only by number, so salted hashes of the ids are kept for `forget`."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from ...pipelines.sources.identifiers import keyed_hash
from ...pipelines.sources.traces import TELLING
from ...pipelines.study.cohort import Cohort
from ...schemas.tables.models import PREDICTIONS
from ...schemas.tables.provenance import FORGOTTEN
from ..lake.interim import scan_interim, write_interim
from ..lake.run import Run
from ..lake.store import Snapshot

ROW = ["site", "encounter_id", "run_id"]


def enrol(run: Run, task: str, cohort: Cohort) -> Cohort:
    """The cohort without the patients who were forgotten. Whose its rows are is noted."""
    snapshot = run.lake.snapshot()
    ids = cohort.subjects["id"]
    digests = ids.replace({text: keyed_hash(snapshot.salt, text) for text in ids.drop_nulls().unique()})
    notes = cohort.subjects.drop("id").with_columns(digest=digests, telling=ids.str.contains(TELLING))
    forgotten, digest = snapshot.read(FORGOTTEN), pl.col("digest")
    out = digest.is_in(forgotten.filter(site=task)["digest"].implode())
    out |= pl.col("telling") & digest.is_in(forgotten["digest"].implode())
    notes = notes.filter(~out.any().over("person")).with_columns(task=pl.lit(task), run_id=pl.lit(run.run_id))
    write_interim(_folder(snapshot) / f"{run.run_id}.parquet", notes, by_range=False)
    row = pl.struct("site", "encounter_id")
    return replace(cohort, subjects=pl.DataFrame()).where(row.is_in(notes.select(row).to_series().implode()))


def rows_with(snapshot: Snapshot, digests: set[str]) -> pl.DataFrame:
    """The ROW and `task` of each row of any study whose patient has one of the ids, and whether that is `telling`."""
    schema = dict.fromkeys([*ROW, "task"], pl.String) | {"telling": pl.Boolean}
    found = [pl.DataFrame(schema=schema)]
    for notes in map(scan_interim, _folder(snapshot).glob("*.parquet")):
        people = notes.filter(pl.col("digest").is_in(digests)).group_by("person").agg(pl.col("telling").any())
        found.append(notes.drop("telling").join(people, on="person").select(*schema).unique().collect())
    return pl.concat(found)


def numbered_rows(snapshot: Snapshot, study: str, digest: str) -> pl.DataFrame:
    """The row that is called `row 12`, in the study's latest version, or `row 12 of version 1`."""
    rows = snapshot.scan(PREDICTIONS, site=study).select(*ROW, "version").unique().collect()
    latest, found = rows["version"].max(), []
    for number, version in rows.select("encounter_id", "version").iter_rows():
        names = [f"row {number} of version {version}", *[f"row {number}"] * (version == latest)]
        found.append(any(keyed_hash(snapshot.salt, name) == digest for name in names))
    return rows.filter(pl.Series(found, dtype=pl.Boolean)).select(ROW)


def _folder(snapshot: Snapshot) -> Path:
    return snapshot.lake.root / "files" / "studies"
