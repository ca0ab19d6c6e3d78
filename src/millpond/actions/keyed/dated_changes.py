"""One load of dated changes into a history, in whatever order they come."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from millpond.actions.keyed.keys import only
from millpond.actions.keyed.late_changes import KeyPasts
from millpond.actions.keyed.memory import MOST_ENTRIES
from millpond.actions.keyed.moved_starts import MovedStarts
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
    notes: Mapping[str, Any],
    late_changes: LateChanges,
    origin: Origin | None,
    *,
    accepts_changes: bool,
) -> DatedLoad:
    """Only the keys that have an old event are held against their whole past. The others just go on."""
    engine = timeline.engine
    key = timeline.key
    unversioned = Unversioned.from_json(notes)
    moved = MovedStarts.from_json(notes)
    bounded = timeline.bounded(events)
    remembered = unversioned.after(engine, bounded, key)
    old_keys = [only(engine, bounded, key, trees.column(TIME) <= trees.column(NEWEST))]
    if remembered:
        old_keys.append(only(engine, remembered, key))
    old = engine.materialize(engine.union(old_keys))
    reaches_back = engine.count(old) > 0
    warnings = []
    if reaches_back:
        of_old_keys = engine.materialize(matched(engine, bounded, old, key))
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
        elif late_changes == "LeaveOut" and (count := engine.count(pasts.late())):
            shown = describe_keys(engine, pasts.late(), key)
            message = f"left out {counted(count)} older than the newest version of the key: {shown}"
            warnings.append(Diagnostic(message, origin, severity="warning"))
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
    return DatedLoad(versions, reaches_back, unversioned.to_json() | moved.to_json(), warnings)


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
