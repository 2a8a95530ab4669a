"""The simulator's own form of an event, before a hospital puts it in its words."""

import numpy as np
import polars as pl

from ...schemas.concepts import CONCEPTS

CONCEPT_NAMES = list(CONCEPTS)

# Times are hours after admission. `concept` is a position in CONCEPT_NAMES, and `detail` is a code's system or a
# dose's unit. A `punctual` row is never held up, so that algotime is known before the chart is written.
SCHEMA = pl.Schema(
    {
        "who": pl.UInt32,
        "hour": pl.Float64,
        "known": pl.Float64,
        "concept": pl.UInt32,
        "value": pl.Float64,
        "text": pl.String,
        "detail": pl.String,
        "end": pl.Float64,
        "punctual": pl.Boolean,
    }
)


def rows(concept: str, **columns: np.ndarray | pl.Series | str | bool) -> pl.DataFrame:
    """Events of one concept. Columns that are left out are empty."""
    given = {"concept": CONCEPT_NAMES.index(concept), "punctual": False} | columns
    return pl.select(pl.lit(given.get(name)).cast(kind).alias(name) for name, kind in SCHEMA.items())
