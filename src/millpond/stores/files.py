"""What all file data objects share. A format says only how its files become rows, and rows files."""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from pydantic import Field as Setting

from millpond import sql
from millpond.diagnostics import DataError, Diagnostic, ProjectError, RunError, WriteConflictError
from millpond.engines import Frame, WrittenFile
from millpond.model import Local
from millpond.sql.types import STRING, Field, Schema
from millpond.stores import partitions as parts
from millpond.stores.connections import HadoopFileConnection
from millpond.stores.evolution import conform, differences
from millpond.stores.folders import Folder, open_folder
from millpond.stores.lake import Lake
from millpond.stores.schemas import read_schema
from millpond.stores.selection import EVERYTHING, PartitionValues, Selection, StoredFile
from millpond.stores.store import (
    Ability,
    Change,
    Contents,
    LooseFile,
    Mark,
    Replaces,
    SaveMode,
    Staged,
    Store,
)

MANIFEST = ".millpond.json"
"""Holds the types that a text format would lose, and the marks of the actions that write the folder."""
MANIFEST_VERSION = 1


class SourceFile(NamedTuple):
    path: str
    shown: str
    """Its name in messages."""
    partition: PartitionValues


class Batch(NamedTuple):
    """Files that are read alike, and their rows with `FILE_NUMBER` counting within the batch."""

    files: Sequence[SourceFile]
    rows: Frame


class FileStore(Store):
    """Files in a folder."""

    abilities: ClassVar[frozenset[Ability]] = frozenset({"read rows", "write rows", "read files", "write files"})
    pattern: ClassVar[str] = "*"
    """The names of its files, for FileTransferAction."""

    path: Local
    """The folder; for reading it may be one file."""
    partitions: tuple[str, ...] = ()
    """Columns whose values are `name=value` folders."""
    schema_: str | None = Setting(default=None, alias="schema")
    """All columns and their types, as DDL such as `id int, name string`."""
    save_mode: SaveMode = "Overwrite"
    """What a write does to the files that are there."""
    connection_id: str | None = None
    """A HadoopFileConnection."""

    def decode(self, lake: Lake, files: Sequence[SourceFile], schema: Schema | None) -> list[Batch]:
        """The rows of files. `schema` has their columns, if those are declared; all batches have the same ones."""
        raise NotImplementedError

    def encode(self, lake: Lake, rows: Frame, folder: Path) -> list[WrittenFile]:
        """Writes rows, whose partition columns are text, into `name=value` folders."""
        raise NotImplementedError

    def peek(self, lake: Lake, files: Sequence[SourceFile]) -> Schema | None:
        """The columns, if headers or footers tell them."""
        return None

    @property
    def name_pattern(self) -> str:
        return self.pattern

    @property
    def partition_columns(self) -> Sequence[str]:
        return self.partitions

    def location(self, lake: Lake) -> Path | str:
        connection = lake.connection(self, HadoopFileConnection)
        return lake.locate(self.path, connection.path_prefix if connection else None, self.origin_of("path"))

    def open(self, lake: Lake) -> Contents:
        return Files(self, lake, open_folder(lake, self.location(lake)))

    def declared_schema(self, lake: Lake) -> Schema | None:
        schema = read_schema(self, "schema_", lake.pipeline)
        return schema and self.with_partitions(schema)

    def with_partitions(self, schema: Schema) -> Schema:
        return Schema((*schema, *(Field(name, STRING) for name in self.partitions if not schema.find(name))))

    def without_partitions(self, schema: Schema) -> Schema:
        folded = {name.lower() for name in self.partitions}
        return Schema(tuple(field for field in schema if field.name.lower() not in folded))

    def problems(self) -> Iterator[Diagnostic]:
        if self.save_mode == "Merge":
            yield self.problem("save_mode", "files cannot be merged into", "use a DeltaLakeTableDataObject")

    def unfit_to_write(self, lake: Lake, schema: Schema) -> Iterator[Diagnostic]:
        yield from super().unfit_to_write(lake, schema)
        if (declared := self.declared_schema(lake)) and (found := differences(schema, declared)):
            yield self.problem("schema_", f"the rows for '{self.id}' do not match its schema: {'; '.join(found)}")


