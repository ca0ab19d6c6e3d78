"""SQL Server and Azure SQL, through Microsoft's mssql-python."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from millpond.sql import types as t
from millpond.stores.tables.jdbc.dialect import DIGITS, SIZE, DatabaseColumn, Dialect, Hashing, Native, TableName
from millpond.stores.tables.jdbc.session import DatabaseSession
from millpond.stores.tables.jdbc.urls import DatabaseUrl, Parameters, UrlError, whole_number

if TYPE_CHECKING:
    import pyarrow as pa

_AS_TEXT = "CAST({} AS nvarchar(max))"
_LENGTH = r"\((?:(?P<length>\d+)|max)\)"
DIALECT = Dialect(
    name="SQL Server",
    natives=(
        Native(r"bit", t.BOOLEAN),
        Native(r"tinyint|smallint", t.SMALLINT),  # Its tinyint has no sign.
        Native(r"int", t.INT),
        Native(r"bigint", t.BIGINT),
        Native(r"real", t.FLOAT),
        Native(r"float", t.DOUBLE),
        Native(rf"(decimal|numeric){SIZE}", t.DecimalType(18, 0)),
        Native(r"money", t.DecimalType(19, 4)),
        Native(r"smallmoney", t.DecimalType(10, 4)),
        Native(rf"nvarchar{_LENGTH}", t.STRING),
        Native(rf"varchar{_LENGTH}", t.STRING, _AS_TEXT),  # Decoded by the server, which knows the code page.
        Native(rf"n?char{_LENGTH}", t.STRING, f"RTRIM({_AS_TEXT})"),
        Native(r"(var)?binary.*|image", t.BINARY),
        Native(r"timestamp|rowversion", t.BIGINT, "CAST({} AS bigint)", "CAST({} AS bigint)"),
        Native(r"date", t.DATE),
        Native(rf"datetimeoffset{DIGITS}", t.TIMESTAMP, "CAST(SWITCHOFFSET({}, '+00:00') AS datetime2(7))"),
        Native(rf"datetime2{DIGITS}", t.TIMESTAMP_NTZ),
        Native(r"datetime", t.TIMESTAMP_NTZ, tick=10**4),  # It counts in 300ths of a second.
        Native(r"smalldatetime", t.TIMESTAMP_NTZ, tick=60 * 10**6),
    ),
    other=Native("", t.STRING, _AS_TEXT, None),
    created={
        **dict.fromkeys((t.TINYINT, t.SMALLINT), "smallint"),
        t.BOOLEAN: "bit",
        t.INT: "int",
        t.BIGINT: "bigint",
        t.FLOAT: "real",
        t.DOUBLE: "float",
        t.STRING: "nvarchar(max)",
        t.BINARY: "varbinary(max)",
        t.DATE: "date",
        t.TIMESTAMP: "datetimeoffset(6)",
        t.TIMESTAMP_NTZ: "datetime2(6)",
    },
    exact=f"CAST({_AS_TEXT} AS varbinary(max))",
    # Without a varbinary(max) among them, joined values would be cut at 8,000 bytes.
    hashing=Hashing(
        "CAST(SUBSTRING(HASHBYTES('SHA2_256', CAST(0x AS varbinary(max)) + {}), 1, 4) AS bigint)",
        "COALESCE(HASHBYTES('SHA2_256', CAST({} AS varbinary(max))), 0x00)",
        " + ",
    ),
    fine_timestamp="CONVERT(varchar(27), {}, 121)",
    first_row="SELECT TOP 1 1 FROM {}",
    # The union keeps the IDENTITY property from being copied.
    temporary=("SELECT TOP 0 {columns} INTO {temporary} FROM {table} UNION ALL SELECT TOP 0 {columns} FROM {table}",),
    temporary_name="#{}",
    update="UPDATE {table} SET {assignments} FROM {table} JOIN {temporary} ON {match}",
    widen=("ALTER TABLE {table} ALTER COLUMN {column} {type} {null}",),
    allow_null="ALTER TABLE {table} ALTER COLUMN {column} {type} NULL",
    short_text="nvarchar(255)",
    quotes="[]",
    ignores_case=True,
    name_parts=3,
    text="N'{}'",
    date="CAST('{}' AS date)",
    timestamp="CAST('{}' AS datetime2(6))",
    refuses=frozenset({"nan", "infinity"}),
)
_PROPERTY = re.compile(r"\s*([^=;]+?)\s*=\s*(?:\{((?:[^}]|\}\})*)\}\s*|([^;]*?)\s*)(?:;|$)|\s*;")
_ENCRYPT = {"true": "yes", "mandatory": "yes", "yes": "yes", "false": "no", "optional": "no", "no": "no"}
_RENAMED = {
    **dict.fromkeys(("database", "databaseName"), "Database"),
    "hostNameInCertificate": "HostnameInCertificate",
    "serverCertificate": "ServerCertificate",
    "serverSpn": "ServerSPN",
    "applicationIntent": "ApplicationIntent",
    "applicationName": "APP",
    "connectRetryCount": "ConnectRetryCount",
    "connectRetryInterval": "ConnectRetryInterval",
}
_FLAGS = {
    "trustServerCertificate": "TrustServerCertificate",
    "integratedSecurity": "Trusted_Connection",
    "multiSubnetFailover": "MultiSubnetFailover",
}
_AUTHENTICATION = {
    **{f"ActiveDirectory{way}": f"ActiveDirectory{way}" for way in ("Password", "Default", "ServicePrincipal", "MSI")},
    "ActiveDirectoryIntegrated": "ActiveDirectoryIntegrated",
    "ActiveDirectoryManagedIdentity": "ActiveDirectoryMSI",
    "SqlPassword": "",
    "NotSpecified": "",
}
_TUNING = """
    disableStatementPooling packetSize responseBuffering selectMethod sendStringParametersAsUnicode sendTimeAsDatetime
    socketTimeout statementPoolingCacheSize useBulkCopyForBatchInsert workstationID
