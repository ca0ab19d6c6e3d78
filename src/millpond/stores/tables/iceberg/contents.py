"""All that can be done with an Iceberg table, put together from the modules beside this one."""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property

from millpond.stores.marks import Mark
from millpond.stores.store import Change, Staged
from millpond.stores.tables.iceberg.reader import IcebergReader
from millpond.stores.tables.iceberg.staged import StagedSnapshot, publish_mark
from millpond.stores.tables.iceberg.tokens import SnapshotVersion
from millpond.stores.versions import Changes, Version


class IcebergTable(IcebergReader):
    """An Iceberg table, to be read or written."""

    @cached_property
    def _version(self) -> SnapshotVersion:
        return SnapshotVersion(self)

    def version(self) -> Version | None:
        return self._version.version()

    def tokens(self, keys: Collection[str], *, exact: bool) -> Version:
        return self._version.tokens(keys)

    def changes(self, since: Version) -> Changes:
        return self._version.changes(since)

    def publish_mark(self, mark: Mark) -> None:
        publish_mark(self, mark)

    def stage(self, change: Change) -> Staged:
        return StagedSnapshot.stage(self, change)
