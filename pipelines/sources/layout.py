"""Applying a mapping: from a file's own columns to the fields of the raw log."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter

import polars as pl

from ...schemas.concepts import name_key
from ...schemas.errors import UnreadableFileError
from ...schemas.mapping import Mapping
from ...schemas.sources import Constant, EventSource, Source, Sql, WideColumn
from ..harmonise.vocabulary import Vocabulary
from .delimited import EXTRA, LINE, lacks_columns, missing_columns

# Where a decoder makes several tables of one file, each block names its own in this column.
TABLE = "_table"
ID_FIELDS = ("encounter_id", "patient_id", "admission_id", "merged_into")

BLANKS = ["", "-", "\\N", "NULL", "null", "Null", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NaT", "<NA>"]

# Given a dictionary's name and some keys, the `value` of each `key` that it has.
Ask = Callable[[str, pl.Series], pl.DataFrame]


def sources_in(raw: pl.DataFrame, name: str, mapping: Mapping) -> list[Source]:
    """The sources that read this block of the named file."""
    tables = set(raw[TABLE].head(1)) if TABLE in raw else set()
    return [source for source in mapping.sources_of(name) if source.table is None or source.table in tables]


def field_expression(source: Source, field: str) -> pl.Expr:
    origin = source.columns.get(field, field)
    if not isinstance(origin, list):
        return _expression(origin)
    texts = [pl.col(name).cast(pl.String) for name in origin]
    return pl.coalesce(pl.when(~text.is_in(BLANKS)).then(text) for text in texts)


def key_expression(source: Source, lookup: str) -> pl.Expr:
    return _expression(source.lookup[lookup].key)


def _expression(origin: str | Sql | Constant) -> pl.Expr:
    match origin:
        case Sql(sql=sql):
            return pl.sql_expr(sql)
        case Constant(constant=constant):
            return pl.lit(constant)
        case name:
            return pl.col(name)


def columns_behind(source: Source, fields: Sequence[str]) -> list[str]:
    return [name for field in fields for name in field_expression(source, field).meta.root_names()]


def needed_columns(source: Source) -> list[str]:
    """The columns without which a file cannot be read."""
    named = _named_columns(source, [*source.required, *source.columns])
    return [name for name in named if name not in source.optional and name not in source.lookup]


def used_columns(source: Source) -> list[str]:
    return _named_columns(source, source.fields)


def _named_columns(source: Source, fields: Sequence[str]) -> list[str]:
    others = [source.where, source.split]
    names = columns_behind(source, fields) + [n for o in others if o for n in _expression(o).meta.root_names()]
    names += list(source.wide) if isinstance(source, EventSource) else []
    keys = [name for lookup in source.lookup.values() for name in _expression(lookup.key).meta.root_names()]
    return list(dict.fromkeys([name for name in names if name not in source.lookup] + keys))


def look_up(raw: pl.DataFrame, source: Source, ask: Ask) -> list[pl.Series]:
    """The columns that the source looks up. A key is made of the file's own columns, or else of other look-ups."""
    keys = {name: key_expression(source, name) for name in source.lookup}
    if not keys:
        return []
    reads = {name: key.meta.root_names() for name, key in keys.items()}
    rows = _own_columns(raw, source, [column for columns in reads.values() for column in columns])
    chained = missing_columns(raw.columns, list(keys))
    found = []
    for name in _in_turn(
        {name: [column for column in columns if column in chained] for name, columns in reads.items()}
    ):
        with _explaining_sql():
            asked = as_text(rows.with_columns(_key=keys[name])["_key"]).to_frame("key")
        known = ask(source.lookup[name].dictionary, asked["key"]).select("key", "value")
        found.append(asked.join(known, on="key", how="left", maintain_order="left")["value"].alias(name))
        rows = rows.with_columns(found[-1]) if name in chained else rows
    return found


def _in_turn(needs: dict[str, list[str]]) -> list[str]:
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        raise UnreadableFileError(
            f"The keys of these look-ups lead to no column of the file: {', '.join(sorted(set(error.args[1])))}. "
            "Check the file's header, and the keys in the mapping."
        ) from None


def to_log(raw: pl.DataFrame, source: Source, mapping: Mapping, answers: pl.DataFrame | None = None) -> pl.DataFrame:
    """The source's rows, with LINE, `ragged` and every field. Text is trimmed, and blank text is null.

    `answers` has the `value` of each `dictionary` and `key` that the source looks up.
    """
    rows = _own_columns(raw, source, used_columns(source))
    if answers is not None:
        rows = rows.with_columns(look_up(raw, source, lambda dictionary, _: answers.filter(dictionary=dictionary)))
    with _explaining_sql():
        log = _fields(_chosen_rows(rows, source), source)
    if isinstance(source.columns.get("type"), Sql):
        log = _with_one_name(log, mapping)
    return log.with_columns(_translated(field, codes) for field, codes in mapping.values.items() if field in log)


def _with_one_name(log: pl.DataFrame, mapping: Mapping) -> pl.DataFrame:
    """SQL may give a row several names, with tabs between them. One is its type, and together they name its source."""
    several = [names for names in log["type"].drop_nulls().unique() if "\t" in names]
    if not several:
        return log
    vocabulary = Vocabulary(mapping)
    chosen = {names: vocabulary.choose(names.split("\t")) for names in several}
    return log.with_columns(source_name="type", type=pl.col("type").replace(chosen))


