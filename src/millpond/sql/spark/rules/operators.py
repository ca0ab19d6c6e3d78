"""Comparisons and arithmetic. Comparisons stay plain, so that DuckDB can push them down and join on them."""

from __future__ import annotations

from functools import partial

from millpond.sql import types as t
from millpond.sql.spark.rules.registry import Call, function, rule
from millpond.sql.spark.translation import decimals, intervals, zones
from millpond.sql.spark.translation.casts import cast, unify, wrapped
from millpond.sql.spark.translation.coercion import BITS, FLOATS, NESTED, common_type, comparison_type, is_numeric
from millpond.sql.spark.translation.keys import sort_key
from millpond.sql.spark.translation.values import Mistake, Mode, Value, type_sql, typed

_COMPARISONS = {
    "=": "=",
    "!=": "<>",
    "<=> equal_null": "IS NOT DISTINCT FROM",
    "<": "<",
    "<=": "<=",
    ">": ">",
    ">=": ">=",
}
_NONZERO = "CASE WHEN $0 IS NULL THEN NULL WHEN $1 = 0 THEN FAIL('division by zero') ELSE {} END"


def comparable(left: Value, right: Value, mode: Mode, *, ordered: bool) -> tuple[Value, Value]:
    if (
        not (mode.ansi or ordered)
        and t.BOOLEAN in (left.type, right.type)
        and (is_numeric(left.type) or is_numeric(right.type))
    ):
        target = right.type if left.type == t.BOOLEAN else left.type
    else:
        target = comparison_type(left, right, mode.ansi)
    return cast(left, target, mode), cast(right, target, mode)


def _compare(operator: str, call: Call, left: Value, right: Value) -> str:
    ordered = operator in ("<", "<=", ">", ">=")
    if left.type is not right.type or isinstance(left.type, NESTED) or left.type is t.VARIANT:
        left, right = comparable(left, right, call.mode, ordered=ordered)
    if ordered and isinstance(left.type, NESTED):
        return f"{sort_key(left)} {operator} {sort_key(right)}"
    return f"{left.sql} {operator} {right.sql}"


for _names, _operator in _COMPARISONS.items():
    rule(_names, "any, any -> boolean", partial(_compare, _operator))


@function("in", "any, any... -> boolean", compares=True)
def _in(call: Call, value: Value, *choices: Value) -> str:
    if isinstance(value.type, t.StructType):
        return " OR ".join(call.apply("=", value, choice).sql for choice in choices)
    value, *others = unify([value, *choices], call.mode)
    return f"{value.sql} IN ({', '.join(choice.sql for choice in others)})"


@function("between", "any, any, any -> boolean")
def _between(call: Call, value: Value, low: Value, high: Value) -> str:
    (below, low), (above, high) = (comparable(value, end, call.mode, ordered=True) for end in (low, high))
    if below == above and not isinstance(value.type, NESTED):
        return f"{below.sql} BETWEEN {low.sql} AND {high.sql}"
    once, start, end = (Value(part.type, f"${index}") for index, part in enumerate((value, low, high)))
    return call.fill(f"({call.apply('>=', once, start).sql} AND {call.apply('<=', once, end).sql})", value, low, high)


def _operands(call: Call, left: Value, right: Value) -> tuple[Value, Value]:
    """Both as one type of number. Decimals and the integers beside them keep their own precision."""
    types = (left.type, right.type)
    implicit = call.mode if call.session.ansi else call.session
    if t.STRING in types and not implicit.ansi:
        left, right = (cast(v, t.DOUBLE, implicit) if v.type == t.STRING else v for v in (left, right))
    target = t.DOUBLE if types == (t.VOID, t.VOID) else common_type((left.type, right.type), implicit.ansi)
    if not is_numeric(target):
        raise Mistake(f"{call.name} needs numbers, not ({types[0]}, {types[1]})", "cast one of them")
    if isinstance(target, t.DecimalType) and t.VOID not in types:
        return left, right
    return cast(left, target, implicit), cast(right, target, implicit)


def _is_decimal(left: Value, right: Value) -> bool:
    return isinstance(left.type, t.DecimalType) or isinstance(right.type, t.DecimalType)


def _dividing(template: str, divisor: Value) -> str:
    return template if divisor.literal else _NONZERO.format(template)


def _arithmetic(operator: str, call: Call, left: Value, right: Value) -> Value:
    left, right = _operands(call, left, right)
    if operator != "-" and left.sql > right.sql:  # GROUP BY finds its keys by their text, and `1 + a` is `a + 1`.
        left, right = right, left
    if _is_decimal(left, right):
        return decimals.calculate(operator, left, right, call.mode)
    if left.type in FLOATS or not call.mode.lenient:
        return Value(left.type, f"({left.sql} {operator} {right.sql})")
    wide = f"(CAST({left.sql} AS {'HUGEINT' if left.type == t.BIGINT else 'BIGINT'}) {operator} {right.sql})"
    return Value(
        left.type, f"TRY_CAST({wide} AS {type_sql(left.type)})" if call.mode.trying else wrapped(wide, left.type)
    )


