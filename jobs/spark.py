"""The process's one Spark session, and running functions as its tasks."""

import os
import re
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeVar

from ..schemas.errors import RETRY_PAUSES, LungcastError, TransientError, cleared
from ..schemas.settings import SparkSettings
from . import progress, workers
from .java import check_java
from .lake.run import Run, code_version

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Item = TypeVar("Item")
Result = TypeVar("Result")

# Spark runs one task per core, so libraries that also took every core would only get in each other's way.
_ONE_THREAD = ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")
_TASKS_PER_SLOT = 32
_QUICK_START = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
_EXECUTOR_WAIT_SECONDS = 600

_starting = threading.Lock()
_sessions: list["SparkSession"] = []


def session(settings: SparkSettings) -> "SparkSession":
    with _starting:
        if not _sessions:
            _sessions.append(_start(settings))
        _await_executors(_sessions[0])
        return _sessions[0]


def start_early(settings: SparkSettings) -> None:
    """Let the JVM start while other things do. If that fails, `session` will try again and say why."""

    def start() -> None:
        with suppress(Exception):
            session(settings)

    threading.Thread(target=start, daemon=True).start()


def _start(settings: SparkSettings) -> "SparkSession":
    import subprocess

    from pyspark import SparkConf, SparkContext
    from pyspark.java_gateway import launch_gateway
    from pyspark.sql import SparkSession

    check_java()
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    properties = _properties(settings)
    if properties["spark.master"].startswith("local"):
        os.environ.update(SPARK_LOCAL_IP="127.0.0.1")
    # Spark's own log quotes the values that it trips over, so it goes nowhere unless someone is debugging.
    log = None if os.environ.get("LUNGCAST_DEBUG") else subprocess.DEVNULL
    try:
        gateway = launch_gateway(SparkConf().setAll(list(properties.items())), {"stdout": log, "stderr": log})
        # The secret is added only now, since the JVM's command line is open to every user of the machine.
        conf = SparkConf(_jvm=gateway.jvm).setAll(list((properties | _secret()).items()))
        return SparkSession(SparkContext(conf=conf, gateway=gateway))
    except Exception as error:
        raise LungcastError(
            "Spark did not start. Check [spark] in lungcast.toml; LUNGCAST_DEBUG=1 shows Spark's own log."
        ) from error


def _properties(settings: SparkSettings) -> dict[str, str]:
    cores = max(2, len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 2)
    master = settings.master or os.environ.get("LUNGCAST_SPARK_MASTER") or f"local[{cores}]"
    local = master.startswith("local")
    # A local Spark gives up when a worker dies, unless its master says how often a task may fail.
    if plain := re.fullmatch(r"local(?:\[(\d+|\*)\])?", master):
        master = f"local[{plain[1] or 1},{len(RETRY_PAUSES) + 1}]"
    address = "127.0.0.1" if local else os.environ.get("LUNGCAST_ADDRESS")
    properties = {
        "spark.master": master,
        "spark.app.name": "lungcast",
        "spark.sql.session.timeZone": "UTC",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.python.daemon.module": workers.__name__,
        # Otherwise a user's own statistics.py, in the folder where the command runs, would stand in for Python's.
        "spark.executorEnv.PYTHONSAFEPATH": "1",
        # The JVMs mostly schedule Python tasks, so starting soon matters more than their peak speed.
        "spark.driver.extraJavaOptions": _QUICK_START,
        "spark.executor.extraJavaOptions": _QUICK_START,
    } | {f"spark.executorEnv.{name}": "1" for name in _ONE_THREAD}
    if address:
        properties |= {"spark.driver.host": address, "spark.driver.bindAddress": address}
    if local:
        properties |= {
            "spark.driver.memory": "3g",
            "spark.sql.shuffle.partitions": str(cores),
            # Over TCP, each task would wait 40 ms for an acknowledgement.
            "spark.python.unix.domain.socket.enabled": "true",
            "spark.python.unix.domain.socket.dir": _socket_folder().name,
        }
    return properties | settings.config


