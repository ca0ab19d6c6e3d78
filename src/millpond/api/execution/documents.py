"""Parses and validates what a caller asks, within limits."""

from __future__ import annotations

from typing import Any, NamedTuple

import graphql as g

MAX_DEPTH = 15
MAX_FIELDS = 1000
"""With each fragment counted wherever it is used."""
MAX_TOKENS = 200_000
_MAX_ERRORS = 20


class InvalidRequestError(Exception):
    """A request that does not parse, does not fit the schema, or is beyond a limit."""

    def __init__(self, *errors: g.GraphQLError | str) -> None:
        self.errors = [g.GraphQLError(error) if isinstance(error, str) else error for error in errors]


class _Size(NamedTuple):
    fields: int
    depth: int


def parse_document(text: str) -> g.DocumentNode:
    try:
        return g.parse(text, max_tokens=MAX_TOKENS, allow_empty_selection_sets=False)
    except g.GraphQLError as error:
        raise InvalidRequestError(error) from None
    except RecursionError:
        raise InvalidRequestError("the request is nested too deeply") from None


def validate_document(schema: g.GraphQLSchema, document: g.DocumentNode) -> None:
    """The size comes first, as validating takes more than linear time."""
    try:
        _check_size(document)
        if errors := g.validate(schema, document, max_errors=_MAX_ERRORS):
            raise InvalidRequestError(*errors)
    except RecursionError:
        raise InvalidRequestError("the request is nested too deeply") from None


def _check_size(document: g.DocumentNode) -> None:
    fragments = {node.name.value: node for node in document.definitions if isinstance(node, g.FragmentDefinitionNode)}
    known: dict[int, _Size] = {}

    def size(node: Any) -> _Size:
        if isinstance(node, g.FragmentSpreadNode):
            inner = size(fragments.get(node.name.value))
            return inner._replace(fields=inner.fields + 1)
        if id(node) not in known:
            known[id(node)] = _Size(0, 0)  # Validation reports a cycle of fragments.
            selected = getattr(node, "selection_set", None)
            parts = [size(part) for part in selected.selections] if selected else []
            fields = sum(part.fields for part in parts)
            depth = max((part.depth for part in parts), default=0)
            if isinstance(node, g.FieldNode):  # The library limits the depth of introspection.
                fields = fields + 1
                depth = 0 if node.name.value.startswith("__") else depth + 1
            known[id(node)] = _Size(fields, depth)
        return known[id(node)]

    sizes = [size(node) for node in document.definitions if isinstance(node, g.OperationDefinitionNode)]
    sizes += [size(node) for node in document.definitions if id(node) not in known]
    if any(one.depth > MAX_DEPTH for one in sizes):
        raise InvalidRequestError(f"the request is nested more than {MAX_DEPTH} levels deep")
    if sum(max(one.fields, 1) for one in sizes) > MAX_FIELDS:
        raise InvalidRequestError(f"the request selects more than {MAX_FIELDS:,} fields")
