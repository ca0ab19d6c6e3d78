"""Values by which rows or elements are sorted, grouped or told apart."""

from __future__ import annotations

from millpond.sql import types as t
from millpond.sql.spark.translation.casts import make_struct
from millpond.sql.spark.translation.coercion import FLOATS
from millpond.sql.spark.translation.values import Mistake, Value, fill, identifier, typed


def sort_key(value: Value) -> str:
    """Spark sorts a null inside an array or struct first, and DuckDB last."""

    def ranked(type_: t.DataType, sql: str) -> str:
        return f"row({sql} IS NOT NULL, {sort_key(Value(type_, sql))})"

    match value.type:
        case t.ArrayType(element):
            return fill(f"list_transform($0, lambda x: {ranked(element, 'x')})", value)
        case t.StructType(fields):
            members = ", ".join(ranked(type_, f"($0).{identifier(name)}") for name, type_ in fields)
            return fill(f"CASE WHEN $0 IS NOT NULL THEN row({members}) END", value)
        case t.MapType():
            raise Mistake("maps have no order", "sort by map_entries(...)")
        case t.VARIANT:
            raise Mistake("variants have no order", "cast it to another type")
    return value.sql


def as_key(value: Value) -> Value:
    """Both engines take -0.0 and 0.0 for one key, which Spark gives back as 0.0."""
    match value.type:
        case t.ArrayType(element) if t.holds(element, *FLOATS):
            template = f"list_transform($0, lambda x: {as_key(Value(element, 'x')).sql})"
        case t.StructType(fields) if t.holds(value.type, *FLOATS):
            members = [(name, as_key(Value(type_, f"($0).{identifier(name)}"))) for name, type_ in fields]
            template = f"CASE WHEN $0 IS NOT NULL THEN {make_struct(members).sql} END"
        case _:
            return typed(f"{value.sql} + 0", value.type) if value.type in FLOATS else value
    return typed(fill(template, value), value.type)


def with_sorted_maps(value: Value) -> Value:
    """To GROUP BY, two maps with the same entries are one key, whatever their order."""
    if not t.holds(value.type, t.MapType):
        return value
    match value.type:
        case t.ArrayType(element):
            template = f"list_transform($0, lambda x: {with_sorted_maps(Value(element, 'x')).sql})"
        case t.StructType(fields):
            members = [(name, with_sorted_maps(Value(type_, f"($0).{identifier(name)}"))) for name, type_ in fields]
            template = f"CASE WHEN $0 IS NOT NULL THEN {make_struct(members).sql} END"
        case t.MapType(_, item):
            entry = f"row(x.key, {with_sorted_maps(Value(item, 'x.value')).sql})"
            template = f"map_from_entries(list_transform(list_sort(map_entries($0)), lambda x: {entry}))"
    return typed(fill(template, value), value.type)
