"""PIVOT and UNPIVOT."""

from __future__ import annotations

from sqlglot import exp

from millpond.sql import types as t
from millpond.sql.spark.analysis.expressions import apply
from millpond.sql.spark.analysis.naming import column_name
from millpond.sql.spark.analysis.scope import UNKNOWN_RELATION, Relation, Scope, ScopeColumn
from millpond.sql.spark.translation.casts import cast, make_struct, unify
from millpond.sql.spark.translation.coercion import is_numeric
from millpond.sql.spark.translation.constants import constant, is_constant
from millpond.sql.spark.translation.keys import as_key
from millpond.sql.spark.translation.values import Mistake, Value, column_value, literal, sources_of


def pivot(node: exp.Pivot, scope: Scope) -> Relation:
    scope.analysis.row_wise = False
    fields = node.args.get("fields") or []
    if len(fields) != 1 or not isinstance(fields[0], exp.In) or not fields[0].expressions:
        raise Mistake("PIVOT and UNPIVOT take one FOR ... IN (...)")
    if scope.relation.open:
        return UNKNOWN_RELATION
    return (_unpivot if node.args.get("unpivot") else _pivot)(node, fields[0], scope)


def _members(node: exp.Expr) -> list[exp.Expr]:
    node = node.this if isinstance(node, exp.Alias) else node
    members: list[exp.Expr] = node.expressions if isinstance(node, exp.Tuple) else [node.unnest()]
    return members


def _pivot(node: exp.Pivot, choices: exp.In, scope: Scope) -> Relation:
    keys = [scope.value(key) for key in _members(choices.this)]
    scope.clause = "PIVOT"
    block = scope.block
    results = []
    aggregates = []
    for choice in choices.expressions:
        is_struct = len(keys) == 1 and isinstance(keys[0].type, t.StructType)
        written = [scope.value(member) for member in ([choice.unalias()] if is_struct else _members(choice))]
        if len(written) != len(keys) or not all(is_constant(value) or value.type == t.UNKNOWN for value in written):
            raise Mistake(f"each choice of this PIVOT must be {len(keys)} constant(s)", node=choice)
        pairs = zip(keys, written, strict=True)
        tests = [apply("<=>", scope, key, cast(value, key.type, scope.mode)).sql for key, value in pairs]
        block.pivot_filter = " AND ".join(tests)
        cells = [scope.value(aggregate.unalias()) for aggregate in node.expressions]
        aggregates += cells
        if all(is_numeric(cell.type) or cell.type == t.BOOLEAN for cell in cells):
            # For these types Spark gives null where a group has no rows, even for a count.
            rows = f"count(*) FILTER (WHERE {block.pivot_filter})"
            count = block.aggregates.setdefault(rows, scope.analysis.new_column())
            cells = [
                Value(cell.type, f"(CASE WHEN {count} > 0 THEN {cell.sql} END)").computed_from([cell]) for cell in cells
            ]
        label = choice.alias or _label(written, scope)
        for aggregate, cell in zip(node.expressions, cells, strict=True):
            suffix = f"_{column_name(aggregate, scope.analysis.values)}" if len(cells) > 1 else ""
            results.append(ScopeColumn(label + suffix, cell.computed_from(keys)))
    inputs = {column.value.sql for column in scope.relation.columns}
    if any(part.sql in inputs for value in aggregates for part in value.parts(outside=block.aggregated)):
        raise Mistake("PIVOT computes aggregates, and a column here is outside of one")
    used = {part.sql for value in (*keys, *aggregates) for part in value.parts()}
    groups = [ScopeColumn(c.name, c.value) for c in scope.relation.columns if not c.hidden and c.value.sql not in used]
    inner = [f"{sql} AS {column}" for sql, column in block.aggregates.items()]
    scope.analysis.decide_by(*[group.value for group in groups])
    grouped = _fresh(groups, scope)
    items = [f"{as_key(old.value).sql} AS {new.value.sql}" for old, new in zip(groups, grouped, strict=True)]
    by = ", ".join(str(position + 1) for position in range(len(groups))) or "()"
    sql = f"(SELECT {', '.join(items + inner)} FROM {scope.relation.sql} GROUP BY {by})"
    cells_named = _fresh(results, scope)
    outer = ", ".join(f"{old.value.sql} AS {new.value.sql}" for old, new in zip(results, cells_named, strict=True))
    return Relation(f"(SELECT *, {outer} FROM {sql})", grouped + cells_named)


def _fresh(columns: list[ScopeColumn], scope: Scope) -> list[ScopeColumn]:
    return [ScopeColumn(name, scope.analysis.column_for(value.type, value)) for name, value, *_ in columns]


def _label(values: list[Value], scope: Scope) -> str:
    texts = [constant(cast(value, t.STRING, scope.mode), "a choice of PIVOT") for value in values]
    joined = ", ".join("null" if text is None else text for text in texts)
    return joined if len(values) == 1 else f"{{{joined}}}"


def _unpivot(node: exp.Pivot, choices: exp.In, scope: Scope) -> Relation:
    names = [name.name for target in node.expressions for name in _members(target)]
    sets = [[scope.value(member) for member in _members(choice)] for choice in choices.expressions]
    if any(len(members) != len(names) for members in sets):
        raise Mistake(f"each choice of this UNPIVOT must have {len(names)} column(s)")
    used = {value.sql for members in sets for value in members}
    by_column = [unify(cells, scope.mode, strings=False) for cells in zip(*sets, strict=True)]
    spelled = {column.value.sql: column.name for column in scope.relation.columns}
    structs = []
    for choice, members, cells in zip(choices.expressions, sets, zip(*by_column, strict=True), strict=True):
        label = choice.alias or "_".join(spelled.get(value.sql, "") for value in members)
        structs.append(make_struct([(f"f{index}", cell) for index, cell in enumerate([literal(label), *cells])]))
    items = f"[{', '.join(struct.sql for struct in structs)}]"
    row = scope.analysis.new_column()
    sources = sources_of(value for members in sets for value in members)
    types = [t.STRING, *(cells[0].type for cells in by_column)]
    added = [
        ScopeColumn(name, column_value(type_, row, sources, field=f"f{index}"))
        for index, (name, type_) in enumerate(zip([choices.this.name, *names], types, strict=True))
    ]
    present = " OR ".join(f"{column.value.sql} IS NOT NULL" for column in added[1:])
    test = "true" if node.args.get("include_nulls") else present
    sql = f"(SELECT * FROM (SELECT *, unnest({items}) AS {row} FROM {scope.relation.sql}) WHERE {test})"
    return Relation(sql, [c for c in scope.relation.columns if not c.hidden and c.value.sql not in used] + added)
