"""Turns the events of a mutation into the rows of its log."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import Any
from uuid import UUID, uuid4

from millpond.api.execution.inputs import Claims, accept, accept_row, claim
from millpond.api.execution.values import for_duckdb, instant_text, json_text
from millpond.diagnostics import DataError
from millpond.engines import Engine, Frame
from millpond.sql.flink.catalog import ARRIVAL
from millpond.sql.flink.types import BIGINT, FlinkColumn, Type
from millpond.sqrl.script import Mutation

Record = dict[str, Any]
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


@dataclass(eq=False)
class _Waiting:
    mutation: Mutation
    rows: list[Record]
    outcome: Future[None] = field(default_factory=Future)


class Intake:
    """Arrival numbers count microseconds, and give the timestamps. So neither goes backwards when the clock does."""

    def __init__(
        self,
        store: Callable[[Mutation, list[Record]], None],
        last_arrival: int = 0,
        now: Callable[[], datetime] = lambda: datetime.now(UTC),
        new_id: Callable[[], UUID] = uuid4,
    ) -> None:
        """`store` raises `DataError`, and stores nothing, if the rows make a table fail."""
        self._store = store
        self._last = last_arrival
        self._now = now
        self._new_id = new_id
        self._waiting: list[_Waiting] = []
        self._queue_lock = threading.Lock()
        self._store_lock = threading.Lock()

    def append(self, mutation: Mutation, events: Sequence[Mapping[str, Any]], claims: Claims) -> list[Record]:
        """All of the events, or none. Those that have come during one write share the next."""
        types = {column.name: column.type for column in mutation.columns}
        given = [column for column in mutation.columns if column.name not in mutation.generated]
        sources = mutation.generated.items()
        claimed = {name: claim(claims, at[5:], types[name]) for name, at in sources if at.startswith("auth.")}
        own = _Waiting(mutation, [{**accept_row(event, given), **claimed} for event in events])
        if not own.rows:
            return []
        with self._queue_lock:
            self._stamp(own)
            self._waiting.append(own)
        with self._store_lock:
            if not own.outcome.done():
                with self._queue_lock:
                    taken = self._waiting
                    self._waiting = []
                for _, group in groupby(taken, lambda one: one.mutation):
                    self._write(list(group))
        own.outcome.result()
        return own.rows

    def _stamp(self, waiting: _Waiting) -> None:
        types = {name: type_ for name, type_, _ in waiting.mutation.columns}
        sources = waiting.mutation.generated.items()
        millisecond = max((self._now() - _EPOCH) // _MICROSECOND // 1000, self._last // 1000 + 1)
        time = instant_text(_EPOCH + timedelta(milliseconds=millisecond))
        times = {name: accept(time, types[name], name) for name, source in sources if source == "timestamp"}
        self._last = millisecond * 1000 + len(waiting.rows) - 1
        for arrival, row in enumerate(waiting.rows, millisecond * 1000):
            row |= {name: str(self._new_id()) for name, source in sources if source == "uuid"}
            row |= {**times, ARRIVAL: arrival}

    def _write(self, group: list[_Waiting]) -> None:
        try:
            self._store(group[0].mutation, [row for one in group for row in one.rows])
        except Exception as error:
            for one in group:
                if len(group) > 1 and isinstance(error, DataError):  # It is not everybody's fault.
                    self._write([one])
                else:
                    one.outcome.set_exception(error)
        else:
            for one in group:
                one.outcome.set_result(None)


def frame_of(engine: Engine, mutation: Mutation, rows: list[Record]) -> Frame:
    """Not through Arrow, which would import pandas for it: that takes longer than a script's tests."""
    whole = Type("ROW", fields=(*mutation.columns, FlinkColumn(ARRIVAL, BIGINT)))
    file = engine.scratch.folder() / "rows.json"
    file.write_text(json_text([for_duckdb(record, whole) for record in rows]), encoding="utf-8")
    return engine.read_json([str(file)], mutation.stored)
