"""Casts to and from `variant`. The casts of the values inside are passed in, as they lead back here."""

from __future__ import annotations

from collections.abc import Callable

from millpond.sql import types as t
from millpond.sql.spark.translation.coercion import FLOATS, is_numeric
from millpond.sql.spark.translation.text_casts import VARIANT_SCALARS, variant_scalar
from millpond.sql.spark.translation.values import Mistake, Mode, Value, identifier, string, type_sql, typed

Cast = Callable[[Value, t.DataType, Mode], Value]
_SCALAR_TARGETS = (t.BOOLEAN, t.BINARY, *t.DATETIMES)


def to_variant(value: Value, mode: Mode, *, objects: bool = False) -> Value:
    """With `objects`, structs and maps are taken too."""

    def inner(type_: t.DataType, sql: str) -> str:
        return to_variant(Value(type_, sql), mode, objects=objects).sql

    match value.type:
        case t.VARIANT | t.VOID:
            template = "$0"
        case t.ArrayType(element):
            template = f"_mp_variant_array(list_transform($0, lambda x: {inner(element, 'x')}))"
        case t.MapType(t.STRING, item) if objects:
            template = f"_mp_variant_object(map_keys($0), list_transform(map_values($0), lambda x: {inner(item, 'x')}))"
        case t.StructType(fields) if objects:
            names = ", ".join(string(name) for name, _ in fields)
            items = ", ".join(inner(type_, f"($0).{identifier(name)}") for name, type_ in fields)
            template = f"CASE WHEN $0 IS NOT NULL THEN _mp_variant_object([{names}], [{items}]) END"
        case t.MapType() | t.StructType() if not objects:
            raise Mistake(f"cannot cast {value.type} to variant", "use to_variant_object")
        case _:
            kind, text = _scalar_as_text(value.type)
            template = f"_mp_variant_of('{kind}', CAST({text} AS VARCHAR))"
    return typed(mode.fill(template, value), t.VARIANT)


def _scalar_as_text(type_: t.DataType) -> tuple[str, str]:
    if type_ in t.INTEGERS:
        return "bigint", "$0"
    if isinstance(type_, t.DecimalType):
        return "decimal", "$0"
    if str(type_) not in VARIANT_SCALARS:
        raise Mistake(f"a variant cannot hold {type_}")
    texts: dict[t.DataType, str] = {
        t.BINARY: "hex($0)",
        t.DATE: "$0 - DATE '1970-01-01'",
        t.TIMESTAMP: "epoch_us($0)",
        t.TIMESTAMP_NTZ: "epoch_us($0)",
    }
    return str(type_), texts.get(type_, "$0")


def from_variant(value: Value, target: t.DataType, mode: Mode, cast: Cast) -> Value:
    """What does not fit fails or, if the mode is lenient, is null. Inside an array or struct, only that part is."""

    def inner(sql: str, type_: t.DataType) -> str:
        return cast(Value(t.VARIANT, sql), type_, mode).sql

    entries = "_mp_variant_entries($0)"
    match target:
        case t.ArrayType(element):
            branches = {"array": f"list_transform({entries}, lambda x: {inner('x.value', element)})"}
        case t.MapType(t.STRING, item):
            pairs = f"list_transform({entries}, lambda x: row(x.key, {inner('x.value', item)}))"
            branches = {"object": f"map_from_entries({pairs})"}
        case t.StructType(fields) if fields:
            found = {name: f"(list_filter(e, lambda x: x.key = {string(name)})[1]).value" for name, _ in fields}
            members = ", ".join(f"{identifier(name)} := {inner(found[name], type_)}" for name, type_ in fields)
            branches = {"object": f"invoke(lambda e: struct_pack({members}), {entries})"}
        case _ if is_numeric(target) or target in _SCALAR_TARGETS:
            branches = _scalar_branches(target, mode.tried(), cast)
        case _:
            raise Mistake(f"cannot cast variant to {target}")
    whens = " ".join(f"WHEN '{kind}' THEN CAST({sql} AS {type_sql(target)})" for kind, sql in branches.items())
    failure = f"FAIL('cannot cast the variant ' || s.text || {string(f' to {target}')})"
    template = f"invoke(lambda s: coalesce(CASE s.kind {whens} END, {failure}), {variant_scalar('$0', mode)})"
    return typed(mode.fill(template, value), target)


def _scalar_branches(target: t.DataType, mode: Mode, cast: Cast) -> dict[str, str]:
    branches = {}
    for kind, scalar in VARIANT_SCALARS.items():
        try:
            branches[kind] = cast(scalar, target, mode).sql
        except Mistake:
            continue
    if target in FLOATS or isinstance(target, t.DecimalType):
        branches["decimal"] = branches["string"]
    elif target in t.INTEGERS:
        branches["decimal"] = f"TRY_CAST(split_part(s.text, '.', 1) AS {type_sql(target)})"
    elif target == t.BOOLEAN:
        branches["decimal"] = "(s.text <> '0')"
    elif target == t.TIMESTAMP:
        branches["decimal"] = "TRY(make_timestamptz(CAST(trunc(CAST(s.text AS DECIMAL(38,12)) * 1000000) AS BIGINT)))"
    return branches
