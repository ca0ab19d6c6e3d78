"""Actions with no execution mode that would take earlier deliveries for new ones."""

from __future__ import annotations

from collections.abc import Iterator

from millpond.actions.base import Runnable
from millpond.diagnostics import Diagnostic, Origin
from millpond.model.graph import reachable
from millpond.run.plan.kinds import is_filled_by_partition, kind_of, writers_of
from millpond.stores.store import Lake


def repeated_deliveries(lake: Lake, action: Runnable) -> Iterator[Diagnostic]:
    if action.mode and (action.mode.finds_work or action.mode.reads_all or action.mode.reads_latest):
        return
    if action.recursive_inputs or action.needs_of_inputs != "read rows" or not action.stages_outputs:
        return
    if action.appends_any(lake) and not action.remembers_rows:
        yield from _appended_again(lake, action)
    if not action.mode:
        yield from _snapshots_or_deliveries(lake, action)


def _origin(action: Runnable, id_: str) -> Origin | None:
    return next(at for name, at in action.references("input_id", "input_ids") if name == id_)


def _appended_again(lake: Lake, action: Runnable) -> Iterator[Diagnostic]:
    """An append that reads a whole table which keeps its earlier rows."""
    if any(is_filled_by_partition(lake, id_) for id_ in action.filtered_inputs):
        return
    for id_ in action.filtered_inputs:
        if any(writer.appends(lake.store(id_)) for writer in writers_of(lake, id_)):
            message = f"'{id_}' keeps its earlier rows, and '{action.id}' would append all of them again on every run"
            hint = "add executionMode.type = DataObjectStateIncrementalMode; for a full copy each time, ProcessAllMode"
            yield Diagnostic(message, _origin(action, id_), hint)


def _snapshots_or_deliveries(lake: Lake, action: Runnable) -> Iterator[Diagnostic]:
    """A history closes what its input lacks, so it matters whether old partitions are still part of that."""
    main = action.main_input(lake) if action.inputs else None
    if main is None or not is_filled_by_partition(lake, main):
        return
    for output in action.declared_outputs:
        if kind_of(lake, action, output) != "derived" or is_filled_by_partition(lake, output):
            continue
        if history := _history_after(lake, output):
            message = (
                f"'{action.id}' reads all partitions of '{main}', and its result feeds the history of '{history}':"
                " is each partition a whole snapshot?"
            )
            hint = (
                "if so, add executionMode.type = LatestPartitionMode to read the newest;"
                " if together they make up the data, add executionMode.type = ProcessAllMode"
            )
            yield Diagnostic(message, _origin(action, main), hint)
            return


def _history_after(lake: Lake, id_: str) -> str | None:
    """A history that reads this data object, or a table that is derived from it."""
    pipeline = lake.pipeline

    def readers(data_object: str) -> list[Runnable]:
        actions = (pipeline.actions[one] for one in pipeline.readers.get(data_object, ()))
        return [action for action in actions if isinstance(action, Runnable) and action.stages_outputs]

    def derived_from(data_object: str) -> list[str]:
        outputs = ((action, output) for action in readers(data_object) for output in action.declared_outputs)
        return [output for action, output in outputs if kind_of(lake, action, output) == "derived"]

    following = (action for data_object in reachable([id_], derived_from) for action in readers(data_object))
    return next((action.id for action in following if action.keeps_history), None)
