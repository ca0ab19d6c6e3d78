"""Holds events against the whole stored past of their keys, so that a late one can be put in its place."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from sqlglot import exp

from millpond.actions.keyed.keys import differ, extended, only, stored_for, window
from millpond.actions.keyed.timeline import DELETED, DEPARTS, KIND, NEWEST, PASSED, PLACE, TIME, StepKind, Timeline
from millpond.engines import Frame, trees
from millpond.stores.columns.evolution import conform

_RUN = "_mp_run"
"""When the first of several states began that follow each other a tick apart, and so may have been moved."""
_IN_FORCE = "_mp_in_force"
"""When the stored state began that holds at an event's time."""
_END, _FOLLOWING, _LAST_RUN, _IS_STORED = (f"_mp_{name}" for name in ("end", "following", "last_run", "is_stored"))


class KeyPasts:
    """The stored states of some keys, which are their versions and the gaps after them, and events for those keys."""

    def __init__(self, timeline: Timeline, bounded: Frame, remembered: Frame | None) -> None:
        """`bounded` has the events, and `remembered` earlier ones that gave no version. Both are materialized."""
        self._timeline = timeline
        self._engine = timeline.engine
        self._key = timeline.key
        self._bounded = bounded
        self._remembered = remembered

    def late(self) -> Frame:
        """The events that are older than the newest state of their key, and that the history does not have."""
        return self._engine.select(self._events, where=trees.not_(trees.any_of([_is_last_run(), _is_stored()])))

    def contradicting(self) -> Frame:
        """Those late events at whose very time the history has another change."""
        return self._engine.select(self.late(), where=trees.column(TIME).eq(trees.column(_IN_FORCE)))

    def steps(self, *, with_late: bool) -> Frame:
        """All that is known of these keys, as the steps of a timeline."""
        timeline = self._timeline
        is_repeat = trees.all_of([trees.column(PASSED), _is_stored()])
        goes_last = trees.all_of([_is_last_run(), trees.not_(is_repeat)])
        place = trees.when(
            goes_last.copy(), trees.call("greatest", trees.column(TIME), trees.column(NEWEST)), trees.column(TIME)
        )
        was_moved = trees.all_of([_is_stored(), trees.column(DEPARTS)])
        counts = trees.any_of([goes_last, trees.not_(was_moved)]) if with_late else goes_last
        delivered = {PLACE: place, NEWEST: exp.null(), KIND: StepKind.DELIVERED.node()}
        steps = [
            timeline.as_steps(self._states, {PLACE: trees.column(TIME), KIND: StepKind.STORED.node()}),
            timeline.as_steps(self._events, delivered, counts),
        ]
        if with_late and self._remembered:
            steps.append(self._confirmations(self._remembered))
        return self._engine.union(steps)

    @cached_property
    def _states(self) -> Frame:
        """Each with its start as `TIME`, and its `_RUN`."""
        engine = self._engine
        key = self._key
        timeline = self._timeline
        stored = stored_for(timeline.contents, timeline.schema, self._bounded)
        versions = extended(engine, stored, {TIME: timeline.start(), _END: timeline.end(), DELETED: exp.false()})
        following = window(trees.call("lead", trees.column(TIME)), key, [TIME])
        versions = engine.materialize(extended(engine, versions, {_FOLLOWING: following}))
        end = trees.column(_END)
        has_gap = end.copy() < trees.call("coalesce", trees.column(_FOLLOWING), end.copy() + 1)
        states = engine.union([versions, extended(engine, versions, {TIME: end, DELETED: exp.true()}, has_gap)])
        before = window(trees.call("lag", trees.column(TIME)), key, [TIME])
        is_close = trees.is_true(exp.Sub(this=trees.column(TIME), expression=before) <= timeline.tick)
        firsts = extended(engine, states, {_RUN: trees.when(trees.not_(is_close), trees.column(TIME))})
        return engine.materialize(extended(engine, firsts, {_RUN: _running_max(_RUN, key)}))

    def _located(self, events: Frame) -> Frame:
        """Adds `_IN_FORCE` and its `_RUN`, which are null before the first state, and any `_LAST_RUN` after that."""
        engine = self._engine
        key = self._key
        starts = only(engine, self._states, [*key, TIME, _RUN])
        starts = extended(engine, starts, {_IN_FORCE: trees.column(TIME), _IS_STORED: exp.true()})
        nothing = trees.when(exp.false(), trees.column(TIME))
        rows = extended(engine, events, {_RUN: nothing, _IN_FORCE: nothing.copy(), _IS_STORED: exp.false()})
        both = engine.union([rows, conform(engine, starts, rows.schema)])
        found = {
            _IN_FORCE: _running_max(_IN_FORCE, key),
            _RUN: _running_max(_RUN, key),
            _LAST_RUN: window(trees.call("max", trees.column(_RUN)), key, [TIME], descending=True),
        }
        return engine.select(extended(engine, both, found), where=trees.not_(_is_stored()))

    @cached_property
    def _events(self) -> Frame:
        """Located, with `DEPARTS`, and with `_IS_STORED` if the state of their time or a moved one equals them."""
        engine = self._engine
        states = self._states
        located = engine.materialize(self._located(self._bounded))
        is_deletion = trees.column(DELETED, "event")
        is_gap = trees.call("coalesce", trees.column(DELETED, "state"), exp.true())
        differs = trees.any_of([is_gap.copy(), differ(self._timeline.compared, "event", "state")])
        is_equal = trees.when(is_deletion, is_gap, trees.not_(differs))
        same_key = trees.same_key(self._key, "event", "state")
        start = trees.column(TIME, "state")
        in_force = trees.column(_IN_FORCE, "event")

        same_run = trees.column(_RUN, "event").eq(trees.column(_RUN, "state"))
        on = trees.all_of([same_key.copy(), same_run, start.copy() > in_force.copy(), is_equal.copy()])
        query = trees.select(located, *(trees.column(name, "event") for name in (*self._key, TIME)), alias="event")
        moved = engine.derive(trees.join(query, "LEFT SEMI", states, "state", on), located, states)

        was_moved = trees.not_(trees.is_null(trees.column(TIME, "moved")))
        columns = (
            *(trees.column(name, "event") for name in located.schema.names if name != _IS_STORED),
            trees.named(trees.not_(is_equal.copy()), DEPARTS),
            trees.named(trees.any_of([is_equal, was_moved]), _IS_STORED),
        )
        query = trees.select(located, *columns, alias="event")
        query = trees.join(query, "LEFT OUTER", states, "state", trees.all_of([same_key, start.eq(in_force)]))
        query = trees.join(query, "LEFT OUTER", moved, "moved", trees.same_key([*self._key, TIME], "event", "moved"))
        return engine.materialize(engine.derive(query, located, states, moved))

    def _confirmations(self, remembered: Frame) -> Frame:
        """Each remembered event as a step that repeats the stored state of its time."""
        states = self._states
        located = self._located(remembered)
        stamps = self._timeline.stamps
        values = [name for name in self._timeline.schema.names if name not in (stamps.captured, stamps.delimited)]
        is_key = {name.lower() for name in self._key}
        columns = (trees.column(name, "event" if name.lower() in is_key else "state") for name in values)
        # The two disagree only if the stored rows have been deleted since.
        is_gap = trees.call("coalesce", trees.column(DELETED, "state"), exp.true())
        agrees = trees.column(DELETED, "event").eq(is_gap)
        own = trees.column(TIME, "event"), trees.column(DELETED, "event")
        query = trees.select(located, *columns, *own, alias="event", where=agrees)
        is_in_force = trees.column(TIME, "state").eq(trees.column(_IN_FORCE, "event"))
        on = trees.all_of([trees.same_key(self._key, "event", "state"), is_in_force])
        rows = self._engine.derive(trees.join(query, "LEFT OUTER", states, "state", on), located, states)
        return self._timeline.as_steps(rows, {PLACE: trees.column(TIME), KIND: StepKind.REMEMBERED.node()})


def _running_max(name: str, key: Sequence[str]) -> trees.Node:
    return window(trees.call("max", trees.column(name)), key, [TIME])


def _is_stored() -> trees.Node:
    return trees.column(_IS_STORED)


def _is_last_run() -> trees.Node:
    """Whether an event may be as new as the newest state of its key, whose start may have been moved."""
    return trees.any_of([trees.is_null(trees.column(_LAST_RUN)), trees.same(*map(trees.column, (_LAST_RUN, _RUN)))])
