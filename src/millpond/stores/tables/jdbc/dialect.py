"""How one database's SQL and types differ from another's, as data."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from millpond.sql import types as t

_PLAIN_NAME = re.compile(r"[^\W\d]\w*")
_QUOTED_NAME = re.compile(r'"((?:[^"]|"")+)"|`((?:[^`]|``)+)`|\[(.+)\]')
_NAME_PART = re.compile(r'"(?:[^"]|"")+"|`(?:[^`]|``)+`|\[[^\]]+\]|[^.]+')
_MAX_PRECISION = 38
_MICROSECOND_DIGITS = 6


@dataclass(frozen=True)
class DatabaseColumn:
    """A column of a database's table, with its type there and in Spark SQL."""

    name: str
    native: str
    """Its type in the database's words."""
    type: t.DataType
    read: str = "{}"
    """What to select, so that the driver delivers the value whole."""
    compared: str | None = "{}"
    """What to compare in a filter. None where the database might not agree with Spark SQL."""
    is_foreign: bool = False
    """Spark SQL lacks its type, so it travels as text."""
    required: bool = False
    filled: bool = False
    """The database gives it a value where a write leaves it out."""
    length: int | None = None
    tick: int = 1
    """The step between two of its timestamps, in microseconds."""
    encoding: str | None = None
    """Set where the database would replace characters that this lacks."""
    is_identity: bool = False
    """The database numbers it, and must be told when we do."""
    comment: str = ""
    """The clause that gives it its comment, where altering it would drop that."""


class Native(NamedTuple):
    """A family of a database's types. The pattern may have the groups `precision`, `scale`, `length` and `digits`."""

    pattern: str
    type: t.DataType
    read: str = "{}"
    compared: str | None = "{}"
    tick: int = 1


class Hashing(NamedTuple):
    """How a database makes a whole number of 32 bits from the values of a row."""

    row: str
    """Takes the joined values."""
    value: str = "{}"
    separator: str = ", "
    unfit: str | None = None
    """A pattern of the types that it cannot take."""
    most_values: int = 4096


class TableName(NamedTuple):
    """Without quotes, and in the database's own letter case."""

    name: str
    schema: str | None = None
    catalog: str | None = None

    def __str__(self) -> str:
        return ".".join(filter(None, reversed(self)))


ANY_DECIMAL = t.DecimalType(_MAX_PRECISION, 18)
"""For a number that may have any size, as in Spark. A value that it cannot hold is an error."""
SIZE = r"(?: ?\((?P<precision>\d+)(?:, ?(?P<scale>-?\d+))?\))?"
LENGTH = r"(?:\((?P<length>\d+)\))?"
DIGITS = r"(?:\((?P<digits>\d)\))?"


