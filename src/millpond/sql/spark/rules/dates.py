"""Dates and times: their parts, arithmetic, and epochs."""

from __future__ import annotations

import re
from functools import partial

from millpond.diagnostics import suggest
from millpond.sql import types as t
from millpond.sql.spark.rules.operators import shift_time
from millpond.sql.spark.rules.registry import Call, function, rule
from millpond.sql.spark.translation import intervals, zones
from millpond.sql.spark.translation.casts import cast
from millpond.sql.spark.translation.values import Mistake, Value, literal, typed

ANY_TIME = "timestamp|timestamp_ntz"
_DAYS = "int|smallint|tinyint|string|void!"
_EPOCH = "DATE '1970-01-01'"

_DATE_PARTS = {
    "year": "year($0)",
    "quarter": "quarter($0)",
    "month": "month($0)",
    "day dayofmonth": "day($0)",
    "dayofyear": "dayofyear($0)",
    "dayofweek": "dayofweek($0) + 1",
    "weekday": "isodow($0) - 1",
    "weekofyear": "weekofyear($0)",
}
_FIELDS = {
    "year y years yr yrs": "year",
    "yearofweek": "isoyear",
    "quarter qtr": "quarter",
    "month mon mons months": "month",
    "week w weeks": "weekofyear",
    "day d days": "day",
    "dayofweek dow": "dayofweek",
    "dayofweek_iso dow_iso": "isodow",
    "doy": "dayofyear",
    "hour h hours hr hrs": "hour",
    "minute m min mins minutes": "minute",
    "second s sec seconds secs": "second",
}
_DATE_LEVELS = {"year yyyy yy": "year", "quarter": "quarter", "month mm mon": "month", "week": "week"}
_TIME_LEVELS = {"day dd": "day", **{unit: unit for unit in ("hour", "minute", "second", "millisecond", "microsecond")}}
_MONTHS_IN = {"year": 12, "quarter": 3, "month": 1}
_MICROS_IN = {"week": 7 * intervals.MICROS["day"], **intervals.MICROS, "millisecond": 1000, "microsecond": 1}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def local(call: Call, time: Value) -> str:
    return zones.to_local(time.sql, call.mode.zone) if time.type == t.TIMESTAMP else time.sql


def floor_divide(sql: str, divisor: int | str) -> str:
    return f"(({sql} - ({sql} % {divisor} + {divisor}) % {divisor}) // {divisor})"


def _by_spelling(table: dict[str, str]) -> dict[str, str]:
    return {spelling: meaning for spellings, meaning in table.items() for spelling in spellings.split()}


for _names, _template in _DATE_PARTS.items():
    rule(_names, "date -> int", _template)
for _name in ("hour", "minute", "second"):
    rule(_name, f"{ANY_TIME} -> int", lambda call, time: f"{call.name}({local(call, time)})")
rule("unix_date", "date!void -> int", f"$0 - {_EPOCH}")
rule("dayname", "date -> string", "strftime($0, '%a')")
rule("monthname", "date -> string", "strftime($0, '%b')")
rule("last_day", "date -> date", "last_day($0)")
rule("date_from_unix_date", "int -> date", f"{_EPOCH} + $0")
rule("add_months", "date, int -> date", "$0 + to_months($1)")
rule("datediff date_diff", "date, date -> int", "$0 - $1")
rule("current_timezone", "-> string", lambda call: literal(call.mode.zone))

for _unit, _size in {"seconds": 10**6, "millis": 1000, "micros": 1}.items():
    rule(
        f"unix_{_unit}",
        f"{ANY_TIME}!void -> bigint",
        floor_divide("epoch_us($0)", _size) if _size > 1 else "epoch_us($0)",
    )
    rule(f"timestamp_{_unit}", "integral -> timestamp", f"make_timestamptz(CAST($0 AS BIGINT) * {_size})")
