"""Types and settings that are particular to one database, on the real one."""

import random
import socket
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from database_projects import into, out_of
from database_servers import PASSWORD

NOON = datetime(2024, 1, 1, 12)
READ = {
    "sqlite": {
        ("int", "9007199254740993"): 9007199254740993,
        ("real", "1"): 1.0,
        ("decimal(5,2)", "0.1 + 0.2"): Decimal("0.30"),
        ("varchar(3)", "7"): "7",
        ("datetime", "'2024-01-01T12:00:00.000Z'"): NOON,
        ("date", "'2024-01-01 00:00:00'"): date(2024, 1, 1),
        ("", "1.5"): 1.5,
        ("json", "'[1]'"): "[1]",
    },
    "postgres": {
        ("numeric", "1234567890123456789.000000000000000001"): Decimal("1234567890123456789.000000000000000001"),
        ("numeric(3,-2)", "1200"): Decimal(1200),
        ("money", "12.34"): Decimal("12.34"),
        ("timestamptz", "'2024-01-01 13:00+01'"): NOON.replace(tzinfo=UTC),
        ("char(4)", "'ab'"): "ab",
        ("uuid", "'00000000-0000-0000-0000-00000000000a'"): "00000000-0000-0000-0000-00000000000a",
        ("jsonb", "'[1,2]'"): "[1, 2]",
        ("interval", "'1 day'"): "1 day",
        ("numeric(4,1)[]", "'{1.5,NULL}'"): [Decimal("1.5"), None],
        ("inet[]", "'{10.0.0.1}'"): ["10.0.0.1/32"],
    },
    "mariadb": {
        ("bigint unsigned", "18446744073709551615"): Decimal(2**64 - 1),
        ("int unsigned", "4294967295"): 2**32 - 1,
        ("tinyint unsigned", "255"): 255,
        ("int(5) zerofill", "42"): 42,
        ("decimal(6,2) unsigned", "9999.99"): Decimal("9999.99"),
        ("bit(1)", "1"): True,
        ("float", "16777216"): 16777216.0,
        ("timestamp null", "'2024-01-01 21:00:00'"): NOON.replace(tzinfo=UTC),
        ("varchar(3) character set latin1", "'é'"): "é",
        ("enum('a', 'b')", "'b'"): "b",
        ("time", "'100:00:00'"): "100:00:00",
    },
}


def test_a_databases_own_types_are_read_and_written_back_exactly(lake, database):
    cases = READ[database.kind]
    columns = ", ".join(f"c{index} {native}" for index, (native, _) in enumerate(cases))
    database.sql(
        *(f"create table {name} ({columns})" for name in ("sales", "copy")),
        f"insert into sales values ({', '.join(literal for _, literal in cases)})",
    )
    lake.configure(f"""
        {database.connection()}
        table {{ type = JdbcTableDataObject, connectionId = db }}
        dataObjects {{
          src = ${{table}} {{ table.name = sales }}
          out = ${{table}} {{ table.name = copy }}
          asked = ${{table}} {{ table {{ name = q, query = "select * from sales" }} }}
        }}
        actions.load {{ type = CopyAction, inputId = src, outputId = out }}
    """)
    lake.run()
    for name in ("src", "out", "asked"):
        assert lake.sql(f"select * from {name}") == [tuple(cases.values())]


UNREADABLE = {
    "sqlite": [
        ("int", "1.5", "'1.5'"),
        ("boolean", "2", "'2'"),
        ("datetime", "1700000000", "'1700000000'"),
        ("decimal(5,2)", "1.005", "'1.005'"),
    ],
    "postgres": [
        ("numeric", "1e-19", "'0.0000000000000000001'"),
        ("numeric(4,1)", "'NaN'", "'nan'"),
        ("date", "'infinity'", "outside the years"),
        ("int[]", "'{{1},{2}}'", "nested array {{1},{2}}"),
    ],
    "mariadb": [("boolean", "2", "'2'"), ("date", "'0000-00-00'", "'0000-00-00'")],
}


