"""Great Expectations suites: one generated from each table's contract, and the means to run any suite.

A table's suite runs on its *witness*: a few rows that the writing task draws from each batch as it goes to disk. They
hold every column's extremes and distinct choices, a null if the column has one, and the count of repeated keys. Each
expectation holds on the witness exactly when it holds on all rows, so the gate costs the same at any size.
"""

import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import polars as pl

from .contract import Column, Table

REPEATED_KEYS = "_repeated_keys"

_validating = threading.Lock()
_answers: dict[str, tuple[bool, bool]] = {}

Witness = dict[str, list[Any]]


@dataclass(frozen=True)
class Check:
    """An expectation, as Great Expectations' name and arguments, and in words."""

    words: str
    expectation: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Verdict:
    check: Check
    success: bool
    broken: bool


def between(column: str, low: float | None, high: float | None, words: str) -> Check:
    return Check(words, "ExpectColumnValuesToBeBetween", {"column": column, "min_value": low, "max_value": high})


def table_suite(table: Table) -> list[Check]:
    checks = [check for column in table.columns for check in _column_checks(column)]
    if table.key:
        checks.append(between(REPEATED_KEYS, 0, 0, f"no two rows share {', '.join(table.key)}"))
    return checks


def _column_checks(column: Column) -> list[Check]:
    name, checks = column.name, []
    if column.required:
        checks.append(Check(f"{name} is never null", "ExpectColumnValuesToNotBeNull", {"column": name}))
    if column.low is not None or column.high is not None:
        limits = [
            f"at {side} {end:g}" for side, end in (("least", column.low), ("most", column.high)) if end is not None
        ]
        checks.append(between(name, column.low, column.high, f"{name} is {' and '.join(limits)}"))
    if column.choices:
        arguments = {"column": name, "value_set": list(column.choices)}
        checks.append(Check(f"{name} is one of its listed values", "ExpectColumnValuesToBeInSet", arguments))
    return checks


def witness(table: Table, rows: pl.DataFrame) -> Witness:
    found: Witness = {}
    for column in table.columns:
        if column.choices:
            found[column.name] = rows[column.name].unique().to_list()
        elif column.low is not None or column.high is not None:
            values = rows[column.name]
            # NaN is in no range, but Great Expectations would take it for a null and skip it.
            top: Any = values.nan_max() if column.kind == "float" else values.max()
            found[column.name] = [values.min(), top if top == top else float("-inf")]
            found[column.name] += [None] * values.has_nulls()
        elif column.required:
            found[column.name] = [None if rows[column.name].has_nulls() else True]
    if table.key:
        keys = rows.select(table.key)
        # Rows whose hashes all differ are distinct, which is quicker to find out.
        distinct = keys.hash_rows().n_unique() == rows.height
        found[REPEATED_KEYS] = [0 if distinct else rows.height - keys.n_unique()]
    return found


def check_table(table: Table, witnesses: Sequence[Witness], repeats: int = 0) -> list[Verdict]:
    """`repeats` counts the keys that are repeated between files, which no witness can know."""
    merged = {name: list(dict.fromkeys(v for part in witnesses for v in part[name])) for name in witnesses[0]}
    if repeats:
        merged[REPEATED_KEYS].append(repeats)
    height = max(map(len, merged.values()))
    padded = {name: values + values[:1] * (height - len(values)) for name, values in merged.items()}
    return run_suite(table_suite(table), padded)


def prepare_gates() -> None:
    """Let Great Expectations load while the caller waits for something else."""

    def load() -> None:
        with _validating:
            _batch_source()

    threading.Thread(target=load).start()


def run_suite(checks: Sequence[Check], columns: dict[str, list[Any]]) -> list[Verdict]:
    """Validate the columns. A check that cannot run is broken, and does not take the others with it."""
    questions = [_question(check, columns) for check in checks]
    # Great Expectations keeps the frame under test in its one context, where two threads would swap theirs.
    with _validating:
        if new := {asked: check for asked, check in zip(questions, checks, strict=True) if asked not in _answers}:
            _answers.update(zip(new, _validate(list(new.values()), columns), strict=True))
    return [Verdict(check, *_answers[asked]) for asked, check in zip(questions, checks, strict=True)]


def _question(check: Check, columns: dict[str, list[Any]]) -> str:
    """All that a verdict depends on. An expectation takes 3 ms, and many are the same for another column or site."""
    values = columns.get(check.arguments["column"])
    return repr((check.expectation, check.arguments | {"column": values and list(dict.fromkeys(values))}))


def _validate(checks: Sequence[Check], columns: dict[str, list[Any]]) -> list[tuple[bool, bool]]:
    """Whether each check succeeded, and whether it is broken."""
    source = _batch_source()
    import great_expectations as gx
    import pandas as pd

    expectations = [
        getattr(gx.expectations, check.expectation)(**check.arguments, meta={"index": index})
        for index, check in enumerate(checks)
    ]
    batch = source.get_batch({"dataframe": pd.DataFrame(columns)})
    results = batch.validate(gx.ExpectationSuite("gate", expectations), result_format="BOOLEAN_ONLY").results
    by_index = {result.expectation_config.meta["index"]: result for result in results}
    return [(bool(by_index[i].success), _raised(by_index[i].exception_info)) for i in range(len(checks))]


def _raised(info: dict[str, Any]) -> bool:
    # The flag is at the top when the expectation itself fails, and under a metric's name when that metric does.
    return bool(info["raised_exception"]) if "raised_exception" in info else bool(info)


@cache
def _batch_source() -> Any:
    """Great Expectations, ready for frames in memory. Importing it takes seconds, so it is left until needed."""
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    import great_expectations as gx
    from great_expectations.data_context.types.base import (
        DataContextConfig,
        InMemoryStoreBackendDefaults,
        ProgressBarsConfig,
    )

    stores = InMemoryStoreBackendDefaults(init_temp_docs_sites=False)
    config = DataContextConfig(store_backend_defaults=stores, progress_bars=ProgressBarsConfig(globally=False))
    context = gx.get_context(config, mode="ephemeral")
    asset = context.data_sources.add_pandas("lungcast").add_dataframe_asset("rows")
    return asset.add_batch_definition_whole_dataframe("all")
