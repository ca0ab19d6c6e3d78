"""Function calls: their arguments and lambdas, and the aggregates, windows and generators that they ask for."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from sqlglot import exp

from millpond.diagnostics import suggest
from millpond.sql import types as t
from millpond.sql.spark.analysis.expressions import CONSTANT_CLAUSES, condition
from millpond.sql.spark.analysis.naming import own_name, struct_field_name
from millpond.sql.spark.analysis.scope import Handler, Scope, ScopeColumn, SelectStep, describe
from millpond.sql.spark.analysis.sessions import session_column
from millpond.sql.spark.analysis.stars import expand_star, is_star
from millpond.sql.spark.analysis.windows import direction, over_clause
from millpond.sql.spark.rules.registry import Call, all_names, apply_rule, find_rules
from millpond.sql.spark.rules.signatures import LAMBDA
from millpond.sql.spark.rules.spark_only import SPARK_ONLY, refusal
from millpond.sql.spark.translation.constants import is_constant
from millpond.sql.spark.translation.values import (
    UNTRANSLATED,
    Computed,
    Mistake,
    Unsupported,
    Value,
    column_value,
    identifier,
    literal,
    typed,
    unknown,
)
from millpond.sql.spark.translation.zones import find_zone

CALL_WRAPPERS = (exp.Window, exp.Filter, exp.IgnoreNulls, exp.RespectNulls, exp.WithinGroup)
CLOCKS = {
    **dict.fromkeys(("current_timestamp", "now"), t.TIMESTAMP),
    **dict.fromkeys(("current_date", "curdate"), t.DATE),
    "localtimestamp": t.TIMESTAMP_NTZ,
    "unix_timestamp": t.BIGINT,
}
FILE_NAME_FUNCTION = "input_file_name"
TAKE_A_UNIT = ("timestampadd", "timestampdiff", "dateadd", "datediff", "date_add", "date_diff", "timediff")
_TAKE_A_NULL_TREATMENT = ("first", "last", "first_value", "last_value", "any_value", "nth_value", "lag", "lead")
_COLLECTORS = ("collect_list", "collect_set", "array_agg")
_ORDERED = ("listagg", "string_agg", "mode", "percentile_cont", "percentile_disc")
_AGGREGATING_CLAUSES = ("SELECT", "HAVING", "ORDER BY", "QUALIFY", "PIVOT", "a window", "a generator")
_REPEATABLE_CLAUSES = (*CONSTANT_CLAUSES, "an aggregate", "a join's condition")


class Generated(NamedTuple):
    """A generator's rows: `sql` is to be selected as `column`, from which `columns` take their values."""

    column: str
    sql: str
    columns: list[ScopeColumn] | None
    items: Value
    """The array that has an item for each row."""


def is_generator(node: exp.Expr) -> bool:
    rules = find_rules(node.name.lower()) if type(node) is exp.Anonymous else None
    return bool(rules) and rules is not None and rules[0].kind == "generator"


def generate(node: exp.Expr, scope: Scope, *, outer: bool = False) -> Generated:
    analysis = scope.analysis
    analysis.row_wise = False
    call = Call(node.name.lower(), scope.mode)
    try:
        if not is_generator(node):
            raise _not_a_generator(node)
        rows = apply_rule(call, _arguments(call.name, node.expressions, scope))
    except Mistake as mistake:
        analysis.report(mistake, node)
        rows = unknown()
    column = analysis.new_column()
    if not isinstance(rows.type, t.ArrayType):
        return Generated(column, rows.sql, None, rows)
    items = rows.sql
    if outer or call.name.endswith("_outer"):
        items = call.fill("CASE WHEN len($0) > 0 THEN $0 ELSE [NULL] END", items)
    element = rows.type.element
    if call.column or not isinstance(element, t.StructType):
        item = column_value(element, column, rows.sources)
        return Generated(column, f"unnest({items})", [ScopeColumn(call.column, item)], rows)
    fields = [ScopeColumn(name, column_value(type_, column, rows.sources, field=name)) for name, type_ in element]
    return Generated(column, f"unnest({items})", fields, rows)


def _not_a_generator(node: exp.Expr) -> Mistake:
    if node.name.lower() in SPARK_ONLY:
        return Unsupported(f"the function {node.name}")
    generators = [name for name in all_names() if find_rules(name)[0].kind == "generator"]
    return Mistake(f"'{node.name}' is not a table function", suggest(node.name, generators, listing="those are"))


