"""Values to text and text to values, spelled as Spark spells them. DuckDB's own casts accept and print other forms."""

from __future__ import annotations

from datetime import date
from functools import lru_cache

from millpond.sql import types as t
from millpond.sql.spark.translation import intervals, zones
from millpond.sql.spark.translation.coercion import FLOATS, is_interval
from millpond.sql.spark.translation.values import Mode, Unsupported, Value, identifier, string, type_sql

# Spark keeps such bytes in a string, which DuckDB cannot.
_FROM_BINARY = """coalesce(TRY(decode($0)), error('the bytes X''' || left(hex($0), 80) || ''' are not UTF-8, so on '
 || 'DuckDB they cannot be a string: use hex, make_valid_utf8 or `--engine spark`'))"""
USUAL_YEAR = "$0 >= DATE '0001-01-01' AND $0 < DATE '10000-01-01'"
_TIME_TEXT = rf"""CASE WHEN {USUAL_YEAR} THEN CAST($0 AS VARCHAR)
ELSE replace(printf('%+05d', year($0)), '+0', '0')
 || regexp_replace(CAST($0 AS VARCHAR), '^\d+| \(BC\)', '', 'g') END"""
_BLANK = r"[\x00-\x20\x7f]*"
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_JAVA_FLOAT = """CASE WHEN isnan($0) THEN 'NaN'
WHEN isinf($0) THEN CASE WHEN $0 > 0 THEN 'Infinity' ELSE '-Infinity' END
WHEN $0 = 0 OR abs($0) >= 0.001 AND abs($0) < 10000000 THEN CAST($0 AS VARCHAR)
ELSE invoke(lambda s: CASE WHEN $0 < 0 THEN '-' ELSE '' END
 || invoke(lambda d: d[1] || '.' || CASE WHEN length(d) > 1 THEN d[2:] ELSE '0' END,
  trim(regexp_replace(s, 'e.*|\\.', '', 'g'), '0')) || 'E'
 || CASE WHEN contains(s, 'e') THEN split_part(s, 'e', 2)::INT WHEN s LIKE '0.%' THEN 1 + length(ltrim(s[3:], '0'))
  - length(s) ELSE strpos(s, '.') - 2 END, CAST(abs($0) AS VARCHAR)) END"""
# The double with the fewest digits that stands for a FLOAT. DuckDB prints some floats with all the digits of a double.
_SHORTEST = "CAST(CASE {} ELSE printf('%.9g', $0) END AS DOUBLE)".format(
    " ".join(f"WHEN TRY_CAST(printf('%.{n}g', $0) AS FLOAT) = $0 THEN printf('%.{n}g', $0)" for n in (6, 7, 8))
)
_TO_BOOLEAN = rf"""CASE WHEN $0 = 'true' THEN true WHEN $0 = 'false' THEN false
WHEN regexp_full_match($0, '(?i){_BLANK}(?:t|true|y|yes|1){_BLANK}') THEN true
WHEN regexp_full_match($0, '(?i){_BLANK}(?:f|false|n|no|0){_BLANK}') THEN false END"""
_TO_DATE = rf"""invoke(lambda p: TRY(make_date(TRY_CAST(p.y AS INT), coalesce(TRY_CAST(p.m AS INT), 1),
 coalesce(TRY_CAST(p.d AS INT), 1))), regexp_extract($0,
 '(?s)^{_BLANK}([+-]?\d{{4,7}})(?:-(\d\d?)(?:-(\d\d?)(?:[ T].*)?)?)?{_BLANK}\z', ['y', 'm', 'd']))"""
_TIMESTAMP_PARTS = (
    rf"regexp_extract($0, '^{_BLANK}([+-]?\d{{4,6}})(?:-(\d\d?)(?:-(\d\d?)(?:[ T](\d\d?)(?::(\d\d?)(?::(\d\d?)"
    rf"(?:\.(\d*))? *([A-Za-z+-][\w/:+-]*)?)?)?)?)?)?{_BLANK}\z', ['y', 'm', 'd', 'h', 'mi', 's', 'f', 'z'])"
)
_NO_DATE = rf"'^(?:T(\d)|{_BLANK}(\d\d?:))'"
_LOCAL_OF_PARTS = """CASE WHEN ('0' || p.h)::INT < 24 AND ('0' || p.s)::INT < 60 THEN TRY(make_timestamp(
 TRY_CAST(p.y AS INT), coalesce(TRY_CAST(p.m AS INT), 1), coalesce(TRY_CAST(p.d AS INT), 1), ('0' || p.h)::INT,
 ('0' || p.mi)::INT, ('0' || p.s)::INT) + to_microseconds(rpad(p.f, 6, '0')::BIGINT)) END"""
