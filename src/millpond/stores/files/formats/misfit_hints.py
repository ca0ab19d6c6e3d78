"""What to do about a value in a file that does not fit the type of its column."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from millpond.sql import types as t
from millpond.stores.files.formats.format_inference import AMOUNT, NUMBER_SHAPES, is_number

_CORRECT_IT = "correct the value, or give the column a type that holds it in 'schema'"
_NO_VALUE = (
    "if it stands for no value, name it in the option nullValue of CSV or XML; otherwise, as for a line of totals, "
    "correct the file, or read the column as a string, and filter or convert it in a transformer"
)


def misfit_hint(type_: t.DataType, value: str, zone: str) -> str:
    """The way to load this value. `zone` is the session's."""
    value = value.strip()
    if type_ in t.DATETIMES:
        return _datetime_hint(type_, value, zone)
    if is_number(type_):
        return _number_hint(type_, value)
    return _CORRECT_IT


def _datetime_hint(type_: t.DataType, value: str, zone: str) -> str:
    option = "dateFormat" if type_ == t.DATE else "timestampFormat"
    if not re.search("[1-9]", value):  # A word, or the 0000-00-00 of MySQL and SAP.
        return _NO_VALUE
    if re.search(r":\d\d\.\d{6}0*[1-9]", value):
        return "a timestamp holds microseconds: set the option truncateToMicroseconds = true, or read it as a string"
    if type_ == t.TIMESTAMP and _is_skipped(value, zone):
        return f"the clocks of {zone} skip this time: correct it, or make the column a timestamp_ntz"
    if re.fullmatch(r"\d{5}([.,]\d+)?", value):
        return (
            "if it is a spreadsheet's count of days, read it as a number, and convert it in a transformer "
            "with date_add(date '1899-12-30', int(COLUMN))"
        )
    if _is_no_day(value):
        return "there is no such day: correct it, or read the column as a string, and convert it in a transformer"
    if re.match(r"\d\d?\W?\w+\W\d\d(\s|\Z)", value):
        return (
            f"set the option {option} to the file's pattern, such as dd.MM.yy or yy/MM/dd, if all its years are from "
            "2000 on; otherwise read it as a string, and add the century in a transformer"
        )
    time = "" if type_ == t.DATE else " HH:mm:ss"
    hint = f"set the option {option} to the file's pattern, such as dd/MM/yyyy{time} or MM/dd/yyyy{time}"
    if re.match(r"(0?[1-9]|1[0-2])[-/](0?[1-9]|1[0-2])[-/]\d{4}", value):
        return f"it can be read with the day or the month first: {hint}"
    return hint


def _number_hint(type_: t.DataType, value: str) -> str:
    if not re.search(r"\d", value):
        return _NO_VALUE
    amount = AMOUNT.fullmatch(value)
    digits = amount["digits"] if amount else value
    separators = [one for one in ".," if re.fullmatch(NUMBER_SHAPES[one], digits)]
    if not separators and re.search(r"[^\W\d]|%", digits):
        return "read the column as a string, and take off its unit or its mark, such as CR, in a transformer"
    may_be_misread = re.search(r",|\.\d{3}\Z", digits) or value.endswith((")", "+", "-"))
    if may_be_misread and any(_holds_fraction(type_, digits.partition(one)[2]) for one in separators):
        return 'set the option decimalSeparator to "," or ".", as the file means it'
    return _CORRECT_IT


def _holds_fraction(type_: t.DataType, fraction: str) -> bool:
    places = len(fraction.rstrip("0"))
    if isinstance(type_, t.DecimalType):
        return places <= type_.scale
    return not places or type_ not in t.INTEGERS


def _is_no_day(value: str) -> bool:
    """Whether it starts like a date with a full year that exists in no order of day and month, as 30.02.2024."""
    found = re.match(r"(\d+)[-./](\d\d?)[-./](\d+)", value)
    if not found or 4 not in (len(found[1]), len(found[3])):
        return False
    one, two, three = map(int, found.groups())
    for year, month, day in ((one, two, three), (one, three, two), (three, two, one), (three, one, two)):
        with suppress(ValueError, OverflowError):
            datetime(year, month, day)
            return False
    return True


def _is_skipped(value: str, zone: str) -> bool:
    """Whether it spells a time of day in the night in which clocks go forward, as far as that can be told here."""
    if found := re.match(r"(\d+)\D(\d+)\D(\d+)\D+(\d+):(\d+)", value):
        one, two, three, hour, minute = map(int, found.groups())
        for year, month, day in ((one, two, three), (three, two, one), (three, one, two)):
            with suppress(ValueError, OverflowError):
                time = datetime(year, month, day, hour, minute, tzinfo=ZoneInfo(zone))
                if time.astimezone(UTC).astimezone(time.tzinfo) != time:
                    return True
    return False
