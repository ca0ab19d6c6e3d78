"""Whole queries: WITH, VALUES, set operations, DISTINCT ... ON, added columns and LIMIT."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce

from sqlglot import exp

from millpond.sql.flink import timelines, versions
from millpond.sql.flink import types as f
from millpond.sql.flink.casts import coerce, unify
from millpond.sql.flink.catalog import ARRIVAL, SortKey, Stored, TableShape, Translated, VersionedSource, View
from millpond.sql.flink.expressions import condition, term
from millpond.sql.flink.intervals import held_back
from millpond.sql.flink.scope import CommonTable, FlinkRelation, FlinkScope, Result, Translation, shape_of
from millpond.sql.flink.selects import orderable, select
from millpond.sql.flink.sources import relation_of, view
from millpond.sql.flink.syntax import nodes as n
from millpond.sql.flink.terms import Refusal, Term, placed, spark_cast
from millpond.sql.flink.windows import group_window, keeps_windows_apart, with_group_window
from millpond.sql.trees import identifier, named, own

_OPERATIONS = {"UNION": exp.Union, "EXCEPT": exp.Except, "INTERSECT": exp.Intersect}


def translate(
    definition: View,
    arguments: Sequence[Term] = (),
    *,
    on_request: bool = False,
    parent: Callable[[str], Term] | None = None,
) -> Translated:
    """A query `on_request` sees one row for each declared key, and inherits any order of what it reads."""
    translation = Translation(query, definition.name, on_request=on_request)
    at = definition.query.at
    try:
        tree, shape, like = view(definition, arguments, FlinkScope(translation, definition.catalog, parent=parent))
    except Refusal as refusal:
        raise at.error(refusal.message, refusal.hint) from None
    for name, type_, _ in shape.columns:
        if type_.holds("NULL", *f.INTERVALS):
            raise at.error(f"the column '{name}' has the type {type_}, which a table cannot hold", "CAST it")
    placed(tree, at)
    lacking = tuple(translation.lacking)
    result = Translated(tree, shape, translation.reads, definition.query.limit, like, lacking, definition)
    closings = tuple(translation.closings)
    is_final = len(closings) == 1 and closings[0].is_final and keeps_windows_apart(definition.query, tree, translation)
    closings = tuple(closing._replace(is_final=is_final) for closing in closings)
    return result._replace(
        closings=closings,
        updates=translation.updates and not is_final,
        repeats_rows=translation.repeats_rows,
        mixes_streams=translation.stream_scans > 1,
    )


def versions_of(node: n.QueryNode, source: Stored | View | None) -> VersionedSource | None:
    """The history of a DISTINCT that keeps the newest row of a stored table."""
    if not isinstance(node, n.Latest) or not isinstance(source, Stored) or not node.ranking[0].descending:
        return None
    time = node.ranking[0].value
    types = {name: type_ for name, type_, _ in source.shape.columns}
    if not isinstance(time, n.Name) or types.get(time.parts[-1], f.NULL).kind not in f.DATETIMES:
        return None
    names = [(key.value.parts[-1], key) for key in node.ranking[1:] if isinstance(key.value, n.Name)]
    if len(names) < len(node.ranking) - 1:
        return None
    ties = tuple(SortKey(name, not key.descending, not key.nulls_first) for name, key in names)
    return VersionedSource(source, tuple(name.parts[-1] for name in node.key), time.parts[-1], node.only_changes, ties)


def query(node: n.QueryNode, scope: FlinkScope) -> Result:
    definitions = []
    for cte in node.ctes:
        assert cte.alias
        name = scope.translation.alias()
        scans = scope.translation.stream_scans
        tree, shape, _ = _recursive(cte, name, scope) if node.recursive else _renamed(cte, cte.query, scope)
        definitions.append(exp.CTE(this=tree, alias=exp.TableAlias(this=identifier(name))))
        is_unbounded = scope.translation.stream_scans > scans and not node.recursive
        timeline = partial(_renamed, cte, cte.query, scope, "timeline") if is_unbounded else None
        scope = replace(scope, ctes={**scope.ctes, cte.alias: CommonTable(name, shape, timeline)})
    result = _body(node, scope)
    if node.limit is not None or node.offset:
        result = _limited(result, node, scope)
        result = timelines.untimed(result) if scope.mode == "timeline" else result
    if definitions:
        if result.tree.args.get("with_"):
            result = _wrapped(result, scope)
        result.tree.set("with_", exp.With(expressions=definitions, recursive=node.recursive))
    return result


def _body(node: n.QueryNode, scope: FlinkScope) -> Result:
    if isinstance(node, n.Select):
        return _select(node, scope)
    if isinstance(node, n.Addition):
        return _addition(node, scope)
    scope = scope if scope.mode == "timeline" else replace(scope, mode=None)
    if isinstance(node, n.Latest):
        return _latest(node, scope)
    if isinstance(node, n.Values):
        result = _values(node, scope)
    else:
        assert isinstance(node, n.Combination)
        result = _combination(node, scope)
    if not node.order:
        return result
    everything = n.Select([(n.Star(node.at), None)], at=node.at, order=node.order)
    return select(everything, scope.translation.nested(result), scope)


def _select(node: n.Select, scope: FlinkScope) -> Result:
    translation = scope.translation
    window = group_window(node)
    mode = scope.mode if scope.mode in ("history", "timeline") else None
    inner = replace(scope, mode="timeline" if window else mode)
    scans = translation.stream_scans
    rows = relation_of(node.source, inner) if node.source else FlinkRelation()
    is_unbounded = translation.stream_scans > scans
    if inner.mode == "timeline" and isinstance(node.source, n.Join):
        rows = held_back(node, rows, inner)
    if window:
        scans = translation.stream_scans
        where = condition(node.where, inner.over(rows), "WHERE") if node.where else None
        if node.where and translation.stream_scans > scans:
            raise node.where.at.error("a subquery over a stream would change windows that have closed", "use a join")
        rows = with_group_window(window, rows, where, inner, is_unbounded=is_unbounded)
        node = replace(node, where=None)
    if scope.mode != "timeline":
        return select(node, rows, scope)
    steady = timelines.before_over(node, rows, scope) if is_unbounded else rows
    scans = translation.stream_scans
    result = select(node, steady or rows, scope)
    return result if steady and translation.stream_scans == scans else timelines.untimed(result)


def _combination(node: n.Combination, scope: FlinkScope) -> Result:
    translation = scope.translation
    relations = []
    is_dated = node.operator == "UNION" and not node.distinct
    for branch in node.queries:
        scans = translation.stream_scans
        relations.append(rows := translation.nested(scope.query(branch)))
        if translation.stream_scans > scans and not (timelines.made_at(rows) or timelines.is_punctual(rows)):
            is_dated = False
    if scope.mode != "timeline":
        return _combined(node, relations, scope)
    if not is_dated:
        return timelines.untimed(_combined(node, relations, scope))
    return _combined(node, relations, scope, timelines.of_union(relations))


def _wrapped(result: Result, scope: FlinkScope) -> Result:
    source = exp.Subquery(this=result.tree, alias=exp.TableAlias(this=identifier(scope.translation.alias())))
    return result._replace(tree=exp.Select(expressions=[exp.Star()], from_=exp.From(this=source)))


def _limited(result: Result, node: n.QueryNode, scope: FlinkScope) -> Result:
    """Ties are broken, so that the same rows are chosen on every run and engine."""
    scope.translation.updates = True
    shape = result.shape
    tree = _wrapped(result, scope).tree
    keys = {key.column: key for key in full_order(shape)}
    order = [*keys.values(), *(key for key in orderable(shape.columns) if key.column not in keys)]
    tree.set("order", exp.Order(expressions=[key.node() for key in order]) if order else None)
    tree.set("limit", None if node.limit is None else exp.Limit(expression=own(min(node.limit, 2**31 - 1))))
    tree.set("offset", exp.Offset(expression=own(node.offset)) if node.offset else None)
    return result._replace(tree=tree)


def full_order(shape: TableShape) -> tuple[SortKey, ...]:
    """The written order, then arrival or else the key."""
    written = {key.column for key in shape.order}
    rest = (ARRIVAL,) if shape.has_arrival else shape.key
    sortable = {key.column for key in orderable((*shape.columns, *shape.extra))}
    return (*shape.order, *(SortKey(name) for name in rest if name not in written and name in sortable))


def _renamed(cte: n.Derived, body: n.QueryNode, scope: FlinkScope, mode: str | None = None) -> Result:
    source = n.Derived(body, at=cte.at, alias=cte.alias, names=cte.names)
    return replace(scope, mode=mode).query(n.Select([(n.Star(cte.at), None)], source, at=cte.at) if cte.names else body)


def _recursive(cte: n.Derived, name: str, scope: FlinkScope) -> Result:
    union = cte.query
    if not isinstance(union, n.Combination) or union.operator != "UNION" or len(union.queries) != 2:
        return _renamed(cte, union, scope)
    assert cte.alias
    anchor = _renamed(cte, union.queries[0], scope)
    shape = TableShape(tuple(column._replace(type=column.type.or_null()) for column in anchor.shape.columns))
    step = replace(scope, ctes={**scope.ctes, cte.alias: CommonTable(name, shape)}).query(union.queries[1])
    return _combined(union, [scope.translation.nested(result) for result in (anchor, step)], scope)


def _values(node: n.Values, scope: FlinkScope) -> Result:
    inner = scope.over(clause="VALUES")
    for row in node.rows:
        if len(row) != len(node.rows[0]) or not row:
            at = row[0].at if row else node.at
            raise at.error(f"this row has {len(row)} value(s), and the first has {len(node.rows[0])}")
    columns = [unify([term(value, inner) for value in values]) for values in zip(*node.rows, strict=True)]
    rows = [
        exp.Tuple(expressions=[*map(own, cells), spark_cast(index, f.BIGINT)])
        for index, cells in enumerate(zip(*(cells for cells, _ in columns), strict=True))
    ]
    named_columns = tuple(f.FlinkColumn(f"EXPR${index}", type_) for index, (_, type_) in enumerate(columns))
    shape = TableShape(named_columns, (f.FlinkColumn(ARRIVAL, f.BIGINT),))
    source = exp.Values(expressions=rows)
    relation = scope.translation.relation(source, shape)
    source.args["alias"].set("columns", [identifier(name) for name, *_ in (*shape.columns, *shape.extra)])
    return Result(relation.select(relation.everything()), shape)


def _combined(
    node: n.Combination, relations: Sequence[FlinkRelation], scope: FlinkScope, carried: Sequence[dict[str, Term]] = ()
) -> Result:
    """`carried` has further columns for each of the relations."""
    names = [found.name for found in relations[0].fields]
    for relation, branch in zip(relations, node.queries, strict=True):
        if len(relation.fields) != len(names):
            counts = f"{len(relation.fields)} column(s), and the first has {len(names)}"
            raise branch.at.error(f"this side of the {node.operator} has {counts}")
    outputs = []
    for index, name in enumerate(names):
        values = [relation.fields[index].term for relation in relations]
        if not (type_ := f.common([value.type for value in values])):
            types = " and ".join(dict.fromkeys(str(value.type) for value in values))
            raise node.at.error(f"the column '{name}' of the {node.operator} is both {types}", "CAST one of them")
        time = values[0].time if len({value.time for value in values}) == 1 else None
        streams = tuple(dict.fromkeys(stream for value in values for stream in value.streams))
        outputs.append((name, values[0]._replace(type=type_, time=time, streams=streams)))
    scope.translation.updates |= node.operator == "EXCEPT"
    selects: list[exp.Query] = [
        rows.select(
            named(coerce(x.term, value.type), name) for x, (name, value) in zip(rows.fields, outputs, strict=True)
        )
        for rows in relations
    ]
    for branch_select, columns in zip(selects, carried, strict=False):
        branch_select.select(*(named(value, name) for name, value in columns.items()), copy=False)
    kind = _OPERATIONS[node.operator]
    tree = reduce(lambda left, right: kind(this=left, expression=right, distinct=node.distinct), selects)
    return Result(tree, shape_of(outputs, carried[0] if carried else {}, tuple(names) if node.distinct else ()))


def _latest(node: n.Latest, scope: FlinkScope) -> Result:
    relation = relation_of(node.source, scope)
    for name in node.key:
        term(name, scope.over(relation))
    key = [name.parts[-1] for name in node.key]
    if node.only_changes:
        term(time := node.ranking[0].value, scope.over(relation))
        if not isinstance(time, n.Name) or not node.ranking[0].descending:
            raise time.at.error("filtered_distinct_order needs a column in descending order")
        relation = versions.only_changes(scope.translation, relation, key, time.parts[-1])
        relation.fields = [found._replace(qualifier=tuple(node.source.parts)) for found in relation.fields]
    inner = scope.over(relation, "the order of DISTINCT")
    ranking = [SortKey("", x.descending, x.nulls_first).node(own(term(x.value, inner))) for x in node.ranking]
    if scope.mode == "timeline":
        return versions.each_latest(scope.translation, relation, key, ranking)
    return versions.latest(scope.translation, relation, key, ranking)


def _addition(node: n.Addition, scope: FlinkScope) -> Result:
    """A column of the same name gives way."""
    relation = scope.translation.nested(scope.query(node.query))
    kept = [(n.Name(node.at, [found.name]), None) for found in relation.fields if found.name != node.name]
    result = select(n.Select([*kept, (node.value, node.name)], at=node.at, keeps_order=True), relation, scope)
    return result._replace(like=None)
