"""Keeps a served table of windows in step with its watermark."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from math import gcd
from typing import NamedTuple

from millpond.api.live.database import RowDelta
from millpond.api.live.updates import TableQuery, Update, appending, replacing
from millpond.sql.flink.catalog import Stream
from millpond.sql.flink.streams import END_OF_TIME, closed_between
from millpond.sqrl.actions import Plan

_ZONE_STEP = 15 * 60_000
"""Every time zone differs from UTC by a multiple of so many milliseconds."""
_ZONE_SHIFT = 2 * 3_600_000


class Cause(NamedTuple):
    """Why the served tables are being updated."""

    sources: frozenset[str]
    """The sources that have changed. With none, only time has passed."""
    is_mutation: bool


class ClosingWindows:
    """Finds the work for a table whose query has one window over unbounded sources."""

    def __init__(self, query: TableQuery) -> None:
        self._query = query
        [self._closing] = query.action.query.closings
        is_utc = query.engine.session.time_zone == "UTC"
        self._step = self._closing.step if is_utc else gcd(self._closing.step, _ZONE_STEP)
        self._zone_shift = 0 if is_utc else _ZONE_SHIFT
        self._watermarks = {stream.watermark.data_object for stream in self._closing.streams if stream.watermark}
        self._logs = {stream.log for stream in self._closing.streams}
        self._follows_clock = any(not stream.watermark for stream in self._closing.streams)
        self._ages = query.ages and self._between(0, 0).reads_clock

    def closed_until(self, watermark_of: Callable[[Stream], int | None]) -> int:
        """The last millisecond of the last window that can have closed."""
        marks = [mark for mark in map(watermark_of, self._closing.streams) if mark is not None]
        return (min(marks) + 1) // self._step * self._step - 1 if marks else -END_OF_TIME

    def update(self, changes: Mapping[str, RowDelta], since: int, until: int, cause: Cause) -> Update | None:
        """The work for these changes, now that windows are closed until a later time."""
        query = self._query
        rows = [delta for id_, delta in changes.items() if id_ not in self._watermarks]
        # Rows of another source may complete old ones, and those of an intake have arrived before it ended.
        is_timely = cause.sources <= self._logs and (cause.is_mutation or not self._follows_clock)
        only_grew = not rows or (is_timely and not any(delta.removed for delta in rows))
        if self._closing.is_final and only_grew and since <= until:
            return appending(query.id, self.statement(since, until)) if since < until else None
        is_stale = rows or since != until or (self._ages and not cause.is_mutation)
        return replacing(query.id, self.statement(-END_OF_TIME, until)) if is_stale else None

    def statement(self, since: int, until: int) -> str:
        """The query for the windows that close between two times."""
        return self._query.statement(self._between(since, until))

    def _between(self, since: int, until: int) -> Plan:
        between = partial(closed_between, since=since, until=until, zone_shift=self._zone_shift)
        return self._query.action.query.rewritten(between)
