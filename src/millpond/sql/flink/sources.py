"""The FROM clause: tables, subqueries, table functions, UNNEST and joins."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from sqlglot import exp

from millpond.diagnostics import ProjectError, suggest
from millpond.sql.flink import timelines, versions
from millpond.sql.flink import types as f
from millpond.sql.flink.casts import cast
from millpond.sql.flink.catalog import ARRIVAL, AlreadyReportedError, Stored, View
from millpond.sql.flink.expressions import condition, term
from millpond.sql.flink.rules.operators import field_of
from millpond.sql.flink.rules.registry import apply
from millpond.sql.flink.scope import VALID_FROM, VALID_TO, FlinkRelation, FlinkScope, RelationField, Result, shape_of
from millpond.sql.flink.syntax import nodes as n
from millpond.sql.flink.terms import Refusal, Term, fill, placed
from millpond.sql.flink.windows import with_windows
from millpond.sql.trees import Node, column, connected, identifier, named, own

_WINDOWS = ("tumble", "hop", "cumulate", "session")


def relation_of(node: n.FromItem, scope: FlinkScope, left: FlinkRelation | None = None) -> FlinkRelation:
    """`left` is what stands before it in a join."""
    try:
        if isinstance(node, n.Join):
            return _join(node, scope)
        relation = _bare(node, scope, left)
    except Refusal as refusal:
        raise node.at.error(refusal.message, refusal.hint) from None
    qualifier = (node.alias,) if node.alias else tuple(getattr(node, "parts", ()))
    names = node.names or [found.name for found in relation.fields]
    if len(names) != len(relation.fields):
        raise node.at.error(f"{len(names)} name(s) are given for {len(relation.fields)} column(s)")
    relation.fields = [
        RelationField(name, found.term, qualifier) for name, found in zip(names, relation.fields, strict=True)
    ]
    return relation


def _bare(node: n.FromItem, scope: FlinkScope, left: FlinkRelation | None) -> FlinkRelation:
    beside = replace(scope.over(left), mode=_if_timeline(scope)) if left else scope
    if isinstance(node, n.TableReference):
        if node.as_of and not left:
            raise Refusal("FOR SYSTEM_TIME AS OF belongs on the right side of a join")
        return _table(node, scope, term(node.as_of, beside) if node.as_of else None)
    if isinstance(node, n.Unnest):
        return _unnest(node, beside)
    if isinstance(node, n.TableCall):
        relation = _call(node, beside)
        is_lateral = node.parts[0].lower() not in _WINDOWS
    else:
        assert isinstance(node, n.Derived)
        relation = scope.translation.nested((beside if node.lateral else scope).query(node.query))
        is_lateral = node.lateral
    if left and is_lateral and isinstance(relation.first, exp.Subquery):
        relation.first = exp.Lateral(this=relation.first)
    return relation


def _if_timeline(scope: FlinkScope) -> str | None:
    return scope.mode if scope.mode == "timeline" else None


def find_table(parts: Sequence[str], scope: FlinkScope) -> Stored | View:
    name = ".".join(parts)
    tables = scope.catalog.tables
    if name not in tables and not scope.catalog.is_incomplete:
        hint = suggest(name, [*scope.ctes, *tables]) or "a table has to be imported or defined before it is used"
        if other := next((other for other in tables if other.endswith(f".{name}")), None):
            hint = f"did you mean '{other}'?"
        raise Refusal(f"unknown table '{name}'", hint)
    if (table := tables.get(name)) is None:
        raise AlreadyReportedError
    return table


def _table(node: n.TableReference, scope: FlinkScope, as_of: Term | None) -> FlinkRelation:
    translation = scope.translation
    if cte := next((cte for name, cte in scope.ctes.items() if scope.same(name, ".".join(node.parts))), None):
        if as_of:
            raise _not_versioned(node.parts[-1])
        if cte.timeline and scope.mode == "timeline":
            return translation.nested(cte.timeline())
        return translation.relation(exp.Table(this=identifier(cte.alias)), cte.shape)
    table = find_table(node.parts, scope)
    if as_of and as_of.time != "clock":
        translation.probing = as_of.streams
    if scope.mode == "history" or (as_of and as_of.time != "clock"):
        return _history(table, scope)
    if isinstance(table, View):
        return translation.nested(view(table, [], scope, _if_timeline(scope)))
    relation = _timeline(table, scope) if scope.mode == "timeline" else translation.scan(table)
    if table.collapses and translation.on_request:
        collapse = versions.each_latest if scope.mode == "timeline" else versions.latest
        result = collapse(translation, relation, table.shape.key, [])
        visible = {column.name for column in table.shape.columns}
        order = table.shape.order if all(key.column in visible for key in table.shape.order) else ()
        return translation.nested(Result(result.tree, replace(result.shape, order=order), table))
    return relation


def _timeline(table: Stored, scope: FlinkScope) -> FlinkRelation:
    """A table that does not tell when its rows were there is worked out from its query."""
    translation = scope.translation
    is_dated = ARRIVAL in table.shape.streams or any(
        stream.is_punctual for streams in table.shape.streams.values() for stream in streams
    )
    if not (table.is_unbounded and table.definition) or (is_dated and not (table.updates or table.mixes_streams)):
        return translation.scan(table)
    # Its random values are drawn as they are for the stored table.
    outer = translation.name, translation.draws, translation.on_request
    translation.name = table.definition.name
    translation.draws = count(1)
    translation.on_request = False
    result = view(table.definition, [], scope, "timeline")
    translation.name, translation.draws, translation.on_request = outer
    return translation.nested(result)


def _not_versioned(name: str) -> Refusal:
    hint = f"define it as {name} := DISTINCT Source ON key ORDER BY time DESC, or join without FOR SYSTEM_TIME"
    return Refusal(f"'{name}' has no versions to look into", hint)


def _history(table: Stored | View, scope: FlinkScope) -> FlinkRelation:
    if isinstance(table, Stored) and table.versions:
        return versions.history(scope.translation, table.versions)
    definition = table.definition if isinstance(table, Stored) else table
    if definition and isinstance(definition.query, n.Select | n.Addition) and not definition.parameters:
        try:
            relation = scope.translation.nested(view(definition, [], scope, "history"))
        except ProjectError:  # Its query is sound, so what it reads has no versions. The join is the place to blame.
            raise _not_versioned(table.name) from None
        if VALID_FROM in relation.carried:
            return relation
    raise _not_versioned(table.name)


def view(table: View, arguments: Sequence[Term], scope: FlinkScope, mode: str | None = None) -> Result:
    """Its query, with a value for each parameter that is not computed."""
    given = [parameter for parameter in table.parameters if parameter.type]
    if len(arguments) != len(given):
        names = ", ".join(parameter.name for parameter in given)
        raise Refusal(f"'{table.name}' takes the arguments ({names})", f"write FROM TABLE({table.name}(...))")
    values = {p.name.lower(): cast(value, p.type) for p, value in zip(given, arguments, strict=True) if p.type}
    inner = FlinkScope(
        scope.translation, table.catalog, values, scope.parent, postgres=table.returns is not None, mode=mode
    )
    for parameter in table.parameters:
        if parameter.computed:
            known = FlinkRelation(
                fields=[
                    RelationField(p.name, values[p.name.lower()]) for p in table.parameters if p.name.lower() in values
                ]
            )
            values[parameter.name.lower()] = term(parameter.computed, replace(inner, postgres=False).over(known))
    result = inner.query(table.query)
    return result if table.returns is None else _as_declared(result, table, scope)


def _as_declared(result: Result, table: View, scope: FlinkScope) -> Result:
    assert table.returns is not None
    if len(result.shape.columns) != len(table.returns):
        raise Refusal(f"RETURNS has {len(table.returns)} column(s), and the query gives {len(result.shape.columns)}")
    rows = scope.translation.nested(result)
    pairs = zip(rows.fields, table.returns, strict=True)
    outputs = [(name, cast(found.term, type_)._replace(type=type_)) for found, (name, type_, _) in pairs]
    extra = {f"_order{index}": value for index, (value, _) in enumerate(rows.order)}
    order = tuple(key._replace(column=name) for name, (_, key) in zip(extra, rows.order, strict=True))
    items = [named(value, name) for name, value in (*outputs, *extra.items())]
    return Result(rows.select(items), shape_of(outputs, extra, order=order))


def _call(node: n.TableCall, scope: FlinkScope) -> FlinkRelation:
    name = ".".join(node.parts).lower()
    translation = scope.translation
    argument = next((value for _, value in node.arguments if isinstance(value, n.TableArgument)), None)
    if name in _WINDOWS:
        if not argument:
            raise Refusal(f"{name.upper()} needs a table", f"write {name.upper()}(TABLE name, DESCRIPTOR(column), ...)")
        scans = translation.stream_scans
        rows = relation_of(argument.source, replace(scope, mode="timeline"))
        return with_windows(node, argument, rows, scope, is_unbounded=translation.stream_scans > scans)
    if (
        name == "to_changelog"
        and argument
        and len(node.arguments) == 1
        and isinstance(argument.source, n.TableReference)
    ):
        return _changes(find_table(argument.source.parts, scope), scope)
    if not isinstance(table := scope.catalog.tables.get(".".join(node.parts), False), View):
        if table is None:
            raise AlreadyReportedError
        functions = [name for name, found in scope.catalog.tables.items() if isinstance(found, View)]
        raise Refusal(f"the table function {node.parts[-1]} is unknown or not supported", suggest(name, functions))
    order = [parameter.name.lower() for parameter in table.parameters]
    if unknown := [given for given, _ in node.arguments if given and given not in order]:
        raise Refusal(f"'{table.name}' has no argument '{unknown[0]}'", suggest(unknown[0], order))
    arguments = sorted(node.arguments, key=lambda pair: order.index(pair[0]) if pair[0] else -1)
    return translation.nested(view(table, [term(value, scope) for _, value in arguments], scope, _if_timeline(scope)))


def _changes(table: Stored | View, scope: FlinkScope) -> FlinkRelation:
    """Each value that a group has had, as its rows arrived."""
    definition = table.definition if isinstance(table, Stored) else table
    if definition and isinstance(definition.query, n.Select) and definition.query.group:
        relation = scope.translation.nested(view(definition, [], scope, "running"))
        if ARRIVAL in relation.carried:
            return relation
    raise Refusal("TO_CHANGELOG is supported only for a GROUP BY over one stream")


def _unnest(node: n.Unnest, scope: FlinkScope) -> FlinkRelation:
    items = term(node.value, scope)
    if items.type.kind == "MAP":
        items = apply("map_entries", items)
    if items.type.kind != "ARRAY":
        raise Refusal(f"UNNEST takes an ARRAY or a MAP, not {items.type}")
    alias = scope.translation.alias()
    item = Term(column("item", alias), items.type.items[0])
    position = fill("$0 + 1", column("position", alias))
    fields = [RelationField(name, field_of(item, name)) for name, *_ in item.type.fields] or [
        RelationField(node.alias or "EXPR$0", item)
    ]
    if len(node.names) == 1 + node.ordinality < len(fields) + node.ordinality:
        fields = [RelationField("", item)]
    if node.ordinality:
        fields.append(RelationField("ordinality", Term(position, f.INT.or_null(False))))
    names = ["position", "item"] if node.ordinality else ["item"]
    rows = placed(fill("posexplode($0)" if node.ordinality else "explode($0)", items), node.at)
    kind = exp.Lateral if scope.relation.first else exp.Table
    source = kind(this=rows, alias=exp.TableAlias(this=identifier(alias), columns=list(map(identifier, names))))
    return FlinkRelation(source, fields=fields)


def _join(node: n.Join, scope: FlinkScope) -> FlinkRelation:
    scope = replace(scope, mode=None) if scope.mode == "history" else scope
    translation = scope.translation
    left = _side(node.left, scope)
    left_id = None
    is_padded = scope.mode == "timeline" and node.side == "LEFT" and _is_unbounded(node.right, scope)
    if is_padded and timelines.made_at(left):
        left, left_id = timelines.with_row_ids(translation, left)
    right = _side(node.right, scope, left)
    if right.joins:
        assert right.first
        right.first.set("joins", right.joins)
        right.first = exp.Subquery(this=right.first)
    both = FlinkRelation(fields=left.fields + right.fields)
    tests = [condition(node.on, scope.over(both), "a join's condition")] if node.on else []
    as_of = node.right.as_of if isinstance(node.right, n.TableReference) else None
    scope.translation.repeats_rows |= not (as_of and VALID_FROM in right.carried)
    if as_of and node.side not in (None, "LEFT"):
        raise Refusal("a temporal join is an inner or a left join")
    if as_of and VALID_FROM in right.carried:
        tests.append(_valid_at(term(as_of, scope.over(left)), right))
    awaited = translation.version_streams if as_of and VALID_FROM in right.carried else ()
    translation.updates |= bool(node.side) and not (awaited or isinstance(node.right, n.Unnest))
    for side in (left,) * (node.side in ("RIGHT", "FULL")) + (right,) * (node.side in ("LEFT", "FULL")):
        side.fields = [x._replace(term=x.term._replace(type=x.term.type.or_null())) for x in side.fields]
    if as_of:
        right.fields = [found._replace(term=found.term._replace(time=None, streams=())) for found in right.fields]
    fields = left.fields + right.fields if node.using is None else _using(node, left, right, tests)
    on = connected(exp.And, tests) if tests else None
    if on is None and node.side:
        on = exp.true()
    join = exp.Join(this=right.first, side=node.side, kind=None if on else "CROSS", on=on)
    carried = left.carried if node.side in (None, "LEFT") and (as_of or isinstance(node.right, n.Unnest)) else {}
    key = left.key if as_of else []
    joined = FlinkRelation(left.first, [*left.joins, join], fields, carried, key=key, stored=left.stored + right.stored)
    joined.undated = list(left.undated)
    if as_of and VALID_FROM in right.carried:
        if not awaited:
            return joined
        probe = left.stored[0] if isinstance(left.first, exp.Table) and left.stored and not left.joins else None
        return versions.waiting(translation, joined, term(as_of, scope.over(left)), awaited, probe)
    if scope.mode == "timeline":
        return timelines.dated_join(translation, node.side, joined, (left, right), left_id)
    return joined


def _side(node: n.FromItem, scope: FlinkScope, left: FlinkRelation | None = None) -> FlinkRelation:
    scans = scope.translation.stream_scans
    rows = relation_of(node, scope, left)
    if scope.translation.stream_scans > scans and not timelines.made_at(rows) and not isinstance(node, n.Join):
        assert rows.first
        rows.undated = [rows.first.alias]
    return rows


def _is_unbounded(node: n.FromItem, scope: FlinkScope) -> bool:
    """Whether the right side of a regular join may have unbounded rows, as far as its name tells."""
    if not isinstance(node, n.TableReference):
        return not isinstance(node, n.Unnest)
    table = scope.catalog.tables.get(".".join(node.parts))
    return not isinstance(table, Stored) or table.is_unbounded


def _valid_at(time: Term, versions_: FlinkRelation) -> Node:
    if time.type.kind not in f.TIMESTAMPS:
        raise Refusal(f"FOR SYSTEM_TIME AS OF needs a timestamp, and this is {time.type}")
    start = versions_.carried[VALID_FROM]
    end = versions_.carried[VALID_TO]
    return fill("$0 AND coalesce($1, true)", apply("<=", start, time), apply("<", time, end))


def _using(node: n.Join, left: FlinkRelation, right: FlinkRelation, tests: list[Node]) -> list[RelationField]:
    sides = [{found.name: found for found in side.fields if not found.hidden} for side in (left, right)]
    names = node.using or [name for name in sides[0] if name in sides[1]]
    keys = []
    for name in names:
        if any(name not in side for side in sides):
            raise Refusal(f"the column '{name}' is not on both sides of the join")
        first, second = (side[name].term for side in sides)
        tests.append(own(apply("=", first, second)))
        keys.append(RelationField(name, apply("coalesce", first, second) if node.side in ("RIGHT", "FULL") else first))
    return [*keys, *(x._replace(hidden=x.hidden or x.name in names) for x in left.fields + right.fields)]
