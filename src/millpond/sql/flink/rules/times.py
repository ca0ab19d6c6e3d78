"""Dates and times. Fields and windows follow the local clock."""

from __future__ import annotations

import re

from millpond.sql.flink import types as f
from millpond.sql.flink.casts import cast, coerce
from millpond.sql.flink.rules.operators import EPOCH, MILLISECOND, shifted
from millpond.sql.flink.rules.registry import FlinkCall, apply, function, rule
from millpond.sql.flink.syntax.data_types import MILLISECONDS, MONTHS
from millpond.sql.flink.terms import Refusal, Term, fill, spark_cast
from millpond.sql.trees import Node

_PATTERN = "STRING='yyyy-MM-dd HH:mm:ss'"
_PATTERN_PART = re.compile(r"([A-Za-z])\1*|'[^']*'|.")
_DIGIT_FIELDS = ("yyyy", "MM", "M", "dd", "d", "HH", "H", "mm", "m", "ss", "s", "SSS")
_DAY = r"\d{4}-\d\d?-\d\d?"
_CLOCK = r"\d\d?:\d\d?:\d\d?"
_MICROSECONDS = f.Type("TIMESTAMP", precision=6)
_SIZES = {**MILLISECONDS, "MILLISECOND": 1}
_FRACTION = "pmod(CAST(date_part('second', $0) * 1000000 AS bigint), 1000000)"
_FIELDS = {
    **{unit: f"{unit.lower()}($0)" for unit in ("YEAR", "QUARTER", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND")},
    "WEEK": "weekofyear($0)",
    "DOY": "dayofyear($0)",
    "DOW": "dayofweek($0)",
    "ISODOW": "weekday($0) + 1",
    "DECADE": "year($0) div 10",
    "CENTURY": "(year($0) + 99) div 100",
    "MILLENNIUM": "(year($0) + 999) div 1000",
    "ISOYEAR": "year(date_add(CAST($0 AS date), 3 - weekday($0)))",
    "MILLISECOND": f"{_FRACTION} div 1000",
    "MICROSECOND": _FRACTION,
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
rule("from_unixtime", f"DOUBLE, {_PATTERN} -> STRING", "from_unixtime(CAST($0 AS bigint), $1)")
rule("date_format", "DATETIME, STRING -> STRING", "date_format($0, $1)")
rule("to_date", "STRING -> DATE?", "try_cast($0 AS date)")
rule("to_date", "STRING, STRING -> DATE?", lambda call, text, pattern: _leading_time(text, pattern))
rule("to_timestamp", "STRING -> TIMESTAMP(3)?", lambda call, text: cast(text, f.TIMESTAMP, trying=True))


def _leading_time(text: Term, pattern: Term) -> Node:
    """The time at the start of a text. As in Java's SimpleDateFormat, the rest is ignored, and zeros may be missing."""
    parts = [match[0] for match in _PATTERN_PART.finditer(pattern.constant or "")]
    if not parts or any(part[0].isalpha() and part not in _DIGIT_FIELDS for part in parts):
        return fill("try_to_timestamp($0, $1)", text, pattern)
    regex = ""
    relaxed = ""
    for before, part, after in zip(["", *parts], parts, [*parts[1:], ""], strict=False):
        if part not in _DIGIT_FIELDS:
            regex += re.escape(part.strip("'") or "'")
            relaxed += part
        elif len(part) > 2 or before in _DIGIT_FIELDS or after in _DIGIT_FIELDS:
            regex += rf"\d{{{len(part)}}}"
            relaxed += part
        else:
            regex += r"\d\d?"
            relaxed += part[0]
    return fill("try_to_timestamp(regexp_extract($0, $1, 1), $2)", text, rf"^\s*({regex})(?:\D|\z)", relaxed)


def _leading_clock(text: Term) -> Node:
    """The same for the default pattern, as a time on no zone's clock."""
    return fill("try_cast(regexp_extract($0, $1, 1) AS timestamp_ntz)", text, rf"^\s*({_DAY} {_CLOCK})")


@function("unix_timestamp", f"STRING, {_PATTERN} -> BIGINT")
def _seconds(call: FlinkCall, text: Term, pattern: Term) -> Node:
    template = "CASE WHEN $0 IS NOT NULL THEN coalesce(unix_seconds($1), -9223372036854775808) END"
    return fill(template, text, _leading_time(text, pattern))


@function("date_format", "STRING, STRING -> STRING?")
def _reformatted(call: FlinkCall, text: Term, pattern: Term) -> Node:
    return fill("date_format($0, $1)", _leading_clock(text), pattern)


@function("convert_tz", "STRING, STRING, STRING -> STRING?")
def _in_other_zone(call: FlinkCall, text: Term, source: Term, target: Term) -> Node:
    template = "date_format(convert_timezone($1, $2, $0), 'yyyy-MM-dd HH:mm:ss')"
    return fill(template, _leading_clock(text), source, target)


@function("to_timestamp", "STRING, STRING -> TIMESTAMP(3)?")
def _parsed(call: FlinkCall, text: Term, pattern: Term) -> Term:
    """Text that does not fit the pattern is still read if it is in SQL's own form."""
    template = (
        "CASE WHEN try_to_timestamp($0, $1) IS NOT NULL THEN to_timestamp_ntz($0, $1) "
        "WHEN $0 RLIKE $2 THEN try_cast($0 AS timestamp_ntz) END"
    )
    node = fill(template, text, pattern, rf"^{_DAY}( {_CLOCK}(\.\d+)?)?\z")
    return cast(Term(node, _MICROSECONDS), f.TIMESTAMP)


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
        time = coerce(time, _MICROSECONDS)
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
        type_ = f.decimal(value.type.precision, 0).or_null(value.type.nullable)
        return Term(spark_cast(fill(f"{name}($0)", value), type_), type_)
    # Spark's result is a bigint, and a double of this size is whole already.
    return Term(spark_cast(fill(f"if(abs($0) < 1e18, {name}($0), $0)", value), value.type), value.type)
