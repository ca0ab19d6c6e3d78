"""Locks on files and folders, between processes. The system frees a lock when its holder dies."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any


def lock(file: IO[Any] | int, *, shared: bool = False, wait: bool = True) -> None:
    """Locks an open file until it is closed. Without `wait`, raises `BlockingIOError` if another holds the lock."""
    operation = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    if not wait:
        operation |= fcntl.LOCK_NB
    fcntl.flock(file, operation)


def try_lock(file: IO[Any] | int, *, shared: bool = False) -> bool:
    """Locks an open file if that needs no waiting, and says whether it did."""
    try:
        lock(file, shared=shared, wait=False)
    except BlockingIOError:
        return False
    return True


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Holds the lock of an existing file or folder for the length of a block."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        lock(descriptor, wait=wait)
        yield
    finally:
        os.close(descriptor)


def is_locked(path: Path) -> bool:
    """Whether the file exists and somebody holds its exclusive lock."""
    with suppress(OSError), path.open() as file:
        return not try_lock(file, shared=True)
    return False
