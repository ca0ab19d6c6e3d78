"""The state of one analysis, and the names that an expression can see.

Every column of every relation gets a name that is unique in the query. So the DuckDB text needs no qualifiers, no name
can capture another, and one more layer of `SELECT *, ...` can be put around anything.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

from sqlglot import exp

from millpond.diagnostics import Diagnostic, ProjectError, suggest
from millpond.sql import types as t
from millpond.sql.places import origin_of
from millpond.sql.session import Session
from millpond.sql.spark.syntax.spark_text import Edits
from millpond.sql.spark.syntax.tokens import DIALECT
from millpond.sql.spark.translation.values import (
    COLUMN_MARK,
    UNTRANSLATED,
    Mistake,
    Mode,
    SourceColumn,
    Unsupported,
    Value,
    column_value,
    sources_of,
    unknown,
)


class ScopeColumn(NamedTuple):
    """A column that an expression can name."""

    name: str
    value: Value
    qualifier: tuple[str, ...] = ()
    hidden: bool = False
    """The key of a USING join, which only its qualified name reaches."""


class Relation(NamedTuple):
    """A table, join or subquery after analysis: its DuckDB SQL and its columns."""

    sql: str
    """Can follow FROM."""
    columns: list[ScopeColumn]
    open: tuple[tuple[str, ...], ...] = ()
    """The qualifiers under which there are more columns, not known yet."""

    def by_generated_name(self) -> dict[str, ScopeColumn]:
        """For each column that its SQL gives, the first of `columns` that is read from it."""
        return {name: column for column in reversed(self.columns) for name in column.value.columns()}


ONE_ROW = Relation("(SELECT 1)", [])
UNKNOWN_RELATION = Relation(f"({UNTRANSLATED})", [], ((),))
Handler = Callable[[Any, "Scope"], Any]


class Analysis:
    """What has been found out about one query so far. All of its scopes share it."""

    def __init__(
        self,
        tables: Mapping[str, t.Schema | None],
        session: Session,
        handlers: Mapping[type, Handler],
        *,
        is_written: bool,
    ) -> None:
        self.tables = tables
        self.session = session
        self.handlers = handlers
        self.is_written = is_written
        """Written as Spark SQL. Spark's limits on a query's shape do not hold for one that is built from Flink SQL."""
        self.mode = Mode(session.ansi, session.time_zone, (session.now or datetime.now(UTC)).astimezone(UTC))
        if session.nulls_for_errors and session.ansi:
            self.mode = self.mode.tried()
        self.diagnostics: list[Diagnostic] = []
        self.edits = Edits()
        self.scans: list[tuple[str, list[ScopeColumn]]] = []
        """Each mention of a table. Its text is written when the table's name in DuckDB is known."""
        self.deciding: set[SourceColumn] = set()
        """The sources of each clause that decides which rows come out, or in which order."""
        self.operands: list[Value] = []
        """The values that the expression which is being translated has used so far."""
        self.is_volatile = False
        """Whether any expression in the query is volatile."""
        self.values: dict[int, Value] = {}
        """By the `id` of its node, each expression's value. The name of a field has that of what it is taken from."""
        self.columns: dict[int, Sequence[ScopeColumn]] = {}
        """By the `id` of its node, what each query, source, lateral view and item of a select list gives."""
        self.repeated: set[str] = set()
        """The columns that a subquery selects a second time under the same name."""
        self.file_references: list[exp.Expr] = []
        """Each `input_file_name()`, and each `_metadata` that is no column of a table."""
        self.row_wise = True
        self.incomplete = False
        """Whether a table's columns are not known yet."""
        self._count = 0

    def number(self) -> int:
        self._count += 1
        return self._count

    def new_column(self) -> str:
        """A column name that is unique in the query."""
        return f"{COLUMN_MARK}{self.number()}_"

    def column_for(self, type_: t.DataType, *values: Value) -> Value:
        """A new column that will hold what is computed from these values."""
        return column_value(type_, self.new_column(), sources_of(values))

    def note_repeats(self, old: Sequence[ScopeColumn], new: Sequence[ScopeColumn]) -> None:
        """Finds the `repeated` among new columns, which hold the values of the old ones."""
        firsts: dict[str, str] = {}
        for source, column in zip(old, new, strict=True):
            name = column.name.lower()
            sql = source.value.sql
            if name in firsts and source.value.is_column and (sql == firsts[name] or sql in self.repeated):
                self.repeated.add(column.value.sql)
            firsts.setdefault(name, sql)

    def decide_by(self, *values: Value) -> None:
        """Records that these values filter, join, group, repeat or order rows."""
        self.deciding |= sources_of(values)
        self.operands += values

    def record(self, node: exp.Expr, relation: Relation) -> Relation:
        """Notes the columns that a node gives, if all are known."""
        if not relation.open:
            self.columns[id(node)] = relation.columns
        return relation

    def report(self, mistake: Mistake, node: exp.Expr) -> None:
        if isinstance(mistake, Unsupported) and self.session.engine == "spark":
            self.row_wise = False
            return
        diagnostic = Diagnostic(mistake.message, origin_of(mistake.node or node), mistake.hint)
        if diagnostic not in self.diagnostics:
            self.diagnostics.append(diagnostic)

    def check_clauses(self, node: exp.Expr, known: frozenset[str]) -> None:
        """sqlglot reads the syntax of many dialects. Whatever we do not translate must not pass unnoticed."""
        for key, value in node.args.items():
            if value and key not in known:
                part = value[0] if isinstance(value, list) else value
                place = part if isinstance(part, exp.Expr) else node
                self.report(Unsupported(describe(place)), place)


