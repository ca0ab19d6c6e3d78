"""Arrays, maps and structs."""

from __future__ import annotations

from functools import partial

from millpond.sql import types as t
from millpond.sql.spark.rules.registry import Call, function, rule
from millpond.sql.spark.rules.signatures import element_of
from millpond.sql.spark.translation.casts import make_struct, unify
from millpond.sql.spark.translation.coercion import NESTED, casts_implicitly, comparison_type
from millpond.sql.spark.translation.keys import as_key, sort_key
from millpond.sql.spark.translation.values import Mistake, Value, identifier, typed

_OUT_OF_BOUNDS = "FAIL('the index ' || $1 || ' is out of bounds: the array has ' || len($0) || ' element(s)')"
_POSITION = "int!tinyint|smallint"
_PRESENT = "list_filter($0, lambda x: x IS NOT NULL)"
# DuckDB's list_distinct loses the order and the null. This sorts the positions, and keeps the first of each value.
_DISTINCT = (
    "invoke(lambda o: list_select({0}, list_sort(list_filter(o, lambda p, i: i = 1 OR list_extract({0}, p) "
    "IS DISTINCT FROM list_extract({0}, o[i - 1])))), list_grade_up(list_transform({0}, lambda x, i: row(x, i))))"
)


def _of_elements(template: str, call: Call, array: Value, *others: Value) -> Value:
    return typed(call.fill(template, array, *others), element_of(array.type))


def _element(names: str, signature: str, template: str) -> None:
    rule(names, signature, lambda call, *values: _of_elements(template, call, *values))


def map_type(value: Value) -> t.MapType:
    assert isinstance(value.type, t.MapType)
    return value.type


@function("array", "T... -> array<T>")
def _array(call: Call, *values: Value) -> str:
    return f"[{', '.join([value.sql for value in values])}]"


@function("named_struct struct", "any...")
def _named_struct(call: Call, *values: Value) -> Value:
    names = [call.constant(name, "field names") if name.type == t.STRING else None for name in values[::2]]
    if len(values) % 2 or None in names:
        raise Mistake("named_struct takes pairs of a name in quotes and a value")
    return make_struct(list(zip(map(str, names), values[1::2], strict=True)))


@function("map", "any...")
def _map(call: Call, *values: Value) -> Value:
    if len(values) % 2:
        raise Mistake("map takes pairs of a key and a value")
    keys = _as_map_keys(call.apply("array", *values[::2]))
    return call.apply("map_from_arrays", keys, call.apply("array", *values[1::2]))


def _as_map_keys(keys: Value) -> Value:
    return keys if isinstance(element_of(keys.type), NESTED) else as_key(keys)


@function("map_from_arrays", "array, array")
def _map_from_arrays(call: Call, keys: Value, items: Value) -> Value:
    if t.holds(keys.type, t.MapType):
        raise Mistake("the key of a map cannot hold a map")
    return typed(f"map({keys.sql}, {items.sql})", t.MapType(element_of(keys.type), element_of(items.type)))


_element(
    "[]",
    "array, int!integral|void",
    f"CASE WHEN $1 >= 0 AND $1 < len($0) THEN list_extract($0, $1 + 1) ELSE {_OUT_OF_BOUNDS} END",
)
_element("get", "array!, int", "CASE WHEN $1 >= 0 THEN list_extract($0, CAST($1 AS BIGINT) + 1) END")
_element(
    "?element_at",
    f"array!, {_POSITION}",
    "CASE WHEN $1 = 0 AND $0 IS NOT NULL THEN error('an array has no element 0: element_at counts from 1') "
    f"WHEN abs(CAST($1 AS BIGINT)) <= len($0) THEN list_extract($0, $1) ELSE {_OUT_OF_BOUNDS} END",
)


def _keyed(call: Call, map_: Value, key: Value) -> tuple[str, str]:
    own = map_type(map_)
    casts_key = call.name == "[]"
    if call.name == "[]":
        fits = casts_implicitly(key.type, own.key, ansi=True)
    else:
        fits = key.type == t.VOID or (key.type == t.STRING) == (own.key == t.STRING)
    if not fits and own.key != t.VOID:
        raise Mistake(f"the keys of this map are {own.key}, not {key.type}", "cast the key")
    target = own.key if casts_key and own.key != t.VOID else comparison_type(Value(own.key, ""), key, call.mode.ansi)
    return call.cast(map_, t.MapType(target, own.value)).sql, call.cast(key, target).sql


@function("[]", "map, any")
@function("?element_at", "map!, any")
def _lookup(call: Call, map_: Value, key: Value) -> Value:
    return typed("map_extract_value({}, {})".format(*_keyed(call, map_, key)), map_type(map_).value)