"""
_JAVA_ONLY = "trustStore trustStorePassword trustStoreType trustManagerClass clientCertificate keyStoreLocation"
_COLUMNS = """
    SELECT r.name, r.system_type_name, r.is_nullable,
        CASE WHEN r.is_identity_column = 1 THEN 2
            WHEN r.is_updateable = 0 OR c.default_object_id <> 0 THEN 1 ELSE 0 END,
        CAST(COLLATIONPROPERTY(r.collation_name, 'CodePage') AS int), r.error_message
    FROM sys.dm_exec_describe_first_result_set({query}, NULL, 0) r
    LEFT JOIN sys.columns c ON c.object_id = OBJECT_ID({table}) AND c.name = r.name COLLATE DATABASE_DEFAULT
    ORDER BY r.column_ordinal
"""
_PRIMARY_KEY = """
    SELECT COL_NAME(c.object_id, c.column_id)
    FROM sys.indexes i JOIN sys.index_columns c ON c.object_id = i.object_id AND c.index_id = i.index_id
    WHERE i.object_id = OBJECT_ID({}) AND i.is_primary_key = 1 AND c.key_ordinal > 0 ORDER BY c.key_ordinal
"""
_CASCADES = """
    SELECT OBJECT_NAME(parent_object_id), OBJECT_SCHEMA_NAME(parent_object_id) FROM sys.foreign_keys
    WHERE referenced_object_id = OBJECT_ID({}) AND parent_object_id <> referenced_object_id
        AND delete_referential_action <> 0 AND is_disabled = 0
