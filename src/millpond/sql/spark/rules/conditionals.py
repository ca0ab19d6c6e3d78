"""Choosing between values, testing them, and the casts that are written as functions."""

from __future__ import annotations

from functools import partial

from millpond.sql import types as t
from millpond.sql.spark.rules.registry import Call, function, rule
from millpond.sql.spark.translation.casts import as_computed
from millpond.sql.spark.translation.coercion import NESTED
from millpond.sql.spark.translation.keys import sort_key
from millpond.sql.spark.translation.values import Value, literal

rule("coalesce", "T, T... -> T", lambda call, *values: f"coalesce({', '.join(value.sql for value in values)})")
rule("nvl ifnull", "T, T -> T", "coalesce($0, $1)")
rule("nvl2", "any, T, T -> T", "CASE WHEN $0 IS NOT NULL THEN $1 ELSE $2 END")
rule("if", "boolean|void!, T, T -> T", "CASE WHEN $0 THEN $1 ELSE $2 END")
rule("isnull", "any -> boolean", "$0 IS NULL")
rule("isnotnull", "any -> boolean", "$0 IS NOT NULL")
rule("isnan", "double|float -> boolean", "coalesce(isnan($0), false)")
rule("nanvl", "float!, float!void -> float", "CASE WHEN isnan($0) THEN $1 ELSE $0 END")
rule("nanvl", "double, double -> double", "CASE WHEN isnan($0) THEN $1 ELSE $0 END")
rule("nullifzero", "any", lambda call, value: call.apply("nullif", value, literal(0)))
rule("zeroifnull", "any", lambda call, value: call.apply("coalesce", value, literal(0)))
rule("typeof", "any", lambda call, value: literal(str(value.type)))
rule("raise_error", "string -> void", "error(coalesce($0, 'null'))")
rule(
    "assert_true",
    "boolean!void, string='the assertion failed' -> void",
    "CASE WHEN $0 THEN NULL ELSE error(coalesce($1, 'null')) END",
)


def _cast(target: t.DataType, call: Call, value: Value) -> Value:
    return as_computed(call.cast(value, target))


for _type in (t.BOOLEAN, *t.INTEGERS, t.FLOAT, t.DOUBLE, t.STRING, t.BINARY, t.DATE, t.TIMESTAMP, t.DecimalType(10, 0)):
    rule(str(_type).partition("(")[0], f"any -> {_type}", partial(_cast, _type))


@function("nullif", "any, any -> $0")
def _nullif(call: Call, value: Value, other: Value) -> str:
    same = call.apply("=", Value(value.type, "$0"), Value(other.type, "$1"))
    return call.fill(f"CASE WHEN {same.sql} THEN NULL ELSE $0 END", value, other)


@function("greatest least", "S, S, S... -> S")
def _extreme(call: Call, *values: Value) -> str:
    if not isinstance(values[0].type, NESTED):
        return f"{call.name}({', '.join(value.sql for value in values)})"
    ranked = f"CASE WHEN $0 IS NOT NULL THEN {{'k': {sort_key(Value(values[0].type, '$0'))}, 'v': $0}} END"
    return f"({call.name}({', '.join(call.fill(ranked, value) for value in values)})).v"