class Files(Contents):
    store: FileStore

    def __init__(self, store: FileStore, lake: Lake, folder: Folder) -> None:
        super().__init__(store, lake)
        self.folder = folder
        self.staged_paths: Mapping[str, str] = {}
        """Where those of its files are that are not published yet."""

    @cached_property
    def files(self) -> list[StoredFile]:
        return self.folder.files()

    @cached_property
    def manifest(self) -> dict[str, Any]:
        try:
            manifest: dict[str, Any] = json.loads(self.folder.read_text(MANIFEST) or "{}")
        except ValueError as error:
            raise RunError(f"{self.folder.show(MANIFEST)} is damaged: {error}") from error
        if manifest.get("version", MANIFEST_VERSION) > MANIFEST_VERSION:
            raise RunError(f"{self.folder.show(MANIFEST)} was written by a newer Millpond", hint="upgrade Millpond")
        return manifest

    @property
    def exists(self) -> bool:
        return bool(self.staged_paths) or self.folder.exists()

    def _known_schema(self) -> Schema | None:
        written = self.manifest.get("schema")
        return self.store.declared_schema(self.lake) or (sql.parse_schema(written) if written else None)

    def columns(self) -> Schema | None:
        if schema := self._known_schema():
            return schema
        sources = self._sources([file for file in self.files if file.size])
        schema = self.store.peek(self.lake, sources) if sources else None
        return schema and self.store.with_partitions(self.store.without_partitions(schema))

    def partitions(self) -> list[PartitionValues]:
        return parts.distinct(file.partition for file in self.files)

    def mark(self, action: str) -> Mark | None:
        stored = self.manifest.get("marks", {}).get(action)
        return Mark(action, *stored) if stored else None

    def select(self, selection: Selection) -> list[StoredFile]:
        files = self.files if selection.files is None else selection.files
        declared = [name.lower() for name in self.store.partitions]
        for partition in parts.distinct(file.partition for file in files) or ([{}] if files else []):
            if [name.lower() for name in partition] != declared:
                message = f"the folders of '{self.store.id}' are partitioned by [{', '.join(partition)}]"
                raise RunError(message, self.store.origin_of("partitions"), "list just these columns in 'partitions'")
        wanted = parts.matcher(selection.partitions or [{}])
        return [file for file in files if wanted(file.partition)]

    def read(self, selection: Selection = EVERYTHING) -> Frame | None:
        engine, known = self.lake.engine, self._known_schema()
        if not (sources := self._sources([file for file in self.select(selection) if file.size])):
            # A write of no rows may leave no file, and still is data.
            return engine.empty(known) if "schema" in self.manifest and selection.files is None else None
        batches = self.store.decode(self.lake, sources, known and self.store.without_partitions(known))
        stored = Schema(batches[0].rows.schema.fields[:-1])
        schema = known or self.store.with_partitions(stored)
        frames = [
            parts.with_partition_columns(engine, rows, [file.partition for file in files], schema)
            for files, rows in batches
        ]
        return engine.select(engine.union(frames), where=selection.condition())

    def fetch(self, selection: Selection = EVERYTHING) -> list[LooseFile]:
        pattern, one_file = self.store.name_pattern.lower(), self.folder.location != self.store.location(self.lake)
        files = [file for file in self.select(selection) if one_file or fnmatch(Path(file.name).name.lower(), pattern)]
        return [
            LooseFile(Path(source.path), Path(file.name).name, file.partition)
            for file, source in zip(files, self._sources(files), strict=True)
        ]

    def _sources(self, files: Sequence[StoredFile]) -> list[SourceFile]:
        stored = [file.name for file in files if file.name not in self.staged_paths]
        paths = {**dict(zip(stored, self.folder.local(stored), strict=True)), **self.staged_paths}
        shown = self.folder.show("-")[:-1]
        return [SourceFile(paths[file.name], shown + file.name, file.partition) for file in files]

    def accept(self, schema: Schema, *, replacing: bool) -> Schema:
        if declared := self.store.declared_schema(self.lake):
            return declared
        if replacing or not self.files or not (stored := self.columns()):
            return schema
        if "schema" not in self.manifest and all(type_ == STRING for _, type_ in stored):  # Only names are known.
            stored = Schema(
                tuple(Field(name, (schema.find(name) or Field(name, STRING)).type) for name in stored.names)
            )
        if found := differences(schema, stored):
            message = f"the rows for '{self.store.id}' do not match its files: {'; '.join(found)}"
            raise ProjectError(message, self.store.origin, "keep the columns as they are, or use a Delta table")
        return stored

    def stage(self, change: Change) -> Staged:
        staging, engine = self.folder.staging(), self.lake.engine
        rows = parts.with_text_partitions(engine, change.rows, self.store.partitions)
        written = self.store.encode(self.lake, rows, staging)
        staged = StagedFiles(self, staging, [file.path for file in written], change.replaces, change.rows.schema)
        staged.added = sum(file.rows or 0 for file in written) if all(f.rows is not None for f in written) else None
        return staged

    def stage_files(self, files: Sequence[LooseFile], replaces: Replaces, *, overwrite: bool) -> Staged:
        staging = self.folder.staging()
        targets = [staging / parts.folder_of(file.partition, self.store.partitions) / file.name for file in files]
        for file, target in zip(files, targets, strict=True):
            if target.exists():
                raise DataError(f"two files would both become {self.folder.show(str(target.relative_to(staging)))}")
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file.path, target)
        staged = StagedFiles(self, staging, targets, replaces, None)
        taken = {file.name for file in self.files} - set(staged.remove)
        if not overwrite and (name := next((file.name for file in staged.new if file.name in taken), None)):
            raise DataError(f"{self.folder.show(name)} exists, and 'overwrite' is false")
        staged.files = len(files)
        return staged


