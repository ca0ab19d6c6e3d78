"""A pipeline whose data objects are all in a scratch folder, and the delivery of fixture files to it."""

from __future__ import annotations

import shutil
from collections.abc import Collection
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from millpond.actions.base import Runnable
from millpond.actions.modes.file_move import FileIncrementalMoveMode
from millpond.diagnostics import Origin, ProjectError
from millpond.model import Action, DataObject, Pipeline, registry
from millpond.model.settings import SettingOrigins
from millpond.run.launch import RunOptions, launch
from millpond.run.results import Observer
from millpond.run.stand_ins import local_stand_in
from millpond.run.workspace import Workspace
from millpond.stores.files.base import FileStore

_FORMATS = {".csv": "Csv", ".tsv": "Csv", ".json": "Json", ".jsonl": "Json", ".parquet": "Parquet"}
_FIXTURE = "millpond-fixture"


class ScratchLake:
    """A copy of some of a pipeline's actions, whose data objects all lie in one temporary folder."""

    def __init__(self, pipeline: Pipeline, action_ids: Collection[str], folder: Path) -> None:
        actions = {id_: _confined(pipeline.actions[id_]) for id_ in action_ids}
        objects = {id_: local_stand_in(item, id_) for id_, item in pipeline.data_objects.items()}
        self.workspace = Workspace(
            replace(pipeline, connections={}, data_objects=objects, actions=actions), folder, folder / ".state"
        )

    def deliver(self, id_: str, fixture: Path, schema: str | None, origin: Origin | None, *, keep: bool) -> None:
        """A file of the data object's own format is copied as it is, so that its reading options are tested too."""
        target = self.workspace.pipeline.data_objects[id_]
        folder = self.workspace.base / id_
        if not (isinstance(target, FileStore) and (fixture.is_dir() or _takes(target, fixture))):
            self._load_rows(target, fixture, schema, origin, keep=keep)
            return
        if not keep:
            shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(exist_ok=True)
        if fixture.is_dir():
            shutil.copytree(fixture, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
        else:
            shutil.copyfile(fixture, folder / fixture.name)

    def _load_rows(
        self, target: DataObject, fixture: Path, schema: str | None, origin: Origin | None, *, keep: bool
    ) -> None:
        if not (form := _FORMATS.get(fixture.suffix.lower())):
            raise ProjectError(
                f"cannot make rows for '{target.id}' of {fixture.name}", origin, "use CSV, JSON or Parquet"
            )
        written = SettingOrigins(origin, root=self.workspace.pipeline.root)
        settings: dict[str, Any] = {"path": str(fixture), "schema_": schema or target.optional_setting("schema_", str)}
        settings |= {"csv_options": {"infer_schema": True}} if form == "Csv" else {}
        source = registry.find("data object", f"{form}FileDataObject")(id=_FIXTURE, written=written, **settings)
        unchecked = {"save_mode": "Append" if keep else "Overwrite", "constraints": (), "expectations": ()}
        copy = registry.find("action", "CopyAction")(
            id=_FIXTURE, written=written, input_id=_FIXTURE, output_id=target.id
        )
        objects = {_FIXTURE: source, target.id: target.model_copy(update=unchecked)}
        pipeline = replace(self.workspace.pipeline, data_objects=objects, actions={_FIXTURE: copy})
        launch(Workspace(pipeline, self.workspace.base, self.workspace.base / ".fixtures"), RunOptions(), Observer())


def _takes(store: FileStore, fixture: Path) -> bool:
    is_its_format = (
        fnmatch(fixture.name.lower(), store.name_pattern.lower()) or fixture.suffix.lower() in store.extensions
    )
    return is_its_format and not store.partitions


def _confined(action: Action) -> Action:
    """Keeps an action from archiving files outside the temporary folder."""
    mode = action.execution_mode if isinstance(action, Runnable) else None
    if isinstance(mode, FileIncrementalMoveMode) and mode.archive_path:
        return action.model_copy(update={"execution_mode": mode.model_copy(update={"archive_path": "archive"})})
    return action
