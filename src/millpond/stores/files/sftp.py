"""Files on an SFTP server."""

from __future__ import annotations

from typing import ClassVar

from millpond.stores.files.base import FileStore
from millpond.stores.store import Ability


class SFtpFileRefDataObject(FileStore):
    """Files on an SFTP server, whose bytes are moved as they are by FileTransferAction."""

    abilities: ClassVar[frozenset[Ability]] = frozenset({"read files", "write files"})

    connection_id: str
    """An SFtpFileRefConnection."""
    partition_layout: str | None = None
    """How partition values stand in the names of folders and files, such as `%town%/sales_%year:[0-9]+%_`."""

    @property
    def layout_setting(self) -> str | None:
        return "partition_layout" if self.partition_layout else None
