"""Plans the first run of a release against the data that is already deployed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from millpond.actions.base import Runnable
from millpond.actions.context import RunContext
from millpond.diagnostics import ProjectError
from millpond.engines.choice import EngineChoice
from millpond.project import Project
from millpond.run.options import reference_time
from millpond.run.plan.forecast import PlannedAction, RunPlan, forecast
from millpond.run.plan.planner import Planner
from millpond.run.selector import select
from millpond.stores.store import Contents, Lake, Store

_LISTED = 20
_HINT = (
    "to keep the stored rows as they are, set onChange = forward on the action;"
    " to rebuild them, deploy with --force and then run it with --full-refresh"
)


class _Unopened(Contents):
    """Stands for a data object that somebody else's commit may not make us reach."""

    @property
    def exists(self) -> bool:
        return True


def plan_first_run(
    project: Project, data: Path, feeds: Iterable[str | None], doubtful: Collection[str] = ()
) -> RunPlan:
    """Plans the actions of these feed selectors. `data` is the folder that the release's relative paths start from.

    The `doubtful` actions are not planned, and are taken to change their outputs.
    """
    workspace = replace(project.workspace, base=data.resolve())
    pipeline = workspace.pipeline
    selected = {id_ for feed in feeds for id_ in select(pipeline, feed)}
    with workspace.lake(reference_time(None), EngineChoice(project.scheduled_engine), for_checking=True) as lake:
        stores = [store for store in pipeline.data_objects.values() if isinstance(store, Store)]
        if project.confined:
            lake.stand_ins |= {store.id: _Unopened(store, lake) for store in stores if not _is_inside(lake, store)}
        actions = [action for action in pipeline.in_order(selected) if isinstance(action, Runnable)]
        planner = Planner(workspace.state)
        planner.foreseen |= {id_: () for action in actions if action.id in doubtful for id_ in action.outputs}
        plan = forecast(lake, planner, [one for one in actions if one.id not in doubtful], RunContext(lake.now))
    unknown = PlannedAction("changes", "it may depend on the server's environment")
    return RunPlan({action.id: plan.actions.get(action.id, unknown) for action in actions})


def _is_inside(lake: Lake, store: Store) -> bool:
    location = store.location(lake)
    return isinstance(location, Path) and location.is_relative_to(lake.base)


def plan_pushed_run(pushed: Project, deployed: Project, data: Path, feeds: Collection[str | None]) -> RunPlan:
    """The first run of a push, less the stops that the deployed release shows too.

    A push does not see the server's environment, so a setting that comes from there looks edited in both.
    """
    doubtful: set[str] = set()
    while True:  # A stop hides what follows it.
        plan = plan_first_run(pushed, data, feeds, doubtful)
        if not (stops := {id_: one.reason for id_, one in plan.actions.items() if one.stops_on_edit}):
            return plan
        before = plan_first_run(deployed, data, [None], doubtful).actions
        if not (same := {id_ for id_, one in before.items() if stops.get(id_) == one.reason}):
            return plan
        doubtful |= same


def refuse_stops(plan: RunPlan) -> None:
    """Raises if an action would stop because its definition has changed."""
    stopping = (action for action in plan.actions.values() if action.stops_on_edit)
    if found := [one for action in stopping for one in action.diagnostics]:
        start = "the first run of this release would stop: "
        raise ProjectError(
            replace(one, message=start + one.message, hint=_HINT if "onChange" in (one.hint or "") else one.hint)
            for one in found
        )


def describe(plan: RunPlan) -> Iterator[str]:
    """The plan in a few lines: a count, and the actions that have work to do."""
    if not plan.actions:
        return
    counts = Counter(action.work for action in plan.actions.values())
    yield f"its first run: {counts['all']} in full, {counts['changes']} in part, {counts['none']} with nothing to do"
    busy = [(id_, action) for id_, action in plan.actions.items() if action.work != "none" or action.stops]
    for id_, action in busy[:_LISTED]:
        yield f"  {id_}: {action.reason}"
    if len(busy) > _LISTED:
        yield f"  and {len(busy) - _LISTED:,} more"
