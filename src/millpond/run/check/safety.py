"""Declarations that would lose rows or double them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from sqlglot import exp

from millpond.actions.base import Runnable, Step
from millpond.actions.step import run_id_column
from millpond.diagnostics import Diagnostic, RunError
from millpond.engines import Frame
from millpond.stores.store import Store


def unsafe_writes(step: Step, action: Runnable) -> Iterator[Diagnostic]:
    mode, lake = action.mode, step.lake
    increments = mode.increments(step, action) if mode else []
    if mode and increments:
        for store in map(lake.store, action.outputs):
            if not store.can("write rows") and "save_mode" not in store.__dict__:  # Such as a web service.
                if not mode.consumes:
                    message = f"'{store.id}' cannot keep a cursor, so it would be sent every file on every run"
                    yield Diagnostic(message, mode.origin, "use a FileIncrementalMoveMode")
            elif problem := _loses_earlier_rows(step, action, store, increments):
                yield Diagnostic(
                    problem, mode.origin, _fix(lake.store(mode.__dict__.get("alternative_output_id") or store.id))
                )
    # Partition values may yet narrow an input that has partitions, so that is for the run to tell.
    for id_ in _reread(step, action):
        if not any(lake.store(input_).partition_columns for input_ in (id_, action.main_input(lake))):
            yield _doubling(action, id_)


def is_stage(action: Runnable, output: str) -> bool:
    """Whether the output only holds an increment on its way to the mode's `alternativeOutputId`."""
    return action.mode is not None and action.mode.__dict__.get("alternative_output_id") not in (None, output)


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
    if is_stage(action, store.id):
        pipeline, end = step.lake.pipeline, step.lake.store(mode.__dict__["alternative_output_id"])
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


def _fix(store: Store) -> str:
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


def joined_increments(step: Step, action: Runnable, outputs: Mapping[str, Frame]) -> Iterator[Diagnostic]:
    """A new row of one input would not meet the old rows of the other."""
    increments = set(action.mode.increments(step, action)) if action.mode else set()
    behind: dict[Frame, set[str]] = {}
    for frame in (frame for output in outputs.values() for frame in output.ancestry() if len(increments) > 1):
        sides = [behind[source] for source in frame.inputs.values() if behind[source]]
        behind[frame] = set().union(*sides, increments & {frame.data_object or ""})
        if len(sides) > 1 and len(behind[frame]) > 1 and _joins(frame, behind):
            names = " and ".join(f"'{id_}'" for id_ in sorted(behind[frame]))
            message = f"'{action.id}' joins only what is new in {names}, so a new row would miss an older partner"
            hint = "list the inputs that it looks rows up in under inputIdsToIgnoreFilter"
            yield Diagnostic(message, frame.origin or action.origin, hint)
            return


def _joins(frame: Frame, behind: Mapping[Frame, set[str]]) -> bool:
    """Whether one branch of its query, and not just a union of branches, reads two of the increments."""
    if not frame.query:
        return False
    tree, sources = frame.query.tree, {name: behind[source] for name, source in frame.inputs.items()}

    def reads(node: exp.Expr) -> set[str]:
        return set().union(*(sources.get(table.name.lower(), ()) for table in node.find_all(exp.Table)))

    for common in tree.find_all(exp.CTE, bfs=False):
        sources[common.alias.lower()] = reads(common.this)
    for select in tree.find_all(exp.Select):
        parts = (select.args.get("from_"), *(select.args.get("joins") or ()), select.args.get("where"))
        sides = [found for part in parts if part and (found := reads(part))]
        if len(sides) > 1 and len(set().union(*sides)) > 1:
            return True
    return False
