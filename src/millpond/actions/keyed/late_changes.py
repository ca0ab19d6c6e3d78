"""Holds events against the whole stored past of their keys, so that a late one can be put in its place."""

from __future__ import annotations

from functools import cached_property

from sqlglot import exp

from millpond.actions.keyed.keys import differ, extended, only, stored_for, window
from millpond.actions.keyed.moved_starts import MovedStarts
from millpond.actions.keyed.timeline import (
    DELETED,
    DEPARTS,
    IS_BOUND,
    KIND,
    NEWEST,
    PASSED,
    PLACE,
    TIME,
    StepKind,
    Timeline,
    long,
)
from millpond.engines import Frame, trees
from millpond.stores.columns.evolution import conform

_RUN = "_mp_run"
"""When the last state began whose source time is known. Those of unknown time that follow it make up its run."""
_RUN_GOES_ON = "_mp_run_goes_on"
"""Whether the next state's source time is unknown."""
_IN_FORCE = "_mp_in_force"
"""When the stored state began that holds at an event's time, or the first one that may."""
SHARES_TIME = "_mp_shares_time"
"""Whether a stored state began at an event's very time, or may have."""
_END, _FOLLOWING, _LAST, _KNOWN, _IS_CLOSE, _IS_STORED, _IS_TIED, _IS_DOUBTFUL = (
    f"_mp_{name}" for name in ("end", "following", "last", "known", "is_close", "is_stored", "is_tied", "is_doubtful")
)


