"""What a load says of a site's folder, and which other folder it takes for the site's own."""

import shutil
import zipfile

import pytest
from click.testing import CliRunner
from lakes import backfill, read, write

from lungcast.cli.loading import backfill as backfill_command
from lungcast.cli.reading import status
from lungcast.jobs.load.loading import load_site
from lungcast.jobs.load.registration import describe_site
from lungcast.jobs.running import running
from lungcast.schemas.errors import LungcastError


def nightly(lake):
    with running(lake, "nightly") as run:
        load_site(run, "north")
    return run.problems


def test_archives_are_read_and_other_files_are_listed_once(lake, folder, cases, capsys):
    shutil.copytree(cases / "feeds/zip-ignored", folder)
    write(folder, "labs.csv", "x\n")
    with zipfile.ZipFile(whole := folder.parent / "late.zip", "w") as archive:
        archive.writestr("events.csv", (folder / "2024-03-14_events.csv").read_text().replace(":00,", ":07,"))
    (folder / "late.zip").write_bytes(whole.read_bytes()[:-9])
    (problem,) = backfill(lake, "north", folder, timezone="UTC")
    assert "late.zip is held. The file is cut off" in problem
    assert set(read(lake, "events")["file"]) == {"2024-03-14_events.csv", "events.zip/events.csv"}
    assert "labs.csv" in capsys.readouterr().err

    shutil.copy(whole, folder)
    write(folder, "notes.pdf", "x")
    assert nightly(lake) == []
    said = capsys.readouterr().err
    assert "notes.pdf" in said
    assert "labs.csv" not in said
    files = dict(read(lake, "source_files").select("file", "status").rows())
    assert (files["late.zip"], files["late.zip/events.csv"]) == ("replaced", "admitted")
    assert "labs.csv, notes.pdf" in CliRunner().invoke(status, ["--lake", str(lake.root)]).output

    assert nightly(lake) == []
    assert capsys.readouterr().err == ""


def test_a_site_keeps_its_folder_and_format_unless_asked(lake, tmp_path, cases, monkeypatch):
    feeds = shutil.copytree(cases / "feeds/changed-folder", tmp_path / "feeds")
    write(feeds, "north/mapping.toml", "")
    assert backfill(lake, "north", feeds / "north", timezone="UTC") == []
    for path, format in [(feeds / "south", None), (feeds, None), (feeds / "north", "omop")]:
        with pytest.raises(LungcastError, match="--change-source"):
            describe_site(lake, "north", path, format=format)
    assert describe_site(lake, "north", feeds / "south", change_source=True).path == str(feeds / "south")

    monkeypatch.chdir(tmp_path)
    write(feeds, "south/labs.csv", "x\n")
    look = CliRunner().invoke(backfill_command, ["north", str(feeds / "south"), "--dry-run", "--lake", str(lake.root)])
    assert look.exit_code == 0
    assert "fits: labs.csv." in look.output

    moved = (feeds / "north").rename(tmp_path / "moved")
    assert backfill(lake, "north", moved) == []
    assert lake.settings().sites["north"].mapping == str(moved / "mapping.toml")
    assert set(read(lake, "encounters")["encounter_id"]) == {"north1", "1001"}
