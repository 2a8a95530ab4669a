"""Which columns hold identifiers or dates, and which of the identifiers tie one patient's rows together."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.stats import kstest

from .columns import FEW, Cells
from .dates import counts_from_an_epoch, plainly_dates
from .headers import Header
from .outcome import says_unknown

IDENTIFIER, DATES = "it is an identifier", "it holds dates or times"

# A value with more rows than this on average is a patient's only if its name or the other columns say so.
_USUAL_ROWS = 4
_FEWEST_PATIENTS = 6
_FEWEST_PAIRS = 10
_ALIKE, _SAME = 0.8, 0.98  # Cohen's kappa.
_DIAGNOSIS = r"^[A-Za-z]\d\d(\.?\d{1,2})?$"


@dataclass(frozen=True)
class Column:
    cells: Cells
    name: str
    outcome: str
    today: date

    @cached_property
    def header(self) -> Header:
        return Header.of(self.name)

    @cached_property
    def text(self) -> pl.Series:
        return ids_in(self.cells.text[self.name]).drop_nulls()

    @cached_property
    def numbers(self) -> pl.Series:
        return self.cells.plain(self.name).drop_nulls()

    @cached_property
    def different(self) -> int:
        return self.text.n_unique()

    @property
    def repeats(self) -> bool:
        return self.different < len(self.text)

    def unfit(self) -> str | None:
        """Whether the column is an IDENTIFIER or holds DATES."""
        if self.dated:
            return DATES
        if self.names_patients or self._named_as_identifier:
            return IDENTIFIER
        if self._may_be_dates:
            return DATES
        return IDENTIFIER if self._numbers_rows or self._long_codes else None

    @cached_property
    def dated(self) -> bool:
        named = self.header.person or self.header.record
        return not named and plainly_dates(self.header, self.text, self.numbers)

    @cached_property
    def names_patients(self) -> bool:
        """Whether rows that share a value are one patient's."""
        header = self.header
        if self.dated or self._fractions or self.different < _FEWEST_PATIENTS:
            return False
        if header.person:
            return True
        if header.record:
            return self.different > FEW or self.rows_alike
        if self.different <= FEW or not self.repeats:
            return False
        if header.shared or header.quantity:
            return self._belies_its_name
        few_rows = len(self.text) <= _USUAL_ROWS * self.different
        if header.identifier and not (header.counting and self._small_numbers):
            return few_rows or self.rows_alike
        if not self._digits:
            return (few_rows and self._serial_codes) or (self.cells.kind(self.name) == "category" and self.rows_alike)
        # A score's rows also agree in whatever is derived from it, but only a patient's agree in the outcome.
        if (self._may_be_dates or self._small_numbers) and self._kappa(self.outcome) < _ALIKE:
            return False
        return (few_rows and (self._long_codes or self._numbers_in_turn)) or (self._arbitrary and self.rows_alike)

    @property
    def _belies_its_name(self) -> bool:
        """Whether the values look like labels, and their rows never differ in the outcome and something else."""
        if self._digits:
            counted = self.different > 100 and self._steps_of_one >= 0.9
            labels = counted or (not self.header.quantity and self._arbitrary)
        else:
            labels = self._serial_codes
        return labels and self._kappa(self.outcome) >= _SAME and self._agreeing(_SAME) >= 2

    @property
    def _may_be_dates(self) -> bool:
        return self.cells.kind(self.name) == "number" and counts_from_an_epoch(self.header, self.numbers, self.today)

    @property
    def _named_as_identifier(self) -> bool:
        """With few values, a name such as `admission_type_id` marks a category."""
        many = self.different > FEW or (self.header.place and self.different > 1)
        counts = self.header.counting and self._small_numbers and len(self.text) > 2 * self.different
        return self.header.identifier and many and not self._fractions and not counts

    @property
    def _small_numbers(self) -> bool:
        return self._digits and self.different <= 100 and self._values[-1] < 1000

    @cached_property
    def _digits(self) -> bool:
        return self.text.str.contains(r"^-?\d+$").sum() >= 0.95 * len(self.text) and not self.numbers.is_empty()

    @property
    def _fractions(self) -> bool:
        return not self.header.person and self.text.str.contains(r"^-?\d*[.,]\d+$").sum() > len(self.text) / 2

    @cached_property
    def _values(self) -> np.ndarray:
        return self.numbers.unique().sort().to_numpy()

    @property
    def _steps_of_one(self) -> float:
        return float(np.mean(np.diff(self._values) == 1))

    @property
    def _flat(self) -> bool:
        """Whether the values are spread evenly, as measurements never are."""
        return kstest(self._values, "uniform", (self._values[0], np.ptp(self._values))).pvalue > 0.001

    @property
    def _may_be_numbering(self) -> bool:
        return self._digits and len(self._values) > FEW and not self.header.quantity

    @property
    def _numbers_rows(self) -> bool:
        if not self._may_be_numbering or self.different < 0.9 * len(self.text):
            return False
        return self.numbers.is_sorted() or self.numbers.is_sorted(descending=True) or self._steps_of_one > 0.5

    @property
    def _numbers_in_turn(self) -> bool:
        """Whether the values count up as patients are enrolled, with each one's rows together or as many as others'."""
        counts_up = self._steps_of_one >= 0.9 and not 1 < self._values[0] < 1000
        together = self.text.rle_id().n_unique() == self.different
        return counts_up and (together or (self.different > 100 and self.text.unique_counts().n_unique() == 1))

    @cached_property
    def _long_codes(self) -> bool:
        """Whether the values are padded with zeros, or are long, unrounded, and unlike any measurement in spread."""
        if not self._may_be_numbering or self.header.shared:
            return False
        if self.text.str.contains(r"^0\d\d").sum() > len(self.text) / 20:
            return True
        if np.mean(self._values % 10 == 0) > 0.5 or np.median(self._values) < 10**4:
            return False
        widths = self.text.str.len_chars()
        if np.median(self._values) < 10**5:
            return not self.repeats and self._flat
        return self._flat or (widths.n_unique() == 1 and widths[0] >= 7)

    @property
    def _arbitrary(self) -> bool:
        """Whether the numbers could be labels. A measurement that is taken once also repeats with its patient."""
        large = self._values[-1] >= 1000 and np.mean(self._values % 10 == 0) < 0.5
        ordered = self.numbers.is_sorted() or self._steps_of_one >= 0.9
        return self._long_codes or ordered or (large and (self._flat or self._values[0] >= 10**5))

    @property
    def _serial_codes(self) -> bool:
        """As P0012, AB-1234 or a hash, and not as codes of diagnoses, whose first letters differ."""
        values = self.text.unique()
        coded = values.str.contains(r"^[\p{L}#]\D*\d|^\d[\w-]{5,}$") & values.str.contains(r"^\S+( \d+)?$")
        diagnoses = values.str.contains(_DIAGNOSIS).sum() > len(values) / 2 and values.str.head(1).n_unique() > 3
        return coded.sum() >= 0.9 * len(values) and not diagnoses and self.cells.kind(self.name) == "category"

    @cached_property
    def rows_alike(self) -> bool:
        """Whether rows that share a value agree in the outcome or in two other columns, as one patient's rows do."""
        if len(self._pairs[0]) < _FEWEST_PAIRS:
            return False
        return self._kappa(self.outcome) >= _ALIKE or self._agreeing(_ALIKE) >= 2

    def _agreeing(self, kappa: float) -> int:
        return sum(self._kappa(name) >= kappa for name in self.cells.numbers if name != self.name)

    @cached_property
    def _pairs(self) -> tuple[pl.Series, pl.Series]:
        """Pairs of rows that share a value. They are shuffled, since a patient's rows tend to be neighbours."""
        rows = ids_in(self.cells.text[self.name]).alias("id").to_frame().with_row_index().drop_nulls()
        rows = rows.sample(fraction=1, shuffle=True, seed=0).with_columns(other=pl.col("index").shift().over("id"))
        pairs = rows.drop_nulls().head(2000)
        return pairs["index"], pairs["other"]

    def _kappa(self, name: str) -> float:
        column = self.cells.text[name]
        same = (column.gather(self._pairs[0]) == column.gather(self._pairs[1])).drop_nulls().to_numpy()
        if len(same) < _FEWEST_PAIRS:
            return 0
        # Chance is judged where this column is filled: one that only cases have would otherwise agree in the outcome.
        counts = column.filter(ids_in(self.cells.text[self.name]).is_not_null()).drop_nulls().unique_counts().to_numpy()
        chance = np.sum((counts / counts.sum()) ** 2)
        # Where nearly all rows have one value, a few pairs agree without meaning anything.
        return float((same.mean() - chance) / (1 - chance)) if len(same) * (1 - chance) >= 4 else 0