def _call(node: exp.Expr, scope: Scope) -> Value:
    whole = node
    wrappers: dict[type, exp.Expr] = {}
    while isinstance(node, CALL_WRAPPERS):
        wrappers[type(node)] = node
        node = node.this
    if not isinstance(node, exp.Anonymous):
        raise Unsupported(describe(node))
    name = node.name.lower()
    nodes = node.expressions
    if node.meta.get("bare") and scope.columns_named(name):
        return scope.resolve([name], node)[0]
    if name in CLOCKS and not nodes:
        return _clock(node, CLOCKS[name], scope)
    for own, result in scope.analysis.session.functions.items():
        if own.lower() == name and not wrappers:
            scope.analysis.row_wise = False
            arguments = ", ".join(scope.value(item).sql for item in nodes)
            return typed(f"{identifier(own)}({arguments})", result)._replace(is_varying=True)
    if name == FILE_NAME_FUNCTION:
        if nodes or wrappers:
            raise Mistake(f"{name} takes no arguments")
        if not node.root().find(exp.Table):
            return literal("")
        scope.analysis.file_references.append(node)
        return unknown()
    rules = find_rules(name)
    if not rules:
        return _untranslated(node, scope)
    if rules[0].volatile and scope.analysis.is_written and scope.clause in _REPEATABLE_CLAUSES:
        raise Mistake(f"{name} cannot be used in {scope.clause}", "compute it in a subquery")
    if name == "monotonically_increasing_id":
        wrappers[exp.Window] = exp.Window()
    call = Call(name, scope.mode, len(scope.variables), column_of=partial(_expansion, scope))
    if name == "session_window":
        return session_column(apply_rule(call, _arguments(name, nodes, scope)), scope)
    if rules[0].kind == "generator":
        raise Mistake(f"{name} makes rows, so it must stand alone in the select list or in a LATERAL VIEW")
    if rules[0].kind == "aggregate" and (outer := _grouped_query_around(whole, scope)):
        return outer.value(whole)
    if rules[0].kind != "scalar":
        return _aggregate(call, rules[0].kind == "window", nodes, wrappers, scope)
    if wrappers:
        raise Mistake(f"{name} is not an aggregate or a window function")
    return apply_rule(call, _arguments(name, nodes, scope))


def _grouped_query_around(call: exp.Expr, scope: Scope) -> Scope | None:
    """The query to which an aggregate in the WHERE of a subquery belongs, if that subquery is in its HAVING."""
    outer = scope.outer if scope.clause == "WHERE" else None
    while outer and outer.clause == "FROM":
        outer = outer.outer
    if not outer or outer.clause != "HAVING":
        return None
    own_tables = {part for column in scope.relation.columns for part in column.qualifier}
    for column in call.find_all(exp.Column):
        first = column.parts[0].name.lower()
        if scope.columns_named(first) or first in own_tables:
            return None
    return outer


def _untranslated(node: exp.Anonymous, scope: Scope) -> Value:
    name = node.name.lower()
    if name in SPARK_ONLY:
        mistake: Mistake = refusal(name, f"the function {name}")
    else:
        known = [*all_names(), *CLOCKS, FILE_NAME_FUNCTION, *SPARK_ONLY, *scope.analysis.session.functions]
        mistake = Mistake(f"unknown function '{node.name}'", suggest(name, known))
    scope.analysis.report(mistake, node)
    # It may be an aggregate, so its arguments are checked but not taken for ungrouped columns.
    plain = [item for item in node.expressions if not isinstance(item, exp.Lambda | exp.Distinct | exp.Kwarg)]
    column = scope.analysis.column_for(t.UNKNOWN, *_arguments(name, plain, scope))
    return _as_column(column._replace(sql=f"({UNTRANSLATED}{column.sql})"), scope)._replace(operands=())


def _as_column(value: Value, scope: Scope) -> Value:
    """The result of a call that is computed beforehand. It has the sources of its operands, but is not volatile."""
    result = value.computed_from(scope.analysis.operands)._replace(is_volatile=False, is_varying=True)
    scope.analysis.operands.clear()
    return result


