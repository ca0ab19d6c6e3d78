"""Users' expressions, and the questions that checks and keyed writes ask of rows."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from millpond import sql
from millpond.diagnostics import Text
from millpond.engines import Engine, Frame, trees


def expression(text: Text) -> trees.Node:
    return exp.Paren(this=sql.parse_expression(text).unalias())


def is_true(condition: trees.Node) -> trees.Node:
    """False for null. Through NOT, anything but a condition is a mistake."""
    return trees.call("coalesce", trees.not_(trees.not_(condition)), exp.false())


def is_false(condition: trees.Node) -> trees.Node:
    return trees.call("coalesce", trees.not_(condition), exp.false())


def repeated_keys(engine: Engine, frame: Frame, key: Sequence[str]) -> Frame:
    query = trees.select(frame, *map(trees.column, key)).group_by(*map(trees.column, key), copy=False)
    return engine.derive(query.having(exp.GT(this=trees.count_all(), expression=trees.literal(1)), copy=False), frame)
