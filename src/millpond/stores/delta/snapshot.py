"""One version of a Delta table: reading it, and staging the next."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from pathlib import Path

from millpond import sql
from millpond.diagnostics import DataError, ProjectError, RunError, Text
from millpond.engines import FILE_NUMBER, Frame, Output, trees
from millpond.sql.types import STRING, Schema
from millpond.stores import partitions as parts
from millpond.stores.delta import marks, statistics
from millpond.stores.delta.log import Log, only_adds_columns
from millpond.stores.delta.statistics import DataFile, key_slices
from millpond.stores.evolution import conform
from millpond.stores.folders import open_folder
from millpond.stores.lake import Lake
from millpond.stores.selection import EVERYTHING, PartitionValues, Range, Selection
from millpond.stores.store import Change, Contents, Keys, Mark, Staged
from millpond.stores.tables import TableStore

FILE_BYTES = 32 * 2**20
"""Small enough that a change to a few rows rewrites little."""


class Snapshot(Contents):
    store: TableStore

    def __init__(self, store: TableStore, lake: Lake, location: Path | str, properties: Mapping[str, str]) -> None:
        super().__init__(store, lake)
        self.folder = open_folder(lake, location)
        self.log = Log(store.id, self.folder)
        self.schema = self.log.schema
        self.properties = properties

    @cached_property
    def files(self) -> list[DataFile]:
        return self.log.files

    @property
    def exists(self) -> bool:
        return self.schema is not None

    @property
    def partition_columns(self) -> Sequence[str]:
        """The table's own, or for a new one those declared, spelled as its columns are."""
        if self.log.table:
            return self.log.partition_columns
        found = (self.schema.find(name) if self.schema else None for name in self.store.partition_columns)
        return [field.name for field in found if field]

    def columns(self) -> Schema | None:
        return self.schema

    def partitions(self) -> list[PartitionValues]:
        return parts.distinct(file.partition for file in self.files)

    def mark(self, action: str) -> Mark | None:
        return marks.read_mark(self.log, action)

    def select(self, selection: Selection, files: Sequence[DataFile] | None = None) -> list[DataFile]:
        wanted = parts.matcher(selection.partitions or [{}])
        files = self.files if files is None else files
        return [file for file in files if wanted(file.partition) and all(map(file.may_hold, selection.ranges))]

    def slices(self, column: str, selection: Selection) -> Sequence[Range | None]:
        return key_slices(self.select(selection), column, self.lake.engine.slice_rows)

    def read(self, selection: Selection = EVERYTHING) -> Frame | None:
        if not self.schema:
            return None
        engine = self.lake.engine
        if self.log.is_plain or not self.log.table:
            return engine.select(self.scan(self.select(selection)), where=selection.condition())
        with self.log.reporting():
            rows = conform(engine, engine.from_arrow(self.log.table.scan()), self.schema)
        in_partitions = trees.any_of(
            trees.all_of(trees.same(trees.cast(trees.column(n), STRING), trees.literal(v)) for n, v in values.items())
            for values in selection.partitions or [{}]
        )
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
        if not self.schema and any(
            not file.name.endswith(".parquet") or "part-" not in file.name for file in self.folder.files()
        ):
            place = self.lake.show(self.folder.location)
            raise RunError(f"{place} holds other files, and no Delta table", self.store.origin_of("path"))
        return StagedCommit(self, change)


