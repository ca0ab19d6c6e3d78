"""Remembers the order that a feed gave its changes, which the table does not store.

Of two changes with one key and time, the one with the higher order counts, even if its batch came first.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlglot import exp

from millpond.actions.keyed.keys import only
from millpond.actions.keyed.memory import Memory
from millpond.actions.keyed.timeline import TIME
from millpond.engines import Engine, Frame, trees
from millpond.sql import types as t
from millpond.stores.rows.difference import unmatched

_KNOWN = t.Field("_mp_known_order", t.ArrayType(t.STRING))
_Part = tuple[trees.Node, t.DataType]


@dataclass(frozen=True)
class Orders(Memory):
    """The highest order of each of the newest keys and times. An order is a list of texts, one for each part."""

    columns: Sequence[str] = ()
    """Those of the events that give the order."""
    highest: Sequence[str | None] | None = None
    """Of all events so far. One that is not below it cannot be earlier than a stored one."""

    @classmethod
    def from_json(cls, notes: Mapping[str, Any], columns: Sequence[str]) -> Orders:
        """An order by other columns says nothing about these, and is dropped."""
        stored = cls(**notes.get("orders", {}))
        return stored if not columns or list(columns) == stored.columns else cls(columns=list(columns))

    def to_json(self) -> dict[str, Any]:
        return {} if self.is_blank else {"orders": vars(self)}

    def without_earlier(self, engine: Engine, events: Frame, key: Sequence[str]) -> Frame:
        """These materialized events, less those with a lower order than is remembered for their key and time."""
        if not self.entries or not self._is_in(events):
            return events
        remembered = trees.all_of([trees.not_(self.may_have_forgotten(TIME)), self._is_behind(events)])
        behind = only(engine, events, [*key, TIME, *self.columns], remembered)
        if not engine.count(behind):
            return events
        is_earlier = self._is_below(events, trees.column(_KNOWN.name))
        earlier = engine.materialize(
            only(engine, self._looked_up(engine, behind, key, _KNOWN), [*key, TIME], is_earlier)
        )
        return engine.materialize(unmatched(engine, events, earlier, [*key, TIME])) if engine.count(earlier) else events

    def cannot_tell(self, events: Frame) -> trees.Node | None:
        """The condition for events that may be earlier than a forgotten one. None if there can be no such event."""
        if self.horizon is None or not self._is_in(events):
            return None
        return trees.all_of([self.may_have_forgotten(TIME), self._is_behind(events)])

    def adding(self, engine: Engine, events: Frame, key: Sequence[str]) -> Orders:
        """With these events too, as far as there is room. None is earlier than a remembered one."""
        if not self._is_in(events):
            return self
        rows = only(engine, events, [*key, TIME, *self.columns])
        texts = trees.call("array", *(_as_text(*part) for part in self._parts(rows)))
        ahead = trees.select(rows, where=trees.not_(self._is_behind(rows)))
        highest_first = (exp.Ordered(this=value, desc=True, nulls_first=False) for value, _ in self._parts(rows))
        top = engine.derive(ahead.order_by(*highest_first, copy=False).limit(1, copy=False), rows)
        found = engine.rows(engine.select(top, texts.copy()))
        raised = replace(self, highest=found[0][0]) if found else self
        recent = engine.select(rows, where=trees.not_(self.may_have_forgotten(TIME)))
        return raised._with(engine, recent, key, TIME, texts, by=TIME)

    def _is_in(self, events: Frame) -> bool:
        return bool(self.columns) and all(map(events.schema.find, self.columns))

    def _parts(self, events: Frame) -> list[_Part]:
        fields = filter(None, map(events.schema.find, self.columns))
        return [part for name, type_ in fields for part in _parts(trees.column(name), type_)]

    def _is_behind(self, events: Frame) -> trees.Node:
        if self.highest is None:
            return exp.false()
        texts = (trees.cast(trees.literal(text), t.STRING) for text in self.highest)
        return self._is_below(events, trees.call("array", *texts))

    def _is_below(self, events: Frame, texts: trees.Node) -> trees.Node:
        """Whether an event's order is lower than this one. Null comes first, as it does within one load."""
        is_below: trees.Node = exp.false()
        for index, (value, type_) in reversed(list(enumerate(self._parts(events)))):
            other = _from_text(trees.call("get", texts.copy(), trees.literal(index)), type_)
            is_less = trees.call("coalesce", value.copy() < other.copy(), trees.not_(trees.is_null(other.copy())))
            is_below = trees.when(trees.same(value, other), is_below, is_less)
        return is_below


def _parts(value: trees.Node, type_: t.DataType) -> Iterator[_Part]:
    """Values that sort as this one does, and that can be written as text without loss."""
    if isinstance(type_, t.StructType):
        for name, inner in type_.fields:
            yield from _parts(trees.member(value.copy(), name), inner)
    elif type_ == t.BINARY:
        yield trees.call("hex", value), t.STRING
    elif type_ == t.TIMESTAMP:
        yield trees.call("unix_micros", value), t.BIGINT
    elif type_ in (*t.INTEGERS, t.VOID):  # Another batch may have a wider type.
        yield trees.cast(value, t.BIGINT), t.BIGINT
    else:
        yield value, type_


def _as_text(value: trees.Node, type_: t.DataType) -> trees.Node:
    return trees.call("to_json", value) if isinstance(type_, t.ArrayType) else trees.cast(value, t.STRING)


def _from_text(text: trees.Node, type_: t.DataType) -> trees.Node:
    if isinstance(type_, t.ArrayType):
        return trees.call("from_json", text, trees.literal(t.spark_ddl(type_)))
    return trees.try_cast(text, type_)
