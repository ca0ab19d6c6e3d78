"""One SELECT. Its order is not applied, but kept beside it for whoever reads the rows last."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count

from sqlglot import exp

from millpond.diagnostics import suggest
from millpond.sql.flink import types as f
from millpond.sql.flink.catalog import SortKey
from millpond.sql.flink.expressions import condition, term
from millpond.sql.flink.rules.operators import field_of
from millpond.sql.flink.scope import CARRIED, VALID_FROM, VALID_TO, FlinkRelation, FlinkScope, Result, shape_of
from millpond.sql.flink.streams import as_of_arrival
from millpond.sql.flink.syntax import nodes as n
from millpond.sql.flink.terms import Term
from millpond.sql.trees import Node, named, own

Output = tuple[str, Term]
_SETS = {"rollup": exp.Rollup, "cube": exp.Cube, "grouping sets": exp.GroupingSets, "row": exp.Tuple}
_WINDOW_COLUMNS = ("window_start", "window_end", "window_time")


def select(node: n.Select, relation: FlinkRelation, outer: FlinkScope) -> Result:
    scope = outer.over(relation)
    scope.windows = dict(node.windows)
    scope.mode = outer.mode
    where = condition(node.where, scope, "WHERE") if node.where else None
    scope.clause = "GROUP BY"
    scope.group = None if node.group is None else [_group_key(key, scope) for key in node.group]
    if scope.group is not None:
        edges = {value.node: None for value in relation.group_window.values()}
        scope.group += [edge.copy() for edge in edges if edge not in scope.group]
    scope.clause = "SELECT"
    outputs = _unique([pair for index, item in enumerate(node.items) for pair in _outputs(*item, index, scope)])
    if any(isinstance(key, exp.Rollup | exp.Cube | exp.GroupingSets) for key in scope.group or ()):
        outputs = [(name, value._replace(type=value.type.or_null())) for name, value in outputs]
    having = condition(node.having, scope, "HAVING") if node.having else None
    scope.aliases = dict(outputs)
    qualify = condition(node.qualify, scope, "QUALIFY") if node.qualify else None
    scope.clause = "ORDER BY"
    order = [_sort_key(key, outputs, scope) for key in node.order]
    is_running = outer.mode == "running" and having is None
    is_grouped = (scope.group is not None or scope.has_aggregate or having is not None) and not is_running
    is_row_wise = not (is_grouped or node.distinct)
    if is_row_wise and not scope.translation.on_request:
        outputs = [(name, as_of_arrival(value, relation) if _is_now(value) else value) for name, value in outputs]
    if not is_row_wise:  # Only the time of a window stays an event time, as its group is complete when it appears.
        outputs = [(name, _unless_punctual(value)) for name, value in outputs]
    scope.translation.updates |= not is_row_wise or scope.has_window
    extra = dict(relation.carried) if is_row_wise else {}
    if scope.has_window or node.limit is not None:  # Over all versions at once, these would mean something else.
        extra = {name: value for name, value in extra.items() if name not in (VALID_FROM, VALID_TO)}
    may_add = bool(order) or node.keeps_order or scope.translation.on_request or node.limit is not None
    keys = _order(order or (relation.order if is_row_wise else []), outputs, extra, may_add=may_add)
    if node.distinct and extra:
        raise node.order[0].value.at.error("with SELECT DISTINCT, ORDER BY can use only what is selected")
    tree = relation.select([named(value, name) for name, value in (*outputs, *extra.items())], where)
    tree.set("group", exp.Group(expressions=[own(key) for key in scope.group]) if scope.group and is_grouped else None)
    tree.set("having", exp.Having(this=having) if having is not None else None)
    tree.set("qualify", exp.Qualify(this=qualify) if qualify is not None else None)
    tree.set("distinct", exp.Distinct() if node.distinct else None)
    identity = (scope.group or []) if is_grouped or is_running else [value.node for value in relation.key]
    key: tuple[str, ...] | None
    if node.distinct:
        key = tuple(name for name, _ in outputs)
    elif is_running:
        key = ()
    else:
        key = _key(identity, outputs)
    shape = shape_of(outputs, extra, key, keys)
    signature = [(name, type_.spark) for name, type_, _ in shape.columns]
    alike = (x for x in reversed(relation.stored) if [(c.name, c.type.spark) for c in x.shape.columns] == signature)
    return Result(tree, shape, next(alike, None))


def _unless_punctual(value: Term) -> Term:
    return value if all(stream.is_punctual for stream in value.streams) else value._replace(streams=())


def _is_now(value: Term) -> bool:
    return value.time == "clock" and not value.node.find(exp.Column)


def _group_key(node: n.Expression, scope: FlinkScope) -> Node:
    if isinstance(node, n.FunctionCall) and node.name in _SETS:
        members = [_group_key(member, scope) for member in node.arguments]
        if node.name == "grouping sets":
            members = [m if isinstance(m, tuple(_SETS.values())) else exp.Tuple(expressions=[m]) for m in members]
        return _SETS[node.name](expressions=members)
    if isinstance(node, n.Constant) and node.kind == "number":
        raise node.at.error("Flink does not group by position", "repeat the expression")
    return term(node, scope).node


def _outputs(node: n.Expression, alias: str | None, index: int, scope: FlinkScope) -> list[Output]:
    if isinstance(node, n.Star):
        return _star(node, scope)
    value = term(node, scope)
    if isinstance(node, n.FunctionCall) and node.name == ".":
        assert isinstance(node.arguments[1], n.Constant)
        alias = alias or node.arguments[1].text
    own_name = node.parts[-1] if isinstance(node, n.Name) else f"EXPR${index}"
    return [(alias or own_name, value)]


def _star(node: n.Star, scope: FlinkScope) -> list[Output]:
    fields = scope.relation.fields
    if found := [(field.name, field.term) for field in fields if scope.qualifies(node.qualifier, field)]:
        return found
    if not node.qualifier:
        raise node.at.error("* needs a FROM clause")
    if not any(field.name == node.qualifier[-1] and field.term.type.fields for field in fields):
        tables = [field.qualifier[-1] for field in fields if field.qualifier]
        hint = suggest(node.qualifier[-1], tables, listing="the tables here are")
        raise node.at.error(f"unknown table '{'.'.join(node.qualifier)}'", hint)
    row = term(n.Name(node.at, node.qualifier), scope)
    return [(name, field_of(row, name)) for name, *_ in row.type.fields]


def _unique(outputs: Sequence[Output]) -> list[Output]:
    """A name that is taken gets a counter. Stored columns have to differ in more than letter case."""
    taken = set(CARRIED)
    result = []
    for name, value in outputs:
        free = name
        numbers = count()
        while free.lower() in taken:
            free = f"{name}{next(numbers)}"
        taken.add(free.lower())
        result.append((free, value))
    return result


def _sort_key(key: n.Order, outputs: Sequence[Output], scope: FlinkScope) -> tuple[Term, SortKey]:
    node = key.value
    direction = SortKey("", key.descending, key.nulls_first)
    if isinstance(node, n.Constant) and node.text.isdecimal() and node.kind == "number":
        if not 1 <= int(node.text) <= len(outputs):
            raise node.at.error(f"there is no column {node.text}: the select list has {len(outputs)}")
        return outputs[int(node.text) - 1][1], direction
    value = term(node, scope)
    if value.type.holds("MAP", "MULTISET"):
        raise node.at.error(f"{value.type} has no order")
    return value, direction


def _order(
    keys: Sequence[tuple[Term, SortKey]], outputs: Sequence[Output], extra: dict[str, Term], *, may_add: bool
) -> tuple[SortKey, ...]:
    """A key that is not selected becomes one more column, or else ends the order."""
    order = []
    for index, (value, key) in enumerate(keys):
        name = next((name for name, output in outputs if output.node == value.node), None)
        if name is None and not may_add:
            break
        if name is None:
            name = f"_order{index}"
            extra[name] = value
        order.append(key._replace(column=name))
    return tuple(order)


def _key(identity: Sequence[Node], outputs: Sequence[Output]) -> tuple[str, ...]:
    """The outputs that tell rows apart. Any one of a window's columns stands for the others."""
    names = [next((name for name, value in outputs if value.node == node), None) for node in identity]
    of_window = [isinstance(node, exp.Column) and node.name in _WINDOW_COLUMNS for node in identity]
    has_window = any(name and is_window for name, is_window in zip(names, of_window, strict=True))
    if all(name or (is_window and has_window) for name, is_window in zip(names, of_window, strict=True)):
        return tuple(dict.fromkeys(name for name in names if name))
    return ()


def orderable(columns: Sequence[f.FlinkColumn]) -> list[SortKey]:
    return [SortKey(column.name) for column in columns if not column.type.holds("MAP", "MULTISET")]
