"""Subqueries inside an expression: scalar, EXISTS and IN."""

from __future__ import annotations

from sqlglot import exp

from millpond.sql import types as t
from millpond.sql.spark.analysis.expressions import CONSTANT_CLAUSES, apply, only_filters
from millpond.sql.spark.analysis.scope import Handler, Relation, Scope
from millpond.sql.spark.analysis.stars import expand_star, is_star
from millpond.sql.spark.translation.casts import cast
from millpond.sql.spark.translation.coercion import UNORDERED, common_type
from millpond.sql.spark.translation.values import Mistake, Value, unknown


def _subquery(node: exp.Expr, scope: Scope) -> Relation:
    scope.analysis.row_wise = False
    if scope.variables:
        raise Mistake("a subquery cannot be used inside a lambda")
    relation = scope.query(node)
    # GROUP BY finds its keys by their text, so a subquery that it repeats must keep its column names.
    select = node.parent_select
    if scope.clause in ("SELECT", "GROUP BY") and select and select.args.get("group"):
        relation = next((known for twin, known in scope.block.subqueries if twin == node), relation)
        scope.block.subqueries.append((node, relation))
    scope.analysis.operands += [column.value for column in relation.columns]
    return relation


def _subquery_values(node: exp.Expr, scope: Scope, wanted: int) -> tuple[str, list[Value]]:
    if scope.clause in CONSTANT_CLAUSES and scope.analysis.is_written:
        raise Mistake(f"a subquery cannot be used in {scope.clause}")
    relation = _subquery(node, scope)
    if relation.open:
        return relation.sql, [unknown()] * wanted
    if len(relation.columns) != wanted:
        raise Mistake(
            f"this subquery must have {wanted} column{'s' * (wanted > 1)}, and it has {len(relation.columns)}"
        )
    return relation.sql, [column.value for column in relation.columns]


def _scalar_subquery(node: exp.Query, scope: Scope) -> Value:
    uses = scope.block.outer_uses
    source, (value,) = _subquery_values(node, scope, 1)
    sql = f"(SELECT {value.sql} FROM {source})"
    if scope.clause == "SELECT" and scope.block.outer_uses > uses:
        scope.block.correlated.append((sql, node))
    return Value(value.type, sql, is_varying=True)


def _exists(node: exp.Exists, scope: Scope) -> Value:
    return Value(t.BOOLEAN, f"(EXISTS {_subquery(node.this, scope).sql})", is_varying=True)


def _in(node: exp.In, scope: Scope) -> Value:
    if node.args.get("query"):
        return _in_subquery(node, scope)
    if not node.expressions:
        raise Mistake("IN needs a list of values or a subquery, in parentheses")
    choices = []
    for item in node.expressions:
        if is_star(item):
            choices += [column.value for column in expand_star(item, scope) or ()] or [unknown()]
        else:
            choices.append(scope.value(item))
    return apply("in", scope, scope.value(node.this), *choices)


def _in_subquery(node: exp.In, scope: Scope) -> Value:
    """Spark runs this as a join, which never gives null. Where the answer is unknown, mostly neither form holds."""
    is_row = isinstance(node.this, exp.Tuple) or (
        type(node.this) is exp.Anonymous and node.this.name.lower() == "struct"
    )
    values = [scope.value(item.unalias()) for item in (node.this.expressions if is_row else [node.this])]
    operands_before = len(scope.analysis.operands)
    source, columns = _subquery_values(node.args["query"], scope, len(values))
    inner_values = scope.analysis.operands[operands_before:]
    targets = [common_type((a.type, b.type), scope.mode.ansi) for a, b in zip(values, columns, strict=True)]
    if any(t.holds(target, *UNORDERED) for target in targets):
        raise Mistake("IN cannot compare maps or variants", "use sort_array(map_entries(...)), or a cast")
    left, right = (
        [cast(value, target, scope.mode).sql for value, target in zip(side, targets, strict=True)]
        for side in (values, columns)
    )
    whole, is_denied = _whole_condition(node)
    ignores_nulls = is_denied and _stays_in_join(node, whole, inner_values, scope)
    # DuckDB has no correlated IN of several columns.
    if ignores_nulls or (len(values) > 1 and scope.supplies(*inner_values)):
        suffix = " IS NOT false" if is_denied and not ignores_nulls else ""
        matches = " AND ".join(f"({own} = {other}){suffix}" for own, other in zip(left, right, strict=True))
        return Value(t.BOOLEAN, f"(EXISTS (SELECT 1 FROM {source} WHERE {matches}))")
    test = f"(({', '.join(left)}) IN (SELECT {', '.join(right)} FROM {source}))"
    return Value(t.BOOLEAN, test if only_filters(whole) else f"coalesce({test}, {is_denied})")


def _whole_condition(node: exp.Expr) -> tuple[exp.Expr, bool]:
    """The widest condition that has the node among its ANDs, ORs and NOTs, and whether the node is negated in it."""
    is_denied = False
    while parent := node.parent:
        if isinstance(parent, exp.EQ) and isinstance(parent.expression, exp.Boolean):
            is_denied ^= not parent.expression.this
        elif isinstance(parent, exp.Paren | exp.Connector | exp.Not):
            is_denied ^= isinstance(parent, exp.Not)
        else:
            break
        node = parent
    return node, is_denied


def _stays_in_join(node: exp.In, whole: exp.Expr, inner_values: list[Value], scope: Scope) -> bool:
    """In a condition that Spark cannot turn into a filter of one side, its NOT IN holds for an unknown answer."""
    if not isinstance(whole.parent, exp.Join) or not scope.analysis.is_written:
        return False
    conjunct: exp.Expr = node
    part: exp.Expr = node
    while part is not whole and part.parent:
        part = part.parent
        if not isinstance(part, exp.And | exp.Paren):
            conjunct = part
    names = [column for column in conjunct.walk(prune=lambda n: isinstance(n, exp.Query)) if type(column) is exp.Column]
    used = {name for column in names for name in scope.value(column).columns()}
    used |= {name for value in inner_values for name in value.columns()} & scope.relation.by_generated_name().keys()
    return not any(used <= side for side in scope.block.filterable_sides)


HANDLERS: dict[type, Handler] = {
    **dict.fromkeys((exp.Subquery, exp.Select, exp.Union, exp.Except, exp.Intersect), _scalar_subquery),
    exp.Exists: _exists,
    exp.In: _in,
}
