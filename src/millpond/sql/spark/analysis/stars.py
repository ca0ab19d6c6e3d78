"""`*`, `t.*`, `a_struct.*` and `* EXCEPT (...)`."""

from __future__ import annotations

from sqlglot import exp

from millpond.sql import types as t
from millpond.sql.spark.analysis.expressions import field_of
from millpond.sql.spark.analysis.scope import ONE_ROW, Scope, ScopeColumn
from millpond.sql.spark.translation.casts import make_struct
from millpond.sql.spark.translation.values import Mistake, Unsupported, Value


def is_star(node: exp.Expr) -> bool:
    return type(node) is exp.Star or (type(node) is exp.Column and type(node.this) is exp.Star)


def expand_star(node: exp.Expr, scope: Scope) -> list[ScopeColumn] | None:
    """None while some of the columns are not known."""
    star = node if isinstance(node, exp.Star) else node.this
    scope.analysis.check_clauses(star, frozenset({"except_", "replace"} if star.meta.get("piped") else {"except_"}))
    replacements = [(item, scope.value(item.this)) for item in star.args.get("replace") or ()]
    columns = _selected(node, scope)
    if columns is None:
        return None
    for item, value in replacements:
        Scope(scope.analysis, scope.relation._replace(columns=columns)).value(item.args["alias"])
        name = item.alias.lower()
        columns = [ScopeColumn(item.alias, value) if column.name.lower() == name else column for column in columns]
    for excluded in star.args.get("except_") or ():
        names = [part.name.lower() for part in excluded.parts] if isinstance(excluded, exp.Column) else [excluded.name]
        inner = Scope(scope.analysis, scope.relation._replace(columns=columns))
        if inner.value(excluded).type == t.UNKNOWN and scope.analysis.diagnostics:
            continue
        value, used = inner.resolve(names, excluded)
        if names[used:]:
            rest = _without(value, names[used:], scope, excluded)
            columns = [column._replace(value=rest) if column.value is value else column for column in columns]
        else:
            columns = [column for column in columns if column.value is not value]
    for column in columns:
        scope.block.uses.setdefault(column.value.sql, node)
    return columns


def _selected(node: exp.Expr, scope: Scope) -> list[ScopeColumn] | None:
    relation = scope.relation
    parts = node.parts[:-1] if isinstance(node, exp.Column) else []
    qualifier = tuple(part.name.lower() for part in parts)
    if not qualifier:
        if relation is ONE_ROW and scope.outer and scope.outer.relation.columns:
            raise Unsupported("* for the columns of the outer query")
        return None if relation.open else [column for column in relation.columns if not column.hidden]
    if any(known[-len(qualifier) :] == qualifier for known in relation.open):
        return None
    if columns := [c._replace(hidden=False) for c in relation.columns if c.qualifier[-len(qualifier) :] == qualifier]:
        scope.analysis.edits.databases += [part for part in parts[:-1] if isinstance(part, exp.Identifier)]
        return columns
    if columns := _outer_columns(qualifier, scope):
        return columns
    value, used = scope.resolve([part.name for part in parts], node)
    for part in parts[used:]:
        value = field_of(value, part.name, scope, part)
    if value.type == t.UNKNOWN:
        return None
    if not isinstance(value.type, t.StructType):
        raise Mistake(f"only a table or a struct has a '.*', and this is {value.type}")
    return [ScopeColumn(name, field_of(value, name, scope, node)) for name in value.type.names]


def _outer_columns(qualifier: tuple[str, ...], scope: Scope) -> list[ScopeColumn]:
    """The columns of a table of the query around this one."""
    outer = None if scope.columns_named(qualifier[0]) else scope.outer
    while outer and not outer.relation.columns:
        outer = outer.outer
    if not outer:
        return []
    columns = [c._replace(hidden=False) for c in outer.relation.columns if c.qualifier[-len(qualifier) :] == qualifier]
    outer.block.outer_uses += len(columns)
    return columns


def _without(struct: Value, path: list[str], scope: Scope, node: exp.Expr) -> Value:
    if not isinstance(struct.type, t.StructType):
        raise Mistake(f"EXCEPT can take a field only out of a struct, and this is {struct.type}", node=node)
    fields = [(name, field_of(struct, name, scope, node)) for name in struct.type.names]
    rest = make_struct(
        [
            (name, _without(value, path[1:], scope, node) if name.lower() == path[0] else value)
            for name, value in fields
            if [name.lower()] != path
        ]
    )
    return rest.computed_from([struct])
