"""The JSON Schemas of an operation's variables and of its result."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import graphql as g

from millpond.api.operations.operation import OperationVariable, StoredOperation

JsonSchema = dict[str, Any]
_SCALARS: dict[str, JsonSchema] = {
    "Boolean": {"type": "boolean"},
    "Int": {"type": "integer"},
    "Long": {"type": "integer", "format": "int64"},
    "Float": {"type": "number"},
    "String": {"type": "string"},
    "ID": {"type": "string"},
    "Date": {"type": "string", "format": "date"},
    "DateTime": {"type": "string", "format": "date-time"},
    "LocalTime": {"type": "string"},
}


def variables_schema(variables: Mapping[str, OperationVariable]) -> JsonSchema:
    return {
        "type": "object",
        "properties": {name: variable_schema(variable) for name, variable in variables.items()},
        "required": [name for name, variable in variables.items() if variable.is_required],
        "additionalProperties": False,
    }


def variable_schema(variable: OperationVariable) -> JsonSchema:
    schema = _described(_input(variable.type), variable.description)
    if variable.default:
        schema["default"] = g.value_from_ast_untyped(variable.default)
    return schema


def _input(type_: Any) -> JsonSchema:
    """An optional value is shown as one to leave out, since many MCP clients take only one type for each."""
    inner = g.get_nullable_type(type_)
    if g.is_list_type(inner):
        return {"type": "array", "items": _input(inner.of_type)}
    if not g.is_input_object_type(inner):
        return _leaf(inner)
    fields = {
        name: OperationVariable(field.type, field.ast_node.default_value, field.description)
        for name, field in inner.fields.items()
    }
    return variables_schema(fields)


def _leaf(type_: Any) -> JsonSchema:
    if g.is_enum_type(type_):
        return {"type": "string", "enum": list(type_.values)}
    return dict(_SCALARS.get(type_.name, {}))


def _described(schema: JsonSchema, description: str | None) -> JsonSchema:
    return {**schema, "description": description} if description else schema


def result_schema(schema: g.GraphQLSchema, operation: StoredOperation) -> JsonSchema:
    root = schema.query_type if operation.is_query else schema.mutation_type
    whole = _output(g.GraphQLNonNull(root), [operation.definition], operation.document)
    key = only_key(operation)
    return whole["properties"][key] if key else whole


def only_key(operation: StoredOperation) -> str | None:
    """The key of the operation's one field, whose value stands for the whole result."""
    keys = {_key(node) for node in _fields([operation.definition], operation.document)}
    return keys.pop() if len(keys) == 1 else None


def _output(type_: Any, nodes: list[Any], document: g.DocumentNode) -> JsonSchema:
    inner = g.get_nullable_type(type_)
    schema: JsonSchema
    if g.is_list_type(inner):
        schema = {"type": "array", "items": _output(inner.of_type, nodes, document)}
    elif g.is_leaf_type(inner):
        schema = _leaf(inner)
    else:
        schema = {"type": "object", "properties": dict(_properties(inner, nodes, document))}
    if inner is type_ and "type" in schema:
        schema["type"] = [schema["type"], "null"]
        if "enum" in schema:
            schema["enum"].append(None)
    return schema


def _properties(type_: Any, nodes: list[Any], document: g.DocumentNode) -> Iterator[tuple[str, JsonSchema]]:
    by_key: dict[str, list[g.FieldNode]] = {}
    for node in _fields(nodes, document):
        by_key.setdefault(_key(node), []).append(node)
    for key, same in by_key.items():
        field = type_.fields.get(same[0].name.value)  # There is none for `__typename`.
        yield key, _described(_output(field.type, same, document), field.description) if field else {}


def _fields(parents: Iterable[Any], document: g.DocumentNode) -> Iterator[g.FieldNode]:
    """What the nodes select, also through fragments."""
    for node in (node for parent in parents for node in parent.selection_set.selections):
        if isinstance(node, g.FieldNode):
            yield node
        elif isinstance(node, g.FragmentSpreadNode):
            fragments = (one for one in document.definitions if isinstance(one, g.FragmentDefinitionNode))
            yield from _fields([one for one in fragments if one.name.value == node.name.value], document)
        else:
            yield from _fields([node], document)


def _key(node: g.FieldNode) -> str:
    return (node.alias or node.name).value
