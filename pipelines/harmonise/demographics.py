"""Age, sex and outcome, as feeds spell them."""

import re

import polars as pl

from .numbers import read_numbers

_OLDEST = 125
# The law hides ages over 89. Feeds write 300 or 999 for them, or move the birth back by centuries.
_MASKS, _MASKED = (150, 999), 90
# A birth in or before this year that would make a centenarian is a placeholder.
_PLACEHOLDER_YEAR = 1900
_OR_OLDER = r"(?:\+|plus|(?:or|and|&) (?:older|over|above|more|up))"
_PER_YEAR = {
    rf"(?:y|yo|y/o|y\.o\.|yrs?\.?|years?(?: old)?)?\s*{_OR_OLDER}?": 1.0,
    r"(?:mos?|months?)(?: old)?": 12.0,
    r"(?:w|wks?|weeks?)(?: old)?": 365.25 / 7,
    r"(?:d|days?)(?: old)?": 365.25,
}

# Each pattern is matched against the whole text, in lower case and with single spaces for its punctuation.
# The first that fits counts. The lists are model-labelled.
UNKNOWN = "unknown"
_NOT_SAID = (
    r"|u|un|unk|unknown.*|none|missing|no information|nos|asku|undisclosed|unspecified|undetermined|unavailable"
    r"|other unknown|declined?.*|refused|prefers? not.*|choose not.*|not (known|recorded|stated|specified|available)"
    r"|not (reported|documented|disclosed|given|applicable)"
)
_SEXES = {
    UNKNOWN: _NOT_SAID,
    "female": r"f|fem|female|woman|girl|w|weiblich|femme|f[eé]minin[eo]?|femenino|mujer|vrouw",
    "male": r"m|male|man|boy|m[aä]nnlich|homme|masculin[eo]?|hombre",
    "other": r"o|x|other|non ?binary|intersex|indeterminate|ambiguous|divers",
}
_DEATH = r"died|dead|death|deceased|expired|exitus"
_LEFT = (
    r"alive|living|surviv(ed|or|al)|recovered|home|routine|(left )?ama|left against|against (medical )?advice"
    r"|discharged?|transfer(red)?|hospice|rehab(ilitation)?|snf|skilled nursing|nursing (home|facility)"
    r"|long term (acute )?care"
)
_OUTCOMES = {
    UNKNOWN: rf"{_NOT_SAID}|other|pending|ongoing|censored|lost to follow ?up|not (yet )?discharged"
    r"|still .*|(currently )?(admitted|inpatient|in hospital|in house|hospitali[sz]ed)",
    "alive": rf"0( 0+)?|false|f|no|n|(no|not|did not) (in hospital )?(die|{_DEATH})|({_DEATH}) (after|post) discharge"
    rf"|({_LEFT})\b(?!.*\b({_DEATH}|morgue|mortuary|unknown|pending)\b).*",
    "dead": rf"1( 0+)?|true|t|yes|y|exp|passed away|(non|not|did not) ?surviv\w+|not alive"
    rf"|((patient|discharged?|in hospital|hospital|icu) )?({_DEATH})( (?!.*(\b(or|no|not)\b|unknown|home)).*)?",
}


def read_ages(given: pl.Series, decimal: str | None) -> pl.Series:
    """Ages in years, or null where one is not understood."""
    read = read_numbers(given, decimal).with_columns(given=given)
    suffix, strictly = pl.col("suffix").fill_null(""), r"(?i)^(?:[<>][^=]|over|under|above|below|\w+ than)"
    step = pl.when(pl.col("given").str.contains(strictly)).then(pl.when(pl.col("bound") == ">").then(1).otherwise(-1))
    per_year = pl.coalesce(pl.when(suffix.str.contains(f"(?i)^{unit}$")).then(n) for unit, n in _PER_YEAR.items())
    years = (pl.col("number") + step.fill_null(0)) / per_year
    top_coded = (years == _MASKED - 1) & (suffix.str.contains(f"(?i){_OR_OLDER}$") | (pl.col("bound") == ">"))
    return read.select(_unmasked(pl.when(top_coded).then(_MASKED).otherwise(years))).to_series()


def age_at(moment: pl.Expr, born: pl.Expr) -> pl.Expr:
    """The age in whole years, or 90 where the birth is a mask."""
    years = moment.dt.year() - born.dt.year() - (moment.dt.strftime("%m%d") < born.dt.strftime("%m%d"))
    placeholder = (born.dt.year() <= _PLACEHOLDER_YEAR) & years.is_between(100, _MASKS[0])
    return _unmasked(pl.when(placeholder).then(_MASKED).otherwise(years))


def _unmasked(years: pl.Expr) -> pl.Expr:
    """The age, or 90 for a mask, or null for what is neither."""
    return pl.when(years.is_between(0, _OLDEST)).then(years).when(years.is_between(*_MASKS)).then(_MASKED)


def read_sexes(given: pl.Series) -> pl.Series:
    """`female`, `male`, `other` or UNKNOWN, or null where the text is not understood."""
    return _meanings(given, _SEXES)


def read_outcomes(given: pl.Series) -> pl.Series:
    """`dead`, `alive` or UNKNOWN, or null where the text is not understood."""
    return _meanings(given, _OUTCOMES)


def says_nothing(given: pl.Series) -> pl.Series:
    """Whether the text only says that the value is not known."""
    return _meanings(given, {UNKNOWN: _NOT_SAID}).is_not_null()


def _meanings(given: pl.Series, patterns: dict[str, str]) -> pl.Series:
    meanings = {text: _meaning(text, patterns) for text in given.drop_nulls().unique()}
    return given.replace_strict(meanings, default=None, return_dtype=pl.String)


def _meaning(text: str, patterns: dict[str, str]) -> str | None:
    # A sign is no punctuation: -1 is not 1.
    words = text if re.fullmatch(r"-[\d.]+", text) else re.sub(r"[\W_]+", " ", text.lower()).strip()
    return next((meaning for meaning, pattern in patterns.items() if re.fullmatch(pattern, words)), None)
