"""From a researcher's files to a study's cohort."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import Path

import polars as pl

from ...schemas.contract import TIME
from ...schemas.errors import LungcastError
from ...schemas.settings import Settings
from ..evaluation.cohort import apply_exclusions
from ..sources.delimited import LINE
from .cohort import Cohort, hold_out_test, with_folds
from .columns import Cells, Kind
from .comparing import score_columns
from .identifiers import Column, ids_in, linked, patient_columns
from .outcome import as_written, known_outcomes, labels, positive_value
from .reading import find_column, read_table
from .subjects import subjects_of

# With fewer inputs than this, two patients can be alike in all of them by chance.
_TELLING_INPUTS = 10


@dataclass(frozen=True)
class TableRequest:
    """The arguments of `lungcast study`. They name files and columns, and no patient."""

    table: str
    outcome: str
    task: str = "study"
    group: str | None = None
    external: str | None = None
    positive: str | None = None
    ignore: Sequence[str] = ()
    keep: Sequence[str] = ()
    compare: Sequence[str] = ()
    encoding: str | None = None
    decimal: str | None = None

    def read(self, path: str) -> Cells:
        return Cells.of(read_table(Path(path), [self.outcome], self.encoding), self.decimal)


def table_cohort(request: TableRequest, settings: Settings, time: datetime) -> tuple[Cohort, pl.DataFrame]:
    """The cohort, split and in folds, and its rows of `cohort_flow`. A row's number is its `encounter_id`."""
    own = request.read(request.table)
    outcome = _column(own, request.outcome, "--outcome")
    known = known_outcomes(own.text[outcome], request.positive)
    positive = positive_value(known, request.positive)
    kept = {_column(own, name, "--keep") for name in request.keep}
    given = [found for name in request.compare if (found := find_column(own.text, name))]
    columns = [Column(own, name, outcome, time.date()) for name in own.numbers if name != outcome]
    notes = {outcome: f"the outcome, of which {as_written(known, positive)} counts as a case"}
    notes |= {_column(own, name, "--ignore"): "left out: named by --ignore" for name in request.ignore}
    naming = patient_columns(columns, {*kept, *given}, bool(request.external))
    groups = _groups(own, request.group, naming, notes)
    unfit = {one.name: one.unfit() or own.unfit(one.name) for one in columns if one.name not in notes}
    kinds = _kinds(own, unfit, notes, kept, given)

    parts = [(request.task, "train", own)]
    if request.external:
        parts.append((f"{request.task}_external", "external", other := request.read(request.external)))
        _note_absent(other, kinds, notes)
    levels = {
        name: own.values(name, kind).drop_nulls().unique().to_list()
        for name, kind in kinds.items()
        if kind == "category"
    }
    inputs = pl.concat([cells.inputs(kinds, levels) for _, _, cells in parts])
    cases = pl.concat(_cases(*part, known, positive, request.positive) for part in parts).with_row_index("place")
    cases = cases.with_columns(_twins(inputs), target=pl.lit(outcome), time=pl.lit(time, TIME))
    ids = partial(_ids_of_all, [cells for _, _, cells in parts])
    subjects = subjects_of(cases, columns, groups, naming, ids)
    cases, flow = apply_exclusions(_with_patients(cases, list(map(ids, groups)), notes), _EXCLUSIONS)

    cases = hold_out_test(cases, settings.study.test_share, settings.evaluation)
    inputs = inputs[cases["place"]]
    computed = [name for name in request.compare if not find_column(own.text, name)]
    inputs = inputs.hstack(score_columns(inputs, computed, settings.study))
    cases = with_folds(cases.drop("place", "twin", "seen"), settings.study, settings.evaluation)
    cohort = Cohort(cases, inputs, [name for name in kinds if name not in given], given + computed, computed)
    return replace(cohort, notes=notes, trusted=frozenset(kept), subjects=subjects), flow


_EXCLUSIONS = {
    "outcome unknown": pl.col("label").is_null(),
    "external patient who is also in the main table": pl.col("seen"),
}


def _column(cells: Cells, name: str, option: str) -> str:
    if (found := find_column(cells.text, name)) is None:
        raise LungcastError(f"{option} names {name}, but the table has no such column. Check the spelling.")
    return found


