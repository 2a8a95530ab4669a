"""A change to the lake: staged, put through each table's gate, then published whole."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime

import polars as pl

from ...schemas.contract import Table
from ...schemas.errors import LungcastError
from ...schemas.expectations import Verdict, check_table
from ...schemas.tables.provenance import DATA_QUALITY, RUNS
from . import journal
from .files import DataFile, write_rows
from .journal import Edit
from .keys import repeats_between_files
from .run import Run
from .store import Partition, Snapshot

Rows = pl.DataFrame | Sequence[DataFile]


class Change:
    """Rows are a frame, or the files that tasks wrote with `write_rows` or `write_batches`.

    A task can stage a change and return it, for the driver to `include` in its own.
    """

    def __init__(self, run: Run, site: str | None = None) -> None:
        self._run, self._site = run, site
        self._edits: list[Edit] = []
        self._updates: list[tuple[Table, Callable[[pl.DataFrame], pl.DataFrame]]] = []
        self._verdicts: list[dict[str, object]] = []

    def append(self, table: Table, rows: Rows) -> None:
        if files := self._files(table, rows):
            self._edits.append(Edit(table, files, None))

    def replace(self, table: Table, rows: Rows, **partitions: Partition) -> None:
        """Put the rows in place of these partitions, or of the whole table if none is named."""
        self._edits.append(Edit(table, self._files(table, rows), partitions))

    def update(self, table: Table, function: Callable[[pl.DataFrame], pl.DataFrame]) -> None:
        """Replace a small table by a function of its rows as of the commit, so no other writer's are lost."""
        self._updates.append((table, function))

    def include(self, other: "Change") -> None:
        """Take over what a task has staged in a change of its own."""
        self._edits += other._edits
        self._updates += other._updates
        self._verdicts += other._verdicts

    def record(self, gate: str, subject: str, verdicts: Sequence[Verdict]) -> None:
        """Add a gate's verdicts to `data_quality`."""
        shared = {"site": self._site, "run_id": self._run.run_id, "time": datetime.now(UTC)}
        self._verdicts += [
            shared
            | {"gate": gate, "subject": subject, "expectation": v.check.words, "success": v.success, "broken": v.broken}
            for v in verdicts
        ]

    def commit(self) -> None:
        """Publish everything or, if a table fails its gate, only the verdicts."""
        updated = [table.name for table, _ in self._updates]
        names = updated + [edit.table.name for edit in self._edits]
        if any(names.count(name) > 1 for name in updated):
            raise ValueError("An update replaces its whole table, so it must be that table's only edit in a change.")
        faults = self._gate(self._edits, repeats_between_files(self._run, self._edits))
        with journal.opened(self._run.lake) as opened:
            snapshot = self._run.lake.snapshot()
            updates = [
                Edit(table, self._files(table, function(snapshot.read(table))), {}) for table, function in self._updates
            ]
            faults += self._gate(updates, repeats_between_files(self._run, updates))
            edits = self._with_provenance(snapshot, [] if faults else self._edits + updates)
            journal.commit(self._run.lake, opened, edits)
        if faults:
            raise LungcastError(f"Nothing was published, and the last good tables stand. {' '.join(faults)}")

    def _files(self, table: Table, rows: Rows) -> Sequence[DataFile]:
        return write_rows(self._run.lake, table, rows) if isinstance(rows, pl.DataFrame) else rows

    def _gate(self, edits: Sequence[Edit], repeats: dict[str, int]) -> list[str]:
        faults = []
        for edit in edits:
            if not edit.files:
                continue
            witnesses = [witness for file in edit.files for witness in file.witnesses]
            verdicts = check_table(edit.table, witnesses, repeats.get(edit.table.name, 0))
            self.record("table", edit.table.name, verdicts)
            faults += [
                f"{'Broken check' if verdict.broken else 'Bad data'} in {edit.table.name}: {verdict.check.words}."
                for verdict in verdicts
                if not verdict.success
            ]
        return faults

    def _with_provenance(self, snapshot: Snapshot, edits: list[Edit]) -> list[Edit]:
        if self._verdicts:
            verdicts = pl.DataFrame(self._verdicts, schema=DATA_QUALITY.schema)
            edits = [*edits, Edit(DATA_QUALITY, self._files(DATA_QUALITY, verdicts), None)]
        # The run's row rides on each commit, so that whatever a killed run published can still be traced.
        versions = journal.versions_after(snapshot, [*edits, Edit(RUNS, [], {})])
        others = snapshot.read(RUNS).filter(pl.col("run_id") != self._run.run_id)
        runs = pl.concat([others, self._run.as_row(versions)])
        return [*edits, Edit(RUNS, self._files(RUNS, runs), {})]
