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
from millpond.sql.flink.catalog import MADE, RETRACTED, SortKey, WindowClosing
from millpond.sql.flink.expressions import over, term
from millpond.sql.flink.rules.times import local_milliseconds, local_time
from millpond.sql.flink.scope import FlinkRelation, FlinkScope, Translation
from millpond.sql.flink.streams import SETTLED, after_earlier_watermark, in_open_session, milliseconds
from millpond.sql.flink.syntax import nodes as n
from millpond.sql.flink.terms import Term, fill
from millpond.sql.flink.timelines import made_at, there_until
from millpond.sql.flink.versions import windowed
from millpond.sql.flink.watermarks import watermark_of
from millpond.sql.spark.analysis.calls import CLOCKS
from millpond.sql.trees import Node, connected, named, own

SIZES = {"tumble": ("size",), "hop": ("slide", "size"), "cumulate": ("step", "size"), "session": ("gap",)}
MOST_WINDOWS_OF_A_ROW = 100_000
_ADDED = ("window_start", "window_end", "window_time")
_TIME = "_mp_time"
_EDGE = "_mp_edge"
_SESSION = "_mp_session"
_FIRST = "_mp_first"
_LAST = "_mp_last"
_AFTER = "_mp_after"
_ACROSS_WINDOWS = (exp.Window, exp.Limit, exp.Offset, exp.Join, exp.Table, exp.Rollup, exp.Cube, exp.GroupingSets)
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


def with_windows(
    call: n.TableCall, table: n.TableArgument, rows: FlinkRelation, scope: FlinkScope, *, is_unbounded: bool
) -> FlinkRelation:
    kind = call.parts[0].lower()
    time, sizes, offset = _arguments(call, kind, scope.over(rows), is_unbounded)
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


def with_group_window(
    given: _GroupWindow, rows: FlinkRelation, where: Node | None, scope: FlinkScope, *, is_unbounded: bool
) -> FlinkRelation:
    """The rows that pass the condition, each in its windows, and under the names that they had."""
    call, other_keys = given
    kind = call.name
    if len(call.arguments) != 1 + len(SIZES[kind]):
        raise call.at.error(f"in GROUP BY, {kind.upper()} takes (time, {', '.join(SIZES[kind])})")
    arguments = [("data", call), ("timecol", n.FunctionCall(call.at, "descriptor", call.arguments[:1]))]
    spans = zip(SIZES[kind], call.arguments[1:], strict=True)
    as_table = n.TableCall([kind], [*arguments, *spans], at=call.at)
    time, sizes, _ = _arguments(as_table, kind, scope.over(rows), is_unbounded)
    keys = [term(key, scope.over(rows)) for key in other_keys] if kind == "session" else []
    result = _in_windows(scope.translation, rows.numbered(), _Window(kind, time, sizes, 0, keys), where)
    start, end, last = map(result.term, _ADDED)
    edges = {"": start, "_start": start, "_end": end, "_rowtime": last, "_proctime": last}
    result.group_window = {kind + suffix: value for suffix, value in edges.items()}
    return rows.over_layer(result)


def _in_windows(
    translation: Translation, rows: FlinkRelation, window: _Window, where: Node | None = None
) -> FlinkRelation:
    kind, time, sizes, offset, _ = window
    names = [found.name for found in rows.fields]
    keys = {f"_mp_key{index}": key for index, key in enumerate(window.keys)}
    tests = [where]
    if time.streams:
        tests.append(in_open_session(time) if kind == "session" else after_earlier_watermark(time, sizes[-1]))
    added = {_TIME: Term(local_milliseconds(time), f.BIGINT), **keys}
    if time.streams and kind == "session":
        added[_AFTER] = Term(fill("$0 + 1", milliseconds(time)), f.BIGINT)
    rows = translation.with_columns(rows, added, _all_of(tests))
    if _AFTER in added:  # A row behind the watermark could reopen a session.
        rows, on_time = there_until(translation, rows, rows.term(_AFTER), time.streams)
        rows = translation.with_columns(rows, {}, on_time)
    if kind == "session":
        rows, start, end = _sessions(translation, rows, list(keys), sizes[0])
    else:
        rows, start, end = _fixed(translation, rows, kind, sizes, offset)
    translation.repeats_rows |= kind in ("hop", "cumulate")
    edge = f.TIMESTAMP.or_null(time.type.nullable)
    # A row at the very end of a session still joins it, so the watermark has to be beyond that end.
    lag = 2 if kind == "session" else 0
    streams = tuple(replace(stream, lag=stream.lag + lag, is_punctual=True) for stream in time.streams)
    last = coerce(local_time(fill("$0 - 1", end)), time.type)
    last = last._replace(type=time.type, time="event", streams=streams)
    edges = local_time(start)._replace(type=edge), local_time(end)._replace(type=edge), last
    fields = (found for found in rows.fields if found.name in names and found.name not in _ADDED)
    rows.fields = [found._replace(term=found.term._replace(time=None, streams=())) for found in fields]
    rows = translation.with_columns(rows, dict(zip(_ADDED, edges, strict=True)))
    rows = _closed(translation, rows, window) if streams else rows
    translation.updates |= kind == "session" and not streams
    return rows


