"""Keeps a served table of windows in step with its watermark."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from math import gcd
from typing import NamedTuple

from millpond.api.live.database import ADDED, Reader, RowDelta, only_value
from millpond.api.live.updates import TableQuery, Update, appending, replacing
from millpond.engines.duckdb.connection import identifier
from millpond.sql.flink.catalog import ARRIVAL
from millpond.sql.flink.streams import END_OF_TIME, Progress, closed_between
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
    """Finds the work for a table whose query has one window or temporal join over unbounded sources."""

    def __init__(self, query: TableQuery) -> None:
        self._query = query
        [self._closing] = query.action.query.closings
        is_utc = query.engine.session.time_zone == "UTC"
        self._step = self._closing.step if is_utc else gcd(self._closing.step, _ZONE_STEP)
        self._zone_shift = 0 if is_utc else _ZONE_SHIFT
        self._watermarks = {stream.watermark.data_object for stream in self._closing.streams if stream.watermark}
        self._logs = {stream.log for stream in self._closing.streams}
        self._follows_clock = any(not stream.watermark for stream in self._closing.streams)
        self._ages = query.ages and self._narrowed(query.action.query, Progress(0, 0)).reads_clock

    def first_rows(self, writer: Reader) -> tuple[str, Progress]:
        """The query for all rows so far, and how far that is."""
        progress = Progress(-END_OF_TIME, self._closed_until(writer), first_new=-END_OF_TIME)
        return self._statement(progress), self._after(writer, progress)

    def update(
        self, writer: Reader, changes: Mapping[str, RowDelta], last: Progress, cause: Cause
    ) -> tuple[Update | None, Progress]:
        """The work for these changes and for the watermark's step since the last time, and how far that is."""
        query = self._query
        progress = Progress(last.until, self._closed_until(writer), last.open_since)
        rows = [delta for id_, delta in changes.items() if id_ not in self._watermarks]
        # Rows of another source may complete old ones, and those of an intake have arrived before it ended.
        is_timely = cause.sources <= self._logs and (cause.is_mutation or not self._follows_clock)
        only_grew = not rows or (is_timely and not any(delta.removed for delta in rows))
        if self._closing.is_final and only_grew and progress.since <= progress.until:
            if (probe := self._closing.probe) and probe in changes:
                [(first,)] = writer.run(f"SELECT min({ARRIVAL}) FROM {identifier(ADDED + query.names[probe])}")
                progress = progress._replace(first_new=first)
            elif progress.since == progress.until:
                return None, last
            return appending(query.id, self._statement(progress)), self._after(writer, progress)
        if rows or progress.since != progress.until or (self._ages and not cause.is_mutation):
            statement, progress = self.first_rows(writer)
            return replacing(query.id, statement), progress
        return None, last

    def _closed_until(self, writer: Reader) -> int:
        """The last millisecond of the last window that can have closed."""
        now = round(self._query.lake.now.timestamp() * 1_000_000) // 1000
        marks = []
        for stream in self._closing.streams:
            mark = only_value(writer, stream.watermark.data_object) if stream.watermark else now - (stream.delay or 0)
            if mark is None:
                return -END_OF_TIME
            marks.append(mark - stream.lag)
        return (min(marks) + 1) // self._step * self._step - 1

    def _after(self, writer: Reader, progress: Progress) -> Progress:
        """With the start of the sessions that stay open. Rows to come are beyond the watermark, or left out."""
        if not (self._closing.oldest_open and self._closing.is_final):
            return progress
        plan = replace(self._query.action.query, steps={"": self._closing.oldest_open})
        [(start,)] = writer.run(self._query.statement(self._narrowed(plan, progress)))
        return progress._replace(open_since=progress.until if start is None else min(start, progress.until))

    def _statement(self, progress: Progress) -> str:
        return self._query.statement(self._narrowed(self._query.action.query, progress))

    def _narrowed(self, plan: Plan, progress: Progress) -> Plan:
        return plan.rewritten(partial(closed_between, progress=progress, zone_shift=self._zone_shift))
