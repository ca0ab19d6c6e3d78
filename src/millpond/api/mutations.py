"""Turns the events of a mutation into the rows of its log."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID, uuid4

from millpond.api.inputs import Claims, accept, accept_row, claim
from millpond.api.values import instant_text
from millpond.engines import Engine, Frame
from millpond.sql.flink.catalog import ARRIVAL
from millpond.sqrl.script import Mutation

Record = dict[str, Any]
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class Intake:
    """Arrival numbers count microseconds, and give the timestamps. So neither goes backwards when the clock does."""

    def __init__(
        self,
        store: Callable[[Mutation, list[Record]], None],
        last_arrival: int = 0,
        now: Callable[[], datetime] = lambda: datetime.now(UTC),
        new_id: Callable[[], UUID] = uuid4,
    ) -> None:
        self._store, self._last, self._now, self._new_id = store, last_arrival, now, new_id
        self.lock = threading.Lock()

    def append(self, mutation: Mutation, events: Sequence[Mapping[str, Any]], claims: Claims) -> list[Record]:
        """All of the events, or none."""
        types = {column.name: column.type for column in mutation.columns}
        given = [column for column in mutation.columns if column.name not in mutation.generated]
        sources = mutation.generated.items()
        claimed = {name: claim(claims, at[5:], types[name]) for name, at in sources if at.startswith("auth.")}
        rows = [{**accept_row(event, given), **claimed} for event in events]
        if not rows:
            return rows
        with self.lock:
            millisecond = max((self._now() - _EPOCH) // _MICROSECOND // 1000, self._last // 1000 + 1)
            time = instant_text(_EPOCH + timedelta(milliseconds=millisecond))
            times = {name: accept(time, types[name], name) for name, source in sources if source == "timestamp"}
            self._last = millisecond * 1000 + len(rows) - 1
            for arrival, row in enumerate(rows, millisecond * 1000):
                row |= {name: str(self._new_id()) for name, source in sources if source == "uuid"}
                row |= {**times, ARRIVAL: arrival}
            self._store(mutation, rows)
        return rows


def frame_of(engine: Engine, mutation: Mutation, rows: list[Record]) -> Frame:
    import pyarrow as pa

    from millpond.engines.arrow import arrow_schema

    return engine.from_arrow(pa.Table.from_pylist(rows, arrow_schema(mutation.stored)))
