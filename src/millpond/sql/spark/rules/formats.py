"""Numbers to text and back, by a format."""

from __future__ import annotations

import re

from millpond.sql import types as t
from millpond.sql.spark.rules.registry import Call, function, rule
from millpond.sql.spark.translation.coercion import FLOATS, as_decimal, is_numeric
from millpond.sql.spark.translation.number_formats import decimal_pattern, number_format
from millpond.sql.spark.translation.values import Mistake, Unsupported, Value, literal, string, typed

_EXACT_DIGITS = 14
"""A double keeps this many digits, with room to spare."""
_SPECIFIER = re.compile(r"%(?:(\d+)\$)?([-+0,]*)(\d*)(?:\.(\d+))?(.?)|[^%]+", re.DOTALL)


def _format(call: Call, format_: Value) -> str:
    if (text := call.constant(format_, "format")) is None:
        raise Unsupported(f"{call.name} with a null format")
    return str(text)


rule(
    "to_char to_varchar", "date|timestamp|timestamp_ntz!, string", lambda call, *both: call.apply("date_format", *both)
)


@function("to_char to_varchar", "binary!, string")
def _binary_to_text(call: Call, data: Value, format_: Value) -> Value:
    name = _format(call, format_).lower()
    if name not in ("base64", "hex", "utf-8"):
        raise Mistake(f"unknown format '{name}'", "a binary value is written as base64, hex or utf-8")
    return call.apply("decode", data, literal(name)) if name == "utf-8" else call.apply(name, data)


@function("to_char to_varchar", "numeric|string!void, string -> string", slow="for numbers")
def _number_to_text(call: Call, number: Value, format_: Value) -> str:
    text = _format(call, format_)
    number_format(text)
    exact = call.cast(number, t.DecimalType(38, 18) if number.type == t.STRING else as_decimal(number.type))
    return f"_mp_to_char(CAST({exact.sql} AS VARCHAR), {string(text)})"


@function("?to_number", "string, string")
def _to_number(call: Call, text: Value, format_: Value) -> Value:
    written = _format(call, format_)
    found = number_format(written)
    sign = "CASE WHEN regexp_matches($0, '[-<]') THEN '-0' ELSE '0' END"
    digits = "regexp_replace($0, '[^0-9.]', '', 'g')"
    fits = rf"regexp_full_match(regexp_replace($0, '\s', '', 'g'), {string(found.regex)})"
    fits += r" AND regexp_matches($0, '\d')"
    problem = string(f"' does not fit the format {written}")
    failure = "NULL" if call.mode.trying else f"error('''' || $0 || {problem})"
    template = f"CASE WHEN {fits} THEN {sign} || {digits} ELSE {failure} END"
    return typed(call.fill(template, text), t.DecimalType(found.precision, found.scale))


@function("format_number", "numeric!void, int|string!void -> string", slow="for a pattern, or over 14 digits")
def _format_number(call: Call, number: Value, format_: Value) -> str:
    if format_.type == t.STRING:
        decimal_pattern(_format(call, format_))
        pattern = format_.sql
    else:
        pattern = call.fill("CASE WHEN $0 > 0 THEN '#,##0.' || repeat('0', $0) WHEN $0 = 0 THEN '#,##0' END", format_)
    exact = call.cast(number, t.DOUBLE) if number.type in FLOATS else number
    slow = f"_mp_format_number(CAST($0 AS VARCHAR), $1, {number.type in FLOATS})"
    if not isinstance(digits := format_.literal, int) or not 0 <= digits < _EXACT_DIGITS:
        return call.fill(slow, exact, pattern)
    printed = f"format('{{:,.{digits}f}}', CAST($0 AS DOUBLE))"
    if isinstance(exact.type, t.DecimalType) and exact.type.scale > digits:
        # A decimal that is halfway is not so as a double, so it is rounded first.
        rounded = call.apply("bround", Value(exact.type, "$0"), literal(digits)).sql
        printed = f"CASE WHEN $0 < 0 THEN '-' ELSE '' END || {printed.replace('$0', f'abs({rounded})')}"
    is_small = f"abs(CAST($0 AS DOUBLE)) < 1e{_EXACT_DIGITS - digits}"
    return call.fill(f"CASE WHEN {is_small} THEN {printed} ELSE {slow} END", exact, pattern)


