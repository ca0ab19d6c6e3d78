"""Tells the files that are still arriving from those that are complete."""

from __future__ import annotations

import fcntl
import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

TEMPORARY_ENDINGS = (
    ".filepart",  # WinSCP
    "._copying_",  # Hadoop
    ".gstmp",  # gsutil
    ".crdownload",
    ".crswap",
    ".opdownload",
    ".download",
    ".downloading",
    ".upload",
    ".uploading",
    ".writing",
    ".incomplete",
    ".inprogress",
    ".in-progress",
    ".part",
    ".partial",
    ".tmp",
    ".temp",
    ".swp",
    "~",
)
"""What programs put after a file's name until it is complete, or after the name of a backup, in lower case."""


def has_temporary_name(name: str) -> bool:
    return name.lower().endswith(TEMPORARY_ENDINGS)


def open_for_writing(paths: Sequence[str]) -> list[bool | None]:
    """For each local file, whether a program has it open for writing. None where the system does not tell."""
    answers = list(map(_ask_kernel, paths))
    if None not in answers:
        return answers
    written = set(_written_by_visible_processes())
    return [
        True if answer is None and os.path.realpath(path) in written else answer
        for path, answer in zip(paths, answers, strict=True)
    ]


def _ask_kernel(path: str) -> bool | None:
    """Linux refuses a read lease on a file that is open for writing. Only the owner, or root, may ask for one."""
    if not hasattr(fcntl, "F_SETLEASE"):
        return None
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return False  # Reading it will say what is wrong.
    try:
        # A writer that comes during the lease sends a signal, and the usual one would end this process.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return None if _is_on_network(descriptor) else True
    except OSError:
        return None
    finally:
        os.close(descriptor)
    return False


def _is_on_network(descriptor: int) -> bool:
    """The clients of NFS and SMB also refuse a lease when the server has not delegated the file to them."""
    device = os.fstat(descriptor).st_dev
    number = f"{os.major(device)}:{os.minor(device)}".encode()
    with suppress(OSError):
        for mount in Path("/proc/self/mountinfo").read_bytes().splitlines():
            if mount.split()[2] == number:
                return mount.partition(b" - ")[2].startswith((b"nfs", b"cifs", b"smb"))
    return False


def _written_by_visible_processes() -> Iterator[str]:
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            for link in (process / "fd").iterdir():
                with suppress(OSError):
                    if link.lstat().st_mode & 0o200:  # The link's mode tells how the file was opened.
                        yield str(link.readlink())
