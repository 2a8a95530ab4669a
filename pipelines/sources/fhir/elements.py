"""FHIR's data types, as far as they are read, and what each comes to as plain text."""

import polars as pl
from polars.datatypes import DataTypeClass

Shape = pl.DataType | DataTypeClass


def shape(*texts: str, **others: Shape) -> pl.Struct:
    """An element with these parts. Numbers and booleans are read as text too."""
    return pl.Struct(dict.fromkeys(texts, pl.String) | others)


CODING = shape("system", "code", "display")
CONCEPT = shape("text", coding=pl.List(CODING))
CONCEPTS = pl.List(CONCEPT)
REFERENCE = shape("reference", "display")
PERIOD = shape("start", "end")
QUANTITY = shape("value", "comparator", "unit", "system", "code")
IDENTIFIERS = pl.List(shape("system", "value"))

ITEM = pl.element()


def parsed(lines: pl.Series, *texts: str, **others: Shape) -> pl.DataFrame:
    """These elements of the resources, with their `id`, `status`, `versionId` and `lastUpdated`."""
    whole = shape("id", "status", *texts, meta=shape("versionId", "lastUpdated"), **others)
    return lines.str.json_decode(whole).struct.unnest().unnest("meta")


def at(path: str, start: pl.Expr | None = None) -> pl.Expr:
    """The element at a path such as `period.start`."""
    names = path.split(".")
    element = pl.col(names.pop(0)) if start is None else start
    for name in names:
        element = element.struct.field(name)
    return element


def first(items: pl.Expr, value: pl.Expr, where: pl.Expr | bool = True) -> pl.Expr:
    """The value of the first item that has one and meets the condition. Both are given in terms of ITEM."""
    return items.list.eval(pl.when(where).then(value)).list.drop_nulls().list.first()


def id_in(path: str, kind: str, start: pl.Expr | None = None) -> pl.Expr:
    """The id that a reference gives, if it is to this type. A reference that is only a UUID does not say."""
    return at(f"{path}.reference", start).str.extract(rf"(?:^urn:uuid:|(?:^|/){kind}/)([^/?]+)(?:/_history/[^/]*)?$")


def instant(text: pl.Expr) -> pl.Expr:
    """The time in UTC, or null for a bare date."""
    return text.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%#z", strict=False)


def words(concept: pl.Expr) -> pl.Expr:
    return pl.coalesce(at("text", concept), first(at("coding", concept), at("display", ITEM)))


def code(concept: pl.Expr) -> pl.Expr:
    return first(at("coding", concept), at("code", ITEM))


def codes(concepts: str) -> pl.Expr:
    """All the codes of a list of concepts, with spaces between."""
    return pl.col(concepts).list.eval(at("coding", ITEM).list.eval(at("code", ITEM)).list.join(" ")).list.join(" ")


def unit(quantity: pl.Expr) -> pl.Expr:
    """A code is surer than a label only if it is UCUM's."""
    coded = pl.when(at("system", quantity) == "http://unitsofmeasure.org").then(at("code", quantity))
    return pl.coalesce(coded, at("unit", quantity), at("code", quantity))
