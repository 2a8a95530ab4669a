"""Retractions that name only an id, as the deletions of a FHIR export do."""

import polars as pl

from .times import UTC

# The id that their rows are filed under.
RETRACTIONS = "retractions/"


def is_among(ids: pl.Series) -> pl.Expr:
    return pl.any_horizontal(id_.is_in(ids.drop_nulls().implode()) for id_ in _ids())


def _ids() -> list[pl.Expr]:
    """An event answers to its own id and, if it is one part of a panel, to the panel's."""
    return [pl.col("event_id"), pl.col("event_id").str.extract(r"^(.+)/[^/]*$")]


def with_retractions(rows: pl.DataFrame, retractions: pl.DataFrame) -> pl.DataFrame:
    """The placed rows, and a retracted version of each event that a retraction names, as a `copy`."""
    hit = rows.filter(pl.col("admitted"), pl.col("reason").is_null(), is_among(retractions["event_id"]))
    event = ["encounter_id", "concept", "event_id", "section", "source_name"]
    events = hit.sort("time", "text", "unit").unique(event, keep="last")
    origin = ["recorded_time", "file", "file_id", "line", "order", "seen_time"]
    events, theirs = events.drop(origin), retractions.select(*origin, target="event_id")
    ends = pl.concat(events.with_columns(target=id_).join(theirs, on="target") for id_ in _ids()).with_columns(
        *(pl.lit(None).alias(name) for name in ("value", "bound", "dose", "dose_unit", "end_time", "end_time_clock")),
        pl.col("recorded_time").dt.replace_time_zone(None),
        recorded_time_clock=UTC,
        status=pl.lit("retracted"),
        copy=True,
    )
    return pl.concat([rows, ends.select(rows.columns).cast(rows.schema)])


def withdrawn(rows: pl.DataFrame, retractions: pl.DataFrame) -> pl.Expr:
    """Whether a row of an encounter, admission or ICU stay was recorded no later than a retraction of its id."""
    ends = retractions.drop_nulls("named").group_by("named").agg(pl.col("recorded_time").max())
    end = rows.select(named="encounter_id").join(ends, on="named", how="left", maintain_order="left")["recorded_time"]
    return pl.lit(end).is_not_null() & (pl.col("recorded_time") <= end).fill_null(True)
