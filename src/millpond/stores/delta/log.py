"""Reads a Delta log and commits to it. The commit call guards nothing, so what reaches it must be right."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from millpond.diagnostics import RunError, WriteConflictError
from millpond.sql.types import Schema
from millpond.stores.delta import statistics
from millpond.stores.delta.schema import schema_from_delta, to_delta
from millpond.stores.delta.statistics import DataFile
from millpond.stores.folders import Folder

if TYPE_CHECKING:
    from deltalake import CommitProperties, DeltaTable

_PLAIN_READER_FEATURES = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"}
_KEPT_WRITER_FEATURES = {
    *_PLAIN_READER_FEATURES,
    *("appendOnly", "invariants", "checkConstraints", "changeDataFeed", "generatedColumns", "identityColumns"),
    *("columnMapping", "domainMetadata"),
}
"""Safe as long as they are not in use, which `Log.obstacle` looks at."""
_COLUMN_RULES = {
    "delta.invariants": "an invariant",
    "delta.generationExpression": "a generated column",
    "delta.identity.start": "an identity column",
}


class Log:
    """One version of a table, which need not exist."""

    def __init__(self, id_: str, folder: Folder) -> None:
        self.id = id_
        self.folder = folder
        self.table: DeltaTable | None = None
        if folder.exists():
            from deltalake import DeltaTable
            from deltalake.exceptions import TableNotFoundError

            with self.reporting():
                try:
                    self.table = DeltaTable(self._uri, storage_options=folder.delta_options())
                except TableNotFoundError:
                    self.table = None

    @property
    def _uri(self) -> str:
        location = self.folder.location
        return location if isinstance(location, str) else location.as_uri()

    @cached_property
    def _struct(self) -> Any:
        return json.loads(self.table.schema().to_json()) if self.table else {"fields": []}

    @cached_property
    def schema(self) -> Schema | None:
        return schema_from_delta(self._struct) if self.table else None

    @cached_property
    def partition_columns(self) -> list[str]:
        return self.table.metadata().partition_columns if self.table else []

    @cached_property
    def configuration(self) -> Mapping[str, str]:
        return self.table.metadata().configuration if self.table else {}

    @cached_property
    def is_plain(self) -> bool:
        """Whether its Parquet files can be read as they are."""
        features = set(self.table.protocol().reader_features or ()) if self.table else set()
        is_mapped = self.configuration.get("delta.columnMapping.mode", "none") != "none"
        return not is_mapped and features - {"columnMapping"} <= _PLAIN_READER_FEATURES

    @cached_property
    def required_columns(self) -> list[str]:
        return [field["name"] for field in self._struct["fields"] if not field["nullable"]]

    @property
    def constraints(self) -> dict[str, str]:
        prefix = "delta.constraints."
        return {key.removeprefix(prefix): text for key, text in self.configuration.items() if key.startswith(prefix)}

    def obstacle(self) -> str | None:
        """A feature of the table that our kind of write would break."""
        features = set(self.table.protocol().writer_features or ()) if self.table else set()
        if unknown := sorted(features - _KEPT_WRITER_FEATURES):
            return f"the feature {unknown[0]}"
        if not self.is_plain:
            return "column mapping"
        keys = {key for field in self._struct["fields"] for key in field["metadata"]}
        return next((words for key, words in _COLUMN_RULES.items() if key in keys), None)

    @cached_property
    def files(self) -> list[DataFile]:
        if not self.table:
            return []
        with self.reporting():
            actions = self.table.get_add_actions()
        if not actions.num_rows:
            return []

        def values(name: str) -> list[Any]:
            return list(actions[name].to_pylist()) if name in actions.column_names else [None] * actions.num_rows

        columns = map(values, ("path", "size_bytes", "num_records", "partition", "min", "max", "null_count"))
        files = [
            DataFile(
                unquote(path),
                size,
                rows,
                {name: _partition_text(value) for name, value in (partition or {}).items()},
                {
                    name.lower(): statistics.from_log((lows or {}).get(name), (highs or {}).get(name), count)
                    for name, count in (nulls or {}).items()
                },
            )
            for path, size, rows, partition, lows, highs, nulls in zip(*columns, strict=True)
        ]
        return sorted(files, key=lambda file: file.name)

    def transaction(self, application: str) -> int | None:
        with self.reporting():
            return self.table.transaction_version(application) if self.table else None

    def commit(
        self,
        schema: Schema,
        partitions: Sequence[str],
        add: Mapping[DataFile, str],
        remove: Sequence[DataFile],
        transactions: Mapping[str, int],
        properties: Mapping[str, str],
    ) -> None:
        """Adds files, each with the JSON of its statistics, and removes others. It fails if anyone committed first."""
        import deltalake
        from deltalake.transaction import AddAction, RemoveAction, create_table_with_add_actions

        now = time.time_ns() // 10**6
        adds = [AddAction(file.name, file.size, file.partition, now, True, stats) for file, stats in add.items()]
        commit = _properties(transactions)
        with self.reporting():
            if not self.table:
                columns = deltalake.Schema.from_json(json.dumps(to_delta(schema)))
                create_table_with_add_actions(
                    self._uri,
                    columns,
                    adds,
                    partition_by=list(partitions),
                    configuration=properties,
                    storage_options=self.folder.delta_options(),
                    commit_properties=commit,
                )
                return
            table = self._with_new_columns(self.table, schema)
            if schema_from_delta(json.loads(table.schema().to_json())) != schema:  # All of its files are replaced.
                columns = deltalake.Schema.from_json(json.dumps(to_delta(schema)))
                table.create_write_transaction(
                    [*adds], "overwrite", columns, list(partitions), commit_properties=commit
                )
                return
            # A removal dated 0 would let the next vacuum delete the file at once.
            removes = [RemoveAction(file.name, True, now, file.size, dict(file.partition)) for file in remove]
            actions: list[AddAction | RemoveAction] = [*adds, *removes]
            table.create_write_transaction(
                actions, "append", table.schema(), list(partitions), commit_properties=commit
            )

    def _with_new_columns(self, table: DeltaTable, schema: Schema) -> DeltaTable:
        """A write ignores new columns, so they get a commit of their own, which changes no row."""
        import deltalake

        if "timestamp_ntz" in str(schema) and "timestampNtz" not in (table.protocol().reader_features or ()):
            # Without the feature, the commit would go through and leave the table unreadable.
            feature = deltalake.TableFeatures.TimestampWithoutTimezone
            table.alter.add_feature(feature, allow_protocol_versions_increase=True, commit_properties=_properties({}))
        if self.schema and schema != self.schema and only_adds_columns(self.schema, schema):
            new = to_delta(Schema(schema.fields[len(self.schema.fields) :]))
            table.alter.add_columns(
                deltalake.Schema.from_json(json.dumps(new)).fields, commit_properties=_properties({})
            )
        return table

    @contextmanager
    def reporting(self) -> Iterator[None]:
        from deltalake.exceptions import CommitFailedError, DeltaError

        try:
            yield
        except (DeltaError, OSError) as error:
            cause = " ".join(str(error).replace("↳", "").split())
            if isinstance(error, CommitFailedError) or "already exists" in cause:
                raise WriteConflictError(
                    f"'{self.id}' changed during this run; nothing was committed. Run again."
                ) from error
            raise RunError(f"Delta table '{self.id}': {cause}") from error


def only_adds_columns(before: Schema, after: Schema) -> bool:
    return after.fields[: len(before.fields)] == before.fields


def _properties(transactions: Mapping[str, int]) -> CommitProperties:
    from deltalake import CommitProperties, Transaction

    # With retries, a write that was computed from an older version could go through.
    return CommitProperties(
        max_commit_retries=0, app_transactions=[Transaction(*pair) for pair in transactions.items()]
    )


def _partition_text(value: Any) -> str | None:
    """As Spark casts it to a string."""
    if isinstance(value, datetime):
        return value.replace(tzinfo=None).isoformat(" ", "microseconds").rstrip("0").rstrip(".")
    return None if value is None else str(value).lower() if isinstance(value, bool) else str(value)
