"""The data object for an Iceberg table."""

from __future__ import annotations

from millpond.diagnostics import import_extra
from millpond.stores.store import Contents, Lake
from millpond.stores.tables.iceberg.settings import IcebergTableSettings


class IcebergTableDataObject(IcebergTableSettings):
    """An Apache Iceberg table. Each write is one snapshot."""

    def open(self, lake: Lake) -> Contents:
        import_extra("pyiceberg", extra="iceberg")
        from millpond.stores.tables.iceberg.contents import IcebergTable

        return IcebergTable(self, lake)
