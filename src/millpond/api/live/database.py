"""The tables that requests read. Each reader sees one version of all of them, however long it takes."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from millpond import sql
from millpond.api.execution.statements import Bound, Statements
from millpond.api.schema.service import LimitExceeded
from millpond.diagnostics import DataError, RunError
from millpond.engines import Engine, Frame
from millpond.engines.duckdb.connection import first_sentence, identifier
from millpond.engines.duckdb.engine import DuckDBEngine
from millpond.sql.flink.streams import with_all_closed
from millpond.sql.types import Schema
from millpond.sqrl.script import Function

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# Before the name of a table, these give the names of the tables that its last change has left.
ADDED = "added "
REMOVED = "removed "
NEXT = "next "

_INTERRUPT_SECONDS = 0.05


class RowDelta(NamedTuple):
    """How many rows a change has added to a table and removed from it. A row may be among both."""

    added: int
    removed: int


def table_frame(name: str, schema: Schema) -> Frame:
    """A table of the database, for the engine to plan queries over."""
    return Frame(schema, handle=f"SELECT * FROM {identifier(name)}")


class Database:
    """The served tables, which lie in the embedded engine's own database."""

    def __init__(self, stored: Mapping[str, Schema], engine: Engine, *, is_test: bool = False) -> None:
        """In a test, the clock stands still and all windows are closed."""
        assert isinstance(engine, DuckDBEngine)
        self.stored = stored
        self.engine = engine
        self.is_test = is_test
        self._session = engine.session if is_test else replace(engine.session, now=None)
        self._statements: dict[Function, Statements] = {}
        self._lock = threading.Lock()
        self.root = engine.database

    def statements(self, function: Function) -> Statements:
        if function not in self._statements:
            own = replace(function, body=with_all_closed(function.body)) if self.is_test else function
            self._statements[function] = Statements(own, self.stored, self._session)
        return self._statements[function]

    def prepare(self, function: Function) -> None:
        """Before any reading, as a transaction does not see the Python functions that are added after its start."""
        self.statements(function).ranked()
        with self._lock:
            for query in self.statements(function).queries:
                sql.prepare_duckdb(self.root, query)

    @contextmanager
    def reading(self, seconds: float | None = None) -> Iterator[Reader]:
        reader = Reader(self, seconds)
        try:
            yield reader
        finally:
            reader.end()

    @contextmanager
    def writing(self) -> Iterator[Reader]:
        """A transaction, whose changes all show at once if the block succeeds. One caller at a time."""
        with self.reading() as writer:
            yield writer
            writer.run("COMMIT")


class Reader:
    """One transaction. It begins with its first statement, so a request that has none costs nothing."""

    def __init__(self, database: Database, seconds: float | None) -> None:
        self.database = database
        self._seconds = seconds
        self._deadline = time.monotonic() + seconds if seconds else None
        self._closing = ExitStack()

    @cached_property
    def _connection(self) -> DuckDBPyConnection:
        connection = self._closing.enter_context(self.database.root.cursor())
        connection.begin()
        if self._deadline:
            ended = threading.Event()
            watch = threading.Thread(target=_interrupt_after, args=[self._deadline, connection, ended], daemon=True)
            watch.start()
            self._closing.callback(watch.join)
            self._closing.callback(ended.set)
        return connection

    @property
    def is_late(self) -> bool:
        return self._deadline is not None and time.monotonic() >= self._deadline

    def check_time(self) -> None:
        if self.is_late:
            raise LimitExceeded(f"the request took more than {self._seconds:g} s")

    def rows(self, function: Function, statement: Bound) -> list[tuple[Any, ...]]:
        try:
            return self.run(*statement)
        except RunError as error:
            raise DataError(error.diagnostics[0].message, function.origin) from error

    def run(self, text: str, values: Mapping[str, Any] | None = None) -> list[tuple[Any, ...]]:
        import duckdb

        self.check_time()
        try:
            return self._connection.execute(text, values).fetchall()
        except duckdb.Error as error:
            self.check_time()
            raise RunError(first_sentence(error)) from error

    def end(self) -> None:
        self._closing.close()


def only_value(reader: Reader, table: str) -> int | None:
    value: int | None = reader.run(f"FROM {identifier(table)}")[0][0]
    return value


def _interrupt_after(deadline: float, connection: DuckDBPyConnection, ended: threading.Event) -> None:
    pause = deadline - time.monotonic()
    while not ended.wait(pause):  # Again and again, as one that falls between two queries is lost.
        connection.interrupt()
        pause = _INTERRUPT_SECONDS
