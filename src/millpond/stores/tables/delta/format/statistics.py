"""A table's files with their statistics. Wrong statistics make other tools lose rows, so bounds only ever widen."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import cached_property
from itertools import pairwise
from typing import Any

from millpond.engines import ColumnStatistics, RowMask
from millpond.sql import types as t
from millpond.stores.selection import PartitionValues, Range
from millpond.stores.tables.delta.format.columns import DeltaColumns
from millpond.stores.tables.delta.format.commits import Action, file_of
from millpond.stores.tables.delta.format.vectors import Descriptor

BOUNDED = (*t.INTEGERS, t.STRING, t.DATE, t.TIMESTAMP, t.TIMESTAMP_NTZ)
"""The types whose bounds can be trusted. Writers pass decimals through floats, and overlook NaN."""
RETIRED = "retired-"
"""Starts the names of files whose rows never change again, which compaction keeps apart from the others."""
_MILLISECOND = timedelta(milliseconds=1)
_UNKNOWN = ColumnStatistics(None, None, None)
_SLICE_BYTES = 48 * 2**20
"""A slice of wide rows ends here, so that it takes no more memory than one of narrow rows."""
_MAX_REREADING = 4
"""Slices are worth it while reading them all touches each file at most this often."""


@dataclass(frozen=True, eq=False)
class DataFile:
    """A data file, less the rows that its deletion vector takes away."""

    action: Action
    """Its `add` or `remove` action, exactly as the log has it or will have it."""
    partition: PartitionValues
    columns: DeltaColumns
    staged_at: str | None = None
    """Where it is until it is published."""
    mask: RowMask | None = None
    """The rows that count, where the log does not tell: a staged deletion vector, or the difference between two."""

    @cached_property
    def key(self) -> tuple[str, str]:
        """Its name, and the id of its deletion vector or an empty text."""
        return file_of(self.action)

    @property
    def name(self) -> str:
        """Its path within the table, as it is on disk."""
        return self.key[0]

    @property
    def size(self) -> int:
        return self.action.get("size") or 0

    @property
    def deletion_vector(self) -> Descriptor | None:
        return self.action.get("deletionVector")

    @property
    def stored_rows(self) -> int | None:
        """The rows in the file, deleted ones too."""
        return self.logged_statistics.get("numRecords")

    @property
    def deleted_rows(self) -> int:
        return self.deletion_vector["cardinality"] if self.deletion_vector else 0

    @property
    def rows(self) -> int | None:
        """The rows that count."""
        if self.mask and self.mask.keeps:
            return len(self.mask.positions)
        return None if self.stored_rows is None else self.stored_rows - self.deleted_rows

    @cached_property
    def logged_statistics(self) -> Mapping[str, Any]:
        """Its `stats`, parsed. A checkpoint may have them only as a struct."""
        if text := self.action.get("stats"):
            try:
                return dict(json.loads(text))
            except (ValueError, TypeError):  # They are optional, and other readers pass over broken ones too.
                return {}
        return _from_struct(self.action.get("stats_parsed") or {}, self.columns.physical)

    @property
    def statistics_text(self) -> str | None:
        return self.action.get("stats") or (json.dumps(self.logged_statistics) if self.logged_statistics else None)

    def with_vector(self, descriptor: Descriptor, mask: RowMask) -> DataFile:
        """The same file with a new deletion vector, after which its bounds may be wider than its rows."""
        statistics = json.loads(self.statistics_text or "{}", parse_float=Decimal)
        changed = {"deletionVector": descriptor, "stats": _exact_json({**statistics, "tightBounds": False})}
        return replace(self, action={**self.action, **changed}, mask=mask)

    @property
    def is_retired(self) -> bool:
        return self.name.rpartition("/")[2].startswith(RETIRED)

    def bounds(self, column: str) -> ColumnStatistics:
        """Bounds that are true whichever tool wrote them."""
        if column not in self._bounds:
            self._bounds[column] = self._read_bounds(column)
        return self._bounds[column]

    @cached_property
    def _bounds(self) -> dict[str, ColumnStatistics]:
        return {}

    def _read_bounds(self, column: str) -> ColumnStatistics:
        if not (field := self.columns.schema.find(column)):
            return _UNKNOWN
        if field.name in self.partition:
            text = self.partition[field.name]
            return _widened(text, text, self.stored_rows if text is None else 0, field.type)
        name = self.columns.physical_names[field.name.lower()]
        found = ((self.logged_statistics.get(part) or {}).get(name) for part in ("minValues", "maxValues", "nullCount"))
        minimum, maximum, nulls = found
        return _widened(minimum, maximum, nulls, field.type)

    def may_hold(self, range_: Range) -> bool:
        minimum, maximum, nulls = self.bounds(range_.column)
        if range_.with_nulls and nulls != 0:
            return True
        if minimum is None or maximum is None:
            return nulls is None or nulls != self.stored_rows
        return range_.overlaps(minimum, maximum)

    def lies_within(self, range_: Range) -> bool:
        """Whether its statistics show that all of its rows are in the range."""
        minimum, maximum, nulls = self.bounds(range_.column)
        if minimum is None or maximum is None or (nulls != 0 and not range_.with_nulls):
            return False
        return range_.overlaps(minimum, minimum) and range_.overlaps(maximum, maximum)


def _widened(low: Any, high: Any, nulls: Any, type_: t.DataType) -> ColumnStatistics:
    nulls = nulls if isinstance(nulls, int) else None
    minimum = _typed(low, type_)
    maximum = _typed(high, type_)
    if minimum is None or maximum is None:
        return ColumnStatistics(None, None, nulls)
    if isinstance(maximum, str):
        return ColumnStatistics(minimum, maximum + "\U0010ffff", nulls)  # Writers cut long text.
    if not isinstance(maximum, datetime):
        return ColumnStatistics(minimum, maximum, nulls)
    if _is_finite(maximum):
        return ColumnStatistics(minimum, maximum + _MILLISECOND, nulls)  # Writers cut them to milliseconds.
    return ColumnStatistics(None, None, nulls)


def _typed(value: Any, type_: t.DataType) -> Any:
    """A bound in the column's type, or None if it is of no use."""
    if value is None or type_ not in BOUNDED:
        return None
    try:
        if type_ in t.INTEGERS:
            return int(value)
        if type_ == t.STRING:
            return value if isinstance(value, str) else None
        if type_ == t.DATE:
            return date.fromisoformat(value)
        time = datetime.fromisoformat(value)
    except (ValueError, TypeError):
        return None
    return time.replace(tzinfo=time.tzinfo or UTC if type_ == t.TIMESTAMP else None)


