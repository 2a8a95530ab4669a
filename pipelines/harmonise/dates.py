"""Reading the day in a written time, and settling for a whole file whether its day or its month comes first."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime

import polars as pl

from ...schemas.errors import UnreadableFileError

_PLAIN_DAYS = ["%Y %m %d", "%d%b%Y"] + [
    order.format(month)
    for month in ("%b", "%B")
    for order in ("%d {} %Y", "{} %d %Y", "%d {} %y", "%Y {} %d", "%a %d {} %Y", "%A %d {} %Y", "%A {} %d %Y")
]
_ORDERED_DAYS = {"day_first": ["%d %m %Y", "%d %m %y"], "month_first": ["%m %d %Y", "%m %d %y"]}
_OTHER = {"day_first": "month_first", "month_first": "day_first"}
_NEAR_DAYS = 7


class DateOrderNeededError(Exception):
    """The rows have dates such as 01/02/2024, and must be read again once their file's order is settled."""


@dataclass(frozen=True)
class DateEvidence:
    """Of the `rows` with such dates, how many are `witnesses` that only one order can read, and the days `shown` there.

    `either` has the days that both orders can read, as each would.
    """

    rows: int
    witnesses: dict[str, int]
    shown: dict[str, set[date]]
    either: dict[str, set[date]]


def read_days(texts: pl.Series, date_order: str | None) -> dict[str, date | None]:
    days = {text: _day(text, _PLAIN_DAYS) for text in texts if len(text) < 40}
    unread = [text for text, day in days.items() if day is None]
    if date_order is None and any(_day(text, formats) for text in unread for formats in _ORDERED_DAYS.values()):
        raise DateOrderNeededError
    return days | {text: _day(text, _ORDERED_DAYS[date_order]) for text in unread if date_order}


def date_evidence(days: pl.DataFrame) -> DateEvidence:
    """Given each written `day` of some rows with its `line`."""
    texts = [text for text in days["day"].drop_nulls().unique() if len(text) < 40 and not _day(text, _PLAIN_DAYS)]
    ways = {order: {t: day for t in texts if (day := _day(t, formats))} for order, formats in _ORDERED_DAYS.items()}
    # Dates with dots put the day first wherever they are used.
    both = [text for text in ways["day_first"] if text in ways["month_first"] and "." not in text]
    only = {
        "day_first": ways["day_first"].keys() - both,
        "month_first": ways["month_first"].keys() - ways["day_first"].keys(),
    }

    def lines(some: Iterable[str]) -> int:
        return days.filter(pl.col("day").is_in(list(some)))["line"].n_unique()

    doubtful = [text for text in both if ways["day_first"][text] != ways["month_first"][text]]
    return DateEvidence(
        rows=lines(ways["day_first"] | ways["month_first"]),
        witnesses={order: lines(only[order]) for order in ways},
        shown={order: {ways[order][text] for text in only[order]} for order in ways},
        either={order: {ways[order][text] for text in doubtful} for order in ways},
    )


def settle_date_order(blocks: Sequence[DateEvidence]) -> str:
    """The order that a file's blocks show together. One mistyped row neither sets it nor upsets it."""
    witnesses = {order: sum(block.witnesses[order] for block in blocks) for order in _OTHER}
    order = max(witnesses, key=witnesses.__getitem__)
    count, other = witnesses[order], _OTHER[order]
    either = {way: set().union(*(block.either[way] for block in blocks)) for way in _OTHER}
    share = count / max(sum(block.rows for block in blocks), 1)
    many = share >= {1: 1, 2: 0.5}.get(count, 0.05)
    shown = set().union(*(block.shown[order] for block in blocks))
    borne_out = many or not either[order] or _run_on(shown, either[order], either[other])
    if borne_out and count >= 10 * witnesses[other]:
        return order
    raise UnreadableFileError(
        "Dates such as 01/02/2024 could put the day or the month first. Set `date_order` to "
        '"day_first" or "month_first" in the mapping file.'
    )


def _run_on(shown: set[date], read: set[date], misread: set[date]) -> bool:
    """Whether the doubtful days, as `read` in this order, lead up to those `shown`, and lie closer together."""
    near = any(abs((day - other).days) <= _NEAR_DAYS for day in shown for other in read)
    return near and max(read) - min(read) < max(misread) - min(misread)


def _day(text: str, formats: Sequence[str]) -> date | None:
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text)
    spaced = re.sub(r"[\s,./-]+", " ", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text)).strip()
    for pattern in formats:
        with suppress(ValueError):
            return datetime.strptime(spaced, pattern).date()
    return None
