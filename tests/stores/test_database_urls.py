"""URLs, and the two databases that cannot run here: what their drivers are given."""

import re
import socket
import sys
from datetime import datetime
from decimal import Decimal
from types import SimpleNamespace

import oracledb
import pytest
import sqlglot
from database_projects import into, out_of
from database_servers import PASSWORD, Database

from millpond.stores.tables.jdbc.connection import JdbcTableConnection


def address(url):
    return JdbcTableConnection(url=url).parsed()[1]


URLS = {
    "jdbc:postgresql://a:1,[::1]/my%20db?ssl": {
        "host": "a,::1",
        "port": "1,5432",
        "dbname": "my db",
        "sslmode": "verify-full",
    },
    "jdbc:postgresql:shop": {"host": "localhost", "dbname": "shop"},
    "jdbc:postgresql://h/d?ssl=true&sslfactory=org.postgresql.ssl.NonValidatingFactory": {"sslmode": "require"},
    "jdbc:mysql://h/d?useSSL=true&serverTimezone=UTC": {"port": 3306, "tls": "required"},
    "jdbc:mysql://h/d?sslMode=VERIFY_IDENTITY": {"tls": "named"},
    "jdbc:mysql://h/d?useSSL=true&verifyServerCertificate=true": {"tls": "signed"},
    "jdbc:sqlite:file:data/my%20shop.db?mode=ro": {"path": "data/my shop.db", "mode": "ro"},
    "jdbc:sqlserver://mssqlserver:1433;encrypt=true;trustServerCertificate=true;database=testdb": {
        "Server": "mssqlserver,1433",
        "Encrypt": "yes",
        "TrustServerCertificate": "yes",
        "Database": "testdb",
    },
    "jdbc:sqlserver://h\\SQLEXPRESS;databaseName={a;}}b};": {
        "Server": "h\\SQLEXPRESS",
        "Database": "a;}b",
        "Encrypt": "yes",
    },
}


@pytest.mark.parametrize("url", URLS)
def test_a_url_is_taken_as_written(url):
    assert URLS[url].items() <= address(url).options.items()


@pytest.mark.parametrize(
    ("place", "expected"),
    [
        ("h:1522:ORCL", {"host": "h", "port": 1522, "sid": "ORCL"}),
        ("//h:1522/shop", {"host": "h", "port": 1522, "service_name": "shop"}),
        (
            "tcps://h/shop?wallet_location=/w",
            {"protocol": "tcps", "wallet_location": "/w", "ssl_server_dn_match": True},
        ),
        (
            "(DESCRIPTION=(ADDRESS=(PROTOCOL=tcps)(HOST=h)(PORT=9))(CONNECT_DATA=(SID=s)))",
            {"protocol": "tcps", "port": 9},
        ),
    ],
)
def test_oracles_driver_reads_the_address_as_meant(place, expected):
    found, parameters = address(f"jdbc:oracle:thin:scott/tiger@{place}"), oracledb.ConnectParams()
    parameters.parse_connect_string(found.options["dsn"])
    assert {name: getattr(parameters, name) for name in expected} == expected
    assert (found.user, found.password) == ("scott", "tiger")


@pytest.mark.parametrize(
    ("url", "severity", "words"),
    [
        ("jdbc:hsqldb:file:data/db", "warning", "no driver for 'hsqldb'"),
        ("jdbc:postgres://h/d", "warning", "did you mean 'postgresql'"),
        ("jdbc:postgresql://h/d?sslmod=require", "warning", "did you mean 'sslmode'"),
        ("jdbc:sqlserver://h;trustStore=a.jks", "warning", "'trustStore' works only in Java"),
        ("jdbc:postgresql://h/d?sslmode=requir", "error", "did you mean 'require'"),
        ("jdbc:mysql://me:hunter2@h/d", "error", "no user before its host"),
        ("jdbc:mysql://h:port/d", "error", "port is not a number"),
        ("jdbc:sqlite::memory:", "error", "nothing would be kept"),
        ("postgresql://h/d", "error", "not a JDBC URL"),
    ],
)
def test_a_url_that_cannot_be_honoured_stops_the_run(lake, url, severity, words):
    out_of(lake, Database("sqlite", url, "main", None))
    assert [found.severity for found in lake.project().check() if words in str(found)] == [severity]
    assert words in (message := lake.failure()) and "hunter2" not in message


