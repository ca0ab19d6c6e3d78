"""The syntax tree. Operators and special forms are calls, so that one table of rules covers all of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from millpond.sql.flink.syntax.tokens import Place
from millpond.sql.flink.types import Type


@dataclass
class Expression:
    """The base of the nodes that stand for a value."""

    at: Place


@dataclass
class Constant(Expression):
    """A literal."""

    kind: str
    """`string`, `number`, `bytes`, `TRUE`, `FALSE`, `NULL`, `INTERVAL` or `INTERVAL_MONTHS`."""
    text: str = ""


@dataclass
class Name(Expression):
    """A column or a field, perhaps with qualifiers."""

    parts: Sequence[str]


@dataclass
class Star(Expression):
    """`*` or `table.*`."""

    qualifier: Sequence[str] = ()


@dataclass
class ParameterReference(Expression):
    """A use of a table function's parameter."""

    name: str


@dataclass
class Cast(Expression):
    """`CAST` or `TRY_CAST`."""

    value: Expression
    type: Type
    trying: bool = False


@dataclass
class Order:
    """One key of `ORDER BY`."""

    value: Expression
    descending: bool = False
    nulls_first: bool = True


@dataclass
class WindowSpec:
    """What follows `OVER`."""

    partition: Sequence[Expression] = ()
    order: Sequence[Order] = ()
    unit: str | None = None
    """ROWS or RANGE."""
    bounds: Sequence[tuple[Expression | str, str | None]] = ()
    """Each a distance, `UNBOUNDED` or `CURRENT ROW`, with its side."""


@dataclass
class FunctionCall(Expression):
    """A call of a function or an operator."""

    name: str
    """In lower case."""
    arguments: Sequence[Expression]
    distinct: bool = False
    ignore_nulls: bool = False
    filter: Expression | None = None
    over: WindowSpec | str | None = None


@dataclass
class Subquery(Expression):
    """A query inside an expression."""

    query: QueryNode
    test: str | None = None
    """`exists`, `in`, or None for its one value."""
    operands: Sequence[Expression] = ()


@dataclass(kw_only=True)
class FromItem:
    """The base of the nodes that can follow `FROM`."""

    at: Place
    alias: str | None = None
    names: Sequence[str] = ()


@dataclass
class TableReference(FromItem):
    """A table that is given by its name."""

    parts: Sequence[str]
    as_of: Expression | None = None


@dataclass
class Derived(FromItem):
    """A subquery after `FROM`, or a definition of `WITH`."""

    query: QueryNode
    lateral: bool = False


@dataclass
class Unnest(FromItem):
    """`UNNEST(value)`."""

    value: Expression
    ordinality: bool = False


@dataclass
class TableArgument(Expression):
    """A table that is passed to a function."""

    source: FromItem
    partition: Sequence[Expression] = ()


@dataclass
class TableCall(FromItem):
    """A call of a table function."""

    parts: Sequence[str]
    arguments: Sequence[tuple[str | None, Expression]]
    """Each with its name, if it is given by name."""


@dataclass
class Join(FromItem):
    """A join of two sources."""

    left: FromItem
    right: FromItem
    side: str | None = None
    on: Expression | None = None
    using: Sequence[str] | None = None
    """Empty for a natural join."""


@dataclass(kw_only=True)
class QueryNode:
    """The base of the nodes that are queries, with the clauses that all of them can have."""

    at: Place
    ctes: Sequence[Derived] = ()
    recursive: bool = False
    order: Sequence[Order] = ()
    limit: int | None = None
    offset: int = 0


@dataclass
class Select(QueryNode):
    """One `SELECT`."""

    items: Sequence[tuple[Expression, str | None]]
    source: FromItem | None = None
    where: Expression | None = None
    group: Sequence[Expression] | None = None
    having: Expression | None = None
    qualify: Expression | None = None
    distinct: bool = False
    windows: Sequence[tuple[str, WindowSpec]] = ()
    keeps_order: bool = False
    """The order of its source has to last, even by a column that is not selected."""


@dataclass
class Values(QueryNode):
    """`VALUES` with its rows."""

    rows: Sequence[Sequence[Expression]]


@dataclass
class Combination(QueryNode):
    """`UNION`, `INTERSECT` or `EXCEPT`."""

    operator: str
    distinct: bool
    queries: Sequence[QueryNode]


@dataclass
class Latest(QueryNode):
    """`DISTINCT source ON key ORDER BY ranking`"""

    source: TableReference
    key: Sequence[Name]
    ranking: Sequence[Order]
    only_changes: bool = False


@dataclass
class Addition(QueryNode):
    """`Table.name := value`"""

    query: QueryNode
    name: str
    value: Expression


@dataclass
class ColumnDefinition:
    """A column of CREATE TABLE, or a parameter of a table function."""

    at: Place
    name: str
    type: Type | None = None
    computed: Expression | None = None
    metadata: str | None = None
    doc: str | None = None
