"""The part of pyarrow's former Parquet interface that Petastorm uses, for a flat folder of files."""

from collections.abc import Collection
from typing import Any

import pyarrow as pa
from pyarrow.parquet import FileMetaData, ParquetFile, read_metadata


class ParquetDatasetPiece:
    partition_keys = ()

    def __init__(self, path: str, row_group: int = 0, **_: Any) -> None:
        self.path, self.row_group = path, row_group

    def get_metadata(self) -> FileMetaData:
        return read_metadata(self.path)

    def read(self, columns: Collection[str], **_: Any) -> pa.Table:
        with ParquetFile(self.path) as file:
            return file.read_row_group(self.row_group, columns=list(columns), use_threads=False)


class ParquetDataset:
    metadata = partitions = None

    def __init__(self, folder: str, filesystem: Any, **_: Any) -> None:
        self.paths, self.fs = folder, filesystem
        files = sorted(filesystem.ls(folder))
        self.pieces = [ParquetDatasetPiece(path) for path in files if path.endswith(".parquet")]
        self.common_metadata = next((read_metadata(path) for path in files if path.endswith("/_common_metadata")), None)
