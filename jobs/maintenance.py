"""Keeping a lake small and quick: compacting tables, and deleting files that nothing refers to.

The run must be alone on the lake, or files that another writer has yet to commit would look abandoned.
"""

from functools import partial

from ..schemas.contract import Table
from ..schemas.tables import TABLES
from . import progress
from .lake import journal
from .lake.change import Change
from .lake.files import DataFile, write_rows
from .lake.locks import check_leases
from .lake.places import remove_folder
from .lake.run import Run
from .lake.spares import prune_spares
from .lake.store import Lake, Partition, Snapshot
from .load.site import Store, source_files
from .spark import run_tasks

_MOST_FILES = 16


def maintain(run: Run, keep_days: int) -> None:
    with progress.step("compact and vacuum"):
        remove_folder(run.scratch.parent)
        _remove_tensors(run)
        _compact(run)
        _vacuum(run.lake, keep_days)
        prune_spares(run.lake.snapshot())
        for site in run.settings.sites:
            check_leases()
            Store.of(run.lake, site).sweep(source_files(run.lake.snapshot(), site).values())


def _remove_tensors(run: Run) -> None:
    """No training is running, so any tensors are those of one that was interrupted."""
    # Without their manifest, what a kill leaves of them is not taken for whole.
    for manifest in (run.lake.root / "tensors").glob("*/*/_manifest"):
        manifest.unlink()
    remove_folder(run.lake.root / "tensors")


def _vacuum(lake: Lake, keep_days: int) -> None:
    versions = {}
    for name in TABLES:
        check_leases()
        table = lake.delta(name)
        table.vacuum(keep_days * 24, dry_run=False, enforce_retention_duration=False, full=True)
        table.cleanup_metadata()
        versions[name] = table.version()
    # A vacuum notes itself in the table's log. The snapshot follows, so that those entries get their spares too.
    with journal.committing(lake):
        journal.move_snapshot(lake, versions)


def _compact(run: Run) -> None:
    """Merge the files of partitions that grow by appending. Shards are always written whole."""
    snapshot, change = run.lake.snapshot(), Change(run)
    for table in TABLES.values():
        files = snapshot.files(table)
        groups = files.partition_by(table.partitions) if table.partitions else [files]
        crowded = [{name: g[name][0] for name in table.partitions} for g in groups if g.height > _MOST_FILES]
        merge = partial(_merged, snapshot, table)
        # What names no encounter may pass through the driver, which spares a quiet night the start of Spark.
        of_patients = "encounter_id" in table.schema
        merged = run_tasks(run, f"compact {table.name}", merge, crowded) if of_patients else map(merge, crowded)
        for partition, files in zip(crowded, merged, strict=True):
            change.replace(table, files, **partition)
    change.commit()


def _merged(snapshot: Snapshot, table: Table, partition: dict[str, Partition]) -> list[DataFile]:
    return write_rows(snapshot.lake, table, snapshot.read(table, **partition))
