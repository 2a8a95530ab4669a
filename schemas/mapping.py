"""A mapping says how a site's files become the raw log. The built-in formats are mappings too."""

import codecs
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from .concepts import CONCEPTS
from .locations import place
from .patterns import ARCHIVES, Fit, fit
from .settings.loading import SiteSettings, Zone
from .settings.section import Section, read_toml
from .sources import DictionarySource, EncounterSource, EventSource, RetractionSource, Source

IGNORE = "ignore"
PAIR = "blood_pressure"


class Mapping(Section):
    encounters: list[EncounterSource]
    events: list[EventSource]
    dictionaries: list[DictionarySource] = Field(default_factory=list)
    retractions: list[RetractionSource] = Field(default_factory=list)
    decoder: Literal["fhir"] | None = None
    """What makes tables of files that are not tables."""
    allow_empty: bool = False
    """A file without rows is no fault, as where an export writes every table."""
    timezone: Zone | None = None
    """The zone of times that carry no offset. A file with such times is held until there is one."""
    timezones: dict[str, Zone] = Field(default_factory=dict)
    """The same for single hospitals."""
    shifted_dates: bool = False
    """The dates were moved or made up to hide who the patients are. They need no zone, and may lie in any year."""
    time_format: str | None = None
    """A strftime pattern, or `minutes` (from the start of 2000), `unix` or `excel` for times given as numbers."""
    midnight_is_date: bool = False
    """A time of 00:00:00 stands for an unknown time of that day."""
    date_order: Literal["day_first", "month_first"] | None = None
    """How to read 01/02/2024 where a file's other dates do not tell."""
    decimal: Literal[".", ","] | None = None
    """How to read 1,234 where a file's other numbers do not tell."""
    encoding: str | None = None
    """For text that is not Unicode, such as cp1252."""
    names: dict[str, str] = Field(default_factory=dict)
    """The concept for each of the site's own names, or `blood_pressure` for 120/80, or `ignore`."""
    units: dict[str, str] = Field(default_factory=dict)
    """The unit of a name or concept, for rows that give none."""
    values: dict[str, dict[str, str]] = Field(default_factory=dict)
    """For any field, the site's own codes and what they stand for."""

    @field_validator("names")
    @classmethod
    def _known_concepts(cls, names: dict[str, str]) -> dict[str, str]:
        if unknown := set(names.values()) - {*CONCEPTS, PAIR, IGNORE}:
            raise ValueError(f"{', '.join(sorted(unknown))} is not a concept; `lungcast concepts` lists them")
        return names

    @field_validator("values")
    @classmethod
    def _known_fields(cls, values: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
        fields = {name for kind in (EncounterSource, EventSource) for name in kind.REQUIRED + kind.OPTIONAL}
        if unknown := values.keys() - fields:
            raise ValueError(f"{', '.join(sorted(unknown))} is not a field of the raw log")
        return values

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            return encoding and codecs.lookup(encoding).name
        except LookupError:
            raise ValueError(f"{encoding!r} is not an encoding; try cp1252 or latin-1") from None

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        levels = {source.level for source in self.encounters}
        if "encounter" in levels and levels & {"admission", "icu"}:
            raise ValueError("encounters are either sent whole or joined from admissions and ICU stays, not both")
        asked = {lookup.dictionary for source in self.sources for lookup in source.lookup.values()}
        if unknown := asked - {source.name for source in self.dictionaries}:
            raise ValueError(f"no [[dictionaries]] has the name {', '.join(sorted(unknown))}")
        if any(source.lookup for source in self.dictionaries):
            raise ValueError("a dictionary cannot look up another")
        return self

    @property
    def sources(self) -> list[Source]:
        return [*self.encounters, *self.events, *self.dictionaries, *self.retractions]

    @property
    def linked(self) -> bool:
        """Whether encounters have to be joined, and events placed in them."""
        loose = any("patient_id" in source.columns or source.undated for source in self.events)
        return loose or bool(self.retractions) or any(source.level != "encounter" for source in self.encounters)

    def sources_of(self, path: str) -> list[Source]:
        """The sources that read a file. A folder of records, or an archive, is read by those of records."""
        if is_bundle(path):
            return [source for source in self.sources if source.records]
        best = self.fit_of(path)
        return [s for s in self.sources if best is not None and not s.records and fit(s.files, path) == best]

    def fit_of(self, path: str) -> Fit | None:
        """How well the file's name fits the pattern that it fits best."""
        fits = (fit(source.files, path) for source in self.sources if not source.records)
        return min((how for how in fits if how is not None), default=None)


def is_bundle(path: str) -> bool:
    return path.lower().endswith(("/", *ARCHIVES))


def read_mapping(site: SiteSettings) -> Mapping:
    """The site's format, overlaid by its mapping file and then by its time zone."""
    content = _overlaid(_layout(site.format), read_toml(place(site.mapping)) if site.mapping else {})
    if site.timezone:
        content["timezone"] = site.timezone
    return Mapping.parse(content, site.mapping or f"the {site.format} format")


def _layout(name: str) -> dict[str, Any]:
    """A built-in layout, over the one that it may `include`."""
    content = read_toml(Path(__file__).parent / "layouts" / f"{name}.toml")
    return _overlaid(_layout(content.pop("include")), content) if "include" in content else content


def _overlaid(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    tables = [key for key, value in over.items() if isinstance(value, dict) and isinstance(under.get(key), dict)]
    return under | over | {key: under[key] | over[key] for key in tables}
