"""What every file system offers. Paths are plain text with `/`, and never patterns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar, NamedTuple, TypeVar
from uuid import uuid4

from millpond.diagnostics import MillpondError, RunError

T = TypeVar("T")
R = TypeVar("R")


class DirectoryEntry(NamedTuple):
    """A file or folder, as a listing shows it."""

    name: str
    size: int = 0
    modified_ns: int = 0
    is_folder: bool = False
    stamp: str = ""
    """What changes with every write to the file, if the file system has such a thing."""


class Disk(ABC):
    """A file system: the local one, an object store or an SFTP server."""

    parallel_requests: ClassVar[int] = 1
    is_portable: ClassVar[bool] = False
    """Whether a pickled copy reaches the same files from another machine."""
    is_object_store: ClassVar[bool] = False
    """If so, a stamp stands for a file's content, and a rename gives the file a new time."""

    @abstractmethod
    def entry(self, path: str) -> DirectoryEntry | None:
        """The file or folder at a path, or None if there is none."""

    @abstractmethod
    def entries(self, folder: str) -> list[DirectoryEntry]:
        """What is directly inside a folder; nothing if there is no such folder."""

    @abstractmethod
    def read(self, path: str) -> bytes:
        """The bytes of a file. Raises `FileNotFoundError` if there is none."""

    @abstractmethod
    def write(self, path: str, content: bytes) -> None:
        """Writes a file into a folder that exists. A failure may leave a part of it."""

    @abstractmethod
    def get(self, path: str, local: Path) -> None:
        """Copies a file to a local path."""

    @abstractmethod
    def put(self, local: Path, path: str) -> None:
        """Copies or moves a local file into a folder that exists."""

    @abstractmethod
    def make_folder(self, path: str) -> None:
        """Creates a folder with its parents, unless it exists."""

    @abstractmethod
    def rename(self, path: str, to: str) -> None:
        """Renames a file. Raises `FileNotFoundError`, or `FileExistsError` on a file system that does not replace."""

    @abstractmethod
    def delete(self, path: str) -> None:
        """Deletes a file. One that is gone already is no error."""

    def sync(self, paths: Collection[str]) -> None:  # noqa: B027
        """Makes these files, or the names in these folders, outlast a power loss. A server does so by itself."""

    def being_written(self, paths: Sequence[str]) -> Sequence[bool | None]:
        """For each file, whether a program is still writing it. None where the file system does not tell."""
        return [None] * len(paths)

    def create(self, path: str, content: bytes) -> None:
        """Creates a file that appears whole. Of several that try, all but one get `FileExistsError`."""
        draft = f"{path}-{uuid4().hex}"
        self.write(draft, content)
        self.rename(draft, path)

    def each(self, step: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Calls `step` on each item, as many at a time as this file system takes."""
        if self.parallel_requests == 1:
            return list(map(step, items))
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(self.parallel_requests) as pool:
            return list(pool.map(step, items))

    def walk(self, folder: str, enters: Callable[[str], bool]) -> Iterator[tuple[str, list[DirectoryEntry]]]:
        """The files of a folder and of those inside it that `enters` picks, each under a prefix such as `a/b/`."""
        level = [""]
        while level:
            listings = self.each(lambda prefix: self.entries(f"{folder}/{prefix}".rstrip("/") or "/"), level)
            prefixes = level
            level = []
            for prefix, entries in zip(prefixes, listings, strict=True):
                yield prefix, [entry for entry in entries if not entry.is_folder]
                level += [f"{prefix}{e.name}/" for e in entries if e.is_folder and enters(prefix + e.name)]


Connect = Callable[[], tuple[Disk, str]]
"""Reaches a location, and gives its file system and the path on that."""


@contextmanager
def reporting(place: str) -> Iterator[None]:
    """Turns any failure of a file system's client into a `RunError` that names the place."""
    try:
        yield
    except MillpondError:
        raise
    except Exception as error:  # Each client library has a tree of its own.
        text = getattr(error, "strerror", None) or str(error)
        raise RunError(f"{place}: {text.strip().partition(chr(10))[0] or type(error).__name__}") from error
