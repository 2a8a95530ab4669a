"""Finding forgotten patients in rows as they came, of which only salted hashes of the ids are known.

A sound row says whose it is. A malformed one may have its id anywhere, and so may a column that is not read. There a
long id is taken for the patient's wherever it stands. A short one, such as 80, is as likely to be someone's pulse, and
counts only where no measurement could stand.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import product

import polars as pl

from ...schemas.concepts import name_key
from ...schemas.mapping import Mapping
from ...schemas.sources import DictionarySource, EncounterSource, EventSource, Source, Sql
from .delimited import EXTRA, LINE
from .identifiers import PATIENT, keyed_hash
from .layout import BLANKS, TABLE, as_text, columns_behind, key_expression, to_log, used_columns
from .owners import WHOSE, Owners, id_dictionaries, key_names, leading_to, lookups_behind

# Ids that are too long to turn up by chance.
TELLING = r"^(?:.{7,}|\D.{4,}|.{4,}\D)$"

_AS_WRITTEN = Owners()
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

    def named(self, kind: str, ids: pl.Series) -> pl.Series:
        return self.among(ids, self.patients if kind == "patient_id" else self.encounters)


def encounters_of(
    raw: pl.DataFrame, sources: Sequence[Source], gone: Forgotten, owners: Owners = _AS_WRITTEN
) -> set[str]:
    """The hashes of the ids that these rows list under any of the patients, or of their admissions."""
    found: set[str] = set()
    for source, reading in product(sources, owners.readings):
        if isinstance(source, EncounterSource):
            theirs, ids = (
                _given_to(raw, source, "patient_id", gone, reading),
                [reading.ids(raw, source, "encounter_id")],
            )
            if source.level != "encounter":
                ids += [reading.ids(raw, source, "admission_id"), PATIENT + reading.ids(raw, source, "patient_id")]
                theirs |= _given_to(raw, source, "admission_id", gone, reading)
            texts = pl.concat(column.filter(theirs).rename("id") for column in ids).drop_nulls().unique()
            found |= {keyed_hash(gone.salt, text) for text in texts if text not in (*BLANKS, PATIENT)}
    return found


def keys_of(
    raw: pl.DataFrame, sources: Sequence[Source], mapping: Mapping, gone: Forgotten, owners: Owners
) -> set[str]:
    """The hashes of the keys that these rows lead to the forgotten, unless another entry has corrected that."""
    found: set[str] = set()
    for name, entries in _entries(raw, sources, mapping):
        keys = entries["key"].filter(leading_to(mapping, name, entries["value"], gone.named))
        latest = owners.ask(name, keys)
        keys = latest["key"].filter(leading_to(mapping, name, latest["value"], gone.named))
        found |= {keyed_hash(gone.salt, text) for text in key_names(name, keys).drop_nulls()}
    return found


def merges_in(raw: pl.DataFrame, sources: Sequence[Source], salt: str, owners: Owners) -> list[set[str]]:
    """The hashes of each two ids that these rows say are one patient's."""
    merging = [source for source in sources if "merged_into" in source.fields]
    pairs = (
        pl.DataFrame({f: owners.readings[0].ids(raw, one, f) for f in ("patient_id", "merged_into")}) for one in merging
    )
    rows = (row for frame in pairs for row in frame.drop_nulls().unique().iter_rows())
    return [{keyed_hash(salt, text) for text in row} for row in rows if set(row).isdisjoint(BLANKS)]


def without(
    raw: pl.DataFrame,
    sources: Sequence[Source],
    mapping: Mapping,
    gone: Forgotten,
    known: Callable[[], pl.Series],
    owners: Owners = _AS_WRITTEN,
) -> pl.DataFrame:
    """The rows of everyone else, without any mention of the forgotten. Without a source to tell, none is kept.

    `known` gives the ids of the site's published patients and encounters, whose sound rows always stay.
    """
    if not sources:
        return raw.clear()
    block = _Block(raw.filter(~_filed_under(raw, sources, mapping, gone, owners)), sources, mapping, gone, owners)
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


def _filed_under(
    raw: pl.DataFrame, sources: Sequence[Source], mapping: Mapping, gone: Forgotten, owners: Owners
) -> pl.Series:
    """The rows that the mapping itself gives to the forgotten, and the entries that lead to them."""
    marks = [_given_to(raw, *field, gone, reading) for field, reading in product(_id_fields(sources), owners.readings)]
    for name, entries in _entries(raw, sources, mapping):
        theirs = gone.named("encounter_id", key_names(name, entries["key"]))
        theirs |= leading_to(mapping, name, entries["value"], gone.named)
        # An entry that was corrected may be part of another patient's admission.
        nobodys = ~_any(raw, [ids.is_not_null() for _, ids in _ids(raw, sources, owners)])
        marks.append(nobodys & pl.int_range(raw.height, eager=True).is_in(entries[LINE].filter(theirs).implode()))
    return _any(raw, marks)


