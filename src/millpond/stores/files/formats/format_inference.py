"""Finds out how a file spells its dates and numbers. Only what its values prove is used; nothing is guessed."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from millpond.sql import types as t

SAMPLE_VALUES = 20_000
_FIXED_SPACES = "\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
BLANK = f"[ {_FIXED_SPACES}]"
_LAKHS = r"[1-9]\d?(?:,\d\d)+,\d{3}"
NUMBER_SHAPES = {
    ".": r"[+−-]?(?:\d+|[1-9]\d{0,2}(?:[,'’ " + _FIXED_SPACES + r"]\d{3})+|" + _LAKHS + r")(?:\.\d+)?(?:[eE][+-]?\d+)?",
    ",": r"[+−-]?(?:(?:\d+|[1-9]\d{0,2}(?:[.'’ " + _FIXED_SPACES + r"]\d{3})+)(?:,\d+)?|,\d+)(?:[eE][+-]?\d+)?",
    "'": r"[+−-]?(?:\d+|[1-9]\d{0,2}(?:['’ " + _FIXED_SPACES + r"]\d{3})+)(?:\.\d+)?",
}
"""By decimal separator. The last has a point, and groups that cannot be taken for a separator."""

POINT_OR_GROUP = r"[+−-]?[1-9]\d{0,2}\.\d{3}"
"""Such as `1.250`, which in much of the world is a thousand times what it is in the rest."""

_POINT_OR_GROUP = re.compile(POINT_OR_GROUP)
_CURRENCY = (
    "[$€£¥₹]|R\\$|zł|kr|Fr\\.|AUD|BRL|CAD|CHF|CNY|CZK|DKK|EUR|GBP|HKD|HUF|INR|JPY|MXN|NOK|NZD|PLN|SEK|SGD|USD|ZAR"
)
AMOUNT = re.compile(
    rf"[(+−-]?(?P<before>{_CURRENCY})?{BLANK}*[(+−-]?(?P<digits>[\d,].*?){BLANK}*[)+-]?{BLANK}*(?P<after>{_CURRENCY})?[)+-]?"
)
"""As ledgers write it: with a currency, with its sign last, or in brackets."""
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
_SHORT_DATES = [
    (re.compile(rf"{shape}(?P<time>(?:,? |T).*)?", re.IGNORECASE), pattern)
    for shape, pattern in (
        (r"\d\d?\.\d\d?\.\d\d", "d.M.yy"),
        (r"(?P<one>\d\d?)/(?P<two>\d\d?)/\d\d", "</>/yy"),
        (rf"\d\d?(?P<a>[- /]|){_MONTH}(?P=a)\d\d", "d{a}{month}{a}yy"),
    )
]
"""With two digits for the year. They are dates only in a column that is declared so: `1.2.10` may be a version."""
_SHORT_NUMBERS = re.compile(r"(\d\d)[./](\d\d)[./](\d\d)(?!\d)")
_TIME = re.compile(r"(,? |T)\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:( ?)([AP]M)|( ?)(?:Z|[+-]\d\d:\d\d)())?", re.IGNORECASE)


class Declared(NamedTuple):
    """What the options say."""

    date: str | None = None
    timestamp: str | None = None
    timestamp_ntz: str | None = None
    decimal_separator: str | None = None
    truncates: bool = False
    """Whether the digits of a second beyond the sixth may be dropped."""

    def pattern(self, type_: t.DataType) -> str | None:
        pairs = ((t.DATE, self.date), (t.TIMESTAMP, self.timestamp), (t.TIMESTAMP_NTZ, self.timestamp_ntz))
        return next((pattern for own, pattern in pairs if own == type_), None)


class Style(NamedTuple):
    """The date patterns and the decimal separator of one column, besides the plain ones."""

    patterns: tuple[str, ...] = ()
    separator: str | None = None
    doubts_point: bool = False
    """Nothing shows what `1.250` means, so it is refused."""
    has_ledger_signs: bool = False
    """`5.00-` and `(5.00)` are negative."""
    currency: str | None = None


class ValueFormats(NamedTuple):
    """How the dates and numbers of a file are written: as the project declares, and as they were detected."""

    declared: Declared = Declared()
    found: tuple[tuple[str, Style], ...] = ()
    """By the lower-case name of a column or, in nested values, of the innermost field."""

    def style(self, name: str) -> Style:
        style = dict(self.found).get(name.lower(), Style())
        if separator := self.declared.decimal_separator:
            return style._replace(separator=separator, has_ledger_signs=True)
        return style


@dataclass
class ColumnSpellings:
    """The spellings that fit all values of a column so far."""

    may_be_number: bool
    may_be_date: bool
    type: t.DataType
    separators: set[str] = field(default_factory=lambda: set(NUMBER_SHAPES))
    is_plain: bool = True
    may_group: bool = False
    """It has a value such as `1.250`."""
    has_ledger_signs: bool = False
    currencies: set[str] = field(default_factory=set)
    patterns: set[str] = field(default_factory=set)
    orders: set[str] = field(default_factory=lambda: {"dM", "Md"})
    short_dates: set[tuple[int, ...]] = field(default_factory=set)
    """The three numbers of each date such as `24.02.01`."""

    def see(self, value: str) -> None:
        # In a typed column, a value that fits no spelling is for the conversion to report.
        if self.may_be_number and not value.isdecimal() and not self._see_number(value):
            self.may_be_number = self.is_typed
            if self.is_typed and (amount := AMOUNT.fullmatch(value)) and self._see_number(amount["digits"]):
                self.has_ledger_signs = True
                if self.type not in t.INTEGERS:  # Beside a count or an id, a currency is a mistake.
                    self.currencies.update(filter(None, amount.group("before", "after")))
        if self.may_be_date and not _ISO.fullmatch(value) and not self._see_date(value) and not self.is_typed:
            self.may_be_date = False

    @property
    def is_typed(self) -> bool:
        return self.type != t.UNKNOWN

    def _see_number(self, value: str) -> bool:
        if not (fitting := {separator for separator, shape in _NUMBERS.items() if shape.fullmatch(value)}):
            return False
        self.separators &= fitting
        self.is_plain &= bool(_PLAIN_NUMBER.fullmatch(value))
        self.may_group = self.may_group or bool(_POINT_OR_GROUP.fullmatch(value))
        return True

    def _see_date(self, value: str) -> bool:
        for shape, pattern in (*_DATES, *_SHORT_DATES) if self.is_typed else _DATES:
            if (match := shape.fullmatch(value)) and (time := _time_pattern(match["time"])) is not None:
                groups = match.groupdict()
                months = ("MMM", "MMMM") if "month" in groups else ("",)
                self.patterns |= {pattern.format_map({**groups, "month": month}) + time for month in months}
                if numbers := _SHORT_NUMBERS.match(value):
                    self.short_dates.add(tuple(map(int, numbers.groups())))
                if "one" in groups and (int(match["one"]) > 12) != (int(match["two"]) > 12):
                    self.orders &= {"dM" if int(match["one"]) > 12 else "Md"}
                return True
        return False

    @property
    def may_start_with_year(self) -> bool:
        """Whether its short dates all fit `yy.MM.dd`, and their last number varies more than their first."""
        if not all(month <= 12 and 1 <= day <= 31 for _, month, day in self.short_dates):
            return False
        return len({numbers[2] for numbers in self.short_dates}) > len({numbers[0] for numbers in self.short_dates})

    @property
    def needs_order(self) -> bool:
        return self.may_be_date and len(self.orders) == 2 and any("<" in pattern for pattern in self.patterns)

    @property
    def needs_point(self) -> bool:
        return self.may_be_number and self.may_group and {".", ","} <= self.separators

    @property
    def needs_separator(self) -> bool:
        return self.may_be_number and not self.is_plain and self.separators == {".", ","}


def _time_pattern(text: str | None) -> str | None:
    if not (match := _TIME.fullmatch(text or "")):
        return None if text else ""
    zone = "" if match[5] is None else f"{match[4]}XXX"
    end = f"{match[2]}a" if match[3] else zone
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


@dataclass
class FileSpellings:
    """What the values of one file show of how it spells dates and numbers."""

    declared: Declared
    columns: Mapping[str, ColumnSpellings]
    shown: str
    """The file's name in messages."""
    dialect: str
    """Files that differ in this, such as a delimiter, come from different programs."""
    assumes_point: bool
    """Whether `1.250` has a decimal point where nothing says otherwise, as it has between commas and in XML."""
    is_whole: bool = True
    """Whether all of its values have been seen."""

    def order(self, column: ColumnSpellings) -> str | None:
        """`dM` or `Md`, as the column proves it or, failing that, the whole file."""
        orders = column.orders
        if len(orders) == 2:
            orders = orders.intersection(*(other.orders for other in self.columns.values() if other.may_be_date))
        return next(iter(orders)) if len(orders) == 1 else None

    def separator(self, column: ColumnSpellings) -> str | None:
        """The decimal separator, likewise."""
        separators = column.separators - {"'"}
        if len(separators) == 2:
            others = (other.separators for other in self.columns.values() if other.may_be_number)
            separators = separators.intersection(*others)
        return next(iter(separators)) if len(separators) == 1 else None

    def is_open(self, *, doubts_point: bool) -> bool:
        """Whether it has values that can be read in two ways."""
        return any(
            (column.needs_order and not self.order(column))
            or ((column.needs_separator or (doubts_point and column.needs_point)) and not self.separator(column))
            for column in self.columns.values()
        )


def detect_spellings(
    values: Iterable[tuple[str, str | None]],
    types: Mapping[str, t.DataType],
    declared: Declared,
    shown: str,
    *,
    sample: int = SAMPLE_VALUES,
    delimiter: str = "",
    assumes_point: bool = True,
) -> FileSpellings:
    """`values` are one file's, by column. Past the sample they are read only while an answer is open."""
    columns = {}
    for name, type_ in types.items():
        is_untyped = type_ == t.UNKNOWN
        # Between commas, `1,5` is more likely a list than a number.
        may_be_number = is_number(type_) or (is_untyped and delimiter != ",")
        may_be_date = is_untyped or (type_ in t.DATETIMES and not declared.pattern(type_))
        columns[name] = ColumnSpellings(may_be_number, may_be_date, type_)
        if declared.decimal_separator:
            columns[name].separators = {declared.decimal_separator}
    spellings = FileSpellings(declared, columns, shown, delimiter, assumes_point)
    for count, (name, value) in enumerate(values if columns else (), 1):
        if value and (column := columns.get(name)) and (value := value.strip()):
            column.see(value)
        if count % sample == 0 and not spellings.is_open(doubts_point=not assumes_point):
            spellings.is_whole = False
            break
    return spellings
