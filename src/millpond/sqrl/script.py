"""The tables, functions and mutations that a script declares."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from sqlglot import exp

from millpond.diagnostics import Origin
from millpond.engines import trees
from millpond.sql import types as t
from millpond.sql.flink.catalog import ARRIVAL, WATERMARK, SortKey
from millpond.sql.flink.types import BIGINT, FlinkColumn, Type, schema

CALLS = "_calls"
"""The table from which a function takes its values: `CALL`, then `p0`, `p1`, ... for its parameters."""
CALL = "_call"
"""Tells the calls of a batch apart, in `CALLS` and in the result."""

Hints = Mapping[str, tuple[str, ...]]
"""Each hint's arguments, by its name in lower case."""


class FunctionParameter(NamedTuple):
    """One parameter of a table function, and where its value comes from."""

    name: str
    type: Type
    source: Literal["argument", "parent", "claim"] = "argument"
    """The caller gives it, or it is the parent row's column `name`, or it comes from the caller's token."""
    claim: str | None = None
    """The claim's dotted path, without `auth.`."""
    doc: str | None = None


@dataclass(eq=False)
class Function:
    """A query that runs on request: a table's endpoint, a table function, a relationship, a subscription or a test."""

    name: str
    columns: tuple[FlinkColumn, ...]
    body: exp.Query
    """Spark SQL over the data objects of `reads`, each named by its id in lower case. Parameter `n` is the column
    `_calls.p{n}`. It gives `columns`, then the columns of `order` that are not among them, in no order."""
    reads: tuple[str, ...]
    parameters: tuple[FunctionParameter, ...] = ()
    order: tuple[SortKey, ...] = ()
    """The written or inherited order, then arrival or key. It may leave ties."""
    limit: int | None = None
    """The written LIMIT, which `body` has applied."""
    base: str | None = None
    """The table whose API type, and so whose relationships, the result has."""
    kind: Literal["table", "function", "relationship"] = "function"
    hints: Hints = field(default_factory=dict)
    doc: str | None = None
    origin: Origin | None = None
    written: int = 0
    """How many leading keys of `order` were written or inherited."""
    clock_columns: frozenset[str] = frozenset()
    """They hold NOW(), and so move with every run."""

    @cached_property
    def calls_schema(self) -> t.Schema:
        values = (t.Field(f"p{index}", parameter.type.spark) for index, parameter in enumerate(self.parameters))
        return t.Schema((t.Field(CALL, t.INT), *values))

    @cached_property
    def batched(self) -> exp.Query:
        """`body` for each row of `CALLS`, with `CALL` as its first column."""
        result = exp.TableAlias(this=exp.to_identifier("_result"))
        return exp.Select(
            expressions=[trees.column(CALL, CALLS), exp.Column(this=exp.Star(), table=exp.to_identifier("_result"))],
            from_=exp.From(this=exp.Table(this=exp.to_identifier(CALLS))),
            joins=[exp.Join(this=exp.Lateral(this=exp.Subquery(this=self.body.copy(), alias=result)), kind="CROSS")],
        )


@dataclass(eq=False)
class ScriptTable:
    """A stored table."""

    name: str
    columns: tuple[FlinkColumn, ...]
    data_object: str
    stored: t.Schema
    """The data object's columns: `columns`, then any that only keep the order, such as `ARRIVAL`."""
    key: tuple[str, ...] = ()
    order: tuple[SortKey, ...] = ()
    limit: int | None = None
    event_time: str | None = None
    base: str = ""
    """The table whose API type it has: its own name, unless it has the same columns as the one that it reads."""
    relationships: dict[str, Function] = field(default_factory=dict)
    hints: Hints = field(default_factory=dict)
    doc: str | None = None
    origin: Origin | None = None


@dataclass(eq=False)
class Mutation:
    """A table whose rows arrive through the API, which appends them to `log`."""

    name: str
    columns: tuple[FlinkColumn, ...]
    """All but the computed ones."""
    generated: Mapping[str, str]
    """The columns that the server fills, each with `uuid`, `timestamp` or `auth.<claim>`."""
    log: str
    """A Delta data object in Append mode. Until it exists, it counts as empty."""
    insert: Literal["single", "batch", "transaction"] = "single"
    doc: str | None = None
    origin: Origin | None = None
    watermark: str | None = None
    """The data object that has its watermark, if that follows its rows and not the clock."""

    @property
    def logged(self) -> tuple[FlinkColumn, ...]:
        """The log's columns. `ARRIVAL` has to grow from row to row."""
        names = (ARRIVAL, WATERMARK) if self.watermark else (ARRIVAL,)
        return (*self.columns, *(FlinkColumn(name, BIGINT) for name in names))

    @property
    def stored(self) -> t.Schema:
        """The same, in Spark's types."""
        return schema(self.logged)