def _given_to(raw: pl.DataFrame, source: Source, kind: str, gone: Forgotten, owners: Owners) -> pl.Series:
    """The rows in which a field has a forgotten id, or is looked up by a forgotten key."""
    marks = [gone.named(kind, owners.ids(raw, source, kind))]
    if keys := owners.keys(raw, source, kind):
        # Of a list of columns, one of the file's own may say whose the row is.
        own = _AS_WRITTEN.ids(raw, source, kind).is_not_null() & (not isinstance(source.columns.get(kind), Sql))
        marks += [~own & gone.named("encounter_id", names) for names in keys]
    return _any(raw, marks)


def _entries(raw: pl.DataFrame, sources: Sequence[Source], mapping: Mapping) -> list[tuple[str, pl.DataFrame]]:
    """Each dictionary that leads to ids, with the entries that these rows give it. LINE is a row's place."""
    givers = [one for one in sources if isinstance(one, DictionarySource) and one.name in id_dictionaries(mapping)]
    placed = raw.with_columns(pl.int_range(pl.len()).alias(LINE))
    logs = ((one.name, to_log(placed, one, mapping)) for one in givers)
    return [(name, log.select(LINE, pl.col("key", "value").cast(pl.String))) for name, log in logs]


def _id_fields(sources: Sequence[Source]) -> list[tuple[Source, str]]:
    """Each field that says whose a row is."""
    found = []
    for source in sources:
        joined = isinstance(source, EncounterSource) and source.level != "encounter"
        found += [(source, kind) for kind in WHOSE if kind in source.fields and (joined or kind != "admission_id")]
    return found


def _ids(raw: pl.DataFrame, sources: Sequence[Source], owners: Owners) -> list[tuple[str, pl.Series]]:
    return [(kind, owners.ids(raw, source, kind).replace(BLANKS, None)) for source, kind in _id_fields(sources)]


class _Block:
    """Rows, with what each of their columns is for."""

    def __init__(
        self, rows: pl.DataFrame, sources: Sequence[Source], mapping: Mapping, gone: Forgotten, owners: Owners
    ) -> None:
        def behind(*fields: str) -> set[str]:
            return {name_key(n) for s in sources for n in columns_behind(s, [f for f in fields if f in s.fields])}

        self.rows, self.gone, self.ids = rows, gone, _ids(rows, sources, owners)
        self._keys = [keys for source, kind in _id_fields(sources) for keys in owners.keys(rows, source, kind)]
        lookups = [(source, name) for source in sources for name in lookups_behind(source)]
        self._dictionaries = {source.lookup[name].dictionary for source, name in lookups}
        self.texts = {c.name: _text(c) for c in rows if c.name not in (LINE, TABLE) and _may_hold_ids(c)}
        self.id_columns, self._merged = behind("encounter_id", "patient_id", "admission_id"), behind("merged_into")
        self.id_columns |= {name_key(n) for lookup in lookups for n in key_expression(*lookup).meta.root_names()}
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
        rows = self.rows
        # A row whose key has no entry yet is sound, and only waits for one.
        naming = [*self._keys, *(ids for _, ids in self.ids)]
        odd = ~_any(rows, [ids.is_not_null() for ids in naming]) & self._have_rows
        odd |= rows[EXTRA].is_not_null() if EXTRA in rows else False
        marks = [
            _has_field(text.zip_with(odd, text.clear(len(text))), None, self._is_forgotten)
            for text in self.texts.values()
            if odd.any()
        ]
        # With the wrong separator, the whole row is in the first column, and its ids are in their places there.
        first = self.texts.get(rows.columns[0])
        if first is not None and (unsplit := first.str.count_matches(_SEPARATORS).fill_null(0) > 1).any():
            places = [place for place, name in enumerate(rows.columns) if name_key(name) in self.id_columns]
            marks.append(_has_field(first.zip_with(unsplit, first.clear(len(first))), places, self._is_forgotten))
        return _any(rows, marks)

    def _is_forgotten(self, fields: pl.Series) -> pl.Series:
        found = self.gone.among(fields, self.gone.everyone)
        for name in self._dictionaries:
            found |= fields.str.contains(TELLING) & self.gone.named("encounter_id", key_names(name, fields))
        return found


def _has_field(cells: pl.Series, places: list[int] | None, is_forgotten: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Whether each cell, split at any separator, has one of the ids at one of the places, or else anywhere."""
    fields = cells.str.replace_all(_SEPARATORS, ",").str.split(",").list.eval(pl.element().str.strip_chars(' "'))
    fields = fields if places is None else fields.list.gather(places, null_on_oob=True)
    distinct = fields.explode().drop_nulls().unique()
    theirs = distinct.filter(is_forgotten(distinct))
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