@pytest.mark.parametrize(
    "url", ["jdbc:sqlserver://127.0.0.1:{};loginTimeout=1;connectRetryCount=0", "jdbc:oracle:thin:@//127.0.0.1:{}/s"]
)
def test_the_real_driver_takes_our_arguments_and_tries_to_connect(lake, url):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        out_of(lake, Database("server", url.format(deaf.getsockname()[1]), "shop", None))
        assert re.search("cannot connect to 'db': .*(refused|imeout|TCP Provider)", lake.failure())


class Recorder:
    """In place of a driver. It notes each statement, and answers from a list of patterns."""

    Error = IntegrityError = DataError = type("Error", (Exception,), {})
    rowcount = 1

    def __init__(self, answers):
        self.answers, self.statements, self.sent = answers, [], []

    def __getattr__(self, name):
        return name if name.isupper() else lambda *_, **__: self if name in ("connect", "cursor") else None

    def execute(self, statement, **_):
        self.statements.append(re.sub(r"millpond_[0-9a-f]{12}", "tmp", statement))
        self._rows = next((rows for pattern, rows in self.answers.items() if re.search(pattern, statement)), [])
        self.description = self._rows

    def executemany(self, statement, rows):
        self.execute(statement)
        self.sent += rows

    def fetchall(self):
        rows, self._rows = self._rows, []
        return rows

    def fetchmany(self, _):
        return self.fetchall()

    def commit(self):
        self.statements.append("COMMIT")


def merged(lake, monkeypatch, url, driver, recorder, dialect):
    monkeypatch.setitem(sys.modules, driver, recorder)
    into(lake, Database("server", url, "shop", None), target="saveMode = Merge")
    lake.deliver({"id": ["a", "b"], "at": [datetime(2024, 1, 1, 0, 0, 0, 5)] * 2})
    lake.run()
    for statement in recorder.statements:
        if not statement.startswith(("SET", "ALTER SESSION", "CREATE PRIVATE")):
            sqlglot.parse_one(re.sub(r":\d\b", "?", statement), dialect)
    assert PASSWORD not in "".join(recorder.statements)
    assert recorder.sent[:2] == [(key, datetime(2024, 1, 1, 0, 0, 0, 5)) for key in "ab"]
    claim = next(index for index, text in enumerate(recorder.statements) if "(table_name, revision)" in text)
    return [text for text in recorder.statements[claim:] if not text.lstrip().startswith("SELECT") or " INTO " in text]


def test_the_statements_of_a_merge_on_sql_server(lake, monkeypatch):
    def described(**natives):
        return [(name, native, 1, 0, 1252, None) for name, native in natives.items()]

    answers = {
        r"describe.*millpond_marks": described(
            table_name="nvarchar(255)", revision="nvarchar(255)", marks="nvarchar(max)"
        ),
        r"describe": described(id="varchar(9)", at="datetime2(7)"),
        r"SELECT OBJECT_ID|count\(\*\)": [(1,)],
        r"FROM \[shop\].\[sales\]( WHERE .*)?$": [("a", datetime(2020, 1, 1))],
    }
    statements = merged(lake, monkeypatch, "jdbc:sqlserver://h", "mssql_python", Recorder(answers), "tsql")
    exact = "CAST(CAST({}.[id] AS nvarchar(max)) AS varbinary(max))".format
    assert statements[1:] == [
        "SELECT TOP 0 [id], [at] INTO #tmp FROM [shop].[sales] UNION ALL SELECT TOP 0 [id], [at] FROM [shop].[sales]",
        "INSERT INTO #tmp ([id], [at]) VALUES (?, ?)",
        "UPDATE [shop].[sales] SET [at] = #tmp.[at] FROM [shop].[sales] JOIN #tmp "
        f"ON #tmp.[id] = [sales].[id] AND {exact('#tmp')} = {exact('[sales]')}",
        "INSERT INTO [shop].[sales] ([id], [at]) VALUES (?, ?)",
        "DELETE FROM [shop].[millpond_marks] WHERE table_name = N'sales'",
        "INSERT INTO [shop].[millpond_marks] ([table_name], [revision], [marks]) VALUES (?, ?, ?)",
        "COMMIT",
    ]


