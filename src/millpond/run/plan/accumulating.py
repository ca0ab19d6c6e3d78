"""Plans an append, a merge, an upsert or a history that has no cursor."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from millpond.actions.step import restricted
from millpond.diagnostics.wording import counted
from millpond.run.plan.inputs import InputState, outdated
from millpond.run.plan.kinds import is_filled_by_partition
from millpond.run.plan.provenance import STALE, InputRecord, Provenance
from millpond.run.plan.rebuilding import fresh_start, is_reproducible, loss_by_replacement, reason_to_spare, worst
from millpond.run.plan.staleness import OutputState, changed
from millpond.run.plan.work import Amount, StoppedError, Work, named, nothing
from millpond.stores import partitions as parts
from millpond.stores.selection import PartitionValues
from millpond.stores.tracking.versions import WHOLE, key_of, values_of

_RUNS_REMEMBERED = 20
"""For a retry that comes after other runs of the action."""


def plan_accumulating(state: OutputState) -> Work:
    pieces = _inputs_by_partition(state)
    cause = _cause_to_rebuild(state, pieces)
    if not cause:
        return _next_partitions(state, pieces, state.asked) if pieces else _whole(state, state.narrowing)
    start = fresh_start(state)
    fresh = start.state
    values = start.partition_values
    if pieces:
        work = _next_partitions(fresh, [fresh.inputs[one.id] for one in pieces], values)
    else:
        work = _whole(replace(fresh, is_forced=True), values)
    provenance = work.provenance or fresh.after({})
    return replace(
        work, amount="all", reason=f"rebuilt: {cause}", provenance=provenance, rebuild=start.rebuild, kept=start.kept
    )


def _cause_to_rebuild(state: OutputState, pieces: Sequence[InputState]) -> str | None:
    """Raises where the stored rows no longer fit, and a rebuild is not sure to be harmless."""
    if state.previous is None and not state.contents.exists:
        return None
    if state.request.full_refresh and not reason_to_spare(state.action):
        return "--full-refresh"
    if state.damage and (pieces or state.appends) and not _runs_every_time(state):
        if state.action.keeps_history:
            return None
        if not state.request.accept_changes:
            raise no_longer_fits(state)
    rebuilt = [one for one in pieces if one.was_rebuilt]
    if rebuilt and not state.request.accept_changes and is_reproducible(state):
        return f"{rebuilt[0].id} was rebuilt"
    if rebuilt and state.appends and not state.request.accept_changes:
        raise input_was_rebuilt(state, rebuilt[0])
    return None


def no_longer_fits(state: OutputState) -> StoppedError:
    message = f"'{state.store.id}' {state.damage}, but '{state.action.id}' has noted there how far it has read"
    hint = "to load everything again, run with --full-refresh; to go on from there, run with --accept-changes"
    if state.store.can("write files"):
        hint += "; if a program takes the files, set filesAreCollected = true"
    return StoppedError(message, state.store.origin, hint)


def input_was_rebuilt(state: OutputState, input_: InputState) -> StoppedError:
    message = f"rows of '{input_.id}' were made anew or undone after '{state.action.id}' had taken them in"
    hint = (
        f"to rebuild '{state.store.id}' too, run with --full-refresh;"
        " to go on with its rows as they are, run with --accept-changes"
    )
    return StoppedError(message, state.action.origin, hint)


def _inputs_by_partition(state: OutputState) -> list[InputState]:
    """The inputs of which it takes each partition once. None, if it has to read them whole."""
    action = state.action
    lake = state.lake
    if action.mode and (action.mode.reads_all or action.mode.reads_latest):
        return []
    filled = [state.inputs[id_] for id_ in action.filtered_inputs if is_filled_by_partition(lake, id_)]
    if not filled or action.takes_whole_snapshots:
        return filled
    main = state.inputs[action.main_input(lake)]
    leading = main if main in filled else filled[0]
    columns = {name.lower() for name in leading.contents.store.partition_columns}
    filled = [one for one in filled if columns == {name.lower() for name in one.contents.store.partition_columns}]
    if not any(one.pending for one in filled) and not state.fingerprint.may_use_clock and not state.edit:
        is_settled = state.previous is not None and not any(
            one.has_changed for one in state.inputs.values() if one not in filled
        )
        if is_settled and not state.request.full_refresh and not state.is_forced:
            return filled  # Either way there is nothing to do, which spares looking at the query.
    locality = state.locality
    if locality.is_opaque or state.fingerprint.uses_partition_values or action.recursive_inputs:
        return filled
    kept_apart = locality.kept_apart([one.id for one in filled], sorted(columns))
    return [one for one in filled if one.id in kept_apart]


def _runs_every_time(state: OutputState) -> bool:
    """A plain append and an upsert do, straight from a source."""
    is_plain = state.leading_appends or state.action.notes_last_seen
    return is_plain and all(one.is_source for one in state.inputs.values())


def _with_run(state: OutputState, provenance: Provenance) -> Provenance:
    return replace(provenance, runs=(*provenance.runs[1 - _RUNS_REMEMBERED :], state.run))


def _refuse_dropped_cursor(state: OutputState) -> None:
    request = state.request
    if state.appends and state.mark and state.mark.cursor and not (request.accept_changes or request.full_refresh):
        message = f"'{state.action.id}' has lost its incremental mode, and would append rows that it has loaded before"
        hint = "give it the mode back; to append its whole input from now on, run once with --accept-changes"
        raise StoppedError(message, state.action.origin, hint, is_edit=True)


def _whole(state: OutputState, values: Sequence[PartitionValues]) -> Work:
    """Reads all of its inputs, or of the given partitions, when they have changed."""
    previous = state.previous
    _refuse_dropped_cursor(state)
    records, news = _taken_whole(state, values)
    every_run = state.reason_for_every_run or ("it reads a source" if _runs_every_time(state) else None)
    if previous and every_run and state.run in previous.runs:
        return nothing("published by an earlier attempt")
    if previous is None:
        why = "it has no provenance yet" if state.contents.exists else "it does not exist yet"
    elif news:
        why = changed(news)
    elif every_run:
        why = every_run
    elif state.leading_appends or state.action.recursive_inputs:
        return nothing(provenance=state.after({}) if state.is_adopted or state.damage else None)
    elif state.edit:
        why = state.edit.reason
    elif state.damage:
        why = f"{state.store.id} {state.damage}"
    else:
        return nothing(provenance=state.after({}) if state.is_adopted else None)

    provenance = state.after(records, is_mixed=bool(previous and (previous.is_mixed or state.edit)))
    if previous is None:
        provenance = replace(provenance, lost_input="maybe" if state.contents.exists else "no")
    else:
        inputs = [state.inputs[id_] for id_ in state.action.filtered_inputs]
        is_log = state.appends and (bool(news) or state.fingerprint.may_use_clock) and bool(previous.partitions)
        loss = worst(previous.lost_input, loss_by_replacement(inputs), "yes" if is_log else "no")
        provenance = replace(provenance, lost_input=loss)
    if every_run:
        provenance = _with_run(state, provenance)
    if values:
        return Work("changes", f"{counted(len(values), 'partition')}: {why}", provenance, values)
    return Work("all", f"whole input: {why}", provenance)


def _taken_whole(
    state: OutputState, values: Sequence[PartitionValues]
) -> tuple[dict[str, InputRecord], list[InputState]]:
    """What is recorded of each input once it has been read whole, and the inputs that have something new."""
    reads_latest = bool(state.action.mode and state.action.mode.reads_latest)
    records = {}
    news = []
    for id_, one in state.inputs.items():
        selected = state.selected(one, values)
        keys = one.among([*one.version, *one.changes.removed], selected)
        if reads_latest:
            records[id_] = one.taken_alone(keys)
        else:
            records[id_] = one.taken(keys, exact=state.leading_appends and not one.is_source)
        is_new = bool(one.among([*one.pending, *one.deleted], selected))
        if state.leading_appends:  # Only a write of the project is a reason to append the same rows again.
            is_new = not one.is_source and (is_new or (one.is_forecast and not one.is_versioned))
        else:
            is_new = is_new or not one.is_versioned or (bool(one.expired and one.version) and not selected)
        if is_new:
            news.append(one)
    return records, news


def _next_partitions(state: OutputState, pieces: Sequence[InputState], values: Sequence[PartitionValues]) -> Work:
    """Takes the pending partitions in order: all at once, or the first where a later one may replace its rows."""
    pending = {one.id: _due(state, one, values) for one in pieces}
    records: dict[str, InputRecord] = {}
    if state.leading_appends:
        for one in pieces:
            if corrected := _already_appended(state, one, pieces, pending[one.id]):
                if not state.request.accept_changes:
                    raise _corrected(state, one, corrected)
                records[one.id] = one.taken(corrected, exact=True)
                pending[one.id] = [key for key in pending[one.id] if key not in corrected]
    if any(one.is_forecast and not one.is_versioned for one in pieces):
        return Work("changes", f"new partitions: {changed(one for one in pieces if one.is_forecast)}")
    due = sorted({key for keys in pending.values() for key in keys}, key=lambda key: parts.order(values_of(key)))
    if not due:
        is_noted = records or state.is_adopted or (state.damage and state.request.accept_changes)
        partitions = state.previous.partitions if state.previous and not state.damage else {}
        return nothing(provenance=state.after(records, partitions=partitions) if is_noted else None)

    reason = f"{counted(len(due), 'partition')}: {changed(one for one in pieces if pending[one.id])}"
    columns = pieces[0].contents.store.partition_columns
    now = _first_batch(state, pieces[0], due, values)
    reads: dict[str, Sequence[PartitionValues] | None] = {}
    for one in pieces:
        taken = [key for key in pending[one.id] if key in now]
        accepted = [key for key in one.pending if one.id in records and key not in pending[one.id]]
        records[one.id] = one.taken([*taken, *one.among(accepted, state.selected(one, values))], exact=state.appends)
        if not state.leading_appends:
            records[one.id] = outdated(records[one.id], _to_repeat(state, one, now))
        read = taken if state.leading_appends and not _are_joined(state, pieces) else now
        reads[one.id] = [values_of(key) for key in read if key in one.version]
    reads |= {id_: None for id_ in state.inputs if id_ not in reads}
    is_mixed = bool(state.previous and (state.previous.is_mixed or state.edit))
    provenance = state.after(records, is_mixed=is_mixed)
    time = time_of_load(state) if state.action.keeps_history else None
    if time:
        provenance = replace(provenance, loaded_at=time.isoformat())
    has_more = not state.leading_appends and (len(now) < len(due) or any(_to_repeat(state, one, now) for one in pieces))
    batch = restricted([values_of(key) for key in now], columns)
    amount: Amount = "changes" if state.previous or values else "all"
    return Work(amount, reason, provenance, batch, reads, has_more=has_more, time=time)


def _due(state: OutputState, input_: InputState, values: Sequence[PartitionValues]) -> list[str]:
    """The pending partitions that the values select, and those that have to come again after a correction."""
    selected = set(input_.among(input_.pending, state.selected(input_, values)))
    repeats = not state.leading_appends and not state.is_adopted
    return [key for key in input_.pending if key in selected or (repeats and input_.record.version.get(key) == STALE)]


def _are_joined(state: OutputState, pieces: Sequence[InputState]) -> bool:
    return len(pieces) > 1 and state.locality.joins([one.id for one in pieces])


def _already_appended(
    state: OutputState, input_: InputState, pieces: Sequence[InputState], pending: Sequence[str]
) -> list[str]:
    """The pending partitions from which it has appended rows before, if only through their partner in a join."""
    sides = pieces if pending and _are_joined(state, pieces) else [input_]
    return [key for key in pending if any(key in one.record.version for one in sides)]


def _corrected(state: OutputState, input_: InputState, keys: Sequence[str]) -> StoppedError:
    message = (
        f"{named(keys)} of '{input_.id}' changed after it was loaded, and appending it again would double its rows"
    )
    hint = (
        f"to rebuild '{state.store.id}', run with --full-refresh; to keep it as it is, with --accept-changes;"
        " to take corrections from now on, overwrite or merge"
    )
    return StoppedError(message, state.action.origin, hint)


def _first_batch(
    state: OutputState, input_: InputState, due: Sequence[str], values: Sequence[PartitionValues]
) -> list[str]:
    columns = input_.contents.store.partition_columns
    if state.action.takes_whole_snapshots:
        named_by_user = [name for name in columns if values and parts.has_column(values[0], name)]
        snapshot = restricted([values_of(due[0])], named_by_user or parts.delivery_columns(columns))
        return input_.among(input_.version, snapshot) or list(due[:1])
    key = {name.lower() for name in state.lake.store(state.leading_output).primary_key}
    is_apart = key.issuperset(map(str.lower, columns)) and not state.action.keeps_history
    return list(due if state.leading_appends or is_apart else due[:1])


def _to_repeat(state: OutputState, input_: InputState, now: Sequence[str]) -> list[str]:
    """The later partitions that it has taken already. They come again, so that their rows stay the newest."""
    columns = input_.contents.store.partition_columns
    key = {name.lower() for name in state.lake.store(state.leading_output).primary_key}
    if key.issuperset(map(str.lower, columns)) or state.action.recursive_inputs or WHOLE in now:
        return []
    return taken_after(state, input_, max(map(values_of, now), key=parts.order))


def taken_after(state: OutputState, input_: InputState, partition: PartitionValues) -> list[str]:
    """The partitions after this one that were taken in and are still there. Of whole snapshots, only the last."""
    start = parts.order(partition)
    later = [one for one in input_.record.version if one in input_.version and parts.order(values_of(one)) > start]
    if later and state.action.takes_whole_snapshots:
        return [key_of(max(map(values_of, later), key=parts.order))]
    return later


def time_of_load(state: OutputState) -> datetime:
    """Each partition's versions start just after those of the one before it in this run."""
    now = state.lake.now
    previous = state.previous
    if not (previous and previous.loaded_at and state.mark and state.mark.run == state.run):
        return now
    return max(now, datetime.fromisoformat(previous.loaded_at) + state.action.time_between_loads)
