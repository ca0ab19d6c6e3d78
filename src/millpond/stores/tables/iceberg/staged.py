"""The next snapshot of an Iceberg table. Only the files that hold a replaced row are written again."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import count

import pyarrow as pa
from pyiceberg.catalog import Catalog
from pyiceberg.io.pyarrow import _check_pyarrow_schema_compatible, _dataframe_to_data_files
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import assign_fresh_schema_ids
from pyiceberg.table import FileScanTask, Table, Transaction
from pyiceberg.table.snapshots import Snapshot
from pyiceberg.transforms import IdentityTransform

from millpond.engines import FILE_NUMBER, Frame, trees
from millpond.engines.arrow import arrow_schema
from millpond.sql.types import Schema
from millpond.stores.change import Change, Keys
from millpond.stores.columns.evolution import conform
from millpond.stores.rows.pending import PendingChange, distinct, matching
from millpond.stores.selection import spanning
from millpond.stores.tables.iceberg.catalogs import reporting
from millpond.stores.tables.iceberg.reader import MARK, MARK_SNAPSHOT, IcebergReader
from millpond.stores.tables.iceberg.snapshots import SnapshotPlace
from millpond.stores.tracking.marks import (
    Mark,
    encode_mark,
    moves_cursor,
)

_FILE_BYTES = 64 * 2**20
"""In memory."""
_FIRST_PARTITION_FIELD = 1000


class StagedSnapshot(PendingChange):
    """The files to remove from an Iceberg table, and the rows to write in their place."""

    before: IcebergReader

    def __init__(self, before: IcebergReader, change: Change) -> None:
        super().__init__(before, change)
        self._gone: list[FileScanTask] = []
        self._frames: list[Frame] = []

    def _compute(self) -> None:
        """Also finds the files that go, and the rows of theirs that must be written again."""
        super()._compute()
        before = self.before
        if self.change.replaces == "everything":
            self._gone = before.files()
        self.removed = sum(file.file.record_count for file in self._gone)
        touched = {file.file.file_path: file for keys in self.replaced if before.exists for file in self._touched(keys)}
        self._frames = list(self.pieces)
        if touched:
            self._gone = list(touched.values())
            kept = conform(self.engine, before.scan(self._gone), self.schema)
            for keys in self.replaced:
                kept = matching(self.engine, kept, keys, keep=False)
            self._frames[0] = self.engine.union([kept, self._frames[0]])

    def _touched(self, keys: Keys) -> list[FileScanTask]:
        engine = self.engine
        before = self.before
        if (spans := spanning(engine, keys.frame)) is None or not (files := before.files(keys.within.narrowed(*spans))):
            return []
        names = [*keys.frame.schema.names, *(range_.column for range_ in keys.within.ranges)]
        found = matching(engine, before.scan(files, names, numbered=True), keys)
        self.removed = (self.removed or 0) + engine.count(found)
        return [files[number] for (number,) in engine.rows(distinct(engine, found, trees.column(FILE_NUMBER)))]

    def publish(self, mark: Mark | None) -> None:
        before = self.before
        changes_rows = bool(self.added or self._gone)
        if not changes_rows and self.schema == before.schema:
            if mark:
                publish_mark(before, mark)
            return
        with reporting("write", before.store):
            transaction = self._restructured(before.table) if before.table else self._created()
            if changes_rows:
                self._write(transaction)
            if mark:
                _set_mark(transaction, mark, with_snapshot=True)
            transaction.commit_transaction()

    def _created(self) -> Transaction:
        schema = assign_fresh_schema_ids(Catalog._convert_schema_if_needed(arrow_schema(self.schema)))
        columns = [schema.find_field(name, case_sensitive=False) for name in self.before.store.partitions]
        fields = (
            PartitionField(column.field_id, number, IdentityTransform(), column.name)
            for number, column in enumerate(columns, _FIRST_PARTITION_FIELD)
        )
        return self.before.catalog.creation(schema, PartitionSpec(*fields))

    def _restructured(self, table: Table) -> Transaction:
        transaction = _transaction(table)
        stored = self.before.schema
        assert stored
        if self.change.replaces == "everything" and (old := [f.name for f in stored if f not in self.schema.fields]):
            with transaction.update_schema() as update:
                for name in old:
                    update.delete_column((name,))
        if changed := tuple(field for field in self.schema if field not in stored.fields):
            with transaction.update_schema() as update:
                update.union_by_name(arrow_schema(Schema(changed)))
        return transaction

    def _write(self, transaction: Transaction) -> None:
        metadata = transaction.table_metadata
        numbers = count()
        update = transaction.update_snapshot()
        with update.overwrite() if self._gone else update.fast_append() as snapshot:
            for file in self._gone:
                snapshot.delete_data_file(file.file)
            for rows in self._chunks():
                # A column that another tool has made required takes rows with no null in it.
                fields = [f.with_nullable(bool(c.null_count)) for f, c in zip(rows.schema, rows.columns, strict=True)]
                rows = rows.cast(pa.schema(fields))
                _check_pyarrow_schema_compatible(metadata.schema(), rows.schema)
                for new in _dataframe_to_data_files(metadata, rows, snapshot._io, snapshot.commit_uuid, numbers):
                    snapshot.append_data_file(new)

    def _chunks(self) -> Iterator[pa.Table]:
        """In the order of the partitions, so that each gets few files."""
        engine = self.engine
        order = self.before.store.partitions
        for frame in self._frames:
            query = trees.select(frame).order_by(*map(trees.column, order), copy=False) if order else None
            batches: list[pa.RecordBatch] = []
            for batch in engine.to_arrow(engine.derive(query, frame) if query else frame):
                batches += [batch] if batch.num_rows else []
                if sum(held.nbytes for held in batches) >= _FILE_BYTES:
                    yield pa.Table.from_batches(batches)
                    batches = []
            if batches:
                yield pa.Table.from_batches(batches)

    def maintain(self) -> None:
        hours = self.before.store.history_retention_period
        store = self.before.store
        if hours is None:
            return
        with reporting("expire old snapshots of", store):
            if not (table := self.before.catalog.current()):
                return
            limit = (datetime.now(UTC) - timedelta(hours=hours)).timestamp() * 1000
            named = {ref.snapshot_id for ref in table.refs().values()}
            if not (old := [s for s in table.snapshots() if s.timestamp_ms < limit and s.snapshot_id not in named]):
                return
            files = _files_of(table, old)
            table.maintenance.expire_snapshots().by_ids([snapshot.snapshot_id for snapshot in old]).commit()
            if table.properties.get("gc.enabled", "true").lower() == "true":
                for path in files - _files_of(table, table.snapshots()):
                    table.io.delete(path)


def publish_mark(before: IcebergReader, mark: Mark) -> None:
    """Commits a mark alone, unless the table has it already. It makes no snapshot."""
    was_undone = bool(before.contradiction(mark))
    if not before.table or not (was_undone or moves_cursor(mark, before.mark(mark.action))):
        return
    # Otherwise the mark's rows are still those of its earlier snapshot, whatever others have written since.
    with_snapshot = was_undone or MARK_SNAPSHOT + mark.action not in before.table.properties
    with reporting("write", before.store):
        transaction = _transaction(before.table)
        _set_mark(transaction, mark, with_snapshot=with_snapshot)
        transaction.commit_transaction()


def _transaction(table: Table) -> Transaction:
    # On a handle of its own, as a commit moves that on, and the opened table must stay as it was.
    return Table(table.name(), table.metadata, table.metadata_location, table.io, table.catalog).transaction()


def _set_mark(transaction: Transaction, mark: Mark, *, with_snapshot: bool) -> None:
    properties = {MARK + mark.action: encode_mark(mark)}
    if with_snapshot:
        snapshot = transaction.table_metadata.current_snapshot()
        properties[MARK_SNAPSHOT + mark.action] = str(SnapshotPlace.of(snapshot)) if snapshot else "none"
    transaction.set_properties(properties)


def _files_of(table: Table, snapshots: Iterable[Snapshot]) -> set[str]:
    lists = {snapshot.manifest_list: snapshot.manifests(table.io) for snapshot in snapshots}
    manifests = {manifest.manifest_path: manifest for listed in lists.values() for manifest in listed}
    entries = (entry for manifest in manifests.values() for entry in manifest.fetch_manifest_entry(table.io))
    return {*lists, *manifests, *(entry.data_file.file_path for entry in entries)}
