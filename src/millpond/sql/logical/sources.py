"""Plans a FROM clause: tables, subqueries, joins, lateral views and pivots."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlglot import exp

from millpond.diagnostics import Origin
from millpond.sql import types as t
from millpond.sql.logical.formulas import Attribute, Formula, OpaqueValue, coalesced, converted
from millpond.sql.logical.operators import (
    Clause,
    Equality,
    Joining,
    JoinKind,
    LogicalPlan,
    NamedFormula,
    Operator,
    Projection,
    Regrouping,
    RowFilter,
)
from millpond.sql.logical.resolving import NameResolver, Needs, equality
from millpond.sql.spark.analysis.sources import is_nested_source, joins_and_views

_JOIN_KINDS: dict[str, JoinKind] = {"SEMI": "semi", "ANTI": "anti", "LEFT": "left", "RIGHT": "right", "FULL": "full"}


def projected(
    clause: Clause, branches: Sequence[LogicalPlan], types: Sequence[t.DataType] | None = None
) -> LogicalPlan:
    """All rows of the branches, in new columns that have the names of the first and, if given, these types."""
    columns = []
    for position, cells in enumerate(zip(*(branch.columns for branch in branches), strict=False)):
        definitions = [cell.formula for cell in cells]
        if types:
            definitions = [converted(one, types[position]) for one in definitions]
        columns.append(Attribute(definitions[0].type, definitions))
    root = Projection(clause, [branch.root for branch in branches], columns)
    names = (column.name for column in branches[0].columns)
    return LogicalPlan(root, [NamedFormula(name, column) for name, column in zip(names, columns, strict=False)])


def renamed(plan: LogicalPlan, names: Sequence[exp.Expr], qualifier: tuple[str, ...] = ()) -> LogicalPlan:
    columns = [column for column in plan.columns if not column.hidden]
    spelled = [name.name.lower() for name in names] or [column.name for column in columns]
    pairs = zip(spelled, columns, strict=False)
    return LogicalPlan(plan.root, [NamedFormula(name, column.formula, qualifier) for name, column in pairs])


@dataclass(frozen=True)
class SourcePlanner:
    """Plans the sources of one query."""

    tables: Mapping[str, LogicalPlan]
    origin: Origin | None

    def clause(self, label: str, node: exp.Expr | None) -> Clause:
        return Clause(label, node, self.origin)

    def from_clause(self, node: exp.Expr, outer: NameResolver) -> LogicalPlan:
        clause = node.args.get("from_")
        first = (
            self._source(clause.this, outer) if clause else LogicalPlan(Operator(self.clause("SELECT", node), ()), ())
        )
        return self._extended(first, node, outer)

    def generated(self, root: Operator, node: exp.Expr, parts: Sequence[exp.Expr], names: NameResolver) -> LogicalPlan:
        """The rows that VALUES or a generator, with these expressions in it, makes for each row of `root`."""
        operands = [names.formula(part) for part in parts]
        if (fields := names.query.columns_of(node)) is None:
            names.gaps.append(node)
        columns = [NamedFormula(name.lower(), OpaqueValue(type_, operands)) for name, type_ in fields or ()]
        return LogicalPlan(RowFilter(self.clause("generator", node), [root], operands), columns)

    def with_subqueries(self, root: Operator, needs: Needs, *, may_correlate: bool) -> Operator:
        """Adds the subqueries and the doubts that expressions over `root` have had since the last call."""
        for node, plan in needs.subqueries:
            correlated = _filtered_rows(plan.root) if may_correlate else None
            root = Joining(self.clause("subquery", node), [root, plan.root], "subquery", correlated=correlated)
        for node in needs.doubts:
            root = Regrouping(self.clause(node.name, node), [root], "other")
        needs.subqueries.clear()
        needs.doubts.clear()
        return root

    def _extended(self, plan: LogicalPlan, node: exp.Expr, outer: NameResolver) -> LogicalPlan:
        for part in joins_and_views(node):
            if isinstance(part, exp.Join):
                plan = self._pivoted(self._join(plan, part, outer), part, outer)
            else:
                view = self._table_function(plan.root, part, part.this.expressions, outer.over(plan.columns))
                plan = LogicalPlan(view.root, [*plan.columns, *_aliased(view, part).columns])
        return plan

    def _table_function(
        self, root: Operator, node: exp.Expr, parts: Sequence[exp.Expr], names: NameResolver
    ) -> LogicalPlan:
        plan = self.generated(root, node, parts, names)
        return LogicalPlan(self.with_subqueries(plan.root, names.needs, may_correlate=False), plan.columns)

    def _source(self, node: exp.Expr, outer: NameResolver) -> LogicalPlan:
        plan = _aliased(self._bare_source(node, outer), node)
        if sample := node.args.get("sample"):
            root = Regrouping(self.clause("TABLESAMPLE", sample), [plan.root], "other", results=[_RANDOM])
            plan = LogicalPlan(root, plan.columns)
        return self._extended(self._pivoted(plan, node, outer), node, outer)

    def _bare_source(self, node: exp.Expr, outer: NameResolver) -> LogicalPlan:
        if isinstance(node, exp.Subquery):
            return self._source(node.this, outer) if is_nested_source(node) else outer.plan_subquery(node, outer)
        if isinstance(node, exp.Lateral) and isinstance(node.this, exp.Subquery):
            return _aliased(outer.plan_subquery(node.this, outer), node.this)
        if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            qualifier = tuple(part.name.lower() for part in node.parts)
            key = ".".join(qualifier)
            if not (table := outer.ctes.get(key) or self.tables.get(key)):  # In syntax that only Spark analyses.
                outer.gaps.append(node)
                return LogicalPlan(Operator(self.clause("FROM", node), ()), ())
            # Each mention has columns of its own, so that the two sides of a self-join differ.
            mention = projected(self.clause("FROM", node), [table])
            return renamed(mention, (), qualifier)
        parts = node.expressions if isinstance(node, exp.Values) else node.this.expressions
        return self._table_function(Operator(self.clause("FROM", node), ()), node, parts, outer.over(()))

    def _join(self, left: LogicalPlan, node: exp.Join, outer: NameResolver) -> LogicalPlan:
        right = self._source(node.this, outer.over(left.columns) if isinstance(node.this, exp.Lateral) else outer)
        kind = _JOIN_KINDS.get(node.kind) or _JOIN_KINDS.get(node.side, "inner")
        columns = [*left.columns, *right.columns]
        names = outer.over(columns)
        if node.method or node.args.get("using"):
            conditions, equalities, columns = _using(left, right, node, outer)
        else:
            conditions, equalities = names.conditions(node.args.get("on"))
        if kind in ("semi", "anti"):
            gone = {column.formula for column in right.columns}
            columns = [column for column in columns if column.formula not in gone]
        root = Joining(self.clause("join", node), [left.root, right.root], kind, conditions, equalities)
        return LogicalPlan(self.with_subqueries(root, names.needs, may_correlate=False), columns)

    def _pivoted(self, plan: LogicalPlan, node: exp.Expr, outer: NameResolver) -> LogicalPlan:
        for clause in node.args.get("pivots") or ():
            names = outer.over(plan.columns)
            used = [names.formula(column) for column in clause.find_all(exp.Column) if _is_column(column, names)]
            used += [names.formula(call) for call in clause.find_all(exp.Anonymous) if not call.expressions]
            parts = set().union(*(one.parts() for one in used))
            kept = [column for column in plan.columns if not column.hidden and column.formula not in parts]
            fields = outer.query.columns_of(clause)
            if not fields or clause.find(exp.Query) or [one.name for one in kept] != _names(fields[: len(kept)]):
                outer.gaps.append(clause)
            added = [
                NamedFormula(name.lower(), OpaqueValue(type_, used)) for name, type_ in (fields or [])[len(kept) :]
            ]
            root: Operator = RowFilter(self.clause("UNPIVOT", clause), [plan.root], used)
            if not clause.args.get("unpivot"):
                keys = frozenset(column.formula for column in kept)
                results = [column.formula for column in added]
                root = Regrouping(self.clause("PIVOT", clause), [plan.root], "aggregate", keys, results=results)
            plan = _aliased(renamed(LogicalPlan(root, [*kept, *added]), ()), clause)
        return plan


_RANDOM = OpaqueValue(t.DOUBLE, volatile=True)


def _names(fields: Sequence[t.Field]) -> list[str]:
    return [field.name.lower() for field in fields]


def _is_column(node: exp.Column, names: NameResolver) -> bool:
    return names.find([part.name.lower() for part in node.parts]) is not None


def _aliased(plan: LogicalPlan, node: exp.Expr) -> LogicalPlan:
    if not (alias := node.args.get("alias")):
        return plan
    return renamed(plan, alias.args.get("columns") or (), (alias.name.lower(),))


def _filtered_rows(root: Operator) -> Operator | None:
    """The WHERE of a subquery, if all of its rows come through that."""
    while root.clause.label != "WHERE":
        if len(root.children) != 1 or root.clause.label == "FROM":
            return None
        root = root.children[0]
    return root


def _using(
    left: LogicalPlan, right: LogicalPlan, node: exp.Join, outer: NameResolver
) -> tuple[list[Formula], list[Equality], list[NamedFormula]]:
    """What the join compares, which of that is equal, and its columns."""
    names = [name.name.lower() for name in node.args.get("using") or ()]
    if node.method:
        shared = {column.name for column in right.columns if not column.hidden}
        names = [column.name for column in left.columns if not column.hidden and column.name in shared]
    sides = outer.over(left.columns), outer.over(right.columns)
    compared: list[Formula] = []
    equalities = []
    keys = []
    for name in names:
        found = [column[0].formula for side in sides if (column := side.find([name]))]
        if len(found) < 2:
            outer.gaps.append(node)
            continue
        first, second = found
        compared += found
        equalities += equality(first, second)
        either = coalesced(first, second) if first.type == second.type else OpaqueValue(t.UNKNOWN, found)
        keys.append(NamedFormula(name, {"RIGHT": second, "FULL": either}.get(node.side, first)))
    columns = [*left.columns, *right.columns]
    hidden = [column._replace(hidden=True) for column in columns if column.formula in compared]
    return compared, equalities, [*keys, *hidden, *(column for column in columns if column.formula not in compared)]
