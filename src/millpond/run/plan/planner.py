"""The one planner, which runs, previews, `plan` and rollbacks all ask."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from millpond.actions.base import Runnable
from millpond.actions.step import Step
from millpond.run.plan.accumulating import plan_accumulating
from millpond.run.plan.cursors import plan_cursor
from millpond.run.plan.derived import plan_derived
from millpond.run.plan.fingerprint import fingerprint_of
from millpond.run.plan.inputs import ForeseenRows, InputState, foresee, observe
from millpond.run.plan.kinds import is_source, kind_of
from millpond.run.plan.provenance import InputRecord, Provenance
from millpond.run.plan.sends import refuse_doubtful_send
from millpond.run.plan.staleness import OutputState, changed
from millpond.run.plan.state_marks import StateMarks
from millpond.run.plan.upgrade import adopted
from millpond.run.plan.work import PlanOptions, Work, nothing
from millpond.run.plan.writers import addresses, free_name, own_mark
from millpond.stores.selection import PartitionValues
from millpond.stores.store import Contents
from millpond.stores.tracking.marks import Mark

_PLANNERS = {"derived": plan_derived, "accumulating": plan_accumulating, "cursor": plan_cursor}


class Planner:
    """Compares what is stored with the project. It changes nothing."""

    def __init__(self, state: Path, request: PlanOptions | None = None, run: str = "unpublished") -> None:
        """`run` is the token of the run that asks."""
        self.state_marks = StateMarks(state)
        self.request = request or PlanOptions()
        self.run = run
        self.unpublished: dict[str, dict[str, Mark]] = defaultdict(dict)
        """By output, the marks that a preview or a plan supposes to be there."""
        self.foreseen: dict[str, Sequence[PartitionValues]] = {}
        """By output, the partitions that a plan expects to be written. With none, it may be any."""
        self.foreseen_rows: dict[str, ForeseenRows] = {}
        """By output, which rows a plan expects to change. Where it does not say, all may."""
        self._state = state

    def marks(self, contents: Contents) -> dict[str, Mark]:
        store = contents.store
        if not store.keeps_marks:
            stored: Mapping[str, Mark] = self.state_marks.read_for(contents)
        else:
            stored = contents.marks() if contents.exists else {}
            stored = self.state_marks.brought_forward(store.address(contents.lake), stored)
        return {**stored, **self.unpublished.get(store.id, {})}

    def states(self, step: Step, action: Runnable, outputs: Mapping[str, Contents]) -> dict[str, OutputState]:
        """What is known of each of these outputs. The step has the inputs, opened."""
        states: dict[str, OutputState] = {}
        for id_, contents in sorted(outputs.items(), key=lambda item: item[0] in action.quarantine_ids):
            state = self._stored_state(step, action, contents)
            main = states.get(state.leading_output)
            if state.previous is None and main and main.previous:  # A new quarantine does not go back over old rows.
                mark = main.mark and main.mark._replace(action=state.mark_name)
                previous = replace(main.previous, partitions={}, inherited=None)
                state = replace(main, contents=contents, mark_name=state.mark_name, mark=mark, previous=previous)
            states[id_] = state
        return states

    def _stored_state(self, step: Step, action: Runnable, contents: Contents) -> OutputState:
        marks = self.marks(contents)
        mark = own_mark(step.lake, action, contents.store.id, marks)
        previous = Provenance.from_json(mark.provenance) if mark and mark.provenance else None
        name = mark.action if mark else free_name(action, marks)
        inputs = self._inputs(step, action, previous)
        state = OutputState(step, action, contents, name, mark, previous, inputs, self.request, self.run)
        if previous is None and contents.exists:
            state = adopted(state, self._state)
        if foreseen := self.foreseen.keys() & inputs.keys():
            inputs = {id_: self._foresee(state.inputs[id_]) for id_ in foreseen}
            state = replace(state, inputs={**state.inputs, **inputs})
        return state

    def _foresee(self, input_: InputState) -> InputState:
        return foresee(input_, self.foreseen[input_.id], self.foreseen_rows.get(input_.id, "all"))

    def _inputs(self, step: Step, action: Runnable, previous: Provenance | None) -> dict[str, InputState]:
        places = addresses(step.lake, action)
        records: Mapping[str, InputRecord] = previous.inputs if previous else {}
        moved = {record.id: record for address, record in records.items() if address not in places.values()}
        states = {}
        for id_, address in places.items():
            contents = step.source(id_)
            marks = {} if is_source(step.lake, id_) else self.marks(contents)
            states[id_] = observe(contents, marks, address, records.get(address) or moved.get(id_))
        return states

    def plan(self, state: OutputState) -> Work:
        """The work for one output. Raises `StoppedError` if the action cannot go on."""
        refuse_doubtful_send(self._state, state)
        if _has_no_files(state):
            return nothing("no input files")
        return _PLANNERS[kind_of(state.lake, state.action, state.store.id)](state)

    def program_inputs(self, step: Step, action: Runnable) -> tuple[Provenance | None, dict[str, InputState]]:
        """The last run and the inputs of an action whose programs write for themselves."""
        mark = self.state_marks.read(program_address(action)).get(action.id)
        previous = Provenance.from_json(mark.provenance) if mark else None
        inputs = self._inputs(step, action, previous)
        for id_ in self.foreseen.keys() & inputs.keys():
            inputs[id_] = self._foresee(inputs[id_])
        return previous, inputs

    def plan_program(self, step: Step, action: Runnable, *, is_forced: bool = False) -> Work:
        previous, inputs = self.program_inputs(step, action)
        fingerprint = fingerprint_of(step.lake, action, None)
        news = [one for one in inputs.values() if one.has_changed]
        if previous is None:
            why = "it has not run yet"
        elif is_forced or self.request.full_refresh:
            why = "it is asked for"
        elif not inputs or any(one.is_source for one in inputs.values()):
            why = "its programs may read anything"
        elif edit := fingerprint.difference(previous.fingerprint):
            why = edit.reason
        elif news:
            why = changed(news)
        else:
            return nothing()
        records = {one.address: one.taken_alone() for one in inputs.values()}
        return Work("all", why, Provenance(action.id, fingerprint, records))


def _has_no_files(state: OutputState) -> bool:
    """Whether its inputs are all folders that wait for a delivery. An action with a cursor sees that for itself."""
    action = state.action
    inputs = state.inputs.values()
    if not inputs or not action.skips_without_files or (action.mode and action.mode.finds_work):
        return False
    return all(
        one.is_source and not (one.version or one.is_forecast) and one.contents.listing() == [] for one in inputs
    )


def program_address(action: Runnable) -> str:
    return f"programs:{action.id}"