rule("timestamp_seconds", "numeric!void", lambda call, n: cast(n, t.TIMESTAMP, call.mode._replace(ansi=False)))


@function("date_add dateadd date_sub", f"date, {_DAYS}")
def _add_days(call: Call, day: Value, count: Value) -> Value:
    if count.type == t.STRING and not call.mode.ansi and not re.fullmatch(r"\s*[+-]?[0-9]+\s*", count.literal or ""):
        raise Mistake("outside ANSI mode, a number of days cannot be a string", "cast it to int")
    return call.apply("-" if call.name == "date_sub" else "+", day, call.cast(count, t.INT))


@function("from_utc_timestamp", "timestamp, string -> timestamp")
def _from_utc(call: Call, time: Value, zone: Value) -> str:
    return zones.to_instant(zones.to_local(time.sql, zone), "UTC")


@function("to_utc_timestamp", "timestamp, string -> timestamp")
def _to_utc(call: Call, time: Value, zone: Value) -> str:
    return zones.to_instant(zones.to_local(time.sql, "UTC"), zone)


@function("convert_timezone", "string, string, timestamp_ntz -> timestamp_ntz")
def _convert_zone(call: Call, source: Value, target: Value, time: Value) -> str:
    return zones.to_local(zones.to_instant(time.sql, source), target)


rule(
    "convert_timezone",
    "string, timestamp_ntz -> timestamp_ntz",
    lambda call, target, time: _convert_zone(call, literal(call.mode.zone), target, time),
)


@function("extract date_part datepart", "string, any")
def _extract(call: Call, field: Value, source: Value) -> Value:
    written = call.constant(field, "field")
    fields = _by_spelling(_FIELDS)
    if written is None:
        return literal(None, t.DOUBLE)
    if not (name := fields.get(written.lower())):
        raise Mistake(f"unknown field '{written}'", suggest(written, fields, listing="the fields are"))
    if isinstance(source.type, t.IntervalType):
        return _extract_from_interval(name, source, source.type)
    if source.type == t.CALENDAR_INTERVAL and name in intervals.UNIT_SIZE:
        sql = f"microsecond({source.sql}) * 0.000001" if name == "second" else f"{name}({source.sql})"
        return typed(sql, {"second": t.DecimalType(8, 6), "year": t.INT, "day": t.INT}.get(name, t.TINYINT))
    if name == "second":
        time = source if source.type == t.TIMESTAMP_NTZ else call.cast(source, t.TIMESTAMP)
        return typed(f"microsecond({local(call, time)}) * 0.000001", t.DecimalType(8, 6))
    if name in ("isoyear", "isodow"):
        return typed(f"{name}({call.cast(source, t.DATE).sql})", t.INT)
    return call.apply(name, source)


def _extract_from_interval(unit: str, interval: Value, type_: t.IntervalType) -> Value:
    if unit not in intervals.units_of(type_):
        raise Mistake(f"an {type_} has no {unit}")
    amount = intervals.amount(interval)
    if unit == "second":
        return typed(f"{amount} % 60000000 * 0.000001", t.DecimalType(8, 6))
    count = f"{amount} // {intervals.UNIT_SIZE[unit]}"
    limit = intervals.LIMITS.get(unit)
    return typed(f"{count} % {limit}", t.TINYINT) if limit else typed(count, t.INT)


def _truncate(call: Call, time: Value, level: Value, templates: dict[str, str]) -> str:
    """An unknown level gives null."""
    if level.literal is not None:
        return call.fill(_by_spelling(templates).get(level.literal.lower(), "NULL"), time)
    whens = (f"WHEN lower($1) IN {names.split()} THEN {sql}" for names, sql in templates.items())
    return call.fill(f"CASE {' '.join(whens)} END", time, level)


@function("trunc", "date, string -> date")
def _trunc(call: Call, day: Value, level: Value) -> str:
    return _truncate(call, day, level, {names: f"date_trunc('{unit}', $0)" for names, unit in _DATE_LEVELS.items()})


