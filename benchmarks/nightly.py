"""What a night costs beside the full load: one that adds 1%, and one that brings nothing.

python benchmarks/nightly.py [--million-events 50] [--corrections 25]

The last 1% of a simulated hospital's rows, by recorded time, is kept back for the night. It holds new stays, more of
the open ones and their discharges. Corrections to old stays, chosen at random, are added.
"""

import argparse
import tempfile
import time
from pathlib import Path

import polars as pl
from timing import lungcast

from lungcast.flows import loading
from lungcast.flows.engine import launch
from lungcast.jobs.lake.store import Lake
from lungcast.jobs.load.registration import describe_site, register
from lungcast.jobs.simulate import simulate
from lungcast.schemas.tables.clinical import EVENTS

EVENTS_PER_ENCOUNTER = 325


def keep_back_a_night(site: Path, night: Path, corrections: int) -> None:
    """Move the rows recorded after a cut from the site's folder into the night's."""
    events, recorded = sorted(site.glob("events*")), pl.coalesce("recorded_time", "time")
    times = pl.scan_csv(events[:3], infer_schema=False).select(recorded.drop_nulls().sort()).collect().to_series()
    cut, late = pl.lit(times[int(0.99 * len(times))]), []
    for path in events:
        rows = pl.read_csv(path, infer_schema=False)
        tonight = (recorded > cut).fill_null(False)
        if rows.select(tonight.any()).item():
            late.append(rows.filter(tonight))
            rows.filter(~tonight).write_csv(path)
    old = pl.scan_csv(events, infer_schema=False).filter(type="potassium", status="final").collect()
    late.append(
        old.sample(corrections, seed=0).with_columns(value=pl.lit("4.4"), status=pl.lit("corrected"), recorded_time=cut)
    )
    night.mkdir()
    pl.concat(late).write_csv(night / "events-night.csv")

    encounters = pl.read_csv(site / "encounters*", infer_schema=False)
    encounters.filter((pl.col("discharge_time") > cut).fill_null(True)).write_csv(night / "encounters-night.csv")
    for path in site.glob("encounters*"):
        path.unlink()
    ended = pl.col("discharge_time") <= cut
    so_far = [
        pl.when(ended).then(name)
        for name in ("discharge_time", "died", "icu_discharge_time", "recorded_time")
        if name in encounters
    ]
    encounters.filter(pl.col("admit_time") <= cut).with_columns(so_far).write_csv(site / "encounters.csv")


def timed_night(lake: Lake, name: str, folder: Path) -> float:
    register(lake, name, describe_site(lake, name, folder))
    start = time.perf_counter()
    problems = launch(loading.nightly, str(lake.root))
    assert not problems, problems
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--million-events", type=float, default=50)
    parser.add_argument("--corrections", type=int, default=25)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        (small,) = simulate(root / "small", 50, 1, seed=0).values()
        (site,) = simulate(root / "big", int(options.million_events * 1e6 / EVENTS_PER_ENCOUNTER), 1, seed=0).values()
        keep_back_a_night(site, root / "night", options.corrections)
        timed_night(Lake.at(root / "warm-up"), "small", small)

        lake = Lake.at(root / "lake")
        full = timed_night(lake, "big", site)
        before = lake.snapshot().files(EVENTS)
        (root / "night").rename(site / "night")
        night = timed_night(lake, "big", site)
        after = lake.snapshot().files(EVENTS)

        idle = lungcast(lake.root, "nightly")

    rewritten = after.join(before, on="path", how="anti").height
    print(f"Full load: {before['rows'].sum():,} events in {full:.1f} s, start-up aside")
    print(
        f"A night:   {after['rows'].sum() - before['rows'].sum():,} events in {night:.1f} s, {night / full:.1%} of that"
    )
    print(f"           {rewritten} of {after.height} shards rewritten")
    print(f"Nothing new: {idle:.1f} s, the whole command")


if __name__ == "__main__":
    main()
