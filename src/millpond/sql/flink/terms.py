"""A translated expression, and the templates that make larger ones of it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

from sqlglot import exp

from millpond import sql
from millpond.sql.flink import types as f
from millpond.sql.flink.catalog import Stream
from millpond.sql.flink.syntax.tokens import Place
from millpond.sql.places import attach_text
from millpond.sql.trees import Node, cast, member, own, try_cast

_SLOT = re.compile(r"\$(\d+|\*)")
_MOST_REPEATED_NODES = 40
_AGGREGATE = "_aggregate_"


class Term(NamedTuple):
    """A Flink expression after translation: its Spark SQL tree and its Flink type."""

    node: Node
    """Spark SQL, of the type `type.spark`."""
    type: f.Type
    constant: Any = None
    """The value of a literal."""
    time: str | None = None
    """`event` for a table's event time, `clock` for processing time."""
    doc: str | None = None
    streams: tuple[Stream, ...] = ()
    """For an event time or an arrival, the unbounded sources that it comes from."""


class Refusal(Exception):
    """A mistake that whoever knows its place reports."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


def fill(template: str, *values: Term | Node | str | int, aggregate: Callable[[Node], Node] | None = None) -> Node:
    """Spark SQL with `$0`, `$1`, ... for the values and `$*` for all that follow the last of those.

    `@sum(...)` is an aggregate, which passes through `aggregate` to get its DISTINCT, FILTER and OVER.
    """
    if "@" not in template and any(_is_worth_binding(values[index]) for index in _parsed(template)[2]):
        return _bound(template, values)
    return _filled(template, values, aggregate)


def _filled(template: str, values: Sequence[Term | Node | str | int], aggregate: Callable[[Node], Node] | None) -> Node:
    parsed, rest, _ = _parsed(template)
    holder = exp.Paren(this=parsed.copy())
    nodes = list(holder.dfs())
    for node in nodes:
        if isinstance(node, exp.Column) and node.name == "_slot_rest":
            node.replace([own(value) for value in values[rest:]])
        elif isinstance(node, exp.Column) and node.name.startswith("_slot_"):
            node.replace(own(values[int(node.name.removeprefix("_slot_"))]))
    for node in nodes:
        if aggregate and isinstance(node, exp.Anonymous) and node.name.startswith(_AGGREGATE):
            place = node.replace(exp.Null())
            node.set("this", node.name.removeprefix(_AGGREGATE))
            place.replace(aggregate(node))
    filled: Node = holder.this.pop()
    return filled


def _is_worth_binding(value: Term | Node | str | int) -> bool:
    node = value.node if isinstance(value, Term) else value
    if isinstance(node, str | int):
        return False
    parts = list(islice(node.dfs(), _MOST_REPEATED_NODES))
    is_random = any(isinstance(part, exp.Anonymous) and part.name in ("rand", "uuid") for part in parts)
    return is_random or len(parts) == _MOST_REPEATED_NODES


def _bound(template: str, values: Sequence[Term | Node | str | int]) -> Node:
    """Computes each value once. Repeated, a random one would differ, and nested calls would double at each level."""
    nodes = [own(value) for value in values]
    fields = list[Node]()
    for index, node in enumerate(nodes):
        if node.find(exp.Column, exp.Anonymous, exp.Query):  # Patterns and their like have to stay literals.
            fields += [own(f"a{index}"), node]
            nodes[index] = member(exp.column("_bound"), f"a{index}")
    if not fields:
        return _filled(template, nodes, None)
    body = exp.Lambda(this=_filled(template, nodes, None), expressions=[exp.to_identifier("_bound")])
    return fill("get(transform(array(named_struct($*)), $0), 0)", body, *fields)


@cache
def _parsed(template: str) -> tuple[Node, int, list[int]]:
    """With the index at which `$*` starts, and those of the values that it uses more than once."""
    text = _SLOT.sub(lambda match: f"_slot_{match[1].replace('*', 'rest')}", template).replace("@", _AGGREGATE)
    tree = sql.parse_expression(text)
    for node in tree.walk():
        node.meta.clear()  # Mistakes are reported where the script has the call.
    slots = Counter(int(slot) for slot in _SLOT.findall(template) if slot != "*")
    return tree, max(slots, default=-1) + 1, [index for index, uses in slots.items() if uses > 1]


def spark_cast(value: Term | Node | str | int, type_: f.Type, *, trying: bool = False) -> Node:
    if type_.kind == "NULL":
        return own(value)
    build = try_cast if trying else cast
    return build(own(value), type_.spark)


def text_term(text: str) -> Term:
    return Term(own(text), f.STRING.or_null(False), text)


def placed(node: Node, at: Place) -> Node:
    node.meta["start"] = at.offset
    attach_text(node, at.text)
    return node
