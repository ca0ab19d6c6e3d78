"""Statistical aggregates, and bitmaps."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from millpond.sql import types as t
from millpond.sql.spark.rules.aggregates import aggregate
from millpond.sql.spark.rules.registry import Call, function, rule
from millpond.sql.spark.translation import intervals
from millpond.sql.spark.translation.keys import as_key
from millpond.sql.spark.translation.values import Mistake, Unsupported, Value, literal, typed

_BITMAP_BYTES = 4096
# DuckDB gives 0 for one pair even if it is not finite.
_SQUARES = {axis: f"(@regr_s{axis}{axis}($0; $1) + 0 * @regr_avg{axis}($0; $1))" for axis in "xy"}
_VARIES = f"{_SQUARES['x']} <> 0"


def _finite(name: str) -> str:
    """DuckDB fails on NaN and infinity, where Spark gives NaN."""
    least = 2 if name.endswith("samp") else 1
    return (
        f"CASE WHEN @count($0) < {least} THEN NULL WHEN @bool_and(isfinite($0)) "
        f"THEN @{name}($0 WHERE isfinite($0)) ELSE 'nan'::DOUBLE END"
    )


def _paired_average(call: Call, value: Value, other: Value) -> Value:
    return call.apply("avg", Value(value.type, f"(CASE WHEN {other.sql} IS NOT NULL THEN {value.sql} END)"))


for _names in ("stddev_samp stddev std", "stddev_pop", "var_samp variance", "var_pop"):
    aggregate(_names, "double -> double", _finite(_names.split()[0]))
for _name in ("covar_pop", "covar_samp", "regr_sxy"):
    aggregate(_name, "double, double -> double", f"@{_name}($0; $1)")
aggregate("regr_sxx", "double, double -> double", _SQUARES["x"])
aggregate("regr_syy", "double, double -> double", _SQUARES["y"])
aggregate("regr_avgx", "numeric, numeric", lambda call, y, x: _paired_average(call, x, y))
aggregate("regr_avgy", "numeric, numeric", _paired_average)
aggregate("regr_count", "double, double -> bigint", "@regr_count($0; $1)")
for _name in ("regr_slope", "regr_intercept"):
    aggregate(_name, "double, double -> double", f"CASE WHEN {_VARIES} THEN coalesce(@{_name}($0; $1), 'nan') END")
_EXPLAINED = f"CASE WHEN {_SQUARES['y']} = 0 THEN 1 ELSE coalesce(@regr_r2($0; $1), 'nan') END"
aggregate("regr_r2", "double, double -> double", f"CASE WHEN {_VARIES} THEN {_EXPLAINED} END")
aggregate("corr", "double, double -> double", f"CASE WHEN {_VARIES} AND @regr_syy($0; $1) <> 0 THEN @corr($0; $1) END")
# DuckDB's own are corrected for the sample, and lose their digits when the mean is large.
for _name, (_power, _offset) in {"skewness": (3, 0), "kurtosis": (4, 3)}.items():
    _moment = f"list_avg(list_transform(@list($0), lambda x: pow(x - @avg($0), {_power})))"
    _spread = f"nullif({_finite('var_pop')}, 0)"
    aggregate(_name, "double -> double", f"{_moment} / pow({_spread}, {_power / 2}) - {_offset}")


def _fractions(call: Call, fractions: Value) -> list[float]:
    given = call.constant(fractions, "percentage")
    listed = given if isinstance(given, list) else [given]
    if not all(each is not None and 0 <= each <= 1 for each in listed):
        raise Mistake(f"the percentage of {call.name} must be between 0 and 1")
    return listed


def _quantile(call: Call, value: Value, fractions: Value, result: t.DataType) -> Value:
    many = isinstance(fractions.type, t.ArrayType)
    if not _fractions(call, fractions):
        return typed(call.fill("@first(NULL)"), t.ArrayType(result))
    if not isinstance(value.type, t.IntervalType) or not isinstance(result, t.IntervalType):
        sql = call.fill("@quantile_cont($0; $1)", call.cast(value, result), fractions)
        return typed(sql, t.ArrayType(result) if many else result)
    sql = call.fill("@quantile_cont($0; $1)", intervals.amount(value), fractions)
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
    return _quantile(call, value, fractions, _interpolated(value.type))


aggregate("median", _MEASURE, lambda call, value: _percentile(call, value, literal(0.5, t.DOUBLE), literal(1)))


@function(
    "percentile_approx approx_percentile",
    f"{_MEASURE}|date|timestamp|timestamp_ntz, {_FRACTIONS}, integral=10000",
    kind="aggregate",
)
def _approximate(call: Call, value: Value, fractions: Value, accuracy: Value) -> Value:
    """Spark's summary is exact below half the accuracy. Above, its answer depends on how the rows are partitioned."""
    size = call.constant(accuracy, "accuracy")
    if not size or not 0 < size < 2**31:
        raise Mistake(f"the accuracy of {call.name} must be between 1 and {2**31 - 1}")
    if size == 1:
        raise Unsupported(f"{call.name} at the accuracy 1")
    wanted = [_snapped(fraction, 1 / size) for fraction in _fractions(call, fractions)]
    if not wanted:
        return typed(call.fill("@first(NULL)"), t.ArrayType(value.type))
    result = _at_ranks(call, value, wanted, partial(_through_double, call), like=fractions)
    if not set(wanted) - {0, 1}:
        return result
    problem = (
        f"'{call.name} of ' || $1 || ' values has no fixed answer at the accuracy {size}: "
        "give it an accuracy above twice the number of values, use percentile_disc, or use `--engine spark`'"
    )
    template = f"CASE WHEN 2 * $1 >= {size} THEN error({problem}) ELSE $0 END"
    return typed(call.fill(template, result, call.fill("@count($0)", value)), result.type)


