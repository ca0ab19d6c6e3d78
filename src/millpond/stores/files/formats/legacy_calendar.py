"""Parquet files in which Spark has counted days before October 1582 in the Julian calendar, as Spark 2 always did."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date
from typing import NamedTuple

from millpond.engines import Engine, Frame, trees
from millpond.sql import types as t
from millpond.sql.trees import Node, call, literal

_EPOCH = date(1970, 1, 1)
_FIRST_GREGORIAN_DAY = (date(1582, 10, 15) - _EPOCH).days
_FIRST_DAY_OF_1900 = (date(1900, 1, 1) - _EPOCH).days
_MICROSECONDS_A_DAY = 86_400 * 10**6


class LegacyCalendar(NamedTuple):
    """Which types a file holds in the old calendar."""

    types: frozenset[t.DataType]
    zone: str | None
    """The writer's time zone, if the file names it."""


def legacy_calendar(metadata: Mapping[str, str], *, has_int96: bool) -> LegacyCalendar | None:
    """From the keys that Spark leaves in a footer."""
    if not (version := metadata.get("org.apache.spark.version")):
        return None
    has_old_dates = version < "3.0.0" or "org.apache.spark.legacyDateTime" in metadata
    has_old_int96 = version < "3.1.0" or "org.apache.spark.legacyINT96" in metadata
    is_old = {t.DATE: has_old_dates, t.TIMESTAMP: has_old_int96 if has_int96 else has_old_dates}
    types = frozenset[t.DataType](type_ for type_ in is_old if is_old[type_])
    return LegacyCalendar(types, metadata.get("org.apache.spark.timeZone")) if types else None


def rebased(engine: Engine, rows: Frame, calendar: LegacyCalendar, shown: str) -> Frame:
    """The rows with the dates that their writer saw."""
    from millpond.stores.files.formats.conversion import at_leaves, fields_with_leaves

    def rebase(value: Node, given: t.DataType, _: t.DataType, path: str) -> Node:
        if given not in calendar.types:
            return value
        if given == t.DATE:
            return call("date_sub", value, _days_ahead(call("unix_date", value.copy()), 1))
        micros = call("unix_micros", value.copy())
        if calendar.zone in ("UTC", "Etc/UTC", "GMT", "Z"):
            shift = trees.cast(_days_ahead(micros, _MICROSECONDS_A_DAY), t.BIGINT) * _MICROSECONDS_A_DAY
            return call("timestamp_micros", micros.copy() - shift)
        # Before 1900, the old calendar also had other offsets from UTC, which only a JVM knows.
        message = (
            f"{shown}: column '{path}' has a time before 1900 in Spark's old calendar; read it with --engine spark"
        )
        refusal = trees.cast(call("raise_error", literal(message)), given)
        return trees.when(micros < _FIRST_DAY_OF_1900 * _MICROSECONDS_A_DAY, refusal, value)

    marked = fields_with_leaves(rows.schema, lambda type_: t.STRING if type_ in calendar.types else type_)
    columns = (
        trees.named(at_leaves(trees.column(name), given, other, name, rebase), name)
        for (name, given), (_, other) in zip(rows.schema, marked, strict=True)
    )
    return engine.select(rows, *columns)


def _days_ahead(stored: Node, units_a_day: int) -> Node:
    """By how many days the Gregorian date of a moment is ahead of its Julian one. Julian leap days add up."""
    ahead = literal(-2)
    for century in range(1, 16):
        days = century - century // 4 - 2
        first = (date(100 * century, 3, 1) - _EPOCH).days + days
        ahead = trees.when(stored.copy() >= first * units_a_day, literal(days), ahead)
    return trees.when(stored.copy() >= _FIRST_GREGORIAN_DAY * units_a_day, literal(0), ahead)
