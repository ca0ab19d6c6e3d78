"""Reads intervals from text."""

from __future__ import annotations

import re
from decimal import Decimal

from millpond.sql import types as t
from millpond.sql.ddl import parse_type
from millpond.sql.spark.translation.intervals import UNIT_SIZE, parse_interval
from millpond.sql.spark.translation.values import Mistake

_LITERAL = re.compile(r"interval\s+([+-]?)'([^']*)'\s+(\w+(?:\s+to\s+\w+)?)")
_PART = re.compile(r"\s*([+-]?)\s*(\d+\.?\d{0,9}|\.\d{1,9})\s+([a-z]+?)s?(?=\s|\Z)")
# For each unit, whether it counts as months, days or microseconds, and as how many.
_CALENDAR_UNITS = {
    "year": (0, 12),
    "month": (0, 1),
    "week": (1, 7),
    "day": (1, 1),
    **{unit: (2, UNIT_SIZE[unit]) for unit in ("hour", "minute", "second")},
    "millisecond": (2, 1000),
    "microsecond": (2, 1),
}


def interval_amount(text: str, ddl: str) -> int | None:
    """The months or microseconds of a text that has exactly the units of the type, as `1 02:03` or as a literal."""
    type_ = parse_type(ddl)
    assert isinstance(type_, t.IntervalType)
    units = ddl.removeprefix("interval ")
    sign = ""
    body = text.strip().lower()
    if literal := _LITERAL.fullmatch(body):
        sign, body, written = literal.groups()
        if " ".join(written.split()) != units:
            return None
    if not re.fullmatch(r"[+-]?\d[\d :.-]*" if type_.start != type_.end else r"[+-]?\d+(?:\.\d{1,9})?", body):
        return None
    try:
        return int(parse_interval(f"{sign}'{body}' {units}").literal)
    except Mistake:
        return None


def calendar_interval(text: str) -> tuple[int, ...] | None:
    """The months, days and microseconds of a text such as `1 year 2 hours`."""
    body = re.sub(r"^interval\s+", "", text.strip().lower())
    if not body or _PART.sub("", body):
        return None
    totals = [0, 0, 0]
    for sign, number, unit in _PART.findall(body):
        if unit not in _CALENDAR_UNITS or ("." in number and unit != "second"):
            return None
        index, size = _CALENDAR_UNITS[unit]
        totals[index] += int(Decimal(sign + number) * size)
    fits = all(abs(total) < 2**bits for total, bits in zip(totals, (31, 31, 63), strict=True))
    return tuple(totals) if fits else None
