"""The queries that run on request: endpoints of tables, table functions, relationships and tests."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from millpond import sql
from millpond.diagnostics import ProjectError, suggest
from millpond.sql.flink import types as f
from millpond.sql.flink.catalog import FlinkCatalog, Stored, Translated, View
from millpond.sql.flink.queries import full_order, translate
from millpond.sql.flink.syntax import nodes as n
from millpond.sql.flink.syntax.tokens import Place
from millpond.sql.flink.terms import Refusal, Term
from millpond.sql.trees import column
from millpond.sqrl.actions import in_flinks_words
from millpond.sqrl.hints import Preface
from millpond.sqrl.script import CALLS, Function, FunctionParameter, ScriptTable
from millpond.sqrl.units import schemas_read

_CLAIM = "auth."


def function_of(
    view: View, preface: Preface, at: Place, parent: ScriptTable | None = None
) -> tuple[Function, Translated]:
    parameters = _parameters(view.parameters, preface)

    def value(parameter: FunctionParameter) -> Term:
        return Term(column(f"p{parameters.index(parameter)}", CALLS), parameter.type)

    def parent_column(name: str) -> Term:
        assert parent
        found = next((column for column in parent.columns if column.name.lower() == name.lower()), None)
        if not found:
            hint = suggest(name, (column.name for column in parent.columns), listing="its columns are")
            raise Refusal(f"unknown column '{name}' in '{parent.name}'", hint)
        if (parameter := FunctionParameter(found.name, found.type, "parent")) not in parameters:
            parameters.append(parameter)
        return value(parameter)

    result = translate(view, [*map(value, parameters)], on_request=True, parent=parent_column if parent else None)
    function = Function(
        view.name,
        documented(result.shape.columns, preface),
        result.tree,
        tuple(result.reads),
        tuple(parameters),
        full_order(result.shape),
        result.limit,
        hints=preface.hints,
        doc=preface.doc,
        origin=at.origin,
        written=len(result.shape.order),
        clock_columns=result.shape.clock_columns,
    )
    return function, result


def check(function: Function, translated: Translated, session: sql.Session) -> None:
    """What only the analysis of its Spark SQL shows, such as a column that is not grouped."""
    tables = {id_.lower(): schema for id_, schema in schemas_read(translated).items()}
    try:
        sql.analyze(function.batched, {**tables, CALLS: function.calls_schema}, session)
    except ProjectError as error:
        placed = (replace(found, origin=found.origin or function.origin) for found in error.diagnostics)
        raise ProjectError(map(in_flinks_words, placed)) from None


def _parameters(definitions: Sequence[n.ColumnDefinition], preface: Preface) -> list[FunctionParameter]:
    parameters = []
    seen = set()
    for given in definitions:
        if given.name.lower() in seen:
            raise given.at.error(f"there is an argument '{given.name}' already")
        seen.add(given.name.lower())
        if given.metadata and not given.metadata.startswith(_CLAIM):
            raise given.at.error(f"an argument cannot come from '{given.metadata}'", "name a claim, as in 'auth.sub'")
        if given.type:
            claim = given.metadata and given.metadata[len(_CLAIM) :]
            doc = given.doc or preface.argument_docs.get(given.name)
            parameters.append(FunctionParameter(given.name, given.type, "claim" if claim else "argument", claim, doc))
    return parameters


def documented(columns: Sequence[f.FlinkColumn], preface: Preface) -> tuple[f.FlinkColumn, ...]:
    return tuple(column._replace(doc=preface.column_docs.get(column.name, column.doc)) for column in columns)


def endpoint_of(name: str, table: ScriptTable, stored: Stored, preface: Preface, at: Place) -> Function:
    """All rows of a table, or those that match the arguments which a hint asks for."""
    types = {column.name: column.type for column in table.columns}
    arguments = []
    tests = list[n.Expression]()
    for hint in ("query_by_all", "query_by_any"):
        for key in preface.columns(hint, list(types)):
            is_optional = hint == "query_by_any"
            given = n.ParameterReference(at, key)
            arguments.append(n.ColumnDefinition(at, key, types[key].or_null(is_optional)))
            equal = n.FunctionCall(at, "=", [n.Name(at, [key]), given])
            tests.append(
                n.FunctionCall(at, "or", [n.FunctionCall(at, "is null", [given]), equal]) if is_optional else equal
            )
    source = n.TableReference([name], at=at)
    query = n.Select([(n.Star(at), None)], source, n.FunctionCall(at, "and", tests) if tests else None, at=at)
    function, _ = function_of(View(name, query, FlinkCatalog({name: stored}), tuple(arguments)), preface, at)
    return replace(function, kind="table", base=table.base, limit=table.limit, columns=table.columns)
