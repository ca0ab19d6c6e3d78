"""One load into a history: of a snapshot, an increment or a change feed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, timedelta
from functools import cached_property

from sqlglot import exp

from millpond.actions.base import Step
from millpond.actions.keyed.base import ORDER_HINT, KeyedAction
from millpond.actions.keyed.comparison import Comparison, KeyRangeRows, compare
from millpond.actions.keyed.dated_changes import LateChanges, load_changes
from millpond.actions.keyed.events import ORDINALS, Events
from millpond.actions.keyed.keys import RANK_HINT, extended, one_per_key, only, stored_for, stored_rows, window, without
from millpond.actions.keyed.quarantined_keys import QuarantinedKeys, quarantined_keys
from millpond.actions.keyed.stamps import Stamps
from millpond.actions.keyed.timeline import DELETED, TIME, Timeline, VersionChanges
from millpond.actions.rows.saving import WriteResult
from millpond.diagnostics import DataError, RunError, SharedKeyError
from millpond.engines import Frame, trees
from millpond.quality.showing import describe_keys
from millpond.quality.terms import repeated_keys
from millpond.sql.types import Schema
from millpond.stores.change import Change, Keys
from millpond.stores.columns.evolution import conform
from millpond.stores.rows.difference import matched, unmatched
from millpond.stores.rows.slices import sliced
from millpond.stores.selection import EVERYTHING, Range
from millpond.stores.store import Contents

_STAYS = "_mp_stays"
_MANY_KEYS = 1000
"""From so many keys on, the loss of most of them is taken for a cut export."""


@dataclass(frozen=True)
class HistoryRules:
    """What the settings of a HistorizeAction mean for the rows of one load."""

    stamps: Stamps
    gap: timedelta
    """The time between a version's end and the next one's start."""
    time_axis_unit: str
    """That gap as the user wrote it, for messages."""
    events: Events | None
    """Set if the rows are a change feed."""
    time_column: str | None
    """Set if each row says when its version starts."""
    is_snapshot: bool
    closable: trees.Node | None
    """The condition for stored rows that are closed if their key is missing. None means all of them."""
    schema: Schema
    """The table's columns after the load."""
    values: Schema
    """Those that hold the user's data."""
    compared: Schema
    """Those in which a change starts a new version."""
    allow_empty_snapshot: bool
    allow_shrinking_snapshot: bool
    check_input_unique: bool
    late_changes: LateChanges


