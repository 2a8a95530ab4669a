"""Reading the surgery task's stays from the lake."""

import polars as pl

from ...pipelines.evaluation.subgroups import ENCOUNTER
from ...pipelines.surgery.cohort import operated_stays
from ...pipelines.surgery.labels import TASK
from ...schemas.settings.study import StudySettings, SurgeryLabelSettings
from ...schemas.tables.clinical import EVENTS
from ..models.shard import Shard

_FACTS = [*ENCOUNTER, "shard", "hospital", "patient_id", "age", "sex", "race"]
_FACTS += ["icu_admit_time", "discharge_time", "died"]


def stays_with_labels(encounters: pl.LazyFrame, labels: pl.LazyFrame, target: str) -> pl.DataFrame:
    """Every encounter. Those with an operation have its end as `time`, and the `target` and its `label`."""
    labels = labels.filter(task=TASK, target=target).select(*ENCOUNTER, "time", "target", label="value")
    return encounters.select(_FACTS).join(labels, on=ENCOUNTER, how="left").sort(ENCOUNTER).collect()


def read_operations(
    labelling: SurgeryLabelSettings, study: StudySettings, shard: Shard, stays: pl.DataFrame
) -> pl.DataFrame:
    """A shard's operated stays, with what the exclusions ask about, and their `inputs` as a struct."""
    events = shard.scan(EVENTS).filter(pl.col("encounter_id").is_in(stays["encounter_id"].implode())).collect()
    described, inputs = operated_stays(stays, events, labelling, study)
    return described.with_columns(inputs=inputs.to_struct())
