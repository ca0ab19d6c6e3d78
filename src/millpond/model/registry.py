"""Every type that `type = ...` can name. A class is imported when a project first uses it."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import Any

from millpond.model import aliases

ENTRY_POINTS = "millpond.types"
"""Other packages add a type with an entry point of this group, named like the type."""

TYPES: dict[str, dict[str, str]] = {
    "connection": {
        "DeltaLakeTableConnection": "stores.connections",
        "HadoopFileConnection": "stores.connections",
    },
    "data object": {
        "CsvFileDataObject": "stores.formats.csv",
        "DeltaLakeTableDataObject": "stores.delta.table",
        "JsonFileDataObject": "stores.formats.json",
        "ParquetFileDataObject": "stores.formats.parquet",
        "RawFileDataObject": "stores.formats.raw",
        "WebserviceFileDataObject": "stores.webservice",
    },
    "action": {
        "CopyAction": "actions.copy",
        "CustomDataFrameAction": "actions.custom_data_frame",
        "DeduplicateAction": "actions.deduplicate",
        "FileTransferAction": "actions.file_transfer",
        "HistorizeAction": "actions.historize",
    },
    "transformer": {
        "SQLDfTransformer": "actions.transformers.sql",
    },
    "many-to-many transformer": {
        "SQLDfsTransformer": "actions.transformers.sql",
    },
    "auth mode": {
        "AuthHeaderMode": "stores.auth",
        "BasicAuthMode": "stores.auth",
        "TokenAuthMode": "stores.auth",
    },
}
"""By kind, the module of each type. The class has the type's name."""

LACKING: dict[str, tuple[str, ...]] = {
    "connection": ("SnowflakeConnection", "SplunkConnection", "DebeziumConnection"),
    "data object": (
        *("AccessTableDataObject", "AirbyteDataObject", "DebeziumCdcDataObject", "JmsDataObject", "ODataDataObject"),
        *("OpenApiDataObject", "SnowflakeTableDataObject", "SplunkDataObject"),
    ),
    "auth mode": (
        *("AWSUserPwdAuthMode", "AzureADClientGrantAuthMode", "CustomHttpAuthMode", "KeycloakClientSecretAuthMode"),
        "OAuthMode",
    ),
    "execution mode": ("CustomMode", "CustomPartitionMode"),
}
"""SDLB's types that we do not have. Listing them tells them from misspellings of ours."""


def type_name(written: str) -> str:
    """The current short name of one of SDLB's types. The qualified name of a user's class stays as it is."""
    name = written.rpartition(".")[2] if written.startswith("io.smartdatalake.") else written
    return aliases.TYPES.get(name, name)


@cache
def find(kind: str, name: str) -> Any:
    """The class of a type, or None."""
    if module := TYPES.get(kind, {}).get(name):
        return getattr(import_module(f"millpond.{module}"), name)
    from importlib.metadata import entry_points

    classes = (entry.load() for entry in entry_points(group=ENTRY_POINTS, name=name))
    return next((class_ for class_ in classes if class_.kind == kind), None)
