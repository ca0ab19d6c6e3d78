"""The tables of a script for the length of its tests: no real output is touched."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import UUID

from millpond.api.execution.mutations import Intake, Record, frame_of
from millpond.api.live.database import Database
from millpond.api.live.subscriptions import Publisher
from millpond.api.live.tables import Held, ServedTables, upstream
from millpond.api.schema.service import Service
from millpond.diagnostics import ProjectError
from millpond.engines.choice import EngineChoice
from millpond.model import Action, DataObject
from millpond.run.workspace import Workspace
from millpond.sqrl.actions import ScriptAction
from millpond.sqrl.exports import ExportAction
from millpond.sqrl.script import Mutation

_SOURCE_HOOKS = ("pre_read_sql", "post_read_sql", "create_sql")


class Stage:
    def __init__(self, site: Workspace, service: Service, now: datetime, closing: ExitStack) -> None:
        actions = site.pipeline.in_order(upstream(site.pipeline, service.stored()))
        if others := [action for action in actions if not isinstance(action, ScriptAction)]:
            folder = Path(closing.enter_context(TemporaryDirectory(prefix="millpond-test-"))).resolve()
            site = _run_in_scratch(site, others, [one.log for one in service.mutations.values()], folder, now)
        self._lake = lake = closing.enter_context(site.lake(now, EngineChoice(), for_checking=True))
        self.database = Database(service.stored(), lake.engine.session, lake.scratch)
        closing.callback(self.database.close)
        for function in service.functions():
            self.database.prepare(function)
        self.publisher, self._tables = Publisher(self.database), ServedTables(lake, self.database.stored)
        ids = (UUID(int=number, version=4) for number in count(1))
        self.intake = Intake(self._log, now=lambda: now, new_id=lambda: next(ids))
        self._logged: dict[str, list[Record]] = defaultdict(list)
        for mutation in service.mutations.values():
            lake.stand_ins[mutation.log] = Held(lake, mutation.log, lake.engine.empty(mutation.stored))
        with self._tables.refreshed(self._tables.inputs) as frames:
            self.publisher.publish(lake.engine, frames)

    def _log(self, mutation: Mutation, rows: list[Record]) -> None:
        lake, id_ = self._lake, mutation.log
        log = Held(lake, id_, frame_of(lake.engine, mutation, self._logged[id_] + rows))
        with self._tables.refreshed([id_], {id_: log}) as frames:
            self.publisher.publish(lake.engine, frames)
        self._logged[id_] += rows
        lake.stand_ins[id_] = log


def _run_in_scratch(
    site: Workspace, actions: Sequence[Action], logs: Sequence[str], folder: Path, now: datetime
) -> Workspace:
    """Makes the data objects that a script imports. Their sources are the real ones, which are only read."""
    from millpond.run.launch import RunOptions, launch
    from millpond.run.results import Observer
    from millpond.testing.sandbox import Sandbox

    pipeline = site.pipeline
    ids = upstream(pipeline, (id_ for action in actions for id_ in action.outputs))
    sandbox = Sandbox(pipeline, ids, folder).site.pipeline
    objects = {
        id_: item.model_copy(update=_without(item, _SOURCE_HOOKS)) for id_, item in pipeline.data_objects.items()
    }
    for id_ in (*pipeline.writers, *logs):
        objects[id_] = sandbox.data_objects[id_].model_copy(update={"path": str(folder / id_)})
    chosen = {}
    for id_, action in sandbox.actions.items():
        if not action.checks_rows and not isinstance(action, ScriptAction | ExportAction):
            hint = "in the package for tests, import a file in place of what it makes"
            raise ProjectError(f"a script's test does not run '{id_}', a {action.type}", action.origin, hint)
        moves_files = getattr(action.__dict__.get("execution_mode"), "type", "") == "FileIncrementalMoveMode"
        chosen[id_] = action.model_copy(update={"execution_mode": None}) if moves_files else action
    site = Workspace(replace(pipeline, data_objects=objects), site.base, folder / ".state")
    launch(replace(site, pipeline=replace(site.pipeline, actions=chosen)), RunOptions(reference_time=now), Observer())
    return site


def _without(item: DataObject, settings: Sequence[str]) -> dict[str, None]:
    return {name: None for name in settings if name in item.__dict__}
