"""Keyed tables: the row that counts for each key, and the history that a temporal join looks into."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from millpond.sql.flink import types as f
from millpond.sql.flink.casts import coerce
from millpond.sql.flink.catalog import ARRIVAL, MADE, RETRACTED, SortKey, Stored, Stream, VersionedSource, WindowClosing
from millpond.sql.flink.expressions import over, rows_so_far
from millpond.sql.flink.intervals import waiting_for
from millpond.sql.flink.rules.times import local_time
from millpond.sql.flink.scope import VALID_FROM, VALID_TO, FlinkRelation, Result, Translation
from millpond.sql.flink.streams import END_OF_TIME, SETTLED, after_earlier_watermark, least, milliseconds, newly_arrived
from millpond.sql.flink.terms import Term, fill
from millpond.sql.flink.timelines import made_at, retracted_at, untimed
from millpond.sql.flink.watermarks import watermark_at, watermark_of
from millpond.sql.trees import Node, connected, own

_HELPER = "_mp_step"


def windowed(call: Node, window: exp.Window) -> Node:
    window = window.copy()
    window.set("this", call)
    return window


def _tie_breakers(relation: FlinkRelation, *, descending: bool) -> list[Node]:
    """Arrival; failing that the values themselves, so that the result never depends on the order of rows."""
    arrival = relation.carried.get(ARRIVAL)
    values = [arrival] if arrival else [x.term for x in relation.fields if not x.term.type.holds("MAP", "MULTISET")]
    return [SortKey("", descending, not descending).node(own(value)) for value in values]


def _kept(translation: Translation, relation: FlinkRelation, test: Node) -> FlinkRelation:
    """The rows that pass a test which uses a window."""
    marked = translation.with_columns(relation, {_HELPER: Term(test, f.BOOLEAN)})
    passes = marked.fields.pop().term
    return translation.with_columns(marked, {}, own(passes))


def latest(translation: Translation, relation: FlinkRelation, key: Sequence[str], ranking: Sequence[Node]) -> Result:
    """The first row of each key. Of rows that rank alike, a descending order takes the later one."""
    translation.updates = True
    if retracted := relation.carried.pop(RETRACTED, None):  # The records of a changelog, which have no ranking.
        relation.carried.pop(MADE, None)
        relation = translation.with_columns(relation, {}, fill("$0 = $1", retracted, END_OF_TIME))
    window = _ranked(relation, key, ranking)
    kept = _kept(translation, relation, fill("$0 = 1", windowed(fill("row_number()"), window)))
    return Result(kept.select(kept.everything()), kept.shape(key))


def each_latest(
    translation: Translation, relation: FlinkRelation, key: Sequence[str], ranking: Sequence[Node]
) -> Result:
    """Each row that has been the first of its key, until the arrival of one that ranks before it."""
    made = made_at(relation)
    if not made or (ranking and RETRACTED in relation.carried):  # There, a row that was replaced could come back.
        relation.carried.pop(RETRACTED, None)
        return untimed(latest(translation, relation, key, ranking))
    translation.updates = True
    replaced = windowed(fill("min($0)", made), _ranked(relation, key, ranking, _rows_before()))
    relation.carried[RETRACTED] = Term(fill("least($0, $1)", retracted_at(relation), replaced), f.BIGINT)
    return Result(relation.select(relation.everything()), relation.shape(key))


def _ranked(
    relation: FlinkRelation, key: Sequence[str], ranking: Sequence[Node], frame: exp.WindowSpec | None = None
) -> exp.Window:
    descending = bool(ranking[0].args.get("desc")) if ranking else True
    order = [*ranking, *_tie_breakers(relation, descending=descending)]
    return over([relation.term(name) for name in key], order, frame)


def _rows_before() -> exp.WindowSpec:
    return exp.WindowSpec(kind="ROWS", start="UNBOUNDED", start_side="PRECEDING", end=own(1), end_side="PRECEDING")


def only_changes(translation: Translation, relation: FlinkRelation, key: Sequence[str], time: str) -> FlinkRelation:
    """Without rows that came after a newer one, and without those that repeat the one before in all but time."""

    def by_arrival(rows: FlinkRelation, frame: exp.WindowSpec | None = None) -> exp.Window:
        order = [] if ARRIVAL in rows.carried else [SortKey("").node(own(rows.term(time)))]
        return over([rows.term(name) for name in key], [*order, *_tie_breakers(rows, descending=False)], frame)

    highest = windowed(fill("max($0)", relation.term(time)), by_arrival(relation, rows_so_far()))
    rows = _kept(translation, relation, fill("$0 <=> $1", relation.term(time), highest))
    compared = [found.term for found in rows.fields if found.name != time and not found.term.time]
    values = [Term(fill("to_json($0)", x), f.STRING) if x.type.holds("MAP", "MULTISET") else x for x in compared]
    tests = [fill("NOT ($0 <=> $1)", value, windowed(fill("lag($0)", value), by_arrival(rows))) for value in values]
    is_first = fill("$0 = 1", windowed(fill("row_number()"), by_arrival(rows)))
    return _kept(translation, rows, connected(exp.Or, [is_first, *tests]))


def history(translation: Translation, versions: VersionedSource) -> FlinkRelation:
    """Every version of each key, which carries the span in which it was the latest."""
    rows = translation.scan(versions.source)
    if versions.only_changes:
        rows = only_changes(translation, rows, versions.key, versions.time)
    own_streams = rows.term(versions.time).streams
    streams = [stream for stream in waiting_for(translation.probing, own_streams) if stream.delay is not None]
    # Where every time is one of arrival, all versions for a row are there when it comes, and nothing need wait.
    waits = any(stream.watermark for stream in streams)
    translation.version_streams = tuple(streams) if waits else ()
    may_be_late = waits or (streams and not own_streams)
    if may_be_late and (made := made_at(rows)) and rows.term(versions.time).type.kind in f.TIMESTAMPS:
        return _history_of_stream(translation, *watermark_at(translation, rows, made, streams), versions, streams)
    if retracted := rows.carried.pop(RETRACTED, None):
        rows = translation.with_columns(rows, {}, fill("$0 = $1", retracted, END_OF_TIME))
    time = rows.term(versions.time)
    keys = [rows.term(name) for name in versions.key]
    end = windowed(fill("lead($0)", time), over(keys, _in_order(rows, versions)))
    rows = replace(rows, carried={**rows.carried, VALID_FROM: time, VALID_TO: Term(end, time.type.or_null())})
    return translation.with_columns(rows, {})


def waiting(
    translation: Translation, joined: FlinkRelation, time: Term, streams: Sequence[Stream], probe: Stored | None
) -> FlinkRelation:
    """The rows of a temporal join whose time the watermark has reached, so that their versions have come."""
    for index, found in enumerate(joined.fields):
        if found.term.streams and found.term.node == time.node:
            joined.fields[index] = found._replace(term=time._replace(streams=waiting_for(time.streams, streams)))
    reached = fill("$0 IS NULL OR $0 <= $1", milliseconds(time), watermark_of(streams, translation))
    closing = WindowClosing(tuple(streams), 1)
    arrival = joined.carried.get(ARRIVAL)
    if probe and arrival and arrival.streams and not (probe.mixes_streams or translation.updates):
        closing = closing._replace(is_final=True, probe=probe.data_object)
        reached = fill("($0) AND ($1 OR $2)", reached, after_earlier_watermark(time), newly_arrived(arrival))
    translation.closings.append(closing)
    rows, key = translation.extended(joined, joined.key, reached)
    assert rows.first
    rows.first.meta[SETTLED] = True
    return replace(rows, key=key, stored=joined.stored)


def _in_order(rows: FlinkRelation, versions: VersionedSource) -> list[Node]:
    ranking = (key.node(own(rows.term(key.column))) for key in (SortKey(versions.time), *versions.ties))
    return [*ranking, *_tie_breakers(rows, descending=False)]


def _history_of_stream(
    translation: Translation, rows: FlinkRelation, then: Term, versions: VersionedSource, streams: Sequence[Stream]
) -> FlinkRelation:
    """A late version, or a delete, holds only for the times that the join's watermark had not reached by `then`."""
    time = rows.term(versions.time)
    rows.carried[VALID_FROM] = _not_before(time, then)
    ends = []
    if RETRACTED in rows.carried:
        rows, then = watermark_at(translation, rows, rows.carried[RETRACTED], streams)
        time = rows.term(versions.time)
        ends.append(fill("if($0 = $1, NULL, $2)", rows.carried[RETRACTED], END_OF_TIME, _not_before(time, then)))
    # After a delete, a key starts anew.
    keys = [*(rows.term(name) for name in versions.key), *filter(None, [rows.carried.pop(RETRACTED, None)])]
    backwards = [_reversed(key) for key in _in_order(rows, versions)]
    ends.append(windowed(fill("min($0)", rows.carried[VALID_FROM]), over(keys, backwards, _rows_before())))
    rows.carried[VALID_TO] = Term(least(ends), time.type.or_null())
    return translation.with_columns(rows, {})


def _not_before(time: Term, watermark: Term) -> Term:
    """The time, or the first millisecond after the watermark if that has reached it."""
    after = fill("$0 + 1", watermark)
    moved = Term(fill("timestamp_millis($0)", after), time.type) if time.type.kind == "TIMESTAMP_LTZ" else None
    moved = moved or coerce(local_time(after), time.type)
    return Term(fill("if($0 >= $1, $2, $3)", watermark, milliseconds(time), moved, time), time.type)


def _reversed(key: Node) -> Node:
    return exp.Ordered(this=key.this.copy(), desc=not key.args["desc"], nulls_first=not key.args["nulls_first"])
