"""Calls a stored operation, for REST and for MCP."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import graphql as g
from starlette.requests import Request

from millpond.api.execution.documents import InvalidRequestError
from millpond.api.execution.executor import Request as Operation
from millpond.api.execution.executor import Response
from millpond.api.execution.inputs import Claims
from millpond.api.live.backend import Backend
from millpond.api.operations.json_schemas import only_key
from millpond.api.operations.operation import OperationVariable, StoredOperation
from millpond.api.transport.http import SMALL_BODY_BYTES, execute, parse_json
from millpond.api.transport.metrics import note_result
from millpond.diagnostics import suggest

_NUMBERS = ("Int", "Long", "Float")


async def call(
    backend: Backend,
    request: Request,
    operation: StoredOperation,
    variables: dict[str, Any],
    claims: Claims,
    body_bytes: int,
) -> Response:
    """GraphQL's response, except that the value of an only field stands right under `data`."""
    for name in variables:
        if name not in operation.variables:
            hint = suggest(name[:100], operation.variables, listing="it takes") or "it takes none"
            raise InvalidRequestError(f"{operation.name} has no argument '{name[:100]}'; {hint}")
    asked = Operation(operation.document, operation.definition, variables, claims)
    if asked.is_single_mutation and body_bytes <= SMALL_BODY_BYTES:
        response = await backend.executor.mutate(asked)
    else:
        response = await execute(backend, asked)
    note_result(request.scope, response)
    if response["data"] and (key := only_key(operation)):
        response["data"] = response["data"].get(key)
    return response


def with_url_values(
    operation: StoredOperation, pairs: Iterable[tuple[str, str]], given: Mapping[str, Any] = {}
) -> dict[str, Any]:
    """The given variables, and those that a URL holds as text."""
    variables = dict(given)
    for name, text in pairs:
        if name in variables:
            raise InvalidRequestError(f"'{name[:100]}' is given more than once")
        variable = operation.variables.get(name)
        variables[name] = _value(variable, text) if variable else text
    return variables


def _value(variable: OperationVariable, text: str) -> Any:
    """Text that is no value of the type stays text, which execution refuses with the variable's name."""
    type_name = str(g.get_nullable_type(variable.type))
    if type_name == "Boolean":
        return {"true": True, "false": False}.get(text.lower(), text)
    if type_name in _NUMBERS and re.fullmatch("[+-]?[0-9]{1,40}", text):
        return int(text)
    if type_name in _NUMBERS or not variable.is_scalar:
        with suppress(InvalidRequestError):
            return parse_json(text)
    return text
