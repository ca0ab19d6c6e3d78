"""Finds the folders inside a source whose files no read takes."""

from __future__ import annotations

import os
from collections.abc import Collection
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

_MOST_FOLDERS = 200
"""A check has to stay quick, and the first folders show how a source is laid out."""


def unread_file(folder: Path, pattern: str, elsewhere: Collection[Path], archives: Collection[str]) -> Path | None:
    """A file that fits the pattern and lies below a folder that is no partition, no archive and not `elsewhere`."""
    for place, folders, files in islice(os.walk(folder), _MOST_FOLDERS):
        here = Path(place)
        folders[:] = sorted(
            name for name in folders if name[0] not in "._" and name not in archives and here / name not in elsewhere
        )
        if all("=" in part for part in here.relative_to(folder).parts):
            continue
        fitting = (name for name in files if name[0] not in "._" and fnmatchcase(name.lower(), pattern.lower()))
        if name := min(fitting, default=None):
            return here / name
    return None
