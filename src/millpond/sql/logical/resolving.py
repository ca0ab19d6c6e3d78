"""Turns the expressions of one SELECT into formulas, and notes what they need beyond their own row."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from sqlglot import exp

from millpond.sql import types as t
from millpond.sql.logical.formulas import (
    Computation,
    Formula,
    OpaqueValue,
    RunFact,
    children_of,
    has_exact_equality,
    shape_of,
)
from millpond.sql.logical.operators import Equality, LogicalPlan, NamedFormula, WindowOrder
from millpond.sql.spark.analysis.calls import CALL_WRAPPERS, CLOCKS, TAKE_A_UNIT
from millpond.sql.spark.analysis.stars import is_star
from millpond.sql.spark.analysis.windows import sorted_by
from millpond.sql.spark.query import Query
from millpond.sql.spark.rules.registry import find_rules
from millpond.sql.spark.rules.spark_only import SPARK_ONLY_AGGREGATES

CLOCK = "the clock"
"""The name of the fact that `current_timestamp` and its like read."""

_FACTS = "millpond.facts"
_CLOCKS = (*CLOCKS, "current_time", "localtime")
_VOLATILE_ON_SPARK = ("randstr", "uniform", "spark_partition_id", "java_method", "reflect", "try_reflect")
# A struct takes its field names from how its operands are written, and a window of time repeats rows.
_NOT_BY_VALUE = ("struct", "arrays_zip", "window", "session_window")
_BEYOND_THE_ROW = (
    *("identifier", "session_window", "current_user", "session_user", "user"),
    *("input_file_block_start", "input_file_block_length"),
)


def stand_in(node: exp.Expr, facts: frozenset[str] = frozenset()) -> exp.Expr:
    """Marks a node whose value in a run will be another: made from these facts of the run, or else unknown."""
    node.meta[_FACTS] = facts
    return node


class WindowCall(NamedTuple):
    """A call of a window function."""

    node: exp.Expr
    keys: frozenset[Formula]
    result: Formula
    sorting: Sequence[WindowOrder]


@dataclass
class Needs:
    """What some expressions need beyond their own row."""

    aggregates: list[tuple[exp.Expr, Formula]] = field(default_factory=list)
    windows: list[WindowCall] = field(default_factory=list)
    subqueries: list[tuple[exp.Expr, LogicalPlan]] = field(default_factory=list)
    doubts: list[exp.Expr] = field(default_factory=list)
    """Calls that may depend on other rows in a way that is not known."""


@dataclass
class NameResolver:
    """The names that the expressions over one relation can see. The query is known to have no mistakes."""

    query: Query
    plan_subquery: Callable[[exp.Expr, NameResolver], LogicalPlan]
    ctes: Mapping[str, LogicalPlan]
    gaps: list[exp.Expr]
    """The nodes of the whole query whose columns are not known."""
    columns: Sequence[NamedFormula] = ()
    outer: NameResolver | None = None
    needs: Needs = field(default_factory=Needs)
    aliases: dict[str, Formula] = field(default_factory=dict)
    aliases_compete: bool = False
    """In HAVING and ORDER BY, a name may mean an alias although a column has it too."""
    windows: Mapping[str, exp.Expr] = field(default_factory=dict)
    _variables: list[dict[str, Formula]] = field(default_factory=list)

    def over(self, columns: Sequence[NamedFormula]) -> NameResolver:
        """The resolver for a relation of the query that is planned in this one."""
        return NameResolver(self.query, self.plan_subquery, self.ctes, self.gaps, columns, self)

    def formula(self, node: exp.Expr) -> Formula:
        """The value of an expression."""
        type_ = self.query.type_of(node)
        if (facts := node.meta.get(_FACTS)) is not None:
            return RunFact(type_, facts) if facts else OpaqueValue(type_, self._operands(node))
        if isinstance(node, exp.Paren):
            return self.formula(node.this)
        if is_star(node):
            return OpaqueValue(type_, [column.formula for column in self.columns])
        if isinstance(node, exp.Column) or (isinstance(node, exp.Identifier) and type_):
            return self._column(node)
        if isinstance(node, exp.Query):
            plan = self.plan_subquery(node, self)
            self.needs.subqueries.append((node, plan))
            return OpaqueValue(type_, [column.formula for column in plan.columns])
        if isinstance(node, exp.Lambda):
            return self._lambda(node)
        if isinstance(node, (exp.Anonymous, *CALL_WRAPPERS)):
            return self._call(node)
        if isinstance(node, exp.Tuple | exp.Alias):
            return OpaqueValue(type_, self._operands(node))
        if isinstance(node, exp.Dot):
            return _field(self.formula(node.this), node.expression.name, type_)
        return Computation(type_, shape_of(node), self._operands(node))

    def conditions(self, node: exp.Expr | None) -> tuple[list[Formula], list[Equality]]:
        """The parts of a condition that must all hold, and the equalities among them."""
        conditions = []
        equalities = []
        for part in _conjuncts(node):
            condition = self.formula(part)
            conditions.append(condition)
            if isinstance(part, exp.EQ | exp.NullSafeEQ) and isinstance(condition, Computation):
                equalities += equality(*condition.operands)
        return conditions, equalities

    def find(self, parts: Sequence[str]) -> tuple[NamedFormula, int] | None:
        """The column of this relation that a dotted name starts with, and how many of the parts name it."""
        for length in range(min(len(parts), 4) - 1, -1, -1):
            for column in self._by_name.get(parts[length], ()):
                if column.qualifier[-length:] == tuple(parts[:length]) if length else not column.hidden:
                    return column, length + 1
        return None

    @cached_property
    def _by_name(self) -> dict[str, list[NamedFormula]]:
        found: dict[str, list[NamedFormula]] = {}
        for column in self.columns:
            found.setdefault(column.name, []).append(column)
        return found

    def _operands(self, node: exp.Expr) -> list[Formula]:
        return [self.formula(child) for child in children_of(node)]

    def _column(self, node: exp.Column | exp.Identifier) -> Formula:
        parts = [part.name.lower() for part in (node.parts if isinstance(node, exp.Column) else [node])]
        if not (found := self._resolve(parts)):
            self.gaps.append(node)
            return OpaqueValue(t.UNKNOWN)
        formula, used = found
        for position in range(used, len(parts)):
            is_last = position == len(parts) - 1
            formula = _field(formula, parts[position], self.query.type_of(node) if is_last else None)
        return formula

    def _resolve(self, parts: Sequence[str]) -> tuple[Formula, int] | None:
        for variables in reversed(self._variables):
            if parts[0] in variables:
                return variables[parts[0]], 1
        alias = self.aliases.get(parts[0])
        if found := self.find(parts):
            formula = found[0].formula
            if alias and self.aliases_compete and found[1] == 1 and alias != formula:
                return OpaqueValue(t.UNKNOWN, [alias, formula]), 1
            return formula, found[1]
        if alias:
            return alias, 1
        return self.outer._resolve(parts) if self.outer else None

    def _lambda(self, node: exp.Lambda) -> Formula:
        self._variables.append({name.name.lower(): OpaqueValue(t.UNKNOWN) for name in node.expressions})
        body = self.formula(node.this)
        self._variables.pop()
        return OpaqueValue(None, [body])

    def _call(self, whole: exp.Expr) -> Formula:
        type_ = self.query.type_of(whole)
        node = whole
        modifiers = []
        while isinstance(node, CALL_WRAPPERS):
            if isinstance(node, exp.Filter | exp.WithinGroup):
                modifiers.append(self.formula(node.expression))
            node = node.this
        name = node.name.lower()
        if node.meta.get("bare") and (column := self.find([name])):
            return column[0].formula
        if name in _CLOCKS and (not node.expressions or name == "current_time"):
            return RunFact(type_, frozenset({CLOCK}))
        operands = [*self._arguments(name, node.expressions), *modifiers]
        if isinstance(whole, exp.Window) or name == "monotonically_increasing_id":
            return self._window(whole, name, operands)
        if node is whole and self.query.calls_user_function(node):
            return OpaqueValue(type_, operands, name)
        rules = find_rules(name)
        if node is not whole or name in SPARK_ONLY_AGGREGATES or (rules and rules[0].kind == "aggregate"):
            result = OpaqueValue(type_, operands, name)
            self.needs.aggregates.append((node, result))
            return result
        is_volatile = rules[0].volatile if rules else name in _VOLATILE_ON_SPARK
        # With a seed, a random value depends on the position of its row.
        if name in _BEYOND_THE_ROW or (name in ("rand", "random", "randn", "uuid") and operands):
            self.needs.doubts.append(node)
        if is_volatile or not rules or name in _NOT_BY_VALUE or not isinstance(node.this, str):
            return OpaqueValue(type_, operands, name, volatile=is_volatile)
        return Computation(type_, shape_of(node), operands)

    def _arguments(self, name: str, nodes: Sequence[exp.Expr]) -> list[Formula]:
        if name == "count" and nodes and isinstance(nodes[0], exp.Star):
            return []
        if name in TAKE_A_UNIT and len(nodes) == 3:
            nodes = [exp.Var(this=nodes[0].name.upper()), *nodes[1:]]
        return [self.formula(node) for node in nodes]

    def _window(self, node: exp.Expr, function: str, arguments: Sequence[Formula]) -> Formula:
        definition = node
        for _ in self.windows:
            definition = self.windows.get(definition.alias.lower(), definition)
        keys = [self.formula(key) for key in definition.args.get("partition_by") or ()]
        order = definition.args.get("order")
        sorting = [self._sort_key(key) for key in (order.expressions if order else ())]
        frame = [self.formula(spec)] if (spec := definition.args.get("spec")) else []
        varying = [one for one in (*keys, *(key.formula for key in sorting)) if not one.is_uniform]
        result = OpaqueValue(self.query.type_of(node), [*arguments, *varying, *frame], function)
        self.needs.windows.append(WindowCall(node, frozenset(keys), result, sorting))
        return result

    def _sort_key(self, key: exp.Expr) -> WindowOrder:
        is_descending = bool(key.args.get("desc"))
        nulls_first = key.args.get("nulls_first")
        return WindowOrder(
            self.formula(sorted_by(key)), is_descending, not is_descending if nulls_first is None else nulls_first
        )


def equality(first: Formula, second: Formula) -> list[Equality]:
    """The pair, if being equal makes them the same value. That is not so for '07' and 7, or for 0.0 and -0.0."""
    return [(first, second)] if has_exact_equality(first.type) and first.type == second.type else []


def _field(struct: Formula, name: str, type_: t.DataType | None) -> Formula:
    shape = shape_of(exp.Dot(this=exp.Null(), expression=exp.Null()))
    return Computation(type_, shape, (Computation(None, shape_of(exp.Identifier(this=name)), ()), struct))


def _conjuncts(node: exp.Expr | None) -> Iterator[exp.Expr]:
    pending = [node] if node else []
    while pending:
        part = pending.pop()
        if isinstance(part, exp.Paren):
            pending.append(part.this)
        elif isinstance(part, exp.And):
            pending += [part.expression, part.this]
        else:
            yield part
