"""Keeps the latest row of every key."""

from __future__ import annotations

from millpond.actions.action import Step
from millpond.actions.keyed import CAPTURED, KeyedAction, differ, one_per_key, without
from millpond.actions.saving import Metrics
from millpond.engines import Frame, trees
from millpond.stores.evolution import conform
from millpond.stores.store import Change, Contents, Keys, Staged


class DeduplicateAction(KeyedAction):
    """An upsert by primary key, which never deletes. It adds `dl_ts_captured`: when the row was last seen."""

    update_captured_column_only_when_changed: bool = False
    """Leave a row that has not changed as it is, so that `dl_ts_captured` says when it last changed."""

    def shape(self, step: Step, output: str, frame: Frame) -> Frame:
        return self.stamped(step, frame, {CAPTURED: trees.literal(step.lake.now)})

    def write(self, step: Step, contents: Contents, frame: Frame) -> tuple[Staged, Metrics]:
        engine, key = step.engine, contents.store.primary_key
        schema = contents.accept(self.shape(step, self.output_id, frame).schema, replacing=False)
        frame = engine.settle(frame)
        read = engine.count(frame)
        rows = conform(engine, self.shape(step, self.output_id, one_per_key(engine, frame, key, self.origin)), schema)
        stored = contents.read()
        if stored and self.update_captured_column_only_when_changed:
            stored = conform(engine, stored, schema)
            is_same = trees.not_(differ(without(schema, [CAPTURED, *key]), "new", "old"))
            unchanged = trees.all_of([trees.same_key(key, "new", "old"), is_same])
            query = trees.join(trees.select(rows, alias="new"), "LEFT ANTI", stored, "old", unchanged)
            rows = engine.settle(engine.derive(query, rows, stored))
        staged = contents.stage(
            Change(rows, Keys(engine.select(rows, *map(trees.column, key))) if stored else "nothing")
        )
        updated = staged.removed or 0
        return staged, {"read": read, "inserted": engine.count(rows) - updated, "updated": updated}
