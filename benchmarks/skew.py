"""Even hospitals, beside one hospital ten times the size of the others, beside a 400-day stay charted each minute.

python benchmarks/skew.py [--encounters 13000]

Each night has about as many events, so skew that stalled a run would show as a longer time or more memory.
"""

import argparse
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
from plain_logs import stays
from timing import LUNGCAST, watch

from lungcast.jobs.lake.store import Lake
from lungcast.jobs.load.registration import describe_site, register
from lungcast.schemas.tables.clinical import EVENTS

VITALS = {"heart_rate": "/min", "resp_rate": "/min", "spo2": "%", "sbp": "mm[Hg]", "dbp": "mm[Hg]", "map": "mm[Hg]"}
Log = tuple[pl.DataFrame, pl.DataFrame]


def divided(log: Log, shares: list[int]) -> list[Log]:
    encounters, events = log
    owners = pl.Series([number for number, share in enumerate(shares) for _ in range(share)])
    owner = pl.lit(owners).gather(pl.col("patient_id").hash() % len(owners))
    return [(own, events.join(own, on="encounter_id", how="semi")) for _, own in encounters.group_by(owner)]


def long_stay() -> Log:
    start, stay = (
        datetime(2023, 1, 1, tzinfo=UTC),
        {"encounter_id": "long", "patient_id": "long", "age": 60, "sex": "F"},
    )
    minutes = pl.datetime_range(start, end := start + timedelta(400), "1m", eager=True).to_frame("time")
    events = minutes.join(pl.DataFrame({"type": VITALS.keys(), "unit": VITALS.values()}), how="cross")
    value = 50 + pl.int_range(pl.len()).hash() % 30
    encounter = pl.DataFrame([stay | {"admit_time": start, "discharge_time": end}])
    return encounter, events.with_columns(encounter_id=pl.lit("long"), value=value)


def night(title: str, sites: list[Log]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        lake = Lake.at(Path(scratch) / "lake")
        for number, (encounters, events) in enumerate(sites):
            (folder := Path(scratch) / f"site-{number}").mkdir()
            encounters.write_csv(folder / "encounters.csv")
            events.write_csv(folder / "events.csv")
            register(lake, folder.name, describe_site(lake, folder.name, folder))
        seconds, gigabytes = watch([*LUNGCAST, "nightly", "--lake", lake.root])
        count = lake.snapshot().files(EVENTS)["rows"].sum()
    print(f"{title:40} {count:>10,} events {seconds:6.1f} s {gigabytes:4.1f} GB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--encounters", type=int, default=13_000)
    log = stays(parser.parse_args().encounters)
    night("Four even hospitals", divided(log, [1, 1, 1, 1]))
    night("One ten times each of the other three", divided(log, [10, 1, 1, 1]))
    night("One stay of 400 days", [long_stay()])
