"""Interval literals. In DuckDB a year-month interval has only months, and a day-time interval only microseconds."""

from __future__ import annotations

import re
from decimal import Decimal

from millpond.sql import types as t
from millpond.sql.spark.translation.values import Mistake, Value, fill

MICROS = {"day": 86_400_000_000, "hour": 3_600_000_000, "minute": 60_000_000, "second": 1_000_000}
UNIT_SIZE = {"year": 12, "month": 1, **MICROS}
"""In months or in microseconds."""

_OTHER_UNITS = {"week": ("day", 7 * MICROS["day"]), "millisecond": ("second", 1000), "microsecond": ("second", 1)}
_SEPARATORS = {"month": "-", "hour": " ", "minute": ":", "second": ":"}
LIMITS = {"month": 12, "hour": 24, "minute": 60, "second": 60}
_RANGE = re.compile(r"([+-]?)\s*['\"]\s*([+-]?)(.*?)\s*['\"]\s*(\w+?)s?\s+to\s+(\w+?)s?")
_PART = re.compile(r"\s*([+-]?)\s*([+-]?)\s*(\d+\.?\d*|\.\d+)\s*([a-z]+?)s?\b")


def amount(interval: Value) -> str:
    """Its months or its microseconds."""
    if interval.literal is not None:
        return f"CAST({interval.literal} AS BIGINT)"
    in_months = isinstance(interval.type, t.IntervalType) and interval.type.in_months
    return fill("(year($0) * 12 + month($0))" if in_months else "epoch_us($0)", interval)


def of_amount(sql: str, type_: t.IntervalType) -> Value:
    return Value(type_, f"to_months(CAST({sql} AS INT))" if type_.in_months else f"to_microseconds({sql})")


def units_of(type_: t.IntervalType) -> tuple[str, ...]:
    return t.INTERVAL_UNITS[t.INTERVAL_UNITS.index(type_.start) : t.INTERVAL_UNITS.index(type_.end) + 1]


def parse_interval(text: str) -> Value:
    """What follows the word INTERVAL: `1 DAY 2 HOURS`, `'1 day'` or `'1 02:03' DAY TO MINUTE`."""
    ranged = _RANGE.fullmatch(text.lower())
    parsed = _ranged(ranged) if ranged else _listed(re.sub(r"['\"]|\binterval\b", " ", text.lower()).strip())
    if parsed is None or abs(parsed[1]) >= (2**31 if parsed[0].in_months else 2**63):
        raise Mistake(
            f"INTERVAL {text} is not a valid interval", "write INTERVAL 2 DAYS or INTERVAL '1-6' YEAR TO MONTH"
        )
    return of_amount(str(parsed[1]), parsed[0])._replace(literal=parsed[1])


def to_text(interval: Value) -> str:
    type_ = interval.type
    assert isinstance(type_, t.IntervalType)
    parts = []
    for unit in units_of(type_):
        first = unit == type_.start
        number = f"(abs($0) // {UNIT_SIZE[unit]}{'' if first else f' % {LIMITS[unit]}'})"
        padding = "" if type_.in_months or unit == "day" else "02"
        parts.append(f"printf('{'' if first else _SEPARATORS[unit]}%{padding}d', {number})")
    if type_.end == "second":
        parts.append("rtrim(rtrim(printf('.%06d', abs($0) % 1000000), '0'), '.')")
    units = str(type_).removeprefix("interval ").upper()
    template = f"('INTERVAL ''' || CASE WHEN $0 < 0 THEN '-' ELSE '' END || {' || '.join(parts)} || ''' {units}')"
    return fill(template, amount(interval))


def literal_text(interval: Value) -> str:
    """`to_text` of a literal."""
    assert isinstance(interval.type, t.IntervalType)
    text = "-" * (interval.literal < 0)
    rest = abs(interval.literal)
    for unit in units_of(interval.type):
        number, rest = divmod(rest, UNIT_SIZE[unit])
        text += "" if unit == interval.type.start else _SEPARATORS[unit]
        text += str(number).zfill(2 if unit in ("hour", "minute", "second") else 1)
    fraction = f".{rest:06}".rstrip("0").rstrip(".")
    return f"INTERVAL '{text}{fraction}' {str(interval.type).removeprefix('interval ').upper()}"


def _ranged(match: re.Match[str]) -> tuple[t.IntervalType, int] | None:
    outer_sign, sign, body, start, end = match.groups()
    if start not in UNIT_SIZE or end not in UNIT_SIZE or (start in MICROS) != (end in MICROS):
        return None
    type_ = t.IntervalType(start, end)
    units = units_of(type_)
    pattern = r"(\d+)" + "".join(rf"{_SEPARATORS[unit]}(\d\d?)" for unit in units[1:])
    numbers = re.fullmatch(pattern + (r"(\.\d{1,9})?" if end == "second" else "()"), body)
    if len(units) < 2 or not numbers or any(int(numbers[i + 2]) >= LIMITS[u] for i, u in enumerate(units[1:])):
        return None
    total = sum(int(numbers[index + 1]) * UNIT_SIZE[unit] for index, unit in enumerate(units))
    total += int(Decimal(numbers[len(units) + 1] or 0) * 10**6)
    return type_, -total if (outer_sign == "-") != (sign == "-") else total


def _listed(text: str) -> tuple[t.IntervalType, int] | None:
    total = 0
    units = []
    for outer_sign, sign, number, written in _PART.findall(text):
        unit, size = _OTHER_UNITS.get(written, (written, UNIT_SIZE.get(written, 0)))
        if not size or ("." in number and written != "second"):
            return None
        total += int(Decimal(number) * size) * (-1 if (outer_sign == "-") != (sign == "-") else 1)
        units.append(unit)
    if not units or _PART.sub("", text):
        return None
    units.sort(key=t.INTERVAL_UNITS.index)
    if (units[0] in MICROS) != (units[-1] in MICROS):
        raise Mistake("an interval has either years and months, or days and time", "add two intervals, one of each")
    return t.IntervalType(units[0], units[-1]), total


def from_text(text: str, type_: t.DataType) -> str:
    """Null where the text is no such interval."""
    if isinstance(type_, t.IntervalType):
        return of_amount(f"_mp_interval_amount({text}, '{type_}')", type_).sql
    total = "to_months(n.months) + to_days(n.days) + to_microseconds(n.micros)"
    return f"invoke(lambda n: {total}, _mp_calendar_interval({text}))"


def calendar_text(interval: Value) -> str:
    """Such as `1 years 2 days 3.5 seconds`."""
    counts = [f"nullif({unit}($0), 0) || ' {unit}s'" for unit in t.INTERVAL_UNITS[:-1]]
    seconds = "CAST(CAST(nullif(microsecond($0), 0) AS DECIMAL(18,0)) * 0.000001 AS VARCHAR)"
    parts = f"concat_ws(' ', {', '.join(counts)}, rtrim(rtrim({seconds}, '0'), '.') || ' seconds')"
    return fill(f"CASE WHEN $0 IS NOT NULL THEN coalesce(nullif({parts}, ''), '0 seconds') END", interval)
