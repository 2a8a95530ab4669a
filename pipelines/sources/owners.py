"""Whose a row is, where its own columns do not say: its id is looked up, or has lost its leading zeros.

Forgetting erases the dictionary entries that lead to a patient. So the hashes of their keys are kept with those of the
encounters, to know the rows that come again.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import polars as pl

from ...schemas.mapping import Mapping
from ...schemas.sources import Source
from .layout import Ask, as_text, field_expression, field_values, key_expression, look_up

WHOSE = ("encounter_id", "patient_id", "admission_id")

# Given a field of WHOSE and some ids or `key_names`, which of them are forgotten.
IsGone = Callable[[str, pl.Series], pl.Series]


def _no_answers(_dictionary: str, _keys: pl.Series) -> pl.DataFrame:
    return pl.DataFrame(schema={"key": pl.String, "value": pl.String})


@dataclass(frozen=True)
class Owners:
    """A site's dictionaries, and the `widths` to which it pads the ids of each field."""

    ask: Ask = _no_answers
    widths: dict[str, int] = field(default_factory=dict)

    @property
    def readings(self) -> list["Owners"]:
        """A forgotten 7 is looked for as it is written, and a forgotten 007 with the zeros put back."""
        return [replace(self, widths={}), self] if self.widths else [self]

    def ids(self, raw: pl.DataFrame, source: Source, name: str) -> pl.Series:
        """A field as it is written or looked up, with its zeros if the rows have lost them all."""
        ids = field_values(raw, source, name, self.ask if lookups_behind(source, [name]) else None)
        if name not in self.widths or ids.str.contains(r"^0\d+$").any():
            return ids
        return ids.str.zfill(self.widths[name]).zip_with(ids.str.contains(r"^\d+$").fill_null(False), ids)

    def keys(self, raw: pl.DataFrame, source: Source, name: str) -> list[pl.Series]:
        """The `key_names` through which the rows reach a field."""
        if not (behind := lookups_behind(source, [name])):
            return []
        asked = []

        def ask(dictionary: str, keys: pl.Series) -> pl.DataFrame:
            asked.append(key_names(dictionary, keys))
            return self.ask(dictionary, keys)

        found = look_up(raw, source, ask)
        return [keys for keys, column in zip(asked, found, strict=True) if column.name in behind]


def padded_width(ids: pl.Series) -> int | None:
    """The width to which these ids are padded with zeros. If any is shorter, 7 and 007 may be two patients."""
    numbers = ids.filter(ids.str.contains(r"^\d+$"))
    shortest = numbers.filter(numbers.str.len_bytes() == numbers.str.len_bytes().min()) if len(numbers) else numbers
    return len(shortest[0]) if shortest.str.contains(r"^0\d").any() else None


def key_names(dictionary: str, keys: pl.Series) -> pl.Series:
    """Keys in a form that no id has, since a key 71 says nothing of an encounter 71."""
    return f"{dictionary}\t" + keys.replace("", None)


def lookups_behind(source: Source, fields: Iterable[str] = WHOSE) -> set[str]:
    """The look-ups that the fields are made from, directly or through other look-ups."""
    waiting, found = [field_expression(source, name) for name in fields if name in source.fields], set()
    while waiting:
        names = set(waiting.pop().meta.root_names()) & source.lookup.keys() - found
        found |= names
        waiting += [key_expression(source, name) for name in names]
    return found


def id_dictionaries(mapping: Mapping) -> set[str]:
    """The dictionaries through which any rows reach an id."""
    fields = (*WHOSE, "merged_into")
    return {source.lookup[name].dictionary for source in mapping.sources for name in lookups_behind(source, fields)}


def leading_to(mapping: Mapping, dictionary: str, values: pl.Series, is_gone: IsGone) -> pl.Series:
    """Whether each value of a dictionary is enough to make a forgotten id, or a forgotten key of the next one."""
    marks = pl.repeat(False, len(values), eager=True)
    for source in mapping.sources:
        behind = lookups_behind(source)
        for name in (name for name in behind if source.lookup[name].dictionary == dictionary):
            for kind in (kind for kind in WHOSE if kind in source.fields):
                marks |= is_gone(kind, _made_from(values.alias(name), field_expression(source, kind)))
            for other in behind - {name}:
                keys = _made_from(values.alias(name), key_expression(source, other))
                marks |= is_gone("encounter_id", key_names(source.lookup[other].dictionary, keys))
    return marks


def _made_from(values: pl.Series, expression: pl.Expr) -> pl.Series:
    """The expression where all its other columns are empty, or null if it does not use this one."""
    names = expression.meta.root_names()
    if values.name not in names:
        return values.clear(len(values))
    rows = values.to_frame().with_columns(pl.lit(None, pl.String).alias(name) for name in {*names} - {values.name})
    try:
        return as_text(rows.select(_made=expression).to_series())
    except pl.exceptions.PolarsError:
        # It computes with another column, so these values alone decide nothing.
        return values.clear(len(values))
