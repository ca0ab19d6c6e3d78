"""Aggregates and window functions. Those that depend on the order of their rows follow arrival."""

from __future__ import annotations

from sqlglot import exp

from millpond.sql.flink import types as f
from millpond.sql.flink.casts import coerce
from millpond.sql.flink.rules.registry import FlinkCall, function, rule
from millpond.sql.flink.terms import Term, spark_cast
from millpond.sql.trees import Node

rule("count", " -> BIGINT!", "@count(1)", "aggregate")
rule("count", "ANY, ANY... -> BIGINT!", "@count($*)", "aggregate")
rule("min", "ANY -> $0", "@min($0)", "aggregate")
rule("max", "ANY -> $0", "@max($0)", "aggregate")
rule("every, bool_and", "BOOLEAN -> BOOLEAN", "@bool_and($0)", "aggregate")
rule("bool_or", "BOOLEAN -> BOOLEAN", "@bool_or($0)", "aggregate")
rule("percentile", "DOUBLE, DOUBLE -> DOUBLE?", "@percentile($0, $1)", "aggregate")
rule("grouping, grouping_id", "ANY, ANY... -> BIGINT!", "grouping_id($*)", "aggregate")
for _name in ("row_number", "rank", "dense_rank"):
    rule(_name, " -> BIGINT!", f"@{_name}()", "window")
for _name in ("cume_dist", "percent_rank"):
    rule(_name, " -> DOUBLE!", f"@{_name}()", "window")
rule("ntile", "INT -> BIGINT!", "@ntile($0)", "window")
for _name in ("lag", "lead"):
    rule(_name, "T, INT=1 -> T?", f"@{_name}($0, $1)", "window")
    rule(_name, "T, INT, T -> T", f"@{_name}($0, $1, $2)", "window")


def _typed(node: Node, type_: f.Type, value: Term) -> Term:
    return Term(spark_cast(node, type_), type_.or_null(value.type.nullable))


@function("sum", "NUMBER -> $0", "aggregate")
def _sum(call: FlinkCall, value: Term) -> Term:
    type_ = f.decimal(f.MAX_DIGITS, value.type.scale) if value.type.kind == "DECIMAL" else value.type
    return _typed(call.fill("@sum($0)", coerce(value, type_)), type_, value)


@function("avg", "NUMBER -> $0", "aggregate")
def _average(call: FlinkCall, value: Term) -> Term:
    if value.type.kind == "DECIMAL":
        type_ = f.decimal(f.MAX_DIGITS, max(value.type.scale, 6))
        total = spark_cast(call.fill("@sum($0)", coerce(value, f.decimal(f.MAX_DIGITS, value.type.scale))), type_)
        return _typed(call.fill("$0 / nullif(@count($1), 0)", total, value), type_, value)
    if value.type.kind in f.FLOATS:
        return _typed(call.fill("@avg($0)", value), value.type, value)
    return _typed(call.fill("@sum(CAST($0 AS decimal(38,0))) div nullif(@count($0), 0)", value), value.type, value)


@function("stddev, stddev_samp, stddev_pop, variance, var_samp, var_pop", "NUMBER -> $0", "aggregate")
def _spread(call: FlinkCall, value: Term) -> Term:
    type_ = f.decimal(f.MAX_DIGITS, max(value.type.scale, 6)) if value.type.kind == "DECIMAL" else value.type
    return Term(spark_cast(call.fill(f"@{call.name}($0)", coerce(value, f.DOUBLE)), type_), type_.or_null())


@function("first_value, last_value", "ANY -> $0", "aggregate")
def _first_or_last(call: FlinkCall, value: Term) -> Node:
    """Flink passes over nulls."""
    is_first = call.name == "first_value"
    if call.is_ordered:
        assert call.aggregate
        return call.aggregate(exp.IgnoreNulls(this=call.fill(f"{call.name}($0)", value)))
    if call.arrival is None:
        return call.fill("@min($0)" if is_first else "@max($0)", value)
    return call.fill(f"@{'min' if is_first else 'max'}_by($0, if($0 IS NULL, NULL, $1))", value, call.arrival)


def collected(call: FlinkCall, value: Term | Node, *, nulls: bool = True) -> Node:
    """The values of a group as an array: in the order of their arrival, or else sorted."""
    entry = "named_struct('value', $0)"
    if call.arrival is not None and not call.distinct and not call.is_ordered:
        entry = "named_struct('arrival', $1, 'value', $0)"
    entries = f"@collect_list({entry if nulls else f'if($0 IS NULL, NULL, {entry})'})"
    ordered = entries if call.is_ordered else f"sort_array({entries})"
    return call.fill(f"transform({ordered}, entry -> entry.value)", value, call.arrival or 0)


@function("array_agg", "ANY -> ANY", "aggregate")
def _array_agg(call: FlinkCall, value: Term) -> Term:
    items = collected(call, value, nulls=not call.ignore_nulls)
    return Term(call.fill("CASE WHEN size($0) > 0 THEN $0 END", items), f.array(value.type).or_null(call.ignore_nulls))


@function("listagg", "STRING, STRING=',' -> STRING", "aggregate")
def _listagg(call: FlinkCall, value: Term, separator: Term) -> Node:
    items = collected(call, value, nulls=False)
    return call.fill("CASE WHEN size($0) > 0 THEN array_join($0, $1) END", items, call.constant(separator, "separator"))


@function("collect", "ANY -> ANY", "aggregate")
def _collect(call: FlinkCall, value: Term) -> Term:
    counted = "transform(array_distinct($0), item -> named_struct('k', item, 'n', size(filter($0, x -> x = item))))"
    node = call.fill(f"map_from_entries({counted})", collected(call, value, nulls=False))
    return Term(node, f.Type("MULTISET", False, items=(value.type,)))