def _divide(call: Call, left: Value, right: Value) -> Value:
    left, right = _operands(call, call.cast(left, t.DOUBLE) if left.type == t.VOID else left, right)
    if _is_decimal(left, right):
        return decimals.calculate("/", left, right, call.mode)
    left = call.cast(left, t.DOUBLE)
    right = call.cast(right, t.DOUBLE)
    return Value(t.DOUBLE, call.fill(_dividing("($0 / $1)", right), left, right))


def _whole_quotient(call: Call, left: Value, right: Value) -> str:
    left, right = _operands(call, left, right)
    if left.type in FLOATS:
        raise Mistake(f"div needs integers or decimals, not {left.type}")
    if _is_decimal(left, right):
        return wrapped(call.fill(_dividing("($0 // $1)", right), *decimals.aligned(left, right)), t.BIGINT)
    if not call.mode.ansi and left.type == t.BIGINT and right.literal in (None, -1):
        return wrapped(call.fill(_dividing("(CAST($0 AS HUGEINT) // $1)", right), left, right), t.BIGINT)
    return call.fill(_dividing("(CAST($0 AS BIGINT) // $1)", right), left, right)


def _remainder(template: str, call: Call, left: Value, right: Value) -> Value:
    left, right = _operands(call, left, right)
    if not _is_decimal(left, right):
        return typed(call.fill(_dividing(template, right), left, right), left.type)
    result = decimals.result_type("%", left, right)
    units = call.fill(_dividing(template, right), *decimals.aligned(left, right))
    return Value(result, decimals.from_units(units, result))


def shift_time(call: Call, time: Value, interval: Value, sign: str) -> Value:
    """Months and whole days move the local time; the rest of an interval moves the instant."""
    kind = interval.type
    if time.type == t.STRING:
        if isinstance(kind, t.IntervalType) and kind.in_months:
            raise Mistake("months and years cannot be added to a string", "cast it to a date or a timestamp")
        return call.cast(shift_time(call, call.cast(time, t.TIMESTAMP), interval, sign), t.STRING)
    keeps_date = not isinstance(kind, t.IntervalType) or kind.in_months or kind.end == "day"
    if time.type == t.DATE and not keeps_date:
        time = call.cast(time, t.TIMESTAMP)
    if time.type != t.TIMESTAMP:
        template = f"CHECKED($0 {sign} $1)" if call.mode.trying else f"($0 {sign} $1)"
    elif zones.is_fixed(call.mode.zone):
        template = f"INSTANT(LOCAL($0) {sign} $1)"
    else:
        calendar = "(to_months(CAST(year($1) * 12 + month($1) AS INT)) + to_days(CAST(day($1) AS INT)))"
        if isinstance(kind, t.IntervalType) and not kind.in_months:
            calendar = f"to_days(CAST(epoch_us($1) // {intervals.MICROS['day']} AS INT))"
        # In the repeated hour of autumn, Java keeps the offset that the time had.
        kept = "make_timestamptz(epoch_us($0) + epoch_us(l) - epoch_us(LOCAL($0)))"
        moved = (
            f"invoke(lambda l: CASE WHEN LOCAL({kept}) = l THEN {kept} "
            f"ELSE INSTANT(l) END, LOCAL($0) {sign} {calendar})"
        )
        template = f"make_timestamptz(epoch_us({moved}) {sign} (epoch_us($1) - epoch_us({calendar})))"
    return typed(call.fill(template, time, interval), time.type)


def _time_between(call: Call, left: Value, right: Value) -> Value:
    if not call.session.ansi and t.STRING in (left.type, right.type) and right.type not in (t.DATE, t.VOID):
        raise Mistake(f"outside ANSI mode, the operator - does not take ({left.type}, {right.type})", "cast the string")
    left, right = (call.cast(v, other.type) if v.type == t.STRING else v for v, other in ((left, right), (right, left)))
    left, right = unify([left, right], call.mode)
    local = [zones.to_local(v.sql, call.mode.zone) if v.type == t.TIMESTAMP else v.sql for v in (left, right)]
    result = t.IntervalType("day", "day") if left.type == t.DATE else t.DAY_TO_SECOND
    return intervals.of_amount(f"epoch_us({local[0]}) - epoch_us({local[1]})", result)


def _add_intervals(operator: str, call: Call, left: Value, right: Value) -> Value:
    left, right = unify([left, right], call.mode)
    return Value(left.type, call.fill(f"{'TRY' if call.mode.trying else ''}($0 {operator} $1)", left, right))


