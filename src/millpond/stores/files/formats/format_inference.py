"""Finds out how a file spells its dates and numbers. Only what its values prove is used; nothing is guessed."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from millpond.sql import types as t

SAMPLE_VALUES = 20_000
_FIXED_SPACES = "\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
NUMBER_SHAPES = {
    ".": r"[+−-]?(?:\d+|[1-9]\d{0,2}(?:[,'’ " + _FIXED_SPACES + r"]\d{3})+)(?:\.\d+)?(?:[eE][+-]?\d+)?",
    ",": r"[+−-]?(?:\d+|[1-9]\d{0,2}(?:[.'’ " + _FIXED_SPACES + r"]\d{3})+)(?:,\d+)?(?:[eE][+-]?\d+)?",
    "'": r"[+−-]?(?:\d+|[1-9]\d{0,2}(?:['’ " + _FIXED_SPACES + r"]\d{3})+)(?:\.\d+)?",
}
"""By decimal separator. The last has a point, and groups that cannot be taken for a separator."""

_PLAIN_NUMBER = re.compile(r"[+-]?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?")
_NUMBERS = {separator: re.compile(shape) for separator, shape in NUMBER_SHAPES.items()}
_ISO = re.compile(r"\d{4}-\d\d?-\d\d?(?:[ T][\d:.]+ ?(?:Z|UTC|[+-][\d:]+)?)?")
_MONTH = r"(?P<month>(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)(?P<long>[a-z]*))"
_DATES = [
    (re.compile(rf"{shape}(?P<time>(?:,? |T).*)?", re.IGNORECASE), pattern)
    for shape, pattern in (
        (r"\d{4}(?P<a>[-/.])\d\d?(?P=a)\d\d?", "yyyy{a}M{a}d"),
        (r"\d\d?(?P<a>\. ?)\d\d?(?P=a)\d{4}", "d{a}M{a}yyyy"),  # Nobody puts the month first with dots.
        (r"(?P<one>\d\d?)(?P<a>[-/])(?P<two>\d\d?)(?P=a)\d{4}", "<{a}>{a}yyyy"),
        (rf"\d\d?(?P<a>\.? |[-/]|){_MONTH}(?P<b>,? |[-/]|)\d{{4}}", "d{a}{month}{b}yyyy"),
        (rf"{_MONTH}(?P<a>\.? |-)\d\d?(?P<b>,? |-)\d{{4}}", "{month}{a}d{b}yyyy"),
        (r"(?:19|20)\d\d[01]\d[0-3]\d", "yyyyMMdd"),
    )
]
_TIME = re.compile(r"(,? |T)\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:( ?)([AP]M)|( ?)(?:Z|[+-]\d\d:\d\d)())?", re.IGNORECASE)


class Declared(NamedTuple):
    """What the options say."""

    date: str | None = None
    timestamp: str | None = None
    timestamp_ntz: str | None = None
    decimal_separator: str | None = None

    def pattern(self, type_: t.DataType) -> str | None:
        pairs = ((t.DATE, self.date), (t.TIMESTAMP, self.timestamp), (t.TIMESTAMP_NTZ, self.timestamp_ntz))
        return next((pattern for own, pattern in pairs if own == type_), None)


class Style(NamedTuple):
    """The date patterns and the decimal separator of one column, besides the plain ones."""

    patterns: tuple[str, ...] = ()
    separator: str | None = None


class ValueFormats(NamedTuple):
    """How the dates and numbers of a file are written: as the project declares, and as they were detected."""

    declared: Declared = Declared()
    found: tuple[tuple[str, Style], ...] = ()
    """By the lower-case name of a column or, in nested values, of the innermost field."""

    def style(self, name: str) -> Style:
        style = dict(self.found).get(name.lower(), Style())
        return style._replace(separator=self.declared.decimal_separator or style.separator)


@dataclass
class _Column:
    may_be_number: bool
    may_be_date: bool
    is_typed: bool
    separators: set[str] = field(default_factory=lambda: set(NUMBER_SHAPES))
    is_plain: bool = True
    patterns: set[str] = field(default_factory=set)
    orders: set[str] = field(default_factory=lambda: {"dM", "Md"})

    def see(self, value: str) -> None:
        # In a typed column, a value that fits no spelling is for the conversion to report.
        if self.may_be_number and not value.isdecimal():
            if fitting := {separator for separator, shape in _NUMBERS.items() if shape.fullmatch(value)}:
                self.separators &= fitting
                self.is_plain &= bool(_PLAIN_NUMBER.fullmatch(value))
            elif not self.is_typed:
                self.may_be_number = False
        if self.may_be_date and not _ISO.fullmatch(value) and not self._see_date(value) and not self.is_typed:
            self.may_be_date = False

    def _see_date(self, value: str) -> bool:
        for shape, pattern in _DATES:
            if (match := shape.fullmatch(value)) and (time := _time_pattern(match["time"])) is not None:
                groups = match.groupdict()
                months = ("MMM", "MMMM") if "month" in groups else ("",)
                self.patterns |= {pattern.format_map({**groups, "month": month}) + time for month in months}
                if "one" in groups and (int(match["one"]) > 12) != (int(match["two"]) > 12):
                    self.orders &= {"dM" if int(match["one"]) > 12 else "Md"}
                return True
        return False

    @property
    def needs_order(self) -> bool:
        return self.may_be_date and any("<" in pattern for pattern in self.patterns)

    @property
    def needs_separator(self) -> bool:
        return self.may_be_number and not self.is_plain and self.separators == {".", ","}


def _time_pattern(text: str | None) -> str | None:
    if not (match := _TIME.fullmatch(text or "")):
        return None if text else ""
    end = f"{match[2]}a" if match[3] else f"{match[4]}XXX" if match[5] is not None else ""
    return f"'{match[1]}'{'h' if match[3] else 'H'}:mm[:ss[.SSSSSS]]{end}"


def is_number(type_: t.DataType) -> bool:
    return type_ in (*t.INTEGERS, t.FLOAT, t.DOUBLE) or isinstance(type_, t.DecimalType)


def leaf_types(type_: t.DataType, name: str = "") -> dict[str, t.DataType]:
    """Dates and numbers at any depth, by the names that `ValueFormats` uses."""
    if isinstance(type_, t.StructType):
        return {leaf: found for key, inner in type_ for leaf, found in leaf_types(inner, key).items()}
    if isinstance(type_, t.ArrayType):
        return leaf_types(type_.element, name)
    return {name.lower(): type_} if is_number(type_) or type_ in (*t.DATETIMES, t.UNKNOWN) else {}


def detect_formats(
    values: Iterable[tuple[str, str | None]],
    types: Mapping[str, t.DataType],
    declared: Declared,
    sample: int = SAMPLE_VALUES,
    *,
    commas_are_lists: bool = False,
) -> ValueFormats:
    """`values` are one file's, by column. Past the sample they are read only while an answer is open.

    With `commas_are_lists`, `1,5` does not make a column of unknown type a number.
    """
    columns = {
        name: _Column(
            not declared.decimal_separator and (is_number(type_) or (type_ == t.UNKNOWN and not commas_are_lists)),
            not declared.pattern(type_) if type_ in t.DATETIMES else type_ == t.UNKNOWN,
            type_ != t.UNKNOWN,
        )
        for name, type_ in types.items()
    }
    for count, (name, value) in enumerate(values if columns else (), 1):
        if value and (column := columns.get(name)) and (value := value.strip()):
            column.see(value)
        if count % sample == 0 and not _is_open(columns):
            break
    styles = {name: _style(column, columns) for name, column in columns.items()}
    return ValueFormats(declared, tuple((name, style) for name, style in styles.items() if style != Style()))


def _order(column: _Column, columns: Mapping[str, _Column]) -> str | None:
    """What the column proves or, failing that, the whole file."""
    orders = column.orders
    if len(orders) == 2:
        orders = orders.intersection(*(other.orders for other in columns.values() if other.may_be_date))
    return next(iter(orders)) if len(orders) == 1 else None


def _separator(column: _Column, columns: Mapping[str, _Column]) -> str | None:
    separators = column.separators - {"'"}
    if len(separators) == 2:
        separators = separators.intersection(*(other.separators for other in columns.values() if other.may_be_number))
    return next(iter(separators)) if len(separators) == 1 else None


def _is_open(columns: Mapping[str, _Column]) -> bool:
    return any(
        (column.needs_order and len(column.orders) == 2 and not _order(column, columns))
        or (column.needs_separator and not _separator(column, columns))
        for column in columns.values()
    )


def _style(column: _Column, columns: Mapping[str, _Column]) -> Style:
    patterns, order = sorted(column.patterns) if column.may_be_date else [], _order(column, columns)
    if order:
        patterns = [pattern.replace("<", order[0]).replace(">", order[1]) for pattern in patterns]
    separator = _separator(column, columns) if column.may_be_number else None
    if column.is_plain and separator == ".":
        separator = None
    elif column.may_be_number and not (separator or column.is_plain) and "'" in column.separators:
        separator = "'"
    return Style(tuple(pattern for pattern in patterns if "<" not in pattern), separator)
