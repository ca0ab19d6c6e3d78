"""PostgreSQL, through ADBC, which moves rows as binary COPY."""

from __future__ import annotations

import re
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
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
    # Any array may have several dimensions, which ADBC would flatten. The cast fails on those, and shows the value.
    array="CASE WHEN array_ndims({0}) > 1 THEN {0}[CAST('a nested array ' || CAST({0} AS text) AS int):] ELSE {0} END",
    exact='CAST({} AS text) COLLATE "C"',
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
_COLUMNS = """
    SELECT CAST(attname AS text),
        CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod) ELSE format_type(atttypid, atttypmod) END,
        attnotnull, atthasdef OR attidentity <> ''
    FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
    WHERE attrelid = to_regclass({}) AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_BATCH_BYTES = 8 * 2**20


class PostgresSession(DatabaseSession):
    dialect = DIALECT
    driver = "adbc_driver_postgresql"
    extra = "postgres"
    opening = ("SET TimeZone = 'UTC'; SET standard_conforming_strings = on; SET client_min_messages = error",)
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
        rows = self.rows(_COLUMNS.format(DIALECT.literal(DIALECT.qualified(table))))
        return [
            DIALECT.column(name, native, required=required, filled=filled) for name, native, required, filled in rows
        ]

    def describe_query(self, query: str) -> list[DatabaseColumn]:
        import pyarrow as pa

        with self._statement(query) as prepared:
            return [DIALECT.column(field.name, _native(field)) for field in pa.schema(prepared.execute_schema())]

    def insert(self, table: str, columns: Sequence[DatabaseColumn], batches: Iterable[pa.RecordBatch]) -> None:
        """By way of a table whose types are those of the binary COPY. Decimals go as text, as ADBC garbles some."""
        import pyarrow as pa

        temporary = f"millpond_{uuid4().hex}"
        mode = "create"
        values = [
            f"CAST(c{index} AS {column.native})" if _goes_as_text(column) else f"c{index}"
            for index, column in enumerate(columns)
        ]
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


def _goes_as_text(column: DatabaseColumn) -> bool:
    return column.is_foreign or t.holds(column.type, t.DecimalType)


def _without_decimals(values: pa.Array) -> pa.Array:
    import pyarrow as pa

    if pa.types.is_list(values.type) and pa.types.is_decimal(values.type.value_type):
        return values.cast(pa.list_(pa.string()))
    return values.cast(pa.string()) if pa.types.is_decimal(values.type) else values
