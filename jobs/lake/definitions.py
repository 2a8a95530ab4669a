"""Making a Delta table say what its contract says: the columns, their comments and the description."""

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, Schema

from ...schemas.contract import Table
from ...schemas.settings.loading import MOST_KEPT_DAYS
from .store import Lake

# If the next version is taken, another writer has the lake now. delta-rs would go on to commit on top of its work.
ONE_TRY = CommitProperties(max_commit_retries=0)


def meet_contract(lake: Lake, table: Table) -> int:
    """Create the table or add to it, and return its version. A column is never dropped, and never changes its type."""
    plain = table.arrow_schema
    fields = [plain.field(column.name).with_metadata({"comment": column.comment}) for column in table.columns]
    schema = Schema.from_arrow(pa.schema(fields))
    delta = _open_or_create(lake, table, schema)
    comments = {field.name: field.metadata.get("comment") for field in delta.schema().fields}
    if new := [field for field in schema.fields if field.name not in comments]:
        delta.alter.add_columns(new, commit_properties=ONE_TRY)
    for column in table.columns:
        if comments.get(column.name, column.comment) != column.comment:
            delta.alter.set_column_metadata(column.name, {"comment": column.comment}, commit_properties=ONE_TRY)
    if delta.metadata().description != table.description:
        delta.alter.set_table_description(table.description, commit_properties=ONE_TRY)
    return delta.version()


def _open_or_create(lake: Lake, table: Table, schema: Schema) -> DeltaTable:
    return DeltaTable.create(
        str(lake.table_path(table.name)),
        schema,
        mode="ignore",
        partition_by=list(table.partitions),
        name=table.name,
        description=table.description,
        configuration={
            # Statistics would copy ids and values into the log, where erasing a patient cannot reach them.
            "delta.dataSkippingNumIndexedCols": "0",
            # By default the log forgets after a week when a file was replaced, and it would be vacuumed too soon.
            "delta.deletedFileRetentionDuration": f"interval {MOST_KEPT_DAYS} days",
        },
    )
