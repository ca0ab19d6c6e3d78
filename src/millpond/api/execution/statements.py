"""DuckDB's SQL for the calls of a function. Callers' values are only ever bound to it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

from sqlglot import exp

from millpond import sql
from millpond.api.execution.values import for_duckdb, json_text
from millpond.engines import trees
from millpond.engines.duckdb.connection import identifier
from millpond.sql.flink.catalog import SortKey
from millpond.sql.flink.types import Type
from millpond.sql.logical.proof import row_wise_inputs
from millpond.sql.logical.queries import plan_input, plan_query
from millpond.sql.types import Schema
from millpond.sqrl.script import CALL, CALLS, Function

Call = Sequence[Any]
"""A value for each parameter."""

_PARAMETER = "millpond_parameter_"
_PLACEHOLDER = re.compile(rf'"?{_PARAMETER}(\d+)"?\([^()]*\)')


class Bound(NamedTuple):
    """SQL with placeholders, and the values for them."""

    text: str
    values: dict[str, Any]


class Statements:
    """Each result starts with the number of the call, and goes on with the function's columns."""

    def __init__(self, function: Function, stored: Mapping[str, Schema], session: sql.Session) -> None:
        self._function = function
        self._session = session
        self._schemas = {id_.lower(): stored[id_] for id_ in function.reads}
        self._types = [sql.duckdb_type(parameter.type.spark) for parameter in function.parameters]
        self._columns = ", ".join(identifier(column.name) for column in function.columns)
        written = {key.column for key in function.order}
        rest = sorted((c for c in function.columns if c.name not in written), key=lambda c: c.type.holds("MAP"))
        self._order = ", ".join(map(_sort_key, (*function.order, *(SortKey(column.name) for column in rest))))
        self.queries: list[sql.Query] = []
        """Those that have been analysed, whose Python functions the database has to know."""
        self._texts: dict[tuple[str, str], str] = {}
        self._row_wise: dict[frozenset[str], bool] = {}
        self._reads_clock = False

    def page(self, calls: Sequence[Call], limit: int, offset: int, most: int) -> Bound:
        """`limit` rows of each call, and `most` in all."""
        if len(calls) == 1:
            body, values = self._single(calls[0])
            text = f"SELECT 0, {self._columns} FROM ({body}) ORDER BY {self._order} LIMIT $rows OFFSET $skipped"
            return Bound(text, {**values, "rows": min(limit, most), "skipped": offset})
        last = offset + limit
        form = "batch"
        if self._function.limit is not None and _ends_in_limit(self._function.body):
            # DuckDB takes ten times as long over a LIMIT inside a lateral join.
            last = min(last, self._function.limit)
            form = "unlimited batch"
        rank = f"row_number() OVER (PARTITION BY {CALL} ORDER BY {self._order})"
        text = (
            f"{self._calls()} SELECT {CALL}, {self._columns} FROM ({self._text(form)}) "
            f"QUALIFY {rank} BETWEEN $first AND $last ORDER BY {self._order} LIMIT $rows"
        )
        return Bound(text, {**self._lists(calls), "first": offset + 1, "last": last, "rows": most})

    def ranked(self) -> Bound:
        """All rows. In place of the call stands a number that is equal for those that tie in the written order."""
        keys = ", ".join(map(_sort_key, self._function.order[: self._function.written]))
        rank = f"dense_rank() OVER (ORDER BY {keys})" if keys else "0"
        body, values = self._single([None] * len(self._types))
        return Bound(f"SELECT {rank}, {self._columns} FROM ({body}) ORDER BY {self._order}", values)

    def totals(self, call: Call, time: str | None) -> Bound:
        """The number of rows, and the least and greatest of a column."""
        (body, values) = self._single(call)
        column = identifier(time) if time else "NULL"
        return Bound(f"SELECT count(*), min({column}), max({column}) FROM ({body})", values)

    def is_row_wise(self, ids: frozenset[str]) -> bool:
        """Whether it treats each row of these data objects alone, so that their changes tell its own."""
        if ids not in self._row_wise:
            query = self._analysed("single", datetime.now(UTC))
            inputs = {id_.lower(): plan_input(id_, self._schemas[id_.lower()]) for id_ in self._function.reads}
            plan, is_resolved = plan_query(query, inputs, None)
            self._row_wise[ids] = is_resolved and row_wise_inputs(plan, ids) == ids
        return self._row_wise[ids]

    def added(
        self, calls: Sequence[Call], after: Mapping[str, str], before: Mapping[str, str] | None, most: int
    ) -> Bound:
        """The rows that it gives over the tables `after`, and not over those `before`. Equal rows are counted.

        Each has, by data object, the table that stands in for it.
        """
        if before is None:
            rows = f"SELECT {CALL}, {self._columns} FROM ({self._text('batch', after)})"
            return Bound(
                f"{self._calls()} {rows} ORDER BY {self._order} LIMIT $rows", {**self._lists(calls), "rows": most}
            )
        clocks = self._function.clock_columns
        names = [CALL, *(identifier(column.name) for column in self._function.columns if column.name not in clocks)]
        key = ", ".join(names)
        same = " AND ".join(f"new.{name} IS NOT DISTINCT FROM old.{name}" for name in names)
        copies = f"row_number() OVER (PARTITION BY {key} ORDER BY {self._order}) AS _mp_copy"
        new = f"SELECT *, {copies} FROM ({self._text('batch', after)})"
        old = f"SELECT {key}, count(*) AS _mp_copy FROM ({self._text('batch', before)}) GROUP BY ALL"
        is_new = "new._mp_copy > coalesce(old._mp_copy, 0)"
        rows = f"SELECT new.* FROM ({new}) new LEFT JOIN ({old}) old ON {same} WHERE {is_new}"
        text = f"{self._calls()} SELECT {CALL}, {self._columns} FROM ({rows}) ORDER BY {self._order} LIMIT $rows"
        return Bound(text, {**self._lists(calls), "rows": most})

    def _single(self, call: Call) -> tuple[str, dict[str, Any]]:
        text = self._text("single")
        parameters = self._function.parameters
        used = {int(number) for number in _PLACEHOLDER.findall(text)}
        text = _PLACEHOLDER.sub(lambda match: self._cast(int(match[1]), ""), text)
        return text, {f"p{index}": _bindable(call[index], parameters[index].type) for index in used}

    def _calls(self) -> str:
        values = "".join(f", unnest({self._cast(index, '[]')}) AS p{index}" for index in range(len(self._types)))
        return f"WITH {CALLS} AS (SELECT unnest(range($calls))::INTEGER AS {CALL}{values})"

    def _lists(self, calls: Sequence[Call]) -> dict[str, Any]:
        types = enumerate(parameter.type for parameter in self._function.parameters)
        return {"calls": len(calls), **{f"p{n}": [_bindable(call[n], type_) for call in calls] for n, type_ in types}}

    def _cast(self, index: int, suffix: str) -> str:
        through = f"::JSON{suffix}" if _is_sent_as_json(self._function.parameters[index].type) else ""
        return f"($p{index}{through}::{self._types[index]}{suffix})"

    def _text(self, form: str, tables: Mapping[str, str] = {}) -> str:
        """Analysed once, unless it reads a clock that moves."""
        names = {id_.lower(): tables.get(id_, id_) for id_ in self._function.reads} | {CALLS: CALLS}
        if self._reads_clock or (key := (form, str(names))) not in self._texts:
            query = self._analysed(form, self._session.now or datetime.now(UTC))
            text = query.duckdb(names)
            if self._reads_clock:
                return text
            if not self._session.now:
                self._reads_clock = text != self._analysed(form, datetime(2001, 2, 3, 4, 5, tzinfo=UTC)).duckdb(names)
            self.queries.append(query)
            self._texts[key] = text
        return self._texts[key]

    def _analysed(self, form: str, now: datetime) -> sql.Query:
        function = self._function
        types = {f"{_PARAMETER}{index}": one.type.spark for index, one in enumerate(function.parameters)}
        session = replace(self._session, now=now, functions={**self._session.functions, **types})
        if form == "single":
            return sql.analyze(function.body.transform(_as_placeholder), self._schemas, session)
        if form == "unlimited batch":
            function = replace(function, body=function.body.copy())
            function.body.set("limit", None)
            function.body.set("order", None)
        return sql.analyze(function.batched, {**self._schemas, CALLS: function.calls_schema}, session)


def _as_placeholder(node: exp.Expr) -> exp.Expr:
    """A constant lets DuckDB skip most of a table, which a join with one row does not."""
    if isinstance(node, exp.Column) and node.table == CALLS:
        return trees.call(f"{_PARAMETER}{node.name[1:]}", trees.literal(0))
    return node


def _ends_in_limit(body: exp.Query) -> bool:
    return (
        isinstance(body, exp.Select) and body.is_star and bool(body.args.get("limit")) and not body.args.get("offset")
    )


def _sort_key(key: SortKey) -> str:
    return (
        f"{identifier(key.column)} {'DESC' if key.descending else 'ASC'} NULLS {'FIRST' if key.nulls_first else 'LAST'}"
    )


def _is_sent_as_json(type_: Type) -> bool:
    """DuckDB cannot tell a map from a row by a Python value."""
    return type_.holds("MAP", "MULTISET", "ROW")


def _bindable(value: Any, type_: Type) -> Any:
    return json_text(for_duckdb(value, type_)) if value is not None and _is_sent_as_json(type_) else value
