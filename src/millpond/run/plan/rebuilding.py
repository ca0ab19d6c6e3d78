"""Plans a fresh start for an output that adds to its stored rows, without dropping those that cannot be made again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from millpond.actions.base import Runnable
from millpond.actions.step import restricted
from millpond.diagnostics import ProjectError
from millpond.run.plan.inputs import InputState
from millpond.run.plan.provenance import InputRecord, Loss
from millpond.run.plan.staleness import OutputState
from millpond.run.plan.work import Rebuild, StoppedError
from millpond.run.plan.writers import writers_marks
from millpond.stores import partitions as parts
from millpond.stores.change import Partitions, Replaces
from millpond.stores.selection import PartitionValues
from millpond.stores.tracking.versions import Changes, key_of, values_of

FORCE_HINT = "to drop them, add --force; to go on with the stored rows as they are, run with --accept-changes"
_LOSSES: tuple[Loss, ...] = ("no", "maybe", "yes")


class FreshStart(NamedTuple):
    rebuild: Rebuild
    state: OutputState
    """The output as if it had never taken in what is rebuilt."""
    partition_values: Sequence[PartitionValues]
    """What is rebuilt, if not everything."""
    kept: Sequence[str]


def reason_to_spare(action: Runnable) -> str | None:
    """Why `--full-refresh` leaves an action's outputs as they are."""
    mode = action.mode
    if action.keeps_history:
        return "a history is never discarded"
    if mode and mode.consumes:
        return "the files that it has loaded are gone"
    if mode and mode.end_of_chain:
        return "it goes by its alternativeOutputId"
    return None


def worst(*losses: Loss) -> Loss:
    return max(losses, key=_LOSSES.index)


def loss_by_replacement(inputs: Sequence[InputState]) -> Loss:
    """Whether new deliveries have taken the place of earlier ones. A table may just have had rows updated."""
    replaced = [one for one in inputs if one.was_replaced]
    if any(not one.is_source or one.contents.store.can("read files") for one in replaced):
        return "yes"
    return "maybe" if replaced else "no"


def _losses(state: OutputState) -> tuple[Loss, list[PartitionValues]]:
    """Whether input that was taken in is gone, and from which partitions. An empty one stands for any."""
    if state.previous is None:
        return ("maybe", [{}]) if state.contents.exists else ("no", [])
    mode = state.action.mode
    inputs = [state.inputs[id_] for id_ in state.action.filtered_inputs]
    if mode and not state.is_adopted and all(one.is_source for one in inputs):
        known = mode.lost_partitions(state.step, state.action, state.cursor)
        if known is not None and state.previous.lost_input == "no":
            return ("yes" if known else "no"), known
    redoes_partitions = bool(mode and mode.redoes_partitions)
    loss = worst(state.previous.lost_input, "no" if redoes_partitions else loss_by_replacement(inputs))
    expired = [values_of(key) for one in inputs for key in one.expired]
    if loss != "no" and not (redoes_partitions and loss == "maybe"):
        return worst(loss, "yes" if expired else "no"), [{}]
    return ("yes" if expired else "no"), expired


def is_reproducible(state: OutputState) -> bool:
    """Whether a rebuild would give the stored rows if the input had not been rebuilt, so that nobody need be asked."""
    previous = state.previous
    fingerprint = state.fingerprint
    if previous is None or previous.is_mixed or state.edit or reason_to_spare(state.action) or state.asked:
        return False
    if len(state.inputs) > 1 or state.action.recursive_inputs or fingerprint.uses_python or fingerprint.may_use_clock:
        return False
    return state.is_only_writer and state.store.can_be_replaced and _losses(state)[0] == "no"


