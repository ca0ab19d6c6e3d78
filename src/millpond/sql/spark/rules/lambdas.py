"""Functions that take a lambda. The lambda's value is a Python function from typed variables to its typed body."""

from __future__ import annotations

from millpond.sql import types as t
from millpond.sql.spark.rules.collections import map_type, sorted_array
from millpond.sql.spark.rules.registry import Call, function
from millpond.sql.spark.rules.signatures import element_of
from millpond.sql.spark.translation.casts import unify
from millpond.sql.spark.translation.values import Mistake, Value, typed


def _names(call: Call) -> tuple[str, str, str]:
    """Variables are named by their depth, so that equal expressions have equal text."""
    return f"_v{call.depth}a", f"_v{call.depth}b", f"_v{call.depth}c"


def _run(call: Call, lambda_: Value, *values: Value, optional: int = 0) -> Value:
    body: Value = lambda_.literal(*values, optional=optional)
    call.mode = call.mode.over([body])
    return body


def _test(call: Call, body: Value) -> str:
    if body.type not in (t.BOOLEAN, t.VOID, t.UNKNOWN):
        raise Mistake(f"the lambda of {call.name} must give a boolean, and it gives {body.type}")
    return call.cast(body, t.BOOLEAN).sql


def _per_element(call: Call, array: Value, lambda_: Value, *, indexed: bool = True) -> tuple[str, Value]:
    item, index, _ = _names(call)
    values = [Value(element_of(array.type), item), typed(f"{index} - 1", t.INT)]
    body = _run(call, lambda_, *values[: 1 + indexed], optional=indexed)
    uses_index = any(part.sql == values[1].sql for part in body.parts())
    return f"lambda {item}, {index}" if uses_index else f"lambda {item}", body


def _entry(call: Call, map_: Value, lambda_: Value) -> tuple[str, Value]:
    entry = _names(call)[0]
    own = map_type(map_)
    return entry, _run(call, lambda_, Value(own.key, f"({entry}).key"), Value(own.value, f"({entry}).value"))


@function("transform", "array!, function")
def _transform(call: Call, array: Value, lambda_: Value) -> Value:
    head, body = _per_element(call, array, lambda_)
    return Value(t.ArrayType(body.type), f"list_transform({array.sql}, {head}: {body.sql})")


@function("filter", "array!, function -> $0")
def _filter(call: Call, array: Value, lambda_: Value) -> str:
    head, body = _per_element(call, array, lambda_)
    return f"list_filter({array.sql}, {head}: {_test(call, body)})"


@function("exists forall", "array!, function -> boolean")
def _quantify(call: Call, array: Value, lambda_: Value) -> str:
    head, body = _per_element(call, array, lambda_, indexed=False)
    decisive = "true" if call.name == "exists" else "false"
    template = (
        f"CASE WHEN list_contains($0, {decisive}) THEN {decisive} WHEN list_count($0) = len($0) THEN NOT {decisive} END"
    )
    return call.mode.fill(template, f"list_transform({array.sql}, {head}: {_test(call, body)})")


@function("aggregate reduce", "array!, any, function, function?")
def _fold(call: Call, array: Value, start: Value, merge: Value, finish: Value | None = None) -> Value:
    total, item, _ = _names(call)
    merged = _run(call, merge, Value(start.type, total), Value(element_of(array.type), item))
    if merged.type != start.type and not t.holds(merged.type, t.UNKNOWN):
        hint = f"cast the start to {merged.type}"
        raise Mistake(f"{call.name} starts with {start.type}, and its lambda gives {merged.type}", hint)
    # DuckDB wants one type for the start and the elements, so both are structs that have room for either.
    blank = typed("NULL", element_of(array.type)).sql
    items = f"list_transform({array.sql}, lambda x: {{'total': {typed('NULL', start.type).sql}, 'item': x}})"
    step = f"invoke(lambda {total}, {item}: {{'total': {merged.sql}, 'item': {blank}}}, a.total, b.item)"
    folded = f"list_reduce({items}, lambda a, b: {step}, {{'total': {start.sql}, 'item': {blank}}})"
    result = Value(start.type, f"({total}).total")
    result = _run(call, finish, result) if finish else result
    return typed(f"invoke(lambda {total}: CASE WHEN {total} IS NOT NULL THEN {result.sql} END, {folded})", result.type)


