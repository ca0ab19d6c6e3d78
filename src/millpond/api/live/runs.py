"""What a server does through ordinary runs: it takes in unbounded sources, and sends exports."""

from __future__ import annotations

import re
import threading
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime

from millpond.api.live.sources import script_actions
from millpond.model import Pipeline
from millpond.model.graph import reachable
from millpond.run.launch import launch
from millpond.run.options import RunOptions
from millpond.run.results import Observer
from millpond.run.workspace import Workspace
from millpond.sqrl.actions import Plan
from millpond.sqrl.logs import IntakeAction

CLOCK = "the clock"
"""Stands among the ids of changed data objects when time has passed."""


def intake_pipeline(pipeline: Pipeline) -> Pipeline:
    """The part of a pipeline that fills the logs of unbounded sources."""
    actions = {id_: action for id_, action in pipeline.actions.items() if isinstance(action, IntakeAction)}
    return replace(pipeline, actions=dict(actions))


def export_pipeline(pipeline: Pipeline, ids: Sequence[str]) -> Pipeline:
    """The part of a pipeline that a server runs: these exports, and the tables of scripts that they read."""
    tables = script_actions(pipeline, (read for id_ in ids for read in pipeline.actions[id_].inputs))
    actions = {id_: pipeline.actions[id_] for id_ in (*(action.id for action in tables), *ids)}
    objects = dict(pipeline.data_objects)
    # Each of these is written anew again and again, so its earlier versions would fill the disk.
    for id_ in (*(action.output_id for action in tables), *(pipeline.actions[id_].outputs[-1] for id_ in ids)):
        objects[id_] = objects[id_].model_copy(update={"retention_period": 0})
    # Without its writer, an input would be checked again on reading, and its quarantine would be overwritten.
    for action in tables:
        checked = {item.id for item in pipeline.checked_by(action)}
        for id_ in set(action.inputs) - checked:
            objects[id_] = objects[id_].model_copy(update={"constraints": (), "expectations": ()})
    return replace(pipeline, actions=actions, data_objects=objects)


class BackgroundRun:
    """Runs a part of the pipeline, whose cursors and memories keep it from handling a row twice."""

    def __init__(self, workspace: Workspace, lock: threading.RLock) -> None:
        """Runs that share `lock` wait for each other."""
        self._workspace = workspace
        self._lock = lock
        plans = {id_: action.optional_setting("query", Plan) for id_, action in workspace.pipeline.actions.items()}
        self._timed = {id_: plan for id_, plan in plans.items() if plan and plan.reads_clock}
        for id_, action in workspace.pipeline.actions.items():
            if isinstance(action, IntakeAction) and action.rows_per_second:
                self._timed[id_] = action.query

    @property
    def inputs(self) -> set[str]:
        """The data objects whose changes make another run necessary."""
        pipeline = self._workspace.pipeline
        return pipeline.readers.keys() - pipeline.writers.keys()

    @property
    def outputs(self) -> set[str]:
        return set(self._workspace.pipeline.writers)

    def seconds_between_runs(self, longest: float) -> float | None:
        """How often it has to run although no input changes, as windows close, rows age or new ones are made up."""
        steps = [closing.step / 1000 for plan in self._timed.values() for closing in plan.closings]
        return max(min([longest, *steps]), 1) if self._timed else None

    def run(self, changed: Collection[str] | None = None, now: datetime | None = None) -> None:
        """Runs what follows from these changes, or everything."""
        pipeline = self._workspace.pipeline
        first = list(pipeline.actions)
        if changed is not None:
            first = [action for id_ in changed for action in pipeline.readers.get(id_, ())]
            first += self._timed if CLOCK in changed else ()
        if ids := set(reachable(first, pipeline.successors)):
            selector = f"ids:{'|'.join(map(re.escape, sorted(ids)))}"
            with self._lock:
                launch(self._workspace, RunOptions(selector, name="serve", reference_time=now), Observer())
