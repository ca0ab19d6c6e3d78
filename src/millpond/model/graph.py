"""Walks over any graph that is given by a function from a node to its neighbours."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TypeVar

N = TypeVar("N", bound=Hashable)


def reachable(start: Iterable[N], neighbours: Callable[[N], Iterable[N]], *, depth: int | None = None) -> list[N]:
    """The start nodes and all that can be reached from them, each once and the nearest first.

    `depth` limits the number of steps from a start node.
    """
    distances = dict.fromkeys(start, 0)
    found = list(distances)
    for node in found:  # The list is also the queue: it grows while it is read.
        if distances[node] == depth:
            break
        for neighbour in neighbours(node):
            if neighbour not in distances:
                distances[neighbour] = distances[node] + 1
                found.append(neighbour)
    return found


def components(graph: Mapping[N, Iterable[N]]) -> dict[N, N]:
    """For each node, one that stands for all with which it shares a cycle. This is Kosaraju's algorithm."""
    finished = []
    seen = set[N]()
    for root in (node for node in graph if node not in seen):
        seen.add(root)
        path = [(root, iter(graph[root]))]
        while path:
            if (node := next((one for one in path[-1][1] if one not in seen), None)) is None:
                finished.append(path.pop()[0])
            else:
                seen.add(node)
                path.append((node, iter(graph[node])))
    reverse = defaultdict(list)
    for node, neighbours in graph.items():
        for neighbour in neighbours:
            reverse[neighbour].append(node)
    leaders: dict[N, N] = {}
    for root in (node for node in reversed(finished) if node not in leaders):
        members = reachable([root], lambda node: (one for one in reverse[node] if one not in leaders))
        leaders.update(dict.fromkeys(members, root))
    return leaders
