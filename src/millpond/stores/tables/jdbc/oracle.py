"""Oracle 18c and later, through python-oracledb in its thin mode, which needs no client library."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from millpond.sql import types as t
from millpond.stores.tables.jdbc.dialect import DIGITS, SIZE, DatabaseColumn, Dialect, Hashing, Native, TableName
from millpond.stores.tables.jdbc.session import DatabaseSession
from millpond.stores.tables.jdbc.urls import DatabaseUrl, Parameters, UrlError

if TYPE_CHECKING:
    import pyarrow as pa

DIALECT = Dialect(
    name="Oracle",
    natives=(
        Native(r"number\(1(,0)?\)|boolean", t.BOOLEAN),
        Native(rf"number{SIZE}", t.DecimalType(38, 10)),  # As in Spark. A value that it cannot hold is an error.
        Native(r"binary_float", t.FLOAT),
        Native(r"binary_double", t.DOUBLE),
        Native(r"float", t.DOUBLE, "TO_BINARY_DOUBLE({})"),
        Native(r"n?varchar.*", t.STRING),
        Native(r"n?char", t.STRING, "RTRIM({})"),
        Native(r"n?clob|long", t.STRING, compared=None),
        Native(r"raw|long_raw|blob", t.BINARY),
        Native(r"date", t.TIMESTAMP_NTZ, tick=10**6),
        # The driver drops the zone of a timestamp.
        Native(rf"timestamp(_l?tz|(?=.* with time zone)){DIGITS}.*", t.TIMESTAMP, "SYS_EXTRACT_UTC({})"),
        Native(rf"timestamp{DIGITS}", t.TIMESTAMP_NTZ),
        Native(r"json", t.STRING, "JSON_SERIALIZE({} RETURNING CLOB)", None),
        Native(r"xmltype", t.STRING, "XMLSERIALIZE(CONTENT {} AS CLOB)", None),
    ),
    other=Native("", t.STRING, "TO_CHAR({})", None),
    created={
        t.BOOLEAN: "NUMBER(1)",
        t.TINYINT: "NUMBER(3)",
        t.SMALLINT: "NUMBER(5)",
        t.INT: "NUMBER(10)",
        t.BIGINT: "NUMBER(19)",
        t.FLOAT: "BINARY_FLOAT",
        t.DOUBLE: "BINARY_DOUBLE",
        t.STRING: "VARCHAR2(4000 CHAR)",
        t.BINARY: "BLOB",
        t.DATE: "DATE",
        t.TIMESTAMP: "TIMESTAMP(6) WITH TIME ZONE",
        t.TIMESTAMP_NTZ: "TIMESTAMP(6)",
    },
    decimals={38: "NUMBER"},
    exact="UTL_RAW.CAST_TO_RAW({})",
    # Its hash functions take no large object, and a text has at most 4,000 bytes, of which each value takes 11.
    hashing=Hashing(
        "TO_NUMBER(SUBSTR(RAWTOHEX(STANDARD_HASH(',' || {}, 'SHA256')), 1, 8), 'XXXXXXXX')",
        "ORA_HASH({})",
        " || ',' || ",
        unfit=r"n?clob|blob|bfile|long.*|json|xmltype",
        most_values=360,
    ),
    fine_timestamp="LTRIM(TO_CHAR({}, 'SYYYY-MM-DD HH24:MI:SS.FF9'))",
    first_row="SELECT 1 FROM {} WHERE ROWNUM = 1",
    # Unlike other DDL, this commits nothing.
    temporary=("CREATE PRIVATE TEMPORARY TABLE {temporary} AS SELECT {columns} FROM {table} WHERE 1 = 0",),
    temporary_name="ORA$PTT_{}",
    update="MERGE INTO {table} USING {temporary} ON ({match}) WHEN MATCHED THEN UPDATE SET {assignments}",
    widen=("ALTER TABLE {table} MODIFY ({column} {type})",),
    allow_null="ALTER TABLE {table} MODIFY ({column} NULL)",
    short_text="VARCHAR2(255 CHAR)",
    long_text="CLOB",
    fold=str.upper,
    ddl_commits=True,
    refuses=frozenset({"empty"}),
)
_URL = re.compile(r'jdbc:oracle:\w+:(?:([^/@]*)/("[^"]*"|[^@]*))?@([^?]+)(?:\?(.*))?', re.DOTALL | re.IGNORECASE)
_WITH_SID = re.compile(r"([\w.-]+):(\d+):([\w$#]+)")
_PASSED_ON = """
    connect_timeout expire_time https_proxy https_proxy_port retry_count retry_delay sdu ssl_server_cert_dn
    ssl_server_dn_match transport_connect_timeout wallet_location
"""
_JAVA_ONLY = "javax.net.ssl.trustStore javax.net.ssl.keyStore oracle.net.encryption_client"
_CASCADES = """
    SELECT c.table_name, c.owner
    FROM all_constraints c JOIN all_constraints p ON p.owner = c.r_owner AND p.constraint_name = c.r_constraint_name
    WHERE p.owner = {} AND p.table_name = {} AND (c.owner <> p.owner OR c.table_name <> p.table_name)
        AND c.delete_rule <> 'NO ACTION' AND c.status = 'ENABLED'
