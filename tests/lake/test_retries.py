"""What is tried again, and what is not."""

import errno
import os
import signal

import pytest
from lakes import write

from lungcast.flows import engine
from lungcast.jobs import spark
from lungcast.jobs.maintenance import maintain
from lungcast.jobs.running import running
from lungcast.schemas.errors import LungcastError

RESET, FULL = ConnectionResetError(errno.ECONNRESET, "Reset"), OSError(errno.ENOSPC, "No space left on device")


@pytest.fixture
def failing(tmp_path, monkeypatch):
    """Makes a function that fails its first few calls. Each call leaves a file, as it may be in another process."""
    for module in (spark, engine):
        monkeypatch.setattr(module, "RETRY_PAUSES", (0, 0))
    (calls := tmp_path / "calls").mkdir()

    def make(fault, times):
        def work(name):
            earlier = len(list(calls.glob(f"{name}*")))
            (calls / f"{name}{earlier}").touch()
            if name == "bad" and earlier < times:
                raise fault or os.kill(os.getpid(), signal.SIGKILL)
            return name

        return work, lambda: sorted(path.name for path in calls.iterdir())

    return make


@pytest.mark.parametrize("fault", [RESET, OSError("Input/output error (os error 5)"), None])
def test_only_the_task_that_met_a_passing_fault_or_lost_its_worker_runs_again(lake, failing, fault):
    work, calls = failing(fault, 1)
    with running(lake, "test") as run:
        assert spark.run_tasks(run, "test", work, ["bad", "good"]) == ["bad", "good"]
    assert calls() == ["bad0", "bad1", "good0"]


@pytest.mark.parametrize(
    ("fault", "words", "tries"),
    [(RESET, "Reset", 3), (None, "worker died", 3), (FULL, "disk is full", 1), (ValueError("Ann"), "Unexpected", 1)],
)
def test_a_task_is_given_up(lake, failing, fault, words, tries):
    work, calls = failing(fault, 9)
    with pytest.raises(LungcastError, match=words), running(lake, "test") as run:
        spark.run_tasks(run, "test", work, ["bad"])
    assert len(calls()) == tries


@pytest.mark.parametrize(
    ("fault", "repeatable", "outcome"), [(RESET, True, "bad"), (RESET, False, "Reset"), (FULL, True, "The disk")]
)
def test_a_step_is_tried_again_only_where_that_can_help_and_is_safe(failing, fault, repeatable, outcome):
    work, _ = failing(fault, 2)

    @engine.flow
    def trial():
        try:
            return engine.task(work, repeatable=repeatable)("bad")
        except LungcastError as error:
            return str(error)

    assert engine.launch(trial).startswith(outcome)


def test_maintenance_removes_the_tensors_of_an_interrupted_training(lake):
    with running(lake, "maintain", alone=True) as run:
        for name in ("_manifest", "0.parquet"):
            write(lake.root, f"tensors/ards/abc/{name}", "")
        maintain(run, 7)
    assert not (lake.root / "tensors").exists()
