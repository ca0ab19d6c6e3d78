"""TUMBLE, HOP, CUMULATE and SESSION. Windows are aligned to 1970 on the local clock."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import gcd
from typing import NamedTuple

from sqlglot import exp

from millpond.diagnostics import suggest
from millpond.sql.flink import types as f
from millpond.sql.flink.casts import coerce
from millpond.sql.flink.catalog import ARRIVAL, SortKey, WindowClosing
from millpond.sql.flink.expressions import over, term
from millpond.sql.flink.rules.times import local_milliseconds, local_time
from millpond.sql.flink.scope import FlinkRelation, FlinkScope, RelationField, Translation
from millpond.sql.flink.streams import after_earlier_watermark, in_time, milliseconds, watermark_of
from millpond.sql.flink.syntax import nodes as n
from millpond.sql.flink.terms import Term, fill
from millpond.sql.flink.versions import windowed
from millpond.sql.spark.analysis.calls import CLOCKS
from millpond.sql.trees import Node, connected, own

SIZES = {"tumble": ("size",), "hop": ("slide", "size"), "cumulate": ("step", "size"), "session": ("gap",)}
MOST_WINDOWS_OF_A_ROW = 100_000
_ADDED = ("window_start", "window_end", "window_time")
_TIME = "_mp_time"
_EDGE = "_mp_edge"
_SESSION = "_mp_session"
_FIRST = "_mp_first"
_LAST = "_mp_last"
_GROUP_WINDOWS = ("tumble", "hop", "session")


class _Window(NamedTuple):
    kind: str
    time: Term
    sizes: Sequence[int]
    offset: int
    keys: Sequence[Term]
    """Those by which sessions are kept apart."""


class _GroupWindow(NamedTuple):
    call: n.FunctionCall
    other_keys: Sequence[n.Expression]


def with_windows(call: n.TableCall, table: n.TableArgument, rows: FlinkRelation, scope: FlinkScope) -> FlinkRelation:
    kind = call.parts[0].lower()
    time, sizes, offset = _arguments(call, kind, scope.over(rows))
    names = [found.name for found in rows.fields]
    if taken := [name for name in names if name in _ADDED and rows.term(name).node != time.node]:
        raise call.at.error(f"the table has a column {taken[0]} already", "rename it with AS, where it is defined")
    if table.partition and kind != "session":
        raise table.at.error("only SESSION takes PARTITION BY")
    keys = [term(key, scope.over(rows)) for key in table.partition]
    return _in_windows(scope.translation, rows, _Window(kind, time, sizes, offset, keys))


def group_window(node: n.Select) -> _GroupWindow | None:
    """The older form of a window, which is a call in GROUP BY."""
    calls = [key for key in node.group or () if isinstance(key, n.FunctionCall) and key.name in _GROUP_WINDOWS]
    if len(calls) > 1:
        raise calls[1].at.error("GROUP BY takes one window")
    return _GroupWindow(calls[0], [key for key in node.group or () if key is not calls[0]]) if calls else None


def with_group_window(given: _GroupWindow, rows: FlinkRelation, where: Node | None, scope: FlinkScope) -> FlinkRelation:
    """The rows that pass the condition, each in its windows, and under the names that they had."""
    call, other_keys = given
    kind = call.name
    if len(call.arguments) != 1 + len(SIZES[kind]):
        raise call.at.error(f"in GROUP BY, {kind.upper()} takes (time, {', '.join(SIZES[kind])})")
    arguments = [("data", call), ("timecol", n.FunctionCall(call.at, "descriptor", call.arguments[:1]))]
    spans = zip(SIZES[kind], call.arguments[1:], strict=True)
    time, sizes, _ = _arguments(n.TableCall([kind], [*arguments, *spans], at=call.at), kind, scope.over(rows))
    keys = [term(key, scope.over(rows)) for key in other_keys] if kind == "session" else []
    numbered = [RelationField(f"_mp_field{index}", found.term) for index, found in enumerate(rows.fields)]
    result = _in_windows(scope.translation, replace(rows, fields=numbered), _Window(kind, time, sizes, 0, keys), where)
    start, end, last = map(result.term, _ADDED)
    edges = {"": start, "_start": start, "_end": end, "_rowtime": last, "_proctime": last}
    result.group_window = {kind + suffix: value for suffix, value in edges.items()}
    result.fields = [old._replace(term=new.term) for old, new in zip(rows.fields, result.fields, strict=False)]
    return result


def _in_windows(
    translation: Translation, rows: FlinkRelation, window: _Window, where: Node | None = None
) -> FlinkRelation:
    kind, time, sizes, offset, _ = window
    names = [found.name for found in rows.fields]
    keys = {f"_mp_key{index}": key for index, key in enumerate(window.keys)}
    tests = [where]
    if time.streams and kind == "session":  # A row behind the watermark could reopen a session.
        tests.append(in_time(rows, fill("$0 + 1", milliseconds(time)), time.streams))
    elif time.streams:
        tests.append(after_earlier_watermark(time, sizes[-1]))
    local = Term(local_milliseconds(time), f.BIGINT)
    rows = translation.with_columns(rows, {_TIME: local, **keys}, _all_of(tests))
    if kind == "session":
        rows, start, end = _sessions(translation, rows, list(keys), sizes[0])
    else:
        rows, start, end = _fixed(translation, rows, kind, sizes, offset)
    translation.repeats_rows |= kind in ("hop", "cumulate")
    translation.updates |= kind == "session"
    edge = f.TIMESTAMP.or_null(time.type.nullable)
    last = coerce(local_time(fill("$0 - 1", end)), time.type)
    last = last._replace(type=time.type, time="event", streams=time.streams)
    added = local_time(start)._replace(type=edge), local_time(end)._replace(type=edge), last
    fields = (found for found in rows.fields if found.name in names and found.name not in _ADDED)
    closed = _closed(translation, rows, window, last) if time.streams else None
    rows.fields = [found._replace(term=found.term._replace(time=None, streams=())) for found in fields]
    return translation.with_columns(rows, dict(zip(_ADDED, added, strict=True)), closed)


def _closed(translation: Translation, rows: FlinkRelation, window: _Window, last: Term) -> Node | None:
    """That the watermark has passed a row's window, and had not when the row arrived."""
    streams = last.streams
    is_session = window.kind == "session"
    on_time = in_time(rows, milliseconds(last), streams)
    follows_clock = all(stream.watermark is None for stream in streams)
    # Where a row has lost its arrival, as in a join, a later row may have made it.
    is_final = ((follows_clock and ARRIVAL in rows.carried) or on_time is not None) and not translation.updates
    step = 1 if is_session else gcd(window.sizes[0], window.offset)
    translation.closings.append(WindowClosing(streams, step, is_final))
    # A row at the very end of a session still joins it, so the watermark has to be beyond that end.
    passed = fill("$0 + $1 <= $2", milliseconds(last), 2 if is_session else 0, watermark_of(streams, translation))
    return _all_of([passed, after_earlier_watermark(last), on_time])


