"""Ids that a spreadsheet has taken for numbers, and has rounded or stripped of their leading zeros."""

import polars as pl

from ..sources.identifiers import PATIENT, SCIENTIFIC
from .reasons import ROUNDED_ID

_ID_COLUMNS = ("encounter_id", "patient_id", "admission_id", "named", "event_id")
# A cell shows six digits of a number of twelve or more, and keeps fifteen.
_DIGITS_KEPT = {6: 12, 15: 16}
_UNLIKELY_ZEROS = 3
_PADDED = rf"^({PATIENT})?0+(\d+)$"

IS_PADDED = pl.col("id").str.contains(_PADDED)


def with_rounded_rejected(rows: pl.DataFrame) -> pl.DataFrame:
    """Many ids round to one 1.23457E+11, so such a row belongs to nobody."""
    names = [name for name in _ID_COLUMNS if name in rows and rows[name].str.contains("+", literal=True).any()]
    if not names:
        return rows
    rounded = pl.any_horizontal(pl.col(names).str.contains(SCIENTIFIC))
    return rows.with_columns(reason=pl.when(rounded).then(pl.lit(ROUNDED_ID)).otherwise("reason"))


def look_rounded(rows: pl.DataFrame) -> bool:
    """Whether all the long ids of some column end in zeros where a spreadsheet would have cut them."""
    for name in (name for name in _ID_COLUMNS[:-1] if name in rows):
        ids = rows[name].unique().str.strip_prefix(PATIENT)
        ids = ids.filter(ids.str.contains(r"^[1-9]\d{11,}$"))
        for kept, shortest in _DIGITS_KEPT.items():
            tails = ids.filter(ids.str.len_bytes() >= shortest).str.slice(kept)
            if tails.str.len_bytes().sum() >= _UNLIKELY_ZEROS and tails.str.contains("^0+$").all():
                return True
    return False


def without_zeros(ids: pl.Series) -> pl.Series:
    return ids.str.replace(_PADDED, "$1$2")


def dropped_zeros(ids: pl.DataFrame) -> pl.DataFrame:
    """Each `file_id` with an `id` that the `whole_file_id` has with leading zeros.

    Where one file has an id both ways, they are two ids. A file that has kept any leading zeros has lost none.
    """
    padded = ids.filter(IS_PADDED)
    padded = padded.select(id=without_zeros(padded["id"]), whole_file_id="file_id")
    pairs = ids.join(padded, on="id")
    distinct = pairs.filter(pl.col("file_id") == pl.col("whole_file_id"))
    pairs = pairs.join(distinct, on="id", how="anti")
    keeps_zeros = pl.col("file_id").is_in(padded["whole_file_id"].implode())
    return pairs.filter(~keeps_zeros).select("file_id", "whole_file_id").unique().sort(pl.all())
