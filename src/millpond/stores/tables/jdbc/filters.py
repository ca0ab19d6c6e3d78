"""Conditions for a database to apply. Each lets through at least the rows that are wanted; the engine does the rest."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from sqlglot import exp

from millpond import sql
from millpond.diagnostics import Text
from millpond.sql import types as t
from millpond.stores.selection import Range, Selection, Typing
from millpond.stores.tables.jdbc.dialect import DatabaseColumn, Dialect

_MOST_TERMS = 500
"""A longer list would break the limits of SQLite and Oracle."""
_SLACK = timedelta(seconds=2)
"""Databases compare times more coarsely, or more finely, than they deliver them."""
_PLAIN_CLAUSES = {"expressions", "from_", "where", "group", "having", "qualify", "order", "limit", "distinct"}
_SIGNS: dict[type, str] = {exp.EQ: "=", exp.GT: ">", exp.GTE: ">=", exp.LT: "<", exp.LTE: "<="}


class Need(NamedTuple):
    """The columns and the rows of a table that a query needs."""

    columns: frozenset[str] | None = None
    """In lower case; None for all."""
    condition: str | None = None


def all_of(conditions: Iterable[str | None]) -> str | None:
    """None stands for every row."""
    kept = [*filter(None, conditions)][:_MOST_TERMS]
    return f"({' AND '.join(kept)})" if kept else None


def any_of(conditions: Iterable[str | None]) -> str | None:
    each = list(dict.fromkeys(conditions))
    return f"({' OR '.join(filter(None, each))})" if each and all(each) and len(each) <= _MOST_TERMS else None


class Filters:
    """Writes conditions in a database's own SQL."""

    def __init__(self, dialect: Dialect, columns: Sequence[DatabaseColumn], typing: Typing) -> None:
        self._dialect = dialect
        self._typing = typing
        self._columns: Mapping[str, DatabaseColumn] = {column.name.lower(): column for column in columns}

    def of_selection(self, selection: Selection) -> str | None:
        partitions = any_of(
            all_of(self._compare(name, "=", self._typing.value(name, text)) for name, text in values.items())
            for values in selection.partitions
        )
        return all_of([partitions, *map(self._within, selection.ranges)])

    def _within(self, range_: Range) -> str | None:
        bounds = ((">=", range_.low), ("<", range_.below), ("<=", range_.high))
        inside = all_of(self._compare(range_.column, sign, bound) for sign, bound in bounds if bound is not None)
        return any_of([inside, self._compare(range_.column, "=", None)]) if range_.with_nulls else inside

    def _compare(self, name: str, sign: str, value: Any) -> str | None:
        if not (column := self._columns.get(name.lower())):
            return None
        plain = self._dialect.quote(column.name)
        if value is None:
            if column.type not in t.DATETIMES or not self._dialect.has_zero_dates:
                return f"{plain} IS NULL"
            return f"({plain} IS NULL OR {plain} < {self._dialect.literal(date.min)})" if column.compared else None
        if not column.compared or not _agree(column.type, sign, value):
            return None
        compared = column.compared.format(plain)
        bounds = [(sign, value)]
        if isinstance(value, datetime):
            try:
                bounds = [(">=", value - _SLACK)] * ("<" not in sign) + [("<=", value + _SLACK)] * (">" not in sign)
            except OverflowError:
                return None
        condition = all_of(f"{compared} {sign} {self._dialect.literal(bound)}" for sign, bound in bounds)
        if compared != plain and column.type in t.DATETIMES:  # What it cannot parse is for us to report.
            return any_of([condition, f"({compared} IS NULL AND {plain} IS NOT NULL)"])
        return condition

    def of_query(self, text: Text) -> Need:
        """What a user's query needs. Only a SELECT from this one table, with no other in it, needs less than all."""
        query = sql.parse_query(text)
        clauses = {clause for clause, value in query.args.items() if value}
        if not isinstance(query, exp.Select) or clauses - _PLAIN_CLAUSES or len([*query.find_all(exp.Query)]) > 1:
            return Need()
        table = query.args["from_"].this
        parts = {part for part, value in table.args.items() if value}
        if not isinstance(table, exp.Table) or parts - {"this", "db", "alias"} or table.alias_column_names:
            return Need()
        calls = {call.name.lower() for call in query.find_all(exp.Anonymous)}
        takes_all = "identifier" in calls or not all(map(_is_counted, query.find_all(exp.Star)))
        names = frozenset(name.name.lower() for name in query.find_all(exp.Identifier))
        where = query.args.get("where")
        return Need(None if takes_all else names, where and self._condition(where.this))

    def _condition(self, node: exp.Expr) -> str | None:
        node = node.unnest()
        if isinstance(node, exp.And | exp.Or):
            return (all_of if isinstance(node, exp.And) else any_of)(map(self._condition, node.flatten()))
        if isinstance(node, exp.In):
            return any_of(self._comparison(node.this, "=", value) for value in node.expressions)
        if isinstance(node, exp.Between) and not node.args.get("symmetric"):
            ends = ((">=", node.args["low"]), ("<=", node.args["high"]))
            return all_of(self._comparison(node.this, sign, value) for sign, value in ends)
        if type(node) in _SIGNS:
            return self._comparison(node.this, _SIGNS[type(node)], node.expression)
        return None

    def _comparison(self, left: exp.Expr, sign: str, right: exp.Expr) -> str | None:
        if not isinstance(left, exp.Column) or not (column := self._columns.get(left.name.lower())):
            return None
        value = self._constant(right, column)
        return None if value is None else self._compare(column.name, sign, value)

    def _constant(self, node: exp.Expr, column: DatabaseColumn) -> Any:
        if isinstance(node, exp.Cast) and node.to.is_type("date") and column.type == t.DATE:
            node = node.this
        if isinstance(node, exp.Literal) and node.is_string:
            is_plain = column.type == t.STRING or (
                column.type in t.DATETIMES and node.name[4:5] == node.name[7:8] == "-"
            )
            return self._typing.value(column.name, node.name) if is_plain else None
        if isinstance(node, exp.Literal) and "e" not in node.name.lower():  # With an exponent, it is a double.
            with suppress(ArithmeticError):
                return Decimal(node.name)
        return None


def _is_counted(star: exp.Star) -> bool:
    call = star.parent
    return isinstance(call, exp.Count) or (isinstance(call, exp.Anonymous) and call.name.lower() == "count")


def _agree(type_: t.DataType, sign: str, value: Any) -> bool:
    """Whether every database matches at least the rows that Spark SQL does."""
    if isinstance(value, str):  # Collations order text in their own ways, and a column may lack a character.
        is_plain = value.isascii() and value.isprintable() and "\\" not in value and bool(value)
        return type_ == t.STRING and sign == "=" and is_plain
    if isinstance(value, datetime):
        return type_ == (t.TIMESTAMP if value.tzinfo else t.TIMESTAMP_NTZ)
    if isinstance(value, date):
        return type_ == t.DATE
    is_exact = isinstance(value, int | Decimal) and not isinstance(value, bool)
    return is_exact and (type_ in t.INTEGERS or isinstance(type_, t.DecimalType))
