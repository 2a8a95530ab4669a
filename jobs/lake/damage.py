"""Telling whether one of a table's files is whole."""

import json
import os
from contextlib import suppress
from pathlib import Path

from ...schemas.errors import damaged
from .places import read_whole


def check_sizes(sizes: dict[str, int]) -> None:
    """Only on a disk, where this costs next to nothing. An earlier version's files may rightly be gone."""
    for path, size in sizes.items():
        with suppress(FileNotFoundError):
            if "://" not in path and os.stat(path).st_size != size:  # noqa: PTH116
                raise damaged(path)


def log_entry(table: Path, version: int, kind: str = "json") -> Path:
    return table / "_delta_log" / f"{version:020}.{kind}"


def last_checkpoint(version: int) -> int:
    """delta-rs writes one at versions 99, 199 and so on, and reads no entry before the last."""
    return max(0, version - (version + 1) % 100)


def check_log(table: Path, version: int) -> None:
    """Check the entries that this version is read from. One that is missing makes delta-rs fail by itself."""
    for number in range(last_checkpoint(version), version + 1):
        with suppress(FileNotFoundError):
            if not is_whole_entry(entry := log_entry(table, number)):
                raise damaged(entry)


def is_whole_entry(path: Path) -> bool:
    """Each of an entry's lines is a JSON object, so a cut shows in the last."""
    try:
        return isinstance(json.loads(read_whole(path).rstrip().rpartition(b"\n")[2]), dict)
    except ValueError:
        return False


def is_whole_parquet(path: Path, *, thorough: bool = False) -> bool:
    """Its footer is read and, if `thorough`, its rows too."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with path.open("rb") as file, pq.ParquetFile(file) as parquet:
            return not thorough or sum(map(len, parquet.iter_batches())) == parquet.metadata.num_rows
    except (OSError, pa.ArrowException) as error:
        # Arrow's complaints about content have no number. Those that have one are about the disk or about rights.
        if getattr(error, "errno", None) and not isinstance(error, FileNotFoundError):
            raise
        return False
