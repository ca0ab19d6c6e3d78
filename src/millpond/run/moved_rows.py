"""Keeps readers from taking the rows that housekeeping has archived or merged for a new delivery."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from millpond.actions.base import Runnable
from millpond.actions.context import RunContext
from millpond.actions.step import Step
from millpond.diagnostics import MillpondError
from millpond.run.plan.inputs import InputState
from millpond.run.plan.kinds import kind_of
from millpond.run.plan.staleness import OutputState
from millpond.run.shared import Run
from millpond.stores.selection import PartitionValues, Selection
from millpond.stores.store import Contents
from millpond.stores.tracking.increments import FileUse
from millpond.stores.tracking.marks import Mark
from millpond.stores.tracking.versions import values_of

_PLACE = "place"
"""Where the cursor of a `compareCol` holds the input's own."""


class AccumulatingReaders:
    """The outputs that add what they read of a data object to their rows, as they stand before housekeeping.

    One that `pass_over` does not reach, as after a crash, finds its input rearranged, and is rebuilt or stops.
    """

    def __init__(self, run: Run, id_: str) -> None:
        self._run = run
        self._id = id_
        self._before = {(state.action.id, state.store.id): state.inputs[id_] for state in self._states()}

    def awaited(self) -> dict[str, str]:
        """The partitions that one of them has yet to take in, each with its action."""
        return {key: action for (action, _), input_ in self._before.items() for key in input_.pending}

    def pass_over(self) -> None:
        """Notes the partitions that housekeeping has changed since as taken in. None of them was awaited."""
        for state in self._states() if self._before else ():
            before = self._before.get((state.action.id, state.store.id))
            if before is None or before.was_rebuilt or before.deleted:
                continue
            now = state.inputs[self._id]
            if moved := sorted({*now.pending, *now.deleted}.difference(before.pending)):
                with suppress(MillpondError):
                    self._publish(state, _mark_past(state, now, moved)._replace(run=self._run.planner.run))

    def _states(self) -> Iterator[OutputState]:
        lake = self._run.lake
        for name in lake.pipeline.readers.get(self._id, ()):
            action = lake.pipeline.actions[name]
            if not isinstance(action, Runnable) or not action.stages_outputs or not _takes_deliveries(action, self._id):
                continue
            with suppress(MillpondError):  # Its own run reports that.
                step = Step(lake, action, RunContext(lake.now), preview=True)
                targets = {id_: lake.open(id_) for id_ in action.outputs}
                for output, state in self._run.planner.states(step, action, targets).items():
                    adds_rows = kind_of(lake, action, output) != "derived" and not action.replaces(state.store)
                    if adds_rows and state.previous and state.mark and not state.is_adopted:
                        yield state

    def _publish(self, state: OutputState, mark: Mark) -> None:
        run = self._run
        if run.recorder:  # A rollback of the housekeeping has to take this back too.
            before: dict[str, Any] = {"is_idle": True}
            if version := state.contents.table_version():
                before = {"table": version.table, "before": version.number, "partitions": []}
            run.recorder.add("write", action=mark.action, by=state.action.id, output=state.store.id, **before)
        if state.store.keeps_marks:
            state.contents.publish_mark(mark)
        else:
            run.planner.state_marks.publish_for(state.contents, mark)


def _takes_deliveries(action: Runnable, id_: str) -> bool:
    """Any other reader follows its input's partitions, and so moves its own rows likewise."""
    mode = action.mode
    follows = mode and (
        mode.redoes_partitions or mode.recomputes or mode.consumes or mode.reads_all or mode.reads_latest
    )
    return id_ in action.filtered_inputs and not follows


def _mark_past(state: OutputState, input_: InputState, keys: Sequence[str]) -> Mark:
    assert state.previous and state.mark
    record = replace(input_.taken(keys, exact=True), generation=input_.generation)
    provenance = replace(state.previous, inputs={**state.previous.inputs, input_.address: record})
    partitions = list(map(values_of, keys))
    cursor = dict(state.cursor)
    for key, place in state.cursor.items():
        if key.partition("/")[2] != input_.id or not isinstance(place, dict):
            continue
        if key.startswith("state/"):
            cursor[key] = _cursor_past(input_.contents, place, partitions)
        elif place.get(_PLACE):
            cursor[key] = {**place, _PLACE: _cursor_past(input_.contents, place[_PLACE], partitions)}
    return state.mark._replace(cursor=cursor or state.mark.cursor, provenance=provenance.to_json())


def _cursor_past(contents: Contents, cursor: Any, partitions: Sequence[PartitionValues]) -> Any:
    """The cursor as if these partitions had just been read. That of a database is a value, which stays."""
    if not contents.has_partition_cursors:
        return cursor
    cursor = contents.cursor_without(cursor, partitions)
    selection = Selection(partitions)
    if files := contents.new_files(cursor, selection, FileUse()):
        return files.cursor()
    found = contents.increment(cursor, selection)
    return found.cursor if found else cursor
