"""One snapshot of an Iceberg table. pyiceberg reads its files, as their columns are found by id and not by name."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property, reduce
from typing import Any

import pyarrow as pa
from pyiceberg import expressions as where
from pyiceberg.io.pyarrow import ArrowScan
from pyiceberg.manifest import ManifestContent
from pyiceberg.table import FileScanTask
from pyiceberg.transforms import IdentityTransform

from millpond.diagnostics import ProjectError, RunError
from millpond.engines import FILE_NUMBER, Frame
from millpond.engines.arrow import arrow_schema, spark_schema
from millpond.sql import types as t
from millpond.stores.rows.difference import minus
from millpond.stores.rows.pending import partitions_in, read_batches, selected
from millpond.stores.selection import EVERYTHING, PartitionValues, Range, Selection
from millpond.stores.store import Contents, Lake
from millpond.stores.tables.iceberg.catalogs import open_catalog, reporting
from millpond.stores.tables.iceberg.settings import IcebergTableSettings
from millpond.stores.tables.iceberg.snapshots import Ancestry, SnapshotPlace
from millpond.stores.tracking.increments import Increment
from millpond.stores.tracking.marks import (
    Mark,
    decode_mark,
)

MARK = "millpond.mark."
"""Followed by an action's id, a property of the table. Unlike a snapshot's summary, it never expires."""
MARK_SNAPSHOT = "millpond.snapshot."
"""Likewise, the snapshot that the mark was published with. A rollback moves the snapshot, but no property."""

_CURSOR_VERSION = 1

_COMPARABLE: dict[t.DataType, type] = {
    **dict.fromkeys((t.INT, t.BIGINT), int),
    **dict.fromkeys((t.TIMESTAMP, t.TIMESTAMP_NTZ), datetime),
    t.STRING: str,
    t.DATE: date,
}

_MOST_PARTITIONS = 200


class IcebergReader(Contents):
    """Reads the rows and marks of an Iceberg table, as it was when it was opened."""

    store: IcebergTableSettings

    def __init__(self, store: IcebergTableSettings, lake: Lake) -> None:
        super().__init__(store, lake)
        with reporting("open", store):
            self.catalog = open_catalog(store, lake)
            self.table = self.catalog.current()
        self.schema = spark_schema(pa.schema(map(_plain, self.table.schema().as_arrow()))) if self.table else None

    @property
    def exists(self) -> bool:
        return self.table is not None

    def columns(self) -> t.Schema | None:
        return self.schema

    def marks(self) -> Mapping[str, Mark]:
        properties = self.table.properties if self.table else {}
        marks = (decode_mark(text, f"'{self.store.id}'") for name, text in properties.items() if name.startswith(MARK))
        return {mark.action: mark for mark in marks}

    @cached_property
    def ancestry(self) -> Ancestry:
        """The snapshots that have led to the current one, for a table that exists."""
        assert self.table
        return Ancestry(self.table.metadata)

    def contradiction(self, mark: Mark) -> str | None:
        place = SnapshotPlace.parse(self.table.properties.get(MARK_SNAPSHOT + mark.action, "")) if self.table else None
        return "was rolled back to an earlier snapshot" if place and self.ancestry.was_undone(place) else None

    def is_empty(self) -> bool:
        if not self.table or not (snapshot := self.table.current_snapshot()):
            return True
        with reporting("read", self.store):
            manifests = snapshot.manifests(self.table.io)
        of_rows = (manifest for manifest in manifests if manifest.content == ManifestContent.DATA)
        return not any(manifest.has_added_files() or manifest.has_existing_files() for manifest in of_rows)

    def files(self, selection: Selection = EVERYTHING, snapshot: int | None = None) -> list[FileScanTask]:
        """Those that may hold rows of the selection."""
        if not self.table:
            return []
        is_few = 0 < len(selection.partitions) <= _MOST_PARTITIONS
        partitions = reduce(where.Or, map(self._in_partition, selection.partitions if is_few else [{}]))
        scan = self.table.scan(partitions, snapshot_id=snapshot)
        with reporting("read", self.store):
            try:
                return list(scan.filter(_all_of(map(self._within, selection.ranges))).plan_files())
            except TypeError:  # pyiceberg 0.12 compares a bound with the value of a null partition.
                return list(scan.plan_files())

    def _in_partition(self, values: PartitionValues) -> where.BooleanExpression:
        typing = self.typing()
        return _all_of(self._compare(where.EqualTo, name, typing.value(name, text)) for name, text in values.items())

    def _within(self, range_: Range) -> where.BooleanExpression:
        kinds = (where.GreaterThanOrEqual, where.LessThan, where.LessThanOrEqual)
        bounds = zip(kinds, (range_.low, range_.below, range_.high), strict=True)
        inside = _all_of(self._compare(kind, range_.column, bound) for kind, bound in bounds if bound is not None)
        return where.Or(inside, self._compare(where.EqualTo, range_.column, None)) if range_.with_nulls else inside

    def _compare(self, kind: Any, name: str, value: Any) -> Any:
        if not (field := self.schema and self.schema.find(name)):
            return where.AlwaysTrue()
        if value is None:
            return where.IsNull(term=where.Reference(field.name))
        value = int(value) if isinstance(value, Decimal) and value == value.to_integral_value() else value
        has_zone = getattr(value, "tzinfo", None) is not None
        agrees = type(value) is _COMPARABLE.get(field.type) and has_zone == (field.type == t.TIMESTAMP)
        return kind(field.name, value) if agrees else where.AlwaysTrue()

    def scan(self, files: Sequence[FileScanTask], names: Sequence[str] = (), *, numbered: bool = False) -> Frame:
        """All columns, or those named."""
        assert self.table and self.schema
        wanted = {name.lower() for name in names}
        fields = [field for field in self.schema if not wanted or field.name.lower() in wanted]
        projection = self.table.schema().select(*(field.name for field in fields))
        reader = ArrowScan(self.table.metadata, self.table.io, projection, where.AlwaysTrue())
        schema = t.Schema((*fields, *[t.Field(FILE_NUMBER, t.INT)] * numbered))
        target = arrow_schema(schema)

        def batches() -> Iterator[pa.RecordBatch]:
            with reporting("read", self.store):
                for number, file in enumerate(files):  # One at a time, or it would hold them all in memory.
                    for batch in reader.to_record_batches([file]):
                        columns = [_cast(*pair) for pair in zip(batch.columns, target.types, strict=False)]
                        numbers = [pa.repeat(pa.scalar(number, pa.int32()), batch.num_rows)] * numbered
                        yield pa.record_batch([*columns, *numbers], schema=target)

        return read_batches(self.lake.engine, schema, batches())

    def read(self, selection: Selection = EVERYTHING) -> Frame | None:
        return selected(self.lake.engine, self.scan(self.files(selection)), selection) if self.table else None

    def partitions(self) -> list[PartitionValues]:
        if not self.table or not (names := self.store.partitions):
            return []
        files = self.files()
        if all(self.partition_positions(file.file.spec_id) for file in files):  # Then one file speaks for many.
            whole = {(file.file.spec_id, file.file.partition): file for file in files if not file.delete_files}
            files = [*whole.values(), *(file for file in files if file.delete_files)]
        return partitions_in(self.lake.engine, self.scan(files, names), names)

    def partition_positions(self, spec: int) -> list[int] | None:
        """Where the files of a partition spec have the value of each declared partition column. None if not of all."""
        assert self.table
        positions = {
            (self.table.schema().find_column_name(field.source_id) or "").lower(): position
            for position, field in enumerate(self.table.specs()[spec].fields)
            if isinstance(field.transform, IdentityTransform)
        }
        names = [name.lower() for name in self.store.partitions]
        return [positions[name] for name in names] if positions.keys() >= set(names) else None

    def increment(self, cursor: Any, selection: Selection = EVERYTHING) -> Increment | None:
        """Rows that are there now and were not then. Those that were only moved to another file cancel out."""
        if not self.table or not (snapshot := self.table.metadata.current_snapshot_id):
            return None
        now = {"version": _CURSOR_VERSION, "table": str(self.table.metadata.table_uuid), "snapshot": snapshot}
        if cursor == now:
            return None
        if cursor and (cursor.get("table") != now["table"] or not self.table.snapshot_by_id(cursor["snapshot"])):
            message = f"cannot tell which rows of '{self.store.id}' are new: the snapshot that was last read is gone"
            raise RunError(message, self.store.origin, "rebuild with --full-refresh, and keep snapshots for longer")
        new = {identity(file): file for file in self.files(selection)}
        old = {identity(file): file for file in self.files(snapshot=cursor["snapshot"])} if cursor else {}
        engine = self.lake.engine
        kept = {identity(file) for file in self.files()}
        rows = self.scan([file for key, file in new.items() if key not in old])
        if gone := [file for key, file in old.items() if key not in kept]:
            rows = engine.materialize(minus(engine, rows, self.scan(gone)))
        return Increment(selected(engine, rows, selection), now)

    def accept(self, schema: t.Schema, *, replacing: bool) -> t.Schema:
        store = self.store
        if self.table and self.table.metadata.format_version > 2:
            raise ProjectError(f"cannot write '{store.id}': pyiceberg writes Iceberg's versions 1 and 2", store.origin)
        widened = t.Schema(tuple(t.Field(name, _widened(type_)) for name, type_ in schema))
        return store.evolve(self.schema, widened, replacing=replacing)


def _all_of(conditions: Iterable[where.BooleanExpression]) -> where.BooleanExpression:
    return reduce(where.And, [where.AlwaysTrue(), *conditions])


def identity(file: FileScanTask) -> tuple[str, ...]:
    """What decides the rows of a file: its path, and those of the deletes that apply to it."""
    return file.file.file_path, *sorted(deletes.file_path for deletes in file.delete_files)


def _plain(field: pa.Field) -> pa.Field:
    """Spark SQL has no type for a time of day or a UUID."""
    return field.with_type(pa.string()) if pa.types.is_time(field.type) or field.type == pa.uuid() else field


def _cast(values: pa.Array, type_: pa.DataType) -> pa.Array:
    if values.type == pa.uuid():
        return pa.array([value and str(value) for value in values.to_pylist()], pa.string())
    return values.cast(type_)


def _widened(type_: t.DataType) -> t.DataType:
    """Iceberg's smallest integer is int."""
    match type_:
        case t.ArrayType(element):
            return t.ArrayType(_widened(element))
        case t.MapType(key, value):
            return t.MapType(_widened(key), _widened(value))
        case t.StructType(fields):
            return t.StructType(tuple(t.Field(name, _widened(inner)) for name, inner in fields))
    return t.INT if type_ in (t.TINYINT, t.SMALLINT) else type_