def _clock(node: exp.Anonymous, type_: t.DataType, scope: Scope) -> Value:
    now = scope.mode.now
    local = now.astimezone(find_zone(scope.mode.zone)).replace(tzinfo=None)
    readings: dict[t.DataType, object] = {t.TIMESTAMP: now, t.TIMESTAMP_NTZ: local, t.DATE: local.date()}
    content = readings.get(type_, Computed(now.timestamp()))
    text = f"CAST('{content}' AS {type_})"
    if isinstance(node.parent, exp.Select) and node.arg_key == "expressions":
        text += f" AS {t.backticks(node.name.lower() + '()')}"
    scope.analysis.edits.clocks.append((node, text))
    return literal(content, type_)


def _arguments(name: str, nodes: Sequence[exp.Expr], scope: Scope) -> list[Value]:
    values = []
    for position, node in enumerate(nodes):
        if isinstance(node, exp.Lambda):
            values.append(Value(LAMBDA, "", partial(_lambda_body, node, scope)))
        elif is_star(node):
            for column in expand_star(node, scope) or [ScopeColumn("", unknown())]:
                values += [literal(column.name), column.value] if name == "struct" else [column.value]
        elif name == "struct":
            values += [literal(struct_field_name(node, len(values) // 2 + 1)), scope.value(node.unalias())]
        elif name == "arrays_zip":
            values += [literal(own_name(node) or str(position)), scope.value(node)]
        elif position == 0 and len(nodes) == 3 and name in TAKE_A_UNIT:
            if not isinstance(node, exp.Column | exp.Var):
                raise Mistake(f"the unit of {name} is a plain word, such as DAY, with no quotes", node=node)
            values.append(literal(node.name))
        elif isinstance(node, exp.Kwarg) and len(nodes) == 1 and node.name.lower() == _only_parameter(name):
            values.append(scope.value(node.expression))
        elif isinstance(node, exp.Kwarg):
            raise Unsupported("a named argument")
        else:
            values.append(scope.value(node))
    return values


def _only_parameter(name: str) -> str | None:
    parameters = {"explode": "collection", "posexplode": "collection", "inline": "input", "variant_explode": "input"}
    return parameters.get(name.removesuffix("_outer"))


def _lambda_body(node: exp.Lambda, scope: Scope, *values: Value, optional: int = 0) -> Value:
    """The lambda's result for these values, of which it need not name the last `optional`."""
    names = [parameter.name.lower() for parameter in node.expressions]
    if len(set(names)) < len(names):
        raise Mistake("this lambda has two arguments of one name", node=node)
    if not len(values) - optional <= len(names) <= len(values):
        raise Mistake(f"this lambda must take {len(values) - optional} argument(s), not {len(names)}", node=node)
    scope.variables.append({name: value._replace(is_varying=True) for name, value in zip(names, values, strict=False)})
    try:
        return scope.value(node.this)
    finally:
        scope.variables.pop()


def _aggregate(
    call: Call, needs_window: bool, nodes: list[exp.Expr], wrappers: dict[type, exp.Expr], scope: Scope
) -> Value:
    window = wrappers.get(exp.Window)
    _check_place(call, needs_window, window is not None, scope)
    if needs_window and exp.Filter in wrappers:
        raise Mistake(f"{call.name} does not take FILTER")
    nodes = _read_modifiers(call, nodes, wrappers)
    clause = scope.clause
    scope.clause = "a window" if window else "an aggregate"
    try:
        if call.name == "count" and len(nodes) == 1 and isinstance(nodes[0], exp.Star) and not call.distinct:
            values = [literal(1)]
        elif (
            call.name == "count"
            and len(nodes) == 1
            and isinstance(nodes[0], exp.Column)
            and is_star(nodes[0])
            and not call.distinct
        ):
            raise Mistake("count does not take the * of one table", "write count(*), or name the columns")
        else:
            values = _arguments(call.name, nodes, scope)
        conditions = []
        if exp.Filter in wrappers:
            test = condition(wrappers[exp.Filter].expression.this, scope)
            conditions.append(test.sql)
            values = [_only_where(test, value) for value in values]
        if exp.WithinGroup in wrappers:
            keys = wrappers[exp.WithinGroup].expression.expressions
            call.order = [(scope.value(key.this), direction(key)) for key in keys]
        over = over_clause(window, scope, call.name, needs_order=needs_window) if window is not None else ""
    finally:
        scope.clause = clause
    scope.analysis.row_wise = False
    if window is None and call.name not in ("grouping", "grouping_id"):
        scope.block.aggregate_calls += 1
    call.windowed = window is not None
    call.aggregate = partial(_hoist, scope, call.distinct, conditions, over)
    steps_before = len(scope.block.steps)
    result = _as_column(apply_rule(call, values), scope)
    if call.windowed:
        scope.block.windowed[result.sql] = [step.column for step in scope.block.steps[steps_before:]]
    else:
        scope.block.aggregated.add(result.sql)
    return result


def _only_where(test: Value, value: Value) -> Value:
    """DuckDB evaluates an aggregate's arguments for the rows that FILTER leaves out, where they might fail."""
    if is_constant(value):
        return value
    return Value(value.type, f"(CASE WHEN {test.sql} THEN {value.sql} END)").computed_from([test, value])


def _check_place(call: Call, needs_window: bool, has_window: bool, scope: Scope) -> None:
    if needs_window and not has_window:
        raise Mistake(f"{call.name} needs an OVER clause")
    if has_window and scope.clause not in ("SELECT", "ORDER BY", "QUALIFY", "a window", "a generator"):
        raise Mistake(f"a window function cannot be used in {scope.clause}", "compute it in a subquery")
    if scope.clause not in _AGGREGATING_CLAUSES:
        hint = "filter on an aggregate with HAVING" if scope.clause == "WHERE" else "compute it in a subquery"
        raise Mistake(f"the aggregate {call.name} cannot be used in {scope.clause}", hint)


def _read_modifiers(call: Call, nodes: list[exp.Expr], wrappers: dict[type, exp.Expr]) -> list[exp.Expr]:
    if nodes and isinstance(nodes[-1], exp.IgnoreNulls | exp.RespectNulls):
        raise Mistake("IGNORE NULLS and RESPECT NULLS follow the closing parenthesis")
    if exp.IgnoreNulls in wrappers or exp.RespectNulls in wrappers:
        if call.name not in (*_TAKE_A_NULL_TREATMENT, *_COLLECTORS):
            raise Mistake(f"{call.name} does not take IGNORE NULLS or RESPECT NULLS")
        call.ignore_nulls = exp.IgnoreNulls in wrappers
    if exp.WithinGroup in wrappers and call.name not in _ORDERED:
        raise Mistake(f"{call.name} does not take WITHIN GROUP")
    if nodes and isinstance(nodes[0], exp.Distinct):
        if exp.Window in wrappers:
            raise Mistake("Spark has no DISTINCT in a window function", "use size(collect_set(...) OVER (...))")
        if call.name in ("percentile_cont", "percentile_disc"):
            raise Mistake(f"{call.name} does not take DISTINCT")
        call.distinct = True
        return [*nodes[0].expressions, *nodes[1:]]
    return nodes


def _hoist(scope: Scope, distinct: bool, conditions: list[str], over: str, name: str, arguments: str, test: str) -> str:
    tests = " AND ".join(filter(None, [*conditions, test, scope.block.pivot_filter]))
    sql = f"{name}({'DISTINCT ' * distinct}{arguments}){tests and f' FILTER (WHERE {tests})'}{over}"
    if over:
        return _step(scope, sql)
    if sql not in scope.block.aggregates:
        scope.block.aggregates[sql] = scope.analysis.new_column()
    return scope.block.aggregates[sql]


def _step(scope: Scope, sql: str) -> str:
    column = scope.analysis.new_column()
    scope.block.steps.append(SelectStep(column, sql, scope.block.steps_in(*scope.analysis.operands)))
    return column


def _expansion(scope: Scope, items: str) -> str:
    """A column that repeats each input row for each of the items, before any grouping."""
    scope.analysis.row_wise = False
    if items not in scope.block.expansions:
        if scope.block.expansions and scope.analysis.is_written:
            raise Mistake("a query can have only one window(...) of time")
        scope.block.expansions[items] = scope.analysis.new_column()
    return scope.block.expansions[items]


HANDLERS: dict[type, Handler] = dict.fromkeys((exp.Anonymous, *CALL_WRAPPERS), _call)
