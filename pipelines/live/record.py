"""Carrying the live record on: how far to score, and which of the new scores raise an alarm."""

from datetime import datetime

import polars as pl

from ...schemas.contract import TIME
from ...schemas.settings.tasks import Alarms
from ..tasks.alarms import alerts
from .outbox import PENDING

_KEY = ["encounter_id", "time"]


def unscored(scored: pl.DataFrame, since: datetime, through: datetime) -> pl.Expr:
    """Whether a time is in the period, and later than its stay's last live score, which `scored` has."""
    last = pl.col("encounter_id").replace_strict(
        scored["encounter_id"], scored["time"], default=None, return_dtype=TIME
    )
    return pl.col("time").is_between(since, through, "right") & pl.col("time").gt(last).fill_null(True)


def with_reasons(scores: pl.DataFrame, relevance: pl.DataFrame) -> pl.DataFrame:
    effect = pl.when(pl.col("relevance") > 0).then(pl.lit("raises")).otherwise(pl.lit("lowers"))
    words = pl.format("{} {} it", "input", effect).sort_by("rank").str.join("; ")
    reasons = relevance.filter(pl.col("relevance") != 0).group_by(_KEY).agg(reasons=words)
    return scores.join(reasons, on=_KEY, how="left")


def with_live_alarms(
    scores: pl.DataFrame, policy: Alarms | None, raised: pl.DataFrame, heard: pl.DataFrame | None = None
) -> pl.DataFrame:
    """The scores with `alarm`, going on from the alarms that were `raised` before them.

    Where scores are sent, they have a `status`. An alarm that reached nobody must not silence one that could, so only
    the alarms that were `heard` silence a pending score.
    """
    if policy is None:
        return scores.with_columns(alarm=False)
    alarms = alerts(scores, policy, raised)
    if heard is not None:
        alarms = pl.concat([alarms.filter(~PENDING), alerts(scores.filter(PENDING), policy, heard)], how="diagonal")
    return scores.with_columns(alarm=pl.struct(_KEY).is_in(alarms.select(pl.struct(_KEY)).to_series().implode()))
