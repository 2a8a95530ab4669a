"""Which files a mapping's patterns name.

A pattern of the user's own means what it says, since a file may have been left out on purpose. One with a wildcard
also looks past a date in front. A built-in format's pattern stands for a table, under any name that exports give it.
"""

import re
import tomllib
from collections.abc import Iterator, Sequence
from enum import IntEnum
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from pathlib import Path

ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
DELIMITED = (".csv", ".tsv", ".psv", ".txt", ".tab", ".dat")
JSON_LINES = (".jsonl", ".ndjson", ".json")
PARQUET = (".parquet", ".pq")
TRUTH_FILE = "truth.parquet"

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_NUMBERS = rf"\d(?:[-_. :+]*\d|t\d|[-_. ]?{_MONTH}[-_. ]?\d)*z?"
_DATE_IN_FRONT = re.compile(rf"^{_NUMBERS}[-_. ]+")
_NUMBERS_BEHIND = re.compile(rf"[-_. ]*(?:part[-_]?|\()?{_NUMBERS}\)?$")
_SET_ASIDE = re.compile(
    r"(?<![a-z])(old|backups?|bak|copy|test|sample|example|template|draft|te?mp|deleted|rejected|ignored?)(?![a-z])"
)


class Fit(IntEnum):
    """How a path fits a pattern, best first. A file is read by the sources that fit it best."""

    EXACT = 0
    DATED = 1
    """But for a date, a number or its compression."""
    PREFIXED = 2
    """But for words in front, as in north_events.csv. From here on it may be another table, such as adverse_events."""
    ENCLOSED = 3
    """The folder, archive or workbook that it is in has the name."""


def fit(patterns: Sequence[str], path: str) -> Fit | None:
    return _fit(tuple(patterns), path.lower())


def uncompressed(name: str) -> str:
    return name.rpartition(".")[0] if name.lower().endswith(COMPRESSED) else name


def is_sheet(path: str) -> bool:
    return path.lower().rpartition("/")[0].endswith(WORKBOOKS)


@lru_cache(4096)
def _fit(patterns: tuple[str, ...], path: str) -> Fit | None:
    for how, other, built_in_only in _other_names(path):
        for pattern in patterns:
            exact_only = how == Fit.DATED and not re.search(r"[*?\[]", pattern)
            if exact_only or (built_in_only and pattern not in _built_in()):
                continue
            if fnmatchcase(other if "/" in pattern else other.rpartition("/")[2], pattern.lower()):
                return how
    return None


@lru_cache(64)
def _other_names(path: str) -> list[tuple[Fit, str, bool]]:
    """The paths that this one may stand for, best first, and whether each is only for built-in patterns."""
    *folders, name = path.split("/")
    names = [(Fit.EXACT, path, False), (Fit.DATED, "/".join([*folders, _DATE_IN_FRONT.sub("", name)]), False)]
    stem, dot, suffix = (f"{name}.csv" if is_sheet(path) else uncompressed(name)).rpartition(".")
    if dot + suffix not in (*DELIMITED, *JSON_LINES, *PARQUET):
        return names
    names += [(how, "/".join([*folders, f"{table}.{suffix}"]), True) for how, table in _tables(stem)]
    for depth in reversed(range(len(folders))):
        if _SET_ASIDE.search("/".join([*folders[depth + 1 :], stem])):
            break
        if folders[depth].endswith(ARCHIVES + WORKBOOKS):
            names.append((Fit.ENCLOSED, "/".join(folders[: depth + 1]), False))
        own = re.sub(r"(\.[a-z]\w*)+$", "", folders[depth])
        names += [(Fit.ENCLOSED, f"{table}.{suffix}", True) for _, table in _tables(own) if not _SET_ASIDE.search(own)]
    return names


def _tables(stem: str) -> Iterator[tuple[Fit, str]]:
    """The tables that a name may be of. Words behind are never dropped: emar_detail is no emar."""
    plain = _NUMBERS_BEHIND.sub("", _DATE_IN_FRONT.sub("", stem))
    yield from ((Fit.DATED, table) for table in (stem, plain))
    if not _SET_ASIDE.search(plain):
        yield from ((Fit.PREFIXED, plain[gap.end() :]) for gap in re.finditer(r"[-_. ]+", plain))


@cache
def _built_in() -> frozenset[str]:
    layouts = [tomllib.loads(path.read_text("utf-8")) for path in (Path(__file__).parent / "layouts").glob("*.toml")]
    sources = [source for layout in layouts for part in layout.values() if isinstance(part, list) for source in part]
    named = [source["files"] for source in sources if isinstance(source, dict) and "files" in source]
    return frozenset(pattern for files in named for pattern in ([files] if isinstance(files, str) else files))