class StagedFiles(Staged):
    def __init__(
        self, before: Files, staging: Path, paths: Sequence[Path], replaces: Replaces, schema: Schema | None
    ) -> None:
        self._before, self._staging = before, staging
        names = {path.relative_to(staging).as_posix(): path.stat() for path in paths}
        self.new = [StoredFile(name, s.st_size, s.st_mtime_ns, parts.partition_of(name)) for name, s in names.items()]
        gone = parts.replaced_partitions(replaces, [file.partition for file in self.new], before.store.id)
        self.remove = [file.name for file in before.files if gone(file.partition)]
        self._manifest = {key: value for key, value in before.manifest.items() if key != "schema"}
        if schema and (len(self.remove) == len(before.files) or "schema" in before.manifest):
            self._manifest["schema"] = sql.spark_ddl(schema)
        self._schema = schema

    def after(self) -> Files:
        before = self._before
        after = Files(before.store, before.lake, before.folder)
        gone = {*self.remove, *(file.name for file in self.new)}
        after.files = [*(file for file in before.files if file.name not in gone), *self.new]
        after.manifest = self._manifest
        after.staged_paths = {**before.staged_paths, **{file.name: str(self._staging / file.name) for file in self.new}}
        after.staged_paths[MANIFEST] = ""
        return after

    def written(self) -> Frame:
        engine = self._before.lake.engine
        rows = self.after().read(Selection(files=self.new)) or engine.empty(self._schema)
        return conform(engine, rows, self._schema) if self._schema else rows

    def publish(self, mark: Mark | None) -> None:
        before, manifest = self._before, dict(self._manifest)
        if mark and (mark.cursor is not None or len(self.remove) < len(before.files) or before.store.mode == "Append"):
            manifest["marks"] = {**manifest.get("marks", {}), mark.action: [mark.run, mark.cursor]}
        if manifest != before.manifest:
            (self._staging / MANIFEST).write_text(json.dumps({**manifest, "version": MANIFEST_VERSION}), "utf-8")

        def confirm() -> None:
            now = Files(before.store, before.lake, before.folder)
            if now.manifest != before.manifest or (self.remove and now.files != before.files):
                raise WriteConflictError(
                    f"'{before.store.id}' changed during this run; nothing was written. Run again."
                )

        before.folder.switch(self._staging, self.remove, confirm)
