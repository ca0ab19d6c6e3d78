"""Files on HDFS, through WebHDFS or HttpFS."""

from __future__ import annotations

import posixpath
from contextlib import suppress
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote
from uuid import uuid4

import httpx

from millpond.diagnostics import RunError
from millpond.oozie.connection import HadoopHttpClient


class WebHdfs(HadoopHttpClient):
    """A client of HDFS's REST API."""

    service = "WebHDFS"
    setting = "sysoptions.hdfs.webhdfs"

    def exists(self, path: str) -> bool:
        response = self.send("GET", self._url(path), {"op": "GETFILESTATUS"})
        if response.status_code != httpx.codes.NOT_FOUND:
            self._accept(response, path)
        with self.reading_reply():
            return (
                bool(response.json()["FileStatus"]) if response.is_success else not response.json()["RemoteException"]
            )

    def write(self, path: str, content: bytes | IO[bytes], mode: int = 0o644) -> None:
        """The name node takes no bytes: it only says where to send them."""
        params = {"op": "CREATE", "overwrite": "true", "permission": f"{mode:o}"}
        response = self.send("PUT", self._url(path), params)
        if response.is_error:
            self._accept(response, path)
        with self.reading_reply():
            location = response.headers["location"]
        headers = {"Content-Type": "application/octet-stream"}
        self._accept(self.send("PUT", location, content=content, headers=headers), path)

    def upload(self, folder: Path, path: str) -> None:
        """`path` appears whole or not at all. If another upload gets there first, that one stays."""
        parent, name = posixpath.split(path)
        staging = posixpath.join(parent, staged := f".{name}.{uuid4().hex}")
        try:
            self._call("PUT", staging, {"op": "MKDIRS"})
            for file in sorted(file for file in folder.rglob("*") if file.is_file()):
                mode = 0o755 if file.stat().st_mode & 0o100 else 0o644
                with file.open("rb") as content:
                    self.write(f"{staging}/{file.relative_to(folder).as_posix()}", content, mode)
            with self.reading_reply():
                moved = self._call("PUT", staging, {"op": "RENAME", "destination": path}).json()["boolean"]
            if not moved:
                raise RunError(f"HDFS did not move the upload to {path}")
        except BaseException:
            with suppress(RunError):
                self._delete(staging)
            raise
        if self.exists(stray := f"{path}/{staged}"):  # A rename onto a folder moves into it.
            self._delete(stray)

    def _delete(self, path: str) -> None:
        self._call("DELETE", path, {"op": "DELETE", "recursive": "true"})

    def _url(self, path: str) -> str:
        return f"{self.url}/webhdfs/v1{quote(path)}"

    def _call(self, method: str, path: str, params: dict[str, Any], **options: Any) -> httpx.Response:
        return self._accept(self.send(method, self._url(path), params, **options), path)

    def _accept(self, response: httpx.Response, path: str) -> httpx.Response:
        if response.is_success:
            return response
        cause = f"{response.status_code} {response.reason_phrase}"
        with suppress(ValueError, LookupError, TypeError):
            remote = response.json()["RemoteException"]
            cause = f"{remote['exception']}: {remote['message'].splitlines()[0]}"
        hint = f"set {self.setting} to the active name node" if cause.startswith("Standby") else None
        raise RunError(f"HDFS refused {path}: {cause}", hint=hint)
