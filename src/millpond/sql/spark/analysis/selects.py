"""One SELECT, as layers in the order in which Spark evaluates it: source, groups, windows, select list, order."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from sqlglot import exp

from millpond.sql import types as t
from millpond.sql.spark.analysis.calls import generate, is_generator
from millpond.sql.spark.analysis.expressions import condition
from millpond.sql.spark.analysis.grouping import Grouping, check_key, output_at
from millpond.sql.spark.analysis.naming import column_name
from millpond.sql.spark.analysis.scope import Relation, Scope, ScopeColumn, describe
from millpond.sql.spark.analysis.sources import from_clause, renamed
from millpond.sql.spark.analysis.stars import expand_star, is_star
from millpond.sql.spark.analysis.windows import direction, sorted_by
from millpond.sql.spark.translation.constants import is_constant
from millpond.sql.spark.translation.keys import as_key, sort_key
from millpond.sql.spark.translation.values import COLUMN, Mistake, Unsupported, Value

MODIFIERS = frozenset({"with_", "order", "sort", "cluster", "distribute", "limit", "offset"})
_CLAUSES = MODIFIERS | {"expressions", "from_", "joins", "laterals", "where", "group", "having", "qualify"}
_CLAUSES |= {"distinct", "hint", "windows"}
_INLINED_LENGTH = 300


def select(node: exp.Select, outer: Scope) -> Relation:
    outer.analysis.check_clauses(node, _CLAUSES)
    if not node.expressions:
        raise Mistake("syntax error: SELECT has no columns")
    return _Select(node, outer.over(from_clause(node, outer))).relation()


def ordered(node: exp.Expr, relation: Relation, outer: Scope) -> Relation:
    """The ORDER BY and LIMIT of a set operation, of VALUES or of a query in parentheses."""
    if not any(node.args.get(key) for key in MODIFIERS if key != "with_"):
        return relation
    return _Select(node, outer.over(relation), [exp.Star()]).relation()


class _Select:
    def __init__(self, node: exp.Expr, scope: Scope, items: list[exp.Expr] | None = None) -> None:
        self.node = node
        self.scope = scope
        self.analysis = scope.analysis
        self.items = items or node.expressions
        self.distinct = not items and node.args.get("distinct")
        self.outputs: list[ScopeColumn] = []
        self.is_open = False

    def relation(self) -> Relation:
        node = self.node
        scope = self.scope
        block = scope.block
        block.windows = {window.name.lower(): window for window in node.args.get("windows") or ()}
        where = self._condition("where")
        for key in node.args["group"].expressions if node.args.get("group") else ():
            if isinstance(key, exp.Anonymous) and key.name.lower() in ("window", "session_window"):
                scope.add(ScopeColumn(key.name, scope.value(key)))
        scope.clause = "SELECT"
        block.uses = {}
        for item in self.items:
            try:
                self._add_item(item)
            except Mistake as mistake:
                self.analysis.report(mistake, item)
                self.is_open = True
        scope.clause = "GROUP BY"
        grouping = Grouping(scope, node.args.get("group"), None if self.is_open else self.outputs)
        having, qualify, order = self._later_clauses(grouping)
        values = [output.value.sql for output in self.outputs]
        if self.distinct:
            self.analysis.decide_by(*[output.value for output in self.outputs])
        source = f"FROM {scope.relation.sql}"
        for items, column in block.expansions.items():
            source = f"FROM (SELECT *, unnest({items}) AS {column} {source})"
        source += f" WHERE {where}" if where else ""
        if grouping.is_written or block.aggregates or having:
            self.analysis.row_wise = False
            for sql, subquery in block.correlated:
                if not any(sql in key for key in grouping.keys):
                    message = "beside GROUP BY or an aggregate, a subquery cannot use a column of the outer query"
                    self.analysis.report(Mistake(message, "group in a subquery first"), subquery)
            check = partial(grouping.checked, node=node)
            values = [*map(check, values)]
            order = [*map(check, order)]
            having = check(having)
            qualify = check(qualify)
            block.steps = [(column, check(sql)) for column, sql in block.steps]
            source = f"FROM {grouping.sql(source)}"
        return self._projection(_with_steps(source, block.steps, having, qualify), values, order)

    def _condition(self, key: str) -> str:
        if not (clause := self.node.args.get(key)):
            return ""
        self.scope.clause = key.upper()
        test = condition(clause.this, self.scope)
        self.analysis.decide_by(test)
        return test.sql

    def _add_item(self, item: exp.Expr) -> None:
        scope = self.scope
        inner = item.this if isinstance(item, exp.Alias | exp.Aliases) else item
        if isinstance(item, exp.Alias) and not isinstance(item.args["alias"], exp.Identifier):
            raise Unsupported(describe(item))
        if is_star(item):
            columns = expand_star(item, scope)
        elif is_generator(inner):
            columns = self._generated(item, inner)
        elif isinstance(item, exp.Aliases):
            raise Mistake("only a generator, such as explode, takes a list of names")
        else:
            value = scope.value(inner)
            columns = [ScopeColumn(column_name(item, self.analysis.values), value)]
            if item is not inner:
                scope.aliases.setdefault(item.alias.lower(), []).append(partial(self._lateral, len(self.outputs)))
        if columns is not None:
            self.analysis.columns[id(item)] = columns
        self.is_open |= columns is None
        self.outputs += columns or ()

    def _generated(self, item: exp.Expr, call: exp.Expr) -> list[ScopeColumn] | None:
        if call.name.lower() == "range":
            raise Mistake("range can be used only after FROM", "use explode(sequence(...))")
        steps = self.scope.block.steps
        self.scope.clause = "a generator"
        rows = generate(call, self.scope)
        self.scope.clause = "SELECT"
        self.analysis.decide_by(rows.items)
        # Spark computes the windows of a select list over the generated rows.
        needed = [index + 1 for index, (column, sql) in enumerate(steps) if column in rows.sql or "unnest(" in sql]
        steps.insert(max(needed, default=0), (rows.column, rows.sql))
        if isinstance(item, exp.Aliases):
            names = item.expressions
        elif item is call:
            names = []
        else:
            names = [item.args["alias"]]
        result = renamed(Relation("", rows.columns or [], () if rows.columns else ((),)), names, item)
        return None if result.open else result.columns

    def _lateral(self, index: int) -> Value:
        if self.scope.clause in ("a window", "a generator"):
            message = f"the alias '{self.outputs[index].name}' cannot be used in {self.scope.clause} of its select list"
            raise Mistake(message, "repeat its expression, or compute it in a subquery")
        self.scope.block.lateral.add(len(self.outputs))
        return self._shared(index)

    def _shared(self, index: int) -> Value:
        """An output that another expression names. It gets a column, if repeating it would be wrong or long."""
        name, value = self.outputs[index][:2]
        if self.scope.clause == "GROUP BY":
            check_key(index, self.scope)
        if value.is_volatile or (len(value.sql) > _INLINED_LENGTH and self.scope.clause == "SELECT"):
            column = self.analysis.column_for(value.type, value)
            self.scope.block.steps.append((column.sql, value.sql))
            self.outputs[index] = ScopeColumn(name, column)
        return self.outputs[index].value

    def _later_clauses(self, grouping: Grouping) -> tuple[str, str, list[str]]:
        scope, args = self.scope, self.node.args
        if sum(bool(args.get(key)) for key in ("order", "sort", "cluster")) > 1:
            raise Mistake("a query has only one of ORDER BY, SORT BY and CLUSTER BY")
        order = args.get("order") or args.get("sort") or args.get("cluster")
        if not (order or args.get("having") or args.get("qualify") or args.get("distribute")):
            return "", "", []
        named: dict[str, list[int]] = {}
        for index, output in enumerate(self.outputs):
            named.setdefault(output.name.lower(), []).append(index)
        everything = {name: [partial(self._shared, index) for index in indexes] for name, indexes in named.items()}
        scope.aliases = {name: values for name, values in everything.items() if name not in grouping.names}
        scope.aliases_first = True
        having = self._condition("having")
        scope.aliases = dict(everything)
        scope.aliases_first = False
        qualify = self._condition("qualify")
        if qualify and not self.node.find(exp.Window):
            raise Mistake("QUALIFY needs a window function", "use WHERE", args["qualify"])
        scope.clause = "ORDER BY"
        scope.aliases_first = True
        for key in args["distribute"].expressions if args.get("distribute") else ():
            scope.value(sorted_by(key))
        return having, qualify, [sql for key in (order.expressions if order else ()) for sql in self._sort_keys(key)]

    def _sort_keys(self, key: exp.Expr) -> list[str]:
        node = sorted_by(key)
        try:
            if isinstance(node, exp.Var) and node.name.upper() == "ALL":
                values = [self._shared(index) for index in range(len(self.outputs))]
            elif isinstance(node, exp.Literal) and node.is_int and not self.is_open:
                values = [self._shared(self.outputs.index(output_at(node, self.outputs)))]
            else:
                values = [self.scope.value(node)]
            if (
                self.distinct
                and not self.is_open
                and not (all(map(self._is_selected, values)) and self._names_outputs(node))
            ):
                raise Mistake(
                    "with SELECT DISTINCT, ORDER BY can use only what is selected", "use its alias or its position"
                )
            self.analysis.decide_by(*values)
            return [f"{sort_key(value)} {direction(key)}" for value in values if not is_constant(value)]
        except Mistake as mistake:
            self.analysis.report(mistake, node)
            return []

    def _names_outputs(self, key: exp.Expr) -> bool:
        """Repeating the expression of an output is not enough for Spark."""
        if not self.analysis.is_written:
            return True
        names = {output.name.lower() for output in self.outputs}
        tables = {part for column in self.scope.relation.columns for part in column.qualifier}
        for column in key.find_all(exp.Column, exp.Star):
            parts = [part.name.lower() for part in column.parts] if isinstance(column, exp.Column) else ["*"]
            if (
                next((part for part in parts[:-1] if part not in tables), parts[-1]) not in names
                and parts[0] not in names
            ):
                return False
        return True

    def _is_selected(self, value: Value) -> bool:
        rest = value.sql
        for output in sorted(self.outputs, key=lambda output: -len(output.value.sql)):
            rest = rest.replace(output.value.sql, "") if not is_constant(output.value) else rest
        return not COLUMN.search(rest) or value.type == t.UNKNOWN

    def _projection(self, source: str, values: list[str], order: list[str]) -> Relation:
        if not self.outputs and not self.is_open:
            raise Mistake("this select list has no columns")
        if self.distinct and any(t.holds(output.value.type, t.MapType) for output in self.outputs):
            raise Mistake("DISTINCT cannot compare maps", "select sort_array(map_entries(...))")
        if self.distinct and self.distinct.args.get("on"):
            raise Mistake("Spark has no DISTINCT ON", "keep the rows where row_number() OVER (...) is 1")
        if self.distinct:
            values = [as_key(Value(out.value.type, sql)).sql for out, sql in zip(self.outputs, values, strict=True)]
        columns = [ScopeColumn(out.name, self.analysis.column_for(out.value.type, out.value)) for out in self.outputs]
        items = ", ".join([f"{sql} AS {column.value.sql}" for sql, column in zip(values, columns, strict=True)])
        tail = f" ORDER BY {', '.join(order)}" if order else ""
        limits = self._count("limit") + self._count("offset")
        if self.distinct or limits:
            self.analysis.row_wise = False
        sql = f"(SELECT {'DISTINCT ' if self.distinct else ''}{items} {source}{tail}{limits})"
        return Relation(sql, columns, ((),) if self.is_open else ())

    def _count(self, key: str) -> str:
        clause = self.node.args.get(key)
        if not clause or (isinstance(clause.expression, exp.Var) and clause.expression.name.upper() == "ALL"):
            return ""
        if not isinstance(clause, exp.Limit | exp.Offset):
            raise Mistake("Spark has no FETCH", "write LIMIT", clause)
        self.analysis.check_clauses(clause, frozenset({"expression"}))
        scope = Scope(self.analysis)
        scope.clause = key.upper()
        value = scope.value(clause.expression)
        if value.type not in (t.INT, t.UNKNOWN) or (value.literal or 0) < 0:
            self.analysis.report(Mistake(f"{key.upper()} takes an int that is not negative"), clause)
        return f" {key.upper()} {value.sql}"


def _with_steps(source: str, steps: Sequence[tuple[str, str]], having: str, qualify: str) -> str:
    """Puts the steps in as few layers as their dependencies allow."""
    late = [qualify] if qualify else []
    if any(column in having for column, _ in steps):
        late.append(having)
    elif having:
        source += f" WHERE {having}"
    layers: list[dict[str, str]] = []
    alone = True
    for column, sql in steps:
        generates = sql.startswith("unnest(")
        if alone or generates or any(earlier in layers[-1] for earlier in COLUMN.findall(sql)):
            layers.append({})
        layers[-1][column], alone = sql, generates
    for layer in layers:
        source = f"FROM (SELECT *, {', '.join(f'{sql} AS {column}' for column, sql in layer.items())} {source})"
    return f"FROM (SELECT * {source}) WHERE {' AND '.join(late)}" if late else source
