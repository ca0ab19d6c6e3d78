"""A database table or query as it is now: its columns, its rows, and which rows it takes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

from millpond.diagnostics import DataError, ProjectError, suggest
from millpond.engines import Frame
from millpond.sql import types as t
from millpond.stores.columns.evolution import wider
from millpond.stores.rows.pending import partitions_in, read_batches, selected
from millpond.stores.selection import EVERYTHING, PartitionValues, Selection
from millpond.stores.store import Contents, Lake
from millpond.stores.tables.jdbc.dialect import DatabaseColumn
from millpond.stores.tables.jdbc.filters import Filters, Need, all_of
from millpond.stores.tables.jdbc.frames import RemoteFrame, TableFetch
from millpond.stores.tables.jdbc.marks import MarkRow
from millpond.stores.tables.jdbc.session import DatabaseSession
from millpond.stores.tables.jdbc.settings import JdbcTableSettings
from millpond.stores.tracking.marks import Mark

if TYPE_CHECKING:
    import pyarrow as pa


class TableState(NamedTuple):
    columns: Sequence[DatabaseColumn]
    revision: str | None
    marks: dict[str, Mark]


class DatabaseReader(Contents):
    """Reads the rows and marks of a database table, as it was when it was opened."""

    store: JdbcTableSettings

    def __init__(self, store: JdbcTableSettings, lake: Lake) -> None:
        super().__init__(store, lake)
        self.connection = store.connection(lake)
        if not (usable := self.connection.usable()):
            raise ProjectError([*self.connection.problems(), *self.connection.lacks()])
        self.dialect = usable[0].dialect
        self.name = store.name_in(self.connection, self.dialect)
        self._query = (store.table.query or "").strip().rstrip(";")
        # The line break ends a comment on the query's last line.
        self.source = f"({self._query}\n) q" if self._query else self.dialect.qualified(self.name)
        self.left_out: set[str] = set()
        """Columns that the offered rows lack, in lower case."""

    @cached_property
    def state(self) -> TableState:
        """Looked at on first use, and not before, as `preReadSql` may make what a query reads."""
        store = self.store
        query = self._query
        with self.session("read", "query" if query else "name") as session:
            row = MarkRow(session, self.name, store.id)
            # Before any row is read, so that a write in between shows as a conflict. A source may not let us look.
            marks = row.read() if store.id in self.lake.pipeline.writers and not query else {}
            columns = self.retyped(session.describe_query(f"{query}\n") if query else session.describe(self.name))
        return TableState(columns, row.revision, marks if columns else {})  # Those of a dropped table no longer count.

    @property
    def described(self) -> Sequence[DatabaseColumn]:
        return self.state.columns

    def session(
        self, verb: str, field: str = "name", *, writing: bool = False
    ) -> AbstractContextManager[DatabaseSession]:
        origin = self.store.table.origin_of(field)
        return self.connection.session(self.lake, f"{verb} '{self.store.id}'", origin, writing=writing)

    def retyped(self, columns: Sequence[DatabaseColumn]) -> list[DatabaseColumn]:
        """With the types of `customSchema`."""
        store = self.store
        names = [column.name.lower() for column in columns]
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise DataError(f"'{store.id}' has several columns named '{repeated}'", store.origin, "rename one with AS")
        custom = {name.lower(): type_ for name, type_ in store.custom_schema() or ()}
        if columns and (unknown := next((name for name in custom if name not in names), None)):
            message = f"customSchema names '{unknown}', which '{store.id}' lacks"
            raise ProjectError(message, store.origin_of("jdbc_options"), suggest(unknown, names))
        return [
            self.dialect.retyped(column, custom[name]) if custom.get(name, column.type) != column.type else column
            for name, column in zip(names, columns, strict=True)
        ]

    @property
    def place(self) -> str:
        return f" as the table {self.name} of '{self.connection.id}'"

    @property
    def hint_if_missing(self) -> str | None:
        written = self.store.table.name
        if self._query or written in str(self.name) or written.lower() not in str(self.name).lower():
            return None
        return f"""to keep the letter case of its name, put that in quotes: table.name = "\\"{written}\\"\""""

    @property
    def exists(self) -> bool:
        return bool(self.described)

    def columns(self) -> t.Schema | None:
        return _schema(self.described) if self.described else None

    @cached_property
    def typed(self) -> Sequence[DatabaseColumn]:
        """Its columns, none of which has an unknown type."""
        if all(column.type != t.UNKNOWN for column in self.described):
            return self.described
        with self.session("read") as session:
            return session.resolve(self.source, self.described)

    @cached_property
    def filters(self) -> Filters:
        return Filters(self.dialect, self.typed, self.typing(_schema(self.typed)))

    def marks(self) -> Mapping[str, Mark]:
        return self.state.marks

    def is_empty(self) -> bool:
        """A query is not run for this, as even its first row may take long."""
        if self._query:
            return False
        if not self.exists:
            return True
        with self.session("read") as session:
            return not session.rows(self.dialect.first_row.format(self.source))

    def read(self, selection: Selection = EVERYTHING) -> Frame | None:
        if not self.exists:
            return None
        source = TableFetch(partial(self._fetch, selection), self.filters.of_query, self._count)
        return selected(self.lake.engine, RemoteFrame(_schema(self.typed), source, Need()), selection)

    def _count(self) -> int:
        with self.session("read") as session:
            return int(session.rows(f"SELECT count(*) FROM {self.source}")[0][0])

    def read_where(self, selection: Selection, condition: str | None, numbers: Mapping[str, str]) -> Frame:
        """Fetches now. The condition and `numbers`, which are more columns by their names, are the database's SQL."""
        return selected(self.lake.engine, self._fetch(selection, Need(None, condition), numbers=numbers), selection)

    def read_columns(self, names: Sequence[str], selection: Selection) -> Frame:
        """Fetches now. The other columns are null."""
        needed = frozenset(name.lower() for name in (*names, *(range_.column for range_ in selection.ranges)))
        return selected(self.lake.engine, self._fetch(selection, Need(needed)), selection)

    def partitions(self) -> list[PartitionValues]:
        names = self.store.partition_columns
        if not names or not self.exists:
            return []
        return partitions_in(self.lake.engine, self.read_partition_groups({}), names)

    def read_partition_groups(self, aggregates: Mapping[str, str]) -> Frame:
        """At least one row for each partition. `aggregates` are numbers in the database's SQL, by their names."""
        names = frozenset(map(str.lower, self.store.partition_columns))
        return self._fetch(EVERYTHING, Need(names), is_grouped=True, numbers=aggregates)

    def _fetch(
        self, selection: Selection, need: Need, *, is_grouped: bool = False, numbers: Mapping[str, str] | None = None
    ) -> Frame:
        columns = [column for column in self.typed if need.columns is None or column.name.lower() in need.columns]
        columns = columns or [self.typed[0]]
        values = [column.read.format(self.dialect.quote(column.name)) for column in columns]
        computed = [DatabaseColumn(name, "bigint", t.BIGINT) for name in numbers or ()]
        schema = _schema([*self.typed, *computed])
        statement = f"SELECT {', '.join([*values, *(numbers or {}).values()])} FROM {self.source}"
        if condition := all_of([self.filters.of_selection(selection), need.condition]):
            statement += f" WHERE {condition}"
        if is_grouped:  # Under its own collation, `a` and `A` could be one partition.
            texts = [value for value, column in zip(values, columns, strict=True) if column.type == t.STRING]
            statement += f" GROUP BY {', '.join([*values, *map(self.dialect.exact.format, texts)])}"
        batches = self._batches(statement, [*columns, *computed], schema)
        return read_batches(self.lake.engine, schema, batches)

    def _batches(self, statement: str, columns: Sequence[DatabaseColumn], given: t.Schema) -> Iterator[pa.RecordBatch]:
        import pyarrow as pa

        from millpond.engines.arrow import arrow_schema
        from millpond.stores.tables.jdbc.values import from_database, in_microseconds

        schema = arrow_schema(given)
        truncates = (self.store.option("truncateToMicroseconds") or "").lower() == "true"
        with (
            self.session("read", "query" if self.store.table.query else "name") as session,
            closing(session.fetch(statement, self.store.jdbc_fetch_size)) as batches,
        ):
            for arrays in batches:
                delivered = map(in_microseconds, arrays, columns) if truncates else arrays
                pairs = zip(delivered, columns, strict=False)
                found = {column.name: from_database(values, column, self.store) for values, column in pairs}
                whole = [found[f.name] if f.name in found else pa.nulls(len(arrays[0]), f.type) for f in schema]
                yield pa.record_batch(whole, schema=schema)

    def execute(self, statement: str) -> None:
        with self.session("run the SQL of", writing=True) as session:
            session.begin()
            session.script(statement)
            session.commit()

    def accept(self, schema: t.Schema, *, replacing: bool) -> t.Schema:
        return self.fitted(self.described, schema)

    def fitted(self, columns: Sequence[DatabaseColumn], schema: t.Schema) -> t.Schema:
        """The columns to write in. One that the database fills may be left out; none is ever dropped."""
        stored = []
        given = {field.name.lower(): field for field in schema}
        for column in columns:
            if field := given.get(column.name.lower()):
                agreed = _agreed(column.type, field.type)
                given[column.name.lower()] = t.Field(field.name, agreed or field.type)
                stored.append(t.Field(column.name, agreed or column.type))
            elif not column.filled:
                self.left_out.add(column.name.lower())
                stored.append(t.Field(column.name, t.STRING if column.type == t.UNKNOWN else column.type))
        before = t.Schema(tuple(stored)) if columns else None
        return self.store.evolve(before, t.Schema(tuple(given.values())), replacing=False)


def _schema(columns: Sequence[DatabaseColumn]) -> t.Schema:
    return t.Schema(tuple(t.Field(column.name, column.type) for column in columns))


def _agreed(stored: t.DataType, given: t.DataType) -> t.DataType | None:
    """Where a column takes values of another type. Each number is checked on its way in."""
    if stored == t.UNKNOWN:
        return given
    if isinstance(stored, t.ArrayType) and isinstance(given, t.ArrayType):
        element = _agreed(stored.element, given.element)
        return t.ArrayType(element) if element else None
    if stored in (t.TIMESTAMP, t.TIMESTAMP_NTZ) and given in t.DATETIMES:
        return stored
    if all(type_ in t.INTEGERS or isinstance(type_, t.DecimalType) for type_ in (stored, given)):
        return wider(stored, given) or max(stored, given, key=lambda type_: getattr(type_, "scale", 0))
    return None
