"""The rows under a window as a stream has them: each with the arrival that made it, and the one that took it back.

A window counts the rows that were there when it closed, so no later row can change it. The mode `timeline` of a scope
asks for such rows. Where a query cannot tell them, its times stop being event times, as they do in Flink.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlglot import exp

from millpond.sql.flink import types as f
from millpond.sql.flink.catalog import ARRIVAL, MADE, RETRACTED, SortKey, Stream
from millpond.sql.flink.expressions import over, term
from millpond.sql.flink.scope import FlinkRelation, FlinkScope, Result, Translation
from millpond.sql.flink.streams import END_OF_TIME, in_time, milliseconds
from millpond.sql.flink.syntax import nodes as n
from millpond.sql.flink.terms import Term, fill, spark_cast
from millpond.sql.flink.watermarks import watermark_at
from millpond.sql.trees import Node, own

_MATCH, _GAP_BEFORE, _GAP_AFTER = range(3)


def made_at(rows: FlinkRelation) -> Term | None:
    """The arrival that made each row. None if the rows are bounded, or do not tell."""
    found = rows.carried.get(MADE) or rows.carried.get(ARRIVAL)
    return found if found and found.streams else None


def retracted_at(rows: FlinkRelation) -> Term:
    """The arrival that took each row back, or `END_OF_TIME`."""
    return rows.carried.get(RETRACTED) or Term(spark_cast(END_OF_TIME, f.BIGINT), f.BIGINT)


def is_punctual(rows: FlinkRelation) -> bool:
    """Whether the rows have event times, and only such as are never behind the watermark."""
    streams = [stream for found in rows.fields for stream in found.term.streams]
    return bool(streams) and all(stream.is_punctual for stream in streams)


def untimed(result: Result) -> Result:
    """The same rows, with no event time and no arrival that a window could go by."""
    return result._replace(shape=replace(result.shape, streams={}))


def there_until(
    translation: Translation, rows: FlinkRelation, time: Term, streams: Sequence[Stream], *, of_windows: bool = False
) -> tuple[FlinkRelation, Node | None]:
    """The same rows, and the condition that a row was there when the watermark reached this millisecond."""
    if not (made := made_at(rows)):
        return rows, None
    if MADE not in rows.carried and RETRACTED not in rows.carried:
        if all(stream.watermark is None for stream in streams):
            return rows, None
        if (test := in_time(rows, time.node, streams)) is not None:
            return rows, test
    rows, then = watermark_at(translation, rows.beside([time]), made, streams, of_windows=of_windows)
    if RETRACTED not in rows.carried:
        return rows.less(1), fill("$0 < $1", then, rows.fields[-1].term)
    rows = rows.beside([then])
    rows, gone = watermark_at(translation, rows, rows.carried[RETRACTED], streams, of_windows=of_windows)
    time, then = (found.term for found in rows.fields[-2:])
    retracted = rows.carried.pop(RETRACTED)
    template = "$0 < $1 AND $2 < $3 AND ($3 = $4 OR $5 >= $1)"
    return rows.less(2), fill(template, then, time, made_at(rows) or made, retracted, END_OF_TIME, gone)


def of_union(branches: Sequence[FlinkRelation]) -> list[dict[str, Term]]:
    """For each branch of a union, the columns that tell when its rows were there."""
    arrivals = [made_at(rows) for rows in branches]
    if not (given := next(filter(None, arrivals), None)):
        return [{} for _ in branches]
    always = given._replace(node=spark_cast(0, f.BIGINT))
    columns = [{MADE: made or always} for made in arrivals]
    if any(RETRACTED in rows.carried for rows in branches):
        for rows, own_columns in zip(branches, columns, strict=True):
            own_columns[RETRACTED] = retracted_at(rows)
    return columns


def _of_join(left: FlinkRelation, right: FlinkRelation) -> dict[str, Term]:
    """A joined row is there for as long as both of its rows are."""
    columns = {}
    if arrivals := [made for rows in (left, right) if (made := made_at(rows))]:
        columns[MADE] = arrivals[0]._replace(node=fill("greatest($0, $1)", arrivals[0], arrivals[-1]))
    if RETRACTED in left.carried or RETRACTED in right.carried:
        columns[RETRACTED] = Term(fill("least($0, $1)", retracted_at(left), retracted_at(right)), f.BIGINT)
    return columns


def dated_join(
    translation: Translation,
    side: str | None,
    joined: FlinkRelation,
    sides: tuple[FlinkRelation, FlinkRelation],
    left_id: Term | None,
) -> FlinkRelation:
    """The rows of a regular join, which tell when they were there."""
    left, right = sides
    joined.undated += right.undated
    if left_id and made_at(right):
        return _with_padded_rows(translation, joined, left, right, left_id)
    optional = (left,) * (side in ("RIGHT", "FULL")) + (right,) * (side in ("LEFT", "FULL"))
    if any(made_at(rows) and not is_punctual(rows) for rows in optional):
        joined.undated.append("the rows that are padded with nulls")
    elif made_at(right) or not joined.carried:
        joined.carried = {**joined.carried, **_of_join(left, right)}
    return joined


def with_row_ids(translation: Translation, rows: FlinkRelation) -> tuple[FlinkRelation, Term]:
    order = [SortKey("").node(own(made_at(rows) or 0))]
    number = _over(fill("row_number()"), [], order)
    rows, [id_] = translation.extended(rows, [Term(number, f.BIGINT)])
    return rows, id_


def _with_padded_rows(
    translation: Translation, joined: FlinkRelation, left: FlinkRelation, right: FlinkRelation, left_id: Term
) -> FlinkRelation:
    """The rows of a left join, and a row with nulls for each span in which a left row had no match."""
    match_made = made_at(right)
    assert match_made
    left_made = made_at(left) or match_made._replace(node=spark_cast(0, f.BIGINT))
    match_gone = Term(fill("if($0 IS NULL, NULL, $1)", match_made, retracted_at(right)), f.BIGINT)
    order = [SortKey("").node(own(match_made)), SortKey("").node(own(match_gone))]
    earlier = exp.WindowSpec(kind="ROWS", start="UNBOUNDED", start_side="PRECEDING", end=own(1), end_side="PRECEDING")
    windows = [
        _over(fill("max($0)", match_gone), [left_id], order, earlier),
        _over(fill("max($0)", match_gone), [left_id], []),
        _over(fill("row_number()"), [left_id], order),
    ]
    values = [left_made, retracted_at(left), match_made, match_gone, *(Term(one, f.BIGINT) for one in windows)]
    right_nodes = [found.term.node for found in right.fields]
    is_right = [found.term.node in right_nodes for found in joined.fields]
    rows, values = translation.extended(replace(joined, carried={}), values)
    kinds = Term(fill("explode(array($*))", _MATCH, _GAP_BEFORE, _GAP_AFTER), f.INT)
    rows, [*values, kind] = translation.extended(rows, [*values, kinds])
    left_made, left_gone, match_made, match_gone, gone_before, gone_last, number = values
    by_kind = f"CASE $0 WHEN {_MATCH} THEN $1 WHEN {_GAP_BEFORE} THEN $2 ELSE $3 END"
    start = fill("greatest($0, $1)", left_made, fill(by_kind, kind, match_made, gone_before, gone_last))
    end = fill("least($0, $1)", left_gone, fill(by_kind, kind, match_gone, match_made, exp.Null()))
    rows.carried = {MADE: left_made._replace(node=start), RETRACTED: Term(end, f.BIGINT)}
    for index, found in enumerate(rows.fields):
        if is_right[index]:
            value = fill("if($0 = $1, $2, NULL)", kind, _MATCH, found.term)
            rows.fields[index] = found._replace(term=found.term._replace(node=value))
    exists = fill("if($0 = $1, $2 = 1, $3 IS NOT NULL)", kind, _GAP_AFTER, number, match_made)
    return translation.extended(rows, [], exists)[0]


def before_over(node: n.Select, rows: FlinkRelation, scope: FlinkScope) -> FlinkRelation | None:
    """The rows for a query's OVER clauses. None if a later row may change the value of an earlier one."""
    for call in _calls_with_over([node.items, node.qualify]):
        window = dict(node.windows).get(call.over) if isinstance(call.over, str) else call.over
        if window is None or RETRACTED in rows.carried:
            return None
        inner = scope.over(rows, "SELECT")
        names = [key for key in window.partition if isinstance(key, n.Name)]
        if is_punctual(rows) and any(key.parts[-1] in ("window_end", "window_time") for key in names):
            continue
        first = window.order[0] if window.order else None
        looks_ahead = call.name in ("lead", "percent_rank", "cume_dist", "ntile")
        looks_ahead |= any(side == "FOLLOWING" for _, side in window.bounds)
        if not first or first.descending or looks_ahead or not isinstance(first.value, n.Name):
            return None
        if not (time := term(first.value, inner)).streams:
            return None
        if time.time != "clock":  # As in Flink, a row that is behind the watermark is left out.
            moment = Term(milliseconds(time), f.BIGINT)
            rows, on_time = there_until(scope.translation, rows, moment, time.streams)
            rows, _ = scope.translation.extended(rows, [], on_time)
    return rows


def _calls_with_over(value: object) -> Iterator[n.FunctionCall]:
    if isinstance(value, n.FunctionCall) and value.over is not None:
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _calls_with_over(item)
    elif isinstance(value, n.Expression):
        yield from _calls_with_over([part for name, part in vars(value).items() if name != "at"])


def _over(
    call: Node, partition: Sequence[Term], order: Sequence[Node], frame: exp.WindowSpec | None = None
) -> exp.Window:
    window = over(partition, order, frame)
    window.set("this", call)
    return window
