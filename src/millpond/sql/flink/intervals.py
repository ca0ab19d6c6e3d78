"""Interval joins and window joins. They hold a watermark back for as long as a row's partners may still come."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from sqlglot import exp

from millpond.sql.flink.catalog import Stream
from millpond.sql.flink.expressions import term
from millpond.sql.flink.scope import FlinkRelation, FlinkScope
from millpond.sql.flink.syntax import nodes as n
from millpond.sql.flink.terms import Term


class _Bound(NamedTuple):
    """A partner's time is at most so many milliseconds after a row's own."""

    own: Term
    partner: Term
    milliseconds: int


def waiting_for(own: Sequence[Stream], others: Sequence[Stream], lag: int = 0) -> tuple[Stream, ...]:
    """The streams of a time whose rows also wait for other streams, until those are `lag` milliseconds further."""
    is_punctual = bool(own) and all(stream.is_punctual for stream in own)
    awaited = {(stream.log, stream.lag) for stream in own}
    added = [stream for stream in others if (stream.log, stream.lag + lag) not in awaited]
    return (*own, *(replace(stream, lag=stream.lag + lag, is_punctual=is_punctual) for stream in added))


def held_back(node: n.Select, rows: FlinkRelation, scope: FlinkScope) -> FlinkRelation:
    """The rows of a join, whose event times also wait for the partners that its conditions bound in time."""
    bounds = [bound for test in _conditions(node) for bound in _bounds(test, scope.over(rows))]
    fields = []
    for found in rows.fields:
        time = found.term
        own = [bound for bound in bounds if bound.own.node == time.node]
        streams = time.streams
        for bound in own:
            streams = waiting_for(streams, bound.partner.streams, max(bound.milliseconds, 0))
        if not set(rows.undated) <= {_alias(time), *(_alias(bound.partner) for bound in own)}:
            streams = ()
        fields.append(found._replace(term=time._replace(streams=streams)))
    return replace(rows, fields=fields)


def _conditions(node: n.Select) -> Iterator[n.FunctionCall]:
    pending: list[object] = [node.where, node.source]
    while pending:
        item = pending.pop()
        if isinstance(item, n.Join):
            pending += [item.on, item.left, item.right]
            for name in item.using or ():
                names = [n.Name(item.at, [side.alias or "", name]) for side in (item.left, item.right)]
                if name == "window_end" and item.left.alias and item.right.alias:
                    yield n.FunctionCall(item.at, "=", names)
        elif isinstance(item, n.FunctionCall) and item.name == "and":
            pending += item.arguments
        elif isinstance(item, n.FunctionCall):
            yield item


def _bounds(test: n.FunctionCall, scope: FlinkScope) -> Iterator[_Bound]:
    values = test.arguments
    pairs = {
        **dict.fromkeys(("<", "<="), ((0, 1),)),
        **dict.fromkeys((">", ">="), ((1, 0),)),
        "=": ((0, 1), (1, 0)),
        "between": ((1, 0), (0, 2)),
    }
    for low, high in pairs.get(test.name, ()):
        partner = _shifted_time(values[low], scope)
        own = _shifted_time(values[high], scope)
        if partner and own and _alias(partner[0]) != _alias(own[0]):
            yield _Bound(own[0], partner[0], own[1] - partner[1])


def _shifted_time(node: n.Expression, scope: FlinkScope) -> tuple[Term, int] | None:
    """An event time, and the milliseconds that are added to it."""
    if isinstance(node, n.FunctionCall) and node.name in ("+", "-") and len(node.arguments) == 2:
        time, span = node.arguments
        if isinstance(time, n.Constant) and node.name == "+":
            time, span = span, time
        if isinstance(span, n.Constant) and span.kind == "INTERVAL" and (found := _shifted_time(time, scope)):
            return found[0], found[1] + int(node.name + "1") * int(span.text)
    if not isinstance(node, n.Name):
        return None
    value = term(node, scope)
    if node.parts[-1] == "window_end":
        times = (found.term for found in scope.relation.fields if _alias(found.term) == _alias(value))
        return next(((time, 1) for time in times if any(stream.is_punctual for stream in time.streams)), None)
    return (value, 0) if value.streams else None


def _alias(value: Term) -> str:
    column = value.node.find(exp.Column)
    return column.table if column else ""
