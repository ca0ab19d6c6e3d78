"""Many digests in a folder of the state: a few files of sorted 64-bit integers, which never change."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Digests = NDArray[np.int64]

_SUFFIX = ".v1"
_MOST_JOINED = 4_000_000
"""Files are joined up to about this many digests, which bounds the memory."""


class DigestFiles:
    """Holds each digest as often as it has been given at once."""

    def __init__(self, folders: Sequence[Path], names: Iterable[str]) -> None:
        """Opens those of these files that one of the folders has."""
        self._files: dict[str, Digests] = {}
        for path in (folder / name for name in names for folder in folders):
            with suppress(OSError, ValueError):
                self._files[path.name] = np.memmap(path, np.int64, "r")

    @property
    def names(self) -> list[str]:
        return [*self._files]

    def lacking(self, digests: pa.RecordBatchReader) -> Digests:
        """Those that it has less often, or not at all."""
        return self._surplus(np.concatenate([np.empty(0, np.int64), *_batches(digests)]))

    def add(self, digests: pa.RecordBatchReader, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        files = self._files
        for new in map(self._surplus, _batches(digests)):
            # Each file is at least twice the size of the next, so there are few, and a digest is seldom copied.
            while files and len(files[last := self.names[-1]]) < min(2 * len(new), _MOST_JOINED):
                new = np.sort(np.concatenate([files.pop(last), new]))
            if len(new):
                path = folder / f"{uuid4().hex[:16]}{_SUFFIX}"
                path.write_bytes(new.tobytes())
                files[path.name] = np.memmap(path, np.int64, "r")

    def tidy(self, folder: Path, kept: Collection[str]) -> None:
        """Deletes other files than its own and these, but leaves twice its size of the newest, for a rollback."""
        room = 2 * sum(file.nbytes for file in self._files.values())
        others = [path for path in folder.iterdir() if path.name not in (*kept, *self._files)]
        for path in sorted(others, key=lambda path: -path.stat().st_mtime_ns):
            if (room := room - path.stat().st_size) < 0:
                path.unlink()

    def _surplus(self, digests: Digests) -> Digests:
        digests = np.sort(digests)
        earlier_copies = np.arange(len(digests)) - np.searchsorted(digests, digests)
        for file in self._files.values():
            earlier_copies -= np.searchsorted(file, digests, "right") - np.searchsorted(file, digests)
        surplus: Digests = digests[earlier_copies >= 0]
        return surplus


def _batches(digests: pa.RecordBatchReader) -> Iterator[Digests]:
    pending: list[Digests] = []
    for batch in digests:
        pending.append(batch.column(0).to_numpy())
        if sum(map(len, pending)) >= _MOST_JOINED:
            yield np.concatenate(pending)
            pending = []
    if pending:
        yield np.concatenate(pending)
