"""Tells subscribers of the rows that a change of the tables has added."""

from __future__ import annotations

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from millpond.api.execution.statements import Call
from millpond.api.live.database import ADDED, REMOVED, Database, RowDelta
from millpond.api.schema.service import MAX_ROWS
from millpond.diagnostics import MillpondError
from millpond.engines.duckdb.connection import identifier
from millpond.sqrl.script import Function

_BEFORE = "before "

Delivery = Sequence[Sequence[Any]] | str
"""New rows, or why there will be no more."""
_Versions = tuple[Mapping[str, str], Mapping[str, str] | None]
"""By data object, the tables for the rows after a change, and for those before it."""


@dataclass(eq=False)
class Subscriber:
    """One caller's subscription, with the function that delivers rows to it."""

    function: Function
    call: Call
    deliver: Callable[[Delivery], None]
    """Must not block."""


class Publisher:
    """Keeps the subscribers, and sends each the new rows that it has asked for."""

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

    def publish(self, changes: Mapping[str, RowDelta]) -> None:
        """To be called after each change of the tables, and before the next."""
        by_function: dict[Function, dict[str, list[Subscriber]]] = defaultdict(lambda: defaultdict(list))
        with self._lock:
            for subscriber in self._subscribers:
                if not changes.keys().isdisjoint(subscriber.function.reads):
                    by_function[subscriber.function][repr(subscriber.call)].append(subscriber)
        for function, by_call in by_function.items():
            groups = list(by_call.values())
            versions = self._versions(function, {id_: changes[id_] for id_ in function.reads if id_ in changes})
            added = self._added(function, [group[0].call for group in groups], versions)
            for group, delivery in zip(groups, added, strict=True):
                for subscriber in group if delivery else ():
                    if isinstance(delivery, str):
                        self.remove(subscriber)
                    subscriber.deliver(delivery)

    def _versions(self, function: Function, changes: Mapping[str, RowDelta]) -> _Versions:
        """Just the changed rows, where they are enough. Otherwise the tables as they are, and as they were."""
        kinds = {bool(delta.removed) for delta in changes.values()}
        if len(kinds) == 1 and self._database.statements(function).is_row_wise(frozenset(changes)):
            removed = {id_: REMOVED + id_ for id_ in changes} if True in kinds else None
            return {id_: ADDED + id_ for id_ in changes}, removed
        with self._database.writing() as writer:
            for id_, delta in changes.items():
                rows = f"FROM {identifier(id_)} EXCEPT ALL FROM {identifier(ADDED + id_)}"
                if delta.removed:
                    rows = f"({rows}) UNION ALL FROM {identifier(REMOVED + id_)}"
                writer.run(f"CREATE OR REPLACE VIEW {identifier(_BEFORE + id_)} AS {rows}")
        return {}, {id_: _BEFORE + id_ for id_ in changes}

    def _added(self, function: Function, calls: Sequence[Call], versions: _Versions) -> list[Delivery]:
        """One query for all calls. If that fails, one each, so that no caller ends the subscription of another."""
        try:
            with self._database.reading() as reader:
                rows = reader.rows(function, self._database.statements(function).added(calls, *versions, MAX_ROWS + 1))
            problem = f"more than {MAX_ROWS:,} events came at once" if len(rows) > MAX_ROWS else None
        except MillpondError as error:
            logging.getLogger(__name__).error("%s", error)
            problem = "the query of the subscription has failed"
        if problem:
            return [problem] if len(calls) == 1 else [self._added(function, [call], versions)[0] for call in calls]
        results: list[list[Sequence[Any]]] = [[] for _ in calls]
        for row in rows:
            results[row[0]].append(row)
        return list(results)
