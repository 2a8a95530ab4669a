"""One hourly cycle for a site with 2,000 occupied ICU beds, as one command, start-up included.

python benchmarks/hourly.py [--beds 2000] [--days 1] [--keep FOLDER]

Each bed holds a simulated stay without ventilation, at a random moment after its fourth hour, so each gets a score and
a message. Long stays fill beds in proportion to their length. The ventilation task has all its inputs and models, and
their ensemble serves; to keep the set-up short they learn from few rows. The receiver runs on loopback, without TLS.

For `--days` before that, the site has sent a census and a file of events every hour, with its beds as full. Those are
loaded a day at a time, so that the open stays lie scattered over the shards as they would in service.

With --keep, the set-up is done once and later runs start from a copy of its lake.
"""

import argparse
import shutil
import socketserver
import sys
import tempfile
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import psutil
from timing import LUNGCAST

from lungcast.jobs.control.watching import review
from lungcast.jobs.lake.store import Lake
from lungcast.jobs.live.scoring import score_site
from lungcast.jobs.load.loading import load_site
from lungcast.jobs.load.registration import describe_site, register
from lungcast.jobs.maintenance import maintain
from lungcast.jobs.models.tasks import Request, train_task
from lungcast.jobs.running import running
from lungcast.jobs.simulate import simulate
from lungcast.schemas.tables.clinical import EVENTS

NOW, HOUR = datetime(2025, 6, 1, tzinfo=UTC), timedelta(hours=1)
# The data has a fixed date, so that a kept folder serves again. The floor is low as the models' merit is not at issue.
SETTINGS = """
evaluation = { resamples = 100 }
control.ventilation = { min_auroc = 0.1, new_site_months = 0, longest_months = 36, live = ["ward"] }
tasks.ventilation.training = { serve = "ensemble", most_rows = 4000 }
live.ward = { stale_hours = 1e6, receiver = { host = "127.0.0.1", port = 1, tls = false } }
"""


def read(folder: Path, pattern: str) -> pl.DataFrame:
    rows = pl.read_csv(folder / pattern, infer_schema=False)
    return rows.with_columns(pl.col("^.*time$").str.to_datetime(time_zone="UTC", time_unit="us", strict=False))


