"""Reduces an analysed query to a logical plan."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sqlglot import exp

from millpond.diagnostics import Origin
from millpond.sql import types as t
from millpond.sql.logical.formulas import Attribute, Formula, InputColumn, OpaqueValue
from millpond.sql.logical.operators import (
    Clause,
    Equality,
    InputScan,
    Joining,
    LogicalPlan,
    NamedFormula,
    Operator,
    Projection,
    Regrouping,
    RowFilter,
)
from millpond.sql.logical.resolving import NameResolver, equality
from millpond.sql.logical.sources import SourcePlanner, projected, renamed
from millpond.sql.spark.analysis.calls import is_generator
from millpond.sql.spark.analysis.queries import branches_of, reads_itself
from millpond.sql.spark.analysis.stars import is_star
from millpond.sql.spark.analysis.windows import sorted_by
from millpond.sql.spark.query import Query

_SETS = (exp.Rollup, exp.Cube, exp.GroupingSets)
_ORDERS = ("order", "sort", "cluster")


def plan_input(input_id: str, schema: t.Schema | None) -> LogicalPlan:
    """The plan that reads an input."""
    columns = {
        name.lower(): Attribute(type_, source=InputColumn(input_id, name.lower())) for name, type_ in schema or ()
    }
    scan = InputScan(Clause(input_id), (), input_id, columns)
    return LogicalPlan(scan, [NamedFormula(name, column) for name, column in columns.items()])


def plan_query(query: Query, tables: Mapping[str, LogicalPlan], origin: Origin | None) -> tuple[LogicalPlan, bool]:
    """The plan of a query over those of its tables, and whether all of its columns were known.

    If they were not, the plan has all of its operators, but proves nothing about columns.
    """
    planner = _QueryPlanner(SourcePlanner(tables, origin))
    names = NameResolver(query, planner.query, {}, [])
    plan = planner.query(query.tree, names)
    expected = None if query.schema is None else [name.lower() for name in query.schema.names]
    return plan, not names.gaps and [column.name for column in plan.columns] == expected


class _QueryPlanner:
    def __init__(self, sources: SourcePlanner) -> None:
        self._sources = sources
        self._clause = sources.clause

    def query(self, node: exp.Expr, outer: NameResolver) -> LogicalPlan:
        if clause := node.args.get("with_"):
            ctes = dict(outer.ctes)
            outer = replace(outer.over(()), ctes=ctes)
            for cte in clause.expressions:
                if clause.args.get("recursive") and reads_itself(cte):
                    plan = self._recursive(cte, ctes, outer)
                else:
                    plan = self.query(cte.this, outer)
                ctes[cte.alias.lower()] = renamed(plan, cte.args["alias"].columns)
        if isinstance(node, exp.Select):
            return _SelectPlanner(node, self._sources, outer).plan()
        if isinstance(node, exp.SetOperation):
            plan = self._set_operation(node, outer)
        elif isinstance(node, exp.Values):
            plan = self._sources.generated(Operator(self._clause("VALUES", node), ()), node, node.expressions, outer)
        else:
            plan = self.query(node.this, outer)
        if not any(map(node.args.get, (*_ORDERS, "limit", "offset"))):
            return plan
        names = outer.over(plan.columns)
        order = _order(node, names, plan.columns)
        root = self._sources.with_subqueries(plan.root, names.needs, may_correlate=False)
        return LogicalPlan(_limited(root, node, order, self._sources), plan.columns)

    def _set_operation(self, node: exp.SetOperation, outer: NameResolver) -> LogicalPlan:
        clause = self._clause(node.key.upper(), node.expression)
        branches = [self.query(branch, outer) for branch in branches_of(node)]
        types = [field.type for field in outer.query.columns_of(node) or ()]
        if any(len(branch.columns) != len(types) for branch in branches):
            outer.gaps.append(node)
            types = []
        if isinstance(node, exp.Union):
            plan = projected(clause, branches, types)
            is_distinct = node.args.get("distinct") is not False
            return _distinct(plan, clause) if is_distinct else plan
        plan, *others = (projected(clause, [branch], types) for branch in branches)
        for other in others:
            pairs = [(mine.formula, its.formula) for mine, its in zip(plan.columns, other.columns, strict=False)]
            join = Joining(
                clause,
                [plan.root, other.root],
                "anti" if isinstance(node, exp.Except) else "semi",
                [formula for pair in pairs for formula in pair],
                [equal for pair in pairs for equal in equality(*pair)],
            )
            plan = LogicalPlan(join, plan.columns)
        keys = frozenset(column.formula for column in plan.columns)
        return LogicalPlan(Regrouping(clause, [plan.root], "set operation", keys), plan.columns)

    def _recursive(self, cte: exp.CTE, ctes: dict[str, LogicalPlan], outer: NameResolver) -> LogicalPlan:
        """Any column may come to hold any other, and any row may meet any other."""
        clause = self._clause("WITH RECURSIVE", cte)
        if not isinstance(cte.this, exp.Union):
            outer.gaps.append(cte)
            return LogicalPlan(Operator(clause, ()), ())
        anchor = renamed(self.query(cte.this.this, outer), cte.args["alias"].columns)
        ctes[cte.alias.lower()] = anchor
        both = projected(clause, [anchor, self.query(cte.this.expression, outer)])
        every = [column.formula for column in both.columns]
        columns = [column._replace(formula=OpaqueValue(column.formula.type, every)) for column in both.columns]
        return LogicalPlan(Regrouping(clause, [both.root], "other", order=every), columns)


class _SelectPlanner:
    """One SELECT, in the order in which Spark evaluates it."""

    def __init__(self, node: exp.Select, sources: SourcePlanner, outer: NameResolver) -> None:
        self._node = node
        self._sources = sources
        self._clause = sources.clause
        source = sources.from_clause(node, outer)
        self._root = source.root
        columns = list(source.columns)
        group = node.args.get("group")
        for key in group.expressions if group else ():
            if isinstance(key, exp.Anonymous) and key.name.lower() in ("window", "session_window"):
                columns.insert(0, NamedFormula(key.name.lower(), outer.over(columns).formula(key), ("",)))
        self._visible = source.columns
        self._names = outer.over(columns)
        self._names.windows = {window.name.lower(): window for window in node.args.get("windows") or ()}
        self._outputs: list[NamedFormula] = []

    def plan(self) -> LogicalPlan:
        node = self._node
        names = self._names
        self._where()
        for item in node.expressions:
            self._add_item(item)
        keys, optional_keys = self._group_keys()
        names.aliases = {output.name: output.formula for output in self._outputs}
        names.aliases_compete = True
        having, qualify = (names.conditions(_condition(node, key))[0] for key in ("having", "qualify"))
        order = _order(node, names, self._outputs)

        aggregates = names.needs.aggregates
        is_grouped = bool(node.args.get("group") or aggregates or having)
        root = self._sources.with_subqueries(self._root, names.needs, may_correlate=not is_grouped)
        if is_grouped:
            place = aggregates[0][0] if aggregates else node.args.get("group") or node
            clause = self._clause(place.name.lower() if aggregates else "GROUP BY", place)
            results = [result for _, result in aggregates]
            is_distinct = keys and not results and not optional_keys
            root = Regrouping(clause, [root], "distinct" if is_distinct else "aggregate", keys, optional_keys, results)
        if having:
            root = RowFilter(self._clause("HAVING", node.args["having"]), [root], having)
        for window in names.needs.windows:
            assert isinstance(window.result, OpaqueValue)
            clause = self._clause(window.result.function, window.node)
            root = Regrouping(clause, [root], "window", window.keys, results=[window.result], sorting=window.sorting)
        if qualify:
            root = RowFilter(self._clause("QUALIFY", node.args["qualify"]), [root], qualify)
        plan = projected(self._clause("SELECT", node), [LogicalPlan(root, self._outputs)])
        if node.args.get("distinct"):
            plan = _distinct(plan, self._clause("DISTINCT", node))
        return LogicalPlan(_limited(plan.root, node, order, self._sources), plan.columns)

    def _where(self) -> None:
        if not (where := _condition(self._node, "where")):
            return
        conditions, equalities = self._names.conditions(where)
        _push_into_joins(self._root, equalities)
        root = self._sources.with_subqueries(self._root, self._names.needs, may_correlate=True)
        self._root = RowFilter(self._clause("WHERE", where), [root], conditions, equalities)

    def _add_item(self, item: exp.Expr) -> None:
        names = self._names
        inner = item.this if isinstance(item, exp.Alias | exp.Aliases) else item
        fields = names.query.columns_of(item)
        if is_star(item):
            columns = self._star(item, fields or ())
        elif is_generator(inner):
            plan = self._sources.generated(self._root, item, inner.expressions, names)
            self._root = plan.root
            columns = list(plan.columns)
        else:
            formula = names.formula(inner)
            columns = [NamedFormula(fields[0].name.lower() if fields else "", formula)]
            if item is not inner:
                names.aliases.setdefault(item.alias.lower(), formula)
        if fields is None or [column.name for column in columns] != [field.name.lower() for field in fields]:
            names.gaps.append(item)
        self._outputs += columns

    def _star(self, item: exp.Expr, fields: Sequence[t.Field]) -> list[NamedFormula]:
        qualifier = tuple(part.name.lower() for part in item.parts[:-1]) if isinstance(item, exp.Column) else ()
        if not qualifier:
            columns = [column for column in self._visible if not column.hidden]
        else:
            columns = [column for column in self._visible if column.qualifier[-len(qualifier) :] == qualifier]
        if qualifier and not columns:  # The fields of a struct.
            found = self._names.find(qualifier)
            operands = [found[0].formula] if found else [column.formula for column in self._visible]
            if not found:  # It may be a table of the query around this one.
                self._names.gaps.append(item)
            return [NamedFormula(name.lower(), OpaqueValue(type_, operands)) for name, type_ in fields]
        columns = [column._replace(hidden=False) for column in columns]
        star = item.this if isinstance(item, exp.Column) else item
        for assignment in star.args.get("replace") or ():  # From `|> SET`.
            replaced = NamedFormula(assignment.alias.lower(), self._names.formula(assignment.this))
            columns = [replaced if column.name == replaced.name else column for column in columns]
        for excluded in star.args.get("except_") or ():
            parts = [part.name.lower() for part in (excluded.parts if isinstance(excluded, exp.Column) else [excluded])]
            if not (found := self._names.over(columns).find(parts)):
                continue
            column, used = found
            if used == len(parts):
                columns.remove(column)
            else:
                columns[columns.index(column)] = column._replace(formula=OpaqueValue(t.UNKNOWN, [column.formula]))
        return columns

    def _group_keys(self) -> tuple[frozenset[Formula], frozenset[Formula]]:
        """The keys that every grouping set has, and the others."""
        if not (group := self._node.args.get("group")):
            return frozenset(), frozenset()
        if group.args.get("all"):
            results = {result for _, result in self._names.needs.aggregates}
            plain = (one.formula for one in self._outputs if results.isdisjoint(one.formula.parts()))
            keys = (one for one in plain if any(isinstance(part, Attribute) for part in one.parts()))
            return frozenset(keys), frozenset()
        items = [
            item for key in ("expressions", "rollup", "cube", "grouping_sets") for item in group.args.get(key) or ()
        ]
        factors = [self._keys_of(item) for item in items]
        every = frozenset[Formula]().union(*(keys for _, keys in factors))
        if items and isinstance(items[-1], exp.Rollup | exp.Cube) and not items[-1].expressions:  # WITH ROLLUP
            return frozenset(), every
        if group.args.get("grouping_sets"):  # In `GROUP BY a, b GROUPING SETS (...)`, the sets alone count.
            factors = factors[-1:]
        common = frozenset[Formula]().union(*(keys for keys, _ in factors))
        return common, every - common

    def _keys_of(self, node: exp.Expr) -> tuple[frozenset[Formula], frozenset[Formula]]:
        """For one item of GROUP BY: the keys that all of its sets have, and those that any has."""
        if not isinstance(node, (*_SETS, exp.Tuple)):
            key = frozenset({_key(node, self._names, self._outputs)})
            return key, key
        members = [self._keys_of(member) for member in node.expressions]
        every = frozenset[Formula]().union(*(keys for _, keys in members))
        if isinstance(node, exp.GroupingSets):
            return every.intersection(*(keys for keys, _ in members)), every
        return (every if isinstance(node, exp.Tuple) else frozenset()), every


def _condition(node: exp.Expr, key: str) -> exp.Expr | None:
    clause = node.args.get(key)
    return clause.this if clause else None


def _key(node: exp.Expr, names: NameResolver, outputs: Sequence[NamedFormula]) -> Formula:
    """A key of GROUP BY or ORDER BY, which may be a position in the select list."""
    if isinstance(node, exp.Literal) and node.is_int and 0 < int(node.name) <= len(outputs):
        return outputs[int(node.name) - 1].formula
    return names.formula(node)


def _order(node: exp.Expr, names: NameResolver, outputs: Sequence[NamedFormula]) -> list[Formula]:
    keys = []
    for clause in filter(None, map(node.args.get, _ORDERS)):
        for key in map(sorted_by, clause.expressions):
            is_all = isinstance(key, exp.Var)
            keys += [output.formula for output in outputs] if is_all else [_key(key, names, outputs)]
    keys = [key for key in keys if not key.is_uniform]
    return keys + [names.formula(clause.expression) for clause in _limits(node)]


def _limits(node: exp.Expr) -> list[exp.Expr]:
    clauses = filter(None, map(node.args.get, ("limit", "offset")))
    return [clause for clause in clauses if not isinstance(clause.expression, exp.Var)]  # LIMIT ALL


def _limited(root: Operator, node: exp.Expr, order: Sequence[Formula], sources: SourcePlanner) -> Operator:
    if not (limits := _limits(node)):
        return root
    return Regrouping(sources.clause(limits[0].key.upper(), limits[0]), [root], "limit", order=order)


def _distinct(plan: LogicalPlan, clause: Clause) -> LogicalPlan:
    keys = frozenset(column.formula for column in plan.columns)
    return LogicalPlan(Regrouping(clause, [plan.root], "distinct", keys), plan.columns)


def _push_into_joins(root: Operator, equalities: Sequence[Equality]) -> None:
    """`FROM a, b WHERE a.k = b.k` joins on that key. No join after it may bring back what WHERE would drop."""
    while equalities and isinstance(root, Joining) and root.clause.label == "join":
        if root.kind in ("right", "full"):
            return
        if root.kind == "inner":
            own = _attributes(root)
            for pair in equalities:
                if all(part in own for side in pair for part in side.parts() if isinstance(part, Attribute)):
                    root.equalities.append(pair)
        root = root.children[0]


def _attributes(root: Operator) -> set[Formula]:
    """The columns that can be seen above an operator."""
    found = set[Formula]()
    pending = [root]
    while pending:
        operator = pending.pop()
        if isinstance(operator, Projection):
            found.update(operator.columns)
        else:
            pending += operator.children
    return found
