"""Reading the ARDS task's stays and their labels."""

import polars as pl

from ...pipelines.ards.cohort import NEEDS, stays_of
from ...pipelines.ards.labels import TASK
from ...pipelines.evaluation.subgroups import ENCOUNTER
from ...schemas.tables.clinical import ENCOUNTERS, LABELS
from ..lake.store import Partition, Snapshot
from ..models.scorer import senders

_FACTS = ["shard", "hospital", "patient_id", "admission_id", "age", "sex", "race"]
_FACTS += ["admit_time", "discharge_time", "died"]


def read_stays(snapshot: Snapshot, **sites: Partition) -> pl.DataFrame:
    """Every encounter as of the snapshot, in the form that `pipelines.ards.cohort` describes."""
    encounters = snapshot.scan(ENCOUNTERS, **sites).select(*ENCOUNTER, *_FACTS).collect()
    labels = snapshot.scan(LABELS, **sites).filter(task=TASK).drop("task", "shard").collect()
    return stays_of(encounters, labels, {concept: senders(snapshot, [concept], **sites) for concept in NEEDS})
