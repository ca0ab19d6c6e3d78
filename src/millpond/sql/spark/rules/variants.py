"""Variants. They are kept in Spark's binary form, which Python reads and writes."""

from __future__ import annotations

from functools import partial

from millpond.sql import types as t
from millpond.sql.ddl import parse_query_type
from millpond.sql.spark.rules.registry import Call, function, rule
from millpond.sql.spark.translation.casts import cast
from millpond.sql.spark.translation.values import Mistake, Unsupported, Value, literal, typed
from millpond.sql.spark.translation.variant_casts import to_variant

slow_rule = partial(rule, slow="always")
slow_function = partial(function, slow="always")
_ENTRIES = "array<struct<pos:int,key:string,value:variant>>"

rule("is_variant_null", "variant -> boolean", "coalesce(struct_extract($0, 'value') = unhex('00'), false)")
# No other can be made: a variant is never read from a store.
rule("is_valid_variant", "variant -> boolean", "CASE WHEN $0 IS NOT NULL THEN true END")
slow_rule("schema_of_variant", "variant -> string", "_mp_variant_schema(CASE WHEN $0 IS NOT NULL THEN [$0] END)")
slow_rule(
    "schema_of_variant_agg",
    "variant -> string",
    "_mp_variant_schema(coalesce(@list($0 WHERE ($0 IS NOT NULL)), []))",
    kind="aggregate",
)
slow_rule(
    "variant_explode variant_explode_outer", f"variant -> {_ENTRIES}", "_mp_variant_entries($0)", kind="generator"
)
slow_rule("variant_strip_nulls", "variant, boolean=True -> variant", "_mp_variant_strip_nulls($0, $1)")
slow_rule("to_variant_object", "struct|array|map!", lambda call, value: to_variant(value, call.mode, objects=True))


@slow_function("?parse_json", "string -> variant")
def _parse_json(call: Call, text: Value) -> str:
    return f"_mp_parse_json({text.sql}, {not call.mode.trying})"


@slow_function("?variant_get", "variant, string, string!='variant'")
def _get(call: Call, variant: Value, path: Value, ddl: Value) -> Value:
    if (written := call.constant(ddl, "type")) is None:
        raise Mistake(f"the type of {call.name} cannot be NULL")
    target = parse_query_type(written)
    if t.holds(target, t.UNKNOWN):
        raise Unsupported(f"the type {written}")
    found = typed(f"_mp_variant_get({variant.sql}, {path.sql})", t.VARIANT).computed_from([variant, path])
    return cast(found, target, call.mode._replace(ansi=True))


def _edit(edit: str, call: Call, variant: Value, path: Value, item: Value, creates: Value | None = None) -> str:
    chosen = call.fill("CASE WHEN $0 THEN 'set' WHEN NOT $0 THEN 'replace' END", creates) if creates else f"'{edit}'"
    arguments = [variant, path, to_variant(item, call.mode), Value(t.STRING, chosen), literal(not call.mode.trying)]
    return f"_mp_variant_edit({', '.join(argument.sql for argument in arguments)})"


slow_rule("?variant_insert", "variant, string, any -> variant", partial(_edit, "insert"))
slow_rule("?variant_set", "variant, string, any, boolean? -> variant", partial(_edit, "set"))
slow_rule("?variant_array_append", "variant, string, any -> variant", partial(_edit, "append"))


@slow_function("variant_delete", "variant, string, string... -> variant")
def _delete(call: Call, variant: Value, *paths: Value) -> str:
    return f"_mp_variant_delete({variant.sql}, [{', '.join(path.sql for path in paths)}])"
