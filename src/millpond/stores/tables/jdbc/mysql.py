"""MySQL and MariaDB, through PyMySQL. Values are fetched as the server spells them, and Arrow parses them."""

from __future__ import annotations

import re
from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from millpond.sql import types as t
from millpond.stores.tables.jdbc.dialect import (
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
from millpond.stores.tables.jdbc.urls import DatabaseUrl, Parameters, UrlError, host_and_port

if TYPE_CHECKING:
    import pyarrow as pa

_WIDTH = r"(\(\d+\))?"
_IN_UTC = "COMMENT 'UTC'"
"""Marks a DATETIME that holds instants, as TIMESTAMP ends in 2038."""
_TEXT = "CHARACTER SET utf8mb4 COLLATE utf8mb4_bin"
DIALECT = Dialect(
    name="MySQL",
    natives=(
        Native(r"tinyint\(1\)|boolean", t.BOOLEAN),
        Native(r"bit\(1\)", t.BOOLEAN, "{} + 0"),
        Native(rf"tinyint{_WIDTH}", t.TINYINT),
        Native(r"year.*", t.SMALLINT, compared=None),  # It takes 5 for 2005.
        Native(rf"smallint{_WIDTH}|tinyint.*", t.SMALLINT),
        Native(rf"int{_WIDTH}|smallint.*|mediumint.*", t.INT),
        Native(rf"bigint{_WIDTH}|int\b.*", t.BIGINT),
        Native(r"bigint.*", t.DecimalType(20, 0)),
        Native(r"float.*", t.FLOAT, "{} + 0e0"),  # It is printed with six digits otherwise.
        Native(r"double.*", t.DOUBLE),
        Native(rf"decimal{SIZE}.*", t.DecimalType(10, 0)),
        Native(rf"(var)?char{LENGTH}.*|\w*text\b.*", t.STRING),
        Native(r"(var)?binary.*|\w*blob|bit.*|geom\w*|(multi)?(point|linestring|polygon)", t.BINARY),
        Native(r"date", t.DATE),
        Native(rf"(timestamp|datetime(?=.* {_IN_UTC})){DIGITS}.*", t.TIMESTAMP, tick=10**6),
        Native(rf"datetime{DIGITS}.*", t.TIMESTAMP_NTZ, tick=10**6),
    ),
    other=Native("", t.STRING, compared=None),
    created={
        t.BOOLEAN: "BOOLEAN",
        t.TINYINT: "TINYINT",
        t.SMALLINT: "SMALLINT",
        t.INT: "INT",
        t.BIGINT: "BIGINT",
        t.FLOAT: "FLOAT",
        t.DOUBLE: "DOUBLE",
        t.STRING: f"LONGTEXT {_TEXT}",
        t.BINARY: "LONGBLOB",
        t.DATE: "DATE",
        t.TIMESTAMP: f"DATETIME(6) {_IN_UTC}",
        t.TIMESTAMP_NTZ: "DATETIME(6)",
    },
    exact="CAST({} AS BINARY)",
    # Each value is shortened first, as a text beyond max_allowed_packet would be null.
    hashing=Hashing(
        "CAST(CONV(LEFT(SHA2(CONCAT_WS(',', {}), 256), 8), 16, 10) AS UNSIGNED)", "COALESCE(CRC32({}), -1)"
    ),
    faithful=r"(tiny|small|big)?int\b.*|decimal.*|float|double|date(time.*)?|(varchar|longtext).* utf8mb4_\w+|longblob",
    # A server may refuse tables without a primary key.
    temporary=(
        "CREATE TEMPORARY TABLE {temporary} (millpond_row SERIAL PRIMARY KEY, INDEX ({index})) "
        "SELECT {columns} FROM {table} LIMIT 0",
    ),
    index_prefix=100,
    update="UPDATE {table} JOIN {temporary} ON {match} SET {assignments}",
    assigned="{name}.{column}",
    widen=("ALTER TABLE {table} MODIFY {column} {type} {null}",),
    allow_null="ALTER TABLE {table} MODIFY {column} {type} NULL",
    widening_drops_default=True,
    short_text=f"VARCHAR(190) {_TEXT}",
    quotes="``",
    ddl_commits=True,
    has_zero_dates=True,
    refuses=frozenset({"nan", "infinity"}),
)
_SSL_MODES = {
    **dict.fromkeys(("DISABLED", "disable", "false"), "off"),
    "PREFERRED": "preferred",
    **dict.fromkeys(("REQUIRED", "trust"), "required"),
    **dict.fromkeys(("VERIFY_CA", "verify-ca"), "signed"),
    **dict.fromkeys(("VERIFY_IDENTITY", "verify-full", "true"), "named"),
}
_ZERO_DATES = {"EXCEPTION": False, "CONVERT_TO_NULL": True, "convertToNull": True}
_TUNING = """
    allowMultiQueries allowPublicKeyRetrieval autoReconnect cachePrepStmts characterEncoding connectionTimeZone
    defaultFetchSize permitMysqlScheme prepStmtCacheSize prepStmtCacheSqlLimit rewriteBatchedStatements serverTimezone
    tcpKeepAlive useBulkStmts useCompression useCursorFetch useJDBCCompliantTimezoneShift useLegacyDatetimeCode
    useServerPrepStmts useUnicode
"""
_JAVA_ONLY = "trustCertificateKeyStoreUrl clientCertificateKeyStoreUrl trustStore keyStore socketFactory"
_TYPE_CODES = {
    **{1: "tinyint", 2: "smallint", 3: "int", 4: "float", 5: "double", 7: "timestamp", 8: "bigint", 9: "mediumint"},
    **{0: "decimal", 10: "date", 11: "time", 12: "datetime", 13: "year", 16: "bit", 245: "json", 246: "decimal"},
    6: "null",
}
_BINARY_CHARSET = 63
_UNSIGNED_FLAG = 32
_NO_SUCH_TABLE = 1146


class MysqlSession(DatabaseSession):
    """A connection to MySQL or MariaDB."""

    dialect = DIALECT
    driver = "pymysql"
    extra = "mysql"
    opening = (
        "SET time_zone = '+00:00', net_write_timeout = 3600, "
        "sql_mode = CONCAT_WS(',', NULLIF(@@sql_mode, ''), 'STRICT_ALL_TABLES', 'NO_AUTO_VALUE_ON_ZERO')",
    )
    read_only = "START TRANSACTION READ ONLY"

    @staticmethod
    def parse(url: str) -> DatabaseUrl:
        if not (match := re.fullmatch(r"jdbc:(\w+)://([^/?,()]*)(?:/([^?]*))?(?:\?(.*))?", url)):
            hint = "write jdbc:mysql://host:port/database"
            raise UrlError("Millpond connects to one MySQL server, by its name", hint, is_lacking=True)
        host, port = host_and_port(match[2], 3306)
        parameters = Parameters.of_query(match[4] or "")
        options = {
            "host": host,
            "port": port,
            "database": unquote(match[3] or "") or None,
            "connect_timeout": (parameters.number("connectTimeout") or 30_000) / 1000,
            "read_timeout": (parameters.number("socketTimeout") or 0) / 1000 or None,
            "tls": _tls(parameters, is_mariadb=match[1].lower() == "mariadb"),
            "authority": parameters.take("serverSslCert"),
            "null_for_zero_dates": parameters.choice("zeroDateTimeBehavior", _ZERO_DATES),
            "small_numbers": parameters.flag("tinyInt1isBit") is False,
            "variables": parameters.take("sessionVariables"),
        }
        user = parameters.take("user")
        password = parameters.take("password")
        parameters.finish(_TUNING, _JAVA_ONLY, "give the authority's certificate as a PEM file, in serverSslCert")
        return DatabaseUrl(options, user, password, f"mysql://{host.lower()}:{port}/{unquote(match[3] or '')}")

    def connect(self, base: Path, *, writing: bool) -> Any:
        from pymysql.constants import CLIENT
        from pymysql.converters import encoders

        options = self.address.options
        return self.module.connect(
            **{name: options[name] for name in ("host", "port", "database", "connect_timeout", "read_timeout")},
            user=self.address.user,
            password=(self.address.password or "").encode(),
            charset="utf8mb4",
            conv=encoders,
            client_flag=CLIENT.FOUND_ROWS | CLIENT.MULTI_STATEMENTS,
            init_command=options["variables"] and f"SET {options['variables']}",
            ssl_disabled=options["tls"] == "off",
            ssl=_context(options["tls"], options["authority"] and base / options["authority"]),
        )

    @classmethod
    def explain(cls, error: Exception) -> str:
        return str(error.args[-1]) if error.args else str(error)

    def query(self, statement: str) -> Any:
        cursor = self.connection.cursor(self.module.cursors.SSCursor)
        cursor.execute(statement)
        return cursor

    def fetch(self, statement: str, batch_rows: int) -> Generator[Sequence[pa.Array], None, None]:
        import pyarrow as pa
        import pyarrow.compute as pc

        from millpond.stores.tables.jdbc.values import loose_array

        # Closing a cursor reads what is left of its rows, which after a failure nobody wants.
        cursor = self.query(statement)
        nulling = self.address.options["null_for_zero_dates"]
        times = {index for index, column in enumerate(cursor.description) if nulling and column[1] in (7, 10, 12)}
        try:
            while rows := cursor.fetchmany(batch_rows):
                columns = [loose_array(values) for values in zip(*rows, strict=True)]
                for index in times:
                    texts = columns[index].cast(pa.string())
                    columns[index] = pc.if_else(pc.starts_with(texts, "0000-00-00"), None, texts)
                yield columns
        finally:
            cursor._result.unbuffered_active = False

    def _column(self, name: str, native: str, **facts: Any) -> DatabaseColumn:
        is_number = native == "tinyint(1)" and self.address.options["small_numbers"]
        return DIALECT.column(name, "tinyint" if is_number else native, **facts)

    def describe(self, table: TableName) -> list[DatabaseColumn]:
        try:
            rows = self.rows(f"SHOW FULL COLUMNS FROM {DIALECT.qualified(table)}")
        except self.module.Error as error:
            if error.args[0] == _NO_SUCH_TABLE:
                return []
            raise
        columns = []
        for row in rows:
            name, native, collation, null, _, default, extra, _, comment = map(_text, row)
            native += f" COLLATE {collation}" if collation else ""
            native += f" {_IN_UTC}" if comment == "UTC" else ""
            facts = {
                "required": null == "NO",
                "filled": default is not None or bool(extra),
                "comment": f" COMMENT {self.connection.escape(comment)}" if comment else "",
            }
            columns.append(self._column(name, native, **facts))
        return columns

    def describe_query(self, query: str) -> list[DatabaseColumn]:
        with closing(self.connection.cursor()) as cursor:
            cursor.execute(f"SELECT * FROM ({query}) q LIMIT 0")
            # `description` does not say whether a number is unsigned, or text is binary.
            return [self._column(field.name, _native(field)) for field in cursor._result.fields]

    def primary_key(self, table: TableName) -> list[str]:
        rows = self.rows(f"SHOW COLUMNS FROM {DIALECT.qualified(table)}")
        return [_text(name) for name, _, _, key, *_ in rows if _text(key) == "PRI"]

    def obstacle(self, table: TableName) -> str | None:
        schema = _schema_of(table)
        engines = self.rows(
            "SELECT engine FROM information_schema.tables JOIN information_schema.engines USING (engine) "
            f"WHERE table_schema = {schema} AND table_name = {DIALECT.literal(table.name)} AND transactions = 'NO'"
        )
        return f"its engine, {engines[0][0]}, has no transactions" if engines else None

    def cascading_tables(self, table: TableName) -> list[TableName]:
        rows = self.rows(
            "SELECT table_name, constraint_schema FROM information_schema.referential_constraints "
            f"WHERE unique_constraint_schema = {_schema_of(table)} "
            f"AND referenced_table_name = {DIALECT.literal(table.name)} "
            "AND (constraint_schema, table_name) <> (unique_constraint_schema, referenced_table_name) "
            "AND delete_rule NOT IN ('NO ACTION', 'RESTRICT')"
        )
        return [TableName(*map(_text, row)) for row in rows]

    def insertion(self, table: str, columns: Sequence[DatabaseColumn]) -> str:
        into = f"{table} ({self.names(columns)})".replace("%", "%%")
        return f"INSERT INTO {into} VALUES ({', '.join('%s' for _ in columns)})"


def _schema_of(table: TableName) -> str:
    return DIALECT.literal(table.schema) if table.schema else "DATABASE()"


def _text(value: Any) -> Any:
    return value.decode() if isinstance(value, bytes) else value


def _tls(parameters: Parameters, *, is_mariadb: bool) -> str:
    """The older flags mean different things to the two Java drivers. Where they are unclear, the stricter counts."""
    mode = parameters.choice("sslMode", _SSL_MODES)
    flags = ("useSSL", "requireSSL", "verifyServerCertificate", "trustServerCertificate")
    use, require, verify, trust = map(parameters.flag, flags)
    any_name = parameters.flag("disableSslHostnameVerification")
    if mode:
        return mode
    if not (use or require or verify):
        return "off" if use is False else "preferred"
    if is_mariadb and not trust:
        return "signed" if any_name else "named"
    return "signed" if verify else "required"


def _context(tls: str, authority: Path | None) -> Any:
    """With none, PyMySQL uses TLS if the server has it."""
    import ssl

    if tls in ("off", "preferred"):
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = tls == "named"
    if tls == "required":
        context.verify_mode = ssl.CERT_NONE
    elif authority:
        context.load_verify_locations(cadata=authority.read_text("ascii", "ignore"))
    else:
        context.load_default_certs()
    return context


def _native(field: Any) -> str:
    name = _TYPE_CODES.get(field.type_code) or ("blob" if field.charsetnr == _BINARY_CHARSET else "text")
    is_unsigned = bool(field.flags & _UNSIGNED_FLAG)
    if name == "decimal":  # Its length counts the sign and the point.
        return f"decimal({field.length - (not is_unsigned) - bool(field.scale)},{field.scale})"
    if name in ("tinyint", "bit") and field.length == 1:
        name += "(1)"
    return f"{name} unsigned" if is_unsigned and "int" in name else name
