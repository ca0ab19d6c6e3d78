"""Counts and times requests, for Prometheus."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HAS_ERRORS = "millpond.has_errors"
_PROTOCOLS = ("graphql", "rest", "mcp")
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


def note_result(scope: Scope, response: Mapping[str, Any]) -> None:
    """GraphQL and MCP send a failed operation with the status 200, so its handler has to tell."""
    scope[_HAS_ERRORS] = "errors" in response


class ServerMetrics:
    """No label holds a caller's text, so callers can neither add series nor read of each other."""

    def __init__(self, is_current: Callable[[], bool]) -> None:
        registry = self._registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Counter("millpond_requests", "HTTP requests", ["protocol", "status"], registry=registry)
        self._failures = Counter(
            "millpond_failed_operations", "Operations over HTTP that gave errors", ["protocol"], registry=registry
        )
        self._seconds = Histogram(
            "millpond_request_duration_seconds", "Time to answer", ["protocol"], registry=registry, buckets=_BUCKETS
        )
        self._sockets = Gauge("millpond_websockets", "Open WebSockets", registry=registry)
        current = Gauge("millpond_current", "1 unless new input or an export cannot be worked in", registry=registry)
        current.set_function(is_current)
        for protocol in _PROTOCOLS:
            self._failures.labels(protocol)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    async def measure(self, app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            with self._sockets.track_inprogress():
                return await app(scope, receive, send)
        first = scope["path"].removeprefix("/v1").removeprefix("/").partition("/")[0]
        protocol = first if first in _PROTOCOLS else "other"
        start = time.perf_counter()

        async def counting(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._requests.labels(protocol, message["status"]).inc()
                self._seconds.labels(protocol).observe(time.perf_counter() - start)
                if scope.get(_HAS_ERRORS):
                    self._failures.labels(protocol).inc()
            await send(message)

        return await app(scope, receive, counting)
