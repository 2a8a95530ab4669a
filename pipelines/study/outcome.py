"""Reading an outcome column as 0 and 1, or as unknown."""

import re

import polars as pl

from ...schemas.errors import LungcastError

_PLAIN_YES = ["1", "yes", "y", "true", "t", "positive", "pos", "present"]
_PLAIN_NO = ["0", "no", "n", "false", "f", "negative", "neg", "absent"]
_YES = [*_PLAIN_YES, "case", "died", "dead", "expired", "deceased"]
_NO = [*_PLAIN_NO, "control", "alive", "survived", "none"]
_UNKNOWN = (
    r"(?i)^[\W_]*$|^(u|uk|unk|unkn|nk|n/k|nd|n/d|n\.?[ad]\.?|nr|dk|tb[acd]|ltfu?|lfu|lost|blank|maybe|\.[a-z])$"
    r"|\b(unknown|unclear|uncertain|unsure|undetermined|indeterminate|inconclusive|equivocal|undecided|unspecified"
    r"|unavailable|unrecorded|unreported|undocumented|unassess\w+|unevaluable|unable|pending|awaiting|missing|censored"
    r"|withdr[ae]wn?|refused|declined|ongoing|lost to|loss to|drop(ped)?[- ]?out|to be (determined|confirmed)"
    r"|(not|non|cannot be|can't be)[- ](yet )?(known|done|sure|avail|applic|assess|record|report|document|determin"
    r"|evalua|stated|specif|collect|test|measur|adjudic)\w*|(do not|don'?t) know|no (data|info\w*|record|follow.?up)"
    r"|unbekannt|inconnue?|desconocid[oa]|onbekend)\b|未知|不详|不明|失访"
)
_MISSING_CODE = re.compile(r"-\d+|7+|8+|9+[78]?")


def says_unknown(text: pl.Series) -> pl.Series:
    return text.str.replace_all("_", " ").str.contains(_UNKNOWN).fill_null(False)


def known_outcomes(outcome: pl.Series, named: str | None) -> pl.Series:
    """The column with null for each word or code that stands for an unknown outcome, unless it is `named` a case."""
    values, lower = _plain(outcome), outcome.str.to_lowercase()
    unknown = says_unknown(outcome)
    if values.drop_nulls().n_unique() == 2:
        # With nothing else to be, "censored" and "NR" are the other answer.
        unknown &= ~lower.is_in(["censored", "nr"]).fill_null(False)
    answered = _plain(outcome.filter(lower.str.replace(r"[.,]0+$", "").is_in(_PLAIN_YES + _PLAIN_NO)))
    wanted = None if named is None else _plain(pl.Series([named.strip()])).item()
    if answered.n_unique() == 2 and wanted in (None, "0", "1"):
        # Where the question is answered with yes and no, any other word is neither.
        unknown |= ~values.str.contains(r"^-?\d+$")
    unknown |= values.is_in(_missing_codes(values.filter(~unknown).drop_nulls().unique().to_list()))
    return outcome.set((unknown & values.ne_missing(pl.Series([wanted], dtype=pl.String))).fill_null(False), None)


def _missing_codes(values: list[str]) -> list[str]:
    """Those such as 9, 99 and -1 that stand apart from two or more real values. Beside 1 alone, -1 means no."""
    codes = sorted(filter(_MISSING_CODE.fullmatch, values), key=lambda code: -abs(int(code)))
    highest = max((int(value) for value in values if value.isdecimal() and value not in codes), default=0)
    return [code for code in codes if not 0 <= int(code) <= highest + 2][: max(len(values) - 2, 0)]


def positive_value(outcome: pl.Series, named: str | None) -> str:
    """The value that counts as a case: the named one, else the one beside a word for no, else the rarer of two."""
    counts = _plain(outcome).drop_nulls().alias("value").value_counts().sort("count", "value")
    values = counts["value"].to_list()
    if named is not None:
        if (wanted := _plain(pl.Series([named.strip()])).item()) not in values:
            raise LungcastError(f"No row has the value of --positive in {outcome.name}. Check the spelling.")
        if len(values) == 1:
            raise LungcastError(f"Every row with a known {outcome.name} is a case. Add patients without the outcome.")
        return wanted
    if len(values) != 2:
        rarest = f", the rarest in {counts['count'][0]} rows" if values else ""
        raise LungcastError(
            f"{outcome.name} must have two values, but has {len(values)} known ones{rarest}. Correct the column, or "
            "name the one that counts as a case with --positive."
        )
    return next(value for value in values if value != "0")


def as_written(outcome: pl.Series, positive: str) -> str:
    return outcome.filter(_plain(outcome) == positive)[0]


def labels(outcome: pl.Series, in_training: pl.Series, positive: str) -> pl.Series:
    values = _plain(outcome)
    if not values.is_in(_plain(in_training).drop_nulls().unique().implode()).all():
        raise LungcastError(f"The external table has other values of {outcome.name}. Code it as the main table does.")
    return (values == positive).cast(pl.Int64)


def _plain(outcome: pl.Series) -> pl.Series:
    text = outcome.str.to_lowercase().str.replace(r"^(-?\d+)[.,]0+$", "${1}")
    return text.replace(dict.fromkeys(_YES, "1") | dict.fromkeys(_NO, "0"))
