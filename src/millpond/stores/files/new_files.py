"""Which files of a data object have not been read yet. A file is known by what it is, not by how recent it is."""

from __future__ import annotations

import time
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from millpond.diagnostics import Diagnostic, RunError
from millpond.engines import Frame
from millpond.engines.scratch import copy_beginning
from millpond.sql.types import Schema
from millpond.stores import partitions as parts
from millpond.stores.columns.evolution import conform
from millpond.stores.files.cut_rows import (
    LONGEST_PAUSE_NS,
    CutRowError,
    ends_in_mid_line,
    first_line,
    first_line_if_unfinished,
    may_continue,
)
from millpond.stores.files.deliveries import TAKEN, Absentees, Delivery
from millpond.stores.files.disks.stamps import as_stored, is_unsure
from millpond.stores.files.file_content import beginning_digests, creation_time
from millpond.stores.files.reader import FolderReader
from millpond.stores.files.resaved import form_of, loaded_part
from millpond.stores.rows.difference import minus, unmatched
from millpond.stores.selection import PartitionValues, Selection, StoredFile, Typing
from millpond.stores.tracking.increments import FileIncrement, FileUse

_MOST_REPLACED = 8
"""How many earlier contents of one name are remembered."""
_WATCHED_SECONDS = 1.5
"""A fresh file that may not be whole has to stay unchanged for this long."""
_FRESH_SECONDS = 60
"""A server's clock may differ from ours by some seconds."""


