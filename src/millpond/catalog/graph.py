"""The lineage graph, laid out in layers, as the data that the site's script draws."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

from fast_sugiyama import from_edges

from millpond.catalog.entries import Catalog, CatalogEntry

_MOST_LINKS_TO_ROUTE = 600
"""Past this, shortening the links and leading them around nodes would take longer than all the rest."""
_LONGEST_LINK = 5
_UNIT = 100

Link = tuple[int, int]
Point = tuple[int, float]
"""A layer from the left, and a row from the top."""


class GraphLayout(NamedTuple):
    """Where the nodes of a graph lie, and where its edges bend."""

    points: dict[int, Point]
    bends: dict[Link, list[Point]]


def graph_data(catalog: Catalog) -> dict[str, Any]:
    entries = [*catalog.data_objects.values(), *catalog.actions.values()]
    numbers = {(entry.element.kind, entry.id): number for number, entry in enumerate(entries)}
    links = []
    for id_, action in catalog.pipeline.actions.items():
        links += [(numbers["data object", one], numbers["action", id_]) for one in dict.fromkeys(action.inputs)]
        links += [(numbers["action", id_], numbers["data object", one]) for one in dict.fromkeys(action.outputs)]
    layout = lay_out(len(entries), links)
    return {
        "nodes": [_node(catalog, entry, layout.points[number]) for number, entry in enumerate(entries)],
        "links": [[*link, layout.bends.get(link, [])] for link in links],
    }


def column_data(catalog: Catalog) -> dict[str, Any]:
    lineage = catalog.lineage
    names = {id_: list(schema.names) for id_, schema in catalog.survey.columns.items() if schema}
    nodes = (f"{id_}.{name}" for id_, columns in names.items() for name in columns)
    return {"names": names, "edges": lineage.edges, "roles": {n: roles for n in nodes if (roles := lineage.roles(n))}}


def _node(catalog: Catalog, entry: CatalogEntry, point: Point) -> dict[str, Any]:
    is_action = entry.element.kind == "action"
    action_runs = catalog.history.of_action.get(entry.id) if is_action else None
    type_ = re.sub("(Table|File)?DataObject$|Action$", "", entry.element.type.rpartition(".")[2])
    return {
        "id": entry.id,
        "url": entry.url,
        "kind": "action" if is_action else "object",
        "note": " · ".join([*entry.facets.get("layer", []), type_]),
        "state": action_runs[0].state if action_runs else "",
        "layer": point[0],
        "row": point[1],
    }


def lay_out(count: int, links: Sequence[Link]) -> GraphLayout:
    """Nodes are numbers below `count`. Parts that are not connected lie one under another, the largest first."""
    is_small = len(links) <= _MOST_LINKS_TO_ROUTE
    parts = from_edges(
        list(links if is_small else _short(links)),
        vertex_spacing=_UNIT,
        dummy_vertices=is_small,
        dummy_size=0.4,
        ranking_type="minimize" if is_small else "up",
        transpose=is_small,
    )
    layout = GraphLayout({}, {})
    top = 0.0
    linked = {node for link in links for node in link}
    for positions, _, _, pieces in sorted(parts, key=lambda part: -len(part[0])):
        start = max(x for _, (x, _) in positions)
        first = max(y for _, (_, y) in positions)
        points = {int(n): (round((first - y) / _UNIT), round(top + (start - x) / _UNIT, 2)) for n, (x, y) in positions}
        layout.points.update({node: point for node, point in points.items() if node in linked})
        following = {int(source): int(target) for source, target in pieces or ()}
        for source, target in ((int(one), int(other)) for one, other in pieces or () if one in linked):
            bends = []
            while target not in linked:  # The library breaks a long link into pieces, with nodes of its own.
                bends.append(points[target])
                target = following[target]
            layout.bends[source, target] = bends
        top = max(row for _, row in points.values()) + 1.3
    for row, node in enumerate(sorted(set(range(count)) - layout.points.keys())):
        layout.points[node] = 0, top + row
    return layout


def _short(links: Sequence[Link]) -> list[Link]:
    """A link costs a node in each layer that it crosses. Leaving out the long ones moves no node to another layer."""
    sources = defaultdict(list)
    for source, target in links:
        sources[target].append(source)
    layers: dict[int, int] = {}
    for node in TopologicalSorter(sources).static_order():
        layers[node] = max((layers[source] + 1 for source in sources.get(node, ())), default=0)
    return [(source, target) for source, target in links if layers[target] - layers[source] <= _LONGEST_LINK]
