"""Switches many files all or nothing, on a file system that can only create one file at once.

Write number N parks its files in the journal's folder as `N-TOKEN-0`, `N-TOKEN-1`, ... beside the marker `N-TOKEN`.
It counts from the moment that it creates `N.json`, which only one writer can do. The files are then moved into
place and the marker goes. Whoever finds `N.json` with its marker finishes the moves; every step may be repeated, also
by several at once. Parked files without their `N.json` were never data, and the next write removes them.
"""

from __future__ import annotations

import json
import posixpath
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple
from uuid import uuid4

from millpond.diagnostics import RunError, WriteConflictError, refuse_newer
from millpond.stores.files.disks.disk import Disk, reporting

NAME = ".millpond-journal"
VERSION = 1
_KEPT_RECORDS = 10
"""The number of a record that is gone could be taken again by a very slow writer."""


class JournalEntry(NamedTuple):
    """The files that one switch adds and removes."""

    marker: str
    add: Sequence[str]
    remove: Sequence[str]


class JournalState(NamedTuple):
    number: int
    """That of the last write that counts."""
    unfinished: JournalEntry | None
    litter: Sequence[str]


class Journal:
    """Records a switch of several files beforehand, so that the next reader can finish it."""

    def __init__(self, disk: Disk, base: str, name: str, shown: str) -> None:
        self._disk = disk
        self._base = base
        self._shown = shown
        self.path = f"{base}/{name}"

    def state(self) -> JournalState:
        numbers = {e.name: e.name.replace(".", "-").partition("-")[0] for e in self._disk.entries(self.path)}
        names = {name: int(number) for name, number in numbers.items() if number.isdecimal()}
        last = max((number for name, number in names.items() if name == f"{number}.json"), default=0)
        litter = [
            name for name, number in names.items() if number <= last - (_KEPT_RECORDS if name.endswith(".json") else 0)
        ]
        record = self._record(last) if any(names[name] == last for name in litter) else None
        return JournalState(last, record if record and record.marker in names else None, litter)

    def parked(self, record: JournalEntry) -> dict[str, str]:
        """Where each new file is until it has been moved."""
        return {name: f"{self.path}/{record.marker}-{index}" for index, name in enumerate(record.add)}

    def finish(self) -> int:
        """Completes the last write, if need be, and gives its number."""
        number, record, _ = self.state()
        if record:
            disk = self._disk
            marker = f"{self.path}/{record.marker}"
            folders = {posixpath.dirname(f"{self._base}/{name}") for name in record.add}
            disk.sync([self.path])  # No file moves before the record is safe, and the record stays until all have.
            disk.each(disk.make_folder, folders)
            disk.each(lambda move: self._move(move[1], f"{self._base}/{move[0]}"), self.parked(record).items())
            if disk.entry(marker):  # Otherwise another has finished, and a later write may own these names.
                disk.each(disk.delete, [f"{self._base}/{name}" for name in record.remove])
                folders |= {posixpath.dirname(f"{self._base}/{name}") for name in record.remove}
                disk.sync({self._base, *folders})
                disk.delete(marker)
            if not (after := self.state()).unfinished:
                disk.each(disk.delete, [f"{self.path}/{name}" for name in after.litter])
        return number

    def switch(
        self,
        new: Sequence[str],
        remove: Collection[str],
        upload: Callable[[Mapping[str, str]], None],
        confirm: Callable[[], None],
    ) -> None:
        """`upload` is given the path at which to put each new file."""
        disk = self._disk
        number = self.finish() + 1
        record = JournalEntry(f"{number}-{uuid4().hex}", new, sorted(set(remove) - set(new)))
        parked = self.parked(record)
        marker = f"{self.path}/{record.marker}"
        disk.make_folder(self.path)
        try:
            disk.write(marker, b"")
            upload(parked)
            disk.sync([self.path, *parked.values()])
            confirm()
            if self.state().number != number - 1:
                raise self._conflict()
        except BaseException:
            with suppress(Exception):
                disk.each(disk.delete, [*parked.values(), marker])
            raise
        self._commit(number, record)
        try:
            with reporting(self._shown):
                self.finish()
        except RunError as error:
            hint = "the write counts: the next run or query that opens this folder completes it"
            raise RunError(error.diagnostics[0].message, hint=hint) from error

    def _commit(self, number: int, record: JournalEntry) -> None:
        content = json.dumps({"version": VERSION, **record._asdict()}).encode()
        try:
            self._disk.create(f"{self.path}/{number}.json", content)
        except OSError as error:
            if not self._disk.entry(f"{self.path}/{number}.json"):
                raise
            if self._record(number).marker != record.marker:  # If it is ours, only the reply was lost.
                parked = [*self.parked(record).values(), f"{self.path}/{record.marker}"]
                self._disk.each(self._disk.delete, parked)
                raise self._conflict() from error

    def _conflict(self) -> WriteConflictError:
        return WriteConflictError(f"{self._shown} changed during this run; nothing was written. Run again.")

    def _move(self, parked: str, target: str) -> None:
        with suppress(FileNotFoundError):  # It has been moved.
            try:
                self._disk.rename(parked, target)
            except FileExistsError:
                # Deleting the old file could hit the new one, if another got here first. This name is taken then.
                with suppress(FileExistsError, FileNotFoundError):
                    self._disk.rename(target, f"{parked}-old")
                self._disk.rename(parked, target)

    def _record(self, number: int) -> JournalEntry:
        shown = f"the journal of {self._shown}"
        try:
            stored = json.loads(self._disk.read(f"{self.path}/{number}.json"))
            refuse_newer(stored["version"], VERSION, shown)
            record = JournalEntry(stored["marker"], stored["add"], stored["remove"])
            if any(".." in name.split("/") for name in (record.marker, *record.add, *record.remove)):
                raise ValueError("it names a file outside the folder")
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise RunError(f"{shown} is damaged: {number}.json: {error}") from error
        return record
