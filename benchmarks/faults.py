"""Kill loads and migrations, fill the disk and race two writers; then compare with a lake that was left in peace.

python benchmarks/faults.py [--kills 50] [--migrations 10] [--seed 0]

The full disk is a small tmpfs, so that part needs Linux and the right to mount one.
"""

import argparse
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import polars as pl
from deltalake import DeltaTable
from polars.testing import assert_frame_equal
from timing import LUNGCAST

from lungcast.jobs.lake.store import FORMAT_VERSION, Lake
from lungcast.jobs.simulate import simulate
from lungcast.schemas.tables import TABLES

COMPARED = ("encounters", "events", "rejected_events", "bins_20min", "bins_hourly", "labels", "source_files")
PROVENANCE = ("shard", "state", "run_id", "loaded_time", "file_time", "changed_time")
# These record how the runs went, and which files they wrote.
HISTORY = ("runs", "data_quality", "scored_shards")
DELIVERIES = 3
KILLS_PER_DELIVERY = 6


class Trial:
    """A lake, and a site's folder that the deliveries are copied into."""

    def __init__(self, root: Path, deliveries: list[Path], lake: Path | None = None) -> None:
        self.site, self.lake, self.deliveries = root / "site", lake or root / "lake", deliveries
        self.lake.mkdir(parents=True, exist_ok=True)
        # Small shards and batches make one load many commits.
        (self.lake / "lungcast.toml").write_text("[load]\nshard_events = 20000\nbatch_megabytes = 1\n")

    def deliver(self, number: int) -> None:
        shutil.copytree(self.deliveries[number], self.site, dirs_exist_ok=True)

    def start(self, backfill: bool) -> subprocess.Popen[str]:
        arguments = ["backfill", "north", str(self.site), "--timezone", "UTC"] if backfill else ["nightly"]
        command = [*LUNGCAST, *arguments, "--lake", str(self.lake)]
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, text=True, start_new_session=True, **pipes)

    def finish(self, backfill: bool) -> None:
        expect_success(self.start(backfill))

    def tables(self, names: Iterable[str] = COMPARED) -> dict[str, pl.DataFrame]:
        snapshot = Lake.at(self.lake).snapshot()
        # Another Delta reader sees each table's latest version, which must be the one in the snapshot.
        assert {name: DeltaTable(self.lake / "tables" / name).version() for name in TABLES} == snapshot.versions
        return {name: snapshot.read(TABLES[name]).drop(PROVENANCE, strict=False).sort(pl.all()) for name in names}


class Released(Trial):
    """The lake of format 1 that the tests keep, with its models and live records."""

    def __init__(self, root: Path) -> None:
        sys.path.append(str(Path(__file__).parents[1] / "tests"))
        from kept_lakes import ARCHIVES, unpack

        self.lake = unpack(ARCHIVES[0], Path(tempfile.mkdtemp(dir=root))).root

    def stage(self) -> str:
        snapshot = json.loads((self.lake / "snapshot.json").read_text())
        if snapshot["format"] < FORMAT_VERSION:
            return "before a migration"
        return "in the night after a migration" if snapshot["contracts"] else "inside a migration"


def expect_success(process: subprocess.Popen[str]) -> None:
    _, errors = process.communicate()
    assert process.returncode == 0, errors


def expect_same(trial: Trial, reference: dict[str, pl.DataFrame]) -> None:
    for name, rows in trial.tables(reference).items():
        assert_frame_equal(rows, reference[name])