class NewFiles(FileIncrement):
    """Compares the selected files with a cursor, which has a `Delivery` for each file that was loaded."""

    def __init__(self, source: FolderReader, known: Mapping[str, Any], selection: Selection, use: FileUse) -> None:
        self._source = source
        self._taken = {key: entry for key, entry in known.items() if key.endswith(TAKEN)}
        self._known = known = {key: entry for key, entry in known.items() if key not in self._taken}
        self._partitions = selection.partitions
        self._use = use
        self._listed_at = time.monotonic()
        files = source.select(selection)
        self.waiting = {file.name: source.arrival_note(file.name) for file in files if file.name in source.arriving}
        files = [file for file in files if file.name not in self.waiting]
        # An empty file has no rows, and may be one whose delivery has only just begun.
        self.present = [file for file in files if file.size] if use.as_rows else source.transferable(files)
        loaded = {file.name for file in source.files if _is_as_loaded(file, known.get(file.name))}
        self._absent = [key for key in known if key not in loaded]
        unknown = [file for file in self.present if file.name not in loaded]
        if use.consumes and self._may_be_open(unknown):
            # The files are fetched only now, so that any later write shows in a time of whole seconds.
            time.sleep(_WATCHED_SECONDS)
            source.folder.forget_copies()
        self._arrivals = self._examined(unknown)
        self._notes = list(self.waiting.values())
        self._grown: dict[str, int] = {}
        """By name, how many first bytes have been loaded."""
        self._resaved: dict[str, str] = {}
        """By the name of each file that has grown and changed its form, the path of a copy of what has been loaded."""
        same = self._recognise() if unknown and self._absent else set()
        self.new = [file for file in unknown if file.name not in same]
        self.replaced = [file for file in self.new if file.name in known and not self._has_grown(file)]
        self.warnings = self._notes

    def _has_grown(self, file: StoredFile) -> bool:
        return file.name in self._grown or file.name in self._resaved

    def pass_over(self, file: StoredFile) -> None:
        self.new = [one for one in self.new if one.name != file.name]

    @cached_property
    def _absentees(self) -> Absentees:
        return Absentees([_delivery(self._source, key, self._known[key]) for key in self._absent])

    @property
    def _is_local(self) -> bool:
        return isinstance(self._source.folder.location, Path)

    @property
    def _knows_forms(self) -> bool:
        return self._use.as_rows and not self._use.consumes

    def _examined(self, files: Sequence[StoredFile]) -> list[Delivery]:
        source = self._source
        examine = partial(
            _examine, is_in_place=self._is_local, has_lines=source.store.has_lines, has_form=self._knows_forms
        )
        pairs = list(zip(files, self._paths([file.name for file in files]), strict=True))
        return source.lake.engine.each(examine, pairs) if files else []

    def _recognise(self) -> set[str]:
        """Gives the names of the unknown files that have been loaded whole, and notes those that have grown."""
        absentees = self._absentees
        # What a consuming mode has loaded is meant to be gone, so a new file of that name and content is new.
        earlier = absentees.claim_equal(self._arrivals, by_name=not self._use.consumes)
        sizes = {file.name: file.size for file in self._source.files}
        keeps_times = not self._source.folder.is_object_store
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
        others = [file for file in self._arrivals if file.name not in earlier]
        same = self._recognise_forms(others, sizes) if self._knows_forms else set()
        for file in self._arrivals:
            old = earlier.get(file.name, file)
            # Where rows replace others, a return to an earlier content has to undo the correction.
            is_reverted = old.was_replaced and old.name == file.name and not self._use.appends
            if old is file or is_reverted:
                continue
            if old.name != file.name and old.modified_ns != file.modified_ns and not self._is_local:
                self._notes.append(self._rename_note(file, old))
            if old.size == file.size:
                same.add(file.name)
            else:
                self._grown[file.name] = old.size
        return same

    def _recognise_forms(self, files: Sequence[Delivery], sizes: Mapping[str, int]) -> set[str]:
        """Does the same for files that have been packed, unpacked or saved again."""
        source = self._source
        absentees = self._absentees
        if not (pairs := [(file, old) for file in files for old in absentees.in_other_forms(file, sizes)]):
            return set()
        listed = {file.name: file for file in self.present}
        opened = source.sources([listed[file.name] for file, _ in pairs])
        work = [(one, old) for one, (_, old) in zip(opened, pairs, strict=True)]
        found = source.lake.engine.each(partial(loaded_part, source.lake.scratch.folder()), work)
        same = set()
        for (file, old), part in zip(pairs, found, strict=True):
            if not part or file.name in same or file.name in self._resaved or not absentees.left.pop(old.key, None):
                continue
            if part is True:
                same.add(file.name)
            else:
                self._resaved[file.name] = str(part)
        return same

    def _rename_note(self, file: Delivery, old: Delivery) -> Diagnostic:
        """Only the bytes and the names have told, so the run says what it makes of them."""
        message = f"{self._source.folder.show(file.name)} has the bytes of {old.name}, and counts as that file renamed"
        hint = "if it is a delivery of its own, put a copy of it beside it"
        return Diagnostic(message, None, hint, "warning")

    def lost(self) -> list[PartitionValues]:
        # Where a correction replaces a file's rows anyway, a rebuild loses nothing by it.
        corrected = set() if self._use.keeps_rows else {file.name for file in self.present}
        gone = (
            one for one in self._absentees.left.values() if one.name not in self.waiting and one.name not in corrected
        )
        return list({one.place: one.partition for one in gone}.values())

    def cursor(self, *, redone: Sequence[PartitionValues] = ()) -> dict[str, Any]:
        absent = set(self._absent)
        cursor = {key: entry for key, entry in self._known.items() if key not in absent}
        cursor |= {file.key: file.entry() for file in self._arrivals}
        newest_ns = max((file.modified_ns for file in self._arrivals), default=0)
        for old in self._unfinished.values():
            if old.name not in cursor and newest_ns - old.modified_ns < LONGEST_PAUSE_NS:
                cursor[old.name + TAKEN] = old.entry()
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

    @cached_property
    def _unfinished(self) -> dict[str, Delivery]:
        """By name, the files that were taken away with no line end. A crash may have kept one from being noted so."""
        if not self._use.consumes:
            return {}
        taken = (_delivery(self._source, key, entry) for key, entry in self._taken.items())
        return {one.name: one for one in (*taken, *self._absentees.left.values()) if one.first_line}

    def added_rows(self) -> Frame | None:
        if not self._with_beginnings:
            return None
        engine = self._source.lake.engine
        return engine.materialize(minus(engine, *self._with_beginnings))

    def unchanged(self, files: Sequence[StoredFile]) -> list[StoredFile]:
        source = self._source if self._source.staged_paths else self._source.reopened()
        listed = {file.name: file for file in source.files if file.name not in source.arriving}
        return [file for file in files if (now := listed.get(file.name)) and _is_as_listed(now, file)]

    def confirm(self) -> None:
        self._watch_last_lines()
        same = {file.name for file in self.unchanged(self.new)}
        if name := next((file.name for file in self.new if file.name not in same), None):
            hint = "run again once it is complete; deliver under a name that starts with . or _, and then rename"
            raise RunError(f"{self._source.folder.show(name)} changed while it was read", hint=hint)
        self._refuse_cut_rows()

    def _fresh(self, files: Sequence[StoredFile]) -> list[StoredFile]:
        """Those that may still be written to, unless the project says when a file is complete."""
        source = self._source
        if source.store.settle_time is not None or source.store.id in source.lake.pipeline.writers:
            return []
        if source.folder.is_object_store:
            return []
        return [file for file in files if time.time() - file.modified_ns / 10**9 < _FRESH_SECONDS]

    def _may_be_open(self, files: Sequence[StoredFile]) -> bool:
        return None in self._source.folder.being_written([file.name for file in self._fresh(files)])

    def _watch_last_lines(self) -> None:
        """Gives the writer of a file with no final line end the time to show itself, by writing more."""
        unfinished = {file.name for file in self._arrivals if file.first_line}
        if not (files := self._fresh([file for file in self.new if file.name in unfinished])):
            return
        still_for = time.monotonic() - self._listed_at
        if None not in self._source.folder.being_written([file.name for file in files]):  # Then the clock is ours.
            still_for = max(still_for, time.time() - max(file.modified_ns for file in files) / 10**9)
        time.sleep(max(0, _WATCHED_SECONDS - still_for))

    def _refuse_cut_rows(self) -> None:
        """Raises if a file has grown, and shows that the last row that was loaded of it was not whole."""
        source = self._source
        if not self._use.as_rows or not self._use.keeps_rows or not source.store.has_lines:
            return
        cut = [name for name, path in self._beginnings.items() if ends_in_mid_line(Path(path))]
        if not cut or not self._with_beginnings:
            return
        rows, old = self._with_beginnings
        # A write by key corrects the row, unless it was the key that was cut.
        key = self._use.key if self._use.key and all(map(rows.schema.find, self._use.key)) else None
        engine = source.lake.engine
        if engine.count(unmatched(engine, old, rows, key) if key else minus(engine, old, rows)):
            message = f"{source.folder.show(cut[0])} was loaded while it was still being written, with a row cut off"
            raise CutRowError(message, hint=self._pause_hint)

    def refuse_continuations(self) -> None:
        later = [file for file in self.new if file.name in self._unfinished]
        for file, path in zip(later, self._paths([file.name for file in later]), strict=True):
            old = self._unfinished[file.name]
            pause_ns = file.modified_ns - old.modified_ns
            if may_continue(old.first_line or "", first_line(path), pause_ns, has_fields=self._source.store.has_fields):
                message = (
                    f"{self._source.folder.show(file.name)} looks like the rest of the file of that name that was "
                    "loaded and taken away, whose last row was then cut off"
                )
                hint = (
                    "delete that row from the output, and put its beginning, below any header, at the top of this "
                    f"file; if this is a delivery of its own, rename it; {self._pause_hint}"
                )
                raise RunError(message, hint=hint)

    @property
    def _pause_hint(self) -> str:
        return f"""if the writer pauses, give '{self._source.store.id}' a settleTime, such as "2 minutes\""""

    @cached_property
    def _beginnings(self) -> dict[str, str]:
        """By the name of each file that has grown, the path of a copy of what has been loaded of it."""
        if not self._grown:
            return self._resaved
        lake = self._source.lake
        folder = lake.scratch.folder()
        sizes = list(zip(self._paths(list(self._grown)), self._grown.values(), strict=True))
        copies = lake.engine.each(lambda one: copy_beginning(*one, folder), sizes)
        return dict(zip(self._grown, copies, strict=True)) | self._resaved

    @cached_property
    def _with_beginnings(self) -> tuple[Frame, Frame] | None:
        """The rows of the new files, and those of them that were loaded before a file grew. None without such."""
        source = self._source
        if not self._beginnings or not (rows := source.read(Selection(self._partitions, files=self.new))):
            return None
        earlier = copy(source)
        earlier.staged_paths = {**source.staged_paths, **self._beginnings}
        old = earlier.read(Selection(files=[file for file in self.new if self._has_grown(file)]))
        return (rows, conform(source.lake.engine, old, rows.schema)) if old else None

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


