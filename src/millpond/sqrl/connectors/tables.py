"""The connectors `jdbc` and `iceberg`."""

from __future__ import annotations

from typing import Any

from millpond.model import Connection, DataObject
from millpond.sql.flink import types as f
from millpond.sql.types import Schema
from millpond.sqrl.connectors.connector import Connector
from millpond.sqrl.declarations import place_of

_CATALOGS = {"GlueCatalog": "glue", "RESTCatalog": "rest", "HiveCatalog": "hive", "HadoopCatalog": "hadoop"}
_CATALOG_OPTIONS = ("uri", "warehouse", "token", "credential", "s3.endpoint", "s3.access-key-id", "client.region")


class _Table(Connector):
    has_keys = True

    def columns(self) -> dict[str, Schema]:
        return {self.id: f.schema(self.declaration.physical)}

    def table_store(self, type_: str, name: str, db: str | None, **more: Any) -> DataObject:
        table = {"name": name, "db": db, "primaryKey": list(self.declaration.key)}
        settings = {"type": type_, "connectionId": self.id, "table": table, "saveMode": "Append", **more}
        return self.element(DataObject, settings)


class Jdbc(_Table):
    """Reads or writes a table of a database."""

    known = ("url", "table-name", "username", "password", "driver", "connection.*", "scan.*", "compatible-mode")

    def store(self, *, written: bool) -> DataObject:
        settings: dict[str, Any] = {"type": "JdbcTableConnection", "url": self.required("url")}
        if user := self.option("username"):
            settings["authMode"] = {"type": "BasicAuthMode", "user": user, "password": self.option("password") or ""}
        self.element(Connection, settings, "url")
        db, _, name = self.required("table-name").rpartition(".")
        return self.table_store("JdbcTableDataObject", name, db or None)


class Iceberg(_Table):
    """Reads or writes an Iceberg table."""

    known = (
        *("catalog-name", "catalog-type", "catalog-impl", "catalog-database", "catalog-table", "io-impl"),
        *(*_CATALOG_OPTIONS, "s3.secret-access-key", "format-version", "write.*", "commit.*", "upsert-enabled"),
        *("streaming", "monitor-interval", "*maintenance*", "history.expire.*"),
    )

    def store(self, *, written: bool) -> DataObject:
        name = self.option("catalog-table") or self.table.name
        db = self.option("catalog-database") or "default_database"
        settings: dict[str, Any] = {"type": "IcebergTableConnection", "catalog": self.option("catalog-name")}
        more: dict[str, Any] = {"partitions": self.table.partitions}
        if (kind := self._catalog()) == "hadoop":
            more["path"] = f"{self.required('warehouse').rstrip('/')}/{db}/{name}"
        else:
            given = {key: value for key in (*_CATALOG_OPTIONS, "s3.secret-access-key") if (value := self.option(key))}
            settings["catalogOptions"] = {"type": kind, **given}
        self.element(Connection, settings)
        return self.table_store("IcebergTableDataObject", name, db, **more)

    def _catalog(self) -> str:
        if not (class_name := self.option("catalog-impl")):
            return self.choice(["catalog-type"], list(_CATALOGS.values()), "hive")
        if not (kind := _CATALOGS.get(class_name.rpartition(".")[2])):
            raise place_of(self.declaration, "catalog-impl").error(f"the catalog {class_name} is not supported")
        return kind
