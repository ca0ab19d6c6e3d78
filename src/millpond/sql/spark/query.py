"""An analysed query: its columns, its lineage, and its text for each engine."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from sqlglot import exp

from millpond.diagnostics import Diagnostic, ProjectError, RunError, Text
from millpond.sql import types as t
from millpond.sql.places import origin_of
from millpond.sql.session import Session
from millpond.sql.spark.analysis import calls, expressions, queries, subqueries
from millpond.sql.spark.analysis.scope import Analysis, Relation, Scope
from millpond.sql.spark.file_columns import GENERATED_NAME, AddFileTable, with_references_resolved
from millpond.sql.spark.syntax.parsing import parse_query
from millpond.sql.spark.syntax.spark_text import edited_text, generated_text
from millpond.sql.spark.syntax.tokens import TOO_DEEP
from millpond.sql.spark.translation.values import (
    TABLE_MARK,
    UNTRANSLATED,
    SourceColumn,
    Unsupported,
    finish,
    python_functions_in,
)

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_HANDLERS = {**expressions.HANDLERS, **subqueries.HANDLERS, **calls.HANDLERS, exp.Query: queries.query}
_SCAN = re.compile(rf"{TABLE_MARK}(\d+)_")


class Query:
    """A Spark query that has been checked. It knows its columns and their sources, and gives each engine its SQL."""

    def __init__(self, text: str | None, tree: exp.Expr, analysis: Analysis, result: Relation) -> None:
        self._text = text
        self._analysis = analysis
        self._result = result
        self.tree = tree
        """As it was parsed or given. It is not to be changed."""
        schema = t.StructType(tuple([t.Field(column.name, column.value.type) for column in result.columns]))
        undecided = result.open or (analysis.incomplete and t.holds(schema, t.UNKNOWN))
        self.schema: t.Schema | None = None if undecided else schema
        """None while it depends on columns that are not known yet."""
        self.tables: tuple[str, ...] = tuple(dict.fromkeys([key for key, _ in analysis.scans]))

    @property
    def is_volatile(self) -> bool:
        """Whether it calls a function such as `rand`. Users' functions and those that only Spark has do not count."""
        return self._analysis.is_volatile

    @property
    def is_row_wise(self) -> bool:
        """Whether it is a repeatable projection and filter of one table, which is cheap and safe to read twice."""
        return self._analysis.row_wise and len(self._analysis.scans) == 1 and not self.is_volatile

    def type_of(self, node: exp.Expr) -> t.DataType | None:
        """The type of an expression in `tree`. None for a node that is no expression."""
        value = self._analysis.values.get(id(node))
        return value.type if value else None

    def columns_of(self, node: exp.Expr) -> list[t.Field] | None:
        """What a query, source, lateral view or item of a select list in `tree` gives, if that is known."""
        columns = self._analysis.columns.get(id(node))
        return None if columns is None else [t.Field(column.name, column.value.type) for column in columns]

    def calls_user_function(self, node: exp.Expr) -> bool:
        """Whether this call in `tree` is of a function that the project defines."""
        return node.name.lower() in map(str.lower, self._analysis.session.functions)

    def duckdb(self, relations: Mapping[str, str]) -> str:
        """`relations` has the plain, unquoted name in DuckDB of each of `tables`."""
        if self.schema is None or self._analysis.incomplete or UNTRANSLATED in self._result.sql:
            raise RunError("this query cannot run on DuckDB before the types of its columns are known")

        def scan(match: re.Match[str]) -> str:
            key, columns = self._analysis.scans[int(match[1])]
            if len({column.name.lower() for column in columns}) < len(columns):  # Only their order tells them apart.
                return f"(SELECT * FROM {_quoted(relations[key])} AS _t({', '.join(c.value.sql for c in columns)}))"
            items = ", ".join([f"{_quoted(column.name)} AS {column.value.sql}" for column in columns])
            return f"(SELECT {items or 1} FROM {_quoted(relations[key])})"

        items = ", ".join([f"{column.value.sql} AS {_quoted(column.name or ' ')}" for column in self._result.columns])
        return finish(f"SELECT {items} FROM {_SCAN.sub(scan, self._result.sql)}")

    def spark(self, relations: Mapping[str, str]) -> str:
        """`relations` has the plain, unquoted name in Spark of each of `tables`."""
        if self._text is None:
            return generated_text(self.tree, self._analysis.edits, relations)
        return edited_text(self._text, self._analysis.edits, relations)

    @cached_property
    def lineage(self) -> dict[str, frozenset[SourceColumn]]:
        """For each column of the result, the (table, column) pairs that it is computed from."""
        return {column.name: column.value.sources for column in self._result.columns}

    @cached_property
    def deciding(self) -> frozenset[SourceColumn]:
        """The (table, column) pairs that filter, join, group, repeat or order rows, at any depth."""
        return frozenset(self._analysis.deciding)

    @cached_property
    def named(self) -> frozenset[SourceColumn]:
        """The (table, column) pairs behind each name that has a place in a user's text, used or not."""
        values = (self._analysis.values.get(id(node)) for node in self.tree.find_all(exp.Column) if node.meta)
        return frozenset(pair for value in values if value for pair in value.sources)

    @cached_property
    def python_functions(self) -> frozenset[str]:
        """The slow functions that the DuckDB text calls."""
        return python_functions_in(self._result.sql)


