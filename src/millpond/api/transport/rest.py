"""Stored operations as REST endpoints."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from urllib.parse import parse_qsl

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from millpond.api.execution.documents import InvalidRequestError
from millpond.api.execution.executor import Failed
from millpond.api.live.backend import Backend
from millpond.api.operations.endpoints import matching
from millpond.api.operations.openapi import openapi_document
from millpond.api.operations.operation import StoredOperation
from millpond.api.transport.calls import call, with_url_values
from millpond.api.transport.http import SMALL_BODY_BYTES, claims_of, media_type, parse_json, read_body, reply
from millpond.diagnostics import suggest


async def answer_rest(backend: Backend, request: Request) -> Response:
    claims = await claims_of(backend, request)
    try:
        path = request.scope["raw_path"].decode().partition("/rest/")[2]
        operation, pairs = _route(backend.endpoints.rest, request.method, path)
        pairs += parse_qsl(request.scope["query_string"].decode(), keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        raise InvalidRequestError("the URL is not UTF-8") from None
    body = b""
    if operation.rest == "POST":
        if media_type(request) != "application/json":
            raise HTTPException(415, "send application/json")
        body = await read_body(request)
    given = _variables(body) if len(body) <= SMALL_BODY_BYTES else await run_in_threadpool(_variables, body)
    response = await call(backend, request, operation, with_url_values(operation, pairs, given), claims, len(body))
    status = 200
    if "errors" in response:
        status = 500 if isinstance(response, Failed) else 400
    return await run_in_threadpool(reply, response, status) if operation.is_query else reply(response, status)


async def answer_openapi(backend: Backend, prefix: str, request: Request) -> Response:
    await claims_of(backend, request)

    def work() -> Response:
        schema = backend.executor.schema
        return reply(openapi_document(schema, backend.endpoints.rest, prefix, needs_token=bool(backend.verifier)))

    return await run_in_threadpool(work)


def _route(
    operations: Sequence[StoredOperation], method: str, path: str
) -> tuple[StoredOperation, list[tuple[str, str]]]:
    found = matching(operations, path)
    for operation, pairs in found:
        if operation.rest == ("GET" if method == "HEAD" else method):
            return operation, pairs
    if found:
        allowed = found[0][0].rest
        raise HTTPException(405, f"this endpoint needs {allowed}", {"allow": allowed})
    hint = suggest(path[:200], [operation.path for operation in operations]) or "/swagger-ui lists them"
    raise HTTPException(404, f"there is no such endpoint; {hint}")


def _variables(body: bytes) -> dict[str, Any]:
    variables = parse_json(body or "{}")
    if not isinstance(variables, dict):
        raise InvalidRequestError("send one JSON object, with a key for each argument")
    return variables
