"""Running a function as the ranks of one torch process group, on Spark's executors."""

import logging
import os
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar
from unittest.mock import patch

from pyspark.ml.torch import distributor

from ...schemas.errors import LungcastError
from ..lake.run import Run
from ..spark import session

Result = TypeVar("Result")


class _Distributor(distributor.TorchDistributor):
    """Each rank runs in its barrier task's own Python process, and not in two further ones that torchrun starts.

    That saves importing torch twice more for each rank. And torchrun's store, like the server that relays the ranks'
    output, would listen on every network interface.
    """

    def _run_distributed_training(self, _wrapper: Any, *arguments: Any) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        self.logger.setLevel(logging.WARNING)
        no_server = SimpleNamespace(port=-1, start=lambda **_: None, shutdown=lambda: None)
        with patch.object(distributor, "LogStreamingServer", lambda: no_server):
            return super()._run_distributed_training(lambda _parameters, function, _launch: function(), *arguments)


def check_slots(run: Run, needed: int, setting: str) -> None:
    """With too few, Spark would wait ten minutes for more before it said so."""
    context = session(run.settings.spark).sparkContext
    slots = context.defaultParallelism // int(context.getConf().get("spark.task.cpus") or 1)
    if needed > slots:
        raise LungcastError(
            f"Training needs {needed} of Spark's slots at once, and there are {slots}. In lungcast.toml, lower "
            f'`{setting}` or give [spark] more, as with master = "local[{needed}]".'
        )


def run_ranks(run: Run, ranks: int, function: Callable[[int, int], Result], shared: Path) -> Result:
    """Call `function(rank, ranks)` in every rank, and return rank 0's result. The ranks meet in the shared folder."""
    check_slots(run, ranks, "ranks")
    spark = session(run.settings.spark)
    gpus = bool(spark.conf.get("spark.task.resource.gpu.amount", None))
    meeting = shared / f"_meeting-{uuid.uuid4().hex}"
    result: Any = _Distributor(ranks, local_mode=False, use_gpu=gpus).run(partial(_as_rank, function, meeting))
    if isinstance(result, LungcastError):
        raise result
    return result


def _as_rank(function: Callable[[int, int], Result], meeting: Path) -> Result | LungcastError:
    from torch import distributed
    from torch.distributed import FileStore  # pyright: ignore[reportPrivateImportUsage]

    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    distributed.init_process_group("gloo", store=FileStore(str(meeting), ranks), rank=rank, world_size=ranks)
    try:
        return function(rank, ranks)
    except LungcastError as error:
        return error
    finally:
        distributed.destroy_process_group()
