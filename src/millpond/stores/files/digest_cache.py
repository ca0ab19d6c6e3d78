"""A cache of the digests of a folder's files, so that one is read again only when its listing differs."""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from uuid import uuid4

from xxhash import xxh3_128_hexdigest

from millpond.stores.selection import StoredFile

_FORMAT = 1


class DigestCache:
    """It lies in the state folder. Losing it costs time, as the files are read once more."""

    def __init__(self, state: Path | None, location: str) -> None:
        self._file = state and state / "digests" / f"{xxh3_128_hexdigest(os.fsencode(location))}.json"

    @cached_property
    def _entries(self) -> dict[str, list[str]]:
        """By name, how the file was listed, and its digest then."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            if self._file and (stored := json.loads(self._file.read_bytes()))["version"] == _FORMAT:
                return {name: [listed, digest] for name, (listed, digest) in dict(stored["files"]).items()}
        return {}

    def get(self, file: StoredFile) -> str | None:
        """The digest of the file as it is now, if that is known."""
        entry = self._entries.get(file.name)
        return entry[1] if entry and entry[0] == _listed(file) else None

    def add(self, files: Collection[StoredFile], digests: Mapping[str, str | None], present: Collection[str]) -> None:
        """Stores the digests of these files, and forgets the names that are not `present`. A failure fails no run."""
        new = {file.name: [_listed(file), digest] for file in files if (digest := digests[file.name])}
        if not self._file or not new:
            return
        self._entries.update(new)
        kept = {name: entry for name, entry in self._entries.items() if name in present}
        draft = self._file.with_name(f".{uuid4().hex}")
        with suppress(OSError):
            draft.parent.mkdir(exist_ok=True)
            try:
                draft.write_text(json.dumps({"version": _FORMAT, "files": kept}), "ascii")
                draft.replace(self._file)
            finally:
                draft.unlink(missing_ok=True)


def _listed(file: StoredFile) -> str:
    return f"{file.size} {file.modified_ns} {file.stamp}"
