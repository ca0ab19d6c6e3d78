"""Functions that make rows. Each gives an array with one item for each row."""

from __future__ import annotations

from functools import partial

from millpond.sql import types as t
from millpond.sql.spark.rules.registry import Call, function
from millpond.sql.spark.rules.signatures import element_of
from millpond.sql.spark.translation.casts import make_struct, unify
from millpond.sql.spark.translation.values import NULL, Mistake, Value, identifier, typed

generator = partial(function, kind="generator")


@generator("explode explode_outer", "array|map!")
def _explode(call: Call, collection: Value) -> Value:
    if isinstance(collection.type, t.MapType):
        return call.apply("map_entries", collection)
    call.column = "col"
    return collection


@generator("posexplode posexplode_outer", "array|map!")
def _posexplode(call: Call, collection: Value) -> Value:
    is_map = isinstance(collection.type, t.MapType)
    items = call.apply("map_entries", collection) if is_map else collection
    item = element_of(items.type)
    if is_map and isinstance(item, t.StructType):
        fields = [(name, Value(type_, f"x.{identifier(name)}")) for name, type_ in item]
    else:
        fields = [("col", Value(item, "x"))]
    row = make_struct([("pos", typed("i - 1", t.INT)), *fields])
    return Value(t.ArrayType(row.type), f"list_transform({items.sql}, lambda x, i: {row.sql})")


@generator("inline inline_outer", "array")
def _inline(call: Call, structs: Value) -> Value:
    if not isinstance(element_of(structs.type), t.StructType):
        raise Mistake("inline takes an array of structs")
    return structs


@generator("stack", "int!, any, any...")
def _stack(call: Call, count: Value, *values: Value) -> Value:
    height = call.constant(count, "number of rows")
    if not height or not 0 < height <= 10_000:
        raise Mistake("stack makes 1 to 10,000 rows")
    width = -(-len(values) // height)
    cells = [*values, *[NULL] * (height * width - len(values))]
    if any(len({cell.type for cell in cells[index::width]} - {t.VOID}) > 1 for index in range(width)):
        raise Mistake("the values of each column of stack must have one type", "cast them")
    columns = [unify(cells[index::width], call.mode) for index in range(width)]
    rows = [make_struct([(f"col{i}", cell) for i, cell in enumerate(row)]) for row in zip(*columns, strict=True)]
    return call.apply("array", *rows)


@generator("range", "bigint, bigint?, bigint?, int?")
def _range(call: Call, *bounds: Value) -> Value:
    if any(bound.is_volatile for bound in bounds):
        raise Mistake("the bounds of range cannot be random")
    if len(bounds) > 2 and not call.constant(bounds[2], "step"):
        raise Mistake("the step of range cannot be 0")
    call.column = "id"
    return Value(t.ArrayType(t.BIGINT), f"range({', '.join(bound.sql for bound in bounds[:3])})")
