"""Local data objects that take the place of others, in a test or a sandbox."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from millpond.model import DataObject, registry
from millpond.stores.files.base import FileStore
from millpond.stores.store import Store
from millpond.stores.tables.base import Table, TableStore
from millpond.stores.tables.delta.table import DeltaLakeTableDataObject

_KEPT = ("id", "written", "metadata", "schema_min", "constraints", "expectations", "expected_partitions_condition")
_KEPT_OF_TABLES = (
    "save_mode",
    "allow_schema_evolution",
    "allow_missing_columns",
    "renamed_columns",
    "housekeeping_mode",
)


def local_stand_in(item: DataObject, path: str) -> DataObject:
    """Files keep their format, and everything else that holds rows becomes a Delta table."""
    if isinstance(item, FileStore) and item.can("read rows"):
        return item.model_copy(update={"path": path, "connection_id": None})
    settings = _settings_of(item, _KEPT)
    settings |= {"path": path, "partitions": tuple(item.partition_columns) if isinstance(item, Store) else ()}
    if isinstance(item, Store) and item.can("read files"):
        type_ = "RawFileDataObject"
        settings |= {"save_mode": item.mode}
    else:
        type_ = "DeltaLakeTableDataObject"
        settings |= _settings_of(item, _KEPT_OF_TABLES)
        table = item.table.model_copy(update={"query": None}) if isinstance(item, TableStore) else Table(name=item.id)
        settings |= {"table": table, "options": item.options if isinstance(item, DeltaLakeTableDataObject) else {}}
    stand_in: DataObject = registry.find("data object", type_).model_construct(type=type_, **settings)
    return stand_in


def _settings_of(item: DataObject, names: Collection[str]) -> dict[str, Any]:
    """Those of these settings that the data object has, with their values."""
    return {name: value for name, value in item if name in names}
