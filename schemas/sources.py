"""The sections of a mapping, each of which says how some of a site's files are read."""

from typing import ClassVar, Literal, Self

import polars as pl
from pydantic import Field, field_validator, model_validator

from .patterns import Fit, fit
from .settings.section import Section

Level = Literal["encounter", "patient", "admission", "icu", "elsewhere", "merge"]


class Sql(Section):
    sql: str

    @field_validator("sql")
    @classmethod
    def _parses(cls, sql: str) -> str:
        try:
            pl.sql_expr(sql)
        except pl.exceptions.PolarsError as error:
            raise ValueError(f"this is not a SQL expression: {error}") from None
        return sql


class Constant(Section):
    constant: str


class WideColumn(Section):
    type: str
    unit: str | None = None


class Lookup(Section):
    dictionary: str
    key: str | Sql


class Source(Section):
    REQUIRED: ClassVar[tuple[str, ...]]
    OPTIONAL: ClassVar[tuple[str, ...]] = ()
    # Fields that are read only where `columns` lists them.
    ON_REQUEST: ClassVar[tuple[str, ...]] = ()

    files: list[str]
    """Patterns for the files' names, in any folder and letter case. One with a / is matched against the path."""
    table: str | None = None
    """Which of the tables that the format's decoder makes of a file."""
    columns: dict[str, str | list[str] | Sql | Constant] = Field(default_factory=dict)
    """Where each field comes from: of a list, the first that is filled. An unlisted one is the column of its name."""
    where: Sql | None = None
    """Which rows to take."""
    split: str | None = None
    """A column that lists several values with commas; each makes a row."""
    records: bool = False
    """Each file is one record, loose or in an archive. Its name is given as the column `record`."""
    bare_tabs: bool = False
    """In a file with tabs between its fields, a quotation mark is only text."""
    lookup: dict[str, Lookup] = Field(default_factory=dict)
    """Further columns, each holding what a dictionary says of a key."""
    optional: list[str] = Field(default_factory=list)
    """Columns that a file may lack. They are then empty."""
    identifiers: list[str] = Field(default_factory=list)
    """Columns that pseudonyms must hide, besides those that the ids come from."""

    @field_validator("files", mode="before")
    @classmethod
    def _one_or_many(cls, files: object) -> object:
        return [files] if isinstance(files, str) else files

    @model_validator(mode="after")
    def _known_fields(self) -> Self:
        known = self.REQUIRED + self.OPTIONAL + self.ON_REQUEST
        if unknown := self.columns.keys() - set(known):
            raise ValueError(f"{', '.join(sorted(unknown))} is not one of {', '.join(known)}")
        return self

    @property
    def required(self) -> tuple[str, ...]:
        return self.REQUIRED

    @property
    def fields(self) -> tuple[str, ...]:
        return self.REQUIRED + self.OPTIONAL + tuple(name for name in self.ON_REQUEST if name in self.columns)

    def matches(self, path: str) -> bool:
        how = fit(self.files, path)
        return how == Fit.EXACT if self.records else how is not None


class EncounterSource(Source):
    REQUIRED = ("encounter_id", "patient_id", "admit_time", "age", "sex")
    OPTIONAL = (
        "discharge_time",
        "died",
        "hospital",
        "icu_admit_time",
        "icu_discharge_time",
        "unit",
        "race",
        "admission_id",
        "recorded_time",
        "merged_into",
    )
    ON_REQUEST = ("birth_time", "death_time")

    level: Level = "encounter"
    """What a row describes: a whole encounter, one of the things that encounters are joined from, a time outside
    intensive care, or the merging of one patient into another."""
    supplement: bool = False
    """The rows only fill in empty fields, as a file of outcomes does."""
    sightings: bool = False
    """The ICU spells only say where a patient was seen, so the site's later ones add to them, and replace none."""

    @property
    def required(self) -> tuple[str, ...]:
        if self.level == "merge":
            return ("patient_id", "merged_into")
        if self.level == "elsewhere":
            return ("icu_admit_time",)
        if self.supplement:
            return {"encounter": ("encounter_id",), "patient": ("patient_id",)}.get(self.level, ())
        parts = {"patient": ("patient_id",), "admission": ("patient_id", "admit_time"), "icu": ("icu_admit_time",)}
        return parts.get(self.level, self.REQUIRED)


class EventSource(Source):
    REQUIRED = ("encounter_id", "time", "type", "value", "unit")
    OPTIONAL = ("recorded_time", "event_id", "status", "dose", "dose_unit", "end_time")
    ON_REQUEST = ("patient_id",)

    wide: dict[str, str | WideColumn] = Field(default_factory=dict)
    """For files with one column per measurement: the type, and perhaps the unit, of each such column."""
    ignore_unknown: bool = False
    """Types that are not concepts are expected, and their rows are skipped."""
    midnight_is_date: bool = False
    """As the mapping's key of that name, for these files alone."""
    undated: bool = False
    """The time only tells which admission a diagnosis belongs to, not when it was made."""

    @property
    def required(self) -> tuple[str, ...]:
        names = ("encounter_id", "time") if self.wide else self.REQUIRED
        return names[1:] if "patient_id" in self.columns else names


class RetractionSource(Source):
    REQUIRED = ("recorded_time",)
    OPTIONAL = ("event_id", "encounter_id")


class DictionarySource(Source):
    REQUIRED = ("key", "value")
    OPTIONAL = ("recorded_time",)
    # Whose an entry is, if it is anyone's, so that it can be forgotten with them.
    ON_REQUEST = ("patient_id", "encounter_id")

    name: str
