"""Finds the folders inside a source whose files no read takes."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from millpond.stores.files.folders import Folder
from millpond.stores.selection import StoredFile
from millpond.stores.store import Lake, Store

_SET_ASIDE = re.compile(
    r"archiv(e[ds]?)?|backups?|bak|done|errors?|failed|imported|loaded|old|processed|quarantine|rejected|te?mp|trash",
    re.IGNORECASE,
)
"""The usual names of folders into which people and their scripts put files that are not to be loaded."""


def unread_file(folder: Folder, id_: str, pattern: str) -> str | None:
    """A file that fits the pattern, in a folder that the last listing has passed over for no evident reason."""
    if not folder.passed_over:
        return None
    archives = _archives(folder.lake, id_)
    elsewhere = set(_inner_locations(folder))

    def is_meant(path: str) -> bool:
        name = posixpath.basename(path)
        is_aside = name[0] in "._" or _SET_ASIDE.fullmatch(name) or path in elsewhere
        return not is_aside and not _is_within(f"{path}/", archives)

    for inner in filter(is_meant, folder.passed_over):
        for name in folder.names_below(inner, is_meant):
            if name not in elsewhere and fnmatchcase(posixpath.basename(name).lower(), pattern.lower()):
                return name
    return None


def without_archived(files: list[StoredFile], lake: Lake, id_: str) -> list[StoredFile]:
    """Leaves out the files that an action has moved to its `archivePath`, or it would load them on every run."""
    archives = _archives(lake, id_)
    return [file for file in files if not _is_within(file.name, archives)] if archives else files


def _archives(lake: Lake, id_: str) -> list[str]:
    actions = (lake.pipeline.actions[one] for one in lake.pipeline.readers.get(id_, ()))
    paths = (getattr(getattr(action, "execution_mode", None), "archive_path", None) for action in actions)
    location = f"{lake.store(id_).location(lake)}/" if id_ in lake.pipeline.readers else ""
    return [posixpath.normpath(path).removeprefix(location) for path in paths if path]


def _is_within(path: str, archives: Sequence[str]) -> bool:
    """An archive lies in the source's folder, or in that of each file."""
    return any(f"/{archive}/" in f"/{path}" for archive in archives)


def _inner_locations(folder: Folder) -> Iterator[str]:
    """Those of the project's data objects that lie inside the folder, relative to it."""
    lake = folder.lake
    own = f"{str(folder.location).rstrip('/')}/"
    for store in lake.pipeline.data_objects.values():
        if isinstance(store, Store) and (location := str(store.location(lake))).startswith(own):
            yield location.removeprefix(own).rstrip("/")
