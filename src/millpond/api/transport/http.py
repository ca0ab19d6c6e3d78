"""GraphQL over HTTP, and the checks that every request over HTTP passes."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any, NoReturn

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from millpond.api.execution.documents import InvalidRequestError
from millpond.api.execution.executor import Request as Operation
from millpond.api.execution.inputs import Claims
from millpond.api.execution.values import json_text
from millpond.api.live.backend import Backend
from millpond.api.transport.auth import UnauthorizedError
from millpond.api.transport.jwks import KeysUnavailableError
from millpond.api.transport.metrics import note_result

MAX_BODY_BYTES = 4 * 2**20
SMALL_BODY_BYTES = 2048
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


def reply(body: Any, status: int = 200, headers: Mapping[str, str] = {}) -> Response:
    return Response(encoded(body), status, {**_HEADERS, **headers}, "application/json")


async def health(backend: Backend, request: Request) -> Response:
    return reply({"status": "ok"}) if backend.is_current else reply({"status": "stale"}, 503)


async def claims_of(backend: Backend, request: Request) -> Claims:
    """Refuses a request that lacks a valid token, where the API asks for one."""
    if not backend.verifier:
        return {}
    try:
        return await backend.verifier.current_claims(request.headers.get("authorization"))
    except UnauthorizedError as error:
        raise HTTPException(401, str(error), {"www-authenticate": "Bearer"}) from None
    except KeysUnavailableError as error:
        raise HTTPException(503, str(error)) from None


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def read_body(request: Request) -> bytes:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise HTTPException(413, f"the request is larger than {MAX_BODY_BYTES // 2**20} MiB")
    except ClientDisconnect:
        raise HTTPException(400, "the request was cut short") from None
    return bytes(body)


async def answer(backend: Backend, request: Request) -> Response:
    claims = await claims_of(backend, request)
    form = media_type(request)
    if request.method == "POST" and form not in ("application/json", "application/graphql"):
        raise HTTPException(415, "send application/json or application/graphql")
    body = await read_body(request)

    def result(response: Mapping[str, Any]) -> Response:
        note_result(request.scope, response)
        return reply(response)

    def work() -> Response | Operation:
        asked = backend.executor.request(_payload(request, form, body), claims)
        if asked.kind == "subscription":
            raise HTTPException(400, "a subscription needs a WebSocket, at this same path")
        if asked.kind == "query":
            return result(backend.executor.execute(asked))
        if request.method != "POST":
            raise HTTPException(405, "a mutation needs POST", {"allow": "POST"})
        return asked

    if len(body) <= SMALL_BODY_BYTES and b"mutation" in body:  # A thread would cost more than the request does.
        with suppress(InvalidRequestError):
            asked = backend.executor.request(_payload(request, form, body), claims)
            if asked.is_single_mutation and request.method == "POST":
                return result(await backend.executor.mutate(asked))
    done = await run_in_threadpool(work)
    return done if isinstance(done, Response) else result(await execute(backend, done))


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
