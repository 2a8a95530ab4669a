"""The shards that a task reads, as the unit of work."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ...pipelines.training.model import fingerprint
from ...schemas.contract import Table
from ...schemas.tables.clinical import LABELS
from ..lake.store import Snapshot


@dataclass(frozen=True)
class Shard:
    site: str
    number: int
    bins: list[str]
    fingerprint: str
    """A shard's files get new names whenever it is rewritten, so this changes with its bins or labels."""

    def own(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.filter(site=self.site, shard=self.number)


def labelled_shards(snapshot: Snapshot, bins: Table) -> list[Shard]:
    inputs, labels = _paths(snapshot, bins), _paths(snapshot, LABELS)
    return [
        Shard(*key, inputs[key], fingerprint([Path(path).name for path in [*inputs[key], *labels[key]]]))
        for key in sorted({*inputs, *labels})
    ]


def _paths(snapshot: Snapshot, table: Table) -> dict[tuple[str, int], list[str]]:
    paths = defaultdict(list)
    for site, shard, path in snapshot.files(table).select("site", "shard", "path").iter_rows():
        paths[site, shard].append(path)
    return paths
