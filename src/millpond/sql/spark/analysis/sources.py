"""The FROM clause: tables, subqueries, VALUES, table functions, joins and lateral views."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from millpond.diagnostics import suggest
from millpond.sql.spark.analysis.calls import generate, is_generator
from millpond.sql.spark.analysis.expressions import apply, condition
from millpond.sql.spark.analysis.naming import struct_field_name
from millpond.sql.spark.analysis.pivots import pivot
from millpond.sql.spark.analysis.scope import ONE_ROW, UNKNOWN_RELATION, Relation, Scope, ScopeColumn, describe
from millpond.sql.spark.translation.casts import unify
from millpond.sql.spark.translation.values import TABLE_MARK, Mistake, Unsupported, column_value, unknown

_SOURCE_CLAUSES = frozenset({"this", "db", "catalog", "alias", "joins", "pivots", "laterals", "expressions"})
_SOURCE_CLAUSES |= {"with_", "order", "sort", "cluster", "distribute", "limit", "offset", "view", "outer"}
_JOIN_CLAUSES = frozenset({"this", "on", "side", "kind", "using", "method", "pivots"})
_JOINS = {
    **{("", kind): "JOIN" for kind in ("", "INNER", "CROSS")},
    **{(side, kind): f"{side} JOIN" for side in ("LEFT", "RIGHT", "FULL") for kind in ("", "OUTER")},
    **{(side, kind): f"{kind} JOIN" for side in ("", "LEFT") for kind in ("SEMI", "ANTI")},
}


def from_clause(node: exp.Expr, outer: Scope) -> Relation:
    clause = node.args.get("from_")
    return _extended(_source(clause.this, outer) if clause else ONE_ROW, node, outer)


def renamed(relation: Relation, names: Sequence[exp.Expr], node: exp.Expr) -> Relation:
    if not names:
        return relation
    if relation.open:
        return Relation(relation.sql, [ScopeColumn(name.name, unknown()) for name in names])
    visible = [column for column in relation.columns if not column.hidden]
    if len(names) != len(visible):
        raise Mistake(f"{len(names)} name(s) are given for {len(visible)} column(s)", node=names[0])
    return Relation(relation.sql, [ScopeColumn(name.name, c.value) for name, c in zip(names, visible, strict=True)])


def values(node: exp.Values, outer: Scope) -> Relation:
    scope = Scope(outer.analysis, outer=outer)
    scope.clause = "VALUES"
    rows = [[scope.value(item.unalias()) for item in row.expressions] for row in node.expressions]
    for row, written in zip(rows, node.expressions, strict=True):
        if len(row) != len(rows[0]) or not row:
            raise Mistake(f"this row has {len(row)} value(s), and the first has {len(rows[0])}", node=written)
    by_column = [unify(cells, scope.mode, strings=False) for cells in zip(*rows, strict=True)]
    columns = [
        ScopeColumn(struct_field_name(item, index), scope.analysis.column_for(cells[0].type))
        for index, (item, cells) in enumerate(zip(node.expressions[0].expressions, by_column, strict=True), 1)
    ]
    texts = ", ".join(f"({', '.join([cell.sql for cell in row])})" for row in zip(*by_column, strict=True))
    return Relation(_aliased(f"(VALUES {texts})", columns, scope), columns)


def _aliased(sql: str, columns: list[ScopeColumn], scope: Scope) -> str:
    names = ", ".join([column.value.sql for column in columns])
    return f"(SELECT {names} FROM {sql} AS _t{scope.analysis.number()}({names}))"


def joins_and_views(node: exp.Expr) -> list[exp.Expr]:
    """The joins and lateral views that follow a source, in the order in which they are written."""
    parts = [*(node.args.get("joins") or ()), *(node.args.get("laterals") or ())]
    if node.args.get("joins") and node.args.get("laterals"):
        parts.sort(key=lambda part: next((n.meta["start"] for n in part.dfs() if "start" in n.meta), 0))
    return parts


def is_nested_source(node: exp.Subquery) -> bool:
    """Whether the parentheses hold a table or a join, as opposed to a query."""
    inner = node.this
    if isinstance(inner, exp.Subquery):
        return bool(inner.alias or inner.args.get("joins"))
    return isinstance(inner, exp.Table | exp.Values)


def _extended(relation: Relation, node: exp.Expr, outer: Scope) -> Relation:
    for part in joins_and_views(node):
        try:
            relation = _join(relation, part, outer) if isinstance(part, exp.Join) else _view(relation, part, outer)
        except Mistake as mistake:
            outer.analysis.report(mistake, part)
            relation = relation._replace(open=(*relation.open, ()))
    return relation


def _source(node: exp.Expr, outer: Scope) -> Relation:
    outer.analysis.check_clauses(node, _SOURCE_CLAUSES)
    try:
        relation = outer.analysis.record(node, _with_alias(_bare_source(node, outer), node))
        relation = _pivoted(relation, node, outer)
    except Mistake as mistake:
        outer.analysis.report(mistake, node)
        relation = UNKNOWN_RELATION._replace(open=(((node.alias or node.name).lower(),),))
    return _extended(relation, node, outer)


def _bare_source(node: exp.Expr, outer: Scope) -> Relation:
    if isinstance(node, exp.Values):
        return values(node, outer)
    if isinstance(node, exp.Subquery):
        if is_nested_source(node):
            relation = _source(node.this, outer)
            return relation._replace(sql=f"(SELECT * FROM {relation.sql})")
        return outer.query(node)
    if isinstance(node, exp.Lateral) and isinstance(node.this, exp.Subquery):
        return _with_alias(outer.query(node.this), node.this)
    if isinstance(node.this, exp.Anonymous):
        rows = generate(node.this, Scope(outer.analysis, outer=outer))
        sql = f"(SELECT {rows.sql} AS {rows.column})"
        if rows.columns and node.this.name.lower() == "range":  # As a table function it streams.
            sql = _aliased(rows.sql.removeprefix("unnest(").removesuffix(")"), rows.columns, outer)
        return Relation(sql, rows.columns or [], () if rows.columns else ((),))
    if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
        return _table(node, outer)
    raise Mistake(f"{describe(node)} is not a table or a subquery")


def _table(node: exp.Table, outer: Scope) -> Relation:
    analysis = outer.analysis
    qualifier = tuple([part.name.lower() for part in node.parts])
    key = ".".join(qualifier)
    if cte := outer.ctes.get(key):
        columns = [
            ScopeColumn(name, analysis.column_for(value.type, value), qualifier) for name, value, *_ in cte.columns
        ]
        analysis.note_repeats(cte.columns, columns)
        return Relation(_aliased(cte.sql, columns, outer), columns, (qualifier,) if cte.open else ())
    try:
        schema = analysis.tables[key]
    except KeyError:
        name = ".".join(part.name for part in node.parts)
        hint = suggest(name, [*outer.ctes, *analysis.tables], listing="the tables are")
        raise Mistake(f"unknown table '{name}'", hint) from None
    analysis.edits.tables.append((node, key))
    analysis.incomplete |= schema is None
    columns = [
        ScopeColumn(name, column_value(type_, analysis.new_column(), frozenset({(key, name)})), qualifier)
        for name, type_ in schema or ()
    ]
    analysis.scans.append((key, columns))
    sql = f"{TABLE_MARK}{len(analysis.scans) - 1}_"
    return Relation(sql, columns, (qualifier,) if schema is None else ())


def _with_alias(relation: Relation, node: exp.Expr) -> Relation:
    alias = node.args.get("alias")
    if not alias:
        return relation
    relation = renamed(relation, alias.args.get("columns") or (), node)
    qualifier = (alias.name.lower(),)
    columns = [ScopeColumn(column.name, column.value, qualifier) for column in relation.columns if not column.hidden]
    return Relation(relation.sql, columns, (qualifier,) if relation.open else ())


def _view(left: Relation, node: exp.Expr, outer: Scope) -> Relation:
    if not node.args.get("view"):
        raise Unsupported(describe(node))
    if not (node.alias or node.alias_column_names):
        raise Mistake("a LATERAL VIEW needs a name", "write LATERAL VIEW explode(...) AS name")
    rows = generate(node.this, outer.over(left), outer=bool(node.args.get("outer")))
    outer.analysis.decide_by(rows.items)
    right = _with_alias(Relation("", rows.columns or [], () if rows.columns else ((),)), node)
    outer.analysis.record(node, right)
    sql = f"(SELECT *, {rows.sql} AS {rows.column} FROM {left.sql})"
    return Relation(sql, left.columns + right.columns, left.open + right.open)


def _join(left: Relation, node: exp.Join, outer: Scope) -> Relation:
    outer.analysis.check_clauses(node, _JOIN_CLAUSES)
    outer.analysis.row_wise = False
    right = _source(node.this, outer.over(left) if isinstance(node.this, exp.Lateral) else outer)
    keyword = _JOINS.get((node.side, node.kind))
    if not keyword or node.method not in ("", "NATURAL"):
        raise Mistake(f"Spark has no {' '.join(filter(None, (node.method, node.side, node.kind)))} JOIN")
    if isinstance(node.this, exp.Lateral) and (node.side in ("RIGHT", "FULL") or node.kind in ("SEMI", "ANTI")):
        raise Mistake("LATERAL goes with an inner, cross or left outer join")
    if (
        node.side
        and isinstance(node.this, exp.Lateral)
        and is_generator(node.this.this)
        and node.meta.get("without_on")
    ):
        raise Unsupported("LEFT JOIN LATERAL of a generator without ON")  # Spark runs it as an inner join.
    both = Relation("", left.columns + right.columns, left.open + right.open)
    scope = outer.over(both)
    scope.clause = "a join's condition"
    scope.block.filterable_sides = _filterable_sides(left, right, node)
    columns = both.columns
    if node.method or node.args.get("using"):
        test, columns = _using(left, right, node, scope)
    elif node.args.get("on"):
        written = condition(node.args["on"], scope)
        outer.analysis.decide_by(written)
        test = written.sql
    else:
        test = "true"
    sql = f"({left.sql} {keyword} {right.sql} ON {test})"
    if node.kind in ("SEMI", "ANTI"):
        return Relation(sql, [c for c in columns if not any(c.value is r.value for r in right.columns)], left.open)
    return _pivoted(Relation(sql, columns, both.open), node, outer)


def _filterable_sides(left: Relation, right: Relation, node: exp.Join) -> list[set[str]]:
    """The columns of each side of a join from which its condition may drop rows beforehand."""
    keeps_left = node.kind == "ANTI" or (node.side in ("LEFT", "FULL") and node.kind != "SEMI")
    keeps_right = node.side in ("RIGHT", "FULL")
    sides = [side for side, is_kept in ((left, keeps_left), (right, keeps_right)) if not is_kept]
    return [set(side.by_generated_name()) for side in sides]


def _pivoted(relation: Relation, node: exp.Expr, outer: Scope) -> Relation:
    for clause in node.args.get("pivots") or ():
        pivoted = outer.analysis.record(clause, pivot(clause, outer.over(relation)))
        relation = _with_alias(pivoted, clause)
    return relation


def _first_of_each_name(columns: list[ScopeColumn], names: set[str]) -> list[ScopeColumn]:
    """Of several columns with one of these names, a natural join takes the first."""
    firsts = {column.name.lower(): column for column in reversed(columns) if not column.hidden}
    return [column for column in columns if column.name.lower() not in names or firsts[column.name.lower()] is column]


def _using(left: Relation, right: Relation, node: exp.Join, scope: Scope) -> tuple[str, list[ScopeColumn]]:
    columns = left.columns + right.columns
    names = [(name.name, name) for name in node.args.get("using") or ()]
    if node.method:
        shared = {column.name.lower() for column in right.columns if not column.hidden}
        names = [(column.name, node) for column in left.columns if not column.hidden and column.name.lower() in shared]
        left = left._replace(columns=_first_of_each_name(left.columns, shared))
        names = list({name.lower(): (name, place) for name, place in names}.values())
    sides = Scope(scope.analysis, left), Scope(scope.analysis, right)
    tests = []
    keys = []
    replaced = set()
    for name, place in names:
        try:
            first, second = (side.resolve([name], place)[0] for side in sides)
        except Mistake as mistake:
            raise Mistake(f"{mistake.message} on one side of the join", mistake.hint, place) from None
        scope.analysis.decide_by(first, second)
        tests.append(apply("=", scope, first, second).sql)
        value = {"RIGHT": second, "FULL": apply("coalesce", scope, first, second)}.get(node.side, first)
        keys.append(ScopeColumn(next((c.name for c in left.columns if c.value is first), name), value))
        replaced |= {id(first), id(second)}
    hidden = [column._replace(hidden=True) for column in columns if id(column.value) in replaced]
    rest = [column for column in columns if id(column.value) not in replaced]
    return " AND ".join(tests) or "true", [*keys, *hidden, *rest]
