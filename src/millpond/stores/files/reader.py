"""Lists and reads the files of a file data object."""

from __future__ import annotations

import posixpath
import re
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property, partial
from itertools import compress
from pathlib import Path
from typing import Self

from millpond import sql
from millpond.diagnostics import DataError, Diagnostic, RunError
from millpond.engines import Frame
from millpond.model.durations import parse_duration
from millpond.sql.types import Schema
from millpond.stores import partitions as parts
from millpond.stores.change import LooseFile
from millpond.stores.files.arrivals import has_temporary_name
from millpond.stores.files.folders import MAX_DEPTH, Folder
from millpond.stores.files.manifest import Manifest
from millpond.stores.files.metadata import METADATA_FIELD, with_metadata
from millpond.stores.files.settings import FileSettings
from millpond.stores.files.source_files import SourceFile
from millpond.stores.files.subfolders import without_archived
from millpond.stores.files.surroundings import Surroundings
from millpond.stores.files.tokens import FolderVersion, by_partition
from millpond.stores.selection import EVERYTHING, PartitionValues, Selection, StoredFile
from millpond.stores.store import Contents, Lake
from millpond.stores.tracking.marks import Mark
from millpond.stores.tracking.row_changes import ChangedRows, RowChanges
from millpond.stores.tracking.versions import WHOLE, Changes, Version

_Batch = tuple[Sequence[SourceFile], Frame]
_PART = re.compile(r"(?:^|/)part-(?:\d{5}|[0-9a-f]{32})[^/]*\Z")
_UNIQUE_PART = re.compile(r"(?:^|/)part-(?:\d{5}-)?[0-9a-f]{8}(?:-?[0-9a-f]{4}){4}[0-9a-f]{8}[^/]*\Z")
"""No delivery comes under such a name twice."""
_LONGEST_PAUSE_NS = 24 * 3600 * 10**9
"""A file that has not changed for this long is not looked at for writers, which spares most of a large folder."""