def fill_beds(stays: pl.DataFrame, events: pl.DataFrame, beds: int, hours: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Copies of stays, each moved so that it is under way now, or ended in the last `hours`."""
    tubed = events.filter((pl.col("type") == "peep") | pl.col("value").str.contains("(?i)vent|imv|ett|trach"))
    length = (pl.col("icu_discharge_time") - pl.col("icu_admit_time")) / HOUR
    stays = stays.join(tubed, on="encounter_id", how="anti").with_columns(length=length).filter(pl.col("length") > 5)
    rng, lengths = np.random.default_rng(0), stays["length"].to_numpy()
    present = stays[rng.choice(stays.height, beds, p=(lengths - 5) / (lengths - 5).sum())]
    present = present.with_columns(ago=4 + (pl.col("length") - 5) * rng.random(beds))
    gone = stays[rng.choice(stays.height, round(beds * hours / lengths.mean()))]
    gone = gone.with_columns(ago=pl.col("length") + hours * rng.random(gone.height))
    move = NOW - pl.col("icu_admit_time") - pl.duration(seconds=(pl.col("ago") * 3600).cast(pl.Int64))
    stays = pl.concat([present, gone]).with_columns(bed=pl.format("bed{}", pl.row_index()), move=move)
    moved = pl.col("^.*time$") + pl.col("move")
    events = events.join(stays.select("encounter_id", "bed", "move", "icu_discharge_time"), on="encounter_id")
    events = events.filter(pl.col("time") <= pl.col("icu_discharge_time")).drop("icu_discharge_time")
    copies = stays.with_columns(moved).select(
        "admit_time", "icu_admit_time", "icu_discharge_time", "age", "sex", "unit", encounter_id="bed", patient_id="bed"
    )
    return copies, events.with_columns(moved, encounter_id="bed").drop("bed", "move")


def census(stays: pl.DataFrame, time: datetime) -> pl.DataFrame:
    """Those who are in a bed, and those who have left one within the hour."""
    end = pl.col("icu_discharge_time")
    listed = stays.filter(pl.col("admit_time") <= time, end > time - HOUR).with_columns(pl.when(end <= time).then(end))
    return listed.with_columns(discharge_time=end, recorded_time=time)


def write_files(root: Path, beds: int, days: int) -> None:
    (source,) = simulate(root / "simulated", 6000, 1, seed=0).values()
    stays, events = read(source, "encounters*").drop_nulls("icu_discharge_time"), read(source, "events*")
    for site, own in (("home", stays.gather_every(2)), ("ward", stays.gather_every(2, 1))):
        (root / site).mkdir()
        own.write_csv(root / site / "encounters.csv")
        events.join(own, on="encounter_id", how="semi").write_csv(root / site / "events.csv")
    stays, events = fill_beds(stays, events, beds, 24 * days)
    ago = ((NOW - pl.max_horizontal("time", "recorded_time")) / HOUR).floor().clip(upper_bound=24 * days)
    for (hours,), rows in events.with_columns(ago=ago.cast(pl.Int64)).filter(pl.col("ago") >= 0).group_by("ago"):
        folder = root / (f"day-{(hours + 23) // 24}" if hours else "last-hour")
        folder.mkdir(exist_ok=True)
        rows.drop("ago").write_csv(folder / f"events-{hours}.csv")
        census(stays, NOW - hours * HOUR).write_csv(folder / f"encounters-{hours}.csv")
    shutil.rmtree(root / "simulated")


def set_up(root: Path, beds: int, days: int) -> None:
    """A lake in which the ward has passed change control, and was scored an hour ago."""
    write_files(root, beds, days)
    lake = Lake.at(root / "lake")
    for site in ("home", "ward"):
        register(lake, site, describe_site(lake, site, root / site))
    sites = lake.settings_path.read_text()
    lake.settings_path.write_text(SETTINGS.replace('["ward"]', "[]") + sites)
    with running(lake, "set up") as run:
        load_site(run, "home")
        train_task(run, "ventilation", Request(train=["home"]))
        load_site(run, "ward")
        review(run, "ventilation", "ward")
        for day in range(days, 0, -1):
            (root / f"day-{day}").rename(root / "ward" / f"day-{day}")
            load_site(run, "ward")
            assert not run.problems, run.problems
        score_site(run, "ward")
    assert not run.problems, run.problems
    with running(lake, "maintain", alone=True) as run:
        maintain(run, keep_days=0)
    lake.settings_path.write_text(SETTINGS + sites)
    lake.root.rename(root / "ready")


class Receiver(socketserver.BaseRequestHandler):
    received = 0

    def handle(self) -> None:
        data = b""
        while more := self.request.recv(65536):
            *frames, data = (data + more).split(b"\x1c\r")
            for frame in frames:
                Receiver.received += 1
                self.request.sendall(b"\x0bMSH|^~\\&|||||||ACK|1|P|2.5.1\rMSA|AA|%s\r\x1c\r" % frame.split(b"|")[9])


def timed(command: list[str]) -> tuple[float, float]:
    """Seconds on the clock and on the processor. Nobody waits for Spark's processes, so theirs are sampled."""
    start, process, used = time.perf_counter(), psutil.Popen(command), {}
    while process.poll() is None:
        with suppress(psutil.Error):
            for one in (process, *process.children(recursive=True)):
                used[one.pid] = sum(one.cpu_times()[:2])
        time.sleep(0.2)
    if process.returncode:
        sys.exit("The cycle failed.")
    return time.perf_counter() - start, sum(used.values())


def timed_cycle(root: Path) -> None:
    for earlier in (root / "lake", root / "ward" / "last-hour"):
        shutil.rmtree(earlier, ignore_errors=True)
    # A kept lake replays its files once if the loader has changed since, and that is no part of a cycle.
    with running(Lake.at(root / "ready"), "catch up") as run:
        load_site(run, "ward")
    lake = Lake.at(shutil.copytree(root / "ready", root / "lake"))
    shutil.copytree(root / "last-hour", root / "ward" / "last-hour")
    before = lake.snapshot().files(EVENTS, site="ward")
    with socketserver.TCPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        port = f"port = {server.server_address[1]},"
        lake.settings_path.write_text(lake.settings_path.read_text().replace("port = 1,", port))
        seconds, processor = timed([*LUNGCAST, "hourly", "--lake", str(lake.root)])
        server.shutdown()
    after = lake.snapshot().files(EVENTS, site="ward")
    rewritten = after.join(before, on="path", how="anti")
    print(f"New events: {after['rows'].sum() - before['rows'].sum():,}")
    print(f"Rewritten:  {rewritten.height} shards, with {rewritten['rows'].sum():,} events")
    print(f"Received:   {Receiver.received:,} messages")
    print(f"The cycle:  {seconds:.1f} s, start-up included, and {processor:.0f} core-seconds")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--beds", type=int, default=2000)
    parser.add_argument("--days", type=int, default=1, help="For how long the site has sent files every hour.")
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = (options.keep or Path(scratch)).resolve() / f"{options.beds}-beds-{options.days}-days"
        if not (root / "ready").exists():
            shutil.rmtree(root, ignore_errors=True)
            set_up(root, options.beds, options.days)
        timed_cycle(root)


if __name__ == "__main__":
    main()
