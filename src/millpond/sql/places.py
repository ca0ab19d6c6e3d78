"""Finds where a node of a tree was written."""

from __future__ import annotations

from typing import Any

from sqlglot import exp

from millpond.diagnostics import Origin, Text

_KEY = "millpond.text"


class _Written:
    """Keeps sqlglot from copying a whole file with each copy of a node."""

    def __init__(self, text: Text) -> None:
        self.text = text

    def __deepcopy__(self, memo: Any) -> _Written:
        return self


def attach_text(node: exp.Expr, text: Text) -> None:
    """Says that the `start` offsets in the `meta` of this node, and of those below it, count in `text`."""
    node.meta[_KEY] = _Written(text)


def origin_of(node: exp.Expr) -> Origin | None:
    """The first character of a node. sqlglot keeps the offsets of names, literals and calls only."""
    owner: exp.Expr | None = node
    while owner and _KEY not in owner.meta:
        owner = owner.parent
    if owner is None:
        inner = next((part for part in node.walk() if _KEY in part.meta), None)
        return origin_of(inner) if inner else None
    while True:
        starts = [part.meta["start"] for part in node.walk() if part.meta.get("start") is not None]
        if starts or node is owner or node.parent is None:
            text: Text = owner.meta[_KEY].text
            return text.locate(min(starts, default=0))
        node = node.parent