def _groups(cells: Cells, named: str | None, found: list[str], notes: dict[str, str]) -> list[str]:
    """The columns that name the patients, adding to `notes` what was decided."""
    groups = [_column(cells, named, "--group")] if named else found
    words = "names the patients, each of whom stays on one side of every split"
    words += "; rows that share any such column are one patient" * (len(groups) > 1)
    notes |= dict.fromkeys(groups, words + "; if that is wrong, give --group, or --keep for an input" * (not named))
    for name in found:
        if name not in groups and ids_in(cells.text[name]).drop_nulls().is_duplicated().any():
            notes[name] = "left out: it seems to name patients too, but --group decides the split"
    return groups


def _kinds(
    cells: Cells, unfit: dict[str, str | None], notes: dict[str, str], kept: set[str], scores: list[str]
) -> dict[str, Kind]:
    """The kind of each input, adding to `notes` whatever is left out or read with a loss."""
    kinds: dict[str, Kind] = {}
    for name, why in unfit.items():
        if why and name not in kept and name not in scores:
            notes[name] = f"left out: {why}; --keep overrules this"
            continue
        kinds[name] = cells.kind(name)
        if remark := cells.remark(name, kinds[name]):
            notes[name] = remark
    if unusable := [name for name in scores if kinds.get(name) != "number"]:
        raise LungcastError(f"--compare needs a column of numbers that has no other role, which {unusable[0]} is not.")
    if not set(kinds) - set(scores):
        raise LungcastError("No column is left to predict from. Dates, identifiers and free text are not inputs.")
    return kinds


def _note_absent(external: Cells, kinds: dict[str, Kind], notes: dict[str, str]) -> None:
    absent = [name for name in kinds if not find_column(external.text, name)]
    if len(absent) == len(kinds):
        raise LungcastError("The external table has none of the main table's inputs. Give them the same names.")
    notes |= dict.fromkeys(absent, "the external table lacks it, so it is imputed there")


def _cases(site: str, split: str, cells: Cells, outcome: pl.Series, positive: str, named: str | None) -> pl.DataFrame:
    own = known_outcomes(cells.text[_column(cells, outcome.name, "--outcome")], named)
    return pl.select(
        site=pl.lit(site),
        encounter_id=cells.text[LINE].cast(pl.String),
        label=labels(own, outcome, positive),
        split=pl.lit(split),
    )


def _ids_of_all(tables: list[Cells], name: str) -> pl.Series:
    return pl.concat(_ids(cells, name) for cells in tables)


def _ids(cells: Cells, name: str) -> pl.Series:
    found = find_column(cells.text, name)
    return ids_in(cells.text[found]).alias(name) if found else pl.Series(name, [None] * cells.text.height, pl.String)


def _twins(inputs: pl.DataFrame) -> pl.Series:
    """A number that rows share if they are copies, and null if the inputs are too coarse to tell."""
    rows = inputs.hash_rows().alias("twin")
    filled = sum((column.is_not_null().cast(pl.Int64) for column in inputs), pl.Series([0] * inputs.height))
    telling = (filled >= _TELLING_INPUTS) & (rows.n_unique() > inputs.height / 10)
    return rows.set(~telling, None)  # pyright: ignore[reportArgumentType]


def _with_patients(cases: pl.DataFrame, ids: list[pl.Series], notes: dict[str, str]) -> pl.DataFrame:
    """Give every row a patient, and mark as `seen` the external rows that would test what training has met."""
    external = cases["split"] == "external"
    nameless = pl.select(pl.all_horizontal(True, *(pl.lit(column).is_null() for column in ids))).to_series()
    keys = [cases.select(pl.when(nameless).then("twin")).to_series(), *ids]
    within = [cases.select(pl.format("{} {}", "split", pl.lit(key))).to_series() for key in keys]
    seen = cases["twin"].is_in(cases["twin"].filter(~external).drop_nulls().implode()).fill_null(False)
    for column in ids:
        main, other = (column.filter(side).drop_nulls().unique() for side in (~external, external))
        if main.is_in(other.implode()).sum() > min(len(main), len(other)) / 2:
            notes[column.name] += "; most ids occur in both tables, so each table is taken to number its own patients"
        else:
            seen |= column.is_in(main.implode()).fill_null(False)
    # A patient goes by the id of their first row, which no other patient's row can have.
    names = pl.coalesce(*ids[:1], pl.format("row {}", "encounter_id"))
    return cases.with_columns(seen=external & seen, patient_id=names.gather(linked(within)))
