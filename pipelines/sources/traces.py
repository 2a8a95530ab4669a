"""Finding forgotten patients in rows as they came, of which only salted hashes of the ids are known.

A sound row says whose it is. A malformed one may have its id anywhere, and so may a column that is not read. There a
long id is taken for the patient's wherever it stands. A short one, such as 80, is as likely to be someone's pulse, and
counts only where no measurement could stand.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import polars as pl

from ...schemas.concepts import name_key
from ...schemas.mapping import Mapping
from ...schemas.sources import EncounterSource, EventSource, Source
from .delimited import EXTRA, LINE
from .identifiers import PATIENT, keyed_hash
from .layout import BLANKS, TABLE, as_text, columns_behind, field_values, used_columns

# Ids that are too long to turn up by chance.
TELLING = r"^(?:.{7,}|\D.{4,}|.{4,}\D)$"

_MANY_ROWS = 1000
_SEPARATORS = r"[,;\t|]"
_WORDS = (r'[^,;\t|"]+', r"[\w.-]*\w", r"\w+")
_PATIENT_COLUMN = re.compile("(patient|pat|pt|subject|person)(id|no|nr|number|key|mrn)?|mrn|pid|patmrnid")
_ENCOUNTER_COLUMN = re.compile("(encounter|enc|visit|admission|hadm|stay|hospitalization)(id|no|nr|number|key)|csn")


@dataclass(frozen=True)
class Forgotten:
    """The hashes of the ids. With pseudonyms, an id that has slipped out of its column is there as it came."""

    patients: frozenset[str]
    encounters: frozenset[str]
    salt: str
    key: str | None = field(default=None, repr=False)

    @property
    def everyone(self) -> frozenset[str]:
        return self.patients | self.encounters

    def has(self, text: str, digests: frozenset[str]) -> bool:
        forms = (text, keyed_hash(self.key, text)) if self.key else (text,)
        return any(keyed_hash(self.salt, form) in digests for form in forms)

    def among(self, ids: pl.Series, digests: frozenset[str]) -> pl.Series:
        return ids.is_in([text for text in ids.drop_nulls().unique() if self.has(text, digests)]).fill_null(False)


def encounters_of(raw: pl.DataFrame, sources: Sequence[Source], gone: Forgotten) -> set[str]:
    """The hashes of the ids that these rows list under any of the patients, or of their admissions."""
    found: set[str] = set()
    for source in sources:
        if isinstance(source, EncounterSource):
            whose = field_values(raw, source, "patient_id")
            theirs, ids = gone.among(whose, gone.patients), [field_values(raw, source, "encounter_id")]
            if source.level != "encounter":
                ids += [field_values(raw, source, "admission_id"), PATIENT + whose]
                theirs |= gone.among(ids[1], gone.encounters)
            texts = pl.concat(column.filter(theirs).rename("id") for column in ids).drop_nulls().unique()
            found |= {keyed_hash(gone.salt, text) for text in texts if text not in (*BLANKS, PATIENT)}
    return found


def merges_in(raw: pl.DataFrame, sources: Sequence[Source], salt: str) -> list[set[str]]:
    """The hashes of each two ids that these rows say are one patient's."""
    merging = [source for source in sources if "merged_into" in source.fields]
    pairs = (pl.DataFrame({f: field_values(raw, one, f) for f in ("patient_id", "merged_into")}) for one in merging)
    rows = (row for frame in pairs for row in frame.drop_nulls().unique().iter_rows())
    return [{keyed_hash(salt, text) for text in row} for row in rows if set(row).isdisjoint(BLANKS)]


def without(
    raw: pl.DataFrame, sources: Sequence[Source], mapping: Mapping, gone: Forgotten, known: Callable[[], pl.Series]
) -> pl.DataFrame:
    """The rows of everyone else, without any mention of the forgotten. Without a source to tell, none is kept.

    `known` gives the ids of the site's published patients and encounters, whose sound rows always stay.
    """
    if not sources:
        return raw.clear()
    block = _Block(raw.filter(~_filed_under(raw, sources, gone)), sources, mapping, gone)
    if not block.ids:
        return block.rows
    mentions = {name: found for name in block.texts if (found := block.mentioned(name))}
    theirs = block.malformed_and_theirs()
    if not mentions:
        return block.rows.filter(~theirs)
    unclaimed = ~_any(block.rows, [ids.is_in(known().implode()) for _, ids in block.ids])
    nameless = ~_any(block.rows, [ids.is_not_null() for kind, ids in block.ids if kind == "patient_id"])
    rows = block.rows
    for name, words in mentions.items():
        pattern = rf"(^|\W)(?:{'|'.join(map(pl.escape_regex, words))})(\W|$)"
        says = block.texts[name].str.contains(pattern).fill_null(False)
        theirs |= says & unclaimed & (nameless | block.is_read(name))
        if name_key(name) not in block.id_columns:
            rows = rows.with_columns(_blanked(rows[name], says, pattern))
    return rows.filter(~theirs)


def _filed_under(raw: pl.DataFrame, sources: Sequence[Source], gone: Forgotten) -> pl.Series:
    """The rows that the mapping itself gives to the forgotten."""
    ids = _ids(raw, sources)
    return _any(raw, [gone.among(v, gone.patients if kind == "patient_id" else gone.encounters) for kind, v in ids])


