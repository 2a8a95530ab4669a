"""The flow that runs the study on a researcher's table."""

from typing import Any

from ..jobs.lake.store import Lake
from ..jobs.running import running
from ..jobs.study.table import study_table
from ..pipelines.study.table import TableRequest
from .engine import flow, task


@flow
def study(lake: str, request: dict[str, Any]) -> list[str]:
    """`request` holds the fields of a TableRequest."""
    with running(Lake.at(lake), "study") as run:
        task(study_table)(run, TableRequest(**request))
    return run.problems
