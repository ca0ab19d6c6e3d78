"""One load of dated changes into a history, in whatever order they come."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from millpond.actions.keyed.keys import only
from millpond.actions.keyed.late_changes import SHARES_TIME, KeyPasts
from millpond.actions.keyed.memory import MOST_ENTRIES
from millpond.actions.keyed.moved_starts import MovedStarts
from millpond.actions.keyed.orders import Orders
from millpond.actions.keyed.timeline import NEWEST, PLACE, TIME, Timeline, VersionChanges, long
from millpond.actions.keyed.unversioned import Unversioned
from millpond.diagnostics import DataError, Diagnostic, Origin
from millpond.diagnostics.wording import counted
from millpond.engines import Frame, trees
from millpond.quality.showing import describe_keys
from millpond.stores.rows.difference import matched, unmatched

LateChanges = Literal["Verify", "Place", "LeaveOut"]


class DatedLoad(NamedTuple):
    """What dated changes do to a history."""

    versions: VersionChanges
    reaches_back: bool
    """Whether closed versions may be among the replaced ones."""
    notes: dict[str, Any]
    """What the history remembers for its next load."""
    warnings: Sequence[Diagnostic]


def load_changes(
    timeline: Timeline,
    events: Frame,
    order: Sequence[str],
    notes: Mapping[str, Any],
    late_changes: LateChanges,
    origin: Origin | None,
    *,
    accepts_changes: bool,
) -> DatedLoad:
    """Only the keys that have an old event are held against their whole past. The others just go on.

    `order` names the columns of the events that tell which of two with one key and time is the later.
    """
    engine = timeline.engine
    key = timeline.key
    unversioned = Unversioned.from_json(notes)
    moved = MovedStarts.from_json(notes)
    orders = Orders.from_json(notes, order)
    events = orders.without_earlier(engine, events, key)
    cannot_tell = orders.cannot_tell(events)
    bounded = timeline.bounded(events)
    remembered = unversioned.after(engine, bounded, key)
    old = _old_keys(timeline, bounded, remembered, cannot_tell)
    reaches_back = engine.count(old) > 0
    warnings = []
    if reaches_back:
        of_old_keys = engine.materialize(matched(engine, bounded, old, key))
        pasts = KeyPasts(timeline, of_old_keys, remembered, moved)
        if late_changes != "Place" and (ties := _open_ties(timeline, pasts, cannot_tell, unversioned)):
            if late_changes == "Verify":
                _refuse_ties(timeline, ties, origin)
            warnings += _left_out(timeline, ties, "that may be older than a change of the same key and time", origin)
            of_old_keys = engine.materialize(unmatched(engine, of_old_keys, ties, [*key, TIME]))
            pasts = KeyPasts(timeline, of_old_keys, remembered, moved)
        if late_changes == "Verify" and accepts_changes and moved.horizon is None:
            # The user vouches that the stored changes of unknown time came before these.
            [(earliest,)] = engine.rows(engine.select(pasts.doubtful(), trees.call("min", trees.column(TIME))))
            if earliest is not None:
                moved = replace(moved, horizon=earliest)
                pasts = KeyPasts(timeline, of_old_keys, remembered, moved)
        if late_changes == "Verify":
            _refuse_doubts(timeline, pasts, origin, has_forgotten=moved.horizon is not None)
            _refuse_contradictions(timeline, pasts, origin)
        elif late_changes == "LeaveOut":
            warnings += _left_out(timeline, pasts.late(), "older than the newest version of the key", origin)
        in_order = timeline.appended(engine.materialize(unmatched(engine, bounded, old, key)))
        steps = engine.union([in_order, pasts.steps(with_late=late_changes != "LeaveOut")])
        moved = moved.without(engine, old, key)
    else:
        steps = timeline.appended(bounded)
    versions = timeline.versions(steps)
    if late_changes == "Verify" and unversioned.horizon is not None:
        _refuse_before(timeline, versions.changes, unversioned.horizon, origin)
    unversioned = unversioned.adding(engine, versions.unversioned, key)
    moved = moved.adding(engine, versions.moved, key)
    orders = orders.adding(engine, events, key)
    return DatedLoad(versions, reaches_back, unversioned.to_json() | moved.to_json() | orders.to_json(), warnings)


def _old_keys(timeline: Timeline, bounded: Frame, remembered: Frame | None, cannot_tell: trees.Node | None) -> Frame:
    """The keys that have an event which is not known to follow all that was loaded for them."""
    engine = timeline.engine
    is_old: trees.Node = trees.column(TIME) <= trees.column(NEWEST)
    if cannot_tell is not None:
        is_old = trees.any_of([is_old, cannot_tell.copy()])
    keys = [only(engine, bounded, timeline.key, is_old)]
    if remembered:
        keys.append(only(engine, remembered, timeline.key))
    return engine.materialize(engine.union(keys))


def _open_ties(
    timeline: Timeline, pasts: KeyPasts, cannot_tell: trees.Node | None, unversioned: Unversioned
) -> Frame | None:
    """The key and `TIME` of any events that would overrule one of their very time, whose order is forgotten."""
    if cannot_tell is None:
        return None
    engine = timeline.engine
    changing = engine.select(pasts.changing(), where=cannot_tell.copy())
    if not engine.count(changing):
        return None
    with_stored = only(engine, changing, [*timeline.key, TIME], trees.column(SHARES_TIME))
    either = engine.union([with_stored, unversioned.may_have(engine, changing, timeline.key)])
    ties = engine.materialize(engine.derive(trees.select(either).distinct(copy=False), either))
    return ties if engine.count(ties) else None


def _left_out(timeline: Timeline, events: Frame, why: str, origin: Origin | None) -> list[Diagnostic]:
    if not (count := timeline.engine.count(events)):
        return []
    keys = describe_keys(timeline.engine, events, timeline.key)
    return [Diagnostic(f"left out {counted(count)} {why}: {keys}", origin, severity="warning")]


def _refuse_ties(timeline: Timeline, ties: Frame, origin: Origin | None) -> None:
    keys = describe_keys(timeline.engine, ties, timeline.key)
    message = (
        "cannot tell whether these changes came before or after a loaded one of the same key and time, as only the"
        f" order of the newest {MOST_ENTRIES:,} changes is remembered: {keys}"
    )
    hint = "to take them as the later ones, set lateChanges = Place; to drop them, set lateChanges = LeaveOut"
    raise DataError(message, origin, hint)


def _refuse_doubts(timeline: Timeline, pasts: KeyPasts, origin: Origin | None, *, has_forgotten: bool) -> None:
    if keys := describe_keys(timeline.engine, pasts.doubtful(), timeline.key):
        message = (
            "cannot tell the order of these changes among stored versions that start just one timeAxisUnit apart, as "
            f"those may have been moved, and their own times are not remembered: {keys}"
        )
        hint = "to order them by the stored starts, set lateChanges = Place"
        if not has_forgotten:
            hint += "; if they came after all stored changes, run once with --accept-changes"
        raise DataError(message, origin, hint)


def _refuse_contradictions(timeline: Timeline, pasts: KeyPasts, origin: Origin | None) -> None:
    if keys := describe_keys(timeline.engine, pasts.contradicting(), timeline.key):
        message = (
            f"'{timeline.contents.store.id}' has an old change of the same key and time, with other values: {keys}"
        )
        hint = (
            "if these rows are corrections, set lateChanges = Place; if they are old rows that an edit has altered,"
            " keep the stored ones with lateChanges = LeaveOut"
        )
        raise DataError(message, origin, hint)


def _refuse_before(timeline: Timeline, changes: Frame, horizon: int, origin: Origin | None) -> None:
    engine = timeline.engine
    if keys := describe_keys(engine, engine.select(changes, where=trees.column(PLACE) < long(horizon)), timeline.key):
        message = (
            f"cannot tell how long these late changes held, as over {MOST_ENTRIES:,} later rows that changed nothing"
            f" have been loaded, and are not stored: {keys}"
        )
        hint = "to let each hold until the next stored change of its key, set lateChanges = Place"
        raise DataError(message, origin, hint)