rule("map_contains_key", "map!, any", lambda call, m, key: call.apply("array_contains", call.apply("map_keys", m), key))
rule("map_keys", "map", lambda call, m: Value(t.ArrayType(map_type(m).key), f"map_keys({m.sql})"))
rule("map_values", "map", lambda call, m: Value(t.ArrayType(map_type(m).value), f"map_values({m.sql})"))


@function("map_entries", "map")
def _map_entries(call: Call, map_: Value) -> Value:
    entry = t.StructType((t.Field("key", map_type(map_).key), t.Field("value", map_type(map_).value)))
    return Value(t.ArrayType(entry), f"map_entries({map_.sql})")


@function("map_from_entries", "array")
def _map_from_entries(call: Call, entries: Value) -> Value:
    entry = element_of(entries.type)
    if not isinstance(entry, t.StructType) or len(entry.fields) != 2:
        raise Mistake("map_from_entries takes an array of structs of two fields")
    keys, items = (f"list_transform($0, lambda x: x.{identifier(name)})" for name in entry.names)
    keys = _as_map_keys(Value(t.ArrayType(entry.fields[0].type), keys)).sql
    template = f"CASE WHEN list_count($0) = len($0) THEN map({keys}, {items}) END"
    return typed(call.fill(template, entries), t.MapType(entry.fields[0].type, entry.fields[1].type))


@function("map_concat", "map!, map!...")
def _map_concat(call: Call, *maps: Value) -> Value:
    alike = unify(maps, call.mode)
    entries = call.apply("concat", *(_map_entries(call, map_) for map_ in alike))
    return typed(f"map_from_entries({entries.sql})", alike[0].type)


@function("size cardinality", "array|map -> int")
def _size(call: Call, value: Value) -> str:
    size = f"{'len' if isinstance(value.type, t.ArrayType) else 'cardinality'}({value.sql})"
    return size if call.mode.ansi else f"coalesce({size}, -1)"


def sorted_array(array: str, element: t.DataType, order: str) -> str:
    if not isinstance(element, NESTED):
        return f"list_sort({array}, {order})"
    keys = f"list_transform({array}, lambda x: {sort_key(Value(element, 'x'))})"
    return f"list_select({array}, list_grade_up({keys}, {order}))"


@function("sort_array", "array, boolean=True -> $0")
def _sort_array(call: Call, array: Value, ascending: Value) -> str:
    if (upwards := call.constant(ascending, "order")) is None:
        return "NULL"
    order = "'ASC', 'NULLS FIRST'" if upwards else "'DESC', 'NULLS LAST'"
    return call.fill(sorted_array("$0", element_of(array.type), order), array)


@function("array_min array_max", "array")
def _array_extreme(call: Call, array: Value) -> Value:
    element = element_of(array.type)
    if not isinstance(element, NESTED):
        return _of_elements(f"list_{call.name[-3:]}($0)", call, array)
    order = f"'{'ASC' if call.name == 'array_min' else 'DESC'}', 'NULLS LAST'"
    return _of_elements(f"list_extract({sorted_array('$0', element, order)}, 1)", call, array)


@function("arrays_zip", "any...")
def _arrays_zip(call: Call, *named: Value) -> Value:
    arrays = [call.cast(one, t.ArrayType(t.VOID)) if one.type == t.VOID else one for one in named[1::2]]
    if not all(isinstance(array.type, t.ArrayType) for array in arrays):
        raise Mistake("arrays_zip takes arrays")
    places = [f"${index}" for index in range(len(arrays))]
    entry = make_struct(
        [
            (name.literal, Value(element_of(a.type), f"list_extract({p}, i + 1)"))
            for name, a, p in zip(named[::2], arrays, places, strict=True)
        ]
    )
    lengths = [f"len({place})" for place in places] or ["0"]
    zipped = f"list_transform(range(greatest({', '.join(lengths)})), lambda i: {entry.sql})"
    template = f"CASE WHEN {' + '.join(lengths)} IS NOT NULL THEN {zipped} END"
    return typed(call.fill(template, *arrays), t.ArrayType(entry.type))


@function("flatten", "array")
def _flatten(call: Call, arrays: Value) -> Value:
    if not isinstance(element_of(arrays.type), t.ArrayType):
        raise Mistake("flatten takes an array of arrays")
    return _of_elements("CASE WHEN list_count($0) = len($0) THEN flatten($0) END", call, arrays)


