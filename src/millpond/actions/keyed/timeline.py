"""Turns rows that carry their own time into versions, just as loading them one by one would."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from enum import IntEnum
from typing import NamedTuple

from sqlglot import exp

from millpond.actions.keyed.keys import differ, extended, only, stored_for, window
from millpond.actions.keyed.stamps import Stamps
from millpond.engines import Engine, Frame, trees
from millpond.sql.types import BIGINT, BOOLEAN, INT, Field, Schema
from millpond.stores.columns.evolution import conform
from millpond.stores.store import Contents

TIME = "_mp_time"
DELETED = "_mp_deleted"
"""Columns of an event, beside its values: microseconds, and whether it ends its key."""
NEWEST = "_mp_newest"
"""The last time at which the history has a start or an end for the key."""
PASSED = "_mp_passed"
"""Whether a later event of the key is not after that time either."""
PLACE = "_mp_place"
"""The time at which a step stands in the order of its key: the source's, as far as that is known."""
IS_BOUND = "_mp_is_bound"
"""Whether that is only the latest time that a stored step can have had."""
START = "_mp_start"
"""When a step takes effect, which is at least a tick after the one before."""
KIND = "_mp_kind"
DEPARTS = "_mp_departs"
"""Whether a step differs from what the history has for its time."""
_NUMBER, _PREVIOUS, _NEXT, _CHANGES, _IS_LATER = (
    f"_mp_{name}" for name in ("number", "previous", "next", "changes", "is_later")
)
_STEP_FIELDS = (
    *(Field(name, BIGINT) for name in (TIME, NEWEST, PLACE)),
    *(Field(name, BOOLEAN) for name in (DELETED, DEPARTS, IS_BOUND)),
    Field(KIND, INT),
)
_MICROSECOND = timedelta(microseconds=1)


class StepKind(IntEnum):
    """Where a step in the life of a key comes from. Steps of one time are taken in this order."""

    STORED = 0
    REMEMBERED = 1
    DELIVERED = 2

    def node(self) -> trees.Node:
        return trees.literal(int(self))

    def holds(self, table: str | None = None) -> trees.Node:
        return trees.column(KIND, table).eq(self.node())


class VersionChanges(NamedTuple):
    """The versions that a load closes and adds."""

    closed: Frame
    """Stored versions that end, with their end."""
    superseded: Frame
    """New versions that have ended already."""
    opened: Frame
    replaced: Frame
    """The key and the start of each stored version that these take the place of."""
    changes: Frame
    """The delivered steps that have changed something."""
    unversioned: Frame
    """The steps that have changed nothing, and so leave no trace in the table."""
    moved: Frame
    """The steps of a known time that start just a tick after the one before, and so may have been moved."""


