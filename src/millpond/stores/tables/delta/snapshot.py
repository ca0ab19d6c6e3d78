"""One version of a Delta table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path
from zoneinfo import ZoneInfo

from millpond.diagnostics import ProjectError, RunError
from millpond.engines import Frame
from millpond.sql.types import TIMESTAMP, Schema
from millpond.stores import partitions as parts
from millpond.stores.evolution import conform
from millpond.stores.files.folders import open_folder
from millpond.stores.lake import Lake
from millpond.stores.selection import EVERYTHING, PartitionValues, Range, Selection
from millpond.stores.store import Change, Contents, Mark, Staged
from millpond.stores.tables.base import TableStore
from millpond.stores.tables.delta import marks, pending, upkeep
from millpond.stores.tables.delta.log import Log, partition_text
from millpond.stores.tables.delta.staging import StagedCommit
from millpond.stores.tables.delta.statistics import DataFile, key_slices


class DeltaSnapshot(Contents):
    store: TableStore

    def __init__(
        self,
        store: TableStore,
        lake: Lake,
        location: Path | str,
        properties: Mapping[str, str],
        retention: upkeep.Retention | None = None,
    ) -> None:
        super().__init__(store, lake)
        self.folder = open_folder(lake, location)
        self.properties = properties
        self.retention = retention
        published = lake.published.get(location)
        self._published = published if published and published.is_newest(self.folder) else None
        self.schema = self._published.schema if self._published else self.log.schema

    @cached_property
    def log(self) -> Log:
        return Log(self.store.id, self.folder, self._published.version if self._published else None)

    def reopened(self) -> DeltaSnapshot:
        """The table as it is now."""
        return DeltaSnapshot(self.store, self.lake, self.folder.location, self.properties, self.retention)

    @cached_property
    def files(self) -> list[DataFile]:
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

    def partitions(self) -> list[PartitionValues]:
        stored = parts.distinct(file.partition for file in self.files)
        if not (instants := [name for name, type_ in self.schema or () if type_ == TIMESTAMP]):
            return stored
        zone = ZoneInfo(self.lake.engine.session.time_zone)
        return [{n: _local_text(text, zone) if n in instants else text for n, text in one.items()} for one in stored]

    def mark(self, action: str) -> Mark | None:
        return marks.read_mark(self.log, action)

    def select(self, selection: Selection, files: Sequence[DataFile] | None = None) -> list[DataFile]:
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
        assert self.schema
        engine, partition_columns = self.lake.engine, self.partition_columns
        if not files:
            return engine.empty(self.schema)
        stored = iter(self.folder.local([file.name for file in files if not file.staged_at]))
        paths = [file.staged_at or next(stored) for file in files]
        in_files = Schema(tuple(field for field in self.schema if field.name not in partition_columns))
        rows = engine.read_parquet(paths, in_files, numbered=numbered or bool(partition_columns))
        rows.row_count = None if any(file.rows is None for file in files) else sum(file.rows or 0 for file in files)
        if not partition_columns:
            return rows
        schema = Schema((*self.schema, *(rows.schema.fields[-1:] if numbered else ())))
        return parts.with_partition_columns(engine, rows, [file.partition for file in files], schema)

    def accept(self, schema: Schema, *, replacing: bool) -> Schema:
        store = self.store
        if obstacle := self.log.obstacle():
            raise ProjectError(
                f"cannot write '{store.id}': it has {obstacle}, which the write would break", store.origin
            )
        declared, actual = (
            [name.lower() for name in names] for names in (store.partition_columns, self.partition_columns)
        )
        if self.schema and declared != actual:
            message = f"the table of '{store.id}' is partitioned by [{', '.join(actual)}], not [{', '.join(declared)}]"
            raise ProjectError(message, store.origin_of("partitions"), "keep its partitions, or give it a new path")
        return store.evolve(self.schema, schema, replacing=replacing)

    def stage(self, change: Change) -> Staged:
        if self.log.borrows_files:
            raise RunError(f"cannot write '{self.store.id}': it has files outside its folder", self.store.origin)
        if not self.schema and (names := {file.name for file in self.folder.files()}):
            names -= {name for note in pending.notes(self.folder) for name in note.files}
            if names and not self.reopened().exists:  # Otherwise a writer has come first, which the commit finds.
                message = f"{self.lake.show(self.folder.location)} holds other files, and no Delta table"
                hint = "give the table a folder of its own; a CopyAction can load Parquet files into it"
                raise RunError(message, self.store.origin_of("path"), hint)
        return StagedCommit(self, change)

    def compact(self, partitions: Sequence[PartitionValues]) -> None:
        upkeep.compact(self, list(upkeep.scattered(self, self.select(Selection(partitions)))))


def _local_text(instant: str | None, zone: ZoneInfo) -> str | None:
    """With an offset only in the hour that comes twice."""
    if instant is None:
        return None
    time = datetime.fromisoformat(instant).astimezone(zone)
    is_ambiguous = time.replace(fold=1 - time.fold).utcoffset() != time.utcoffset()
    return time.isoformat(" ") if is_ambiguous else partition_text(time.replace(tzinfo=None))
