"""A lake and a site's files in an S3 bucket, on the store that infra/ starts."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest
from lakes import put, read

from lungcast.api import open_lake
from lungcast.jobs.lake import journal, locks
from lungcast.jobs.lake.change import Change
from lungcast.jobs.lake.fenced import Fenced
from lungcast.jobs.lake.interim import notes_of, write_interim
from lungcast.jobs.lake.run import Run
from lungcast.jobs.lake.store import Lake
from lungcast.jobs.maintenance import maintain
from lungcast.jobs.repairing import repair_bookkeeping
from lungcast.jobs.running import running
from lungcast.schemas.errors import LungcastError
from lungcast.schemas.settings import Settings
from lungcast.schemas.tables.provenance import FORGOTTEN

INFRA = Path(__file__).parents[2] / "infra"


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS is not on the PATH")
    state = tmp_path_factory.mktemp("s")
    subprocess.run([INFRA / "init", state, "127.0.0.1", str(random.randrange(12000, 22000, 10))], check=True)
    settings = dict(line.replace('"', "").split("=", 1) for line in (state / "env").read_text().splitlines())
    with pytest.MonkeyPatch.context() as patch:
        for name in (name for name in settings if not name.startswith(("PREFECT", "LUNGCAST_SPARK"))):
            patch.setenv(name, settings[name])
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        try:
            subprocess.run([INFRA / "up", "store"], check=True, timeout=120)
            yield "s3://lungcast"
        finally:
            # An orderly stop takes half a minute.
            os.killpg(int((state / "store.pid").read_text()), signal.SIGKILL)


def test_any_name_of_a_site_is_text_to_every_reader_before_and_after_maintenance(bucket):
    lake, sites = Lake.at(f"{bucket}/names"), ["007", "St. Mary's/é %20=*"]
    for _ in range(2):
        put(lake, sites=pl.DataFrame({"site": sites}))
    with running(lake, "maintain", alone=True) as run:
        maintain(run, keep_days=0)
    reader = open_lake(f"{bucket}/names")
    assert reader.sql("SELECT site FROM sites ORDER BY site")["site"].to_list() == sites
    assert sorted(reader.table("sites").collect()["site"]) == sites
    assert len(list(lake.table_path("sites").glob("site=*/*.parquet"))) == 2
    with pytest.raises(LungcastError, match="Permission"):
        reader.sql(f"FROM read_text('{bucket}/names/snapshot.json')")


def test_an_interim_file_keeps_its_notes(bucket):
    path = Lake.at(f"{bucket}/notes").root / "site=St.%20Mary" / "rows.parquet"
    write_interim(path, pl.DataFrame({"n": [1]}), by_range=False, notes="parts")
    assert notes_of(path) == "parts"


def test_a_lock_keeps_out_other_writers_but_shares_with_its_like(bucket):
    lake, count = Lake.at(f"{bucket}/locks"), [0]

    def add_one(_):
        with lake.lock("count"):
            before = count[0]
            time.sleep(0.01)
            count[0] = before + 1

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(12)))
    assert count == [12]
    shared = (lake.lock("writers", shared=True, wait=False) for _ in range(2))
    with next(shared), next(shared), pytest.raises(BlockingIOError), lake.lock("writers", wait=False):
        pass


def test_a_dead_holders_lock_expires_and_one_that_was_cut_off_cannot_commit(bucket, monkeypatch):
    lake = Lake.at(f"{bucket}/leases")
    (lake.root / "locks/site/killed.sole").write_bytes(b"")
    with pytest.raises(BlockingIOError), lake.lock("site", wait=False):
        pass
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.5)
    monkeypatch.setattr(locks._Lease, "keep", lambda _: None)
    with lake.lock("site"):
        time.sleep(0.3)
        with pytest.raises(LungcastError, match="lost its lock"):
            locks.check_leases()


def test_a_store_that_refuses_is_named_as_the_cause(bucket):
    command = [sys.executable, "-m", "lungcast.cli", "status", "--lake", f"{bucket}/names"]
    done = subprocess.run(command, env=os.environ | {"AWS_SECRET_ACCESS_KEY": "wrong"}, capture_output=True, text=True)
    assert (done.returncode, "AWS_" in done.stderr, "Traceback" in done.stderr) == (1, True, False)


@pytest.mark.parametrize(
    ("owner", "step", "published"),
    [
        (Fenced, "write", []),
        (journal, "_apply", ["stalled"]),
        (journal, "move_snapshot", ["stalled"]),
        (journal, "write_snapshot", ["stalled"]),
    ],
)
def test_a_writer_that_stalls_past_its_lease_undoes_and_repeats_nothing(bucket, monkeypatch, owner, step, published):
    lake, plain = Lake.at(f"{bucket}/stalled"), getattr(owner, step)
    put(lake, forgotten=FORGOTTEN.empty())

    def append(site):
        change = Change(Run(lake, Settings(), "test", {}))
        change.append(FORGOTTEN, pl.DataFrame({"site": [site], "kind": "patient_id", "digest": "d", "run_id": "r"}))
        change.commit()

    def stall(*arguments):
        if step == "write" and not isinstance(arguments[1], list):
            return plain(*arguments)
        monkeypatch.setattr(owner, step, plain)
        # The store drops the lease as a rival would, and the stalled writer does not notice.
        for lease in (lake.root / "locks/commit").iterdir():
            lease.unlink()
        append("rival")
        with monkeypatch.context() as patch, pytest.raises(SystemExit):
            patch.setattr(journal, "_apply", lambda *_: sys.exit())
            append("killed")
        seen.extend(path.read_bytes() for path in (lake.snapshot_path, lake.journal_path))
        return plain(*arguments)

    seen = []
    monkeypatch.setattr(locks._Lease, "keep", lambda _: None)
    monkeypatch.setattr(locks, "LEASE_SECONDS", 3600)
    monkeypatch.setattr(owner, step, stall)
    with pytest.raises(LungcastError, match="lost its lock"):
        append("stalled")
    assert [path.read_bytes() for path in (lake.snapshot_path, lake.journal_path)] == seen
    journal.prepare(lake)
    assert sorted(read(lake, "forgotten")["site"]) == ["killed", "rival", *published]
    assert lake.delta("forgotten").version() == lake.snapshot().versions["forgotten"]


def test_a_writer_that_stalls_cannot_commit_once_another_has_so_much_as_looked(bucket):
    lake = Lake.at(f"{bucket}/stalled")
    journal.prepare(lake)
    with journal.opened(lake) as opened:
        for lease in (lake.root / "locks/commit").iterdir():
            lease.unlink()
        with journal.committing(lake) as seen, pytest.raises(LungcastError, match="lost its lock"):
            journal.commit(lake, opened, [journal.Edit(FORGOTTEN, [], {})])
    assert lake.snapshot() == seen


def test_a_cut_snapshot_is_repaired(bucket):
    lake = Lake.at(f"{bucket}/stalled")
    journal.prepare(lake)
    before = lake.snapshot()
    lake.snapshot_path.write_bytes(b"{")
    with pytest.raises(LungcastError, match=r"snapshot\.json is cut short"):
        lake.snapshot()
    repair_bookkeeping(lake)
    journal.prepare(lake)
    assert lake.snapshot() == before
