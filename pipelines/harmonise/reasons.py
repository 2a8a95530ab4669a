"""Reasons for rejecting a row. They are fixed phrases, so they may be counted and shown without patient data."""

from collections.abc import Sequence

import polars as pl

from .times import UNREADABLE

Fault = tuple[pl.Expr, str | pl.Expr]


def first_reason(*faults: Fault) -> pl.Expr:
    """The reason of the first condition that holds, else null."""
    reason = pl.lit(None, pl.String)
    for condition, words in reversed(faults):
        reason = pl.when(condition).then(pl.lit(words) if isinstance(words, str) else words).otherwise(reason)
    return reason


def row_faults(times: Sequence[str]) -> list[Fault]:
    """What can be wrong with a row of any kind."""
    return [
        (pl.col("ragged"), "row has more fields than the header"),
        (pl.col("encounter_id").is_null(), "encounter_id is missing"),
        *((pl.col(f"{name}_clock") == UNREADABLE, f"{name} cannot be read") for name in times),
    ]
