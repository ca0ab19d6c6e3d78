"""Reads a Delta log and commits to it. The commit call guards nothing, so what reaches it must be right."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from millpond.diagnostics import RunError, WriteConflictError
from millpond.engines import Frame, trees
from millpond.engines.scratch import fresh_path
from millpond.sql.types import TIMESTAMP_NTZ, Field, Schema, holds
from millpond.stores.files.folders import Folder
from millpond.stores.tables.delta import statistics
from millpond.stores.tables.delta.schema import forbidden_nulls, schema_from_delta, to_delta
from millpond.stores.tables.delta.statistics import DataFile

if TYPE_CHECKING:
    from deltalake import DeltaTable

NO_VERSION = -1
COMPACTION = "compaction"
"""The note of a commit that only merges files."""
ROLLBACK = "rollback"
"""The note of a commit that undoes the write which made the table."""
_PLAIN_READER_FEATURES = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"}
_KEPT_WRITER_FEATURES = {
    *_PLAIN_READER_FEATURES,
    *("appendOnly", "invariants", "checkConstraints", "changeDataFeed", "generatedColumns", "identityColumns"),
    *("columnMapping", "domainMetadata"),
}
"""Safe as long as they are not in use, which `Log.obstacle` looks at."""
_ABSOLUTE = re.compile(r"/|[a-z][a-z0-9+.-]*:/")
_COLUMN_RULES = {
    "delta.invariants": "an invariant",
    "delta.generationExpression": "a generated column",
    "delta.identity.start": "an identity column",
}


class Log:
    """The log of a Delta table at one version. The table need not exist."""

    def __init__(self, id_: str, folder: Folder, version: int | None = None) -> None:
        self.id = id_
        self.folder = folder
        self.table: DeltaTable | None = None
        if folder.exists():
            from deltalake import DeltaTable
            from deltalake.exceptions import TableNotFoundError

            with self.reporting():
                try:
                    self.table = DeltaTable(self._uri, version, storage_options=folder.delta_options())
                except TableNotFoundError:
                    self.table = None
        self.version = self.table.version() if self.table else NO_VERSION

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
        return self._has_plain_protocol and not self.borrows_files

    @property
    def _has_plain_protocol(self) -> bool:
        features = set(self.table.protocol().reader_features or ()) if self.table else set()
        is_mapped = self.configuration.get("delta.columnMapping.mode", "none") != "none"
        return not is_mapped and features - {"columnMapping"} <= _PLAIN_READER_FEATURES

    @property
    def physical_names(self) -> dict[str, str]:
        """With column mapping, what the log calls each column."""
        key = "delta.columnMapping.physicalName"
        return {field["name"]: field["metadata"][key] for field in self._struct["fields"] if key in field["metadata"]}

    @property
    def has_deletion_vectors(self) -> bool:
        return bool(self.table and "deletionVectors" in (self.table.protocol().reader_features or ()))

    @cached_property
    def borrows_files(self) -> bool:
        """Whether it names files outside its folder, as a shallow clone does."""
        return any(_ABSOLUTE.match(file.name) for file in self.files)

    def forbidden_nulls(self, schema: Schema) -> dict[str, trees.Node]:
        return forbidden_nulls(self._struct, schema)

    @property
    def constraints(self) -> dict[str, str]:
        prefix = "delta.constraints."
        return {key.removeprefix(prefix): text for key, text in self.configuration.items() if key.startswith(prefix)}

    def obstacle(self) -> str | None:
        """A feature of the table that our kind of write would break."""
        features = set(self.table.protocol().writer_features or ()) if self.table else set()
        if unknown := sorted(features - _KEPT_WRITER_FEATURES):
            return f"the feature {unknown[0]}"
        if not self._has_plain_protocol:
            return "column mapping"
        keys = {key for field in self._struct["fields"] for key in field["metadata"]}
        return next((words for key, words in _COLUMN_RULES.items() if key in keys), None)

    @cached_property
    def _add_actions(self) -> Any:
        with self.reporting():
            return self.table.get_add_actions() if self.table else None

    def _of_each_file(self, *names: str) -> Iterator[tuple[Any, ...]]:
        actions = self._add_actions
        if actions is None or not actions.num_rows:
            return iter(())
        missing = [None] * actions.num_rows
        columns = (actions[name].to_pylist() if name in actions.column_names else missing for name in names)
        return zip(*columns, strict=True)

    @cached_property
    def bare_files(self) -> list[DataFile]:
        """The files without their statistics, which take long to decode."""
        files = [
            DataFile(unquote(path), size, rows, _partition_texts(partition))
            for path, size, rows, partition in self._of_each_file("path", "size_bytes", "num_records", "partition")
        ]
        return sorted(files, key=lambda file: file.name)

    @cached_property
    def files(self) -> list[DataFile]:
        found = self._of_each_file("path", "size_bytes", "num_records", "partition", "min", "max", "null_count")
        files = [
            DataFile(
                unquote(path),
                size,
                rows,
                _partition_texts(partition),
                {
                    name.lower(): statistics.from_log((lows or {}).get(name), (highs or {}).get(name), count)
                    for name, count in (nulls or {}).items()
                }
                | {
                    name.lower(): statistics.from_log(value, value, rows if value is None else 0)
                    for name, value in (partition or {}).items()
                },
            )
            for path, size, rows, partition, lows, highs, nulls in found
        ]
        return sorted(files, key=lambda file: file.name)

    def scan(self, version: int) -> Frame:
        """The rows of a version whose files alone do not tell them."""
        lake = self.folder.lake
        uri = self._uri
        options = self.folder.delta_options()
        folder = lake.scratch.folder()

        def copy() -> tuple[Path, Schema]:
            from deltalake import DeltaTable

            from millpond.engines.arrow import write_parquet

            path = fresh_path(folder, ".parquet")
            return path, write_parquet(DeltaTable(uri, version, storage_options=options).scan(), path)

        with self.reporting():
            path, schema = lake.engine.run_task(copy)
        return lake.engine.read_parquet([str(path)], schema)

    def transaction(self, application: str) -> int | None:
        """The number that an application last committed here, if any."""
        with self.reporting():
            return self.table.transaction_version(application) if self.table else None

    def version_after(self, schema: Schema) -> int:
        """The only version that `commit` can give rows with these columns."""
        return self.version + 1 + self._lacks_feature(schema) + bool(self._new_columns(schema))

    def commit(
        self,
        schema: Schema,
        partitions: Sequence[str],
        add: Mapping[DataFile, str],
        remove: Sequence[DataFile],
        transactions: Mapping[str, int],
        properties: Mapping[str, str],
        *,
        note: str | None = None,
    ) -> None:
        """Adds files, each with the JSON of its statistics, and removes others. It fails if anyone committed first."""
        from deltalake.transaction import AddAction, RemoveAction, create_table_with_add_actions

        now = time.time_ns() // 10**6
        changes_rows = note != COMPACTION
        adds = [AddAction(f.name, f.size, f.partition, now, changes_rows, stats) for f, stats in add.items()]
        options = _options(transactions, {"millpond": note} if note else None)
        with self.reporting():
            if not (table := self.table):
                options |= {"configuration": properties, "storage_options": self.folder.delta_options()}
                create_table_with_add_actions(
                    self._uri, self._columns(schema), adds, partition_by=list(partitions), **options
                )
                return
            self._prepare(table, schema)
            if self.schema and not only_adds_columns(self.schema, schema):  # All of its files are replaced.
                table.create_write_transaction([*adds], "overwrite", self._columns(schema), list(partitions), **options)
                return
            # A removal dated 0 would let the next vacuum delete the file at once.
            removes = [RemoveAction(file.name, changes_rows, now, file.size, dict(file.partition)) for file in remove]
            table.create_write_transaction([*adds, *removes], "append", table.schema(), list(partitions), **options)

    def set_properties(self, properties: dict[str, str]) -> None:
        assert self.table
        with self.reporting():
            self.table.alter.set_table_properties(properties, commit_properties=_options()["commit_properties"])
        self.version += 1

    def _prepare(self, table: DeltaTable, schema: Schema) -> None:
        """A write ignores new columns, so they get a commit of their own, which changes no row."""
        from deltalake import TableFeatures

        expected = self.version_after(schema) - 1
        if self._lacks_feature(schema):  # The commit would go through, and leave the table unreadable.
            feature = TableFeatures.TimestampWithoutTimezone
            table.alter.add_feature(feature, allow_protocol_versions_increase=True, **_options())
        if new := self._new_columns(schema):
            table.alter.add_columns(self._columns(Schema(new)).fields, **_options())
        if table.version() != expected:
            raise self._conflict()

    def _lacks_feature(self, schema: Schema) -> bool:
        if not self.table or not holds(schema, TIMESTAMP_NTZ):
            return False
        return "timestampNtz" not in (self.table.protocol().reader_features or ())

    def _new_columns(self, schema: Schema) -> tuple[Field, ...]:
        return (
            schema.fields[len(self.schema.fields) :] if self.schema and only_adds_columns(self.schema, schema) else ()
        )

    def _columns(self, schema: Schema) -> Any:
        """Columns that the table has keep their comments and NOT NULL."""
        import deltalake

        struct = to_delta(schema)
        stored = {field["name"].lower(): field for field in self._struct["fields"]}
        for field in struct["fields"]:
            if old := stored.get(field["name"].lower()):
                field |= {"nullable": old["nullable"], "metadata": old["metadata"]}
        return deltalake.Schema.from_json(json.dumps(struct))

    def _conflict(self) -> WriteConflictError:
        return WriteConflictError(f"'{self.id}' changed during this run; nothing was committed. Run again.")

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Turns the errors of `deltalake` into ours."""
        from deltalake.exceptions import CommitFailedError, DeltaError

        try:
            yield
        except (DeltaError, OSError) as error:
            cause = " ".join(str(error).replace("↳", "").split())
            # A store that fails during a commit, such as a full disk, raises the same class as a lost race.
            if (
                isinstance(error, CommitFailedError) and "storage" not in cause.lower() and "os error" not in cause
            ) or "already exists" in cause:
                raise self._conflict() from error
            raise RunError(f"Delta table '{self.id}': {cause}") from error


