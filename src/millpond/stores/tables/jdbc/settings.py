"""The settings of a database table."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, ClassVar

from pydantic import Field as Setting

from millpond import sql
from millpond.diagnostics import Diagnostic, ProjectError, suggest
from millpond.model import Local
from millpond.sql import types as t
from millpond.stores.setting_checks import missing_columns
from millpond.stores.store import Ability, Lake
from millpond.stores.tables.base import TableStore
from millpond.stores.tables.jdbc.connection import JdbcTableConnection
from millpond.stores.tables.jdbc.dialect import Dialect, TableName

_OPTIONS = ("customSchema", "createTableOptions", "truncateToMicroseconds")

_TUNING = (
    *("batchsize", "fetchsize", "isolationLevel", "lowerBound", "numPartitions", "partitionColumn", "upperBound"),
    *("pushDownAggregate", "pushDownLimit", "pushDownPredicate", "queryTimeout", "truncate", "driver"),
)

_ELSEWHERE = {
    "createtablecolumntypes": "create the table with createSql",
    "sessioninitstatement": "use the connection's connectionInitSql",
}


class JdbcTableSettings(TableStore):
    """All of a JdbcTableDataObject but opening it, so that the code which reads and writes it can depend on this."""

    ignored_settings = "connection_id incremental_look_back verify_passed_rows jdbc_fetch_size"
    reading_settings = "incremental_output_expr"
    writing_settings = "create_sql"
    sql_settings = "incremental_output_expr"
    database_sql_settings = "create_sql"
    runs_sql: ClassVar[bool] = True
    keeps_marks: ClassVar[bool] = True

    connection_id: str
    """A JdbcTableConnection."""
    create_sql: Local | None = None
    """Creates the table, in the first write that finds it missing. Without it, the rows give the columns."""
    virtual_partitions: tuple[str, ...] = ()
    """Ordinary columns whose values count as partitions."""
    incremental_output_expr: str | None = None
    """For DataObjectStateIncrementalMode: a column, or a Spark SQL expression, that is greater in newer rows."""
    incremental_look_back: Annotated[int, Setting(ge=0)] | None = None
    """How far below its greatest value every run fetches rows again: in seconds for a time, else as a number.

    The default is 300 for a timestamp, 1000 for a number that is the primary key, and otherwise 0.
    """
    verify_passed_rows: bool = True
    """Have the database sum up the rows below the look-back on each run, to find those that came late or changed.

    For PartitionDiffMode, it sums up each partition. Turn it off only for a table that is too large to scan, and in
    which no row comes or changes once a run has passed it.
    """
    jdbc_fetch_size: Annotated[int, Setting(gt=0)] = 10_000
    """Rows that travel together. PostgreSQL is read in batches of 8 MiB instead."""
    jdbc_options: Mapping[str, str] = {}
    """`customSchema` gives some columns other types, as DDL. `createTableOptions` follows a generated CREATE TABLE.

    `truncateToMicroseconds = true` cuts off the further digits of a timestamp, which are otherwise an error.
    """

    @property
    def partition_columns(self) -> Sequence[str]:
        return self.virtual_partitions

    @property
    def has_range_checksums(self) -> bool:
        return self.verify_passed_rows

    @property
    def is_drained(self) -> bool:
        return bool(self.pre_write_sql or self.post_write_sql)

    def address(self, lake: Lake) -> str:
        connection = self.connection(lake)
        if not (usable := connection.usable()):
            return super().address(lake)
        session, url = usable
        name = str(self.name_in(connection, session.dialect))
        return f"{url.place.rstrip('/')}/{name.lower() if session.dialect.ignores_case else name}"

    def can(self, ability: Ability) -> bool:
        return self.incremental_output_expr is not None if ability == "read increments" else super().can(ability)

    def connection(self, lake: Lake) -> JdbcTableConnection:
        connection = lake.connection(self, JdbcTableConnection)
        assert connection
        return connection

    def name_in(self, connection: JdbcTableConnection, dialect: Dialect) -> TableName:
        table = self.table
        name = dialect.table_name(table.catalog or connection.catalog, table.db or connection.db, table.name)
        return TableName(name.name, *name[1 : dialect.name_parts])

    def option(self, name: str) -> str | None:
        return next((value for key, value in self.jdbc_options.items() if key.lower() == name.lower()), None)

    def custom_schema(self) -> t.Schema | None:
        key = next((key for key in self.jdbc_options if key.lower() == "customschema"), None)
        return sql.parse_schema(self.text_of("jdbc_options", key)) if key else None

    def _dialect(self, lake: Lake) -> Dialect | None:
        connection = lake.pipeline.connections.get(self.connection_id)
        usable = connection.usable() if isinstance(connection, JdbcTableConnection) else None
        return usable[0].dialect if usable else None

    def is_local(self, lake: Lake) -> bool:
        """A SQLite file is, unless opening it would run statements or need a secret."""
        if lake.pipeline.confined or not (dialect := self._dialect(lake)) or not dialect.is_a_file:
            return False
        connection = self.connection(lake)
        return not (connection.connection_init_sql or connection.auth_mode or self.pre_read_sql)

    def problems(self) -> Iterator[Diagnostic]:
        yield from super().problems()
        if not self.table.name.strip(". "):
            yield self.table.problem("name", "the table's name is empty")
        known = {name.lower() for name in (*_OPTIONS, *_TUNING)}
        for name in (name for name in self.jdbc_options if name.lower() not in known):
            hint = _ELSEWHERE.get(name.lower()) or suggest(name, _OPTIONS) or "a driver's parameters go into the url"
            yield Diagnostic(f"unknown JDBC option '{name}'", self.origin_of("jdbc_options", name), hint)

    def check(self, lake: Lake) -> Iterator[Diagnostic]:
        yield from super().check(lake)
        self.connection(lake)
        self.custom_schema()
        if self.incremental_output_expr is not None:
            sql.parse_expression(self.text_of("incremental_output_expr"))
        if not (writers := lake.pipeline.writers.get(self.id)):
            return
        if self.table.query:
            yield self.table.problem("query", f"'{self.id}' is a query, so '{writers[0]}' cannot write it")
        for other in lake.pipeline.data_objects.values():
            is_earlier = other.id < self.id and other.id in lake.pipeline.writers
            if is_earlier and isinstance(other, JdbcTableSettings) and self._is_mistaken_for(other, lake):
                message = f"'{self.id}' and '{other.id}' would be one table, as a SQLite file has no schemas"
                yield self.table.problem("name", message, "give them different names")

    def _is_mistaken_for(self, other: JdbcTableSettings, lake: Lake) -> bool:
        if other.connection_id != self.connection_id or other.table.db == self.table.db:
            return False
        dialect = self._dialect(lake)
        return bool(dialect and dialect.name_parts == 1 and other.table.name.lower() == self.table.name.lower())

    def read_problems(self, lake: Lake, schema: t.Schema) -> Iterator[Diagnostic]:
        yield from super().read_problems(lake, schema)
        yield from missing_columns(self, "virtual_partitions", self.virtual_partitions, schema, "partition column")
        if self.incremental_output_expr is not None and self.id not in lake.pipeline.writers:
            expression = sql.parse_expression(self.text_of("incremental_output_expr"))
            try:
                lake.engine.select(lake.engine.empty(schema), expression)
            except ProjectError as error:
                yield from error.diagnostics

    def write_problems(self, lake: Lake, schema: t.Schema) -> Iterator[Diagnostic]:
        # The base class would report a missing partition column again, under another setting's name.
        yield from {found.message: found for found in reversed([*super().write_problems(lake, schema)])}.values()
        if not (dialect := self._dialect(lake)):
            return
        for name, type_ in schema:
            if isinstance(type_, t.ArrayType | t.MapType | t.StructType) and not dialect.native(type_):
                message = f"cannot write '{self.id}': column '{name}' is {type_}, which {dialect.name} lacks"
                yield Diagnostic(message, self.origin, f"make it text with to_json({name})")
            if dialect.longest_name and len(name.encode()) > dialect.longest_name:
                message = f"cannot write '{self.id}': {dialect.name} would cut the name '{name}' short"
                yield Diagnostic(message, self.origin, f"keep it to {dialect.longest_name} bytes")
