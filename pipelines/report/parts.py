"""What a page is made of. All text in these is plain: it is escaped where it is written out."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ...schemas.concepts import CONCEPTS
from .counts import THROUGH, WITHHELD

Row = Mapping[str, Any]
Estimate = tuple[float, float, float]
"""A value, and the two ends of its interval."""


@dataclass(frozen=True)
class Chart:
    draw: Callable[[Any], None]
    """Draws on a matplotlib figure."""
    height: float = 3.1
    wide: bool = False


@dataclass(frozen=True)
class Figure:
    name: str
    """Ours and never the data's, since it names a file."""
    title: str
    caption: str
    chart: Chart


@dataclass(frozen=True)
class Listing:
    """A table. A row with a single cell is a heading for those under it."""

    title: str
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: Sequence[int] = (0,)
    """The columns that hold words. The others hold numbers."""


@dataclass(frozen=True)
class Note:
    text: str
    command: str = ""


@dataclass(frozen=True)
class Alert:
    level: Literal["urgent", "check", "note", "fine"]
    title: str
    details: Sequence[str] = ()
    command: str = ""


@dataclass(frozen=True)
class Card:
    title: str
    facts: Mapping[str, str]
    serving: bool = False


Part = Figure | Listing | Note | Alert | Card


@dataclass(frozen=True)
class Chapter:
    name: str
    title: str
    sections: Mapping[str, Sequence[Part]]
    """By title. The parts under the empty title come straight after the chapter's own."""
    stamp: str = ""
    """Says that the data is simulated, beside the title and on every figure."""

    @classmethod
    def of(cls, name: str, title: str, sections: Mapping[str, Iterable[Part]], stamp: str = "") -> "Chapter":
        return cls(name, title, {key: found for key, parts in sections.items() if (found := list(parts))}, stamp)

    @property
    def figures(self) -> list[Figure]:
        return [part for parts in self.sections.values() for part in parts if isinstance(part, Figure)]


def plain(text: object) -> str:
    """Without the characters that XML forbids, or that would turn the text around them about."""
    return "".join(c if c.isprintable() else " " if c.isspace() else "\N{REPLACEMENT CHARACTER}" for c in str(text))


def listed(names: Iterable[str], most: int = 8) -> str:
    names = list(names)
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def several(count: int, noun: str) -> str:
    """For files, sites and models. Patients go through `Counts`."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def number(value: float | None) -> str:
    return WITHHELD if value is None else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def p_value(p: float | None) -> str:
    return WITHHELD if p is None else "<0.001" if p < 0.001 else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def estimate(row: Row | None, value: str = "value", low: str = "low", high: str = "high") -> Estimate | None:
    if row is None or row[value] is None:
        return None
    lower, upper = (row[value] if row[end] is None else row[end] for end in (low, high))
    return row[value], lower, upper


def written(found: Estimate | None, form: str = ".2f") -> str:
    if found is None:
        return WITHHELD
    value, low, high = (format(part, form.replace(".", "z.")).replace("-", "\N{MINUS SIGN}") for part in found)
    return f"{value} ({low}{' to ' if found[1] < 0 or '+' in form else THROUGH}{high})"


def spread(row: Row) -> str:
    return f"{number(row['median'])} ({number(row['p25'])}{' to ' if row['p25'] < 0 else THROUGH}{number(row['p75'])})"


def unit_of(concept: str) -> str:
    """As people write it, and empty for a pure number."""
    unit = CONCEPTS[concept].unit or ""
    unit = {"1": "", "[pH]": "", "Cel": "°C"}.get(unit, re.sub(r"\{.*?\}|[\[\]]", "", unit))
    return unit.replace("10*", "10^")


def titled(variable: str) -> str:
    """A measurement's title and unit, and any other name as it is."""
    return ", ".join(filter(None, [CONCEPTS[variable].title, unit_of(variable)])) if variable in CONCEPTS else variable
