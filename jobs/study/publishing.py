"""Putting a study's models and results into the lake, whether its table came from a file or from the lake."""

from collections import defaultdict
from typing import Any

import polars as pl

from ...pipelines.study.judging import Results
from ...schemas.tables.evaluation import COMPARISONS
from ..lake.change import Change
from ..lake.run import Run
from ..models.registry import Release, put_results


def add_results(run: Run, change: Change, release: Release, results: Results) -> None:
    found: dict[str, list[pl.DataFrame]] = defaultdict(list)
    for table, rows in results:
        more: dict[str, Any] = {"baseline_version": release.version} if table is COMPARISONS else {}
        found[table.name].append(table.conform(release.stamp(rows, run.run_id, **more)))
    for table in {table.name: table for table, _ in results}.values():
        if "version" in table.partitions:
            change.append(table, pl.concat(found[table.name]))
        else:
            put_results(change, release, table, pl.concat(found[table.name]))
