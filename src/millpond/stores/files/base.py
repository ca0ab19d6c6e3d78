"""What all file data objects share. A format says only how its files become rows, and rows files."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import ClassVar, NamedTuple

from pydantic import Field as Setting

from millpond import sql
from millpond.diagnostics import DataError, Diagnostic, ProjectError, RunError
from millpond.engines import Frame, WriteOptions, WrittenFile
from millpond.model import Local, Settings
from millpond.sql.types import STRING, Field, Schema
from millpond.stores import partitions as parts
from millpond.stores.connections import FileConnection
from millpond.stores.evolution import differences
from millpond.stores.files.folders import MAX_DEPTH, Folder, location_problems, open_folder
from millpond.stores.files.layouts import PartitionLayout
from millpond.stores.files.manifest import Manifest
from millpond.stores.files.writes import Repartition, StagedFiles, has_part_name, stage_files, stage_rows
from millpond.stores.lake import Lake
from millpond.stores.schemas import lacking_providers, read_schema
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
    missing_columns,
)


class SourceFile(NamedTuple):
    path: str
    shown: str
    """Its name in messages."""
    stored: StoredFile
    is_written: bool = False
    """Millpond or Spark wrote it, so that it has none of the habits of people."""


class Batch(NamedTuple):
    """Files that are read alike, and their rows with `FILE_NUMBER` counting within the batch."""

    files: Sequence[SourceFile]
    rows: Frame


class FileOptions(Settings):
    """Which files are read."""

    path_glob_filter: str = "*"
    """Only files whose name fits this pattern, such as `*.csv`."""
    recursive_file_lookup: bool = False
    """Also files in folders that are not partitions."""


class FileStore(Store):
    """Files in a folder."""

    abilities: ClassVar[frozenset[Ability]] = frozenset({"read rows", "write rows", "read files", "write files"})
    pattern: ClassVar[str] = "*"
    """The names of its files, for FileTransferAction."""
    extensions: ClassVar[tuple[str, ...]] = ()
    """A path that ends in one of these names a file."""

    path: Local
    """A folder, or one file. It may be a URL, such as `s3a://bucket/orders`."""
    partitions: tuple[str, ...] = ()
    """Columns whose values are `name=value` folders."""
    schema_: str | None = Setting(default=None, alias="schema")
    """All columns and their types, as DDL such as `id int, name string`, or `PROVIDER#file`."""
    save_mode: SaveMode = "Overwrite"
    """What a write does to the files that are there."""
    connection_id: str | None = None
    """A HadoopFileConnection or an SFtpFileRefConnection."""
    filename_column: str | None = None
    """On reading, adds a column of this name with the URL of each row's file."""
    spark_repartition: Repartition | None = None
    """How many files are written, in which order and under which name."""
    files_are_collected: bool = False
    """Another program takes the files away, so an empty folder does not put an increment's cursor in doubt."""

    def decode(self, lake: Lake, files: Sequence[SourceFile], schema: Schema | None) -> list[Batch]:
        """The rows of files. `schema` has their columns, if those are declared; all batches have the same ones."""
        raise NotImplementedError

    def encode(self, lake: Lake, rows: Frame, folder: Path, output: WriteOptions) -> list[WrittenFile]:
        """Writes rows, whose partition columns are text, as the `partitions` and `one_file` of `output` say."""
        raise NotImplementedError

    def peek(self, lake: Lake, files: Sequence[SourceFile]) -> Schema | None:
        """The columns, if headers or footers tell them."""
        return None

    @property
    def file_options(self) -> FileOptions:
        return FileOptions.model_construct()

    @property
    def codec(self) -> str | None:
        """What each file is packed with as a whole."""
        return None

    @property
    def layout_setting(self) -> str | None:
        """The setting that holds a layout, if its partitions are not `name=value` folders."""
        return None

    @property
    def layout(self) -> PartitionLayout | None:
        return PartitionLayout(getattr(self, self.layout_setting), self.partitions) if self.layout_setting else None

    @property
    def name_pattern(self) -> str:
        return self.pattern

    @property
    def partition_columns(self) -> Sequence[str]:
        return self.partitions

    def location(self, lake: Lake) -> Path | str:
        if connection := lake.connection(self, FileConnection):
            return connection.locate(lake, self.path, self.origin_of("path"))
        return lake.locate(self.path, None, self.origin_of("path"))

    def open(self, lake: Lake) -> Contents:
        return FileContents(self, lake, self.folder(lake))

    def folder(self, lake: Lake) -> Folder:
        name = re.sub(r"\.(gz|bz2|xz|zip|zst)\Z", "", (self.path or "").lower())
        is_many = self.partitions or self.spark_repartition or self.mode == "Append"
        may_be_file = name.endswith(self.extensions) and not is_many
        if connection := lake.connection(self, FileConnection):
            return connection.open(lake, self.location(lake), may_be_file=may_be_file)
        return open_folder(lake, self.location(lake), may_be_file=may_be_file)

    def declared_schema(self, lake: Lake) -> Schema | None:
        schema = read_schema(self, "schema_", lake.pipeline)
        return schema and self.with_filename(self.with_partitions(schema))

    def with_partitions(self, schema: Schema) -> Schema:
        return _with(schema, self.partitions)

    def without_partitions(self, schema: Schema) -> Schema:
        return _without(schema, self.partitions)

    def with_filename(self, schema: Schema) -> Schema:
        return _with(schema, [self.filename_column]) if self.filename_column else schema

    def without_filename(self, schema: Schema) -> Schema:
        return _without(schema, [self.filename_column]) if self.filename_column else schema

    def problems(self) -> Iterator[Diagnostic]:
        yield from super().problems()
        if self.save_mode == "Merge" and not self.can("change rows"):
            yield self.problem("save_mode", "files cannot be merged into", "use a DeltaLakeTableDataObject")
        if "*" in (self.path or ""):
            yield self.problem("path", "a path is no pattern", "name the folder, and set the option pathGlobFilter")
        try:
            _ = self.layout
        except ValueError as error:
            yield self.problem(self.layout_setting or "", f"this layout does not work: {error}")

    def lacks(self) -> Iterator[Diagnostic]:
        yield from super().lacks()
        yield from lacking_providers(self, "schema_")

    def check(self, lake: Lake) -> Iterator[Diagnostic]:
        yield from super().check(lake)
        yield from location_problems(lake, self.location(lake), self.origin_of("path"))

    def unfit_to_write(self, lake: Lake, schema: Schema) -> Iterator[Diagnostic]:
        yield from super().unfit_to_write(lake, schema)
        if (declared := self.declared_schema(lake)) and (found := differences(self.with_filename(schema), declared)):
            yield self.problem("schema_", f"the rows for '{self.id}' do not match its schema: {'; '.join(found)}")
        if repartition := self.spark_repartition:
            yield from missing_columns(repartition, "key_cols", repartition.key_cols, schema, "key column")
            yield from missing_columns(repartition, "sort_cols", list(repartition.order), schema, "sort column")


