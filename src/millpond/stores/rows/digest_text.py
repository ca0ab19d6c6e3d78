"""Values as text for a digest. A cast would depend on the time zone, and spell `["a, b"]` as it does `["a", "b"]`."""

from __future__ import annotations

from sqlglot import exp

from millpond.engines import trees
from millpond.sql import types as t


def digest_text(value: trees.Node, type_: t.DataType, depth: int = 0) -> trees.Node:
    """Null only for null. Stored cursors depend on this form."""
    if isinstance(type_, t.MapType):
        entry = t.StructType((t.Field("key", type_.key), t.Field("value", type_.value)))
        return digest_text(trees.call("map_entries", value), t.ArrayType(entry), depth)
    if isinstance(type_, t.ArrayType):
        item = f"item{depth}"
        parts = trees.each(value, item, _part(exp.column(item), type_.element, depth))
        return _enclosed(trees.call("array_join", parts, trees.literal(",")))
    if isinstance(type_, t.StructType):
        fields = (_part(trees.member(value.copy(), name), inner, depth) for name, inner in type_)
        joined = trees.call("concat_ws", trees.literal(","), *fields)
        return trees.when(trees.not_(trees.is_null(value.copy())), _enclosed(joined))
    if type_ == t.BINARY:
        return trees.call("hex", value)
    return trees.cast(trees.call("unix_micros", value) if type_ == t.TIMESTAMP else value, t.STRING)


def _part(value: trees.Node, type_: t.DataType, depth: int) -> trees.Node:
    """Text is spelled in hexadecimal, so that it cannot hold a comma or a bracket."""
    is_text = type_ in (t.STRING, t.BINARY)
    text = _enclosed(trees.call("hex", value)) if is_text else digest_text(value, type_, depth + 1)
    return trees.call("coalesce", text, trees.literal("null"))


def _enclosed(text: trees.Node) -> trees.Node:
    return trees.call("concat", trees.literal("["), text, trees.literal("]"))
