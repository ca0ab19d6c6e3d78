"""Copies of the marks of a sink that cannot hold any, kept with the data that it was sent.

They outlast the state folder. One lies in each input that the project writes to a folder, on any file system. For a
sink with no such input, it lies beside the project's local data, and in its first remote Delta tables, which outlast
the machine too.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice

from millpond.diagnostics import RunError
from millpond.stores.files.folders import Folder, LocalFolder, open_folder
from millpond.stores.files.settings import FileSettings
from millpond.stores.lasting import lasting_folder, make_lasting_folder
from millpond.stores.store import Lake, Store
from millpond.stores.tracking.marks import Mark, decode_marks, encode_marks

_DELTA = "DeltaLakeTableDataObject"
_REMOTE_COPIES = 2
"""So that one is left when a table is dropped."""


class Receipts:
    """The copies for one sink."""

    def __init__(self, lake: Lake, sink: Store) -> None:
        self._lake = lake
        self._name = f".millpond-sent-{hashlib.sha256(sink.address(lake).encode()).hexdigest()[:32]}.json"
        self._inputs = list(_written_inputs(lake, sink))
        self._local = LocalFolder(lake, lasting_folder(lake.base, "sent"))

    def read(self, *, is_known: bool = False) -> list[dict[str, Mark]]:
        """The marks in each copy. `is_known` says that the state folder has some."""
        copies = list(filter(None, map(self._copy_in, (*self._inputs, self._local))))
        try:
            return [*copies, *islice(filter(None, map(self._copy_in, self._remote_tables())), 1)]
        except RunError:
            if not (copies or is_known):  # Otherwise everything might be sent again.
                raise
            return copies

    def write(self, marks: Mapping[str, Mark]) -> None:
        folders = [folder for folder in self._inputs if folder.exists()]
        if not folders:
            make_lasting_folder(self._local.path)
            folders = [self._local, *islice(self._remote_tables(), _REMOTE_COPIES)]
        for folder in folders:
            folder.add_note(folder.staging(), self._name, encode_marks(marks))
            folder.sync([self._name, ""])

    def _copy_in(self, folder: Folder) -> dict[str, Mark] | None:
        with suppress(ValueError):  # One that was cut short leaves the state folder's.
            if text := folder.read_text(self._name):
                return decode_marks(text, folder.show(self._name))
        return None

    def _remote_tables(self) -> Iterator[Folder]:
        """In a lasting order, so that the first one with a copy has the newest."""
        lake = self._lake
        written = (lake.pipeline.data_objects[id_] for id_ in (() if self._inputs else lake.pipeline.writers))
        locations = {store.location(lake) for store in written if isinstance(store, Store) and store.type == _DELTA}
        return (open_folder(lake, url) for url in sorted(one for one in locations if isinstance(one, str)))


def _written_inputs(lake: Lake, sink: Store) -> Iterator[Folder]:
    pipeline = lake.pipeline
    ids = {id_ for writer in pipeline.writers.get(sink.id, ()) for id_ in pipeline.actions[writer].inputs}
    for store in map(lake.store, sorted(ids.intersection(pipeline.writers))):
        if isinstance(store, FileSettings):
            if not store.is_drained and not (folder := store.folder(lake)).only:
                yield folder
        elif store.type == _DELTA and (location := store.location(lake)):
            yield open_folder(lake, location)
