"""What a run knows of a table that it has just written, which spares the next action from replaying its log."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

from millpond.sql.types import Schema
from millpond.stores.files.folders import Folder
from millpond.stores.lake import Lake
from millpond.stores.tables.delta.log import commit_text
from millpond.stores.tables.delta.marks import StoredMarks
from millpond.stores.tables.delta.statistics import DataFile


class Published(NamedTuple):
    """A version of a table that was committed with marks."""

    version: int
    marks: StoredMarks
    """Their number is random, so it tells the commit from that of a table which was deleted and made again."""
    schema: Schema
    partition_columns: Sequence[str]
    files: list[DataFile]

    def is_newest(self, folder: Folder) -> bool:
        if commit_text(folder, self.version + 1) is not None:
            return False
        return str(self.marks.number) in (commit_text(folder, self.version) or "")


_last_writes: WeakKeyDictionary[Lake, dict[Path | str, Published]] = WeakKeyDictionary()


def remember(folder: Folder, published: Published) -> None:
    """Keeps the last write to a table for as long as its lake is in use."""
    _last_writes.setdefault(folder.lake, {})[folder.location] = published


def recall(folder: Folder) -> Published | None:
    """The last write to a table through this lake, unless somebody has written it since."""
    published = _last_writes.get(folder.lake, {}).get(folder.location)
    return published if published and published.is_newest(folder) else None
