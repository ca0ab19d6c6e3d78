"""The watermark of several streams: now, and when a row arrived. The latter is worked out from the streams' rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce

from sqlglot import exp

from millpond.sql.flink import types as f
from millpond.sql.flink.catalog import ARRIVAL, MADE, WATERMARK, SortKey, Stream, idle_timeout_of
from millpond.sql.flink.expressions import over
from millpond.sql.flink.scope import FlinkRelation, Result, Translation, shape_of
from millpond.sql.flink.streams import (
    END_OF_TIME,
    after_earlier_watermark,
    least,
    milliseconds,
    past_watermark,
    present_watermark,
)
from millpond.sql.flink.terms import Refusal, Term, fill, spark_cast
from millpond.sql.trees import Node, named, own

_MOMENT = "_mp_moment"
_IS_ROW = "_mp_is_row"
_THEN = "_mp_then"
_MARK = "_mp_mark"
_ACTIVE_UNTIL = "_mp_active"


def watermark_of(streams: Sequence[Stream], translation: Translation) -> Node:
    """The least watermark of the streams. As in Flink, one that has no rows yet holds the others back."""
    if any(stream.delay is None for stream in streams):
        raise Refusal("this window needs a watermark with a fixed delay", "write WATERMARK FOR t AS t - INTERVAL ...")
    now = fill("unix_millis(current_timestamp())")
    if idle_timeout_of(streams):
        history = _history(translation, FlinkRelation(), Term(fill("$0 + 1", now), f.BIGINT), streams, False)
        return present_watermark(exp.Subquery(this=history.select([fill("max($0)", history.term(_THEN))])))
    marks: list[Node] = []
    for stream in streams:
        if stream.watermark:
            table = translation.scan(stream.watermark)
            highest = fill("coalesce(max($0), $1) - $2", table.fields[0].term, -END_OF_TIME, stream.lag)
            marks.append(exp.Subquery(this=table.select([highest])))
        else:
            marks.append(fill("$0 - $1", now.copy(), (stream.delay or 0) + stream.lag))
    return present_watermark(least(marks))


def watermark_at(
    translation: Translation, rows: FlinkRelation, arrival: Term, streams: Sequence[Stream], *, of_windows: bool = False
) -> tuple[FlinkRelation, Term]:
    """The same rows, and the watermark just before the millisecond of each row's arrival.

    `of_windows` says that it is only compared with the ends of closing windows, so that older marks can be left out.
    """
    moment = Term(fill("$0 div 1000", arrival), f.BIGINT)
    if not any(stream.watermark for stream in streams):
        return rows, Term(past_watermark(least([_by_clock(stream, moment) for stream in streams])), f.BIGINT)
    history = _history(translation, rows.numbered(), moment, streams, of_windows)
    history = translation.with_columns(history, {}, own(history.term(_IS_ROW)))
    return rows.over_layer(history), Term(past_watermark(own(history.term(_THEN))), f.BIGINT)


def _by_clock(stream: Stream, moment: Term) -> Node:
    return fill("$0 - $1", moment, 1 + (stream.delay or 0) + stream.lag)


def _history(
    translation: Translation, rows: FlinkRelation, moment: Term, streams: Sequence[Stream], of_windows: bool
) -> FlinkRelation:
    """The rows among the events that move the watermark, each with that watermark as of its moment."""
    marked = {stream.log: stream for stream in streams if stream.watermark}
    timeout = idle_timeout_of(streams)
    events = _events(translation, rows, moment, list(marked.values()), timeout, of_windows)
    marks = []
    holding = []
    for stream in streams:
        if not stream.watermark:
            marks.append(_by_clock(stream, events.term(_MOMENT)))
            holding.append(marks[-1].copy())
            continue
        number = list(marked).index(stream.log)
        marks.append(fill("coalesce($0, $1) - $2", _so_far(events, f"{_MARK}{number}"), -END_OF_TIME, stream.lag))
        if timeout:
            is_active = fill("$0 <= $1", events.term(_MOMENT), _so_far(events, f"{_ACTIVE_UNTIL}{number}"))
            holding.append(fill("if($0, $1, NULL)", is_active, marks[-1].copy()))
    if not timeout:
        return translation.with_columns(events, {_THEN: Term(least(marks), f.BIGINT)})
    # When all are idle, the furthest counts. One that wakes up again does not take the watermark back.
    reached = fill("coalesce($0, $1)", least(holding), fill("greatest($*)", *marks))
    events = translation.with_columns(events, {_MARK: Term(reached, f.BIGINT)})
    return translation.with_columns(events, {_THEN: Term(_so_far(events, _MARK), f.BIGINT)})


def _so_far(events: FlinkRelation, name: str) -> Node:
    highest = over([], [SortKey("").node(own(events.term(_MOMENT)))])
    highest.set("this", fill("max($0)", events.term(name)))
    return highest


def _events(
    translation: Translation,
    rows: FlinkRelation,
    moment: Term,
    marked: Sequence[Stream],
    timeout: int | None,
    of_windows: bool,
) -> FlinkRelation:
    """The rows, and more for each batch of a stream, which tell its watermark and until when it is not idle."""
    nothing = Term(spark_cast(exp.Null(), f.BIGINT), f.BIGINT)
    names = (f"{name}{number}" for name in (_MARK, _ACTIVE_UNTIL) for number in range(len(marked)))
    columns = {found.name: found.term for found in rows.fields} | dict.fromkeys(names, nothing)
    columns |= {_MOMENT: moment, _IS_ROW: Term(exp.true(), f.BOOLEAN)}
    everything = {**columns, **rows.carried}
    branches: list[exp.Query] = [rows.select(named(value, name) for name, value in everything.items())]
    for number, stream in enumerate(marked):
        branches.append(_marks(translation, stream, f"{_MARK}{number}", everything, of_windows))
        if timeout:
            branches += _activity(translation, stream, f"{_ACTIVE_UNTIL}{number}", everything, timeout)
    tree = reduce(lambda left, right: exp.Union(this=left, expression=right, distinct=False), branches)
    return translation.nested(Result(tree, shape_of([*columns.items()], rows.carried)))


def _marks(
    translation: Translation, stream: Stream, name: str, columns: Mapping[str, Term], of_windows: bool
) -> exp.Query:
    """The watermark that each batch has reached, from the millisecond after it."""
    assert stream.rows
    source = translation.scan(stream.rows)
    time = source.term(stream.rows.shape.event_time or "")
    # The rows that were taken in together share the watermark before them, or in a changelog the arrival.
    batch = source.carried.get(MADE) or source.carried[WATERMARK]
    end = fill("max($0) div 1000 + 1", source.carried.get(MADE) or source.carried[ARRIVAL])
    mark = fill("max($0) - $1", milliseconds(time), stream.delay or 0)
    marks = source.select(_padded(columns, {name: mark, _MOMENT: end}))
    marks.set("group", exp.Group(expressions=[own(batch)]))
    if of_windows:
        marks.set("having", exp.Having(this=after_earlier_watermark(time._replace(node=fill("max($0)", time)))))
    return marks


def _activity(
    translation: Translation, stream: Stream, name: str, columns: Mapping[str, Term], timeout: int
) -> list[exp.Query]:
    """For each millisecond with arrivals, one event just before it, and one that ends the stream's idleness."""
    assert stream.rows
    queries: list[exp.Query] = []
    for is_after in (False, True):
        source = translation.scan(stream.rows)
        moment = fill("$0 div 1000 + $1", source.carried.get(MADE) or source.carried[ARRIVAL], int(is_after))
        until = {name: fill("$0 + $1", moment.copy(), timeout)} if is_after else {}
        queries.append(query := source.select(_padded(columns, {_MOMENT: moment.copy(), **until})))
        query.set("group", exp.Group(expressions=[moment]))
    return queries


def _padded(columns: Mapping[str, Term], given: Mapping[str, Node]) -> list[Node]:
    given = {**given, _IS_ROW: exp.false()}
    return [named(given.get(name) or spark_cast(exp.Null(), value.type), name) for name, value in columns.items()]