def analyze(
    sql: Text | str | exp.Expr,
    tables: Mapping[str, t.Schema | None],
    session: Session,
    add_file_table: AddFileTable = lambda key, name: False,
) -> Query:
    """Checks a Spark query over `tables`, whose keys are in lower case. A `ProjectError` has every mistake in it.

    For `input_file_name()` and `_metadata`, it calls `add_file_table`, which is to add to `tables`.
    """
    if isinstance(sql, exp.Expr):
        text = None
        tree = sql
    else:
        text = sql.value if isinstance(sql, Text) else sql
        tree = parse_query(sql)
    analysis = Analysis(tables, session, _HANDLERS, is_written="written" in tree.meta)
    try:
        result = Scope(analysis).query(tree)
    except RecursionError:
        raise ProjectError(TOO_DEEP, origin_of(tree), "split it into several steps") from None
    if analysis.file_references:
        return _over_files(tree, analysis, add_file_table)
    if any(t.holds(column.value.type, t.TIME) for column in result.columns):
        analysis.report(Unsupported("a result of the type time"), tree)
    if analysis.diagnostics:
        raise ProjectError(sorted(analysis.diagnostics, key=_position))
    return Query(text, tree, analysis, result)


def _over_files(tree: exp.Expr, analysis: Analysis, add_file_table: AddFileTable) -> Query:
    try:
        resolved = with_references_resolved(tree, analysis.file_references, add_file_table)
    except ProjectError as error:
        raise ProjectError(sorted([*analysis.diagnostics, *error.diagnostics], key=_position)) from None
    try:
        return analyze(resolved, analysis.tables, analysis.session, add_file_table)
    except ProjectError as error:
        raise ProjectError(dict.fromkeys(map(_in_users_words, error.diagnostics))) from None


def _in_users_words(found: Diagnostic) -> Diagnostic:
    hint = found.hint and GENERATED_NAME.sub("_metadata", found.hint)
    return Diagnostic(GENERATED_NAME.sub("_metadata", found.message), found.origin, hint)


def prepare_duckdb(connection: DuckDBPyConnection, query: Query) -> None:
    """Registers the Python functions that the query needs and the connection does not have yet."""
    if query.python_functions:
        from millpond.sql.spark.python import register

        register(connection, query.python_functions)


def _position(diagnostic: Diagnostic) -> tuple[str, int]:
    return (diagnostic.origin.file, diagnostic.origin.offset) if diagnostic.origin else ("", 0)


def _quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))
