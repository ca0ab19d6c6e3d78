"""Dates and times to text and back, by a pattern."""

from __future__ import annotations

import re
from functools import partial

from millpond.sql import types as t
from millpond.sql.spark.rules.registry import Call, function, rule
from millpond.sql.spark.translation import date_patterns, zones
from millpond.sql.spark.translation.casts import cast
from millpond.sql.spark.translation.values import Mistake, Value, literal, string

_DEFAULT = "'yyyy-MM-dd HH:mm:ss'"


@function("date_format", "timestamp, string -> string")
def format_time(call: Call, time: Value, pattern: Value) -> str:
    if (text := call.constant(pattern, "pattern")) is None:
        return "NULL"
    offset = call.fill("((epoch_us(LOCAL($0)) - epoch_us($0)) // 1000000)", time)
    return call.fill(date_patterns.printer(text, call.mode.zone), zones.to_local(time.sql, call.mode.zone), offset)


@function("date_format", "time!, string")
def _format_time_of_day(call: Call, time: Value, pattern: Value) -> Value:
    if not re.fullmatch(r"(?:[HhKkmsSa\W]|'[^']*')*", call.constant(pattern, "pattern") or ""):
        raise Mistake("a time of day has no date and no zone to print")
    moment = Value(t.TIMESTAMP_NTZ, f"(DATE '1970-01-01' + {time.sql})")
    return Call(call.name, call.mode._replace(zone="UTC")).apply("date_format", moment, pattern)


@function("from_unixtime", f"bigint, string={_DEFAULT} -> string")
def _from_unixtime(call: Call, seconds: Value, pattern: Value) -> str:
    return format_time(call, call.apply("timestamp_seconds", seconds), pattern)


def _to_time(result: t.DataType, call: Call, value: Value, pattern: Value | None = None) -> Value:
    if pattern and value.type in (t.TIMESTAMP, t.TIMESTAMP_NTZ):  # Spark keeps the microseconds, whatever the zone.
        kind = t.TIMESTAMP_NTZ if result == t.TIMESTAMP_NTZ else t.TIMESTAMP
        value = cast(value, kind, call.mode._replace(zone="UTC"))
    if pattern is None or value.type != t.STRING:
        return call.cast(value, result)
    if (text := call.constant(pattern, "pattern")) is None:
        return literal(None, result)
    split, time, has_zone = date_patterns.parser(text)
    kind = t.TIMESTAMP if result == t.TIMESTAMP or (has_zone and result == t.DATE) else t.TIMESTAMP_NTZ
    if kind == t.TIMESTAMP:
        zone = Value(t.STRING, f"coalesce(nullif(regexp_replace(p.z, '^z$', 'Z'), ''), {string(call.mode.zone)})")
        time = f"TRY({zones.to_instant(time, zone)})" if has_zone else zones.to_instant(time, call.mode.zone)
    problem = string(f"' as a {result} of the pattern {text}")
    attempts = [f"invoke(lambda p: {time}, {split})", f"FAIL('cannot read ''' || $0 || {problem})"]
    if quick := date_patterns.quick_parser(text):
        attempts.insert(0, zones.to_instant(quick, call.mode.zone) if kind == t.TIMESTAMP else quick)
    template = f"coalesce({', '.join(attempts)})"
    return call.cast(Value(kind, call.mode.fill(template, value)), result)


_SOURCE = "string|date|timestamp|timestamp_ntz"
for _names, _result in {
    "?to_date": t.DATE,
    "?to_timestamp to_timestamp_ltz": t.TIMESTAMP,
    "to_timestamp_ntz": t.TIMESTAMP_NTZ,
}.items():
    rule(_names, "numeric!" if _result == t.TIMESTAMP else "void!", partial(_to_time, _result))
    _casts = "!binary|boolean|months|duration|void" if _result == t.TIMESTAMP else ""
    rule(_names, f"{_SOURCE}{_casts}, string?", partial(_to_time, _result))


@function("unix_timestamp to_unix_timestamp", f"{_SOURCE}!void, string!void={_DEFAULT}")
def _unix_timestamp(call: Call, value: Value, pattern: Value) -> Value:
    time = _to_time(t.TIMESTAMP, call, value, pattern)
    return Value(t.BIGINT, f"(epoch_us({time.sql}) // 1000000)")
