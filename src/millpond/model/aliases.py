"""Other spellings that SDLB has used over its versions."""

TYPES = {
    "CustomSparkAction": "CustomDataFrameAction",
    "UpsertAction": "DeduplicateAction",
    "JdbcConnection": "JdbcTableConnection",
    "SftpFileRefConnection": "SFtpFileRefConnection",
    "SparkIncrementalMode": "DataFrameIncrementalMode",
    "PartitionArchiveMode": "PartitionArchiveCompactionMode",
    "AdditionalColumnsTransformer": "ColumnsTransformer",
    "RepartitionTransformer": "SparkRepartitionTransformer",
    "StandardizeDatatypesTransformer": "StandardizeSparkDatatypesTransformer",
    "ScalaClassDfTransformer": "ScalaClassSparkDfTransformer",
    "ScalaClassDfsTransformer": "ScalaClassSparkDfsTransformer",
    "ScalaClassGenericDfTransformer": "ScalaClassSparkDfTransformer",
    "ScalaClassGenericDfsTransformer": "ScalaClassSparkDfsTransformer",
    "ScalaClassSnowparkDfTransformer": "ScalaClassSparkDfTransformer",
    "ScalaClassSnowparkDfsTransformer": "ScalaClassSparkDfsTransformer",
    "ScalaClassSparkDsTransformer": "ScalaClassSparkDfTransformer",
    "ScalaCodeDfTransformer": "ScalaCodeSparkDfTransformer",
    "ScalaCodeDfsTransformer": "ScalaCodeSparkDfsTransformer",
    "ScalaNotebookDfTransformer": "ScalaNotebookSparkDfTransformer",
}

KEYS: dict[str, dict[str, str]] = {
    "WebserviceFileDataObject": {
        "readTimeoutMs": "timeouts.readTimeoutMs",
        "connectionTimeoutMs": "timeouts.connectionTimeoutMs",
    },
    "ScalaClassSparkDfTransformer": {"transformerClassName": "className"},
    "Table": {"primaryKeys": "primaryKey"},
    "FrameAction": {"cacheInput": "persist"},
}
"""By class, inherited: an old key, and the path that it stands for."""

TRANSFORMER_KEYS: dict[str, tuple[str, str | None]] = {
    "columnBlacklist": ("BlacklistTransformer", "columnBlacklist"),
    "columnWhitelist": ("WhitelistTransformer", "columnWhitelist"),
    "additionalColumns": ("ColumnsTransformer", "additionalColumns"),
    "standardizeDatatypes": ("StandardizeSparkDatatypesTransformer", None),
    "filterClause": ("FilterTransformer", "filterClause"),
}
"""Keys of an action that stand for a last transformer: its type, and its key that gets the value."""

SINGLE_TRANSFORMER: dict[str, tuple[str, str]] = {
    "className": ("ScalaClassSpark{}Transformer", "className"),
    "scalaFile": ("ScalaCodeSpark{}Transformer", "file"),
    "scalaCode": ("ScalaCodeSpark{}Transformer", "code"),
    "sqlCode": ("SQL{}Transformer", "code"),
    "pythonFile": ("PythonCode{}Transformer", "file"),
    "pythonCode": ("PythonCode{}Transformer", "code"),
}
"""Keys of the single `transformer { }` block, likewise. `{}` is `Df`, or `Dfs` in an action with several inputs."""
