"""The folder that holds a data object's files, and how its files are switched all at once."""

from __future__ import annotations

import errno
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from millpond.diagnostics import ProjectError, RunError
from millpond.engines.scratch import locked
from millpond.stores.partitions import partition_of
from millpond.stores.selection import StoredFile

if TYPE_CHECKING:
    from millpond.stores.lake import Lake


class Folder(ABC):
    """Files are named by their path within it."""

    def __init__(self, lake: Lake, location: Path | str) -> None:
        self.lake = lake
        self.location = location

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def files(self) -> list[StoredFile]:
        """Sorted. Those in it and in its `name=value` folders, but for names that start with `.` or `_`."""

    @abstractmethod
    def read_text(self, name: str) -> str | None: ...

    @abstractmethod
    def local(self, names: Sequence[str]) -> list[str]:
        """Paths at which an engine can read these files."""

    @abstractmethod
    def staging(self) -> Path:
        """A new local folder in which to lay out files for `add` or `switch`."""

    @abstractmethod
    def add(self, staging: Path) -> None:
        """Moves files in one by one, for a store that has its own way to commit."""

    @abstractmethod
    def switch(self, staging: Path, remove: Collection[str], confirm: Callable[[], None]) -> None:
        """Moves files in and removes others, all or nothing. `confirm` runs first, with other writers kept out."""

    @abstractmethod
    def remove(self, names: Collection[str]) -> None:
        """One by one; a file that is gone already is no error."""

    @abstractmethod
    def move(self, name: str, to: str) -> None:
        """`to` is relative to this folder too."""

    def delta_options(self) -> dict[str, str] | None:
        """What `deltalake` needs to reach this folder."""
        return None

    def show(self, name: str) -> str:
        return self.lake.show(f"{self.location}/{name}")


def open_folder(lake: Lake, location: Path | str) -> Folder:
    if isinstance(location, Path):
        return LocalFolder(lake, location)
    raise ProjectError(f"cannot reach {location}: only local paths are supported")


class LocalFolder(Folder):
    """For reading, its path may also be that of one file."""

    def __init__(self, lake: Lake, path: Path) -> None:
        super().__init__(lake, path.parent if path.is_file() else path)
        self.path = path

    def exists(self) -> bool:
        return self.path.exists()

    def files(self) -> list[StoredFile]:
        if self.path.is_file():
            return [StoredFile(self.path.name, self.path.stat().st_size, self.path.stat().st_mtime_ns)]
        return sorted(self._list(""), key=lambda file: file.name) if self.path.exists() else []

    def _list(self, prefix: str) -> Iterator[StoredFile]:
        partition = partition_of(f"{prefix}-")
        with os.scandir(self.path / prefix) as entries:
            for entry in entries:
                if entry.is_dir():
                    if "=" in entry.name and entry.name[0] != ".":
                        yield from self._list(f"{prefix}{entry.name}/")
                elif entry.name[0] not in "._":
                    status = entry.stat()
                    yield StoredFile(prefix + entry.name, status.st_size, status.st_mtime_ns, partition)

    def read_text(self, name: str) -> str | None:
        path = self.path / name
        return path.read_text("utf-8") if path.is_file() else None

    def local(self, names: Sequence[str]) -> list[str]:
        return [f"{self.location}/{name}" for name in names]

    def staging(self) -> Path:
        if self.path.is_file():
            raise RunError(
                f"cannot write to {self.lake.show(self.path)}: it is a file", hint="give the path of a folder"
            )
        return self.lake.scratch.folder(beside=self.path)

    def remove(self, names: Collection[str]) -> None:
        for name in names:
            Path(self.location, name).unlink(missing_ok=True)

    def move(self, name: str, to: str) -> None:
        _place(shutil.move, Path(self.location, name), Path(self.location, to))

    def add(self, staging: Path) -> None:
        for name in _everything(staging):
            _place(os.rename, staging / name, self.path / name)

    def switch(self, staging: Path, remove: Collection[str], confirm: Callable[[], None]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with locked(self.path.parent):
            confirm()
            new = set(_everything(staging))
            if not self.path.exists():
                staging.rename(self.path)
            elif len(new) <= 1 and new.issuperset(remove):
                self.add(staging)
            else:
                known = new | set(remove)
                for name in set(_everything(self.path)) - known:
                    _place(_link, self.path / name, staging / name)
                    known.add(name)
                shutil.copymode(self.path, staging)
                _exchange(staging, self.path)
                for name in set(_everything(staging)) - known:  # Somebody delivered it just now.
                    _place(os.rename, staging / name, self.path / name)


def _everything(folder: Path, prefix: str = "") -> Iterator[str]:
    for entry in list(os.scandir(folder / prefix)):
        if entry.is_dir(follow_symlinks=False):
            yield from _everything(folder, f"{prefix}{entry.name}/")
        else:
            yield prefix + entry.name


def _place(move: Callable[[Path, Path], object], source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    move(source, target)


def _link(source: Path, target: Path) -> None:
    os.link(source, target, follow_symlinks=False)


def _exchange(one: Path, other: Path) -> None:
    """Swaps two folders in one step, for which Python has no call of its own."""
    import ctypes

    libc, here, swap = ctypes.CDLL(None, use_errno=True), -100, 2  # AT_FDCWD; RENAME_EXCHANGE and RENAME_SWAP
    if hasattr(libc, "renameat2"):
        failed = libc.renameat2(here, bytes(one), here, bytes(other), swap)
    else:
        failed = libc.renamex_np(bytes(one), bytes(other), swap)
    if failed:
        code = ctypes.get_errno()
        if code in (errno.EINVAL, errno.ENOTSUP, errno.EBUSY):
            hint = "use a folder on a local disk that is not itself a mount point, or a Delta table"
            raise RunError(f"the file system cannot switch {other} in one step; nothing was changed", hint=hint)
        raise OSError(code, os.strerror(code), str(other))
