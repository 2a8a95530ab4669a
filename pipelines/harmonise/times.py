"""Reading times as they are written.

A time is read before its hospital, and so its zone, may be known. It becomes two columns: `<name>`, the reading of the
clock, and `<name>_clock`, which says what clock that was. zones.py finishes the job.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

import polars as pl
import pyarrow as pa

from ...schemas.errors import UnreadableFileError
from ...schemas.mapping import Mapping
from .dates import read_days

UTC, LOCAL, DATE, UNREADABLE = range(4)

_NAIVE = pl.Datetime("us")
_NUMERIC_FORMATS = {
    "minutes": (datetime(2000, 1, 1), 60, UTC),
    "unix": (datetime(1970, 1, 1), 1, UTC),
    "excel": (datetime(1899, 12, 30), 86_400, LOCAL),
}
_ISO = r"^[12][0-9]{3}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,6})?)?"
_OFFSET = r"(?:Z|[+-][0-9]{2}(?::?[0-9]{2})?)"
_COMPACT = r"^(\d{8})T?(\d{2})(\d{2})(\d{2})?"
_PARTS = (
    r"(?i)^(?P<day>.*?)(?:(?:T|[\s,_]+(?:at\s+)?)(?P<h>\d{1,2}):(?P<m>\d{2})(?::(?:(?P<s>\d{2})(?:[.,](?P<f>\d+))?)?)?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?\s*(?P<zone>Z|UTC|GMT)?\s*(?:(?P<sign>[+-])(?P<oh>\d{1,2}):?(?P<om>\d{2})?)?)?$"
)


def read_times(
    log: pl.DataFrame, names: Sequence[str], mapping: Mapping, *, midnight_is_date: bool = False
) -> pl.DataFrame:
    """Replace each named column by its reading and its clock."""
    quick = {name: _read_quickly(log[name], mapping.time_format) for name in names}
    texts = [log[name].filter(read["clock"] == UNREADABLE).cast(pl.String) for name, read in quick.items()]
    rest = _read_any_spelling(pl.concat(texts).unique(), mapping.date_order)
    for (name, read), text in zip(quick.items(), texts, strict=True):
        reading, clock = read["reading"], read["clock"]
        if len(text):
            places = (clock == UNREADABLE).arg_true()
            found = text.to_frame("text").join(rest, on="text", how="left", maintain_order="left")
            reading, clock = reading.scatter(places, found["reading"]), clock.scatter(places, found["clock"])
        if midnight_is_date or mapping.midnight_is_date:
            clock = clock.set((reading == reading.dt.truncate("1d")).fill_null(False), DATE)
        log = log.with_columns(reading.alias(name), clock.alias(f"{name}_clock"))
    return log


def written_days(rows: pl.DataFrame, time_format: str | None) -> pl.DataFrame:
    """The `day` as it is written in each `line` whose `text` is in no standard spelling."""
    odd = rows.filter(_read_quickly(rows["text"], time_format)["clock"] == UNREADABLE).cast({"text": pl.String})
    return odd.join(_split(odd["text"].unique()), on="text").select("line", "day")


def _read_quickly(values: pl.Series, time_format: str | None) -> pl.DataFrame:
    if isinstance(values.dtype, pl.Datetime) and values.dtype.time_zone:
        return _readings(values, (values.dt.convert_time_zone("UTC"), UTC))
    if values.dtype in (pl.Datetime, pl.Date):
        return _readings(values, (values, DATE if values.dtype == pl.Date else LOCAL))
    if time_format in _NUMERIC_FORMATS:
        origin, seconds, clock = _NUMERIC_FORMATS[time_format]
        elapsed = values.cast(pl.Float64, strict=False) * seconds
        whole = pl.when(elapsed.abs() < 3e10).then(elapsed.round()).cast(pl.Int64)
        return _readings(values, (pl.select(origin + pl.duration(seconds=whole)).to_series(), clock))
    values = values.cast(pl.String)
    if values.null_count() == len(values):
        return _readings(values)
    if time_format:
        return _readings(values, _with_pattern(values, time_format))
    zoned, local = _iso(values, _ISO + _OFFSET, "UTC"), _iso(values, _ISO, None)
    return _readings(values, (zoned, UTC), (local, LOCAL))


def _readings(values: pl.Series, *attempts: tuple[pl.Series, int]) -> pl.DataFrame:
    times = [time.dt.replace_time_zone(None) if time.dtype == pl.Datetime else time for time, _ in attempts]
    clocks = [pl.when(time.is_not_null()).then(clock) for time, clock in attempts]
    return values.to_frame("given").select(
        clock=pl.coalesce(*clocks, pl.when(pl.col("given").is_not_null()).then(UNREADABLE)).cast(pl.UInt8),
        reading=pl.coalesce(*(time.cast(_NAIVE) for time in times), pl.lit(None, _NAIVE)),
    )


def _with_pattern(values: pl.Series, pattern: str) -> tuple[pl.Series, int]:
    clock = UTC if re.search("%[:#]*z", pattern) else LOCAL if re.search("%-?[HIRT]", pattern) else DATE
    try:
        return values.str.to_datetime(pattern, time_unit="us", strict=False), clock
    except pl.exceptions.PolarsError:
        raise UnreadableFileError("The mapping's time_format is not a usable strftime pattern.") from None


def _iso(values: pl.Series, pattern: str, zone: str | None) -> pl.Series:
    """Arrow reads ISO times several times faster than any general parser, but only if every one is sound."""
    times = pl.repeat(None, len(values), dtype=pl.Datetime("us", zone), eager=True)
    fits = values.str.contains(pattern + "$").fill_null(False)
    with suppress(pa.ArrowInvalid):
        read = pl.Series(values.filter(fits).to_arrow().cast(pa.timestamp("us", zone)))
        return read if fits.all() else times.scatter(fits.arg_true(), read)
    return times


def _split(texts: pl.Series) -> pl.DataFrame:
    spaced = texts.str.replace(_COMPACT, "$1 $2:$3:$4")
    return spaced.str.extract_groups(_PARTS).struct.unnest().with_columns(text=texts)


def _read_any_spelling(texts: pl.Series, date_order: str | None) -> pl.DataFrame:
    """Split off the time of day by pattern. What remains is one of few distinct days, which Python reads."""
    parts = _split(texts)
    day = pl.col("day").replace_strict(
        read_days(parts["day"].drop_nulls().unique(), date_order), default=None, return_dtype=pl.Date
    )

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(number("h")).otherwise(number("h") % 12 + 12 * (half == "p"))
    offset = (number("oh") * 60 + number("om")) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    micros = pl.col("f").str.pad_end(6, "0").str.head(6).cast(pl.Int64, strict=False).fill_null(0)
    elapsed = pl.duration(minutes=hour * 60 + number("m") - offset, seconds=number("s"), microseconds=micros)
    in_range = (number("h") * 60 + number("m") <= 24 * 60) & (number("m") < 60) & (number("s") <= 60)
    sound = day.is_not_null() & in_range & (number("oh") <= 14)
    zoned = pl.col("zone").is_not_null() | pl.col("sign").is_not_null()
    clock = pl.when(~sound).then(UNREADABLE).when(pl.col("h").is_null()).then(DATE).when(zoned).then(UTC)
    return parts.select(
        "text", reading=pl.when(sound).then(day.cast(_NAIVE) + elapsed), clock=clock.otherwise(LOCAL).cast(pl.UInt8)
    )
