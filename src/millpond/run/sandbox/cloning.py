"""Gives a sandbox its own version of a data object, which starts as the stored one, with its marks.

Local files that are never changed in place are hard-linked. They take no space and keep their names, so that the
versions and cursors which readers have stored hold for the clone too.
"""

from __future__ import annotations

import posixpath
from pathlib import Path
from typing import Any, Literal

from millpond.model.pipeline import Overlap
from millpond.run.stand_ins import local_stand_in
from millpond.stores.change import Change
from millpond.stores.files.base import FileStore
from millpond.stores.selection import EVERYTHING, Selection
from millpond.stores.store import Contents, Lake, Store
from millpond.stores.tables.base import TableStore
from millpond.stores.tables.delta.snapshot import DeltaSnapshot
from millpond.stores.tables.delta.table import DeltaLakeTableDataObject
from millpond.stores.tracking.increments import Increment
from millpond.stores.tracking.restoring import PastIsGoneError
from millpond.stores.tracking.row_changes import RowChanges
from millpond.stores.tracking.versions import Version

CloneKind = Literal["delta", "files", "rows", "outbox"]
"""A clone of a Delta table or a folder, a copy of another table's rows, or what would be sent to anything else."""


def clone_kind(store: Store) -> CloneKind:
    """How a sandbox holds a data object of this type."""
    if isinstance(store, DeltaLakeTableDataObject):
        return "delta"
    if isinstance(store, FileStore):
        return "files"
    return "rows" if isinstance(store, TableStore) else "outbox"


def open_clone(lake: Lake, store: Store, folder: Path) -> Contents:
    """Opens the clone in a folder. Its store names no other place, so that no write can reach the stored data."""
    path = _data_path(lake, store, folder)
    if clone_kind(store) in ("delta", "files"):
        return store.model_copy(update={"path": str(path), "connection_id": None}).open(lake)
    stand_in = local_stand_in(store, str(path)).model_copy(update={"save_mode": store.mode})
    if isinstance(stand_in, DeltaLakeTableDataObject):
        return _CopiedTable(stand_in, lake, path, {})
    assert isinstance(stand_in, Store)
    return stand_in.open(lake)


def clone_serves(lake: Lake, store: Store, overlap: Overlap) -> bool:
    """Whether the clone of another data object has all that this one reads, in a form that it can read."""
    written = lake.store(overlap.id)
    kind = clone_kind(store)
    if overlap.kind == "part" or kind == "outbox" or kind != clone_kind(written):
        return False
    if kind != "files":
        return overlap.kind == "same"
    cloned = {file.name for file in written.open(lake).listing() or ()}
    names = (file.name for file in store.open(lake).listing() or ())
    return overlap.path in cloned or all(posixpath.join(overlap.path, name) in cloned for name in names)


def open_within_clone(lake: Lake, store: Store, overlap: Overlap, folder: Path) -> Contents:
    """Opens a data object in the clone of another, which serves it."""
    if clone_kind(store) != "files":
        return open_clone(lake, store, folder)
    path = _data_path(lake, lake.store(overlap.id), folder) / overlap.path
    return store.model_copy(update={"path": str(path), "connection_id": None}).open(lake)


def clone(lake: Lake, store: Store, folder: Path) -> None:
    """Fills an empty folder with a clone of what a data object holds now."""
    if clone_kind(store) == "outbox" or not (stored := store.open(lake)).exists:
        return
    if clone_kind(store) == "rows":
        _copy_rows(stored, open_clone(lake, store, folder))
    else:
        stored.clone_to(_data_path(lake, store, folder))


def _data_path(lake: Lake, store: Store, folder: Path) -> Path:
    """A folder of files keeps its last name, which tells whether it is a single file."""
    if isinstance(store, FileStore):
        return folder / "data" / (posixpath.basename(str(store.location(lake)).rstrip("/")) or "files")
    return folder / "data"


def _copy_rows(stored: Contents, table: Contents) -> None:
    if not (rows := stored.read()):
        return
    table.stage(Change(rows)).publish(None)
    for mark in stored.marks().values():
        table.reopened().publish_mark(mark)


class _CopiedTable(DeltaSnapshot):
    """A Delta table in the place of a data object of another type, whose cursors mean nothing to it."""

    def row_changes(self, since: Version) -> RowChanges | None:
        """A reader of a database table records no version, which does not mean that it has read no rows."""
        return super().row_changes(since) if since else None

    def increment(self, cursor: Any, selection: Selection = EVERYTHING) -> Increment | None:
        if cursor and not (isinstance(cursor, dict) and {"table", "read"} <= cursor.keys()):
            raise PastIsGoneError(f"the sandbox has a local copy of '{self.store.id}', which its cursor does not fit")
        return super().increment(cursor, selection)
