"""Statistical aggregates, and bitmaps."""

from __future__ import annotations

from functools import partial

from millpond.sql import types as t
from millpond.sql.rules.aggregates import aggregate
from millpond.sql.rules.registry import Call, function, rule
from millpond.sql.translation import intervals
from millpond.sql.translation.values import Mistake, Unsupported, Value, literal, typed

_BITMAP_BYTES = 4096


def _finite(name: str) -> str:
    """DuckDB fails on NaN and infinity, where Spark gives NaN."""
    least = 2 if name.endswith("samp") else 1
    return (
        f"CASE WHEN @count($0) < {least} THEN NULL WHEN @bool_and(isfinite($0)) "
        f"THEN @{name}($0 WHERE isfinite($0)) ELSE 'nan'::DOUBLE END"
    )


for _names in ("stddev_samp stddev std", "stddev_pop", "var_samp variance", "var_pop"):
    aggregate(_names, "double -> double", _finite(_names.split()[0]))
for _name in ("covar_pop", "covar_samp", "regr_avgx", "regr_avgy", "regr_sxx", "regr_sxy", "regr_syy"):
    aggregate(_name, "double, double -> double", f"@{_name}($0; $1)")
aggregate("regr_count", "double, double -> bigint", "@regr_count($0; $1)")
for _name in ("regr_slope", "regr_intercept", "regr_r2"):
    aggregate(_name, "double, double -> double", f"CASE WHEN @regr_sxx($0; $1) <> 0 THEN @{_name}($0; $1) END")
aggregate(
    "corr", "double, double -> double", "CASE WHEN @regr_sxx($0; $1) * @regr_syy($0; $1) <> 0 THEN @corr($0; $1) END"
)
# DuckDB's own are corrected for the sample, and lose their digits when the mean is large.
for _name, (_power, _offset) in {"skewness": (3, 0), "kurtosis": (4, 3)}.items():
    _moment = f"list_avg(list_transform(@list($0), lambda x: pow(x - @avg($0), {_power})))"
    _spread = f"nullif({_finite('var_pop')}, 0)"
    aggregate(_name, "double -> double", f"{_moment} / pow({_spread}, {_power / 2}) - {_offset}")


def _fractions(call: Call, fractions: Value) -> str:
    given = call.constant(fractions, "percentage")
    if not all(each is not None and 0 <= each <= 1 for each in (given if isinstance(given, list) else [given])):
        raise Mistake(f"the percentage of {call.name} must be between 0 and 1")
    return fractions.sql


def _quantile(name: str, call: Call, value: Value, fractions: Value, result: t.DataType) -> Value:
    many = isinstance(fractions.type, t.ArrayType)
    if not isinstance(value.type, t.IntervalType) or not isinstance(result, t.IntervalType):
        sql = call.fill(f"@{name}($0; $1)", call.cast(value, result), _fractions(call, fractions))
        return typed(sql, t.ArrayType(result) if many else result)
    sql = call.fill(f"@{name}($0; $1)", intervals.amount(value), _fractions(call, fractions))
    each = intervals.of_amount("CAST(trunc(x) AS BIGINT)", result).sql
    if many:
        return Value(t.ArrayType(result), f"list_transform({sql}, lambda x: {each})")
    return Value(result, f"invoke(lambda x: {each}, {sql})")


def _interpolated(type_: t.DataType) -> t.DataType:
    if isinstance(type_, t.IntervalType):
        return t.YEAR_TO_MONTH if type_.in_months else t.DAY_TO_SECOND
    return t.DOUBLE


_MEASURE = "numeric|months|duration"
_FRACTIONS = "double|array<double>"


@function("percentile", f"{_MEASURE}, {_FRACTIONS}, integral=1", kind="aggregate")
def _percentile(call: Call, value: Value, fractions: Value, frequency: Value) -> Value:
    if frequency.literal != 1:
        raise Unsupported("percentile with frequencies")
    return _quantile("quantile_cont", call, value, fractions, _interpolated(value.type))


aggregate("median", _MEASURE, lambda call, value: _percentile(call, value, literal(0.5, t.DOUBLE), literal(1)))


@function(
    "percentile_approx approx_percentile",
    f"{_MEASURE}|date|timestamp|timestamp_ntz, {_FRACTIONS}, integral?",
    kind="aggregate",
)
def _approximate(call: Call, value: Value, fractions: Value, accuracy: Value | None = None) -> Value:
    return _quantile("quantile_disc", call, value, fractions, value.type)


def _ordered_by(call: Call) -> tuple[Value, bool]:
    if len(call.order) != 1:
        raise Mistake(f"{call.name} needs WITHIN GROUP (ORDER BY ...) with one key")
    return call.order[0][0], call.order[0][1].startswith("DESC")


@function("percentile_cont percentile_disc", _FRACTIONS, kind="aggregate")
def _percentile_within(call: Call, fractions: Value) -> Value:
    value, descending = _ordered_by(call)
    if descending and isinstance(fractions.type, t.ArrayType):
        raise Unsupported(f"{call.name} of several percentages in descending order")
    value = call.apply("negative" if descending else "positive", value)
    result = _quantile(f"quantile_{call.name[-4:]}", call, value, fractions, _interpolated(value.type))
    return call.apply("negative", result) if descending else result


@function("mode", "any?, boolean?", kind="aggregate")
def _mode(call: Call, value: Value | None = None, lowest: Value | None = None) -> Value:
    """Of equally frequent values, DuckDB keeps the first that it sees."""
    if lowest and not call.constant(lowest, "second argument"):
        raise Unsupported("mode with a tie that is left to chance")
    value, descending = (value, False) if value else _ordered_by(call)
    ordered = f"list_sort(@list($0 WHERE ($0 IS NOT NULL)), '{'DESC' if descending else 'ASC'}')"
    return typed(call.fill(f"list_aggregate({ordered}, 'mode')", value), value.type)


for _name in ("sum", "avg"):
    aggregate(
        f"vector_{_name}",
        "array<float>! -> array<float>",
        "invoke(lambda l: list_transform(l[1], lambda x, i: "
        "CASE WHEN list_unique(list_transform(l, lambda v: len(v))) > 1 "
        f"THEN error('the vectors differ in length') ELSE list_{_name}(list_transform(l, lambda v: v[i])) END), "
        "@list($0 WHERE (list_count($0) = len($0))))",
    )


def _combine_bitmaps(name: str, fill: str, call: Call, bitmap: Value) -> str:
    bits = f"CAST(unhex(rpad(hex($0), {2 * _BITMAP_BYTES}, '0')) AS BIT)"
    return call.fill(f"coalesce(CAST(@{name}({bits}) AS BLOB), unhex(repeat('{fill}', {_BITMAP_BYTES})))", bitmap)


aggregate("bitmap_or_agg", "binary -> binary", partial(_combine_bitmaps, "bit_or", "00"))
aggregate("bitmap_and_agg", "binary -> binary", partial(_combine_bitmaps, "bit_and", "FF"))
aggregate(
    "bitmap_construct_agg",
    "bigint -> binary",
    # A BIT counts from the highest bit of each byte, and Spark from the lowest.
    "coalesce(CAST(@bitstring_agg(xor($0, 7); 0; "
    f"{8 * _BITMAP_BYTES - 1}) AS BLOB), unhex(repeat('00', {_BITMAP_BYTES})))",
)
rule("bitmap_count", "binary -> bigint", "CASE WHEN octet_length($0) = 0 THEN 0 ELSE bit_count(CAST($0 AS BIT)) END")
