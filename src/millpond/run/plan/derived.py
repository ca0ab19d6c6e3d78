"""Plans an output that is overwritten and has no cursor: it is to equal its definition over all stored inputs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from millpond.actions.base import Runnable
from millpond.actions.rows import saving
from millpond.actions.step import Replacement, restricted, run_id_column
from millpond.diagnostics.wording import counted
from millpond.run.plan.incremental import incremental
from millpond.run.plan.inputs import InputState, outdated
from millpond.run.plan.locality import PartitionMapping
from millpond.run.plan.provenance import KEPT, InputRecord, Provenance
from millpond.run.plan.staleness import OutputState, changed
from millpond.run.plan.work import StoppedError, Work, named, nothing
from millpond.stores import partitions as parts
from millpond.stores.change import Partitions, Replaces
from millpond.stores.selection import PartitionValues
from millpond.stores.tracking.versions import key_of, values_of

SMALL_ROWS = 100_000
"""A result of up to this many rows is compared with the stored one, and not written if it is the same."""


def plan_derived(state: OutputState) -> Work:
    cause = _cause_to_rebuild(state)
    if not cause and not state.narrowing and _is_current(state):
        return nothing()
    mapping = state.mapping
    if state.narrowing and not (mapping and _selects_groups(mapping, state.narrowing)):
        return _narrowed(state, cause)
    work = _by_groups(state, mapping, cause) if mapping else _whole(state, cause or _cause_in_inputs(state))
    has_news = any(one.has_news for one in state.inputs.values())
    return incremental(state, work) if work.amount == "all" and has_news and not cause else work


def _cause_to_rebuild(state: OutputState) -> str | None:
    """Why all of the output has to be computed, whatever its inputs have done."""
    if state.previous is None:
        return "it has no provenance yet" if state.contents.exists else "it does not exist yet"
    if state.request.full_refresh:
        return "--full-refresh"
    if state.is_adopted:
        return "it has no provenance yet"
    if state.edit:
        return state.edit.reason
    if state.damage:
        return f"{state.store.id} {state.damage}"
    if run_id_column(state.store) and any(one.is_source for one in state.inputs.values()):
        return "each run has a partition of its own"
    return state.reason_for_every_run


def keeps_partitions(state: OutputState) -> bool:
    """Whether a partition stays when its input has expired."""
    request = state.request
    return state.store.keep_partitions and not (request.full_refresh and request.force)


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


def _selects_groups(mapping: PartitionMapping, values: Sequence[PartitionValues]) -> bool:
    return all(name.lower() in mapping.copied for one in values for name in one)


def _own(state: OutputState) -> dict[str, str]:
    """The writer's partitions. An only writer keeps those that it has no record of."""
    own = dict(state.previous.partitions) if state.previous else {}
    if state.is_only_writer and state.contents.exists and state.store.partition_columns:
        return {key: own.get(key, KEPT) for key in map(key_of, state.contents.partitions())}
    return own


def _replacing(state: OutputState, going: Sequence[str], own: Sequence[str]) -> Replaces:
    """The new rows take the place of the partitions that they fall into, and of those that are going."""
    if not state.store.partition_columns:
        return "everything"
    if state.is_only_writer and len(going) == len(own) and not state.narrowing:
        return "everything"
    return Partitions(None, also=[values_of(key) for key in going])


def _replacement(state: OutputState, replaces: Replaces | None) -> Replacement | None:
    store, lake = state.store, state.lake
    if not state.action.replaces(store) or (state.is_quarantine and replaces is None):
        return None
    # A reader that appends would take rows that were only written again for a correction, which it refuses.
    readers = (lake.pipeline.actions[id_] for id_ in lake.pipeline.readers.get(store.id, ()))
    is_appended = store.partition_columns and any(
        isinstance(one, Runnable) and one.appends_any(lake) for one in readers
    )
    compared_rows: int | None = None if state.is_adopted or is_appended else SMALL_ROWS
    if not state.contents.exists or (state.edit and state.edit.is_of_format):
        compared_rows = 0
    keeps_larger = state.is_adopted and keeps_partitions(state) and not state.request.full_refresh
    return Replacement(replaces, compared_rows, state.stamps, keeps_larger and not state.narrowing)


