"""Spark's settings: ours, and those of `global.spark-options`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from millpond import sql
from millpond.diagnostics.masking import MASK, mask_value
from millpond.model import Pipeline

_DEFAULTS = {
    # Above this many files, Spark lists them in a job with a task for each.
    "spark.sql.sources.parallelPartitionDiscovery.threshold": "1000000",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "10000",  # What this process holds of a stream at a time.
    "spark.sql.optimizer.mapLookupHashThreshold": "8",  # Each row's file is looked up in a map.
}
_FIXED = {
    "spark.sql.caseSensitive": "false",
    "spark.sql.variable.substitute": "false",  # Or `${env:X}` inside a string would be replaced.
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.ansi.doubleQuotedIdentifiers": "false",
    "spark.sql.timestampType": "TIMESTAMP_LTZ",
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.files.maxRecordsPerFile": "0",
    "spark.sql.csv.parser.columnPruning.enabled": "false",  # Both would let a malformed row pass.
    "spark.sql.csv.filterPushdown.enabled": "false",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.writeLegacyFormat": "false",
    "spark.sql.legacy.parquet.nanosAsLong": "true",
    "spark.sql.execution.arrow.useLargeVarTypes": "false",
    **{
        f"spark.sql.parquet.{kind}RebaseModeIn{way}": "CORRECTED"
        for kind in ("datetime", "int96")
        for way in ("Read", "Write")
    },
}
# Millpond itself commits to tables and talks to databases, so Spark needs no connector and no metastore.
_UNNEEDED_KEY = re.compile(
    r"spark\.(jars\.(packages|repositories|excludes|ivy\w*)|sql\.(catalogImplementation|defaultCatalog|hive\..*)"
    r"|sql\.(sources\.default|sources\.commitProtocolClass|parquet\.output\.committer\.class)|remote|api\.mode)"
)
_UNNEEDED_CLASS = re.compile(
    r"io\.(delta|smartdatalake)\.|org\.apache\.(spark\.sql\.delta|iceberg|hudi|hadoop\.hive)\."
)


def project_options(pipeline: Pipeline) -> dict[str, str]:
    """The project's settings with their secrets resolved, less those that name JVM code which is not needed."""
    options = {}
    for key, secret in pipeline.options.spark_options.items():
        if _UNNEEDED_KEY.fullmatch(key):
            continue
        is_credential = secret.is_reference or mask_value(key, secret.name) == MASK
        value = pipeline.secrets.reveal(secret, credential=is_credential)
        items = [item for item in value.split(",") if not _UNNEEDED_CLASS.match(item.strip())]
        if key == "spark.jars":
            items = [jar for item in items if (jar := _jar(pipeline.root, item.strip()))]
        if items:
            options[key] = ",".join(items)
    return options


def _jar(root: Path, name: str) -> str | None:
    if "://" in name:
        return name
    return str(root / name) if (root / name).is_file() else None


def session_options(options: Mapping[str, str], session: sql.Session) -> dict[str, str]:
    """What results depend on holds whatever the server or the project says."""
    meaning = {"spark.sql.session.timeZone": session.time_zone, "spark.sql.ansi.enabled": str(session.ansi).lower()}
    return {**_DEFAULTS, **options, **_FIXED, **meaning}
