"""Files of any kind."""

from __future__ import annotations

from typing import ClassVar

from millpond.stores.files import FileStore
from millpond.stores.store import Ability


class RawFileDataObject(FileStore):
    """Files whose bytes are moved as they are, by FileTransferAction."""

    abilities: ClassVar[frozenset[Ability]] = frozenset({"read files", "write files"})

    file_name: str = "*"
    """A pattern for the names of its files."""

    @property
    def name_pattern(self) -> str:
        return self.file_name
