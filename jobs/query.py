"""Read-only SQL on the lake, through DuckDB."""

import glob
import re

import duckdb

from ..schemas.errors import LungcastError
from .lake.store import Lake, Snapshot

_CATALOGUE = {"show", "tables", "information_schema", "duckdb_columns", "duckdb_tables", "duckdb_views"}
_TYPES = {"string": "VARCHAR", "long": "BIGINT", "double": "DOUBLE", "boolean": "BOOLEAN", "timestamp": "TIMESTAMPTZ"}


def query(lake: Lake, sql: str) -> duckdb.DuckDBPyRelation:
    snapshot = lake.snapshot()
    # Spilling would put patient rows in a temporary folder outside the lake.
    config = {"autoinstall_known_extensions": False, "temp_directory": ""}
    connection = duckdb.connect(config=config)
    statements = connection.extract_statements(sql)
    if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
        raise LungcastError(
            "Give one query, such as SELECT, DESCRIBE or SHOW TABLES. The lake cannot be changed with SQL."
        )
    # Opening a table takes milliseconds, so only those that the query may mean are opened.
    words = set(re.findall(r"\w+", sql.lower()))
    for name in snapshot.versions:
        if name in words or words & _CATALOGUE:
            _attach(connection, snapshot, name, with_comments=bool(words & _CATALOGUE))
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    tables = str(lake.root / "tables")
    connection.execute(f"SET allowed_directories = [{_literal(tables)}, {_literal(glob.escape(tables))}]")
    connection.execute("SET enable_external_access = false; SET lock_configuration = true")
    return connection.sql(sql)


def _attach(connection: duckdb.DuckDBPyConnection, snapshot: Snapshot, name: str, *, with_comments: bool) -> None:
    fields = snapshot.delta(name).schema().fields
    if paths := snapshot.paths(name):
        files = ", ".join(_literal(glob.escape(path)) for path in paths)
        rows = f"FROM read_parquet([{files}], hive_partitioning = false)"
    else:
        columns = ", ".join(f'NULL::{_TYPES[getattr(field.type, "type", "")]} AS "{field.name}"' for field in fields)
        rows = f"SELECT {columns} WHERE false"
    connection.execute(f'CREATE VIEW "{name}" AS {rows}')
    if with_comments:
        comments = (f'COMMENT ON COLUMN "{name}"."{f.name}" IS {_literal(f.metadata["comment"])}' for f in fields)
        connection.execute(";".join(comments))


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
