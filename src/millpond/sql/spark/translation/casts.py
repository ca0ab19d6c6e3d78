"""Spark's CAST. It truncates where DuckDB rounds, and outside ANSI mode it wraps around or gives null."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal

from millpond.sql import types as t
from millpond.sql.spark.translation import intervals, zones
from millpond.sql.spark.translation.coercion import BITS, FLOATS, NESTED, as_decimal, common_type, is_numeric
from millpond.sql.spark.translation.text_casts import from_text, to_text
from millpond.sql.spark.translation.values import (
    Computed,
    Mistake,
    Mode,
    Unsupported,
    Value,
    identifier,
    literal,
    string,
    type_sql,
    typed,
    unknown,
)
from millpond.sql.spark.translation.variant_casts import from_variant, to_variant

_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d:\d\d(?:\.\d{1,6})?(?:Z|[+-]\d\d:\d\d)?)?", re.ASCII)
_RELATIVE_TIME = re.compile(r"\s*(?:now|today|tomorrow|yesterday|epoch)\b", re.IGNORECASE)


def cast(value: Value, target: t.DataType, mode: Mode) -> Value:
    if value.type is target or value.type == target:
        return value
    result = _converted(value, target, mode.over([value])).computed_from([value])
    if mode.casts is not None and value.is_varying:
        mode.casts.append(result)
    return result


def as_computed(value: Value) -> Value:
    """The same value, which no longer counts as a literal beside a decimal."""
    if type(value.literal) is int and value.type in t.INTEGERS:
        return value._replace(literal=Computed(value.literal))
    return value


def _converted(value: Value, target: t.DataType, mode: Mode) -> Value:
    source = value.type
    if t.holds(source, t.UNKNOWN) or t.holds(target, t.UNKNOWN):
        return unknown(value, type_=target)
    if source == t.VOID:
        return typed(value.sql, target)
    if value.literal is not None and (folded := _fold(value, target, mode)):
        return folded
    if target == t.STRING:
        return Value(target, to_text(value, mode))
    if target == t.VARIANT:
        return to_variant(value, mode)
    if source == t.VARIANT:
        return from_variant(value, target, mode, cast)
    sql = _nested(value, target, mode) if isinstance(source, NESTED) else _atomic(value, target, mode)
    if sql is None:
        raise Mistake(f"cannot cast {source} to {target}")
    return Value(target, sql)


def unify(values: Sequence[Value], mode: Mode, *, strings: bool = True) -> list[Value]:
    target = common_type([value.type for value in values], mode.ansi, strings=strings)
    return [cast(value, target, mode) for value in values]


def wrapped(sql: str, target: t.DataType) -> str:
    """The low bits of a whole number, as Java keeps them."""
    half = 2 ** (BITS[target] - 1)
    wide = "HUGEINT" if target == t.BIGINT else "BIGINT"
    return f"CAST(((CAST({sql} AS {wide}) + {half}) & {2 * half - 1}) - {half} AS {type_sql(target)})"


def make_struct(fields: Sequence[tuple[str, Value]]) -> Value:
    if not fields:
        raise Unsupported("a struct with no fields")
    if len({name.lower() for name, _ in fields}) < len(fields):
        raise Unsupported("a struct with two fields of one name")
    type_ = t.StructType(tuple(t.Field(name, value.type) for name, value in fields))
    return Value(type_, f"struct_pack({', '.join(f'{identifier(name)} := {value.sql}' for name, value in fields)})")


def _fold(value: Value, target: t.DataType, mode: Mode) -> Value | None:
    """A literal that stays a literal lets DuckDB push a filter down to the files."""
    content = value.literal
    if value.type == t.STRING and target in t.DATETIMES and content.strip().lower() == "epoch":
        return _fold_time(datetime(1970, 1, 1, tzinfo=UTC), target, mode)
    if value.type == t.STRING and target in t.DATETIMES and _RELATIVE_TIME.match(content):
        raise Unsupported(f"the {target} '{content}', in place of current_date or current_timestamp,")
    if value.type == t.STRING and target in t.DATETIMES and _ISO_TIME.fullmatch(content):
        with suppress(ValueError, OverflowError):
            return _fold_time(datetime.fromisoformat(content), target, mode)
    if value.type == t.DATE and target in t.DATETIMES and isinstance(content, date):
        with suppress(OverflowError):
            return _fold_time(datetime(content.year, content.month, content.day), target, mode)
    written = value.type == t.STRING and re.fullmatch(r"-?[0-9]{1,38}(?:\.[0-9]{1,38})?", content)
    if written or value.type in t.INTEGERS or isinstance(content, Decimal):
        return _fold_number(Decimal(content), target)
    return None


def _fold_number(number: Decimal, target: t.DataType) -> Value | None:
    scale = -int(number.as_tuple().exponent)
    if target in t.INTEGERS and not scale and abs(int(number)) < 2 ** (BITS[target] - 1):
        return literal(Computed(number), target)
    if isinstance(target, t.DecimalType) and scale <= target.scale:
        return literal(number, target) if number.copy_abs() < 10 ** (target.precision - target.scale) else None
    return literal(float(number), target) if target == t.DOUBLE else None


def _fold_time(time: datetime, target: t.DataType, mode: Mode) -> Value:
    if target == t.TIMESTAMP:
        return literal(time.replace(tzinfo=time.tzinfo or zones.find_zone(mode.zone)).astimezone(UTC), target)
    return literal(time.date() if target == t.DATE else time.replace(tzinfo=None), target)


def _or_fail(attempt: str, value: Value, target: t.DataType, mode: Mode) -> str:
    """`attempt` gives null for a `$0` that does not fit."""
    problem = string(f"' ({value.type}) to {target}")
    return mode.fill(f"coalesce({attempt}, FAIL('cannot cast ''' || CAST($0 AS VARCHAR) || {problem}))", value)


def _atomic(value: Value, target: t.DataType, mode: Mode) -> str | None:
    source = value.type
    if isinstance(target, NESTED) or target == t.VOID:
        return None
    if source == t.STRING:
        if target == t.BINARY:
            return f"encode({value.sql})"
        if target == t.CALENDAR_INTERVAL:
            return mode.fill(from_text("$0", target, mode), value)
        if isinstance(target, t.IntervalType) and not mode.trying:
            mode = mode._replace(ansi=True)
        return _or_fail(from_text("$0", target, mode), value, target, mode)
    if source == t.TIME and is_numeric(target) and target not in FLOATS:
        seconds = typed(f"epoch_us({value.sql}) * 0.000001", t.DecimalType(11, 6))
        return cast(seconds, target, mode if mode.ansi else mode.tried()).sql
    if source in t.DATETIMES and target in t.DATETIMES:
        local = zones.to_local(value.sql, mode.zone) if source == t.TIMESTAMP else f"CAST({value.sql} AS TIMESTAMP)"
        return zones.to_instant(local, mode.zone) if target == t.TIMESTAMP else typed(local, target).sql
    if isinstance(source, t.IntervalType) or isinstance(target, t.IntervalType):
        return _interval(value, target, mode)
    if is_numeric(source) and is_numeric(target):
        return _number(value, target, mode)
    if source == t.BOOLEAN and is_numeric(target):
        return cast(typed(value.sql, t.TINYINT), target, mode).sql
    if is_numeric(source) and target == t.BOOLEAN:
        return f"({value.sql} <> 0)"
    if source == t.TIMESTAMP and is_numeric(target):
        return _timestamp_to_number(value, target, mode)
    if is_numeric(source) and target == t.TIMESTAMP:
        wide = "DOUBLE" if source in FLOATS else "DECIMAL(38,12)"
        attempt = f"TRY(make_timestamptz(CAST(trunc(CAST($0 AS {wide}) * 1000000) AS BIGINT)))"
        # Spark gives the last instant that it can hold, which DuckDB cannot.
        beyond = "CASE WHEN isfinite(CAST($0 AS DOUBLE)) THEN error($0 || ' seconds are too many for a timestamp') END"
        return _or_fail(f"coalesce({attempt}, {beyond})", value, target, mode)
    return None if mode.ansi else _legacy(value, target)


def _legacy(value: Value, target: t.DataType) -> str | None:
    if value.type == t.DATE and (is_numeric(target) or target == t.BOOLEAN):
        return literal(None, target).sql
    if value.type in t.INTEGERS and target == t.BINARY:
        return f"unhex(right(printf('%016x', {value.sql}::BIGINT), {BITS[value.type] // 4}))"
    if (value.type, target) == (t.TIMESTAMP, t.BOOLEAN):
        return f"(epoch_us({value.sql}) <> 0)"
    if (value.type, target) == (t.BOOLEAN, t.TIMESTAMP):
        return f"make_timestamptz(CAST({value.sql} AS BIGINT))"
    return None


def _number(value: Value, target: t.DataType, mode: Mode) -> str:
    source = value.type
    name = type_sql(target)
    if target in FLOATS:
        if source == t.DOUBLE:
            return mode.fill("coalesce(TRY_CAST($0 AS FLOAT), CAST($0 * 'inf'::DOUBLE AS FLOAT))", value)
        # DuckDB divides by a power of ten, which is exact only while both numbers are.
        if isinstance(source, t.DecimalType) and source.precision > (15 if target == t.DOUBLE else 7):
            return f"CAST(CAST({value.sql} AS VARCHAR) AS {name})"
        return typed(value.sql, target).sql
    if isinstance(target, t.DecimalType):
        if source in FLOATS:  # Spark rounds the shortest text of the number, not its binary value.
            attempt = f"TRY_CAST(CAST(CAST($0 AS DOUBLE) AS VARCHAR) AS {name})"
            if target.scale <= 18:  # The two differ only next to a tie, or in the last digits of a double.
                scaled = f"abs(CAST($0 AS DOUBLE)) * 1e{target.scale}"
                is_clear = f"{scaled} < 1e12 AND abs({scaled} - floor({scaled}) - 0.5) > 0.001"
                attempt = f"CASE WHEN {is_clear} THEN TRY_CAST(CAST($0 AS DOUBLE) AS {name}) ELSE {attempt} END"
            finite = Value(source, mode.fill("CASE WHEN isfinite($0) THEN $0 END", value))
            return _or_fail(attempt, finite, target, mode)
        own = as_decimal(source)
        if own.precision - own.scale + (own.scale > target.scale) <= target.precision - target.scale:
            return typed(value.sql, target).sql
        return _or_fail(f"TRY_CAST($0 AS {name})", value, target, mode)
    if source in t.INTEGERS and BITS[source] < BITS[target]:
        return typed(value.sql, target).sql
    if mode.ansi:
        attempt = f"TRY_CAST({'$0' if source in t.INTEGERS else 'trunc($0)'} AS {name})"
        if source in FLOATS and target == t.BIGINT:  # The largest bigint, as a double, is one too large.
            attempt = f"CASE WHEN $0 = {2**63}e0 THEN {2**63 - 1} ELSE {attempt} END"
        return _or_fail(attempt, value, target, mode)
    if source not in FLOATS:
        return wrapped(f"CAST(trunc({value.sql}) AS HUGEINT) % {2 ** BITS[target]}", target)
    via = t.BIGINT if target == t.BIGINT else t.INT
    limit = 2 ** (BITS[via] - 1)
    clamped = f"CASE WHEN isnan($0) THEN 0 WHEN $0 > 0 THEN {limit - 1} WHEN $0 < 0 THEN {-limit} END"
    return wrapped(mode.fill(f"coalesce(TRY_CAST(trunc($0) AS {type_sql(via)}), {clamped})", value), target)


def _timestamp_to_number(value: Value, target: t.DataType, mode: Mode) -> str:
    if target not in t.INTEGERS:
        return cast(Value(t.DOUBLE, f"(epoch_us({value.sql}) / 1e6)"), target, mode).sql
    seconds = Value(t.BIGINT, f"(epoch_us(date_trunc('second', {zones.to_local(value.sql, 'UTC')})) // 1000000)")
    return cast(seconds, target, mode if mode.ansi else mode.tried()).sql


def _interval(value: Value, target: t.DataType, mode: Mode) -> str | None:
    source = value.type
    if isinstance(source, t.IntervalType) and isinstance(target, t.IntervalType):
        if source.in_months != target.in_months:
            return None
        if target.end in (source.end, "month", "second"):
            return value.sql
        size = intervals.UNIT_SIZE[target.end]
        return intervals.of_amount(f"({intervals.amount(value)} // {size} * {size})", target).sql
    strict = mode if mode.trying else mode._replace(ansi=True)
    if isinstance(source, t.IntervalType) and (target in t.INTEGERS or isinstance(target, t.DecimalType)):
        if source.end == "second":
            return cast(typed(f"{intervals.amount(value)} * 0.000001", t.DecimalType(25, 6)), target, strict).sql
        count = Value(t.BIGINT, f"({intervals.amount(value)} // {intervals.UNIT_SIZE[source.end]})")
        return cast(count, target, strict).sql
    if isinstance(target, t.IntervalType) and (source in t.INTEGERS or isinstance(source, t.DecimalType)):
        product = f"CAST(CAST({value.sql} AS DECIMAL(38,12)) * {intervals.UNIT_SIZE[target.end]} AS BIGINT)"
        return intervals.of_amount(product, target).sql
    return None


def _nested(value: Value, target: t.DataType, mode: Mode) -> str | None:
    match value.type, target:
        case t.ArrayType(own), t.ArrayType(element):
            template = f"list_transform($0, lambda x: {cast(Value(own, 'x'), element, mode).sql})"
        case t.MapType(own_key, own_value), t.MapType(key, item):
            if mode.lenient and own_key == t.STRING and key not in (t.STRING, t.BINARY):
                raise Mistake(f"this cast could make a key of the map null, so it cannot give {target}")
            entry = cast(Value(own_key, "x.key"), key, mode).sql, cast(Value(own_value, "x.value"), item, mode).sql
            template = f"map_from_entries(list_transform(map_entries($0), lambda x: row({', '.join(entry)})))"
        case t.StructType(own_fields), t.StructType(fields) if len(own_fields) == len(fields):
            members = [
                (field.name, cast(Value(own.type, f"($0).{identifier(own.name)}"), field.type, mode))
                for own, field in zip(own_fields, fields, strict=True)
            ]
            template = f"CASE WHEN $0 IS NOT NULL THEN {make_struct(members).sql} END"
        case _:
            return None
    return typed(mode.fill(template, value), target).sql
