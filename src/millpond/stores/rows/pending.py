"""A change that waits on this machine, for a store that takes rows only as it commits them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Self
from uuid import uuid4

from millpond.diagnostics import DataError
from millpond.engines import Engine, Frame, trees
from millpond.sql.types import Schema
from millpond.stores.change import Change, Keys, Partitions
from millpond.stores.columns.evolution import conform
from millpond.stores.partitions import as_text, describe
from millpond.stores.selection import EVERYTHING, PartitionValues, Selection
from millpond.stores.store import Contents, Staged
from millpond.stores.tables.base import TableStore
from millpond.stores.tracking.increments import Increment
from millpond.stores.tracking.marks import Mark
from millpond.stores.tracking.versions import WHOLE, Changes, Version, compare, key_of

if TYPE_CHECKING:
    import pyarrow as pa


def read_batches(engine: Engine, schema: Schema, batches: Iterator[pa.RecordBatch]) -> Frame:
    """`Engine.from_arrow` for a stream that may fail. Arrow's C interface would turn the exception into text."""
    import pyarrow as pa

    from millpond.engines.arrow import arrow_schema

    failures: list[BaseException] = []

    def until_failure() -> Iterator[pa.RecordBatch]:
        try:
            yield from batches
        except (Exception, KeyboardInterrupt) as error:
            failures.append(error)

    frame = engine.from_arrow(pa.RecordBatchReader.from_batches(arrow_schema(schema), until_failure()))
    if failures:
        raise failures[0]
    return frame


def distinct(engine: Engine, frame: Frame, *values: trees.Node) -> Frame:
    return engine.derive(trees.select(frame, *values).distinct(copy=False), frame)


def matching(engine: Engine, frame: Frame, keys: Keys, *, keep: bool = True) -> Frame:
    """The rows that have one of the keys or, without `keep`, all the others."""
    inside = keys.within.condition("rows")
    same = trees.same_key(keys.frame.schema.names, "rows", "keys")
    on = same if inside is None else trees.all_of([same, inside])
    query = trees.join(trees.select(frame, alias="rows"), "LEFT SEMI" if keep else "LEFT ANTI", keys.frame, "keys", on)
    return engine.derive(query, frame, keys.frame)


def partition_keys(engine: Engine, partitions: Sequence[PartitionValues], schema: Schema) -> list[Keys]:
    """Partitions as typed values, in one frame for each set of columns that they name."""
    import pyarrow as pa

    groups: dict[tuple[str, ...], list[dict[str, str | None]]] = {}
    for values in partitions:
        folded = {name.lower(): value for name, value in values.items()}
        groups.setdefault(tuple(sorted(folded)), []).append(folded)
    found = []
    for names, rows in groups.items():
        texts = engine.from_arrow(pa.Table.from_pylist(rows, pa.schema([(name, pa.string()) for name in names])))
        typed = conform(engine, texts, Schema(tuple(field for field in schema if field.name.lower() in names)))
        found.append(Keys(typed))
    return found


def selected(engine: Engine, frame: Frame, selection: Selection) -> Frame:
    """The rows of a selection, where partitions are ordinary columns."""
    frame = engine.select(frame, where=selection.condition())
    if not selection.partitions or not all(selection.partitions):
        return frame
    pieces = []
    for keys in partition_keys(engine, selection.partitions, frame.schema):
        pieces.append(matching(engine, frame, keys))
        frame = matching(engine, frame, keys, keep=False)
    return engine.union(pieces)


def partitions_in(engine: Engine, frame: Frame, columns: Sequence[str]) -> list[PartitionValues]:
    texts = (trees.named(as_text(frame.schema, name), name) for name in columns)
    rows = engine.rows(distinct(engine, frame, *texts)) if columns else []
    return [dict(zip(columns, row, strict=True)) for row in rows]


class PendingChange(Staged):
    """A change whose rows wait in the engine until they are published. Each store supplies `publish`."""

    def __init__(self, before: Contents, change: Change) -> None:
        self.before = before
        self.change = change
        self.engine = before.lake.engine
        self.schema = change.rows.schema
        self.replaced: list[Keys] = []
        """Stored rows that have one of these keys go."""

    @cached_property
    def pieces(self) -> list[Frame]:
        """The new rows and, if there are any, the retired ones, each computed once."""
        return [self.engine.materialize(frame) for frame in (self.change.rows, self.change.retired) if frame]

    @cached_property
    def rows(self) -> Frame:
        """All rows that the change adds."""
        return self.engine.union(self.pieces)

    @classmethod
    def stage(cls, before: Contents, change: Change) -> Self:
        """Computes a change, so that only publishing is left to do."""
        staged = cls(before, change)
        staged._compute()
        return staged

    def _compute(self) -> None:
        """Counts the new rows and finds the keys that they replace. A store adds what its write needs."""
        # By a query, so that rows which a database has yet to deliver are fetched now, and not during the write.
        [(self.added,)] = self.engine.rows(self.engine.select(self.rows, trees.count_all()))
        self.replaced = self._replaced()

    def _replaced(self) -> list[Keys]:
        engine = self.engine
        store = self.before.store
        replaces = self.change.replaces
        if isinstance(replaces, Keys):
            return [replaces]
        if not isinstance(replaces, Partitions):
            return []
        also = partition_keys(engine, replaces.also, self.schema)
        if replaces.values is None:
            columns = map(trees.column, store.partition_columns)
            return [Keys(engine.materialize(distinct(engine, self.rows, *columns))), *also]
        replaced = partition_keys(engine, replaces.values, self.schema)
        outside = self.rows
        for keys in replaced:
            outside = matching(engine, outside, keys, keep=False)
        if strays := partitions_in(engine, outside, store.partition_columns):
            where = describe(strays[0])
            raise DataError(
                f"rows for '{store.id}' fall into {where}, which is not among the partitions being replaced"
            )
        return [*replaced, *also]

    def partitions(self) -> list[PartitionValues]:
        return partitions_in(self.engine, self.rows, self.before.store.partition_columns)

    def written(self) -> Frame:
        return self.rows

    def after(self) -> Contents:
        return _ContentsAfterChange(self)


