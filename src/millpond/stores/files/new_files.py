"""Which files of a data object have not been read yet. A file is known by what it is, not by how recent it is."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from millpond.diagnostics import RunError
from millpond.engines import Frame
from millpond.engines.scratch import copy_beginning
from millpond.stores.evolution import conform
from millpond.stores.files.reader import FolderReader
from millpond.stores.rows.difference import minus
from millpond.stores.selection import PartitionValues, Selection, StoredFile
from millpond.stores.store import FileIncrement

_CHUNK = 2**20
_DIGEST_LENGTH = 16


@dataclass
class NewFiles(FileIncrement):
    """The cursor holds the size, time and digest of each file that was read and is still there."""

    source: FolderReader
    partitions: Sequence[PartitionValues]
    known: Mapping[str, Any]
    """The cursor that was given."""
    present: Sequence[StoredFile]
    new: Sequence[StoredFile]
    cursor: Mapping[str, Any]

    def added_rows(self) -> Frame | None:
        if not (grown := self._grown()):
            return None
        rows = self.source.read(Selection(self.partitions, files=self.new))
        if not rows or not (old := self._as_they_were(grown)):
            return None
        engine = self.source.lake.engine
        return engine.materialize(minus(engine, rows, conform(engine, old, rows.schema)))

    def unchanged(self, files: Sequence[StoredFile]) -> list[StoredFile]:
        now = self.source if self.source.staged_paths else self.source.reopened()
        listed = {file[:3] for file in now.files}
        return [file for file in files if file[:3] in listed]

    def confirm(self) -> None:
        same = {file.name for file in self.unchanged(self.new)}
        if name := next((file.name for file in self.new if file.name not in same), None):
            hint = "run again once it is complete; deliver under a name that starts with . or _, and then rename"
            raise RunError(f"{self.source.folder.show(name)} changed while it was read", hint=hint)

    def _grown(self) -> list[StoredFile]:
        known = self.known
        larger = [file for file in self.new if file.name in known and file.size > known[file.name][0]]
        digests = _digests(self.source, [(file, known[file.name][0]) for file in larger])
        return [file for file in larger if file.name in digests and digests[file.name] == known[file.name][2]]

    def _as_they_were(self, files: Sequence[StoredFile]) -> Frame | None:
        earlier = copy(self.source)
        folder = self.source.lake.scratch.folder()
        beginnings = [(Path(str(_path(self.source, file))), self.known[file.name][0]) for file in files]
        paths = earlier.lake.engine.each(lambda one: copy_beginning(*one, folder), beginnings)
        earlier.staged_paths = {**earlier.staged_paths, **{f.name: path for f, path in zip(files, paths, strict=True)}}
        return earlier.read(Selection(files=files))


def find_new_files(source: FolderReader, known: Mapping[str, Any], selection: Selection, *, as_rows: bool) -> NewFiles:
    """Compares the selected files with those in a cursor. A file whose time alone has changed is not new."""
    files = source.select(selection)
    # An empty file has no rows, and may be one whose delivery has only just begun.
    present = [file for file in files if file.size] if as_rows else source.transferable(files)
    changed = [file for file in present if known.get(file.name, ())[:2] != [file.size, file.modified_ns]]
    digests = _digests(source, [(file, file.size) for file in changed])
    only_touched = {name for name, digest in digests.items() if name in known and digest == known[name][2]}
    new = [file for file in changed if file.name not in only_touched]
    there = {file.name for file in source.files}
    cursor = {name: entry for name, entry in known.items() if name in there}
    cursor |= {file.name: [file.size, file.modified_ns, digests.get(file.name)] for file in changed}
    return NewFiles(source, selection.partitions, known, present, new, cursor)


def _path(source: FolderReader, file: StoredFile) -> Path | None:
    folder = source.folder
    staged = source.staged_paths.get(file.name)
    return Path(staged or folder.local([file.name])[0]) if staged or isinstance(folder.location, Path) else None


def _digests(source: FolderReader, beginnings: Sequence[tuple[StoredFile, int]]) -> dict[str, str]:
    """By name, of so many first bytes. A remote file is not fetched for this."""
    local = {file.name: (path, size) for file, size in beginnings if (path := _path(source, file))}
    digests = source.lake.engine.each(lambda one: _digest(*one), list(local.values()))
    return dict(zip(local, digests, strict=True))


def _digest(path: Path, size: int) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        for start in range(0, size, _CHUNK):
            digest.update(stream.read(min(_CHUNK, size - start)))
    return digest.hexdigest()[:_DIGEST_LENGTH]
