"""Files as a format gets them to read, and the rows that it gives for them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from millpond.engines import Frame
from millpond.stores.selection import StoredFile


class SourceFile(NamedTuple):
    """A file that a format is to read, at a path that the engine can reach."""

    path: str
    shown: str
    """Its name in messages."""
    stored: StoredFile
    is_written: bool = False
    """Millpond or Spark wrote it, so that it has none of the habits of people."""


class Batch(NamedTuple):
    """Files that are read alike, and their rows with `FILE_NUMBER` counting within the batch."""

    files: Sequence[SourceFile]
    rows: Frame
