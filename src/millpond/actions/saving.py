"""Writes rows under a data object's save mode."""

from __future__ import annotations

from millpond.actions.action import Step
from millpond.engines import Frame
from millpond.stores.evolution import conform
from millpond.stores.store import Change, Contents, Partitions, Replaces, Staged, Store

Metrics = dict[str, int]


def replaces(step: Step, store: Store) -> Replaces:
    """What a write takes the place of."""
    if store.mode == "Append":
        return "nothing"
    return Partitions(step.selection(store.id).partitions or None) if store.partition_columns else "everything"


def save(step: Step, contents: Contents, frame: Frame) -> tuple[Staged, Metrics]:
    replaced = replaces(step, contents.store)
    rows = conform(step.engine, frame, contents.accept(frame.schema, replacing=replaced == "everything"))
    staged = contents.stage(Change(rows, replaced))
    return staged, {"inserted": step.engine.count(staged.written()) if staged.added is None else staged.added}
