"""Starting and ending a run: its row in `runs`, its share of the writers' lock, and word of its problems."""

import json
import os
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from ..schemas.errors import UNEXPECTED, LungcastError, cleared, describe
from . import progress
from .lake import journal
from .lake.change import Change
from .lake.inspection import first_damage, naming_damage
from .lake.places import remove_folder
from .lake.privacy import keep_folders_private
from .lake.run import Run
from .lake.store import Lake


@contextmanager
def running(lake: Lake, command: str, *, alone: bool = False, wait: bool = True) -> Iterator[Run]:
    """Run a command on the lake, `alone` if no other may write meanwhile.

    Without `wait`, a lake that is in use raises BlockingIOError. Whatever else goes wrong leaves as a LungcastError,
    since Prefect stores the text of an exception.
    """
    with shielded(), naming_damage(lake):
        settings = lake.settings()
        journal.prepare(lake)
        with lake.lock("writers", shared=not alone, wait=wait):
            # The writer that this run waited for may have been killed inside a commit.
            with journal.committing(lake) as snapshot:
                run = Run(lake, settings, command, snapshot.versions)
            keep_folders_private(lake)
            try:
                yield run
            except Exception as error:
                run.problems.append(describe(error))
                # On a full disk the failure cannot be recorded either, and the first error is the one to show.
                with suppress(Exception):
                    _finish(run)
                raise
            _finish(run)


@contextmanager
def noting_failure(run: Run, subject: str) -> Iterator[None]:
    """Make a failure one of the run's problems, and go on."""
    try:
        yield
    except LungcastError as error:
        run.problems.append(f"{subject}: {error}")


@contextmanager
def shielded() -> Iterator[None]:
    """Turn any error into one that is free of patient data."""
    try:
        yield
    except Exception as error:
        if os.environ.get("LUNGCAST_DEBUG") or isinstance(error, BlockingIOError):
            raise
        raise cleared(error) from None


def _finish(run: Run) -> None:
    remove_folder(run.scratch)
    if any(UNEXPECTED in problem for problem in run.problems) and (damage := first_damage(run.lake)):
        run.problems.append(str(damage))
    # A step that was tried again may have met a problem twice.
    run.problems[:] = dict.fromkeys(run.problems)
    run.end_time = datetime.now(UTC)
    webhook = os.environ.get("LUNGCAST_WEBHOOK") or run.settings.load.webhook
    if run.problems and webhook:
        _post(webhook, run)
    Change(run).commit()


def _post(webhook: str, run: Run) -> None:
    # `text` is for chat services, which read <, > and & as markup.
    text = "\n".join([f"lungcast {run.command} had problems:", *run.problems])
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    body = {"text": text, "run_id": run.run_id, "command": run.command, "problems": run.problems}
    try:
        request = urllib.request.Request(webhook, json.dumps(body).encode(), {"Content-Type": "application/json"})
        urllib.request.urlopen(request, timeout=10).close()
    except (OSError, ValueError) as error:
        progress.say(f"The webhook could not be reached ({type(error).__name__}).")
