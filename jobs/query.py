"""Read-only SQL on the lake, through DuckDB."""

import glob
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, date, datetime, time

import duckdb
from deltalake.exceptions import DeltaError

from ..schemas.contract import Table
from ..schemas.errors import LungcastError
from ..schemas.tables import TABLES
from ..schemas.views import VIEWS
from .lake.inspection import naming_damage
from .lake.places import file_system, on_disk
from .lake.store import Lake, Snapshot

_CATALOGUE = {"show", "tables", "information_schema", "duckdb_columns", "duckdb_tables", "duckdb_views"}
_TYPES = {"text": "VARCHAR", "int": "BIGINT", "float": "DOUBLE", "bool": "BOOLEAN", "time": "TIMESTAMPTZ"}
_EXPLAIN = re.compile(r"^explain\b\s*(analy[sz]e\b|\(\s*(analy[sz]e|format)\b[\w\s,]*\))?", re.IGNORECASE)
_QUERY_FAULTS = (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException)
_GONE = "That version of the lake is no longer kept. `load.keep_versions_days` says how long versions stay."


def query(source: Lake | Snapshot, sql: str, parameters: Sequence[object] = ()) -> duckdb.DuckDBPyRelation:
    """Each ? in the query stands for one of the parameters, which are never read as SQL."""
    snapshot = source.snapshot() if isinstance(source, Lake) else source
    # Spilling would put patient rows in a temporary folder outside the lake.
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": ""})
    if not _only_reads(connection, sql):
        raise LungcastError(
            "Give one query, such as SELECT, PIVOT, EXPLAIN or SHOW TABLES. The lake cannot be changed with SQL."
        )
    if not on_disk(snapshot.lake.root):
        connection.register_filesystem(file_system(snapshot.lake.root)[0])
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    with naming_damage(snapshot.lake):
        _attach(connection, snapshot, sql, set())
    tables = str(snapshot.lake.root / "tables")
    connection.execute(f"SET allowed_directories = [{_literal(tables)}, {_literal(glob.escape(tables))}]")
    connection.execute("SET enable_external_access = false; SET lock_configuration = true")
    return connection.sql(sql, params=list(parameters) or None)


def _only_reads(connection: duckdb.DuckDBPyConnection, sql: str) -> bool:
    statements = connection.extract_statements(sql)
    if len(statements) != 1:
        return False
    if (kind := statements[0].type) == duckdb.StatementType.SELECT:
        return True
    if kind not in (duckdb.StatementType.EXPLAIN, duckdb.StatementType.MULTI):
        return False
    # EXPLAIN ANALYZE runs its statement, and any statement with a PIVOT in it is a MULTI, a COPY too.
    inner = _EXPLAIN.sub("", _bare(sql))
    try:
        # Only a query can be a subquery.
        return len(connection.extract_statements(f"FROM ({inner})")) == 1
    except duckdb.ParserException:
        return False


def _bare(sql: str) -> str:
    """A statement without its comments and semicolons."""
    text, tokens = sql.encode(), duckdb.tokenize(sql)
    ends = [*(start for start, _ in tokens[1:]), len(text)]
    words = (text[a:b].decode() for (a, kind), b in zip(tokens, ends, strict=True) if kind != duckdb.token_type.comment)
    return "".join(word if word.strip() != ";" else " " for word in words)


def snapshot_as_of(lake: Lake, moment: str | None) -> Snapshot:
    """The lake as a run left it. Name the run, or a time for the last run that had ended by then."""
    now = lake.snapshot()
    if moment is None:
        return now
    ended = "SELECT output_versions FROM runs WHERE run_id = ? OR end_time <= ? ORDER BY end_time DESC LIMIT 1"
    found = query(now, ended, [moment, _instant(moment)]).fetchall()
    if not found:
        raise LungcastError(
            f"No run is called {moment!r} or had ended by then. Give a run_id from `runs`, or a time such as "
            "2025-03-01T06:00."
        )
    return replace(now, versions=json.loads(found[0][0]))


@contextmanager
def plain_errors(lake: Lake) -> Iterator[None]:
    """Around a query and the reading of its rows: say what went wrong, without quoting a value."""
    try:
        with naming_damage(lake, but=_QUERY_FAULTS):
            yield
    except (duckdb.ConversionException, duckdb.OutOfRangeException, duckdb.InvalidInputException) as error:
        raise LungcastError(f"A value does not fit the query ({type(error).__name__}). Try TRY_CAST or TRY.") from None
    except (duckdb.Error, DeltaError) as error:
        gone = re.search("No files found|No such file|FileNotFoundError|Invalid table version", str(error))
        raise LungcastError(_GONE if gone else str(error)) from None


def _instant(text: str) -> datetime | None:
    """A date stands for its end, and a time without an offset is in UTC."""
    try:
        moment = datetime.fromisoformat(text) if ":" in text else datetime.combine(date.fromisoformat(text), time.max)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC)


def _attach(connection: duckdb.DuckDBPyConnection, snapshot: Snapshot, sql: str, attached: set[str]) -> None:
    """Opening a table takes milliseconds, so only those that the query may mean are opened."""
    words = set(re.findall(r"\w+", sql.lower()))
    listing = bool(words & _CATALOGUE)
    for name in (name for name in (*TABLES, *VIEWS) if name not in attached and (listing or name in words)):
        attached.add(name)
        if name in VIEWS:
            _attach(connection, snapshot, VIEWS[name].sql, attached)
            connection.execute(f"CREATE VIEW {name} AS {VIEWS[name].sql}")
            connection.execute(f"COMMENT ON VIEW {name} IS {_literal(VIEWS[name].comment)}")
        else:
            _attach_table(connection, snapshot.paths(name), TABLES[name], with_comments=listing)


def _attach_table(
    connection: duckdb.DuckDBPyConnection, paths: list[str], table: Table, *, with_comments: bool
) -> None:
    """The columns are the contract's, and null in the files that are older than they are."""
    types = {column.name: _TYPES[column.kind] for column in table.columns}
    if paths:
        files = ", ".join(_literal(glob.escape(path)) for path in paths)
        schema = ", ".join(f"'{c}': {{name: '{c}', type: '{kind}', default_value: NULL}}" for c, kind in types.items())
        rows = f"FROM read_parquet([{files}], hive_partitioning = false, schema = MAP {{{schema}}})"
    else:
        columns = ", ".join(f'NULL::{kind} AS "{name}"' for name, kind in types.items())
        rows = f"SELECT {columns} WHERE false"
    connection.execute(f'CREATE VIEW "{table.name}" AS {rows}')
    if with_comments:
        comments = [f'COMMENT ON COLUMN "{table.name}"."{c.name}" IS {_literal(c.comment)}' for c in table.columns]
        comments.append(f'COMMENT ON VIEW "{table.name}" IS {_literal(table.description)}')
        connection.execute(";".join(comments))


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
