"""Aggregates and window functions."""

from __future__ import annotations

from functools import partial

from millpond.sql import types as t
from millpond.sql.spark.rules.registry import Call, function, rule
from millpond.sql.spark.translation import decimals, intervals
from millpond.sql.spark.translation.casts import wrapped
from millpond.sql.spark.translation.coercion import NESTED, casts_implicitly
from millpond.sql.spark.translation.constants import is_constant
from millpond.sql.spark.translation.keys import as_key, sort_key
from millpond.sql.spark.translation.values import NULL, Mistake, Unsupported, Value, typed

_SAFE_DIGITS = 28
"""Ten billion values of so many digits add up to no more than 38."""
_HALF = 10**18

aggregate = partial(rule, kind="aggregate")
window = partial(rule, kind="window")


@function("count", "any, any... -> bigint", kind="aggregate")
def _count(call: Call, *values: Value) -> str:
    if len(values) == 1:
        return call.fill("@count(*)" if values[0].literal is not None and not call.distinct else "@count($0)", *values)
    places = [f"${index}" for index in range(len(values))]
    return call.fill(
        f"@count(row({', '.join(places)}) WHERE ({' IS NOT NULL AND '.join(places)} IS NOT NULL))", *values
    )


@function("?sum", "numeric|months|duration", kind="aggregate")
def _sum(call: Call, value: Value) -> Value:
    if isinstance(value.type, t.IntervalType):
        return intervals.of_amount(call.fill("CAST(@sum($0) AS BIGINT)", intervals.amount(value)), value.type)
    if isinstance(value.type, t.DecimalType):
        total = Value(t.DecimalType(38, value.type.scale), _decimal_sum(call, value, value.type))
        return call.cast(total, decimals.bounded(value.type.precision + 10, value.type.scale))
    if value.type not in t.INTEGERS:
        return Value(t.DOUBLE, call.fill("@sum($0)", call.cast(value, t.DOUBLE)))
    total_sql = call.fill("@sum($0)", value)
    if not call.mode.ansi:
        return Value(t.BIGINT, wrapped(total_sql, t.BIGINT))
    return Value(t.BIGINT, f"{'TRY_' if call.mode.trying else ''}CAST({total_sql} AS BIGINT)")


def _decimal_sum(call: Call, value: Value, type_: t.DecimalType) -> str:
    """DuckDB's sum fails beyond 38 digits. Where that is to give null, huge values are added up in two halves."""
    if not call.mode.lenient or type_.precision <= _SAFE_DIGITS:
        return call.fill("@sum($0)", value)
    wide = t.DecimalType(38, type_.scale)
    is_huge = f"abs(CAST($0 AS DOUBLE)) >= 1e{_SAFE_DIGITS - type_.scale}"
    ordinary = call.fill(f"@sum(CASE WHEN NOT {is_huge} THEN $0 END)", value)
    if call.distinct:  # Halves that are equal may be of different values.
        huge = call.fill(f"@list(CASE WHEN {is_huge} THEN $0 END)", value)
        template = "CASE WHEN list_count($1) > 0 THEN TRY(list_sum($1) + coalesce($0, 0)) ELSE $0 END"
        return call.fill(template, ordinary, huge)
    units = decimals.to_units("$0", type_, type_.scale)
    high = call.fill(f"@sum(CASE WHEN {is_huge} THEN {units} // {_HALF} END)", value)
    low = call.fill(f"@sum(CASE WHEN {is_huge} THEN {units} % {_HALF} END)", value)
    total = decimals.from_units(f"($1 * {_HALF} + $2 + coalesce({decimals.to_units('$0', wide, wide.scale)}, 0))", wide)
    return call.fill(f"CASE WHEN $1 IS NULL THEN $0 ELSE TRY({total}) END", ordinary, high, low)


@function("?avg mean", "numeric|months|duration", kind="aggregate")
def _average(call: Call, value: Value) -> Value:
    if isinstance(value.type, t.IntervalType):
        return call.apply("/", _sum(call, value), Value(t.BIGINT, call.fill("nullif(@count($0), 0)", value)))
    if not isinstance(value.type, t.DecimalType):
        return Value(t.DOUBLE, call.fill("@avg($0)", call.cast(value, t.DOUBLE)))
    total = Value(decimals.bounded(value.type.precision + 10, value.type.scale), _decimal_sum(call, value, value.type))
    result = decimals.bounded(value.type.precision + 4, value.type.scale + 4)
    return decimals.calculate("/", total, Value(t.BIGINT, call.fill("@count($0)", value)), call.mode, result)


aggregate("avg mean", "timestamp!", lambda call, time: _average(call, call.cast(time, t.DOUBLE)))


@function("min max", "any -> $0", kind="aggregate")
def _extreme(call: Call, value: Value) -> str:
    if isinstance(value.type, NESTED) or value.type == t.VARIANT:
        return call.fill(f"@arg_{call.name}($0; $1)", value, sort_key(value))
    return call.fill(f"@{call.name}($0)", value)


@function("min_by max_by", "any, any -> $0", kind="aggregate")
def _extreme_by(call: Call, value: Value, key: Value) -> str:
    return call.fill(f"@arg_{call.name[:3]}_null($0; $1)", value, sort_key(key))


