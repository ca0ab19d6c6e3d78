"""The next version of a Delta table, from staging to upkeep."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from millpond import sql
from millpond.diagnostics import DataError, Text, WriteConflictError
from millpond.diagnostics.wording import counted
from millpond.engines import FILE_NUMBER, Frame, trees
from millpond.quality.showing import listing, sample
from millpond.sql.types import Schema
from millpond.stores import partitions as parts
from millpond.stores.evolution import conform
from millpond.stores.marks import Mark, moves_cursor
from millpond.stores.rows.slices import sliced
from millpond.stores.selection import EVERYTHING, PartitionValues, spanning
from millpond.stores.store import Change, Keys, Staged
from millpond.stores.tables.delta import pending, upkeep
from millpond.stores.tables.delta.log import Log, only_adds_columns
from millpond.stores.tables.delta.marks import StoredMarks
from millpond.stores.tables.delta.published import Published, remember
from millpond.stores.tables.delta.reader import DeltaReader
from millpond.stores.tables.delta.statistics import DataFile, count_rows, key_slices
from millpond.stores.tables.delta.writing import write_slices


class StagedCommit(Staged):
    """Data files that are written but not yet committed, and the stored ones that they replace."""

    def __init__(self, before: DeltaReader, change: Change, staging: Path) -> None:
        self._before = before
        self._change = change
        self._staging = staging
        self._engine = before.lake.engine
        self._schema = change.rows.schema
        self._version = before.log.version
        self._after = before.with_staged(self._schema, before.files)
        self._new: dict[DataFile, str] = {}
        """The files that come, each with the JSON of its statistics."""
        self._given: list[DataFile] = []
        """Those of them that were written for the change's rows, and not for a column's new type."""
        self._gone: list[DataFile] = []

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
        if isinstance(change.replaces, Keys):
            self._patch(change.rows, change.replaces)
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
        if before.schema and not only_adds_columns(before.schema, self._schema):
            self._retype()
        self._after = before.with_staged(self._schema, [*self._staying(), *self._new])

    def _staying(self) -> list[DataFile]:
        gone = set(self._gone)
        return [file for file in self._before.files if file not in gone]

    def _patch(self, rows: Frame, keys: Keys) -> None:
        """Rewrites only the files that hold one of the keys, and keeps them in the order of the key."""
        before = self._before
        engine = self._engine
        key = keys.frame.schema.names
        inside = keys.within.condition("old")
        match = trees.all_of([trees.same_key(key, "old", "keys"), *([inside] if inside is not None else [])])
        touched = self._touched(keys, match)
        self._gone = list(touched)
        self.removed = sum(touched.values())
        slices = []
        ranges = key_slices(self._gone, key[0], engine.slice_rows)
        going, coming = (sliced(before.lake, frame, ranges) for frame in (keys.frame, rows))
        for range_, gone, new in zip(ranges, going, coming, strict=True):
            selection = EVERYTHING.narrowed(range_)
            old = engine.select(self._stored(before.select(selection, self._gone)), where=selection.condition())
            kept = trees.join(trees.select(old, alias="old"), "LEFT ANTI", gone, "keys", match.copy())
            slices.append(engine.union([engine.derive(kept, old, gone), new]) if touched else new)
        written = self._write(*slices)
        rewritten = count_rows(touched)
        self.added = engine.count(rows) if rewritten is None else written - rewritten + self.removed

    def _touched(self, keys: Keys, match: trees.Node) -> dict[DataFile, int]:
        """The files that hold one of the keys, each with the number of such rows."""
        engine = self._engine
        if (span := spanning(engine, keys.frame)) is None:
            return {}
        if not (files := self._before.select(keys.within.narrowed(*span))):
            return {}
        old = self._before.scan(files, numbered=True)
        old = conform(engine, old, Schema((*self._schema, old.schema.fields[-1])))
        number = trees.column(FILE_NUMBER, "old")
        query = trees.join(
            trees.select(old, number, trees.count_all(), alias="old"), "LEFT SEMI", keys.frame, "keys", match.copy()
        )
        counts = engine.rows(engine.derive(query.group_by(number.copy(), copy=False), old, keys.frame))
        return {files[index]: count for index, count in sorted(counts)}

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
        files = write_slices(self._engine, slices, self._staging, self._after.partition_columns, retired=retired)
        self._new |= files
        return count_rows(files) or 0

    def _enforce_table_rules(self) -> None:
        """Raises if the change breaks a constraint or property that another tool has put on the table."""
        log = self._before.log
        engine = self._engine
        store = self._before.store
        if self._gone and log.configuration.get("delta.appendOnly", "").lower() == "true":
            message = f"the table of '{log.id}' is append-only, and this write would replace stored rows"
            raise DataError(message, store.origin, "use saveMode = Append, or unset its property delta.appendOnly")
        rules = {f"NOT NULL on '{path}'": broken for path, broken in log.forbidden_nulls(self._schema).items()}
        rules |= {
            f"the constraint {name} ({text})": trees.not_(
                trees.same(sql.parse_expression(Text(f"({text})")), trees.literal(True))
            )
            for name, text in log.constraints.items()
        }
        for rule, broken in rules.items():
            count, lines = sample(engine, engine.select(self._after.scan(list(self._new)), where=broken))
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
        version = log.version_after(self._schema)
        partitions = self._after.partition_columns
        with pending.delivering(log, self._staging, version, marks.files if marks else {}):
            transactions = marks.transactions if marks else {}
            log.commit(self._schema, partitions, self._new, self._gone, transactions, before.properties)
        self._version = version
        if marks and log.is_plain:
            files = sorted((replace(file, staged_at=None) for file in self._after.files), key=lambda file: file.name)
            remember(before.folder, Published(version, marks, self._schema, partitions, files))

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
            if self._new and any(upkeep.crowded(self._after)):
                table = before.reopened()
                upkeep.compact(table, list(upkeep.crowded(table)))
            if retention and upkeep.vacuum_due(log, retention):
                upkeep.vacuum(Log(log.id, log.folder), retention)
        self.maintain_log()

    def maintain_log(self) -> None:
        """Writes a checkpoint if one is due."""
        log = self._before.log
        if (last := upkeep.checkpoint_due(log, self._version)) is not None:
            upkeep.checkpoint(Log(log.id, log.folder), last)
