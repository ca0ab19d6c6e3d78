"""Remembers the events that gave a history no version, as they changed nothing.

They matter once an older change comes: after `a` at 1 and `a` at 3, a late `b` at 2 holds only until 3. The same goes
for a deletion that comes before its insert.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlglot import exp

from millpond.actions.keyed.keys import key_digest, only
from millpond.actions.keyed.timeline import DELETED, PLACE, TIME, long
from millpond.engines import Engine, Frame, trees

MOST_EVENTS = 1000
_DIGEST = "_mp_digest"


@dataclass(frozen=True)
class Unversioned:
    """The newest such events. It is stored in the history's mark, and holds no value of a row."""

    events: Mapping[str, bool] = field(default_factory=dict)
    """By `DIGEST@TIME`, of the key and in microseconds: whether it was a deletion."""
    horizon: int | None = None
    """Those up to this time have been forgotten."""

    def to_json(self) -> dict[str, Any]:
        return vars(self) if self.events or self.horizon is not None else {}

    def after(self, engine: Engine, delivered: Frame, key: Sequence[str]) -> Frame | None:
        """The key, `TIME` and `DELETED` of those that are later than a delivered event of their key."""
        import pyarrow as pa

        if not self.events:
            return None
        times = list(map(_time, self.events))
        digests = [name.partition("@")[0] for name in self.events]
        known = engine.from_arrow(pa.table({_DIGEST: digests, TIME: times, DELETED: list(self.events.values())}))
        columns = *map(trees.column, (*key, TIME)), trees.named(key_digest(key), _DIGEST)
        earlier = engine.select(delivered, *columns, where=trees.column(TIME) < long(max(times)))
        found = (
            *(trees.column(name, "earlier") for name in key),
            *(trees.column(name, "known") for name in (TIME, DELETED)),
        )
        is_later = trees.column(TIME, "known") > trees.column(TIME, "earlier")
        on = trees.all_of([trees.same_key([_DIGEST], "known", "earlier"), is_later])
        query = trees.join(trees.select(earlier, *found, alias="earlier"), "INNER", known, "known", on)
        return engine.materialize(engine.derive(query.distinct(copy=False), earlier, known))

    def adding(self, engine: Engine, steps: Frame, key: Sequence[str]) -> Unversioned:
        """With these steps too, as far as there is room."""
        rows = only(engine, steps, [*key, PLACE, DELETED])
        newest_first = exp.Ordered(this=trees.column(PLACE), desc=True)
        newest = engine.derive(trees.select(rows).order_by(newest_first).limit(MOST_EVENTS + 1, copy=False), rows)
        found = engine.rows(engine.select(newest, key_digest(key), trees.column(PLACE), trees.column(DELETED)))
        events = {**self.events, **{f"{digest}@{time}": is_deletion for digest, time, is_deletion in found}}
        forgotten = sorted(map(_time, events), reverse=True)[MOST_EVENTS:]
        horizon = max(forgotten if self.horizon is None else [*forgotten, self.horizon], default=None)
        kept = sorted(name for name in events if horizon is None or _time(name) > horizon)
        return Unversioned({name: events[name] for name in kept}, horizon)


def _time(name: str) -> int:
    return int(name.partition("@")[2])
