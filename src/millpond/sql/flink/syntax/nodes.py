"""The syntax tree. Operators and special forms are calls, so that one table of rules covers all of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from millpond.sql.flink.syntax.tokens import Place
from millpond.sql.flink.types import Type


@dataclass
class Expression:
    at: Place


@dataclass
class Constant(Expression):
    kind: str
    """`string`, `number`, `bytes`, `TRUE`, `FALSE`, `NULL`, `INTERVAL` or `INTERVAL_MONTHS`."""
    text: str = ""


@dataclass
class Name(Expression):
    parts: Sequence[str]


@dataclass
class Star(Expression):
    qualifier: Sequence[str] = ()


@dataclass
class ParameterReference(Expression):
    name: str


@dataclass
class Cast(Expression):
    value: Expression
    type: Type
    trying: bool = False


@dataclass
class Order:
    value: Expression
    descending: bool = False
    nulls_first: bool = True


@dataclass
class WindowSpec:
    partition: Sequence[Expression] = ()
    order: Sequence[Order] = ()
    unit: str | None = None
    """ROWS or RANGE."""
    bounds: Sequence[tuple[Expression | str, str | None]] = ()
    """Each a distance, `UNBOUNDED` or `CURRENT ROW`, with its side."""


@dataclass
class FunctionCall(Expression):
    name: str
    """In lower case."""
    arguments: Sequence[Expression]
    distinct: bool = False
    ignore_nulls: bool = False
    filter: Expression | None = None
    over: WindowSpec | str | None = None


@dataclass
class Subquery(Expression):
    query: QueryNode
    test: str | None = None
    """`exists`, `in`, or None for its one value."""
    operands: Sequence[Expression] = ()


@dataclass(kw_only=True)
class FromItem:
    at: Place
    alias: str | None = None
    names: Sequence[str] = ()


@dataclass
class TableReference(FromItem):
    parts: Sequence[str]
    as_of: Expression | None = None


@dataclass
class Derived(FromItem):
    query: QueryNode
    lateral: bool = False


@dataclass
class Unnest(FromItem):
    value: Expression
    ordinality: bool = False


@dataclass
class TableArgument(Expression):
    source: FromItem
    partition: Sequence[Expression] = ()


@dataclass
class TableCall(FromItem):
    parts: Sequence[str]
    arguments: Sequence[tuple[str | None, Expression]]
    """Each with its name, if it is given by name."""


@dataclass
class Join(FromItem):
    left: FromItem
    right: FromItem
    side: str | None = None
    on: Expression | None = None
    using: Sequence[str] | None = None
    """Empty for a natural join."""


@dataclass(kw_only=True)
class QueryNode:
    at: Place
    ctes: Sequence[Derived] = ()
    recursive: bool = False
    order: Sequence[Order] = ()
    limit: int | None = None
    offset: int = 0


@dataclass
class Select(QueryNode):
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
    rows: Sequence[Sequence[Expression]]


@dataclass
class Combination(QueryNode):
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