class KeyPasts:
    """The stored states of some keys, which are their versions and the gaps after them, and events for those keys."""

    def __init__(self, timeline: Timeline, bounded: Frame, remembered: Frame | None, moved: MovedStarts) -> None:
        """`bounded` has the events, and `remembered` earlier ones that gave no version. Both are materialized."""
        self._timeline = timeline
        self._engine = timeline.engine
        self._key = timeline.key
        self._bounded = bounded
        self._remembered = remembered
        self._moved = moved

    def late(self) -> Frame:
        """The events that are not known to follow the newest state of their key, and that the history does not have."""
        return self._engine.select(self._events, where=trees.not_(trees.any_of([_is_last(), _is_stored()])))

    def contradicting(self) -> Frame:
        """Those late events at whose very time the history has another change."""
        return self._engine.select(self.late(), where=trees.column(_IS_TIED))

    def doubtful(self) -> Frame:
        """The events that may have come before or after a state whose source time is unknown."""
        return self._engine.select(self._events, where=trees.column(_IS_DOUBTFUL))

    def changing(self) -> Frame:
        """The events that would change what the history has for their time, each with `SHARES_TIME`."""
        return self._engine.select(self._events, where=trees.all_of([trees.column(DEPARTS), _counts()]))

    def steps(self, *, with_late: bool) -> Frame:
        """All that is known of these keys, as the steps of a timeline."""
        timeline = self._timeline
        counts = _counts()
        delivered = {PLACE: trees.column(TIME), NEWEST: exp.null(), KIND: StepKind.DELIVERED.node()}
        steps = [
            timeline.as_steps(self._states, {KIND: StepKind.STORED.node()}),
            timeline.as_steps(self._events, delivered, counts if with_late else trees.all_of([counts, _is_last()])),
        ]
        if with_late and self._remembered:
            steps.append(self._confirmations(self._remembered))
        return self._engine.union(steps)

    @cached_property
    def _states(self) -> Frame:
        """Each with its start as `TIME`, its `PLACE` and its `_RUN`."""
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
        return engine.materialize(self._placed(extended(engine, states, {_IS_CLOSE: is_close})))

    def _placed(self, states: Frame) -> Frame:
        """Only a state that is close to the one before may have been moved. Its time is remembered, or bounded."""
        engine = self._engine
        key = self._key
        start = trees.column(TIME)
        place = trees.column(PLACE)
        states = self._moved.placed(engine, states, key)
        states = extended(engine, states, {PLACE: trees.when(trees.column(_IS_CLOSE), place.copy(), start.copy())})
        is_bound = trees.is_null(place.copy())
        runs = {
            IS_BOUND: is_bound,
            _RUN: window(trees.call("max", trees.when(trees.not_(is_bound.copy()), start.copy())), key, [TIME]),
            _KNOWN: window(trees.call("max", place.copy()), key, [TIME]),
        }
        latest: trees.Node = start.copy()
        if self._moved.horizon is not None:
            # After a time beyond the horizon, a state was not forgotten, but has been written by someone else.
            horizon = long(self._moved.horizon)
            latest = trees.call("least", latest, trees.when(trees.column(_KNOWN) <= horizon, horizon.copy()))
        bounds = {
            PLACE: window(trees.call("min", trees.call("coalesce", place, latest)), key, [TIME], descending=True),
            _RUN_GOES_ON: trees.is_true(window(trees.call("lead", trees.column(IS_BOUND)), key, [TIME])),
        }
        return extended(engine, extended(engine, states, runs), bounds)

    def _located(self, events: Frame) -> Frame:
        """Adds `_IN_FORCE` and its `_RUN`, which are null before the first state, and the start of any `_LAST` one."""
        engine = self._engine
        key = self._key
        starts = only(engine, self._states, [*key, TIME, PLACE, _RUN])
        starts = extended(engine, starts, {_IN_FORCE: trees.column(TIME), _IS_STORED: exp.true()})
        nothing = trees.when(exp.false(), trees.column(TIME))
        own = {PLACE: trees.column(TIME), _RUN: nothing, _IN_FORCE: nothing.copy(), _IS_STORED: exp.false()}
        rows = extended(engine, events, own)
        both = engine.union([rows, conform(engine, starts, rows.schema)])
        found = {
            _IN_FORCE: window(trees.call("max", trees.column(_IN_FORCE)), key, [PLACE]),
            _RUN: window(trees.call("max", trees.column(_RUN)), key, [PLACE]),
            _LAST: window(trees.call("max", trees.column(_IN_FORCE)), key, [PLACE], descending=True),
        }
        return engine.select(extended(engine, both, found), where=trees.not_(_is_stored()))

    @cached_property
    def _events(self) -> Frame:
        """Located and judged. `_IS_STORED` says that a state equals them which may be that of their time."""
        engine = self._engine
        states = self._states
        located = engine.materialize(self._located(self._bounded))
        time = trees.column(TIME, "event")
        start = trees.column(TIME, "state")
        in_force = trees.column(_IN_FORCE, "event")
        goes_on = trees.column(_RUN_GOES_ON, "state")
        same_run = trees.column(_RUN, "event").eq(trees.column(_RUN, "state"))
        same_place = time.eq(trees.column(PLACE, "state"))
        is_known = trees.not_(trees.column(IS_BOUND, "state"))
        repeats = {
            "tied": self._equal_to(located, same_place, is_known),
            "ahead": self._equal_to(located, same_run, start > in_force),
            "closing": self._equal_to(located, same_run, trees.not_(goes_on.copy())),
        }
        tied, ahead, closing = (trees.not_(trees.is_null(trees.column(TIME, name))) for name in repeats)
        is_equal = self._is_equal()
        is_tied = trees.is_true(trees.all_of([same_place, trees.any_of([is_known, time.eq(start)])]))
        is_stored = trees.any_of([is_equal, tied, ahead])
        # A repeat from amid a run is followed by the rest of it. Alone, it may as well be a return to an old value.
        is_settled = trees.any_of([trees.column(PASSED, "event"), tied, closing, trees.all_of([is_tied, is_equal])])
        is_repeat = trees.all_of([is_stored, is_settled])
        verdicts = {
            DEPARTS: trees.not_(is_equal),
            _IS_STORED: is_stored,
            _IS_TIED: is_tied,
            SHARES_TIME: trees.is_true(same_place.copy()),
            _IS_DOUBTFUL: trees.all_of([trees.is_true(goes_on), trees.not_(is_repeat)]),
        }
        columns = (
            *(trees.column(name, "event") for name in located.schema.names if name != _IS_STORED),
            *(trees.named(verdict.copy(), name) for name, verdict in verdicts.items()),
        )
        on = trees.all_of([trees.same_key(self._key, "event", "state"), start.eq(in_force)])
        query = trees.join(trees.select(located, *columns, alias="event"), "LEFT OUTER", states, "state", on)
        for name, rows in repeats.items():
            query = trees.join(query, "LEFT OUTER", rows, name, trees.same_key([*self._key, TIME], "event", name))
        return engine.materialize(engine.derive(query, located, states, *repeats.values()))

    def _is_equal(self) -> trees.Node:
        """Whether an `event` says the same as a `state`."""
        is_gap = trees.call("coalesce", trees.column(DELETED, "state"), exp.true())
        differs = trees.any_of([is_gap.copy(), differ(self._timeline.compared, "event", "state")])
        return trees.when(trees.column(DELETED, "event"), is_gap, trees.not_(differs))

    def _equal_to(self, events: Frame, *conditions: trees.Node) -> Frame:
        """The key and `TIME` of each `event` that equals a `state` for which the conditions hold."""
        same_key = trees.same_key(self._key, "event", "state")
        on = trees.all_of([same_key, *(condition.copy() for condition in conditions), self._is_equal()])
        query = trees.select(events, *(trees.column(name, "event") for name in (*self._key, TIME)), alias="event")
        return self._engine.derive(trees.join(query, "LEFT SEMI", self._states, "state", on), events, self._states)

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


def _is_stored() -> trees.Node:
    return trees.column(_IS_STORED)


def _counts() -> trees.Node:
    """Whether an event is a step of its own, and not just the repeat of a state that another has followed."""
    is_other_state = trees.all_of([_is_stored(), trees.column(DEPARTS)])
    returns = trees.all_of([_is_last(), trees.not_(trees.column(PASSED))])
    return trees.any_of([returns, trees.not_(is_other_state)])


def _is_last() -> trees.Node:
    """Whether an event is known to be as new as the newest state of its key."""
    return trees.any_of([trees.is_null(trees.column(_LAST)), trees.same(*map(trees.column, (_LAST, _IN_FORCE)))])
