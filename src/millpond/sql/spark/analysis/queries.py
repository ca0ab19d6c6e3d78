"""Whole queries: WITH, set operations and parentheses."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from millpond.sql import types as t
from millpond.sql.spark.analysis.scope import UNKNOWN_RELATION, Relation, Scope, ScopeColumn, describe
from millpond.sql.spark.analysis.selects import MODIFIERS, ordered, select
from millpond.sql.spark.analysis.sources import renamed, values
from millpond.sql.spark.translation.casts import cast
from millpond.sql.spark.translation.coercion import UNORDERED, common_type
from millpond.sql.spark.translation.keys import as_key
from millpond.sql.spark.translation.values import Mistake, Unsupported, string

_MAX_LEVELS = 100
_MAX_ROWS = 1_000_000
_SET_CLAUSES = MODIFIERS | {"this", "expression", "distinct"}


def query(node: exp.Expr, outer: Scope) -> Relation:
    if not (clause := node.args.get("with_")):
        return _body(node, outer)
    ctes = dict(outer.ctes)
    definitions = {}
    scope = Scope(outer.analysis, outer=outer, ctes=ctes)
    for cte in clause.expressions:
        if cte.alias.lower() in definitions:
            outer.analysis.report(Mistake(f"WITH defines '{cte.alias}' twice"), cte)
        name = f"_w{outer.analysis.number()}"
        try:
            if clause.args.get("recursive") and reads_itself(cte):
                relation = _recursive(cte, name, scope, ctes)
            else:
                relation = renamed(scope.query(cte.this), cte.args["alias"].columns, cte)
        except Mistake as mistake:
            outer.analysis.report(mistake, cte)
            relation = UNKNOWN_RELATION
        ctes[cte.alias.lower()] = relation._replace(sql=name)
        definitions[cte.alias.lower()] = f"{name} AS {relation.sql}"
    body = _body(node, scope)
    keyword = "WITH RECURSIVE" if clause.args.get("recursive") else "WITH"
    return body._replace(sql=f"({keyword} {', '.join(definitions.values())} SELECT * FROM {body.sql})")


def _body(node: exp.Expr, outer: Scope) -> Relation:
    if isinstance(node, exp.Select):
        return select(node, outer)
    if isinstance(node, exp.SetOperation):
        relation = _set_operation(node, outer)
    elif isinstance(node, exp.Values):
        alias = node.args.get("alias")
        relation = renamed(values(node, outer), alias.columns if alias else (), node)
    elif isinstance(node, exp.Subquery | exp.Paren):
        relation = outer.query(node.this)
    else:
        raise Mistake(f"expected a query, found {describe(node)}")
    return ordered(node, relation, outer)


def _keyword(node: exp.Expr) -> str:
    return f"{node.key.upper()}{' ALL' if node.args.get('distinct') is False else ''}"


def _set_operation(node: exp.SetOperation, outer: Scope) -> Relation:
    outer.analysis.check_clauses(node, _SET_CLAUSES)
    outer.analysis.row_wise = False
    branches = branches_of(node)
    return _combined(_keyword(node), [outer.query(branch) for branch in branches], branches, outer)


def branches_of(node: exp.SetOperation) -> list[exp.Expr]:
    """The queries that a chain of one set operation combines."""
    branches = [node.expression]
    left = node.this
    # A long chain leans to the left, deeper than Python may recurse.
    while _keyword(left) == _keyword(node) and {key for key, v in left.args.items() if v} <= _SET_CLAUSES - MODIFIERS:
        branches.append(left.expression)
        left = left.this
    return [left, *reversed(branches)]


def _combined(keyword: str, relations: Sequence[Relation], nodes: Sequence[exp.Expr], scope: Scope) -> Relation:
    if any(relation.open for relation in relations):
        return UNKNOWN_RELATION
    first = relations[0].columns
    types = [column.value.type for column in first]
    for relation, node in zip(relations[1:], nodes[1:], strict=True):
        if len(relation.columns) != len(first):
            message = (
                f"this side of the {keyword} has {len(relation.columns)} column(s), and the first has {len(first)}"
            )
            raise Mistake(message, node=node)
        for index, column in enumerate(relation.columns):
            try:
                types[index] = common_type((types[index], column.value.type), scope.mode.ansi)
            except Mistake as mistake:
                raise Mistake(f"{mistake.message} in the column '{first[index].name}'", mistake.hint, node) from None
    if keyword != "UNION ALL" and any(t.holds(type_, *UNORDERED) for type_ in types):
        raise Mistake(f"{keyword} cannot compare maps or variants", "select sort_array(map_entries(...)), or a cast")
    columns = [
        ScopeColumn(column.name, scope.analysis.column_for(type_, *[side.columns[index].value for side in relations]))
        for index, (column, type_) in enumerate(zip(first, types, strict=True))
    ]

    scope.analysis.note_repeats(first, columns)
    if keyword != "UNION ALL":
        scope.analysis.decide_by(*[column.value for column in columns])

    def branch(relation: Relation) -> str:
        cells = [cast(own.value, type_, scope.mode) for own, type_ in zip(relation.columns, types, strict=True)]
        pairs = zip(cells if keyword == "UNION ALL" else map(as_key, cells), columns, strict=True)
        items = (f"{cell.sql} AS {new.value.sql}" for cell, new in pairs)
        return f"SELECT {', '.join(items)} FROM {relation.sql}"

    return Relation(f"({f' {keyword} '.join(map(branch, relations))})", columns)


def reads_itself(cte: exp.CTE) -> bool:
    return any(not table.db and table.name.lower() == cte.alias.lower() for table in cte.find_all(exp.Table))


def _recursive(cte: exp.CTE, name: str, scope: Scope, ctes: dict[str, Relation]) -> Relation:
    union = cte.this
    while isinstance(union, exp.Subquery) and not any(map(union.args.get, MODIFIERS)):
        union = union.this
    if not isinstance(union, exp.Union) or _keyword(union) != "UNION ALL" or any(map(union.args.get, MODIFIERS)):
        ctes[cte.alias.lower()] = UNKNOWN_RELATION
        scope.query(union)
        raise Unsupported("a recursive query that is not a plain UNION ALL")
    scope.analysis.row_wise = False
    anchor = renamed(scope.query(union.this), cte.args["alias"].columns, cte)
    ctes[cte.alias.lower()] = anchor._replace(sql=name)
    step = scope.query(union.expression)
    if anchor.open or step.open:
        return UNKNOWN_RELATION
    for own, other in zip(anchor.columns, step.columns, strict=False):
        if own.value.type != other.value.type and t.UNKNOWN not in (own.value.type, other.value.type):
            message = f"the column '{own.name}' starts as {own.value.type} and goes on as {other.value.type}"
            raise Mistake(message, "cast one of them", union.expression)
    result = _combined("UNION ALL", [anchor, step], [union.this, union.expression], scope)
    return result._replace(sql=_within_limits(cte, name, anchor, step))


def _within_limits(cte: exp.CTE, name: str, anchor: Relation, step: Relation) -> str:
    """Like Spark, it stops at a depth or a size that only a cycle is likely to reach."""
    levels = cte.meta.get("levels", _MAX_LEVELS)
    first, later = (", ".join(column.value.sql for column in part.columns) for part in (anchor, step))
    start = f"SELECT {first}, 1 AS _level, row_number() OVER () AS _number FROM {anchor.sql}"
    so_far = f"(SELECT max(_level) AS _last, max(_number) AS _rows FROM {name})"
    deeper = f"SELECT {later}, _last + 1 AS _level, _rows + row_number() OVER () AS _number FROM {step.sql}, {so_far}"
    too_deep = string(f"the recursive query '{cte.alias}' goes deeper than {levels} levels, at the row ")
    too_many = string(f"the recursive query '{cte.alias}' gives more than {_MAX_ROWS:,} rows")
    guard = (
        f"CASE WHEN _level > {levels} THEN error({too_deep} || CAST(row({later}) AS VARCHAR)) "
        f"WHEN _number > {_MAX_ROWS} THEN error({too_many}) ELSE true END"
    )
    return f"({start} UNION ALL SELECT * FROM ({deeper}) WHERE {guard})"
