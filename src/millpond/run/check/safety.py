"""Declarations that would lose rows or double them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from millpond.actions.base import Runnable, Step
from millpond.actions.step import run_id_column
from millpond.diagnostics import Diagnostic
from millpond.run.check.deliveries import repeated_deliveries
from millpond.run.check.increments import increments_of, is_stage
from millpond.stores.store import Store


def unsafe_writes(step: Step, action: Runnable) -> Iterator[Diagnostic]:
    mode = action.mode
    lake = step.lake
    increments = increments_of(step, action)
    if mode and increments:
        for store in map(lake.store, action.outputs):
            if not store.can("write rows") and "save_mode" not in type(store).model_fields:  # Such as a web service.
                if not mode.consumes:
                    message = f"'{store.id}' cannot keep a cursor, so it would be sent every file on every run"
                    yield Diagnostic(message, mode.origin, "use a FileIncrementalMoveMode")
            elif problem := _loses_earlier_rows(step, action, store, increments):
                yield _losing(action, problem, _fix(action, lake.store(mode.end_of_chain or store.id)))
    yield from repeated_deliveries(lake, action)


def _loses_earlier_rows(step: Step, action: Runnable, store: Store, increments: Sequence[str]) -> str | None:
    mode = action.mode
    saving = action.save_mode(store)
    assert mode
    if saving in ("Append", "Merge") or run_id_column(store):
        return None
    if not action.replaces(store):
        return f"'{action.id}' reads only what is new, and saveMode = {saving} would write just its first batch"
    # Its query carries the earlier rows over. A mode that rereads whole partitions would bring them in twice.
    if store.id in action.recursive_inputs and (mode.consumes or not store.partition_columns):
        return None
    if mode.end_of_chain and is_stage(action, store.id):
        pipeline = step.lake.pipeline
        end = step.lake.store(mode.end_of_chain)
        writers = (pipeline.actions[id_] for id_ in pipeline.writers.get(end.id, ()))
        is_lost = not end.partition_columns and any(isinstance(one, Runnable) and one.replaces(end) for one in writers)
        return (
            f"'{action.id}' reads only what is new, and all of '{end.id}' would be overwritten with it"
            if is_lost
            else None
        )
    start = f"'{action.id}' reads only what is new, and would overwrite"
    if not (columns := {name.lower() for name in store.partition_columns}):
        return f"{start} all of '{store.id}' with it"
    sources = ({name.lower() for name in step.lake.store(id_).partition_columns} for id_ in increments)
    if not mode.consumes and all(columns <= shared for shared in sources):  # Then it rereads whole partitions.
        return None
    return f"{start} whole partitions of '{store.id}' with it"


def _losing(action: Runnable, message: str, hint: str) -> Diagnostic:
    if not action.optional_setting("delete_data_after_read", bool):
        return Diagnostic(message, action.mode.origin if action.mode else action.origin, hint)
    hint += "; if each delivery holds all rows of what it overwrites, say so with executionMode.type = ProcessAllMode"
    return action.problem("delete_data_after_read", message, hint)


def _fix(action: Runnable, store: Store) -> str:
    if store.id in action.recursive_inputs and action.replaces(store):
        return f"as it also reads '{store.id}', give that table no partitions, or those of the input"
    return f"set saveMode = Append on '{store.id}'" + (
        ", or Merge with a primaryKey" if store.can("change rows") else ""
    )
