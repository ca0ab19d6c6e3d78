"""What a derived output's new rows replace, and the provenance that is stored with them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from millpond.actions.base import Runnable
from millpond.actions.step import Replacement
from millpond.run.plan.locality import PartitionMapping
from millpond.run.plan.provenance import KEPT, InputRecord, Provenance
from millpond.run.plan.staleness import OutputState
from millpond.stores.change import Partitions, Replaces
from millpond.stores.selection import PartitionValues
from millpond.stores.tracking.versions import key_of, values_of

SMALL_ROWS = 100_000
"""A result of up to this many rows is compared with the stored one, and not written if it is the same."""


def keeps_partitions(state: OutputState) -> bool:
    """Whether a partition stays when its input has expired."""
    request = state.request
    return state.store.keep_partitions and not (request.full_refresh and request.force)


def selects_groups(mapping: PartitionMapping, values: Sequence[PartitionValues]) -> bool:
    """Whether partition values name whole groups of partitions."""
    return all(name.lower() in mapping.copied for one in values for name in one)


def own_partitions(state: OutputState) -> dict[str, str]:
    """The writer's partitions. An only writer keeps those that it has no record of."""
    own = dict(state.previous.partitions) if state.previous else {}
    if state.is_only_writer and state.contents.exists and state.store.partition_columns:
        return {key: own.get(key, KEPT) for key in map(key_of, state.contents.partitions())}
    return own


def replaced_partitions(state: OutputState, going: Sequence[str], own: Sequence[str]) -> Replaces:
    """The new rows take the place of the partitions that they fall into, and of those that are going."""
    if not state.store.partition_columns:
        return "everything"
    if state.is_only_writer and len(going) == len(own) and not state.narrowing:
        return "everything"
    return Partitions(None, also=[values_of(key) for key in going])


def replacement_of(state: OutputState, replaces: Replaces | None) -> Replacement | None:
    """Says how an overwrite replaces the stored rows, and when it first compares the new ones with them."""
    store = state.store
    lake = state.lake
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


def next_provenance(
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


def build_verb(state: OutputState) -> str:
    """The word for computing all of an output."""
    return "rebuilt" if state.contents.exists else "built"


def has_dropped_inputs(state: OutputState) -> bool:
    """Whether it used to read something that it no longer does, from which its partitions may come."""
    now = {one.record.id for one in state.inputs.values()}
    return state.previous is not None and any(record.id not in now for record in state.previous.inputs.values())
