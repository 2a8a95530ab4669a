"""Time `lungcast report` and `lungcast explain` on the demo's lake, and on a copy grown to many sites.

python benchmarks/report_speed.py DEMO_LAKE FOLDER [--million-events 100]
"""

import argparse
import shutil
from datetime import timedelta
from pathlib import Path

import polars as pl
from timing import LUNGCAST, watch

from lungcast.jobs.demo import stay_to_show
from lungcast.jobs.lake.change import Change
from lungcast.jobs.lake.store import Lake
from lungcast.jobs.running import running
from lungcast.schemas.tables import TABLES

# Of the tables with rows for each site, those that the report reads.
COPIED = ["sites", "encounters", "events", "rejected_events", "source_files", "encounter_files", "data_quality"]
SITES_AT_ONCE, WEEKS = 10, 52


def grow(lake: Lake, events: float) -> None:
    """Copies of the largest site, each with a year of weekly decisions and its own metrics."""
    snapshot = lake.snapshot()
    own = {name: snapshot.read(TABLES[name]).filter(site="alder") for name in [*COPIED, "top_inputs", "monitoring"]}
    weeks = pl.DataFrame({"week": range(WEEKS)})
    own["monitoring"] = own["monitoring"].unique("task").join(weeks, how="cross")
    own["monitoring"] = own["monitoring"].with_columns(
        number=pl.col("week") + 1, time=pl.col("time") - pl.col("week").reverse() * timedelta(weeks=1)
    )
    metrics = snapshot.read(TABLES["metrics"]).filter(subgroup="all", split="test")
    names = [f"copy{number}" for number in range(int(events / own["events"].height))]
    with running(lake, "grow") as run:
        for first in range(0, len(names), SITES_AT_ONCE):
            change, batch = Change(run), names[first : first + SITES_AT_ONCE]
            for table, rows in own.items():
                change.append(TABLES[table], pl.concat(rows.with_columns(site=pl.lit(name)) for name in batch))
            subgroups = (metrics.with_columns(subgroup=pl.lit(f"hospital={name}")) for name in batch)
            change.append(TABLES["metrics"], pl.concat(subgroups))
            change.commit()


def show(lake: Lake, stay: tuple[str, str]) -> None:
    events, sites = (lake.snapshot().files(TABLES[name])["rows"].sum() for name in ("events", "sites"))
    report, explain = (watch([*LUNGCAST, *words, "--lake", lake.root])[0] for words in (["report"], ["explain", *stay]))
    print(f"{events:,} events at {sites} sites: report {report:.1f} s, explain {explain:.1f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("demo_lake", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--million-events", type=float, default=100)
    options = parser.parse_args()
    copy = Lake.at(shutil.copytree(options.demo_lake, options.folder))
    shown = stay_to_show(copy)
    show(copy, shown)
    grow(copy, options.million_events * 1e6)
    show(copy, shown)
