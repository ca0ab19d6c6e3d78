"""PostgreSQL, through ADBC, which moves rows as binary COPY."""

from __future__ import annotations

import re
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote
from uuid import uuid4

from millpond.sql import types as t
from millpond.stores.tables.jdbc.dialect import (
    ANY_DECIMAL,
    DIGITS,
    LENGTH,
    SIZE,
    DatabaseColumn,
    Dialect,
    Hashing,
    Native,
    TableName,
)
from millpond.stores.tables.jdbc.session import DatabaseSession
from millpond.stores.tables.jdbc.urls import DatabaseUrl, Parameters, host_and_port

if TYPE_CHECKING:
    import pyarrow as pa

_AS_TEXT = "CAST({} AS text)"
DIALECT = Dialect(
    name="PostgreSQL",
    refuses=frozenset({"nul"}),
    natives=(
        Native(r"bool(ean)?", t.BOOLEAN),
        Native(r"smallint|int2", t.SMALLINT),
        Native(r"integer|int4", t.INT),
        Native(r"bigint|int8", t.BIGINT),
        Native(r"real|float4", t.FLOAT),
        Native(r"double precision|float8", t.DOUBLE),
        Native(rf"numeric{SIZE}", ANY_DECIMAL),
        Native(r"money", t.DecimalType(22, 3), "CAST({} AS numeric)", None),
        Native(rf"(text|varchar|character varying){LENGTH}", t.STRING),
        Native(rf"(bpchar|character){LENGTH}", t.STRING, _AS_TEXT, _AS_TEXT),  # Without the padding.
        Native(r"bytea", t.BINARY),
        Native(r"date", t.DATE),
        Native(rf"timestamptz|timestamp{DIGITS} with time zone", t.TIMESTAMP),
        Native(rf"timestamp{DIGITS}( without time zone)?", t.TIMESTAMP_NTZ),
    ),
    other=Native("", t.STRING, _AS_TEXT, _AS_TEXT),
    created={
        **dict.fromkeys((t.TINYINT, t.SMALLINT), "smallint"),
        t.BOOLEAN: "boolean",
        t.INT: "integer",
        t.BIGINT: "bigint",
        t.FLOAT: "real",
        t.DOUBLE: "double precision",
        t.STRING: "text",
        t.BINARY: "bytea",
        t.DATE: "date",
        t.TIMESTAMP: "timestamptz",
        t.TIMESTAMP_NTZ: "timestamp",
    },
    decimals={38: "numeric"},
    # ADBC would flatten an array of several dimensions, and renumber one that does not start at 1. The inner cast
    # fails on those, and shows the value.
    array=(
        "CAST(CASE WHEN array_ndims({0}) > 1 OR array_lower({0}, 1) <> 1 "
        "THEN {0}[CAST('a renumbered or nested array ' || CAST({0} AS text) AS int):] ELSE {0} END AS {type})"
    ),
    as_text=_AS_TEXT,
    faithful=(
        r"(boolean|smallint|integer|bigint|real|double precision|text|bytea|date|timestamp with.*)(\[\])?"
        r"|numeric\([1-9]\d?,\d\)|character varying(\(\d+\))?"
    ),
    exact='CAST({} AS text) COLLATE "C"',
    hashing=Hashing("CAST(CAST('x' || left(md5(CAST(ROW({}) AS text)), 8) AS bit(32)) AS bigint)"),
    temporary=("CREATE TEMP TABLE {temporary} ON COMMIT DROP AS SELECT {columns} FROM {table} WITH NO DATA",),
    loaded="ANALYZE {temporary}",
    widen=("ALTER TABLE {table} ALTER {column} TYPE {type}",),
    allow_null="ALTER TABLE {table} ALTER {column} DROP NOT NULL",
    fold=str.lower,
    longest_name=63,
    name_parts=3,
)
_SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_SSL_FACTORIES = {
    "org.postgresql.ssl.NonValidatingFactory": "trusting",
    "org.postgresql.ssl.DefaultJavaSSLFactory": "system",
    "org.postgresql.ssl.LibPQFactory": "files",
}
_SERVER_TYPES = {
    **dict.fromkeys(("primary", "master"), "read-write"),
    **dict.fromkeys(("secondary", "slave"), "read-only"),
    **dict.fromkeys(("preferSecondary", "preferSlave"), "prefer-standby"),
    "any": "any",
}
_FILES = ("sslrootcert", "sslcert", "sslkey")
_RENAMED = {
    **{name: name for name in (*_FILES, "sslpassword", "options")},
    **dict.fromkeys(("loginTimeout", "connectTimeout"), "connect_timeout"),
    "ApplicationName": "application_name",
    "gssEncMode": "gssencmode",
    "channelBinding": "channel_binding",
    "sslNegotiation": "sslnegotiation",
    "kerberosServerName": "krbsrvname",
}
_TUNING = """
    assumeMinServerVersion autosave binaryTransfer defaultRowFetchSize loadBalanceHosts loggerFile loggerLevel
    preferQueryMode prepareThreshold preparedStatementCacheQueries reWriteBatchedInserts socketTimeout stringtype
    tcpKeepAlive
"""
# Goes down through domains, and arrays of them, to the type that holds the values.
_COLUMNS = """
    WITH RECURSIVE layers (number, depth, type, modifier, is_array, filled) AS (
        SELECT attnum, 0, atttypid, atttypmod, false, atthasdef OR attidentity <> ''
        FROM pg_attribute WHERE attrelid = to_regclass({0}) AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT number, depth + 1, CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.typelem END,
            greatest(modifier, t.typtypmod), is_array OR t.typtype <> 'd', filled OR t.typdefault IS NOT NULL
        FROM layers JOIN pg_type t ON t.oid = type LEFT JOIN pg_type element ON element.typarray = t.oid
        WHERE t.typtype = 'd' OR (element.typtype = 'd' AND element.typcategory <> 'A')
    )
    SELECT DISTINCT ON (number) CAST(attname AS text),
        format_type(type, modifier) || CASE WHEN is_array THEN '[]' ELSE '' END, attnotnull, filled,
        pg_get_serial_sequence(CAST(CAST(attrelid AS regclass) AS text), attname) IS NOT NULL
    FROM layers JOIN pg_attribute ON attrelid = to_regclass({0}) AND attnum = number ORDER BY number, depth DESC
"""
_PRIMARY_KEY = """
    SELECT CAST(attname AS text) FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY(conkey)
    WHERE conrelid = to_regclass({}) AND contype = 'p' ORDER BY attnum
"""
_CASCADES = """
    SELECT CAST(relname AS text), CAST(nspname AS text)
    FROM pg_constraint JOIN pg_class ON pg_class.oid = conrelid JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE confrelid = to_regclass({}) AND conrelid <> confrelid AND confdeltype IN ('c', 'n', 'd')
"""
# Only ever forwards, as a rollback does not undo it.
_ADVANCE = """
    SELECT setval(seqrelid, top) FROM pg_sequence, (SELECT CAST(max({column}) AS bigint) AS top FROM {table}) stored
    WHERE seqrelid = to_regclass(pg_get_serial_sequence({table_text}, {column_text})) AND seqincrement > 0
        AND CASE WHEN has_sequence_privilege(seqrelid, 'UPDATE') AND has_sequence_privilege(seqrelid, 'SELECT, USAGE')
            THEN top BETWEEN coalesce(pg_sequence_last_value(seqrelid), nextval(seqrelid)) AND seqmax END
"""
_BATCH_BYTES = 8 * 2**20


