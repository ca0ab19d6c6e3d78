"""Which part of a data object to read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from sqlglot import exp

from millpond.engines import Engine, Frame, trees
from millpond.sql import types as t

PartitionValues = Mapping[str, str | None]


class Typing(NamedTuple):
    """Reads partition values as their columns' types, so that `07` and `7` are one int, and two strings."""

    schema: t.Schema | None = None
    zone: str = "UTC"

    def value(self, column: str, text: str | None) -> Any:
        """Text that is no value of the type stays text, and equals none."""
        field = self.schema.find(column) if self.schema else None
        if text is None or field is None or field.type == t.STRING:
            return text
        try:
            return self._parse(text.strip(), field.type)
        except (ValueError, ArithmeticError):
            return text

    def _parse(self, text: str, type_: t.DataType) -> Any:
        if type_ in t.INTEGERS or type_ in (t.FLOAT, t.DOUBLE) or isinstance(type_, t.DecimalType):
            return number if (number := Decimal(text)).is_finite() else str(number)
        if type_ == t.DATE:
            return date(*map(int, numbers)) if len(numbers := text.split("-")) == 3 else date.fromisoformat(text)
        if type_ in (t.TIMESTAMP, t.TIMESTAMP_NTZ):
            time = datetime.fromisoformat(text)
            if type_ == t.TIMESTAMP_NTZ:
                return time
            return (time if time.tzinfo else time.replace(tzinfo=ZoneInfo(self.zone))).astimezone(UTC)
        return text.lower() if type_ == t.BOOLEAN else text


class StoredFile(NamedTuple):
    """A file as a listing gives it."""

    name: str
    """Its path within the data object."""
    size: int
    modified_ns: int
    partition: PartitionValues = {}
    stamp: str = ""
    """What its disk offers that changes with every write, such as an ETag. It may also change without one."""


@dataclass(frozen=True)
class Range:
    """Rows whose column is at least `low`, below `below` and at most `high`. Stores skip files by it."""

    column: str
    low: Any = None
    below: Any = None
    high: Any = None
    with_nulls: bool = False

    def condition(self, table: str | None = None) -> trees.Node:
        bounds = ((exp.GTE, self.low), (exp.LT, self.below), (exp.LTE, self.high))
        inside = trees.all_of(
            compare(this=trees.column(self.column, table), expression=trees.literal(bound))
            for compare, bound in bounds
            if bound is not None
        )
        return trees.any_of([inside, trees.is_null(trees.column(self.column, table))]) if self.with_nulls else inside

    def overlaps(self, minimum: Any, maximum: Any) -> bool:
        return not (
            (self.low is not None and maximum < self.low)
            or (self.below is not None and minimum >= self.below)
            or (self.high is not None and minimum > self.high)
        )


@dataclass(frozen=True)
class Selection:
    """The partitions, ranges of values or files of a data object that are to be read."""

    partitions: Sequence[PartitionValues] = ()
    """Any of these; with none, everything. A value that names only some partition columns covers all of the others."""
    ranges: Sequence[Range] = ()
    """All of these."""
    files: Sequence[StoredFile] | None = None
    """Only these files of a file data object."""

    def narrowed(self, *ranges: Range | None) -> Selection:
        return replace(self, ranges=(*self.ranges, *filter(None, ranges)))

    def condition(self, table: str | None = None) -> trees.Node | None:
        """What `ranges` ask of a row."""
        return trees.all_of(range_.condition(table) for range_ in self.ranges) if self.ranges else None


EVERYTHING = Selection()
_ORDERED = (*t.INTEGERS, t.STRING, *t.DATETIMES)


def spanning(engine: Engine, keys: Frame) -> list[Range] | None:
    """Ranges that hold all these keys, so that a small batch reads little of a large table. None if there are none."""
    names = [name for name, type_ in keys.schema if type_ in _ORDERED]
    calls = (trees.call(function, trees.column(name)) for name in names for function in ("min", "max", "count"))
    [(total, *found)] = engine.rows(engine.select(keys, trees.count_all(), *calls))
    bounds = zip(names, found[::3], found[1::3], found[2::3], strict=True)
    spans = [Range(name, low, high=high, with_nulls=filled < total) for name, low, high, filled in bounds if filled]
    return spans if total else None
