"""Remembers the source's times of the versions and deletions that start just one tick after the one before.

Such a start may have been moved forward, so the table alone does not tell whether a late change came before it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlglot import exp

from millpond.actions.keyed.keys import key_digest, only
from millpond.actions.keyed.timeline import PLACE, START, TIME
from millpond.actions.keyed.unversioned import MOST_EVENTS
from millpond.engines import Engine, Frame, trees

_DIGEST = "_mp_digest"


@dataclass(frozen=True)
class MovedStarts:
    """The newest such times. It is stored in the history's mark, and holds no value of a row."""

    times: Mapping[str, int] = field(default_factory=dict)
    """By `DIGEST@START`, of the key and in microseconds."""
    horizon: int | None = None
    """Those that have been forgotten are not after this time."""

    def to_json(self) -> dict[str, Any]:
        return {"moved": vars(self)} if self.times or self.horizon is not None else {}

    def placed(self, engine: Engine, states: Frame, key: Sequence[str]) -> Frame:
        """Adds to stored states, which start at `TIME`, the remembered time as `PLACE`, or null."""
        known = self._frame(engine)
        columns = (trees.column(name, "states") for name in states.schema.names)
        query = trees.select(states, *columns, trees.column(PLACE, "known"), alias="states")
        same_key = key_digest(key).eq(trees.column(_DIGEST, "known"))
        on = trees.all_of([same_key, trees.column(TIME, "states").eq(trees.column(START, "known"))])
        return engine.derive(trees.join(query, "LEFT OUTER", known, "known", on), states, known)

    def without(self, engine: Engine, keys: Frame, key: Sequence[str]) -> MovedStarts:
        """With nothing of these keys, whose versions are laid out anew."""
        if not self.times:
            return self
        known = self._frame(engine)
        query = trees.select(known, trees.column(_DIGEST), alias="known")
        query = trees.join(query, "LEFT SEMI", keys, "keys", key_digest(key).eq(trees.column(_DIGEST, "known")))
        gone = {digest for (digest,) in engine.rows(engine.derive(query, known, keys))}
        times = {name: time for name, time in self.times.items() if name.partition("@")[0] not in gone}
        return MovedStarts(times, self.horizon)

    def adding(self, engine: Engine, steps: Frame, key: Sequence[str]) -> MovedStarts:
        """With these steps too, as far as there is room."""
        rows = only(engine, steps, [*key, START, PLACE])
        newest_first = exp.Ordered(this=trees.column(PLACE), desc=True)
        newest = engine.derive(trees.select(rows).order_by(newest_first).limit(MOST_EVENTS + 1, copy=False), rows)
        found = engine.rows(engine.select(newest, key_digest(key), trees.column(START), trees.column(PLACE)))
        times = {**self.times, **{f"{digest}@{start}": time for digest, start, time in found}}
        forgotten = sorted(times.values(), reverse=True)[MOST_EVENTS:]
        horizon = max(forgotten if self.horizon is None else [*forgotten, self.horizon], default=None)
        kept = sorted(times.items())
        if forgotten:
            kept = [(name, time) for name, time in kept if time > forgotten[0]]
        return MovedStarts(dict(kept), horizon)

    def _frame(self, engine: Engine) -> Frame:
        import pyarrow as pa

        names = [name.partition("@") for name in self.times]
        columns = {
            _DIGEST: pa.array([digest for digest, _, _ in names], pa.string()),
            START: pa.array([int(start) for _, _, start in names], pa.int64()),
            PLACE: pa.array(self.times.values(), pa.int64()),
        }
        return engine.from_arrow(pa.table(columns))
