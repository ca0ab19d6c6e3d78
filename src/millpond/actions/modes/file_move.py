"""Modes that take files away once they are loaded."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import ClassVar

from millpond.actions.lake_action import LakeAction
from millpond.actions.modes.base import Choice, ExecutionMode, Position, file_subset, file_use
from millpond.actions.step import Step
from millpond.diagnostics import Diagnostic
from millpond.stores.files.base import FileStore
from millpond.stores.files.disks.disk import reporting
from millpond.stores.files.disks.syncing import sync_file_system
from millpond.stores.store import Contents


class Consuming(ExecutionMode):
    """A mode that takes files away once they are loaded.

    The list of files read is published with the data, so those that a crash leaves are not read again.
    """

    finds_work: ClassVar[bool] = True
    consumes: ClassVar[bool] = True

    def check(self, step: Step, action: LakeAction) -> Iterator[Diagnostic]:
        pipeline = step.lake.pipeline
        id_ = action.main_input(step.lake)
        if not isinstance(store := step.lake.store(id_), FileStore):
            hint = "read it with a DataObjectStateIncrementalMode, and let its housekeepingMode drop old partitions"
            yield Diagnostic(f"only files can be taken away, and '{id_}' is a {store.type}", self.origin, hint)
        elif others := set(pipeline.readers[id_]) - {action.id} - _before(step, action.id):
            message = f"'{action.id}' takes away the files of '{id_}', which '{min(others)}' may not have read yet"
            yield Diagnostic(message, self.origin, f"let '{min(others)}' read the output of '{action.id}' instead")

    def _take(self, files: Contents, names: Sequence[str]) -> None:
        files.remove(names)

    def _consume(self, step: Step, action: LakeAction, position: Position, *, is_increment: bool) -> Choice:
        id_ = action.main_input(step.lake)
        source = step.source(id_)
        if id_ not in step.lake.pipeline.writers:
            step.lake.require(source)
        key = f"state/{id_}"
        selection = step.selection(id_)
        use = file_use(step, action, consumes=True)
        files = source.new_files(position.cursor.get(key), selection, use)
        assert files
        files.refuse_continuations()

        def take() -> list[str]:
            _sync_outputs(step, action)
            names = [file.name for file in files.unchanged(files.present)]
            self._take(source, names)
            return names

        choice = Choice(None, {**position.cursor, key: files.cursor()}, list(files.warnings))
        if files.present:
            choice.afterwards.append(take)
        if files.new:
            subset = file_subset(files, selection, only_added_rows=use.as_rows and (is_increment or use.appends))
            choice.step = replace(step, subsets={id_: subset}, is_increment=is_increment)
            choice.confirm.append(files.confirm)
        return choice


class FileIncrementalMoveMode(Consuming):
    """Loads the files that are in the main input, and then archives or deletes just those."""

    archive_path: str | None = None
    """A folder, relative to the input's, to move them to. Without it, they are deleted."""
    archive_inside_partition: bool = False
    """Put that folder inside each partition, in place of the partitions inside it."""

    def problems(self) -> Iterator[Diagnostic]:
        if self.archive_path is None:
            return
        path = PurePosixPath(self.archive_path.strip())
        if "://" in self.archive_path or all("=" in part for part in path.parts):
            hint = 'give a folder beside or inside the input\'s, such as "archive"'
            yield self.problem("archive_path", f"files cannot be archived in '{self.archive_path}'", hint)

    def increments(self, step: Step, action: LakeAction) -> list[str]:
        return [action.main_input(step.lake)]

    def choose(self, step: Step, action: LakeAction, position: Position) -> Choice:
        return self._consume(step, action, position, is_increment=True)

    def _take(self, files: Contents, names: Sequence[str]) -> None:
        if self.archive_path is None:
            files.remove(names)
            return
        archive = PurePosixPath(self.archive_path)
        inside = self.archive_inside_partition
        paths = map(PurePosixPath, names)
        files.move({str(p): str(p.parent / archive / p.name if inside else archive / p) for p in paths})


class DeleteAfterRead(Consuming):
    """What `deleteDataAfterRead` makes of an action's execution mode."""

    inner: ExecutionMode | None = None

    def increments(self, step: Step, action: LakeAction) -> list[str]:
        return self.inner.increments(step, action) if self.inner else []

    def check(self, step: Step, action: LakeAction) -> Iterator[Diagnostic]:
        yield from super().check(step, action)
        if any(action.save_mode(step.lake.store(id_)) == "Ignore" for id_ in action.outputs):
            message = "under saveMode = Ignore, files would be deleted that were never loaded"
            yield action.problem("delete_data_after_read", message, "set saveMode = Append on the output")
        if self.inner and self.inner.finds_work:
            message = f"deleteDataAfterRead finds the new files itself, and cannot go with a {self.inner.type}"
            hint = "keep one of the two, or use a FileIncrementalMoveMode alone"
            yield action.problem("delete_data_after_read", message, hint)

    def choose(self, step: Step, action: LakeAction, position: Position) -> Choice:
        narrowed = self.inner.choose(step, action, position).step if self.inner else None
        return self._consume(narrowed or step, action, position, is_increment=False)


def _sync_outputs(step: Step, action: LakeAction) -> None:
    """The files that go are the only other copy, so the rows and their commits have to be on the device first."""
    for id_ in action.outputs:
        if isinstance(location := step.lake.store(id_).location(step.lake), Path):
            with reporting(step.lake.show(location)):
                sync_file_system(location)


def _before(step: Step, action_id: str) -> set[str]:
    found = set[str]()
    pending = [action_id]
    while pending:
        more = set(step.lake.pipeline.predecessors(pending.pop())) - found
        found |= more
        pending.extend(more)
    return found
