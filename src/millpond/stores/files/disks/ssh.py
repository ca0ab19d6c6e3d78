"""An SFTP server."""

from __future__ import annotations

import posixpath
import stat
import weakref
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from millpond.stores.files.disks.disk import DirectoryEntry, Disk
from millpond.stores.files.disks.stamps import stamp_by_seconds, unsure_stamp

if TYPE_CHECKING:
    from paramiko import SFTPAttributes, SSHClient

TIMEOUT_SECONDS = 60


class SftpDisk(Disk):
    """Reads and writes the files of an SFTP server."""

    def __init__(self, client: SSHClient, *, trusts_times: bool) -> None:
        """The protocol tells only a file's size and time, and an upload can keep both."""
        self._trusts_times = trusts_times
        weakref.finalize(self, client.close)
        self._sftp = client.open_sftp()
        self._channel = self._sftp.sock
        self._channel.settimeout(TIMEOUT_SECONDS)
        self.home = self._sftp.normalize(".").rstrip("/")

    @property
    def is_open(self) -> bool:
        return not self._channel.closed

    def entry(self, path: str) -> DirectoryEntry | None:
        with suppress(FileNotFoundError):
            return self._entry(posixpath.basename(path), self._sftp.stat(path or "/"))
        return None

    def entries(self, folder: str) -> list[DirectoryEntry]:
        try:
            listed = self._sftp.listdir_attr(folder)
        except FileNotFoundError:
            return []
        found = (
            self.entry(f"{folder}/{item.filename}")
            if stat.S_ISLNK(item.st_mode or 0)
            else self._entry(item.filename, item)
            for item in listed
            if "/" not in item.filename
        )
        return [entry for entry in found if entry]

    def read(self, path: str) -> bytes:
        with self._sftp.open(path, "rb") as file:
            return file.read()

    def write(self, path: str, content: bytes) -> None:
        with self._sftp.open(path, "wb") as file:
            file.write(content)

    def get(self, path: str, local: Path) -> None:
        self._sftp.get(path, local, max_concurrent_prefetch_requests=64)

    def put(self, local: Path, path: str) -> None:
        self._sftp.put(local, path)

    def make_folder(self, path: str) -> None:
        if not self.entry(path):
            self.make_folder(posixpath.dirname(path))
            try:
                self._sftp.mkdir(path)
            except OSError:
                if not self.entry(path):
                    raise

    def rename(self, path: str, to: str) -> None:
        try:
            self._sftp.rename(path, to)
        except OSError as error:  # Version 3 of the protocol has no code for a target that exists.
            if not self.entry(path):
                raise FileNotFoundError(path) from error
            if self.entry(to):
                raise FileExistsError(to) from error
            raise

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self._sftp.remove(path)

    def _entry(self, name: str, found: SFTPAttributes) -> DirectoryEntry:
        modified_ns = (found.st_mtime or 0) * 10**9
        stamp = stamp_by_seconds(modified_ns) if self._trusts_times else unsure_stamp()
        return DirectoryEntry(name, found.st_size or 0, modified_ns, stat.S_ISDIR(found.st_mode or 0), stamp)
