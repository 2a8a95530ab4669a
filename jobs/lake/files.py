"""Writing a table's data files. Any task may do so: no reader sees a file until it is committed."""

import base64
import hashlib
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Any
from urllib.parse import quote

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from ...schemas.contract import Table
from ...schemas.expectations import Witness, witness
from ...schemas.tables.clinical import ENCOUNTERS
from .places import flush_to_disk, make_folder
from .store import Lake

# A site's encounters are one file in the order of their shards, of which a task reads only its own.
_GROUP_ROWS = 8192
_PAGE_ROWS = 65_536
_MARKS = "lungcast.marks"


@dataclass(frozen=True)
class DataFile:
    path: str
    partition: dict[str, str]
    size: int
    rows: int
    witnesses: list[Witness]
    marks: bytes


def paths_of(lake: Lake, table: Table, files: Iterable[DataFile]) -> list[str]:
    """Where tasks can read files that are not committed yet."""
    return [str(lake.table_path(table.name) / file.path) for file in files]


def write_rows(lake: Lake, table: Table, rows: pl.DataFrame) -> list[DataFile]:
    """Write one file for each partition that `rows` has."""
    rows = table.conform(rows)
    groups = rows.partition_by(table.partitions) if table.partitions else [rows]
    return [file for group in groups for file in write_batches(lake, table, [group])]


def write_batches(lake: Lake, table: Table, batches: Iterable[pl.DataFrame]) -> list[DataFile]:
    """Stream batches of one partition into one file, or into none if they are empty. No key may span two batches."""
    filled = (table.conform(batch) for batch in batches if batch.height)
    first = next(filled, None)
    if first is None:
        return []
    partition = {name: str(first[name][0]) for name in table.partitions}
    folders = [f"{name}={quote(value, safe='')}" for name, value in partition.items()]
    relative = "/".join([*folders, f"{uuid.uuid4().hex}.parquet"])
    path = lake.table_path(table.name) / relative
    make_folder(path.parent)
    rows, witnesses, found, schema = 0, [], [], table.arrow_schema
    with path.open("wb") as out, pq.ParquetWriter(out, schema, store_schema=False, **_encodings(table)) as writer:
        for batch in chain([first], filled):
            writer.write_table(batch.to_arrow(), _GROUP_ROWS if table.name == ENCOUNTERS.name else None)
            rows += batch.height
            witnesses.append(witness(table, batch))
            found.append(_marks(table, batch))
        marks = np.unique(np.concatenate(found)).tobytes()
        if is_sharded(table):
            writer.add_key_value_metadata({_MARKS: base64.b64encode(marks)})
    flush_to_disk(path)
    return [DataFile(relative, partition, path.stat().st_size, rows, witnesses, marks)]


def is_sharded(table: Table) -> bool:
    return "shard" in table.partitions and "encounter_id" in table.key


def _marks(table: Table, rows: pl.DataFrame) -> np.ndarray:
    """Hashes, of which two files have one in common if they have a key in common.

    A shard has one for each encounter, which is stored, and so must not change with the release of Polars.
    """
    if is_sharded(table):
        ids = rows["encounter_id"].unique().drop_nulls()
        return np.frombuffer(b"".join(hashlib.blake2b(id.encode(), digest_size=8).digest() for id in ids), np.uint64)
    return rows.select(table.key).hash_rows().to_numpy() if table.key else np.empty(0, np.uint64)


@lru_cache(maxsize=16_384)
def stored_marks(path: str) -> bytes:
    """Those of a shard's file, from its footer. A file never changes, and one from format 1 has none."""
    return base64.b64decode(pl.read_parquet_metadata(path).get(_MARKS, ""))


def _encodings(table: Table) -> dict[str, Any]:
    return {
        # Statistics on measurements would cost time and let no reader skip anything.
        "write_statistics": [column.name for column in table.columns if column.required or column.kind == "time"],
        # Dictionaries of numbers would make the bins a third smaller, and take half as long again to write.
        "use_dictionary": [column.name for column in table.columns if column.kind == "text"],
        # With one page for each column of a batch, the bins are written a tenth sooner.
        "max_rows_per_page": _PAGE_ROWS,
        "write_batch_size": _PAGE_ROWS,
    }