def without_taken(cursor: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    """The cursor once these files have been taken away, so that one that looks the same is a new delivery."""
    kept = {}
    for key, entry in cursor.items():
        if key not in names:
            kept[key] = entry
        elif Delivery(key, {}, *entry).first_line:
            kept[key + TAKEN] = entry
    return kept


def _is_as_loaded(file: StoredFile, entry: Sequence[Any] | None) -> bool:
    """Whether a file need not be opened to know that it is the one in the cursor."""
    if not entry or (file.size, file.modified_ns) != (entry[0], entry[1]):
        return False
    loaded = Delivery(file.name, file.partition, *entry)
    return not is_unsure(file.stamp) and (loaded.digest is None or file.stamp == (loaded.stamp or ""))


def _is_as_listed(now: StoredFile, listed: StoredFile) -> bool:
    return now[:3] == listed[:3] and (now.stamp == listed.stamp or is_unsure(listed.stamp))


def _typing(source: FolderReader) -> Typing:
    """As `FolderReader.select` reads partition values, which is without looking into files."""
    return source.typing(source.store.declared_schema(source.lake) or source.written_schema or Schema(()))


def _delivery(source: FolderReader, key: str, entry: Sequence[Any]) -> Delivery:
    found = Delivery(key, {}, *entry)
    layout = source.store.layout
    partition = layout.partition_of(found.name) if layout else parts.partition_of(found.name)
    return found._replace(partition=partition or {})


def _examine(pair: tuple[StoredFile, Path], *, is_in_place: bool, has_lines: bool, has_form: bool) -> Delivery:
    file, path = pair
    digest = beginning_digests(path, [file.size])[file.size]
    created = creation_time(path) if is_in_place else None
    opening = first_line_if_unfinished(path) if has_lines else None
    stamp = as_stored(file.stamp)
    form = form_of(path) if has_form else None
    return Delivery(file.name, file.partition, file.size, file.modified_ns, digest, created, stamp, opening, form)
