"""Looks at a local file for what recognises it later. This may run on the machines of a cluster."""

from __future__ import annotations

import hashlib
import struct
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

_CHUNK = 2**20
_DIGEST_LENGTH = 16
# From statx(2).
_AT_FDCWD = -100
_STATX_BTIME = 0x800
_STATX_SIZE = 256
_BTIME_OFFSET = 80


def beginning_digests(path: Path, sizes: Iterable[int]) -> dict[int, str]:
    """By size, the digest of so many first bytes. The file is read once."""
    digest = hashlib.sha256()
    found = {}
    reached = 0
    with path.open("rb") as stream:
        for size in sorted(set(sizes)):
            for start in range(reached, size, _CHUNK):
                digest.update(stream.read(min(_CHUNK, size - start)))
            reached = size
            found[size] = digest.hexdigest()[:_DIGEST_LENGTH]
    return found


def creation_time(path: Path) -> int | None:
    """In nanoseconds, where the file system keeps it. Unlike an inode number, the next file does not inherit it."""
    import ctypes

    if not (statx := _statx()):
        seconds = getattr(path.stat(), "st_birthtime", None)
        return round(seconds * 10**9) if seconds else None
    status = ctypes.create_string_buffer(_STATX_SIZE)
    if statx(_AT_FDCWD, bytes(path), 0, _STATX_BTIME, status) or not struct.unpack_from("I", status)[0] & _STATX_BTIME:
        return None
    whole, nanoseconds = struct.unpack_from("qI", status, _BTIME_OFFSET)
    return int(whole * 10**9 + nanoseconds) or None


@cache
def _statx() -> Any:
    """Python's own `stat` gives no creation time on Linux."""
    import ctypes

    return getattr(ctypes.CDLL(None), "statx", None)