def describe(node: exp.Expr) -> str:
    text = " ".join(node.sql(DIALECT, comments=False).split()) or node.key
    return f"'{text[:60]}...'" if len(text) > 60 else f"'{text}'"


class SelectStep(NamedTuple):
    """A column that is computed after grouping, and before the select list."""

    column: str
    sql: str
    needs: frozenset[str]
    """The columns of the steps that it uses."""
    is_generator: bool = False


@dataclass
class SelectBlock:
    """What the expressions of one SELECT need to have computed before them."""

    aggregates: dict[str, str] = field(default_factory=dict)
    aggregate_calls: int = 0
    """How many aggregates have been written so far, repeated ones included."""
    aggregated: set[str] = field(default_factory=set)
    """The SQL of the result of each call of an aggregate."""
    windowed: dict[str, list[str]] = field(default_factory=dict)
    """The SQL of the result of each call of a window function, with the columns of its steps."""
    steps: list[SelectStep] = field(default_factory=list)
    """Windows, generators, and aliases that must be evaluated only once."""
    uses: dict[str, exp.Expr] = field(default_factory=dict)
    """Where each column is first used outside an aggregate."""
    windows: dict[str, exp.Expr] = field(default_factory=dict)
    expansions: dict[str, str] = field(default_factory=dict)
    """Lists of time windows, with the column that has one of them in each copy of a row."""
    sessions: dict[str, str] = field(default_factory=dict)
    """The span of time that a `session_window` gives each row, with the column of its session."""
    pivot_filter: str = ""
    outer_uses: int = 0
    """How often its subqueries have used one of its columns."""
    correlated: list[tuple[str, exp.Expr]] = field(default_factory=list)
    """The scalar subqueries of the select list that do, outside an aggregate."""
    lateral: set[int] = field(default_factory=set)
    """The positions in the select list that use an alias from further left."""
    subqueries: list[tuple[exp.Expr, Relation]] = field(default_factory=list)
    """Those of the select list."""
    filterable_sides: list[set[str]] = field(default_factory=list)
    """For a join's condition, the columns of each side from which it may drop rows beforehand."""

    def steps_in(self, *values: Value) -> frozenset[str]:
        """The columns of the steps that these values use."""
        parts = (part for value in values for part in value.parts())
        used = {column for part in parts for column in (part.column, *self.windowed.get(part.sql, ()))}
        return frozenset(step.column for step in self.steps if step.column in used)