class PostgresSession(DatabaseSession):
    """A connection to PostgreSQL."""

    dialect = DIALECT
    driver = "adbc_driver_postgresql"
    extra = "postgres"
    opening = (
        "SET TimeZone = 'UTC'; SET standard_conforming_strings = on; SET client_min_messages = error",
        "SET DateStyle = ISO; SET extra_float_digits = 3",
    )
    read_only = "SET TRANSACTION READ ONLY"

    @staticmethod
    def parse(url: str) -> DatabaseUrl:
        place, _, query = url.split(":", 2)[2].partition("?")
        servers, _, database = place[2:].partition("/") if place.startswith("//") else ("", "", place.lstrip("/"))
        hosts, ports = zip(*(host_and_port(server, 5432) for server in servers.split(",")), strict=True)
        parameters = Parameters.of_query(query)
        options = {
            "host": ",".join(hosts),
            "port": ",".join(map(str, ports)),
            "dbname": unquote(database),
            "connect_timeout": "30",
            "client_encoding": "UTF8",
            "application_name": "millpond",
            "target_session_attrs": parameters.choice("targetServerType", _SERVER_TYPES),
            **parameters.renamed(_RENAMED),
        }
        options |= _tls(parameters)
        settings = [options.get("options")]
        if schema := parameters.take("currentSchema"):
            settings.append("-c search_path=" + re.sub(r"([\\ ])", r"\\\1", schema))
        if parameters.flag("readOnly"):
            settings.append("-c default_transaction_read_only=on")
        options["options"] = " ".join(filter(None, settings))
        user = parameters.take("user")
        password = parameters.take("password")
        java = "socketFactory sslfactoryarg sslhostnameverifier sslpasswordcallback authenticationPluginClassName"
        parameters.finish(_TUNING, java, "use sslmode, with PEM files in sslrootcert, sslcert and sslkey")
        addresses = sorted(f"{host.lower()}:{port}" for host, port in zip(hosts, ports, strict=True))
        place = "/".join(filter(None, [",".join(addresses), unquote(database), schema]))
        given = {name: value for name, value in options.items() if value}
        return DatabaseUrl(given, user, password, f"postgresql://{place}")

    def connect(self, base: Path, *, writing: bool) -> Any:
        import adbc_driver_manager

        options = {**self.address.options, "user": self.address.user, "password": self.address.password}
        if options.get("sslrootcert") == "system":  # The libpq inside the driver does not know where that is.
            import ssl

            options["sslrootcert"] = ssl.get_default_verify_paths().cafile or "system"
        options |= {name: str(base / options[name]) for name in _FILES if options.get(name, "system") != "system"}
        escaped = {name: re.sub(r"['\\]", r"\\\g<0>", value) for name, value in options.items() if value is not None}
        self._adbc = adbc_driver_manager
        self._database = self.module.connect(" ".join(f"{name}='{value}'" for name, value in escaped.items()))
        connection = adbc_driver_manager.AdbcConnection(self._database)
        connection.set_autocommit(False)
        return connection

    @classmethod
    def failures(cls, module: Any) -> tuple[type[Exception], ...]:
        from adbc_driver_manager import Error

        return Error, _StreamError

    @classmethod
    def explain(cls, error: Exception) -> str:
        text = re.sub(r"(?s)^.*?(ERROR|FATAL): +|^.*?\[libpq\] (Failed to connect: )?", "", str(error), count=1)
        return re.split(r"\n(LINE \d|CONTEXT|Query was)|\.? SQLSTATE", text)[0]

    @classmethod
    def is_about_data(cls, module: Any, error: Exception) -> bool:
        return (getattr(error, "sqlstate", None) or "").startswith(("22", "23"))

    def _statement(self, text: str) -> Any:
        statement = self._adbc.AdbcStatement(self.connection)
        statement.set_sql_query(text)
        return closing(statement)

    def execute(self, statement: str) -> int:
        with self._statement(statement) as prepared:
            return int(prepared.execute_update())

    def script(self, text: str) -> None:
        self.execute(text)

    def rows(self, statement: str) -> list[tuple[Any, ...]]:
        batches = self.fetch(statement, 0)
        return [row for columns in batches for row in zip(*(values.to_pylist() for values in columns), strict=True)]

    def fetch(self, statement: str, batch_rows: int) -> Generator[Sequence[pa.Array], None, None]:
        import pyarrow as pa

        with self._statement(statement) as prepared:
            prepared.set_options(**{self.module.StatementOptions.BATCH_SIZE_HINT_BYTES.value: str(_BATCH_BYTES)})
            with pa.RecordBatchReader.from_stream(prepared.execute_query()[0]) as reader:
                try:
                    yield from (batch.columns for batch in reader)
                except (OSError, pa.ArrowInvalid) as error:
                    raise _StreamError(str(error)) from None

    def describe(self, table: TableName) -> list[DatabaseColumn]:
        rows = self.rows(_COLUMNS.format(_as_text(table)))
        return [
            DIALECT.column(name, native, required=required, filled=filled, is_identity=is_identity)
            for name, native, required, filled, is_identity in rows
        ]

    def primary_key(self, table: TableName) -> list[str]:
        return [name for (name,) in self.rows(_PRIMARY_KEY.format(_as_text(table)))]

    def storage_id(self, table: TableName) -> str | None:
        [(node,)] = self.rows(f"SELECT CAST(pg_relation_filenode(to_regclass({_as_text(table)})) AS text)")
        return str(node) if node else None

    def oldest_transaction(self) -> datetime | None:
        """Those of other roles show only to a member of `pg_read_all_stats`."""
        writers = "pg_stat_activity WHERE datname = current_database() AND backend_xid IS NOT NULL"
        start: datetime | None = self.rows(f"SELECT min(xact_start) FROM {writers}")[0][0]
        return start

    def cascading_tables(self, table: TableName) -> list[TableName]:
        return [TableName(*row) for row in self.rows(_CASCADES.format(_as_text(table)))]

    def advance_sequences(self, table: TableName, columns: Sequence[DatabaseColumn]) -> None:
        for column in columns:
            if column.is_identity and column.type in t.INTEGERS:
                names = {"table": DIALECT.qualified(table), "column": DIALECT.quote(column.name)}
                self.rows(
                    _ADVANCE.format(**names, table_text=_as_text(table), column_text=DIALECT.literal(column.name))
                )

    def describe_query(self, query: str) -> list[DatabaseColumn]:
        import pyarrow as pa

        with self._statement(query) as prepared:
            return [DIALECT.column(field.name, _native(field)) for field in pa.schema(prepared.execute_schema())]

    def insert(self, table: str, columns: Sequence[DatabaseColumn], batches: Iterable[pa.RecordBatch]) -> None:
        """By way of a table whose types are those of the binary COPY. Decimals go as text, as ADBC garbles some."""
        import pyarrow as pa

        temporary = f"millpond_{uuid4().hex}"
        mode = "create"
        values = [_converted(f"c{index}", column) for index, column in enumerate(columns)]
        for batch in batches:
            arrays = [_without_decimals(values) for values in batch.columns]
            table_of_one = pa.table(arrays, names=[f"c{index}" for index in range(len(arrays))])
            options = {"target_table": temporary, "temporary": "true", "mode": f"adbc.ingest.mode.{mode}"}
            with closing(self._adbc.AdbcStatement(self.connection)) as statement:
                statement.set_options(**{f"adbc.ingest.{name}": value for name, value in options.items()})
                statement.bind_stream(table_of_one.__arrow_c_stream__())
                statement.execute_update()
            mode = "append"
        if mode == "append":
            select = f"SELECT {', '.join(values)} FROM {temporary}"
            self.execute(f"INSERT INTO {table} ({self.names(columns)}) OVERRIDING SYSTEM VALUE {select}")
            self.execute(f"DROP TABLE {temporary}")

    def close(self) -> None:
        self.connection.close()
        self._database.close()


