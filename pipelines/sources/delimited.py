"""Delimited text as people really save it, read into columns of text."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv as arrow_csv

from ...schemas.concepts import name_key
from ...schemas.errors import UnreadableFileError
from .streams import with_line_limit

LINE = "_line"
EXTRA = "_extra_fields"
BLOCK_BYTES = 32 << 20

_SEPARATORS = ",;\t|"
_HEAD_BYTES = 1 << 18
_HEAD_LINES = 100
_HEADER_CHARACTERS = 100_000
_OPEN_QUOTE = 'A quotation mark (") is opened and not closed, so the rows cannot be told apart. Fix the file.'


@dataclass(frozen=True)
class Header:
    names: list[str]
    separator: str
    lines: int
    encoding: str
    quotes: bool = True


def read_delimited(
    opener: Callable[[], AbstractContextManager[IO[bytes]]],
    needed: Sequence[str],
    encoding: str | None,
    *,
    ends_mid_line: bool = False,
    bare_tabs: bool = False,
) -> Iterator[pl.DataFrame]:
    """The rows under the first line that names the needed columns, numbered in the column LINE."""
    with opener() as stream:
        header = find_header(stream.read(_HEAD_BYTES), needed, encoding)
    header = replace(header, quotes=not (bare_tabs and header.separator == "\t"))
    ragged: dict[int, str] = {}
    count = 0
    with opener() as stream:
        for block in _blocks(with_line_limit(stream), header, ragged):
            yield _numbered(_without_swallowed_rows(block, header), count, sorted(ragged))
            count += block.height
    if ragged:
        rows = _mend(ragged, header)
        if ends_mid_line and list(ragged) == [count + 1] and rows[EXTRA][0] is None and ragged[count + 1].strip():
            raise UnreadableFileError("The file is cut off in its last row. Send it again whole.")
        yield rows


def find_header(head: bytes, needed: Sequence[str], encoding: str | None) -> Header:
    encoding = encoding or json.detect_encoding(head)
    lines = re.split(r"\r\n|\r|\n", head.decode(encoding, errors="replace"))[:_HEAD_LINES]
    if not "".join(lines).strip():
        raise UnreadableFileError("The file is empty.")
    lacking = list(needed)
    for number, line in enumerate(lines, start=1):
        for separator in _SEPARATORS:
            names = next(
                csv.reader([line[:_HEADER_CHARACTERS].replace("\0", "")], delimiter=separator, skipinitialspace=True)
            )
            absent = missing_columns(names, needed)
            if not absent:
                return Header(distinct_names(names), separator, number, encoding)
            lacking = min(lacking, absent, key=len)
    if len(lines[0]) > _HEADER_CHARACTERS:
        raise UnreadableFileError(
            f"The first line is over the limit of {_HEADER_CHARACTERS:,} characters. Send the file with a line for "
            "each row."
        )
    raise lacks_columns(lacking)


def missing_columns(names: Sequence[str], needed: Sequence[str]) -> list[str]:
    keys = set(map(name_key, names))
    return [name for name in needed if name_key(name) not in keys]


class MissingColumnsError(UnreadableFileError):
    names: Sequence[str] = ()


def lacks_columns(names: Sequence[str]) -> MissingColumnsError:
    error = MissingColumnsError(
        f"The file has no column {', '.join(names)}. Add it, or name the site's own under `columns` in a mapping file."
    )
    error.names = names
    return error


def distinct_names(names: list[str]) -> list[str]:
    """Pad names that are empty, repeated, or patterns to polars. They still match the same field."""
    distinct: list[str] = []
    for name in map(str.strip, names):
        while name in ("", "*", *distinct) or re.fullmatch(r"\^.*\$", name):
            name += "_"
        distinct.append(name)
    return distinct


def _blocks(stream: IO[bytes], header: Header, ragged: dict[int, str]) -> Iterator[pl.DataFrame]:
    def set_aside(row: Any) -> str:
        ragged[row.number - header.lines] = row.text
        return "skip"

    read = arrow_csv.ReadOptions(
        use_threads=False,
        block_size=BLOCK_BYTES,
        skip_rows=header.lines,
        column_names=header.names,
        encoding=header.encoding.removesuffix("-sig"),
    )
    parse = arrow_csv.ParseOptions(
        delimiter=header.separator,
        quote_char=header.quotes and '"',
        newlines_in_values=True,
        invalid_row_handler=set_aside,
    )
    convert = arrow_csv.ConvertOptions(column_types=dict.fromkeys(header.names, pa.string()))
    try:
        for batch in arrow_csv.open_csv(stream, read, parse, convert):
            yield pl.DataFrame(batch)
    except pa.ArrowInvalid as error:
        if "UTF8" in str(error):
            raise UnicodeError from None
        if not re.search("Empty CSV file|Could not skip", str(error)):
            raise UnreadableFileError(_OPEN_QUOTE) from None


def _without_swallowed_rows(block: pl.DataFrame, header: Header) -> pl.DataFrame:
    """A stray quote turns the rows after it into one value, and they would be lost without a word."""
    separator = re.escape(header.separator)
    whole_row = rf"\n(?:[^\n{separator}]*{separator}){{{max(len(header.names) - 2, 1)}}}"
    for column in block:
        if column.str.contains("\n", literal=True).any() and column.str.contains(whole_row).any():
            raise UnreadableFileError(_OPEN_QUOTE)
    return block


def _numbered(block: pl.DataFrame, before: int, ragged: list[int]) -> pl.DataFrame:
    """Number the block's rows, leaving gaps for the ragged ones."""
    places = np.arange(before + 1, before + block.height + 1)
    gaps = np.searchsorted(np.array(ragged) - np.arange(len(ragged)), places, side="right")
    return block.with_columns(pl.Series(LINE, places + gaps))


def _mend(ragged: dict[int, str], header: Header) -> pl.DataFrame:
    """Short rows lack only empty fields at their end. A long row keeps its surplus, and is rejected later."""
    width, rows = len(header.names), []
    for line, text in ragged.items():
        if "\n" in text.strip():
            raise UnreadableFileError(_OPEN_QUOTE)
        fields = next(csv.reader(io.StringIO(text), delimiter=header.separator), [])
        surplus = header.separator.join(fields[width:]) if "".join(fields[width:]).strip() else None
        rows.append([*(fields + [""] * width)[:width], surplus, line])
    schema = dict.fromkeys([*header.names, EXTRA], pl.String) | {LINE: pl.Int64}
    return pl.DataFrame(rows, schema=schema, orient="row")
