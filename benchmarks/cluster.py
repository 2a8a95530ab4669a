"""The whole job on the services of infra/, beside the same job in local mode. It fails unless the tables are equal.

python benchmarks/cluster.py [--encounters 1500]

The lake and the sites' files are on S3, and Spark has two standalone workers. A schedule on the Prefect server starts
both nights. One worker is killed with SIGKILL while the first night writes its shards, and again during training.
The workers run in mount namespaces without the driver's folders, which takes root.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import polars as pl
import psutil
from polars.testing import assert_frame_equal
from timing import LUNGCAST

from lungcast.jobs import workers
from lungcast.jobs.lake.places import replace_file
from lungcast.jobs.lake.store import Lake
from lungcast.jobs.load.registration import describe_site, register
from lungcast.jobs.simulate import simulate
from lungcast.schemas.locations import place
from lungcast.schemas.tables import TABLES

INFRA = Path(__file__).parents[1] / "infra"
SETTINGS = """
[load]
shard_events = 20000
[ards]
network = { layers = 1, units = 16, embedding = 8 }
training = { epochs = 12, patience = 12 }
trees = { rounds = 10 }
explanations = { shap_stays = 4 }
"""
# What records when and by which run something was done.
HISTORY = ("runs", "data_quality", "scored_shards", "encounter_files")
PROVENANCE = ("run_id", "state", "loaded_time", "file_time", "changed_time", "created_time", "table_versions")


def lungcast(environment: dict[str, str], *arguments: str) -> subprocess.Popen[bytes]:
    command = [*LUNGCAST, *arguments]
    return subprocess.Popen(command, env=environment, cwd=environment["TMPDIR"], stdout=subprocess.DEVNULL)


def job(lake: Lake, feeds: Path, sites: dict[str, Path], night: Callable[[], None], train: Callable[[], None]) -> None:
    """A night, a training, and a night that brings each site's last file."""
    replace_file(lake.settings_path, SETTINGS)
    late = {name: max(folder.glob("events*")) for name, folder in sites.items()}
    for name, folder in sites.items():
        for path in set(folder.iterdir()) - {late[name]}:
            replace_file(feeds / name / path.name, path.read_bytes())
        register(lake, name, describe_site(lake, name, str(feeds / name)))
    night()
    train()
    for name, path in late.items():
        replace_file(feeds / name / path.name, path.read_bytes())
    night()


class Cluster:
    def __init__(self, state: Path, driver: Path) -> None:
        subprocess.run([INFRA / "init", state, "127.0.0.1", "14200"], check=True, stdout=subprocess.DEVNULL)
        os.environ.update(line.replace('"', "").split("=", 1) for line in (state / "env").read_text().splitlines())
        os.environ.update(SPARK_WORKER_CORES="1")
        self.state, self.driver, self.kills = state, driver, 0
        self.environment = os.environ | {"TMPDIR": str(driver), "XDG_CACHE_HOME": str(driver)}

    def start(self) -> None:
        services = ["store", "database", "prefect", "spark-master", "runner"]
        subprocess.run([INFRA / "up", *services], env=self.environment, cwd=self.driver, check=True)
        self.lake = Lake.at(os.environ["LUNGCAST_LAKE"])
        self.start_workers()

    def start_workers(self) -> None:
        hide = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', self.driver]
        for name in ("spark-worker-1", "spark-worker-2"):
            subprocess.run([*hide, INFRA / "up", name], check=True, stdout=subprocess.DEVNULL)

    def kill_worker_once(self, files: str) -> None:
        """Kill it with its executor and tasks as soon as such files appear in the lake, and then start a new one."""
        until(lambda: any(self.lake.root.glob(files)))
        worker = psutil.Process(int((self.state / "spark-worker-1.pid").read_text()))
        victims = [worker, *worker.children(recursive=True)]
        commands = [process.as_dict(["cmdline"])["cmdline"] or [] for process in victims]
        assert any(workers.__name__ in command for command in commands), "The worker had no tasks."
        for process in victims:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(victims, 5)
        self.kills += 1
        self.start_workers()

    def night(self) -> None:
        due = (datetime.now(UTC) + timedelta(seconds=75)).replace(second=0, microsecond=0)
        far = (due.minute + 40) % 60
        options = ["--nightly", f"{due.minute} {due.hour} * * *", "--monitor", "0 0 1 1 *", "--minute", str(far)]
        assert lungcast(self.environment, "schedule", *options).wait() == 0
        if not self.kills:
            self.kill_worker_once("tables/events/site=*/shard=*/*.parquet")
        until(lambda: self.scheduled_run(due)["state_type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED"))
        run = self.scheduled_run(due)
        assert (run["state_type"], run["auto_scheduled"]) == ("COMPLETED", True), run["state"]["message"]
        print(f"The run scheduled for {due:%H:%M} completed in {run['total_run_time']:.0f} s.", flush=True)

    def scheduled_run(self, due: datetime) -> dict:
        moment = {"expected_start_time": {"after_": due.isoformat(), "before_": due.isoformat()}}
        login = tuple(os.environ["PREFECT_API_AUTH_STRING"].split(":"))
        url = f"{os.environ['PREFECT_API_URL']}/flow_runs/filter"
        return [*httpx.post(url, json={"flow_runs": moment}, auth=login, timeout=60).json(), {"state_type": None}][0]

    def train(self) -> None:
        training = lungcast(self.environment, "train", "ards")
        self.kill_worker_once("tensors/ards/*/_checkpoint-*")
        assert training.wait() == 0


def until(condition: Callable[[], bool], seconds: float = 900) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It took too long."
        time.sleep(0.5)


def contents(lake: Lake) -> dict[str, pl.DataFrame]:
    tables = {name: lake.snapshot().read(table) for name, table in TABLES.items() if name not in HISTORY}
    return {name: rows.drop(PROVENANCE, strict=False).sort(pl.all()) for name, rows in tables.items()}


def main(root: Path, encounters: int) -> None:
    # PostgreSQL runs as another user, who must get through to its folder.
    root.chmod(0o711)
    (driver := root / "driver").mkdir()
    sites, local = simulate(driver / "simulated", encounters, 3, seed=0), Lake.at(driver / "lake")
    laptop = os.environ | {"LUNGCAST_LAKE": str(local.root), "TMPDIR": str(driver)}

    def run(*arguments: str) -> None:
        assert lungcast(laptop, *arguments).wait() == 0

    job(local, driver / "feeds", sites, lambda: run("nightly"), lambda: run("train", "ards"))
    cluster = Cluster(root / "state", driver)
    try:
        cluster.start()
        job(cluster.lake, place("s3://lungcast/feeds"), sites, cluster.night, cluster.train)
        expected, found = contents(local), contents(cluster.lake)
    finally:
        subprocess.run([INFRA / "down"], check=True)
    for name in expected:
        assert_frame_equal(found[name], expected[name], check_exact=True)
    filled = {name: rows.height for name, rows in expected.items() if rows.height}
    print(f"After {cluster.kills} kills, these tables equal local mode's: {filled}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--encounters", type=int, default=1500)
    parser.add_argument("--keep", type=Path, help="Work in this folder, and leave the logs there.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(options.keep or Path(scratch), options.encounters)