def _at_ranks(
    call: Call, value: Value, wanted: list[float], convert: Callable[[Value], Value], *, like: Value
) -> Value:
    """The values at the ranks `ceil(p * count)`, in an array if `like` is one."""
    # Where the product is a rounding error above a whole number, Spark takes the next value and DuckDB does not.
    asked = ", ".join(f"'{each!r}'::DOUBLE" for p in wanted for each in (p, min(p + 1e-12, 1.0)))
    places = (
        f"{2 * i + 1} + CAST('{p!r}'::DOUBLE * $1 % 1 BETWEEN 1e-99 AND 0.5 AS INT)" for i, p in enumerate(wanted)
    )
    picks = [convert(Value(value.type, f"$0[{place}]")) for place in places]
    result = call.apply("array", *picks) if isinstance(like.type, t.ArrayType) else picks[0]
    found = call.fill(f"@quantile_disc($0; [{asked}])", value), call.fill("@count($0)", value)
    return typed(call.fill(f"CASE WHEN $1 > 0 THEN {result.sql} END", *found), result.type)


def _through_double(call: Call, value: Value) -> Value:
    if value.type in (t.TIMESTAMP, t.TIMESTAMP_NTZ):
        maker = "make_timestamptz" if value.type == t.TIMESTAMP else "make_timestamp"
        return Value(value.type, f"{maker}(CAST(CAST(epoch_us({value.sql}) AS DOUBLE) AS BIGINT))")
    if value.type == t.BIGINT or (isinstance(value.type, t.DecimalType) and value.type.precision > 15):
        return call.cast(call.cast(value, t.DOUBLE), value.type)
    return value


def _ordered_by(call: Call) -> tuple[Value, bool]:
    if len(call.order) != 1:
        raise Mistake(f"{call.name} needs WITHIN GROUP (ORDER BY ...) with one key")
    return call.order[0][0], call.order[0][1].startswith("DESC")


@function("percentile_cont percentile_disc", _FRACTIONS, kind="aggregate")
def _percentile_within(call: Call, fractions: Value) -> Value:
    value, descending = _ordered_by(call)
    if descending and isinstance(fractions.type, t.ArrayType):
        raise Unsupported(f"{call.name} of several percentages in descending order")
    value = call.apply("positive", value)
    value = call.cast(value, _interpolated(value.type))
    value = call.apply("negative", value) if descending else value
    if call.name == "percentile_disc" and (wanted := _fractions(call, fractions)):
        result = _at_ranks(call, value, wanted, lambda pick: pick, like=fractions)
    else:
        result = _quantile(call, value, fractions, value.type)
    return call.apply("negative", result) if descending else result


@function("mode", "any?, boolean?", kind="aggregate")
def _mode(call: Call, value: Value | None = None, lowest: Value | None = None) -> Value:
    """Of equally frequent values, DuckDB keeps the first that it sees."""
    if lowest and not call.constant(lowest, "second argument"):
        raise Unsupported("mode with a tie that is left to chance")
    value, descending = (value, False) if value else _ordered_by(call)
    ordered = f"list_sort(@list($0 WHERE ($0 IS NOT NULL)), '{'DESC' if descending else 'ASC'}')"
    return typed(call.fill(f"list_aggregate({ordered}, 'mode')", as_key(value)), value.type)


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


aggregate("bitmap_or_agg", "binary! -> binary", partial(_combine_bitmaps, "bit_or", "00"))
aggregate("bitmap_and_agg", "binary! -> binary", partial(_combine_bitmaps, "bit_and", "FF"))
aggregate(
    "bitmap_construct_agg",
    "bigint -> binary",
    # A BIT counts from the highest bit of each byte, and Spark from the lowest.
    "coalesce(CAST(@bitstring_agg(xor($0, 7); 0; "
    f"{8 * _BITMAP_BYTES - 1}) AS BLOB), unhex(repeat('00', {_BITMAP_BYTES})))",
)
rule("bitmap_count", "binary! -> bigint", "CASE WHEN octet_length($0) = 0 THEN 0 ELSE bit_count(CAST($0 AS BIT)) END")


@function("approx_count_distinct", "any, double|decimal!=0.05 -> bigint", kind="aggregate", slow="always, with NumPy")
def _approximate_count(call: Call, value: Value, deviation: Value) -> str:
    """Spark's HyperLogLog++, to the same estimate. The aggregate gathers each rank that each register sees."""
    allowed = float(call.constant(deviation, "deviation") or 0)
    precision = math.ceil(2 * math.log2(1.106 / allowed)) if allowed > 0 else 0
    if precision < 4:
        raise Mistake("the deviation of approx_count_distinct is above 0 and at most 0.39")
    if precision > 24:
        raise Unsupported("approx_count_distinct with so small a deviation, in place of count(DISTINCT ...),")
    rest = 64 - precision
    register = f"((h >> {rest}) & {2**precision - 1})"
    # The position of the first one among the next 40 bits, of which a double's logarithm is exact enough.
    rank = f"40 - floor(log2(greatest((h >> {rest - 40}) & {2**40 - 1}, 0.5)))"
    seen = call.fill(f"invoke(lambda h: CAST({register} * 64 + {rank} AS INT), $0)", call.apply("xxhash64", value))
    gathered = f"@list({'' if call.distinct else 'DISTINCT '}$0 WHERE ($1 IS NOT NULL))"
    return call.fill(f"_mp_distinct_estimate(coalesce({gathered}, []), {precision})", seen, value)


def _snapped(fraction: float, error: float) -> float:
    """Within its relative error of an end, Spark's summary gives the least or the greatest value."""
    if fraction <= error:
        return 0.0
    return 1.0 if fraction >= 1 - error else fraction