def _with(schema: Schema, names: Sequence[str]) -> Schema:
    return Schema((*schema, *(Field(name, STRING) for name in names if not schema.find(name))))


def _without(schema: Schema, names: Sequence[str]) -> Schema:
    folded = {name.lower() for name in names}
    return Schema(tuple(field for field in schema if field.name.lower() not in folded))


class FileContents(Contents):
    store: FileStore

    def __init__(self, store: FileStore, lake: Lake, folder: Folder) -> None:
        super().__init__(store, lake)
        self.folder = folder
        self.is_staged = False
        self.staged_paths: Mapping[str, str] = {}
        """Where those of its files are that are not published yet."""

    @cached_property
    def files(self) -> list[StoredFile]:
        options = self.store.file_options
        if layout := self.store.layout:
            found = ((file, layout.partition_of(file.name)) for file in self.folder.files(layout.depth))
            return self.filtered([file._replace(partition=values) for file, values in found if values is not None])
        files = self.folder.files(MAX_DEPTH if options.recursive_file_lookup else None)
        return self.filtered(files)

    def filtered(self, files: Sequence[StoredFile]) -> list[StoredFile]:
        return _named(files, self.store.file_options.path_glob_filter)

    @cached_property
    def manifest(self) -> Manifest:
        _ = self.files  # Listing finds an interrupted write, which may hold the manifest.
        return Manifest.read(self.folder)

    @property
    def exists(self) -> bool:
        return self.is_staged or self.folder.exists()

    def is_written(self, file: StoredFile) -> bool:
        return self.manifest.named.get(file.name) == file.size or has_part_name(file)

    @cached_property
    def written_schema(self) -> Schema | None:
        """The columns that were written here, unless people have since replaced or removed all of those files."""
        manifest = self.manifest
        is_current = any(map(self.is_written, self.files)) if self.files else not manifest.expects_files
        return sql.parse_schema(manifest.schema) if manifest.schema and is_current else None

    def _known_schema(self) -> Schema | None:
        declared = self.store.declared_schema(self.lake)
        return self.store.without_filename(declared) if declared else self.written_schema

    def columns(self) -> Schema | None:
        store, schema = self.store, self._known_schema()
        if not schema and (files := [file for file in self.files if file.size]):
            found = store.peek(self.lake, self._sources(files if store.is_local(self.lake) else files[:1]))
            schema = found and store.with_partitions(store.without_partitions(found))
        return schema and store.with_filename(schema)

    def partitions(self) -> list[PartitionValues]:
        return parts.distinct(file.partition for file in self.files)

    def mark(self, action: str) -> Mark | None:
        if not (stored := self.manifest.marks.get(action)):
            return None
        mark = Mark(action, *stored)
        if self.files or not self.manifest.expects_files or self.store.files_are_collected:
            return mark
        if mark.cursor is None:
            return None
        # Going on would leave the lost rows out; starting again would send collected ones twice.
        message = f"the files of '{self.store.id}' are gone, but '{action}' has noted there how far it has read"
        manifest = self.folder.show(Manifest.name_in(self.folder))
        hint = (
            f"to load all again, run with --full-refresh or delete {manifest};"
            " if a program takes the files, set filesAreCollected = true"
        )
        raise RunError(message, self.store.origin_of("path"), hint)

    def select(self, selection: Selection) -> list[StoredFile]:
        files = self.files if selection.files is None else selection.files
        declared = tuple(name.lower() for name in self.store.partitions)
        for columns, file in {tuple(file.partition): file for file in files}.items():
            if tuple(name.lower() for name in columns) != declared:
                message = f"{self.folder.show(file.name)} is partitioned by [{', '.join(columns)}]"
                hint = f"'partitions' of '{self.store.id}' must list just the columns of its folders"
                raise RunError(message, self.store.origin_of("partitions"), hint)
        if not selection.partitions:
            return list(files)
        wanted = parts.matcher(selection.partitions, self.typing(self._known_schema() or Schema(())))
        return [file for file in files if wanted(file.partition)]

    def read(self, selection: Selection = EVERYTHING) -> Frame | None:
        store, engine, known = self.store, self.lake.engine, self._known_schema()
        sources = self._sources([file for file in self.select(selection) if file.size])
        if not (batches := sources and store.decode(self.lake, sources, known and store.without_partitions(known))):
            # A write of no rows may leave no file, and still is data.
            is_data = known and self.written_schema and selection.files is None
            return engine.empty(store.with_filename(known)) if known and is_data else None
        schema = known or store.with_partitions(Schema(batches[0].rows.schema.fields[:-1]))
        if store.filename_column and schema.find(store.filename_column):
            message = f"the files of '{store.id}' have a column '{store.filename_column}' already"
            raise DataError(message, store.origin_of("filename_column"), "give filenameColumn another name")
        frames = [
            parts.with_partition_columns(engine, rows, list(map(self._values, files)), store.with_filename(schema))
            for files, rows in batches
        ]
        return engine.select(engine.union(frames), where=selection.condition())

    def _values(self, file: SourceFile) -> PartitionValues:
        name, partition = self.store.filename_column, file.stored.partition
        return {**partition, name: self.folder.uri(file.stored.name)} if name else partition

    def fetch(self, selection: Selection = EVERYTHING) -> list[LooseFile]:
        sources = self._sources(self.transferable(self.select(selection)))
        return [LooseFile(Path(path), posixpath.basename(file.name), file.partition) for path, _, file, _ in sources]

    def transferable(self, files: Sequence[StoredFile]) -> list[StoredFile]:
        """Those that `fetch` gives."""
        return list(files) if self.folder.only else _named(files, self.store.name_pattern)

    def _sources(self, files: Sequence[StoredFile]) -> list[SourceFile]:
        staged = self.staged_paths
        stored = [file.name for file in files if file.name not in staged]
        paths = {**dict(zip(stored, self.folder.local(stored), strict=True)), **staged}
        shown = self.folder.show("-")[:-1]
        return [SourceFile(paths[file.name], shown + file.name, file, self.is_written(file)) for file in files]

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

    def reopened(self) -> FileContents:
        return type(self)(self.store, self.lake, self.folder)

    def remove(self, names: Collection[str]) -> None:
        """Deletes files that have been read."""
        self._release(names)
        self.folder.remove(names)

    def move(self, targets: Mapping[str, str]) -> None:
        """Moves files that have been read, each to a name that is relative to this folder."""
        self._release(targets)
        for name, target in targets.items():
            self.folder.move(name, target)

    def _release(self, names: Collection[str]) -> None:
        """Notes that it is Millpond that empties the folder."""
        now = self.reopened()
        if now.manifest.expects_files and {file.name for file in now.files} <= set(names):
            StagedFiles(now, self.folder.staging(), [], "nothing", None).release()


def _named(files: Sequence[StoredFile], pattern: str) -> list[StoredFile]:
    if pattern == "*":
        return list(files)
    return [file for file in files if fnmatchcase(posixpath.basename(file.name).lower(), pattern.lower())]