@function("min_by max_by", "T, any, int -> array<T>", kind="aggregate")
def _extremes_by(call: Call, value: Value, key: Value, count: Value) -> str:
    return call.fill(f"@arg_{call.name[:3]}($0; $1; {_positive(call, count)})", value, sort_key(key))


@function("first first_value any_value last last_value", "any, boolean!=False -> $0", kind="aggregate")
def _first_or_last(call: Call, value: Value, ignore_nulls: Value) -> str:
    end = "last" if call.name.startswith("last") else "first"
    skips = call.ignore_nulls or call.constant(ignore_nulls, "second argument")
    if call.windowed:
        return call.fill(f"@{end}_value($0{' IGNORE NULLS' if skips else ''})", value)
    return call.fill(f"@{end}($0{' WHERE ($0 IS NOT NULL)' if skips else ''})", value)


@function("collect_list array_agg", "T -> array<T>", kind="aggregate")
@function("collect_set", "T -> array<T>", kind="aggregate", compares=True)
def _collect(call: Call, value: Value) -> str:
    distinct = "DISTINCT " if call.name == "collect_set" and not call.distinct else ""
    condition = "" if call.ignore_nulls is False else " WHERE ($0 IS NOT NULL)"
    return call.fill(
        f"coalesce(@list({distinct}$0{condition}), [])",
        as_key(value) if call.name == "collect_set" else value,
    )


@function("listagg string_agg", "string|binary, string|binary|void?", kind="aggregate")
def _joined(call: Call, value: Value, delimiter: Value = NULL) -> Value:
    if call.windowed and call.order:
        raise Unsupported(f"{call.name} with both WITHIN GROUP and OVER")
    if not is_constant(delimiter):
        raise Mistake(f"the delimiter of {call.name} must be a constant")
    if value.type == t.BINARY:
        parts = f"hex({value.sql})"
        glue = f"hex({call.cast(delimiter, t.BINARY).sql})"
    else:
        parts = value.sql
        glue = delimiter.sql
    if call.distinct:
        own = {value.sql, *(part.sql for part in value.parts())}
        if any(key.sql not in own for key, _ in call.order):
            raise Mistake(f"{call.name}(DISTINCT ...) can be ordered only by its own argument")
        # DuckDB orders a DISTINCT aggregate only by its argument, so the order is applied afterwards.
        key, direction = call.order[0] if call.order else (value, "ASC")
        entries = call.fill("@list({'k': $1, 'v': $0} WHERE ($0 IS NOT NULL))", parts, key)
        items = f"list_transform(list_sort({entries}, '{direction.split()[0]}'), lambda x: x.v)"
        text = f"list_aggregate({items}, 'string_agg', coalesce({glue}, ''))"
    else:
        assert call.aggregate
        order = ", ".join(f"{sort_key(key)} {direction}" for key, direction in call.order)
        text = call.aggregate("string_agg", f"{parts}, coalesce({glue}, ''){order and f' ORDER BY {order}'}", "")
    return Value(value.type, f"unhex({text})" if value.type == t.BINARY else text)


aggregate("count_if", "boolean -> bigint", "@count(CASE WHEN $0 THEN $0 END)")
aggregate("bool_and every", "boolean -> boolean", "@bool_and($0)")
aggregate("bool_or any some", "boolean -> boolean", "@bool_or($0)")
for _name in ("bit_and", "bit_or", "bit_xor"):
    aggregate(_name, "integral -> $0", f"@{_name}($0)")

for _name in ("row_number", "rank", "dense_rank"):
    window(_name, "-> int", f"@{_name}()")
window("rank", "any -> int", "@rank()")
window("dense_rank", "any -> int", "@dense_rank()")
window("percent_rank", "any? -> double", "@percent_rank()")
aggregate("monotonically_increasing_id", "-> bigint", "@row_number() - 1")
window("cume_dist", "-> double", "@cume_dist()")


@function("ntile", "int!=1 -> int", kind="window")
def _ntile(call: Call, buckets: Value) -> str:
    return call.fill(f"@ntile({_positive(call, buckets)})")


@function("nth_value", "any, int -> $0", kind="window")
def _nth_value(call: Call, value: Value, offset: Value) -> str:
    return call.fill(f"@nth_value($0; {_positive(call, offset)}{' IGNORE NULLS' if call.ignore_nulls else ''})", value)


@function("lag lead", "any, int!integral=1, any=None", kind="window")
def _neighbour(call: Call, value: Value, offset: Value, default: Value) -> Value:
    call.constant(offset, "offset")
    if not casts_implicitly(default.type, value.type, call.mode.ansi):
        raise Mistake(
            f"the default of {call.name} is {default.type}, and its value is {value.type}", "cast one of them"
        )
    template = f"@{call.name}($0; $1; $2{' IGNORE NULLS' if call.ignore_nulls else ''})"
    return typed(call.fill(template, value, offset, call.cast(default, value.type)), value.type)


def _positive(call: Call, value: Value) -> int:
    number: int | None = call.constant(value, "number")
    if number is None or number < 1:
        raise Mistake(f"{call.name} needs a number above zero")
    return number


def _grouping(call: Call, *keys: Value) -> str:
    assert call.aggregate
    return call.aggregate(call.name, ", ".join(key.sql for key in keys), "")


aggregate("grouping", "any -> tinyint", _grouping)
aggregate("grouping_id", "any... -> bigint", _grouping)
