"""Reading the ARDS task's stays and their labels."""

import polars as pl

from ...pipelines.ards.cohort import NEEDS, stays_of
from ...pipelines.ards.labels import TASK
from ...schemas.contract import Table
from ...schemas.tables.clinical import ENCOUNTERS, EVENTS, LABELS
from .. import progress
from ..lake.run import Run
from ..lake.store import Snapshot, scan_files
from ..spark import read_table

_ENCOUNTER = ["site", "shard", "hospital", "encounter_id", "patient_id", "admission_id", "admit_time", "discharge_time"]
_LABEL = ["site", "encounter_id", "time", "target", "value", "onset_time"]


def read_stays(run: Run, snapshot: Snapshot) -> pl.DataFrame:
    """Every encounter as of the snapshot, in the form that `pipelines.ards.cohort` describes."""

    def read(table: Table, columns: list[str], condition: str = "true") -> pl.DataFrame:
        rows = pl.DataFrame(read_table(run, snapshot, table).where(condition).select(columns).toArrow())
        return rows.cast({name: table.schema[name] for name in columns})

    with progress.step("Reading the cohort"):
        encounters = read(ENCOUNTERS, [*_ENCOUNTER, "age", "sex", "race"])
        labels = read(LABELS, _LABEL, f"task = '{TASK}'")
        files = snapshot.files(EVENTS).group_by("site").agg("path").rows()
        senders = {concept: [site for site, paths in files if _holds(paths, concept)] for concept in NEEDS}
        return stays_of(encounters, labels, senders)


def _holds(paths: list[str], concept: str) -> bool:
    rows = (scan_files(EVENTS, [path]).select("concept").filter(concept=concept).head(1) for path in paths)
    return any(found.collect().height for found in rows)
