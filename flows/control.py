"""Flows of change control. Each returns its problems."""

from ..jobs.control import commands
from ..jobs.control.watching import watch
from ..jobs.lake.store import Lake
from ..jobs.load.rebuild import refresh
from ..jobs.models.scoring import score_changes
from ..jobs.running import running
from . import engine


@engine.flow
def monitor(lake: str, again: bool = False) -> list[str]:
    with running(Lake.at(lake), "monitor") as run:
        engine.task(refresh)(run)
        engine.task(score_changes)(run)
        engine.task(watch)(run, again)
    return run.problems


@engine.flow
def promote(lake: str, task: str, site: str, version: int | None = None, reason: str | None = None) -> list[str]:
    with running(Lake.at(lake), f"promote {task}") as run:
        engine.task(commands.promote, repeatable=False)(run, task, site, version, reason)
    return run.problems


@engine.flow
def rollback(lake: str, task: str, site: str, reason: str | None = None) -> list[str]:
    with running(Lake.at(lake), f"rollback {task}") as run:
        engine.task(commands.roll_back, repeatable=False)(run, task, site, reason)
    return run.problems


@engine.flow
def tuning_curve(lake: str, task: str, site: str) -> list[str]:
    with running(Lake.at(lake), f"tuning-curve {task}") as run:
        engine.task(refresh)(run)
        engine.task(commands.draw_curve)(run, task, site)
    return run.problems
