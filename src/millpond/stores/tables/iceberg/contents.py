"""All that can be done with an Iceberg table, put together from the modules beside this one."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property

from pyiceberg.table import FileScanTask

from millpond.stores.change import Change
from millpond.stores.store import Contents, Staged
from millpond.stores.tables.iceberg.history import IcebergPast
from millpond.stores.tables.iceberg.reader import IcebergReader
from millpond.stores.tables.iceberg.staged import StagedSnapshot, publish_mark
from millpond.stores.tables.iceberg.tokens import SnapshotVersion
from millpond.stores.tables.past import Past
from millpond.stores.tracking.marks import Mark
from millpond.stores.tracking.row_changes import ChangedRows, RowChanges, net_rows
from millpond.stores.tracking.versions import Changes, Version


class IcebergTable(IcebergReader):
    """An Iceberg table, to be read or written."""

    def past(self) -> Past[Contents]:
        return IcebergPast(self)

    @cached_property
    def _version(self) -> SnapshotVersion:
        return SnapshotVersion(self)

    def version(self) -> Version | None:
        return self._version.version()

    def tokens(self, keys: Collection[str], *, exact: bool) -> Version:
        return self._version.tokens(keys)

    def changes(self, since: Version) -> Changes:
        return self._version.changes(since)

    def row_changes(self, since: Version) -> RowChanges | None:
        if not (files := self._version.changed_files(since)):
            return None
        came, went = files

        def read() -> ChangedRows:
            return net_rows(self.lake.engine, self.scan(came) if came else None, self.scan(went) if went else None)

        return RowChanges(max(_size(came), _size(went)), not went, read)

    def byte_size(self) -> int:
        return _size(self.files()) if self.exists else 0

    def publish_mark(self, mark: Mark) -> None:
        publish_mark(self, mark)

    def stage(self, change: Change) -> Staged:
        return StagedSnapshot.stage(self, change)


def _size(files: Sequence[FileScanTask]) -> int:
    return sum(task.file.file_size_in_bytes for task in files)
