"""File order, which decides between two versions of a row where recorded times do not."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from pydantic import BaseModel

from ..harmonise.misdated import SHIFTED_FROM_YEAR

_DAY = timedelta(days=1)
# How long after the day in its name a file may take to arrive, or how far ahead a site's calendar may be.
_IN_TRANSIT = 3 * _DAY
_YEAR, _MONTH, _DATE = r"(?P<y>(?:19|2[0-2])\d\d)", r"(?P<m>0[1-9]|1[0-2])", r"(?P<d>0[1-9]|[12]\d|3[01])"
# The start of a range's second date is no time of day.
_CLOCK = r"(?:[t_ .-]?(?!\d{8}(?!\d)|\d{4}[-_.]\d\d[-_.]\d\d(?!\d)|\d\d[-_.]\d\d[-_.]\d{4})"
_CLOCK += r"(?P<h>[01]\d|2[0-3])[:_.h-]?(?P<n>[0-5]\d)(?:[:_.-]?(?P<s>[0-5]\d)\d{0,6})?)?"
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_NAMED_MONTH = rf"(?P<m>{'|'.join(_MONTHS)})[a-z]*"
# In the groups a and b, either may be the day.
_DATES = [
    re.compile(rf"(?<!\d){date}(?!\d)")
    for date in (
        rf"{_YEAR}(?P<gap>[-_./]?){_MONTH}(?P=gap){_DATE}{_CLOCK}",
        rf"year={_YEAR}/month=(?P<m>\d\d?)/day=(?P<d>\d\d?)",
        rf"{_DATE}\.{_MONTH}\.{_YEAR}{_CLOCK}",
        rf"(?P<d>\d\d?)[-_ ]?{_NAMED_MONTH}[-_ ]?{_YEAR}{_CLOCK}",
        rf"(?<![a-z]){_NAMED_MONTH}[-_ ]?(?P<d>\d\d?)[-_, ]+{_YEAR}{_CLOCK}",
        rf"(?P<a>[0-3]?\d)[-_.](?P<b>[0-3]?\d)[-_.]{_YEAR}{_CLOCK}",
        rf"(?P<a>[0-3]\d)(?P<b>[0-3]\d)(?P<y>20\d\d){_CLOCK}",
        r"(?P<unix>1[4-9]\d{8})(?:\d{3})?",
        rf"{_YEAR}[-_/]{_MONTH}",
    )
]
_READINGS = ({"m": "a", "d": "b"}, {"d": "a", "m": "b"})


class Delivery(BaseModel):
    """What gives a file its place in file order: its `time`, and the name under which it was `seen`."""

    time: datetime
    name: str
    seen: datetime
    named_time: datetime | None = None

    @classmethod
    def of(cls, name: str, run_time: datetime, seen: datetime, series: "Series | None" = None) -> "Delivery":
        """All the files that one run finds count as first seen together, and so go by their names."""
        series = series or Series([name], [])
        # A long run may come to a file after one that started later has read its forerunner.
        run_time = max([run_time, *series.undated])
        named = series.time_in(name, run_time)
        # A nightly file is named for the day before, and yet follows the backfill of that morning.
        after = [time for time in series.undated if named and named < time < min(named + _IN_TRANSIT, run_time)]
        time = max(after) + timedelta.resolution if after else named or run_time
        return cls(time=time, name=name, seen=seen, named_time=named)

    @property
    def order(self) -> str:
        """Text that sorts in file order. `seen` tells apart the versions of a file that was overwritten."""
        time, named, seen = (f"{t:%Y%m%d%H%M%S%f}" for t in (self.time, self.named_time or self.time, self.seen))
        return "\t".join([time, named, _sortable(self.name), seen])


class Series:
    """The files that share a name but for its numbers: how they write dates, and when those without one came."""

    def __init__(self, names: Iterable[str], earlier: Iterable[Delivery]) -> None:
        self.undated = [delivery.time for delivery in earlier if delivery.named_time is None]
        doubtful = [parts for name in names for parts in _dates_in(name) if "a" in parts]
        readable = [way for way in _READINGS if all(int(parts[way["m"]]) <= 12 for parts in doubtful)]
        self._readings = readable or _READINGS

    def time_in(self, name: str, first_seen: datetime) -> datetime | None:
        """A day or month counts from its end, or from when the file was seen if it was still running then.

        Where no name shows which of 03-04 is the month, a day just past counts. Else the earlier does, which keeps a
        month's files in order.
        """
        ends = []
        for parts in _dates_in(name):
            if periods := list(self._periods(parts)):
                recent = [(start, end) for start, end in periods if abs(first_seen - end) < _IN_TRANSIT]
                start, end = min(recent or periods)
                mistyped = start > first_seen + _IN_TRANSIT and start.year < SHIFTED_FROM_YEAR
                ends += [] if mistyped else [first_seen if start <= first_seen < end else end]
        return max(ends, default=None)

    def _periods(self, parts: dict[str, str]) -> Iterator[tuple[datetime, datetime]]:
        for way in self._readings if "a" in parts else [{}]:
            with suppress(ValueError):
                yield _period(parts | {field: parts[group] for field, group in way.items()})


def series_of(name: str) -> str:
    """What the names of a feed's numbered or dated files have in common."""
    return re.sub(rf"(?<![a-z]){_NAMED_MONTH}(?=[-_ ]?\d)|\dt\d|[\d\W_]", "", _sortable(name))


def _sortable(name: str) -> str:
    """Numbers go by their value, and `events` comes before `events-2` whatever their extensions."""
    stem = re.sub(r"(?:\.[a-z][a-z0-9]*)+$", "", name.lower())
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), stem)


def _dates_in(name: str) -> list[dict[str, str]]:
    """The parts of each date in a name or its folder, in the first of the spellings that it uses."""
    spellings = ([match.groupdict() for match in pattern.finditer(name.lower())] for pattern in _DATES)
    return next(filter(None, spellings), [])


def _period(parts: dict[str, str]) -> tuple[datetime, datetime]:
    if "unix" in parts:
        return (moment := datetime.fromtimestamp(int(parts["unix"]), UTC)), moment
    month = _MONTHS.index(parts["m"]) + 1 if parts["m"] in _MONTHS else int(parts["m"])
    hour, minute, second = (int(parts.get(key) or 0) for key in "hns")
    start = datetime(int(parts["y"]), month, int(parts.get("d", 1)), hour, minute, second, tzinfo=UTC)
    if "d" not in parts:
        return start, (start + 31 * _DAY).replace(day=1) - timedelta.resolution
    return start, start if parts.get("h") else start + _DAY - timedelta.resolution
