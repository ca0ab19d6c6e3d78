"""Builds Spark SQL trees, for actions, stores, quality checks and the translation of Flink SQL."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from functools import reduce
from typing import Any, Protocol

from sqlglot import exp

from millpond import sql
from millpond.sql.types import (
    DATE,
    DOUBLE,
    TIMESTAMP,
    TIMESTAMP_NTZ,
    ArrayType,
    DataType,
    MapType,
    StructType,
)

Node = exp.Expr


class Named(Protocol):
    """Anything that a query can read by its name, such as a frame."""

    @property
    def name(self) -> str: ...


class HasNode(Protocol):
    """A tree together with facts about it, such as a translated Flink expression."""

    @property
    def node(self) -> Node: ...


def own(value: HasNode | Node | str | int) -> Node:
    """A node that can be put into a tree: one that is in a tree already is copied."""
    if isinstance(value, str | int):
        return exp.convert(value)
    node = _node_of(value)
    return node if node.parent is None else node.copy()


def _node_of(value: HasNode | Node) -> Node:
    return value if isinstance(value, exp.Expr) else value.node


def identifier(name: str) -> exp.Identifier:
    return exp.Identifier(this=name, quoted=True)


def column(name: str, table: str | None = None) -> exp.Column:
    return exp.Column(this=identifier(name), table=identifier(table) if table else None)


def named(value: HasNode | Node, name: str) -> exp.Alias:
    """`value AS name`"""
    return exp.Alias(this=own(value), alias=identifier(name))


def member(struct: HasNode | Node, name: str) -> Node:
    """`struct.name`"""
    return exp.Dot(this=_node_of(struct).copy(), expression=identifier(name))


def call(function: str, *arguments: Node) -> Node:
    return exp.Anonymous(this=function, expressions=list(arguments))


def cast(value: Node, type_: DataType) -> Node:
    return exp.Cast(this=value, to=sql.type_node(type_))


def try_cast(value: Node, type_: DataType) -> Node:
    return exp.TryCast(this=value, to=sql.type_node(type_))


def literal(value: Any) -> Node:
    if isinstance(value, datetime):
        return cast(exp.Literal.string(value.isoformat(" ")), TIMESTAMP if value.tzinfo else TIMESTAMP_NTZ)
    if isinstance(value, date):
        return cast(exp.Literal.string(value.isoformat()), DATE)
    if isinstance(value, float):
        return cast(exp.Literal.string(repr(value)), DOUBLE)
    if isinstance(value, Decimal):
        return exp.Literal.number(format(value, "f"))
    if isinstance(value, bytes):
        return call("unhex", exp.Literal.string(value.hex()))
    return exp.convert(value)


def when(condition: Node, then: Node, otherwise: Node | None = None) -> Node:
    return exp.Case(ifs=[exp.If(this=condition, true=then)], default=otherwise)


def is_null(value: Node) -> Node:
    return exp.Is(this=value, expression=exp.Null())


def not_(condition: Node) -> Node:
    return exp.Not(this=exp.Paren(this=condition))


def is_true(condition: Node) -> Node:
    """False for null. Through NOT, anything but a condition is a mistake."""
    return call("coalesce", not_(not_(condition)), exp.false())


def is_false(condition: Node) -> Node:
    """False for null."""
    return call("coalesce", not_(condition), exp.false())


def all_of(conditions: Iterable[Node]) -> Node:
    return connected(exp.And, list(conditions) or [exp.true()], parentheses=True)


def any_of(conditions: Iterable[Node]) -> Node:
    return connected(exp.Or, list(conditions) or [exp.false()], parentheses=True)


def connected(connector: type[exp.And | exp.Or], conditions: Sequence[Node], *, parentheses: bool = False) -> Node:
    """Joins conditions in a balanced tree, so that a thousand columns do not nest a thousand deep."""
    if len(conditions) == 1:
        return own(conditions[0])
    half = len(conditions) // 2
    left = connected(connector, conditions[:half], parentheses=parentheses)
    right = connected(connector, conditions[half:], parentheses=parentheses)
    if parentheses:
        return exp.Paren(this=connector(this=exp.Paren(this=left), expression=exp.Paren(this=right)))
    return connector(this=left, expression=right)


def same(left: Node, right: Node) -> Node:
    return exp.NullSafeEQ(this=left, expression=right)


def same_key(key: Iterable[str], left: str, right: str) -> Node:
    # Plain `=` never matches NULL, and concatenation confuses ("a", "bc") with ("ab", "c").
    return all_of(same(column(name, left), column(name, right)) for name in key)


def each(array: Node, variable: str, body: Node) -> Node:
    """`transform(array, variable -> body)`"""
    return call("transform", array, exp.Lambda(this=body, expressions=[exp.to_identifier(variable)]))


def struct(fields: Mapping[str, Node]) -> Node:
    return call("named_struct", *(node for name, value in fields.items() for node in (literal(name), value)))


def comparable(value: Node, type_: DataType, depth: int = 0) -> Node:
    """A form of the value that Spark can compare, which it cannot do with maps."""
    if "map<" not in str(type_):
        return value
    item = f"item{depth}"
    if isinstance(type_, ArrayType):
        return each(value, item, comparable(exp.column(item), type_.element, depth + 1))
    if isinstance(type_, StructType):
        fields = {name: comparable(member(value, name), inner, depth) for name, inner in type_}
        return when(not_(is_null(value)), struct(fields))
    if isinstance(type_, MapType):
        entry = exp.column(item)
        pair = {"key": member(entry, "key"), "value": comparable(member(entry, "value"), type_.value, depth + 1)}
        return call("sort_array", each(call("map_entries", value), item, struct(pair)))
    return value


def table(frame: Named, alias: str | None = None) -> exp.Table:
    return exp.Table(
        this=exp.to_identifier(frame.name), alias=exp.TableAlias(this=identifier(alias)) if alias else None
    )


def select(frame: Named, *values: Node, alias: str | None = None, where: Node | None = None) -> exp.Select:
    """`SELECT values FROM frame`; with no values, all of its columns."""
    everything = exp.Column(this=exp.Star(), table=identifier(alias)) if alias else exp.Star()
    return exp.Select(
        expressions=list(values) or [everything],
        from_=exp.From(this=table(frame, alias)),
        where=exp.Where(this=where) if where is not None else None,
    )


def join(query: exp.Select, kind: str, frame: Named, alias: str, on: Node) -> exp.Select:
    """Adds a join such as `LEFT ANTI` or `FULL OUTER`."""
    side, _, kind = kind.rpartition(" ")
    query.append("joins", exp.Join(this=table(frame, alias), side=side or None, kind=kind, on=on))
    return query


def union_all(queries: Sequence[exp.Query]) -> exp.Query:
    return reduce(lambda left, right: exp.Union(this=left, expression=right, distinct=False), queries)


def count_all() -> Node:
    return call("count", exp.Star())