def make_deliveries(root: Path) -> list[Path]:
    """A hospital's rows in the order in which they were recorded, cut in three."""
    (source,) = simulate(root / "simulated", 300, 1, seed=0, days=60).values()
    folders = [root / f"delivery-{number}" for number in range(DELIVERIES)]
    for kind, time_column in (("encounters", "admit_time"), ("events", "recorded_time")):
        rows = pl.read_csv(source / f"{kind}*", infer_schema=False).sort(time_column, nulls_last=True)
        for number, piece in enumerate(rows.iter_slices(rows.height // (2 * DELIVERIES) + 1)):
            folders[number // 2].mkdir(exist_ok=True)
            piece.write_csv(folders[number // 2] / f"{kind}-{number}.csv")
    return folders


def kill_once(trial: Trial, backfill: bool, chance: random.Random) -> str | None:
    """Kill the command, or it and all of Spark. Return when that was, or None if it finished first."""
    journal, process = trial.lake / "journal.json", trial.start(backfill)
    assert process.stderr
    # Commits take milliseconds, so chance alone would hardly ever hit one.
    moment = chance.choices(["while starting", "while working", "inside a commit"], [1, 5, 4])[0]
    for _ in range(0 if moment == "while starting" else chance.randint(2, 4)):
        process.stderr.readline()
    while moment == "inside a commit" and process.poll() is None and not journal.exists():
        time.sleep(0.001)
    time.sleep(chance.uniform(0, {"while starting": 6, "while working": 1, "inside a commit": 0.03}[moment]))
    if process.poll() is not None:
        expect_success(process)
        return None
    chance.choice([os.kill, os.killpg])(process.pid, signal.SIGKILL)
    process.wait()
    return "inside a commit" if journal.exists() else moment.replace("inside a commit", "while working")


def kills(root: Path, deliveries: list[Path], reference: dict[str, pl.DataFrame], wanted: int, seed: int) -> None:
    chance, done = random.Random(seed), Counter[tuple[str, str]]()
    while done.total() < wanted:
        trial = Trial(Path(tempfile.mkdtemp(dir=root)), deliveries)
        for number in range(DELIVERIES):
            trial.deliver(number)
            for _ in range(KILLS_PER_DELIVERY):
                if (moment := kill_once(trial, number == 0, chance)) is None:
                    break
                done["nightly" if number else "backfill", moment] += 1
            else:
                trial.finish(number == 0)
        expect_same(trial, reference)
        print(f"{done.total()} kills so far, and the tables are equal", flush=True)
    for (command, moment), count in sorted(done.items()):
        print(f"  {count:3} of {command} {moment}")


def kill_migration(trial: Released, chance: random.Random, seconds: float) -> str | None:
    """Kill a night within so many seconds of its first commit lock. Return when that was, or None if it finished."""
    lock = trial.lake / "locks" / "commit"
    lock.unlink(missing_ok=True)
    process = trial.start(backfill=False)
    while process.poll() is None and not lock.exists():
        time.sleep(0.001)
    time.sleep(chance.uniform(0, seconds))
    if process.poll() is not None:
        expect_success(process)
        return None
    chance.choice([os.kill, os.killpg])(process.pid, signal.SIGKILL)
    process.wait()
    return trial.stage()


def migrations(root: Path, wanted: int, seed: int) -> None:
    chance, done, undisturbed = random.Random(seed), Counter[str](), Released(root)
    undisturbed.finish(backfill=False)
    reference = undisturbed.tables(name for name in TABLES if name not in HISTORY)
    while done["inside a migration"] < wanted:
        trial = Released(root)
        for _ in range(KILLS_PER_DELIVERY):
            migrated = trial.stage() == "in the night after a migration"
            if (moment := kill_migration(trial, chance, 10 if migrated else 0.3)) is None:
                break
            done[moment] += 1
            assert Lake.at(trial.lake).snapshot().read(TABLES["encounters"]).height == reference["encounters"].height
            if migrated:
                break
        trial.finish(backfill=False)
        expect_same(trial, reference)
        print(f"Kills so far: {dict(done)}, and the tables are equal", flush=True)


def full_disk(root: Path, deliveries: list[Path], reference: dict[str, pl.DataFrame]) -> None:
    disk = root / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1g", "tmpfs", disk], check=True)
    try:
        trial = Trial(root / "full", deliveries, disk / "lake")
        # The first night runs out of room while storing its files, and the second while writing tables.
        for number, room in enumerate([None, 100_000, 3_000_000]):
            trial.deliver(number)
            if room:
                subprocess.run(["mount", "-o", f"remount,size={shutil.disk_usage(disk).used + room}", disk], check=True)
                _, errors = trial.start(backfill=False).communicate()
                assert "The disk is full" in errors and "Traceback" not in errors, errors
                subprocess.run(["mount", "-o", "remount,size=1g", disk], check=True)
            trial.finish(number == 0)
        expect_same(trial, reference)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
    print("The disk filled twice, and the tables are equal", flush=True)


def two_writers(root: Path, deliveries: list[Path], reference: dict[str, pl.DataFrame]) -> None:
    trial = Trial(root / "race", deliveries)
    for number in range(DELIVERIES):
        trial.deliver(number)
        for process in [trial.start(backfill=True), trial.start(backfill=number == 0)]:
            expect_success(process)
    expect_same(trial, reference)
    print("Two writers ran at once three times, and the tables are equal", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--migrations", type=int, default=10, help="kills inside a migration")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        migrations(root, options.migrations, options.seed)
        deliveries = make_deliveries(root)
        undisturbed = Trial(root / "undisturbed", deliveries)
        for number in range(DELIVERIES):
            undisturbed.deliver(number)
        undisturbed.finish(backfill=True)
        reference = undisturbed.tables()
        two_writers(root, deliveries, reference)
        full_disk(root, deliveries, reference)
        kills(root, deliveries, reference, options.kills, options.seed)


if __name__ == "__main__":
    main()
