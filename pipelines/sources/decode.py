"""A source file's rows as they came, in blocks of bounded size."""

import importlib
import io
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

import polars as pl
import pyarrow.parquet as pq

from ...schemas.errors import UnreadableFileError
from ...schemas.mapping import Mapping, is_bundle
from ...schemas.patterns import DELIMITED, JSON_LINES, PARQUET, is_sheet, uncompressed
from ...schemas.sources import Source
from .archives import contents, found, is_container, streams_in
from .delimited import (
    BLOCK_BYTES,
    LINE,
    MissingColumnsError,
    find_header,
    lacks_columns,
    missing_columns,
    read_delimited,
)
from .layout import TABLE, needed_columns
from .streams import DAMAGE, DAMAGED, LINE_MEGABYTES, File, Member, open_bytes, open_text

RECORD = "record"

_BLOCK_ROWS = 500_000


def decode(folder: Path, name: str, mapping: Mapping) -> Iterator[pl.DataFrame]:
    """The rows of the file, sheet, archive or folder of records called `name`, without blank ones."""
    with opened(folder, name, mapping) as file:
        yield from rows_of(file, name, mapping)


@contextmanager
def opened(folder: Path, name: str, mapping: Mapping) -> Iterator[File]:
    """The file called `name`. Whatever is wrong with it, now or as it is read, is an UnreadableFileError."""
    with explaining_damage():
        if is_container(name):
            # This raises what kept it from being listed.
            contents(folder, name)
        with found(folder, name, mapping.decimal) as file:
            yield file


@contextmanager
def explaining_damage() -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise UnreadableFileError(
            'The text is not in the expected encoding. Save it as UTF-8, or set `encoding = "cp1252"` or the like in '
            "the mapping file."
        ) from None
    except DAMAGE:
        raise UnreadableFileError(DAMAGED) from None


def rows_of(file: File, name: str, mapping: Mapping) -> Iterator[pl.DataFrame]:
    return (block for block in map(without_blank_rows, _blocks(file, name, mapping)) if block.height)


def is_other_table(folder: Path, name: str, mapping: Mapping) -> bool:
    """Whether a file lacks most of the columns that its name promises. One that lacks a few is a faulty one."""
    needed = _needed(mapping.sources_of(name))
    try:
        with opened(folder, name, mapping) as file:
            with open_bytes(file) as stream:
                if not stream.read(1):
                    return is_sheet(name)
            first = next(rows_of(file, name, mapping), pl.DataFrame(schema=needed))
        lacking = missing_columns([column.name for column in first if column.count() or not len(column)], needed)
    except MissingColumnsError as error:
        lacking = error.names
    except UnreadableFileError:
        return False
    return not mapping.decoder and len(lacking) > len(needed) / 2


def ends_mid_line(path: File) -> bool:
    """Whether a plain text file lacks its last line break, as one that is still being written does."""
    if isinstance(path, Member) or path.is_dir() or path.suffix.lower() not in ("", *DELIMITED, *JSON_LINES):
        return False
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 4, 0))
        return not file.read().rstrip(b"\0").endswith((b"\n", b"\r"))


def record_files(folder: Path, sources: Sequence[Source]) -> list[Path]:
    return sorted(path for path in folder.iterdir() if is_record(path.name, sources))


def _needed(sources: Sequence[Source]) -> list[str]:
    return list(dict.fromkeys(column for source in sources for column in needed_columns(source)))


def _blocks(path: File, name: str, mapping: Mapping) -> Iterator[pl.DataFrame]:
    sources = mapping.sources_of(name)
    needed, suffix = _needed(sources), PurePosixPath(uncompressed(path.name.lower())).suffix
    if mapping.decoder:
        # The module of that name has a function `tables`, which yields blocks of rows, each with its table's name.
        tables = importlib.import_module(f".{mapping.decoder}", __package__).tables(path)
        return _renumbered(rows.with_columns(pl.lit(table).alias(TABLE)) for table, rows in tables if rows.height)
    if is_bundle(name) and not isinstance(path, Member):
        return _renumbered(_records(path, sources, needed, mapping.encoding))
    if suffix in PARQUET:
        return _renumbered(_parquet(path, needed))
    if suffix in JSON_LINES:
        return _renumbered(_json_lines(path, needed, mapping.encoding))
    if suffix in ("", *DELIMITED):
        how = {"ends_mid_line": ends_mid_line(path), "bare_tabs": any(source.bare_tabs for source in sources)}
        return read_delimited(lambda: open_bytes(path), needed, "utf-8" if is_sheet(name) else mapping.encoding, **how)
    raise UnreadableFileError(
        f"A {suffix} file cannot be read. Save it as CSV, JSON Lines, Parquet or Excel, or pack it as zip or tar."
    )


