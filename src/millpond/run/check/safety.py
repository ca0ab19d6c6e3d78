"""Declarations that would lose rows or double them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from millpond.actions.base import Runnable, Step
from millpond.actions.step import run_id_column
from millpond.diagnostics import Diagnostic, RunError
from millpond.run.check.increments import increments_of
from millpond.run.check.increments import is_stage as is_stage
from millpond.run.check.increments import partial_results as partial_results
from millpond.stores.store import Store


def unsafe_writes(step: Step, action: Runnable) -> Iterator[Diagnostic]:
    mode, lake = action.mode, step.lake
    increments = increments_of(step, action)
    if mode and increments:
        for store in map(lake.store, action.outputs):
            if not store.can("write rows") and "save_mode" not in store.__dict__:  # Such as a web service.
                if not mode.consumes:
                    message = f"'{store.id}' cannot keep a cursor, so it would be sent every file on every run"
                    yield Diagnostic(message, mode.origin, "use a FileIncrementalMoveMode")
            elif problem := _loses_earlier_rows(step, action, store, increments):
                yield _losing(action, problem, _fix(action, lake.store(mode.end_of_chain or store.id)))
    # Partition values may yet narrow an input that has partitions, so that is for the run to tell.
    for id_ in _reread(step, action):
        if not any(lake.store(input_).partition_columns for input_ in (id_, action.main_input(lake))):
            yield _doubling(action, id_)


def refuse_rereading(step: Step, action: Runnable) -> None:
    if not step.partition_values and (ids := _reread(step, action)):
        raise RunError([_doubling(action, ids[0])])


def _loses_earlier_rows(step: Step, action: Runnable, store: Store, increments: Sequence[str]) -> str | None:
    mode, saving = action.mode, action.save_mode(store)
    assert mode
    if saving in ("Append", "Merge") or run_id_column(store):
        return None
    if not action.replaces(store):
        return f"'{action.id}' reads only what is new, and saveMode = {saving} would write just its first batch"
    # Its query carries the earlier rows over. A mode that rereads whole partitions would bring them in twice.
    if store.id in action.recursive_inputs and (mode.consumes or not store.partition_columns):
        return None
    if mode.end_of_chain and is_stage(action, store.id):
        pipeline, end = step.lake.pipeline, step.lake.store(mode.end_of_chain)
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


def _reread(step: Step, action: Runnable) -> list[str]:
    """The inputs that keep their earlier rows, of an action that would append those again."""
    lake, mode = step.lake, action.mode
    if (mode and (mode.finds_work or mode.reads_all)) or action.recursive_inputs:
        return []
    if action.needs_of_inputs != "read rows" or not action.appends_any(lake):
        return []
    writers = (
        (id_, lake.pipeline.actions[one])
        for id_ in action.filtered_inputs
        for one in lake.pipeline.writers.get(id_, ())
    )
    return list(
        {id_: None for id_, writer in writers if isinstance(writer, Runnable) and writer.appends(lake.store(id_))}
    )


def _doubling(action: Runnable, id_: str) -> Diagnostic:
    origin = next(at for name, at in action.references("input_id", "input_ids") if name == id_)
    message = f"'{id_}' keeps its earlier rows, and '{action.id}' would append all of them again on every run"
    hint = "add executionMode { type = DataObjectStateIncrementalMode }; for a full copy each time, ProcessAllMode"
    return Diagnostic(message, origin, hint)
