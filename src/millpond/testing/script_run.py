"""The tables of a script for the length of its tests: no real output is touched."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import UUID

from millpond.actions.base import Runnable
from millpond.api.execution.mutations import Intake, Record, frame_of
from millpond.api.live.database import Database
from millpond.api.live.sources import FrameContents, upstream
from millpond.api.live.subscriptions import Publisher
from millpond.api.live.tables import ServedTables
from millpond.api.schema.service import Service
from millpond.diagnostics import ProjectError
from millpond.engines.choice import EngineChoice
from millpond.model import Action, DataObject
from millpond.run.workspace import Workspace
from millpond.sqrl.actions import ScriptAction
from millpond.sqrl.exports import ExportAction
from millpond.sqrl.logs import LogTable
from millpond.sqrl.script import Mutation

_SOURCE_HOOKS = ("pre_read_sql", "post_read_sql", "create_sql")


@dataclass(frozen=True)
class ScriptRun:
    """The computed tables of a script, which its tests query, subscribe to and send mutations to."""

    database: Database
    publisher: Publisher
    intake: Intake


def run_script(workspace: Workspace, service: Service, now: datetime, closing: ExitStack) -> ScriptRun:
    """Computes the tables as a server does, but with a fixed clock and ids, and with mutations kept in memory."""
    actions = workspace.pipeline.in_order(upstream(workspace.pipeline, service.stored()))
    if others := [action for action in actions if not isinstance(action, ScriptAction)]:
        folder = Path(closing.enter_context(TemporaryDirectory(prefix="millpond-test-"))).resolve()
        workspace = _run_in_scratch(workspace, others, [one.log for one in service.mutations.values()], folder, now)
    lake = closing.enter_context(workspace.lake(now, EngineChoice(), for_checking=True))
    database = Database(service.stored(), lake.engine, is_test=True)
    for function in service.functions():
        database.prepare(function)
    publisher = Publisher(database)
    for id_, log in workspace.pipeline.data_objects.items():
        if isinstance(log, LogTable):
            lake.stand_ins[id_] = FrameContents(lake, id_, lake.engine.empty(log.declared_schema(lake)))
    tables = ServedTables(lake, database)
    tables.load()

    def store(mutation: Mutation, rows: list[Record], time: datetime) -> None:
        publisher.publish(tables.append(mutation.log, frame_of(lake.engine, mutation, rows), lambda: None))

    ids = (UUID(int=number, version=4) for number in count(1))
    return ScriptRun(database, publisher, Intake(store, now=lambda: now, new_id=lambda: next(ids)))


def _run_in_scratch(
    workspace: Workspace, actions: Sequence[Action], logs: Sequence[str], folder: Path, now: datetime
) -> Workspace:
    """Makes the data objects that a script imports. Their sources are the real ones, which are only read."""
    from millpond.actions.modes.file_move import FileIncrementalMoveMode
    from millpond.run.launch import RunOptions, launch
    from millpond.run.results import Observer
    from millpond.testing.scratch_lake import ScratchLake

    pipeline = workspace.pipeline
    ids = upstream(pipeline, (id_ for action in actions for id_ in action.outputs))
    scratch = ScratchLake(pipeline, ids, folder).workspace.pipeline
    objects = {
        id_: item.model_copy(update=_without(item, _SOURCE_HOOKS)) for id_, item in pipeline.data_objects.items()
    }
    for id_ in (*pipeline.writers, *logs):
        objects[id_] = scratch.data_objects[id_].model_copy(update={"path": str(folder / id_)})
    chosen = {}
    for id_, action in scratch.actions.items():
        if not action.checks_rows and not isinstance(action, ScriptAction | ExportAction):
            hint = "in the package for tests, import a file in place of what it makes"
            raise ProjectError(f"a script's test does not run '{id_}', a {action.type}", action.origin, hint)
        moves_files = isinstance(action, Runnable) and isinstance(action.execution_mode, FileIncrementalMoveMode)
        chosen[id_] = action.model_copy(update={"execution_mode": None}) if moves_files else action
    workspace = Workspace(replace(pipeline, data_objects=objects), workspace.base, folder / ".state", is_test=True)
    launch(
        replace(workspace, pipeline=replace(workspace.pipeline, actions=chosen)),
        RunOptions(reference_time=now),
        Observer(),
    )
    return workspace


def _without(item: DataObject, settings: Sequence[str]) -> dict[str, None]:
    return {name: None for name in settings if name in type(item).model_fields}