_PLAIN_TIMESTAMP = r"\d{4}-\d\d-\d\d(?:[ T](?:[01]\d|2[0-3]):\d\d:[0-5]\d(?:\.\d{1,6})?)?"
VARIANT_SCALARS = {
    "string": Value(t.STRING, "s.text"),
    "bigint": Value(t.BIGINT, "CAST(s.text AS BIGINT)"),
    "boolean": Value(t.BOOLEAN, "(s.text = 'true')"),
    "double": Value(t.DOUBLE, "CAST(s.text AS DOUBLE)"),
    "float": Value(t.FLOAT, "CAST(s.text AS FLOAT)"),
    "binary": Value(t.BINARY, "unhex(s.text)"),
    "date": Value(t.DATE, "(DATE '1970-01-01' + CAST(s.text AS INT))"),
    "timestamp": Value(t.TIMESTAMP, "make_timestamptz(CAST(s.text AS BIGINT))"),
    "timestamp_ntz": Value(t.TIMESTAMP_NTZ, "make_timestamp(CAST(s.text AS BIGINT))"),
}
"""By the kind of a variant, its value. A decimal has no fixed type, and so stays text."""


def to_text(value: Value, mode: Mode) -> str:
    source = value.type
    if source == t.STRING:
        return value.sql
    if source in FLOATS:
        return mode.fill(_JAVA_FLOAT, mode.fill(_SHORTEST, value) if source == t.FLOAT else value)
    if source == t.BINARY:
        return mode.fill(_FROM_BINARY, value)
    if source in t.DATETIMES:
        return mode.fill(_TIME_TEXT, zones.to_local(value.sql, mode.zone) if source == t.TIMESTAMP else value)
    if source == t.CALENDAR_INTERVAL:
        return intervals.calendar_text(value)
    if source == t.VARIANT:
        return mode.fill(_variant_text(mode), value)
    if isinstance(source, t.DecimalType):
        return _decimal_text(value.sql, source, mode)
    if isinstance(source, t.IntervalType):
        return intervals.to_text(value)
    return _nested_text(value, mode) or f"CAST({value.sql} AS VARCHAR)"


def from_text(text: str, target: t.DataType, mode: Mode) -> str:
    """Null where the text is no such value."""
    name = type_sql(target)
    if target == t.BOOLEAN:
        return mode.fill(_TO_BOOLEAN, text)
    if target == t.DATE:
        return mode.fill(_quickly(name, "strlen($0) = 10 AND CAST(n AS VARCHAR) = $0", _TO_DATE), text)
    if target in t.INTEGERS:
        careful = _extracted(r"([+-]?\d+)" if mode.ansi else r"([+-]?\d+)(?:\.\d*)?", name)
        if not mode.ansi:
            bare_fraction = rf"regexp_full_match($0, '{_BLANK}[+-]?\.\d*{_BLANK}')"
            careful = f"CASE WHEN {bare_fraction} THEN CAST(0 AS {name}) ELSE {careful} END"
        return mode.fill(_quickly(name, "CAST(n AS VARCHAR) = $0", careful), text)
    if target in FLOATS:
        pattern = rf"({_NUMBER}|(?i:[+-]?inf(?:inity)?|nan)|[+-]NaN)[dDfF]?"
        careful = _extracted(pattern, name)
        if target == t.FLOAT:  # DuckDB refuses a number that is too large, which Java reads as infinity.
            careful = f"coalesce({careful}, CAST('inf'::FLOAT * sign({_extracted(pattern, 'DOUBLE')}) AS FLOAT))"
        return mode.fill(
            _quickly(name, "isfinite(n) AND NOT contains($0, '_') AND NOT contains($0, '+-')", careful), text
        )
    if isinstance(target, t.DecimalType):
        plain = "n IS NOT NULL AND NOT contains($0, '_') AND unicode(right($0, 1)) BETWEEN 48 AND 57"
        return mode.fill(_quickly(name, plain, _extracted(f"({_NUMBER})", name)), text)
    if target in t.DATETIMES:
        return mode.fill(_timestamp(target, mode.zone, mode.now.astimezone(zones.find_zone(mode.zone)).date()), text)
    if is_interval(target):
        return intervals.from_text(text, target)
    raise Unsupported(f"a cast from string to {target}")


