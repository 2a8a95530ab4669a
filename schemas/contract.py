"""How a table's contract is written. Schemas, column comments and expectation suites are all generated from it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Literal

# `lungcast sql` reads the contracts, and answers sooner without Polars.
if TYPE_CHECKING:
    import polars as pl

    TIME: pl.Datetime

Kind = Literal["text", "int", "float", "bool", "time"]


def __getattr__(name: str) -> "pl.DataType":
    if name != "TIME":
        raise AttributeError(name)
    return _dtypes()["time"]


@cache
def _dtypes() -> "dict[Kind, pl.DataType]":
    import polars as pl

    time = pl.Datetime("us", "UTC")
    return {"text": pl.String(), "int": pl.Int64(), "float": pl.Float64(), "bool": pl.Boolean(), "time": time}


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

    @property
    def description(self) -> str:
        return f"One row per {self.grain}."

    @cached_property
    def fingerprint(self) -> str:
        """A digest of all that the Delta table says about itself."""
        said = [self.description, [(column.name, column.kind, column.comment) for column in self.columns]]
        return hashlib.sha256(ascii(said).encode()).hexdigest()[:12]

    @cached_property
    def schema(self) -> "pl.Schema":
        import polars as pl

        return pl.Schema({column.name: _dtypes()[column.kind] for column in self.columns})

    @cached_property
    def arrow_schema(self) -> Any:
        return self.empty().to_arrow().schema

    def empty(self) -> "pl.DataFrame":
        return self.schema.to_frame()

    def conform(self, rows: "pl.DataFrame") -> "pl.DataFrame":
        """The contract's columns, in its order and types. Optional columns that `rows` lacks become null."""
        import polars as pl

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
