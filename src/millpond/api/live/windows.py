"""Keeps a served table of windows in step with its watermark."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from math import gcd

from millpond.api.live.database import RowDelta
from millpond.api.live.updates import TableQuery, Update, appending, replacing
from millpond.sql.flink.catalog import Stream
from millpond.sql.flink.streams import END_OF_TIME, closed_between

_ZONE_STEP = 15 * 60_000
"""Every time zone differs from UTC by a multiple of so many milliseconds."""
_ZONE_SHIFT = 2 * 3_600_000


class ClosingWindows:
    """Finds the work for a table whose query has one window over unbounded sources."""

    def __init__(self, query: TableQuery) -> None:
        self._query = query
        [self._closing] = query.action.query.closings
        is_utc = query.engine.session.time_zone == "UTC"
        self._step = self._closing.step if is_utc else gcd(self._closing.step, _ZONE_STEP)
        self._zone_shift = 0 if is_utc else _ZONE_SHIFT
        self._watermarks = {stream.watermark.data_object for stream in self._closing.streams if stream.watermark}
        self.follows_clock = any(not stream.watermark for stream in self._closing.streams)

    def closed_until(self, watermark_of: Callable[[Stream], int | None]) -> int:
        """The last millisecond of the last window that can have closed."""
        marks = [mark for mark in map(watermark_of, self._closing.streams) if mark is not None]
        return (min(marks) + 1) // self._step * self._step - 1 if marks else -END_OF_TIME

    def update(self, changes: Mapping[str, RowDelta], since: int, until: int, *, is_timely: bool) -> Update | None:
        """The work for these changes, now that windows are closed until a later time.

        `is_timely` says that no added row has arrived before the clock's earlier watermark.
        """
        query = self._query
        rows = [delta for id_, delta in changes.items() if id_ not in self._watermarks]
        only_grew = not any(delta.removed for delta in rows) and (is_timely or not rows or not self.follows_clock)
        if self._closing.is_final and only_grew and since <= until:
            return appending(query.id, self.statement(since, until)) if since < until else None
        return replacing(query.id, self.statement(-END_OF_TIME, until)) if rows or since != until else None

    def statement(self, since: int, until: int) -> str:
        """The query for the windows that close between two times."""
        between = partial(closed_between, since=since, until=until, zone_shift=self._zone_shift)
        return self._query.statement(self._query.action.query.rewritten(between))
