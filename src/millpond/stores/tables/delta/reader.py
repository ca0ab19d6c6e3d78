"""Reads one version of a Delta table: its files, rows and marks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cache, cached_property
from pathlib import Path
from typing import Self

from millpond.diagnostics import RunError
from millpond.engines import Frame
from millpond.sql.types import Schema
from millpond.stores import partitions as parts
from millpond.stores.evolution import conform
from millpond.stores.files.folders import open_folder
from millpond.stores.lake import Lake
from millpond.stores.marks import Mark
from millpond.stores.selection import EVERYTHING, PartitionValues, Range, Selection
from millpond.stores.store import Contents, TableVersion
from millpond.stores.tables.base import TableStore
from millpond.stores.tables.delta.commits import file_of, replay
from millpond.stores.tables.delta.log import Log, identity
from millpond.stores.tables.delta.marks import Record, StoredMarks, in_force
from millpond.stores.tables.delta.published import recall
from millpond.stores.tables.delta.retention import Retention
from millpond.stores.tables.delta.spelling import Spelling
from millpond.stores.tables.delta.statistics import DataFile, count_rows, key_slices
from millpond.stores.tables.delta.tokens import Fate, FileChange, LogEntry, TokenMaker, fates, history
from millpond.stores.versions import WHOLE, Changes, Version, compare, key_of

_LOOK_BACK = 100
"""Commits to search for the restore that removed a partition of a source, whose readers keep its token for good."""


class DeltaReader(Contents):
    """Reads one version of a Delta table."""

    store: TableStore

    def __init__(
        self,
        store: TableStore,
        lake: Lake,
        location: Path | str,
        properties: Mapping[str, str],
        retention: Retention | None = None,
        *,
        version: int | None = None,
    ) -> None:
        super().__init__(store, lake)
        self.folder = open_folder(lake, location)
        self.properties = properties
        self.retention = retention
        self._published = recall(self.folder) if version is None else None
        if version is not None:
            self.log = Log(store.id, self.folder, version)
        self.schema = self._published.schema if self._published else self.log.schema
        self._staged_files: list[DataFile] | None = None

    @cached_property
    def log(self) -> Log:
        """The table's log, which is read only if what this run remembers of its last write is not enough."""
        return Log(self.store.id, self.folder, self._published.version if self._published else None)

    def reopened(self) -> Self:
        """The table as it is now."""
        return type(self)(self.store, self.lake, self.folder.location, self.properties, self.retention)

    def with_staged(self, schema: Schema, files: list[DataFile]) -> Self:
        """The table as it will be with these columns and files, which are not yet in its log."""
        after = copy(self)
        after.schema = schema
        after._staged_files = files
        for derived in ("token_maker", "token_sums", "_version"):
            vars(after).pop(derived, None)
        return after

    @property
    def files(self) -> list[DataFile]:
        """The data files of this version."""
        if self._staged_files is not None:
            return self._staged_files
        return self._published.files if self._published else self.log.files

    @property
    def _bare_files(self) -> list[DataFile]:
        return self._committed_files if self._staged_files is None else self._staged_files

    @property
    def _committed_files(self) -> list[DataFile]:
        return self._published.files if self._published else self.log.bare_files

    @property
    def exists(self) -> bool:
        return self.schema is not None

    @property
    def partition_columns(self) -> Sequence[str]:
        """The table's own, or for a new one those declared, spelled as its columns are."""
        if self._published:
            return self._published.partition_columns
        if self.log.table:
            return self.log.partition_columns
        found = (self.schema.find(name) if self.schema else None for name in self.store.partition_columns)
        return [field.name for field in found if field]

    def columns(self) -> Schema | None:
        return self.schema

    def row_count(self) -> int | None:
        """From the log, unless deletion vectors may take rows away, which it does not count."""
        if not self.exists or not self.log.is_plain:
            return None
        return count_rows(self.files)

    def partition_sizes(self) -> Iterator[tuple[PartitionValues, int]]:
        """In rows, as compaction changes the bytes."""
        return ((file.partition, file.rows or 0) for file in self.files)

    def table_version(self) -> TableVersion:
        return TableVersion(identity(self.log), self.log.version)

    def differing_rows(self, earlier: Contents) -> tuple[Frame | None, Frame | None]:
        if not isinstance(earlier, DeltaReader):
            return super().differing_rows(earlier)
        shared = set(earlier.files) & set(self.files)
        new = self.scan([file for file in self.files if file not in shared])
        old = earlier.scan([file for file in earlier.files if file not in shared])
        return new, old

    def is_empty(self) -> bool:
        return all(file.rows == 0 for file in self._bare_files)

    def partitions(self) -> list[PartitionValues]:
        return self.partitions_of(self._bare_files)

    def partitions_of(self, files: Iterable[DataFile]) -> list[PartitionValues]:
        """The partitions that these files are in."""
        stored = parts.distinct(file.partition for file in files)
        return parts.distinct(map(self.token_maker.spelling.values, stored))

    @cached_property
    def stored_marks(self) -> StoredMarks:
        """The marks that are in force, as they are stored."""
        return self._published.marks if self._published else in_force(self.log)

    @cached_property
    def _record(self) -> Record:
        return self.stored_marks.record()

    def marks(self) -> Mapping[str, Mark]:
        return self._record.marks

    def contradiction(self, mark: Mark) -> str | None:
        return "was restored to an earlier version" if mark.action in self._record.contradicted else None

    @cached_property
    def token_maker(self) -> TokenMaker:
        """What makes the tokens of its partitions."""
        folded = {field.name.lower(): field for field in self.schema or ()}
        physical_names = {} if self._published else self.log.physical_names
        columns = [folded[name.lower()] for name in self.partition_columns]
        spelling = Spelling(columns, self.lake.engine.session.time_zone, physical_names)
        described = ",".join(f"{name} {field.type}" for name, field in folded.items())
        return TokenMaker(spelling, cache(lambda: identity(self.log)), described, is_mapped=bool(physical_names))

    @cached_property
    def token_sums(self) -> Counter[str]:
        """For each partition, the number from which its token is made."""
        has_vectors = not self._published and self.log.has_deletion_vectors
        vectors = dict(map(file_of, replay(self.log, "add"))) if has_vectors else {}
        return self.token_maker.sums(self._bare_files, vectors)

    @cached_property
    def _version(self) -> Version:
        if not self.exists:
            return {}
        keys = self.token_sums if self.partition_columns else [WHOLE]
        return {key: self.token_maker.token(self.token_sums[key]) for key in keys}

    def version(self) -> Version:
        return self._version

    def changes(self, since: Version) -> Changes:
        plain = compare(self._version, since)
        if not (plain.changed or plain.removed):
            return plain
        compacted, expired = self._done_by_upkeep()
        differing = [key for key in plain.changed if not {since[key], self._version[key]} <= compacted.get(key, set())]
        removed = [key for key in plain.removed if key not in expired]
        optional = () if self.lake.pipeline.writers.get(self.store.id) else removed
        sought = {key: since[key] for key in (*differing, *removed)}
        found = fates(
            self.token_maker, self.token_sums, sought, self._history(), optional=optional, patience=_LOOK_BACK
        )
        changed = [key for key in differing if found[key] != Fate()]
        only_grew = bool(changed) and not any(found[key].lost for key in changed)
        restored = any(fate.lost and fate.restored_to is not None for fate in found.values())
        return Changes(plain.added, changed, plain.removed, only_grew, restored)

    def _done_by_upkeep(self) -> tuple[dict[str, set[str]], set[str]]:
        """The tokens that our compaction has made equal, and the expired partitions. They need no search of the log."""
        with suppress(RunError):  # A reader can do without the marks of the table's writers.
            compacted = {key: set(tokens) for key, tokens in self._record.compacted.items()}
            return compacted, set(map(key_of, self.expired()))
        return {}, set()

    def _history(self) -> Iterator[LogEntry]:
        newest = self._published.version if self._published else self.log.version
        if self._staged_files is not None:
            before = {file.name: file for file in self._committed_files}
            after = {file.name: file for file in self._staged_files}
            differing = (file for name, file in (before | after).items() if (name in before) != (name in after))
            yield LogEntry(newest + 1, [FileChange(f.name, "", f.partition, f.name in after, True) for f in differing])
        yield from history(self.folder, newest)

    def select(self, selection: Selection, files: Sequence[DataFile] | None = None) -> list[DataFile]:
        """The files that may hold rows of a selection, going by partition values and statistics."""
        wanted = parts.matcher(selection.partitions or [{}], self.typing())
        files = self.files if files is None else files
        return [file for file in files if wanted(file.partition) and all(map(file.may_hold, selection.ranges))]

    def slices(self, column: str, selection: Selection) -> Sequence[Range | None]:
        return key_slices(self.select(selection), column, self.lake.engine.slice_rows)

    def read(self, selection: Selection = EVERYTHING) -> Frame | None:
        if not self.schema:
            return None
        engine = self.lake.engine
        if self._published or self.log.is_plain or not self.log.table:
            return engine.select(self.scan(self.select(selection)), where=selection.condition())
        rows = conform(engine, self.log.scan(self.log.version), self.schema)
        in_partitions = parts.condition(selection.partitions or [{}], self.typing())
        return engine.select(engine.select(rows, where=in_partitions), where=selection.condition())

    def scan(self, files: Sequence[DataFile], *, numbered: bool = False) -> Frame:
        """The rows of these files. `numbered` adds a column with the index of each row's file."""
        assert self.schema
        engine = self.lake.engine
        partition_columns = self.partition_columns
        if not files:
            return engine.empty(self.schema)
        stored = iter(self.folder.local([file.name for file in files if not file.staged_at]))
        paths = [file.staged_at or next(stored) for file in files]
        in_files = Schema(tuple(field for field in self.schema if field.name not in partition_columns))
        rows = engine.read_parquet(paths, in_files, numbered=numbered or bool(partition_columns))
        rows.row_count = count_rows(files)
        if not partition_columns:
            return rows
        schema = Schema((*self.schema, *(rows.schema.fields[-1:] if numbered else ())))
        return parts.with_partition_columns(engine, rows, [file.partition for file in files], schema)
