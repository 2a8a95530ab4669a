"""Staging a study's results, whether its table came from a file or from the lake."""

from collections import defaultdict

import polars as pl

from ...pipelines.study.judging import Findings
from ..lake.change import Change
from ..lake.run import Run
from ..models.registry import Release
from ..models.results import Results


def stage_findings(run: Run, change: Change, release: Release, findings: Findings) -> None:
    """A table with a partition for each version only grows. In the others, rows take the place of earlier ones."""
    results, added = Results(release, run.run_id), defaultdict(list)
    for table, rows in findings:
        if "version" in table.partitions:
            added[table.name].append(table.conform(release.stamp(rows, run.run_id)))
        else:
            results.add(table, rows, baseline_version=release.version)
    for name, table in {table.name: table for table, _ in findings if table.name in added}.items():
        change.append(table, pl.concat(added[name]))
    results.stage(change)
