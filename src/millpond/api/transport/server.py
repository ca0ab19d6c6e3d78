"""Starts and stops the server."""

from __future__ import annotations

import re
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from ipaddress import ip_address
from typing import NamedTuple

from millpond import hocon
from millpond.api.live.backend import Backend, start_backend
from millpond.diagnostics import ProjectError, RunError, import_extra
from millpond.run.workspace import Workspace
from millpond.sqrl.compiled import Script

MAX_CONNECTIONS = 1000
_GRACE_SECONDS = 5


@dataclass(frozen=True)
class ServeOptions:
    """What a user can ask of `millpond serve`."""

    host: str = "127.0.0.1"
    port: int = 8888
    """0 takes a free one."""
    allow_host: Sequence[str] = ()
    """Names by which callers reach the server, besides addresses, `localhost` and the machine's own."""
    allow_origin: Sequence[str] = ()
    """Sites whose pages may call it, such as `http://localhost:3000`."""
    timeout: float = 30
    """Seconds for one request."""
    refresh: float = 60
    """Seconds after which an input that is no local file is read again."""
    listener: socket.socket | None = None
    """A socket that listens already, and stays open when the server stops."""

    def __post_init__(self) -> None:
        if not 0 <= self.port < 2**16:
            raise ProjectError(f"--port is {self.port}", hint="give 0 to 65535")
        for name, seconds in (("timeout", self.timeout), ("refresh", self.refresh)):
            if not 0 < seconds <= 10**6:
                raise ProjectError(f"--{name} is {seconds:g}", hint="give seconds, more than 0 and up to a million")
        for origin in self.allow_origin:
            if not re.fullmatch(r"[a-z][a-z+.-]*://[^/*\s]+/?", origin):
                raise ProjectError(f"'{origin}' is not an origin", hint="write it like https://app.example.com")


class Server(NamedTuple):
    """The address of a running server, and whether it asks for no token."""

    url: str
    is_open_to_all: bool
    """Other machines can reach it, and it asks for no token."""


@contextmanager
def serving(
    workspace: Workspace, scripts: Sequence[Script], config: hocon.Object, options: ServeOptions
) -> Iterator[Server]:
    """Answers requests, in other threads, for the length of the block."""
    uvicorn, *_ = (import_extra(name, extra="serve") for name in ("uvicorn", "starlette", "websockets"))
    import_extra("prometheus_client", extra="serve")
    from millpond.api.transport.application import application
    from millpond.api.transport.http import MAX_BODY_BYTES

    with ExitStack() as closing:
        listener = closing.enter_context(options.listener.dup() if options.listener else listening(options))
        backend = start_backend(workspace, scripts, config, closing, timeout=options.timeout, refresh=options.refresh)
        if backend.endpoints.mcp and not find_spec("mcp"):  # It is imported at its first request.
            import_extra("mcp", extra="serve")
        settings = uvicorn.Config(
            application(backend, [options.host, *options.allow_host], options.allow_origin),
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            ws_max_size=MAX_BODY_BYTES,
            limit_concurrency=MAX_CONNECTIONS,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        server = uvicorn.Server(settings)
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        address, port = listener.getsockname()[:2]
        thread.start()
        try:
            url = f"http://{f'[{address}]' if ':' in address else address}:{port}{_main_path(backend)}"
            yield Server(url, not backend.verifier and not ip_address(address).is_loopback)
        finally:
            server.should_exit = True
            thread.join()


def _main_path(backend: Backend) -> str:
    if backend.endpoints.has_graphql:
        return "/graphql"
    return "/swagger-ui" if backend.endpoints.rest else "/mcp"


def listening(options: ServeOptions) -> socket.socket:
    """A new socket that listens at the host and port."""
    if not options.host.strip():  # The system would take it for every address.
        raise ProjectError("--host is empty")
    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    try:
        listener = socket.create_server((options.host, options.port), family=family)
    except OSError as error:
        message = f"cannot listen on {options.host}:{options.port}: {str(error.strerror).partition(' (')[0]}"
        raise RunError(message, hint="give another --port or --host") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each reply waits 40 ms behind its headers.
    return listener
