"""One stored operation: its variables, and where REST and MCP offer it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import graphql as g

from millpond.diagnostics import Origin, ProjectError, suggest

PATH_VARIABLE = re.compile(r"\{(\w+)\}")
_URI = re.compile(r"/?(?P<path>(?:[\w.~-]+|\{\w+\})(?:/(?:[\w.~-]+|\{\w+\}))*)(?:\{\?(?P<query>[\w, ]+)\})?", re.ASCII)
_CHOICES = {"rest": ("NONE", "GET", "POST"), "mcp": ("NONE", "TOOL", "RESOURCE")}


class OperationVariable(NamedTuple):
    """One variable of a stored operation."""

    type: Any
    default: g.ValueNode | None
    description: str | None

    @property
    def is_required(self) -> bool:
        return g.is_non_null_type(self.type) and self.default is None

    @property
    def is_scalar(self) -> bool:
        inner = g.get_nullable_type(self.type)
        return g.is_leaf_type(inner) and inner.name != "JSON"


@dataclass(frozen=True)
class StoredOperation:
    """A named GraphQL operation that REST and MCP can offer."""

    name: str
    description: str | None
    document: g.DocumentNode
    definition: g.OperationDefinitionNode
    variables: Mapping[str, OperationVariable]
    rest: str
    """`GET`, `POST` or `NONE`."""
    mcp: str
    """`TOOL`, `RESOURCE` or `NONE`."""
    path: str
    """Such as `readers/{id}`."""
    origin: Origin | None

    @property
    def is_query(self) -> bool:
        return self.definition.operation is g.OperationType.QUERY

    @property
    def path_variables(self) -> list[str]:
        return PATH_VARIABLE.findall(self.path)

    @property
    def path_shape(self) -> str:
        """The same for two paths that differ only in the names of their variables."""
        return PATH_VARIABLE.sub("{}", self.path)


def stored_operation(
    schema: g.GraphQLSchema,
    document: g.DocumentNode,
    *,
    name: str,
    descriptions: Mapping[str | None, str | None],
    annotated: Any,
    origin: Origin | None,
) -> StoredOperation:
    """From a valid document with one operation.

    `descriptions` are by variable, and under `None` is the operation's. `annotated` is the node that may have `@api`.
    """
    definition = g.get_operation_ast(document)
    assert definition and definition.name
    variables = {}
    for node in definition.variable_definitions or ():
        key = node.variable.name.value
        variables[key] = OperationVariable(
            g.type_from_ast(schema, node.type), node.default_value, descriptions.get(key)
        )
    is_query = definition.operation is g.OperationType.QUERY
    asked = _directive(annotated, origin)
    fits_url = is_query and all(variable.is_scalar for variable in variables.values())
    rest = asked.get("rest", "GET" if fits_url else "POST")
    mcp = asked.get("mcp", "TOOL")
    if not is_query and (rest == "GET" or mcp == "RESOURCE"):
        raise ProjectError("a mutation cannot be offered as a GET or as a RESOURCE", origin, "use POST and TOOL")
    uri = asked.get("uri", f"{'queries' if is_query else 'mutations'}/{definition.name.value}")
    path = _path(uri, variables, origin)
    return StoredOperation(name, descriptions.get(None), document, definition, variables, rest, mcp, path, origin)


def _directive(node: Any, origin: Origin | None) -> dict[str, str]:
    asked = {
        argument.name.value: str(g.value_from_ast_untyped(argument.value))
        for directive in node.directives or ()
        if directive.name.value == "api"
        for argument in directive.arguments or ()
    }
    for key, choices in _CHOICES.items():
        if key in asked and asked[key] not in choices:
            hint = suggest(asked[key], choices, listing="the choices are")
            raise ProjectError(f"'{key}' cannot be {asked[key]}", origin, hint)
    return asked


def _path(uri: str, variables: Mapping[str, OperationVariable], origin: Origin | None) -> str:
    if not (parts := _URI.fullmatch(uri)):
        raise ProjectError(f"cannot use '{uri}' as a uri", origin, "write it like readers/{id}/loans{?limit,offset}")
    for name in (*PATH_VARIABLE.findall(parts["path"]), *re.findall(r"\w+", parts["query"] or "")):
        if name not in variables:
            hint = suggest(name, variables, listing="it has")
            raise ProjectError(f"the uri names '{name}', which is no variable of the operation", origin, hint)
    return parts["path"]