def _from_struct(parsed: Mapping[str, Any], physical: t.Schema) -> dict[str, Any]:
    """The statistics of a checkpoint's `stats_parsed`, as far as they come through JSON unchanged."""
    if not parsed:
        return {}
    statistics = {name: parsed[name] for name in ("numRecords", "tightBounds") if parsed.get(name) is not None}
    for part in ("minValues", "maxValues"):
        bounds = ((name, _typed((parsed.get(part) or {}).get(name), type_)) for name, type_ in physical)
        upwards = part == "maxValues"
        statistics[part] = {name: json.loads(_json(one, upwards=upwards)) for name, one in bounds if _is_finite(one)}
    counts = parsed.get("nullCount") or {}
    return {**statistics, "nullCount": {name: count for name, count in counts.items() if isinstance(count, int)}}


def _exact_json(value: Any) -> str:
    if isinstance(value, dict):
        return _members({name: _exact_json(inner) for name, inner in value.items()})
    return str(value) if isinstance(value, Decimal) else json.dumps(value)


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
    gathered_rows = 0
    gathered_bytes = 0
    largest = max((file.size for file in files), default=0)
    for file in sorted(files, key=lambda file: file.bounds(column).minimum):
        is_full = gathered_rows >= rows or gathered_bytes >= _SLICE_BYTES
        # A small file holds later changes to the keys of a large one, in whose middle it would cut.
        if is_full and 4 * file.size >= largest and file.bounds(column).minimum not in cuts[-1:]:
            cuts.append(file.bounds(column).minimum)
            gathered_rows = 0
            gathered_bytes = 0
        gathered_rows += file.stored_rows or 0
        gathered_bytes += file.size
    ranges = [Range(column, low, below, with_nulls=low is None) for low, below in pairwise([None, *cuts, None])]
    reread = sum(file.size for range_ in ranges for file in files if file.may_hold(range_))
    is_ordered = reread <= min(_MAX_REREADING, (len(ranges) + 1) / 2) * sum(file.size for file in files)
    return ranges if cuts and is_ordered else [None]


def count_rows(files: Iterable[DataFile]) -> int | None:
    """The rows in these files, unless one of them has no count."""
    counts = [file.rows for file in files]
    return None if None in counts else sum(filter(None, counts))
