"""Replay two years at a simulated hospital through the jobs of change control, with a shift after the first.

Run `python benchmarks/control_replay.py FOLDER`. The files are loaded once, and the clock then moves 15 days at a time.
In the twentieth month the model is trained again at the hospital where nothing has shifted. It resumes if interrupted.
"""

import sys
from datetime import UTC, datetime, time, timedelta
from pathlib import Path

import polars as pl
from control_lakes import SHIFT, simulated_lake, train

from lungcast.jobs.control.watching import review
from lungcast.jobs.lake.store import Lake
from lungcast.jobs.models.registry import serving_version
from lungcast.jobs.running import running
from lungcast.pipelines.simulate.scenario import DAYS, START
from lungcast.schemas.tables.monitoring import MONITORING

TASK, STEP, RETRAINED = "ventilation", 15, 570
FIRST, SHIFTED = (datetime.combine(day, time(), UTC) for day in (START, SHIFT.start))


def history(lake: Lake) -> pl.DataFrame:
    return lake.snapshot().read(MONITORING).filter(site="away").sort("number")


def replay(lake: Lake) -> None:
    done = history(lake)["time"].to_list()[-1:]
    for day in range(STEP + 1, DAYS, STEP):
        if done and FIRST + timedelta(days=day) < done[0]:
            continue
        if day > RETRAINED and serving_version(lake.snapshot(), TASK) == 1:
            train(lake, TASK, "home", "away")
        with running(lake, "replay") as run:
            review(run, TASK, "away", FIRST + timedelta(days=day))


def main(folder: Path) -> None:
    lake = simulated_lake(folder)
    replay(lake)
    rows = history(lake).with_columns(day=(pl.col("time") - SHIFTED).dt.total_days())
    shown = ["day", "step", "decision", "judged_version", "events", "auroc", "low", "high", "baseline_auroc"]
    with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=250, fmt_str_lengths=70, float_precision=3):
        print(rows.select(*shown, "gain_low", "gain_high", "abstention", "drift", "note"))
    before, after = rows.filter(pl.col("day") <= 0), rows.filter(pl.col("day") > 0)
    print(f"Shift of size {SHIFT.size:g}. Before it:", before.group_by("step", "decision").len().sort("step").rows())
    level = before.filter(step="check")["auroc"][-1]
    repaired = after.filter(pl.col("decision").eq("promoted").cum_max(), step="check")
    for name, found in {
        "Drift found": after.filter(decision="drifted"),
        "Check failed": after.filter(step="check", decision="failed"),
        "Candidate promoted": after.filter(decision="promoted"),
        f"AUROC back at {level:.3f}": repaired.filter(pl.col("auroc") >= level),
        "Check passed again": repaired.filter(decision="passed"),
        "Candidate refused": after.filter(decision="refused"),
    }.items():
        print(f"{name}: " + (f"{found['day'][0]} days after the shift" if found.height else "never"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
