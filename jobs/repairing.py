"""Mending a lake whose own files are damaged: from their spares, by replaying stored rows, or by dropping them."""

import re
import secrets
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote

import polars as pl

from ..schemas.errors import DamagedFileError, LungcastError
from ..schemas.locations import place
from ..schemas.tables import TABLES, clinical
from ..schemas.tables.models import SCORED_SHARDS
from ..schemas.tables.provenance import ENCOUNTER_FILES, SOURCE_FILES
from . import progress
from .lake import journal
from .lake.damage import is_whole_entry, is_whole_parquet
from .lake.fenced import Fenced
from .lake.files import write_rows
from .lake.inspection import damaged_log
from .lake.journal import Edit, pending_steps
from .lake.places import read_whole, replace_file
from .lake.run import Run
from .lake.spares import REGISTERS
from .lake.store import Lake, Snapshot
from .load.site import source_files
from .spark import run_tasks

Content = TypeVar("Content")

# What a load makes of a site's stored parts.
_LOADED = [*clinical.TABLES, ENCOUNTER_FILES]


def repair_bookkeeping(lake: Lake) -> None:
    """Mend the tables' logs, the snapshot and the journal."""
    if not lake.has_tables():
        lake.snapshot()
    with lake.lock("writers"), lake.lock("commit"):
        snapshot, steps = (
            _unless_damaged(lake.snapshot),
            _unless_damaged(lambda: pending_steps(Fenced(lake.journal_path))),
        )
        if snapshot is None and steps is None:
            raise LungcastError(
                f"{lake.snapshot_path} and its journal are both damaged. Restore the whole lake from a backup."
            )
        for name in snapshot.versions if snapshot else _present(lake):
            _repair_log(lake, name, snapshot.versions[name] if snapshot else None, committing=steps != [])
        if snapshot is None:
            journal.write_snapshot(Fenced(lake.snapshot_path), Snapshot(lake, _latest(lake), _salt(lake)))
            progress.say(f"{lake.snapshot_path} is written anew from the tables.")
        elif steps is None:
            _take_back_commit(snapshot)
        elif not steps:
            # A snapshot from a backup is behind the tables.
            journal.move_snapshot(lake, _latest(lake))


def _unless_damaged(read: Callable[[], Content]) -> Content | None:
    try:
        return read()
    except DamagedFileError:
        return None


def _repair_log(lake: Lake, name: str, published: int | None, *, committing: bool) -> None:
    for path in damaged_log(lake, name, published):
        version = int(path.name.partition(".")[0])
        onwards = sorted(later for later in path.parent.glob("0*") if later.name >= path.name)
        unseen = published is not None and version > published and not lake.spare_of(path).exists()
        if unseen and (committing or onwards == [path]):
            # It was never published, and whatever was writing it will do so again.
            for later in reversed(onwards):
                later.unlink()
            return
        _restore(lake, path)


def _present(lake: Lake) -> list[str]:
    return [name for name in TABLES if any((lake.table_path(name) / "_delta_log").glob("0*"))]


def _latest(lake: Lake) -> dict[str, int]:
    return {name: lake.delta(name).version() for name in _present(lake)}


def _needs_backup(path: Path) -> LungcastError:
    return LungcastError(
        f"{path} is damaged, and the lake has no other copy of what it held. Copy that file back from a backup, and "
        "run `lungcast repair` again."
    )


def _restore(lake: Lake, path: Path) -> None:
    spare = lake.spare_of(path)
    if not (spare.exists() and (is_whole_entry if path.suffix == ".json" else is_whole_parquet)(spare)):
        raise _needs_backup(path)
    replace_file(path, spare.read_bytes())
    progress.say(f"{path} is restored from its spare.")


