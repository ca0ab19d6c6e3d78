"""Relations, and the names that an expression can see. Every relation has an alias that is unique in its query."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

from sqlglot import exp

from millpond.diagnostics import Diagnostic, suggest
from millpond.sql.flink import types as f
from millpond.sql.flink.catalog import (
    ARRIVAL,
    MADE,
    RETRACTED,
    WATERMARK,
    FlinkCatalog,
    SortKey,
    Stored,
    Stream,
    TableShape,
    WindowClosing,
)
from millpond.sql.flink.syntax import nodes as n
from millpond.sql.flink.terms import Refusal, Term
from millpond.sql.trees import Node, column, identifier, named

VALID_FROM = "_valid_from"
VALID_TO = "_valid_to"
CARRIED = (ARRIVAL, WATERMARK, MADE, RETRACTED, VALID_FROM, VALID_TO)
"""Columns that pass through every projection and filter."""


class RelationField(NamedTuple):
    """A column that a Flink expression can name."""

    name: str
    term: Term
    qualifier: tuple[str, ...] = ()
    hidden: bool = False
    """The key of a USING join, which only its qualified name reaches."""


class Result(NamedTuple):
    """A translated query or subquery, with its columns."""

    tree: exp.Query
    shape: TableShape
    like: Stored | None = None


@dataclass
class FlinkRelation:
    """A translated FROM clause, with the columns that it offers."""

    first: Node | None = None
    joins: list[exp.Join] = field(default_factory=list)
    fields: list[RelationField] = field(default_factory=list)
    carried: dict[str, Term] = field(default_factory=dict)
    order: list[tuple[Term, SortKey]] = field(default_factory=list)
    key: list[Term] = field(default_factory=list)
    stored: list[Stored] = field(default_factory=list)
    group_window: dict[str, Term] = field(default_factory=dict)
    """After GROUP BY with TUMBLE, HOP or SESSION: the values of functions such as `hop_end`."""
    undated: list[str] = field(default_factory=list)
    """Under a window: the aliases of its joined tables that are unbounded, and do not tell when their rows came."""

    def select(self, items: Iterable[Node], where: Node | None = None) -> exp.Select:
        return exp.Select(
            expressions=list(items),
            from_=exp.From(this=self.first) if self.first else None,
            joins=self.joins or None,
            where=exp.Where(this=where) if where is not None else None,
        )

    def term(self, name: str) -> Term:
        return next(found.term for found in self.fields if found.name == name)

    def everything(self) -> list[Node]:
        """A select list of its fields, and of what it carries."""
        pairs = [*((found.name, found.term) for found in self.fields), *self.carried.items()]
        return [named(term, name) for name, term in pairs]

    def numbered(self) -> FlinkRelation:
        """With names for its fields that cannot collide, as those of a join can."""
        fields = [RelationField(f"_mp_field{index}", found.term) for index, found in enumerate(self.fields)]
        return replace(self, fields=fields)

    def over_layer(self, layer: FlinkRelation) -> FlinkRelation:
        """The first fields of a layer over `numbered`, under the names that they have here."""
        fields = [old._replace(term=new.term) for old, new in zip(self.fields, layer.fields, strict=False)]
        return replace(layer, fields=fields, undated=self.undated)

    def beside(self, values: Iterable[Term]) -> FlinkRelation:
        """With these values as its last fields, so that they pass through the next layer."""
        return replace(self, fields=[*self.fields, *(RelationField("", value) for value in values)])

    def less(self, last: int) -> FlinkRelation:
        """Without so many of its last fields."""
        return replace(self, fields=self.fields[: len(self.fields) - last])

    def shape(self, key: Sequence[str] = ()) -> TableShape:
        """That of `everything`."""
        return shape_of([(found.name, found.term) for found in self.fields], self.carried, tuple(key))


def shape_of(
    outputs: Sequence[tuple[str, Term]],
    extra: Mapping[str, Term],
    key: tuple[str, ...] = (),
    order: tuple[SortKey, ...] = (),
) -> TableShape:
    return TableShape(
        tuple(f.FlinkColumn(name, term.type, term.doc) for name, term in outputs),
        tuple(f.FlinkColumn(name, term.type) for name, term in extra.items()),
        key,
        order,
        next((name for name, term in outputs if term.time == "event"), None),
        frozenset(name for name, term in outputs if term.time == "clock"),
        {name: term.streams for name, term in (*outputs, *extra.items()) if term.streams},
    )


class Translation:
    """What all parts of one statement share."""

    def __init__(self, query: Callable[[n.QueryNode, FlinkScope], Result], name: str, *, on_request: bool) -> None:
        self.query = query
        self.name = name
        self.on_request = on_request
        self.reads: dict[str, Stored] = {}
        self.lacking: list[Diagnostic] = []
        self.closings: list[WindowClosing] = []
        self.updates = False
        """Whether, so far, more input may change or remove a row of the result."""
        self.repeats_rows = False
        """Whether, so far, several rows may have the same arrival."""
        self.stream_scans = 0
        """In how many places, so far, it reads unbounded rows."""
        self.probing: tuple[Stream, ...] = ()
        """While the right side of a temporal join is translated, the streams of the left side's time."""
        self.version_streams: tuple[Stream, ...] = ()
        """After that, the streams for which the join waits."""
        self.draws = count(1)
        """Numbers the calls of random functions."""
        self._numbers = count(1)

    def alias(self) -> str:
        return f"_t{next(self._numbers)}"

    def relation(self, source: Node, shape: TableShape, stored: Stored | None = None) -> FlinkRelation:
        """A table or a subquery, under a new alias."""
        alias = self.alias()
        source.set("alias", exp.TableAlias(this=identifier(alias)))
        times = {shape.event_time or "": "event", **dict.fromkeys(shape.clock_columns, "clock")}
        terms = {
            name: Term(column(name, alias), type_, time=times.get(name), doc=doc, streams=shape.streams.get(name, ()))
            for name, type_, doc in (*shape.columns, *shape.extra)
        }
        return FlinkRelation(
            source,
            fields=[RelationField(name, terms[name]) for name, *_ in shape.columns],
            carried={name: terms[name] for name, *_ in shape.extra if name in CARRIED},
            order=[(terms[key.column], key) for key in shape.order],
            key=[terms[name] for name in shape.key],
            stored=[stored] if stored else [],
        )

    def nested(self, result: Result) -> FlinkRelation:
        return self.relation(exp.Subquery(this=result.tree), result.shape, result.like)

    def scan(self, stored: Stored) -> FlinkRelation:
        self.reads[stored.data_object] = stored
        self.updates |= stored.updates
        self.repeats_rows |= stored.repeats_rows
        self.stream_scans += stored.is_unbounded + stored.mixes_streams
        return self.relation(exp.Table(this=identifier(stored.data_object.lower())), stored.shape, stored)

    def with_columns(
        self, relation: FlinkRelation, added: Mapping[str, Term], where: Node | None = None
    ) -> FlinkRelation:
        """One more layer, which has these fields besides."""
        shape = relation.shape()
        more = shape_of([*added.items()], {})
        shape = replace(shape, columns=shape.columns + more.columns, event_time=more.event_time or shape.event_time)
        shape = replace(shape, streams={**shape.streams, **more.streams})
        items = [*relation.everything(), *(named(term, name) for name, term in added.items())]
        return self.nested(Result(relation.select(items, where), shape))

    def extended(
        self, relation: FlinkRelation, values: Sequence[Term], where: Node | None = None
    ) -> tuple[FlinkRelation, list[Term]]:
        """One more layer, whose fields keep their names and qualifiers, and its columns for these values."""
        layer = self.with_columns(relation.beside(values).numbered(), {}, where)
        return relation.over_layer(layer), [found.term for found in layer.fields[len(relation.fields) :]]


