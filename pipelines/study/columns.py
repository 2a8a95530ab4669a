"""What a table's columns of text hold: numbers, categories, or nothing that a model should see."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import polars as pl

from ...schemas.errors import LungcastError
from ..harmonise.numbers import AMBIGUOUS, read_numbers
from ..sources.delimited import LINE
from .reading import find_column

Kind = Literal["number", "category"]

_FLAGS = dict.fromkeys(["yes", "y", "true", "t"], "1") | dict.fromkeys(["no", "n", "false", "f"], "0")
# Up to this many different values, a column can only be a category or a count.
FEW = 20
_ENOUGH_TO_TELL = 10


@dataclass(frozen=True)
class Cells:
    """A table's text, and what `read_numbers` makes of each column."""

    text: pl.DataFrame
    numbers: dict[str, pl.DataFrame]

    @classmethod
    def of(cls, text: pl.DataFrame, decimal: str | None) -> "Cells":
        columns = [column for column in text if column.name != LINE]
        # Read together, since one column's 7,4 settles whether another's 1,234 is a thousand.
        read = read_numbers(pl.concat([_flags_as_digits(column) for column in columns]), decimal)
        return cls(text, {one.name: read.slice(i * text.height, text.height) for i, one in enumerate(columns)})

    def kind(self, name: str) -> Kind:
        text, numbers = self.text[name], self.plain(name)
        unread = numbers.is_null() & text.is_not_null() & self.numbers[name]["fault"].ne_missing(AMBIGUOUS)
        words = text.filter(unread)
        # Among many different numbers, a word such as "not done" stands for a missing one.
        different = numbers.drop_nulls().n_unique()
        excused = (different > FEW and words.n_unique() <= 3) or (different > 2 and len(words) <= 0.05 * text.count())
        return "number" if excused or words.is_empty() else "category"

    def values(self, name: str, kind: Kind) -> pl.Series:
        if kind == "category":
            return self.text[name].str.to_lowercase()
        if (unclear := self.text[LINE].filter(self.numbers[name]["fault"] == AMBIGUOUS)).len():
            raise LungcastError(
                f"In row {unclear[0]}, the comma in {name} could mark decimals or thousands. "
                "Give --decimal , or --decimal ."
            )
        return self.plain(name).alias(name)

    def remark(self, name: str, kind: Kind) -> str | None:
        """What was lost or assumed in reading the column."""
        if kind == "category":
            return None
        unread, bounds = self.text[name].count() - self.plain(name).count(), self.numbers[name]["bound"].count()
        remarks = [f"{unread} values are not numbers and count as missing"] * (unread > 0)
        return "; ".join(remarks + [f"{bounds} values with < or > are read as their limit"] * (bounds > 0)) or None

    def unfit(self, name: str) -> str | None:
        """Why a model could learn nothing from the column, if so."""
        text = self.text[name].drop_nulls()
        different = text.n_unique()
        if different == 0 or (different == 1 and len(text) == self.text.height):
            return "it is empty or constant"
        free = different > max(FEW, len(text) / 2) and self.kind(name) == "category"
        return "it holds free text or identifiers" if free else None

    def inputs(self, kinds: Mapping[str, Kind], levels: Mapping[str, list[str]]) -> pl.DataFrame:
        """The named columns, read as they were in training, which met these `levels`. Absent ones are null."""
        columns = []
        for name, kind in kinds.items():
            if (found := find_column(self.text, name)) is None:
                columns.append(
                    pl.Series(name, [None] * self.text.height, pl.Float64 if kind == "number" else pl.String)
                )
                continue
            values = self.values(found, kind).alias(name)
            understood = values.is_in(levels[name]).sum() if levels.get(name) else values.count()
            if self.text[found].count() >= _ENOUGH_TO_TELL and not understood:
                raise LungcastError(
                    f"No value of {name} is like those that the study learns from. Write it the same way."
                )
            columns.append(values)
        return pl.DataFrame(columns)

    def plain(self, name: str) -> pl.Series:
        """The numbers that have the column's usual suffix or none, so that 70 kg and 150 lb are not mixed."""
        read = self.numbers[name]
        usual = read["suffix"].filter(read["suffix"] != "-").mode().sort().head(1).to_list()
        fits = pl.col("suffix").is_null() | pl.col("suffix").is_in(usual)
        return read.select(pl.when(fits).then("number")).to_series()


def _flags_as_digits(column: pl.Series) -> pl.Series:
    """Not among measurements, where N may mean normal."""
    return column if column.str.contains(r"[2-9]|\d[.,]?\d").any() else column.str.to_lowercase().replace(_FLAGS)