class HistoryLoad:
    """Compares transformed rows with a history, and stages the versions that they close and open.

    `frame` has the transformed rows, and is materialized. `incoming` has the same rows in the stored columns.
    """

    def __init__(
        self,
        action: KeyedAction,
        rules: HistoryRules,
        step: Step,
        contents: Contents,
        frame: Frame,
        incoming: Frame,
        quarantined: Mapping[str, Frame],
    ) -> None:
        self._action = action
        self._rules = rules
        self._step = step
        self._engine = step.engine
        self._contents = contents
        self._key = contents.store.primary_key
        self._frame = frame
        self._incoming = incoming
        self._quarantined = quarantined

    @cached_property
    def _read_count(self) -> int:
        return self._engine.count(self._frame)

    @property
    def _key_schema(self) -> Schema:
        return Schema(tuple(filter(None, map(self._rules.schema.find, self._key))))

    @cached_property
    def _quarantined_keys(self) -> QuarantinedKeys:
        return quarantined_keys(self._step, self._action, self._quarantined, self._key_schema)

    def stage(self) -> WriteResult:
        """Stages the load. Versions start at the reference time, unless the rows carry their own times."""
        self._refuse_bad_rows()
        if self._rules.time_column:
            return self._stage_with_source_times()
        engine = self._engine
        rows = conform(self._engine, self._frame, self._rules.values)
        if self._rules.events:
            keys = self._last_events([])
            rows = only(engine, keys, self._rules.values.names, trees.not_(trees.column(DELETED)))
        else:
            keys = rows
        if not self._contents.exists:
            opened = self._opened(rows if self._rules.events else self._one_per_key(rows))
            staged = self._contents.stage(Change(opened))
            inserted = engine.count(opened) if staged.added is None else staged.added
            return WriteResult(staged, {"read": self._read_count, "inserted": inserted, "closed": 0}, self._incoming)
        self._refuse_the_past()
        changes = self._compare(rows, keys)
        if not changes.keys_are_unique:
            changes = self._compare(self._one_per_key(rows), keys)
        if not changes.keys_are_unique:
            self._refuse_several_current()
        old = self._versions_to_close(changes, changes.new)
        self._refuse_cut_snapshot(changes, old, changes.new)
        ended = trees.literal(self._step.context.reference_time - self._rules.gap)
        closed = extended(engine, old, {self._rules.stamps.delimited: ended})
        if self._rules.gap > timedelta(milliseconds=1):
            is_backward = trees.column(self._rules.stamps.captured) > trees.column(self._rules.stamps.delimited)
            what = f"less than the timeAxisUnit {self._rules.time_axis_unit} has passed since the last version of"
            self._action.refuse_rows(self._step, closed, is_backward, what, "give a later --reference-time")
        count = engine.count(closed) if self._quarantined else changes.gone + changes.changed
        return self._stage_versions(closed, self._opened(changes.new), None, changes.added + changes.changed, count)

    def _stage_versions(
        self,
        closed: Frame,
        opened: Frame,
        superseded: Frame | None,
        inserted: int,
        ended: int,
        keys: Keys | None = None,
    ) -> WriteResult:
        """Stages one change that closes versions and adds new ones, of which `superseded` have ended.

        `keys` are the stored rows that go, unless those are just the current versions of the closed ones.
        """
        engine = self._engine
        if self._rules.is_snapshot and not self._read_count and ended and not self._rules.allow_empty_snapshot:
            message = (
                f"the input has no rows, which would close all {ended:,} current versions of '{self._action.output_id}'"
            )
            raise DataError(message, self._action.origin, "if that is right, set allowEmptySnapshot = true")
        keys = keys or Keys(only(engine, closed, self._key), self._rules.stamps.current)
        retired = engine.union([closed, superseded]) if superseded else closed
        staged = self._action.stage_change(
            self._contents, Change(opened, keys if self._contents.exists else "nothing", retired)
        )
        new = engine.union([opened, superseded]) if superseded else opened
        return WriteResult(
            staged, {"read": self._read_count, "inserted": inserted, "closed": ended}, self._incoming, new
        )

    def _opened(self, rows: Frame) -> Frame:
        """Turns rows into current versions that start at the reference time."""
        stamps = self._rules.stamps
        own = {
            stamps.captured: trees.literal(self._step.context.reference_time),
            stamps.delimited: trees.literal(stamps.end),
        }
        return conform(self._engine, extended(self._engine, rows, own), self._rules.schema)

    def _one_per_key(self, rows: Frame) -> Frame:
        return one_per_key(self._engine, rows, self._key, self._action.origin, hint=ORDER_HINT)

    def _compare(self, rows: Frame, keys: Frame) -> Comparison:
        """Finds the rows that differ from the current versions.

        A whole table that is stored in the order of its key is joined range by range, in memory that stays flat.
        """
        engine = self._engine
        contents = self._contents
        schema = self._rules.schema
        current = self._rules.stamps.current
        closable = self._rules.closable
        if closable is None:
            ranges = contents.slices(self._key[0], current)
            stored = (stored_rows(contents, schema, current.narrowed(range_)) for range_ in ranges)
            parts = list(map(KeyRangeRows, stored, sliced(contents.lake, rows, ranges)))
            return compare(
                engine,
                parts,
                KeyRangeRows(stored_rows(contents, schema, current), rows),
                self._key,
                self._rules.compared,
            )
        # A key that comes is matched wherever it is, so that it never has two current versions.
        old = [engine.select(stored_for(contents, schema, keys, current), where=trees.not_(closable.copy()))]
        if self._rules.is_snapshot:
            old.append(engine.select(stored_rows(contents, schema, current), where=closable.copy()))
        whole = KeyRangeRows(engine.materialize(engine.union(old)), rows)
        return compare(engine, [whole], whole, self._key, self._rules.compared)

    def _versions_to_close(self, changes: Comparison, present: Frame) -> Frame:
        """The versions that changed or are gone. A key whose row went to a quarantine does not count as gone."""
        if not (self._quarantined and self._rules.is_snapshot and changes.gone):
            return changes.old
        engine = self._engine
        quarantined = self._quarantined_keys
        if not quarantined.are_complete:
            keys = describe_keys(engine, unmatched(engine, changes.old, present, self._key), self._key)
            message = f"cannot tell whether these keys have gone, or are those of rows in quarantine: {keys}"
            hint = (
                f"move the constraint from '{self._action.input_id}' to '{self._action.output_id}',"
                " where the rows have their key"
            )
            raise DataError(message, self._action.origin, hint)
        if not quarantined.frames:
            return changes.old
        spared = unmatched(engine, engine.union(quarantined.frames), present, self._key)
        return engine.cache(unmatched(engine, changes.old, spared, self._key))

    def _last_events(self, within: list[str]) -> Frame:
        """The values of the last row of each key, or of each key and time, and whether it is a deletion."""
        engine = self._engine
        events = self._rules.events
        frame = self._frame
        key = self._key
        order = events.order(frame.schema) if events else []
        own = {DELETED: events.is_deletion() if events else exp.false()}
        if self._rules.time_column:
            own[TIME] = trees.call("unix_micros", self._action.source_time(frame, self._rules.time_column))
        rows = extended(engine, frame, own, trees.not_(events.is_old_image()) if events else None)
        ordinals = [name for name in order if name in ORDINALS]
        if self._rules.time_column and ordinals:  # They overrule a clock that jumps.
            rows = extended(engine, rows, {TIME: window(trees.call("max", trees.column(TIME)), key, [*ordinals, TIME])})
        rows = conform(
            engine, rows, Schema((*self._rules.values, *filter(None, map(rows.schema.find, [*own, *order]))))
        )
        # What a deletion carries is of no account. A commit that removes and adds a key has left it there.
        blanked = {
            name: trees.when(trees.not_(trees.column(DELETED)), trees.column(name))
            for name in without(self._rules.values, key).names
        }
        hint = RANK_HINT
        if events:
            rows = extended(engine, rows, {**blanked, _STAYS: trees.not_(trees.column(DELETED))})
            means = "" if self._rules.time_column else "sourceTimestampColumn or "
            hint = f"give the changes an order, with {means}a column _change_ordinal, such as their position in the log"
            if order and events.deleted_value is None:
                order.append(_STAYS)
        return one_per_key(engine, engine.materialize(rows), [*key, *within], self._action.origin, order, hint)

    def _stage_with_source_times(self) -> WriteResult:
        """Stages rows that carry their own times, so that one load may add several versions of a key."""
        engine = self._engine
        key = self._key
        order = self._rules.events.order(self._frame.schema) if self._rules.events else []
        order = [name for name in order if name != self._rules.time_column]
        events = only(engine, self._last_events([TIME]), [*self._rules.values.names, DELETED, TIME, *order])
        if self._rules.is_snapshot and self._contents.exists:
            changes = self._compare(only(engine, events, self._rules.values.names), events)
            old = self._versions_to_close(changes, events)
            self._refuse_cut_snapshot(changes, old, events)
            gone = unmatched(engine, old, events, key)
            now = {
                DELETED: exp.true(),
                TIME: trees.call("unix_micros", trees.literal(self._step.context.reference_time)),
            }
            deletions = conform(engine, extended(engine, gone, now), events.schema)
            events = engine.materialize(engine.union([matched(engine, events, changes.new, key), deletions]))
        timeline = Timeline(
            self._contents, self._rules.schema, self._rules.compared, self._rules.stamps, self._rules.gap
        )
        self._refuse_several_current(events)
        if self._rules.is_snapshot:
            return self._stage_timeline(timeline.versions(timeline.appended(timeline.bounded(events))))
        notes = self._step.notes.get(self._action.output_id, {})
        accepts = self._step.accepts_changes
        load = load_changes(
            timeline, events, order, notes, self._rules.late_changes, self._action.origin, accepts_changes=accepts
        )
        result = self._stage_timeline(load.versions, reaches_back=load.reaches_back)
        return result._replace(warnings=load.warnings, notes=load.notes)

    def _stage_timeline(self, versions: VersionChanges, *, reaches_back: bool = False) -> WriteResult:
        engine = self._engine
        closed = versions.closed
        superseded = versions.superseded
        opened = versions.opened
        inserted = engine.count(opened) + engine.count(superseded)
        keys = Keys(engine.materialize(versions.replaced)) if reaches_back else None
        return self._stage_versions(closed, opened, superseded, inserted, engine.count(closed), keys)

    def _refuse_bad_rows(self) -> None:
        action = self._action
        step = self._step
        frame = self._frame
        stamps = self._rules.stamps
        if step.context.reference_time >= stamps.open_from:
            raise RunError(f"the reference time is not before the end of current versions, {stamps.end}", action.origin)
        if events := self._rules.events:
            is_own = events.deleted_value is not None
            what = f"column '{events.column}' is null{'' if is_own else ', or no known kind of change,'} for"
            hint = None if is_own else "for other words, set mergeModeCDCColumn and mergeModeCDCDeletedValue"
            action.refuse_rows(step, frame, events.is_unclear(), what, hint)
        if self._rules.time_column:
            action.refuse_no_time(step, frame, self._rules.time_column)
            is_endless = action.source_time(frame, self._rules.time_column) >= trees.literal(stamps.open_from)
            action.refuse_rows(step, frame, is_endless, f"column '{self._rules.time_column}' is at the end of time for")
        if self._rules.check_input_unique and (
            keys := describe_keys(self._engine, repeated_keys(self._engine, self._incoming, self._key))
        ):
            raise SharedKeyError(f"the input has several rows of a key: {keys}", action.origin_of("check_input_unique"))

    def _refuse_cut_snapshot(self, changes: Comparison, old: Frame, present: Frame) -> None:
        """Fails if a snapshot with rows lacks most of the keys that it may close. `old` are the versions to close."""
        rules = self._rules
        if rules.allow_shrinking_snapshot or 2 * changes.gone <= _MANY_KEYS or not self._read_count:
            return
        engine = self._engine
        current = stored_rows(self._contents, rules.schema, rules.stamps.current)
        if rules.closable is not None:
            current = engine.select(current, where=rules.closable.copy())
        total = engine.count(current)
        missing = engine.count(unmatched(engine, old, present, self._key))
        if total >= _MANY_KEYS and 2 * missing > total:
            scope = "" if rules.closable is None else " that it covers"
            message = (
                f"the input lacks {missing:,} of the {total:,} current keys of '{self._action.output_id}'{scope}, "
                "so it may have been cut off"
            )
            hint = "deliver it whole or, if these keys have really gone, set allowShrinkingSnapshot = true"
            raise DataError(message, self._action.origin, hint)

    def _refuse_several_current(self, of: Frame | None = None) -> None:
        contents = self._contents
        selection = self._rules.stamps.current
        current = (
            stored_for(contents, self._key_schema, of, selection)
            if of
            else stored_rows(contents, self._key_schema, selection)
        )
        if keys := describe_keys(self._engine, repeated_keys(self._engine, current, self._key)):
            hint = "if its primaryKey has changed, change it back or start a new table"
            raise DataError(
                f"'{contents.store.id}' has several current versions of a key: {keys}", self._action.origin, hint
            )

    def _refuse_the_past(self) -> None:
        """Fails if the reference time is not after the newest version."""
        engine = self._engine
        now = self._step.context.reference_time
        stamps = self._rules.stamps
        gap = self._rules.gap
        times = []
        for range_, after in (
            (Range(stamps.captured, now), timedelta()),
            (Range(stamps.delimited, now - gap, stamps.open_from), gap),
        ):
            if later := self._contents.read(EVERYTHING.narrowed(range_)):
                [(newest,)] = engine.rows(engine.select(later, trees.call("max", trees.column(range_.column))))
                if newest:
                    times.append(newest + after)
        if times:
            ours, theirs = (time.astimezone(UTC).isoformat(timespec="milliseconds") for time in (now, max(times)))
            message = f"the reference time {ours} is not after the newest version of the history, {theirs}"
            raise RunError(message, self._action.origin, "give a later --reference-time")
