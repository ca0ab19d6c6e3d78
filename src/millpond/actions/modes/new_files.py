"""Which files of a data object have not been read yet. A file is known by what it is, not by how recent it is."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any

from millpond.actions.step import Portion
from millpond.diagnostics import RunError
from millpond.engines import Frame
from millpond.engines.scratch import copy_beginning
from millpond.stores.evolution import conform
from millpond.stores.files.base import FileContents
from millpond.stores.rows.difference import minus
from millpond.stores.selection import Selection, StoredFile

_CHUNK = 2**20
_DIGEST_LENGTH = 16


class NewFiles:
    """The cursor holds the size, time and digest of each file that was read and is still there."""

    def __init__(
        self, source: FileContents, cursor: Mapping[str, Any] | None, selection: Selection, *, as_rows: bool
    ) -> None:
        self._source, self._selection, self._known = source, selection, cursor or {}
        files = source.select(selection)
        # An empty file has no rows, and may be one whose delivery has only just begun.
        self.present = [file for file in files if file.size] if as_rows else source.transferable(files)
        changed = [file for file in self.present if self._known.get(file.name, ())[:2] != [file.size, file.modified_ns]]
        digests = self._digests([(file, file.size) for file in changed])
        self._changed = {file.name: [file.size, file.modified_ns, digests.get(file.name)] for file in changed}
        self.new = [file for file in self.present if file.name in self._changed and not self._is_only_touched(file)]

    @property
    def cursor(self) -> dict[str, Any]:
        there = {file.name for file in self._source.files}
        return {name: entry for name, entry in self._known.items() if name in there} | self._changed

    def portion(self, *, only_added_rows: bool) -> Portion:
        """With `only_added_rows`, a file that has grown at its end gives just the rows that it has gained."""
        selection = Selection(self._selection.partitions, files=self.new)
        grown = self._grown() if only_added_rows else []
        if not grown or not (rows := self._source.read(selection)) or not (old := self._as_they_were(grown)):
            return Portion(selection)
        engine = self._source.lake.engine
        return Portion(selection, engine.settle(minus(engine, rows, conform(engine, old, rows.schema))))

    def unchanged(self, files: Sequence[StoredFile]) -> tuple[FileContents, list[StoredFile]]:
        """The data object as it is now, and those of the files that are still as they were listed."""
        now = self._source if self._source.staged_paths else self._source.reopened()
        listed = {file[:3] for file in now.files}
        return now, [file for file in files if file[:3] in listed]

    def confirm(self) -> None:
        same = {file.name for file in self.unchanged(self.new)[1]}
        if name := next((file.name for file in self.new if file.name not in same), None):
            hint = "run again once it is complete; deliver under a name that starts with . or _, and then rename"
            raise RunError(f"{self._source.folder.show(name)} changed while it was read", hint=hint)

    def _is_only_touched(self, file: StoredFile) -> bool:
        digest = self._changed[file.name][2]
        return digest is not None and file.name in self._known and digest == self._known[file.name][2]

    def _grown(self) -> list[StoredFile]:
        known = self._known
        larger = [file for file in self.new if file.name in known and file.size > known[file.name][0]]
        digests = self._digests([(file, known[file.name][0]) for file in larger])
        return [file for file in larger if file.name in digests and digests[file.name] == known[file.name][2]]

    def _path(self, file: StoredFile) -> Path | None:
        folder = self._source.folder
        staged = self._source.staged_paths.get(file.name)
        return Path(staged or folder.local([file.name])[0]) if staged or isinstance(folder.location, Path) else None

    def _digests(self, beginnings: Sequence[tuple[StoredFile, int]]) -> dict[str, str]:
        """By name, of so many first bytes. A remote file is not fetched for this."""
        local = {file.name: (path, size) for file, size in beginnings if (path := self._path(file))}
        digests = self._source.lake.engine.each(lambda one: _digest(*one), list(local.values()))
        return dict(zip(local, digests, strict=True))

    def _as_they_were(self, files: Sequence[StoredFile]) -> Frame | None:
        earlier, folder = copy(self._source), self._source.lake.scratch.folder()
        beginnings = [(Path(str(self._path(file))), self._known[file.name][0]) for file in files]
        paths = earlier.lake.engine.each(lambda one: copy_beginning(*one, folder), beginnings)
        earlier.staged_paths = {**earlier.staged_paths, **{f.name: path for f, path in zip(files, paths, strict=True)}}
        return earlier.read(Selection(files=files))


def _digest(path: Path, size: int) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        for start in range(0, size, _CHUNK):
            digest.update(stream.read(min(_CHUNK, size - start)))
    return digest.hexdigest()[:_DIGEST_LENGTH]
