"""An output that is computed from another output of its action needs that to have taken in the same input."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from millpond.run.plan.staleness import OutputState
from millpond.run.plan.work import StoppedError


def refuse_parted_outputs(states: Sequence[OutputState], computed: Iterable[OutputState]) -> None:
    """Raises if one of the computed outputs has read a recursive input that a failure has left ahead or behind."""
    recursive = [state for state in states if state.store.id in state.action.recursive_inputs and state.previous]
    for state in computed if recursive else ():
        if state.previous is None or state.request.accept_changes or state.request.full_refresh:
            continue
        for other in recursive:
            if _progress(other) != _progress(state) and _reads(state, other.store.id):
                message = (
                    f"'{state.action.id}' has stopped: '{state.store.id}' is computed from '{other.store.id}',"
                    " and an earlier run published only one of them"
                )
                hint = f"to compute it from '{other.store.id}' as that is now, run with --accept-changes"
                raise StoppedError(message, state.action.origin, hint)


def _progress(state: OutputState) -> object:
    if state.cursor:
        return state.cursor
    return {id_: sorted(one.pending) for id_, one in state.inputs.items()}


def _reads(state: OutputState, id_: str) -> bool:
    locality = state.locality
    return locality.is_opaque or id_ in locality.traced.plan.root.inputs
