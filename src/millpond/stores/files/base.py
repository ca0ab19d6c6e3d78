"""What all file data objects share. A format says only how its files become rows, and rows files."""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from millpond.diagnostics import ProjectError
from millpond.sql.types import STRING, Field, Schema
from millpond.stores.change import Change, LooseFile, Replaces
from millpond.stores.columns.evolution import differences
from millpond.stores.files.new_files import NewFiles, without_partitions
from millpond.stores.files.reader import FolderReader
from millpond.stores.files.settings import FileSettings
from millpond.stores.files.writes import publish_manifest, stage_files, stage_rows
from millpond.stores.selection import PartitionValues, Selection
from millpond.stores.store import Contents, Lake, Staged
from millpond.stores.tracking.increments import FileIncrement, FileUse
from millpond.stores.tracking.marks import Mark, moves_cursor


class FileStore(FileSettings):
    """Files in a folder."""

    def open(self, lake: Lake) -> Contents:
        return FileContents(self, lake, self.folder(lake))


class FileContents(FolderReader):
    """The files of a folder, to be read, written or taken away."""

    def new_files(self, cursor: Any, selection: Selection, use: FileUse) -> FileIncrement:
        return NewFiles(self, cursor or {}, selection, use)

    @property
    def has_partition_cursors(self) -> bool:
        return True

    def cursor_without(self, cursor: Any, values: Sequence[PartitionValues]) -> Any:
        return without_partitions(self, cursor, values)

    def accept(self, schema: Schema, *, replacing: bool) -> Schema:
        if declared := self.store.declared_schema(self.lake):
            return declared
        schema = self.store.with_filename(schema)
        if replacing or not self.files or not (stored := self.columns()):
            return schema
        if not self.written_schema and all(type_ == STRING for _, type_ in stored):  # Only names are known.
            stored = Schema(
                tuple(Field(name, (schema.find(name) or Field(name, STRING)).type) for name in stored.names)
            )
        if found := differences(schema, stored):
            message = f"the rows for '{self.store.id}' do not match its files: {'; '.join(found)}"
            raise ProjectError(message, self.store.origin, "keep the columns as they are, or use a Delta table")
        return stored

    def stage(self, change: Change) -> Staged:
        return stage_rows(self, change)

    def stage_files(self, files: Sequence[LooseFile], replaces: Replaces, *, overwrite: bool) -> Staged:
        return stage_files(self, files, replaces, overwrite=overwrite)

    def publish_mark(self, mark: Mark) -> None:
        if moves_cursor(mark, self.mark(mark.action)):
            marks = {**self.marks(), mark.action: mark}
            expects_files = self.manifest.expects_files or bool(self.files)
            publish_manifest(self, self.manifest._replace(marks=marks, expects_files=expects_files))

    def remove(self, names: Collection[str]) -> None:
        """Deletes files that have been read."""
        self._release(names)
        self.folder.remove(names)
        self._sync_folders(names)

    def move(self, targets: Mapping[str, str]) -> None:
        """Moves files that have been read, each to a name that is relative to this folder."""
        self._release(targets)
        for name, target in targets.items():
            self.folder.move(name, target)
        self._sync_folders([*targets, *targets.values()])

    def _sync_folders(self, names: Collection[str]) -> None:
        """The cursor forgets the files next, so one that came back after a power loss would be loaded again."""
        for folder in {posixpath.dirname(name) for name in names}:
            self.folder.sync([folder])

    def _release(self, names: Collection[str]) -> None:
        """Notes that it is Millpond that empties the folder."""
        now = self.reopened()
        if now.manifest.expects_files and {file.name for file in now.files} <= set(names):
            publish_manifest(now, now.manifest._replace(expects_files=False, was_consumed=True))

    def clone_to(self, path: Path) -> None:
        from millpond.stores.files.cloning import clone_files

        clone_files(self, path)
