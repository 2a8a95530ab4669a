"""Numbers as laboratories and spreadsheets write them: 7,4 and 1,234.5 and <0.01 and 40%."""

import re

import polars as pl

NOT_A_NUMBER = "value is not a number"
AMBIGUOUS = "separator in the value is ambiguous: set `decimal` in the mapping"

_BOUNDS = {"<": "<", "<=": "<", "≤": "<", "less than": "<", "below": "<", "under": "<"} | dict.fromkeys(
    [">", ">=", "≥", "greater than", "more than", "above", "over"], ">"
)
_WRITTEN = re.compile(
    rf"(?P<bound>{'|'.join(sorted(_BOUNDS, key=len, reverse=True))})?\s*=?\s*"
    r"(?P<digits>[-+]?(?:\d{1,3}(?:[\s'\u2019]\d{3})+(?![\d*^])|\d*)(?:[.,]\d+)*\.?)(?P<exponent>e[-+]?\d+)?"
    r"\s*(?P<suffix>(?:[^\d\s.,].*)|10[*^].*)?",
    re.IGNORECASE,
)
_SCHEMA = {"written": pl.String, "number": pl.Float64, "bound": pl.String, "suffix": pl.String, "fault": pl.String}


def read_numbers(values: pl.Series, decimal: str | None = None) -> pl.DataFrame:
    """Each value's `number`, its `bound` if it is censored, the `suffix` after it, or the `fault` in it."""
    plain = (
        values.cast(pl.String).cast(pl.Float64) if values.dtype == pl.Float32 else values.cast(pl.Float64, strict=False)
    )
    read = pl.DataFrame({"number": plain}).select(
        pl.when(pl.col("number").is_finite()).then("number"),
        **{name: pl.lit(None, pl.String) for name in ("bound", "suffix", "fault")},
    )
    odd = read["number"].is_null() & values.is_not_null()
    if not odd.any() and decimal != ",":
        return read
    if values.dtype != pl.String:
        return read.with_columns(fault=pl.when(odd).then(pl.lit(NOT_A_NUMBER)))
    decimal = decimal or _decimal_mark(values, values.filter(odd))
    if decimal == ",":
        odd = odd | values.str.contains(".", literal=True).fill_null(False)
    written = values.filter(odd)
    table = pl.DataFrame([(text, *_read(text, decimal)) for text in written.unique()], _SCHEMA, orient="row")
    found = written.to_frame("written").join(table, on="written", how="left", maintain_order="left")
    return pl.DataFrame(column.scatter(odd.arg_true(), found[column.name]) for column in read.clone())


def _decimal_mark(values: pl.Series, odd: pl.Series) -> str | None:
    """The decimal mark that the column shows, by numbers in which it cannot be a thousands separator."""

    def shown(mark: str, other: str, among: pl.Series) -> bool:
        forms = [rf"\d*[{mark}](?:\d{{1,2}}|\d{{4,}})", rf"0[{mark}]\d+", rf"(?:\d+[{other}])+\d+[{mark}]\d+"]
        return among.str.contains(rf"^\D*(?:{'|'.join(forms)})(?:[^\d.,].*)?$").any()

    if not odd.str.contains(",", literal=True).any():
        return None
    comma, point = shown(",", ".", odd), shown(".", ",", values)
    return None if comma == point else "," if comma else "."


def _read(text: str, decimal: str | None) -> tuple[float | None, str | None, str | None, str | None]:
    found = _WRITTEN.fullmatch(text.replace("\N{MINUS SIGN}", "-").strip("\"'"))
    if found is None:
        return None, None, None, NOT_A_NUMBER
    digits = re.sub(r"[\s'\u2019]", "", found["digits"])
    if decimal is None and re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", digits):
        return None, None, None, AMBIGUOUS
    point, thousands = (",", ".") if decimal == "," else (".", ",")
    for group, mark in ((thousands, point), (point, thousands)):
        grouped = re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+(?:[{mark}]\d+)?", digits)
        if (grouped or re.fullmatch(rf"[-+]?(?:\d+[{mark}]?\d*|[{mark}]\d+)", digits)) and len(digits) < 40:
            number = float(digits.replace(group, "").replace(mark, ".") + (found["exponent"] or ""))
            return number, _BOUNDS.get((found["bound"] or "").lower()), found["suffix"], None
    return None, None, None, NOT_A_NUMBER
