"""Keeping a lake small and quick: compacting tables, and deleting files that nothing refers to.

The run must be alone on the lake, or files that another writer has yet to commit would look abandoned.
"""

from deltalake import DeltaTable

from ..schemas.tables import TABLES
from . import progress
from .lake.change import Change
from .lake.run import Run
from .load.site import Store, source_files

_MOST_FILES = 16


def maintain(run: Run, keep_days: int) -> None:
    with progress.step("compact and vacuum"):
        _compact(run)
        for name in TABLES:
            table = DeltaTable(run.lake.table_path(name))
            table.vacuum(keep_days * 24, dry_run=False, enforce_retention_duration=False, full=True)
            table.cleanup_metadata()
        for site in run.settings.sites:
            Store.of(run.lake, site).sweep(source_files(run.lake.snapshot(), site).values())


def _compact(run: Run) -> None:
    """Merge the files of partitions that grow by appending. Shards are always written whole."""
    snapshot, change = run.lake.snapshot(), Change(run)
    for table in TABLES.values():
        files = snapshot.files(table)
        groups = files.partition_by(table.partitions) if table.partitions else [files]
        for group in (group for group in groups if group.height > _MOST_FILES):
            partition = {name: group[name][0] for name in table.partitions}
            change.replace(table, snapshot.read(table, **partition), **partition)
    change.commit()
