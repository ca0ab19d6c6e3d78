"""The tables that requests read. Each reader sees one version of all of them, however long it takes."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from millpond import sql
from millpond.api.execution.statements import NEXT, Bound, Statements
from millpond.api.schema.service import LimitExceeded
from millpond.diagnostics import DataError, RunError
from millpond.engines import Engine, Frame
from millpond.engines.duckdb.connection import connect, first_sentence, identifier, string
from millpond.engines.scratch import Scratch
from millpond.sql.types import Schema
from millpond.sqrl.script import Function
from millpond.stores.evolution import conform

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_INTERRUPT_SECONDS = 0.05


class Database:
    def __init__(self, stored: Mapping[str, Schema], session: sql.Session, scratch: Scratch) -> None:
        """Without a time in `session`, each query reads the clock."""
        self.stored = stored
        self._session = session
        self._statements: dict[Function, Statements] = {}
        self._lock = threading.Lock()
        self._root = connect()
        self._root.execute(f"SET GLOBAL TimeZone = {string(session.time_zone)}")
        self._root.execute(f"SET GLOBAL temp_directory = {string(str(scratch.root() / 'served'))}")

    def statements(self, function: Function) -> Statements:
        if function not in self._statements:
            self._statements[function] = Statements(function, self.stored, self._session)
        return self._statements[function]

    def prepare(self, function: Function) -> None:
        """Before any reading, as a transaction does not see the Python functions that are added after its start."""
        self.statements(function).ranked()
        with self._lock:
            for query in self.statements(function).queries:
                sql.prepare_duckdb(self._root, query)

    @contextmanager
    def reading(self, seconds: float | None = None) -> Iterator[Reader]:
        with self._root.cursor() as connection:
            connection.begin()
            reader = Reader(self, connection, seconds)
            try:
                yield reader
            finally:
                reader.end()

    @contextmanager
    def replacing(self, engine: Engine, frames: Mapping[str, Frame]) -> Iterator[Reader]:
        """Inside the block, the old and the next tables can be compared. At its end, all of them switch at once.

        One caller at a time. The block is in no transaction, which a failed query would end.
        """
        with self._root.cursor() as connection:
            reader = Reader(self, connection, None)
            for id_, frame in frames.items():
                rows = engine.to_arrow(conform(engine, frame, self.stored[id_]))
                columns = ", ".join(f"{identifier(name)} {sql.duckdb_type(type_)}" for name, type_ in self.stored[id_])
                reader.run(f"CREATE OR REPLACE TABLE {identifier(NEXT + id_)} ({columns})")
                connection.register("_mp_rows", rows)
                reader.run(f"INSERT INTO {identifier(NEXT + id_)} SELECT * FROM _mp_rows")
            yield reader
            reader.run("BEGIN")
            for id_ in frames:
                reader.run(f"DROP TABLE IF EXISTS {identifier(id_)}")
                reader.run(f"ALTER TABLE {identifier(NEXT + id_)} RENAME TO {identifier(id_)}")
            reader.run("COMMIT")

    def close(self) -> None:
        self._root.close()


class Reader:
    def __init__(self, database: Database, connection: DuckDBPyConnection, seconds: float | None) -> None:
        self.database = database
        self.connection = connection
        self._seconds = seconds
        self._deadline = time.monotonic() + seconds if seconds else None
        self._ended = threading.Event()
        self._watch = threading.Thread(target=self._interrupt_when_late, daemon=True)
        if seconds:
            self._watch.start()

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
            return self.connection.execute(text, values).fetchall()
        except duckdb.Error as error:
            self.check_time()
            raise RunError(first_sentence(error)) from error

    def end(self) -> None:
        self._ended.set()
        if self._seconds:
            self._watch.join()

    def _interrupt_when_late(self) -> None:
        pause = self._seconds
        while not self._ended.wait(pause):  # Again and again, as one that falls between two queries is lost.
            self.connection.interrupt()
            pause = _INTERRUPT_SECONDS