def keeps_windows_apart(node: n.QueryNode, tree: exp.Query, translation: Translation) -> bool:
    """Whether a query with one window computes each of its rows from the rows of one window, and from nothing else."""
    while isinstance(node, n.Addition):
        node = node.query
    if not isinstance(node, n.Select) or node.distinct or tree.find(exp.Window, exp.Limit, exp.Offset, exp.Join):
        return False
    [closing] = translation.closings
    watermarks = [stream for stream in closing.streams if stream.watermark]
    if len(list(tree.find_all(exp.Table))) != 1 + len(watermarks) or tree.find(exp.Rollup, exp.Cube, exp.GroupingSets):
        return False
    clocks = [call for call in tree.find_all(exp.Anonymous) if call.name.lower() in CLOCKS]
    if len(clocks) != len(closing.streams) - len(watermarks):
        return False
    if group_window(node):
        return isinstance(node.source, n.TableReference)
    if not isinstance(node.source, n.TableCall) or node.source.parts[0].lower() not in SIZES:
        return False
    ends = [key for key in node.group or () if isinstance(key, n.Name) and key.parts[-1] in _ADDED[1:]]
    return bool(ends) or not translation.updates


def _all_of(tests: Sequence[Node | None]) -> Node | None:
    given: list[Node] = [exp.Paren(this=test) for test in tests if test is not None]
    return connected(exp.And, given) if given else None


