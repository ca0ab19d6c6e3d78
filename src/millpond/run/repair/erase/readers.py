"""Tells the writers and readers of a table that an erasure has changed it, so that their next run goes on as before."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from millpond.actions.base import Runnable, Step
from millpond.actions.context import RunContext
from millpond.actions.modes.shrinking import VERSION_KIND
from millpond.run.plan.kinds import kind_of, writers_of
from millpond.run.plan.planner import Planner
from millpond.run.plan.staleness import OutputState
from millpond.stores.selection import EVERYTHING
from millpond.stores.store import Contents, Lake
from millpond.stores.tracking.increments import FileUse
from millpond.stores.tracking.marks import Mark, moves_cursor
from millpond.stores.tracking.restoring import PastIsGoneError
from millpond.stores.tracking.versions import WHOLE, key_of

_PLACE = "place"
"""Where the cursor of a `compareCol` holds the input's own."""


def behind(lake: Lake, planner: Planner, ids: Collection[str]) -> Iterator[tuple[str, str]]:
    """The actions that keep what they read, each with one of these data objects that it has not taken in whole."""
    for state in _keeping(lake, planner, ids):
        for id_, input_ in state.inputs.items():
            if id_ in ids and (state.is_adopted or input_.pending or input_.deleted):
                yield state.action.id, id_


def pass_over(lake: Lake, planner: Planner, ids: Collection[str]) -> None:
    """Notes these data objects as taken in, for readers that had taken in all but the erasure."""
    for state in _keeping(lake, planner, ids):
        assert state.previous and state.mark
        changed = {id_: one for id_, one in state.inputs.items() if id_ in ids}
        records = {one.address: one.taken(exact=True) for one in changed.values()}
        provenance = replace(state.previous, inputs={**state.previous.inputs, **records})
        cursor = dict(state.cursor)
        for key, place in state.cursor.items():
            kind, _, id_ = key.partition("/")
            if id_ in changed:
                cursor[key] = _at_end(state.action, changed[id_].contents, kind, place)
        _publish(
            planner, state, state.mark._replace(cursor=cursor or state.mark.cursor, provenance=provenance.to_json())
        )


def release_past(lake: Lake, planner: Planner, id_: str) -> list[str]:
    """Moves the cursors in a Delta table to its newest version. Gives the actions that still have rows to read."""
    waiting = []
    for state in _keeping(lake, planner, [id_]):
        assert state.mark
        table = state.inputs[id_].contents
        cursor = dict(state.cursor)
        for key, place in state.cursor.items():
            kind, _, name = key.partition("/")
            if name != id_ or kind == VERSION_KIND or not isinstance(place, dict):
                continue
            with suppress(PastIsGoneError):  # Then it needs nothing that is still there.
                if (new := table.increment(place.get(_PLACE, place))) and lake.engine.count(new.rows):
                    waiting.append(state.action.id)
                else:
                    cursor[key] = _at_end(state.action, table, kind, place)
        if cursor:
            _publish(planner, state, state.mark._replace(cursor=cursor))
    return waiting


def forget_emptied(lake: Lake, planner: Planner, id_: str) -> None:
    """Makes the writers of a data object forget the partitions that are now empty, or they would load them again."""
    for action in writers_of(lake, id_):
        state = _states(lake, planner, action)[id_]
        if not (state.previous and state.mark) or state.is_adopted:
            continue
        contents = state.contents
        if contents.store.partition_columns:
            present = set(map(key_of, [*contents.partitions(), *contents.archived(), *contents.expired()]))
        else:
            rows = contents.read()
            present = {WHOLE} if rows and lake.engine.count(rows) else set()
        partitions = {key: write for key, write in state.previous.partitions.items() if key in present}
        if partitions != state.previous.partitions:
            provenance = replace(state.previous, partitions=partitions)
            _publish(planner, state, state.mark._replace(provenance=provenance.to_json()))


def _states(lake: Lake, planner: Planner, action: Runnable) -> dict[str, OutputState]:
    step = Step(lake, action, RunContext(lake.now), preview=True)
    return planner.states(step, action, {id_: lake.open(id_) for id_ in action.outputs})


def _keeping(lake: Lake, planner: Planner, ids: Collection[str]) -> Iterator[OutputState]:
    """The outputs that are not derived, of the actions that have read these data objects."""
    pipeline = lake.pipeline
    for action in pipeline.in_order({reader for id_ in ids for reader in pipeline.readers.get(id_, ())}):
        if isinstance(action, Runnable) and action.stages_outputs:
            for output, state in _states(lake, planner, action).items():
                if state.previous and kind_of(lake, action, output) != "derived":
                    yield state


def _at_end(action: Runnable, contents: Contents, kind: str, place: Any) -> Any:
    """One entry of a cursor, as if all that the input now holds had been read."""
    if kind == VERSION_KIND:
        return dict(contents.tokens(list(contents.version() or ()), exact=False))
    if isinstance(place, dict) and _PLACE in place:
        return {**place, _PLACE: place[_PLACE] and _own_cursor(contents, FileUse(), place[_PLACE])}
    return _own_cursor(contents, FileUse(appends=action.appends_any(contents.lake)), place)


def _own_cursor(contents: Contents, use: FileUse, cursor: Any) -> Any:
    if files := contents.new_files(None, EVERYTHING, use):
        return files.cursor()
    return contents.cursor_at_end(cursor)


def _publish(planner: Planner, state: OutputState, mark: Mark) -> None:
    if not moves_cursor(mark, state.mark):
        return
    if state.store.keeps_marks:
        state.contents.publish_mark(mark)
    else:
        planner.state_marks.publish_for(state.contents, mark)
