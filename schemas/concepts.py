"""The concept dictionary: what can be measured, what it is called, and in which units."""

import re
import tomllib
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

DICTIONARY_TEXT = Path(__file__).with_name("concepts.toml").read_text(encoding="utf-8")
_DICTIONARY = tomllib.loads(DICTIONARY_TEXT)

Conversion = float | list[float]


@dataclass(frozen=True)
class Concept:
    name: str
    kind: Literal["vital", "lab", "fact", "text"]
    title: str
    aliases: list[str] = field(default_factory=list)
    loinc: list[str] = field(default_factory=list)
    units: dict[str, Conversion] = field(default_factory=dict)
    relatives: dict[str, dict[str, Conversion]] = field(default_factory=dict)
    normal: list[float] = field(default_factory=list)
    plausible: list[float] = field(default_factory=list)
    percent_above: float | None = None
    amount: bool = False
    """The values add up, so equal ones from two sources both count."""

    @property
    def unit(self) -> str | None:
        return next(iter(self.units), None)


CONCEPTS = {name: Concept(name, **entry) for name, entry in _DICTIONARY["concepts"].items()}
MEASUREMENTS = [name for name, concept in CONCEPTS.items() if concept.kind in ("vital", "lab")]
VITALS = [name for name, concept in CONCEPTS.items() if concept.kind == "vital"]
LABS = [name for name, concept in CONCEPTS.items() if concept.kind == "lab"]
PAIR_ALIASES: list[str] = _DICTIONARY["pair"]["aliases"]
PAIR_CONCEPTS: list[str] = _DICTIONARY["pair"]["concepts"]


def name_key(name: str) -> str:
    """A name without its case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


_POWER_OF_TEN = re.compile(r"^[x*\N{MULTIPLICATION SIGN}]?(?:10[\^e*+'~s]*|e)(3|6|9|12)(?=/)")


def _plain_unit(unit: str) -> str:
    unit = unicodedata.normalize("NFKC", unit).casefold().replace("\N{GREEK SMALL LETTER MU}", "u")
    unit = re.sub(r"[\s\[\]{}().]", "", re.sub(r"\bper\b", "/", unit))
    return _POWER_OF_TEN.sub(r"10*\1", re.sub(r"cells?/", "/", unit))


_SPELLINGS = {
    _plain_unit(spelling): _plain_unit(unit)
    for unit, spellings in _DICTIONARY["spellings"].items()
    for spelling in spellings
}


def unit_key(unit: str) -> str:
    """One key for all spellings of a unit."""
    plain = _plain_unit(unit)
    if plain not in _SPELLINGS:
        plain = "/".join(_SPELLINGS.get(side, side) for side in plain.split("/"))
    return _SPELLINGS.get(plain, plain)
