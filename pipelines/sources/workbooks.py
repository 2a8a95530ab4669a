"""The sheets of an Excel or OpenDocument workbook, as delimited text with all the digits that their cells hold."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import fastexcel
import polars as pl

from ...schemas.errors import UnreadableFileError

# A sheet is read whole, so this bounds a task's memory.
_MOST_MEGABYTES = 500
# Excel keeps 15 digits of a number.
_ROUNDED_FROM = 1e15


def sheet_names(stream: IO[bytes]) -> list[str]:
    with _workbook(stream) as book:
        return book.sheet_names


def sheet_as_csv(stream: IO[bytes], name: str, decimal: str | None) -> bytes:
    with _workbook(stream) as book:
        views = [
            book.load_sheet(name, header_row=None, dtypes=kind).to_polars() for kind in ("string", "float", "boolean")
        ]
    columns = [_cells(text, number, truth, decimal or ".") for text, number, truth in zip(*views, strict=True)]
    return pl.DataFrame(columns).write_csv(include_header=False).encode() if columns else b""


@contextmanager
def _workbook(stream: IO[bytes]) -> Iterator[fastexcel.ExcelReader]:
    content = stream.read(_MOST_MEGABYTES * 10**6 + 1)
    size = len(content)
    if zipfile.is_zipfile(io.BytesIO(content)):
        size = sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(content)).infolist())
    if size > _MOST_MEGABYTES * 1e6:
        raise UnreadableFileError(f"The workbook unpacks to over {_MOST_MEGABYTES} MB. Save its sheets as CSV.")
    try:
        yield fastexcel.read_excel(content)
    except fastexcel.FastExcelError:
        raise UnreadableFileError(
            "The workbook is damaged, has a password, or is no workbook. Save it again without one, or as CSV."
        ) from None


def _cells(text: pl.Series, number: pl.Series, truth: pl.Series, decimal: str) -> pl.Series:
    """One column, from three views of it. As text, numbers are cut to nine decimals, and only numbers have a truth."""
    cell, exact = pl.lit(text), pl.lit(number).cast(pl.String).str.strip_suffix(".0")
    is_number = pl.lit(truth).is_not_null() & ~cell.is_in(["true", "false"])
    # An id that Excel has rounded must look it, or two patients would pass for one.
    huge = number.filter(number.abs() >= _ROUNDED_FROM).unique()
    exact = exact.replace(huge.cast(pl.String).str.strip_suffix(".0"), [f"{value:.14E}" for value in huge])
    # Excel keeps a date as its midnight, and a time of day as one in 1899.
    moment = cell.str.contains(r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d") & ~is_number
    only_dates = (cell.str.ends_with(" 00:00:00") | ~moment).all()
    return pl.select(
        pl.when(is_number)
        .then(exact.str.replace(".", decimal, literal=True))
        .when(moment & only_dates)
        .then(cell.str.strip_suffix(" 00:00:00"))
        .otherwise(cell.str.strip_prefix("1899-12-31 "))
        .alias(text.name)
    ).to_series()