"""
_IDENTITY = 2
_UTF8 = 65001


class SqlServerSession(DatabaseSession):
    """A connection to SQL Server."""

    dialect = DIALECT
    driver = "mssql_python"
    extra = "sqlserver"
    opening = ("SET XACT_ABORT ON; SET NOCOUNT OFF; SET ANSI_WARNINGS ON",)

    @staticmethod
    def parse(url: str) -> DatabaseUrl:
        place, _, properties = url.split(":", 2)[2].partition(";")
        if not place.startswith("//") or _PROPERTY.sub("", properties).strip():
            raise UrlError("this is not the URL of an SQL Server", "write jdbc:sqlserver://host:port;name=value;...")
        parameters = Parameters(
            (match[1], match[3] if match[2] is None else match[2].replace("}}", "}"))
            for match in _PROPERTY.finditer(properties)
            if match[1]
        )
        server, _, port = place[2:].partition(":")
        host, _, instance = server.partition("\\")
        host = parameters.take("serverName") or host or "localhost"
        instance = parameters.take("instanceName") or instance
        port = parameters.take("portNumber", "port") or port
        flags = {new: parameters.flag(old) for old, new in _FLAGS.items()}
        options = {
            "Server": f"{host}\\{instance}"
            if instance and not port
            else f"{host},{whole_number(port or '1433', 'port')}",
            "Encrypt": parameters.choice("encrypt", {**_ENCRYPT, "strict": "strict"}) or "yes",
            "Authentication": parameters.choice("authentication", _AUTHENTICATION),
            **{name: "yes" if flag else "no" for name, flag in flags.items() if flag is not None},
            **parameters.renamed(_RENAMED),
            "timeout": parameters.number("loginTimeout") or 30,
        }
        user = parameters.take("user", "userName")
        password = parameters.take("password")
        parameters.finish(
            _TUNING, _JAVA_ONLY, "add the authority to the system's certificates, or use serverCertificate"
        )
        place = f"sqlserver://{options['Server']}/{options.get('Database', '')}".lower()
        return DatabaseUrl({name: value for name, value in options.items() if value}, user, password, place)

    def connect(self, base: Path, *, writing: bool) -> Any:
        options = {**self.address.options, "UID": self.address.user, "PWD": self.address.password}
        if "ServerCertificate" in options:
            options["ServerCertificate"] = str(base / options["ServerCertificate"])
        login = {self.module.SQL_ATTR_LOGIN_TIMEOUT: options.pop("timeout")}
        pairs = (f"{name}={{{value.replace('}', '}}')}}}" for name, value in options.items() if value is not None)
        return self.module.connect(";".join(pairs), attrs_before=login)

    def describe(self, table: TableName) -> list[DatabaseColumn]:
        name = DIALECT.qualified(table)
        [(found,)] = self.rows(f"SELECT OBJECT_ID({DIALECT.literal(name)})")
        return [] if found is None else self._describe(f"SELECT * FROM {name}", DIALECT.literal(name))

    def primary_key(self, table: TableName) -> list[str]:
        return [name for (name,) in self.rows(_PRIMARY_KEY.format(DIALECT.literal(DIALECT.qualified(table))))]

    def cascading_tables(self, table: TableName) -> list[TableName]:
        return [TableName(*row) for row in self.rows(_CASCADES.format(DIALECT.literal(DIALECT.qualified(table))))]

    def describe_query(self, query: str) -> list[DatabaseColumn]:
        return self._describe(query, "NULL")

    def _describe(self, query: str, table: str) -> list[DatabaseColumn]:
        columns = []
        for row in self.rows(_COLUMNS.format(query=DIALECT.literal(query), table=table)):
            name, native, nullable, filled, code_page, error = row
            if error or not name:
                raise self.module.ProgrammingError(error or "a column of the query has no name", "")
            is_narrow = native.startswith(("char", "varchar", "text")) and code_page not in (None, 0, _UTF8)
            facts = {
                "required": not nullable,
                "filled": bool(filled),
                "is_identity": filled == _IDENTITY,
                "encoding": f"cp{code_page}" if is_narrow else None,
            }
            columns.append(DIALECT.column(name, native, **facts))
        return columns

    def insert(self, table: str, columns: Sequence[DatabaseColumn], batches: Iterable[pa.RecordBatch]) -> None:
        # Our temporary tables have no IDENTITY. After a failure the session ends, and the setting with it.
        has_identity = not table.startswith("#") and any(column.is_identity for column in columns)
        if has_identity:
            self.execute(f"SET IDENTITY_INSERT {table} ON")
        super().insert(table, columns, batches)
        if has_identity:
            self.execute(f"SET IDENTITY_INSERT {table} OFF")

    def insertion(self, table: str, columns: Sequence[DatabaseColumn]) -> str:
        # A column of nothing but nulls is bound as text, which only a cast turns into binary.
        values = ("CAST(? AS varbinary(max))" if column.type == t.BINARY else "?" for column in columns)
        return f"INSERT INTO {table} ({self.names(columns)}) VALUES ({', '.join(values)})"
