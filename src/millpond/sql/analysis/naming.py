"""The name that Spark gives a column that has no alias, such as `sum(amount)` or `(a + 1)`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sqlglot import exp

from millpond.sql.syntax.operators import OPERATORS
from millpond.sql.syntax.parsing import type_of_node
from millpond.sql.syntax.tokens import DIALECT

# The arguments that Spark fills in and prints, after the given number of them.
_DEFAULTS = {
    **dict.fromkeys([("round", 1), ("bround", 1)], "0"),
    **dict.fromkeys([("substr", 2), ("substring", 2)], "2147483647"),
    **dict.fromkeys([("regexp_extract", 2), ("regexp_extract_all", 2), ("regexp_replace", 3), ("locate", 2)], "1"),
    **dict.fromkeys([("lpad", 2), ("rpad", 2)], " "),
    **dict.fromkeys([("lag", 1), ("lead", 1)], "1, NULL"),
    **dict.fromkeys([("lag", 2), ("lead", 2), ("listagg", 1), ("string_agg", 1)], "NULL"),
    **dict.fromkeys([("from_unixtime", 1), ("unix_timestamp", 1), ("to_unix_timestamp", 1)], "yyyy-MM-dd HH:mm:ss"),
    **dict.fromkeys([("sort_array", 1), ("months_between", 2)], "true"),
    ("split", 2): "-1",
    ("replace", 2): "",
    ("percentile", 2): "1",
    ("percentile_approx", 2): "10000",
    ("approx_percentile", 2): "10000",
}
_SPELLINGS = {
    **{name: name.upper() for name in ("sqrt", "exp", "ceil", "floor", "log10", "log2", "sin", "cos", "tan", "pi")},
    **{name: name.upper() for name in ("power", "rank", "dense_rank")},
    "array_agg": "collect_list",
}
_CASTS = ("boolean", "tinyint", "smallint", "int", "bigint", "float", "double", "string", "binary", "date", "timestamp")


def column_name(node: exp.Expr) -> str:
    return own_name(node) or _inner_cast_name(node) or _text(node)


def own_name(node: exp.Expr) -> str | None:
    """An alias, or the last part of a column or field."""
    while isinstance(node, exp.Paren):
        node = node.this
    if isinstance(node, exp.Alias):
        return node.alias
    if isinstance(node, exp.Dot) and isinstance(node.this, exp.Column | exp.Identifier | exp.Dot):
        return node.name
    return node.name if isinstance(node, exp.Column | exp.Identifier) else None


def struct_field_name(node: exp.Expr, position: int) -> str:
    return own_name(node) or (node.name if isinstance(node, exp.Dot) else f"col{position}")


def _inner_cast_name(node: exp.Expr) -> str | None:
    if isinstance(node, exp.Anonymous) and node.name.lower() in _CASTS and len(node.expressions) == 1:
        return own_name(node.expressions[0])
    return (own_name(node.this) or _inner_cast_name(node.this)) if isinstance(node, exp.Cast) else None


def _text(node: exp.Expr) -> str:
    printer = _PRINTERS.get(type(node))
    return printer(node) if printer else node.sql(DIALECT, comments=False)


def _list(nodes: list[exp.Expr]) -> str:
    return ", ".join(map(_text, nodes))


def _call(node: exp.Anonymous) -> str:
    name, arguments = node.name.lower(), _list(node.expressions)
    if name == "count" and arguments == "*":
        return "count(1)"
    if name in ("first", "last", "first_value", "last_value", "any_value"):
        arguments = _list(node.expressions[:1])
    if name == "window":
        return name
    if name == "if":
        return f"(IF({arguments}))"
    if (default := _DEFAULTS.get((name, len(node.expressions)))) is not None:
        arguments += f", {default}"
    return f"{_SPELLINGS.get(name, name)}({arguments})"


def _binary(node: exp.Expr) -> str:
    left, right = _text(node.this), _text(node.expression)
    name = OPERATORS.get(type(node)) or node.key.upper()
    if name in ("concat", "rlike"):
        return f"{name.replace('rlike', 'RLIKE')}({left}, {right})"
    return f"(NOT ({left} = {right}))" if name == "!=" else f"({left} {name} {right})"


def _case(node: exp.Case) -> str:
    def test(branch: exp.Expr) -> str:
        return f"({_text(node.this)} = {_text(branch.this)})" if node.this else _text(branch.this)

    whens = " ".join(f"WHEN {test(branch)} THEN {_text(branch.args['true'])}" for branch in node.args["ifs"])
    default = node.args.get("default")
    return f"CASE {whens}{f' ELSE {_text(default)}' if default else ''} END"


def _cast(node: exp.Cast) -> str:
    target = str(type_of_node(node.args["to"])).upper()
    if node.meta.get("literal"):
        return f"{target} '{node.this.name}'"
    return f"{'TRY_' * isinstance(node, exp.TryCast)}CAST({_text(node.this)} AS {target})"


def _is(node: exp.Is) -> str:
    test = "IS NULL" if isinstance(node.expression, exp.Null) else f"<=> {_text(node.expression)}"
    return f"({_text(node.this)} {test})"


def _not(node: exp.Not) -> str:
    if isinstance(node.this, exp.Is) and isinstance(node.this.expression, exp.Null):
        return f"({_text(node.this.this)} IS NOT NULL)"
    return f"(NOT {_text(node.this)})"


def _ordered(node: exp.Ordered) -> str:
    nulls = "FIRST" if node.args.get("nulls_first") else "LAST"
    return f"{_text(node.this)} {'DESC' if node.args.get('desc') else 'ASC'} NULLS {nulls}"


def _window(node: exp.Window) -> str:
    keys, order, frame = (node.args.get(key) for key in ("partition_by", "order", "spec"))
    default = "ROWS BETWEEN UNBOUNDED PRECEDING AND " + ("CURRENT ROW" if order else "UNBOUNDED FOLLOWING")
    if order and node.this.name.lower() not in ("row_number", "rank", "dense_rank", "ntile", "percent_rank"):
        default = default.replace("ROWS", "RANGE")
    if node.this.name.lower() in ("lag", "lead"):
        offset = "-" * (node.this.name.lower() == "lag") + (_list(node.this.expressions[1:2]) or "1")
        default = f"ROWS BETWEEN {offset} FOLLOWING AND {offset} FOLLOWING"
    parts = [
        f"PARTITION BY {_list(keys)}" if keys else "",
        f"ORDER BY {_list(order.expressions)}" if order else "",
        frame.sql(DIALECT).upper() if frame else default,
    ]
    return f"{_text(node.this)} OVER ({' '.join(filter(None, parts))})"


_PRINTERS: dict[type, Callable[[Any], str]] = {
    **dict.fromkeys((*OPERATORS, exp.And, exp.Or), _binary),
    **dict.fromkeys((exp.Cast, exp.TryCast), _cast),
    **dict.fromkeys((exp.Paren, exp.IgnoreNulls, exp.RespectNulls), lambda node: _text(node.this)),
    exp.Column: lambda node: node.name,
    exp.Identifier: lambda node: node.name,
    exp.Literal: lambda node: node.name if node.is_string else node.name.rstrip("lLsSyY"),
    exp.Boolean: lambda node: str(node.this).lower(),
    exp.Anonymous: _call,
    exp.Case: _case,
    exp.Not: _not,
    exp.Ordered: _ordered,
    exp.Window: _window,
    exp.Neg: lambda node: f"-{_text(node.this)}" if node.this.is_number else f"(- {_text(node.this)})",
    exp.Is: _is,
    exp.In: lambda node: f"({_text(node.this)} IN ({_list(node.expressions) or 'listquery()'}))",
    exp.Between: lambda node: f"between({_list([node.this, node.args['low'], node.args['high']])})",
    exp.Like: lambda node: f"{_text(node.this)} LIKE {_text(node.expression)}",
    exp.Dot: lambda node: f"{_text(node.this)}.{node.name}",
    exp.Bracket: lambda node: f"{_text(node.this)}[{_list(node.expressions)}]",
    exp.Distinct: lambda node: f"DISTINCT {_list(node.expressions)}",
    exp.Filter: lambda node: f"{_text(node.this)} FILTER (WHERE {_text(node.expression.this)})",
    exp.Subquery: lambda node: "scalarsubquery()",
}
