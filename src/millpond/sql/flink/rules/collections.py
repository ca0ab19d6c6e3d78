"""Arrays, maps and rows. Positions count from 1."""

from __future__ import annotations

from millpond.sql.flink import types as f
from millpond.sql.flink.casts import coerce, unify
from millpond.sql.flink.rules.registry import FlinkCall, function, rule
from millpond.sql.flink.terms import Refusal, Term, fill, spark_cast

rule("array", "T, T... -> [T]!", "array($*)")
rule("[]", "[T], INT -> T?", "get($0, $1 - 1)")
rule("element", "[T] -> T?", "if(size($0) > 1, raise_error('ELEMENT met an array of several elements'), get($0, 0))")
rule("cardinality", "ARRAY -> INT", "size($0)")
rule("cardinality", "MAP -> INT", "size($0)")
rule("array_contains", "[T], T -> BOOLEAN", "exists($0, item -> item <=> $1)")
rule("array_position", "[T], T -> INT", "array_position($0, $1)")
rule("array_remove", "[T], T -> [T]", "filter($0, item -> NOT (item <=> $1))")
rule("array_append", "[T], T -> [T]", "array_append($0, $1)")
rule("array_prepend", "[T], T -> [T]", "array_prepend($0, $1)")
rule("array_distinct", "[T] -> [T]", "array_distinct($0)")
rule("array_reverse", "[T] -> [T]", "reverse($0)")
rule("array_concat", "[T], [T]... -> [T]", "concat($*)")
rule("array_min", "[T] -> T?", "array_min($0)")
rule("array_max", "[T] -> T?", "array_max($0)")
rule("array_union", "[T], [T] -> [T]", "array_union($0, $1)")
rule("array_intersect", "[T], [T] -> [T]", "array_intersect($0, $1)")
rule("array_except", "[T], [T] -> [T]", "array_except($0, $1)")
rule("array_sort", "[T] -> [T]", "sort_array($0)")
rule("array_sort", "[T], BOOLEAN -> [T]", "CASE WHEN $1 THEN sort_array($0) WHEN NOT $1 THEN sort_array($0, false) END")
_SORTED = "if($1, sort_array(array_compact($0)), sort_array(array_compact($0), false))"
_NULLS = "filter($0, item -> item IS NULL)"
rule(
    "array_sort",
    "[T], BOOLEAN, BOOLEAN -> [T]",
    f"CASE WHEN $1 IS NULL THEN NULL WHEN $2 THEN concat({_NULLS}, {_SORTED}) "
    f"WHEN NOT $2 THEN concat({_SORTED}, {_NULLS}) END",
)
rule("array_join", "ARRAY, STRING, STRING... -> STRING", "array_join($0, $1, $*)")
_TO = "i < if($2 < 0, $2 + size($0) + 1, greatest($2, 1))"
_FROM = "(item, i) -> i + 1 >= if($1 < 0, $1 + size($0) + 1, $1)"
rule("array_slice", "[T], INT -> [T]", f"CASE WHEN $1 IS NOT NULL THEN filter($0, {_FROM}) END")
rule(
    "array_slice",
    "[T], INT, INT -> [T]",
    f"CASE WHEN $1 + $2 IS NOT NULL THEN filter($0, {_FROM} AND {_TO}) END",
)


def _entry(map_: Term) -> tuple[f.Type, f.Type]:
    return map_.type.items[0], (*map_.type.items, f.INT)[1]


@function("row", "ANY, ANY... -> ANY")
def _row(call: FlinkCall, *values: Term) -> Term:
    type_ = f.row(f.FlinkColumn(f"EXPR${index}", value.type) for index, value in enumerate(values)).or_null(False)
    parts = [part for field, value in zip(type_.fields, values, strict=True) for part in (field.name, value)]
    return Term(fill("named_struct($*)", *parts), type_)


@function("map", "ANY, ANY, ANY... -> ANY")
def _map(call: FlinkCall, *parts: Term) -> Term:
    if len(parts) % 2:
        raise Refusal("MAP takes keys and values in turn")
    keys, key = unify(parts[::2])
    values, value = unify(parts[1::2])
    entries = [part for pair in zip(keys, values, strict=True) for part in pair]
    return Term(fill("map($*)", *entries), f.Type("MAP", False, items=(key, value)))


@function("[]", "MAP, ANY -> ANY")
def _value(call: FlinkCall, map_: Term, key: Term) -> Term:
    keys, values = _entry(map_)
    return Term(fill("try_element_at($0, $1)", map_, coerce(key, keys)), values.or_null())


@function("map_keys, map_values, map_entries", "MAP -> ANY")
def _contents(call: FlinkCall, map_: Term) -> Term:
    key, value = _entry(map_)
    element = {"map_keys": key, "map_values": value}.get(call.name)
    type_ = f.array(element or f.row([f.FlinkColumn("key", key), f.FlinkColumn("value", value)]))
    return Term(fill(f"{call.name}($0)", map_), type_.or_null(map_.type.nullable))


@function("map_from_arrays", "ARRAY, ARRAY -> ANY")
def _from_arrays(call: FlinkCall, keys: Term, values: Term) -> Term:
    type_ = f.Type("MAP", keys.type.nullable or values.type.nullable, items=(*keys.type.items, *values.type.items))
    return Term(fill("map_from_arrays($0, $1)", keys, values), type_)


@function("map_union", "MAP, MAP... -> ANY")
def _union(call: FlinkCall, *given: Term) -> Term:
    (first, *others), type_ = unify(given)
    node = first.node
    for other in others:
        node = fill("map_concat(map_filter($0, (k, v) -> NOT map_contains_key($1, k)), $1)", node, other)
    return Term(spark_cast(node, type_), type_)
