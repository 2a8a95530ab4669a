"""Ids in rows as they came: hashing them, and replacing them by pseudonyms."""

import hmac
import re
from collections.abc import Callable, Sequence

import polars as pl

from ...schemas.concepts import name_key
from ...schemas.sources import Source
from .delimited import EXTRA, LINE
from .layout import BLANKS, ID_FIELDS, TABLE, as_text, columns_behind, used_columns

# The ids that a load makes up: patient/<patient> for rows that are filed under one, <patient>@<time> for an admission
# that has no id, and <admission>#<n> for such an ICU stay.
PATIENT, STARTED, NTH_STAY = "patient/", "@", "#"
# An id that a spreadsheet has rounded. The slashes allow for patient/<patient> and <event>/<part>.
SCIENTIFIC = r"(?:^|/)\d(?:[.,]\d+)?[eE]\+\d{1,3}(?:$|/)"


def keyed_hash(key: str, text: str) -> str:
    return hmac.digest(key.encode(), text.encode(), "sha256").hex()[:32]


def _pseudonym(text: str, key: str) -> str:
    """A rounded id stays recognisable as one, since its hash would pass for a patient."""
    if text in BLANKS:
        return text
    return "1E+00" if "+" in text and re.search(SCIENTIFIC, text) else keyed_hash(key, text)


def pseudonymised(raw: pl.DataFrame, sources: Sequence[Source], key: str) -> pl.DataFrame:
    """Hash the id columns, and drop those that the mapping does not read, since they may hold other identifiers."""
    used = {name_key(name) for source in sources for name in used_columns(source)}
    ids = {name_key(name) for source in sources for name in columns_behind(source, ID_FIELDS) + source.identifiers}
    kept = [name for name in raw.columns if name == TABLE or (name_key(name) in used and name != LINE)]
    hashed = [
        _mapped(as_text(raw[name]), lambda text: _pseudonym(text, key))
        for name in kept
        if name_key(name) in ids and name != TABLE
    ]
    rows = raw.with_columns(hashed)
    if EXTRA not in raw:
        return rows.select(*kept, LINE)
    # In a row with too many fields, an id may have slipped into any column.
    sound = pl.col(EXTRA).is_null()
    return rows.select(
        *(pl.when(sound).then(name) for name in kept), pl.when(~sound).then(pl.lit("")).alias(EXTRA), LINE
    )


def made_from(encounter_id: str) -> list[str]:
    """The ids that this one may have been made up from."""
    return [encounter_id.rpartition(NTH_STAY)[0], PATIENT + encounter_id.rpartition(STARTED)[0]]


def _mapped(ids: pl.Series, function: Callable[[str], str]) -> pl.Series:
    return ids.replace({text: function(text) for text in ids.drop_nulls().unique()})
