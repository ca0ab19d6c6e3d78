"""Data objects under the names by which SQL calls them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from millpond.diagnostics import Origin, ProjectError, RunError, suggest
from millpond.engines import Frame
from millpond.model import DataObject
from millpond.stores.store import Lake


def view_name(id_: str) -> str:
    """What SQL calls a data object."""
    return "".join(c if c.isascii() and c.isalnum() else "_" for c in id_).lower()


def sql_names(data_object: DataObject) -> list[str]:
    """The names by which SQL may call a data object: its id as a view, and for a table also `db.name`."""
    names = [view_name(data_object.id), data_object.id.lower()]
    if (table := getattr(data_object, "table", None)) and table.db:
        names.append(f"{table.db}.{table.name}".lower())
    return names


class Views(Mapping[str, Frame]):
    """Data objects under their names in SQL. Each is opened when a query names it."""

    def __init__(self, lake: Lake, ids: Iterable[str]) -> None:
        self._lake = lake
        self._ids = {name: id_ for id_ in ids for name in sql_names(lake.pipeline.data_objects[id_])}
        self._frames: dict[str, Frame] = {}

    def id_of(self, name: str, origin: Origin | None) -> str:
        """The id of the data object that SQL calls by this name, in any letter case. Raises if there is none."""
        if name.lower() not in self._ids:
            names = {view_name(id_) for id_ in self._ids.values()}
            raise ProjectError(
                f"unknown table '{name}'", origin, suggest(name, sorted(names), listing="the tables are")
            )
        return self._ids[name.lower()]

    def __getitem__(self, name: str) -> Frame:
        id_ = self._ids[name]
        if id_ not in self._frames:
            store = self._lake.store(id_)
            if not store.can("read rows"):
                raise ProjectError(f"'{id_}' is a {store.type}, which gives no rows", store.origin)
            contents = self._lake.open(id_)
            frame = self._lake.read(contents) or self._lake.engine.empty(contents.columns())
            if frame.known_schema is None:
                raise RunError(f"'{id_}' holds no files", store.origin_of("path"))
            self._frames[id_] = frame
        return self._frames[id_]

    def __iter__(self) -> Iterator[str]:
        return iter(self._ids)

    def __len__(self) -> int:
        return len(self._ids)
