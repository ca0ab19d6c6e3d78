"""Makes what was written on this machine outlast a power loss."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

_MOST_SYNCED_SINGLY = 32
"""Each sync waits for the device, so beyond this one sync of the whole file system is quicker."""


def sync(paths: Collection[str | Path]) -> None:
    """Waits until these files, or the names in these folders, are on the device. All lie on one file system."""
    if len(paths) > _MOST_SYNCED_SINGLY:
        sync_file_system(Path(next(iter(paths))))
        return
    for path in paths:
        with suppress(FileNotFoundError):  # Another run has taken it away.
            _on_descriptor(path, os.fsync)


def sync_file_system(path: Path) -> None:
    """Waits for all that has been written to the file system that holds a path, whoever wrote it."""
    import ctypes

    syncfs = getattr(ctypes.CDLL(None, use_errno=True), "syncfs", None)
    if not syncfs:
        os.sync()
        return

    def call(descriptor: int) -> None:
        if syncfs(descriptor):
            code = ctypes.get_errno()
            raise OSError(code, os.strerror(code), str(path))

    _on_descriptor(next(place for place in (path, *path.parents) if place.exists()), call)


def _on_descriptor(path: str | Path, call: Callable[[int], None]) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        call(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some network file systems cannot sync a folder.
            raise
    finally:
        os.close(descriptor)
