"""What an unbounded source changes in a query: windows wait for the watermark, and rows keep their ids and times."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from sqlglot import exp

from millpond.sql.flink import types as f
from millpond.sql.flink.catalog import ARRIVAL, WATERMARK, SortKey, Stream
from millpond.sql.flink.rules.times import local_milliseconds
from millpond.sql.flink.scope import FlinkRelation, FlinkScope
from millpond.sql.flink.terms import Term, fill, spark_cast
from millpond.sql.trees import Node, own

END_OF_TIME = 2**62
"""In milliseconds, later than any timestamp."""

# Keys in the `meta` of the nodes that a test or a server replaces.
_UNTIL = "millpond watermark"
_SINCE = "millpond earlier watermark"
_FLOOR = "millpond start of open sessions"
_FIRST_NEW = "millpond first new arrival"
_PAST = "millpond past watermark"
_ARRIVAL_TIME = "millpond arrival time"
SETTLED = "millpond settled rows"
"""A key in the `meta` of the subquery that gives the rows of closed windows, or those of a temporal join."""
_UUID = (
    "concat_ws('-', substr($0, 1, 8), substr($0, 9, 4), concat('4', substr($0, 14, 3)), "
    "concat('8', substr($0, 18, 3)), substr($0, 21, 12))"
)
_FRACTION = "CAST(conv(substr($0, 1, 13), 16, 10) AS double) / 4503599627370496d"


def milliseconds(time: Term) -> Node:
    """A timestamp as watermarks count it: since 1970, and on its own clock if it has no zone."""
    return fill("unix_millis($0)", time) if time.type.kind == "TIMESTAMP_LTZ" else local_milliseconds(time)


def with_all_closed(tree: exp.Query) -> exp.Query:
    """The query as a test has it, in which every stream has ended and all rows arrive at the same time."""

    def replaced(node: exp.Expr) -> exp.Expr:
        if _UNTIL in node.meta:
            return own(END_OF_TIME)
        if _PAST in node.meta:
            return own(-END_OF_TIME)
        return fill("current_timestamp()") if _ARRIVAL_TIME in node.meta else node

    closed = tree.transform(replaced)
    assert isinstance(closed, exp.Query)
    return closed


class Progress(NamedTuple):
    """A step of the watermark, in milliseconds."""

    since: int
    until: int
    open_since: int = -END_OF_TIME
    """No session that was open before this step has an earlier row."""
    first_new: int = END_OF_TIME
    """The first arrival of the rows that have come to a temporal join with this step."""


def closed_between(tree: exp.Query, progress: Progress, zone_shift: int) -> exp.Query:
    """The query for just the rows that appear with one step of the watermark.

    `zone_shift` is the most by which a change of the local clock makes a window longer.
    """
    values = {
        _UNTIL: progress.until,
        _SINCE: progress.since,
        _FLOOR: progress.open_since - zone_shift,
        _FIRST_NEW: progress.first_new,
    }

    def replaced(node: exp.Expr) -> exp.Expr:
        if length := node.meta.get(_SINCE):
            return own(progress.since - length - zone_shift)
        return next((own(value) for key, value in values.items() if key in node.meta), node)

    narrowed = tree.transform(replaced)
    assert isinstance(narrowed, exp.Query)
    return narrowed


def after_earlier_watermark(time: Term, length: int = 0) -> Node:
    """A condition that always holds. `closed_between` makes it ask for times after `since`, less this length."""
    return fill("$0 > $1", milliseconds(time), _lowest(_SINCE, length))


def in_open_session(time: Term) -> Node:
    """Likewise, for the times from the start of the oldest open session on."""
    return fill("$0 >= $1", milliseconds(time), _lowest(_FLOOR))


def newly_arrived(arrival: Term) -> Node:
    """Likewise, for the rows that have just come."""
    return fill("$0 >= $1", arrival, _lowest(_FIRST_NEW))


def _lowest(key: str, value: int = 0) -> Node:
    bound = exp.Paren(this=own(-END_OF_TIME))
    bound.meta[key] = value
    return bound


def present_watermark(value: Node) -> Node:
    """Marks the watermark as it is now, which a test or a server replaces."""
    mark = exp.Paren(this=value)
    mark.meta[_UNTIL] = True
    return mark


def least(marks: Sequence[Node]) -> Node:
    return marks[0] if len(marks) == 1 else fill("least($*)", *marks)


def past_watermark(value: Node) -> Node:
    """Marks the watermark of an earlier moment, which in a test has not moved at all."""
    mark = exp.Paren(this=value)
    mark.meta[_PAST] = True
    return mark


def in_time(rows: FlinkRelation, time: Node, streams: Sequence[Stream]) -> Node | None:
    """That the watermark had not reached this time when a row arrived. None where the rows do not tell."""
    then = rows.carried.get(WATERMARK)
    if not then or then.streams != tuple(streams):
        return None
    return fill("$0 IS NULL OR $0 < $1", then, time)


def as_of_arrival(value: Term, relation: FlinkRelation) -> Term:
    """In place of the clock, the time at which a row of a stream arrived."""
    arrival = relation.carried.get(ARRIVAL)
    if not (arrival and arrival.streams):
        return value
    time = exp.Paren(this=fill("timestamp_millis($0 div 1000)", arrival))
    time.meta[_ARRIVAL_TIME] = True
    return value._replace(node=time, streams=arrival.streams)


def repeatable(name: str, value: Term, scope: FlinkScope) -> Term:
    """UUID(), RAND() or RAND_INTEGER() as a digest of its row, so that a row of a stream keeps its value."""
    translation = scope.translation
    if translation.on_request or not any(table.is_unbounded for table in translation.reads.values()):
        return value
    parts = [own(f"{translation.name} {next(translation.draws)}"), *_identity(scope)]
    fields = (node for index, part in enumerate(parts) for node in (own(f"f{index}"), own(part)))
    digest = fill("md5(encode(to_json(named_struct($*)), 'UTF-8'))", *fields)
    if name == "uuid":
        return value._replace(node=spark_cast(fill(_UUID, digest), f.STRING))
    holder = exp.Paren(this=own(value))
    for node in list(holder.find_all(exp.Anonymous)):
        if node.name == "rand":
            node.replace(exp.Paren(this=fill(_FRACTION, digest.copy())))
    return value._replace(node=holder.this.pop())


def _identity(scope: FlinkScope) -> list[Node]:
    """What tells the row at hand from all others, and stays the same as more rows arrive."""
    relation = scope.relation
    if scope.group is not None and scope.clause != "an aggregate":
        return [key.copy() for key in scope.group if not isinstance(key, exp.Rollup | exp.Cube | exp.GroupingSets)]
    if scope.has_aggregate:
        return []
    if relation.key:
        return [key.node.copy() for key in relation.key]
    arrival = relation.carried.get(ARRIVAL)
    if arrival and not scope.translation.repeats_rows:
        return [arrival.node.copy()]
    steady = [found.term for found in relation.fields if found.term.time != "clock"]
    if arrival:
        steady.append(arrival)
    if not steady:
        return []
    fields = (node for index, value in enumerate(steady) for node in (own(f"f{index}"), value.node.copy()))
    row = fill("to_json(named_struct($*))", *fields)
    if scope.clause != "SELECT":
        return [row]
    order = exp.Order(expressions=[SortKey("").node(row.copy())])
    copy = exp.Window(this=fill("row_number()"), partition_by=[row.copy()], order=order, over="OVER")
    return [row, copy]
