"""Plans a derived output whose partitions each follow from some partitions of its inputs, and from no others."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from millpond.actions.step import restricted
from millpond.diagnostics.wording import counted
from millpond.run.plan.inputs import InputState, outdated
from millpond.run.plan.locality import PartitionMapping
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
from millpond.run.plan.provenance import KEPT, InputRecord
from millpond.run.plan.staleness import OutputState, changed
from millpond.run.plan.work import StoppedError, Work, named, nothing
from millpond.stores import partitions as parts
from millpond.stores.change import Partitions
from millpond.stores.selection import PartitionValues
from millpond.stores.tracking.versions import key_of, values_of


def plan_by_groups(state: OutputState, mapping: PartitionMapping, cause: str | None, *, is_outdated: bool) -> Work:
    """Replaces the groups of partitions whose input has changed, and never one whose input has partly expired.

    `cause` says why every group has to be computed, if that is so. With `is_outdated`, it still holds in the next run
    for the groups that this one leaves out.
    """
    planner = _GroupPlanner(state, mapping, cause, is_outdated=is_outdated)
    planner.choose_groups()
    return planner.work()


class _GroupPlanner:
    """Decides which groups are computed, which stored partitions go, and what is recorded of each input."""

    def __init__(self, state: OutputState, mapping: PartitionMapping, cause: str | None, *, is_outdated: bool) -> None:
        self._state = state
        self._mapping = mapping
        self._groups = _Groups(state, mapping)
        self._lookups = [one for id_, one in state.inputs.items() if id_ not in mapping.inputs]
        self._cause = cause
        self._is_outdated = is_outdated
        self._is_limited = bool(state.asked) and selects_groups(mapping, state.asked)
        """Whether the user's partition values leave some groups out."""
        self._live: set[str] = set()
        """The groups that have input."""
        self._frozen: set[str] = set()
        """Those that stay as they are, because some of their input has expired."""
        self._due: set[str] = set()
        """Those to compute."""
        self._blocked: set[str] = set()
        """The frozen ones that have new input."""

    def choose_groups(self) -> None:
        """Sorts the groups by what is to be done with them. Raises if a frozen one has new input."""
        state = self._state
        groups = self._groups
        if cause := self._cause_for_all_groups():
            self._cause = self._cause or cause
            self._is_outdated = True
        self._live = {group for one in groups.inputs for group in groups.of(one, one.version)}
        expired = {group for one in groups.inputs for group in groups.of(one, one.expired)}
        touched = {group for one in groups.inputs for group in groups.of(one, [*one.pending, *one.deleted])}
        self._frozen = expired if keeps_partitions(state) else set()
        self._due = (touched | expired | (self._live if self._cause else set())) - self._frozen
        self._blocked = touched & self._frozen
        if self._is_limited:
            self._due = set(groups.stored(self._due, map(key_of, state.asked)))
            self._blocked = set(groups.stored(self._blocked, map(key_of, state.asked)))
        if self._blocked and not state.request.accept_changes:
            raise partly_expired(state, self._blocked)
        archived = state.contents.archived()
        may_widen = archived and not (self._cause or self._frozen or self._is_limited)
        if may_widen and groups.stored(map(key_of, archived), self._due):
            self._cause = "an archived partition changed"
            self._due |= self._live

    def work(self) -> Work:
        """The work that computes the due groups."""
        state = self._state
        due = self._due
        provenance = next_provenance(state, self._input_records(), loses_rows=False)
        own = own_partitions(state)
        going = self._going(own)
        kept = sorted(own.keys() - going - set(self._groups.stored(own, self._live - self._frozen)))
        is_rebuild = bool(self._cause) and not self._is_limited
        needs_values = bool(state.action.mode) or state.fingerprint.uses_partition_values
        rebuild_reason = f"{build_verb(state)}: {self._cause}"
        if is_rebuild and self._live <= due and not (needs_values and due):
            replacement = replacement_of(state, replaced_partitions(state, sorted(going), list(own)))
            return Work("all", rebuild_reason, provenance, replacement=replacement, kept=kept)
        if not (due or going):
            return nothing(provenance=provenance if self._blocked or is_rebuild else None)

        replacement = replacement_of(state, Partitions(None, also=[values_of(key) for key in sorted(going)]))
        values = restricted([values_of(group) for group in sorted(due)], self._mapping.columns)
        if is_rebuild:
            return Work("all", rebuild_reason, provenance, values, self._reads(), replacement, kept=kept)
        news = [one for one in self._groups.inputs if one.has_changed]
        why = self._cause or (changed(news) if news else "keepPartitions is false")
        reason = f"{counted(len(due) or len(going), 'partition')}: {why}"
        return Work("changes", reason, provenance, values, self._reads(), replacement, kept=kept)

    def _cause_for_all_groups(self) -> str | None:
        if stale := [one for one in self._lookups if one.has_changed]:
            return changed(stale)
        previous = self._state.previous
        return "its last run was narrowed" if previous and previous.is_partial else None

    def _input_records(self) -> dict[str, InputRecord]:
        """How far each input will have been taken in, once the due groups are stored."""
        groups = self._groups
        records = {one.id: one.taken_alone() for one in self._lookups}
        for one in groups.inputs:
            record = one.taken(groups.members(one, self._due | self._blocked))
            dropped = set() if self._frozen else set(one.expired).intersection(groups.members(one, self._due))
            version = {key: token for key, token in record.version.items() if key not in dropped}
            record = replace(record, version=version)
            if self._is_outdated:  # The groups that this run leaves out are due in the next.
                record = outdated(record, groups.members(one, self._live - self._due - self._frozen))
            records[one.id] = record
        return records

    def _going(self, own: dict[str, str]) -> set[str]:
        """The stored partitions that are replaced, or emptied if they get no rows."""
        state = self._state
        groups = self._groups
        going = set(groups.stored(own, self._due))
        if self._is_limited:
            return going
        if self._cause and not has_dropped_inputs(state):
            going |= {key for key, write in own.items() if write != KEPT} - set(groups.stored(own, self._frozen))
        if not keeps_partitions(state) or (self._cause and state.contents.archived() and not self._frozen):
            going |= own.keys() - set(groups.stored(own, self._live - self._due))
        return going

    def _reads(self) -> dict[str, Sequence[PartitionValues] | None]:
        """By input, the partitions to read. A lookup is read whole."""
        reads: dict[str, Sequence[PartitionValues] | None] = {one.id: None for one in self._lookups}
        for one in self._groups.inputs:
            reads[one.id] = [values_of(key) for key in self._groups.members(one, self._due) if key in one.version]
        return reads


class _Groups:
    """The output's partitions in groups, each of which is made from some partitions of the inputs and no others."""

    def __init__(self, state: OutputState, mapping: PartitionMapping) -> None:
        self._state = state
        self._mapping = mapping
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


def partly_expired(state: OutputState, groups: set[str]) -> StoppedError:
    """The stop for partitions that can neither take their new input nor be computed again."""
    id_ = state.store.id
    message = f"{named(sorted(groups))} of '{id_}' has new input, but some of the input that it was made from is gone"
    hint = (
        f"to compute it from what is left, set keepPartitions = false on '{id_}' or run with --full-refresh --force;"
        " to leave it as it is, run with --accept-changes"
    )
    return StoppedError(message, state.action.origin, hint)