class _ContentsAfterChange(Contents):
    """A data object as it will be once a pending change is published."""

    def __init__(self, pending: PendingChange) -> None:
        super().__init__(pending.before.store, pending.before.lake)
        self._pending = pending

    @property
    def exists(self) -> bool:
        return True

    @cached_property
    def _rows(self) -> Frame:
        pending = self._pending
        engine = self.lake.engine
        keeps_some = pending.before.exists and pending.change.replaces != "everything"
        if not keeps_some or not (kept := pending.before.read()):
            return pending.rows
        kept = conform(engine, kept, pending.schema)
        for keys in pending.replaced:
            kept = matching(engine, kept, keys, keep=False)
        return engine.union([kept, pending.rows])

    def columns(self) -> Schema:
        return self._pending.schema

    def read(self, selection: Selection = EVERYTHING) -> Frame:
        return selected(self.lake.engine, self._rows, selection)

    def partitions(self) -> list[PartitionValues]:
        return partitions_in(self.lake.engine, self._rows, self.store.partition_columns)

    def marks(self) -> Mapping[str, Mark]:
        return self._pending.before.marks()

    def is_empty(self) -> bool:
        return not self._pending.added and not self.lake.engine.count(self._rows)

    def _keys(self, rows: Frame) -> set[str]:
        """The keys of the partitions that these rows are in."""
        engine = self.lake.engine
        if columns := self.store.partition_columns:
            return set(map(key_of, partitions_in(engine, rows, columns)))
        return {WHOLE} if engine.count(rows) else set()

    @cached_property
    def _shrunk(self) -> set[str]:
        """The partitions that lose rows."""
        pending = self._pending
        engine = self.lake.engine
        if pending.change.replaces == "everything":
            return set(pending.before.version() or ())
        if not pending.replaced or not pending.before.exists or not (stored := pending.before.read()):
            return set()
        stored = conform(engine, stored, pending.schema)
        return {key for keys in pending.replaced for key in self._keys(matching(engine, stored, keys))}

    @cached_property
    def _new_tokens(self) -> Version:
        """For the partitions that the change touches and leaves, tokens that no stored version has."""
        touched = self._shrunk | self._keys(self._pending.rows)
        if not self.store.partition_columns:
            keys = touched if self._pending.before.exists else {WHOLE}
        elif self._shrunk:
            keys = touched & self._keys(self._rows)
        else:
            keys = touched
        return dict.fromkeys(sorted(keys), uuid4().hex)

    def version(self) -> Version | None:
        if (stored := self._pending.before.version()) is None:
            return None
        return {key: token for key, token in stored.items() if key not in self._shrunk} | dict(self._new_tokens)

    def changes(self, since: Version) -> Changes:
        """Those up to the change, and its own."""
        if (now := self.version()) is None:
            return super().changes(since)
        earlier = self._pending.before.changes(since)
        suspects = {*earlier.changed, *self._new_tokens}
        changed = [key for key in compare(now, since).changed if key in suspects]
        lost_rows = self._shrunk.union(earlier.removed, () if earlier.only_grew else earlier.changed)
        return compare(now, since)._replace(
            changed=changed, only_grew=lost_rows.isdisjoint(changed), restored=earlier.restored
        )

    def increment(self, cursor: object, selection: Selection = EVERYTHING) -> Increment | None:
        before = self._pending.before
        earlier = before.increment(cursor, selection) if before.exists else None
        engine = self.lake.engine
        pieces = [conform(engine, earlier.rows, self._pending.schema)] if earlier else []
        return Increment(engine.union([*pieces, selected(engine, self._pending.rows, selection)]), cursor)

    def accept(self, schema: Schema, *, replacing: bool) -> Schema:
        if isinstance(self.store, TableStore):
            return self.store.evolve(self._pending.schema, schema, replacing=replacing)
        return self._pending.before.accept(schema, replacing=replacing)

    def stage(self, change: Change) -> Staged:
        return _UnpublishableChange.stage(self, change)


class _UnpublishableChange(PendingChange):
    """A change on top of one that is only staged, as in a preview."""

    def publish(self, mark: Mark | None) -> None:
        raise AssertionError("a change on top of one that was never published")
