"""The identity of events: which rows repeat one another, and when each version gives way to the next.

An event is its encounter, concept and id or, without an id, its encounter, concept, source name, time and text. Its
versions go by their recorded times, and where those do not decide, by file order. They are cut into *reigns*: sets of
values that count at the same time.
"""

from datetime import UTC, datetime, timedelta

import polars as pl

from ...schemas.concepts import CONCEPTS
from ...schemas.contract import TIME

_ALIKE = ["encounter_id", "concept", "event_id", "same_time", "same_text"]
_CONTENT = ["value", "time", "text", "bound", "unit", "dose", "dose_unit", "end_time"]
_AMOUNTS = [name for name, concept in CONCEPTS.items() if concept.amount]

_LONGEST_MOVE = timedelta(hours=12)

_ANONYMOUS = pl.col("event_id").is_null()
_FINAL = pl.col("status") == "final"
_RETRACTED = pl.col("status") == "retracted"
_ADDS_UP = pl.col("concept").is_in(_AMOUNTS)
_NEVER = pl.lit(datetime(9999, 1, 1, tzinfo=UTC), TIME)


def with_succession(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows with their `fate`, accepted or duplicates, and the `superseded_time` of those that are replaced."""
    keys = rows.with_columns(pl.when(_ANONYMOUS).then(name).alias(f"same_{name}") for name in ("time", "text"))
    # Most events have one version, however often it is sent. A clash of hashes only sends a row the long way.
    alike = keys.select(_ALIKE).hash_rows()
    repeated = alike.is_duplicated()
    if not repeated.any():
        return rows.with_columns(fate=pl.lit("accepted"), superseded_time=pl.lit(None, TIME))
    copies = _copies(keys.filter(repeated), alike.filter(repeated))
    places, nothing = repeated.arg_true(), pl.repeat(False, rows.height, eager=True)
    several, again = (nothing.clone().scatter(places, copies[name]) for name in ("differs", "again"))
    rows = rows.with_columns(fate=_fate(pl.lit(again)), superseded_time=pl.lit(None, TIME))
    if not several.any():
        return rows
    standing = _once_across_sources(_reigns(_in_order(_distinct(_versions(keys.filter(several))))))
    rest = rows.filter(several)
    found = rest.select(row=pl.int_range(pl.len())).join(standing, on="row", how="left", maintain_order="left")
    known = pl.coalesce(found["known_time"], "known_time").alias("known_time")
    rest = rest.with_columns(known, found["superseded_time"], fate=_fate(pl.lit(found["event"].is_null())))
    return pl.concat([rest, rows.filter(~several)])


def _fate(is_repeat: pl.Expr) -> pl.Expr:
    return pl.when(is_repeat).then(pl.lit("duplicates")).otherwise(pl.lit("accepted"))


def _copies(rows: pl.DataFrame, alike: pl.Series) -> pl.DataFrame:
    """For each row, whether any that is alike `differs` from it, and whether it comes `again` after the first."""
    said = rows.select(*_CONTENT, "status", "recorded_time", "known_time", "section", "source_name").hash_rows()
    place = sort_key(rows["order"]) * 2**40 + rows["line"]
    keys = pl.DataFrame({"alike": alike, "said": said, "place": place})
    keys = keys.with_row_index("row").with_columns(
        row_of_first=pl.col("row").get(pl.col("place").arg_min()).over("alike")
    )
    differs = (pl.col("said").min() != pl.col("said").max()).over("alike")
    return keys.select(differs=differs, again=pl.col("row") != pl.col("row_of_first"))


def _versions(rows: pl.DataFrame) -> pl.DataFrame:
    """What the rules need of each `row`, with its `event`, `content` and `file` as numbers, in file order."""
    rows = rows.with_columns(row=pl.int_range(pl.len())).sort(_ALIKE)
    rows = rows.with_columns(
        alike=pl.struct(_ALIKE).rle_id(),
        name=pl.when(_ANONYMOUS | _ADDS_UP).then(pl.col("source_name").str.to_lowercase()),
        content=pl.struct(*_CONTENT, _RETRACTED).hash(),
        file=sort_key(rows["order"]),
        recorded=pl.col("recorded_time").is_not_null(),
    )
    # Two tables that give one id at one time give one event.
    section = pl.when(_ANONYMOUS | (pl.col("time").n_unique().over("alike") > 1)).then("section")
    rows = rows.with_columns(source=pl.struct(section, "name", pl.when(_id_is_reused()).then("time")).hash())
    rows = rows.with_columns(source=pl.when(~_corrected_together()).then("source"))
    rows = rows.sort("alike", "source", "file", "line")
    kept = ("row", "alike", "content", "file", "line", "recorded", "status", "time", "known_time", "admit_time")
    return rows.select(*kept, event=pl.struct("alike", "source").rle_id(), anonymous=_ANONYMOUS, adds_up=_ADDS_UP)


def _id_is_reused() -> pl.Expr:
    """Whether an id is only a row's number in each file, or an order's, since its value and its day both change."""
    time = pl.col("time")
    apart = (time.max() - time.min() > _LONGEST_MOVE) & (pl.struct("value", "text").n_unique() > 1)
    return (apart & (_FINAL & ~pl.col("recorded")).all()).over("alike")


def _corrected_together() -> pl.Expr:
    """Whether rows that are alike but for their source are one result to a correction or retraction.

    They are if that comes apart from any value and names none of their sources, or if two sources sent the same result.
    """
    unclaimed = ~_FINAL.any().over("alike", "source") & ~_FINAL.any().over("alike", "file")
    sent_twice = pl.col("source").n_unique().over("alike", "content") > 1
    return ~_ADDS_UP & (~_FINAL).any().over("alike") & (unclaimed | sent_twice).any().over("alike")


def _distinct(rows: pl.DataFrame) -> pl.DataFrame:
    """Each version once: as the earliest row that gives it, placed with the latest `file` that does.

    What an event's first file gives as final is the original of any correction, wherever that is, and however often the
    original comes again. So it has a `rank` no later than theirs.
    """
    rows = rows.with_columns(version=pl.struct("recorded", "known_time", "status", "content").hash())
    # Without ids or recorded times a file cannot be sending only the news of a moment, so it has all that stands.
    whole = pl.col("anonymous") & ~pl.col("recorded") & _FINAL
    rows = _without_mere_repeats(rows.with_columns(batch=pl.struct("event", "file").rle_id()), "version", whole)
    first_final, first_correction = (pl.when(kind).then("file").min().over("event") for kind in (_FINAL, ~_FINAL))
    original = _FINAL & (pl.col("file") == first_final) & first_correction.is_not_null()
    rows = rows.with_columns(rank=pl.when(original).then(pl.min_horizontal("file", first_correction)))
    rows = rows.group_by("event", "version").agg(pl.exclude("file", "line").first(), pl.col("file", "line").last())
    return rows.with_columns(pl.col("rank").fill_null(pl.col("file")))


def _without_mere_repeats(rows: pl.DataFrame, item: str, always_new: pl.Expr) -> pl.DataFrame:
    """Mark as `new` each item that the `batch` before its own lacks, and leave out the batches that have none.

    So an extract that sends part of an event's values again takes none of the others away.
    """
    while True:
        rows = rows.with_columns(batch=pl.col("batch").rle_id())
        before = pl.struct("event", item, pl.col("batch") + 1).hash().implode()
        rows = rows.with_columns(new=~pl.struct("event", item, "batch").hash().is_in(before) | always_new)
        kept = rows.filter(pl.col("new").any().over("batch"))
        if kept.height == rows.height:
            return rows
        rows = kept


def _in_order(rows: pl.DataFrame) -> pl.DataFrame:
    """Each event's versions by known time, but after those of earlier files unless both have recorded times."""
    known, recorded = pl.col("known_time"), pl.col("recorded")
    latest = {"latest_recorded": known.filter(recorded).max(), "latest_other": known.filter(~recorded).max()}
    files = rows.group_by("event", "rank").agg(**latest).sort("event", "rank")
    files = files.with_columns(pl.col(list(latest)).cum_max().forward_fill().shift().over("event"))
    # Nor can a version without a recorded time have been known before one that it follows was recorded.
    known = pl.max_horizontal(known, pl.when(~recorded).then("latest_recorded"))
    rows = rows.join(files, on=["event", "rank"]).with_columns(known_time=known)
    place = pl.when(_is_original()).then("time").otherwise("known_time")
    return rows.sort("event", pl.max_horizontal(place, "latest_other"), "rank", "status", "recorded", "line")


def _is_original() -> pl.Expr:
    """Whether this is the first recorded value, in a file that corrects it without saying when."""
    together, recorded = ["event", "rank", "time"], pl.col("recorded")
    first = pl.col("known_time") == pl.when(recorded).then("known_time").min().over(together)
    return _FINAL & recorded & first & (~_FINAL & ~recorded).any().over(together)


def _changes(name: str) -> pl.Expr:
    return pl.col(name).ne_missing(pl.col(name).shift())


def _reigns(rows: pl.DataFrame) -> pl.DataFrame:
    """Of versions that are in order, those that are no repeats, each with its `superseded_time`."""
    rows = rows.filter(_FINAL | _changes("event") | _changes("content") | _changes("status"))
    recorded_later = ~pl.col("anonymous") & pl.col("recorded") & _changes("known_time")
    rows = rows.with_columns(batch=(_changes("event") | _changes("file") | ~_FINAL | recorded_later).cum_sum())
    rows = rows.filter(pl.struct("batch", "content").is_first_distinct())
    # A correction or retraction ends all before it, so nothing that follows one is a repeat.
    rows = _without_mere_repeats(rows, "content", always_new=(~_FINAL).any().over("batch"))
    # An undated diagnosis, and its retraction, count from admission.
    known = pl.col("known_time").fill_null(pl.col("admit_time"))
    reigns = rows.filter("new").group_by("event", "batch").agg(start=known.min()).sort("batch")
    ends = reigns.select("batch", end=pl.col("start").cum_min(reverse=True).shift(-1).over("event"))
    # A value that the next reign repeats goes on into it.
    rows = rows.join(ends, on="batch").sort("event", "content", "batch")
    rows = rows.with_columns(pl.col("end").last().over(pl.col("new").cum_sum())).filter("new")
    return rows.with_columns(superseded_time=pl.when(pl.col("end").is_not_null()).then(pl.max_horizontal("end", known)))


def _once_across_sources(rows: pl.DataFrame) -> pl.DataFrame:
    """A result that two sources send counts once at any time. Amounts, such as two drains' equal volumes, all count."""
    rows = rows.sort("alike", "content", "known_time", "file", "line")
    until = pl.col("superseded_time").fill_null(_NEVER)
    shared = ~pl.col("adds_up") & (pl.col("event").n_unique().over("alike", "content") > 1)
    rows = rows.with_columns(covered=pl.when(shared).then(until.cum_max().shift().over("alike", "content")))
    known = pl.when(pl.col("known_time") < pl.col("covered")).then("covered").otherwise("known_time")
    rows = rows.filter((until > pl.col("covered")).fill_null(True))
    return rows.select("row", "event", "superseded_time", known_time=known)


def sort_key(ids: pl.Series) -> pl.Series:
    """Numbers in the order of the ids. With many rows to an id, sorting by these is several times quicker."""
    return ids.cast(pl.Enum(ids.unique().sort())).to_physical().cast(pl.Int64)
