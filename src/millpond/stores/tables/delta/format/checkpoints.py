"""Writes a checkpoint of a Delta table, from which readers replay its log."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from dataclasses import replace

from millpond import sql
from millpond.diagnostics import RunError
from millpond.engines.duckdb.converting import json_to_parquet
from millpond.sql.types import BIGINT, BOOLEAN, DataType, Field, Schema
from millpond.stores.tables.delta.format.commits import LOG, Action, list_log, replay
from millpond.stores.tables.delta.format.entries import addition
from millpond.stores.tables.delta.format.log import Log
from millpond.stores.tables.delta.format.protocol import is_on
from millpond.stores.tables.delta.format.state import logical_file, remember
from millpond.stores.tables.delta.format.statistics import BOUNDED
from millpond.stores.tables.delta.maintenance.retention import removal_retention

_TEXTS = "map<string, string>"
_OF_A_FILE = f"""
    path: string, partitionValues: {_TEXTS}, size: bigint, dataChange: boolean, baseRowId: bigint,
    defaultRowCommitVersion: bigint, deletionVector: struct<
        storageType: string, pathOrInlineDv: string, offset: int, sizeInBytes: int, cardinality: bigint>"""
_ADD = f"struct<{_OF_A_FILE}, modificationTime: bigint, tags: {_TEXTS}, clusteringProvider: string, stats: string>"
_OTHERS = f"""struct<
    remove: struct<{_OF_A_FILE}, deletionTimestamp: bigint, extendedFileMetadata: boolean>,
    txn: struct<appId: string, version: bigint, lastUpdated: bigint>,
    domainMetadata: struct<domain: string, configuration: string, removed: boolean>,
    protocol: struct<
        minReaderVersion: int, minWriterVersion: int, readerFeatures: array<string>, writerFeatures: array<string>>,
    metaData: struct<
        id: string, name: string, description: string, format: struct<provider: string, options: {_TEXTS}>,
        schemaString: string, partitionColumns: array<string>, configuration: {_TEXTS}, createdTime: bigint>>"""


def write_checkpoint(log: Log) -> None:
    """Writes a classic checkpoint in one file, which every table may have."""
    folder = log.folder
    staging = folder.staging()
    source = staging / "actions.json"
    target = staging / "checkpoint.parquet"
    lines = [json.dumps({kind: action}) + "\n" for kind, action in _actions(log)]
    source.write_text("".join(lines), "utf-8")
    json_to_parquet(source, target, Schema((Field("add", _add_type(log)), *_struct(_OTHERS))))
    try:
        folder.create(f"{LOG}/{log.version:020}.checkpoint.parquet", target.read_bytes())
    except RunError:
        if log.version not in list_log(folder).checkpoints:  # Otherwise another writer has made the same one.
            raise
        return
    folder.sync([LOG])
    remember(folder, replace(log.state, checkpoint=log.version))
    folder.add_note(staging, f"{LOG}/_last_checkpoint", json.dumps({"version": log.version, "size": len(lines)}))


def removals(log: Log) -> list[Action]:
    """The last removal of each file that the log remembers, and that is not in the table again."""
    last = {logical_file(action): action for _, action in replay(log.folder, log.version, "remove")}
    return [action for file, action in last.items() if file not in log.state.adds]


def _actions(log: Log) -> Iterator[tuple[str, Action]]:
    state = log.state
    yield "protocol", state.protocol
    yield "metaData", state.metadata
    yield from (("txn", action) for action in state.transactions.values())
    yield from (("domainMetadata", action) for action in state.domains.values())
    for file in log.files:
        action = addition(file, changes_rows=False)
        if _has_parsed_statistics(log):
            partition = {log.columns.physical_names[name.lower()]: text for name, text in file.partition.items()}
            action |= {"stats_parsed": file.logged_statistics, "partitionValues_parsed": partition}
        yield "add", action
    oldest = (time.time() - removal_retention(log.configuration).total_seconds()) * 1000
    for action in removals(log):
        if (action.get("deletionTimestamp") or 0) > oldest:
            yield "remove", {**action, "dataChange": False}


def _has_parsed_statistics(log: Log) -> bool:
    return is_on(log.configuration, "delta.checkpoint.writeStatsAsStruct")


def _add_type(log: Log) -> DataType:
    fields = list(_struct(_ADD))
    if log.configuration.get("delta.checkpoint.writeStatsAsJson", "").lower() == "false":
        fields.pop()
    if not _has_parsed_statistics(log):
        return Schema(tuple(fields))
    columns = log.columns
    in_log = {columns.physical_names[name.lower()] for name in columns.partition_columns}
    statistics = [Field("numRecords", BIGINT), Field("tightBounds", BOOLEAN)]
    if bounded := tuple(field for field in columns.physical if field.type in BOUNDED and field.name not in in_log):
        counts = Schema(tuple(Field(name, BIGINT) for name, _ in bounded))
        statistics += [Field("minValues", Schema(bounded)), Field("maxValues", Schema(bounded))]
        statistics.append(Field("nullCount", counts))
    fields.append(Field("stats_parsed", Schema(tuple(statistics))))
    if partitions := tuple(field for field in columns.physical if field.name in in_log):
        fields.append(Field("partitionValues_parsed", Schema(partitions)))
    return Schema(tuple(fields))


def _struct(text: str) -> Schema:
    parsed = sql.parse_type(text)
    assert isinstance(parsed, Schema)
    return parsed