def ids_in(text: pl.Series) -> pl.Series:
    """A word such as "unknown" is nobody's id."""
    return text.set(says_unknown(text), None)


def patient_columns(columns: Sequence[Column], kept: Collection[str], external: bool) -> list[str]:
    """The columns that tie rows to patients, from the most likely.

    One that is `kept` as an input counts only if it is called the patient's. One that never repeats may still do so
    in an `external` table.
    """
    found = [one for one in columns if one.header.person or (one.name not in kept and (one.repeats or external))]
    found = [one for one in found if one.names_patients]
    if any(one.header.person for one in found):
        found = [one for one in found if one.header.person or one.header.record or one.rows_alike]
    chosen: list[Column] = []
    for column in sorted(found, key=lambda one: (not one.header.person, not one.rows_alike, -one.different)):
        # Numbers that start again for each patient, as those of visits do, would join everybody.
        if not chosen or _patients([*chosen, column]) >= min(_patients(chosen), column.different) / 2:
            chosen.append(column)
    return [column.name for column in chosen]


def linked(keys: Sequence[pl.Series]) -> np.ndarray:
    """For each row, the first of all rows that it is tied to by equal keys, directly or through other rows."""
    rows = np.arange(len(keys[0]))
    first = pl.when(pl.col("key").is_null()).then("index").otherwise(pl.col("index").min().over("key"))
    ties = np.concatenate([key.alias("key").to_frame().with_row_index().select(first).to_series() for key in keys])
    graph = coo_array((np.ones(len(ties)), (np.tile(rows, len(keys)), ties)), shape=(len(rows), len(rows)))
    _, groups = connected_components(graph, directed=False)
    return np.unique(groups, return_index=True)[1][groups]


def _patients(columns: Sequence[Column]) -> int:
    return len(np.unique(linked([ids_in(column.cells.text[column.name]) for column in columns])))
