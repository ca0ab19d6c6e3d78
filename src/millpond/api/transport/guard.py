"""Keeps the pages of other sites, in the browser of somebody who can reach the server, away from it."""

from __future__ import annotations

import socket
from collections.abc import Collection
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send


class Guard:
    """Refuses requests whose host or origin is not allowed."""

    def __init__(self, app: ASGIApp, hosts: Collection[str], origins: Collection[str]) -> None:
        self._app = app
        self._origins = origins
        self._hosts = {host.lower() for host in ("localhost", socket.gethostname(), *hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not (problem := self._problem(Headers(scope=scope))):
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            await JSONResponse({"errors": [{"message": problem}]}, 403)(scope, receive, send)

    def _problem(self, headers: Headers) -> str | None:
        host = headers.get("host", "").lower()
        origin = headers.get("origin")
        if not self._is_ours(host):
            return "this server does not go by that name; start it with --allow-host NAME"
        if origin is None:
            is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        else:
            is_foreign = origin not in self._origins and origin.lower() not in (f"http://{host}", f"https://{host}")
        return "pages of that origin may not call this server; start it with --allow-origin URL" if is_foreign else None

    def _is_ours(self, host: str) -> bool:
        """Another site can point a name of its own at this machine, but it cannot own an address."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._hosts or bool(ip_address(name))
        except ValueError:
            return False
