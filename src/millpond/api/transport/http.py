"""GraphQL over HTTP."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any, NoReturn

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from millpond.api.execution.documents import InvalidRequestError
from millpond.api.execution.executor import Request as Operation
from millpond.api.execution.executor import refusal
from millpond.api.execution.values import json_text
from millpond.api.live.backend import Backend
from millpond.api.transport.auth import UnauthorizedError

MAX_BODY_BYTES = 4 * 2**20
_SMALL_BODY_BYTES = 2048
_HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}


def parse_json(text: str | bytes) -> Any:
    def refuse(name: str) -> NoReturn:
        raise ValueError(f"{name} is no JSON value")

    try:
        return json.loads(text, parse_float=Decimal, parse_constant=refuse)
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise InvalidRequestError(f"this is not JSON: {error}") from None


def encoded(body: Any) -> bytes:
    return json_text(body).encode(errors="backslashreplace")  # An error may quote half of a surrogate pair.


def _reply(body: Any, status: int = 200, headers: Mapping[str, str] = {}) -> Response:
    return Response(encoded(body), status, {**_HEADERS, **headers}, "application/json")


def _problem(message: str, status: int, headers: Mapping[str, str] = {}) -> Response:
    return _reply({"errors": [{"message": message}]}, status, headers)


async def health(backend: Backend, request: Request) -> Response:
    return _reply({"status": "ok"}) if backend.is_current else _reply({"status": "stale"}, 503)


async def answer(backend: Backend, request: Request) -> Response:
    try:
        claims = backend.verifier.claims(request.headers.get("authorization")) if backend.verifier else {}
    except UnauthorizedError as error:
        return _problem(str(error), 401, {"www-authenticate": "Bearer"})
    form = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if request.method == "POST" and form not in ("application/json", "application/graphql"):
        return _problem("send application/json or application/graphql", 415)
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                return _problem(f"the request is larger than {MAX_BODY_BYTES // 2**20} MiB", 413)
    except ClientDisconnect:
        return _problem("the request was cut short", 400)

    def work() -> Response | Operation:
        try:
            asked = backend.executor.request(_payload(request, form, bytes(body)), claims)
        except InvalidRequestError as error:
            return _reply(refusal(error), 400)
        if asked.kind == "subscription":
            return _problem("a subscription needs a WebSocket, at this same path", 400)
        if asked.kind == "query":
            return _reply(backend.executor.execute(asked))
        return asked if request.method == "POST" else _problem("a mutation needs POST", 405, {"allow": "POST"})

    if len(body) <= _SMALL_BODY_BYTES and b"mutation" in body:  # A thread would cost more than the request does.
        with suppress(InvalidRequestError):
            asked = backend.executor.request(_payload(request, form, bytes(body)), claims)
            if asked.is_single_mutation and request.method == "POST":
                return _reply(await backend.executor.mutate(asked))
    done = await run_in_threadpool(work)
    return done if isinstance(done, Response) else _reply(await execute(backend, done))


async def execute(backend: Backend, operation: Operation) -> Any:
    """Mutations wait in threads of their own, so that queries are not held up behind them."""
    threads = backend.writers if operation.kind == "mutation" else None
    return await asyncio.get_running_loop().run_in_executor(threads, backend.executor.execute, operation)


def _payload(request: Request, form: str, body: bytes) -> Any:
    if request.method != "POST":
        return {**request.query_params, "variables": parse_json(request.query_params.get("variables") or "{}")}
    try:
        return parse_json(body) if form == "application/json" else {"query": body.decode()}
    except UnicodeDecodeError:
        raise InvalidRequestError("the request is not UTF-8") from None
