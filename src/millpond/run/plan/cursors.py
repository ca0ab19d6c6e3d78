"""Plans an action whose execution mode keeps a cursor. The mode finds the rows; this decides whether it may go on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from millpond.actions.modes.base import ExecutionMode, Position
from millpond.run.plan.accumulating import input_was_rebuilt, no_longer_fits
from millpond.run.plan.inputs import InputState
from millpond.run.plan.kinds import writers_of
from millpond.run.plan.provenance import InputRecord, Provenance
from millpond.run.plan.rebuilding import fresh_start, is_reproducible, loss_by_replacement, reason_to_spare, worst
from millpond.run.plan.staleness import OutputState, changed
from millpond.run.plan.whole_partitions import by_partitions, with_partitions
from millpond.run.plan.work import Amount, StoppedError, Work, nothing
from millpond.stores.selection import PartitionValues


def plan_cursor(state: OutputState) -> Work:
    mode = state.action.mode
    assert mode
    if mode.redoes_partitions:
        state = by_partitions(state)
    if cause := _cause_to_rebuild(state, mode):
        start = fresh_start(state)
        cursor = mode.cursor_without(state.step, state.action, state.cursor, start.partition_values)
        work = _going_on(start.state, mode, Position(cursor, rebuilds=True), start.partition_values)
        return replace(work, amount="all", reason=f"rebuilt: {cause}", rebuild=start.rebuild, kept=start.kept)
    _refuse_edit(state)
    if _must_skip_rows(state, mode):
        work = _going_on(state, mode, Position(state.cursor), ())
        return replace(work, amount="none", reason="goes on from here", skips_rows=True)
    is_waiting = _waits_for_files(state, mode)
    if is_waiting or _has_nothing_new(state, mode):
        is_noted = state.is_adopted or state.edit or state.damage
        reason = "no input files" if is_waiting else "up to date"
        return nothing(reason, _provenance(state, mode, {}) if is_noted else None)
    has_changed = any(one.is_versioned and one.has_changed for one in state.inputs.values())
    is_stale = mode.recomputes and (state.edit or has_changed)
    return _going_on(state, mode, Position({} if is_stale else state.cursor), state.asked)


def _deliveries(state: OutputState, mode: ExecutionMode) -> list[InputState]:
    """The inputs that the mode goes through. The others are lookups."""
    ids = mode.increments(state.step, state.action) or [state.action.main_input(state.lake)]
    return [state.inputs[id_] for id_ in (state.inputs if mode.recomputes else ids)]


def _was_rebuilt(input_: InputState) -> bool:
    """Rows that the project has written to other files would look like a new delivery, too."""
    if input_.was_rebuilt:
        return not input_.was_replaced
    is_rewritten = bool(input_.changes.changed) and not input_.changes.only_grew and not input_.was_replaced
    store = input_.contents.store
    writers = writers_of(input_.contents.lake, input_.id)
    is_of_rows = any(writer.needs_of_outputs != "write files" for writer in writers)
    return is_rewritten and is_of_rows and store.can("read files") and not input_.is_forecast


def _adds_to_rows(state: OutputState, mode: ExecutionMode) -> bool:
    """Whether rows that it reads a second time would be there twice, or old ones would stay beside them."""
    return not (state.action.replaces(state.store) or mode.redoes_partitions or mode.consumes or mode.recomputes)


def _cause_to_rebuild(state: OutputState, mode: ExecutionMode) -> str | None:
    if state.previous is None and not state.contents.exists:
        return None
    if state.request.full_refresh and not reason_to_spare(state.action):
        return "--full-refresh"
    if state.request.accept_changes:
        return None
    if state.damage and not mode.redoes_partitions and not mode.consumes:
        raise no_longer_fits(state)
    rebuilt = [one for one in _deliveries(state, mode) if _was_rebuilt(one)]
    if rebuilt and _adds_to_rows(state, mode):
        if is_reproducible(state):
            return f"{rebuilt[0].id} was rebuilt"
        goes_forward = state.action.on_change == "forward" and not state.appends
        if not (state.action.keeps_history or state.is_quarantine or goes_forward):
            raise input_was_rebuilt(state, rebuilt[0])
    return None


def _refuse_edit(state: OutputState) -> None:
    edit = state.edit
    action = state.action
    mode = state.action.mode
    if not edit or state.request.accept_changes or action.on_change == "forward":
        return
    stored = state.contents.columns() if edit.may_replace else None
    if edit.only_adds_columns and not (stored and any(map(stored.find, edit.may_replace))):
        return
    assert state.previous and mode
    if not state.previous.partitions or mode.recomputes:
        return
    message = f"'{action.id}' has stopped: {edit.reason}, so old and new logic would mix in '{state.store.id}'"
    choices = (
        [] if reason_to_spare(state.action) else ["to rebuild it, run with --full-refresh, of all or some partitions"]
    )
    choices.append("to keep the stored rows as they are, run with --accept-changes, or set onChange = forward")
    raise StoppedError(message, action.origin, "; ".join(choices), is_edit=True)


def _must_skip_rows(state: OutputState, mode: ExecutionMode) -> bool:
    """Whether the output already holds what the mode would find. Raises if it may hold a part of that."""
    previous = state.previous
    inputs = _deliveries(state, mode)
    if previous is None or not state.leading_appends or mode.redoes_partitions or mode.recomputes:
        return False
    if state.mark is None and mode.compares_first_load(state.step, state.action):
        return False
    if not mode.consumes and any(map(_was_rebuilt, inputs)):
        return state.request.accept_changes
    stored = state.mark.cursor if state.mark else None
    has_cursor = any(key.startswith(f"{mode.cursor_kind}/") for key in state.cursor)
    # An emptied cursor is that of a mode which has taken its files away; one of other inputs is no concern.
    if has_cursor or (stored is not None and not state.cursor) or not previous.partitions or mode.starts_from_output:
        return False
    is_unchanged = not state.is_adopted and all(one.is_versioned and not one.pending for one in inputs)
    if is_unchanged or state.request.accept_changes:
        return True
    message = f"'{state.store.id}' was filled without this execution mode, which would append its rows a second time"
    hint = "to rebuild it, run with --full-refresh; to count all present input as loaded, run with --accept-changes"
    raise StoppedError(message, mode.origin, hint, is_edit=True)


def _waits_for_files(state: OutputState, mode: ExecutionMode) -> bool:
    """Whether a mode that takes its files away has none, and has already forgotten the last ones."""
    has_files = any(one.version or not one.is_versioned for one in _deliveries(state, mode))
    return mode.consumes and not has_files and not any(state.cursor.values())


def _has_nothing_new(state: OutputState, mode: ExecutionMode) -> bool:
    previous = state.previous
    if previous is None or state.is_adopted or state.queue or not mode.goes_by_versions:
        return False
    if mode.redoes_partitions:
        main = state.inputs[state.action.main_input(state.lake)]
        return not (main.pending or main.deleted or (main.is_forecast and not main.is_versioned))
    if previous.is_partial or (mode.recomputes and state.edit):
        return False
    return not any(one.has_news or (mode.recomputes and one.has_changed) for one in _deliveries(state, mode))


def _provenance(
    state: OutputState, mode: ExecutionMode, records: Mapping[str, InputRecord], **changes: Any
) -> Provenance:
    previous = state.previous
    if previous is None:
        return state.after(records, lost_input="maybe" if state.contents.exists else "no", **changes)
    is_mixed = previous.is_mixed or bool(state.edit and not mode.recomputes)
    provenance = state.after(records, is_mixed=is_mixed, **changes)
    return replace(provenance, partitions={}) if state.damage else provenance


def _going_on(state: OutputState, mode: ExecutionMode, position: Position, values: Sequence[PartitionValues]) -> Work:
    deliveries = _deliveries(state, mode)
    records = {}
    for id_, one in state.inputs.items():
        if one in deliveries and not mode.redoes_partitions:
            records[id_] = one.taken(one.among([*one.version, *one.deleted], state.selected(one, values)))
    provenance = _provenance(state, mode, records, is_partial=bool(values) and not mode.redoes_partitions)
    tracks_files = all(one.is_source and one.contents.store.can("read files") for one in deliveries)
    if state.previous and not mode.redoes_partitions and not (tracks_files and mode.tracks_files):
        provenance = replace(provenance, lost_input=worst(provenance.lost_input, loss_by_replacement(deliveries)))
    replaces_delivery = state.action.replaces(state.store) and not state.store.partition_columns
    if replaces_delivery and not mode.recomputes and not state.action.recursive_inputs:
        provenance = replace(provenance, expiries=provenance.expiries + 1)

    news = [one for one in deliveries if one.has_news]
    why = changed(news) if news else "its mode may find some"
    if state.previous is None:
        why = "it has no cursor yet"
    amount: Amount = "changes" if state.previous or values or state.contents.exists else "all"
    work = Work(amount, f"new rows: {why}", provenance, values, position=position)
    return with_partitions(state, work, position, why) if mode.redoes_partitions else work
