"""Petastorm on today's pyarrow. Import Petastorm through this module only.

Its last releases import two modules that pyarrow has dropped, and read through a data set class that is gone too.
"""

import sys
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.parse import quote

import numpy as np
from fsspec.implementations.local import LocalFileSystem

from . import old_parquet


def _import_petastorm() -> Any:
    # Only its HDFS support needs the last two, and a lake is never on HDFS.
    stand_ins: Any = {
        "pyarrow.filesystem": SimpleNamespace(LocalFileSystem=LocalFileSystem),
        "pyarrow.hdfs": SimpleNamespace(HadoopFileSystem=type("Unused", (), {})),
        "distutils.version": SimpleNamespace(LooseVersion=None),
    }
    lent = stand_ins.keys() - sys.modules.keys()
    sys.modules.update({name: stand_ins[name] for name in lent})
    try:
        package: Any = import_module("petastorm")
    finally:
        for name in lent:
            del sys.modules[name]
    for module in (package.reader, package.arrow_reader_worker, package.etl.dataset_metadata):
        module.pq = old_parquet
    return package


_petastorm = _import_petastorm()
_COLUMNS = {"row": np.int64, "steps": np.bytes_, "targets": np.bytes_}
_SCHEMA = _petastorm.unischema.Unischema(
    "Tensors", [_petastorm.unischema.UnischemaField(name, dtype, ()) for name, dtype in _COLUMNS.items()]
)
# Petastorm would unpickle the schema from the folder, and so run whatever code someone had put there.
_petastorm.etl.dataset_metadata.get_schema = lambda _: _SCHEMA


def materialising(spark: Any, folder: Path) -> AbstractContextManager[None]:
    """Write Parquet files into the folder within this block, and it becomes a Petastorm data set."""
    materialize_dataset = _petastorm.etl.dataset_metadata.materialize_dataset
    return materialize_dataset(spark, folder.as_uri(), _SCHEMA, filesystem_factory=LocalFileSystem)


def row_groups(folder: Path, shard: int, shards: int) -> Iterator[Any]:
    """One shard's row groups. Where there are too few to go round, the last shards are empty."""
    files = LocalFileSystem()
    dataset = old_parquet.ParquetDataset(quote(str(folder)), files)
    available = len(_petastorm.etl.dataset_metadata.load_row_groups(dataset))
    if shard >= available:
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Please use make_reader")
        reader = _petastorm.make_batch_reader(
            folder.as_uri(), filesystem=files, workers_count=1, cur_shard=shard, shard_count=min(shards, available)
        )
    with reader:
        yield from reader
