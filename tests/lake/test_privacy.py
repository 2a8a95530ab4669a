"""Who else on the machine can read a lake or an export."""

import os

import polars as pl
import pytest
from lakes import put, write

from lungcast.jobs.export import export_meds
from lungcast.jobs.lake import journal
from lungcast.jobs.lake.held import Held
from lungcast.jobs.lake.places import replace_file
from lungcast.jobs.maintenance import maintain
from lungcast.jobs.running import running


@pytest.fixture(autouse=True)
def _usual_umask():
    mask = os.umask(0o022)
    yield
    os.umask(mask)


def mode(path):
    return path.stat().st_mode & 0o7777


def test_a_lake_or_export_in_a_folder_that_exists_is_its_owners_alone(lake, folder):
    write(lake.root, "lungcast.toml", "")
    folder.mkdir()
    put(lake, encounters=pl.DataFrame({"site": ["north"]}))
    export_meds(lake.snapshot(), folder, [])
    assert (mode(lake.root), mode(folder)) == (0o700, 0o700)
    lake.root.chmod(0o750)
    journal.prepare(lake)
    assert mode(lake.root) == 0o750


@pytest.mark.parametrize("kind", ["home", "sticky", "other folders"])
def test_a_shared_folder_stays_open_and_all_that_is_the_lakes_is_closed(lake, monkeypatch, kind):
    theirs = write(lake.root, "www/index.html" if kind == "other folders" else "notes.txt", "")
    lake.root.chmod(before := 0o1777 if kind == "sticky" else 0o755)
    monkeypatch.setenv("HOME", str(lake.root if kind == "home" else lake.root.parent))
    with running(lake, "maintain", alone=True) as run:
        maintain(run, 0)
    with lake.editing_settings() as settings:
        settings["load"] = {"keep_versions_days": 1}
    with running(lake, "test") as run:
        Held.of(run.scratch, pl.DataFrame({"n": [1]}))
        opened = {path.name for path in lake.root.iterdir() if mode(path) & 0o077}
    assert (mode(lake.root), opened) == (before, {theirs.relative_to(lake.root).parts[0]})


def test_a_private_file_is_so_even_in_place_of_an_open_one(tmp_path):
    page = write(tmp_path, "stay.html", "")
    replace_file(page, "a stay", private=True)
    assert mode(page) == 0o600