def test_a_value_that_would_be_misread_is_named(lake, database):
    for native, literal, shown in UNREADABLE[database.kind]:
        database.sql("drop table if exists sales", f"create table sales (v {native})")
        database.sql(f"insert into sales values (null), ({literal})")
        out_of(lake, database)
        assert shown in lake.failure()
    database.sql("drop table sales", "create table sales (v decimal(5,2))", "insert into sales values (1.25)")
    out_of(lake, database, 'jdbcOptions.customSchema = "v string"')
    assert lake.sql("select v from src") == [("1.25",)]


FRACTION = datetime(2024, 1, 1, 0, 0, 0, 500000)
UNWRITABLE = {
    "sqlite": [("real", float("nan")), ("decimal(20,2)", Decimal("123456789012345678.91"))],
    "postgres": [("timestamp(0)", FRACTION), ("varchar(2)", "ab "), ("numeric(3,1)", Decimal("1.25")), ("int", 2**31)],
    "mariadb": [("datetime", FRACTION), ("int unsigned", -1), ("varchar(3) character set latin1", "東")],
}


def test_a_value_that_the_database_would_change_is_refused(lake, database):
    for native, value in UNWRITABLE[database.kind]:
        database.sql(
            "drop table if exists sales", f"create table sales (id {native})", "insert into sales values (null)"
        )
        into(lake, database)
        lake.deliver({"id": [value]})
        assert "'id'" in (message := lake.failure()) or "`id`" in message
        assert database.sql("select * from sales") == [(None,)]


def test_postgres_gets_every_decimal_exactly(lake, postgres):
    draw = random.Random(1).randrange
    values = [Decimal(f"{draw(-(10**18), 10**18) // 10 ** draw(18)}e{draw(-5, 12)}") for _ in range(2000)]
    into(lake, postgres)
    lake.deliver({"id": pa.array(values, pa.decimal128(38, 5))})
    lake.run()
    assert sorted(Decimal(text) for (text,) in postgres.sql("select id::text from sales")) == sorted(values)


def test_names_are_folded_unless_quoted(lake, postgres):
    postgres.sql('create table "Order" ("a b%" int)', 'create table "order" (c int)', 'insert into "order" values (1)')
    out_of(lake, postgres, table="name = Order")
    assert lake.sql("select c from src") == [(1,)]
    out_of(lake, postgres, table='name = "\\"Order\\""')
    assert lake.project().sql("select * from src").column_names == ["a b%"]


def test_a_table_without_transactions_is_not_written(lake, mariadb):
    mariadb.sql("create table sales (id int) engine = MyISAM")
    into(lake, mariadb)
    lake.deliver({"id": [1]})
    assert "MyISAM, has no transactions" in lake.failure()


def test_zero_dates_are_null_if_the_url_says_so(lake, mariadb):
    mariadb.sql("create table sales (v date)", "insert into sales values ('0000-00-00')")
    mariadb.url += "?zeroDateTimeBehavior=convertToNull"
    out_of(lake, mariadb)
    assert lake.sql("select * from src") == [(None,)]


TLS = {
    "postgres": (
        "select ssl from pg_stat_ssl where pid = pg_backend_pid()",
        {
            "sslmode=disable": False,
            "sslmode=require": True,
            "sslmode=verify-ca&sslrootcert=ca.pem": True,
            "ssl=true&sslrootcert=ca.pem": "does not match host name",
            "ssl=true&sslfactory=org.postgresql.ssl.DefaultJavaSSLFactory": "certificate verify failed",
        },
    ),
    "mariadb": (
        "select variable_value > '' as v from information_schema.session_status where variable_name = 'ssl_cipher'",
        {
            "sslMode=disable": False,
            "sslMode=trust": True,
            "sslMode=verify-ca&serverSslCert=ca.pem": True,
            "sslMode=verify-full&serverSslCert=ca.pem": "mismatch",
            "useSsl=true": "certificate verify failed",
        },
    ),
}


