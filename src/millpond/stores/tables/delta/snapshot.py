"""All that can be done with a Delta table, put together from the modules beside this one."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from millpond.diagnostics import ProjectError, RunError
from millpond.engines import Frame
from millpond.sql.types import Schema
from millpond.stores.change import Change
from millpond.stores.selection import EVERYTHING, PartitionValues, Selection
from millpond.stores.store import Contents, Staged
from millpond.stores.tables.delta import restoring
from millpond.stores.tables.delta.format.commits import NO_VERSION
from millpond.stores.tables.delta.format.log import identity
from millpond.stores.tables.delta.maintenance import upkeep
from millpond.stores.tables.delta.reader import DeltaReader
from millpond.stores.tables.delta.tracking import changes
from millpond.stores.tables.delta.tracking.age import last_written
from millpond.stores.tables.delta.tracking.row_changes import row_changes
from millpond.stores.tables.delta.writes import pending
from millpond.stores.tables.delta.writes.staging import StagedCommit
from millpond.stores.tables.past import Past
from millpond.stores.tracking.increments import Increment
from millpond.stores.tracking.marks import Mark
from millpond.stores.tracking.restoring import Restoration, VersionSpan
from millpond.stores.tracking.row_changes import RowChanges
from millpond.stores.tracking.versions import Version


class DeltaSnapshot(DeltaReader):
    """One version of a Delta table, to be read, written upon, compacted or restored."""

    def last_written(self) -> datetime | None:
        return last_written(self.log)

    def accept(self, schema: Schema, *, replacing: bool) -> Schema:
        store = self.store
        self._require_writable()
        declared, actual = (
            [name.lower() for name in names] for names in (store.partition_columns, self.partition_columns)
        )
        if self.schema and declared != actual:
            message = f"the table of '{store.id}' is partitioned by [{', '.join(actual)}], not [{', '.join(declared)}]"
            raise ProjectError(message, store.origin_of("partitions"), "keep its partitions, or give it a new path")
        return store.evolve(self.schema, schema, replacing=replacing)

    def _require_writable(self) -> None:
        store = self.store
        if obstacle := self.log.obstacle():
            raise ProjectError(
                f"cannot write '{store.id}': it has {obstacle}, which the write would break", store.origin
            )

    def publish_mark(self, mark: Mark) -> None:
        """A table that does not exist has no rows for a mark to describe, and is not made for one."""
        if not self.schema:
            return
        self._require_writable()
        staged = StagedCommit(self, Change(self.lake.engine.empty(self.schema)), self.folder.staging())
        staged.publish(mark)
        staged.maintain_log()

    def stage(self, change: Change) -> Staged:
        self._require_writable()
        if self.log.borrows_files:
            raise RunError(f"cannot write '{self.store.id}': it has files outside its folder", self.store.origin)
        if not self.schema and (names := {file.name for file in self.folder.files()}):
            names -= {name for note in pending.notes(self.folder) for name in note.files}
            if names and not self.reopened().exists:  # Otherwise a writer has come first, which the commit finds.
                message = f"{self.lake.show(self.folder.location)} holds other files, and no Delta table"
                hint = "give the table a folder of its own; a CopyAction can load Parquet files into it"
                raise RunError(message, self.store.origin_of("path"), hint)
        return StagedCommit.stage(self, change)

    def compact(self, partitions: Sequence[PartitionValues]) -> None:
        self._require_writable()
        upkeep.compact(self, list(upkeep.scattered(self, self.select(Selection(partitions)))))

    def increment(self, cursor: Any, selection: Selection = EVERYTHING) -> Increment | None:
        return changes.increment(self, cursor, selection)

    def row_changes(self, since: Version) -> RowChanges | None:
        return row_changes(self, since)

    def byte_size(self) -> int:
        return sum(file.size for file in self.files)

    @property
    def has_partition_cursors(self) -> bool:
        return True

    def cursor_without(self, cursor: Any, values: Sequence[PartitionValues]) -> Any:
        return {**cursor, "read": [*cursor["read"], *([dict(one), NO_VERSION] for one in values)]}

    def cursor_at_end(self, cursor: Any) -> Any:
        return {"table": identity(self.log), "read": [[{}, self.log.version]]} if "read" in cursor else cursor

    def past(self) -> Past[Contents]:
        from millpond.stores.tables.delta.history import DeltaPast

        return DeltaPast(self)

    def clone_to(self, path: Path) -> None:
        from millpond.stores.tables.delta.cloning import clone_table

        clone_table(self, path)

    def removed_by_others(self) -> Sequence[Frame]:
        from millpond.stores.tables.delta.history import DeltaPast

        return list(DeltaPast(self).removed_by_others())

    @property
    def can_purge(self) -> bool:
        return True

    def purge(self) -> None:
        from millpond.stores.tables.delta.maintenance.purging import purge

        purge(self)

    def versions_written(self, action: str, run: str, before: int) -> VersionSpan | None:
        return restoring.span_of(self.log, action, run, before)

    def restoration(self, spans: Sequence[VersionSpan]) -> Restoration:
        return restoring.plan(self.log, spans)