class Scope:
    """Resolves the names in an expression, and translates it to a `Value`."""

    def __init__(
        self,
        analysis: Analysis,
        relation: Relation | None = None,
        outer: Scope | None = None,
        ctes: Mapping[str, Relation] | None = None,
    ) -> None:
        self.analysis = analysis
        self.outer = outer
        self.mode = analysis.mode
        self.relation = relation or ONE_ROW
        if ctes is None:
            ctes = outer.ctes if outer else {}
        self.ctes: Mapping[str, Relation] = ctes
        self.block = SelectBlock()
        self.clause = "FROM"
        self.variables: list[dict[str, Value]] = []
        self.aliases: dict[str, list[partial[Value]]] = {}
        self.aliases_first = False
        self._index: dict[str, list[ScopeColumn]] = {}
        for column in self.relation.columns:
            self._index.setdefault(column.name.lower(), []).append(column)

    def over(self, relation: Relation) -> Scope:
        """The scope of an expression over `relation`, in the query that is analysed in this scope."""
        return Scope(self.analysis, relation, self)

    def add_step(self, value: Value) -> Value:
        """A new column that holds a value, which is thus computed only once."""
        column = self.analysis.column_for(value.type, value)
        self.block.steps.append(SelectStep(column.sql, value.sql, self.block.steps_in(value)))
        return column._replace(operands=(value,))

    def supplies(self, *values: Value) -> bool:
        """Whether any of these values uses a column or an aggregate of this scope, or of one around it."""
        own = self.relation.by_generated_name()
        parts = (part for value in values for part in value.parts())
        if any(part.column in own or part.sql in self.block.aggregated for part in parts):
            return True
        return self.outer is not None and self.outer.supplies(*values)

    def add(self, column: ScopeColumn) -> None:
        self._index[column.name.lower()] = [column]

    def columns_named(self, name: str) -> list[ScopeColumn]:
        """The columns of this scope's own relation that a bare name reaches."""
        return [column for column in self._index.get(name.lower(), ()) if not column.hidden]

    def column_at(self, position: int) -> ScopeColumn:
        """A column of this scope's own relation, counted from 1."""
        visible = [column for column in self.relation.columns if not column.hidden]
        if self.relation.open:
            return ScopeColumn("", unknown())
        if not 1 <= position <= len(visible):
            raise Mistake(f"there is no column {position}: the input has {len(visible)}")
        return visible[position - 1]

    def value(self, node: exp.Expr) -> Value:
        """Translates an expression. A mistake is reported, and gives an unknown value that causes no further ones."""
        analysis = self.analysis
        outer_operands = analysis.operands
        analysis.operands = []
        try:
            handler = self.analysis.handlers.get(type(node))
            if handler is None:
                for part in node.iter_expressions():  # On Spark, the tables and clocks inside still count.
                    if isinstance(part, exp.Query | exp.Anonymous):
                        self.value(part)
                raise Unsupported(describe(node))
            translated: Value = handler(node, self)
            result = translated.computed_from(analysis.operands)
        except Mistake as mistake:
            self.analysis.report(mistake, node)
            return unknown()
        except ProjectError as error:  # From a type or a schema inside a string.
            self.analysis.report(Mistake(error.diagnostics[0].message, error.diagnostics[0].hint), node)
            return unknown()
        finally:
            analysis.operands = outer_operands
        analysis.operands.append(result)
        analysis.is_volatile |= result.is_volatile
        analysis.values[id(node)] = result
        return result

    def query(self, node: exp.Expr) -> Relation:
        """Translates a query. A mistake is reported, and gives a relation with unknown columns."""
        try:
            result: Relation = self.analysis.handlers[exp.Query](node, self)
        except Mistake as mistake:
            self.analysis.report(mistake, node)
            return UNKNOWN_RELATION
        self.analysis.record(node, result)
        return result

    def resolve(self, parts: Sequence[str], node: exp.Expr) -> tuple[Value, int]:
        """The value that a dotted name starts with, and how many of the parts name it."""
        folded = [part.lower() for part in parts]
        for variables in reversed(self.variables):
            if folded[0] in variables:
                return variables[folded[0]], 1
        scope: Scope | None = self
        levels = 0
        while scope:
            if found := scope._find(folded, node):
                if scope is not self and self.analysis.is_written and found[0].type != t.UNKNOWN:
                    scope.block.outer_uses += 1
                    self._check_outer_use(parts[found[1] - 1], levels)
                return found
            levels += scope.relation is not ONE_ROW
            scope = scope.outer
        raise self._unknown_name(parts, node)

    def _check_outer_use(self, name: str, levels: int) -> None:
        if levels > 1:
            raise Mistake(
                f"'{name}' is two queries further out, and a subquery sees only the one around it", "use a join"
            )
        if self.clause in ("an aggregate", "a window"):
            raise Unsupported(f"'{name}' of the outer query in {self.clause}")

    def _find(self, parts: list[str], node: exp.Expr) -> tuple[Value, int] | None:
        aliased = self.aliases.get(parts[0]) if self.aliases and self.clause != "an aggregate" else None
        if aliased and self.aliases_first and (len(parts) == 1 or not self._is_qualified(parts)):
            return self._alias(aliased, parts[0]), 1
        for length in range(min(len(parts), 4) - 1, -1, -1):
            columns = self._index.get(parts[length], ())
            qualifier = tuple(parts[:length])
            matches = [c for c in columns if (c.qualifier[-length:] == qualifier if length else not c.hidden)]
            if len(matches) > 1 and len({match.value.sql for match in matches}) > 1:
                raise self._ambiguous(matches)
            if matches:
                if self.clause != "an aggregate":
                    self.block.uses.setdefault(matches[0].value.sql, node)
                return matches[0].value, length + 1
        if self.relation.open and self._may_be_open(parts):
            return unknown(), len(parts)
        return (self._alias(aliased, parts[0]), 1) if aliased else None

    def _is_qualified(self, parts: list[str]) -> bool:
        qualifiers = [*self.relation.open, *(column.qualifier for column in self.relation.columns)]
        return any(parts[0] in qualifier for qualifier in qualifiers)

    def _may_be_open(self, parts: list[str]) -> bool:
        if len(parts) == 1 or any(parts[0] in qualifier for qualifier in self.relation.open):
            return True
        return not any(parts[0] in column.qualifier for column in self.relation.columns)

    @staticmethod
    def _alias(candidates: Sequence[Callable[[], Value]], name: str) -> Value:
        values = [candidate() for candidate in candidates]
        if len({(value.type, value.sql) for value in values}) > 1:
            raise Mistake(f"the name '{name}' is ambiguous: the select list has it {len(candidates)} times")
        return values[0]

    def _ambiguous(self, matches: list[ScopeColumn]) -> Mistake:
        if all(match.value.sql in self.analysis.repeated for match in matches[1:]):
            mistake = Unsupported(f"naming '{matches[0].name}', which a subquery selects twice,")
            mistake.hint = f"select it once, or {mistake.hint}"
            return mistake
        names = dict.fromkeys(f"{match.qualifier[-1]}.{match.name}" for match in matches if match.qualifier)
        hint = f"write {' or '.join(names)}" if len(names) > 1 else "give each column a name of its own"
        return Mistake(f"the column '{matches[0].name}' is ambiguous", hint)

    def _unknown_name(self, parts: Sequence[str], node: exp.Expr) -> Mistake:
        columns = list(self._visible())
        for length in range(len(parts) - 1, 0, -1):
            qualifier = tuple(part.lower() for part in parts[:length])
            if own := [column.name for column in columns if column.qualifier[-length:] == qualifier]:
                place = node.parts[length] if isinstance(node, exp.Column) else node
                hint = suggest(parts[length], own, listing="its columns are")
                return Mistake(f"unknown column '{parts[length]}' in '{parts[length - 1]}'", hint, place)
        names = [*(column.name for column in columns), *self.aliases, *(n for v in self.variables for n in v)]
        if len(parts) == 1:
            return Mistake(f"unknown column '{parts[0]}'", suggest(parts[0], names, listing="the columns are"))
        tables = [column.qualifier[-1] for column in columns if column.qualifier]
        hint = suggest(parts[0], [*tables, *names]) or suggest(parts[0], tables, listing="the tables here are")
        return Mistake(f"unknown table or column '{parts[0]}'", hint)

    def _visible(self) -> Iterable[ScopeColumn]:
        yield from self.relation.columns
        if self.outer:
            yield from self.outer._visible()
