"""One connection to a database. What a driver does differently from Python's DB-API, its subclass overrides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from millpond.stores.tables.jdbc.dialect import DatabaseColumn, Dialect, TableName
from millpond.stores.tables.jdbc.urls import DatabaseUrl

if TYPE_CHECKING:
    import pyarrow as pa


class DatabaseSession(ABC):
    """Nothing lasts until `commit`."""

    dialect: ClassVar[Dialect]
    driver: ClassVar[str]
    extra: ClassVar[str] = ""
    opening: ClassVar[Sequence[str]] = ()
    """Statements that keep the server's own settings from changing values."""
    read_only: ClassVar[str | None] = None

    def __init__(self, module: Any, address: DatabaseUrl, base: Path, *, writing: bool) -> None:
        """`base` is where relative paths start from."""
        self.module = module
        self.address = address
        self.connection = self.connect(base, writing=writing)

    @staticmethod
    @abstractmethod
    def parse(url: str) -> DatabaseUrl:
        """Raises `UrlError`."""

    @abstractmethod
    def connect(self, base: Path, *, writing: bool) -> Any: ...

    @abstractmethod
    def describe(self, table: TableName) -> list[DatabaseColumn]:
        """Empty if there is no such table."""

    @abstractmethod
    def describe_query(self, query: str) -> list[DatabaseColumn]: ...

    def resolve(self, source: str, columns: Sequence[DatabaseColumn]) -> Sequence[DatabaseColumn]:
        """Finds the types that only the rows can tell."""
        return columns

    def obstacle(self, table: TableName) -> str | None:
        """Why a write to the table could not be undone."""
        return None

    @abstractmethod
    def primary_key(self, table: TableName) -> list[str]:
        """The columns of the table's own primary key, in the same order each time. Empty if it has none."""

    def storage_id(self, table: TableName) -> str | None:
        """Changes when the table is truncated or made again, and perhaps at other times."""
        return None

    def oldest_transaction(self) -> datetime | None:
        """When the oldest transaction began that has written and is still open, if the database tells."""
        return None

    @abstractmethod
    def cascading_tables(self, table: TableName) -> list[TableName]:
        """The other tables in which a delete from this one would delete or change rows."""

    def advance_sequences(self, table: TableName, columns: Sequence[DatabaseColumn]) -> None:
        """Makes the database number its next rows after those that we have given numbers. Most do so unasked."""
        return

    @classmethod
    def failures(cls, module: Any) -> tuple[type[Exception], ...]:
        return (module.Error,)

    @classmethod
    def explain(cls, error: Exception) -> str:
        return str(error)

    @classmethod
    def is_about_data(cls, module: Any, error: Exception) -> bool:
        return isinstance(error, module.IntegrityError | module.DataError)

    def execute(self, statement: str) -> int:
        """Gives the number of rows that it has matched."""
        with closing(self.connection.cursor()) as cursor:
            cursor.execute(statement)
            return int(cursor.rowcount)

    def script(self, text: str) -> None:
        """A user's statements. An error in a later one shows only when its result is asked for."""
        with closing(self.connection.cursor()) as cursor:
            cursor.execute(text)
            while cursor.nextset():
                pass

    def query(self, statement: str) -> Any:
        """A cursor that streams the rows."""
        cursor = self.connection.cursor()
        cursor.execute(statement)
        return cursor

    def rows(self, statement: str) -> list[tuple[Any, ...]]:
        with closing(self.query(statement)) as cursor:
            return [tuple(row) for row in cursor.fetchall()]

    def fetch(self, statement: str, batch_rows: int) -> Generator[Sequence[pa.Array], None, None]:
        """Batches of columns, in whatever types the driver gives."""
        from millpond.stores.tables.jdbc.values import loose_array

        cursor = self.query(statement)
        while rows := cursor.fetchmany(batch_rows):
            yield [loose_array(values) for values in zip(*rows, strict=True)]
        cursor.close()

    def insert(self, table: str, columns: Sequence[DatabaseColumn], batches: Iterable[pa.RecordBatch]) -> None:
        statement = self.insertion(table, columns)
        for batch in batches:
            with closing(self.connection.cursor()) as cursor:
                self.declare(cursor, columns)
                cursor.executemany(statement, list(zip(*map(self.parameters, batch.columns), strict=True)))

    def insertion(self, table: str, columns: Sequence[DatabaseColumn]) -> str:
        return f"INSERT INTO {table} ({self.names(columns)}) VALUES ({', '.join('?' for _ in columns)})"

    def declare(self, cursor: Any, columns: Sequence[DatabaseColumn]) -> None:
        """Tells the driver the types of parameters, where it would guess them wrong."""
        return

    def parameters(self, values: pa.Array) -> list[Any]:
        """Timestamps go as UTC, without a zone."""
        import pyarrow as pa

        return list((values.cast(pa.timestamp("us")) if pa.types.is_timestamp(values.type) else values).to_pylist())

    def names(self, columns: Iterable[DatabaseColumn]) -> str:
        return ", ".join(self.dialect.quote(column.name) for column in columns)

    def begin(self) -> None:
        """Most drivers begin a transaction by themselves."""
        return

    def commit(self) -> None:
        self.connection.commit()

    def rollback(self) -> None:
        self.connection.rollback()

    def close(self) -> None:
        """Undoes what was not committed."""
        self.connection.close()
