"""Object stores and HDFS, through fsspec."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from http import HTTPStatus
from pathlib import Path
from time import sleep
from typing import Any, ClassVar

from millpond.stores.files.disks.disk import DirectoryEntry, Disk

_COPY_POLL_SECONDS = 0.2


class _Fsspec(Disk):
    """Uses only fsspec's calls for one file, as the others take `[` and `*` in a name for a pattern."""

    is_portable: ClassVar[bool] = True

    def __init__(self, system: Any) -> None:
        self.system = system

    def entry(self, path: str) -> DirectoryEntry | None:
        with suppress(FileNotFoundError):
            return _entry(self.system.info(path))
        return None

    def entries(self, folder: str) -> list[DirectoryEntry]:
        with suppress(FileNotFoundError):
            listed = self.system.ls(folder, detail=True)
            return [_entry(info) for info in listed if info["name"].strip("/") != folder.strip("/")]
        return []

    def read(self, path: str) -> bytes:
        return bytes(self.system.cat_file(path))

    def write(self, path: str, content: bytes) -> None:
        self.system.pipe_file(path, content)

    def get(self, path: str, local: Path) -> None:
        self.system.get_file(path, str(local))

    def put(self, local: Path, path: str) -> None:
        self.system.put_file(str(local), path)

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self.system.rm_file(path)


class Bucket(_Fsspec):
    """It has no folders, and renames by copying on the server."""

    parallel_requests: ClassVar[int] = 8
    is_object_store: ClassVar[bool] = True

    def make_folder(self, path: str) -> None:
        pass

    def rename(self, path: str, to: str) -> None:
        self.system.cp_file(path, to)
        self.delete(path)

    def create(self, path: str, content: bytes) -> None:
        self.system.pipe_file(path, content, mode="create")

    def being_written(self, paths: Sequence[str]) -> Sequence[bool | None]:
        return [False] * len(paths)  # An object appears only once it is complete.


class AzureContainer(Bucket):
    """A container of Azure's blob storage."""

    def rename(self, path: str, to: str) -> None:
        """Azure may answer a request to copy before the copy is done, and then still needs the source."""
        from fsspec.asyn import sync

        self.system.cp_file(path, to)
        container, name, _ = self.system.split_path(to)
        blob = self.system.service_client.get_blob_client(container, name)
        while (copy := sync(self.system.loop, blob.get_blob_properties).copy).status == "pending":
            sleep(_COPY_POLL_SECONDS)
        if copy.status != "success":
            raise OSError(f"Azure did not copy {path} to {to}: {copy.status_description}")
        self.delete(path)

    def create(self, path: str, content: bytes) -> None:
        self.system.pipe_file(path, content, overwrite=False)


class WebHdfsDisk(_Fsspec):
    """It reads files by itself, as fsspec takes a datanode's error page for the file's content."""

    def read(self, path: str) -> bytes:
        with self._opened(path) as reply:
            return bytes(reply.content)

    def get(self, path: str, local: Path) -> None:
        with self._opened(path) as reply, local.open("wb") as copy:
            copy.writelines(reply.iter_content(2**20))

    def _opened(self, path: str) -> Any:
        reply = self.system._call("OPEN", path=path, redirect=False)
        if location := reply.headers.get("Location"):
            reply = self.system.session.get(location, stream=True)
        if reply.status_code != HTTPStatus.OK:
            reply.close()
            kind = FileNotFoundError if reply.status_code == HTTPStatus.NOT_FOUND else OSError
            raise kind(f"the datanode answered {reply.status_code} {reply.reason}")  # Its URL may hold a token.
        return reply

    def make_folder(self, path: str) -> None:
        self.system.mkdir(path)

    def rename(self, path: str, to: str) -> None:
        if not self.entry(path):
            raise FileNotFoundError(path)
        self.system.mv(path, to)
        if self.entry(path):  # HDFS refuses with a `false`, which fsspec does not pass on.
            raise FileExistsError(to) if self.entry(to) else OSError(f"HDFS did not move {path} to {to}")


def _entry(info: dict[str, Any]) -> DirectoryEntry:
    time = next(filter(None, map(info.get, ("LastModified", "last_modified", "mtime", "modificationTime"))), 0)
    milliseconds = round(time.timestamp() * 1000) if isinstance(time, datetime) else int(time)
    name = posixpath.basename(info["name"].rstrip("/"))
    return DirectoryEntry(name, info.get("size") or 0, milliseconds * 10**6, info["type"] == "directory", _stamp(info))


def _stamp(info: dict[str, Any]) -> str:
    """A checksum where there is one, as that outlasts an upload of the same bytes. S3's ETag mostly is one."""
    if checksum := getattr(info.get("content_settings"), "content_md5", None):
        return bytes(checksum).hex()
    return str(next(filter(None, map(info.get, ("md5Hash", "ETag", "etag", "fileId"))), "")).strip('"')
