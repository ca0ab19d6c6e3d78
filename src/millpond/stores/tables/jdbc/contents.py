"""All that can be done with a database table, put together from the modules beside this one."""

from __future__ import annotations

from typing import Any

from millpond.stores.change import Change
from millpond.stores.selection import EVERYTHING, Selection
from millpond.stores.store import Staged
from millpond.stores.tables.jdbc.increments import increment
from millpond.stores.tables.jdbc.reader import DatabaseReader
from millpond.stores.tables.jdbc.staged import StagedWrite, publish_mark
from millpond.stores.tracking.increments import Increment
from millpond.stores.tracking.marks import Mark


class DatabaseTable(DatabaseReader):
    """A database table, to be read or written."""

    def increment(self, cursor: Any, selection: Selection = EVERYTHING) -> Increment | None:
        return increment(self, cursor, selection) if self.exists else None

    def publish_mark(self, mark: Mark) -> None:
        publish_mark(self, mark)

    def stage(self, change: Change) -> Staged:
        return StagedWrite.stage(self, change)