@function("array_join", "array<string>, string!void, string!void? -> string")
def _array_join(call: Call, array: Value, separator: Value, filler: Value | None = None) -> str:
    if filler:
        filled = "CASE WHEN $1 IS NOT NULL THEN list_transform($0, lambda x: coalesce(x, $1)) END"
        array = Value(array.type, call.fill(filled, array, filler))
    joined = call.apply("concat_ws", separator._replace(sql="$1"), Value(array.type, "$0"))
    return call.fill(f"CASE WHEN $0 IS NOT NULL THEN {joined.sql} END", array, separator)


rule("array_size", "array -> int", "len($0)")
rule(
    "array_contains",
    "array<S>!, S! -> boolean",
    "CASE WHEN list_contains($0, $1) THEN true WHEN list_count($0) = len($0) AND $1 IS NOT NULL THEN false END",
    compares=True,
)
rule("array_position", "array<N>!, N -> bigint", "coalesce(list_position($0, $1), 0)", strict=True, compares=True)
rule(
    "array_remove",
    "array<N>!, N -> array<N>",
    "list_filter($0, lambda x: x IS DISTINCT FROM $1)",
    strict=True,
    compares=True,
)
rule("array_compact", "array -> $0", _PRESENT)
rule("array_append", "array<N>!, N -> array<N>", "CASE WHEN $0 IS NOT NULL THEN list_append($0, $1) END")
rule("array_prepend", "array<N>!, N -> array<N>", "CASE WHEN $0 IS NOT NULL THEN list_prepend($1, $0) END")
rule("array_repeat", "T, int!void -> array<T>", "list_transform(range($1), lambda i: $0)")
_PAIR = "array<S>!, array<S>!"


def _as_sets(template: str, call: Call, *arrays: Value) -> str:
    present = " AND ".join(f"${index} IS NOT NULL" for index in range(len(arrays)))
    return call.fill(f"CASE WHEN {present} THEN {template} END", *map(as_key, arrays))


rule("array_distinct", "array -> $0", partial(_as_sets, _DISTINCT.format("$0")), compares=True)
_UNION = f"invoke(lambda l: {_DISTINCT.format('l')}, list_concat($0, $1))"
rule("array_union", f"{_PAIR} -> array<S>", partial(_as_sets, _UNION), compares=True)
for _name, _test in {"array_intersect": "IS NOT NULL", "array_except": "IS NULL"}.items():
    _kept = f"list_filter($0, lambda x, i: list_position($0, x) = i AND list_position($1, x) {_test})"
    rule(_name, f"{_PAIR} -> array<S>", partial(_as_sets, _kept), compares=True)
rule(
    "arrays_overlap",
    f"{_PAIR} -> boolean",
    "CASE WHEN list_has_any($0, $1) THEN true "
    "WHEN len($0) * len($1) = 0 OR list_count($0) = len($0) AND list_count($1) = len($1) THEN false END",
    compares=True,
)
rule(
    "slice",
    "array, int, int -> $0",
    "CASE WHEN $1 = 0 THEN error('slice counts from 1, and its start is 0') "
    "WHEN $2 < 0 THEN error('the length of a slice is negative: ' || $2) WHEN $1 < -len($0) OR $2 = 0 THEN [] "
    "ELSE invoke(lambda i: list_slice($0, i, i + $2 - 1), CASE WHEN $1 > 0 THEN $1 ELSE len($0) + $1 + 1 END) END",
    strict=True,
)
rule(
    "array_insert",
    f"array<N>!, {_POSITION}, N -> array<N>",
    "CASE WHEN $0 IS NULL OR $1 IS NULL THEN NULL WHEN $1 = 0 THEN error('array_insert counts from 1, not from 0') "
    "WHEN $1 > 0 THEN list_concat(list_resize($0, $1 - 1), [$2], list_slice($0, $1, len($0))) "
    "ELSE list_reverse(list_concat(list_resize(list_reverse($0), -$1 - 1), [$2], "
    "list_slice(list_reverse($0), -$1, len($0)))) END",
)
rule("reverse", "array! -> $0", "list_reverse($0)")
rule(
    "reverse",
    "binary! -> binary",
    "unhex(list_aggregate(list_reverse(regexp_extract_all(hex($0), '..')) || [''], 'string_agg', ''))",
    strict=True,
)
rule(
    "reverse",
    "string -> string",
    "CASE WHEN strlen($0) = length($0) THEN reverse($0) "
    "ELSE array_to_string(list_reverse(string_split($0, '')), '') END",
)
rule("shuffle", "array -> $0", "list_select($0, list_grade_up(list_transform($0, lambda x: random())))", volatile=True)
