"""Harmonising rows of events, each on its own: concept, unit, value and times, or the reason for rejecting it."""

from dataclasses import asdict

import polars as pl

from ...schemas.concepts import CONCEPTS, PAIR_CONCEPTS, name_key
from ...schemas.mapping import IGNORE, PAIR, Mapping
from ...schemas.sources import EventSource
from ..sources.delimited import LINE
from ..sources.identifiers import PATIENT
from ..sources.layout import as_text, columns_behind
from .numbers import read_numbers
from .reasons import first_reason, row_faults
from .times import read_times
from .vocabulary import IGNORED, Vocabulary

CONCEPT = pl.Enum(sorted(CONCEPTS))
TIMES = ("time", "recorded_time", "end_time")
IMPLAUSIBLE = "value is outside the plausible range"

_STATUSES = {
    "final": ["final", "f"],
    "corrected": ["corrected", "c", "amended"],
    "retracted": ["retracted", "entered-in-error", "cancelled", "deleted"],
}
STATUS = pl.Enum(list(_STATUSES))
_MEANINGS = {
    **dict.fromkeys(["type", "unit", "suffix", "type_fault", "unit_fault", "stored_unit"], pl.String),
    **dict.fromkeys(["factor", "offset", "low", "high", "percent_above"], pl.Float64),
    "concept": CONCEPT,
}


def harmonise_events(log: pl.DataFrame, mapping: Mapping, source: EventSource) -> pl.DataFrame:
    vocabulary = Vocabulary(mapping)
    concepts = {name: vocabulary.concept(name) for name in log["type"].drop_nulls().unique()}
    if source.ignore_unknown:
        wanted = [name for name, concept in concepts.items() if concept not in (None, IGNORE)]
        log = log.filter(pl.col("type").is_in(wanted) | pl.col("ragged"))
    if mapping.linked:
        filed = pl.coalesce(PATIENT + pl.col("patient_id"), "encounter_id") if "patient_id" in log else "encounter_id"
        log = log.with_columns(named="encounter_id", encounter_id=filed, undated=source.undated)
    log = log if "source_name" in log else log.with_columns(source_name="type")
    rows = _split_pairs(log, [name for name, concept in concepts.items() if concept == PAIR])
    texts = [name for name, concept in concepts.items() if concept in CONCEPTS and CONCEPTS[concept].kind == "text"]
    rows = rows.with_columns(is_text=pl.col("type").is_in(texts).fill_null(False), status=_status(rows["status"]))
    numbers = read_numbers(rows.select(pl.when(~pl.col("is_text")).then("value")).to_series(), mapping.decimal)
    rows = _with_meanings(rows.hstack(numbers), vocabulary)
    rows = read_times(rows, TIMES, mapping, midnight_is_date=source.midnight_is_date)
    rows = rows.with_columns(number=_converted())
    rows = rows.with_columns(reason=_reason(source), text=_text(as_text(rows["value"])))
    kept = pl.col("status") != "retracted"
    return rows.select(
        pl.col("encounter_id").fill_null(""),
        pl.col(LINE).alias("line"),
        "concept",
        *(column for name in TIMES for column in (name, f"{name}_clock")),
        pl.when(kept).then("number").alias("value"),
        "text",
        pl.col("stored_unit").alias("unit"),
        "status",
        pl.when(kept).then("bound").alias("bound"),
        "event_id",
        read_numbers(rows["dose"], mapping.decimal)["number"].alias("dose"),
        "dose_unit",
        "type",
        "source_name",
        pl.lit(mapping.events.index(source), pl.UInt16).alias("section"),
        "reason",
        *(["named", "undated"] if mapping.linked else []),
    )


def _split_pairs(log: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """Make two rows of each 120/80."""
    if not names:
        return log
    is_pair = pl.col("type").is_in(names).fill_null(False)
    log = log.with_columns(as_text(log["value"]))
    halves = pl.col("value").str.extract_groups(r"^([^/]+?)\s*/\s*([^/(]+?)\s*(?:\(\d+\))?$")
    # A value that is no pair gives two rows without a value, which suits a retraction and rejects any other.
    split = [
        log.filter(is_pair).with_columns(
            type=pl.lit(concept), value=halves.struct[i], event_id=pl.col("event_id") + f"/{concept}"
        )
        for i, concept in enumerate(PAIR_CONCEPTS)
    ]
    return pl.concat([log.filter(~is_pair), *split])


def _status(given: pl.Series) -> pl.Series:
    words = {name_key(word): status for status, words in _STATUSES.items() for word in words}
    given = given.fill_null("final")
    return given.replace_strict({text: words.get(name_key(text)) for text in given.unique()}, return_dtype=STATUS)


def _with_meanings(rows: pl.DataFrame, vocabulary: Vocabulary) -> pl.DataFrame:
    """Look up each distinct type and unit once."""
    keys, table = ["type", "unit", "suffix"], []
    for key in rows.select(keys).unique().iter_rows():
        meaning = vocabulary.meaning(*key)
        entry = asdict(meaning) | {"stored_unit": meaning.unit} | dict(zip(keys, key, strict=True))
        if meaning.concept and (concept := CONCEPTS[meaning.concept]).plausible:
            entry |= {"low": concept.plausible[0], "high": concept.plausible[1], "percent_above": concept.percent_above}
        table.append(entry)
    return rows.join(pl.DataFrame(table, _MEANINGS), on=keys, how="left", nulls_equal=True, maintain_order="left")


def _converted() -> pl.Expr:
    number, factor, offset = pl.col("number"), pl.col("factor"), pl.col("offset")
    # Rounding makes 98.6 F the same value as 37 C, so that one reading sent in two units counts once.
    return (
        pl.when(number > pl.col("percent_above"))
        .then((number / 100).round(9))
        .when((factor == 1) & (offset == 0))
        .then(number)
        .otherwise((number * factor + offset).round(9))
    )


def _text(values: pl.Series) -> pl.Expr:
    text = pl.when("is_text").then(values)
    return pl.when(pl.col("concept") == "diagnosis").then(text.str.to_uppercase()).otherwise(text)


def _reason(source: EventSource) -> pl.Expr:
    type_fault = pl.col("type_fault")
    looked_up = any(name in source.lookup for name in columns_behind(source, ["value"]))
    no_value = "value is missing" + ", or is in none of the dictionary files" * looked_up
    stands = pl.col("status") != "retracted"
    # A retraction needs no value, unless only its text can say which event it means.
    needs_value = stands | (pl.col("is_text") & pl.col("event_id").is_null())
    return first_reason(
        (type_fault == IGNORED, IGNORED),
        *row_faults(TIMES),
        (type_fault.is_not_null(), type_fault),
        (pl.col("status").is_null(), "status is not final, corrected or retracted"),
        ((pl.col("time").is_null() | source.undated) & (pl.col("concept") != "diagnosis"), "time is missing"),
        (needs_value & pl.col("value").is_null(), no_value),
        (stands & pl.col("fault").is_not_null(), pl.col("fault")),
        (stands & pl.col("unit_fault").is_not_null(), pl.col("unit_fault")),
        (stands & ~pl.col("number").is_between("low", "high"), IMPLAUSIBLE),
    )
