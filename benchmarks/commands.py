"""The time of each of the cookbook's queries and of the other commands, on the lakes that you name.

python benchmarks/commands.py [LAKE ...]

The default is the largest lake that bench.py has left, and the demo's if there is one. A query's time is the best of
three. Commands that need models or change the lake run once, on a copy of the demo's.
"""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from plain_logs import DATA
from timing import LUNGCAST, watch

from lungcast.api import open_lake
from lungcast.jobs.demo import stay_to_show
from lungcast.jobs.lake.change import Change
from lungcast.jobs.lake.files import write_rows
from lungcast.jobs.lake.store import Lake, scan_files
from lungcast.jobs.running import running
from lungcast.pipelines.ventilation import severity
from lungcast.schemas.tables.alerts import ALERTS
from lungcast.schemas.tables.clinical import LABELS
from lungcast.schemas.tables.models import MODELS, PREDICTIONS

TASKS = ["ards", "ventilation"]
COOKBOOK = (Path(__file__).parents[1] / "docs/sql.md").read_text().partition("## Cookbook")[2]


def add_scores(lake: Lake) -> None:
    """Random scores for every label that models predict, so that queries have rows to read."""
    with running(lake, "benchmark") as run:
        snapshot, change = lake.snapshot(), Change(run)
        if snapshot.paths(PREDICTIONS.name):
            return
        names = {"model": "random", "version": 1, "mode": "retrospective", "split": "test", "run_id": run.run_id}
        same, scores, alerts = [pl.lit(value).alias(name) for name, value in names.items()], [], []
        for path in snapshot.paths(LABELS.name):
            rows = scan_files(LABELS, [path]).filter(pl.col("task").is_in(TASKS), pl.col("target") != severity.TARGET)
            rows = rows.collect()
            rows = rows.with_columns(*same, score=np.random.default_rng(0).random(rows.height), threshold=0.98)
            scores += write_rows(lake, PREDICTIONS, rows)
            alerts += write_rows(lake, ALERTS, rows.filter(pl.col("score") > 0.98, task="ventilation"))
        change.append(PREDICTIONS, scores)
        change.append(ALERTS, alerts)
        model = dict.fromkeys(MODELS.schema, "{}") | names | {"purpose": "main", "serving": True}
        change.append(MODELS, pl.DataFrame([model | {"task": task, "created_time": run.start_time} for task in TASKS]))
        change.commit()


def time_reading(lake: Path, scratch: Path) -> None:
    counts = "SELECT (SELECT count(*) FROM events), (SELECT count(*) FROM predictions)"
    print("\n{}: {:,} events, {:,} predictions".format(lake, *open_lake(lake).sql(counts).row(0)))
    os.environ["LUNGCAST_LAKE"] = str(lake)
    commands = {
        question: ["sql", query] for question, query in re.findall(r"\n([^\n]+)\n\n```sql\n(.*?)```", COOKBOOK, re.S)
    }
    commands |= {"status": ["status"], "--help": ["--help"]}
    for title, command in commands.items():
        show(title, command, scratch, 3)


def time_the_rest(demo: Path, scratch: Path) -> None:
    lake = shutil.copytree(demo, scratch / "lake")
    os.environ["LUNGCAST_LAKE"] = str(lake)
    site, stay = stay_to_show(Lake.at(lake))
    origin = "SELECT patient_id, (SELECT max(file) FROM source_files WHERE site = $1) FROM encounters WHERE site = $1"
    patient, file = open_lake(lake).sql(origin, site).row(0)
    for command in [
        *(["report"], ["explain", site, stay], ["export", "meds"], ["maintain"], ["nightly"], ["monitor"]),
        *(["score", "ards"], ["rebuild"], ["withdraw", site, file], ["release", site, file], ["forget", site, patient]),
    ]:
        show(command[0], command, scratch, 1)


def show(title: str, command: list[str], scratch: Path, runs: int) -> None:
    seconds = min(watch([*LUNGCAST, *command], scratch)[0] for _ in range(runs))
    print(f"{seconds:6.2f} s  {title[:80]}", flush=True)


if __name__ == "__main__":
    usual = [path for path in (DATA / "lake-100", Path("lake")) if path.exists()]
    for lake in [Path(name) for name in sys.argv[1:]] or usual:
        if lake.parent == DATA:
            add_scores(Lake.at(lake))
        with tempfile.TemporaryDirectory() as scratch:
            time_reading(lake.resolve(), Path(scratch))
            if Lake.at(lake).demo_folder.exists():
                time_the_rest(lake, Path(scratch))
