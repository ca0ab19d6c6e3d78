"""GROUP BY: its keys, its grouping sets, and the check that every column is grouped or aggregated."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import combinations, product

from sqlglot import exp

from millpond.sql import types as t
from millpond.sql.spark.analysis.scope import Scope, ScopeColumn
from millpond.sql.spark.translation.keys import as_key, with_sorted_maps
from millpond.sql.spark.translation.values import COLUMN, COLUMN_MARK, Mistake, Unsupported, Value

_MAX_SETS = 4096


class Grouping:
    """Expressions are first translated over the input. `apply` then puts each key's column in place of its text."""

    def __init__(self, scope: Scope, group: exp.Expr | None, outputs: Sequence[ScopeColumn] | None) -> None:
        self.scope = scope
        self.outputs = outputs
        self.keys: dict[str, str] = {}
        self._computed: dict[str, str] = {}
        self._results: dict[str, str] = {}
        self._volatile: set[str] = set()
        self._unused: list[str] = []
        self.sets: list[list[str]] | None = None
        self.is_written = group is not None
        self._sound = outputs is not None
        if group:
            self._read(group)
        computed = sorted((sql for sql, column in self.keys.items() if sql != column), key=len, reverse=True)
        varying = [re.escape(sql) for sql in computed if COLUMN_MARK in sql or sql in self._volatile or self.sets]
        varying = [pattern for pattern in varying if not pattern.isdigit()]
        self._pattern = re.compile(rf"(?<!\w)(?:{'|'.join(varying)})") if varying else None

    def apply(self, sql: str) -> str:
        return self._pattern.sub(lambda match: self.keys[match[0]], sql) if self._pattern else sql

    def covers(self, sql: str) -> bool:
        """Whether it uses the input's columns only through the keys."""
        left_over = set(COLUMN.findall(self.apply(sql))) - self.keys.keys()
        return not any(name in column.value.sql for name in left_over for column in self.scope.relation.columns)

    def checked(self, sql: str, node: exp.Expr) -> str:
        """`apply`, reporting each column that is left over."""
        sql = self.apply(sql)
        scope = self.scope
        for name in dict.fromkeys(COLUMN.findall(sql)) if self._sound else ():
            column = next((column for column in scope.relation.columns if name in column.value.sql), None)
            if column and name not in self.keys:
                hint = "add it to GROUP BY, or put it inside an aggregate such as first(...)"
                place = scope.block.uses.get(column.value.sql, node)
                scope.analysis.report(Mistake(f"the column '{column.name}' is not grouped", hint), place)
        return sql

    def sql(self, source: str) -> str:
        """The aggregation over `source`, which is a FROM clause with its WHERE."""
        if computed := [f"{sql} AS {column}" for column, sql in self._computed.items() if sql != column]:
            source = f"FROM (SELECT *, {', '.join(computed)} {source})"
        results = [f"{self._aggregate(sql)} AS {column}" for sql, column in self.scope.block.aggregates.items()]
        columns = list(self.keys.values())
        if self.sets:
            # DuckDB wants each key in a set, so those that are in none get one, whose rows are dropped.
            sets = [*self.sets, self._unused] if self._unused else self.sets
            clause = "GROUPING SETS ({})".format(", ".join(f"({', '.join(keys)})" for keys in sets))
            if sets != [[]]:  # Beside other sets, Spark has no grand total of no rows.
                clause += " HAVING count(*) > 0"
            if self._unused:
                clause += f" AND grouping({self._unused[0]}) = 1"
        else:
            clause = ", ".join(columns) or "()"
        return f"(SELECT {', '.join([*self._results.values(), *results]) or 'count(*)'} {source} GROUP BY {clause})"

    def _aggregate(self, sql: str) -> str:
        if not sql.startswith(("grouping(", "grouping_id(")):
            return sql
        if sql == "grouping_id()" and self.sets and not self.keys:
            raise Unsupported("grouping_id of only the empty set")
        whole = f"grouping({', '.join(self.keys.values())})"
        applied = whole if sql == "grouping_id()" else self.apply(sql).replace("grouping_id(", "grouping(", 1)
        if self._sound and not (self.sets and set(applied[9:-1].split(", ")) <= set(self.keys.values())):
            raise Mistake("grouping and grouping_id take the keys of a ROLLUP, CUBE or GROUPING SETS")
        if self._sound and sql.startswith("grouping_id(") and applied != whole:
            raise Mistake("grouping_id takes no arguments, or all the keys in their order")
        return applied

    def _read(self, group: exp.Expr) -> None:
        self.scope.analysis.check_clauses(group, frozenset({"expressions", "all", "cube", "rollup", "grouping_sets"}))
        if group.args.get("all") and self.scope.columns_named("all"):
            self._add(self.scope.resolve(["all"], group)[0], group)
        elif group.args.get("all"):
            aggregated = self.scope.block.aggregates.values()
            for position, output in enumerate(self.outputs or ()):
                sql = self._without_steps(output.value.sql)
                if COLUMN_MARK in output.value.sql and not any(column in sql for column in aggregated):
                    check_key(position, self.scope)
                    self._add(output.value, group)
        items = [
            item for key in ("expressions", "rollup", "cube", "grouping_sets") for item in group.args.get(key) or ()
        ]
        if self.scope.analysis.is_written and any(type(item) is exp.Tuple and not item.expressions for item in items):
            raise Mistake("Spark has no GROUP BY ()", "leave it out", group)
        if items and isinstance(items[-1], exp.Rollup | exp.Cube) and not items[-1].expressions:  # WITH ROLLUP
            factors = [self._sets(items[-1], items[:-1])]
        else:
            factors = [self._sets(item, item.expressions) for item in items]
        if any(isinstance(item, exp.Rollup | exp.Cube | exp.GroupingSets) for item in items):
            if group.args.get("grouping_sets"):  # In `GROUP BY a, b GROUPING SETS (...)`, the sets alone count.
                factors = factors[-1:]
            self.sets = [list(dict.fromkeys(key for keys in chosen for key in keys)) for chosen in product(*factors)]
            self._unused = sorted(set(self.keys.values()).difference(*self.sets))

    def _sets(self, node: exp.Expr, members: list[exp.Expr]) -> list[list[str]]:
        if isinstance(node, exp.GroupingSets):
            return [keys for member in members for keys in self._sets(member, member.expressions)]
        if not isinstance(node, exp.Rollup | exp.Cube):
            return [[self._key(key) for key in (node.expressions if isinstance(node, exp.Tuple) else [node])]]
        groups = [self._sets(member, [])[0] for member in members]
        if self.scope.analysis.is_written and not all(groups):
            raise Mistake("ROLLUP and CUBE take no empty set", "leave it out", node)
        sizes = range(len(groups), -1, -1)
        if isinstance(node, exp.Rollup):
            return [[key for keys in groups[:size] for key in keys] for size in sizes]
        if 2 ** len(groups) > _MAX_SETS:
            raise Mistake(f"this CUBE has more than {_MAX_SETS} grouping sets", node=node)
        return [[key for keys in chosen for key in keys] for size in sizes for chosen in combinations(groups, size)]

    def _key(self, node: exp.Expr) -> str:
        if isinstance(node, exp.Literal) and node.is_int and self.outputs is not None:
            check_key(int(node.name) - 1, self.scope)
            return self._add(output_at(node, self.outputs).value, node)
        return self._add(self.scope.value(node), node)

    def _add(self, value: Value, node: exp.Expr) -> str:
        block = self.scope.block
        sql = self._without_steps(value.sql)
        if any(column in sql for column in block.aggregates.values()) or " OVER (" in sql:
            raise Mistake("GROUP BY cannot use an aggregate or a window function", node=node)
        if t.holds(value.type, t.VARIANT):
            self.scope.analysis.report(Mistake("GROUP BY cannot compare variants", "cast it to another type"), node)
        if value.type == t.UNKNOWN:
            self._sound = False
        self.scope.analysis.decide_by(value)
        if value.is_volatile or sql != value.sql:  # A volatile output that is named again has become a step.
            self._volatile.add(sql)
        if sql not in self.keys:
            is_own = COLUMN.fullmatch(sql) and not self._is_outer(sql) and not t.holds(value.type, t.MapType)
            column = self.keys[sql] = sql if is_own else self.scope.analysis.new_column()
            self._computed[column] = with_sorted_maps(Value(value.type, sql)).sql
            self._results[column] = f"{as_key(Value(value.type, column)).sql} AS {column}"
        return self.keys[sql]

    def _without_steps(self, sql: str) -> str:
        for column, step in reversed(self.scope.block.steps):
            sql = sql.replace(column, step)
        return sql

    def _is_outer(self, column: str) -> bool:
        outer = self.scope.outer
        while outer and not any(column in other.value.sql for other in outer.relation.columns):
            outer = outer.outer
        return outer is not None


def check_key(position: int, scope: Scope) -> None:
    if position in scope.block.lateral:
        raise Mistake("GROUP BY cannot use a column that is computed from an alias", "repeat the alias's expression")


def output_at(position: exp.Literal, outputs: Sequence[ScopeColumn]) -> ScopeColumn:
    if not 1 <= int(position.name) <= len(outputs):
        raise Mistake(f"there is no column {position.name}: the select list has {len(outputs)}", node=position)
    return outputs[int(position.name) - 1]
