"""How far the readers of a data object have taken it in, for those who want to take rows away from it."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from millpond.actions.base import Runnable
from millpond.actions.context import RunContext
from millpond.actions.step import Step
from millpond.diagnostics import MillpondError
from millpond.run.plan.kinds import is_filled_by_partition, kind_of
from millpond.run.plan.planner import Planner
from millpond.run.plan.staleness import OutputState
from millpond.stores.store import Lake
from millpond.stores.tracking.versions import key_of


def _readers(lake: Lake, id_: str) -> list[Runnable]:
    actions = (lake.pipeline.actions[one] for one in lake.pipeline.readers.get(id_, ()))
    return [action for action in actions if isinstance(action, Runnable) and action.stages_outputs]


def _states(lake: Lake, planner: Planner, action: Runnable) -> list[OutputState]:
    step = Step(lake, action, RunContext(lake.now), preview=True)
    return list(planner.states(step, action, {id_: lake.open(id_) for id_ in action.declared_outputs}).values())


def awaited(lake: Lake, planner: Planner, id_: str) -> dict[str, str]:
    """The partitions that a reader which would keep their rows has yet to take in, each with that reader."""
    found: dict[str, str] = {}
    for action in _readers(lake, id_):
        outputs = (lake.store(one) for one in action.declared_outputs)
        keeps_rows = any(one.partition_columns or kind_of(lake, action, one.id) != "derived" for one in outputs)
        if not keeps_rows or id_ not in action.filtered_inputs or (action.mode and action.mode.reads_latest):
            continue
        try:
            pending = [key for state in _states(lake, planner, action) for key in state.inputs[id_].pending]
        except MillpondError:  # Its output cannot be reached, so nothing is known to be safe.
            pending = list(map(key_of, lake.open(id_).partitions()))
        found |= dict.fromkeys(pending, action.id)
    return found


def stranded(
    lake: Lake, planner: Planner, id_: str, keys: Collection[str] | None, undone: Collection[str]
) -> Iterator[tuple[Runnable, str]]:
    """The actions, with their inputs, that would keep rows of these partitions if those were undone.

    No keys stand for the last write. `undone` are the actions whose own work is undone with it.
    """
    for action in _readers(lake, id_):
        if action.id in undone:
            continue
        for state in _states(lake, planner, action):
            pending = {*state.inputs[id_].pending, *state.inputs[id_].deleted}
            has_taken = not pending if keys is None else not pending.issuperset(keys)
            if state.previous is None or not has_taken:
                continue
            if _mends_itself(state, id_):
                yield from stranded(lake, planner, state.store.id, None, undone)
            else:
                yield action, id_


def _mends_itself(state: OutputState, id_: str) -> bool:
    action = state.action
    mode = state.action.mode
    if action.recursive_inputs:
        return False
    if action.replaces(state.store) or (mode and mode.redoes_partitions and state.appends and state.is_only_writer):
        return True
    if mode and mode.finds_work:
        return False
    if state.appends:
        return bool(mode and mode.reads_all)  # Each copy is true of its time.
    return action.keeps_history and not is_filled_by_partition(state.lake, id_)
