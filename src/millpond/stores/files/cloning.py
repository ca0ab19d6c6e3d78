"""Copies the files of a data object, as hard links where they are never changed in place."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from millpond.stores.files.folders import Folder
from millpond.stores.files.manifest import Manifest
from millpond.stores.files.reader import FolderReader, has_part_name


def clone_files(stored: FolderReader, path: Path) -> None:
    """`path` is the new folder, or the new place of a single file."""
    source = stored.folder
    target = path.parent if source.only else path
    target.mkdir(parents=True, exist_ok=True)
    is_local = isinstance(source.location, Path)
    linked = [file.name for file in stored.files if has_part_name(file) and is_local]
    link_files(source, linked, target)
    # A file with a name of the user's choice may be overwritten in place.
    copied = [file for file in stored.files if not (has_part_name(file) and is_local)]
    for file, original in zip(copied, source.local([file.name for file in copied]), strict=True):
        copy = target / file.name
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(original, copy)
        os.utime(copy, ns=(file.modified_ns, file.modified_ns))
    if stored.manifest != Manifest():
        (target / Manifest.name_in(source)).write_text(stored.manifest.text(), "utf-8")


def link_files(source: Folder, names: Sequence[str], target: Path) -> None:
    """Gives these files the same names in another folder."""
    for name, path in zip(names, source.local(names), strict=True):
        link = target / name
        link.parent.mkdir(parents=True, exist_ok=True)
        try:
            link.hardlink_to(path)
        except OSError:  # It is on another disk, or belongs to another user.
            shutil.copy2(path, link)
