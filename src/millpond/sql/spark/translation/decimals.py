"""Decimal arithmetic with Spark's result types, exact to the last digit.

DuckDB divides decimals as doubles and has no room beyond 38 digits. So the work is done on whole numbers of units, and
the few rows whose intermediate result needs more than 38 digits go to Python.
"""

from __future__ import annotations

from millpond.sql import types as t
from millpond.sql.ddl import MAX_PRECISION
from millpond.sql.spark.translation.coercion import as_decimal, operand_decimal
from millpond.sql.spark.translation.values import Mode, Value, type_sql, typed

_KEPT_SCALE = 6
_STEP_DIGITS = 9


def bounded(precision: int, scale: int) -> t.DecimalType:
    return t.DecimalType(min(precision, MAX_PRECISION), min(scale, MAX_PRECISION))


def result_type(operator: str, left: Value, right: Value) -> t.DecimalType:
    precision, scale = _exact_size(operator, operand_decimal(left), operand_decimal(right))
    if precision <= MAX_PRECISION:
        return t.DecimalType(precision, scale)
    return t.DecimalType(MAX_PRECISION, max(MAX_PRECISION - precision + scale, min(scale, _KEPT_SCALE)))


def calculate(operator: str, left: Value, right: Value, mode: Mode, result: t.DecimalType | None = None) -> Value:
    result = result or result_type(operator, left, right)
    first = operand_decimal(left)
    second = operand_decimal(right)
    precision, scale = _exact_size(operator, first, second)
    name = type_sql(result)
    if operator == "/":
        native, digits, size = _quotient(first, second, result)
    else:
        # DuckDB keeps a product of two small decimals in 18 digits, unless one of them is wider.
        wide = f"DECIMAL({min(precision, MAX_PRECISION)},{first.scale if operator == '*' else scale})"
        native = f"CAST($0 AS {wide}) {operator} CAST($1 AS {type_sql(second) if operator == '*' else wide})"
        if precision <= MAX_PRECISION:
            return typed(mode.fill(native, left, right), result)
        sizes = ("abs(CAST($0 AS DOUBLE))", "abs(CAST($1 AS DOUBLE))")
        digits = precision
        size = f"({(' * ' if operator == '*' else ' + ').join(sizes)}) < 9e{37 - scale}"
    template = f"TRY_CAST({native} AS {name})"
    if digits > MAX_PRECISION:
        exact = f"_mp_decimal('{operator}', CAST($0 AS VARCHAR), CAST($1 AS VARCHAR), {result.scale})"
        template = f"CASE WHEN {size} THEN {template} ELSE TRY_CAST({exact} AS {name}) END"
        if scale > MAX_PRECISION and operator == "*":
            template = f"TRY_CAST({exact} AS {name})"
    overflow = f"FAIL(CAST($0 AS VARCHAR) || ' {operator} ' || CAST($1 AS VARCHAR) || ' does not fit in {result}')"
    if digits > MAX_PRECISION or precision > MAX_PRECISION:
        template = f"coalesce({template}, {overflow})"
    if operator == "/" and not right.literal:
        template = f"CASE WHEN $0 IS NULL THEN NULL WHEN $1 = 0 THEN FAIL('division by zero') ELSE {template} END"
    if operator == "/" and (quick := _small_quotient(first, second, result)):
        template = f"coalesce({quick}, {template})"
    return Value(result, mode.fill(template, left, right))


def aligned(left: Value, right: Value) -> tuple[str, str]:
    """Both in units of the smaller last digit."""
    first = as_decimal(left.type)
    second = as_decimal(right.type)
    scale = max(first.scale, second.scale)
    return to_units(left.sql, first, scale), to_units(right.sql, second, scale)


def to_units(sql: str, type_: t.DecimalType, scale: int) -> str:
    if type_.precision + type_.scale < MAX_PRECISION or not type_.scale:
        units = f"CAST(CAST({sql} AS DECIMAL(38,{type_.scale})) * {10**type_.scale} AS HUGEINT)"
    else:
        units = f"CAST(replace(CAST({sql} AS VARCHAR), '.', '') AS HUGEINT)"
    return units if scale == type_.scale else f"({units} * CAST('1{'0' * (scale - type_.scale)}' AS HUGEINT))"


def from_units(sql: str, type_: t.DecimalType) -> str:
    unit = f"CAST('1e-{type_.scale}' AS DECIMAL(38,{type_.scale}))"
    return f"TRY_CAST(CAST({sql} AS DECIMAL(38,0)) * {unit} AS {type_sql(type_)})"


def _exact_size(operator: str, left: t.DecimalType, right: t.DecimalType) -> tuple[int, int]:
    wholes = left.precision - left.scale, right.precision - right.scale
    scale = max(left.scale, right.scale)
    if operator == "*":
        return left.precision + right.precision + 1, left.scale + right.scale
    if operator == "/":
        scale = max(_KEPT_SCALE, left.scale + right.precision + 1)
        return wholes[0] + right.scale + scale, scale
    return (min(wholes) if operator == "%" else max(wholes) + 1) + scale, scale


def _quotient(left: t.DecimalType, right: t.DecimalType, result: t.DecimalType) -> tuple[str, int, str]:
    """The template, the most digits that it can need, and the condition under which it has room."""
    scale = max(result.scale + right.scale, left.scale)
    divisor_scale = scale - result.scale
    units = f"{to_units('$0', left, min(scale, left.scale + 38))}, {to_units('$1', right, divisor_scale)}"
    rounded = f"invoke(lambda n, d: (abs(n) + abs(d) // 2) // abs(d) * sign(n) * sign(d), {units})"
    digits = max(left.precision - left.scale + scale, right.precision - right.scale + divisor_scale) + 1
    room = f"abs(CAST($0 AS DOUBLE)) < 4e{37 - scale} AND abs(CAST($1 AS DOUBLE)) < 4e{37 - divisor_scale}"
    return from_units(rounded, result), digits, room if scale - left.scale <= 38 else "false"


def _small_quotient(left: t.DecimalType, right: t.DecimalType, result: t.DecimalType) -> str | None:
    """Long division in 64 bits, which is many times faster than in 128. It gives null for operands that are too large.

    A dividend below 1e14 units is exact as a double, and has room for four more digits. A remainder below 9e9 has room
    for nine.
    """
    shift = result.scale + right.scale - left.scale
    if not 0 <= shift <= 23 or max(left.scale, right.scale) > 12:
        return None
    steps = [min(shift, 4)]
    while missing := shift - sum(steps):
        steps.append(min(missing, _STEP_DIGITS))
    dividends = [f"n * {10 ** steps[0]}"]
    for digits in steps[1:]:
        dividends.append(f"{dividends[-1]} % d * {10**digits}")
    dividends[-1] += " + sign(n) * (d // 2)"
    units = f"CAST(({dividends[0]}) // d AS HUGEINT)"
    for digits, dividend in zip(steps[1:], dividends[1:], strict=True):
        units = f"({units} * {10**digits} + ({dividend}) // d)"
    quotient = f"invoke(lambda n, d: {from_units(units, result)}, CAST(x AS BIGINT), CAST(y AS BIGINT))"
    operands = f"CAST($0 AS DOUBLE) * 1e{left.scale}, CAST($1 AS DOUBLE) * 1e{right.scale}"
    return f"invoke(lambda x, y: CASE WHEN abs(x) < 1e14 AND y > 0 AND y < 9e9 THEN {quotient} END, {operands})"
