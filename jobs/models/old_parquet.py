"""The part of pyarrow's former Parquet interface that Petastorm uses, for a flat folder of files."""

from collections.abc import Collection
from typing import Any
from urllib.parse import unquote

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

    def __init__(self, url_path: str, filesystem: Any, **_: Any) -> None:
        # Petastorm cuts the path out of a URL, and leaves it escaped.
        self.paths, self.fs = unquote(url_path), filesystem
        files = sorted(filesystem.ls(self.paths))
        self.pieces = [ParquetDatasetPiece(path) for path in files if path.endswith(".parquet")]
        self.common_metadata = next((read_metadata(path) for path in files if path.endswith("/_common_metadata")), None)
