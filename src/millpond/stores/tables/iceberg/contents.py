"""All that can be done with an Iceberg table, put together from the modules beside this one."""

from __future__ import annotations

from millpond.stores.store import Change, Staged
from millpond.stores.tables.iceberg.reader import (
    IcebergReader,
)
from millpond.stores.tables.iceberg.staged import StagedSnapshot


class IcebergTable(IcebergReader):
    """An Iceberg table, to be read or written."""

    def stage(self, change: Change) -> Staged:
        return StagedSnapshot.stage(self, change)
