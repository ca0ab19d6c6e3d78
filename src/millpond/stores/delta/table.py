"""The settings of a Delta table."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from millpond.diagnostics import Diagnostic
from millpond.model import Local
from millpond.stores.connections import DeltaLakeTableConnection
from millpond.stores.delta.snapshot import Snapshot
from millpond.stores.lake import Lake
from millpond.stores.store import Contents
from millpond.stores.tables import TableStore

_WAREHOUSE = "spark.sql.warehouse.dir"


class DeltaLakeTableDataObject(TableStore):
    """A Delta Lake table. Each write is one commit."""

    path: Local | None = None
    """Its folder. Without it, the table's name under the connection's `pathPrefix` or under `spark-warehouse`."""
    partitions: tuple[str, ...] = ()
    """Columns whose values split its files into folders."""
    connection_id: str | None = None
    """A DeltaLakeTableConnection."""
    options: Mapping[str, str] = {}
    """Properties for a new table, such as `delta.enableChangeDataFeed`."""

    @property
    def partition_columns(self) -> Sequence[str]:
        return self.partitions

    def location(self, lake: Lake) -> Path | str:
        connection, path = lake.connection(self, DeltaLakeTableConnection), self.path
        prefix = connection.path_prefix if connection else None
        if path is None:
            warehouse = lake.pipeline.options.spark_options.get(_WAREHOUSE)
            in_database = f"{self.table.db}.db/" if self.table.db not in (None, "default") and not prefix else ""
            path, prefix = in_database + self.table.name, prefix or (warehouse.name if warehouse else "spark-warehouse")
        return lake.locate(path, prefix, self.origin_of("path"))

    def open(self, lake: Lake) -> Contents:
        return Snapshot(self, lake, self.location(lake), self.options)

    def problems(self) -> Iterator[Diagnostic]:
        if self.table.query:
            yield self.table.problem("query", "only a database table can be a query", "use an SQLDfTransformer")
        for name in self.options:
            if not name.startswith("delta."):
                hint = "for mergeSchema or overwriteSchema, set allowSchemaEvolution = true"
                yield Diagnostic(f"unknown Delta option '{name}'", self.origin_of("options", name), hint)
