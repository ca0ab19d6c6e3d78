"""Keyed tables: the row that counts for each key, and the history that a temporal join looks into."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from millpond.sql.flink import types as f
from millpond.sql.flink.catalog import ARRIVAL, SortKey, VersionedSource
from millpond.sql.flink.expressions import over, rows_so_far
from millpond.sql.flink.scope import VALID_FROM, VALID_TO, FlinkRelation, Result, Translation
from millpond.sql.flink.terms import Term, fill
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
    descending = bool(ranking[0].args.get("desc")) if ranking else True
    window = over([relation.term(name) for name in key], [*ranking, *_tie_breakers(relation, descending=descending)])
    kept = _kept(translation, relation, fill("$0 = 1", windowed(fill("row_number()"), window)))
    return Result(kept.select(kept.everything()), kept.shape(key))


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
    time = rows.term(versions.time)
    ranking = (key.node(own(rows.term(key.column))) for key in (SortKey(versions.time), *versions.ties))
    order = [*ranking, *_tie_breakers(rows, descending=False)]
    end = windowed(fill("lead($0)", time), over([rows.term(name) for name in versions.key], order))
    rows = replace(rows, carried={**rows.carried, VALID_FROM: time, VALID_TO: Term(end, time.type.or_null())})
    return translation.with_columns(rows, {})
