"""The name that Spark gives a column that has no alias, such as `sum(amount)` or `(a + 1)`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime
from decimal import Decimal
from math import ceil, floor
from typing import Any

from sqlglot import exp

from millpond.sql import types as t
from millpond.sql.spark.analysis.call_names import VARIABLE, call_text
from millpond.sql.spark.syntax.operators import OPERATORS
from millpond.sql.spark.syntax.parsing import type_of_node
from millpond.sql.spark.syntax.tokens import DIALECT
from millpond.sql.spark.translation import intervals
from millpond.sql.spark.translation.coercion import NESTED, is_interval
from millpond.sql.spark.translation.number_formats import java_double
from millpond.sql.spark.translation.values import Value, unknown

_UNKNOWN = unknown()
BY_ROWS = ("row_number", "rank", "dense_rank", "ntile", "percent_rank")
# Beside an integer, Spark rounds a decimal literal on the right in the way that keeps the comparison's result.
_ROUNDING: dict[str, Callable[[Decimal], int]] = {">": floor, "<=": floor, "<": ceil, ">=": ceil}


def column_name(node: exp.Expr, values: Mapping[int, Value]) -> str:
    """`values` is that of the analysis, which has been through the node."""
    if name := own_name(node):
        return name
    inner = node.unnest() if isinstance(node, exp.Paren) else node
    source = inner.this.unnest() if isinstance(inner, exp.Cast) else None
    writer = _Writer(values)
    if isinstance(source, exp.Column) and id(source.this) not in values:
        return source.name
    is_json = isinstance(inner, exp.Anonymous) and inner.name.lower() == "from_json"
    return "entries" if is_json and isinstance(writer.value(inner).type, t.MapType) else writer.text(node)


def own_name(node: exp.Expr) -> str | None:
    """An alias, or the last part of a column or field."""
    while isinstance(node, exp.Paren):
        node = node.this
    if isinstance(node, exp.Alias):
        return node.alias
    if path := node.meta.get("path"):
        return "".join(re.findall(r"""\.([^.\[]+)|\[['"]([^\]]*)['"]\]|^\$()""", path)[-1]) or None
    if isinstance(node, exp.Dot) and isinstance(node.this, exp.Column | exp.Identifier | exp.Dot):
        return node.name
    return node.name if isinstance(node, exp.Column | exp.Identifier) else None


def struct_field_name(node: exp.Expr, position: int) -> str:
    return own_name(node) or (node.name if isinstance(node, exp.Dot) else f"col{position}")


class _Writer:
    def __init__(self, values: Mapping[int, Value], variables: frozenset[str] = frozenset()) -> None:
        self.values = values
        self.variables = variables

    def text(self, node: exp.Expr) -> str:
        if written := node.meta.get("written_as"):
            return str(written)
        printer = _PRINTERS.get(type(node))
        text = printer(self, node) if printer else node.sql(DIALECT, comments=False)
        return f"(NOT {text})" if node.args.get("negate") else text

    def value(self, node: exp.Expr) -> Value:
        return self.values.get(id(node), _UNKNOWN)

    def listed(self, nodes: Iterable[exp.Expr]) -> str:
        return ", ".join(map(self.text, nodes))

    def column(self, node: exp.Column | exp.Identifier) -> str:
        parts = node.parts if isinstance(node, exp.Column) else [node]
        fields = [part for part in parts[1:] if id(part) in self.values]
        name = parts[-1 - len(fields)].name
        return (VARIABLE if name.lower() in self.variables else name) + "".join(map(self.field, fields))

    def field(self, name: exp.Expr) -> str:
        return f"[{name.name}]" if isinstance(self.value(name).type, t.MapType) else f".{name.name}"

    def bracket(self, node: exp.Bracket) -> str:
        keys = node.expressions
        is_field = keys and keys[0].is_string and t.holds(self.value(keys[0]).type, t.StructType)
        return self.text(node.this) + (f".{keys[0].name}" if is_field else f"[{self.listed(keys)}]")

    def number(self, node: exp.Expr) -> str:
        number = self.value(node).literal
        if isinstance(number, float):
            return java_double(number)
        if isinstance(node, exp.Neg) and not node.this.is_number:
            return f"(- {self.text(node.this)})"
        return node.sql(DIALECT) if number is None else str(number)

    def interval(self, node: exp.Interval) -> str:
        return node.sql(DIALECT) if self.value(node).literal is None else intervals.literal_text(self.value(node))

    def call(self, node: exp.Anonymous) -> str:
        name = node.name.lower()
        arguments = [self.text(argument) for argument in node.expressions]
        first = self.value(node.expressions[0]).type if arguments else None
        if name == "count" and arguments == ["*"]:
            return "count(1)"
        if name in ("to_char", "to_varchar") and first in t.DATETIMES:
            name = "date_format"
        if name in ("lpad", "rpad") and first == t.BINARY and len(arguments) == 2:
            arguments.append("X'00'")
        return call_text(name, arguments)

    def function(self, node: exp.Lambda) -> str:
        names = [parameter.name.lower() for parameter in node.expressions]
        body = _Writer(self.values, self.variables.union(names)).text(node.this)
        return f"lambdafunction({', '.join([body, *[VARIABLE] * len(names)])})"

    def binary(self, node: exp.Expr) -> str:
        name = OPERATORS.get(type(node)) or node.key.upper()
        sides = [node.this, node.expression]
        first, second = (self.value(side) for side in sides)
        if (name == "+" and second.type in t.DATETIMES) or (name == "*" and is_interval(second.type)):
            sides, first, second = sides[::-1], second, first
        left, right = map(self.text, sides)
        if name in _ROUNDING and first.type in t.INTEGERS and isinstance(second.literal, Decimal):
            right = str(_ROUNDING[name](second.literal))
        if name in _ROUNDING and second.type in t.INTEGERS and isinstance(first.literal, Decimal):
            left = str(-_ROUNDING[name](-first.literal))
        if name in ("+", "-") and first.type == t.DATE and second.type in t.INTEGERS:
            return f"{'date_add' if name == '+' else 'date_sub'}({left}, {right})"
        if name in ("+", "-") and first.type == t.DATE and second.type == t.IntervalType("day", "day"):
            days = f"extractansiintervaldays({right})"
            return f"date_add({left}, {days if name == '+' else f'(- {days})'})"
        if name in ("+", "-") and first.type in (*t.DATETIMES, t.STRING) and is_interval(second.type):
            return f"{left} {name} {right}"
        if name in ("concat", "rlike"):
            return call_text(name, [left, right])
        return f"(NOT ({left} = {right}))" if name == "!=" else f"({left} {name} {right})"

    def like(self, node: exp.Like | exp.ILike | exp.Escape) -> str:
        like, escape = (node.this, [node.expression]) if isinstance(node, exp.Escape) else (node, [])
        if isinstance(like.expression, exp.Any | exp.All):
            return f"like{like.expression.key}({self.text(like.this)})"
        return call_text(like.key, [self.text(part) for part in (like.this, like.expression, *escape)])

    def case(self, node: exp.Case) -> str:
        def test(branch: exp.Expr) -> str:
            return f"({self.text(node.this)} = {self.text(branch.this)})" if node.this else self.text(branch.this)

        whens = " ".join(f"WHEN {test(branch)} THEN {self.text(branch.args['true'])}" for branch in node.args["ifs"])
        default = node.args.get("default")
        return f"CASE {whens}{f' ELSE {self.text(default)}' if default else ''} END"

    def cast(self, node: exp.Cast) -> str:
        target = type_of_node(node.args["to"])
        time = self.value(node).literal
        if isinstance(target, NESTED):
            return self.text(node.this)
        if not node.meta.get("literal"):
            return f"{'TRY_' * isinstance(node, exp.TryCast)}CAST({self.text(node.this)} AS {str(target).upper()})"
        written = node.this.name
        if isinstance(time, date) and not isinstance(time, datetime):
            written = str(time)
        return f"{str(target).upper()} '{written}{' 00:00:00' * (isinstance(time, datetime) and len(written) == 10)}'"

    def test(self, node: exp.Is) -> str:
        test = "IS NULL" if isinstance(node.expression, exp.Null) else f"<=> {self.text(node.expression)}"
        return f"({self.text(node.this)} {test})"

    def negation(self, node: exp.Not) -> str:
        if isinstance(node.this, exp.Is) and isinstance(node.this.expression, exp.Null):
            return f"({self.text(node.this.this)} IS NOT NULL)"
        return f"(NOT {self.text(node.this)})"

    def row(self, node: exp.Tuple) -> str:
        items = enumerate(node.expressions, 1)
        return call_text("named_struct", [f"{struct_field_name(i, n)}, {self.text(i.unalias())}" for n, i in items])

    def null_treatment(self, node: exp.IgnoreNulls | exp.RespectNulls) -> str:
        suffixes = {("nth_value", "ignorenulls"): " ignore nulls", ("collect_list", "respectnulls"): " RESPECT NULLS"}
        return self.text(node.this) + suffixes.get((node.this.name.lower(), node.key), "")

    def ordered(self, node: exp.Ordered) -> str:
        nulls = "FIRST" if node.args.get("nulls_first") else "LAST"
        return f"{self.text(node.this)} {'DESC' if node.args.get('desc') else 'ASC'} NULLS {nulls}"

    def within_group(self, node: exp.WithinGroup) -> str:
        name = node.this.name.lower()
        keys = node.expression.expressions
        order = self.listed(keys)
        if name not in ("listagg", "string_agg"):  # For `mode`, Spark writes the opposite direction.
            order = self.text(keys[0].this) + " DESC" * (bool(keys[0].args.get("desc")) != (name == "mode"))
        return f"{self.text(node.this)} WITHIN GROUP (ORDER BY {order})"

    def window(self, node: exp.Window) -> str:
        keys, order, frame = (node.args.get(key) for key in ("partition_by", "order", "spec"))
        call = node.this.this if isinstance(node.this, exp.IgnoreNulls | exp.RespectNulls) else node.this
        name = call.name.lower()
        default = "ROWS BETWEEN UNBOUNDED PRECEDING AND " + ("CURRENT ROW" if order else "UNBOUNDED FOLLOWING")
        if order and name not in BY_ROWS:
            default = default.replace("ROWS", "RANGE")
        if name in ("lag", "lead"):
            offset = "-" * (name == "lag") + (self.listed(call.expressions[1:2]) or "1")
            default = f"ROWS BETWEEN {offset} FOLLOWING AND {offset} FOLLOWING"
        parts = [
            f"PARTITION BY {self.listed(keys)}" if keys else "",
            f"ORDER BY {self.listed(order.expressions)}" if order else "",
            frame.sql(DIALECT).upper() if frame else default,
        ]
        return f"{self.text(node.this)} OVER ({' '.join(filter(None, parts))})"


_PRINTERS: dict[type, Callable[[_Writer, Any], str]] = {
    **dict.fromkeys((*OPERATORS, exp.And, exp.Or), _Writer.binary),
    **dict.fromkeys((exp.Cast, exp.TryCast), _Writer.cast),
    **dict.fromkeys((exp.IgnoreNulls, exp.RespectNulls), _Writer.null_treatment),
    **dict.fromkeys((exp.Column, exp.Identifier), _Writer.column),
    **dict.fromkeys((exp.Like, exp.ILike, exp.Escape), _Writer.like),
    exp.Anonymous: _Writer.call,
    exp.Bracket: _Writer.bracket,
    exp.Case: _Writer.case,
    exp.Interval: _Writer.interval,
    exp.Is: _Writer.test,
    exp.Lambda: _Writer.function,
    exp.Neg: _Writer.number,
    exp.Not: _Writer.negation,
    exp.Ordered: _Writer.ordered,
    exp.Tuple: _Writer.row,
    exp.Window: _Writer.window,
    exp.WithinGroup: _Writer.within_group,
    exp.Paren: lambda w, node: w.text(node.this),
    exp.Literal: lambda w, node: node.name if node.is_string else w.number(node),
    exp.HexString: lambda w, node: f"X'{node.name.upper()}'",
    exp.Boolean: lambda w, node: str(node.this).lower(),
    exp.Alias: lambda w, node: f"{w.text(node.this)} AS {node.alias}",
    exp.BitwiseNot: lambda w, node: f"~{w.text(node.this)}",
    exp.NullSafeNEQ: lambda w, node: f"(NOT ({w.text(node.this)} <=> {w.text(node.expression)}))",
    exp.In: lambda w, node: f"({w.text(node.this)} IN ({w.listed(node.expressions) or 'listquery()'}))",
    exp.Between: lambda w, node: f"between({w.listed([node.this, node.args['low'], node.args['high']])})",
    exp.Dot: lambda w, node: w.text(node.this) + w.field(node.expression),
    exp.Distinct: lambda w, node: f"DISTINCT {w.listed(node.expressions)}",
    exp.Filter: lambda w, node: f"{w.text(node.this)} FILTER (WHERE {w.text(node.expression.this)})",
    exp.Subquery: lambda w, node: "scalarsubquery()",
    exp.Exists: lambda w, node: "exists()",
}
