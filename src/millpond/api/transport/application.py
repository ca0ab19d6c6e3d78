"""Which handler answers at which path."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from importlib import import_module
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from millpond.api.execution.documents import InvalidRequestError
from millpond.api.execution.executor import refusal
from millpond.api.live.backend import Backend
from millpond.api.transport.guard import Guard
from millpond.api.transport.http import answer, claims_of, health, read_body, reply
from millpond.api.transport.metrics import ServerMetrics
from millpond.api.transport.pages import page
from millpond.api.transport.rest import answer_openapi, answer_rest
from millpond.api.transport.sockets import converse


def application(backend: Backend, hosts: Sequence[str], origins: Sequence[str]) -> ASGIApp:
    metrics = ServerMetrics(lambda: backend.is_current)
    routes = [route for prefix in ("", "/v1") for route in _routes(backend, metrics, prefix)]
    app: ASGIApp = Starlette(routes=routes, exception_handlers={HTTPException: _refuse, InvalidRequestError: _refuse})
    origins = [origin.lower().rstrip("/") for origin in origins]
    if origins:
        app = CORSMiddleware(app, allow_origins=origins, allow_methods=["GET", "POST"], allow_headers=["*"])
    guarded = Guard(app, hosts, origins)

    async def measured(scope: Scope, receive: Receive, send: Send) -> None:
        await metrics.measure(guarded, scope, receive, send)

    return measured


def _routes(backend: Backend, metrics: ServerMetrics, prefix: str) -> Iterator[BaseRoute]:
    endpoints = backend.endpoints
    if endpoints.has_graphql:
        yield Route(f"{prefix}/graphql", partial(answer, backend), methods=["GET", "POST"])
        yield WebSocketRoute(f"{prefix}/graphql", partial(converse, backend))
        yield Route(f"{prefix}/graphiql/", partial(page, "explorer"))
    if endpoints.rest:
        yield Route(f"{prefix}/rest/{{path:path}}", partial(answer_rest, backend), methods=["GET", "POST"])
        yield Route(f"{prefix}/swagger", partial(answer_openapi, backend, f"{prefix}/rest"))
        yield Route(f"{prefix}/swagger-ui", partial(page, "rest"))
    if endpoints.mcp:
        yield Route(f"{prefix}/mcp", partial(_answer_mcp, backend), methods=["POST"])
    yield Route(f"{prefix}/health", partial(health, backend))
    yield Route(f"{prefix}/metrics", partial(_answer_metrics, backend, metrics))


async def _answer_mcp(backend: Backend, request: Request) -> Any:
    claims = await claims_of(backend, request)
    body = await read_body(request)
    # The SDK is slow to import, so only its first caller waits for that.
    module = await run_in_threadpool(import_module, "millpond.api.transport.mcp")
    return module.McpExchange(backend, request, claims, body)


async def _answer_metrics(backend: Backend, metrics: ServerMetrics, request: Request) -> Response:
    await claims_of(backend, request)
    return Response(metrics.text(), headers={"content-type": CONTENT_TYPE_LATEST, "cache-control": "no-store"})


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, InvalidRequestError):
        return reply(refusal(error), 400)
    assert isinstance(error, HTTPException)
    return reply({"errors": [{"message": error.detail}]}, error.status_code, error.headers or {})
