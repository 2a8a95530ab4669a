"""The same rows give the same tables, however they arrive and whatever interrupts them."""

import random
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest
from lakes import backfill, contents, read, write
from polars.testing import assert_frame_equal

from lungcast.jobs.lake import journal
from lungcast.jobs.lake.store import Lake
from lungcast.jobs.load.rebuild import rebuild_site
from lungcast.jobs.running import running
from lungcast.jobs.simulate import simulate
from lungcast.schemas.errors import LungcastError


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """A simulated hospital's rows, with an earlier, open version of each encounter, and the tables that they give."""
    root = tmp_path_factory.mktemp("whole")
    (source,) = simulate(root / "simulated", 40, 1, seed=5, days=12).values()
    encounters, events = (
        pl.concat(pl.read_csv(path, infer_schema=False) for path in source.rglob(f"{kind}*"))
        for kind in ("encounters", "events")
    )
    encounters = encounters.with_columns(recorded_time=pl.lit("2024-01-01 00:00"))
    unfinished = encounters.with_columns(
        discharge_time=None, icu_discharge_time=None, died=None, recorded_time="admit_time"
    )
    rows = {"encounters": pl.concat([encounters, unfinished], how="vertical_relaxed"), "events": events}
    for kind, frame in rows.items():
        write(root / "site", f"{kind}.csv", frame.write_csv())
    lake = Lake.at(root / "lake")
    assert backfill(lake, "north", root / "site") == []
    assert {"corrected", "retracted"} < set(read(lake, "events")["status"])
    return rows, root / "site", lake


def assert_same(lake, other, site="north"):
    expected = contents(other, "north")
    for name, rows in contents(lake, site).items():
        assert rows.height
        assert_frame_equal(rows, expected[name])


@pytest.mark.parametrize("seed", range(2))
def test_any_order_split_and_repetition_equals_one_load(whole, lake, folder, seed):
    rows, _, reference = whole
    chance, pieces = random.Random(seed), []
    for kind, frame in rows.items():
        frame = pl.concat([frame, frame.sample(fraction=0.2, seed=seed)]).sample(fraction=1, shuffle=True, seed=seed)
        frame = frame.sort("recorded_time") if seed == 0 and kind == "events" else frame
        pieces += [(kind, piece) for piece in frame.iter_slices(frame.height // chance.choice([2, 3]) + 1)]
    chance.shuffle(pieces)
    write(lake.root, "lungcast.toml", f"[load]\nshard_events = {chance.choice([1000, 4000])}\n")
    for night in range(3):
        for number, (kind, piece) in enumerate(pieces[night::3]):
            write(folder, f"{kind}-{number}.csv", piece.write_csv())
        assert backfill(lake, "north", folder) == []
    assert_same(lake, reference)
    assert read(lake, "source_files")["rows_read"].sum() == sum(piece.height for _, piece in pieces)
    with running(lake, "rebuild") as run:
        rebuild_site(run, "north", [])
    assert_same(lake, reference)


def rolling_extracts(rows, chance, dropped):
    """Four dated extracts that overlap, in each of which some outcomes and values are other than they were."""
    files = {}
    for day in range(1, 5):
        census = rows["encounters"].drop_nulls("discharge_time").drop("recorded_time")
        census = census.sample(fraction=0.7, seed=chance.randrange(99))
        files[f"encounters_2024-03-0{day}.csv"] = census.with_columns(
            died=pl.Series(chance.choices("01", k=census.height)), unit=pl.lit(chance.choice(["MICU", "SICU"]))
        )
        events = rows["events"].drop(dropped, strict=False).sample(fraction=0.5, seed=chance.randrange(99))
        pulse = pl.col("type") == "heart_rate"
        changed = pulse & pl.Series([chance.random() < 0.3 for _ in range(events.height)])
        files[f"events_2024-03-0{day}.csv"] = events.with_columns(
            value=pl.when(changed).then(pl.lit(str(70 - day % 3))).otherwise("value")
        )
    return files


@pytest.mark.parametrize("dropped", [["recorded_time"], ["recorded_time", "event_id", "status"]])
def test_without_recorded_times_or_ids_any_nights_equal_one_load(whole, lake, folder, tmp_path, dropped):
    chance = random.Random(len(dropped))
    files = list(rolling_extracts(whole[0], chance, dropped).items())
    chance.shuffle(files)
    write(lake.root, "lungcast.toml", "[load]\nshard_events = 8000\n")
    for night in range(3):
        for name, rows in files[night::3]:
            write(folder, name, rows.write_csv())
        assert backfill(lake, "north", folder) == []
    at_once = Lake.at(tmp_path / "at-once")
    assert backfill(at_once, "north", folder) == []
    assert_same(lake, at_once)
    assert (read(lake, "events")["superseded_time"] == read(lake, "events")["known_time"]).sum() > 50
    with running(lake, "rebuild") as run:
        rebuild_site(run, "north", [])
    assert_same(lake, at_once)


@pytest.mark.parametrize("tables_committed", [2, 8])
def test_a_crash_between_two_tables_is_never_seen_and_is_finished_later(whole, lake, monkeypatch, tables_committed):
    _, source, reference = whole
    apply, calls = journal._apply, []

    def apply_until_the_disk_fills(delta, step):
        if len(calls) == tables_committed:
            raise OSError(28, "No space left on device")
        calls.append(apply(delta, step))

    with monkeypatch.context() as patch, pytest.raises(LungcastError, match="disk is full"):
        patch.setattr(journal, "_apply", apply_until_the_disk_fills)
        backfill(lake, "north", source)
    assert (lake.root / "journal.json").exists()
    assert [name for name, rows in contents(lake).items() if rows.height] == []
    backfill(lake, "north", source)
    assert_same(lake, reference)


def test_writers_to_one_site_and_to_another_all_land(whole, lake):
    _, source, reference = whole
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda site: backfill(lake, site, source), ["north", "north", "007"])) == [[]] * 3
    for site in ("north", "007"):
        assert_same(lake, reference, site)
    assert read(lake, "runs")["status"].to_list() == ["succeeded"] * 3
