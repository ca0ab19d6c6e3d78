"""The next version of a Delta table, from staging to upkeep."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from millpond.diagnostics import DataError, WriteConflictError
from millpond.diagnostics.wording import counted
from millpond.engines import Frame, trees
from millpond.quality.showing import listing, sample
from millpond.stores import partitions as parts
from millpond.stores.change import Change, Keys
from millpond.stores.columns.evolution import conform
from millpond.stores.selection import PartitionValues
from millpond.stores.store import Staged
from millpond.stores.tables.delta.format.columns import LAST_FIELD_ID, DeltaColumns
from millpond.stores.tables.delta.format.entries import NextCommit
from millpond.stores.tables.delta.format.log import Log, only_adds_columns
from millpond.stores.tables.delta.format.protocol import COLUMN_MAPPING, DELETION_VECTORS, is_on
from millpond.stores.tables.delta.format.statistics import DataFile, count_rows
from millpond.stores.tables.delta.maintenance import upkeep, vacuum
from millpond.stores.tables.delta.reader import DeltaReader
from millpond.stores.tables.delta.tracking.marks import StoredMarks
from millpond.stores.tables.delta.writes import pending
from millpond.stores.tables.delta.writes.replacing import replace_keys
from millpond.stores.tables.delta.writes.rules import broken_rules
from millpond.stores.tables.delta.writes.writing import write_slices
from millpond.stores.tracking.marks import Mark, moves_cursor

ROWS_FOR_DELETION_VECTORS = 1_000_000
"""A table that is created with so many rows gets the feature. Below that, it is not worth shutting out old readers."""


class StagedCommit(Staged):
    """Data files that are written but not yet committed, and the stored ones that they replace."""

    def __init__(self, before: DeltaReader, change: Change, staging: Path) -> None:
        self._before = before
        self._change = change
        self._staging = staging
        self._engine = before.lake.engine
        self._schema = change.rows.schema
        self._version = before.log.version
        self._columns = self._next_columns()
        self._after = before.with_staged(self._columns, before.files)
        self._new: list[DataFile] = []
        """The files that are written."""
        self._given: list[DataFile] = []
        """Those of them that were written for the change's rows, and not for a column's new type."""
        self._gone: list[DataFile] = []
        self._marked: list[DataFile] = []
        """Files among those that are gone which come back with another deletion vector."""

    def _next_columns(self) -> DeltaColumns:
        before = self._before
        columns = before.delta_columns
        if not before.exists:
            columns = replace(columns, mapping=before.properties.get(COLUMN_MAPPING, "none").lower())
        partitions = before.partition_columns if before.exists else before.store.partition_columns
        return columns.changed_to(self._schema, partitions, int(before.log.configuration.get(LAST_FIELD_ID, 0)))

    @classmethod
    def stage(cls, before: DeltaReader, change: Change) -> StagedCommit:
        """Writes the files of a change into a staging folder, and checks the table's own rules on them."""
        staged = cls(before, change, before.folder.staging())
        staged._write_change()
        staged._enforce_table_rules()
        return staged

    def _write_change(self) -> None:
        before = self._before
        change = self._change
        keeps_files = not before.schema or only_adds_columns(before.schema, self._schema)
        if isinstance(change.replaces, Keys):
            self._replace(change.rows, change.replaces, marking=keeps_files and self._writes_vectors())
        else:
            self.added = self._write(change.rows)
        if change.retired:
            self.added = (self.added or 0) + self._write(change.retired, retired=True)
        if not isinstance(change.replaces, Keys):
            new = [file.partition for file in self._new]
            gone = parts.replaced_partitions(change.replaces, new, before.store.id, self._after.typing())
            self._gone = [file for file in before.files if gone(file.partition)]
            self.removed = count_rows(self._gone)
        self._given = list(self._new)
        if not keeps_files:
            self._retype()
        self._after = before.with_staged(self._columns, [*self._staying(), *self._marked, *self._new])

    def _staying(self) -> list[DataFile]:
        gone = set(self._gone)
        return [file for file in self._before.files if file not in gone]

    def _writes_vectors(self) -> bool:
        before = self._before
        if DELETION_VECTORS in before.properties:
            return is_on(before.properties, DELETION_VECTORS)
        return "deletionVectors" in before.log.protocol.features and is_on(before.log.configuration, DELETION_VECTORS)

    def _replace(self, rows: Frame, keys: Keys, *, marking: bool) -> None:
        found = replace_keys(self._before, rows, keys, self._staging, marking=marking)
        self._gone = found.gone
        self._marked = found.marked
        self.removed = found.removed
        written = self._write(*found.slices)
        self.added = self._engine.count(rows) if found.carried is None else written - found.carried

    def _retype(self) -> None:
        """Delta cannot change a column in place, so the files that were to stay are written again."""
        staying = self._staying()
        for retired in (False, True):
            if files := [file for file in staying if file.is_retired == retired]:
                self._write(self._stored(files), retired=retired)
        self._gone = self._before.files

    def _stored(self, files: Sequence[DataFile]) -> Frame:
        return conform(self._engine, self._before.scan(files), self._schema)

    def _write(self, *slices: Frame, retired: bool = False) -> int:
        files = write_slices(self._engine, slices, self._staging, self._columns, retired=retired)
        self._new += files
        return count_rows(files) or 0

    def _enforce_table_rules(self) -> None:
        """Raises if the change breaks a constraint or property that another tool has put on the table."""
        log = self._before.log
        engine = self._engine
        store = self._before.store
        if self._gone and is_on(log.configuration, "delta.appendOnly"):
            message = f"the table of '{log.id}' is append-only, and this write would replace stored rows"
            raise DataError(message, store.origin, "use saveMode = Append, or unset its property delta.appendOnly")
        rules = broken_rules(self._columns, {**log.configuration, **self._new_properties()})
        for rule, broken in rules.items():
            count, lines = sample(engine, engine.select(self._after.scan(self._new), where=broken))
            if count:
                message = f"{rule} of the table '{log.id}' fails for {counted(count)}:{listing(count, lines)}"
                raise DataError(message, store.origin)

    def written(self) -> Frame:
        change = self._change
        if isinstance(change.replaces, Keys):  # Its files also hold rows that were only carried over.
            return self._engine.union([change.rows, change.retired]) if change.retired else change.rows
        return self._after.scan(self._given)

    def partitions(self) -> list[PartitionValues]:
        change = self._change
        if not (isinstance(change.replaces, Keys) and self._gone and self._after.partition_columns):
            return self._after.partitions_of(self._given)
        # A partition may have been rewritten only because rows left it.
        names = self._after.partition_columns
        rows = self.written()
        texts = self._engine.select(rows, *(trees.named(parts.as_text(rows.schema, name), name) for name in names))
        distinct = self._engine.rows(self._engine.derive(trees.select(texts).distinct(), texts))
        has_rows = parts.matcher([dict(zip(names, row, strict=True)) for row in distinct], self._after.typing())
        return list(filter(has_rows, self._after.partitions_of(self._given)))

    def after(self) -> DeltaReader:
        return self._after

    def publish(self, mark: Mark | None) -> None:
        before = self._before
        log = self._before.log
        changes_table = bool(self._new or self._gone or self._schema != before.schema)
        marks = self._next_marks(mark, changes_table=changes_table)
        if not (changes_table or marks):
            return
        transactions = marks.transactions if marks else {}
        add = [*self._marked, *self._new]
        commit = NextCommit(add, self._gone, transactions, self._columns, self._new_properties())
        pending.deliver(log, self._staging, commit, marks.files if marks else {})
        self._version = log.version + 1

    def _new_properties(self) -> dict[str, str]:
        """The options are for a new table. Only deletion vectors can be turned on or off later."""
        before = self._before
        given = dict(before.properties)
        if before.log.exists:
            return {name: value for name, value in given.items() if name == DELETION_VECTORS}
        if (count_rows(self._new) or 0) >= ROWS_FOR_DELETION_VECTORS:
            given.setdefault(DELETION_VECTORS, "true")
        return given

    def _next_marks(self, mark: Mark | None, *, changes_table: bool) -> StoredMarks | None:
        """The marks to commit, unless the stored ones will do."""
        if not mark:
            return None
        stored = self._before.stored_marks
        record = stored.record()
        if not changes_table and mark.action not in record.contradicted:
            as_stored = Mark(*json.loads(json.dumps(mark)))
            if not moves_cursor(as_stored, record.marks.get(mark.action)):
                return None
        return stored.followed_by(record.with_mark(mark), mark.run)

    def maintain(self) -> None:
        """Compacts, vacuums and writes a checkpoint where those are due. Only then is the table opened again."""
        before = self._before
        log = self._before.log
        retention = self._before.retention
        pending.sweep(before.folder, self._version)
        with suppress(WriteConflictError):  # The writer that came first does it.
            if (self._new or self._marked) and upkeep.due(self._after):
                table = before.reopened()
                upkeep.compact(table, upkeep.due(table))
            if retention and vacuum.is_due(log, retention):
                vacuum.vacuum(Log(log.id, log.folder), retention)
        self.maintain_log()

    def maintain_log(self) -> None:
        """Writes a checkpoint if one is due."""
        log = self._before.log
        if upkeep.is_checkpoint_due(log, self._version):
            upkeep.checkpoint(Log(log.id, log.folder))
