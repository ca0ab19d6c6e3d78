"""Translates expressions."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import partial
from typing import Any

from sqlglot import exp

from millpond.diagnostics import Diagnostic, suggest
from millpond.diagnostics.wording import counted
from millpond.sql.flink import types as f
from millpond.sql.flink.casts import cast, unify
from millpond.sql.flink.catalog import ARRIVAL, AlreadyReportedError, SortKey, UserFunction
from millpond.sql.flink.rules import operators
from millpond.sql.flink.rules.registry import FlinkCall, apply, find_rules, names_in
from millpond.sql.flink.rules.times import local_milliseconds
from millpond.sql.flink.scope import FlinkScope
from millpond.sql.flink.streams import repeatable
from millpond.sql.flink.syntax import nodes as n
from millpond.sql.flink.terms import Refusal, Term, fill, placed, spark_cast, text_term
from millpond.sql.trees import Node, own

_AGGREGATING = ("SELECT", "HAVING", "ORDER BY", "QUALIFY")
_BY_POSITION = ("row_number", "lag", "lead", "ntile")
_RANDOM = ("uuid", "rand", "rand_integer")
_GROUP_WINDOW = re.compile(r"(tumble|hop|session)(_start|_end|_rowtime|_proctime)?")
_AS_IN_POSTGRES = """count sum min max coalesce nullif lower upper abs char_length replace btrim ltrim rtrim
row_number rank dense_rank lag lead case in between like ilike and or not negative row array"""
"""The functions that mean the same in the body of a function with RETURNS."""


def term(node: n.Expression, scope: FlinkScope) -> Term:
    try:
        result: Term = _HANDLERS[type(node)](node, scope)
    except Refusal as refusal:
        raise node.at.error(refusal.message, refusal.hint) from None
    placed(result.node, node.at)
    if isinstance(node, n.FunctionCall) and isinstance(result.node, exp.Cast):
        placed(result.node.this, node.at)
    return result


def condition(node: n.Expression, scope: FlinkScope, clause: str) -> Node:
    scope.clause = clause
    try:
        return own(operators.condition(term(node, scope)))
    except Refusal as refusal:
        raise node.at.error(refusal.message) from None


def _constant(node: n.Constant, scope: FlinkScope) -> Term:
    if node.kind == "string":
        return text_term(node.text)
    if node.kind == "number":
        return _number(node.text)
    if node.kind == "NULL":
        return Term(exp.Null(), f.NULL)
    if node.kind == "bytes":
        return Term(fill("unhex($0)", node.text[2:-1]), f.Type("BYTES", False))
    if node.kind in f.INTERVALS:
        type_ = f.Type(node.kind, False)
        return Term(spark_cast(int(node.text), type_), type_, int(node.text))
    return Term(exp.Boolean(this=node.kind == "TRUE"), f.BOOLEAN.or_null(False))


def _number(text: str) -> Term:
    if "e" in text.lower():
        return Term(spark_cast(text, f.DOUBLE), f.DOUBLE.or_null(False), float(text))
    value = Decimal(text)
    scale = len(text.partition(".")[2])
    precision = max(value.adjusted() + 1, 1) + scale
    if precision > f.MAX_DIGITS:
        raise Refusal(f"this number has more than {f.MAX_DIGITS} digits", "write it with an exponent, as a DOUBLE")
    if "." not in text and -(2**63) <= value < 2**63:
        return Term(own(int(value)), (f.INT if -(2**31) <= value < 2**31 else f.BIGINT).or_null(False), int(value))
    type_ = f.decimal(precision, scale).or_null(False)
    return Term(spark_cast(exp.Literal.number(format(value, "f")), type_), type_, value)


def _name(node: n.Name, scope: FlinkScope) -> Term:
    found, used = scope.resolve(node.parts)
    value = found._replace(node=found.node.copy())
    for part in node.parts[used:]:
        value = operators.field_of(value, part)
    return value


def _parameter(node: n.ParameterReference, scope: FlinkScope) -> Term:
    if not (found := scope.parameters.get(node.name.lower())):
        hint = suggest(node.name, scope.parameters) or f"declare it after the name, as in Name({node.name} STRING) :="
        raise Refusal(f"unknown argument '{node.name}'", hint)
    return found._replace(node=found.node.copy())


def _cast(node: n.Cast, scope: FlinkScope) -> Term:
    return cast(term(node.value, scope), node.type, trying=node.trying)


def _subquery(node: n.Subquery, scope: FlinkScope) -> Term:
    relation = scope.translation.nested(scope.over().query(node.query))
    given = [found.term for found in relation.fields]
    if node.test == "exists":
        return Term(exp.Exists(this=relation.select([own(1)])), f.BOOLEAN.or_null(False))
    if len(given) != (wanted := len(node.operands) or 1):
        raise Refusal(f"this subquery must have {wanted} column{'s' * (wanted > 1)}, and it has {len(given)}")
    if node.test is None:
        return Term(exp.Subquery(this=relation.select([own(given[0])])), given[0].type.or_null())
    pairs = [unify([term(operand, scope), other])[0] for operand, other in zip(node.operands, given, strict=True)]
    values, items = ([own(value) for value in side] for side in zip(*pairs, strict=True))
    tested = exp.Tuple(expressions=values) if wanted > 1 else values[0]
    return Term(exp.In(this=tested, query=exp.Subquery(this=relation.select(items))), f.BOOLEAN)


def _call(node: n.FunctionCall, scope: FlinkScope) -> Term:
    if _GROUP_WINDOW.fullmatch(node.name):
        if not (found := scope.relation.group_window.get(node.name)):
            raise Refusal(f"{node.name.upper()} needs GROUP BY {node.name.partition('_')[0].upper()}(...)")
        return found._replace(node=found.node.copy())
    if function := scope.catalog.user_functions.get(node.name):
        return _user_call(function, node, scope)
    call = FlinkCall(_rule_name(node, scope), None, node.distinct, node.ignore_nulls)
    call.on_request = scope.translation.on_request
    kind = find_rules(call.name)[0].kind
    if kind != "scalar":
        return _aggregate(call, node, scope, needs_window=kind == "window")
    if node.distinct or node.filter or node.over:
        raise Refusal(f"{node.name.upper()} is not an aggregate or a window function")
    result = apply(call, *(term(argument, scope) for argument in node.arguments))
    if call.is_lacking:
        message = f"{call.name} calls a remote model, which is not supported"
        scope.translation.lacking.append(Diagnostic(message, node.at.origin, "compute it in a Python transformer"))
    if call.name in _RANDOM:
        return repeatable(call.name, result, scope)
    return result


def _user_call(function: UserFunction, node: n.FunctionCall, scope: FlinkScope) -> Term:
    if node.distinct or node.filter or node.over:
        raise Refusal(f"{node.name.upper()} is not an aggregate or a window function")
    count = len(node.arguments)
    most = function.most_arguments
    if count < function.least_arguments or (most is not None and count > most):
        raise Refusal(f"the Python function {node.name} does not take {counted(count, 'argument')}")
    values = [own(term(argument, scope)) for argument in node.arguments]
    call = exp.Anonymous(this=function.name, expressions=[own(0), *values])
    return Term(spark_cast(call, function.returns), function.returns)


def _rule_name(node: n.FunctionCall, scope: FlinkScope) -> str:
    name = scope.catalog.functions.get(node.name, node.name)
    if scope.postgres and name.isidentifier() and name not in _AS_IN_POSTGRES.split():
        raise Refusal(f"{name} is not supported in SQL that is written for Postgres", "drop RETURNS, and use Flink SQL")
    if not (rules := find_rules(name)):
        if name in scope.catalog.user_functions:
            raise AlreadyReportedError
        hint = suggest(name, [*names_in(None), *scope.catalog.functions, *scope.catalog.user_functions])
        raise Refusal(f"the function {node.name.upper()} is unknown or not supported", hint)
    if rules[0].library and node.name not in scope.catalog.functions:
        raise Refusal(f"the function {name} is not imported", f"add IMPORT stdlib.{rules[0].library}.{name};")
    return name


def _aggregate(call: FlinkCall, node: n.FunctionCall, scope: FlinkScope, *, needs_window: bool) -> Term:
    clause = scope.clause
    aliases = scope.aliases
    name = node.name.upper()
    if needs_window and not node.over:
        raise Refusal(f"{name} needs an OVER clause")
    if clause not in _AGGREGATING:
        hint = "filter on an aggregate with HAVING" if clause == "WHERE" and not node.over else "use a subquery"
        raise Refusal(f"{name} cannot be used in {clause}", hint)
    scope.clause = clause if node.over else "an aggregate"
    scope.aliases = {}
    values = [term(argument, scope) for argument in node.arguments]
    test = condition(node.filter, scope, "FILTER") if node.filter else None
    call.arrival = None if node.over and scope.group is not None else scope.relation.carried.get(ARRIVAL)
    window = _over(call, node.over, scope) if node.over else _running(call, scope)
    scope.clause = clause
    scope.aliases = aliases
    scope.has_window |= node.over is not None
    scope.has_aggregate |= node.over is None
    call.is_ordered = bool(window and window.args.get("order"))
    call.aggregate = partial(_modified, node.distinct, test, window)
    result = apply(call, *values)
    may_meet_no_row = node.filter or node.over or not scope.group
    is_count = find_rules(call.name)[0].result.endswith("!")
    return result._replace(type=result.type.or_null()) if may_meet_no_row and not is_count else result


def _modified(distinct: bool, test: Node | None, window: exp.Window | None, call: Node) -> Node:
    if distinct:
        call.set("expressions", [exp.Distinct(expressions=list(call.expressions))])
    if test is not None:
        call = exp.Filter(this=call, expression=exp.Where(this=test.copy()))
    if window is None:
        return call
    windowed = window.copy()
    windowed.set("this", call)
    return windowed


def over(partition: Sequence[Term | Node], order: Sequence[Node], frame: exp.WindowSpec | None = None) -> exp.Window:
    ordering = exp.Order(expressions=[own(key) for key in order]) if order else None
    return exp.Window(partition_by=[own(key) for key in partition], order=ordering, spec=frame, over="OVER")


def rows_so_far() -> exp.WindowSpec:
    return exp.WindowSpec(kind="ROWS", start="UNBOUNDED", start_side="PRECEDING", end="CURRENT ROW")


def _running(call: FlinkCall, scope: FlinkScope) -> exp.Window | None:
    if scope.mode != "running" or call.arrival is None:
        return None
    return over(scope.group or (), [SortKey(ARRIVAL).node(own(call.arrival))], rows_so_far())


def _over(call: FlinkCall, given: n.WindowSpec | str, scope: FlinkScope) -> exp.Window:
    window = scope.windows.get(given) if isinstance(given, str) else given
    if window is None:
        raise Refusal(f"unknown window '{given}'", suggest(str(given), scope.windows))
    keys = [(term(key.value, scope), SortKey("", key.descending, key.nulls_first)) for key in window.order]
    frame = exp.WindowSpec(kind=window.unit) if window.unit else None
    for edge, (distance, side) in zip(("start", "end"), window.bounds, strict=False):
        assert frame
        frame.set(edge, distance if isinstance(distance, str) else _distance(term(distance, scope), keys))
        frame.set(f"{edge}_side", side)
    if keys and call.arrival and (window.unit == "ROWS" or call.name in _BY_POSITION):
        keys.append((call.arrival, keys[-1][1]))
    return over([term(key, scope) for key in window.partition], [key.node(own(value)) for value, key in keys], frame)


def _distance(distance: Term, keys: list[tuple[Term, SortKey]]) -> Node:
    """A range of time is measured in milliseconds, so its key is made that too."""
    if distance.type.kind not in (*f.INTEGERS, "INTERVAL") or distance.constant is None:
        raise Refusal("a frame is bounded by a whole number, or by an interval of days or less")
    if distance.type.kind == "INTERVAL" and keys and (time := keys[0][0]).type.kind in f.DATETIMES:
        is_instant = time.type.kind == "TIMESTAMP_LTZ"
        keys[0] = Term(fill("unix_millis($0)", time) if is_instant else local_milliseconds(time), f.BIGINT), keys[0][1]
    return own(distance.constant)


def _misplaced(node: n.Expression, scope: FlinkScope) -> Term:
    raise Refusal(f"{'*' if isinstance(node, n.Star) else 'a table'} cannot be used here")


_HANDLERS: dict[type, Callable[[Any, FlinkScope], Term]] = {
    n.Constant: _constant,
    n.Name: _name,
    n.ParameterReference: _parameter,
    n.Cast: _cast,
    n.Subquery: _subquery,
    n.FunctionCall: _call,
    n.Star: _misplaced,
    n.TableArgument: _misplaced,
}