"""
_NO_SUCH_TABLE = "ORA-00942"
_BOUND_AS: dict[t.DataType, str] = {
    **dict.fromkeys((t.TIMESTAMP, t.TIMESTAMP_NTZ), "DB_TYPE_TIMESTAMP"),  # Or the fraction of a second is lost.
    t.FLOAT: "DB_TYPE_BINARY_FLOAT",
    t.DOUBLE: "DB_TYPE_BINARY_DOUBLE",
}
_LARGE = {"CLOB": "DB_TYPE_LONG", "NCLOB": "DB_TYPE_LONG_NVARCHAR", "BLOB": "DB_TYPE_LONG_RAW"}


class OracleSession(DatabaseSession):
    """A connection to Oracle."""

    dialect = DIALECT
    driver = "oracledb"
    extra = "oracle"
    opening = ("ALTER SESSION SET TIME_ZONE = '+00:00'",)

    @staticmethod
    def parse(url: str) -> DatabaseUrl:
        if not (match := _URL.fullmatch(url)):
            raise UrlError("this is not the URL of an Oracle database", "write jdbc:oracle:thin:@//host:port/service")
        parameters = Parameters.of_query(match[4] or "")
        # The driver skips what it does not know, so only what it does know is passed on.
        passed = parameters.renamed({name: name for name in _PASSED_ON.split()})
        options: dict[str, Any] = {"config_dir": parameters.take("TNS_ADMIN")}
        parameters.finish("defaultRowPrefetch", _JAVA_ONLY, "use tcps://, with ewallet.pem in wallet_location")
        place = match[3].strip()
        if sid := _WITH_SID.fullmatch(place):
            place = f"(DESCRIPTION=(ADDRESS=(PROTOCOL=tcp)(HOST={sid[1]})(PORT={sid[2]}))(CONNECT_DATA=(SID={sid[3]})))"
        if passed and (place.startswith("(") or "/" not in place):
            raise UrlError(f"'{next(iter(passed))}' can only follow host:port/service", "put it into the descriptor")
        query = "&".join(f"{name}={value}" for name, value in passed.items())
        options["dsn"] = f"{place}?{query}" if query else place
        return DatabaseUrl(options, match[1] or None, match[2] and match[2].strip('"'), f"oracle:{place}")

    def connect(self, base: Path, *, writing: bool) -> Any:
        dsn = self.address.options["dsn"]
        folder = self.address.options["config_dir"]
        folders = dict.fromkeys(("config_dir", "wallet_location"), str(base / folder)) if folder else {}
        if folder and not (base / folder / "ewallet.pem").exists():
            del folders["wallet_location"]
        return self.module.connect(dsn=dsn, user=self.address.user, password=self.address.password, **folders)

    def query(self, statement: str) -> Any:
        cursor = self.connection.cursor()
        cursor.arraysize = 5000
        cursor.execute(statement, fetch_decimals=True, fetch_lobs=False)
        return cursor

    def script(self, text: str) -> None:
        """Oracle takes one statement, which may be a PL/SQL block. Only a block ends in a semicolon."""
        text = text.strip()
        self.execute(text if _is_block(text) else text.rstrip(";"))

    def describe(self, table: TableName) -> list[DatabaseColumn]:
        filled = self.rows(
            f"SELECT column_name FROM all_tab_columns WHERE owner = {_owner(table)} "
            f"AND table_name = {DIALECT.literal(table.name)} AND default_length > 0"
        )
        try:
            return self._describe(DIALECT.qualified(table), {name for (name,) in filled})
        except self.module.Error as error:
            if _NO_SUCH_TABLE in str(error):
                return []
            raise

    def primary_key(self, table: TableName) -> list[str]:
        rows = self.rows(
            "SELECT column_name FROM all_constraints JOIN all_cons_columns USING (owner, table_name, constraint_name) "
            f"WHERE owner = {_owner(table)} AND table_name = {DIALECT.literal(table.name)} "
            "AND constraint_type = 'P' ORDER BY position"
        )
        return [name for (name,) in rows]

    def cascading_tables(self, table: TableName) -> list[TableName]:
        return [TableName(*row) for row in self.rows(_CASCADES.format(_owner(table), DIALECT.literal(table.name)))]

    def describe_query(self, query: str) -> list[DatabaseColumn]:
        return self._describe(f"({query})", set())

    def _describe(self, source: str, filled: set[str]) -> list[DatabaseColumn]:
        with closing(self.connection.cursor()) as cursor:
            cursor.execute(f"SELECT * FROM {source} WHERE 1 = 0")
            return [
                DIALECT.column(found.name, _native(found), required=not found.null_ok, filled=found.name in filled)
                for found in cursor.description
            ]

    def insertion(self, table: str, columns: Sequence[DatabaseColumn]) -> str:
        values = ", ".join(f":{number}" for number, _ in enumerate(columns, 1))
        return f"INSERT INTO {table} ({self.names(columns)}) VALUES ({values})"

    def declare(self, cursor: Any, columns: Sequence[DatabaseColumn]) -> None:
        names = (_LARGE.get(column.native) or _BOUND_AS.get(column.type) for column in columns)
        cursor.setinputsizes(*(name and getattr(self.module, name) for name in names))

    def parameters(self, values: pa.Array) -> list[Any]:
        return super().parameters(values.cast("int8") if values.type == "bool" else values)


def _owner(table: TableName) -> str:
    return DIALECT.literal(table.schema) if table.schema else "SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA')"


def _is_block(text: str) -> bool:
    return bool(re.match(r"begin|declare|create\b[^(]*\b(trigger|procedure|function)\b", text, re.IGNORECASE))


def _native(column: Any) -> str:
    name: str = column.type_code.name.removeprefix("DB_TYPE_")
    if name == "NUMBER" and column.scale == -127:  # How Oracle says that there is no scale.
        return "FLOAT" if column.precision else name
    if name == "NUMBER" and column.precision:
        return f"NUMBER({column.precision},{column.scale})"
    return f"{name}({column.scale or 0})" if name.startswith("TIMESTAMP") else name
