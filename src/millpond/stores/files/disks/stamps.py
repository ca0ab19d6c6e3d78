"""Stamps, by which a listing shows that a file was written to although its size and time are the same."""

from __future__ import annotations

import os
import time

_UNSURE = "?"
_SECOND_NS = 10**9
_COARSE_CLOCK_NS = 3 * _SECOND_NS
"""FAT counts in steps of two seconds."""
_SERVER_CLOCK_NS = 60 * _SECOND_NS
"""A server's clock may differ from ours by some seconds."""


def local_stamp(status: os.stat_result) -> str:
    """No program can set the time of the last change back. A `chmod` or a copy moves it too, so content decides."""
    changed_ns = status.st_ctime_ns
    if changed_ns % _SECOND_NS == 0 and abs(time.time_ns() - changed_ns) < _COARSE_CLOCK_NS:
        return unsure_stamp()
    return f"{changed_ns:x}.{status.st_ino:x}"


def stamp_by_seconds(modified_ns: int) -> str:
    """For a server that tells only whole seconds, within which a fresh file may be written once more."""
    return unsure_stamp() if abs(time.time_ns() - modified_ns) < _SERVER_CLOCK_NS else ""


def is_unsure(stamp: str) -> bool:
    """Whether the file may change without a sign in its listing. Such a stamp equals no later one."""
    return stamp.startswith(_UNSURE)


def unsure_stamp() -> str:
    return f"{_UNSURE}{time.time_ns():x}"


def as_stored(stamp: str) -> str:
    """All unsure stamps are stored alike, so that a cursor stays the same while its files do."""
    return _UNSURE if is_unsure(stamp) else stamp
