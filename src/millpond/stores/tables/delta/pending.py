"""Keeps track of files that are in a table's folder before their commit, so that a crash leaves none for good.

A writer first leaves a note of its files and of the one version that it can commit. Once the log has that version, the
note is settled with no lock and no clock: either the version names the files, or nothing ever will.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from uuid import uuid4

from millpond.diagnostics import WriteConflictError
from millpond.stores.files.disks.local import everything
from millpond.stores.files.folders import Folder, open_folder
from millpond.stores.selection import StoredFile
from millpond.stores.tables.delta.log import Log, commit_text

FOLDER = "_millpond/pending"
VERSION = 1


class Note(NamedTuple):
    """A writer's list of its files, and the version that is to commit them."""

    name: str
    commit: int
    files: list[str]


def listing(folder: Folder, inner: str) -> list[StoredFile]:
    """The files of a folder that the table's own listing passes over."""
    location = folder.location
    return open_folder(folder.lake, location / inner if isinstance(location, Path) else f"{location}/{inner}").files()


def notes(folder: Folder) -> Iterator[Note]:
    for name in (f"{FOLDER}/{file.name}" for file in listing(folder, FOLDER)):
        try:
            stored = json.loads(folder.read_text(name) or "")
        except (ValueError, FileNotFoundError):  # It was settled just now, or lost with the machine's power.
            continue
        if stored["version"] == VERSION:
            yield Note(name, stored["commit"], stored["files"])


@contextmanager
def delivering(log: Log, staging: Path, commit: int, own: Mapping[str, str] = {}) -> Iterator[None]:
    """Moves staged files, and our `own` JSON files, in for a block that commits them as that version."""
    folder = log.folder
    name = f"{FOLDER}/{uuid4().hex}.json"
    note = {"version": VERSION, "commit": commit, "files": [*everything(staging), *own]}
    for path, content in {name: json.dumps(note), **own}.items():
        folder.add_note(staging, path, content)
    folder.add(staging)
    try:
        yield
    except WriteConflictError:
        sweep(folder, Log(log.id, folder).version)
        raise
    folder.remove([name])


def sweep(folder: Folder, version: int) -> None:
    """Deletes the files of writers that another has overtaken, given a version that the table has reached."""
    for note in list(notes(folder)):
        if note.commit <= version:
            entry = commit_text(folder, note.commit)
            # A log escapes folders, but has the random part of each name as it is.
            if entry and not any(PurePosixPath(name).name.partition(".")[0] in entry for name in note.files):
                folder.remove(note.files)
            folder.remove([note.name])