class _StreamError(Exception):
    """The server's error in the middle of a result, which Arrow passes on as one of its own."""


def _tls(parameters: Parameters) -> dict[str, str | None]:
    # https://jdbc.postgresql.org/documentation/ssl/: unlike in libpq, `ssl=true` verifies the server.
    is_on = parameters.flag("ssl")
    mode = parameters.choice("sslmode", {mode: mode for mode in _SSL_MODES}) or ("verify-full" if is_on else None)
    factory = parameters.choice("sslfactory", _SSL_FACTORIES)
    if factory == "trusting" and mode and mode.startswith("verify"):
        return {"sslmode": "require"}
    return {"sslmode": "verify-full", "sslrootcert": "system"} if factory == "system" and mode else {"sslmode": mode}


def _native(field: pa.Field) -> str:
    facts = field.metadata or {}
    name = facts.get(b"POSTGRESQL:type", b"").decode()
    size = int(facts.get(b"POSTGRESQL:typmod", -1)) - 4
    if name.lstrip("_") == "numeric" and size >= 0:  # The scale is 11 bits with a sign.
        name += f"({size >> 16},{((size & 0x7FF) ^ 0x400) - 0x400})"
    return f"{name[1:]}[]" if name.startswith("_") else name


def _as_text(table: TableName) -> str:
    return DIALECT.literal(DIALECT.qualified(table))


def _converted(value: str, column: DatabaseColumn) -> str:
    """A value that has travelled as text, in the column's type."""
    if column.native.startswith("money"):  # As text, its point would mean what the server's locale says.
        value = f"CAST({value} AS {column.native.replace('money', 'numeric')})"
    is_text = column.is_foreign or t.holds(column.type, t.DecimalType)
    return f"CAST({value} AS {column.native})" if is_text else value


def _without_decimals(values: pa.Array) -> pa.Array:
    import pyarrow as pa

    if pa.types.is_list(values.type) and pa.types.is_decimal(values.type.value_type):
        return values.cast(pa.list_(pa.string()))
    return values.cast(pa.string()) if pa.types.is_decimal(values.type) else values
