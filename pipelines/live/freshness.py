"""How recent the measurements are that each score rests on."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import polars as pl

from ...schemas.concepts import MEASUREMENTS
from ..tasks.events import USABLE
from .reliance import ROUTINE, Reliance
from .stays import FURTHEST_AHEAD

_KEY = ["encounter_id", "time"]
# These are charted when they change, or stop with a line or a therapy, so a gap in them says less about the feed.
_WHILE_TREATED = dict.fromkeys(["fio2", "peep", "o2_flow", "etco2", "cvp", "urine"], 1 / 3)
_SKEW = timedelta(minutes=10)  # No clock is exact.


def with_latest_of(scores: pl.DataFrame, events: pl.LazyFrame, concepts: Sequence[str] = MEASUREMENTS) -> pl.DataFrame:
    """Add as `measured_time` when the latest of these concepts was taken."""
    latest = _latest(scores, events, concepts).group_by(_KEY).agg(measured_time=pl.col("taken").max())
    return scores.join(latest, on=_KEY, how="left", maintain_order="left")


def with_freshness(scores: pl.DataFrame, events: pl.LazyFrame, reliance: Reliance) -> pl.DataFrame:
    """Add `measured_time`, since which inputs with over half of the weight were taken, and the `oldest_inputs`.

    Those are the ones that are no newer than that. An input counts if the stay has ever had it, or should have.
    """
    if not reliance:
        return with_latest_of(scores, events)
    counted = [weight * _WHILE_TREATED.get(name, 1.0) for name, weight in reliance.items()]
    weights = pl.DataFrame({"concept": list(reliance), "weight": counted})
    rows = scores.select(_KEY).unique().join(weights, how="cross")
    rows = rows.join(_latest(scores, events, list(reliance)), on=[*_KEY, "concept"], how="left")
    concept, taken, weight = pl.col("concept"), pl.col("taken"), pl.col("weight")
    rows = rows.with_columns(weight * (taken.is_not_null() | concept.is_in(ROUTINE)))
    rows = rows.sort("taken", "concept", descending=[True, False], nulls_last=True)
    since = taken.filter(weight.cum_sum() > weight.sum() / 2).first()
    oldest = concept.filter((taken <= since).fill_null(taken.is_null())).sort().str.join(", ")
    found = rows.group_by(_KEY).agg(measured_time=since, oldest_inputs=oldest)
    return scores.join(found, on=_KEY, how="left", maintain_order="left")


def dated_ahead(events: pl.LazyFrame, now: datetime) -> pl.Series:
    """The stays with measurements in the coming hours. Their clock is ahead, so what seems recent is older."""
    ahead = pl.col("time").is_between(now + _SKEW, now + FURTHEST_AHEAD) & pl.col("superseded_time").is_null()
    measured = events.filter(ahead, USABLE, pl.col("concept").is_in(MEASUREMENTS))
    return measured.select(pl.col("encounter_id").unique()).collect().to_series()


def _latest(scores: pl.DataFrame, events: pl.LazyFrame, concepts: Sequence[str]) -> pl.DataFrame:
    """For each score and concept, when the latest value was `taken` of those that stood at the score's time."""
    theirs = pl.col("encounter_id").is_in(scores["encounter_id"].implode())
    values = events.filter(theirs, USABLE, pl.col("concept").is_in(list(concepts)), pl.col("value").is_not_null())
    values = values.select(
        "encounter_id", "known_time", "superseded_time", pl.col("concept").cast(pl.String), taken="time"
    )
    stood = (pl.col("known_time") < pl.col("time")) & pl.col("superseded_time").ge(pl.col("time")).fill_null(True)
    pairs = scores.lazy().select(_KEY).unique().join(values, on="encounter_id", how="inner").filter(stood)
    return pairs.group_by(*_KEY, "concept").agg(pl.col("taken").max()).collect(engine="streaming")
