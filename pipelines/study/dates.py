"""Telling a column of dates, however they were saved, from one of measurements."""

from datetime import date, timedelta

import polars as pl

from .headers import Header

_MONTH = (
    r"(jan(uary|uar|vier)?|feb(ruary|ruar|rero)?|mar(ch|s|zo)?|apr(il)?|ma[yi]o?|jun[eio]*|jul[yio]*|aug(ust)?"
    r"|sept?(ember|embre|iembre)?|o[ck]t(ober|obre|ubre)?|nov(ember|embre|iembre)?|d[eé][cz](ember|embre)?)"
)
_YEAR = r"(19|2[012])\d\d"
_WRITTEN = "(?i)" + "|".join(
    [
        r"^(\p{L}+[,.]* )?(\d{4}[-/. _]+\d\d?[-/. _]+\d\d?|\d\d?[-/. _]+\d\d?[-/. _]+(\d\d|\d{4}))($|[ T:,_Z+.])",
        rf"^(\p{{L}}+[,.]* )?\d\d?(st|nd|rd|th|er)?[-/. ]+((of|de) )?\p{{L}}{{3,10}}[-/., ]+(de )?({_YEAR}|\d\d$)",
        rf"^\p{{L}}{{3,10}}\.? \d\d?(st|nd|rd|th)?,? {_YEAR}\b",
        rf"^(\p{{L}}+,? )?\d{{1,4}}(st|nd|rd|th)?[-/. ]*{_MONTH}($|[-/., \d])",
        rf"^(\p{{L}}+,? )?{_MONTH}[-/., ']+\d|^{_MONTH}{_YEAR}$",
        rf"^{_YEAR}([-/m](0?[1-9]|1[012])|[- ]?(q[1-4]|w\d\d(-\d)?))$|^((0?[1-9]|1[012])[-/]|q[1-4][- ]?){_YEAR}$",
        rf"^{_YEAR}[01]\d[0-3]\d[T _-][0-2]\d:?[0-5]\d|^\p{{L}}*\d+ ?[年년] ?\d+ ?[月월]|^\d\d?:[0-5]\d\b|^/Date\(",
    ]
)
_Y, _M, _D = _YEAR, "(0[1-9]|1[012])", r"(0[1-9]|[12]\d|3[01])"
# A spreadsheet drops the zero with which a day or month begins.
_PACKED = [rf"{_Y}{_M}{_D}(\d{{4}}|\d{{6}})?(\.\d+)?", rf"([1-9]|{_D}){_M}{_Y}", rf"([1-9]|{_M}){_D}{_Y}"]
_SHORT = [rf"{_Y}{_M}", rf"\d\d{_M}{_D}", rf"([1-9]|{_D}){_M}\d\d", rf"([1-9]|{_M}){_D}\d\d"]

_EXCEL, _SAS, _UNIX, _SPSS = date(1899, 12, 30), date(1960, 1, 1), date(1970, 1, 1), date(1582, 10, 14)
_DAY = 86_400
# Where each program counts from, and its steps in a day. Stata counts from where SAS does, and R from where Unix does.
_COUNTS = [(_EXCEL, 1), (_SPSS, _DAY), *((start, n) for start in (_SAS, _UNIX) for n in (1, _DAY, _DAY * 10**3))]
_COUNTS += [(_UNIX, _DAY * 10**6), (_UNIX, _DAY * 10**9)]
_EARLIEST = date(1995, 1, 1)
_NEARLY_ALL = 0.95
_ENOUGH_TO_TELL = 10


def plainly_dates(header: Header, text: pl.Series, numbers: pl.Series) -> bool:
    """Whether the values are written as dates, or are large numbers under the name of one. Neither has nulls."""
    # A titre is written like a time of day.
    if _share(text.str.contains(_WRITTEN)) > 0.5 and _share(text.str.contains(r"^1:\d+$")) < _NEARLY_ALL:
        return True
    if len(numbers) <= len(text) / 2:
        return header.date and _share(text.str.contains(r"\d")) > 0.5
    # Digits that spell a day are no accident, even under the name of a measurement.
    packed = _PACKED + _SHORT * (text.n_unique() > _ENOUGH_TO_TELL and not header.quantity)
    if any(_share(text.str.contains(f"^{form}$")) >= _NEARLY_ALL for form in packed):
        return True
    if header.date:
        return _share(numbers.abs() >= 1000) > 0.5
    # Durations in minutes or seconds get as large as counts of days do, but many of them are short.
    years = _share(numbers.is_between(1900, 2250)) >= _NEARLY_ALL
    return header.moment and (years or _share(numbers >= 7000) >= _NEARLY_ALL)


def counts_from_an_epoch(header: Header, numbers: pl.Series, today: date) -> bool:
    """Whether numbers whose name says nothing are nearly all recent dates, as one of the usual programs counts them."""
    if header.quantity or numbers.n_unique() <= 2:
        return False
    latest = today + timedelta(days=366)
    spans = [((_EARLIEST - start).days * steps, (latest - start).days * steps) for start, steps in _COUNTS]
    # A laboratory rounds its large counts, which a calendar does not.
    rounded = _share((numbers % 100 == 0) & (numbers < 10**5)) > 0.5
    inside = (numbers.is_between(float(low), float(high)) for low, high in [*spans, (_EARLIEST.year, latest.year)])
    return not rounded and any(_share(holds) >= _NEARLY_ALL for holds in inside)


def _share(holds: pl.Series) -> float:
    return int(holds.sum()) / max(len(holds), 1)
