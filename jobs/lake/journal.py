"""Commits that span tables.

A Delta commit covers one table. So the whole list of edits goes into a journal first, then each table is committed,
and then the snapshot moves. Whoever next takes the commit lock finishes a journal that a crash left behind.

Taking that lock also clears the journal, which fences off any writer that stalled while it held the lock. Such a
writer can only repeat steps that are done: it cannot write the journal, take a table's next version, or move the
snapshot back.
"""

import json
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from deltalake import DeltaTable
from deltalake.exceptions import CommitFailedError
from deltalake.transaction import AddAction, RemoveAction

from ...schemas.contract import Table
from ...schemas.errors import LungcastError, damaged
from ...schemas.tables import TABLES
from .definitions import ONE_TRY, meet_contract
from .fenced import Fenced
from .files import DataFile
from .locks import LOST_LOCK, check_leases
from .places import make_folder
from .privacy import close_lake
from .spares import keep_spares
from .store import FORMAT_VERSION, Lake, Partition, Snapshot, as_list


@dataclass(frozen=True)
class Edit:
    """Adds files to a table, in place of the partitions in `replaces`. None replaces nothing, and {} everything.

    An edit that replaces nothing may name single files that it `removes`, relative to the table.
    """

    table: Table
    files: Sequence[DataFile]
    replaces: dict[str, Partition] | None
    removes: Sequence[str] = ()


def prepare(lake: Lake) -> None:
    """Make the lake, or finish an interrupted commit, and bring the tables up to their contracts."""
    if not lake.snapshot_path.exists():
        _refuse_foreign_folder(lake)
        make_folder(lake.root, 0o700)
    with lake.lock("commit"):
        if not lake.snapshot_path.exists():
            write_snapshot(Fenced(lake.snapshot_path), Snapshot(lake, {}, secrets.token_hex(16)))
    with committing(lake) as snapshot:
        _migrate(snapshot)


def _refuse_foreign_folder(lake: Lake) -> None:
    # Maintenance deletes what it does not know in these folders, so a lake shares none of them with other data.
    taken = any((lake.root / name).exists() for name in ("files", "scratch", "tensors", "spare"))
    if (taken or any((lake.root / "tables").glob("*/_delta_log"))) and not lake.snapshot_path.exists():
        if lake.has_tables():
            raise damaged(lake.snapshot_path)
        raise LungcastError(f"{lake.root} holds other data. Choose another --lake.")


def _migrate(snapshot: Snapshot) -> None:
    """No row is rewritten, and each step can be repeated, so the next writer finishes a migration that was killed."""
    lake = snapshot.lake
    if not snapshot.contracts:
        close_lake(lake, new=not snapshot.versions)
    if behind := [table for name, table in TABLES.items() if snapshot.contracts.get(name) != table.fingerprint]:
        versions = {table.name: meet_contract(lake, table) for table in behind}
        check_leases()
        move_snapshot(lake, versions, {table.name: table.fingerprint for table in behind})


@contextmanager
def committing(lake: Lake) -> Iterator[Snapshot]:
    """Hold the commit lock, with the lake as the last commit left it."""
    with opened(lake):
        yield lake.snapshot()


@contextmanager
def opened(lake: Lake) -> Iterator[Fenced]:
    """Hold the commit lock, with an empty journal to `commit` through."""
    with lake.lock("commit"):
        if lake.snapshot().format < FORMAT_VERSION:
            # The format moves first, so that no earlier release writes to a lake that is half migrated.
            move_snapshot(lake, {})
        journal = Fenced(lake.journal_path)
        check_leases()
        _finish(lake, journal, pending_steps(journal))
        yield journal


def pending_steps(journal: Fenced) -> list[dict[str, Any]]:
    return steps if isinstance(steps := journal.read(), list) else []


def versions_after(snapshot: Snapshot, edits: Sequence[Edit]) -> dict[str, int]:
    return snapshot.versions | {step["table"]: step["version"] for step in _steps(snapshot.lake, edits)}


def commit(lake: Lake, journal: Fenced, edits: Sequence[Edit]) -> None:
    """Publish the edits together."""
    steps = _steps(lake, edits)
    check_leases()
    journal.write(steps)
    _finish(lake, journal, steps)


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
                "removes": edit.removes,
            }
        )
    return steps


def _finish(lake: Lake, journal: Fenced, steps: list[dict[str, Any]]) -> None:
    for step in steps:
        delta = lake.delta(step["table"])
        if delta.version() < step["version"]:
            _apply(delta, step)
    if steps:
        move_snapshot(lake, {step["table"]: step["version"] for step in steps})
    journal.clear()


def _apply(delta: DeltaTable, step: dict[str, Any]) -> None:
    now = int(time.time() * 1000)
    actions: list[Any] = [
        AddAction(path, size, partition, now, True, json.dumps({"numRecords": rows}))
        for path, size, partition, rows in step["files"]
    ]
    actions += [RemoveAction(path, True, now) for path in step.get("removes", ())]
    try:
        delta.create_write_transaction(
            actions,
            mode=step["mode"],
            schema=delta.schema(),
            partition_by=delta.metadata().partition_columns,
            partition_filters=[tuple(condition) for condition in step["filters"]] or None,
            commit_properties=ONE_TRY,
        )
    except CommitFailedError:
        delta.update_incremental()
        if delta.version() < step["version"]:
            raise
        raise LungcastError(LOST_LOCK) from None


def move_snapshot(lake: Lake, versions: dict[str, int], contracts: dict[str, str] | None = None) -> None:
    """No table's version ever falls."""
    file, before = Fenced(lake.snapshot_path), lake.snapshot()
    risen = {name: version for name, version in versions.items() if version > before.versions.get(name, -1)}
    after = Snapshot(lake, before.versions | risen, before.salt, contracts=before.contracts | (contracts or {}))
    if after != before:
        keep_spares(before, after)
        write_snapshot(file, after)


def write_snapshot(file: Fenced, snapshot: Snapshot) -> None:
    file.write({name: getattr(snapshot, name) for name in ("format", "salt", "versions", "contracts")})
