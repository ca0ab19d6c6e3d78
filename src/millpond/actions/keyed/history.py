"""One load into a history: of a snapshot, an increment or a change feed."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, timedelta
from typing import TYPE_CHECKING

from sqlglot import exp

from millpond.actions.base import Step
from millpond.actions.keyed.base import ORDER_HINT
from millpond.actions.keyed.comparison import Comparison, KeyRangeRows, compare
from millpond.actions.keyed.events import ORDINALS
from millpond.actions.keyed.keys import (
    RANK_HINT,
    among,
    extended,
    one_per_key,
    only,
    outside,
    stored_for,
    stored_rows,
    window,
    without,
)
from millpond.actions.keyed.stamps import stamps_of
from millpond.actions.keyed.timeline import DELETED, TIME, Timeline
from millpond.actions.rows.saving import Saved
from millpond.diagnostics import DataError, Diagnostic, RunError
from millpond.diagnostics.wording import counted
from millpond.engines import Frame, trees
from millpond.quality.showing import describe_keys
from millpond.quality.terms import repeated_keys
from millpond.sql.types import Schema
from millpond.stores.evolution import conform
from millpond.stores.rows.slices import sliced
from millpond.stores.selection import EVERYTHING, Range
from millpond.stores.store import Change, Contents, Keys

if TYPE_CHECKING:
    from millpond.actions.keyed.historize import HistorizeAction

SDLB_COLUMNS = ("dl_hash", "dl_dummy")
_STAYS = "_mp_stays"


class HistoryLoad:
    def __init__(
        self, action: HistorizeAction, step: Step, contents: Contents, frame: Frame, held: Sequence[Frame]
    ) -> None:
        self._action, self._step, self._contents, self._frame = action, step, contents, frame
        self._engine, self._key, self._stamps = step.engine, contents.store.primary_key, stamps_of(step.lake.pipeline)
        self._events, self._time = action.events(frame.schema), action.time_column(frame.schema)
        self._is_snapshot = action.takes_snapshot(frame.schema)
        self._delivered = action.stored_form(step, frame)
        self._schema = action.accepted(step, contents, self._delivered.schema)
        leftovers = (name for name in SDLB_COLUMNS if not frame.schema.find(name))
        self._values = without(self._schema, [self._stamps.captured, self._stamps.delimited, *leftovers])
        self._held = [
            step.engine.select(
                rows, *(trees.named(trees.try_cast(trees.column(n), to), n) for n, to in self._key_schema)
            )
            for rows in held
            if all(map(rows.schema.find, self._key))
        ]
        self._read = step.engine.count(frame)

    @property
    def _key_schema(self) -> Schema:
        return Schema(tuple(filter(None, map(self._schema.find, self._key))))

    @property
    def _compared(self) -> Schema:
        action = self._action
        ignored = (
            action.historize_blacklist
            if action.historize_whitelist is None
            else without(self._values, action.historize_whitelist).names
        )
        # A key that moves to another partition is closed by that one from now on.
        moving = (
            {name.lower() for values in action.read_partitions(self._step) for name in values}
            if self._is_snapshot
            else set()
        )
        return without(self._values, [*self._key, *(name for name in ignored if name.lower() not in moving)])

    def stage(self) -> Saved:
        self._refuse_bad_rows()
        if self._time:
            return self._stage_dated()
        engine, rows = self._engine, conform(self._engine, self._frame, self._values)
        if self._events:
            last = self._last_events([])
            keys, rows = last, only(engine, last, self._values.names, trees.not_(trees.column(DELETED)))
        else:
            keys = rows
        if not self._contents.exists:
            opened = self._opened(rows if self._events else self._one_per_key(rows))
            staged = self._contents.stage(Change(opened))
            inserted = engine.count(opened) if staged.added is None else staged.added
            return Saved(staged, {"read": self._read, "inserted": inserted, "closed": 0}, self._delivered)
        self._refuse_the_past()
        changes = self._compare(rows, keys)
        if not changes.keys_are_unique:
            changes = self._compare(self._one_per_key(rows), keys)
        if not changes.keys_are_unique:
            self._refuse_several_current()
        old = self._sparing_held(changes, changes.new)
        ended = trees.literal(self._step.lake.now - self._action.gap)
        closed = extended(engine, old, {self._stamps.delimited: ended})
        if self._action.gap > timedelta(milliseconds=1):
            is_backward = trees.column(self._stamps.captured) > trees.column(self._stamps.delimited)
            what = f"less than the timeAxisUnit {self._action.time_axis_unit} has passed since the last version of"
            self._action.refuse_rows(self._step, closed, is_backward, what, "give a later --reference-time")
        count = engine.count(closed) if self._held else changes.gone + changes.changed
        return self._save(closed, self._opened(changes.new), None, changes.added + changes.changed, count)

    def _save(self, closed: Frame, opened: Frame, passed: Frame | None, inserted: int, ended: int) -> Saved:
        engine = self._engine
        if self._is_snapshot and not self._read and ended and not self._action.allow_empty_snapshot:
            message = (
                f"the input has no rows, which would close all {ended:,} current versions of '{self._action.output_id}'"
            )
            raise DataError(message, self._action.origin, "if that is right, set allowEmptySnapshot = true")
        keys = Keys(only(engine, closed, self._key), self._stamps.current)
        retired = engine.union([closed, passed]) if passed else closed
        staged = self._action.apply(
            self._contents, Change(opened, keys if self._contents.exists else "nothing", retired)
        )
        new = engine.union([opened, passed]) if passed else opened
        return Saved(staged, {"read": self._read, "inserted": inserted, "closed": ended}, self._delivered, new)

    def _opened(self, rows: Frame) -> Frame:
        stamps = self._stamps
        own = {stamps.captured: trees.literal(self._step.lake.now), stamps.delimited: trees.literal(stamps.end)}
        return conform(self._engine, extended(self._engine, rows, own), self._schema)

    def _one_per_key(self, rows: Frame) -> Frame:
        return one_per_key(self._engine, rows, self._key, self._action.origin, hint=ORDER_HINT)

    def _compare(self, rows: Frame, keys: Frame) -> Comparison:
        """A whole table that is stored in the order of its key is joined range by range, in memory that stays flat."""
        engine, contents, schema, current = self._engine, self._contents, self._schema, self._stamps.current
        closable = self._action.closable(self._step, schema) if self._is_snapshot else exp.false()
        if closable is None:
            ranges = contents.slices(self._key[0], current)
            stored = (stored_rows(contents, schema, current.narrowed(range_)) for range_ in ranges)
            parts = list(map(KeyRangeRows, stored, sliced(contents.lake, rows, ranges)))
            return compare(
                engine, parts, KeyRangeRows(stored_rows(contents, schema, current), rows), self._key, self._compared
            )
        # A key that comes is matched wherever it is, so that it never has two current versions.
        old = [engine.select(stored_for(contents, schema, keys, current), where=trees.not_(closable.copy()))]
        if self._is_snapshot:
            old.append(engine.select(stored_rows(contents, schema, current), where=closable))
        whole = KeyRangeRows(engine.settle(engine.union(old)), rows)
        return compare(engine, [whole], whole, self._key, self._compared)

    def _sparing_held(self, changes: Comparison, present: Frame) -> Frame:
        """A key whose row went to a quarantine is not missing: its version stays as it is."""
        if not (self._held and self._is_snapshot):
            return changes.old
        engine = self._engine
        spared = outside(engine, engine.union(self._held), present, self._key)
        return engine.cache(outside(engine, changes.old, spared, self._key))

    def _last_events(self, within: list[str]) -> Frame:
        """The values of the last row of each key, or of each key and time, and whether it is a deletion."""
        engine, events, frame, key = self._engine, self._events, self._frame, self._key
        order = events.order(frame.schema) if events else []
        own = {DELETED: events.is_deletion() if events else exp.false()}
        if self._time:
            own[TIME] = trees.call("unix_micros", self._action.source_time(frame, self._time))
        rows = extended(engine, frame, own, trees.not_(events.is_old_image()) if events else None)
        if self._time and (
            ordinals := [name for name in order if name in ORDINALS]
        ):  # They overrule a clock that jumps.
            rows = extended(engine, rows, {TIME: window(trees.call("max", trees.column(TIME)), key, [*ordinals, TIME])})
        rows = conform(engine, rows, Schema((*self._values, *filter(None, map(rows.schema.find, [*own, *order])))))
        # What a deletion carries is of no account. A commit that removes and adds a key has left it there.
        blanked = {
            name: trees.when(trees.not_(trees.column(DELETED)), trees.column(name))
            for name in without(self._values, key).names
        }
        rows = extended(engine, rows, {**blanked, _STAYS: trees.not_(trees.column(DELETED))}) if events else rows
        order += [_STAYS] if order and events and events.deleted_value is None else []
        hint = (
            "give the changes an order, with sourceTimestampColumn or a column _change_ordinal" if events else RANK_HINT
        )
        return one_per_key(engine, engine.settle(rows), [*key, *within], self._action.origin, order, hint)

    def _stage_dated(self) -> Saved:
        engine, key = self._engine, self._key
        events = only(engine, self._last_events([TIME]), [*self._values.names, DELETED, TIME])
        if self._is_snapshot and self._contents.exists:
            changes = self._compare(only(engine, events, self._values.names), events)
            gone = outside(engine, self._sparing_held(changes, events), events, key)
            now = {DELETED: exp.true(), TIME: trees.call("unix_micros", trees.literal(self._step.lake.now))}
            deletions = conform(engine, extended(engine, gone, now), events.schema)
            events = engine.settle(engine.union([among(engine, events, changes.new, key), deletions]))
        timeline = Timeline(self._contents, self._schema, self._compared, self._stamps, self._action.gap)
        self._refuse_several_current(events)
        closed, passed, opened, late = timeline.versions(events, drop_late=not self._is_snapshot)
        saved = self._save(closed, opened, passed, engine.count(opened) + engine.count(passed), engine.count(closed))
        if count := engine.count(late):
            message = (
                f"left out {counted(count)} older than the newest version of the key: {describe_keys(engine, late)}"
            )
            return saved._replace(warnings=[Diagnostic(message, self._action.origin, severity="warning")])
        return saved

    def _refuse_bad_rows(self) -> None:
        action, step, frame, stamps = self._action, self._step, self._frame, self._stamps
        if step.lake.now >= stamps.open_from:
            raise RunError(f"the reference time is not before the end of current versions, {stamps.end}", action.origin)
        if events := self._events:
            is_own = events.deleted_value is not None
            what = f"column '{events.column}' is null{'' if is_own else ', or no known kind of change,'} for"
            hint = None if is_own else "for other words, set mergeModeCDCColumn and mergeModeCDCDeletedValue"
            action.refuse_rows(step, frame, events.is_unclear(), what, hint)
        if self._time:
            action.refuse_no_time(step, frame, self._time)
            is_endless = action.source_time(frame, self._time) >= trees.literal(stamps.open_from)
            action.refuse_rows(step, frame, is_endless, f"column '{self._time}' is at the end of time for")
        if action.check_input_unique and (
            keys := describe_keys(self._engine, repeated_keys(self._engine, self._delivered, self._key))
        ):
            raise DataError(f"the input has several rows of a key: {keys}", action.origin_of("check_input_unique"))

    def _refuse_several_current(self, of: Frame | None = None) -> None:
        contents, selection = self._contents, self._stamps.current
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
        engine, now, stamps, gap, times = self._engine, self._step.lake.now, self._stamps, self._action.gap, []
        for range_, after in (
            (Range(stamps.captured, now), timedelta()),
            (Range(stamps.delimited, now - gap, stamps.open_from), gap),
        ):
            if later := self._contents.read(EVERYTHING.narrowed(range_)):
                [(newest,)] = engine.rows(engine.select(later, trees.call("max", trees.column(range_.column))))
                times += [newest + after] if newest else []
        if times:
            ours, theirs = (time.astimezone(UTC).isoformat(timespec="milliseconds") for time in (now, max(times)))
            message = f"the reference time {ours} is not after the newest version of the history, {theirs}"
            raise RunError(message, self._action.origin, "give a later --reference-time")
