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
        "HiveTableConnection": "stores.files.hive",
        "IcebergTableConnection": "stores.tables.iceberg.settings",
        "JdbcTableConnection": "stores.tables.jdbc.connection",
        "KafkaConnection": "stores.kafka.connection",
        "SFtpFileRefConnection": "stores.files.sftp_connection",
        "SparkClassicConnection": "model.global_options",
    },
    "data object": {
        "ActionsExporterDataObject": "stores.reports.exporters",
        "AvroFileDataObject": "stores.files.formats.avro",
        "CsvFileDataObject": "stores.files.formats.csv",
        "CustomDfDataObject": "stores.python.data_objects",
        "CustomFileDataObject": "stores.python.data_objects",
        "DataObjectsExporterDataObject": "stores.reports.exporters",
        "DeltaLakeTableDataObject": "stores.tables.delta.table",
        "ExcelFileDataObject": "stores.files.formats.excel",
        "HiveTableDataObject": "stores.files.hive",
        "IcebergTableDataObject": "stores.tables.iceberg.table",
        "JdbcTableDataObject": "stores.tables.jdbc.table",
        "JsonFileDataObject": "stores.files.formats.json",
        "KafkaTopicDataObject": "stores.kafka.topic",
        "ODataDataObject": "stores.web.odata",
        "PKViolatorsDataObject": "stores.reports.key_violators",
        "ParquetFileDataObject": "stores.files.formats.parquet",
        "RawFileDataObject": "stores.files.formats.raw",
        "RelaxedCsvFileDataObject": "stores.files.formats.relaxed_csv",
        "RestApiDataObject": "stores.web.api",
        "SFtpFileRefDataObject": "stores.files.sftp",
        "TickTockHiveTableDataObject": "stores.files.hive",
        "WebserviceFileDataObject": "stores.web.webservice",
        "XmlFileDataObject": "stores.files.formats.xml",
    },
    "action": {
        "CopyAction": "actions.copy",
        "CustomDataFrameAction": "actions.custom_data_frame",
        "CustomScriptAction": "actions.scripts",
        "DeduplicateAction": "actions.keyed.deduplicate",
        "FileTransferAction": "actions.file_transfer",
        "HistorizeAction": "actions.keyed.historize",
    },
    "transformer": {
        "BlacklistTransformer": "actions.transformers.columns",
        "ColumnsTransformer": "actions.transformers.columns",
        "ConvertNullValuesTransformer": "actions.transformers.values",
        "DataValidationTransformer": "actions.transformers.rows",
        "DebugTransformer": "actions.transformers.rows",
        "DecryptColumnsTransformer": "actions.transformers.encryption",
        "DeduplicateTransformer": "actions.transformers.rows",
        "EncryptColumnsTransformer": "actions.transformers.encryption",
        "FilterTransformer": "actions.transformers.rows",
        "PythonCodeDfTransformer": "actions.transformers.pyspark",
        "SQLDfTransformer": "actions.transformers.sql",
        "ScalaClassSparkDfTransformer": "actions.transformers.python",
        "ScalaCodeSparkDfTransformer": "actions.transformers.python",
        "SparkFlattenDfTransformer": "actions.transformers.columns",
        "SparkRepartitionTransformer": "actions.transformers.rows",
        "StandardizeColNamesTransformer": "actions.transformers.columns",
        "StandardizeSparkDatatypesTransformer": "actions.transformers.values",
        "WhitelistTransformer": "actions.transformers.columns",
    },
    "many-to-many transformer": {
        "DfTransformerWrapperDfsTransformer": "actions.transformers.rows",
        "PythonCodeDfsTransformer": "actions.transformers.pyspark",
        "SQLDfsTransformer": "actions.transformers.sql",
        "ScalaClassSparkDfsTransformer": "actions.transformers.python",
        "ScalaCodeSparkDfsTransformer": "actions.transformers.python",
    },
    "auth mode": {
        "AuthHeaderMode": "stores.auth",
        "BasicAuthMode": "stores.auth",
        "OAuthMode": "stores.web.oauth",
        "PublicKeyAuthMode": "stores.files.sftp_connection",
        "SASLSCRAMAuthMode": "stores.kafka.connection",
        "SSLCertsAuthMode": "stores.kafka.connection",
        "TokenAuthMode": "stores.auth",
    },
    "execution mode": {
        "DataFrameIncrementalMode": "actions.modes.data_frame",
        "DataObjectStateIncrementalMode": "actions.modes.state",
        "FailIfNoPartitionValuesMode": "actions.modes.partitions",
        "FileIncrementalMoveMode": "actions.modes.file_move",
        "KafkaStateIncrementalMode": "actions.modes.state",
        "LatestPartitionMode": "actions.modes.partitions",
        "PartitionDiffMode": "actions.modes.partitions",
        "ProcessAllMode": "actions.modes.partitions",
        "SparkStreamingMode": "actions.modes.state",
    },
    "save mode options": {
        "SaveModeGenericOptions": "actions.rows.save_modes",
        "SaveModeMergeOptions": "actions.rows.save_modes",
    },
    "expectation": {
        "AvgCountPerPartitionExpectation": "quality.expectations",
        "CompletenessExpectation": "quality.expectations",
        "CountExpectation": "quality.expectations",
        "SQLExpectation": "quality.expectations",
        "SQLFractionExpectation": "quality.expectations",
        "SQLQueryExpectation": "quality.expectations",
        "TransferRateExpectation": "quality.expectations",
        "UniqueKeyExpectation": "quality.expectations",
    },
    "housekeeping mode": {
        "PartitionArchiveCompactionMode": "stores.housekeeping",
        "PartitionRetentionMode": "stores.housekeeping",
    },
    "validation rule": {
        "RowLevelValidationRule": "actions.transformers.rows",
    },
    "script": {
        "CmdScript": "actions.scripts",
    },
}
"""By kind, the module of each type. The class has the type's name."""

LACKING: dict[str, tuple[str, ...]] = {
    "connection": ("SnowflakeConnection", "SplunkConnection", "DebeziumConnection"),
    "data object": (
        *("AccessTableDataObject", "AirbyteDataObject", "DebeziumCdcDataObject", "JmsDataObject"),
        *("OpenApiDataObject", "SnowflakeTableDataObject", "SplunkDataObject"),
    ),
    "auth mode": (
        *("AWSUserPwdAuthMode", "AzureADClientGrantAuthMode", "CustomHttpAuthMode", "KeycloakClientSecretAuthMode"),
    ),
    "action": ("CustomFileAction",),
    "transformer": ("ScalaNotebookSparkDfTransformer",),
    "many-to-many transformer": ("ScalaClassSparkDsNTo1Transformer",),
    "script": ("DockerRunScript",),
    "execution mode": ("CustomMode", "CustomPartitionMode"),
}
"""SDLB's types that we do not have. Listing them tells them from misspellings of ours."""

_OWN_TYPES = {
    "data object": "stores.python.data_objects:PythonDataObject",
    "transformer": "actions.transformers.python:OwnTransformer",
    "many-to-many transformer": "actions.transformers.python:OwnManyToManyTransformer",
}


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


def own_type(kind: str) -> Any:
    """The class that stands for a type which the project defines in Python, or None if this kind has none."""
    module, _, name = _OWN_TYPES.get(kind, "").partition(":")
    return getattr(import_module(f"millpond.{module}"), name) if module else None