class StagedCommit(Staged):
    def __init__(self, before: Snapshot, change: Change) -> None:
        self._before, self._change, self._engine = before, change, before.lake.engine
        self._after = copy(before)
        self._schema = self._after.schema = change.rows.schema
        self._staging = before.folder.staging()
        self._new: dict[DataFile, str] = {}
        self._gone: list[DataFile] = []
        if isinstance(change.replaces, Keys):
            self._patch(change.rows, change.replaces)
        else:
            self.added = self._write(change.rows)
            gone = parts.replaced_partitions(change.replaces, [file.partition for file in self._new], before.store.id)
            self._gone = [file for file in before.files if gone(file.partition)]
            self.removed = sum(file.rows or 0 for file in self._gone)
        if change.retired:
            self.added = (self.added or 0) + self._write(change.retired)
        self._given = list(self._new)
        if before.schema and not only_adds_columns(before.schema, self._schema):
            self._retype()
        gone_files = set(self._gone)
        self._after.files = [*(file for file in before.files if file not in gone_files), *self._new]
        self._enforce_table_rules()

    def _patch(self, rows: Frame, keys: Keys) -> None:
        """Rewrites only the files that hold one of the keys, and keeps them in the order of the key."""
        before, engine, key = self._before, self._engine, keys.frame.schema.names
        inside = keys.within.condition("old")
        match = trees.all_of([trees.same_key(key, "old", "keys"), *([inside] if inside is not None else [])])
        touched = self._touched(keys, match)
        self._gone, self.removed = list(touched), sum(touched.values())
        written = 0
        for part in key_slices(self._gone, key[0], engine.slice_rows):
            selection = EVERYTHING.narrowed(part)
            old, gone, new = (
                engine.select(frame, where=selection.condition())
                for frame in (self._stored(before.select(selection, self._gone)), keys.frame, rows)
            )
            kept = trees.join(trees.select(old, alias="old"), "LEFT ANTI", gone, "keys", match.copy())
            written += self._write(engine.union([engine.derive(kept, old, gone), new]) if touched else new)
        self.added = written - sum(file.rows or 0 for file in touched) + self.removed

    def _touched(self, keys: Keys, match: trees.Node) -> dict[DataFile, int]:
        """The files that hold one of the keys, each with the number of such rows."""
        engine, first = self._engine, keys.frame.schema.names[0]
        aggregates = [trees.call(function, trees.column(first)) for function in ("min", "max", "count")]
        [(low, high, filled, total)] = engine.rows(engine.select(keys.frame, *aggregates, trees.count_all()))
        span = Range(first, low, high=high, with_nulls=filled < total) if filled else None
        if not total or not (files := self._before.select(keys.within.narrowed(span))):
            return {}
        old = self._before.scan(files, numbered=True)
        number = trees.column(FILE_NUMBER, "old")
        query = trees.join(
            trees.select(old, number, trees.count_all(), alias="old"), "LEFT SEMI", keys.frame, "keys", match.copy()
        )
        counts = engine.rows(engine.derive(query.group_by(number.copy(), copy=False), old, keys.frame))
        return {files[index]: count for index, count in sorted(counts)}

    def _retype(self) -> None:
        """Delta cannot widen a column in place, so the files that were to stay are written again."""
        gone = set(self._gone)
        for file in (file for file in self._before.files if file not in gone):
            self._write(self._stored([file]))
        self._gone = self._before.files

    def _stored(self, files: Sequence[DataFile]) -> Frame:
        return conform(self._engine, self._before.scan(files), self._schema)

    def _write(self, rows: Frame) -> int:
        partitions = self._after.partition_columns
        rows = parts.with_text_partitions(self._engine, rows, partitions)
        total = 0
        for path, count, found in self._engine.write(
            rows, self._staging, Output("parquet", partitions, "snappy", FILE_BYTES)
        ):
            if not count:
                path.unlink()
                continue
            name = path.relative_to(self._staging).as_posix()
            folded = {column.lower(): bounds for column, bounds in found.items()}
            file = DataFile(name, path.stat().st_size, count, parts.partition_of(name), folded, str(path))
            self._new[file] = statistics.to_log(count, found)
            total += count
        return total

    def _enforce_table_rules(self) -> None:
        """NOT NULL and CHECK constraints that another tool has put on the table."""
        log, engine = self._before.log, self._engine
        rules = {
            f"NOT NULL on '{name}'": trees.is_null(trees.column(name))
            for name in log.required_columns
            if self._schema.find(name)
        }
        rules |= {
            f"the constraint {name} ({text})": trees.not_(
                trees.same(sql.parse_expression(Text(f"({text})")), trees.literal(True))
            )
            for name, text in log.constraints.items()
        }
        for rule, broken in rules.items():
            if count := engine.count(engine.select(self._after.scan(list(self._new)), where=broken)):
                raise DataError(f"{count} rows break {rule} of the table '{log.id}'", self._before.store.origin)

    def written(self) -> Frame:
        if isinstance(self._change.replaces, Keys):  # Its files also hold rows that were only carried over.
            return self._change.rows
        return self._after.scan(self._given)

    def after(self) -> Snapshot:
        return self._after

    def publish(self, mark: Mark | None) -> None:
        before = self._before
        cursor_moves = (
            mark and mark.cursor is not None and mark.cursor != (before.mark(mark.action) or Mark("", "")).cursor
        )
        if not (self._new or self._gone or cursor_moves or self._schema != before.schema):
            return
        transactions = marks.stage_mark(self._staging, mark) if mark else {}
        before.folder.add(self._staging)
        before.log.commit(
            self._schema, self._after.partition_columns, self._new, self._gone, transactions, before.properties
        )