def test_sql_server_is_told_when_we_number_an_identity(lake, monkeypatch):
    marks = [(name, "nvarchar(max)", 1, 0, 1252, None) for name in ("table_name", "revision", "marks")]
    answers = {
        r"describe.*millpond_marks": marks,
        r"describe": [("id", "varchar(9)", 1, 2, 1252, None), ("at", "datetime2(7)", 1, 0, None, None)],
        r"SELECT OBJECT_ID|count\(\*\)": [(1,)],
        r"FROM \[shop\].\[sales\]( WHERE .*)?$": [("a", datetime(2020, 1, 1))],
    }
    statements = merged(lake, monkeypatch, "jdbc:sqlserver://h", "mssql_python", Recorder(answers), "tsql")
    assert [text for text in statements if "IDENTITY" in text or text.startswith("INSERT INTO [shop].[sales]")] == [
        "SET IDENTITY_INSERT [shop].[sales] ON",
        "INSERT INTO [shop].[sales] ([id], [at]) VALUES (?, ?)",
        "SET IDENTITY_INSERT [shop].[sales] OFF",
    ]


def test_the_statements_of_a_merge_on_oracle(lake, monkeypatch):
    def described(**types):
        return [
            SimpleNamespace(name=name, type_code=getattr(oracledb, f"DB_TYPE_{type_}"), scale=6, null_ok=True)
            for name, type_ in types.items()
        ]

    answers = {
        r'MARKS" WHERE 1 = 0': described(TABLE_NAME="VARCHAR", REVISION="VARCHAR", MARKS="CLOB"),
        r"WHERE 1 = 0": described(ID="VARCHAR", AT="TIMESTAMP"),
        r"count\(\*\)": [(Decimal(1),)],
        r'FROM "SHOP"."SALES"( WHERE .*)?$': [("a", datetime(2020, 1, 1))],
    }
    statements = merged(lake, monkeypatch, "jdbc:oracle:thin:@//h/s", "oracledb", Recorder(answers), "oracle")
    assert statements[3:7] == [
        'CREATE PRIVATE TEMPORARY TABLE ORA$PTT_tmp AS SELECT "ID", "AT" FROM "SHOP"."SALES" WHERE 1 = 0',
        'INSERT INTO ORA$PTT_tmp ("ID", "AT") VALUES (:1, :2)',
        'MERGE INTO "SHOP"."SALES" USING ORA$PTT_tmp ON (ORA$PTT_tmp."ID" = "SALES"."ID" AND '
        'UTL_RAW.CAST_TO_RAW(ORA$PTT_tmp."ID") = UTL_RAW.CAST_TO_RAW("SALES"."ID")) '
        'WHEN MATCHED THEN UPDATE SET "AT" = ORA$PTT_tmp."AT"',
        'INSERT INTO "SHOP"."SALES" ("ID", "AT") VALUES (:1, :2)',
    ]
    assert statements[3:].index("COMMIT") == len(statements) - 4


NEW = "executionMode.type = DataObjectStateIncrementalMode"


def on_sql_server(lake, monkeypatch, at, source=""):
    answers = {
        r"describe": [("id", "int", 1, 0, None, None), ("at", "datetime2(7)", 1, 0, None, None)],
        r"SELECT OBJECT_ID": [(1,)],
        r"is_primary_key": [("id",)],
        r"^SELECT \[id\], CONVERT\(varchar\(27\), \[at\], 121\)": [(1, at, 5)],
    }
    recorder = Recorder(answers)
    monkeypatch.setitem(sys.modules, "mssql_python", recorder)
    out_of(lake, Database("server", "jdbc:sqlserver://h", "shop", None), f"incrementalOutputExpr = at, {source}", NEW)
    return recorder