def _closed(translation: Translation, rows: FlinkRelation, window: _Window) -> FlinkRelation:
    """The rows whose window the watermark has passed, and that were there when it did."""
    last = rows.term("window_time")
    streams = last.streams
    is_session = window.kind == "session"
    passed = fill("$0 <= $1", milliseconds(last), watermark_of(streams, translation))
    oldest_open = _oldest_open(rows, passed) if is_session else None
    rows = translation.with_columns(rows, {}, _all_of([passed, after_earlier_watermark(last)]))
    if not is_session:
        end = Term(milliseconds(rows.term("window_time")), f.BIGINT)
        rows, on_time = there_until(translation, rows, end, window.time.streams, of_windows=True)
        rows.carried = {name: value for name, value in rows.carried.items() if name not in (MADE, RETRACTED)}
        rows = translation.with_columns(rows, {}, on_time)
    rows.carried.pop(MADE, None)
    assert rows.first
    rows.first.meta[SETTLED] = True
    step = 1 if is_session else gcd(window.sizes[0], window.offset)
    translation.closings.append(WindowClosing(streams, step, not translation.updates, oldest_open))
    return rows


def _oldest_open(sessions: FlinkRelation, passed: Node) -> exp.Query:
    start, end, last = map(sessions.term, _ADDED)
    first = fill("min($0 + 1 - $1 + $2)", milliseconds(last), local_milliseconds(end), local_milliseconds(start))
    return replace(sessions, first=sessions.first and sessions.first.copy()).select(
        [named(first, "start")], fill("NOT ($0)", passed.copy())
    )


def keeps_windows_apart(node: n.QueryNode, tree: exp.Query, translation: Translation) -> bool:
    """Whether a query computes each of its rows from one window, or one row of a temporal join, and nothing else."""
    while isinstance(node, n.Addition):
        node = node.query
    above = tree.walk(prune=lambda part: SETTLED in part.meta)
    if not isinstance(node, n.Select) or node.distinct or any(isinstance(part, _ACROSS_WINDOWS) for part in above):
        return False
    [closing] = translation.closings
    watermarks = [stream for stream in closing.streams if stream.watermark]
    clocks = [call for call in tree.find_all(exp.Anonymous) if call.name.lower() in CLOCKS]
    if len(clocks) != len(closing.streams) - len(watermarks):
        return False
    if closing.oldest_open and tree.find(exp.With):  # That query stands alone, and so cannot read such a table.
        return False
    if closing.probe:
        return not translation.updates
    if group_window(node):
        return True
    if not isinstance(node.source, n.TableCall) or node.source.parts[0].lower() not in SIZES:
        return False
    ends = [key for key in node.group or () if isinstance(key, n.Name) and key.parts[-1] in _ADDED[1:]]
    return bool(ends) or not translation.updates


def _all_of(tests: Sequence[Node | None]) -> Node | None:
    given: list[Node] = [exp.Paren(this=test) for test in tests if test is not None]
    return connected(exp.And, given) if given else None


def _arguments(call: n.TableCall, kind: str, scope: FlinkScope, is_unbounded: bool) -> tuple[Term, list[int], int]:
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
    is_dated = made_at(scope.relation) or all(stream.is_punctual for stream in time.streams)
    if is_unbounded and not (time.streams and is_dated):
        raise descriptor.arguments[0].at.error(
            "a window over a stream needs an event time, or it could never close",
            "use the column of WATERMARK FOR, or a window_time. It stops being one in an expression, a GROUP BY, "
            "a LIMIT, a right or full join, or an OVER that looks at later rows",
        )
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
