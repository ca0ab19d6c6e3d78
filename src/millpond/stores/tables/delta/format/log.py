"""The log of a Delta table at one version: what it says of the table, and how the next version is committed."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from millpond.diagnostics import RunError, WriteConflictError
from millpond.engines import RowMask
from millpond.sql.types import TIMESTAMP, Schema
from millpond.stores.files.folders import Folder, open_folder
from millpond.stores.partitions import partition_of
from millpond.stores.tables.delta.format import vectors
from millpond.stores.tables.delta.format.columns import DeltaColumns, metadata_of
from millpond.stores.tables.delta.format.commits import LOG, Action, commit_actions, commit_name, commit_text
from millpond.stores.tables.delta.format.entries import NextCommit, actions_of
from millpond.stores.tables.delta.format.partition_values import lacks_zone
from millpond.stores.tables.delta.format.protocol import COLUMN_MAPPING, TableProtocol
from millpond.stores.tables.delta.format.state import is_in_log, read_state, remember
from millpond.stores.tables.delta.format.statistics import DataFile
from millpond.stores.tracking.restoring import PastIsGoneError

if TYPE_CHECKING:
    from pyroaring import BitMap64

_SPARK = re.compile("Spark|Databricks")
_ABSOLUTE = re.compile(r"/|[a-z][a-z0-9+.-]*:/")


class Log:
    """The log of a Delta table at one version. The table need not exist."""

    def __init__(self, id_: str, folder: Folder, version: int | None = None) -> None:
        self.id = id_
        self.folder = folder
        self.state = read_state(folder, version)
        self.version = self.state.version
        self.exists = bool(self.state.metadata)
        self.protocol = TableProtocol(self.state.protocol) if self.exists else TableProtocol()
        self.configuration: Mapping[str, str] = self.state.metadata.get("configuration") or {}
        self.partition_columns: list[str] = self.state.metadata.get("partitionColumns") or []
        self._masks: dict[tuple[str, str], RowMask] = {}
        self._vector_files: dict[str, bytes] = {}
        if needed := self.protocol.unreadable():
            raise RunError(f"cannot read the Delta table '{id_}': it needs {needed}, which Millpond lacks")

    @cached_property
    def columns(self) -> DeltaColumns:
        """The table's columns, of which there are none while the table does not exist."""
        struct = json.loads(self.state.metadata["schemaString"]) if self.exists else {"type": "struct", "fields": []}
        mapping = self.configuration.get(COLUMN_MAPPING, "none") if self.protocol.allows_column_mapping else "none"
        zone = self.folder.lake.engine.session.time_zone
        return DeltaColumns(struct, self.partition_columns, mapping.lower(), zone)

    @property
    def schema(self) -> Schema | None:
        return self.columns.schema if self.exists else None

    @cached_property
    def files(self) -> list[DataFile]:
        self._require_writers_zone()
        return sorted(map(self.data_file, self.state.adds.values()), key=lambda file: file.name)

    def _require_writers_zone(self) -> None:
        """Spark logs a timestamp partition in its session's zone, and not which that was."""
        columns = self.columns
        partitions = filter(None, map(columns.schema.find, self.partition_columns))
        names = [columns.physical_names[name.lower()] for name, type_ in partitions if type_ == TIMESTAMP]
        if not names or self.folder.lake.pipeline.options.sets_time_zone:
            return
        logged = ((add.get("partitionValues") or {}).get(name) for add in self.state.adds.values() for name in names)
        if (text := next((text for text in logged if text and lacks_zone(text)), None)) and self._spark_has_written():
            message = f"Spark has logged the partition '{text}' of '{self.id}' without saying in which time zone"
            hint = 'name the zone of that Spark, as in global.sparkOptions { "spark.sql.session.timeZone" = UTC }'
            raise RunError(message, hint=hint)

    def _spark_has_written(self) -> bool:
        with suppress(PastIsGoneError):
            for version in range(self.version, -1, -1):
                for _, info in commit_actions(self.folder, version, "commitInfo"):
                    if _SPARK.search(info.get("engineInfo") or ""):
                        return True
        return False

    def data_file(self, action: Action) -> DataFile:
        """The file that an `add` or `remove` action of this table is about."""
        logged = action.get("partitionValues")
        if logged is None:  # An old removal tells them only by its folders.
            logged = partition_of(unquote(action["path"]))
        return DataFile(action, self.columns.partition(logged), self.columns)

    @cached_property
    def borrows_files(self) -> bool:
        """Whether it names files outside its folder, as a shallow clone does."""
        return any(is_absolute(path) for path, _ in self.state.adds)

    def obstacle(self) -> str | None:
        """A feature of the table that our kind of write would break."""
        for field in self.columns.struct["fields"]:
            metadata = metadata_of(field)
            if "delta.identity.start" in metadata and not metadata.get("delta.identity.allowExplicitInsert"):
                return f"the column '{field['name']}' that is GENERATED ALWAYS AS IDENTITY"
        return self.protocol.unwritable()

    def transaction(self, application: str) -> int | None:
        """The number that an application last committed here, if any."""
        return self.state.transactions.get(application, {}).get("version")

    def local(self, names: Sequence[str]) -> list[str]:
        """Paths at which an engine can read these files of the table, wherever they are."""
        own = iter(self.folder.local([name for name in names if not is_absolute(name)]))
        return [self._borrowed(name) if is_absolute(name) else next(own) for name in names]

    def _borrowed(self, url: str) -> str:
        if url.startswith(("/", "file:")):
            return "/" + url.removeprefix("file:").lstrip("/")
        parent, _, name = url.rpartition("/")
        return open_folder(self.folder.lake, parent).local([name])[0]

    def mask(self, file: DataFile) -> RowMask | None:
        """Which of a file's rows count, unless all do."""
        if file.mask or not file.deletion_vector:
            return file.mask
        if file.key not in self._masks:
            self._masks[file.key] = RowMask(vectors.read(file.deletion_vector, self._vector_file, self.id))
        return self._masks[file.key]

    def deleted(self, file: DataFile) -> BitMap64:
        """The positions of the rows that a file's deletion vector takes away. The caller must not change them."""
        from pyroaring import BitMap64

        return mask.positions if (mask := self.mask(file)) else BitMap64()

    def differences(
        self, new: Sequence[DataFile], old: Sequence[DataFile], old_log: Log | None = None
    ) -> tuple[list[DataFile], list[DataFile]]:
        """The rows that only the new files have, and those that only the old ones have, which `old_log` may name.

        Of a file that is among both, just those count in which its deletion vectors differ.
        """
        unmatched: dict[str, list[DataFile]] = {}
        for file in old:
            unmatched.setdefault(file.name, []).append(file)
        came = []
        went = []
        for file in new:
            if not unmatched.get(file.name):
                came.append(file)
            elif (before := unmatched[file.name].pop()).key != file.key:
                deleted_before = (old_log or self).deleted(before)
                if returned := deleted_before - self.deleted(file):
                    came.append(replace(file, mask=RowMask(returned, keeps=True)))
                if deleted := self.deleted(file) - deleted_before:
                    went.append(replace(before, mask=RowMask(deleted, keeps=True)))
        return came, [*went, *(file for files in unmatched.values() for file in files)]

    def _vector_file(self, name: str) -> bytes:
        if name not in self._vector_files:
            folder = self.folder
            inner = name
            if is_absolute(name):
                path = Path(self._borrowed(name))
                folder = open_folder(folder.lake, path.parent)
                inner = path.name
            self._vector_files[name] = folder.read_bytes(inner)
        return self._vector_files[name]

    def commit(self, commit: NextCommit) -> None:
        """Makes the next version, whose files are in place and synced. It fails if anyone committed first."""
        folder = self.folder
        version = self.version + 1
        actions = actions_of(commit, self.state, self.columns)
        text = "".join(json.dumps({kind: action}, separators=(",", ":")) + "\n" for kind, action in actions)
        if self.state.last_commit and not is_in_log(folder, self.state):  # The table was deleted, or made again.
            raise self._conflict()
        try:
            folder.create(commit_name(version), text.encode())
        except RunError as error:
            # A client that repeats a request whose reply was lost finds its own file.
            if (found := commit_text(folder, version)) is None:
                raise
            if found != text:
                raise self._conflict() from error
        folder.sync([LOG] if self.exists else [LOG, "", ".."])
        remember(folder, self.state.after(actions, version, text))

    def _conflict(self) -> WriteConflictError:
        return WriteConflictError(f"'{self.id}' changed during this run; nothing was committed. Run again.")


def at_version(log: Log, version: int) -> Log:
    """The same table at another version. Raises if the log no longer has it."""
    return Log(log.id, log.folder, version)


def only_adds_columns(before: Schema, after: Schema) -> bool:
    return after.fields[: len(before.fields)] == before.fields


def identity(log: Log) -> str | None:
    """The table's id, which differs for a table that was deleted and made again."""
    return log.state.metadata.get("id")


def is_absolute(name: str) -> bool:
    """Whether a name in the log is a whole path or URL, and not one within the table's folder."""
    return bool(_ABSOLUTE.match(name))


def names_of(actions: Iterable[Action]) -> set[str]:
    """The data files and the files of deletion vectors that these actions are about."""
    names = set()
    for action in actions:
        names.add(unquote(action["path"]))
        if vector := vectors.file_name(action.get("deletionVector")):
            names.add(vector)
    return names
