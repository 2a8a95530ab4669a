"""Named sets of diagnosis and procedure codes."""

import tomllib
from pathlib import Path

import polars as pl

CODE_SYSTEMS = ("icd9", "icd10", "snomed")
CODE_SETS: dict[str, dict[str, list[str]]] = tomllib.loads(
    Path(__file__).with_name("codes.toml").read_text(encoding="utf-8")
)


def has_code(*sets: str) -> pl.Expr:
    """Whether a row of `events` carries a code of these sets. The system must match: V and E codes occur in both."""
    code = pl.col("text").str.replace_all(".", "", literal=True)
    return pl.any_horizontal(
        (pl.col("unit") == system) & code.str.contains(_pattern(codes))
        for name in sets
        for system, codes in CODE_SETS[name].items()
    ).fill_null(False)


def _pattern(codes: list[str]) -> str:
    return "^(?:" + "|".join(code.replace(".", "").replace("*", ".*") for code in codes) + ")$"
