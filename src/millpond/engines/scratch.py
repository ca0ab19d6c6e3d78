"""Working folders that do not outlive their process, even one that is killed."""

from __future__ import annotations

import os
import shutil
import tempfile
import threading
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from millpond.engines.locks import lock, locked

_PREFIX = ".millpond-scratch-"


def nearest_existing(path: Path) -> Path:
    return next(folder for folder in (path, *path.parents) if folder.exists())


def fresh_path(folder: Path, suffix: str) -> Path:
    return folder / f"{uuid4().hex}{suffix}"


def copy_beginning(file: Path, size: int, folder: Path) -> str:
    """So many bytes, under a name that ends like the file's."""
    copy = shutil.copyfile(file, fresh_path(folder, f"-{file.name[-200:]}"))
    os.truncate(copy, size)
    return str(copy)


class Scratch:
    """The temporary folders of one process. Nothing is created until a folder is asked for."""

    def __init__(self, parent: Path | None) -> None:
        """With no parent, it is the system's folder for temporary files."""
        self._parent = parent or Path(tempfile.gettempdir())
        self._held: dict[Path, tuple[Path, int]] = {}
        self._by_thread: dict[int, list[Path]] = defaultdict(list)
        self._lock = threading.Lock()

    def folder(self, *, beside: Path | None = None) -> Path:
        """A new empty folder, kept until `release`. What is in it can be renamed to `beside`."""
        parent = self._parent
        if beside and nearest_existing(beside).stat().st_dev != nearest_existing(parent).stat().st_dev:
            parent = nearest_existing(beside) if beside.is_mount() else nearest_existing(beside.parent)
        folder = self.root(parent) / uuid4().hex
        folder.mkdir()
        self._by_thread[threading.get_ident()].append(folder)
        return folder

    def root(self, parent: Path | None = None) -> Path:
        """This process's own folder, kept until `close`."""
        parent = parent or self._parent
        with self._lock:
            if parent not in self._held:
                parent.mkdir(parents=True, exist_ok=True)
                with locked(parent):  # Or another process could take ours for abandoned before we hold it.
                    _remove_abandoned(parent)
                    folder = parent / f"{_PREFIX}{uuid4().hex}"
                    folder.mkdir()
                    self._held[parent] = folder, os.open(folder, os.O_RDONLY)
                    lock(self._held[parent][1])
            return self._held[parent][0]

    def release(self) -> None:
        """Removes the folders that this thread has asked for."""
        for folder in self._by_thread.pop(threading.get_ident(), ()):
            shutil.rmtree(folder, ignore_errors=True)

    def close(self) -> None:
        while self._held:
            _, (folder, descriptor) = self._held.popitem()
            shutil.rmtree(folder, ignore_errors=True)
            os.close(descriptor)


def _remove_abandoned(parent: Path) -> None:
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError), locked(folder, wait=False):
            shutil.rmtree(folder)
