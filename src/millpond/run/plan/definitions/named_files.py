"""Finds the files of a project that its Python may read, such as a table of rates, by the strings in the code."""

from __future__ import annotations

import re
from collections.abc import Collection
from contextlib import suppress
from hashlib import file_digest
from pathlib import Path

from xxhash import xxh3_128

_PATH = re.compile(r"[^\0\n]{1,255}")
_NOT_READ = (".py", ".log")
"""Python counts by its syntax, and a log is written."""
_MOST_JOINED_FOLDERS = 3


def named_file_digests(root: Path, texts: Collection[str]) -> list[tuple[str, str]]:
    """The path and digest of each file that a text names, alone or after others, as in `project / "a" / "b.csv"`."""
    names = {text.strip("/") for text in texts if _PATH.fullmatch(text)} - {""}
    files: set[Path] = set()
    seen = {root}
    folders = {root}
    for _ in range(_MOST_JOINED_FOLDERS + 1):
        found = {path for folder in folders for name in names if (path := _existing(folder / name, root))}
        files |= {path for path in found if path.is_file() and path.suffix not in _NOT_READ}
        folders = {path for path in found - seen if path.is_dir()}
        seen |= folders
    return sorted((path.relative_to(root).as_posix(), _digest(path)) for path in files)


def _existing(path: Path, root: Path) -> Path | None:
    with suppress(OSError, ValueError):  # Most texts are no paths, and some cannot be one.
        if path.exists() and (resolved := path.resolve()).is_relative_to(root):
            return resolved
    return None


def _digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return file_digest(file, xxh3_128).hexdigest()
    except OSError:  # If the code does read it, the run reports that.
        return ""
