"""Plans an output that is overwritten and has no cursor: it is to equal its definition over all stored inputs."""

from __future__ import annotations

from millpond.actions.rows import saving
from millpond.actions.step import restricted, run_id_column
from millpond.diagnostics.wording import counted
from millpond.run.plan.groups import plan_by_groups
from millpond.run.plan.incremental import incremental
from millpond.run.plan.inputs import InputState, outdated
from millpond.run.plan.overwriting import (
    build_verb,
    has_dropped_inputs,
    keeps_partitions,
    next_provenance,
    own_partitions,
    replaced_partitions,
    replacement_of,
    selects_groups,
)
from millpond.run.plan.provenance import KEPT
from millpond.run.plan.staleness import OutputState, changed
from millpond.run.plan.work import Work, nothing
from millpond.stores.tracking.versions import values_of


def plan_derived(state: OutputState) -> Work:
    cause = _cause_to_rebuild(state)
    if not cause and not state.narrowing and _is_current(state):
        return nothing()
    mapping = state.mapping
    if state.narrowing and not (mapping and selects_groups(mapping, state.narrowing)):
        return _narrowed(state, cause)
    if mapping:
        work = plan_by_groups(state, mapping, cause, is_outdated=bool(cause and _cause_in_output(state)))
    else:
        work = _whole(state, cause or _cause_in_inputs(state))
    has_news = any(one.has_news for one in state.inputs.values())
    return incremental(state, work) if work.amount == "all" and has_news and not cause else work


def _cause_to_rebuild(state: OutputState) -> str | None:
    """Why all of the output has to be computed, whatever its inputs have done."""
    if state.previous is None:
        return "it has no provenance yet" if state.contents.exists else "it does not exist yet"
    if state.request.full_refresh:
        return "--full-refresh"
    return _cause_in_output(state)


def _cause_in_output(state: OutputState) -> str | None:
    """Why none of the stored rows can be relied on. Unlike a refresh, this outlasts a run of just some partitions."""
    if state.is_adopted:
        return "it has no provenance yet"
    if state.edit:
        return state.edit.reason
    if state.damage:
        return f"{state.store.id} {state.damage}"
    if run_id_column(state.store) and any(one.is_source for one in state.inputs.values()):
        return "each run has a partition of its own"
    return state.reason_for_every_run


def _is_current(state: OutputState) -> bool:
    assert state.previous
    inputs = state.inputs.values()
    if state.previous.is_partial or any(one.has_news for one in inputs):
        return False
    if state.store.partition_columns and not state.store.keep_partitions and KEPT in state.previous.partitions.values():
        return False
    # A source that has been cleared altogether is waiting for its next delivery.
    expiring = [one for one in inputs if one.expired and (one.version or not one.is_source)]
    if not expiring or not state.store.partition_columns:
        return not expiring
    mapping = state.mapping
    return state.store.keep_partitions and (not mapping or all(one.id in mapping.inputs for one in expiring))


def _cause_in_inputs(state: OutputState) -> str:
    if inputs := [one for one in state.inputs.values() if one.has_changed]:
        return changed(inputs)
    assert state.previous
    return "its last run was narrowed" if state.previous.is_partial else "keepPartitions is false"


def _losing_inputs(state: OutputState, key: str | None = None) -> list[InputState]:
    """The inputs that have lost rows which may have made a partition. Those of a lookup have not."""
    losing = [one for one in state.inputs.values() if one.has_lost_rows and one.id in state.action.filtered_inputs]
    if not losing or len(state.inputs) == 1:
        return losing
    makers = set(state.locality.driving_inputs)
    # A partition that is named by a date or a number may well be a delivery of the input that gives that value.
    for column, value in values_of(key).items() if key else ():
        if value and value[0].isdigit():
            makers |= state.locality.inputs_of(column)
    return [one for one in losing if one.id in makers]


def _whole(state: OutputState, cause: str) -> Work:
    """Computes everything. A partition that gets no rows is emptied, unless what it was made from has expired."""
    store = state.store
    own = own_partitions(state)
    records = {id_: one.taken_alone() for id_, one in state.inputs.items()}
    provenance = next_provenance(state, records, loses_rows=bool(_losing_inputs(state)))
    reason = f"{build_verb(state)}: {cause}"
    if state.is_quarantine:
        return Work("all", reason, provenance)
    if not store.partition_columns or saving.deletes_first(state.action.save_mode(store)):
        return Work("all", reason, provenance, replacement=replacement_of(state, None))
    if run_id_column(store):
        return Work("all", reason, provenance, keeps_unwritten=True)
    if not keeps_partitions(state):
        kept = []
    elif state.is_dated_by_run or has_dropped_inputs(state) or (state.previous and state.previous.is_partial):
        kept = list(own)
    else:
        kept = [key for key, write in own.items() if write == KEPT or _losing_inputs(state, key)]
    if state.contents.archived() and not _losing_inputs(state):
        kept = []  # They hold rows that are computed again, and that housekeeping will move again.
    going = own.keys() - set(kept)
    replacement = replacement_of(state, replaced_partitions(state, sorted(going), list(own)))
    return Work("all", reason, provenance, replacement=replacement, kept=kept, is_kept_unless_written=True)


def _narrowed(state: OutputState, cause: str | None) -> Work:
    """Computes the result of just the given partitions, although that may not be all that the definition gives."""
    values = state.narrowing
    previous = state.previous
    written = restricted(values, state.store.partition_columns)
    records = {}
    news = []
    for id_, one in state.inputs.items():
        selected = state.selected(one, values)
        keys = one.among(one.version, selected)
        is_different = bool(one.among(one.pending, selected)) or not one.is_versioned
        if written and selected:
            records[id_] = one.taken(keys)
        else:
            records[id_] = one.taken_alone(keys)
            is_different = is_different or one.record.version.keys() != set(keys)
        if is_different:
            news.append(one)
    is_exact = previous is not None and (previous.is_partial or not written)
    if not cause and not news and (is_exact or _is_current(state)):
        return nothing()
    if written and (cause or any(not state.selected(one, values) for one in news)):
        for id_, one in state.inputs.items():
            others = records[id_].version.keys() - one.among(one.version, state.selected(one, values))
            records[id_] = outdated(records[id_], others)
    reads_latest = bool(state.action.mode and state.action.mode.reads_latest)
    loses_rows = not written and bool(news)
    provenance = next_provenance(state, records, loses_rows=loses_rows, is_partial=not reads_latest)
    why = cause or (changed(news) if news else "it is asked for")
    reason = f"{counted(len(values), 'partition')}: {why}"
    keeps_others = bool(state.store.partition_columns) and not written
    replacement = None if run_id_column(state.store) else replacement_of(state, None)
    return Work("changes", reason, provenance, values, replacement=replacement, keeps_unwritten=keeps_others)
