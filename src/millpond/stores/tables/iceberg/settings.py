"""The settings of an Iceberg table."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import Field as Setting

from millpond.diagnostics import Diagnostic
from millpond.model import Connection, Local, Secret
from millpond.stores.files.disks import services
from millpond.stores.setting_checks import lacking_acl
from millpond.stores.store import Ability, Lake
from millpond.stores.tables.base import TableStore


class IcebergTableConnection(Connection):
    """A folder, and perhaps a catalog, that hold Iceberg tables."""

    path_prefix: str | None = None
    """What their relative paths start from."""
    db: str = "default"
    """The namespace of tables that name none."""
    catalog: str | None = None
    """The catalog's name."""
    catalog_options: Mapping[str, Secret] = {}
    """A REST, Glue, Hive or SQL catalog, in pyiceberg's properties. Without them, a table's folder is its catalog."""
    check_iceberg_spark_options: bool = True
    """Accepted; it only concerns the JVM."""
    add_files_parallelism: int | None = None
    """Accepted; it only concerns the JVM."""
    acl: Any = None
    """HDFS permissions, which Millpond cannot set."""

    def lacks(self) -> Iterator[Diagnostic]:
        return lacking_acl(self, self.acl)


class IcebergTableSettings(TableStore):
    """All of a IcebergTableDataObject but opening it, so that the code which reads and writes it can depend on this."""

    ignored_settings = "path connection_id options history_retention_period"
    writing_settings = "partitions"
    abilities: ClassVar[frozenset[Ability]] = TableStore.abilities | {"read increments"}
    keeps_marks: ClassVar[bool] = True

    path: Local | None = None
    """Its folder. Without it, the table's name under the connection's `pathPrefix`, or where its catalog puts it."""
    partitions: tuple[str, ...] = ()
    """Columns whose values split its files."""
    connection_id: str | None = None
    """An IcebergTableConnection."""
    options: Mapping[str, str] = {}
    """Properties for a new table, such as `write.parquet.compression-codec`."""
    history_retention_period: Annotated[int, Setting(ge=0)] | None = None
    """After each write, snapshots older than so many hours are expired, and their files deleted."""

    @property
    def partition_columns(self) -> Sequence[str]:
        return self.partitions

    def connection(self, lake: Lake) -> IcebergTableConnection:
        return lake.connection(self, IcebergTableConnection) or IcebergTableConnection.model_construct()

    def location(self, lake: Lake) -> Path | str | None:
        connection = self.connection(lake)
        if self.path is None and connection.path_prefix is None:
            if connection.catalog_options:
                return None
            return lake.locate(f"{self.table.db or connection.db}/{self.table.name}", "spark-warehouse", self.origin)
        path = self.table.name if self.path is None else self.path
        return lake.locate(path, connection.path_prefix, self.origin_of("path"))

    def address(self, lake: Lake) -> str:
        if self.location(lake):
            return super().address(lake)
        connection = self.connection(lake)
        catalog = self.table.catalog or connection.catalog or "default"
        return f"iceberg:{catalog}.{self.table.db or connection.db}.{self.table.name}"

    def is_local(self, lake: Lake) -> bool:
        """Its metadata can name files anywhere, so that of somebody else's project is not opened."""
        return super().is_local(lake) and not self.connection(lake).catalog_options and not lake.pipeline.confined

    def problems(self) -> Iterator[Diagnostic]:
        yield from super().problems()
        if self.table.query:
            yield self.table.problem("query", "only a database table can be a query", "use an SQLDfTransformer")

    def check(self, lake: Lake) -> Iterator[Diagnostic]:
        yield from super().check(lake)
        location = self.location(lake)
        scheme = services.StorageUrl.of(location).scheme if isinstance(location, str) else None
        if scheme and scheme not in services.S3 and not self.connection(lake).catalog_options:
            message = f"an Iceberg table on {scheme}:// needs a catalog"
            yield self.problem("path", message, "set catalogOptions on an IcebergTableConnection")