@function("date_trunc", "string, timestamp -> timestamp")
def _date_trunc(call: Call, level: Value, time: Value) -> str:
    templates = {}
    for names, unit in (_DATE_LEVELS | _TIME_LEVELS).items():
        start = f"CAST(date_trunc('{unit}', LOCAL($0)) AS TIMESTAMP)"
        # Within a day the offset is kept, so that the repeated hour of autumn stays two hours.
        kept = f"make_timestamptz(epoch_us($0) - epoch_us(LOCAL($0)) + epoch_us({start}))"
        whole_days = unit == "day" or unit not in _TIME_LEVELS
        templates[names] = f"INSTANT({start})" if whole_days or zones.is_fixed(call.mode.zone) else kept
    return _truncate(call, time, level, templates)


@function("next_day", "date, string -> date")
def _next_day(call: Call, day: Value, weekday: Value) -> str:
    whens = (f"WHEN lower($1) IN {(name[:2], name[:3], name)} THEN {n}" for n, name in enumerate(_WEEKDAYS, 1))
    wanted = f"CASE WHEN $0 IS NULL THEN NULL {' '.join(whens)} ELSE FAIL('''' || $1 || ''' is no day of the week') END"
    return call.fill(f"$0 + CAST(({wanted} - isodow($0) + 6) % 7 + 1 AS INT)", day, weekday)


@function("months_between", "timestamp, timestamp, boolean=True -> double")
def _months_between(call: Call, end: Value, start: Value, rounds: Value) -> str:
    days = [call.cast(time, t.DATE) for time in (end, start)]
    since_midnight = [
        f"((epoch_us({time.sql}) - epoch_us({call.cast(day, t.TIMESTAMP).sql})) // 1000000)"
        for time, day in zip((end, start), days, strict=True)
    ]
    months = "(year($0) - year($1)) * 12 + month($0) - month($1)"
    whole = "day($0) = day($1) OR last_day($0) = $0 AND last_day($1) = $1"
    exact = f"{months} + CASE WHEN {whole} THEN 0 ELSE ((day($0) - day($1)) * 86400 + $2 - $3) / 2678400 END"
    template = f"invoke(lambda m: CASE WHEN $4 THEN floor(m * 1e8 + 0.5) / 1e8 WHEN NOT $4 THEN m END, {exact})"
    return call.fill(template, *days, *since_midnight, rounds)


def _unit_name(call: Call, unit: Value) -> str:
    name = str(call.constant(unit, "unit")).lower().replace("dayofyear", "day")
    if name not in _MONTHS_IN and name not in _MICROS_IN:
        raise Mistake(f"unknown unit '{name}'", suggest(name, [*_MONTHS_IN, *_MICROS_IN], listing="the units are"))
    return name


@function("timestampadd dateadd date_add", f"string!, bigint, {ANY_TIME}")
def _add_units(call: Call, unit: Value, count: Value, time: Value) -> Value:
    name = _unit_name(call, unit)
    type_, size = (t.YEAR_TO_MONTH, _MONTHS_IN[name]) if name in _MONTHS_IN else (t.DAY_TO_SECOND, _MICROS_IN[name])
    interval = intervals.of_amount(f"{count.sql} * {size}", type_)
    if not type_.in_months and size < intervals.MICROS["day"]:  # Even 48 hours are not two days.
        interval = interval._replace(type=t.CALENDAR_INTERVAL)
    return shift_time(call, time, interval, "+")