def _variant_text(mode: Mode) -> str:
    branches = (
        f"WHEN '{kind}' THEN {to_text(scalar, mode)}"
        for kind, scalar in VARIANT_SCALARS.items()
        if kind not in ("boolean", "bigint", "decimal", "string")
    )
    return f"invoke(lambda s: CASE s.kind {' '.join(branches)} ELSE s.text END, {variant_scalar('$0', mode)})"


def variant_scalar(variant: str, mode: Mode) -> str:
    """The struct `s` of `VARIANT_SCALARS`, or null for the variant null."""
    return f"_mp_variant_scalar({variant}, {string(mode.zone)})"


def _quickly(name: str, trusted: str, careful: str) -> str:
    """DuckDB's own cast `n` where it can be trusted, which spares the usual value a regular expression."""
    return f"invoke(lambda n: CASE WHEN {trusted} THEN n ELSE {careful} END, TRY_CAST($0 AS {name}))"


def _extracted(pattern: str, name: str) -> str:
    return rf"TRY_CAST(nullif(regexp_extract($0, '^{_BLANK}{pattern}{_BLANK}\z', 1), '') AS {name})"


@lru_cache(maxsize=16)
def _timestamp(target: t.DataType, zone: str, today: date) -> str:
    plain = "TRY_CAST($0 AS TIMESTAMP)"
    general = _LOCAL_OF_PARTS
    parts = _TIMESTAMP_PARTS
    if target == t.TIMESTAMP:
        plain = zones.to_instant(plain, zone)
        parts = parts.replace("$0", rf"regexp_replace($0, {_NO_DATE}, '{today} \1\2')")
        own_zone = zones.to_instant("l", Value(t.STRING, "p.z"))
        general = (
            f"invoke(lambda l: CASE WHEN p.z = '' THEN {zones.to_instant('l', zone)} "
            f"WHEN l IS NOT NULL AND regexp_matches($0, {_NO_DATE}) "
            "THEN error($0 || ' has a time zone and no date: put a date before it, or use `--engine spark`') "
            f"ELSE TRY({own_zone}) END, {general})"
        )
    return (
        f"CASE WHEN regexp_full_match($0, '{_PLAIN_TIMESTAMP}') THEN {plain} "
        f"ELSE invoke(lambda p: {general}, {parts}) END"
    )


def _decimal_text(sql: str, type_: t.DecimalType, mode: Mode) -> str:
    text = f"CAST({sql} AS VARCHAR)"
    if type_.precision == type_.scale:
        text = f"replace({text}, '.', '0.')"
    if mode.ansi or type_.scale <= 6:
        return text
    # Outside ANSI mode, Spark prints what is below 0.000001 with an exponent.
    scientific = (
        "invoke(lambda d: CASE WHEN $0 LIKE '-%' THEN '-' ELSE '' END || rtrim(d[1] || '.' || d[2:], '.') || 'E' || "
        f"(length(d) - 1 - {type_.scale}), coalesce(nullif(ltrim($0, '-0.'), ''), '0'))"
    )
    return mode.fill(f"CASE WHEN ltrim($0, '-') LIKE '0.000000%' THEN {scientific} ELSE $0 END", text)


def _nested_text(value: Value, mode: Mode) -> str | None:
    def part(type_: t.DataType, sql: str) -> str:
        return f"coalesce({to_text(Value(type_, sql), mode)}, 'null')"

    def joined(items: str) -> str:
        return f"coalesce(list_aggregate({items}, 'string_agg', ', '), '')"

    match value.type:
        case t.ArrayType(element):
            body = "'[' || " + joined(f"list_transform($0, lambda x: {part(element, 'x')})") + " || ']'"
        case t.MapType(key, item):
            entry = f"{part(key, 'x.key')} || ' -> ' || {part(item, 'x.value')}"
            body = "'{' || " + joined(f"list_transform(map_entries($0), lambda x: {entry})") + " || '}'"
        case t.StructType(fields):
            members = " || ', ' || ".join(part(type_, f"($0).{identifier(name)}") for name, type_ in fields) or "''"
            body = f"'{{' || {members} || '}}'"
        case _:
            return None
    return mode.fill(f"CASE WHEN $0 IS NOT NULL THEN {body} END", value)
