"""`millpond status`: how old each data object is, and whether it is behind its inputs or its definition."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from millpond.engines.choice import EngineChoice
from millpond.model import Pipeline
from millpond.run.ages import Age, ages
from millpond.run.launch import plan
from millpond.run.options import RunOptions, reference_time
from millpond.run.plan.forecast import PlannedAction, RunPlan
from millpond.run.results import Observer
from millpond.run.selector import select
from millpond.run.workspace import Workspace

TableState = Literal["source", "current", "unknown", "behind", "stopped", "missing"]
_BY_WEIGHT: tuple[TableState, ...] = ("current", "unknown", "behind", "stopped")


@dataclass(frozen=True)
class DataStatus:
    """Where one data object stands."""

    state: TableState
    """`unknown` says that only a run can tell, as an input such as a database has no version."""
    reason: str
    age: Age

    @property
    def is_late(self) -> bool:
        return self.age.is_late

    def to_json(self) -> dict[str, object]:
        return {
            "state": self.state,
            "reason": self.reason,
            "updated": self.age.updated.isoformat() if self.age.updated else None,
            "age_seconds": _seconds(self.age.length),
            "max_age_seconds": _seconds(self.age.max_age),
            "late": self.is_late,
        }


@dataclass(frozen=True)
class LakeStatus:
    """Where the data objects stand at one time."""

    time: datetime
    data_objects: dict[str, DataStatus] = field(default_factory=dict)
    """By id, each after those that it is made from."""

    @property
    def late(self) -> list[str]:
        """The ids of those that are older than their `maxAge`."""
        return [id_ for id_, one in self.data_objects.items() if one.is_late]

    def to_json(self) -> dict[str, object]:
        entries = {id_: one.to_json() for id_, one in self.data_objects.items()}
        return {"time": self.time.isoformat(), "data_objects": entries, "late": self.late}


def status(workspace: Workspace, options: RunOptions) -> LakeStatus:
    """The status of what the selected actions read and write. It changes nothing."""
    pipeline = workspace.pipeline
    now = reference_time(options.reference_time or pipeline.options.environment.get("referenceTimestamp"))
    forecast = plan(workspace, RunOptions(reference_time=now, engine=options.engine), Observer())
    with workspace.lake(now, EngineChoice(), for_checking=True) as lake:
        found = ages(workspace, lake, _data_objects(pipeline, options.feed))
    return status_from(pipeline, forecast, found, now)


def status_from(pipeline: Pipeline, forecast: RunPlan, found: Mapping[str, Age], now: datetime) -> LakeStatus:
    """The status of the data objects whose ages were found, going by what a run would do."""
    states = _action_states(pipeline, forecast)
    result = LakeStatus(now)
    for id_, age in found.items():
        writers = (states[one] for one in pipeline.writers.get(id_, ()) if one in states)
        state, reason = max(writers, key=lambda one: _BY_WEIGHT.index(one[0]), default=("source", ""))
        if not age.exists and state != "stopped":
            result.data_objects[id_] = DataStatus("missing", age.problem or "", age)
        else:
            result.data_objects[id_] = DataStatus(state, reason, age)
    return result


def late_data(workspace: Workspace, feed: str | None, now: datetime) -> dict[str, str]:
    """By id, a complaint about each late data object that the selected actions read or write."""
    pipeline = workspace.pipeline
    watched = [id_ for id_ in _data_objects(pipeline, feed) if getattr(pipeline.data_objects[id_], "max_age", None)]
    if not watched:
        return {}
    with workspace.lake(now, EngineChoice(), for_checking=True) as lake:
        return {id_: age.complaint(id_) for id_, age in ages(workspace, lake, watched).items() if age.is_late}


def _data_objects(pipeline: Pipeline, feed: str | None) -> list[str]:
    used = [id_ for action in pipeline.in_order(select(pipeline, feed)) for id_ in (*action.inputs, *action.outputs)]
    return list(dict.fromkeys(used if feed else [*used, *pipeline.data_objects]))


def _action_states(pipeline: Pipeline, forecast: RunPlan) -> dict[str, tuple[TableState, str]]:
    """For each action, what its plan says of its outputs."""
    found: dict[str, tuple[TableState, str]] = {}
    for id_, planned in forecast.actions.items():
        before = {one: found[one][0] for one in pipeline.predecessors(id_) if one in found}
        state = _action_state(planned, set(before.values()))
        doubtful = [one for one, state_before in before.items() if state_before == "unknown"]
        if state == "current":
            found[id_] = state, ""
        elif state == "unknown" and doubtful:  # The plan's reason takes it that their outputs will change.
            found[id_] = state, f"it follows '{doubtful[0]}'"
        else:
            found[id_] = state, planned.reason
    return found


def _action_state(planned: PlannedAction, before: set[TableState]) -> TableState:
    if planned.stops or "stopped" in before:
        return "stopped"
    if planned.work == "none":
        return "current"
    return "behind" if planned.is_certain or "behind" in before else "unknown"


def _seconds(length: timedelta | None) -> float | None:
    return None if length is None else round(length.total_seconds(), 3)
