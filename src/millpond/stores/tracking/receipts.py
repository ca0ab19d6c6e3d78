"""Copies of the marks of a sink that cannot hold any, kept with the data that it was sent.

They outlast the state folder. One lies in each input that the project writes to a folder, on any file system. For a
sink with no such input, it lies beside the project's local data.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import suppress

from millpond.stores.files.folders import Folder, LocalFolder, open_folder
from millpond.stores.files.settings import FileSettings
from millpond.stores.lasting import lasting_folder, make_lasting_folder
from millpond.stores.store import Lake, Store
from millpond.stores.tracking.marks import Mark, decode_marks, encode_marks


class Receipts:
    """The copies for one sink."""

    def __init__(self, lake: Lake, sink: Store) -> None:
        self._name = f".millpond-sent-{hashlib.sha256(sink.address(lake).encode()).hexdigest()[:32]}.json"
        self._inputs = list(_written_inputs(lake, sink))
        self._local = LocalFolder(lake, lasting_folder(lake.base, "sent"))

    def read(self) -> Iterator[dict[str, Mark]]:
        """The marks in each copy."""
        for folder in (*self._inputs, self._local):
            with suppress(ValueError):  # One that was cut short leaves the state folder's.
                if text := folder.read_text(self._name):
                    yield decode_marks(text, folder.show(self._name))

    def write(self, marks: Mapping[str, Mark]) -> None:
        folders = [folder for folder in self._inputs if folder.exists()]
        if not folders:
            make_lasting_folder(self._local.path)
        for folder in folders or [self._local]:
            folder.add_note(folder.staging(), self._name, encode_marks(marks))
            folder.sync([self._name, ""])


def _written_inputs(lake: Lake, sink: Store) -> Iterator[Folder]:
    pipeline = lake.pipeline
    ids = {id_ for writer in pipeline.writers.get(sink.id, ()) for id_ in pipeline.actions[writer].inputs}
    for store in map(lake.store, sorted(ids.intersection(pipeline.writers))):
        if isinstance(store, FileSettings):
            if not store.is_drained and not (folder := store.folder(lake)).only:
                yield folder
        elif store.type == "DeltaLakeTableDataObject" and (location := store.location(lake)):
            yield open_folder(lake, location)