def _take_back_commit(snapshot: Snapshot) -> None:
    """No reader has seen the commit, so the lake is left as if its run had been killed just before it."""
    lake = snapshot.lake
    for name, version in snapshot.versions.items():
        if (delta := lake.delta(name)).version() > version:
            delta.restore(version, ignore_missing_files=True)
    journal.move_snapshot(lake, _latest(lake))
    Fenced(lake.journal_path).clear()
    progress.say(f"The commit in {lake.journal_path} is taken back. Run the command that was interrupted again.")


def _salt(lake: Lake) -> str:
    """It is near the start of the snapshot, so a lake from before there were spares may still have it there."""
    if lake.salt_path.exists() and re.fullmatch(r"[0-9a-f]{32}", salt := lake.salt_path.read_text()):
        return salt
    left = read_whole(lake.snapshot_path) if lake.snapshot_path.exists() else b""
    if found := re.search(rb'"salt": "([0-9a-f]{32})', left):
        return found[1].decode()
    # Under another salt, patients who were erased would come back, and a site's pseudonym key would be refused.
    tables = Snapshot(lake, _latest(lake), secrets.token_hex(16))
    if tables.sizes("forgotten") or tables.read(TABLES["sites"])["key_check"].count():
        raise _needs_backup(lake.snapshot_path)
    return tables.salt


def repair_tables(run: Run, lose_rows: bool) -> list[str]:
    """Take damaged data files out of the tables, and return the sites whose stored rows are to be replayed."""
    lake, snapshot = run.lake, run.lake.snapshot()
    files = [(name, path) for name in TABLES for path in snapshot.sizes(name)]
    whole = run_tasks(run, "read every table", lambda file: is_whole_parquet(place(file[1]), thorough=True), files)
    sites, lost = set(), []
    for name, path in (file for file, sound in zip(files, whole, strict=True) if not sound):
        site = unquote(_relative(lake, name, path).split("/")[0].removeprefix("site="))
        if name in REGISTERS:
            _restore(lake, place(path))
        elif TABLES[name] in _LOADED and site in run.settings.sites:
            progress.say(f"{path} is damaged, so the stored rows of {site} are loaded again.")
            sites.add(site)
        else:
            lost.append((name, path))
    if lost and not lose_rows:
        raise LungcastError(
            f"The rows of these damaged files cannot be made again: {', '.join(path for _, path in lost)}. Copy the "
            "files back from a backup, or drop them with `lungcast repair --lose-rows`."
        )
    with journal.opened(lake) as opened:
        journal.commit(lake, opened, [*_dropping(lake, lost), *_unloading(snapshot, sorted(sites))])
    return sorted(sites)


def _relative(lake: Lake, name: str, path: str) -> str:
    return path.removeprefix(f"{lake.table_path(name)}/")


def _dropping(lake: Lake, files: Sequence[tuple[str, str]]) -> list[Edit]:
    edits = [Edit(TABLES[name], [], None, [_relative(lake, name, path)]) for name, path in files]
    for _, path in files:
        progress.say(f"{path} is dropped.")
    # With no note of what has been scored, the serving models score every shard again.
    return edits + [Edit(SCORED_SHARDS, [], {})] * any("/mode=retrospective/" in path for _, path in files)


def _unloading(snapshot: Snapshot, sites: list[str]) -> list[Edit]:
    """Empty the sites' tables, and mark their files as harmonised by another recipe, which any load then replays."""
    if not sites:
        return []
    rows = snapshot.read(SOURCE_FILES, site=sites)
    by_site = {site: source_files(snapshot, site) for site in sites}
    files = [by_site[site][file_id] for site, file_id in rows.select("site", "file_id").iter_rows()]
    for file in files:
        file.recipe = file.recipe and "damaged"
    rows = rows.with_columns(state=pl.Series([file.model_dump_json() for file in files], dtype=pl.String))
    marked = Edit(SOURCE_FILES, write_rows(snapshot.lake, SOURCE_FILES, rows), {"site": sites})
    return [marked, *(Edit(table, [], {"site": sites}) for table in _LOADED)]
