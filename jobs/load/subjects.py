"""Whose a study's rows are. Its tables know them only by number, so salted hashes of the ids are kept for `forget`."""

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
    ids = cohort.cases["patient_id"]
    named = ~ids.str.contains(r"^row \d+$")
    digests = pl.Series([keyed_hash(snapshot.salt, text) for text in ids], dtype=pl.String)
    rows = cohort.cases.select("site", "encounter_id", digest=digests, telling=ids.str.contains(TELLING), named=named)
    forgotten = snapshot.read(FORGOTTEN)
    out = digests.is_in(forgotten.filter(site=task)["digest"].implode())
    out = named & (out | (rows["telling"] & digests.is_in(forgotten["digest"].implode())))
    notes = rows.filter(~out, "named").drop("named").with_columns(task=pl.lit(task), run_id=pl.lit(run.run_id))
    write_interim(_folder(snapshot) / f"{run.run_id}.parquet", notes, by_range=False)
    return cohort.where(pl.lit(~out))


def rows_with(snapshot: Snapshot, digests: set[str]) -> pl.DataFrame:
    """The ROW, `task` and `telling` of each row of any study whose patient has one of the ids."""
    schema = dict.fromkeys([*ROW, "task"], pl.String) | {"telling": pl.Boolean}
    notes = (scan_interim(path).filter(pl.col("digest").is_in(digests)) for path in _folder(snapshot).glob("*.parquet"))
    return pl.concat([pl.DataFrame(schema=schema), *(rows.select(*schema).collect() for rows in notes)])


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
