"""Commits that span tables.

A Delta commit covers one table. So the whole list of edits goes into a journal first, then each table is committed,
and then the snapshot moves. Whoever next takes the commit lock finishes a journal that a crash left behind.
"""

import json
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.transaction import AddAction

from ...schemas.contract import Table
from ...schemas.errors import LungcastError
from ...schemas.settings.loading import MOST_KEPT_DAYS
from ...schemas.tables import TABLES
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
    """Make the lake and any table that it lacks, and finish an interrupted commit."""
    if not lake.snapshot_path.exists():
        _refuse_foreign_folder(lake.root)
        make_folder(lake.root, 0o700)
    with lake.lock("commit"):
        if not lake.snapshot_path.exists():
            _move_snapshot(Snapshot(lake, {}, secrets.token_hex(16)), {})
    with committing(lake) as snapshot:
        missing = [table for name, table in TABLES.items() if name not in snapshot.versions]
        if missing:
            _move_snapshot(snapshot, {table.name: _create(lake, table) for table in missing})


def _refuse_foreign_folder(root: Path) -> None:
    # Maintenance deletes what it does not know in folders such as files/, so a lake shares no folder with other data.
    if (root / "files").exists() or any((root / "tables").glob("*/_delta_log")):
        raise LungcastError(f"{root} holds other data, or a lake without its snapshot.json. Choose another --lake.")


def _create(lake: Lake, table: Table) -> int:
    plain = table.arrow_schema
    fields = [plain.field(column.name).with_metadata({"comment": column.comment}) for column in table.columns]
    delta = DeltaTable.create(
        str(lake.table_path(table.name)),
        pa.schema(fields),
        mode="ignore",
        partition_by=list(table.partitions),
        name=table.name,
        description=f"One row per {table.grain}.",
        configuration={
            # Statistics would copy ids and values into the log, where erasing a patient cannot reach them.
            "delta.dataSkippingNumIndexedCols": "0",
            # By default the log forgets after a week when a file was replaced, and it would be vacuumed too soon.
            "delta.deletedFileRetentionDuration": f"interval {MOST_KEPT_DAYS} days",
        },
    )
    return delta.version()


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
    replace_file(snapshot.lake.snapshot_path, json.dumps(content, indent=1))
