"""Remembers the source's times of the versions and deletions that start just one tick after the one before.

Such a start may have been moved forward, so the table alone does not tell whether a late change came before it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from millpond.actions.keyed.keys import key_digest, only
from millpond.actions.keyed.memory import DIGEST, Memory
from millpond.actions.keyed.timeline import PLACE, START
from millpond.engines import Engine, Frame, trees
from millpond.sql.types import BIGINT, Field

_PLACE_FIELD = Field(PLACE, BIGINT)


class MovedStarts(Memory):
    """The newest such times, each under its key and its stored start."""

    @classmethod
    def from_json(cls, notes: Mapping[str, Any]) -> MovedStarts:
        note = notes.get("moved", {})
        return cls(note.get("times", {}), note.get("horizon"))

    def to_json(self) -> dict[str, Any]:
        return {} if self.is_blank else {"moved": {"times": self.entries, "horizon": self.horizon}}

    def placed(self, engine: Engine, states: Frame, key: Sequence[str]) -> Frame:
        """Adds to stored states, which start at `TIME`, the remembered time as `PLACE`, or null."""
        return self._looked_up(engine, states, key, _PLACE_FIELD)

    def without(self, engine: Engine, keys: Frame, key: Sequence[str]) -> MovedStarts:
        """With nothing of these keys, whose versions are laid out anew."""
        if not self.entries:
            return self
        known = self._frame(engine, _PLACE_FIELD)
        query = trees.select(known, trees.column(DIGEST), alias="known")
        query = trees.join(query, "LEFT SEMI", keys, "keys", key_digest(key).eq(trees.column(DIGEST, "known")))
        gone = {digest for (digest,) in engine.rows(engine.derive(query, known, keys))}
        times = {name: time for name, time in self.entries.items() if name.partition("@")[0] not in gone}
        return MovedStarts(times, self.horizon)

    def adding(self, engine: Engine, steps: Frame, key: Sequence[str]) -> MovedStarts:
        """With these steps too, as far as there is room."""
        return self._with(engine, only(engine, steps, [*key, START, PLACE]), key, START, trees.column(PLACE), by=PLACE)

    def _source_time(self, name: str, value: Any) -> int:
        return int(value)
