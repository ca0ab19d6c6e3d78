"""Each data object's age and whether it is current, as far as that can be told without calling a server."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from millpond.actions.base import Runnable
from millpond.actions.context import RunContext
from millpond.catalog.survey import Survey, local_ids
from millpond.engines.choice import EngineChoice
from millpond.model import Action
from millpond.run.ages import Age, ages
from millpond.run.options import reference_time
from millpond.run.plan.forecast import PlannedAction, RunPlan, forecast
from millpond.run.plan.planner import Planner
from millpond.run.recording import next_id
from millpond.run.status import DataStatus, status_from


def freshness(survey: Survey) -> dict[str, DataStatus]:
    """What `millpond status` says, by id. Whatever rests on a data object elsewhere is `unknown`."""
    workspace = survey.project.workspace
    pipeline = workspace.pipeline
    now = reference_time(pipeline.options.environment.get("referenceTimestamp"))
    actions = pipeline.in_order(pipeline.actions)
    with workspace.lake(now, EngineChoice(survey.project.scheduled_engine), for_checking=True) as lake:
        local = local_ids(lake)
        unplanned = {action.id: found for action in actions if (found := _unplanned(survey, action, local))}
        plannable = [one for one in actions if isinstance(one, Runnable) and one.id not in unplanned]
        context = RunContext(now, run_id=next_id(workspace.state))
        planned = RunPlan()
        with suppress(OSError):
            planned = forecast(lake, Planner(workspace.state), plannable, context)
        found_ages = {id_: _without_cause(age) for id_, age in ages(workspace, lake, local).items()}
    plan = RunPlan()
    for action in actions:
        own = unplanned.get(action.id) or planned.actions.get(action.id) or _unknown("its files cannot be read")
        if own.work == "none" and not own.stops:
            before = (id_ for id_ in pipeline.predecessors(action.id) if id_ in unplanned)
            if cause := next(before, None):
                own = unplanned[action.id] = _unknown(f"it follows '{cause}'")
        plan.actions[action.id] = own
    elsewhere = Age(None, now, None, "it is not on this machine; millpond status asks for it")
    all_ages = {id_: found_ages.get(id_, elsewhere) for id_ in pipeline.data_objects}
    return status_from(pipeline, plan, all_ages, now).data_objects


def _without_cause(age: Age) -> Age:
    """The error of reading an `ageColumn` may quote a row."""
    if age.problem and age.problem.startswith("its age cannot be told"):
        return replace(age, problem="its age cannot be told; millpond status says why")
    return age


def _unplanned(survey: Survey, action: Action, local: set[str]) -> PlannedAction | None:
    """What stands in for the plan of an action that cannot be planned here."""
    if errors := survey.errors_of_action.get(action.id):
        return PlannedAction("none", f"'{action.id}' has a mistake: {errors[0].message}", tuple(errors))
    if not isinstance(action, Runnable):
        return _unknown(f"Millpond cannot run '{action.id}'")
    if remote := [id_ for id_ in (*action.inputs, *action.outputs) if id_ not in local]:
        return _unknown(f"'{remote[0]}' is not on this machine; millpond status asks for it")
    return None


def _unknown(reason: str) -> PlannedAction:
    return PlannedAction("all", reason, is_certain=False)
