"""The folder that holds a data object's files, and how its files are switched all at once."""

from __future__ import annotations

import posixpath
import re
import shutil
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

from millpond.diagnostics import Diagnostic, Origin, ProjectError, RunError
from millpond.engines.locks import locked
from millpond.engines.scratch import fresh_path
from millpond.stores.files.disks import journal, services
from millpond.stores.files.disks.disk import Connect, DirectoryEntry, Disk, reporting
from millpond.stores.files.disks.journal import Journal
from millpond.stores.files.disks.local import LocalDisk, everything, switch_at_once
from millpond.stores.partitions import partition_of
from millpond.stores.selection import StoredFile
from millpond.stores.store import Lake

MAX_DEPTH = 32
_LEFT_BY_PROGRAMS = ("Thumbs.db", "desktop.ini")
_NOTE = re.compile(r"[._][^=]*\.json")
"""A hidden file of ours, which holds no rows and is not worth a task."""

R = TypeVar("R")


class DamagedTextError(RunError, ValueError):
    """A metadata file is not text. Like broken JSON it is a `ValueError`, which some readers pass over."""


class Folder:
    """A folder on any disk, whose files are named by their path within it. Its location may also be one file."""

    def __init__(self, lake: Lake, location: Path | str, connect: Connect, *, may_be_file: bool = False) -> None:
        """With `may_be_file`, a location that does not exist yet is that of one file."""
        self.lake = lake
        self.location = location
        self._connect = connect
        self._may_be_file = may_be_file
        self._copies: dict[str, str] = {}
        self.passed_over: list[str] = []
        """The folders inside it that the last listing has not entered."""

    @cached_property
    def _place(self) -> tuple[Disk, str]:
        with reporting(self.lake.show(self.location)):
            return self._connect()

    @property
    def _disk(self) -> Disk:
        return self._place[0]

    @cached_property
    def only(self) -> str | None:
        """The name of the one file that the location names, if it does."""
        with self._reporting():
            found = self._disk.entry(self._place[1])
        is_file = not found.is_folder if found else self._may_be_file
        return posixpath.basename(self._place[1]) if is_file else None

    @cached_property
    def _base(self) -> str:
        return (posixpath.dirname(self._place[1]) if self.only else self._place[1]).rstrip("/")

    @cached_property
    def _journal(self) -> Journal:
        return Journal(self._disk, self._base, self.own(journal.NAME), self.lake.show(self.location))

    @property
    def is_object_store(self) -> bool:
        """If so, a stamp stands for a file's content, and a rename gives the file a new time."""
        return self._disk.is_object_store

    def relative(self, path: str) -> Folder:
        """The folder to which `move` takes files with this path, which may lie outside."""
        inner = posixpath.normpath(posixpath.join(f"{self._base}/", path))
        if isinstance(self.location, Path):
            return LocalFolder(self.lake, Path(inner))
        return Folder(self.lake, self._url(path), lambda: (self._disk, inner))

    def own(self, hidden: str) -> str:
        """The name for a hidden file of ours, which beside a single file must be told from those of others."""
        return f".{self.only}{hidden}" if self.only else hidden

    def exists(self) -> bool:
        with self._reporting():
            return self._disk.entry(self._place[1]) is not None or bool(self._may_be_file and self.files())

    def files(self, depth: int | None = None) -> list[StoredFile]:
        """Lists its visible files, sorted: in it and its `name=value` folders, or in all down to a depth."""
        with self._reporting():
            while True:
                number = self._journal.finish()
                files = self._listed(depth)
                if self._journal.state().number == number:  # Otherwise the list may hold half of a write.
                    return files

    def _listed(self, depth: int | None) -> list[StoredFile]:
        if self.only:
            found = self._disk.entry(self._place[1])
            return [StoredFile(self.only, found.size, found.modified_ns, {}, found.stamp)] if found else []

        self.passed_over = []

        def enters(path: str) -> bool:
            name = posixpath.basename(path)
            is_wanted = "=" in name or (depth is not None and name[0] != "_")
            if not is_wanted and name[0] not in "._":
                self.passed_over.append(path)
            return is_wanted and name[0] != "." and path.count("/") < (MAX_DEPTH if depth is None else depth)

        files = []
        for prefix, entries in self._disk.walk(self._base, enters):
            partition = partition_of(f"{prefix}-")
            for entry in filter(_is_data, entries):
                files.append(StoredFile(prefix + entry.name, entry.size, entry.modified_ns, partition, entry.stamp))
        return sorted(files, key=lambda file: file.name)

    def look_for_folders(self) -> None:
        """Fills `passed_over` from its top folder alone, which is quick however many partitions there are."""
        entries = [] if self.only else self.entries("")
        self.passed_over = [entry.name for entry in entries if entry.is_folder and "=" not in entry.name]

    def names_below(self, inner: str, enters: Callable[[str], bool]) -> Iterator[str]:
        """The visible files in one of its folders, and in those below that which `enters` picks."""

        def goes_on(path: str) -> bool:
            return path.count("/") < MAX_DEPTH and enters(f"{inner}/{path}")

        with self._reporting(inner):
            for prefix, entries in self._disk.walk(f"{self._base}/{inner}", goes_on):
                yield from sorted(f"{inner}/{prefix}{entry.name}" for entry in entries if _is_data(entry))

    def read_text(self, name: str) -> str | None:
        """The text of a metadata file, which is UTF-8. None if there is no such file."""
        with self._reporting(name):
            try:
                return self._disk.read(f"{self._base}/{name}").decode()
            except (FileNotFoundError, NotADirectoryError):
                return None
            except UnicodeDecodeError as error:
                message = f"{self.show(name)} is damaged: byte {error.start + 1} is not UTF-8"
                raise DamagedTextError(message, hint="restore it") from error

    def read_bytes(self, name: str) -> bytes:
        """The bytes of a small file."""
        with self._reporting(name):
            return self._disk.read(f"{self._base}/{name}")

    def entries(self, inner: str) -> list[DirectoryEntry]:
        """All that is directly inside one of its folders, in one request."""
        with self._reporting():
            return self._disk.entries(f"{self._base}/{inner}")

    def create(self, name: str, content: bytes) -> None:
        """Creates a file that appears whole. It fails if the name is taken."""
        path = f"{self._base}/{name}"
        with self._reporting(name):
            self._disk.make_folder(posixpath.dirname(path))
            self._disk.create(path, content)

    def local(self, names: Sequence[str]) -> list[str]:
        """Paths at which an engine can read these files. They last until the scratch is released."""
        wanted = [name for name in names if name not in self._copies or not Path(self._copies[name]).exists()]
        if wanted:
            folder = self.lake.scratch.folder()
            disk = self._disk
            base = self._base
            shown = self.show("-")[:-1]

            def download(name: str) -> str:
                copy = fresh_path(folder, f"-{posixpath.basename(name)[-200:]}")
                with reporting(shown + name):
                    disk.get(f"{base}/{name}", copy)
                return str(copy)

            self._copies.update(zip(wanted, self._transfer(download, wanted), strict=True))
        return [self._copies[name] for name in names]

    def forget_copies(self) -> None:
        """Has `local` fetch each file anew."""
        self._copies.clear()

    def _upload(self, staging: Path, paths: Mapping[str, str]) -> None:
        disk = self._disk

        def upload(name: str) -> None:
            disk.put(staging / name, paths[name])

        disk.each(upload, list(filter(_NOTE.fullmatch, paths)))
        self._transfer(upload, [name for name in paths if not _NOTE.fullmatch(name)])

    def _transfer(self, step: Callable[[str], R], names: Sequence[str]) -> list[R]:
        """On the engine's machines, if they can reach the disk."""
        if not self._disk.is_portable:
            return self._disk.each(step, names)
        return [result for share in self.lake.engine.spread(partial(self._disk.each, step), names) for result in share]

    def staging(self) -> Path:
        """A new local folder in which to lay out files for `add` or `switch`."""
        return self.lake.scratch.folder()

    def add(self, staging: Path) -> None:
        """Moves files in one by one, for a store that has its own way to commit."""
        disk = self._disk
        names = list(everything(staging))
        with self._reporting():
            disk.each(disk.make_folder, {posixpath.dirname(f"{self._base}/{name}") for name in names})
            self._upload(staging, {name: f"{self._base}/{name}" for name in names})

    def add_note(self, staging: Path, name: str, text: str) -> None:
        """Adds a JSON file of ours, which appears whole. It passes through `staging`, and leaves nothing there."""
        draft = fresh_path(staging, ".json")
        path = f"{self._base}/{name}"
        draft.write_text(text, "utf-8")
        with self._reporting():
            self._disk.make_folder(posixpath.dirname(path))
            self._disk.put(draft, path)
        draft.unlink(missing_ok=True)

    def switch(self, staging: Path, remove: Collection[str], confirm: Callable[[], None]) -> None:
        """Moves files in and removes others, all or nothing. No other write comes between `confirm` and this one."""
        with self._reporting():
            self._journal.switch(sorted(everything(staging)), remove, partial(self._upload, staging), confirm)

    def being_written(self, names: Sequence[str]) -> Sequence[bool | None]:
        """For each file, whether a program is still writing it. None where its disk does not tell."""
        return self._disk.being_written([f"{self._base}/{name}" for name in names])

    def sync(self, names: Collection[str]) -> None:
        """Makes these files, or the names in these folders, outlast a power loss. `""` is the folder itself."""
        with self._reporting():
            self._disk.sync([f"{self._base}/{name}" for name in names])

    def remove(self, names: Collection[str]) -> None:
        """Deletes files one by one. One that is gone already is no error."""
        with self._reporting():
            self._disk.each(self._disk.delete, [f"{self._base}/{name}" for name in names])

    def move(self, name: str, to: str) -> None:
        """Moves a file to a name relative to this folder. If that is taken, the time is appended to it."""
        target = posixpath.normpath(posixpath.join(f"{self._base}/", to))
        with self._reporting(name):
            self._disk.make_folder(posixpath.dirname(target))
            while self._disk.entry(target):
                target += f".{time.time_ns() // 10**6}"
            self._disk.rename(f"{self._base}/{name}", target)

    def show(self, name: str) -> str:
        return self.lake.show(self._url(name))

    def uri(self, name: str) -> str:
        return self._url(name)

    def _url(self, name: str) -> str:
        location = str(self.location).rstrip("/")
        return f"{location.rpartition('/')[0] if self.only else location}/{name}"

    def _reporting(self, name: str | None = None) -> AbstractContextManager[None]:
        return reporting(self.show(name) if name else self.lake.show(self.location))


