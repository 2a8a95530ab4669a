"""Finding keys that are repeated between files, such as those of an encounter that is in two shards.

The driver compares only the files' marks, which are hashes. Where two files share one, which is rare, a task reads
their keys.
"""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from ...schemas.contract import Table
from ...schemas.tables.provenance import ENCOUNTER_FILES
from ..spark import on_executor
from .files import is_sharded, paths_of, stored_marks
from .journal import Edit
from .run import Run
from .store import Snapshot, as_list, scan_files

_READERS = 16


@dataclass(frozen=True)
class _File:
    path: str
    partition: dict[str, str]
    marks: bytes | None = None
    """None for a published file."""


def repeats_between_files(run: Run, edits: Sequence[Edit]) -> dict[str, int]:
    """For each table, how many rows of the edits' files repeat a key of another file."""
    repeats = {}
    for name, table in {edit.table.name: edit.table for edit in edits if edit.files and edit.table.key}.items():
        groups: dict[tuple[str, ...], list[_File]] = defaultdict(list)
        for file in _files_after(run, table, [edit for edit in edits if edit.table.name == name]):
            groups[tuple(value for column, value in file.partition.items() if column in table.key)].append(file)
        if suspects := [file for files in groups.values() for file in _sharing_marks(files)]:
            count = partial(_count, run.lake.snapshot(), table, suspects)
            repeats[name] = on_executor(run, f"compare the keys of {name}", count)
    return repeats


def _files_after(run: Run, table: Table, edits: list[Edit]) -> list[_File]:
    """The new files and, where shards are replaced, the published shards that stay."""
    files = []
    if is_sharded(table) and any(edit.replaces for edit in edits):
        published = run.lake.snapshot().files(table).select("path", pl.struct(pl.col(table.partitions).cast(pl.String)))
        files = [_File(*row) for row in published.iter_rows()]
    for edit in edits:
        if edit.replaces is not None:
            gone = {column: set(map(str, as_list(values))) for column, values in edit.replaces.items()}
            files = [file for file in files if any(file.partition[column] not in gone[column] for column in gone)]
        paths = paths_of(run.lake, table, edit.files)
        files += [_File(path, file.partition, file.marks) for path, file in zip(paths, edit.files, strict=True)]
    return files


def _sharing_marks(files: list[_File]) -> list[_File]:
    if len(files) < 2 or all(file.marks is None for file in files):
        return []
    with ThreadPoolExecutor(_READERS) as pool:
        marks = list(pool.map(lambda file: stored_marks(file.path) if file.marks is None else file.marks, files))
    owners = np.repeat(np.arange(len(files)), [len(own) // 8 for own in marks])
    is_new = np.array([file.marks is not None for file in files])[owners]
    every = pl.DataFrame({"mark": np.frombuffer(b"".join(marks), np.uint64), "owner": owners, "new": is_new})
    shared = every.filter(pl.col("mark").is_duplicated()).filter(pl.col("new").any().over("mark"))
    return [files[owner] for owner in shared["owner"].unique()]


def _count(snapshot: Snapshot, table: Table, files: list[_File]) -> int:
    # A load that moves an encounter may publish its new shard in one commit, and clear its old one in the next.
    stale = set(snapshot.scan(ENCOUNTER_FILES).filter("stale").select("site", "shard").unique().collect().iter_rows())
    staying = [f for f in files if f.marks is not None or (f.partition["site"], int(f.partition["shard"])) not in stale]
    keys = pl.concat(scan_files(table, [file.path]).select(table.key).unique() for file in staying).collect()
    return keys.height - keys.n_unique()
