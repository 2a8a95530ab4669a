"""Faults of whole files and feeds, planted in a simulated hospital. Its sound days must pass the same checks."""

from datetime import timedelta

import polars as pl
import pytest
from lakes import backfill, read, write

from lungcast.jobs.lake.store import Lake
from lungcast.jobs.simulate import simulate
from lungcast.pipelines.gates.feed import Window, count_arrivals, feed_measures
from lungcast.pipelines.gates.files import judge
from lungcast.schemas.expectations import between, run_suite


@pytest.fixture(scope="module")
def hospital(tmp_path_factory):
    root = tmp_path_factory.mktemp("hospital")
    (source,) = simulate(root / "simulated", 600, 1, seed=2, days=40).values()
    lake = Lake.at(root / "lake")
    assert backfill(lake, "north", source) == []
    return read(lake, "encounters"), read(lake, "events").filter(status="final").drop_nulls(["value", "time"])


def test_a_changed_unit_or_a_shifted_clock_is_held_and_a_sound_file_is_not(hospital, lake, folder):
    encounters, events = hospital
    events = events.select("encounter_id", "time", "value", "unit", type="concept", recorded_time="known_time")
    middle = events["time"].median()
    early, late = events.filter(pl.col("time") < middle), events.filter(pl.col("time") >= middle)
    write(folder, "encounters.csv", encounters.drop("recorded_time").write_csv())
    write(folder, "events.csv", early.write_csv())
    assert backfill(lake, "north", folder) == []

    def scaled(name, factor):
        return late.with_columns(pl.when(type=name).then(pl.col("value") * factor).otherwise("value").alias("value"))

    faults = {
        "sound": late,
        "glucose": scaled("glucose", 1 / 18.0156),
        "creatinine": scaled("creatinine", 88.4),
        "before admission": late.with_columns(pl.col("time", "recorded_time") - timedelta(hours=5)),
        "after discharge": late.with_columns(pl.col("time", "recorded_time") + timedelta(hours=8)),
        "recorded before": late.with_columns(pl.col("recorded_time") - timedelta(hours=5)),
    }
    for name, rows in faults.items():
        write(folder, f"events {name}.csv", rows.write_csv())
    backfill(lake, "north", folder)
    reasons = dict(read(lake, "source_files").select("file", "reason").iter_rows())
    assert reasons.pop("events sound.csv") is None
    assert [name for name in faults if name in (reasons.get(f"events {name}.csv") or "")] == list(faults)[1:]


def test_a_vanished_lab_or_a_drop_in_volume_is_reported_and_sound_days_are_not(hospital):
    encounters, events = hospital

    def complaints(rows, day):
        window = Window(encounters["admit_time"].min() + timedelta(days=day))
        return " ".join(judge(feed_measures(count_arrivals(rows.lazy(), window), encounters, window))[1])

    assert [complaints(events, day) for day in range(1, 40)] == [""] * 39
    last_day = pl.col("known_time") > encounters["admit_time"].min() + timedelta(days=29)
    assert complaints(events.filter(~(last_day & (pl.col("concept") == "sodium"))), 30).endswith("next to no sodium.")
    assert "were expected" in complaints(events.filter(~last_day | (pl.int_range(pl.len()) % 4 == 0)), 30)


def test_a_broken_check_is_told_apart_from_bad_data_and_stops_no_other():
    checks = [between(column, 0, high, "in range") for column, high in [("x", 9), ("x", 1), ("misspelt", 9)]]
    assert [(v.success, v.broken) for v in run_suite(checks, {"x": [5]})] == [
        (True, False),
        (False, False),
        (False, True),
    ]