@cache
def _socket_folder() -> TemporaryDirectory[str]:
    """Closed to other users, since these sockets ask for no secret. $TMPDIR may be too long for a socket's path."""
    return TemporaryDirectory(prefix="lungcast-", dir="/tmp", ignore_cleanup_errors=True)


def _secret() -> dict[str, str]:
    if not (secret := os.environ.get("LUNGCAST_SPARK_SECRET")):
        return {}
    return {"spark.authenticate": "true", "spark.authenticate.secret": secret, "spark.network.crypto.enabled": "true"}


def _await_executors(spark: "SparkSession") -> None:
    """Without any, Spark would wait for ever and say nothing."""
    context: Any = spark.sparkContext
    deadline = time.monotonic() + _EXECUTOR_WAIT_SECONDS
    while not context.master.startswith("local") and context._jsc.sc().getExecutorIds().isEmpty():
        if time.monotonic() > deadline or context._jsc.sc().isStopped():
            raise LungcastError(
                f"{context.master} gave this run no executor. Check that its workers are up, that they can reach this "
                "machine, LUNGCAST_SPARK_SECRET, and that other runs leave cores free."
            )
        time.sleep(0.2)


def run_tasks(run: Run, title: str, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Call the function on each item, on Spark's executors, and return the results in order.

    It must be safe to call twice. Spark does so when a worker dies, and this does when a disk or the network fails.
    """
    results: dict[int, Any] = {}
    due = list(range(len(items)))
    for pause in (0, *RETRY_PAUSES):
        if not due:
            break
        time.sleep(pause)
        results.update(zip(due, _attempt(run, title, function, [items[number] for number in due]), strict=True))
        due = [number for number in due if isinstance(results[number], LungcastError)]
        if lasting := [number for number in due if not isinstance(results[number], TransientError)]:
            raise results[lasting[0]]
    if due:
        # No longer transient, so that the step around this one does not multiply the attempts.
        raise LungcastError(str(results[due[0]]))
    return list(results.values())


def _attempt(
    run: Run, title: str, function: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result | LungcastError]:
    from py4j.protocol import Py4JJavaError

    context = session(run.settings.spark).sparkContext
    tasks = min(len(items), context.defaultParallelism * _TASKS_PER_SLOT)
    done, local = context.accumulator(0), str(context.master).startswith("local")
    debugging, version = bool(os.environ.get("LUNGCAST_DEBUG")), code_version()

    def call(item: Item) -> Result | LungcastError:
        # A raised error would come back wrapped in a Java trace, with whatever values it quotes.
        try:
            if not local and code_version() != version:
                raise LungcastError(f"An executor has Lungcast {code_version()}, and this machine has {version}.")
            return function(item)
        except Exception as error:
            if debugging and not isinstance(error, LungcastError):
                raise
            return cleared(error)
        finally:
            done.add(1)
            workers.freeze_libraries()

    try:
        return watch(run, title, len(items), context.parallelize(items, tasks).map(call).collect, lambda: done.value)
    except Py4JJavaError as error:
        if debugging or not re.search("worker exited unexpectedly|ExecutorLostFailure", str(error)):
            raise
        raise LungcastError(
            f"A Spark worker died each time that it tried `{title}`. It may have run out of memory: give it more, "
            "or run fewer tasks at once. Nothing was lost."
        ) from None


def on_executor(run: Run, title: str, work: Callable[[], Result]) -> Result:
    """Do one piece of work that reads patients' rows. It must return only totals, files and `Held` rows."""
    return run_tasks(run, title, lambda call: call(), [work])[0]


def watch(run: Run, title: str, total: int, work: Callable[[], Result], done: Callable[[], int]) -> Result:
    """Do work on Spark behind a progress bar. Ctrl-C stops it, rather than waiting for it."""
    with progress.step(title, total) as report, ThreadPoolExecutor(1) as pool:
        job = pool.submit(work)
        try:
            while wait([job], timeout=0.2).not_done:
                report(done())
        except BaseException:
            session(run.settings.spark).sparkContext.cancelAllJobs()
            raise
        return job.result()
