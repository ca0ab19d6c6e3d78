"""Remembers the events that gave a history no version, as they changed nothing.

They matter once an older change comes: after `a` at 1 and `a` at 3, a late `b` at 2 holds only until 3. The same goes
for a deletion that comes before its insert.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from millpond.actions.keyed.keys import key_digest, only
from millpond.actions.keyed.memory import DIGEST, Memory
from millpond.actions.keyed.timeline import DELETED, PLACE, TIME, long
from millpond.engines import Engine, Frame, trees
from millpond.sql.types import BOOLEAN, Field

_DELETED_FIELD = Field(DELETED, BOOLEAN)


class Unversioned(Memory):
    """Says of the newest such events whether each was a deletion."""

    @classmethod
    def from_json(cls, notes: Mapping[str, Any]) -> Unversioned:
        return cls(notes.get("events", {}), notes.get("horizon"))

    def to_json(self) -> dict[str, Any]:
        return {} if self.is_blank else {"events": self.entries, "horizon": self.horizon}

    def after(self, engine: Engine, delivered: Frame, key: Sequence[str]) -> Frame | None:
        """The key, `TIME` and `DELETED` of those that are later than a delivered event of their key."""
        if not self.entries:
            return None
        known = self._frame(engine, _DELETED_FIELD)
        newest = max(self._source_time(*entry) for entry in self.entries.items())
        columns = *map(trees.column, (*key, TIME)), trees.named(key_digest(key), DIGEST)
        earlier = engine.select(delivered, *columns, where=trees.column(TIME) < long(newest))
        found = (
            *(trees.column(name, "earlier") for name in key),
            *(trees.column(name, "known") for name in (TIME, DELETED)),
        )
        is_later = trees.column(TIME, "known") > trees.column(TIME, "earlier")
        on = trees.all_of([trees.same_key([DIGEST], "known", "earlier"), is_later])
        query = trees.join(trees.select(earlier, *found, alias="earlier"), "INNER", known, "known", on)
        return engine.materialize(engine.derive(query.distinct(copy=False), earlier, known))

    def may_have(self, engine: Engine, events: Frame, key: Sequence[str]) -> Frame:
        """The key and `TIME` of the events at whose very time there was such an event, or may have been."""
        rows = self._looked_up(engine, only(engine, events, [*key, TIME]), key, _DELETED_FIELD)
        is_remembered = trees.not_(trees.is_null(trees.column(DELETED)))
        return only(engine, rows, [*key, TIME], trees.any_of([is_remembered, self.may_have_forgotten(TIME)]))

    def adding(self, engine: Engine, steps: Frame, key: Sequence[str]) -> Unversioned:
        """With these steps too, as far as there is room."""
        rows = only(engine, steps, [*key, PLACE, DELETED], trees.not_(self.may_have_forgotten(PLACE)))
        return self._with(engine, rows, key, PLACE, trees.column(DELETED), by=PLACE)