def _provenance(
    state: OutputState, records: dict[str, InputRecord], *, loses_rows: bool, is_partial: bool = False
) -> Provenance:
    """With `loses_rows`, stored rows go because a new delivery has taken the place of their input."""
    before = state.previous
    provenance = state.after(records, is_partial=is_partial, lost_input="no", is_mixed=False)
    if before is None:
        return provenance
    if loses_rows:
        return replace(provenance, expiries=before.expiries + 1)
    is_remade = state.request.full_refresh or state.edit or any(one.was_rebuilt for one in state.inputs.values())
    return replace(provenance, generation=state.run[:8]) if is_remade and not state.is_adopted else provenance


def _verb(state: OutputState) -> str:
    return "rebuilt" if state.contents.exists else "built"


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


def _has_new_inputs(state: OutputState) -> bool:
    """Whether it used to read something that it no longer does, from which its partitions may come."""
    now = {one.record.id for one in state.inputs.values()}
    return state.previous is not None and any(record.id not in now for record in state.previous.inputs.values())


def _whole(state: OutputState, cause: str) -> Work:
    """Computes everything. A partition that gets no rows is emptied, unless what it was made from has expired."""
    store, own = state.store, _own(state)
    records = {id_: one.taken_alone() for id_, one in state.inputs.items()}
    provenance = _provenance(state, records, loses_rows=bool(_losing_inputs(state)))
    reason = f"{_verb(state)}: {cause}"
    if state.is_quarantine:
        return Work("all", reason, provenance)
    if not store.partition_columns or saving.deletes_first(state.action.save_mode(store)):
        return Work("all", reason, provenance, replacement=_replacement(state, None))
    if run_id_column(store):
        return Work("all", reason, provenance, keeps_unwritten=True)
    if not keeps_partitions(state):
        kept = []
    elif state.is_dated_by_run or _has_new_inputs(state) or (state.previous and state.previous.is_partial):
        kept = list(own)
    else:
        kept = [key for key, write in own.items() if write == KEPT or _losing_inputs(state, key)]
    if state.contents.archived() and not _losing_inputs(state):
        kept = []  # They hold rows that are computed again, and that housekeeping will move again.
    going = own.keys() - set(kept)
    replacement = _replacement(state, _replacing(state, sorted(going), list(own)))
    return Work("all", reason, provenance, replacement=replacement, kept=kept, is_kept_unless_written=True)


def _narrowed(state: OutputState, cause: str | None) -> Work:
    """Computes the result of just the given partitions, although that may not be all that the definition gives."""
    values, previous = state.narrowing, state.previous
    written = restricted(values, state.store.partition_columns)
    records, news = {}, []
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
    provenance = _provenance(state, records, loses_rows=loses_rows, is_partial=not reads_latest)
    why = cause or (changed(news) if news else "it is asked for")
    reason = f"{counted(len(values), 'partition')}: {why}"
    keeps_others = bool(state.store.partition_columns) and not written
    replacement = None if run_id_column(state.store) else _replacement(state, None)
    return Work("changes", reason, provenance, values, replacement=replacement, keeps_unwritten=keeps_others)


class _Groups:
    """The output's partitions in groups, each of which is made from some partitions of the inputs and no others."""

    def __init__(self, state: OutputState, mapping: PartitionMapping) -> None:
        self._state, self._mapping = state, mapping
        self.inputs = [state.inputs[id_] for id_ in mapping.inputs]
        self._known: dict[str, dict[str, str]] = {}

    def of(self, input_: InputState, keys: Iterable[str]) -> list[str]:
        """The group that each of an input's partitions belongs to."""
        if input_.id not in self._known:
            every = list({**input_.record.version, **input_.version})
            groups = self._mapping.groups(input_.id, [values_of(key) for key in every])
            self._known[input_.id] = dict(zip(every, map(key_of, groups), strict=True))
        return [self._known[input_.id][key] for key in keys]

    def members(self, input_: InputState, groups: set[str]) -> list[str]:
        """The partitions of an input, present or gone, that belong to these groups."""
        every = list({**input_.record.version, **input_.version})
        return [key for key, group in zip(every, self.of(input_, every), strict=True) if group in groups]

    def stored(self, keys: Iterable[str], groups: Iterable[str]) -> list[str]:
        """Those of the output's partitions that belong to these groups."""
        matches = parts.matcher([values_of(group) for group in groups], self._state.contents.typing())
        return [key for key in keys if matches(values_of(key))]


