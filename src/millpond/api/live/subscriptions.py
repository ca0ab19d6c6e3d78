"""Switches to the next version of some tables, and tells subscribers of the rows that it adds."""

from __future__ import annotations

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from millpond.api.execution.statements import Call
from millpond.api.live.database import Database, Reader
from millpond.api.schema.service import MAX_ROWS
from millpond.diagnostics import MillpondError
from millpond.engines import Engine, Frame
from millpond.sqrl.script import Function

Delivery = Sequence[Sequence[Any]] | str
"""New rows, or why there will be no more."""


@dataclass(eq=False)
class Subscriber:
    function: Function
    call: Call
    deliver: Callable[[Delivery], None]
    """Must not block."""


class Publisher:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._subscribers: dict[Subscriber, None] = {}
        self._lock = threading.Lock()

    def add(self, subscriber: Subscriber) -> None:
        with self._lock:
            self._subscribers[subscriber] = None

    def remove(self, subscriber: Subscriber) -> None:
        with self._lock:
            self._subscribers.pop(subscriber, None)

    def publish(self, engine: Engine, frames: Mapping[str, Frame], store: Callable[[], None] = lambda: None) -> None:
        """Nobody sees the new version unless `store` has succeeded."""
        with self._database.replacing(engine, frames) as reader:
            store()
            with self._lock:
                subscribers = [one for one in self._subscribers if not frames.keys().isdisjoint(one.function.reads)]
            deliveries = list(_deliveries(reader, subscribers, frozenset(frames)))
        for subscriber, delivery in deliveries:
            if isinstance(delivery, str):
                self.remove(subscriber)
            subscriber.deliver(delivery)


def _deliveries(
    reader: Reader, subscribers: Sequence[Subscriber], replaced: frozenset[str]
) -> Iterator[tuple[Subscriber, Delivery]]:
    by_function: dict[Function, dict[str, list[Subscriber]]] = defaultdict(lambda: defaultdict(list))
    for subscriber in subscribers:
        by_function[subscriber.function][repr(subscriber.call)].append(subscriber)
    for function, by_call in by_function.items():
        groups = list(by_call.values())
        added = _added(reader, function, [group[0].call for group in groups], replaced)
        for group, delivery in zip(groups, added, strict=True):
            yield from ((subscriber, delivery) for subscriber in group if delivery)


def _added(reader: Reader, function: Function, calls: Sequence[Call], replaced: frozenset[str]) -> list[Delivery]:
    """One query for all calls. If that fails, one each, so that no caller ends the subscription of another."""
    try:
        rows = reader.rows(function, reader.database.statements(function).added(calls, replaced, MAX_ROWS + 1))
        problem = f"more than {MAX_ROWS:,} events came at once" if len(rows) > MAX_ROWS else None
    except MillpondError as error:
        logging.getLogger(__name__).error("%s", error)
        problem = "the query of the subscription has failed"
    if problem:
        return [problem] if len(calls) == 1 else [_added(reader, function, [call], replaced)[0] for call in calls]
    results: list[list[Sequence[Any]]] = [[] for _ in calls]
    for row in rows:
        results[row[0]].append(row)
    return list(results)
