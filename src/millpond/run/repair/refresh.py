"""`--full-refresh`: which actions start from nothing, and how their outputs look to them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from millpond.actions.base import Runnable, followers
from millpond.diagnostics import Diagnostic, ProjectError
from millpond.engines import Frame
from millpond.sql.types import Schema
from millpond.stores.lake import Lake
from millpond.stores.selection import EVERYTHING, Selection
from millpond.stores.store import Change, Contents, LooseFile, Replaces, Staged


class Emptied(Contents):
    """Looks as if it did not exist. What is staged on it takes the place of all that it holds, in one step."""

    def __init__(self, real: Contents) -> None:
        super().__init__(real.store, real.lake)
        self._real = real

    @property
    def exists(self) -> bool:
        return False

    def read(self, selection: Selection = EVERYTHING) -> Frame | None:
        return None

    def accept(self, schema: Schema, *, replacing: bool) -> Schema:
        return self._real.accept(schema, replacing=True)

    def stage(self, change: Change) -> Staged:
        return self._real.stage(replace(change, replaces="everything"))

    def stage_files(self, files: Sequence[LooseFile], replaces: Replaces, *, overwrite: bool) -> Staged:
        return self._real.stage_files(files, "everything", overwrite=overwrite)

    def execute(self, statement: str) -> None:
        self._real.execute(statement)


def to_rebuild(lake: Lake, selected: Collection[str]) -> tuple[set[str], list[Diagnostic]]:
    """The actions to rebuild, and a warning for each incremental one that is spared. Raises what would go wrong."""
    pipeline, rebuilt, warnings = lake.pipeline, dict[str, Runnable](), []
    for action in pipeline.in_order(selected):
        if not (isinstance(action, Runnable) and action.mode and action.mode.finds_work):
            continue
        if reason := _spared(action):
            message = f"'{action.id}' goes on from where it was, and is not rebuilt: {reason}"
            warnings.append(Diagnostic(message, action.origin, severity="warning"))
        else:
            rebuilt[action.id] = action
            rebuilt |= {one.id: one for one in followers(lake, action) if one.appends_any(lake)}
    for action in list(rebuilt.values()):
        rebuilt |= {one.id: one for one in _fooled(lake, action)}
    for action in rebuilt.values():
        if action.id not in selected or _spared(action):
            message = f"after --full-refresh, '{action.id}' would load the rebuilt rows a second time"
            hint = "select it as well, such as with startFromActionIds:" if action.id not in selected else None
            raise ProjectError(message, action.origin, hint)
        for id_ in action.declared_outputs:
            if others := set(pipeline.writers[id_]) - {action.id}:
                message = f"--full-refresh of '{action.id}' would discard what '{min(others)}' has written to '{id_}'"
                raise ProjectError(message, action.origin, f"to start again, delete '{id_}' and run all its writers")
    return set(rebuilt), warnings


def _spared(action: Runnable) -> str | None:
    if action.keeps_history:
        return "a history is never discarded"
    if action.mode and action.mode.consumes:
        return "the files that it has loaded are gone"
    if action.mode and action.mode.__dict__.get("alternative_output_id"):
        return "it goes by its alternativeOutputId"
    return None


def _fooled(lake: Lake, action: Runnable) -> list[Runnable]:
    """Those that would take rebuilt files for new ones. A table tells which of its rows are the same."""
    files = (id_ for id_ in action.outputs if lake.store(id_).can("read files"))
    readers = (lake.pipeline.actions[reader] for id_ in files for reader in lake.pipeline.readers.get(id_, ()))
    return [
        one
        for one in readers
        if isinstance(one, Runnable) and one.mode and one.mode.finds_work and one.appends_any(lake)
    ]