class LocalFolder(Folder):
    """A folder on this machine, whose files are read in place. Looking at it changes nothing, as `check` does so."""

    def __init__(self, lake: Lake, path: Path, *, may_be_file: bool = False) -> None:
        super().__init__(lake, path, lambda: (LocalDisk(), str(path)), may_be_file=may_be_file)
        self.path = path
        self._parked: dict[str, str] = {}

    def files(self, depth: int | None = None) -> list[StoredFile]:
        with self._reporting():
            while True:
                state = self._journal.state()
                files = self._listed(depth)
                if self._journal.state().number == state.number:
                    break
        self._parked = self._journal.parked(state.unfinished) if state.unfinished else {}
        if not state.unfinished:
            return files
        gone = {*state.unfinished.remove, *self._parked}
        files = [file for file in files if file.name not in gone]
        for name, path in zip(self._parked, self.local(list(self._parked)), strict=True):
            if (found := self._disk.entry(path)) and _is_data(DirectoryEntry(posixpath.basename(name))):
                files.append(StoredFile(name, found.size, found.modified_ns, partition_of(name), found.stamp))
        return sorted(files, key=lambda file: file.name)

    def read_text(self, name: str) -> str | None:
        parked = self._parked.get(name)
        return (parked and super().read_text(parked.removeprefix(f"{self._base}/"))) or super().read_text(name)

    def local(self, names: Sequence[str]) -> list[str]:
        parked = {name: path for name, path in self._parked.items() if Path(path).exists()}
        return [parked.get(name) or f"{self._base}/{name}" for name in names]

    def staging(self) -> Path:
        if self.only and not self._may_be_file:
            place = self.lake.show(self.path)
            raise RunError(f"cannot write to {place}: it is a file", hint="give the path of a folder")
        return self.lake.scratch.folder(beside=Path(self._base))

    def switch(self, staging: Path, remove: Collection[str], confirm: Callable[[], None]) -> None:
        with self._reporting():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with locked(self.path.parent):
                new = sorted(everything(staging))
                has_journal = Path(self._journal.path).exists()
                if not has_journal:
                    confirm()
                    if switch_at_once(Path(self._base), staging, new, remove, is_shared=bool(self.only)):
                        return
                self._journal.switch(new, remove, partial(self._upload, staging), confirm)
                if self.only:
                    shutil.rmtree(self._journal.path)

    def remove(self, names: Collection[str]) -> None:
        self._finish()
        super().remove(names)

    def move(self, name: str, to: str) -> None:
        self._finish()
        super().move(name, to)

    def _finish(self) -> None:
        if self._parked:
            with self._reporting():
                self._journal.finish()

    def uri(self, name: str) -> str:
        return f"file://{quote(f'{self._base}/{name}', safe='/=')}"


def open_folder(lake: Lake, location: Path | str, *, may_be_file: bool = False) -> Folder:
    """The folder at a path or URL. Nothing is reached until it is used."""
    if isinstance(location, Path):
        return LocalFolder(lake, location, may_be_file=may_be_file)
    if problems := list(location_problems(lake, location, None)):
        raise ProjectError(problems)
    address = services.StorageUrl.of(location)

    def connect() -> tuple[Disk, str]:
        if address.scheme != "sftp":
            return services.connect(lake, address)
        from millpond.stores.files.sftp_connection import connection_to

        return connection_to(lake, address).connect(lake, address.path)

    return Folder(lake, location, connect, may_be_file=may_be_file)


def location_problems(
    lake: Lake, location: Path | str, origin: Origin | None, *, is_delta: bool = False
) -> Iterator[Diagnostic]:
    """Why a location cannot be reached, as far as that shows offline."""
    if isinstance(location, str):
        yield from services.url_problems(lake, location, origin, is_delta=is_delta)


def _is_data(entry: DirectoryEntry) -> bool:
    return not entry.name.startswith((".", "_", "~$")) and entry.name not in _LEFT_BY_PROGRAMS
