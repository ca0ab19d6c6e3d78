"""Which files of a data object have not been read yet. A file is known by what it is, not by how recent it is."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from millpond.diagnostics import RunError
from millpond.engines import Frame
from millpond.engines.scratch import copy_beginning
from millpond.sql.types import Schema
from millpond.stores import partitions as parts
from millpond.stores.columns.evolution import conform
from millpond.stores.files.deliveries import Absentees, Delivery
from millpond.stores.files.disks import services
from millpond.stores.files.file_content import beginning_digests, creation_time, ends_in_line_break
from millpond.stores.files.reader import FolderReader
from millpond.stores.rows.difference import minus
from millpond.stores.selection import PartitionValues, Selection, StoredFile, Typing
from millpond.stores.tracking.increments import FileIncrement, FileUse

_OBJECT_STORES = (*services.S3, *services.AZURE, "gs")
"""There a rename is a copy, which gets a new time."""
_MOST_REPLACED = 8
"""How many earlier contents of one name are remembered."""
_WATCHED_SECONDS = 1.5
"""Before a file is taken away, it has been unchanged for this long, unless its disk tells that it is closed."""


class NewFiles(FileIncrement):
    """Compares the selected files with a cursor, which has a `Delivery` for each file that was loaded."""

    def __init__(self, source: FolderReader, known: Mapping[str, Any], selection: Selection, use: FileUse) -> None:
        self._source = source
        self._known = known
        self._partitions = selection.partitions
        self._use = use
        self._listed_at = time.monotonic()
        files = source.select(selection)
        self.waiting = {file.name: source.arrival_note(file.name) for file in files if file.name in source.arriving}
        files = [file for file in files if file.name not in self.waiting]
        # An empty file has no rows, and may be one whose delivery has only just begun.
        self.present = [file for file in files if file.size] if use.as_rows else source.transferable(files)
        listed = {file.name: [file.size, file.modified_ns] for file in source.files}
        self._absent = [key for key, entry in known.items() if listed.get(key) != entry[:2]]
        unknown = [file for file in self.present if known.get(file.name, ())[:2] != listed[file.name]]
        self._arrivals = self._examined(unknown)
        self._grown: dict[str, int] = {}
        """By name, how many first bytes have been loaded."""
        same = self._recognise() if unknown and self._absent else set()
        self.new = [file for file in unknown if file.name not in same]

    @cached_property
    def _absentees(self) -> Absentees:
        return Absentees([_delivery(self._source, key, self._known[key]) for key in self._absent])

    def _examined(self, files: Sequence[StoredFile]) -> list[Delivery]:
        source = self._source
        examine = partial(_examine, is_in_place=isinstance(source.folder.location, Path))
        pairs = list(zip(files, self._paths([file.name for file in files]), strict=True))
        return source.lake.engine.each(examine, pairs) if files else []

    def _recognise(self) -> set[str]:
        """Gives the names of the unknown files that have been loaded whole, and notes those that have grown."""
        absentees = self._absentees
        # What a consuming mode has loaded is meant to be gone, so a new file of that name and content is new.
        earlier = absentees.claim_equal(self._arrivals, by_name=not self._use.consumes)
        sizes = {file.name: file.size for file in self._source.files}
        keeps_times = str(self._source.folder.location).partition("://")[0] not in _OBJECT_STORES
        pairs = [
            (file, old)
            for file in self._arrivals
            if file.name not in earlier
            for old in absentees.forerunners(file, sizes, renames_keep_times=keeps_times)
            if not self._use.consumes or old.size < file.size
        ]
        digests = self._digests([(file.name, old.size) for file, old in pairs])
        for file, old in sorted(pairs, key=lambda pair: pair[0].created_ns != pair[1].created_ns):
            if file.name not in earlier and old.key in absentees.left and digests[file.name][old.size] == old.digest:
                earlier[file.name] = absentees.left.pop(old.key)
        same = set()
        for file in self._arrivals:
            old = earlier.get(file.name, file)
            # Where rows replace others, a return to an earlier content has to undo the correction.
            is_reverted = old.was_replaced and old.name == file.name and not self._use.appends
            if old is file or is_reverted:
                continue
            if old.size == file.size:
                same.add(file.name)
            else:
                self._grown[file.name] = old.size
        return same

    def lost(self) -> list[PartitionValues]:
        gone = (one for one in self._absentees.left.values() if one.name not in self.waiting)
        return list({one.place: one.partition for one in gone}.values())

    def cursor(self, *, redone: Sequence[PartitionValues] = ()) -> dict[str, Any]:
        absent = set(self._absent)
        cursor = {key: entry for key, entry in self._known.items() if key not in absent}
        cursor |= {file.key: file.entry() for file in self._arrivals}
        is_redone = parts.matcher(redone, _typing(self._source))
        there = {file.name for file in self._source.files}
        count: dict[str, int] = {}
        for old in sorted(self._absentees.left.values(), key=lambda one: (one.was_replaced, -one.modified_ns)):
            is_taken = self._use.consumes and (old.key in cursor or old.key not in there)
            count[old.name] = count.get(old.name, 0) + 1
            if is_taken or is_redone(old.partition) or count[old.name] > _MOST_REPLACED:
                continue
            kept = old.replaced() if old.key in cursor else old
            cursor[kept.key] = kept.entry()
        return cursor

    def added_rows(self) -> Frame | None:
        return self._rows_after(self._grown)

    def unchanged(self, files: Sequence[StoredFile]) -> list[StoredFile]:
        now = self._source if self._source.staged_paths else self._source.reopened()
        listed = {file[:3] for file in now.files if file.name not in now.arriving}
        return [file for file in files if file[:3] in listed]

    def confirm(self) -> None:
        if self._use.consumes:
            self._watch()
        same = {file.name for file in self.unchanged(self.new)}
        if name := next((file.name for file in self.new if file.name not in same), None):
            hint = "run again once it is complete; deliver under a name that starts with . or _, and then rename"
            raise RunError(f"{self._source.folder.show(name)} changed while it was read", hint=hint)

    def _watch(self) -> None:
        """Gives an upload that cannot be seen otherwise the time to show itself, by writing more."""
        source = self._source
        if source.store.settle_time is not None or source.store.id in source.lake.pipeline.writers:
            return
        # A server's clock may differ from ours by some seconds.
        recent = [file.name for file in self.new if time.time() - file.modified_ns / 10**9 < 60]
        if None in source.folder.being_written(recent):
            time.sleep(max(0, self._listed_at + _WATCHED_SECONDS - time.monotonic()))

    def _rows_after(self, loaded: Mapping[str, int]) -> Frame | None:
        """The rows of the new files, less those in so many first bytes of some."""
        source = self._source
        engine = source.lake.engine
        if not loaded or not (rows := source.read(Selection(self._partitions, files=self.new))):
            return None
        folder = source.lake.scratch.folder()
        beginnings = list(zip(self._paths(list(loaded)), loaded.values(), strict=True))
        paths = engine.each(lambda one: copy_beginning(*one, folder), beginnings)
        earlier = copy(source)
        earlier.staged_paths = {**source.staged_paths, **dict(zip(loaded, paths, strict=True))}
        if not (old := earlier.read(Selection(files=[file for file in self.new if file.name in loaded]))):
            return None
        old = conform(engine, old, rows.schema)
        cut = [name for name, path in zip(loaded, paths, strict=True) if not ends_in_line_break(Path(path))]
        if cut and engine.count(minus(engine, old, rows)):
            message = f"{source.folder.show(cut[0])} was loaded while it was still being written, with a row cut off"
            hint = (
                f"load it again with --full-refresh; if its writer pauses, give '{source.store.id}' "
                'a settleTime, such as "2 minutes"'
            )
            raise RunError(message, hint=hint)
        return engine.materialize(minus(engine, rows, old))

    def _paths(self, names: Sequence[str]) -> list[Path]:
        """A remote file is fetched once, for this and for its rows."""
        staged = self._source.staged_paths
        stored = [name for name in names if name not in staged]
        paths = {**dict(zip(stored, self._source.folder.local(stored), strict=True)), **staged}
        return [Path(paths[name]) for name in names]

    def _digests(self, beginnings: Sequence[tuple[str, int]]) -> dict[str, dict[int, str]]:
        """By name and size, the digests of these beginnings of files."""
        sizes: dict[str, list[int]] = {}
        for name, size in beginnings:
            sizes.setdefault(name, []).append(size)
        work = list(zip(self._paths(list(sizes)), sizes.values(), strict=True))
        found = self._source.lake.engine.each(lambda one: beginning_digests(*one), work) if work else []
        return dict(zip(sizes, found, strict=True))


def without_partitions(
    source: FolderReader, cursor: Mapping[str, Any], values: Sequence[PartitionValues]
) -> dict[str, Any]:
    """The cursor less the files of these partitions."""
    matches = parts.matcher(values, _typing(source))
    return {key: entry for key, entry in cursor.items() if not matches(_delivery(source, key, entry).partition)}


def _typing(source: FolderReader) -> Typing:
    """As `FolderReader.select` reads partition values, which is without looking into files."""
    return source.typing(source.store.declared_schema(source.lake) or source.written_schema or Schema(()))


def _delivery(source: FolderReader, key: str, entry: Sequence[Any]) -> Delivery:
    found = Delivery(key, {}, *entry)
    layout = source.store.layout
    partition = layout.partition_of(found.name) if layout else parts.partition_of(found.name)
    return found._replace(partition=partition or {})


def _examine(pair: tuple[StoredFile, Path], *, is_in_place: bool) -> Delivery:
    file, path = pair
    digest = beginning_digests(path, [file.size])[file.size]
    created = creation_time(path) if is_in_place else None
    return Delivery(file.name, file.partition, file.size, file.modified_ns, digest, created)
