"""Where a lake is, and reading it.

`snapshot.json` names the version of every table after the last whole commit. Everything reads through it, so a reader
never sees one table's change without the others'.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

from deltalake import DeltaTable

from ...schemas.errors import LungcastError, damaged
from ...schemas.locations import place
from .damage import check_log, check_sizes
from .fenced import read_json
from .locks import lock
from .places import check_reachable, on_disk, replace_file

# `lungcast sql` needs none of these, and answers sooner without them.
if TYPE_CHECKING:
    import polars as pl
    from tomlkit import TOMLDocument

    from ...schemas.contract import Table
    from ...schemas.settings import Settings

FORMAT_VERSION = 2

Partition = str | int | Sequence[str] | Sequence[int]


@dataclass(frozen=True)
class Lake:
    root: Path

    @classmethod
    def at(cls, location: str | Path) -> "Lake":
        check_reachable(root := place(location))
        return cls(root)

    @property
    def settings_path(self) -> Path:
        return self.root / "lungcast.toml"

    @property
    def snapshot_path(self) -> Path:
        return self.root / "snapshot.json"

    @property
    def journal_path(self) -> Path:
        return self.root / "journal.json"

    @property
    def salt_path(self) -> Path:
        """A second copy of the one thing in the snapshot that the tables cannot tell."""
        return self.root / "spare" / "salt"

    def spare_of(self, path: Path) -> Path:
        return self.root / "spare" / path.relative_to(self.root)

    @property
    def demo_folder(self) -> Path:
        """Where the demo keeps its simulated hospitals' files."""
        return self.root / "simulated"

    def table_path(self, name: str) -> Path:
        return self.root / "tables" / name

    def delta(self, name: str, version: int | None = None) -> DeltaTable:
        path = self.table_path(name)
        delta = DeltaTable(str(path), version=version)
        # delta-rs passes over an entry that is cut short, and so over its rows. A bucket stores none in part.
        if on_disk(path):
            check_log(path, delta.version())
        return delta

    def settings(self) -> "Settings":
        from ...schemas.settings import Settings
        from ...schemas.settings.section import read_toml
        from ...schemas.settings.tasks import merged, read_tasks

        content = read_toml(self.settings_path) if self.settings_path.exists() else {}
        tasks = read_tasks(self.root / "tasks")
        origin = f"{self.settings_path}" + f" or {self.root / 'tasks'}" * bool(tasks)
        return Settings.parse(merged({"tasks": tasks}, content), origin)

    @contextmanager
    def editing_settings(self) -> Iterator["TOMLDocument"]:
        """The settings file to change in place, with its comments kept."""
        import tomlkit

        with self.lock("settings"):
            path = self.settings_path
            document = tomlkit.parse(path.read_text(encoding="utf-8-sig") if path.exists() else "")
            yield document
            replace_file(path, tomlkit.dumps(document))

    def has_tables(self) -> bool:
        return (self.table_path("source_files") / "_delta_log").exists()

    def snapshot(self) -> "Snapshot":
        if (content := read_json(self.snapshot_path)) is None:
            if self.has_tables():
                raise damaged(self.snapshot_path)
            raise LungcastError(
                f"There is no lake at {self.root}. Name one with --lake, or make one with `lungcast backfill`."
            )
        if not isinstance(content, dict) or "format" not in content:
            raise damaged(self.snapshot_path)
        if content["format"] > FORMAT_VERSION:
            raise LungcastError(f"The lake at {self.root} was written by a later Lungcast. Upgrade to open it.")
        if not {"versions", "salt"} <= content.keys():
            raise damaged(self.snapshot_path)
        return Snapshot(self, content["versions"], content["salt"], content["format"], content.get("contracts", {}))

    def lock(self, name: str, *, shared: bool = False, wait: bool = True) -> AbstractContextManager[None]:
        """Without `wait`, a taken lock raises BlockingIOError."""
        return lock(self.root / "locks" / quote(name, safe=""), shared=shared, wait=wait)


@dataclass(frozen=True)
class Snapshot:
    """The lake at one moment. Keyword arguments select partitions, by one value or a list of them.

    A table that the lake does not have yet reads as empty, and a column as null. `contracts` holds the fingerprint of
    the contract that each Delta table was last brought up to.
    """

    lake: Lake
    versions: dict[str, int]
    salt: str
    format: int = FORMAT_VERSION
    contracts: dict[str, str] = field(default_factory=dict)

    def delta(self, name: str) -> DeltaTable:
        return _version_of(self.lake, self.salt, name, self.versions[name])

    def paths(self, name: str) -> list[str]:
        check_sizes(sizes := self.sizes(name))
        return list(sizes)

    def sizes(self, name: str) -> dict[str, int]:
        """The bytes that each of the table's data files must have, by its path."""
        if name not in self.versions:
            return {}
        actions = self._actions(name)
        paths, sizes = (actions[column].to_pylist() for column in ("path", "size_bytes"))
        return {self._located(name, path): size for path, size in zip(paths, sizes, strict=True)}

    def _actions(self, name: str) -> Any:
        return self.delta(name).get_add_actions(flatten=True)

    def _located(self, name: str, path: str) -> str:
        return f"{self.lake.table_path(name)}/{unquote(path)}"

    def files(self, table: "Table", **partitions: Partition) -> "pl.DataFrame":
        """The table's data files: `path`, `rows`, and the value of each partition column."""
        import polars as pl

        schema = {"path": pl.String, "rows": pl.Int64} | {name: table.schema[name] for name in table.partitions}
        actions = pl.DataFrame(self._actions(table.name) if table.name in self.versions else None)
        if actions.is_empty():
            return pl.DataFrame(schema=schema)
        found = actions.select(
            pl.Series("path", [self._located(table.name, path) for path in actions["path"]]),
            pl.col("num_records").alias("rows"),
            "size_bytes",
            *(pl.col(f"partition.{name}").alias(name) for name in table.partitions),
        )
        wanted = (pl.col(name).is_in(as_list(value)) for name, value in partitions.items())
        found = found.filter(True, *wanted).sort(*table.partitions, "path")
        check_sizes(dict(found.select("path", "size_bytes").iter_rows()))
        return found.drop("size_bytes")

    def scan(self, table: "Table", **partitions: Partition) -> "pl.LazyFrame":
        return scan_files(table, self.files(table, **partitions)["path"].to_list())

    def read(self, table: "Table", **partitions: Partition) -> "pl.DataFrame":
        return self.scan(table, **partitions).collect()


@lru_cache(maxsize=64)
def _version_of(lake: Lake, _salt: str, name: str, version: int) -> DeltaTable:
    """A version never changes. The salt tells the lake from an earlier one in the same place."""
    return lake.delta(name, version)


def scan_files(table: "Table", paths: Sequence[str]) -> "pl.LazyFrame":
    """Read a table's data files, as a task does. They hold their partition columns, and may be older than others."""
    if not paths:
        return table.empty().lazy()
    return scan_parquet(paths, schema=table.schema, missing_columns="insert", extra_columns="ignore")


def scan_parquet(paths: Sequence[str], **options: Any) -> "pl.LazyFrame":
    import polars as pl

    return pl.scan_parquet(list(paths), glob=False, hive_partitioning=False, **options)


def as_list(value: Partition) -> list[Any]:
    return [value] if isinstance(value, str | int) else list(value)