def _arguments(call: n.TableCall, kind: str, scope: FlinkScope) -> tuple[Term, list[int], int]:
    wanted = ["data", "timecol", *SIZES[kind], *(() if kind == "session" else ("offset",))]
    given = {name or (wanted[i] if i < len(wanted) else ""): value for i, (name, value) in enumerate(call.arguments)}
    descriptor = given.get("timecol")
    is_described = (
        isinstance(descriptor, n.FunctionCall) and descriptor.name == "descriptor" and len(descriptor.arguments) == 1
    )
    if not is_described or set(given) | {"offset"} != {*wanted, "offset"}:
        hint = next((suggest(name, wanted) for name in given if name and name not in wanted), None)
        raise call.at.error(f"{kind.upper()} takes (TABLE name, DESCRIPTOR(column), {', '.join(SIZES[kind])})", hint)
    assert isinstance(descriptor, n.FunctionCall)
    time = term(descriptor.arguments[0], scope)
    if time.type.kind not in f.TIMESTAMPS:
        raise descriptor.arguments[0].at.error(f"a window needs a timestamp, and this is {time.type}")
    spans = {}
    for name in (name for name in wanted[2:] if name in given):
        span = term(given[name], scope)
        if span.type.kind != "INTERVAL" or span.constant is None or (span.constant <= 0 and name != "offset"):
            raise given[name].at.error(f"the {name} must be an interval above zero, of days or less")
        spans[name] = span.constant
    sizes = [spans[name] for name in SIZES[kind]]
    if sizes[-1] % sizes[0]:
        raise call.at.error(f"the size of {kind.upper()} must be a multiple of its {SIZES[kind][0]}")
    if sizes[-1] // sizes[0] > MOST_WINDOWS_OF_A_ROW:
        raise call.at.error(f"this puts a row into more than {MOST_WINDOWS_OF_A_ROW:,} windows")
    return time, sizes, spans.get("offset", 0)


def _fixed(
    translation: Translation, rows: FlinkRelation, kind: str, sizes: Sequence[int], offset: int
) -> tuple[FlinkRelation, Node, Node]:
    step = sizes[0]
    size = sizes[-1]

    def floor(by: int) -> Node:
        return fill("$0 - pmod($0 - $1, $2)", rows.term(_TIME), offset, by)

    if kind == "tumble":
        return rows, floor(size), fill("$0 + $1", floor(size), size)
    last = floor(step if kind == "hop" else size)
    ends = fill("explode_outer(sequence($0 + $2, $1 + $3, CAST($2 AS bigint)))", floor(step), last, step, size)
    rows = translation.with_columns(rows, {_EDGE: Term(ends, f.BIGINT)})
    end = rows.term(_EDGE)
    return rows, fill("$0 - $1", end, size) if kind == "hop" else floor(size), end.node


def _sessions(
    translation: Translation, rows: FlinkRelation, keys: list[str], gap: int
) -> tuple[FlinkRelation, Node, Node]:
    def in_order(call: Node) -> Node:
        return windowed(call, over([rows.term(key) for key in keys], [SortKey("").node(own(rows.term(_TIME)))]))

    # Flink merges windows that touch, so a row exactly one gap later belongs to the same session.
    starts = fill("if($0 - $1 > $2, 1, 0)", rows.term(_TIME), in_order(fill("lag($0)", rows.term(_TIME))), gap)
    rows = translation.with_columns(rows, {_EDGE: Term(starts, f.INT)})
    rows = translation.with_columns(rows, {_SESSION: Term(in_order(fill("sum($0)", rows.term(_EDGE))), f.BIGINT)})
    session = over([rows.term(key) for key in (*keys, _SESSION)], [])
    first, last = (windowed(fill(f"{name}($0)", rows.term(_TIME)), session) for name in ("min", "max"))
    rows = translation.with_columns(rows, {_FIRST: Term(first, f.BIGINT), _LAST: Term(last, f.BIGINT)})
    return rows, rows.term(_FIRST).node, fill("$0 + $1", rows.term(_LAST), gap)
