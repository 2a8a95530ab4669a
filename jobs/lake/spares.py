"""Second copies, in spare/, of the small files that nothing else could bring back.

They are the tables' logs, and the rows that say what the lake holds and serves. A bucket stores an object whole or not
at all, so there only the salt has one.
"""

from pathlib import Path

from .damage import last_checkpoint, log_entry
from .places import on_disk, replace_file
from .store import Lake, Snapshot

REGISTERS = ("sites", "source_files", "forgotten", "models", "monitoring")


def keep_spares(before: Snapshot, after: Snapshot) -> None:
    """Copy what is new in `after` or, at the end of a lake's first migration, all that it is read from."""
    lake, first = after.lake, after.contracts and not before.contracts
    if not lake.salt_path.exists():
        replace_file(lake.salt_path, after.salt)
    for name, version in after.versions.items() if on_disk(lake.root) else ():
        since = last_checkpoint(version) if first else before.versions.get(name, -1) + 1
        for number in range(since, version + 1):
            for kind in ("json", "checkpoint.parquet"):
                _copy(lake, log_entry(lake.table_path(name), number, kind))
        for path in map(Path, after.sizes(name) if name in REGISTERS and since <= version else ()):
            if not lake.spare_of(path).exists():
                _copy(lake, path)


def _copy(lake: Lake, path: Path) -> None:
    if path.exists():
        replace_file(lake.spare_of(path), path.read_bytes())


def prune_spares(snapshot: Snapshot) -> None:
    """Delete the spares of log entries that have expired, and of rows that have been replaced."""
    lake = snapshot.lake
    current = {path for name in REGISTERS for path in snapshot.sizes(name)}
    for spare in (lake.root / "spare").glob("tables/**/*.*") if on_disk(lake.root) else ():
        original = lake.root / spare.relative_to(lake.root / "spare")
        wanted = original.exists() if spare.parent.name == "_delta_log" else str(original) in current
        if spare.is_file() and not wanted:
            spare.unlink()
