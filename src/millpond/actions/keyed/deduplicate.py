"""Keeps the latest row of every key."""

from __future__ import annotations

from collections.abc import Mapping

from sqlglot import exp

from millpond.actions.base import Step
from millpond.actions.keyed.base import ORDER_HINT, KeyedAction
from millpond.actions.keyed.keys import RANK_HINT, differ, one_per_key, only, stored_for, without
from millpond.actions.keyed.stamps import stamps_of
from millpond.actions.rows.saving import WriteResult
from millpond.engines import Frame, trees
from millpond.sql.types import Schema
from millpond.stores.change import Change, Keys
from millpond.stores.columns.evolution import conform
from millpond.stores.store import Contents


class DeduplicateAction(KeyedAction):
    """An upsert by primary key, which never deletes. It adds `dl_ts_captured`: when the row was last seen."""

    update_captured_column_only_when_changed: bool = False
    """Leave a row that has not changed as it is, so that `dl_ts_captured` says when it last changed."""

    @property
    def notes_last_seen(self) -> bool:
        return not (self.update_captured_column_only_when_changed or self.source_timestamp_column)

    def output_rows(self, step: Step, frame: Frame) -> Frame:
        source = self.source_timestamp_column
        time = self.source_time(frame, source) if source else trees.literal(step.context.reference_time)
        return self.stamped(step, frame, {stamps_of(step.lake.pipeline).captured: time}, [source] if source else [])

    def write(self, step: Step, contents: Contents, frame: Frame, quarantined: Mapping[str, Frame]) -> WriteResult:
        engine = step.engine
        key = contents.store.primary_key
        captured = stamps_of(step.lake.pipeline).captured
        frame = engine.materialize(frame)
        if self.source_timestamp_column:
            self.refuse_no_time(step, frame, self.source_timestamp_column)
        incoming = self.output_rows(step, frame)
        schema = self.table_schema(step, contents, incoming.schema)
        order = [captured] if self.source_timestamp_column else []
        hint = RANK_HINT if order else ORDER_HINT
        rows = one_per_key(engine, conform(engine, incoming, schema), key, self.origin, order, hint)
        if contents.exists and (stays := self._stays(without(schema, [captured, *key]), captured)) is not None:
            stored = stored_for(contents, schema, rows)
            on = trees.all_of([trees.same_key(key, "new", "old"), stays])
            query = trees.join(trees.select(rows, alias="new"), "LEFT ANTI", stored, "old", on)
            rows = engine.materialize(engine.derive(query, rows, stored))
        change = Change(rows, Keys(only(engine, rows, key)) if contents.exists else "nothing")
        staged = self.stage_change(contents, change)
        # A write that takes a column away replaces every row, whatever its key.
        is_counted = staged.removed is not None and not (
            self.ignore_old_deleted_columns or self.ignore_old_deleted_nested_columns
        )
        updated = (staged.removed or 0) if is_counted else engine.count(stored_for(contents, schema, rows))
        count = engine.count(rows)
        metrics = {"read": engine.count(frame), "inserted": max(count - updated, 0), "updated": updated}
        return WriteResult(staged, metrics, incoming, rows)

    def _stays(self, values: Schema, captured: str) -> trees.Node | None:
        """The condition under which a stored row stays as it is, though the input has its key."""
        reasons = [trees.not_(differ(values, "new", "old"))] if self.update_captured_column_only_when_changed else []
        if self.source_timestamp_column:
            new = trees.column(captured, "new")
            old = trees.column(captured, "old")
            is_same = trees.all_of([new.eq(old), trees.not_(differ(values, "new", "old"))])
            reasons += [exp.LT(this=new.copy(), expression=old.copy()), is_same]
        return trees.any_of(reasons) if reasons else None
