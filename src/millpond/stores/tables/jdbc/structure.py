"""The statements that create a table, or make room in it for new columns and wider values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from millpond.diagnostics import ProjectError
from millpond.sql import types as t
from millpond.stores.columns.evolution import fits
from millpond.stores.tables.jdbc.dialect import DatabaseColumn
from millpond.stores.tables.jdbc.reader import DatabaseReader


def creation(table: DatabaseReader, schema: t.Schema) -> str:
    """With no primary key: ours may hold null, and repeats in a history."""
    dialect = table.dialect
    columns = ", ".join(f"{dialect.quote(name)} {dialect.native(type_)}" for name, type_ in schema)
    return f"CREATE TABLE {table.source} ({columns}) {table.store.option('createTableOptions') or ''}".rstrip()


def alterations(table: DatabaseReader, columns: Sequence[DatabaseColumn], schema: t.Schema) -> Iterator[str]:
    dialect = table.dialect
    stored = {column.name.lower(): column for column in columns}
    for name, type_ in schema:
        words = {"table": table.source, "column": dialect.quote(name), "type": dialect.native(type_)}
        if not (column := stored.get(name.lower())):
            yield dialect.add.format(**words)
        elif column.type != t.UNKNOWN and not fits(type_, column.type) and fits(column.type, type_):
            if dialect.widening_drops_default and column.filled:
                message = f"column '{name}' of '{table.store.id}' must become {type_}, which would drop its default"
                raise ProjectError(message, table.store.origin, "alter it yourself")
            null = "NOT NULL" if column.required else "NULL"
            yield from (statement.format(**words, null=null) + column.comment for statement in dialect.widen)
        elif column.required and name.lower() in table.left_out and dialect.allow_null:
            yield dialect.allow_null.format(**{**words, "type": column.native}) + column.comment
