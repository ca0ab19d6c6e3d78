"""`millpond plan`: what a run would do, and why, from metadata alone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from millpond.actions.base import Runnable
from millpond.actions.context import RunContext
from millpond.actions.step import Step, restricted
from millpond.diagnostics import Diagnostic, MillpondError, refuse_errors
from millpond.diagnostics.wording import counted
from millpond.run.plan.inputs import FORESEEN_ROWS, ForeseenRows
from millpond.run.plan.planner import Planner
from millpond.run.plan.staleness import OutputState, changed
from millpond.run.plan.work import AMOUNTS, Amount, StoppedError, Work
from millpond.stores import partitions as parts
from millpond.stores.selection import PartitionValues
from millpond.stores.store import Lake
from millpond.stores.tracking.marks import Mark
from millpond.stores.tracking.versions import values_of


@dataclass(frozen=True)
class PlannedAction:
    """What a run would do for one action."""

    work: Amount
    reason: str
    diagnostics: tuple[Diagnostic, ...] = ()
    """Why it would stop or fail, with the choices."""
    stops_on_edit: bool = False
    """It would stop because its definition has changed."""
    is_certain: bool = True
    """False if nothing is known to have changed: its inputs cannot tell, or are yet to be written."""

    @property
    def stops(self) -> bool:
        return bool(self.diagnostics)


@dataclass(frozen=True)
class RunPlan:
    """What a run would do. It may do less, as nothing runs after a result that turns out to be unchanged."""

    actions: dict[str, PlannedAction] = field(default_factory=dict)
    """By id, in the order in which they would run."""

    def to_json(self) -> dict[str, object]:
        entries = {
            id_: {"work": one.work, "reason": one.reason, "stops": one.stops} for id_, one in self.actions.items()
        }
        return {"actions": entries}


def forecast(
    lake: Lake,
    planner: Planner,
    actions: Sequence[Runnable],
    context: RunContext,
    broken: Mapping[str, Sequence[Diagnostic]] | None = None,
) -> RunPlan:
    """Plans each action on its inputs as those before it would leave them. `broken` has errors that stop some."""
    plan = RunPlan()
    stopped: dict[str, str] = {}
    for action in actions:
        if cause := next(filter(None, map(stopped.get, lake.pipeline.predecessors(action.id))), None):
            stopped[action.id] = cause
            plan.actions[action.id] = PlannedAction("none", f"cancelled: '{cause}' stops")
            continue
        try:
            if broken:
                refuse_errors(broken.get(action.id, ()))
            plan.actions[action.id] = _planned(lake, planner, action, context)
        except MillpondError as error:
            found = tuple(replace(one, origin=one.origin or action.origin) for one in error.diagnostics)
            is_edit = isinstance(error, StoppedError) and error.is_edit
            plan.actions[action.id] = PlannedAction("none", f"stops: {found[0].message}", found, is_edit)
            stopped[action.id] = action.id
    return plan


def _planned(lake: Lake, planner: Planner, action: Runnable, context: RunContext) -> PlannedAction:
    sources = {id_: lake.open(id_) for id_ in action.inputs}
    for id_ in action.inputs:
        if any(one.id in planner.foreseen for one in lake.pipeline.overlaps_of(id_)):
            planner.foreseen[id_] = ()
    step = Step(lake, action, context, preview=True, sources=sources)
    if not action.stages_outputs:
        work = planner.plan_program(step, action)
        if work.amount != "none":
            planner.foreseen |= dict.fromkeys(action.outputs, ())
        return PlannedAction(work.amount, work.reason, is_certain=False)
    required = (id_ for id_ in action.inputs if id_ not in (*planner.foreseen, *action.optional_inputs))
    if absent := next((id_ for id_ in required if not sources[id_].exists), None):
        return PlannedAction("none", f"'{absent}' has no data yet")
    states = planner.states(step, action, {id_: lake.open(id_) for id_ in action.outputs})
    works = [_foreseen(planner, state) for state in states.values()]
    most = max(works, key=lambda work: AMOUNTS.index(work.amount))
    reason = most.reason
    if most.kept and not most.is_kept_unless_written:
        reason += f"; kept {counted(len(most.kept), 'partition')}"
    if obstacle := most.obstacle:
        place = f" ({obstacle.origin})" if obstacle.origin else ""
        reason += f"; not incremental: {obstacle.message}{place}"
    if action.execution_condition:
        reason += "; its executionCondition decides"
    return PlannedAction(most.amount, reason, is_certain=any(map(_is_behind, states.values())))


def _is_behind(state: OutputState) -> bool:
    has_news = any(
        one.has_stored_changes if one.is_forecast else one.pending or one.changes.removed
        for one in state.inputs.values()
    )
    return state.previous is None or bool(state.edit or state.damage) or has_news


def _foreseen(planner: Planner, state: OutputState) -> Work:
    """Plans one output, and tells the planner what that would do to it."""
    work = planner.plan(state)
    id_ = state.store.id
    coming = [one for one in state.inputs.values() if one.is_forecast]
    if work.amount == "none" and coming and state.action.mode and state.action.mode.reads_latest:
        work = Work("changes", f"1 partition: {changed(coming)}")
    if work.amount == "none":
        return work
    written = _written(state, work)
    if earlier := planner.foreseen.get(id_):
        written = [*earlier, *written] if written else []
    elif id_ in planner.foreseen:
        written = []
    planner.foreseen[id_] = written
    rows = [_changed_rows(state, work), planner.foreseen_rows.get(id_, "added")]
    planner.foreseen_rows[id_] = max(rows, key=FORESEEN_ROWS.index)
    if work.provenance:
        planner.unpublished[id_][state.mark_name] = Mark(state.mark_name, planner.run, None, work.provenance.to_json())
    return work


def _changed_rows(state: OutputState, work: Work) -> ForeseenRows:
    """Which of the output's rows the work would change, as far as the output can tell that to its readers."""
    if work.rebuild or not state.store.can("change rows"):
        return "added" if state.appends and not work.rebuild else "all"
    if work.increment:
        return "added" if work.increment.only_appends else "some"
    if state.appends:
        return "added"
    if not state.action.replaces(state.store):
        return "some"
    if work.amount == "all" or not (written := _written(state, work)):
        return "all"
    return "some" if any(map(parts.matcher(written, state.contents.typing()), state.contents.partitions())) else "added"


def _written(state: OutputState, work: Work) -> list[PartitionValues]:
    """The partitions that the work would write, where that can be told."""
    values = work.partition_values
    if work.position and not work.rebuild:
        main = state.inputs[state.action.main_input(state.lake)]
        pending = main.among([*main.pending, *main.deleted], state.selected(main, values))
        values = [values_of(key) for key in pending] if main.is_versioned else []
    is_open = work.has_more or (work.position and work.position.repeats)
    return [] if is_open else restricted(values, state.store.partition_columns)
