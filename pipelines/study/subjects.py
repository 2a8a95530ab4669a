"""The ids by which each row of a study's table can be found again, to forget its patient."""

from collections.abc import Callable, Sequence

import polars as pl

from ..sources.traces import TELLING
from .identifiers import IDENTIFIER, Column, linked

_ID = ["site", "id"]


def subjects_of(
    rows: pl.DataFrame, columns: Sequence[Column], groups: list[str], found: list[str], ids: Callable[[str], pl.Series]
) -> pl.DataFrame:
    """Each row's `site`, `encounter_id` and `person`, once with a null `id` and once with each that it has.

    `groups` are the columns that decide the split, `found` those that seem to name patients, and `ids` reads one.
    """
    # A study may be split by hospital or surgeon, whose patients are not one person.
    shared = {one.name for one in columns if (one.header.shared or one.header.place) and not one.header.person}
    shared -= set(found)
    ties = [name for name in groups if name not in shared] or found
    people = [one.name for one in columns if one.header.person]
    others = [one.name for one in columns if one.name not in shared and one.unfit() == IDENTIFIER]
    keys = [rows["site"] + " " + key for key in (rows["encounter_id"], *map(ids, ties))]
    rows = rows.select("site", "encounter_id", person=pl.Series(linked(keys)), id=pl.lit(None, pl.String))
    noted = rows
    for name in dict.fromkeys([*ties, *people, *others]):
        named = rows.with_columns(id=ids(name)).drop_nulls("id")
        if name not in people:
            named = named.filter(pl.col("person").n_unique().over(_ID) == 1)
        noted = pl.concat([noted, _unmistakable(named, noted)])
    return noted


def _unmistakable(named: pl.DataFrame, earlier: pl.DataFrame) -> pl.DataFrame:
    """Where visits are numbered like patients, 12 means the patient, and no short number means a visit."""
    taken = named.join(earlier, on=_ID, how="semi").join(earlier, on=[*_ID, "person"], how="anti")
    if taken.is_empty():
        return named
    return named.join(taken, on=_ID, how="anti").filter(pl.col("id").str.contains(TELLING))