class CommonTable(NamedTuple):
    """A table of WITH."""

    alias: str
    shape: TableShape
    timeline: Callable[[], Result] | None = None
    """For one that has unbounded rows, translates it again in the mode `timeline`."""


@dataclass
class FlinkScope:
    """Resolves the names in a Flink expression."""

    translation: Translation
    catalog: FlinkCatalog
    parameters: Mapping[str, Term] = field(default_factory=dict)
    """By name in lower case."""
    parent: Callable[[str], Term] | None = None
    """Gives a column of `this`, in a relationship."""
    ctes: Mapping[str, CommonTable] = field(default_factory=dict)
    postgres: bool = False
    mode: str | None = None
    """`history` asks for every version of each row, `running` for every state of each group, and `timeline` for
    every row that a stream has had."""
    relation: FlinkRelation = field(default_factory=FlinkRelation)
    outer: FlinkScope | None = None
    clause: str = "FROM"
    aliases: Mapping[str, Term] = field(default_factory=dict)
    windows: Mapping[str, n.WindowSpec] = field(default_factory=dict)
    group: list[Node] | None = None
    has_aggregate: bool = False
    has_window: bool = False

    def over(self, relation: FlinkRelation | None = None, clause: str = "FROM") -> FlinkScope:
        shared = self.translation, self.catalog, self.parameters, self.parent, self.ctes, self.postgres
        return FlinkScope(*shared, None, relation or FlinkRelation(), self, clause)

    def query(self, query: n.QueryNode) -> Result:
        return self.translation.query(query, self)

    def same(self, one: str, other: str) -> bool:
        return one == other or (self.postgres and one.lower() == other.lower())

    def qualifies(self, qualifier: Sequence[str], found: RelationField) -> bool:
        own = found.qualifier[-len(qualifier) :]
        return len(own) == len(qualifier) and all(map(self.same, qualifier, own)) if qualifier else not found.hidden

    def resolve(self, parts: Sequence[str]) -> tuple[Term, int]:
        """The value that a dotted name starts with, and how many of the parts name it."""
        if len(parts) == 1 and parts[0] in self.aliases:
            return self.aliases[parts[0]], 1
        scope: FlinkScope | None = self
        while scope:
            for length in reversed(range(len(parts))):
                fields = (x for x in scope.relation.fields if self.same(x.name, parts[length]))
                matches = [found for found in fields if self.qualifies(parts[:length], found)]
                if len(matches) > 1:
                    names = [".".join((*found.qualifier[-1:], found.name)) for found in matches]
                    raise Refusal(f"the column '{parts[length]}' is ambiguous", f"write {' or '.join(names)}")
                if matches:
                    return matches[0].term, length + 1
            scope = scope.outer
        if parts[0].lower() == "this" and len(parts) > 1:
            if not self.parent:
                raise Refusal("'this' can be used only in a relationship", "name it Table.field")
            return self.parent(parts[1]), 2
        raise self._unknown(parts)

    def _visible(self) -> list[RelationField]:
        return [*self.relation.fields, *(self.outer._visible() if self.outer else ())]

    def _unknown(self, parts: Sequence[str]) -> Refusal:
        fields = self._visible()
        if len(parts) == 1:
            hint = suggest(parts[0], (found.name for found in fields), listing="the columns are")
            if parts[0].lower() in self.parameters:
                hint = f"for the argument, write :{parts[0]}"
            return Refusal(f"unknown column '{parts[0]}'", hint)
        if own := [found.name for found in fields if self.qualifies(parts[:-1], found)]:
            hint = suggest(parts[-1], own, listing="its columns are")
            return Refusal(f"unknown column '{parts[-1]}' in '{parts[-2]}'", hint)
        tables = [found.qualifier[-1] for found in fields if found.qualifier]
        return Refusal(f"unknown table '{parts[0]}'", suggest(parts[0], tables, listing="the tables here are"))
