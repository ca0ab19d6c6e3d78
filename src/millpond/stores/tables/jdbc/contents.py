"""All that can be done with a database table, put together from the modules beside this one."""

from __future__ import annotations

from typing import Any

from millpond.engines import Frame
from millpond.stores.change import Change
from millpond.stores.selection import EVERYTHING, Selection
from millpond.stores.store import Staged
from millpond.stores.tables.jdbc.hashed import partition_checksums
from millpond.stores.tables.jdbc.increments import increment
from millpond.stores.tables.jdbc.reader import DatabaseReader
from millpond.stores.tables.jdbc.spelling import columns_to_respell, respelled
from millpond.stores.tables.jdbc.staged import StagedWrite, publish_mark
from millpond.stores.tracking.increments import Increment
from millpond.stores.tracking.marks import Mark
from millpond.stores.tracking.versions import Version


class DatabaseTable(DatabaseReader):
    """A database table, to be read or written."""

    def increment(self, cursor: Any, selection: Selection = EVERYTHING) -> Increment | None:
        return increment(self, cursor, selection) if self.exists else None

    def partition_checksums(self) -> Version:
        if not (self.exists and self.store.partition_columns and self.store.verify_passed_rows):
            return super().partition_checksums()
        return partition_checksums(self)

    def respelled(self, rows: Frame) -> Frame:
        if not columns_to_respell(self, self.described, rows.schema):
            return rows
        rows = self.lake.engine.materialize(rows)
        with self.session("write", writing=True) as session:  # Nothing is committed.
            return respelled(self, session, self.described, rows)

    def publish_mark(self, mark: Mark) -> None:
        publish_mark(self, mark)

    def stage(self, change: Change) -> Staged:
        return StagedWrite.stage(self, change)