@function("timestampdiff datediff date_diff timediff", "string!, timestamp, timestamp -> bigint")
def _count_units(call: Call, unit: Value, start: Value, end: Value) -> str:
    name = _unit_name(call, unit)
    if name in _MICROS_IN:
        return f"(epoch_us({local(call, end)}) - epoch_us({local(call, start)})) // {_MICROS_IN[name]}"
    # As in Java: the end moves a day towards the start if its time of day has not been reached.
    day = (
        "CAST($1 AS DATE) + CASE WHEN CAST($1 AS DATE) > CAST($0 AS DATE) "
        "AND CAST($1 AS TIME) < CAST($0 AS TIME) THEN -1 "
        "WHEN CAST($1 AS DATE) < CAST($0 AS DATE) AND CAST($1 AS TIME) > CAST($0 AS TIME) THEN 1 ELSE 0 END"
    )
    months = "(((year(e) - year($0)) * 12 + month(e) - month($0)) * 32 + day(e) - day($0)) // 32"
    return call.fill(f"invoke(lambda e: {months} // {_MONTHS_IN[name]}, {day})", local(call, start), local(call, end))


_YEAR_MONTH_DAY = "$0 || '-' || $1 || '-' || $2"
rule(
    "make_date",
    "int, int, int -> date",
    f"coalesce(TRY(make_date($0, $1, $2)), FAIL('there is no date ' || {_YEAR_MONTH_DAY}))",
)


def _in_zone(result: t.DataType, call: Call, time: str, zone: Value | None) -> Value:
    return Value(result, zones.to_instant(time, zone or call.mode.zone) if result == t.TIMESTAMP else time)


def _from_parts(result: t.DataType, call: Call, *parts: Value) -> Value:
    valid = "$3 BETWEEN 0 AND 23 AND $4 BETWEEN 0 AND 59 AND $5 BETWEEN 0 AND 60"
    time = "TRY(make_timestamp($0, $1, $2, $3, $4, 0) + to_microseconds(CAST($5 * 1000000 AS BIGINT)))"
    problem = f"FAIL('there is no time ' || {_YEAR_MONTH_DAY} || ' ' || $3 || ':' || $4 || ':' || $5)"
    made = call.fill(f"coalesce(CASE WHEN {valid} THEN {time} END, {problem})", *parts[:6])
    return _in_zone(result, call, made, parts[6] if len(parts) > 6 else None)


_PARTS = "int, int, int, int, int, decimal(16,6)"
rule("?make_timestamp ?make_timestamp_ltz", f"{_PARTS}, string?", partial(_from_parts, t.TIMESTAMP))
rule("?make_timestamp_ntz", _PARTS, partial(_from_parts, t.TIMESTAMP_NTZ))


def _on_day(result: t.DataType, call: Call, day: Value, time: Value, zone: Value | None = None) -> Value:
    return _in_zone(result, call, f"({day.sql} + {time.sql})", zone)


rule("?make_timestamp ?make_timestamp_ltz", "date!void, time!void, string!void?", partial(_on_day, t.TIMESTAMP))
rule("?make_timestamp_ntz", "date!void, time!void", partial(_on_day, t.TIMESTAMP_NTZ))
rule("?make_timestamp", "date!void", partial(Call.cast, target=t.TIMESTAMP))
rule("make_ym_interval", "int=0, int=0 -> interval year to month", "to_months($0 * 12 + $1)")
_TIME_OF_DAY = (
    "CAST(${} AS BIGINT) * 3600000000 + CAST(${} AS BIGINT) * 60000000 "
    "+ CAST(CAST(${} AS DECIMAL(38,6)) * 1000000 AS BIGINT)"
)
rule(
    "make_dt_interval",
    "int=0, int=0, int=0, decimal(18,6)=0 -> interval day to second",
    f"to_microseconds(CAST($0 AS BIGINT) * 86400000000 + {_TIME_OF_DAY.format(1, 2, 3)})",
)
for _name, _years in {"make_interval": "int=0", "try_make_interval": "int"}.items():
    rule(
        _name,
        f"{_years}, int=0, int=0, int=0, int=0, int=0, decimal(18,6)=0 -> interval",
        f"CHECKED(to_months($0 * 12 + $1) + to_days($2 * 7 + $3) + to_microseconds({_TIME_OF_DAY.format(4, 5, 6)}))",
    )
