"""Ending a stay at the patient's death, so that no bin, label or score runs on past it."""

import polars as pl

from ...schemas.concepts import MEASUREMENTS

DIED = pl.col("died").fill_null(False)
STILL_IN_HOSPITAL = pl.col("discharge_time").is_null() & ~DIED


def ended_by_death(encounters: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
    """The encounters, where a death without a time is put at the last measurement, and no ICU stay outlasts a death."""
    undated = encounters.filter(DIED, pl.col("discharge_time").is_null())["encounter_id"]
    if not undated.is_empty():
        stands = pl.col("value").is_not_null() & pl.col("superseded_time").is_null()
        theirs = events.lazy().filter(pl.col("encounter_id").is_in(undated.implode()), stands)
        last = theirs.filter(pl.col("concept").cast(pl.String).is_in(MEASUREMENTS)).group_by("encounter_id")
        encounters = encounters.join(
            last.agg(measured=pl.col("time").max()).collect(), on="encounter_id", how="left", maintain_order="left"
        )
        death = pl.when(DIED).then(pl.max_horizontal("measured", "admit_time", "icu_admit_time", "icu_discharge_time"))
        encounters = encounters.with_columns(discharge_time=pl.coalesce("discharge_time", death)).drop("measured")
    outlasts = DIED & (pl.col("icu_discharge_time") > pl.col("discharge_time"))
    return encounters.with_columns(
        icu_discharge_time=pl.when(outlasts).then("discharge_time").otherwise("icu_discharge_time")
    )