def _scale_interval(operator: str, call: Call, interval: Value, factor: Value) -> Value:
    assert isinstance(interval.type, t.IntervalType)
    result = t.YEAR_TO_MONTH if interval.type.in_months else t.DAY_TO_SECOND
    exact = operator == "*" and factor.type not in FLOATS
    scaled = "$0 * $1" if exact else f"CAST($0 AS DOUBLE) {operator} $1"
    template = intervals.of_amount(f"CAST(round({scaled}) AS BIGINT)", result).sql
    strict = call.mode if call.mode.trying else call.mode._replace(ansi=True)
    template = _dividing(f"CHECKED({template})", factor) if operator == "/" else f"CHECKED({template})"
    return Value(result, strict.fill(template, intervals.amount(interval), factor))


_TIME = "date|timestamp|timestamp_ntz"
_INTERVAL = "months|duration|interval"
_NUMBER = "numeric|string|void!"
_DAYS = "tinyint|smallint|int!"

for _names, _operator in {"+ try_add": "+", "- try_subtract": "-"}.items():
    rule(_names, f"{_NUMBER}, {_NUMBER}", partial(_arithmetic, _operator))
    rule(_names, f"date!, {_DAYS} -> date", f"$0 {_operator} $1")
    rule(_names, f"{_TIME}|string!, {_INTERVAL}!", partial(shift_time, sign=_operator))
    rule(_names, f"{_INTERVAL}|void!, {_INTERVAL}|void!", partial(_add_intervals, _operator))
rule("+ try_add", f"{_DAYS}, date! -> date", "$1 + $0")
rule("+ try_add", "timestamp|timestamp_ntz!date, void! -> $0", "NULL")
rule("+ try_add", "void!, timestamp|timestamp_ntz! -> $1", "NULL")
rule("+ try_add", f"{_INTERVAL}!, {_TIME}|string!", lambda call, interval, time: shift_time(call, time, interval, "+"))
rule("- try_subtract", f"{_TIME}|string|void!, {_TIME}|string|void!", _time_between)
rule("* try_multiply", f"{_NUMBER}, {_NUMBER}", partial(_arithmetic, "*"))
rule("* try_multiply", "months|duration!, numeric", partial(_scale_interval, "*"))
rule("* try_multiply", "numeric, months|duration!", lambda call, n, interval: _scale_interval("*", call, interval, n))
rule("/ try_divide", f"{_NUMBER}, {_NUMBER}", _divide)
rule("/ try_divide", "months|duration!, numeric", partial(_scale_interval, "/"))
rule("div", f"{_NUMBER}, {_NUMBER} -> bigint", _whole_quotient)
for _kind in ("months", "duration"):
    rule(
        "div",
        f"{_kind}!, {_kind}! -> bigint",
        lambda call, *both: call.fill(_NONZERO.format("$0 // $1"), *map(intervals.amount, both)),
    )
rule("% ?mod", f"{_NUMBER}, {_NUMBER}", partial(_remainder, "($0 % $1)"))
_PMOD = "CASE WHEN $0 % $1 < 0 THEN ($0 % $1 + $1) % $1 ELSE $0 % $1 END"
rule("pmod", f"{_NUMBER}, {_NUMBER}", partial(_remainder, _PMOD))


def _signed(template: str, call: Call, value: Value) -> str:
    if call.mode.ansi or value.type not in t.INTEGERS:
        return call.fill(template, value)
    return wrapped(call.fill(template, f"CAST({value.sql} AS HUGEINT)"), value.type)


rule("negative", f"numeric|{_INTERVAL} -> $0", partial(_signed, "-($0)"))
rule("positive", f"numeric|{_INTERVAL} -> $0", "$0")
rule("abs", "numeric -> $0", partial(_signed, "abs($0)"))
rule("abs", "months|duration -> $0", "greatest($0, -($0))")


def _bitwise(template: str, call: Call, *operands: Value) -> Value:
    left, right = _operands(call, *operands)
    if left.type not in t.INTEGERS:
        raise Mistake(f"the operator {call.name} needs integers, not {left.type}")
    return typed(call.fill(template, left, right), left.type)


def _shift(template: str, call: Call, value: Value, count: Value) -> str:
    bits = BITS[value.type]
    operands = f"CAST({value.sql} AS HUGEINT)", f"({count.sql} & {bits - 1})", str(2**bits - 1)
    return wrapped(call.fill(template, *operands), value.type)


for _names, _template in {"&": "$0 & $1", "|": "$0 | $1", "^": "xor($0, $1)"}.items():
    rule(_names, "integral|string|void!, integral|string|void!", partial(_bitwise, _template))
rule("~", "integral -> $0", "~($0)")
rule("<< shiftleft", "int|bigint, int -> $0", partial(_shift, "$0 * (CAST(1 AS HUGEINT) << $1)"))
rule(">> shiftright", "int|bigint, int -> $0", partial(_shift, "$0 >> $1"))
rule("shiftrightunsigned", "int|bigint, int -> $0", partial(_shift, "($0 & $2) >> $1"))
