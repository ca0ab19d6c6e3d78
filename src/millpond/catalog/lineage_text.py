"""Lineage as an indented tree, as Mermaid and as JSON."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence

from millpond.catalog.lineage import Direction, Edge, Lineage, far_end
from millpond.diagnostics.wording import printable

Walks = Mapping[Direction, Sequence[Edge]]

_MOST_INDENTS = 30
_NOTES = {"rows": "decides its rows", "named": "fails without it", "unknown": "columns not traced"}


def as_tree(lineage: Lineage, node: str, walks: Walks) -> str:
    lines = [_with_roles(lineage, node)]
    for direction, edges in walks.items():
        feeds = "a change to it would touch" if "." in node else "feeds"
        heading = "comes from" if direction == "upstream" else feeds
        nothing = "no input column" if "." in node and direction == "upstream" else "nothing"
        lines += (
            [f"{heading}:", *_branches(lineage, node, direction, set(edges))] if edges else [f"{heading} {nothing}"]
        )
    return "\n".join(map(printable, lines))


def as_list(edges: Sequence[Edge]) -> str:
    return "\n".join(f"{edge.source} -> {edge.target}  ({edge.action})" for edge in edges)


def _branches(lineage: Lineage, root: str, direction: Direction, edges: set[Edge]) -> Iterator[str]:
    def below(node: str, level: int) -> list[tuple[Edge, int]]:
        return [(edge, level) for edge in reversed(lineage.next_to(node, direction)) if edge in edges]

    seen = {root}
    pending = below(root, 1)
    while pending:
        edge, level = pending.pop()
        node = far_end(edge, direction)
        notes = [edge.action, _NOTES.get(edge.kind)]
        further = below(node, level + 1)
        if node in seen and further:
            notes.append("see above")
        else:
            pending += further
        seen.add(node)
        yield f"{'  ' * min(level, _MOST_INDENTS)}{_with_roles(lineage, node)}  ({', '.join(filter(None, notes))})"


def _with_roles(lineage: Lineage, node: str) -> str:
    return f"{node} [{', '.join(roles)}]" if (roles := lineage.roles(node)) else node


def as_mermaid(nodes: Sequence[str], edges: Sequence[Edge]) -> str:
    ends = dict.fromkeys([*nodes, *(end for edge in edges for end in edge[:2])])
    names = {node: f"n{number}" for number, node in enumerate(ends)}
    lines = [f"{name}[{_label(node)}]" for node, name in names.items()]
    for edge in dict.fromkeys(edges):
        arrow, label = ("-.->", f"{edge.action}, {_NOTES[edge.kind]}") if edge.kind in _NOTES else ("-->", edge.action)
        lines.append(f"{names[edge.source]} {arrow}|{_label(label)}| {names[edge.target]}")
    return "\n  ".join(["flowchart LR", *lines])


def _label(text: str) -> str:
    return '"{}"'.format(re.sub(r"[^\w ,.-]", lambda match: f"#{ord(match[0])};", text))


def as_json(lineage: Lineage, node: str | None, walks: Mapping[str, Sequence[Edge]]) -> str:
    nodes = dict.fromkeys([*filter(None, [node]), *(end for edges in walks.values() for e in edges for end in e[:2])])
    result = {
        "version": 1,
        **({"node": node} if node else {}),
        **{name: [edge._asdict() for edge in edges] for name, edges in walks.items()},
        "roles": {one: roles for one in nodes if (roles := lineage.roles(one))},
    }
    return json.dumps(result, indent=2)
