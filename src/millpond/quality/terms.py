"""Users' expressions, and the questions that checks and keyed writes ask of rows."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from millpond import sql
from millpond.diagnostics import ProjectError, Text, suggest
from millpond.engines import Engine, Frame, trees
from millpond.model import Settings


def expression(text: Text) -> trees.Node:
    """Parses a user's expression, which may not read another table."""
    value = sql.parse_expression(text).unalias()
    for table in value.find_all(exp.Table):
        if isinstance(table.this, exp.Identifier) and not value.find(exp.With):
            hint = "join that table in a transformer"
            raise ProjectError(
                f"this expression cannot read '{table.name}'", text.locate(table.this.meta.get("start", 0)), hint
            )
    return exp.Paren(this=value)


def require_columns(settings: Settings, field: str, rows: Frame, what: str) -> None:
    """Raises if a setting names a column that the rows lack."""
    for index, name in enumerate(getattr(settings, field)):
        if not rows.schema.find(name):
            hint = suggest(name, rows.schema.names, listing="the columns are")
            raise ProjectError(f"{what} '{name}' is not among the columns", settings.origin_of(field, index), hint)


def repeated_keys(engine: Engine, frame: Frame, key: Sequence[str]) -> Frame:
    """Plans the keys that more than one row has."""
    query = trees.select(frame, *map(trees.column, key)).group_by(*map(trees.column, key), copy=False)
    return engine.derive(query.having(exp.GT(this=trees.count_all(), expression=trees.literal(1)), copy=False), frame)
