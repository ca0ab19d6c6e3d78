"""Turns the events of a mutation into the rows of its log."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID, uuid4

from millpond.api.execution.inputs import Claims, accept, accept_row, claim
from millpond.api.execution.values import for_duckdb, instant_text, json_text
from millpond.diagnostics import DataError
from millpond.engines import Engine, Frame
from millpond.sql.flink.catalog import ARRIVAL, WATERMARK
from millpond.sql.flink.types import Type
from millpond.sqrl.script import Mutation

Record = dict[str, Any]
Append = Callable[[Mutation, Sequence[Mapping[str, Any]], Claims], list[Record]]
"""Stores the events of a mutation, and gives their rows."""
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_BUSY_CALLERS = 32
_GATHERING_FACTOR = 5
_LONGEST_GATHERING_SECONDS = 0.3
_MILLISECOND = timedelta(milliseconds=1)


class RefusedRowsError(DataError):
    """The rows of a mutation would make a table fail."""


@dataclass(eq=False)
class _Waiting:
    mutation: Mutation
    rows: list[Record]
    outcome: Future[list[Record]] = field(default_factory=Future)


class Intake:
    """Stamps and stores events. Arrival numbers give the timestamps, so neither goes backwards when the clock does."""

    def __init__(
        self,
        store: Callable[[Mutation, list[Record], datetime], None],
        last_arrival: int = 0,
        now: Callable[[], datetime] = lambda: datetime.now(UTC),
        new_id: Callable[[], UUID] = uuid4,
    ) -> None:
        """`store` gets rows with their time. It raises `DataError`, and stores nothing, if they make a table fail."""
        self._store = store
        self._last = last_arrival
        self._now = now
        self._new_id = new_id
        self._waiting: list[_Waiting] = []
        self._writer = ThreadPoolExecutor(1)
        self._has_writer = False
        self._expected = 0
        self._queue_lock = threading.Lock()
        self._all_have_come = threading.Condition(self._queue_lock)
        self._store_lock = threading.Lock()

    def append(self, mutation: Mutation, events: Sequence[Mapping[str, Any]], claims: Claims) -> list[Record]:
        """Stores all of the events, or none, and gives their rows."""
        return self.submit(mutation, events, claims).result()

    def submit(self, mutation: Mutation, events: Sequence[Mapping[str, Any]], claims: Claims) -> Future[list[Record]]:
        """Does the same without waiting. The events that have come during one write share the next."""
        types = {column.name: column.type for column in mutation.columns}
        given = [column for column in mutation.columns if column.name not in mutation.generated]
        sources = mutation.generated.items()
        claimed = {name: claim(claims, at[5:], types[name]) for name, at in sources if at.startswith("auth.")}
        own = _Waiting(mutation, [{**accept_row(event, given), **claimed} for event in events])
        own.outcome.set_running_or_notify_cancel()  # A caller that goes away cannot take it back.
        if not own.rows:
            own.outcome.set_result([])
            return own.outcome
        with self._queue_lock:
            self._waiting.append(own)
            if len(self._waiting) == self._expected:
                self._all_have_come.notify()
            if not self._has_writer:
                self._has_writer = True
                self._writer.submit(self._write_all)
        return own.outcome

    @contextmanager
    def paused(self, *, for_new_rows: bool = False) -> Iterator[datetime]:
        """Holds mutations back, and gives a time up to which all are stored. Any other will have a later one.

        `for_new_rows`, the time is also later than every one that was given before.
        """
        with self._store_lock:
            earliest = self._last + 1000 if for_new_rows else self._last
            self._last = max(earliest, (self._now() - _EPOCH) // _MILLISECOND * 1000)
            yield _EPOCH + self._last // 1000 * _MILLISECOND

    def settled_time(self) -> datetime:
        """A time up to which all mutations are stored."""
        with self.paused() as now:
            return now

    def _write_all(self) -> None:
        while taken := self._take():
            start = time.monotonic()
            self._expected = 0
            for mutation in dict.fromkeys(one.mutation for one in taken):
                with self._store_lock:
                    self._write([one for one in taken if one.mutation is mutation])
            self._gather(min(_GATHERING_FACTOR * (time.monotonic() - start), _LONGEST_GATHERING_SECONDS))

    def _take(self) -> list[_Waiting]:
        with self._queue_lock:
            taken = self._waiting
            self._waiting = []
            self._has_writer = bool(taken)
        return taken

    def _gather(self, seconds: float) -> None:
        """Where many callers are at work, waits for all of them: a commit costs the same for few rows as for many."""
        if self._expected >= _BUSY_CALLERS:
            with self._all_have_come:
                self._all_have_come.wait_for(lambda: len(self._waiting) >= self._expected, seconds)

    def _stamp(self, mutation: Mutation, rows: list[Record]) -> datetime:
        types = {name: type_ for name, type_, _ in mutation.columns}
        sources = mutation.generated.items()
        millisecond = max((self._now() - _EPOCH) // _MILLISECOND, self._last // 1000 + 1)
        now = _EPOCH + millisecond * _MILLISECOND
        times = {name: accept(instant_text(now), types[name], name) for name, at in sources if at == "timestamp"}
        self._last = millisecond * 1000 + len(rows) - 1
        for arrival, row in enumerate(rows, millisecond * 1000):
            row |= {name: str(self._new_id()) for name, source in sources if source == "uuid"}
            row |= {**times, ARRIVAL: arrival}
        return now

    def _write(self, group: list[_Waiting]) -> None:
        mutation = group[0].mutation
        rows = [row for one in group for row in one.rows]
        try:
            self._store(mutation, rows, self._stamp(mutation, rows))
        except BaseException as error:
            if len(group) > 1 and isinstance(error, DataError):  # It is not everybody's fault.
                self._write(group[: len(group) // 2])
                self._write(group[len(group) // 2 :])
                return
            for one in group:
                one.outcome.set_exception(
                    RefusedRowsError(error.diagnostics) if isinstance(error, DataError) else error
                )
        else:
            self._expected = max(self._expected, len(group) + len(self._waiting))
            for one in group:
                one.outcome.set_result(one.rows)


def frame_of(engine: Engine, mutation: Mutation, rows: list[Record], watermark: int | None = None) -> Frame:
    """Not through Arrow, which would import pandas for it: that takes longer than a script's tests."""
    whole = Type("ROW", fields=mutation.logged)
    file = engine.scratch.folder() / "rows.json"
    file.write_text(
        json_text([for_duckdb({**record, WATERMARK: watermark}, whole) for record in rows]), encoding="utf-8"
    )
    return engine.read_json([str(file)], mutation.stored)