def _ids(raw: pl.DataFrame, sources: Sequence[Source]) -> list[tuple[str, pl.Series]]:
    """Each field that says whose a row is, with its values."""
    found = []
    for source in sources:
        joined = isinstance(source, EncounterSource) and source.level != "encounter"
        for kind in ("encounter_id", "patient_id", *["admission_id"] * joined):
            if kind in source.fields:
                values = field_values(raw, source, kind)
                found.append((kind, values.set(values.is_in(BLANKS).fill_null(False), None)))  # pyright: ignore[reportArgumentType]
    return found


class _Block:
    """Rows, with what each of their columns is for."""

    def __init__(self, rows: pl.DataFrame, sources: Sequence[Source], mapping: Mapping, gone: Forgotten) -> None:
        def behind(*fields: str) -> set[str]:
            return {name_key(n) for s in sources for n in columns_behind(s, [f for f in fields if f in s.fields])}

        self.rows, self.gone, self.ids = rows, gone, _ids(rows, sources)
        self.texts = {c.name: _text(c) for c in rows if c.name not in (LINE, TABLE) and _may_hold_ids(c)}
        self.id_columns, self._merged = behind("encounter_id", "patient_id", "admission_id"), behind("merged_into")
        self._read = {name_key(name) for source in sources for name in used_columns(source)}
        self._have_rows = any(isinstance(source, EncounterSource | EventSource) for source in sources)
        self._lists_people = any(isinstance(source, EncounterSource) for source in sources)
        # The columns in which a bare number is out of place.
        direct = {name_key(o) for s in sources for f in s.fields if isinstance(o := s.columns.get(f, f), str)}
        self._wordy = set() if mapping.time_format else direct & behind("time", "admit_time", "recorded_time")

    def is_read(self, name: str) -> bool:
        return name_key(name) in self._read

    def mentioned(self, name: str) -> list[str]:
        """The forgotten ids in a column, as far as they cannot be something else."""
        key, gone, cells = name_key(name), self.gone, self.texts[name].drop_nulls().unique()
        words = pl.concat([cells, *_words(cells)]).unique()
        words = words.filter(words.str.contains(TELLING))
        numbers_rows = not self._lists_people and len(cells) == self.rows.height > _MANY_ROWS
        if key in self._read - self._wordy or numbers_rows:
            # A number here is a code, an amount or an id of another kind, such as the row's own.
            words = words.filter(words.str.contains(r"\D"))
        digests = gone.everyone if key in self._wordy else frozenset()
        if key in self._merged or (key not in self._read and _PATIENT_COLUMN.fullmatch(key)):
            digests = gone.patients
        elif key not in self._read and _ENCOUNTER_COLUMN.fullmatch(key):
            digests = gone.encounters
        whole = cells.filter(gone.among(cells, digests)) if digests else []
        return [*words.filter(gone.among(words, gone.everyone)), *whole]

    def malformed_and_theirs(self) -> pl.Series:
        """The rows that cannot be sound, and have any of the ids, however short, as a field."""
        rows, gone = self.rows, self.gone
        odd = ~_any(rows, [ids.is_not_null() for _, ids in self.ids]) & self._have_rows
        odd |= rows[EXTRA].is_not_null() if EXTRA in rows else False
        marks = [
            _has_field(text.zip_with(odd, text.clear(len(text))), None, gone)
            for text in self.texts.values()
            if odd.any()
        ]
        # With the wrong separator, the whole row is in the first column, and its ids are in their places there.
        first = self.texts.get(rows.columns[0])
        if first is not None and (unsplit := first.str.count_matches(_SEPARATORS).fill_null(0) > 1).any():
            places = [place for place, name in enumerate(rows.columns) if name_key(name) in self.id_columns]
            marks.append(_has_field(first.zip_with(unsplit, first.clear(len(first))), places, gone))
        return _any(rows, marks)


def _has_field(cells: pl.Series, places: list[int] | None, gone: Forgotten) -> pl.Series:
    """Whether each cell, split at any separator, has one of the ids at one of the places, or else anywhere."""
    fields = cells.str.replace_all(_SEPARATORS, ",").str.split(",").list.eval(pl.element().str.strip_chars(' "'))
    fields = fields if places is None else fields.list.gather(places, null_on_oob=True)
    distinct = fields.explode().drop_nulls().unique()
    theirs = distinct.filter(gone.among(distinct, gone.everyone))
    return fields.list.eval(pl.element().is_in(theirs.implode())).list.any().fill_null(False)


def _words(cells: pl.Series) -> list[pl.Series]:
    phrases = cells.filter(cells.str.contains(r"\W"))
    return [phrases.str.extract_all(word).explode().drop_nulls().str.strip_chars() for word in _WORDS]


def _may_hold_ids(column: pl.Series) -> bool:
    return column.dtype.is_numeric() or column.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Struct, pl.List)


def _text(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested():
        return column.alias("_").to_frame().to_struct(column.name).struct.json_encode()
    return as_text(column)


def _blanked(column: pl.Series, says: pl.Series, pattern: str) -> pl.Series:
    if column.dtype != pl.String:
        return column.zip_with(~says, column.clear(len(column)))
    # Two ids in a row share the mark between them, so the first pass leaves every other one.
    return column.str.replace_all(pattern, "${1}${2}").str.replace_all(pattern, "${1}${2}")


def _any(rows: pl.DataFrame, marks: Sequence[pl.Series]) -> pl.Series:
    found = pl.repeat(False, rows.height, eager=True)
    for mark in marks:
        found |= mark.fill_null(False)
    return found
