"""Lengths of time as people write them: `10 seconds`, `1.5h`, `-1 day`."""

from __future__ import annotations

import re
from datetime import timedelta
from fractions import Fraction
from typing import NamedTuple

_SECOND = 10**6
_UNITS: dict[str, tuple[int | Fraction, str]] = {
    # The unit's name: its length in microseconds, and its other spellings.
    "nanosecond": (Fraction(1, 1000), "ns"),
    "microsecond": (1, "us"),
    "millisecond": (1000, "ms"),
    "second": (_SECOND, "s sec secs"),
    "minute": (60 * _SECOND, "m min mins"),
    "hour": (3600 * _SECOND, "h hs"),
    "day": (86_400 * _SECOND, "d ds"),
    "week": (7 * 86_400 * _SECOND, ""),
}
_UNIT_OF_WORD = {word: unit for unit, (_, others) in _UNITS.items() for word in (unit, f"{unit}s", *others.split())}
_DURATION = re.compile(r"([-+]?[0-9]{1,18}(?:\.[0-9]{1,18})?)\s*([a-z]+)")


class Duration(NamedTuple):
    """A length of time, with the unit in which it was written."""

    length: timedelta
    unit: str
    """The unit's full name in the singular, such as `day`."""


def parse_duration(text: str) -> Duration | None:
    """Reads one number and its unit. None for any other text, and for a length that is no whole microseconds."""
    match = _DURATION.fullmatch(text.strip().lower())
    if not match or match[2] not in _UNIT_OF_WORD:
        return None
    unit = _UNIT_OF_WORD[match[2]]
    microseconds = Fraction(match[1]) * _UNITS[unit][0]
    if microseconds.denominator != 1:
        return None
    try:
        return Duration(timedelta(microseconds=int(microseconds)), unit)
    except OverflowError:
        return None


def total_duration(text: str) -> timedelta:
    """Adds up all the durations in a text such as `interval 1 day 12 hours`."""
    parts = (parse_duration(match[0]) for match in _DURATION.finditer(text.lower()))
    return sum((part.length for part in parts if part), timedelta())
