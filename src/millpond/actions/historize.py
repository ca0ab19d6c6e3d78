"""Keeps every version of each row, with the period in which it was valid."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from millpond.actions.action import Step
from millpond.actions.comparison import Comparison, compare
from millpond.actions.keyed import CAPTURED, KeyedAction, describe_keys, one_per_key, repeated_keys, without
from millpond.actions.saving import Metrics
from millpond.diagnostics import DataError, Diagnostic, ProjectError, RunError
from millpond.engines import Frame, trees
from millpond.sql.types import Schema
from millpond.stores.evolution import conform
from millpond.stores.selection import EVERYTHING, Range
from millpond.stores.store import Change, Contents, Keys, Staged, missing_columns

DELIMITED = "dl_ts_delimited"
END = datetime(9999, 12, 31, tzinfo=UTC)
TICK = timedelta(milliseconds=1)
_OPEN_FROM = END - timedelta(days=1)  # SDLB writes END in its machine's zone.
_CURRENT = EVERYTHING.narrowed(Range(DELIMITED, low=_OPEN_FROM))
_SDLB_COLUMNS = ("dl_hash", "dl_dummy")


class HistorizeAction(KeyedAction):
    """Compares a complete snapshot with a table's current rows, closes those that changed or went, and adds versions.

    A version is valid from `dl_ts_captured` to `dl_ts_delimited`, both inclusive. A current one ends on 9999-12-31.
    """

    historize_whitelist: tuple[str, ...] | None = None
    """Only a change in these columns starts a version."""
    historize_blacklist: tuple[str, ...] = ()
    """A change in these columns alone starts no version."""
    allow_empty_snapshot: bool = False
    """Let an input with no rows close every current version."""

    def problems(self) -> Iterator[Diagnostic]:
        yield from super().problems()
        if self.historize_whitelist is not None and self.historize_blacklist:
            yield self.problem("historize_blacklist", "historizeWhitelist and historizeBlacklist exclude each other")

    def shape(self, step: Step, output: str, frame: Frame) -> Frame:
        lists = {"historize_whitelist": self.historize_whitelist or (), "historize_blacklist": self.historize_blacklist}
        if unknown := [
            d for field, names in lists.items() for d in missing_columns(self, field, names, frame.schema, "column")
        ]:
            raise ProjectError(unknown)
        return self._opened(step, frame)

    def _opened(self, step: Step, frame: Frame) -> Frame:
        return self.stamped(step, frame, {CAPTURED: trees.literal(step.lake.now), DELIMITED: trees.literal(END)})

    def offered(self, contents: Contents, schema: Schema) -> Schema:
        stored = contents.columns()
        if stored and not (stored.find(CAPTURED) and stored.find(DELIMITED)):
            raise ProjectError(f"the table of '{self.output_id}' is not a history", self.origin, "give it a new path")
        leftovers = (stored.find(name) for name in _SDLB_COLUMNS if stored and not schema.find(name))
        return Schema((*schema, *filter(None, leftovers)))

    def write(self, step: Step, contents: Contents, frame: Frame) -> tuple[Staged, Metrics]:
        engine, key = step.engine, contents.store.primary_key
        schema = contents.accept(self.offered(contents, self._opened(step, frame).schema), replacing=False)
        values = without(
            schema, [CAPTURED, DELIMITED, *(name for name in _SDLB_COLUMNS if not frame.schema.find(name))]
        )
        snapshot = conform(engine, engine.settle(frame), values)
        read = engine.count(snapshot)
        if not contents.exists:
            rows = self._opened(step, one_per_key(engine, snapshot, key, self.origin))
            staged = contents.stage(Change(conform(engine, rows, schema)))
            return staged, {"read": read, "inserted": staged.added or 0, "closed": 0}
        self._refuse_the_past(step, contents)
        changes = self._compare(step, contents, snapshot, schema, self._compared(values, key))
        if not read and changes.gone and not self.allow_empty_snapshot:
            message = (
                f"the input has no rows, which would close all {changes.gone:,} current versions of '{self.output_id}'"
            )
            raise DataError(message, self.origin, "if that is right, set allowEmptySnapshot = true")
        ended = trees.named(trees.literal(step.lake.now - TICK), DELIMITED)
        closed = engine.select(
            changes.old, *(ended if name.lower() == DELIMITED else trees.column(name) for name in schema.names)
        )
        opened = conform(engine, self._opened(step, changes.new), schema)
        staged = contents.stage(Change(opened, Keys(engine.select(closed, *map(trees.column, key)), _CURRENT), closed))
        return staged, {
            "read": read,
            "inserted": changes.added + changes.changed,
            "closed": changes.gone + changes.changed,
        }

    def _compared(self, values: Schema, key: Sequence[str]) -> Schema:
        ignored = (
            self.historize_blacklist
            if self.historize_whitelist is None
            else without(values, self.historize_whitelist).names
        )
        return without(values, [*key, *ignored])

    def _compare(self, step: Step, contents: Contents, snapshot: Frame, schema: Schema, compared: Schema) -> Comparison:
        engine, key = step.engine, contents.store.primary_key
        changes = compare(contents, _CURRENT, schema, snapshot, compared)
        if not changes.keys_are_unique:
            changes = compare(contents, _CURRENT, schema, one_per_key(engine, snapshot, key, self.origin), compared)
        if not changes.keys_are_unique and (current := contents.read(_CURRENT)):
            keys = describe_keys(engine, repeated_keys(engine, current, key))
            hint = "if its primaryKey has changed, change it back or start a new table"
            raise DataError(f"'{self.output_id}' has several current versions of a key: {keys}", self.origin, hint)
        return changes

    def _refuse_the_past(self, step: Step, contents: Contents) -> None:
        engine, now, times = step.engine, step.lake.now, []
        for range_, gap in ((Range(CAPTURED, now), timedelta()), (Range(DELIMITED, now - TICK, _OPEN_FROM), TICK)):
            if later := contents.read(EVERYTHING.narrowed(range_)):
                [(newest,)] = engine.rows(engine.select(later, trees.call("max", trees.column(range_.column))))
                times += [newest + gap] if newest else []
        if times:
            ours, theirs = (time.astimezone(UTC).isoformat(timespec="milliseconds") for time in (now, max(times)))
            message = f"the reference time {ours} is not after the newest version of the history, {theirs}"
            raise RunError(message, self.origin, "give a later --reference-time")