def _by_groups(state: OutputState, mapping: PartitionMapping, cause: str | None) -> Work:
    """Replaces the groups of partitions whose input has changed, and never one whose input has partly expired."""
    groups = _Groups(state, mapping)
    lookups = [one for id_, one in state.inputs.items() if id_ not in mapping.inputs]
    if not cause and (stale := [one for one in lookups if one.has_changed]):
        cause = changed(stale)
    if not cause and state.previous and state.previous.is_partial:
        cause = "its last run was narrowed"
    live = {group for one in groups.inputs for group in groups.of(one, one.version)}
    expired = {group for one in groups.inputs for group in groups.of(one, one.expired)}
    touched = {group for one in groups.inputs for group in groups.of(one, [*one.pending, *one.deleted])}
    own = _own(state)
    frozen = expired if keeps_partitions(state) else set()
    due = (touched | expired | (live if cause else set())) - frozen
    blocked = touched & frozen
    is_limited = bool(state.asked) and _selects_groups(mapping, state.asked)
    if is_limited:
        due, blocked = (set(groups.stored(some, map(key_of, state.asked))) for some in (due, blocked))
    if blocked and not state.request.accept_changes:
        raise partly_expired(state, blocked)
    if state.contents.archived() and not (cause or frozen or is_limited) and _touches_archive(state, groups, due):
        cause, due = "an archived partition changed", due | live

    records = {one.id: one.taken_alone() for one in lookups}
    for one in groups.inputs:
        record = one.taken(groups.members(one, due | blocked))
        dropped = set() if frozen else set(one.expired).intersection(groups.members(one, due))
        record = replace(record, version={key: token for key, token in record.version.items() if key not in dropped})
        records[one.id] = outdated(record, groups.members(one, live - due - frozen)) if cause else record
    provenance = _provenance(state, records, loses_rows=False)
    going = set(groups.stored(own, due))
    if cause and not is_limited and not _has_new_inputs(state):
        going |= {key for key, write in own.items() if write != KEPT} - set(groups.stored(own, frozen))
    if not is_limited and (not keeps_partitions(state) or (cause and state.contents.archived() and not frozen)):
        going |= own.keys() - set(groups.stored(own, live - due))
    kept = sorted(own.keys() - going - set(groups.stored(own, live - frozen)))
    needs_values = bool(state.action.mode) or state.fingerprint.uses_partition_values
    is_whole = bool(cause) and not is_limited and live <= due and not (needs_values and due)
    if not (due or going or is_whole):
        return nothing(provenance=provenance if blocked or (cause and not is_limited) else None)

    replacement = _replacement(state, _replacing(state, sorted(going), list(own)) if is_whole else _some(going))
    if is_whole:
        return Work("all", f"{_verb(state)}: {cause}", provenance, replacement=replacement, kept=kept)
    reads: dict[str, Sequence[PartitionValues] | None] = {one.id: None for one in lookups}
    for one in groups.inputs:
        reads[one.id] = [values_of(key) for key in groups.members(one, due) if key in one.version]
    values = restricted([values_of(group) for group in sorted(due)], mapping.columns)
    if cause and not is_limited:
        return Work("all", f"{_verb(state)}: {cause}", provenance, values, reads, replacement, kept=kept)
    news = [one for one in groups.inputs if one.has_changed]
    why = cause or (changed(news) if news else "keepPartitions is false")
    reason = f"{counted(len(due) or len(going), 'partition')}: {why}"
    return Work("changes", reason, provenance, values, reads, replacement, kept=kept)


def _some(going: Iterable[str]) -> Partitions:
    return Partitions(None, also=[values_of(key) for key in sorted(going)])


def _touches_archive(state: OutputState, groups: _Groups, due: set[str]) -> bool:
    return bool(groups.stored(map(key_of, state.contents.archived()), due))


def partly_expired(state: OutputState, groups: set[str]) -> StoppedError:
    """The stop for partitions that can neither take their new input nor be computed again."""
    id_ = state.store.id
    message = f"{named(sorted(groups))} of '{id_}' has new input, but some of the input that it was made from is gone"
    hint = (
        f"to compute it from what is left, set keepPartitions = false on '{id_}' or run with --full-refresh --force;"
        " to leave it as it is, run with --accept-changes"
    )
    return StoppedError(message, state.action.origin, hint)
