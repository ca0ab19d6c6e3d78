"""Turns rows that carry their own time into versions, just as loading them one by one would."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

from sqlglot import exp

from millpond.actions.keyed.keys import differ, extended, only, stored_for, window
from millpond.actions.keyed.stamps import Stamps
from millpond.engines import Engine, Frame, trees
from millpond.sql.types import BIGINT, Schema
from millpond.stores.columns.evolution import conform
from millpond.stores.store import Contents

TIME = "_mp_time"
DELETED = "_mp_deleted"
"""Columns of an event, beside its values: microseconds, and whether it ends its key."""
_NEWEST, _SLACK, _STORED, _NUMBER, _START, _NEXT = (
    f"_mp_{name}" for name in ("newest", "slack", "stored", "number", "start", "next")
)
_MICROSECOND = timedelta(microseconds=1)


class VersionChanges(NamedTuple):
    """The versions that a load closes and adds."""

    closed: Frame
    """Stored versions that end, with their end."""
    superseded: Frame
    """New versions that have ended already."""
    opened: Frame
    late: Frame
    """The keys of events that were left out."""


@dataclass(frozen=True)
class Timeline:
    """Orders the events of each key by their times, and gives each change its period of validity."""

    contents: Contents
    schema: Schema
    compared: Schema
    stamps: Stamps
    gap: timedelta

    @property
    def _engine(self) -> Engine:
        return self.contents.lake.engine

    @property
    def _key(self) -> Sequence[str]:
        return self.contents.store.primary_key

    @property
    def _tick(self) -> trees.Node:
        """The least time between two versions."""
        return _long(max(self.gap // _MICROSECOND, 1))

    def versions(self, events: Frame, *, drop_late: bool) -> VersionChanges:
        """`events` is materialized, and has one row for each key and time."""
        engine = self._engine
        stamps = self.stamps
        fresh, late = self._fresh(events, drop_late=drop_late)
        current = stored_for(self.contents, self.schema, events, stamps.current)
        own = {
            TIME: _micros(stamps.captured),
            DELETED: exp.false(),
            _NEWEST: _micros(stamps.captured),
            _STORED: exp.true(),
        }
        stored = extended(engine, current, own)
        steps = engine.union([stored, conform(engine, extended(engine, fresh, {_STORED: exp.false()}), stored.schema)])
        periods = engine.materialize(self._periods(self._changes(steps)))
        end = trees.call("timestamp_micros", trees.column(_NEXT) - _long(self.gap // _MICROSECOND))
        start = trees.call("timestamp_micros", trees.column(_START))
        has_next = trees.not_(trees.is_null(trees.column(_NEXT)))

        def versions(where: list[trees.Node], values: dict[str, trees.Node]) -> Frame:
            chosen = extended(
                engine, periods, {name: value.copy() for name, value in values.items()}, trees.all_of(where)
            )
            return conform(engine, only(engine, chosen, self.schema.names), self.schema)

        is_new = trees.not_(trees.any_of([trees.column(_STORED), trees.column(DELETED)]))
        return VersionChanges(
            versions([trees.column(_STORED), has_next.copy()], {stamps.delimited: end}),
            versions([is_new.copy(), has_next.copy()], {stamps.captured: start, stamps.delimited: end}),
            versions(
                [is_new, trees.not_(has_next)], {stamps.captured: start, stamps.delimited: trees.literal(stamps.end)}
            ),
            late,
        )

    def _bounds(self, events: Frame) -> Frame:
        """For each key, its newest start or end, and how far that may have been pushed past its source's time."""
        engine = self._engine
        stamps = self.stamps
        key = self._key
        fields = (self.schema.find(name) for name in (*key, stamps.captured, stamps.delimited))
        stored = stored_for(self.contents, Schema(tuple(filter(None, fields))), events)
        is_open = trees.column(stamps.delimited) >= trees.literal(stamps.open_from)
        ended = _micros(stamps.delimited) + _long(self.gap // _MICROSECOND)
        newest = trees.call("max", trees.when(is_open, _micros(stamps.captured), ended.copy()))
        is_brief = (ended - _micros(stamps.captured)).eq(self._tick)
        slack = trees.call("count_if", is_brief) * self._tick
        query = trees.select(stored, *map(trees.column, key), trees.named(newest, _NEWEST), trees.named(slack, _SLACK))
        return engine.derive(query.group_by(*map(trees.column, key), copy=False), stored)

    def _fresh(self, events: Frame, *, drop_late: bool) -> tuple[Frame, Frame]:
        """Of the events that are not after what is stored, only the last can count. So a rerun changes nothing."""
        engine = self._engine
        key = self._key
        bounds = self._bounds(events)
        columns = [
            *(trees.column(n, "events") for n in events.schema.names),
            trees.column(_NEWEST),
            trees.column(_SLACK),
        ]
        query = trees.select(events, *columns, alias="events")
        joined = engine.derive(
            trees.join(query, "LEFT OUTER", bounds, "bounds", trees.same_key(key, "events", "bounds")), events, bounds
        )
        rows = engine.materialize(
            extended(engine, joined, {_NEXT: window(trees.call("lead", trees.column(TIME)), key, [TIME])})
        )
        is_passed = trees.same(trees.column(_NEXT) <= trees.column(_NEWEST), exp.true())
        is_late = (
            trees.same(trees.column(TIME) < trees.column(_NEWEST) - trees.column(_SLACK), exp.true())
            if drop_late
            else exp.false()
        )
        fresh = engine.select(rows, where=trees.not_(trees.any_of([is_passed, is_late.copy()])))
        return fresh, only(engine, rows, key, is_late)

    def _changes(self, steps: Frame) -> Frame:
        """The stored version of each key, and the events that differ from what was before them."""
        engine = self._engine
        key = self._key
        steps = extended(engine, steps, {_START: trees.when(trees.column(_STORED), trees.literal(0), trees.literal(1))})
        numbered = engine.materialize(
            extended(engine, steps, {_NUMBER: window(trees.call("row_number"), key, [_START, TIME])})
        )
        follows = trees.column(_NUMBER, "new").eq(trees.column(_NUMBER, "old") + 1)
        was_absent = trees.call("coalesce", trees.column(DELETED, "old"), exp.true())
        is_change = trees.when(
            trees.column(DELETED, "new"),
            trees.not_(was_absent.copy()),
            trees.any_of([was_absent, differ(self.compared, "old", "new")]),
        )
        query = trees.select(numbered, alias="new", where=is_change)
        on = trees.all_of([trees.same_key(key, "old", "new"), follows])
        return engine.derive(trees.join(query, "LEFT OUTER", numbered, "old", on), numbered)

    def _periods(self, changes: Frame) -> Frame:
        """Each starts at its own time, or a tick after the one before: a running maximum, with the ticks taken out."""
        engine = self._engine
        key = self._key
        earliest = trees.call("greatest", trees.column(TIME), trees.column(_NEWEST) + self._tick)
        values = {
            TIME: trees.when(trees.column(_STORED), trees.column(TIME), earliest),
            _NUMBER: window(trees.call("row_number"), key, [_NUMBER]),
        }
        numbered = extended(engine, changes, values)
        ticks = trees.column(_NUMBER) * self._tick
        start = exp.Add(
            this=window(trees.call("max", trees.column(TIME) - ticks.copy()), key, [_NUMBER]), expression=ticks
        )
        started = extended(engine, numbered, {_START: start})
        return extended(engine, started, {_NEXT: window(trees.call("lead", trees.column(_START)), key, [_NUMBER])})


def _micros(name: str) -> trees.Node:
    return trees.call("unix_micros", trees.column(name))


def _long(number: int) -> trees.Node:
    return trees.cast(trees.literal(number), BIGINT)