@pytest.mark.parametrize("kind", TLS)
def test_tls_is_as_the_url_asks(lake, kind, request):
    database, (query, outcomes) = request.getfixturevalue(kind), TLS[kind]
    lake.write("ca.pem", request.getfixturevalue(f"{kind}_server").certificate.read_text())
    plain = database.url.partition("?")[0]
    for parameters, outcome in outcomes.items():
        database.url = f"{plain}?{parameters}"
        out_of(lake, database, table=f'name = q, query = "{query}"')
        if isinstance(outcome, str):
            assert outcome in lake.failure()
        else:
            assert lake.sql("select * from src") == [(outcome,)]


@pytest.mark.parametrize("kind", TLS)
def test_a_failure_to_connect_names_the_url_and_no_password(lake, kind, request):
    database = request.getfixturevalue(kind)
    table = "dataObjects.src { type = JdbcTableDataObject, connectionId = db, table.name = sales }"
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        nobody = f"{database.url.partition('//')[0]}//127.0.0.1:{deaf.getsockname()[1]}/x?password=in-the-url"
        for connection in (database.connection(password="not-the-one"), database.connection(nobody)):
            lake.configure(connection + table)
            result = lake.cli("sql", "select * from src")
            assert result.status == 1 and "lake.conf:2:" in result.err and "cannot connect to 'db'" in result.err
            assert not any(secret in result.err for secret in ("not-the-one", "in-the-url", PASSWORD))


def test_check_knows_the_columns_of_a_sqlite_table_and_creates_no_file(lake, sqlite):
    transformer = 'transformers = [{ type = SQLDfTransformer, code = "select nme from src" }]'
    out_of(lake, sqlite, action=transformer)
    assert not lake.errors() and not (lake.root / "shop.db").exists()
    sqlite.sql("create table sales (name text)")
    assert [found.hint for found in lake.errors()] == ["did you mean 'name'?"]


def test_a_key_in_another_spelling_fails_instead_of_being_doubled(lake, sqlite):
    sqlite.sql("create table sales (id timestamp, v int)", "insert into sales values ('2024-01-01T12:00:00', 1)")
    into(lake, sqlite, target="saveMode = Merge")
    lake.deliver({"id": [NOON], "v": [2]})
    assert "1 rows of 'out' were to be replaced, but SQLite finds 0" in lake.failure()


def test_a_dropped_table_is_loaded_from_the_start(lake, sqlite):
    into(lake, sqlite, "type = CopyAction, executionMode.type = DataObjectStateIncrementalMode", "saveMode = Append")
    lake.deliver({"id": [1]})
    lake.run()
    assert lake.run().actions["load"].state == "skipped"
    sqlite.sql("drop table sales")
    lake.run()
    assert sqlite.sql("select * from sales") == [(1,)]


def test_sqlite_makes_no_number_of_text(lake):
    lake.configure("""
        connections.db { type = JdbcTableConnection, url = "jdbc:sqlite:lake.db", driver = org.sqlite.JDBC }
        dataObjects.src { type = ParquetFileDataObject, path = src }
        dataObjects.out {
          type = JdbcTableDataObject, connectionId = db, table { db = main, name = out }
          createSql = "create table out (zip string)"
        }
        actions.load { type = CopyAction, inputId = src, outputId = out }
    """)
    for text in ("007", "1e3", "1.50", " 1", "12345678901234567890"):
        lake.deliver({"zip": ["a", text]})
        assert f"SQLite would make a number of '{text}'" in lake.failure()
    lake.deliver({"zip": ["1.5", "7", "a"]})
    lake.run()
    assert lake.sql("select zip from out") == [("1.5",), ("7",), ("a",)]
