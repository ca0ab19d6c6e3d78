"""Keeps track of files that are in a table's folder before their commit, so that a crash leaves none for good.

A writer first leaves a note of its files and of the one version that it can commit. Once the log has that version, the
note is settled with no lock and no clock: either the version names the files, or nothing ever will.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from uuid import uuid4

from millpond.diagnostics import WriteConflictError
from millpond.stores.files.disks.local import everything
from millpond.stores.files.folders import Folder, open_folder
from millpond.stores.selection import StoredFile
from millpond.stores.tables.delta.format.commits import commit_actions, commit_text
from millpond.stores.tables.delta.format.entries import NextCommit
from millpond.stores.tables.delta.format.log import Log, names_of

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
    for name in (f"{FOLDER}/{file.name}" for file in folder.entries(FOLDER)):
        try:
            stored = json.loads(folder.read_text(name) or "")
        except (ValueError, FileNotFoundError):  # It was settled just now, or lost with the machine's power.
            continue
        if stored["version"] == VERSION:
            yield Note(name, stored["commit"], stored["files"])


def deliver(log: Log, staging: Path, commit: NextCommit, own: Mapping[str, str] = {}) -> None:
    """Moves staged files, and our `own` JSON files, into the table's folder, and commits them as its next version."""
    folder = log.folder
    name = f"{FOLDER}/{uuid4().hex}.json"
    files = [*everything(staging), *own]
    note = {"version": VERSION, "commit": log.version + 1, "files": files}
    for path, content in {name: json.dumps(note), **own}.items():
        folder.add_note(staging, path, content)
    folder.add(staging)
    # All in one batch, and before the commit: after a power loss it must not name a file that is empty or gone.
    folder.sync([*files, *{str(parent) for file in files for parent in PurePosixPath(file).parents}])
    try:
        log.commit(commit)
    except WriteConflictError:
        sweep(folder, Log(log.id, folder).version)
        raise
    folder.remove([name])


def sweep(folder: Folder, version: int) -> None:
    """Deletes the files of writers that another has overtaken, given a version that the table has reached."""
    for note in list(notes(folder)):
        if note.commit <= version:
            if _was_overtaken(folder, note):
                folder.remove(note.files)
            folder.remove([note.name])


def _was_overtaken(folder: Folder, note: Note) -> bool:
    if not (entry := commit_text(folder, note.commit)):
        return False
    named = names_of(action for _, action in commit_actions(folder, note.commit, "add"))
    # A file of marks is named only by its number.
    return not any(name in named or PurePosixPath(name).stem in entry for name in note.files)
