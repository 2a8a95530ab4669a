"""Reading an outcome column as 0 and 1."""

import polars as pl

from ...schemas.errors import LungcastError

_YES = ["1", "yes", "y", "true", "t", "positive", "pos", "present", "case", "died", "dead", "expired", "deceased"]
_NO = ["0", "no", "n", "false", "f", "negative", "neg", "absent", "control", "alive", "survived", "none"]


def positive_value(outcome: pl.Series, named: str | None) -> str:
    """The value that counts as a case: the named one, else the one beside a word for no, else the rarer of two."""
    counts = _plain(outcome).drop_nulls().alias("value").value_counts().sort("count", "value")
    values = counts["value"].to_list()
    if named is not None:
        if (wanted := _plain(pl.Series([named.strip()])).item()) not in values:
            raise LungcastError(f"No row has the value of --positive in {outcome.name}. Check the spelling.")
        return wanted
    if len(values) != 2:
        rarest = f", the rarest in {counts['count'][0]} rows" if values else ""
        raise LungcastError(
            f"{outcome.name} must have two values, but has {len(values)}{rarest}. Correct the column, or name the one "
            "that counts as a case with --positive."
        )
    return next(value for value in values if value != "0")


def as_written(outcome: pl.Series, positive: str) -> str:
    return outcome.filter(_plain(outcome) == positive)[0]


def labels(outcome: pl.Series, in_training: pl.Series, positive: str) -> pl.Series:
    values = _plain(outcome)
    if not values.is_in(_plain(in_training).drop_nulls().unique().implode()).all():
        raise LungcastError(f"The external table has other values of {outcome.name}. Code it as the main table does.")
    return (values == positive).cast(pl.Int64)


def _plain(outcome: pl.Series) -> pl.Series:
    text = outcome.str.to_lowercase().str.replace(r"^(\d+)[.,]0+$", "${1}")
    return text.replace(dict.fromkeys(_YES, "1") | dict.fromkeys(_NO, "0"))
