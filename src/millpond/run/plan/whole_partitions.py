"""Plans an action whose mode takes whole partitions, and redoes those that were corrected."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from millpond.actions.modes.base import Position
from millpond.actions.step import Step, restricted
from millpond.diagnostics.wording import counted
from millpond.run.plan.accumulating import taken_after, time_of_load
from millpond.run.plan.inputs import InputState, outdated
from millpond.run.plan.staleness import OutputState
from millpond.run.plan.work import StoppedError, Work, named
from millpond.stores import partitions as parts
from millpond.stores.selection import PartitionValues
from millpond.stores.store import Store
from millpond.stores.tracking.versions import compare, values_of


def with_partitions(state: OutputState, work: Work, position: Position, why: str) -> Work:
    """The work, with all that the mode has to know of the main input's partitions."""
    main = state.inputs[state.action.main_input(state.lake)]
    _refuse_doubling(state, main)
    due = main.among([*main.pending, *main.deleted], state.selected(main, state.queue or work.partition_values))
    repeats = [] if position.rebuilds else _later_partitions(state, main, due)
    position = replace(
        position,
        pending=[values_of(key) for key in main.pending],
        deleted=[values_of(key) for key in main.deleted],
        repeats=[values_of(key) for key in repeats],
        queue=state.queue,
        one_at_a_time=bool(state.queue) or state.action.takes_whole_snapshots or _joins_across_partitions(state, main),
    )
    count = len({*due, *repeats})
    reason = f"{counted(count, 'partition') if count else 'new partitions'}: {why}"
    work = replace(work, reason=reason, position=position, main_input=main)
    if not (state.action.keeps_history and work.provenance):
        return work
    time = time_of_load(state)
    return replace(work, provenance=replace(work.provenance, loaded_at=time.isoformat()), time=time)


def one_at_a_time(work: Work) -> Work:
    """The same work, for partitions that have turned out to share a key."""
    return replace(work, position=work.position and replace(work.position, one_at_a_time=True))


def _later_partitions(state: OutputState, main: InputState, due: Sequence[str]) -> list[str]:
    """Those taken before that may hold newer rows of the due ones' keys, and so have to come again after them."""
    action = state.action
    output = state.lake.store(state.leading_output)
    shared = set(map(str.lower, _shared_columns(output, main)))
    is_by_key = action.save_mode(output) == "Merge" and not shared.issubset(map(str.lower, output.primary_key))
    has_own_order = action.recursive_inputs or action.optional_setting("source_timestamp_column", str)
    if not (is_by_key or action.takes_whole_snapshots) or has_own_order:
        return []
    starts = state.queue or [values_of(key) for key in due if key in main.version]
    return taken_after(state, main, min(starts, key=parts.order)) if starts else []


def _joins_across_partitions(state: OutputState, main: InputState) -> bool:
    """Whether rows of one input's partition would meet those of another's, if both partitions were read together."""
    columns = _shared_columns(state.lake.store(state.leading_output), main)
    inputs = (state.inputs[id_] for id_ in state.action.filtered_inputs)
    ids = [one.id for one in inputs if columns and _has_column(one, columns[0])]
    if len(ids) < 2 or state.locality.is_opaque or not state.locality.joins(ids):
        return False
    return bool(state.locality.obstacles(ids, columns))


def after_choice(state: OutputState, work: Work, step: Step, queue: Sequence[PartitionValues]) -> Work:
    """The work once the mode has chosen the partitions of the step, and the queue of those that follow."""
    main = work.main_input
    values = step.partition_values
    if main is None or work.provenance is None:
        return work
    record = main.taken(main.among([*main.version, *main.deleted], state.selected(main, values)), exact=True)
    if queue:  # If the run ends before their turn, the next one takes them.
        record = outdated(record, main.among(record.version, state.selected(main, queue)))
    provenance = replace(work.provenance, inputs={**work.provenance.inputs, main.address: record})
    if work.rebuild or not values:
        return replace(work, provenance=provenance)
    why = work.reason.partition(": ")[2]
    return replace(work, provenance=provenance, reason=f"{counted(len(values) + len(queue), 'partition')}: {why}")


def by_partitions(state: OutputState) -> OutputState:
    """The state with the main input's partitions held against those that the output has."""
    lake = state.lake
    action = state.action
    main = state.inputs[action.main_input(lake)]
    if not main.is_versioned and not main.is_forecast and main.is_source:
        version = main.contents.partition_checksums()
        changes = compare(version, main.record.version)
        main = replace(main, version=version, changes=changes, expired=changes.removed)
    shared = _shared_columns(state.store, main)
    if shared and state.contents.exists and not state.is_quarantine:
        main = _held_against_output(state, main, shared)
    return replace(state, inputs={**state.inputs, main.id: main})


def _shared_columns(output: Store, input_: InputState) -> list[str]:
    """The partition columns that both have."""
    return [name for name in output.partition_columns if _has_column(input_, name)]


def _has_column(input_: InputState, name: str) -> bool:
    return name.lower() in map(str.lower, input_.contents.store.partition_columns)


def _held_against_output(state: OutputState, main: InputState, columns: Sequence[str]) -> InputState:
    """A partition that the output lacks is loaded again. With no record, one that it has counts as loaded."""
    contents = state.contents
    previous = state.previous
    there = restricted([*contents.partitions(), *contents.archived(), *contents.expired()], columns)
    is_there = parts.matcher(there, contents.typing())
    if previous is None:
        loaded = [key for key in main.version if is_there(values_of(key))]
        record = main.taken(loaded)
        return replace(main, record=record, changes=main.changes._replace(added=sorted(main.version.keys() - loaded)))
    had_rows = parts.matcher(restricted([*map(values_of, previous.partitions)], columns), contents.typing())
    pending = set(main.pending)
    unchanged = (key for key in main.version if key not in pending)
    missing = [key for key in unchanged if had_rows(values_of(key)) and not is_there(values_of(key))]
    if not missing:
        return main
    version = {key: token for key, token in main.record.version.items() if key not in set(missing)}
    changes = main.changes._replace(added=[*main.changes.added, *missing])
    return replace(main, record=replace(main.record, version=version), changes=changes)


def _refuse_doubling(state: OutputState, main: InputState) -> None:
    """A corrected partition is replaced. That cannot be done where its rows lie among others."""
    if not main.changes.changed or state.request.accept_changes:
        return
    is_archived = parts.matcher(state.contents.archived(), state.contents.typing())
    is_replaceable = state.is_only_writer and bool(state.store.partition_columns)
    stuck = [
        key
        for key in main.changes.changed
        if is_archived(values_of(key)) or (state.appends and not is_replaceable and not state.is_quarantine)
    ]
    if stuck:
        message = (
            f"{named(stuck)} of '{main.id}' changed after it was loaded, and loading it again would double its rows"
        )
        hint = f"to rebuild '{state.store.id}', run with --full-refresh; to keep it as it is, with --accept-changes"
        raise StoppedError(message, state.action.origin, hint)
