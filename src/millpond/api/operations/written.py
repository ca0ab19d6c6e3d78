"""Reads a file of hand-written operations."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import graphql as g

from millpond.api.execution.documents import InvalidRequestError, parse_document, validate_document
from millpond.api.operations.operation import StoredOperation, stored_operation
from millpond.api.schema.building import origin_in
from millpond.diagnostics import Diagnostic, ProjectError, Source


def written_operations(schema: g.GraphQLSchema, source: Source) -> list[StoredOperation]:
    try:
        return list(_operations(schema, source))
    except InvalidRequestError as error:
        raise ProjectError(Diagnostic(one.message, origin_in(source, one)) for one in error.errors) from None


def _operations(schema: g.GraphQLSchema, source: Source) -> Iterator[StoredOperation]:
    definitions: Any = parse_document(source.text).definitions
    fragments = [node for node in definitions if isinstance(node, g.FragmentDefinitionNode)]
    for node in definitions:
        if isinstance(node, g.FragmentDefinitionNode):
            continue
        origin = source.origin(node.loc.start)
        if not isinstance(node, g.OperationDefinitionNode) or node.operation is g.OperationType.SUBSCRIPTION:
            raise ProjectError("only queries and mutations can be stored", origin)
        if not node.name:
            raise ProjectError("a stored operation needs a name", origin, "write it like `query Readers { ... }`")
        name = node.name.value
        # The limits of a request hold for each operation, with just the fragments that it uses.
        document = g.separate_operations(g.DocumentNode(definitions=(node, *fragments)))[name]
        validate_document(schema, document)
        descriptions: dict[str | None, str | None] = {None: _description(node)}
        for variable in node.variable_definitions or ():
            descriptions[variable.variable.name.value] = _description(variable)
        yield stored_operation(schema, document, name=name, descriptions=descriptions, annotated=node, origin=origin)


def _description(node: Any) -> str | None:
    """Its description, or else the lines of comment right above it."""
    if node.description:
        return str(node.description.value)
    lines: list[str] = []
    token = node.loc.start_token
    while token.prev.kind is g.TokenKind.COMMENT and token.prev.line == token.line - 1:
        token = token.prev
        if token.prev.line == token.line:  # It ends a line of code, and is about that.
            break
        lines.insert(0, token.value.strip())
    return " ".join(lines) or None