class FolderReader(Contents):
    """Lists and reads the files of a folder, as they were when it was opened."""

    store: FileSettings

    def __init__(self, store: FileSettings, lake: Lake, folder: Folder) -> None:
        super().__init__(store, lake)
        self.folder = folder
        self.is_staged = False
        self.staged_paths: Mapping[str, str] = {}
        """Where those of its files are that are not published yet."""

    @cached_property
    def files(self) -> list[StoredFile]:
        """The data files, listed once."""
        files = self._listed()
        if not isinstance(self.folder.location, Path):
            return files
        # Each write of this project, or of another, links the files that stay into a new folder, and so restamps them.
        return [
            file._replace(stamp="") if self._is_output or _UNIQUE_PART.search(file.name) else file for file in files
        ]

    @cached_property
    def _is_output(self) -> bool:
        return self.store.id in self.lake.pipeline.writers

    def _listed(self) -> list[StoredFile]:
        options = self.store.file_options
        if layout := self.store.layout:
            found = ((file, layout.partition_of(file.name)) for file in self.folder.files(layout.depth))
            return self.filtered([file._replace(partition=values) for file, values in found if values is not None])
        if options.recursive_file_lookup:
            return self.filtered(without_archived(self.folder.files(MAX_DEPTH), self.lake, self.store.id))
        return self.filtered(self.folder.files())

    def filtered(self, files: Sequence[StoredFile]) -> list[StoredFile]:
        """Those of the files whose names fit `pathGlobFilter`. A temporary name counts only if it is asked for."""
        pattern = self.store.file_options.path_glob_filter
        named = _named(files, pattern)
        if self.folder.only or has_temporary_name(pattern) or has_temporary_name(self.store.name_pattern):
            return named
        return [file for file in named if not has_temporary_name(file.name)]

    @cached_property
    def arriving(self) -> Mapping[str, str]:
        """The names of the files that are not complete yet, each with the reason."""
        if self.is_staged or self._is_output:
            return {}
        now = time.time_ns()
        if settle_time := parse_duration(self.store.settle_time or ""):
            pause = settle_time.length.total_seconds() * 10**9
            young = (file.name for file in self.files if pause and now - file.modified_ns < pause)
            return dict.fromkeys(young, f"has changed within the last {self.store.settle_time}")
        names = [file.name for file in self.files if now - file.modified_ns < _LONGEST_PAUSE_NS]
        return dict.fromkeys(compress(names, self.folder.being_written(names)), "is still open for writing")

    def arrival_note(self, name: str) -> Diagnostic:
        """Says why a file is not read yet."""
        hint = "run again once it is complete"
        if self.store.settle_time is None:
            hint += f"""; for a log that stays open, give '{self.store.id}' settleTime = "0 seconds\""""
        return Diagnostic(f"{self.folder.show(name)} {self.arriving[name]}", None, hint, "warning")

    def _complete(self, files: Sequence[StoredFile]) -> Sequence[StoredFile]:
        """Raises if one is still arriving, since a result without it would pass for the whole."""
        if name := next((file.name for file in files if file.name in self.arriving), None):
            note = self.arrival_note(name)
            raise RunError(note.message, hint=note.hint)
        return files

    @cached_property
    def _unread(self) -> list[Diagnostic]:
        _ = self.files
        return list(self.store.unread(self.folder))

    def _refuse_subfolders(self) -> None:
        if self._unread:
            raise RunError(self._unread)

    @cached_property
    def manifest(self) -> Manifest:
        """What Millpond noted at its last write here."""
        _ = self.files  # Listing finds an interrupted write, which may hold the manifest.
        return Manifest.read(self.folder)

    @property
    def exists(self) -> bool:
        return self.is_staged or self.folder.exists()

    def is_written(self, file: StoredFile) -> bool:
        """Whether Millpond or Spark wrote the file, and not a person or another program."""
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
        store = self.store
        schema = self._known_schema()
        if not schema and (files := [file for file in self.files if file.size and file.name not in self.arriving]):
            found = store.peek(self.lake, self.sources(files if store.is_local(self.lake) else files[:1]))
            schema = found and store.with_partitions(store.without_partitions(found))
        return schema and store.with_filename(schema)

    def quick_columns(self, most_files: int) -> Schema | None:
        if len(self.files) > most_files and not self.written_schema:
            return None
        return self.columns()

    def partition_sizes(self) -> Iterator[tuple[PartitionValues, int]]:
        """In bytes."""
        return ((file.partition, file.size) for file in self.files)

    def listing(self) -> Sequence[StoredFile]:
        return self.files

    def partitions(self) -> list[PartitionValues]:
        return parts.distinct(file.partition for file in self.files)

    def marks(self) -> Mapping[str, Mark]:
        # The manifest of a single file lies beside it, and so outlasts it.
        is_dropped = self.folder.only and self.is_empty() and not self.store.is_drained
        return {} if is_dropped else self.manifest.marks

    def is_empty(self) -> bool:
        """Files that an action has taken away after reading them are not missing, so they do not count as gone."""
        return not self.files and not self.manifest.was_consumed

    @cached_property
    def _version(self) -> FolderVersion:
        self._refuse_subfolders()
        # Closing a file changes neither its size nor its time, and yet must make a new version.
        files = [file._replace(size=-1) if file.name in self.arriving else file for file in self.files]
        partitions = by_partition(files, is_partitioned=bool(self.store.partitions))
        if not self.files and not self.store.partitions and self.written_schema:
            partitions = {WHOLE: []}
        return FolderVersion(partitions, self.folder, self.staged_paths)

    def version(self) -> Version:
        return self._version.version()

    def tokens(self, keys: Collection[str], *, exact: bool) -> Version:
        # A copy of the project gives its outputs new times, and must not pass for a rebuild of them.
        return self._version.tokens(keys, exact=exact or self._is_output)

    def changes(self, since: Version) -> Changes:
        return self._version.changes(since)

    def row_changes(self, since: Version) -> RowChanges | None:
        if (files := self._version.added_files(since)) is None:
            return None
        return RowChanges(
            sum(file.size for file in files), True, lambda: ChangedRows(self.read(Selection(files=files)))
        )

    def select(self, selection: Selection) -> list[StoredFile]:
        """The files of a selection. Raises if their folders are not the declared partitions."""
        self._refuse_subfolders()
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
        store = self.store
        engine = self.lake.engine
        known = self._known_schema()
        sources = self.sources([file for file in self._complete(self.select(selection)) if file.size])
        others = partial(self._other_files, sources)
        around = Surroundings(self.lake, store.id, others, self.sources, is_increment=selection.files is not None)
        columns = known and store.without_partitions(known)
        if not (batches := sources and store.decode(self.lake, sources, columns, around)):
            # A write of no rows may leave no file, and still is data.
            is_data = known and self.written_schema and selection.files is None
            return engine.empty(store.with_filename(known)) if known and is_data else None
        schema = known or store.with_partitions(Schema(batches[0].rows.schema.fields[:-1]))
        if store.filename_column and schema.find(store.filename_column):
            message = f"the files of '{store.id}' have a column '{store.filename_column}' already"
            raise DataError(message, store.origin_of("filename_column"), "give filenameColumn another name")
        rows = self._completed(batches, store.with_filename(schema), selection)
        rows.with_files = partial(self._with_metadata, batches, store.with_filename(schema), selection)
        return rows

    def _completed(self, batches: Iterable[_Batch], schema: Schema, selection: Selection) -> Frame:
        engine = self.lake.engine
        frames = [
            parts.with_partition_columns(engine, rows, list(map(self._values, files)), schema)
            for files, rows in batches
        ]
        return engine.select(engine.union(frames), where=selection.condition())

    def _with_metadata(self, batches: Iterable[_Batch], schema: Schema, selection: Selection) -> Frame:
        described = [
            (files, with_metadata(self.lake.engine, rows, [file.stored for file in files], self.folder))
            for files, rows in batches
        ]
        return self._completed(described, Schema((*schema, METADATA_FIELD)), selection)

    def _other_files(self, taken: Sequence[SourceFile]) -> list[StoredFile]:
        names = {file.stored.name for file in taken}.union(self.arriving)
        return [file for file in self.files if file.size and file.name not in names]

    def _values(self, file: SourceFile) -> PartitionValues:
        name = self.store.filename_column
        partition = file.stored.partition
        return {**partition, name: self.folder.uri(file.stored.name)} if name else partition

    def fetch(self, selection: Selection = EVERYTHING) -> list[LooseFile]:
        sources = self.sources(self._complete(self.transferable(self.select(selection))))
        return [LooseFile(Path(path), posixpath.basename(file.name), file.partition) for path, _, file, _ in sources]

    def transferable(self, files: Sequence[StoredFile]) -> list[StoredFile]:
        """Those of the files that a transfer takes."""
        return list(files) if self.folder.only else _named(files, self.store.name_pattern)

    def sources(self, files: Sequence[StoredFile]) -> list[SourceFile]:
        """These files with paths at which an engine can read them."""
        staged = self.staged_paths
        stored = [file.name for file in files if file.name not in staged]
        paths = {**dict(zip(stored, self.folder.local(stored), strict=True)), **staged}
        shown = self.folder.show("-")[:-1]
        return [SourceFile(paths[file.name], shown + file.name, file, self.is_written(file)) for file in files]

    def reopened(self) -> Self:
        return type(self)(self.store, self.lake, self.folder)


def has_part_name(file: StoredFile) -> bool:
    """Whether it is named as an engine names its files."""
    return bool(_PART.search(file.name))


def _named(files: Sequence[StoredFile], pattern: str) -> list[StoredFile]:
    if pattern == "*":
        return list(files)
    return [file for file in files if fnmatchcase(posixpath.basename(file.name).lower(), pattern.lower())]
