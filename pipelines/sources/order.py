"""File order, which decides between two versions of a row where recorded times do not."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta

_DAY = timedelta(days=1)
_YEAR, _MONTH, _DATE = r"(?P<y>(?:19|2[0-2])\d\d)", r"(?P<m>0[1-9]|1[0-2])", r"(?P<d>0[1-9]|[12]\d|3[01])"
# The year that starts the second date of a range is no time of day.
_CLOCK = r"(?:[t_ .-]?(?!(?:19|2[0-2])\d\d[-_.]?\d\d[-_.]?\d\d(?!\d))(?P<h>[01]\d|2[0-3])[:_.h-]?(?P<n>[0-5]\d)"
_CLOCK += r"(?:[:_.-]?(?P<s>[0-5]\d)\d{0,6})?)?"
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_NAMED_MONTH = rf"(?P<m>{'|'.join(_MONTHS)})[a-z]*"
# 03-04-2024 is left out, since it could be either of two days.
_DATES = [
    re.compile(rf"(?<!\d){date}(?!\d)")
    for date in (
        rf"{_YEAR}(?P<gap>[-_./]?){_MONTH}(?P=gap){_DATE}{_CLOCK}",
        rf"year={_YEAR}/month=(?P<m>\d\d?)/day=(?P<d>\d\d?)",
        rf"{_DATE}\.{_MONTH}\.{_YEAR}{_CLOCK}",
        rf"(?P<d>\d\d?)[-_ ]?{_NAMED_MONTH}[-_ ]?{_YEAR}{_CLOCK}",
        rf"{_YEAR}[-_/]{_MONTH}",
    )
]


def file_time(name: str, first_seen: datetime) -> datetime:
    """The time in the file's name or folder, else when it was first seen.

    A day or month counts from its end, or from when the file was seen if it was still running then.
    """
    periods = [(first_seen if start <= first_seen < end else end) for start, end in _periods(name.lower())]
    return max(periods, default=first_seen)


def order_key(time: datetime, name: str, seen: datetime) -> str:
    """Text that sorts in file order. `seen` tells apart the versions of a file that was overwritten."""
    return f"{time:%Y%m%d%H%M%S%f}\t{_sortable(name)}\t{seen:%Y%m%d%H%M%S%f}"


def has_time(name: str) -> bool:
    return any(_periods(name.lower()))


def series_of(name: str) -> str:
    """What the names of a feed's numbered or dated files have in common."""
    return re.sub(rf"\d(?:{'|'.join(_MONTHS)})[a-z]*\d|\dt\d|[\d\W_]", "", _sortable(name))


def _sortable(name: str) -> str:
    """Numbers go by their value, and `events` comes before `events-2` whatever their extensions."""
    stem = re.sub(r"(?:\.[a-z][a-z0-9]*)+$", "", name.lower())
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), stem)


def _periods(name: str) -> Iterator[tuple[datetime, datetime]]:
    """The periods that the name gives in the first of the spellings that it uses."""
    for pattern in _DATES:
        if found := [match.groupdict() for match in pattern.finditer(name)]:
            for parts in found:
                with suppress(ValueError):
                    yield _period(parts)
            return


def _period(parts: dict[str, str]) -> tuple[datetime, datetime]:
    month = _MONTHS.index(parts["m"]) + 1 if parts["m"] in _MONTHS else int(parts["m"])
    hour, minute, second = (int(parts.get(key) or 0) for key in "hns")
    start = datetime(int(parts["y"]), month, int(parts.get("d", 1)), hour, minute, second, tzinfo=UTC)
    if "d" not in parts:
        return start, (start + 31 * _DAY).replace(day=1) - timedelta.resolution
    return start, start if parts.get("h") else start + _DAY - timedelta.resolution
