"""A first look at a new site: the names and units that it uses, and what they probably mean."""

import difflib
import re

import polars as pl
import tomlkit

from ...schemas.concepts import CONCEPTS, Concept, name_key
from ...schemas.mapping import Mapping
from ..harmonise.numbers import read_numbers
from ..harmonise.vocabulary import DICTIONARY_NAMES, NO_UNIT, Vocabulary

_ENOUGH_ROWS = 10
_LAYOUT = """
# If the files are not called encounters* and events*, or their columns have other names, describe them:
#
# [[encounters]]
# files = "stays*.csv"
# columns = { encounter_id = "VisitNo", patient_id = "MRN", admit_time = "Admitted", age = "Age", sex = "Sex" }
#
# [[events]]
# files = "labs*.csv"
# columns = { encounter_id = "VisitNo", time = "Drawn", type = "Test", value = "Result", unit = "Units" }
"""


def tally(log: pl.DataFrame, mapping: Mapping) -> pl.DataFrame:
    """The number of rows and the median value of each type and unit, in some rows of the raw log."""
    rows = log.select("type", pl.col("unit").fill_null(""), read_numbers(log["value"], mapping.decimal)["number"])
    return rows.drop_nulls("type").group_by("type", "unit").agg(rows=pl.len(), median=pl.col("number").median())


def findings(tallies: list[pl.DataFrame], mapping: Mapping) -> pl.DataFrame:
    """For each type and unit, by frequency: its `concept` or a `suggestion`, and any `doubt` about the unit."""
    schema = {"type": pl.String, "unit": pl.String, "rows": pl.Int64, "median": pl.Float64}
    counts = pl.concat([pl.DataFrame(schema=schema), *tallies], how="vertical_relaxed").group_by("type", "unit")
    counts = counts.agg(pl.col("rows").sum(), pl.col("median").median()).sort(-pl.col("rows"), "type", "unit")
    vocabulary, notes = Vocabulary(mapping), []
    for name, unit, rows, median in counts.iter_rows():
        concept = vocabulary.concept(name)
        doubt = (
            _doubt(vocabulary, name, unit, median if rows >= _ENOUGH_ROWS else None) if concept in CONCEPTS else None
        )
        notes.append((concept, None if concept else suggest(name), doubt))
    return counts.hstack(
        pl.DataFrame(notes, dict.fromkeys(["concept", "suggestion", "doubt"], pl.String), orient="row")
    )


def suggest(name: str) -> str | None:
    """The concept whose name or alias is nearly this one, or is the longest run of its words."""
    close = difflib.get_close_matches(name_key(name), DICTIONARY_NAMES, n=1, cutoff=0.85)
    words = re.findall(r"[^\W_]+", name)[:12]
    runs = [name_key("".join(words[i:j])) for i in range(len(words)) for j in range(i + 1, len(words) + 1)]
    known = close or sorted((run for run in runs if len(run) > 2 and run in DICTIONARY_NAMES), key=len, reverse=True)
    return DICTIONARY_NAMES[known[0]] if known else None


def _doubt(vocabulary: Vocabulary, name: str, unit: str, median: float | None) -> str | None:
    meaning = vocabulary.meaning(name, unit or None, None)
    concept = CONCEPTS[meaning.concept or ""]
    if median is None or not concept.normal or concept.percent_above:
        return meaning.unit_fault
    if not meaning.unit_fault and _typical(concept, median * meaning.factor + meaning.offset):
        return None
    others = {other: vocabulary.meaning(name, other, None) for other in concept.units if other}
    fitting = [other for other, m in others.items() if _typical(concept, median * m.factor + m.offset)]
    likely = f"values look like {' or '.join(fitting[:2])}" if fitting else None
    return "; ".join(filter(None, [meaning.unit_fault, likely])) or "values are far from the usual range"


def _typical(concept: Concept, median: float) -> bool:
    (low, high), (lowest, highest) = concept.normal, concept.plausible
    # Markers such as troponin are measured in those who have many times the normal level.
    top = highest if highest > 100 * high else min(highest, 2.5 * high)
    return max(lowest, low - 0.6 * abs(low)) <= median <= top


def starter_mapping(found: pl.DataFrame) -> str:
    """A mapping file to edit. Guesses are written as comments, so that none takes effect unread."""

    def line(name: str, value: str, remark: str) -> str:
        return f"# {tomlkit.string(name).as_string()} = {tomlkit.string(value).as_string()}  # {remark}"

    unknown = found.filter(pl.col("concept").is_null()).group_by("type", "suggestion", maintain_order=True)
    names = [
        line(name, suggestion or "ignore", f"{rows:,} rows")
        for name, suggestion, rows in unknown.agg(pl.col("rows").sum()).iter_rows()
    ]
    unitless = found.filter(pl.col("doubt").str.starts_with(NO_UNIT)).select("type", "doubt")
    units = [line(name, "", doubt) for name, doubt in unitless.iter_rows()]
    head = ["# Check each line below, and remove its # to put it in force.", "", '# timezone = "America/New_York"']
    return "\n".join([*head, "", "[names]", *names, "", "[units]", *units, _LAYOUT])
