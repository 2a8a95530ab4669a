"""A researcher's table, read into columns of text."""

from collections.abc import Sequence
from pathlib import Path

import fastexcel
import polars as pl

from ...schemas.concepts import name_key
from ...schemas.errors import LungcastError, UnreadableFileError
from ..sources.decode import DAMAGE, open_bytes, without_blank_rows
from ..sources.delimited import (
    EXTRA,
    LINE,
    MissingColumnsError,
    distinct_names,
    lacks_columns,
    missing_columns,
    read_delimited,
)

_EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_HEAD_ROWS = 100
_UNKNOWN = ["", "?", ".", "-", "--", "na", "n/a", "#n/a", "nan", "null", "<na>", "missing", "\\n", "inf", "-inf"]
_UNKNOWN += ["#div/0!", "#value!", "#ref!", "#num!", "#null!", "#name?"]
# East Asian keyboards type these in place of ASCII.
_FULL_WIDTH = {chr(code + 0xFEE0): chr(code) for code in range(0x21, 0x7F)}


def read_table(path: Path, needed: Sequence[str], encoding: str | None = None) -> pl.DataFrame:
    """The rows under the first line that names the needed columns, numbered from 1 in LINE. Unknown values are null."""
    try:
        rows = _read(path, needed, encoding)
    except MissingColumnsError as error:
        names = ", ".join(error.names)
        raise LungcastError(
            f"{path.name} has no column {names}. Check the spelling, and that it has a header."
        ) from None
    except UnreadableFileError as error:
        raise LungcastError(f"{path.name}: {error}") from None
    except UnicodeError:
        raise LungcastError(
            f"{path.name} is not in the expected encoding. Save it as UTF-8, or give one such as --encoding cp1252."
        ) from None
    except (*DAMAGE, fastexcel.FastExcelError, pl.exceptions.ComputeError):
        raise LungcastError(
            f"{path.name} is damaged, or is not the CSV, Excel or Parquet that its name says."
        ) from None
    if rows.is_empty():
        raise LungcastError(f"{path.name} has no rows under its header.")
    if EXTRA in rows and (long := rows.filter(pl.col(EXTRA).is_not_null())).height:
        raise LungcastError(
            f"Row {long[LINE][0]} of {path.name} has more fields than the header. Quote values that hold the separator."
        )
    texts = [_text(column) for column in rows if column.name not in (LINE, EXTRA)]
    return without_blank_rows(pl.DataFrame([*texts, rows[LINE]]))


def find_column(rows: pl.DataFrame, name: str) -> str | None:
    """The column of that name or, failing that, the one that differs only in case, spacing and punctuation."""
    alike = [column for column in rows.columns if name_key(column) == name_key(name) and column != LINE]
    if name not in alike and len(alike) > 1:
        raise LungcastError(f"{name} could mean any of {', '.join(alike)}. Spell it as the header does.")
    return name if name in alike else next(iter(alike), None)


def _read(path: Path, needed: Sequence[str], encoding: str | None) -> pl.DataFrame:
    suffix = path.suffix.lower()
    if suffix not in (*_EXCEL, ".parquet", ".pq"):
        blocks = list(read_delimited(lambda: open_bytes(path), needed, encoding))
        return pl.concat(blocks, how="diagonal").sort(LINE) if blocks else pl.DataFrame()
    rows = _sheet(path, needed) if suffix in _EXCEL else pl.read_parquet(path, glob=False)
    rows.columns = distinct_names(rows.columns)
    if absent := missing_columns(rows.columns, needed):
        raise lacks_columns(absent)
    return rows.with_columns(pl.int_range(1, pl.len() + 1).alias(LINE))


def _sheet(path: Path, needed: Sequence[str]) -> pl.DataFrame:
    """The first sheet that has the columns."""
    book, lacking = fastexcel.read_excel(path), list(needed)
    for sheet in book.sheet_names:
        cells = book.load_sheet(sheet, header_row=None, dtypes="string").to_polars()
        for place, row in enumerate(cells.head(_HEAD_ROWS).iter_rows()):
            names = [name or "" for name in row]
            absent = missing_columns(names, needed)
            if not absent:
                return pl.DataFrame(dict(zip(distinct_names(names), cells.slice(place + 1), strict=True)))
            lacking = min(lacking, absent, key=len)
    raise lacks_columns(lacking)


def _text(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        return pl.Series(column.name, [None] * len(column), pl.String)
    # One program writes 1 where another writes 1.0, and they must be one id or one category.
    text = column.cast(pl.String).str.replace_many(_FULL_WIDTH).str.strip_chars().str.replace(r"^(-?\d+)\.0$", "${1}")
    return text.set(text.str.to_lowercase().is_in(_UNKNOWN).fill_null(False), None)
