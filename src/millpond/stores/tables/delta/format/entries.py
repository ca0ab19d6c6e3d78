"""Puts together the actions of a commit, as Delta's PROTOCOL.md asks for each feature of the table."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from uuid import uuid4

from millpond.sql.types import TIMESTAMP_NTZ, holds
from millpond.stores.tables.delta.format.columns import LAST_FIELD_ID, DeltaColumns
from millpond.stores.tables.delta.format.commits import COMPACTION, Action
from millpond.stores.tables.delta.format.protocol import (
    COMMIT_TIMESTAMPS,
    TableProtocol,
    features_asked,
    is_on,
    stored_properties,
)
from millpond.stores.tables.delta.format.state import LogState
from millpond.stores.tables.delta.format.statistics import DataFile

_ROW_TRACKING = "delta.rowTracking"
_ADD_FIELDS = (
    *("path", "partitionValues", "size", "modificationTime", "tags", "deletionVector"),
    *("baseRowId", "defaultRowCommitVersion", "clusteringProvider"),
)
_REMOVE_FIELDS = ("path", "partitionValues", "size", "tags", "deletionVector", "baseRowId", "defaultRowCommitVersion")


@dataclass(frozen=True)
class NextCommit:
    """What the next version of a table changes."""

    add: Sequence[DataFile] = ()
    remove: Sequence[DataFile] = ()
    transactions: Mapping[str, int] = field(default_factory=dict)
    columns: DeltaColumns | None = None
    """Without them, the table keeps its own."""
    properties: Mapping[str, str] = field(default_factory=dict)
    """Table properties to set."""
    note: str | None = None
    """Tells us later what the commit was for. One with the note `COMPACTION` changes no row."""
    restores: int | None = None
    """The version to which it returns the table."""


def actions_of(commit: NextCommit, state: LogState, stored: DeltaColumns) -> list[tuple[str, Action]]:
    """The actions that lead from a state, with its columns, to the next version."""
    now = time.time_ns() // 10**6
    columns = commit.columns or stored
    before = TableProtocol(state.protocol) if state.protocol else TableProtocol()
    needed = features_asked(commit.properties)
    if holds(columns.schema, TIMESTAMP_NTZ):
        needed.add("timestampNtz")
    protocol = before.with_features(needed)
    metadata = _metadata(commit, state, stored, now)
    configuration = metadata.get("configuration") or {}
    info = _commit_info(commit, state, now)
    if "inCommitTimestamp" in protocol.features and is_on(configuration, COMMIT_TIMESTAMPS):
        info["inCommitTimestamp"] = max(now, _commit_timestamp(state) + 1)
    actions = [("commitInfo", info)]
    if protocol.action != state.protocol:
        actions.append(("protocol", protocol.action))
    if metadata != state.metadata:
        actions.append(("metaData", metadata))
    for application, number in commit.transactions.items():
        actions.append(("txn", {"appId": application, "version": number, "lastUpdated": now}))
    changes_rows = commit.note != COMPACTION
    actions += (("remove", _removal(file, now, changes_rows)) for file in commit.remove)
    adds = [addition(file, changes_rows) for file in commit.add]
    actions += (("add", action) for action in adds)
    if "rowTracking" in protocol.features and not is_on(configuration, "delta.rowTrackingSuspended"):
        info["tags"] = {f"{_ROW_TRACKING}.preserved": "false" if commit.remove else "true"}
        actions += _assign_row_ids(commit.add, adds, state)
    return actions


def _metadata(commit: NextCommit, state: LogState, stored: DeltaColumns, now: int) -> Action:
    metadata = dict(state.metadata) or {
        "id": str(uuid4()),
        "format": {"provider": "parquet", "options": {}},
        "configuration": {},
        "createdTime": now,
    }
    properties = stored_properties(commit.properties)
    configuration = metadata.get("configuration") or {}
    if (columns := commit.columns) and columns != stored:
        metadata["schemaString"] = json.dumps(columns.struct, separators=(",", ":"))
        metadata["partitionColumns"] = list(columns.partition_columns)
        if columns.is_mapped:
            properties[LAST_FIELD_ID] = str(max(int(configuration.get(LAST_FIELD_ID, 0)), *columns.field_ids.values()))
    if properties:
        metadata["configuration"] = {**configuration, **properties}
    return metadata if metadata == state.metadata else without_nulls(metadata)


def _commit_info(commit: NextCommit, state: LogState, now: int) -> Action:
    if commit.restores is not None:
        operation = "RESTORE"
        parameters = {"version": str(commit.restores)}
    elif commit.note == COMPACTION:
        operation = "OPTIMIZE"
        parameters = {}
    else:
        operation = "WRITE"
        parameters = {"mode": "Overwrite" if commit.remove else "Append"}
    info = {
        "timestamp": now,
        "operation": operation,
        "operationParameters": parameters,
        "readVersion": state.version if state.metadata else None,
        "isBlindAppend": False,  # Its rows may depend on those that were stored.
        "engineInfo": "Millpond",
        "txnId": str(uuid4()),
        "millpond": commit.note,
    }
    return without_nulls(info)


def _commit_timestamp(state: LogState) -> int:
    first_line = (state.last_commit or "{}").partition("\n")[0]
    return int(json.loads(first_line).get("commitInfo", {}).get("inCommitTimestamp") or 0)


def addition(file: DataFile, changes_rows: bool) -> Action:
    """The `add` action for a file that is new, or that the log has had before."""
    kept = {name: file.action.get(name) for name in _ADD_FIELDS}
    return without_nulls({**kept, "dataChange": changes_rows, "stats": file.statistics_text})


def _removal(file: DataFile, now: int, changes_rows: bool) -> Action:
    kept = {name: file.action.get(name) for name in _REMOVE_FIELDS}
    return without_nulls({**kept, "deletionTimestamp": now, "dataChange": changes_rows, "extendedFileMetadata": True})


def without_nulls(action: Action) -> Action:
    """A checkpoint gives null for each field that an action lacks."""
    given = {name: value for name, value in action.items() if value is not None}
    if vector := given.get("deletionVector"):
        given["deletionVector"] = without_nulls(vector)
    return given


def _assign_row_ids(files: Sequence[DataFile], adds: Sequence[Action], state: LogState) -> Iterator[tuple[str, Action]]:
    """Gives fresh ids to the rows of new files, and yields the action that records the highest."""
    domain = state.domains.get(_ROW_TRACKING)
    before = json.loads(domain["configuration"])["rowIdHighWaterMark"] if domain else -1
    highest = before
    for file, action in zip(files, adds, strict=True):
        if "baseRowId" not in action and file.stored_rows is not None:
            action |= {"baseRowId": highest + 1, "defaultRowCommitVersion": state.version + 1}
            highest += file.stored_rows
    if highest != before:
        configuration = json.dumps({"rowIdHighWaterMark": highest})
        yield "domainMetadata", {"domain": _ROW_TRACKING, "configuration": configuration, "removed": False}