def _renumbered(blocks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    count = 0
    for block in blocks:
        yield block.with_columns(pl.int_range(count + 1, count + 1 + block.height).alias(LINE))
        count += block.height


def without_blank_rows(block: pl.DataFrame) -> pl.DataFrame:
    def blank(name: str) -> pl.Expr:
        column = pl.col(name)
        return (column.str.strip_chars() == "").fill_null(True) if block.schema[name] == pl.String else column.is_null()

    first, *others = (name for name in block.columns if name not in (LINE, TABLE))
    if not block.select(blank(first).any()).item():
        return block
    return block.filter(~pl.all_horizontal(map(blank, [first, *others])))


def _parquet(path: File, needed: Sequence[str]) -> Iterator[pl.DataFrame]:
    with open_bytes(path) as stream:
        file = pq.ParquetFile(stream, coerce_int96_timestamp_unit="us")
        if absent := missing_columns(file.schema_arrow.names, needed):
            raise lacks_columns(absent)
        for batch in file.iter_batches(_BLOCK_ROWS):
            yield pl.DataFrame(batch)


def _json_lines(path: File, needed: Sequence[str], encoding: str | None) -> Iterator[pl.DataFrame]:
    with open_text(path, encoding) as text:
        while lines := text.readlines(BLOCK_BYTES):
            # Python's own JSON writer puts NaN, which is not JSON, for an empty number.
            content = re.sub(r'((?<!\\)": ?)NaN', r"\1null", "".join(line for line in lines if not line.isspace()))
            if not content:
                continue
            try:
                block = pl.read_ndjson(content.encode(), infer_schema_length=None)
            except pl.exceptions.PolarsError:
                raise UnreadableFileError(
                    "The file is cut off, or is not JSON Lines, which has one whole object on each line."
                ) from None
            # JSON writers leave out empty fields, so a block may never mention a column.
            yield block.with_columns(pl.lit(None, pl.String).alias(c) for c in missing_columns(block.columns, needed))


def is_record(name: str, sources: Sequence[Source]) -> bool:
    return not PurePosixPath(name).name.startswith(".") and any(source.matches(name) for source in sources)


def _members(path: Path, sources: Sequence[Source]) -> Iterator[tuple[str, bytes]]:
    if path.is_dir():
        return ((file.name, _whole_record(file.open("rb"))) for file in record_files(path, sources))
    names = [name for name in contents(path.parent, path.name) if is_record(name, sources)]
    return zip(names, map(_whole_record, streams_in(path, names)), strict=True)


def _whole_record(stream: IO[bytes]) -> bytes:
    with stream:
        # Asking for all that is allowed at once would set that much memory aside for each of many small records.
        content = stream.read(1 << 16)
        content += stream.read(LINE_MEGABYTES * 10**6) if len(content) == 1 << 16 else b""
    if len(content) > LINE_MEGABYTES * 1e6:
        raise UnreadableFileError(f"A record is over the limit of {LINE_MEGABYTES} MB. Take it out.")
    return content


def _records(path: Path, sources: Sequence[Source], needed: list[str], encoding: str | None) -> Iterator[pl.DataFrame]:
    """Join many small records into large tables, each of whole records with one header."""
    own = [name for name in needed if name != RECORD]
    for first_line, records in _alike(_members(path, sources), encoding):
        separator = find_header(first_line.encode(), own, None).separator
        rows = (f"{name}{separator}" + f"\n{name}{separator}".join(lines) for name, lines in records if lines)
        table = "\n".join([f"{RECORD}{separator}{first_line}", *rows, ""]).encode()
        blocks = list(read_delimited(lambda table=table: io.BytesIO(table), needed, None))
        if blocks:
            yield pl.concat(blocks, how="diagonal").sort(LINE)


def _alike(
    members: Iterator[tuple[str, bytes]], encoding: str | None
) -> Iterator[tuple[str, list[tuple[str, list[str]]]]]:
    header, records, size = "", [], 0
    for name, content in members:
        lines = [line for line in content.decode(encoding or json.detect_encoding(content)).splitlines() if line]
        if not lines:
            continue
        if records and (lines[0] != header or size > BLOCK_BYTES // 4):
            yield header, records
            records, size = [], 0
        header, size = lines[0], size + len(content)
        records.append((re.sub(r"\W", "_", PurePosixPath(name).stem), lines[1:]))
    if records:
        yield header, records
