"""The statements that delete and update rows by key, by way of temporary tables."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING
from uuid import uuid4

from millpond.diagnostics import WriteConflictError
from millpond.engines import Frame, trees
from millpond.sql import types as t
from millpond.stores.change import Keys
from millpond.stores.rows.pending import distinct
from millpond.stores.selection import Range
from millpond.stores.tables.jdbc.dialect import DatabaseColumn
from millpond.stores.tables.jdbc.reader import DatabaseReader
from millpond.stores.tables.jdbc.session import DatabaseSession
from millpond.stores.tables.jdbc.spelling import compared_names

if TYPE_CHECKING:
    import pyarrow as pa


_INDEXED_COLUMNS = 6


class DatabaseWriter:
    """Inserts, deletes and updates the rows of one table."""

    def __init__(self, table: DatabaseReader, session: DatabaseSession, columns: Sequence[DatabaseColumn]) -> None:
        self._table = table
        self._session = session
        self._engine = table.lake.engine
        self._dialect = session.dialect
        self._columns = {column.name.lower(): column for column in columns}
        self._name = self._dialect.quote(table.name.name)

    def insert(self, into: str, frame: Frame) -> None:
        columns = self._named(frame.schema.names)
        self._session.insert(into, columns, self._batches(frame, columns))

    def deletion(self, keys: Keys, count: int) -> list[str]:
        """Loads the keys, and gives the statements to run."""
        names = keys.frame.schema.names
        temporary = self._load(keys.frame, names)
        within = [self._within(range_) for range_ in keys.within.ranges]
        conditions = [
            " AND ".join([*within, f"EXISTS (SELECT 1 FROM {temporary} WHERE {match})"])
            for match in self._matches(keys.frame, names, temporary)
        ]
        self._expect(count, conditions, names)
        return [f"DELETE FROM {self._table.source} WHERE {condition}" for condition in conditions]

    def update(self, rows: Frame, key: Sequence[str]) -> list[str]:
        """Loads the rows, and gives the statements to run."""
        dialect = self._dialect
        keyed = self._named(key)
        names = [dialect.quote(column.name) for column in self._named(rows.schema.names) if column not in keyed]
        if not names or not (count := self._engine.count(rows)):
            return []
        temporary = self._load(rows, key)
        matches = self._matches(rows, key, temporary)
        self._expect(count, [f"EXISTS (SELECT 1 FROM {temporary} WHERE {match})" for match in matches], key)
        assignments = ", ".join(
            f"{dialect.assigned.format(name=self._name, column=name)} = {temporary}.{name}" for name in names
        )
        words = {"table": self._table.source, "temporary": temporary, "assignments": assignments}
        return [dialect.update.format(**words, match=match) for match in matches]

    def _named(self, names: Sequence[str]) -> list[DatabaseColumn]:
        return [self._columns[name.lower()] for name in names]

    def _batches(self, frame: Frame, columns: Sequence[DatabaseColumn]) -> Iterator[pa.RecordBatch]:
        import pyarrow as pa

        from millpond.stores.tables.jdbc.round_trip import RoundTrip
        from millpond.stores.tables.jdbc.values import for_database

        store = self._table.store
        round_trip = RoundTrip(self._table, self._session, compared_names(self._table, [*self._columns.values()]))
        for whole in self._engine.to_arrow(frame):
            for start in range(0, whole.num_rows, store.jdbc_fetch_size):
                pairs = zip(whole.slice(start, store.jdbc_fetch_size).columns, columns, strict=True)
                arrays = [for_database(values, column, self._dialect, store) for values, column in pairs]
                for values, column in zip(arrays, columns, strict=True):
                    round_trip.check(values, column)
                yield pa.record_batch(arrays, names=whole.schema.names)

    def _load(self, frame: Frame, key: Sequence[str]) -> str:
        dialect = self._dialect
        session = self._session
        words = {
            "temporary": dialect.temporary_name.format(f"millpond_{uuid4().hex[:12]}"),
            "table": self._table.source,
            "columns": session.names(self._named(frame.schema.names)),
            "index": ", ".join(map(self._indexed, self._named(key)[:_INDEXED_COLUMNS])),
        }
        for statement in dialect.temporary:
            session.execute(statement.format(**words))
        self.insert(words["temporary"], frame)
        if dialect.loaded:
            session.execute(dialect.loaded.format(**words))
        return words["temporary"]

    def _indexed(self, column: DatabaseColumn) -> str:
        name = self._dialect.quote(column.name)
        prefix = self._dialect.index_prefix
        is_long = (column.length or 0) > (prefix or 0) or re.match(r"\w*(text|blob)\b", column.native)
        return f"{name}({prefix})" if prefix and is_long else name

    def _matches(self, frame: Frame, key: Sequence[str], temporary: str) -> list[str]:
        """A condition for each pattern of nulls in the keys, as no database can hash or index "null equals null"."""
        nulls = (trees.named(trees.is_null(trees.column(name)), name) for name in key)
        patterns = self._engine.rows(distinct(self._engine, frame, *nulls))
        return [
            " AND ".join(self._same(*pair, temporary) for pair in zip(self._named(key), pattern, strict=True))
            for pattern in patterns
        ]

    def _same(self, column: DatabaseColumn, is_null: bool, temporary: str) -> str:
        new, old = (f"{table}.{self._dialect.quote(column.name)}" for table in (temporary, self._name))
        if is_null:
            return f"{new} IS NULL AND {old} IS NULL"
        if column.type != t.STRING:
            return f"{new} = {old}"
        # The first half can use an index. Alone, it would take `a`, `A`, `ä` and `a ` for one key.
        return f"{new} = {old} AND {self._dialect.exact.format(new)} = {self._dialect.exact.format(old)}"

    def _within(self, range_: Range) -> str:
        name = self._dialect.quote(self._columns[range_.column.lower()].name)
        bounds = ((">=", range_.low), ("<", range_.below), ("<=", range_.high))
        inside = [f"{name} {sign} {self._dialect.literal(bound)}" for sign, bound in bounds if bound is not None]
        return f"({' AND '.join(inside) or '1 = 1'}{f' OR {name} IS NULL' * range_.with_nulls})"

    def _expect(self, count: int, conditions: Sequence[str], key: Sequence[str]) -> None:
        """The database must find the very rows that the engine has."""
        queries = (f"SELECT count(*) FROM {self._table.source} WHERE {condition}" for condition in conditions)
        if (found := sum(int(self._session.rows(query)[0][0]) for query in queries)) != count:
            store = self._table.store
            message = f"{count:,} rows of '{store.id}' were to be replaced, but {self._dialect.name} finds {found:,}"
            hint = f"if nobody else has written it, it compares {', '.join(key)} in a way of its own; else run again"
            raise WriteConflictError(f"{message}; nothing was written", store.origin, hint)
