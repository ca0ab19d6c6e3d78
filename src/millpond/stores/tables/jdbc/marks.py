"""Marks in a database: one row for each table that Millpond writes, changed in the transaction of the write.

Each write gives the row a new revision, on condition that it still has the one that was read. That is also the lock.
"""

from __future__ import annotations

from collections.abc import Mapping
from uuid import uuid4

from millpond.diagnostics import WriteConflictError
from millpond.sql.types import STRING
from millpond.stores.tables.jdbc.dialect import TableName
from millpond.stores.tables.jdbc.session import DatabaseSession
from millpond.stores.tracking.marks import (
    Mark,
    decode_marks,
    encode_marks,
)

NAME = "millpond_marks"


class MarkRow:
    """Reads and writes the row that holds one table's marks."""

    def __init__(self, session: DatabaseSession, table: TableName, id_: str, revision: str | None = None) -> None:
        self._session = session
        self._id = id_
        self.revision = revision
        dialect = session.dialect
        self._name = table._replace(name=dialect.fold(NAME))
        self._table = dialect.qualified(self._name)
        self._key = table.name.lower() if dialect.ignores_case else table.name
        self._where = f"WHERE table_name = {dialect.literal(self._key)}"

    def read(self) -> dict[str, Mark]:
        session = self._session
        found = session.describe(self._name) and session.rows(
            f"SELECT revision, marks FROM {self._table} {self._where}"
        )
        [(self.revision, text)] = found or [(None, None)]
        return decode_marks(text, f"'{self._id}'") if text else {}

    def creation(self) -> str:
        dialect = self._session.dialect
        short = dialect.short_text
        long = dialect.long_text or dialect.native(STRING)
        return f"CREATE TABLE {self._table} (table_name {short} PRIMARY KEY, revision {short} NOT NULL, marks {long})"

    def prepare(self) -> None:
        """Creates the table of marks, which another run may be doing too."""
        session = self._session
        try:
            if not session.describe(self._name):
                session.execute(self.creation())
            session.commit()
        except session.failures(session.module):
            session.rollback()
            if not session.describe(self._name):
                raise

    def claim(self) -> None:
        """Waits for any other writer, and raises if there has been one."""
        session = self._session
        literal = self._session.dialect.literal
        old = self.revision
        self.revision = uuid4().hex
        if old:
            change = f"SET revision = {literal(self.revision)} {self._where} AND revision = {literal(old)}"
            is_ours = session.execute(f"UPDATE {self._table} {change}") == 1
        else:
            is_ours = self._insert(f"{literal(self._key)}, {literal(self.revision)}")
        if not is_ours:
            raise WriteConflictError(f"'{self._id}' changed during this run; nothing was written", hint="run again")

    def _insert(self, values: str) -> bool:
        session = self._session
        try:
            session.execute(f"INSERT INTO {self._table} (table_name, revision) VALUES ({values})")
        except session.failures(session.module) as error:
            if not session.is_about_data(session.module, error):
                raise
            return False
        return True

    def write(self, marks: Mapping[str, Mark]) -> None:
        """As a parameter, since a cursor can be longer than a literal may be."""
        import pyarrow as pa

        session = self._session
        columns = session.describe(self._name)
        session.execute(f"DELETE FROM {self._table} {self._where}")
        values = [pa.array([text]) for text in (self._key, self.revision, encode_marks(marks))]
        session.insert(self._table, columns, [pa.record_batch(values, names=[column.name for column in columns])])
