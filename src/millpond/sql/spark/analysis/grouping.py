"""GROUP BY: its keys, its grouping sets, and the check that every column is grouped or aggregated."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import combinations, product

from sqlglot import exp

from millpond.sql import types as t
from millpond.sql.spark.analysis.scope import Scope, ScopeColumn
from millpond.sql.spark.translation.constants import is_constant
from millpond.sql.spark.translation.keys import as_key, with_sorted_maps
from millpond.sql.spark.translation.values import QUOTED, Mistake, Unsupported, Value

_MAX_SETS = 4096


class Grouping:
    """The keys of one SELECT. Expressions are translated over the input, and `apply` then makes them use the keys."""

    def __init__(self, scope: Scope, group: exp.Expr | None, outputs: Sequence[ScopeColumn] | None) -> None:
        self.scope = scope
        self.outputs = outputs
        self.keys: dict[str, str] = {}
        """The SQL of each key, with the column that holds it."""
        self.values: dict[str, Value] = {}
        """The SQL of each key, with its value."""
        self._computed: dict[str, str] = {}
        self._results: dict[str, str] = {}
        self._unused: list[str] = []
        self.sets: list[list[str]] | None = None
        self.is_written = group is not None
        self._sound = outputs is not None
        if group:
            self._read(group)
        replaced = sorted(filter(self._is_replaced, self.keys), key=len, reverse=True)
        keys = "|".join(map(re.escape, replaced))
        self._pattern = re.compile(rf"(?<!\w)(?P<key>{keys})(?![\w'])|{QUOTED}") if replaced else None

    def _is_replaced(self, sql: str) -> bool:
        """A constant can stay where it is written, unless a grouping set makes it null."""
        if sql == self.keys[sql] or sql.isdigit():
            return False
        return bool(self.sets) or not is_constant(self.values[sql])

    def apply(self, sql: str) -> str:
        """Puts the column of each key in place of its SQL."""
        if not self._pattern:
            return sql
        return self._pattern.sub(lambda match: self.keys[match["key"]] if match["key"] else match[0], sql)

    def ungrouped(self, value: Value) -> list[ScopeColumn]:
        """The columns of the input that a value uses outside of keys and aggregates."""
        names = value.columns(outside={*self.keys, *self.scope.block.aggregated})
        inputs = self.scope.relation.by_generated_name() if names else {}
        return [inputs[name] for name in names if name in inputs and name not in self.keys]

    def checked(self, value: Value, node: exp.Expr) -> str:
        """The SQL of a value over the groups. It reports each column that is not grouped."""
        for column in self.ungrouped(value) if self._sound else ():
            hint = "add it to GROUP BY, or put it inside an aggregate such as first(...)"
            place = self.scope.block.uses.get(column.value.sql, node)
            self.scope.analysis.report(Mistake(f"the column '{column.name}' is not grouped", hint), place)
        return self.apply(value.sql)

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
            block = self.scope.block
            for position, output in enumerate(self.outputs or ()):
                parts = list(output.value.parts())
                uses_rows = any(part.column or part.sql in block.windowed for part in parts)
                if uses_rows and not any(part.sql in block.aggregated for part in parts):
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
        if any(part.sql in block.aggregated or part.sql in block.windowed for part in value.parts()):
            raise Mistake("GROUP BY cannot use an aggregate or a window function", node=node)
        if t.holds(value.type, t.VARIANT):
            self.scope.analysis.report(Mistake("GROUP BY cannot compare variants", "cast it to another type"), node)
        if value.type == t.UNKNOWN:
            self._sound = False
        self.scope.analysis.decide_by(value)
        if sql not in self.keys:
            self.values[sql] = value
            is_outer = self.scope.outer is not None and self.scope.outer.supplies(value)
            is_own = sql == value.column and not is_outer and not t.holds(value.type, t.MapType)
            column = self.keys[sql] = sql if is_own else self.scope.analysis.new_column()
            self._computed[column] = with_sorted_maps(Value(value.type, sql)).sql
            self._results[column] = f"{as_key(Value(value.type, column)).sql} AS {column}"
        return self.keys[sql]

    def _without_steps(self, sql: str) -> str:
        for step in reversed(self.scope.block.steps):
            sql = sql.replace(step.column, step.sql)
        return sql


def check_key(position: int, scope: Scope) -> None:
    if position in scope.block.lateral:
        raise Mistake("GROUP BY cannot use a column that is computed from an alias", "repeat the alias's expression")


def output_at(position: exp.Literal, outputs: Sequence[ScopeColumn]) -> ScopeColumn:
    if not 1 <= int(position.name) <= len(outputs):
        raise Mistake(f"there is no column {position.name}: the select list has {len(outputs)}", node=position)
    return outputs[int(position.name) - 1]