@dataclass(frozen=True)
class Timeline:
    """Orders the events of each key by their times, and gives each change its period of validity."""

    contents: Contents
    schema: Schema
    compared: Schema
    stamps: Stamps
    gap: timedelta

    @property
    def engine(self) -> Engine:
        return self.contents.lake.engine

    @property
    def key(self) -> Sequence[str]:
        return self.contents.store.primary_key

    @property
    def tick(self) -> trees.Node:
        """The least time between two versions."""
        return long(max(self.gap // _MICROSECOND, 1))

    def start(self) -> trees.Node:
        """When a stored version starts."""
        return trees.call("unix_micros", trees.column(self.stamps.captured))

    def end(self) -> trees.Node:
        """The first time at which a stored version no longer holds. Null for a current one."""
        delimited = trees.column(self.stamps.delimited)
        ended = trees.call("unix_micros", delimited.copy()) + long(self.gap // _MICROSECOND)
        return trees.when(delimited < trees.literal(self.stamps.open_from), ended)

    def as_steps(self, rows: Frame, values: dict[str, trees.Node], where: trees.Node | None = None) -> Frame:
        """Rows with these values added, in the columns that all steps have. One that they lack is null."""
        schema = Schema((*self.schema, *_STEP_FIELDS))
        given = extended(self.engine, rows, values, where)
        return conform(self.engine, only(self.engine, given, filter(given.schema.find, schema.names)), schema)

    def bounded(self, events: Frame) -> Frame:
        """Adds `NEWEST` and `PASSED` to materialized events, of which there is one for each key and time."""
        engine = self.engine
        key = self.key
        fields = (self.schema.find(name) for name in (*key, self.stamps.captured, self.stamps.delimited))
        stored = stored_for(self.contents, Schema(tuple(filter(None, fields))), events)
        newest = trees.call("max", trees.call("coalesce", self.end(), self.start()))
        query = trees.select(stored, *map(trees.column, key), trees.named(newest, NEWEST))
        bounds = engine.derive(query.group_by(*map(trees.column, key), copy=False), stored)
        columns = (trees.column(name, "events") for name in events.schema.names)
        query = trees.select(events, *columns, trees.column(NEWEST), alias="events")
        on = trees.same_key(key, "events", "bounds")
        joined = engine.derive(trees.join(query, "LEFT OUTER", bounds, "bounds", on), events, bounds)
        following = window(trees.call("lead", trees.column(TIME)), key, [TIME])
        is_passed = trees.is_true(exp.LTE(this=following, expression=trees.column(NEWEST)))
        return engine.materialize(extended(engine, joined, {PASSED: is_passed}))

    def appended(self, bounded: Frame) -> Frame:
        """The steps that put events after the current versions.

        Of the events that are not after what is stored, only the last can count. So a rerun changes nothing.
        """
        current = stored_for(self.contents, self.schema, bounded, self.stamps.current)
        stored = {PLACE: self.start(), DELETED: exp.false(), KIND: StepKind.STORED.node()}
        place = trees.call("greatest", trees.column(TIME), trees.column(NEWEST))
        delivered = {PLACE: place, KIND: StepKind.DELIVERED.node()}
        return self.engine.union(
            [self.as_steps(current, stored), self.as_steps(bounded, delivered, trees.not_(trees.column(PASSED)))]
        )

    def versions(self, steps: Frame) -> VersionChanges:
        engine = self.engine
        stamps = self.stamps
        judged = engine.materialize(self._judged(steps))
        periods = engine.materialize(self._periods(engine.select(judged, where=trees.column(_CHANGES))))
        is_in_place = trees.all_of(
            [
                StepKind.STORED.holds(),
                self.start().eq(trees.column(START)),
                trees.same(self.end(), trees.column(_NEXT)),
            ]
        )
        written = engine.select(periods, where=trees.not_(trees.any_of([trees.column(DELETED), is_in_place])))
        is_current = trees.is_null(trees.column(_NEXT))
        end = trees.call("timestamp_micros", trees.column(_NEXT) - long(self.gap // _MICROSECOND))
        period = {
            stamps.captured: trees.call("timestamp_micros", trees.column(START)),
            stamps.delimited: trees.when(is_current.copy(), trees.literal(stamps.end), end),
        }
        dated = extended(engine, written, period)

        def versions(*conditions: trees.Node) -> Frame:
            return conform(engine, only(engine, dated, self.schema.names, trees.all_of(conditions)), self.schema)

        idle = engine.select(judged, where=trees.not_(trees.column(_CHANGES)))
        is_version = trees.all_of([StepKind.STORED.holds(), trees.not_(trees.column(DELETED))])
        replaced = [only(engine, rows, [*self.key, stamps.captured], is_version.copy()) for rows in (written, idle)]
        is_close = trees.column(START) <= trees.column(_PREVIOUS) + self.tick
        is_known = trees.not_(trees.is_true(trees.column(IS_BOUND)))
        return VersionChanges(
            closed=versions(StepKind.STORED.holds(), trees.not_(is_current.copy())),
            superseded=versions(trees.not_(StepKind.STORED.holds()), trees.not_(is_current.copy())),
            opened=versions(is_current),
            replaced=engine.union(replaced),
            changes=engine.select(periods, where=StepKind.DELIVERED.holds()),
            unversioned=engine.select(idle, where=trees.column(_IS_LATER)),
            moved=engine.select(periods, where=trees.all_of([is_close, is_known])),
        )

    def _judged(self, steps: Frame) -> Frame:
        """Says of each step whether it changes what was before it, and whether it has a later time."""
        engine = self.engine
        key = self.key
        numbered = engine.materialize(
            extended(engine, steps, {_NUMBER: window(trees.call("row_number"), key, [PLACE, KIND, TIME])})
        )
        was_absent = trees.call("coalesce", trees.column(DELETED, "old"), exp.true())
        # A stored version may equal the one before it, as when other columns were compared then.
        stands = trees.all_of([StepKind.STORED.holds("new"), trees.not_(trees.is_true(trees.column(DEPARTS, "old")))])
        is_change = trees.when(
            trees.column(DELETED, "new"),
            trees.not_(was_absent.copy()),
            trees.any_of([was_absent, stands, differ(self.compared, "old", "new")]),
        )
        is_later = trees.not_(trees.same(trees.column(PLACE, "new"), trees.column(PLACE, "old")))
        columns = (trees.column(name, "new") for name in numbered.schema.names)
        verdicts = trees.named(is_change, _CHANGES), trees.named(is_later, _IS_LATER)
        query = trees.select(numbered, *columns, *verdicts, alias="new")
        follows = trees.column(_NUMBER, "new").eq(trees.column(_NUMBER, "old") + 1)
        on = trees.all_of([trees.same_key(key, "old", "new"), follows])
        return engine.derive(trees.join(query, "LEFT OUTER", numbered, "old", on), numbered)

    def _periods(self, changes: Frame) -> Frame:
        """Each starts at its own time, or a tick after the one before: a running maximum, with the ticks taken out."""
        engine = self.engine
        key = self.key
        values = {
            START: trees.call("greatest", trees.column(PLACE), trees.column(NEWEST) + self.tick),
            _NUMBER: window(trees.call("row_number"), key, [_NUMBER]),
        }
        numbered = extended(engine, changes, values)
        ticks = trees.column(_NUMBER) * self.tick
        start = exp.Add(
            this=window(trees.call("max", trees.column(START) - ticks.copy()), key, [_NUMBER]), expression=ticks
        )
        started = extended(engine, numbered, {START: start})
        before, after = (window(trees.call(name, trees.column(START)), key, [_NUMBER]) for name in ("lag", "lead"))
        previous = trees.call("coalesce", before, trees.column(NEWEST))
        return extended(engine, started, {_PREVIOUS: previous, _NEXT: after})


def long(number: int) -> trees.Node:
    return trees.cast(trees.literal(number), BIGINT)
