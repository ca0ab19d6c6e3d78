"""Builds a schema, and makes sure that each of its fields stands for something."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, TypeVar

import graphql as g
from graphql.validation.validate import validate_sdl

from millpond.api.schema.generating import CUSTOM_SCALARS, PAGE_INFO, SCALARS, generate
from millpond.api.schema.service import Service
from millpond.diagnostics import Diagnostic, Origin, ProjectError, Source, suggest
from millpond.sql.flink.types import NUMBERS, FlinkColumn, Type
from millpond.sqrl.script import Function, Mutation

T = TypeVar("T")
_API_DIRECTIVE = """
enum _McpMethodType { NONE TOOL RESOURCE }
enum _RestMethodType { NONE GET POST }
directive @api(mcp: _McpMethodType, rest: _RestMethodType, uri: String) on QUERY | MUTATION | FIELD_DEFINITION
"""
_KINDS = {"Boolean": ("BOOLEAN",), "Int": NUMBERS, "Float": NUMBERS, "Long": NUMBERS}
"""Any other scalar can hold any single value."""


def find(named: Mapping[str, T], name: str) -> T | None:
    """A schema may spell a name in another letter case."""
    if name in named:
        return named[name]
    return next((item for key, item in named.items() if key.lower() == name.lower()), None)


def is_page(type_: g.GraphQLOutputType, function: Function) -> bool:
    inner = g.get_nullable_type(type_)
    has_own = any(column.name.lower() == "results" for column in function.columns)
    return isinstance(inner, g.GraphQLObjectType) and "results" in inner.fields and not has_own


def is_list(type_: Any) -> bool:
    return g.is_list_type(g.get_nullable_type(type_))


def origin_in(source: Source, error: g.GraphQLError) -> Origin:
    return source.origin(min(next(iter(error.positions or ()), 0), len(source.text)))


def build_schema(service: Service) -> g.GraphQLSchema:
    source = service.written or Source("the generated schema", generate(service))
    try:
        document = _completed(g.parse(source.text, no_location=not service.written))
        errors = validate_sdl(document) if service.written else []
        schema = None if errors else g.build_ast_schema(document, assume_valid_sdl=True)
    except g.GraphQLError as error:
        schema = None
        errors = [error]
    except (TypeError, RecursionError) as error:
        raise ProjectError(f"cannot read the schema: {error}", source.origin(0)) from None
    if not schema or (errors := g.validate_schema(schema)):
        raise ProjectError(Diagnostic(error.message, origin_in(source, error)) for error in errors)
    if service.written and (mistakes := list(_Binding(service, source).mistakes(schema))):
        raise ProjectError(dict.fromkeys(mistakes))
    _keep_digits(schema)
    return schema


def _completed(document: g.DocumentNode) -> g.DocumentNode:
    """With the scalars and the directive that DataSQRL's schemas and operations take for granted."""
    defined = {name.value for node in document.definitions if (name := getattr(node, "name", None))}
    implied = g.parse("".join(f"scalar {name} " for name in CUSTOM_SCALARS) + _API_DIRECTIVE, no_location=True)
    nodes: Sequence[Any] = implied.definitions
    return g.DocumentNode(definitions=(*document.definitions, *(n for n in nodes if n.name.value not in defined)))


def _keep_digits(schema: g.GraphQLSchema) -> None:
    """The library's `Float` would round a decimal, on the way in and on the way out."""
    exact = g.GraphQLScalarType(
        "ExactFloat",
        coerce_input_value=_exact_value,
        coerce_input_literal=_exact_literal,
        description=g.GraphQLFloat.description,
    )
    exact.name = "Float"  # The constructor refuses this name.

    def swapped(type_: Any) -> Any:
        if g.is_wrapping_type(type_):
            return type(type_)(swapped(type_.of_type))
        return exact if type_ is g.GraphQLFloat else type_

    for name, type_ in schema.type_map.items():
        for field in getattr(type_, "fields", {}).values() if not name.startswith("__") else ():
            for typed in (field, *getattr(field, "args", {}).values()):
                typed.type = swapped(typed.type)
    schema.type_map["Float"] = exact


def _exact_value(value: Any) -> Any:
    return value if isinstance(value, Decimal) or type(value) is int else g.GraphQLFloat.coerce_input_value(value)


def _exact_literal(node: Any) -> Any:
    return Decimal(node.value) if isinstance(node, g.FloatValueNode | g.IntValueNode) else g.Undefined


