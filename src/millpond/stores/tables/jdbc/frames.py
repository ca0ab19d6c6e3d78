"""Rows that are fetched when the engine first needs them, by which time the queries over them are known."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from millpond.diagnostics import Text
from millpond.engines import Frame
from millpond.sql.types import Schema
from millpond.stores.tables.jdbc.filters import Need, any_of


@dataclass
class TableFetch:
    """One reading of a table. All queries that are known by then share a fetch, and so see the same rows."""

    fetch: Callable[[Need], Frame]
    need_of: Callable[[Text], Need]
    count: Callable[[], int]
    waiting: list[Need] = field(default_factory=list)
    fetched: dict[Need, Frame] = field(default_factory=dict)

    def rows(self, need: Need) -> Frame:
        if Need() in self.fetched and need not in self.fetched:
            return self.fetched[Need()]
        if need not in self.fetched:
            needs = [need, *self.waiting]
            self.waiting = []
            named = [one.columns for one in needs if one.columns is not None]
            columns = frozenset().union(*named) if len(named) == len(needs) else None
            both = Need(columns, any_of(one.condition for one in needs))
            self.fetched = dict.fromkeys([both, *needs], self.fetch(both)) | self.fetched
        return self.fetched[need]


class RemoteFrame(Frame):
    """A frame whose rows are still in the database."""

    def __init__(self, schema: Schema, source: TableFetch, need: Need) -> None:
        self._source = source
        self._need = need
        super().__init__(schema, is_materialized=True)

    @property
    def handle(self) -> Any:
        return self._source.rows(self._need).handle

    @handle.setter
    def handle(self, _: Any) -> None:
        pass

    def for_query(self, text: Text) -> Frame:
        need = self._source.need_of(text)
        self._source.waiting.append(need)
        return RemoteFrame(self.schema, self._source, need)

    def known_count(self) -> int | None:
        """Where only parts have been fetched, the rest is not fetched just to be counted."""
        source = self._source
        return source.count() if source.fetched and self._need not in source.fetched else None

    def __repr__(self) -> str:
        return f"RemoteFrame({self.name})"