@function("zip_with", "array!, array!, function")
def _zip_with(call: Call, left: Value, right: Value, lambda_: Value) -> Value:
    pair = _names(call)[0]
    sides = (Value(element_of(side.type), f"({pair})[{index}]") for index, side in enumerate((left, right), 1))
    body = _run(call, lambda_, *sides)
    pairs = call.mode.fill("CASE WHEN len($0) + len($1) IS NOT NULL THEN list_zip($0, $1) END", left, right)
    return Value(t.ArrayType(body.type), f"list_transform({pairs}, lambda {pair}: {body.sql})")


@function("array_sort", "array! -> $0")
def _sort(call: Call, array: Value) -> str:
    return call.fill(sorted_array("$0", element_of(array.type), "'ASC', 'NULLS LAST'"), array)


@function("array_sort", "array!, function -> $0")
def _sort_by(call: Call, array: Value, comparator: Value) -> str:
    """Ranks each element by how many others the comparator puts before it."""
    left, right, whole = _names(call)
    element = element_of(array.type)
    order = _run(call, comparator, Value(element, left), Value(element, right))
    if order.type not in (t.INT, t.UNKNOWN):
        raise Mistake(f"the comparator of array_sort must give an int, and it gives {order.type}")
    before = f"coalesce({order.sql}, error('the comparator of array_sort gave null')) > 0"
    others = f"list_filter({whole}, lambda {right}, j: CASE WHEN i <> j THEN {before} END)"
    ranks = f"list_transform({whole}, lambda {left}, i: len({others}))"
    return f"invoke(lambda {whole}: list_select({whole}, list_grade_up({ranks})), {array.sql})"


@function("map_filter", "map!, function -> $0")
def _map_filter(call: Call, map_: Value, lambda_: Value) -> str:
    entry, body = _entry(call, map_, lambda_)
    return f"map_from_entries(list_filter(map_entries({map_.sql}), lambda {entry}: {_test(call, body)}))"


@function("transform_keys transform_values", "map!, function")
def _transform_map(call: Call, map_: Value, lambda_: Value) -> Value:
    entry, body = _entry(call, map_, lambda_)
    own = map_type(map_)
    parts = [Value(own.key, f"{entry}.key"), Value(own.value, f"{entry}.value")]
    parts[call.name == "transform_values"] = body
    entries = f"list_transform(map_entries({map_.sql}), lambda {entry}: row({parts[0].sql}, {parts[1].sql}))"
    return typed(f"map_from_entries({entries})", t.MapType(parts[0].type, parts[1].type))


@function("map_zip_with", "map!, map!, function")
def _map_zip_with(call: Call, left: Value, right: Value, lambda_: Value) -> Value:
    key, first, second = _names(call)
    key_type = unify([typed("NULL", map_type(side).key) for side in (left, right)], call.mode, strings=False)[0].type
    sides = [call.cast(side, t.MapType(key_type, map_type(side).value)) for side in (left, right)]
    named = [Value(side.type, name) for side, name in zip(sides, (first, second), strict=True)]
    body = _run(call, lambda_, Value(key_type, key), *(call.apply("[]", side, Value(key_type, key)) for side in named))
    keys = call.apply("array_union", *(call.apply("map_keys", side) for side in named))
    zipped = f"map_from_entries(list_transform({keys.sql}, lambda {key}: row({key}, {body.sql})))"
    sql = f"invoke(lambda {first}, {second}: {zipped}, {sides[0].sql}, {sides[1].sql})"
    return typed(sql, t.MapType(key_type, body.type))