@contextmanager
def _explaining_sql() -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError as error:
        raise UnreadableFileError(
            f"The mapping's SQL fails on this file ({type(error).__name__}). Columns of a CSV file are text: "
            "convert them with try_cast."
        ) from None


def field_values(raw: pl.DataFrame, source: Source, field: str, ask: Ask | None = None) -> pl.Series:
    """One field for each of the raw rows, whether the source takes them or not."""
    rows = _own_columns(raw, source, columns_behind(source, [field]))
    rows = rows.with_columns(look_up(raw, source, ask)) if ask else rows
    return as_text(rows.with_columns(field_expression(source, field).alias("_field"))["_field"])


def as_text(values: pl.Series) -> pl.Series:
    """Values as trimmed text. Tools that store ids as floats turn 7 into 7.0, in text files too, which is undone."""
    if values.dtype.is_float():
        return values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    text = values.cast(pl.String).str.strip_chars()
    return text.str.replace(r"^(-?\d+)\.0$", "$1") if _is_id(values) and text.str.ends_with(".0").any() else text


def _is_id(values: pl.Series) -> bool:
    return values.name.lower().endswith(("_id", "itemid"))


def _own_columns(raw: pl.DataFrame, source: Source, names: Sequence[str]) -> pl.DataFrame:
    """The named columns, under the names that the source uses, whatever the file's case and spacing."""
    if absent := missing_columns(raw.columns, needed_columns(source)):
        raise lacks_columns(absent)
    theirs: dict[str, list[str]] = {}
    for name in raw.columns:
        if name not in (LINE, EXTRA, TABLE):
            theirs.setdefault(name_key(name), []).append(name)
    columns = [raw[LINE], (raw[EXTRA].is_not_null() if EXTRA in raw else pl.repeat(False, raw.height)).alias(EXTRA)]
    for name in dict.fromkeys(names):
        found = theirs.get(name_key(name), [])
        if len(found) > 1:
            raise UnreadableFileError(f"The file has {len(found)} columns called {name}. Rename all but one.")
        if found and name == source.split and raw.schema[found[0]] == pl.List:
            raw = raw.with_columns(pl.col(found[0]).cast(pl.List(pl.String)).list.join(","))
        columns.append((_tidied(raw[found[0]]) if found else pl.lit(None, pl.String)).alias(name))
    return pl.select(columns)


def _tidied(values: pl.Series) -> pl.Series:
    if values.dtype.is_nested():
        raise UnreadableFileError(f"The column {values.name} holds lists or objects. It must hold plain values.")
    if values.dtype.is_float() and not _is_id(values):
        return values.fill_nan(None)
    return (
        values
        if values.dtype.is_integer() or values.dtype.is_temporal() or values.dtype.is_decimal()
        else as_text(values)
    )


def _chosen_rows(rows: pl.DataFrame, source: Source) -> pl.DataFrame:
    if source.split:
        rows = rows.with_columns(pl.col(source.split).str.split(",")).explode(source.split)
        rows = rows.with_columns(pl.col(source.split).str.strip_chars())
    return rows.filter(pl.sql_expr(source.where.sql)) if source.where else rows


def _fields(rows: pl.DataFrame, source: Source) -> pl.DataFrame:
    fields = source.fields
    log = rows.select(LINE, pl.col(EXTRA).alias("ragged"), *(_typed_field(rows, source, f).alias(f) for f in fields))
    log = log.with_columns(_nulled(log[field]) for field in fields)
    if not isinstance(source, EventSource) or not source.wide:
        return log
    cells = (_cells(log, _nulled(rows[name]), column) for name, column in source.wide.items())
    return pl.concat(cells, how="vertical_relaxed")


def _typed_field(rows: pl.DataFrame, source: Source, field: str) -> pl.Expr:
    """A choice among columns of one kind of time need not go through text, which is slow to write and to read."""
    origin = source.columns.get(field)
    filled = rows.select(name for name in origin if rows[name].count()) if isinstance(origin, list) else pl.DataFrame()
    if len(set(filled.dtypes)) == 1 and filled.dtypes[0] == pl.Datetime:
        return pl.coalesce(filled.columns)
    return field_expression(source, field)


def _nulled(values: pl.Series) -> pl.Series:
    if not values.name.endswith("time") and values.name not in ("value", "dose"):
        values = as_text(values) if values.dtype != pl.String else values
    if values.dtype != pl.String or values.null_count() == len(values):
        return values
    # As a type, NA is sodium.
    blank = values.is_in([""] if values.name == "type" else BLANKS)
    return values.set(blank.fill_null(False), None) if blank.any() else values


def _cells(log: pl.DataFrame, values: pl.Series, column: str | WideColumn) -> pl.DataFrame:
    column = WideColumn(type=column) if isinstance(column, str) else column
    # A retracted row withdraws each of its measurements, though its cells may be empty.
    taken = values.is_not_null() | (log["status"].str.to_lowercase() == "retracted").fill_null(False)
    return log.filter(taken).with_columns(
        type=pl.lit(column.type),
        source_name=pl.lit(values.name),
        value=values.filter(taken),
        unit=pl.lit(column.unit, pl.String),
        event_id=pl.col("event_id") + f"/{values.name}",
    )


def _translated(field: str, codes: dict[str, str]) -> pl.Expr:
    text = pl.col(field).cast(pl.String)
    meanings = {code.casefold(): meaning or None for code, meaning in codes.items()}
    return text.str.to_lowercase().replace_strict(meanings, default=text, return_dtype=pl.String)
