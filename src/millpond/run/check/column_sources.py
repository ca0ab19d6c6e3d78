"""Follows the columns of a planned frame back to those of the data objects that it reads."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from millpond.engines import Frame

UNTRACED = frozenset({""})
"""Among the sources, stands for a step that cannot be looked into."""


class ColumnSources(NamedTuple):
    """The input columns behind a frame, each as `id.column`."""

    columns: dict[str, frozenset[str]]
    """By lower-case name."""
    deciding: frozenset[str]
    """Those that decide which rows there are."""

    def of(self, column: str) -> frozenset[str]:
        return self.columns.get(column.lower(), UNTRACED)


def column_sources(last: Frame, columns_of: Callable[[str], Mapping[str, str]]) -> ColumnSources:
    """`columns_of` gives a data object's columns as `id.column`, by lower-case name."""
    found: dict[Frame, ColumnSources] = {}
    for frame in last.ancestry():
        if frame.query:
            found[frame] = _through(frame, found)
        elif frame.data_object and frame.known_schema:
            nodes = columns_of(frame.data_object)
            found[frame] = ColumnSources({name: frozenset({node}) for name, node in nodes.items()}, frozenset())
        else:
            found[frame] = ColumnSources({}, UNTRACED)
    return found[last]


def _through(frame: Frame, found: dict[Frame, ColumnSources]) -> ColumnSources:
    assert frame.query
    blind = frozenset[str]() if all(one.known_schema for one in frame.inputs.values()) else UNTRACED

    def behind(pairs: Iterable[tuple[str, str]]) -> frozenset[str]:
        return blind.union(*(found[frame.inputs[table]].of(column) for table, column in pairs))

    columns = {name.lower(): behind(pairs) for name, pairs in frame.query.lineage.items()}
    earlier = (found[one].deciding for one in frame.inputs.values())
    return ColumnSources(columns, behind(frame.query.deciding).union(*earlier))
