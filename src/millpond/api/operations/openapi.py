"""The OpenAPI document of the REST endpoints."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import graphql as g

from millpond.api.operations.json_schemas import JsonSchema, result_schema, variable_schema, variables_schema
from millpond.api.operations.operation import OperationVariable, StoredOperation

_ERROR = {"type": "object", "properties": {"message": {"type": "string"}}, "required": ["message"]}
_ERRORS = {"type": "object", "properties": {"errors": {"type": "array", "items": _ERROR}}, "required": ["errors"]}


def openapi_document(
    schema: g.GraphQLSchema, operations: Iterable[StoredOperation], prefix: str, *, needs_token: bool
) -> dict[str, Any]:
    paths: dict[str, dict[str, Any]] = {}
    for operation in operations:
        paths.setdefault(f"{prefix}/{operation.path}", {})[operation.rest.lower()] = _operation(schema, operation)
    document: dict[str, Any] = {
        "openapi": "3.1.0",
        "info": {"title": "Millpond API", "version": "1"},
        "paths": paths,
        "components": {"responses": {"Errors": {"description": "Why it failed", "content": _content(_ERRORS)}}},
    }
    if needs_token:
        document["components"]["securitySchemes"] = {"jwt": {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"}}
        document["security"] = [{"jwt": []}]
    return document


def _operation(schema: g.GraphQLSchema, operation: StoredOperation) -> dict[str, Any]:
    result = {"type": "object", "properties": {"data": result_schema(schema, operation)}, "required": ["data"]}
    in_path = operation.path_variables
    others = {name: variable for name, variable in operation.variables.items() if name not in in_path}
    described: dict[str, Any] = {
        "operationId": operation.name,
        "description": operation.description or "",
        "parameters": [_parameter(name, operation.variables[name], "path") for name in in_path],
        "responses": {
            "200": {"description": "The result", "content": _content(result)},
            "default": {"$ref": "#/components/responses/Errors"},
        },
    }
    if operation.rest == "GET":
        described["parameters"] += [_parameter(name, variable, "query") for name, variable in others.items()]
    else:
        described["requestBody"] = {"required": True, "content": _content(variables_schema(others))}
    return described


def _parameter(name: str, variable: OperationVariable, place: str) -> dict[str, Any]:
    schema = variable_schema(variable)
    value = {"schema": schema} if variable.is_scalar else {"content": _content(schema)}
    return {"name": name, "in": place, "required": place == "path" or variable.is_required, **value}


def _content(schema: JsonSchema) -> dict[str, Any]:
    return {"application/json": {"schema": schema}}