class _Binding:
    def __init__(self, service: Service, source: Source) -> None:
        self._service = service
        self._source = source
        self._seen: set[tuple[str, Function]] = set()

    def mistakes(self, schema: g.GraphQLSchema) -> Iterator[Diagnostic]:
        service = self._service
        for root, known in ((schema.query_type, service.queries), (schema.subscription_type, service.subscriptions)):
            for name, field in root.fields.items() if root else ():
                if function := find(known, name):
                    yield from self._call(name, field, function)
                else:
                    what = "table or function with an endpoint" if root is schema.query_type else "subscription"
                    yield self._at(field, f"there is no {what} named '{name}'", suggest(name, known))
                if root is schema.subscription_type and is_list(field.type):
                    yield self._at(field, "a subscription gives one row at a time, not a list")
        for name, field in schema.mutation_type.fields.items() if schema.mutation_type else ():
            if mutation := find(service.mutations, name):
                yield from self._mutation(field, mutation)
            else:
                yield self._at(field, f"there is no mutation table named '{name}'", suggest(name, service.mutations))

    def _call(self, name: str, field: g.GraphQLField, function: Function) -> Iterator[Diagnostic]:
        parameters = {one.name: one for one in function.parameters if one.source == "argument"}
        for key, argument in field.args.items():
            if parameter := find(parameters, key):
                yield from self._value(key, argument, parameter.type)
            elif key not in ("limit", "offset"):
                yield self._at(argument, f"'{function.name}' has no argument '{key}'", suggest(key, parameters))
            elif g.get_nullable_type(argument.type) is not g.GraphQLInt:
                yield self._at(argument, f"'{key}' must be an Int")
        for key, parameter in parameters.items():
            if not parameter.type.nullable and not find(field.args, key):
                yield self._at(field, f"'{name}' lacks the required argument '{key}'")
        result: Any = g.get_named_type(field.type)
        if is_page(field.type, function):
            yield from self._page(result)
            result = g.get_named_type(result.fields["results"].type)
        if not g.is_object_type(result):
            yield self._at(field, f"'{name}' gives rows, which {result} cannot hold", "use a `type`")
        elif (result.name, function) not in self._seen:
            self._seen.add((result.name, function))
            yield from self._fields(result, function.name, function.columns, self._service.relationships(function))

    def _page(self, page: g.GraphQLObjectType) -> Iterator[Diagnostic]:
        for name, field in page.fields.items():
            if name not in ("results", "pagination"):
                yield self._at(field, f"a page has no field '{name}'", "it has results and pagination")
            for key, inner in getattr(g.get_named_type(field.type), "fields", {}).items():
                if name == "pagination" and key not in PAGE_INFO:
                    yield self._at(inner, f"pagination has no field '{key}'", suggest(key, PAGE_INFO))

    def _mutation(self, field: g.GraphQLField, mutation: Mutation) -> Iterator[Diagnostic]:
        events = [g.get_named_type(argument.type) for argument in field.args.values()]
        if len(events) != 1 or not g.is_input_object_type(events[0]):
            yield self._at(field, "a mutation takes one argument: an `input`, or a list of them")
            return
        if is_list(field.type) != is_list(next(iter(field.args.values())).type):
            yield self._at(field, "a mutation gives a list if it takes one, and only then")
        given = [column for column in mutation.columns if column.name not in mutation.generated]
        yield from self._fields(events[0], mutation.name, given)
        if g.is_object_type(result := g.get_named_type(field.type)):
            yield from self._fields(result, mutation.name, mutation.columns)
        else:
            yield self._at(field, f"a mutation gives the stored row, which {result} cannot hold", "use a `type`")

    def _fields(
        self, type_: Any, owner: str, columns: Iterable[FlinkColumn], relationships: Mapping[str, Function] = {}
    ) -> Iterator[Diagnostic]:
        known = {column.name: column for column in columns}
        for name, field in type_.fields.items():
            if name not in known and (relationship := find(relationships, name)):
                yield from self._call(name, field, relationship)
            elif column := find(known, name):
                yield from self._value(name, field, column.type)
            else:
                hint = suggest(name, [*known, *relationships], listing="it has")
                yield self._at(field, f"'{owner}' has nothing for the field '{name}' of {type_}", hint)
        for name, column in known.items() if g.is_input_object_type(type_) else ():
            if not column.type.nullable and not find(type_.fields, name):
                yield self._at(type_, f"{type_} lacks '{name}', which is NOT NULL")

    def _value(self, name: str, field: Any, column_type: Type) -> Iterator[Diagnostic]:
        type_ = g.get_nullable_type(field.type)
        if getattr(field, "args", None):
            yield self._at(field, f"'{name}' is a column, which takes no arguments")
        while g.is_list_type(type_) and column_type.kind in ("ARRAY", "MULTISET"):
            type_ = g.get_nullable_type(type_.of_type)
            column_type = column_type.items[0]
        if column_type.kind == "ROW" and (g.is_object_type(type_) or g.is_input_object_type(type_)):
            yield from self._fields(type_, name, column_type.fields)
        elif not _fits(type_, column_type):
            yield self._at(field, f"'{name}' is {column_type}, which {type_} cannot hold")

    def _at(self, part: Any, message: str, hint: str | None = None) -> Diagnostic:
        return Diagnostic(message, self._source.origin(part.ast_node.name.loc.start), hint)


def _fits(type_: Any, column_type: Type) -> bool:
    if not g.is_leaf_type(type_):
        return False
    if g.is_enum_type(type_):
        return column_type.kind == "STRING"
    if type_.name in _KINDS:
        return column_type.kind in _KINDS[type_.name]
    return type_.name not in ("String", "ID") or SCALARS.get(column_type.kind, "JSON") != "JSON"
