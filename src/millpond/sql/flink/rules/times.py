"""Dates and times. Fields and windows follow the local clock."""

from __future__ import annotations

from millpond.sql.flink import types as f
from millpond.sql.flink.casts import coerce
from millpond.sql.flink.rules.operators import EPOCH, MILLISECOND, shifted
from millpond.sql.flink.rules.registry import FlinkCall, apply, function, rule
from millpond.sql.flink.syntax.data_types import MILLISECONDS, MONTHS
from millpond.sql.flink.terms import Refusal, Term, fill, spark_cast
from millpond.sql.trees import Node

_PATTERN = "STRING='yyyy-MM-dd HH:mm:ss'"
_SIZES = {**MILLISECONDS, "MILLISECOND": 1}
_FIELDS = {
    **{unit: f"{unit.lower()}($0)" for unit in ("YEAR", "QUARTER", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND")},
    "WEEK": "weekofyear($0)",
    "DOY": "dayofyear($0)",
    "DOW": "dayofweek($0)",
    "ISODOW": "weekday($0) + 1",
    "DECADE": "year($0) div 10",
    "CENTURY": "(year($0) + 99) div 100",
}
_TIME_FIELDS = {"HOUR": 1, "MINUTE": 4, "SECOND": 7}


def local_milliseconds(time: Term) -> Node:
    """Since 1970 on the local clock."""
    return fill(f"($0 - {EPOCH}) div {MILLISECOND}", coerce(time, f.TIMESTAMP))


def local_time(milliseconds: Term | Node) -> Term:
    return Term(fill(f"{EPOCH} + {MILLISECOND} * $0", milliseconds), f.TIMESTAMP)


rule(
    "now, proctime, current_timestamp, current_row_timestamp",
    " -> TIMESTAMP_LTZ(3)",
    lambda call: Term(fill("current_timestamp()"), f.TIMESTAMP_LTZ.or_null(False), time="clock"),
)
rule("localtimestamp", " -> TIMESTAMP(3)", "localtimestamp()")
rule("current_date", " -> DATE", "current_date()")
rule("current_time, localtime", " -> TIME", "date_format(current_timestamp(), 'HH:mm:ss')")
rule("unix_timestamp", " -> BIGINT", "unix_seconds(current_timestamp())")
rule(
    "unix_timestamp",
    f"STRING, {_PATTERN} -> BIGINT",
    "CASE WHEN $0 IS NOT NULL THEN coalesce(unix_seconds(try_to_timestamp($0, $1)), -9223372036854775808) END",
)
rule("from_unixtime", f"DOUBLE, {_PATTERN} -> STRING", "from_unixtime(CAST($0 AS bigint), $1)")
rule("date_format", "DATETIME, STRING -> STRING", "date_format($0, $1)")
rule("date_format", "STRING, STRING -> STRING?", "date_format(try_cast($0 AS timestamp_ntz), $1)")
rule("to_date", "STRING -> DATE?", "try_cast($0 AS date)")
rule("to_date", "STRING, STRING -> DATE?", "try_to_timestamp($0, $1)")
rule("to_timestamp", "STRING -> TIMESTAMP(3)?", "try_cast($0 AS timestamp_ntz)")
rule(
    "to_timestamp",
    "STRING, STRING -> TIMESTAMP(3)?",
    "CASE WHEN try_to_timestamp($0, $1) IS NOT NULL THEN to_timestamp_ntz($0, $1) END",
)
rule(
    "convert_tz",
    "STRING, STRING, STRING -> STRING?",
    "date_format(convert_timezone($1, $2, try_cast($0 AS timestamp_ntz)), 'yyyy-MM-dd HH:mm:ss')",
)


@function("to_timestamp_ltz", "STRING, STRING='', STRING='UTC' -> TIMESTAMP_LTZ(3)?")
def _from_text(call: FlinkCall, text: Term, pattern: Term, zone: Term) -> Node:
    clock = apply("to_timestamp", text, *([] if pattern.constant == "" else [pattern]))
    in_utc = Term(fill("convert_timezone($0, 'UTC', $1)", zone, clock), f.TIMESTAMP)
    return fill("timestamp_millis($0)", local_milliseconds(in_utc))


@function("to_timestamp_ltz", "NUMBER, INT=3 -> TIMESTAMP_LTZ(3)?")
def _from_epoch(call: FlinkCall, number: Term, precision: Term) -> Node:
    if not (factor := {"0": 1000, "3": 1}.get(call.constant(precision, "precision"))):
        raise Refusal("TO_TIMESTAMP_LTZ takes the precision 0, for seconds, or 3, for milliseconds")
    wide = coerce(number, f.BIGINT) if number.type.kind in f.INTEGERS else number
    first, last = -62_167_219_200_000 // factor, 253_402_300_799_999 // factor  # The years 0 to 9999.
    return fill(
        "CASE WHEN $0 BETWEEN $2 AND $3 THEN timestamp_millis(CAST($0 * $1 AS bigint)) END", wide, factor, first, last
    )


def _unit(call: FlinkCall, unit: Term, known: list[str]) -> str:
    if (name := call.constant(unit, "unit")) not in known:
        raise Refusal(f"{call.name.upper()} does not take the unit {name}", f"it takes {', '.join(known)}")
    return name


@function("extract", "STRING, DATETIME -> BIGINT")
def _extract(call: FlinkCall, unit: Term, time: Term) -> Node:
    if (name := _unit(call, unit, [*_FIELDS, "EPOCH"])) != "EPOCH":
        return fill(_FIELDS[name], time)
    if time.type.kind == "TIMESTAMP_LTZ":
        return fill("unix_seconds($0)", time)
    return fill("$0 div 1000", local_milliseconds(time))


@function("extract", "STRING, TIME -> BIGINT")
def _extract_from_time(call: FlinkCall, unit: Term, time: Term) -> Node:
    return fill("substring($0, $1, 2)", time, _TIME_FIELDS[_unit(call, unit, list(_TIME_FIELDS))])


_NAMED_FIELDS = {"dayofmonth": "DAY", "dayofyear": "DOY", "dayofweek": "DOW"}
for _name in ("year", "quarter", "month", "week", "hour", "minute", "second", *_NAMED_FIELDS):
    rule(_name, "DATETIME -> BIGINT", _FIELDS[_NAMED_FIELDS.get(_name, _name.upper())])
for _name, _position in _TIME_FIELDS.items():
    rule(_name.lower(), "TIME -> BIGINT", f"substring($0, {_position}, 2)")


@function("timestampadd", "STRING, BIGINT, DATETIME -> ANY")
def _add(call: FlinkCall, unit: Term, count: Term, time: Term) -> Term:
    name = _unit(call, unit, [*MONTHS, *_SIZES])
    size = MONTHS.get(name) or _SIZES[name]
    if time.type.kind == "DATE" and name in _SIZES and size < _SIZES["DAY"]:
        time = coerce(time, f.TIMESTAMP)
    return shifted(time, count._replace(node=fill("$0 * $1", count, size)), months=name in MONTHS)


@function("timestampdiff", "STRING, DATETIME, DATETIME -> INT")
def _difference(call: FlinkCall, unit: Term, start: Term, end: Term) -> Node:
    name = _unit(call, unit, [*MONTHS, *_SIZES])
    if name in MONTHS:
        # The 31st is a whole month before the last day of a shorter month.
        months = "((year($1) - year($0)) * 12 + month($1) - month($0))"
        forward = f"{months} - if($0 + make_ym_interval(0, {months}) > $1, 1, 0)"
        first, last = (coerce(time, f.TIMESTAMP) for time in (start, end))
        spans = fill(forward, first, last), fill(forward, last, first)
        return fill("if($0 <= $1, $2, negative($3)) div $4", first, last, *spans, MONTHS[name])
    if start.type.kind == end.type.kind == "TIMESTAMP_LTZ":
        return fill("(unix_millis($1) - unix_millis($0)) div $2", start, end, _SIZES[name])
    return fill("($1 - $0) div $2", local_milliseconds(start), local_milliseconds(end), _SIZES[name])


def rounded(call: FlinkCall, time: Term, unit: Term) -> Node:
    """FLOOR and CEIL."""
    name = _unit(call, unit, [*MONTHS, *_SIZES])
    local = coerce(time, f.TIMESTAMP)
    if name in MONTHS:
        floor = Term(spark_cast(fill("trunc(CAST($0 AS date), $1)", local, name), f.TIMESTAMP), f.TIMESTAMP)
    else:
        sunday = 3 * _SIZES["DAY"] * (name == "WEEK")  # Flink's weeks start on one, and 1970 on a Thursday.
        floor = local_time(fill("$0 - pmod($0 - $2, $1)", local_milliseconds(local), _SIZES[name], sunday))
    if call.name == "floor":
        return floor.node
    following = shifted(floor, spark_cast(MONTHS.get(name) or _SIZES[name], f.BIGINT), months=name in MONTHS)
    return fill("if($0 = $1, $0, $2)", local, floor, following)


rule("floor, ceil, ceiling", "DATETIME, STRING -> $0", rounded)
rule("floor", "NUMBER -> $0", lambda call, value: _whole("floor", value))
rule("ceil, ceiling", "NUMBER -> $0", lambda call, value: _whole("ceil", value))


def _whole(name: str, value: Term) -> Term:
    if value.type.kind == "DECIMAL":
        type_ = f.decimal(min(value.type.precision + 1, f.MAX_DIGITS), 0).or_null(value.type.nullable)
        return Term(spark_cast(fill(f"{name}($0)", value), type_), type_)
    # Spark's result is a bigint, and a double of this size is whole already.
    return Term(spark_cast(fill(f"if(abs($0) < 1e18, {name}($0), $0)", value), value.type), value.type)
