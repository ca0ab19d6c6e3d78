"""A table's files with their statistics. Wrong statistics make other tools lose rows, so bounds only ever widen."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import pairwise
from typing import Any

from millpond.engines import ColumnStatistics
from millpond.stores.selection import PartitionValues, Range

RETIRED = "retired-"
"""Starts the names of files whose rows never change again, which compaction keeps apart from the others."""
_MILLISECOND = timedelta(milliseconds=1)
_UNKNOWN = ColumnStatistics(None, None, None)
_MAX_REREADING = 4
"""Slices are worth it while reading them all touches each file at most this often."""


@dataclass(frozen=True, eq=False)
class DataFile:
    name: str
    """Its path within the table, as it is on disk."""
    size: int
    rows: int | None
    partition: PartitionValues
    statistics: Mapping[str, ColumnStatistics] = field(default_factory=dict)
    """By lower-case column name."""
    staged_at: str | None = None
    """Where it is until it is published."""

    @property
    def is_retired(self) -> bool:
        return self.name.rpartition("/")[2].startswith(RETIRED)

    def bounds(self, column: str) -> ColumnStatistics:
        return self.statistics.get(column.lower(), _UNKNOWN)

    def may_hold(self, range_: Range) -> bool:
        minimum, maximum, nulls = self.bounds(range_.column)
        if range_.with_nulls and nulls != 0:
            return True
        if minimum is None or maximum is None:
            return nulls is None or nulls != self.rows
        return range_.overlaps(minimum, maximum)


def from_log(minimum: Any, maximum: Any, nulls: Any) -> ColumnStatistics:
    """Bounds that are true whichever tool wrote them."""
    nulls = nulls if isinstance(nulls, int) else None
    if isinstance(maximum, datetime) and maximum.replace(tzinfo=None) < datetime.max - _MILLISECOND:
        return ColumnStatistics(minimum, maximum + _MILLISECOND, nulls)  # Writers cut them to milliseconds.
    if isinstance(maximum, str):
        return ColumnStatistics(minimum, maximum + "\U0010ffff", nulls)  # Writers cut long text.
    if isinstance(maximum, int | date) and not isinstance(maximum, bool | datetime):
        return ColumnStatistics(minimum, maximum, nulls)
    return ColumnStatistics(None, None, nulls)  # Writers pass decimals through floats, and overlook NaN.


def to_log(rows: int, statistics: Mapping[str, ColumnStatistics]) -> str:
    bounded = {
        name: found for name, found in statistics.items() if _is_finite(found.minimum) and _is_finite(found.maximum)
    }
    minimums = _members({name: _json(found.minimum, upwards=False) for name, found in bounded.items()})
    maximums = _members({name: _json(found.maximum, upwards=True) for name, found in bounded.items()})
    nulls = json.dumps({name: found.nulls for name, found in statistics.items() if found.nulls is not None})
    return f'{{"numRecords":{rows},"minValues":{minimums},"maxValues":{maximums},"nullCount":{nulls}}}'


def _is_finite(value: Any) -> bool:
    if isinstance(value, datetime):
        return value.replace(tzinfo=None) < datetime.max - _MILLISECOND
    return value is not None and not (isinstance(value, float) and not math.isfinite(value))


def _members(texts: Mapping[str, str]) -> str:
    return "{" + ",".join(f"{json.dumps(name)}:{text}" for name, text in texts.items()) + "}"


def _json(value: Any, *, upwards: bool) -> str:
    if isinstance(value, Decimal):
        return format(value, "f")  # A number that `json` could write only as a float.
    if isinstance(value, datetime):
        value += _MILLISECOND if upwards and value.microsecond % 1000 else timedelta()
        value = (
            (value.astimezone(UTC) if value.tzinfo else value).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        )
    return json.dumps(value.isoformat() if isinstance(value, date) else value)


def key_slices(files: Sequence[DataFile], column: str, rows: int | None) -> Sequence[Range | None]:
    """Ranges of about so many rows, if the files are in the order of that column."""
    bounded = [file for file in files if isinstance(file.bounds(column).minimum, int | str | date)]
    if not rows or len(bounded) < len(files):
        return [None]
    cuts: list[Any] = []
    gathered = 0
    for file in sorted(files, key=lambda file: file.bounds(column).minimum):
        if gathered >= rows and file.bounds(column).minimum not in cuts[-1:]:
            cuts.append(file.bounds(column).minimum)
            gathered = 0
        gathered += file.rows or 0
    ranges = [Range(column, low, below, with_nulls=low is None) for low, below in pairwise([None, *cuts, None])]
    reread = sum(file.size for range_ in ranges for file in files if file.may_hold(range_))
    is_ordered = reread <= min(_MAX_REREADING, (len(ranges) + 1) / 2) * sum(file.size for file in files)
    return ranges if cuts and is_ordered else [None]


def count_rows(files: Iterable[DataFile]) -> int | None:
    """The rows in these files, unless one of them has no count."""
    counts = [file.rows for file in files]
    return None if None in counts else sum(filter(None, counts))
