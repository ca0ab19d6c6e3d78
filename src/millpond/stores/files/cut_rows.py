"""Tells when a text file may end in the middle of a row, and when another file may be the rest of it."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path

from millpond.diagnostics import RunError
from millpond.stores.files.formats.packing import packed_with

LONGEST_PAUSE_NS = 24 * 3600 * 10**9
"""For this long, a file that comes under the name of an unfinished one may be its rest."""
_SHORT_PAUSE_NS = 10 * 60 * 10**9
"""Where the rest of a line looks like any line, only a file that follows this soon is taken for it."""
_LONGEST_FIRST_LINE = 2**16
_DELIMITERS = b",;\t|"


class CutRowError(RunError):
    """An output holds a row that was loaded while its file was still being written."""


def first_line_if_unfinished(path: Path) -> str | None:
    """For a text file whose last line has no line end, what `may_continue` needs to know of it."""
    return None if packed_with(path) or not ends_in_mid_line(path) else first_line(path)


def ends_in_mid_line(path: Path) -> bool:
    with path.open("rb") as stream:
        stream.seek(max(stream.seek(0, os.SEEK_END) - 2, 0))
        # In UTF-16, a zero follows the line end.
        return stream.read().removesuffix(b"\0")[-1:] not in (b"", b"\r", b"\n")


def first_line(path: Path) -> str:
    """The number of delimiters in the first line, and its digest."""
    with path.open("rb") as stream:
        line = stream.readline(_LONGEST_FIRST_LINE).rstrip(b"\r\n")
    return f"{sum(map(line.count, _DELIMITERS))}-{hashlib.sha256(line).hexdigest()[:8]}"


def may_continue(earlier: str, later: str, pause_ns: int, *, has_fields: bool) -> bool:
    """Whether a file begins with the rest of a row, and not as the earlier one did. Both are from `first_line`."""
    earlier_count, later_count = (int(line.partition("-")[0]) for line in (earlier, later))
    if has_fields and earlier_count:
        return later_count < earlier_count and pause_ns < LONGEST_PAUSE_NS
    return later != earlier and pause_ns < _SHORT_PAUSE_NS
