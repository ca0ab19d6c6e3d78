"""The walk over any graph that is given by a function from a node to its neighbours."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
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
