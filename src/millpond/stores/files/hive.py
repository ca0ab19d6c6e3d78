"""Hive tables, as the folders of Parquet files that they are. There is no metastore."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Literal

from millpond.diagnostics import Diagnostic
from millpond.engines import Frame, trees
from millpond.model import Local
from millpond.sql.types import Schema
from millpond.stores.change import Change, Keys
from millpond.stores.columns.evolution import conform
from millpond.stores.connections import FileConnection
from millpond.stores.files.base import FileContents
from millpond.stores.files.formats.parquet import ParquetFileDataObject
from millpond.stores.rows.pending import partitions_in
from millpond.stores.selection import PartitionValues
from millpond.stores.store import Ability, Contents, Lake, Staged
from millpond.stores.tables.base import TableStore
from millpond.stores.tracking.marks import Mark

_WAREHOUSE = "spark.sql.warehouse.dir"


class HiveTableConnection(FileConnection):
    """A database, and a folder for its tables."""

    db: str
    """The database of tables that name none."""
    path_prefix: str | None = None
    """What their relative paths start from."""

    @property
    def prefix(self) -> str | None:
        return self.path_prefix


class HiveTableDataObject(ParquetFileDataObject, TableStore):
    """A folder of Parquet files with a name and a key. A change by key writes all of it again."""

    ignored_settings = "analyze_table_after_write date_column_type num_initial_hdfs_partitions"
    abilities: ClassVar[frozenset[Ability]] = frozenset({"read rows", "write rows", "change rows"})
    extensions: ClassVar[tuple[str, ...]] = ()
    grows_columns: ClassVar[bool] = True

    path: Local = ""
    """Its folder. Without it, the table's name under the connection's `pathPrefix` or under `spark-warehouse`."""
    connection_id: str | None = None
    """A HiveTableConnection."""
    allow_schema_evolution: bool = True
    """Let a write add columns and widen types. An overwrite of all rows may also take columns away."""
    analyze_table_after_write: bool = False
    """Accepted; there is no metastore to hold statistics."""
    date_column_type: Literal["date", "string"] = "date"
    """Accepted; a date is always written as a date."""
    num_initial_hdfs_partitions: int = 16
    """Accepted; it only tunes Spark."""

    def location(self, lake: Lake) -> Path | str:
        if self.path:
            return super().location(lake)
        connection = lake.connection(self, HiveTableConnection)
        if connection and connection.path_prefix:
            return connection.locate(lake, self.table.name, self.origin)
        warehouse = lake.pipeline.options.spark_options.get(_WAREHOUSE)
        db = self.table.db or (connection and connection.db)
        name = self.table.name if db in (None, "default") else f"{db}.db/{self.table.name}"
        return lake.locate(name, warehouse.name if warehouse else "spark-warehouse", self.origin)

    def open(self, lake: Lake) -> Contents:
        return HiveFiles(self, lake, self.folder(lake))

    def problems(self) -> Iterator[Diagnostic]:
        yield from super().problems()
        if self.table.query:
            yield self.table.problem("query", "only a database table can be a query", "use an SQLDfTransformer")


class TickTockHiveTableDataObject(HiveTableDataObject):
    """The same as HiveTableDataObject, whose writes are all or nothing too."""


class HiveFiles(FileContents):
    store: HiveTableDataObject

    @property
    def exists(self) -> bool:
        return super().exists and self.columns() is not None

    def accept(self, schema: Schema, *, replacing: bool) -> Schema:
        return self.store.declared_schema(self.lake) or self.store.evolve(self.columns(), schema, replacing=replacing)

    def stage(self, change: Change) -> Staged:
        engine = self.lake.engine
        given = engine.union([change.rows, *filter(None, [change.retired])])
        if not isinstance(keys := change.replaces, Keys):
            return super().stage(replace(change, rows=given, retired=None))
        given = engine.materialize(given)
        old = conform(engine, self.read() or engine.empty(given.schema), given.schema)
        inside = keys.within.condition("old")
        match = trees.all_of([trees.same_key(keys.frame.schema.names, "old", "keys"), *filter(None, [inside])])
        kept = engine.derive(
            trees.join(trees.select(old, alias="old"), "LEFT ANTI", keys.frame, "keys", match), old, keys.frame
        )
        whole = super().stage(Change(engine.union([kept, given]), "everything"))
        return _Rewritten(self, whole, given, engine.count(given), engine.count(old) - engine.count(kept))


class _Rewritten(Staged):
    """Tells of the rows that changed, not of all that were written again."""

    def __init__(self, before: Contents, whole: Staged, given: Frame, added: int, removed: int) -> None:
        self._before = before
        self._whole = whole
        self._given = given
        self.added = added
        self.removed = removed

    def written(self) -> Frame:
        return self._given

    def partitions(self) -> list[PartitionValues]:
        before = self._before
        return partitions_in(before.lake.engine, self._given, before.store.partition_columns)

    def after(self) -> Contents:
        return self._whole.after()

    def publish(self, mark: Mark | None) -> None:
        self._whole.publish(mark)