def at_version(log: Log, version: int) -> Log:
    """The same table at another version. Raises if the log no longer has it."""
    earlier = Log(log.id, log.folder)
    if version == NO_VERSION:
        earlier.table = None
    elif earlier.table:
        with log.reporting():
            earlier.table.load_as_version(version)
    earlier.version = version
    return earlier


def commit_text(folder: Folder, version: int) -> str | None:
    """The JSON lines of one commit, or None if the log does not have it."""
    return folder.read_text(f"_delta_log/{version:020}.json")


def only_adds_columns(before: Schema, after: Schema) -> bool:
    return after.fields[: len(before.fields)] == before.fields


def _options(transactions: Mapping[str, int] = {}, note: dict[str, str] | None = None) -> dict[str, Any]:
    from deltalake import CommitProperties, PostCommitHookProperties, Transaction

    # With retries, a write that was computed from an older version could go through.
    commit = CommitProperties(note, 0, [Transaction(*pair) for pair in transactions.items()])
    # The failure of a hook would pass for that of the commit.
    hooks = PostCommitHookProperties(create_checkpoint=False, cleanup_expired_logs=False)
    return {"commit_properties": commit, "post_commithook_properties": hooks}


def _partition_texts(partition: Mapping[str, Any] | None) -> dict[str, str | None]:
    return {name: partition_text(value) for name, value in (partition or {}).items()}


def partition_text(value: Any) -> str | None:
    """A partition value as a Delta log writes it."""
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).replace(tzinfo=None).isoformat("T", "microseconds") + "Z"
    if isinstance(value, datetime):
        return value.isoformat(" ", "microseconds").rstrip("0").rstrip(".")
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, bool):
        return str(value).lower()
    return None if value is None else str(value)


def identity(log: Log) -> str | None:
    """The table's id, which differs for a table that was deleted and made again."""
    return str(log.table.metadata().id) if log.table else None