def fresh_start(state: OutputState) -> FreshStart:
    """Raises if rows would be lost: another writer's, or those whose input is gone unless that is forced."""
    store = state.store
    values = state.asked
    shared = _shared_columns(state)
    if values and not all(name.lower() in map(str.lower, shared) for one in values for name in one):
        message = f"'{store.id}' is not partitioned like its input, so the rows of some partitions cannot be rebuilt"
        raise ProjectError(message, store.origin_of("partitions"), "leave out the partition values to rebuild all")
    loss, lost = ("no", []) if state.request.force or state.damage else _losses(state)
    stored = list(map(key_of, state.contents.partitions())) if state.contents.exists and shared else []
    is_sparing = bool(shared) and not state.request.force and not state.contents.archived()
    if is_sparing and (loss == "no" or restricted(lost, shared)):
        values, is_partial = _rebuildable(state, shared, restricted(lost, shared), stored)
        loss = "no"
    else:
        is_partial = bool(values)
    if loss == "yes" and state.appends:
        message = f"--full-refresh would drop the rows of '{store.id}' whose input is gone"
        raise StoppedError(message, state.action.origin, FORCE_HINT)
    going = stored if not is_partial else _matching(state, stored, values)
    replaces = _replaces(state, values if is_partial else (), going)
    kept = [] if state.asked else sorted(set(stored) - set(going))
    values = values if is_partial else ()
    return FreshStart(Rebuild(replaces, loss), _forgetting(state, values, is_partial), values, kept)


def _shared_columns(state: OutputState) -> list[str]:
    """The partition columns of the output that it has from its main input."""
    if not state.inputs:
        return []
    source = state.lake.store(state.action.main_input(state.lake))
    names = {name.lower() for name in source.partition_columns}
    return [name for name in state.store.partition_columns if name.lower() in names]


def _matching(state: OutputState, keys: Sequence[str], values: Sequence[PartitionValues]) -> list[str]:
    matches = parts.matcher(values, state.contents.typing())
    return [key for key in keys if matches(values_of(key))]


def _rebuildable(
    state: OutputState, columns: Sequence[str], lost: Sequence[PartitionValues], stored: Sequence[str]
) -> tuple[Sequence[PartitionValues], bool]:
    """The partitions whose input is all there, and whether some stored ones are not among them."""
    main = state.inputs[state.action.main_input(state.lake)]
    there = main.version or map(key_of, main.contents.partitions())
    groups = restricted([values_of(key) for key in main.among([*there, *main.deleted], state.asked)], columns)
    is_lost = parts.matcher(lost, state.contents.typing())
    whole = [group for group in groups if not is_lost(group)]
    if not state.asked and len(_matching(state, stored, whole)) == len(stored):
        return (), False
    if not whole:
        message = f"--full-refresh would drop rows of '{state.store.id}', as the input of each partition is gone"
        raise StoppedError(message, state.action.origin, FORCE_HINT)
    return whole, True


def _replaces(state: OutputState, values: Sequence[PartitionValues], going: Sequence[str]) -> Replaces:
    if state.is_only_writer or not state.contents.exists:
        return Partitions(values) if values else "everything"
    others = [mark for mark in writers_marks(state.contents.marks()) if mark.action != state.mark_name]
    own = list(state.previous.partitions) if state.previous else []
    own = _matching(state, own, values) if values else own
    for mark in others:
        is_apart = mark.provenance and set(own).isdisjoint(mark.provenance.get("partitions", ()))
        if not (state.store.partition_columns and is_apart):
            writer = mark.provenance["action"] if mark.provenance else mark.action
            id_ = state.store.id
            message = f"--full-refresh of '{state.action.id}' would discard what '{writer}' has written to '{id_}'"
            hint = f"give each writer partitions of its own, or delete '{id_}' and run all its writers"
            raise StoppedError(message, state.action.origin, hint)
    return Partitions(None, also=[values_of(key) for key in own]) if others else "everything"


def _forgetting(state: OutputState, values: Sequence[PartitionValues], is_partial: bool) -> OutputState:
    inputs = {}
    for id_, one in state.inputs.items():
        selected = state.selected(one, values)
        forgotten = set(one.among(one.record.version, selected))
        version = {key: token for key, token in one.record.version.items() if key not in forgotten}
        added = [key for key in one.version if key not in version]
        changed, removed = ([key for key in keys if key in version] for keys in one.changes[1:3])
        inputs[id_] = replace(
            one,
            record=InputRecord(one.record.id, version, one.expiries, one.generation),
            changes=Changes(added, changed, removed),
            expired=[key for key in one.expired if key in version],
        )
    previous = state.previous
    if previous is not None:
        previous = replace(previous, fingerprint=state.fingerprint, generation=state.run[:8])
        if is_partial:
            previous = replace(previous, is_mixed=previous.is_mixed or bool(state.edit))
        else:
            previous = replace(previous, lost_input="no", is_mixed=False)
    return replace(state, inputs=inputs, previous=previous, is_adopted=False)
