"""Gives a sandbox its own version of a data object, which starts as the stored one, with its marks.

Local files that are never changed in place are hard-linked. They take no space and keep their names, so that the
versions and cursors which readers have stored hold for the clone too.
"""

from __future__ import annotations

import os
import posixpath
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from millpond.run.stand_ins import local_stand_in
from millpond.stores.change import Change
from millpond.stores.files.base import FileContents, FileStore
from millpond.stores.files.folders import MAX_DEPTH, Folder
from millpond.stores.files.manifest import Manifest
from millpond.stores.files.reader import has_part_name
from millpond.stores.selection import EVERYTHING, Selection
from millpond.stores.store import Contents, Lake, Store
from millpond.stores.tables.base import TableStore
from millpond.stores.tables.delta.format.log import is_absolute
from millpond.stores.tables.delta.snapshot import DeltaSnapshot
from millpond.stores.tables.delta.table import DeltaLakeTableDataObject
from millpond.stores.tables.delta.tracking import marks
from millpond.stores.tables.delta.writes import pending
from millpond.stores.tracking.increments import Increment
from millpond.stores.tracking.restoring import PastIsGoneError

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


def clone(lake: Lake, store: Store, folder: Path) -> None:
    """Fills an empty folder with a clone of what a data object holds now."""
    if clone_kind(store) == "outbox" or not (stored := store.open(lake)).exists:
        return
    path = _data_path(lake, store, folder)
    if isinstance(stored, DeltaSnapshot):
        _clone_delta(stored, path)
    elif isinstance(stored, FileContents):
        _clone_files(stored, path.parent if stored.folder.only else path)
    else:
        _copy_rows(stored, open_clone(lake, store, folder))


def _data_path(lake: Lake, store: Store, folder: Path) -> Path:
    """A folder of files keeps its last name, which tells whether it is a single file."""
    if isinstance(store, FileStore):
        return folder / "data" / (posixpath.basename(str(store.location(lake)).rstrip("/")) or "files")
    return folder / "data"


def _clone_delta(table: DeltaSnapshot, target: Path) -> None:
    """The log is listed first, as the files that it names are there before it does."""
    source = table.folder
    names = []
    for inner in ("_delta_log", "_delta_log/_sidecars", marks.FOLDER):
        names += [f"{inner}/{file.name}" for file in pending.listing(source, inner)]
    # The listing adds replaced files and deletion vectors, which a reader of changes needs.
    data = {file.name for file in source.files(MAX_DEPTH)}
    data |= {file.name for file in table.files if not is_absolute(file.name)}
    _link(source, [*names, *sorted(data)], target)


def _clone_files(stored: FileContents, target: Path) -> None:
    source = stored.folder
    target.mkdir(parents=True, exist_ok=True)
    is_local = isinstance(source.location, Path)
    linked = [file.name for file in stored.files if has_part_name(file) and is_local]
    _link(source, linked, target)
    # A file with a name of the user's choice may be overwritten in place.
    copied = [file for file in stored.files if not (has_part_name(file) and is_local)]
    for file, path in zip(copied, source.local([file.name for file in copied]), strict=True):
        copy = target / file.name
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
        os.utime(copy, ns=(file.modified_ns, file.modified_ns))
    if stored.manifest != Manifest():
        (target / Manifest.name_in(source)).write_text(stored.manifest.text(), "utf-8")


def _link(source: Folder, names: Sequence[str], target: Path) -> None:
    for name, path in zip(names, source.local(names), strict=True):
        link = target / name
        link.parent.mkdir(parents=True, exist_ok=True)
        try:
            link.hardlink_to(path)
        except OSError:  # It is on another disk, or belongs to another user.
            shutil.copy2(path, link)


def _copy_rows(stored: Contents, table: Contents) -> None:
    if not (rows := stored.read()):
        return
    table.stage(Change(rows)).publish(None)
    for mark in stored.marks().values():
        table.reopened().publish_mark(mark)


class _CopiedTable(DeltaSnapshot):
    """A Delta table in the place of a data object of another type, whose cursors mean nothing to it."""

    def increment(self, cursor: Any, selection: Selection = EVERYTHING) -> Increment | None:
        if cursor and not (isinstance(cursor, dict) and {"table", "read"} <= cursor.keys()):
            raise PastIsGoneError(f"the sandbox has a local copy of '{self.store.id}', which its cursor does not fit")
        return super().increment(cursor, selection)
