"""Commits that span tables.

A Delta commit covers one table. So the whole list of edits goes into a journal first, then each table is committed,
and then the snapshot moves. Whoever next takes the commit lock finishes a journal that a crash left behind.
"""

import json
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from deltalake import DeltaTable
from deltalake.transaction import AddAction

from ...schemas.contract import Table
from ...schemas.errors import LungcastError
from ...schemas.tables import TABLES
from .definitions import meet_contract
from .files import DataFile
from .locks import check_leases
from .places import make_folder, replace_file
from .store import FORMAT_VERSION, Lake, Partition, Snapshot, as_list


@dataclass(frozen=True)
class Edit:
    """Adds files to a table, in place of the partitions in `replaces`. None replaces nothing, and {} everything."""

    table: Table
    files: Sequence[DataFile]
    replaces: dict[str, Partition] | None


def prepare(lake: Lake) -> None:
    """Make the lake, or finish an interrupted commit, and bring the tables up to their contracts."""
    if not lake.snapshot_path.exists():
        _refuse_foreign_folder(lake.root)
        make_folder(lake.root, 0o700)
    with lake.lock("commit"):
        if not lake.snapshot_path.exists():
            _move_snapshot(Snapshot(lake, {}, secrets.token_hex(16)), {})
    with committing(lake) as snapshot:
        _migrate(snapshot)


def _refuse_foreign_folder(root: Path) -> None:
    # Maintenance deletes what it does not know in folders such as files/, so a lake shares no folder with other data.
    if (root / "files").exists() or any((root / "tables").glob("*/_delta_log")):
        raise LungcastError(f"{root} holds other data, or a lake without its snapshot.json. Choose another --lake.")


def _migrate(snapshot: Snapshot) -> None:
    """No row is rewritten, and each step can be repeated, so the next writer finishes a migration that was killed."""
    lake = snapshot.lake
    if snapshot.format < FORMAT_VERSION:
        # The format moves first, so that no earlier release writes to a lake that is half migrated.
        _move_snapshot(snapshot, {})
    if behind := [table for name, table in TABLES.items() if snapshot.contracts.get(name) != table.fingerprint]:
        versions = {table.name: meet_contract(lake, table) for table in behind}
        contracts = snapshot.contracts | {table.name: table.fingerprint for table in behind}
        _move_snapshot(replace(snapshot, contracts=contracts), versions)


@contextmanager
def committing(lake: Lake) -> Iterator[Snapshot]:
    """Hold the commit lock, with the lake as the last commit left it."""
    with lake.lock("commit"):
        lake.snapshot()
        _finish_journal(lake)
        yield lake.snapshot()


def versions_after(snapshot: Snapshot, edits: Sequence[Edit]) -> dict[str, int]:
    return snapshot.versions | {step["table"]: step["version"] for step in _steps(snapshot.lake, edits)}


def commit(lake: Lake, edits: Sequence[Edit]) -> None:
    """Publish the edits together. The caller is `committing`."""
    steps = _steps(lake, edits)
    check_leases()
    replace_file(lake.root / "journal.json", json.dumps(steps))
    _finish_journal(lake)


def _steps(lake: Lake, edits: Sequence[Edit]) -> list[dict[str, Any]]:
    names = {edit.table.name for edit in edits}
    versions = {name: lake.delta(name).version() for name in names}
    steps = []
    for edit in edits:
        versions[edit.table.name] += 1
        filters = [(name, "in", [str(v) for v in as_list(value)]) for name, value in (edit.replaces or {}).items()]
        steps.append(
            {
                "table": edit.table.name,
                "version": versions[edit.table.name],
                "mode": "append" if edit.replaces is None else "overwrite",
                "filters": filters,
                "files": [[file.path, file.size, file.partition, file.rows] for file in edit.files],
            }
        )
    return steps


def _finish_journal(lake: Lake) -> None:
    journal = lake.root / "journal.json"
    if not journal.exists():
        return
    steps = json.loads(journal.read_text())
    for step in steps:
        delta = lake.delta(step["table"])
        if delta.version() < step["version"]:
            _apply(delta, step)
    _move_snapshot(lake.snapshot(), {step["table"]: step["version"] for step in steps})
    journal.unlink()


def _apply(delta: DeltaTable, step: dict[str, Any]) -> None:
    now = int(time.time() * 1000)
    adds: list[Any] = [
        AddAction(path, size, partition, now, True, json.dumps({"numRecords": rows}))
        for path, size, partition, rows in step["files"]
    ]
    delta.create_write_transaction(
        adds,
        mode=step["mode"],
        schema=delta.schema(),
        partition_by=delta.metadata().partition_columns,
        partition_filters=[tuple(condition) for condition in step["filters"]] or None,
    )


def _move_snapshot(snapshot: Snapshot, versions: dict[str, int]) -> None:
    content = {"format": FORMAT_VERSION, "salt": snapshot.salt, "versions": snapshot.versions | versions}
    content["contracts"] = snapshot.contracts
    replace_file(snapshot.lake.snapshot_path, json.dumps(content, indent=1))
