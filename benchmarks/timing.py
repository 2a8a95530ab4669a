"""Running a command, and timing it with the peak memory of its whole process tree."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

LUNGCAST = [sys.executable, "-m", "lungcast.cli"]


@dataclass(frozen=True)
class Timing:
    """`cold` counts from the process's start. `warm` is a second run or, after a long first, that less start-up."""

    cold: float
    warm: float
    gigabytes: float


def lungcast(lake: Path, *arguments: object) -> float:
    """Run the command where it can be seen, and return its seconds."""
    start = time.perf_counter()
    subprocess.run([*LUNGCAST, *map(str, arguments), "--lake", lake], check=True)
    return time.perf_counter() - start


def watch(command: list[object], folder: Path | None = None) -> tuple[float, float]:
    """Seconds, and the largest sum of resident gigabytes."""
    start, peak = time.time(), 0
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(list(map(str, command)), stdout=log, stderr=log, cwd=folder)
        while True:
            with suppress(psutil.Error):
                peak = max(peak, sum(one.memory_info().rss for one in [process, *process.children(recursive=True)]))
            with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                status = process.wait(0.5)
                break
        if status:
            log.seek(0)
            sys.exit(f"{command} failed:\n{log.read()[-3000:]}")
    return time.time() - start, peak / 1e9


def contest(name: str, source: Path, out: Path, *arguments: str, python: object = sys.executable) -> Timing:
    start = time.time()
    _, gigabytes = watch([python, Path(__file__).with_name("contestants.py"), name, source, out, *arguments])
    spans = json.loads(Path(f"{out}.json").read_text())
    return Timing(spans[0][1] - start, spans[-1][1] - spans[-1][0], gigabytes)
