"""How a table's contract is written. Schemas, column comments and expectation suites are all generated from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import polars as pl

Kind = Literal["text", "int", "float", "bool", "time"]

TIME = pl.Datetime("us", "UTC")
_DTYPES: dict[Kind, pl.DataType] = {
    "text": pl.String(),
    "int": pl.Int64(),
    "float": pl.Float64(),
    "bool": pl.Boolean(),
    "time": TIME,
}


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    comment: str
    required: bool = False
    low: float | None = None
    high: float | None = None
    choices: Sequence[str] = ()


@dataclass(frozen=True)
class Table:
    """`grain` says what one row is, and `key` names the columns that tell rows apart, where some do."""

    name: str
    grain: str
    columns: Sequence[Column]
    key: Sequence[str] = ()
    partitions: Sequence[str] = ()

    @cached_property
    def schema(self) -> pl.Schema:
        return pl.Schema({column.name: _DTYPES[column.kind] for column in self.columns})

    @cached_property
    def arrow_schema(self) -> Any:
        return self.empty().to_arrow().schema

    def empty(self) -> pl.DataFrame:
        return pl.DataFrame(schema=self.schema)

    def conform(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The contract's columns, in its order and types. Optional columns that `rows` lacks become null."""
        have = rows.schema
        if have == self.schema:
            return rows
        if rows.is_empty():
            return self.empty()
        optional = [column.name for column in self.columns if not column.required and column.name not in have]
        rows = rows.with_columns(pl.lit(None).alias(name) for name in optional)
        return rows.select(self.schema.names()).cast(self.schema)


SITE = Column("site", "text", "The feed that sent the data.", required=True)
SHARD = Column("shard", "int", "Storage group of the encounter. It depends on the order of arrival.", required=True)
ENCOUNTER_ID = Column("encounter_id", "text", "The encounter, unique within its site.", required=True)
RUN_ID = Column("run_id", "text", "The run that wrote the row; see `runs`.", required=True)
