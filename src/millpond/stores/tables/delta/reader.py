"""Reads one version of a Delta table: its files, rows and marks."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Self
from zoneinfo import ZoneInfo

from millpond.engines import Frame
from millpond.sql.types import TIMESTAMP, Schema
from millpond.stores import partitions as parts
from millpond.stores.evolution import conform
from millpond.stores.files.folders import open_folder
from millpond.stores.lake import Lake
from millpond.stores.marks import Mark
from millpond.stores.selection import EVERYTHING, PartitionValues, Range, Selection
from millpond.stores.store import Contents, TableVersion
from millpond.stores.tables.base import TableStore
from millpond.stores.tables.delta import marks
from millpond.stores.tables.delta.log import Log, identity, partition_text
from millpond.stores.tables.delta.published import recall
from millpond.stores.tables.delta.retention import Retention
from millpond.stores.tables.delta.statistics import DataFile, count_rows, key_slices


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
    ) -> None:
        super().__init__(store, lake)
        self.folder = open_folder(lake, location)
        self.properties = properties
        self.retention = retention
        self._published = recall(self.folder)
        self.schema = self._published.schema if self._published else self.log.schema

    @cached_property
    def log(self) -> Log:
        """The table's log, which is read only if what this run remembers of its last write is not enough."""
        return Log(self.store.id, self.folder, self._published.version if self._published else None)

    def reopened(self) -> Self:
        """The table as it is now."""
        return type(self)(self.store, self.lake, self.folder.location, self.properties, self.retention)

    @cached_property
    def files(self) -> list[DataFile]:
        """The data files of this version."""
        return self._published.files if self._published else self.log.files

    @property
    def exists(self) -> bool:
        return self.schema is not None

    @property
    def partition_columns(self) -> Sequence[str]:
        """The table's own, or for a new one those declared, spelled as its columns are."""
        if self._published:
            return ()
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

    def partitions(self) -> list[PartitionValues]:
        stored = parts.distinct(file.partition for file in self.files)
        if not (instants := [name for name, type_ in self.schema or () if type_ == TIMESTAMP]):
            return stored
        zone = ZoneInfo(self.lake.engine.session.time_zone)
        return [{n: _local_text(text, zone) if n in instants else text for n, text in one.items()} for one in stored]

    def mark(self, action: str) -> Mark | None:
        return marks.read_mark(self.log, action)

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


def _local_text(instant: str | None, zone: ZoneInfo) -> str | None:
    """An instant as local time, with an offset only in the hour that comes twice."""
    if instant is None:
        return None
    time = datetime.fromisoformat(instant).astimezone(zone)
    is_ambiguous = time.replace(fold=1 - time.fold).utcoffset() != time.utcoffset()
    return time.isoformat(" ") if is_ambiguous else partition_text(time.replace(tzinfo=None))
