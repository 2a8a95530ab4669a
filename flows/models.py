"""Flows that train and score a task. Each returns its problems."""

from collections.abc import Sequence

from ..jobs.lake.store import Lake
from ..jobs.load.rebuild import refresh
from ..jobs.models import scoring, tasks
from ..jobs.running import running
from . import engine

train_task = engine.task(tasks.train_task)


@engine.flow
def train(
    lake: str,
    task: str,
    train: Sequence[str] = (),
    validation: Sequence[str] = (),
    test: Sequence[str] = (),
    full: bool = False,
) -> list[str]:
    with running(Lake.at(lake), f"train {task}") as run:
        engine.task(refresh)(run)
        train_task(run, task, tasks.Request(train, validation, test, full))
    return run.problems


@engine.flow
def score(lake: str, task: str) -> list[str]:
    with running(Lake.at(lake), f"score {task}") as run:
        engine.task(refresh)(run)
        engine.task(scoring.score_task)(run, task)
    return run.problems
