"""All that a server offers: its protocols and their stored operations."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from urllib.parse import unquote

import graphql as g

from millpond.api.operations.generating import generated_operations
from millpond.api.operations.operation import PATH_VARIABLE, StoredOperation
from millpond.api.operations.settings import OperationSettings
from millpond.api.operations.written import written_operations
from millpond.api.schema.service import Service
from millpond.diagnostics import ProjectError


@dataclass(frozen=True)
class Endpoints:
    """Whether a server offers GraphQL, and which operations it offers through REST and MCP."""

    has_graphql: bool
    rest: Sequence[StoredOperation]
    mcp: Sequence[StoredOperation]


def endpoints_of(schema: g.GraphQLSchema, service: Service, settings: OperationSettings) -> Endpoints:
    """A hand-written operation takes the place of a generated one with its name or its path."""
    operations = [one for source in settings.files for one in written_operations(schema, source)]
    if settings.generates:
        taken = {claim for operation in operations for claim in _claims(operation)}
        operations += [one for one in generated_operations(schema, service, settings) if taken.isdisjoint(_claims(one))]
    _require_distinct(operations)
    return Endpoints(
        has_graphql="GRAPHQL" in settings.protocols,
        rest=[one for one in operations if one.rest != "NONE" and "REST" in settings.protocols],
        mcp=[one for one in operations if one.mcp != "NONE" and "MCP" in settings.protocols],
    )


def require_any(endpoints: Endpoints, settings: OperationSettings) -> None:
    if not (endpoints.has_graphql or endpoints.rest or endpoints.mcp):
        hint = "list files in script.operations, and keep REST or MCP among the protocols"
        raise ProjectError("'endpoints' and 'protocols' leave nothing to serve", settings.origin, hint)


def _claims(operation: StoredOperation) -> list[str]:
    """What no two operations can share."""
    claims = [f"the name '{operation.name}'"]
    if operation.rest != "NONE":
        claims.append(f"the path {operation.rest} {operation.path_shape}")
    if operation.mcp == "RESOURCE":
        claims.append(f"the resource {operation.path_shape}")
    return claims


def _require_distinct(operations: Iterable[StoredOperation]) -> None:
    owners: dict[str, StoredOperation] = {}
    for operation in operations:
        for claim in _claims(operation):
            if (first := owners.setdefault(claim, operation)) is not operation:
                raise ProjectError(f"another operation has {claim} already, at {first.origin}", operation.origin)


def matching(operations: Iterable[StoredOperation], path: str) -> list[tuple[StoredOperation, list[tuple[str, str]]]]:
    """The operations at a percent-encoded path, each with the variables that it gives. Fixed paths come first."""
    segments = [unquote(segment, errors="strict") for segment in path.removesuffix("/").split("/")]
    found = []
    for operation in operations:
        parts = operation.path.split("/")
        if len(parts) != len(segments):
            continue
        pairs = list(zip(parts, segments, strict=True))
        if all(part == segment or PATH_VARIABLE.fullmatch(part) for part, segment in pairs):
            found.append((operation, [(part[1:-1], segment) for part, segment in pairs if part.startswith("{")]))
    return sorted(found, key=lambda match: len(match[1]))