@dataclass(frozen=True)
class Dialect:
    """The types and the pieces of SQL of one kind of database."""

    name: str
    natives: Sequence[Native]
    """The first that matches counts."""
    other: Native
    """Every other type."""
    created: Mapping[t.DataType, str]
    """The type of a new column."""
    exact: str
    """Text in a form that equals only itself, whatever its collation."""
    hashing: Hashing
    temporary: Sequence[str]
    """Creates `{temporary}` with some `{columns}` of `{table}`, to be searched by `{index}`."""
    widen: Sequence[str]
    allow_null: str | None = None
    decimals: Mapping[int, str] = field(default_factory=lambda: {_MAX_PRECISION: "DECIMAL"})
    """The type of a new decimal column, by the most digits that it keeps."""
    array: str | None = None
    """Reads the array `{0}` as the type `{type}`."""
    as_text: str | None = None
    """Reads a value as the server spells it, where the driver would not."""
    fine_timestamp: str = "{}"
    """Reads a timestamp with digits beyond a microsecond as text, as the driver would cut them off."""
    faithful: str | None = None
    """A pattern of the types that never change a value. Values of all others are tried first; with None, none are."""
    quotes: str = '""'
    fold: Callable[[str], str] = str
    """What becomes of a name that is written without quotes."""
    ignores_case: bool = False
    name_parts: int = 2
    """How many of table, schema and catalog it has."""
    is_a_file: bool = False
    longest_name: int | None = None
    """It cuts a longer name to so many bytes, without an error."""
    text: str = "'{}'"
    date: str = "DATE '{}'"
    timestamp: str = "TIMESTAMP '{}'"
    first_row: str = "SELECT 1 FROM {} LIMIT 1"
    """Gives one row if a table has any."""
    add: str = "ALTER TABLE {table} ADD {column} {type}"
    update: str = "UPDATE {table} SET {assignments} FROM {temporary} WHERE {match}"
    assigned: str = "{column}"
    temporary_name: str = "{}"
    loaded: str | None = None
    """Tells the planner that `{temporary}` has been filled."""
    index_prefix: int | None = None
    """Text can be indexed only by so many characters."""
    short_text: str = "VARCHAR(255)"
    long_text: str | None = None
    ddl_commits: bool = False
    has_zero_dates: bool = False
    """They can be read as null, which it does not take them for."""
    widening_drops_default: bool = False
    refuses: frozenset[Literal["nan", "infinity", "empty", "nul"]] = frozenset()
    """Values that it would change or reject."""

    def quote(self, name: str) -> str:
        opening = self.quotes[0]
        closing = self.quotes[1]
        return opening + name.replace(closing, closing * 2) + closing

    def qualified(self, table: TableName) -> str:
        return ".".join(self.quote(part) for part in reversed(table) if part)

    def table_name(self, *written: str | None) -> TableName:
        """From catalog, database and name as a user writes them, each with or without quotes."""
        parts = []
        for part in (part for text in written if text for part in _NAME_PART.findall(text)):
            if _QUOTED_NAME.fullmatch(part):
                parts.append(part[1:-1].replace(part[-1] * 2, part[-1]))
            else:
                parts.append(self.fold(part) if _PLAIN_NAME.fullmatch(part) else part)
        return TableName(*reversed(parts[-3:]))

    def literal(self, value: Any) -> str:
        if isinstance(value, datetime):  # Every session is in UTC.
            naive = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
            return self.timestamp.format(naive.isoformat(" "))
        if isinstance(value, date):
            return self.date.format(value.isoformat())
        if isinstance(value, int | Decimal):
            return format(Decimal(value), "f")
        return self.text.format(value.replace("'", "''"))

    def hash_of(self, columns: Sequence[DatabaseColumn]) -> str | None:
        """An expression for a row's hash by these columns. None if the database cannot compute it."""
        hashing = self.hashing
        is_unfit = any(hashing.unfit and re.fullmatch(hashing.unfit, one.native, re.IGNORECASE) for one in columns)
        if is_unfit or len(columns) > hashing.most_values:
            return None
        values = (hashing.value.format(column.read.format(self.quote(column.name))) for column in columns)
        return hashing.row.format(hashing.separator.join(values))

    def column(self, name: str, native: str, **facts: Any) -> DatabaseColumn:
        if self.array and native.endswith("[]"):
            element = self.column(name, native.removesuffix("[]"))
            delivered = native if element.read == "{}" else f"{self.native(element.type)}[]"
            read = self.array.replace("{type}", delivered)
            array = t.ArrayType(element.type)
            return DatabaseColumn(name, native, array, read, None, element.is_foreign, tick=element.tick, **facts)
        matches = ((family, re.fullmatch(family.pattern, native, re.IGNORECASE)) for family in self.natives)
        family, match = next((pair for pair in matches if pair[1]), (self.other, None))
        sizes = {key: int(size) for key, size in match.groupdict().items() if size} if match else {}
        type_ = _decimal(sizes["precision"], sizes.get("scale", 0)) if "precision" in sizes else family.type
        if type_ == t.TIMESTAMP_NTZ and name.lower().startswith("dl_ts_"):  # As in a history that SDLB has begun.
            type_ = t.TIMESTAMP
        tick = 10 ** max(_MICROSECOND_DIGITS - sizes["digits"], 0) if "digits" in sizes else family.tick
        is_finer = sizes.get("digits", 0) > _MICROSECOND_DIGITS
        read = self.fine_timestamp.format(family.read) if is_finer else family.read
        return DatabaseColumn(
            name, native, type_, read, family.compared, not match, length=sizes.get("length"), tick=tick, **facts
        )

    def retyped(self, column: DatabaseColumn, type_: t.DataType) -> DatabaseColumn:
        """The column as one of another type."""
        if self.as_text and type_ == t.STRING and column.type != t.BINARY:
            is_array = isinstance(column.type, t.ArrayType)
            column = replace(column, read=self.as_text.format("{0}" if is_array else column.read), is_foreign=True)
        return replace(column, type=type_, compared=None)

    def native(self, type_: t.DataType) -> str | None:
        """The type of a new column, or None if the database has none for these values."""
        if isinstance(type_, t.DecimalType):
            name = next(name for digits, name in self.decimals.items() if type_.precision <= digits)
            return f"{name}({type_.precision},{type_.scale})"
        if isinstance(type_, t.ArrayType) and self.array and not isinstance(type_.element, t.ArrayType):
            return f"{element}[]" if (element := self.native(type_.element)) else None
        return self.created.get(type_)


def _decimal(precision: int, scale: int) -> t.DecimalType:
    precision = max(precision, scale, precision - scale)
    scale = max(scale, 0)
    if precision <= _MAX_PRECISION:
        return t.DecimalType(precision, scale)
    return t.DecimalType(_MAX_PRECISION, min(scale, ANY_DECIMAL.scale))
