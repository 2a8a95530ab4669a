"""Ids in rows as they came: replacing them by pseudonyms, and erasing the rows that carry some."""

import hashlib
import hmac
from collections.abc import Callable, Collection, Sequence

import polars as pl

from ...schemas.concepts import name_key
from ...schemas.mapping import EncounterSource, Source
from .delimited import EXTRA, LINE
from .layout import BLANKS, ID_FIELDS, as_text, columns_behind, field_values, used_columns


def keyed_hash(key: str, text: str) -> str:
    return hmac.new(key.encode(), text.encode(), hashlib.sha256).hexdigest()[:32]


def pseudonymised(raw: pl.DataFrame, sources: Sequence[Source], key: str) -> pl.DataFrame:
    """Hash the id columns, and drop those that the mapping does not read, since they may hold other identifiers."""
    used = {name_key(name) for source in sources for name in used_columns(source)}
    ids = {name_key(name) for source in sources for name in columns_behind(source, ID_FIELDS)}
    kept = [name for name in raw.columns if name_key(name) in used and name != LINE]
    hashed = [
        _mapped(as_text(raw[name]), lambda text: text if text in BLANKS else keyed_hash(key, text))
        for name in kept
        if name_key(name) in ids
    ]
    rows = raw.with_columns(hashed)
    if EXTRA not in raw:
        return rows.select(*kept, LINE)
    # In a row with too many fields, an id may have slipped into any column.
    sound = pl.col(EXTRA).is_null()
    return rows.select(
        *(pl.when(sound).then(name) for name in kept), pl.when(~sound).then(pl.lit("")).alias(EXTRA), LINE
    )


def encounters_of(raw: pl.DataFrame, sources: Sequence[Source], patients: Collection[str], salt: str) -> set[str]:
    """The salted hashes of the encounters that these rows list under any of the patients, given as such hashes."""
    found: set[str] = set()
    for source in sources:
        if isinstance(source, EncounterSource):
            theirs = _among(field_values(raw, source, "patient_id"), patients, salt)
            ids = field_values(raw, source, "encounter_id").filter(theirs).drop_nulls()
            found |= {keyed_hash(salt, text) for text in ids if text not in BLANKS}
    return found


def without(
    raw: pl.DataFrame, sources: Sequence[Source], patients: Collection[str], encounters: Collection[str], salt: str
) -> pl.DataFrame:
    """The rows of all other patients and encounters."""
    marks = [_among(field_values(raw, source, "encounter_id"), encounters, salt) for source in sources]
    marks += [_among(field_values(raw, source, "patient_id"), patients, salt) for source in sources]
    if EXTRA in raw:
        shifted = raw[EXTRA].is_not_null()
        anywhere = (_among(as_text(column), {*patients, *encounters}, salt) for column in raw.drop(LINE))
        marks += [shifted & mark for mark in anywhere]
    return raw.filter(~pl.any_horizontal(mark.alias(str(i)) for i, mark in enumerate(marks)))


def _among(ids: pl.Series, digests: Collection[str], salt: str) -> pl.Series:
    return ids.is_in([text for text in ids.drop_nulls().unique() if keyed_hash(salt, text) in digests]).fill_null(False)


def _mapped(ids: pl.Series, function: Callable[[str], str]) -> pl.Series:
    return ids.replace({text: function(text) for text in ids.drop_nulls().unique()})
