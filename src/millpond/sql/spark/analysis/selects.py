"""One SELECT, as layers in the order in which Spark evaluates it: source, groups, windows, select list, order."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from functools import partial
from typing import TypeVar

from sqlglot import exp

from millpond.sql import types as t
from millpond.sql.spark.analysis.calls import generate, is_generator
from millpond.sql.spark.analysis.expressions import condition
from millpond.sql.spark.analysis.grouping import Grouping, check_key, output_at
from millpond.sql.spark.analysis.naming import column_name
from millpond.sql.spark.analysis.scope import Relation, Scope, ScopeColumn, SelectBlock, SelectStep, describe
from millpond.sql.spark.analysis.sessions import with_sessions
from millpond.sql.spark.analysis.sources import from_clause, renamed
from millpond.sql.spark.analysis.stars import expand_star, is_star
from millpond.sql.spark.analysis.windows import direction, sorted_by
from millpond.sql.spark.translation.coercion import UNORDERED
from millpond.sql.spark.translation.constants import is_constant
from millpond.sql.spark.translation.keys import as_key, sort_key
from millpond.sql.spark.translation.values import Mistake, Unsupported, Value, literal

MODIFIERS = frozenset({"with_", "order", "sort", "cluster", "distribute", "limit", "offset"})
_CLAUSES = MODIFIERS | {"expressions", "from_", "joins", "laterals", "where", "group", "having", "qualify"}
_CLAUSES |= {"distinct", "hint", "windows"}
_INLINED_LENGTH = 300
_R = TypeVar("_R")


def select(node: exp.Select, outer: Scope) -> Relation:
    outer.analysis.check_clauses(node, _CLAUSES)
    if not node.expressions:
        raise Mistake("syntax error: SELECT has no columns")
    return _Select(node, outer.over(from_clause(node, outer))).relation()


def ordered(node: exp.Expr, relation: Relation, outer: Scope) -> Relation:
    """The ORDER BY and LIMIT of a set operation, of VALUES or of a query in parentheses."""
    if not any(node.args.get(key) for key in MODIFIERS if key != "with_"):
        return relation
    if isinstance(node, exp.SetOperation) and (order := node.args.get("order")):
        tables = {source.alias_or_name.lower() for source in node.this.find_all(exp.Table, exp.Subquery, exp.Values)}
        tables -= {"", *(column.name.lower() for column in relation.columns)}
        for column in order.find_all(exp.Column):
            if column.table.lower() in tables and column.find_ancestor(exp.Query) is node:
                raise Unsupported(f"a table's name in the ORDER BY of a {node.key.upper()}", column)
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
        scope.clause = "GROUP BY"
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
        # Here any name of the select list counts, and the first of several.
        scope.aliases = {name: values[:1] for name, values in self._named_outputs().items()}
        grouping = Grouping(scope, node.args.get("group"), None if self.is_open else self.outputs)
        having, qualify, order = self._later_clauses(grouping)
        # A constant orders nothing, unless a grouping set makes it null in some rows.
        order = [key for key in order if not is_constant(key) or grouping.apply(key.sql) != key.sql]
        values = [output.value.sql for output in self.outputs]
        if self.distinct:
            self.analysis.decide_by(*[output.value for output in self.outputs])
        source = f"FROM {scope.relation.sql}"
        for items, column in block.expansions.items():
            source = f"FROM (SELECT *, unnest({items}) AS {column} {source})"
        source += f" WHERE {where.sql}" if where else ""
        if grouping.is_written or block.aggregates or having:
            self.analysis.row_wise = False
            if node.meta.get("piped"):
                raise Mistake("this pipe operator takes no aggregate", "use |> AGGREGATE")
            in_keys = {part.sql for key in grouping.values.values() for part in key.parts()}
            for sql, subquery in block.correlated:
                if sql not in in_keys:
                    message = "beside GROUP BY or an aggregate, a subquery cannot use a column of the outer query"
                    self.analysis.report(Mistake(message, "group in a subquery first"), subquery)
            values = [grouping.checked(output.value, node) for output in self.outputs]
            order = [key._replace(sql=grouping.checked(key, node)) for key in order]
            having = having and having._replace(sql=grouping.checked(having, node))
            qualify = qualify and qualify._replace(sql=grouping.checked(qualify, node))
            block.steps = [step._replace(sql=grouping.apply(step.sql)) for step in block.steps]
            source = f"FROM {grouping.sql(with_sessions(source, grouping.values, scope))}"
        return self._projection(_with_steps(source, block, having, qualify), values, [key.sql for key in order])

    def _condition(self, key: str) -> Value | None:
        if not (clause := self.node.args.get(key)):
            return None
        self.scope.clause = key.upper()
        test = condition(clause.this, self.scope)
        self.analysis.decide_by(test)
        return test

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
            if item is inner and inner.meta.get("bare") and (own := scope.columns_named(inner.name)):
                columns = [ScopeColumn(own[0].name, value)]
            if isinstance(inner, exp.Column) and "position" in inner.meta and item is inner:
                columns = [ScopeColumn(scope.column_at(inner.meta["position"]).name, value)]
            if item is not inner or (isinstance(inner, exp.Column) and id(inner.this) in self.analysis.values):
                scope.aliases.setdefault(columns[0].name.lower(), []).append(partial(self._lateral, len(self.outputs)))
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
        needs = self.scope.block.steps_in(rows.items)
        earlier = [index + 1 for index, step in enumerate(steps) if step.column in needs or step.is_generator]
        steps.insert(max(earlier, default=0), SelectStep(rows.column, rows.sql, needs, is_generator=True))
        if isinstance(item, exp.Aliases):
            names = item.expressions
        elif item is call:
            names = []
        else:
            names = [item.args["alias"]]
        result = renamed(Relation("", rows.columns or [], () if rows.columns else ((),)), names, item)
        if result.open:
            return None
        return [ScopeColumn(column.name, column.value._replace(operands=(rows.items,))) for column in result.columns]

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
            self.outputs[index] = ScopeColumn(name, self.scope.add_step(value))
        return self.outputs[index].value

    def _later_clauses(self, grouping: Grouping) -> tuple[Value | None, Value | None, list[Value]]:
        """The conditions of HAVING and QUALIFY, and the keys of ORDER BY."""
        scope = self.scope
        args = self.node.args
        if sum(bool(args.get(key)) for key in ("order", "sort", "cluster")) > 1:
            raise Mistake("a query has only one of ORDER BY, SORT BY and CLUSTER BY")
        order = args.get("order") or args.get("sort") or args.get("cluster")
        if not (order or args.get("having") or args.get("qualify") or args.get("distribute")):
            return None, None, []
        selected_aggregates = len(scope.block.aggregates)
        has_windows = bool(scope.block.windowed)
        having = self._having(grouping)
        is_hidden = has_windows or len(scope.block.aggregates) > selected_aggregates
        scope.aliases = self._named_outputs()
        scope.aliases_first = False
        qualify = self._condition("qualify")
        if qualify and not self.node.find(exp.Window):
            raise Mistake("QUALIFY needs a window function", "use WHERE", args["qualify"])
        scope.clause = "ORDER BY"
        scope.aliases_first = True
        for key in args["distribute"].expressions if args.get("distribute") else ():
            scope.value(sorted_by(key))
        calls = scope.block.aggregate_calls
        keys = [value for key in (order.expressions if order else ()) for value in self._sort_keys(key)]
        if order and is_hidden and scope.block.aggregate_calls > calls and self.analysis.is_written:
            message = "Spark takes no aggregate in ORDER BY beside a window, or beside one that only HAVING has"
            self.analysis.report(Mistake(message, "select the aggregate, and order by its alias"), order)
        return having, qualify, keys

    def _named_outputs(self) -> dict[str, list[partial[Value]]]:
        named: dict[str, list[partial[Value]]] = {}
        for index, output in enumerate(self.outputs):
            named.setdefault(output.name.lower(), []).append(partial(self._shared, index))
        return named

    def _having(self, grouping: Grouping) -> Value | None:
        """A name means a column of the input wherever that is grouped, and otherwise one of the select list."""
        if not (clause := self.node.args.get("having")):
            return None
        scope = self.scope
        outputs = self._named_outputs()
        grouped = {name for name in outputs if any(c.value.sql in grouping.keys for c in scope.columns_named(name))}

        def read(hidden: Container[str], aliases_first: bool) -> Value | None:
            scope.aliases = {name: values for name, values in outputs.items() if name not in hidden}
            scope.aliases_first = aliases_first
            return self._condition("having")

        def is_grouped(test: Value | None) -> bool:
            return test is None or not grouping.ungrouped(test)

        readings = [partial(read, (), False), partial(read, grouped, True), partial(read, (), True)]
        return self._first_sound(readings if self._has_two_meanings(clause) else readings[1:2], is_grouped)

    def _has_two_meanings(self, node: exp.Expr) -> bool:
        """Whether it has a name that both the input and the select list have, for different values."""
        names = {column.parts[0].name.lower() for column in node.find_all(exp.Column)}
        return any(
            column.value.sql != output.value.sql
            for output in self.outputs
            if output.name.lower() in names
            for column in self.scope.columns_named(output.name)
        )

    def _first_sound(self, readings: Sequence[Callable[[], _R]], accept: Callable[[_R], bool] = bool) -> _R:
        """The first reading that has no mistake and is accepted. The last one is taken as it is."""
        block = self.scope.block
        for reading in readings[:-1]:
            before = list(self.outputs), list(block.steps), dict(block.aggregates), list(self.analysis.diagnostics)
            result = reading()
            if self.analysis.diagnostics == before[-1] and accept(result):
                return result
            self.outputs[:], block.steps[:], block.aggregates, self.analysis.diagnostics[:] = before
        return readings[-1]()

    def _sort_value(self, node: exp.Expr) -> Value:
        """A name means a column of the select list, and one of the input if that leads nowhere."""

        def read(aliases_first: bool) -> Value:
            self.scope.aliases_first = aliases_first
            return self.scope.value(node)

        ways = (True, False) if self._has_two_meanings(node) else (True,)
        return self._first_sound([partial(read, way) for way in ways])

    def _sort_keys(self, key: exp.Expr) -> list[Value]:
        """What one item of ORDER BY sorts by. The SQL of each value ends with its direction."""
        node = sorted_by(key)
        try:
            self.scope.aliases_first = True
            is_all = isinstance(node, exp.Var) and node.name.upper() == "ALL"
            if is_all and ("all" in self.scope.aliases or self.scope.columns_named("all")):
                values = [self.scope.resolve(["all"], node)[0]]
            elif is_all:
                values = [self._shared(index) for index in range(len(self.outputs))]
            elif isinstance(node, exp.Neg) and node.this.is_int and self.analysis.is_written:
                raise Mistake(f"there is no column {node.sql()}", "to sort downwards, write DESC")
            elif isinstance(node, exp.Literal) and node.is_int and not self.is_open:
                output_at(node, self.outputs)
                values = [self._shared(int(node.name) - 1)]
            else:
                values = [self._sort_value(node)]
            if (
                self.distinct
                and not self.is_open
                and not (all(map(self._is_selected, values)) and self._names_outputs(node))
            ):
                raise Mistake(
                    "with SELECT DISTINCT, ORDER BY can use only what is selected", "use its alias or its position"
                )
            self.analysis.decide_by(*values)
            return [Value(one.type, f"{sort_key(one)} {direction(key)}").computed_from([one]) for one in values]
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
        """Whether a value uses the rows only through what the select list has."""
        block = self.scope.block
        rest = value.parts(outside={output.value.sql for output in self.outputs})
        uses_rows = any(part.column or part.sql in block.aggregated or part.sql in block.windowed for part in rest)
        return not uses_rows or value.type == t.UNKNOWN

    def _projection(self, source: str, values: list[str], order: list[str]) -> Relation:
        if not self.outputs and not self.is_open:
            if self.node.args.get("from_"):
                raise Unsupported("a select list with no columns")
            raise Mistake("this select list has no columns")
        if self.distinct and any(t.holds(output.value.type, *UNORDERED) for output in self.outputs):
            raise Mistake("DISTINCT cannot compare maps or variants", "select sort_array(map_entries(...)), or a cast")
        if self.distinct and self.distinct.args.get("on"):
            raise Mistake("Spark has no DISTINCT ON", "keep the rows where row_number() OVER (...) is 1")
        if self.distinct:
            values = [as_key(Value(out.value.type, sql)).sql for out, sql in zip(self.outputs, values, strict=True)]
        columns = [ScopeColumn(out.name, self.analysis.column_for(out.value.type, out.value)) for out in self.outputs]
        self.analysis.note_repeats(self.outputs, columns)
        if self.node.meta.get("piped"):
            columns = self._with_qualifiers(columns, values)
        items = ", ".join([f"{sql} AS {column.value.sql}" for sql, column in zip(values, columns, strict=True)])
        tail = f" ORDER BY {', '.join(order)}" if order else ""
        limits = self._count("limit") + self._count("offset")
        if self.distinct or limits:
            self.analysis.row_wise = False
        sql = f"(SELECT {'DISTINCT ' if self.distinct else ''}{items} {source}{tail}{limits})"
        return Relation(sql, columns, ((),) if self.is_open else ())

    def _with_qualifiers(self, columns: list[ScopeColumn], values: list[str]) -> list[ScopeColumn]:
        """After a pipe operator, `t.a` still works. The hidden keys of a USING join are added to `values`."""
        kept = [column._replace(qualifier=out.qualifier) for column, out in zip(columns, self.outputs, strict=True)]
        for name, value, qualifier, hidden in self.scope.relation.columns:
            if hidden:
                values.append(value.sql)
                kept.append(ScopeColumn(name, self.analysis.column_for(value.type, value), qualifier, hidden=True))
        return kept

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
        is_null = value.sql == literal(None, t.INT).sql
        if value.type not in (t.INT, t.UNKNOWN) or (value.literal or 0) < 0 or is_null:
            self.analysis.report(Mistake(f"{key.upper()} takes an int that is not negative"), clause)
        return f" {key.upper()} {value.sql}"


def _with_steps(source: str, block: SelectBlock, having: Value | None, qualify: Value | None) -> str:
    """Puts the steps in as few layers as their dependencies allow."""
    late = [qualify.sql] if qualify else []
    if having and block.steps_in(having):
        late.append(having.sql)
    elif having:
        source += f" WHERE {having.sql}"
    layers: list[dict[str, str]] = []
    is_layer_closed = True
    for step in block.steps:
        if is_layer_closed or step.is_generator or not step.needs.isdisjoint(layers[-1]):
            layers.append({})
        layers[-1][step.column] = step.sql
        is_layer_closed = step.is_generator
    for layer in layers:
        source = f"FROM (SELECT *, {', '.join(f'{sql} AS {column}' for column, sql in layer.items())} {source})"
    return f"FROM (SELECT * {source}) WHERE {' AND '.join(late)}" if late else source
