"""Sequences, windows of time, and vectors."""

from __future__ import annotations

from millpond.sql import types as t
from millpond.sql.spark.rules.dates import ANY_TIME, floor_divide, local
from millpond.sql.spark.rules.registry import Call, function, rule
from millpond.sql.spark.translation import intervals, zones
from millpond.sql.spark.translation.casts import make_struct, unify
from millpond.sql.spark.translation.constants import is_constant
from millpond.sql.spark.translation.values import Mistake, Unsupported, Value, column_value, literal, typed

_MOST_WINDOWS = 10_000
_STEPS = (
    "CASE WHEN $0 = $1 AND $2 IS NOT NULL THEN [0] WHEN sign($1 - $0) = sign($2) THEN range(($1 - $0) // $2 + 1) "
    "ELSE error('the step ' || $2 || ' of this sequence does not lead from ' || $0 || ' to ' || $1) END"
)


@function("sequence", "int!void, integral!, integral?")
@function("sequence", "integral!, integral, integral?")
def _numbers(call: Call, *values: Value) -> Value:
    alike = unify(values, call.mode)
    start, stop, *step = (f"CAST({value.sql} AS BIGINT)" for value in alike)
    steps = step or [call.fill("CASE WHEN $0 <= $1 THEN 1 ELSE -1 END", start, stop)]
    return typed(
        call.fill(f"list_transform({_STEPS}, lambda i: $0 + i * $2)", start, stop, *steps), t.ArrayType(alike[0].type)
    )


@function("sequence", f"date|{ANY_TIME}!, date|{ANY_TIME}!, months|duration!?")
def _times(call: Call, start: Value, stop: Value, step: Value | None = None) -> Value:
    start, stop = unify([start, stop], call.mode)
    if step is None:
        day = intervals.MICROS["day"]
        amount = call.fill(f"CASE WHEN $0 <= $1 THEN {day} ELSE {-day} END", start, stop)
        step = intervals.of_amount(amount, t.IntervalType("day", "day"))
    kind = step.type
    assert isinstance(kind, t.IntervalType)
    if start.type == t.DATE and not kind.in_months and kind.end != "day":
        raise Unsupported("a sequence of dates by less than whole days")
    first = Value(start.type, "$0")
    last = Value(start.type, "$1")
    if kind.in_months:  # It may be one too many, which the filter takes out.
        ends = [f"(year({local(call, end)}) * 12 + month({local(call, end)}))" for end in (first, last)]
    elif start.type == t.TIMESTAMP and not zones.is_fixed(call.mode.zone):
        ends = ["epoch_us($0)", "(epoch_us($1) + sign(epoch_us($1) - epoch_us($0)) * 7200000000)"]
    else:
        ends = ["epoch_us($0)", "epoch_us($1)"]
    distance = intervals.of_amount("i * $2", kind)
    if not kind.in_months:  # Only the step's own whole days follow the calendar.
        days = f"to_days(CAST(i * ($2 // {intervals.MICROS['day']}) AS INT))"
        distance = Value(t.CALENDAR_INTERVAL, f"({days} + to_microseconds(i * ($2 % {intervals.MICROS['day']})))")
    each = call.apply("+", first, distance)
    candidates = f"list_transform({call.fill(_STEPS, *ends, '$2')}, lambda i: {each.sql})"
    template = f"list_filter({candidates}, lambda x: CASE WHEN $2 < 0 THEN x >= $1 ELSE x <= $1 END)"
    return typed(call.fill(template, start, stop, intervals.amount(step)), t.ArrayType(start.type))


def _from_micros(sql: str, type_: t.DataType) -> Value:
    return Value(type_, f"make_timestamp{'tz' if type_ == t.TIMESTAMP else ''}({sql})")


def _duration(call: Call, text: Value) -> int:
    interval = intervals.parse_interval(str(call.constant(text, "duration")))
    if isinstance(interval.type, t.IntervalType) and interval.type.in_months:
        raise Mistake("a window cannot be measured in months or years")
    return int(interval.literal)


@function("window", f"{ANY_TIME}, string!, string!?, string!?")
def _window(call: Call, time: Value, length: Value, slide: Value | None = None, start: Value | None = None) -> Value:
    size = _duration(call, length)
    step = _duration(call, slide or length)
    offset = _duration(call, start) if start else 0
    if not abs(offset) < step <= size:
        raise Mistake("a window's slide must be above zero and at most its length, and its start less than its slide")
    if size // step > _MOST_WINDOWS or call.column_of is None:
        raise Unsupported(f"putting each row in more than {_MOST_WINDOWS} windows")
    latest = f"{floor_divide(f'(epoch_us($0) - ({offset}))', step)} * {step} + ({offset})"
    starts = (
        f"list_filter(list_transform(range({-(-size // step)}), lambda i: {latest} - i * {step}), lambda s: s "
        f"+ {size} > epoch_us($0))"
    )
    window = make_struct([("start", _from_micros("s", time.type)), ("end", _from_micros(f"s + {size}", time.type))])
    windows = call.fill(f"list_transform({starts}, lambda s: {window.sql})", time)
    return column_value(window.type, call.column_of(windows))


