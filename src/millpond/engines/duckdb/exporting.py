"""Prepares a result for Arrow. DuckDB gives it an interval in nanoseconds, which wrap around after 292 years."""

from __future__ import annotations

from millpond.engines.duckdb.connection import identifier, string
from millpond.sql import types as t


def with_durations_as_numbers(query: str, schema: t.Schema) -> str:
    """The query, with each day-time interval as its microseconds."""
    if not t.holds(schema, t.IntervalType):
        return query
    columns = (_converted(f"#{position}", type_) for position, (_, type_) in enumerate(schema, 1))
    return f"SELECT {', '.join(columns)} FROM ({query})"


def _converted(sql: str, type_: t.DataType) -> str:
    match type_:
        case t.IntervalType() if not type_.in_months:
            return f"epoch_us({sql})"
        case t.ArrayType(element) if t.holds(element, t.IntervalType):
            return f"list_transform({sql}, lambda x: {_converted('x', element)})"
        case t.MapType(key, item) if t.holds(type_, t.IntervalType):
            keys = _converted(f"map_keys({sql})", t.ArrayType(key))
            return f"map({keys}, {_converted(f'map_values({sql})', t.ArrayType(item))})"
        case t.StructType(fields) if t.holds(type_, t.IntervalType):
            members = [
                f"{identifier(name)} := {_converted(f'struct_extract({sql}, {string(name)})', member)}"
                for name, member in fields
            ]
            return f"CASE WHEN {sql} IS NOT NULL THEN struct_pack({', '.join(members)}) END"
    return sql