def on_oracle(lake, monkeypatch, at, source=""):
    types = {"ID": (oracledb.DB_TYPE_NUMBER, 0), "AT": (oracledb.DB_TYPE_TIMESTAMP, 9)}
    answers = {
        r"WHERE 1 = 0": [
            SimpleNamespace(name=name, type_code=code, precision=9, scale=scale, null_ok=True)
            for name, (code, scale) in types.items()
        ],
        r"all_constraints": [("ID",)],
        r"""^SELECT "ID", LTRIM\(TO_CHAR\("AT", '.*FF9'""": [(Decimal(1), f"{at}00", Decimal(5))],
    }
    recorder = Recorder(answers)
    monkeypatch.setitem(sys.modules, "oracledb", recorder)
    database = Database("server", "jdbc:oracle:thin:@//h/s", "shop", None)
    out_of(lake, database, f"incrementalOutputExpr = at, {source}", NEW)
    return recorder


@pytest.mark.parametrize("server", [on_sql_server, on_oracle])
def test_digits_beyond_a_microsecond_are_refused_and_kept_as_text(lake, monkeypatch, server):
    at = "2024-01-01 10:00:00.1234567"
    server(lake, monkeypatch, at)
    message = lake.failure().lower()
    assert f"holds '{at}" in message and 'customschema = "at string"' in message
    server(lake, monkeypatch, at, 'jdbcOptions.customSchema = "at string"')
    lake.run()
    assert [(id_, text.rstrip("0")) for id_, text in lake.delta()] == [(1, at)]


def test_digits_beyond_a_microsecond_are_cut_off_as_the_hint_says(lake, monkeypatch):
    on_sql_server(lake, monkeypatch, "2024-01-01 10:00:00.1234567")
    assert "jdbcOptions.truncateToMicroseconds = true" in lake.failure()
    on_sql_server(lake, monkeypatch, "2024-01-01 10:00:00.1234567", "jdbcOptions.truncateToMicroseconds = true")
    lake.run()
    assert lake.delta() == [(1, datetime(2024, 1, 1, 10, 0, 0, 123456))]


@pytest.mark.parametrize(("server", "dialect"), [(on_sql_server, "tsql"), (on_oracle, "oracle")])
def test_the_statements_of_a_cursor_parse(lake, monkeypatch, server, dialect):
    recorder = server(lake, monkeypatch, "2024-01-01 10:00:00.1234560")
    lake.run()
    assert lake.run().actions["load"].state == "skipped"
    assert lake.delta() == [(1, datetime(2024, 1, 1, 10, 0, 0, 123456))]
    [sums] = [statement for statement in recorder.statements if "GROUP BY" in statement]
    assert sqlglot.parse_one(sums, dialect).args["group"].expressions[0].name == "n"


@pytest.mark.parametrize(
    ("url", "driver"), [("jdbc:sqlserver://h", "mssql_python"), ("jdbc:oracle:thin:@//h/s", "oracledb")]
)
def test_an_overwrite_that_would_cascade_is_refused(lake, monkeypatch, url, driver):
    marks = ("table_name", "revision", "marks")
    text = {"type_code": oracledb.DB_TYPE_VARCHAR, "null_ok": True}
    answers = {
        r"describe.*millpond_marks": [(name, "nvarchar(max)", 1, 0, None, None) for name in marks],
        r"describe": [("id", "nvarchar(9)", 1, 0, None, None)],
        r'MARKS" WHERE 1 = 0': [SimpleNamespace(name=name.upper(), **text) for name in marks],
        r"WHERE 1 = 0": [SimpleNamespace(name="ID", **text)],
        r"foreign_keys|delete_rule": [("items", "shop")],
        r"SELECT OBJECT_ID|TOP 1 1|ROWNUM": [(1,)],
    }
    monkeypatch.setitem(sys.modules, driver, Recorder(answers))
    into(lake, Database("server", url, "shop", None))
    lake.deliver({"id": ["a"]})
    assert "would delete or change the rows of shop.items" in lake.failure()
