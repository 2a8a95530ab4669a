"""The 5-point scale of respiratory failure, which Vent.io learns from."""

from datetime import timedelta

import polars as pl

from ..scores.score import exact, highest

TARGET, WORST = "severity", 5

_LONG = timedelta(hours=24)
# For each ratio to FiO2: the cuts for 1 and 2 points, and how long a value stands.
_RATIOS = {"pao2": (300, 200, timedelta(hours=6)), "spo2": (221, 141, timedelta(hours=6))}


def severity(moments: pl.DataFrame, events: pl.DataFrame, step: timedelta) -> pl.Series:
    """The scale at the end of the step that follows each moment, or at the onset if that comes in it.

    `moments` are sorted by encounter and time, and have the columns of `first_episodes` and the stay's `end`.
    """
    starts = pl.col("onset") < pl.col("time") + step
    rows = moments.with_columns(at=pl.min_horizontal(pl.col("time") + step, "onset"))
    fio2 = _series(events, "fio2")
    oxygen = events.filter(pl.col("concept").is_in(list(_RATIOS))).join(fio2, on="encounter_id", how="semi")
    for name, (mild, severe, memory) in _RATIOS.items():
        ratio = exact(pl.col(name) / pl.col("fio2"))
        points = _latest(_series(oxygen, name), fio2, _LONG).drop_nulls()
        points = points.select("encounter_id", "at", highest((ratio <= mild, 1), (ratio <= severe, 2)).alias(name))
        rows = _latest(rows, points, memory)
    hypoxemia = pl.coalesce(*_RATIOS, 0)
    over = pl.col("ended") | pl.col("end").is_not_null()
    ventilated = pl.when(pl.col("until") - pl.col("onset") > _LONG).then(WORST).when(over).then(3 + (hypoxemia == 2))
    return rows.select(pl.when(starts).then(ventilated).otherwise(hypoxemia).cast(pl.Float64)).to_series()


def _series(events: pl.DataFrame, concept: str) -> pl.DataFrame:
    rows = events.filter(concept=concept).select(
        "encounter_id", pl.col("time").alias("at"), pl.col("value").alias(concept)
    )
    return rows.sort(pl.all())


def _latest(rows: pl.DataFrame, values: pl.DataFrame, memory: timedelta) -> pl.DataFrame:
    return rows.join_asof(values, on="at", by="encounter_id", tolerance=memory, check_sortedness=False)