@function("session_window", f"{ANY_TIME}, string|interval|duration!")
def _session_span(call: Call, time: Value, gap: Value) -> Value:
    """The span of one row. The analysis merges the spans into sessions."""
    if gap.type == t.STRING and gap.literal:
        gap = intervals.parse_interval(gap.literal)
    elif gap.type == t.STRING:
        gap = call.cast(gap, t.CALENDAR_INTERVAL)
    return make_struct([("start", time), ("end", call.apply("+", time, gap))])


@function("window_time", "struct")
def _window_time(call: Call, window: Value) -> Value:
    end = window.type.find("end") if isinstance(window.type, t.StructType) else None
    if not end or end.type not in (t.TIMESTAMP, t.TIMESTAMP_NTZ):
        raise Mistake("window_time takes a column that window(...) made")
    return _from_micros(f"epoch_us(struct_extract({window.sql}, 'end')) - 1", end.type)


@function("time_bucket", f"months|duration!, {ANY_TIME}!void, {ANY_TIME}!void?")
def _time_bucket(call: Call, size: Value, time: Value, origin: Value | None = None) -> Value:
    kind = size.type
    assert isinstance(kind, t.IntervalType)
    step = size.literal or call.constant(Value(t.BIGINT, intervals.amount(size)).computed_from([size]), "size")
    if not step or step < 0:
        raise Mistake("the size of a time_bucket must be above zero")
    if origin and not is_constant(origin):
        raise Mistake("the origin of a time_bucket must be a constant")
    if time.type == t.TIMESTAMP and not zones.is_fixed(call.mode.zone):
        raise Unsupported("time_bucket in a time zone that changes its offset")
    if kind.in_months:
        count = floor_divide("((year($0) - year($1)) * 12 + month($0) - month($1))", step)
        starts = [f"$1 + to_months(CAST((n - {back}) * {step} AS INT))" for back in (0, 1)]
        template = f"invoke(lambda n: CASE WHEN {starts[0]} <= $0 THEN {starts[0]} ELSE {starts[1]} END, {count})"
    else:
        template = f"$1 + to_microseconds({floor_divide('(epoch_us($0) - epoch_us($1))', step)} * {step})"
    origin = call.cast(origin or literal("1970-01-01"), time.type)
    return call.cast(
        Value(t.TIMESTAMP_NTZ, f"({call.fill(template, local(call, time), local(call, origin))})"), time.type
    )


_VECTOR = "array<float>!"
_WHOLE = "list_count($0) = len($0)"
_NORM = (
    f"CASE WHEN NOT {_WHOLE} THEN NULL WHEN $1 = 1 THEN list_sum(list_transform($0 || [0], lambda x: abs(x))) "
    "WHEN $1 = 2 THEN sqrt(list_inner_product($0, $0)) WHEN $1 = 'inf' THEN list_max(list_transform($0 "
    "|| [0], lambda x: abs(x))) "
    "ELSE error('the degree of a norm is 1, 2 or infinity, not ' || $1) END"
)
for _name, _template in {
    "vector_inner_product": "list_inner_product($0, $1)",
    "vector_l2_distance": "list_distance($0, $1)",
    "vector_cosine_similarity": (
        "list_inner_product($0, $1) / nullif(sqrt(list_inner_product($0, $0) * list_inner_product($1, $1)), 0)"
    ),
}.items():
    rule(
        _name,
        f"{_VECTOR}, {_VECTOR} -> float",
        "CASE WHEN len($0) <> len($1) THEN error('the vectors have ' || len($0) || ' and ' || len($1) || ' elements') "
        f"WHEN {_WHOLE} AND list_count($1) = len($1) THEN {_template} END",
    )
rule("vector_norm", f"{_VECTOR}, float!=2.0 -> float", _NORM, strict=True)
rule(
    "vector_normalize",
    f"{_VECTOR}, float!=2.0 -> array<float>",
    f"invoke(lambda n: CASE WHEN n <> 0 OR len($0) = 0 THEN list_transform($0, lambda x: x / n) END, {_NORM})",
    strict=True,
)
