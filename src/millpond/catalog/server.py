"""Serves the site on loopback, and makes it again when the project or its state has changed."""

from __future__ import annotations

import mimetypes
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Lock
from urllib.parse import unquote

from millpond.catalog.entries import Catalog
from millpond.catalog.site import Site, mistakes_page, site_of
from millpond.catalog.stamps import stamps_of_project, stamps_of_state
from millpond.diagnostics import Diagnostic, MillpondError, ProjectError
from millpond.project import Project

_HOSTS = ("127.0.0.1", "localhost", "[::1]")
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY"}


class CatalogServer(ThreadingHTTPServer):
    """The HTTP server behind `millpond catalog`."""

    def __init__(self, project: Project, port: int, runs: int, report: Callable[[Iterable[Diagnostic]], None]) -> None:
        self._project = project
        self._runs = runs
        self.report = report
        self._lock = Lock()
        self._site: Site = {}
        self._declared: object = None
        self._present: object = None
        self._data_paths: list[Path] = []
        self._refresh()
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except (OSError, OverflowError) as error:
            raise ProjectError(f"cannot listen on port {port}: {error}", hint="choose another with --port") from None

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/"

    def file(self, name: str) -> str | None:
        with self._lock:
            if name.endswith(".html"):
                self._refresh()
            return self._site[name]() if name in self._site else None

    def _refresh(self) -> None:
        project = replace(self._project)  # It has read nothing yet.
        declared = stamps_of_project(project)
        if declared != self._declared:
            self._data_paths = project.data_paths()
        present = stamps_of_state(project, self._data_paths, self._runs)
        if (declared, present) != (self._declared, self._present):
            catalog = Catalog(project, runs=self._runs)
            self._site = site_of(catalog)
            if declared != self._declared:
                self.report(catalog.diagnostics)
            self._declared = declared
            self._present = present


class _Handler(BaseHTTPRequestHandler):
    server: CatalogServer
    timeout = 60

    def do_GET(self) -> None:
        # A page from the web can reach loopback under a name of its own, which the Host header gives away.
        host = self.headers.get("Host", "").lower()
        if host not in _HOSTS and host.rpartition(":")[0] not in _HOSTS:
            return self._send(HTTPStatus.FORBIDDEN, f"The catalog is served only as {self.server.url}")
        name = unquote(self.path.partition("?")[0]).removeprefix("/") or "index.html"
        try:
            text = self.server.file(name)
        except MillpondError as error:
            self.server.report(error.diagnostics)
            return self._send(HTTPStatus.SERVICE_UNAVAILABLE, mistakes_page(error.diagnostics), "text/html")
        if text is None:
            return self._send(HTTPStatus.NOT_FOUND, "There is no such page.")
        return self._send(HTTPStatus.OK, text, mimetypes.guess_type(name)[0])

    def _send(self, status: HTTPStatus, text: str, form: str | None = None) -> None:
        body = text.encode(errors="replace")
        headers = {**_HEADERS, "Content-Type": f"{form or 'text/plain'}; charset=utf-8", "Content-Length": len(body)}
        with suppress(ConnectionError):  # The reader has gone on to another page.
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass
