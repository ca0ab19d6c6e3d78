"""OVER clauses and sort orders."""

from __future__ import annotations

from math import inf, nan
from typing import Any

from sqlglot import exp

from millpond.diagnostics import suggest
from millpond.sql import types as t
from millpond.sql.spark.analysis.naming import BY_ROWS
from millpond.sql.spark.analysis.scope import Scope
from millpond.sql.spark.translation.casts import cast
from millpond.sql.spark.translation.coercion import is_numeric
from millpond.sql.spark.translation.constants import is_constant
from millpond.sql.spark.translation.keys import sort_key
from millpond.sql.spark.translation.values import Mistake, Unsupported, Value, column_value
from millpond.sql.spark.translation.zones import is_fixed, to_local

_WINDOW_CLAUSES = frozenset({"this", "partition_by", "order", "spec", "alias", "over"})
_FRAME_CLAUSES = frozenset({"kind", "start", "start_side", "end", "end_side"})
_EVERY_ROW = "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"
_OWN_FRAMES = {
    **dict.fromkeys(BY_ROWS, "ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW"),
    **dict.fromkeys(("median", "percentile_cont", "percentile_disc"), _EVERY_ROW),
    "cume_dist": "RANGE BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW",
    **dict.fromkeys(("lag", "lead"), ""),
}


def direction(key: exp.Expr) -> str:
    descending = bool(key.args.get("desc"))
    nulls_first = key.args.get("nulls_first")
    if nulls_first is None:
        nulls_first = not descending
    return f"{'DESC' if descending else 'ASC'} NULLS {'FIRST' if nulls_first else 'LAST'}"


def sorted_by(key: exp.Expr) -> exp.Expr:
    node: exp.Expr = key.this if isinstance(key, exp.Ordered) else key
    return node


def over_clause(window: exp.Expr, scope: Scope, function: str, *, needs_order: bool) -> str:
    scope.analysis.check_clauses(window, _WINDOW_CLAUSES)
    window = _definition(window, scope)
    partition = [scope.value(key) for key in window.args.get("partition_by") or ()]
    order = window.args.get("order")
    keys = [(scope.value(sorted_by(key)), direction(key)) for key in (order.expressions if order else ())]
    if needs_order and not keys:
        raise Mistake("this window function needs an ORDER BY inside its OVER clause")
    frame = ""
    if spec := window.args.get("spec"):
        scope.analysis.check_clauses(spec, _FRAME_CLAUSES)
        frame = _frame(spec, keys, scope)
    if scope.analysis.is_written:
        _check_limits(function, partition, frame, is_ordered=bool(keys))
    sorting = [f"{_key(key._replace(sql=sort_key(key)), scope)} {way}" for key, way in keys]
    parts = [
        f"PARTITION BY {', '.join(_key(key, scope) for key in partition)}" if partition else "",
        f"ORDER BY {', '.join(sorting)}" if keys else "",
        frame,
    ]
    return f" OVER ({' '.join(filter(None, parts))})"


def _key(key: Value, scope: Scope) -> str:
    """DuckDB takes no volatile key, and to DuckDB whatever can fail is volatile. Such a key is computed beforehand."""
    if not key.is_volatile and not key.may_fail:
        return key.sql
    known = next((step.column for step in scope.block.steps if step.sql == key.sql), None)
    column = column_value(key.type, known) if known and not key.is_volatile else scope.add_step(key)
    scope.analysis.operands.append(column)
    return column.sql


def _check_limits(function: str, partition: list[Value], frame: str, *, is_ordered: bool) -> None:
    if any(t.holds(key.type, t.MapType) for key in partition):
        raise Mistake("a window cannot be partitioned by a map", "use sort_array(map_entries(...))")
    if any(t.holds(key.type, t.VARIANT) for key in partition):
        raise Mistake("a window cannot be partitioned by a variant", "cast it to another type")
    if frame and frame != _OWN_FRAMES.get(function, frame):
        raise Mistake(f"{function} does not take this frame", "leave it out")
    if is_ordered and _OWN_FRAMES.get(function) == _EVERY_ROW:
        raise Mistake(f"{function} takes no ORDER BY inside its OVER clause")
    if not is_ordered and frame.startswith("RANGE") and frame != _EVERY_ROW.replace("ROWS", "RANGE"):
        raise Mistake("a RANGE needs an ORDER BY inside its OVER clause")


def _definition(window: exp.Expr, scope: Scope) -> exp.Expr:
    seen = set()
    while name := window.alias:
        if any(window.args.get(key) for key in ("partition_by", "order", "spec")):
            raise Mistake("a named window cannot be extended", "write the whole window out")
        if name.lower() not in scope.block.windows or name in seen:
            raise Mistake(f"unknown window '{name}'", suggest(name, scope.block.windows), window.args["alias"])
        seen.add(name)
        window = scope.block.windows[name.lower()]
    return window


def _frame(spec: exp.Expr, keys: list[tuple[Value, str]], scope: Scope) -> str:
    kind = str(spec.args.get("kind")).upper()
    if kind not in ("ROWS", "RANGE"):
        raise Mistake("a window's frame is counted in ROWS or RANGE")

    def bound(amount: Any, side: str | None) -> str:
        if not isinstance(amount, exp.Expr):
            return f"{amount or 'CURRENT ROW'} {side or ''}".strip().upper()
        value = scope.value(amount)
        if not is_constant(value) and value.type != t.UNKNOWN:
            raise Mistake("the bound of a window's frame must be a constant", node=amount)
        if isinstance(value.literal, int) and value.literal < 0:
            raise Unsupported("a negative bound of a window's frame", amount)
        if kind == "ROWS" and isinstance(value.literal, int) and value.literal >= 2**31:
            raise Mistake("a number of ROWS must fit in an int", node=amount)
        if kind == "ROWS" and value.type not in (*t.INTEGERS, t.UNKNOWN):
            raise Mistake(f"ROWS are counted in whole numbers, not in {value.type}", node=amount)
        return f"{(value if kind == 'ROWS' else _distance(value, keys, scope)).sql} {str(side).upper()}"

    start, end = (bound(spec.args.get(edge), spec.args.get(f"{edge}_side")) for edge in ("start", "end"))
    first = _offset(start)
    last = _offset(end)
    if first > last and 0 in (first, last) and inf not in (abs(first), abs(last)):
        raise Unsupported("a frame that holds no rows", spec)
    if first == inf or last == -inf or first > last:
        raise Mistake("this window's frame ends before it starts", node=spec)
    if kind == "RANGE" and keys and keys[0][0].type == t.TIMESTAMP and is_fixed(scope.mode.zone):
        instant, way = keys[0]
        keys[0] = Value(t.TIMESTAMP_NTZ, to_local(instant.sql, scope.mode.zone)).computed_from([instant]), way
    return f"{kind} BETWEEN {start} AND {end}"


def _offset(bound: str) -> float:
    """From the current row. A distance that is not a plain number is left to the engine."""
    amount, _, side = bound.rpartition(" ")
    if amount == "UNBOUNDED":
        size = inf
    elif amount.isdecimal():
        size = int(amount)
    else:
        size = 0 if side == "ROW" else nan
    return -size if side == "PRECEDING" else size


def _distance(value: Value, keys: list[tuple[Value, str]], scope: Scope) -> Value:
    if len(keys) != 1:
        raise Mistake("a RANGE with a distance needs exactly one ORDER BY key")
    key = keys[0][0].type
    if t.UNKNOWN in (key, value.type) or (key == t.DATE and value.type == t.INT):
        return value
    if is_numeric(key) and value.type == t.STRING:
        raise Unsupported("a RANGE that is measured in a string")
    if is_numeric(key) and is_numeric(value.type):
        return cast(value, key, scope.mode)
    is_within_a_day = isinstance(value.type, t.IntervalType) and value.type.end in ("hour", "minute", "second")
    is_too_fine = key == t.DATE and is_within_a_day and scope.analysis.is_written
    if key not in t.DATETIMES or not isinstance(value.type, t.IntervalType) or is_too_fine:
        raise Mistake(f"a RANGE over {key} cannot be measured in {value.type}")
    if key == t.TIMESTAMP and not is_fixed(scope.mode.zone):
        raise Unsupported("a RANGE over timestamps in a time zone that changes its offset")
    return value