@function("format_string printf", "string, any... -> string")
def _format_string(call: Call, format_: Value, *values: Value) -> str:
    pieces = ["''"]
    following = iter(range(1, len(_format(call, format_)) + 1))
    for match in _SPECIFIER.finditer(_format(call, format_)):
        position, flags, width, precision, kind = match.groups()
        if kind is None or match[0] in ("%%", "%n"):
            pieces.append(string({"%%": "%", "%n": "\n"}.get(match[0], match[0])))
            continue
        number = int(position) if position else next(following)
        if not 1 <= number <= len(values):
            raise Mistake(f"the format has no value for {match[0]}")
        text = _formatted(call, values[number - 1], kind, flags, precision)
        if "0" in flags and width:
            text = call.fill(
                r"regexp_replace($0, '^[+-]?', '\0' || repeat('0', CASE WHEN regexp_full_match($0, '[-+0-9a-fA-F.,]+') "
                rf"THEN {width} - length($0) ELSE 0 END))",
                text,
            )
        text = f"coalesce({text}, {string(('NULL' if kind.isupper() else 'null')[: int(precision or 4)])})"
        if width:  # Java counts a character beyond U+FFFF as two.
            gap = rf"repeat(' ', {width} - length(regexp_replace($0, '[\x{{10000}}-\x{{10FFFF}}]', '  ', 'g')))"
            text = call.fill(f"($0 || {gap})" if "-" in flags else f"({gap} || $0)", text)
        pieces.append(text)
    return " || ".join(pieces)


def _formatted(call: Call, value: Value, kind: str, flags: str, precision: str | None) -> str:
    plain = value.type in (t.STRING, t.BOOLEAN, t.VOID) or is_numeric(value.type)
    if kind in ("s", "S") and plain and not flags.strip("-"):
        text = call.cast(value, t.STRING)
        text = call.apply("upper", text) if kind == "S" else text
        return f"left({text.sql}, {precision})" if precision else text.sql
    if kind in ("x", "X") and value.type in (t.INT, t.BIGINT) and not flags.strip("-0"):
        bits = value.sql if value.type == t.BIGINT else f"(CAST({value.sql} AS BIGINT) & 4294967295)"
        return f"printf('%{kind}', {bits})"
    if kind == "d" and value.type in t.INTEGERS:
        digits = f"CAST({value.sql} AS VARCHAR)"
    elif kind == "f" and value.type in FLOATS and int(precision or 6) <= 18:
        rounded = f"TRY_CAST(CAST(abs($0) AS VARCHAR) AS DECIMAL(38,{precision or 6}))"
        special = call.cast(Value(t.DOUBLE, "$0"), t.STRING).sql
        finite = (
            "CASE WHEN signbit($0) THEN '-' ELSE '' END || "
            f"coalesce(CAST({rounded} AS VARCHAR), error('cannot format ' || $0))"
        )
        digits = call.fill(f"CASE WHEN isfinite($0) THEN {finite} ELSE {special} END", call.cast(value, t.DOUBLE))
    else:
        raise Unsupported(f"%{flags}{kind} for {value.type}")
    if "," in flags:
        grouped = r"reverse(regexp_replace(reverse(split_part($0, '.', 1)), '\d{3}\B', '\0,', 'g'))"
        digits = call.fill(rf"({grouped} || regexp_extract($0, '\..*'))", digits)
    return rf"regexp_replace({digits}, '^[0-9I]', '+\0')" if "+" in flags else digits
