"""Dictionaries: what some of a site's files say of the codes and references in others."""

from collections.abc import Sequence

import polars as pl

from ...schemas.mapping import Mapping
from ...schemas.sources import DictionarySource
from .layout import look_up, sources_in, to_log

QUESTION = ["dictionary", "key"]
NO_ENTRIES = pl.DataFrame(schema=dict.fromkeys([*QUESTION, "value", "recorded_time"], pl.String))


def entries_in(raw: pl.DataFrame, name: str, mapping: Mapping) -> pl.DataFrame:
    """The entries that a block of a file's rows gives."""
    found = [
        to_log(raw, source, mapping).with_columns(dictionary=pl.lit(source.name))
        for source in sources_in(raw, name, mapping)
        if isinstance(source, DictionarySource)
    ]
    entries = pl.concat([NO_ENTRIES, *(log.select(NO_ENTRIES.columns).cast(pl.String) for log in found)])
    return entries.drop_nulls([*QUESTION, "value"]).unique().sort(*QUESTION, "value")


def answers_for(raw: pl.DataFrame, name: str, mapping: Mapping, entries: Sequence[pl.LazyFrame]) -> pl.DataFrame:
    """Every question that the block asks, with its `value`. The answer to one may be the key of the next."""
    asked = [NO_ENTRIES.select(*QUESTION, "value")]

    def ask(dictionary: str, keys: pl.Series) -> pl.DataFrame:
        asked.append(values_of(entries, dictionary, keys))
        return asked[-1]

    for source in sources_in(raw, name, mapping):
        look_up(raw, source, ask)
    return pl.concat(asked).unique()


def values_of(entries: Sequence[pl.LazyFrame], dictionary: str, keys: pl.Series) -> pl.DataFrame:
    questions = keys.drop_nulls().unique().to_frame("key").select(dictionary=pl.lit(dictionary), key="key")
    return answered(questions, entries)


def answered(questions: pl.DataFrame, entries: Sequence[pl.LazyFrame]) -> pl.DataFrame:
    """The questions with their `value`, or null, given entries in file order.

    Of several entries the latest recorded wins, then that of the later file, and within a block the highest.
    """
    if questions.is_empty() or not entries:
        return questions.with_columns(value=pl.lit(None, pl.String))
    found = pl.concat(entries).filter(pl.col(name).is_in(questions[name].unique().implode()) for name in QUESTION)
    latest = found.collect().sort("recorded_time", maintain_order=True).unique(QUESTION, keep="last")
    return questions.join(latest.drop("recorded_time"), on=QUESTION, how="left", maintain_order="left")
