"""An operation for each field of `Query` and `Mutation`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import graphql as g

from millpond.api.execution.documents import MAX_FIELDS
from millpond.api.operations.operation import StoredOperation, stored_operation
from millpond.api.operations.settings import OperationSettings
from millpond.api.schema.building import find, is_page
from millpond.api.schema.service import Service
from millpond.sqrl.script import Function


class _TooWide(Exception):
    """The relationships have taken the operation past the limit on fields."""


def generated_operations(
    schema: g.GraphQLSchema, service: Service, settings: OperationSettings
) -> Iterator[StoredOperation]:
    queries = schema.query_type.fields if schema.query_type else {}
    mutations = schema.mutation_type.fields if schema.mutation_type else {}
    for name, field in queries.items():
        if find(service.queries, name):
            prefix = "Get" if settings.adds_prefix else ""
            yield _operation(schema, service, "query", prefix, name, field, settings.max_depth)
    for name, field in mutations.items():
        prefix = "Add" if settings.adds_prefix or name in queries else ""
        yield _operation(schema, service, "mutation", prefix, name, field, settings.max_depth)


def _operation(
    schema: g.GraphQLSchema, service: Service, kind: str, prefix: str, name: str, field: Any, depth: int
) -> StoredOperation:
    writer = _Writer(service, depth)
    try:
        text = writer.operation(kind, name, field)
    except _TooWide:
        return _operation(schema, service, kind, prefix, name, field, depth - 1)
    written = service.written
    return stored_operation(
        schema,
        g.parse(text, no_location=True),
        name=prefix + name,
        descriptions={None: field.description, **writer.descriptions},
        annotated=field.ast_node,
        origin=written.origin(field.ast_node.name.loc.start) if written else None,
    )


class _Writer:
    def __init__(self, service: Service, max_depth: int) -> None:
        self._service = service
        self._max_depth = max_depth
        self._declarations: list[str] = []
        self._field_count = 0
        self.descriptions: dict[str | None, str | None] = {}

    def operation(self, kind: str, name: str, field: Any) -> str:
        if kind == "query":
            body = self._field(name, field, find(self._service.queries, name), "", ())
        else:
            body = name + self._event(field) + self._selection(field.type, None, "", ())
        return f"{kind} {name}{_listed(self._declarations)} {{ {body} }}"

    def _event(self, field: Any) -> str:
        """The columns of a single event are the variables. A list of events is one variable."""
        [(key, argument)] = field.args.items()
        event = g.get_nullable_type(argument.type)
        if g.is_list_type(event):
            return f"({key}: {self._variable(key, argument)})"
        columns = ", ".join(f"{name}: {self._variable(name, column)}" for name, column in event.fields.items())
        return f"({key}: {{{columns}}})"

    def _variable(self, name: str, argument: Any) -> str:
        while name in self.descriptions:
            name += "_"
        self.descriptions[name] = argument.description
        default = argument.ast_node.default_value
        self._declarations.append(f"${name}: {argument.type}" + (f" = {g.print_ast(default)}" if default else ""))
        return f"${name}"

    def _field(self, name: str, field: Any, function: Function | None, prefix: str, above: tuple[str, ...]) -> str:
        """`function` is what gives the field's rows, and `above` are the types of the rows that lead to it."""
        self._field_count += 1
        if self._field_count > MAX_FIELDS and self._max_depth > 1:
            raise _TooWide
        arguments = _listed([f"{key}: {self._variable(prefix + key, one)}" for key, one in field.args.items()])
        if not (function and is_page(field.type, function)):
            return name + arguments + self._selection(field.type, function, prefix, above)
        page: Any = g.get_named_type(field.type)
        parts = [
            key + self._selection(part.type, function if key == "results" else None, prefix, above)
            for key, part in page.fields.items()
        ]
        return f"{name}{arguments} {{ {' '.join(parts)} }}"

    def _selection(self, type_: Any, function: Function | None, prefix: str, above: tuple[str, ...]) -> str:
        row: Any = g.get_named_type(type_)
        if not g.is_object_type(row):
            return ""
        path = (*above, row.name)
        relationships = self._service.relationships(function) if function else {}
        columns = {column.name for column in function.columns} if function else set()
        selected = []
        for name, field in row.fields.items():
            relationship = None if name in columns else find(relationships, name)
            if not relationship or self._follows(field, path):
                selected.append(self._field(name, field, relationship, f"{prefix}{name}_", path))
        return f" {{ {' '.join(selected) or '__typename'} }}"

    def _follows(self, relationship: Any, path: tuple[str, ...]) -> bool:
        target: Any = g.get_named_type(relationship.type)
        needs_argument = any(g.is_required_argument(argument) for argument in relationship.args.values())
        return len(path) < self._max_depth and target.name not in path and not needs_argument


def _listed(items: list[str]) -> str:
    return f"({', '.join(items)})" if items else ""
