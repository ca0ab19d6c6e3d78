"""Dates, zones and frequencies as Oozie reads them."""

from __future__ import annotations

import re
from calendar import monthrange
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache

from millpond.diagnostics import Diagnostic, Origin, suggest
from millpond.oozie.elements import OozieElement, is_literal

_DATE = re.compile(r"(\d{1,4})-(\d\d?)-(\d\d?)T(\d\d?):(\d\d?)(Z|[-+]\d{4})")
_OFFSET_ZONE = re.compile(r"GMT[-+]([01]\d|2[0-3]):?[0-5]\d")
_JAVA_SHORT_ZONES = re.compile(
    "ACT|AET|AGT|ART|AST|BET|BST|CAT|CNT|CST|CTT|EAT|ECT|IET|IST|JST|MIT|NET|NST|PLT|PNT|PRT|PST|SST|VST"
)
_CALL = re.compile(r"\$\{\s*coord:(\w+)\s*\(([^()]*)\)\s*\}")
_INTEGER = re.compile(r"\s*[-+]?[0-9]{1,10}\s*")
_UNITS = ("minutes", "hours", "days", "months", "endOfDays", "endOfWeeks", "endOfMonths")
_SHORTEST_MINUTES = 5

_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_CRON_FIELDS: tuple[tuple[str, int, int, tuple[str, ...], str], ...] = (
    ("minute", 0, 59, (), ""),
    ("hour", 0, 23, (), ""),
    ("day of month", 1, 31, (), r"\?|L(?:-(?:[12]?\d|30))?W?|(?:0?[1-9]|[12]\d|3[01])W"),
    ("month", 1, 12, _MONTHS, ""),
    ("day of week", 1, 7, _WEEKDAYS, rf"\?|L|(?:[1-7]|{'|'.join(_WEEKDAYS)})(?:L|#[1-5])"),
)


def read_date(text: str) -> datetime | None:
    if match := _DATE.fullmatch(text.strip()):
        with suppress(ValueError):
            year, month, day, hour, minute = map(int, match.groups()[:5])
            zone = UTC if match[6] == "Z" else datetime.strptime(match[6], "%z").tzinfo
            return datetime(year, month, day, hour, minute, tzinfo=zone)
    return None


def is_integer(text: str) -> bool:
    return bool(_INTEGER.fullmatch(text))


def check_date(element: OozieElement, attribute: str | None = None) -> Iterator[Diagnostic]:
    text = element.attributes.get(attribute) if attribute else element.text
    if text is None or not is_literal(text) or (text.endswith("Z") and read_date(text)):
        return
    origin = element.origin(attribute) if attribute else element.text_origin()
    if read_date(text):
        message = f"'{text}' is read only by a server whose oozie.processing.timezone has that offset"
        yield Diagnostic(message, origin, "by default, dates are in UTC and end in Z", "warning")
    else:
        hint = "write a real date in UTC with no seconds, like 2024-05-06T12:00Z"
        yield Diagnostic(f"'{text}' is not a date that Oozie reads", origin, hint)


@cache
def _zones() -> set[str]:
    from zoneinfo import available_timezones

    return available_timezones()


def check_zone(element: OozieElement) -> Iterator[Diagnostic]:
    zone = element.attributes.get("timezone", "UTC").strip()
    if zone == "UTC" or not is_literal(zone) or _OFFSET_ZONE.fullmatch(zone) or zone in _zones():
        return
    origin = element.origin("timezone")
    if _JAVA_SHORT_ZONES.fullmatch(zone):
        yield Diagnostic(f"the zone '{zone}' is ambiguous", origin, "name a place, like Europe/Berlin", "warning")
    else:
        hint = suggest(zone, sorted(_zones())) or "name a place, like Europe/Berlin, or write UTC or GMT+05:30"
        yield Diagnostic(f"unknown time zone '{zone}'", origin, hint)


def check_frequency(element: OozieElement) -> Iterator[Diagnostic]:
    if "frequency" not in element.attributes:
        return
    text = element.get("frequency").strip()
    of_job = element.name == "coordinator-app"
    call = _CALL.fullmatch(text)
    unit, amount = call.groups() if call else ("minutes", text)
    problem = hint = None
    if unit not in _UNITS:
        problem = f"coord:{unit} gives no frequency"
        hint = suggest(unit, _UNITS, listing="these do")
    elif is_integer(amount):
        if int(amount) < 1:
            problem = "a frequency must be positive"
        elif of_job and unit == "minutes" and int(amount) < _SHORTEST_MINUTES:
            problem = f"Oozie refuses a frequency under {_SHORTEST_MINUTES} minutes"
            hint = f"a cron expression may be faster: */{int(amount)} * * * *"
    elif not is_literal(text):
        return
    elif of_job and " " in text:
        yield from _check_cron(text, element.origin("frequency"))
    else:
        problem = f"'{text}' is not a frequency"
        hint = "give minutes or ${coord:days(1)}" + (", or five cron fields" if of_job else "; datasets take no cron")
    if problem:
        yield Diagnostic(problem, element.origin("frequency"), hint)


def _check_cron(text: str, origin: Origin) -> Iterator[Diagnostic]:
    fields = text.upper().split(" ")
    if len(fields) != len(_CRON_FIELDS):
        hint = "they are minute, hour, day of month, month and day of week"
        yield Diagnostic(f"'{text}' needs five cron fields with single spaces between them", origin, hint)
        return
    for field, (label, low, high, names, special) in zip(fields, _CRON_FIELDS, strict=True):
        if not (special and re.fullmatch(special, field)) and not all(
            _is_cron_term(term, low, high, names) for term in field.split(",")
        ):
            extent = f"Oozie counts from {low} to {high}" + (f", where 1 is {names[0]}" if names else "")
            yield Diagnostic(f"'{field}' is not a cron {label}", origin, extent)
            return
    _, _, day, month, weekday = fields
    if day.isdigit() and weekday in "*?" and month != "*" and re.fullmatch(r"[\w,]+", month):
        months = [_MONTHS.index(term) + 1 if term in _MONTHS else int(term) for term in month.split(",")]
        if all(int(day) > monthrange(2000, number)[1] for number in months):
            yield Diagnostic(f"'{text}' never fires: month {month} has no day {day}", origin)


def _is_cron_term(term: str, low: int, high: int, names: tuple[str, ...]) -> bool:
    span, slash, step = term.partition("/")
    if slash and not (re.fullmatch("[0-9]{1,2}", step) and int(step) <= high):
        return False
    ends = span.split("-")
    return (span == "*" or (not span and bool(slash))) or (
        len(ends) <= 2
        and all(end in names or (re.fullmatch("[0-9]{1,2}", end) and low <= int(end) <= high) for end in ends)
    )
