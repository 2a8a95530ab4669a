"""Choosing rows of `events`, by the first clock for labels and by the second for inputs."""

import polars as pl

from ...schemas.codes import has_code
from ...schemas.settings.tasks import Event
from ..harmonise import versions

STANDS = versions.STANDS & pl.col("time").is_not_null()
STANDS_UNDATED = versions.STANDS & pl.col("time").is_null()
# An input may rest on any dated version, for as long as it stood.
USABLE = (pl.col("status") != "retracted") & pl.col("time").is_not_null()


def says(pattern: str) -> pl.Expr:
    return pl.col("text").str.contains(f"(?i){pattern}").fill_null(False)


def holds(event: Event) -> pl.Expr:
    """Whether a row of the event's concept meets its conditions."""
    conditions = [
        says(event.matches) if event.matches else None,
        has_code(*event.codes) if event.codes else None,
        None if event.below is None else pl.col("value") < event.below,
        None if event.above is None else pl.col("value") > event.above,
    ]
    return pl.all_horizontal(pl.col("concept") == event.concept, *(c for c in conditions if c is not None))


def matching(events: pl.DataFrame, event: Event) -> pl.DataFrame:
    return events.filter(concept=event.concept).filter(holds(event))
