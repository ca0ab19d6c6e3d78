"""Every type of PostgreSQL and MariaDB keeps a value or refuses it, and loading it again changes nothing."""

from decimal import Decimal

import pytest
from database_projects import add, into, out_of

pytestmark = pytest.mark.duckdb_only("all databases use the engine alike")

POSTGRES = {
    **{"bool": "t", "int2": "-32768", "int4": "7", "int8": "9007199254740993", "float4": "0.1", "float8": "NaN"},
    **{"numeric": "1.000000000000000001", "money": "12.34", "bytea": "\\x00ff", "text": "ä ", "varchar": "a"},
    **{"bpchar": "a", "char": "a", "name": "Ab", "date": "2024-02-29", "time": "10:00:00.5", "timetz": "10:00+02"},
    **{"timestamp": "2024-01-01 10:00:00.000001", "timestamptz": "2024-01-01 10:00+02", "interval": "1 mon -2.5 s"},
    **{"json": '{"a" :1}', "jsonb": '{"a":1.10}', "jsonpath": "$.a", "xml": "<a/>", "uuid": "a" * 32, "bit": "1"},
    **{"varbit": "010", "inet": "10.0.0.1", "cidr": "10.0.0.0/8", "macaddr": "a" * 12, "macaddr8": "a" * 16},
    **{"point": "(0.1,2)", "line": "{1,2,3}", "lseg": "(0,0),(1,1)", "box": "(0,0),(1,1)", "circle": "<(0,0),1>"},
    **{"path": "[(0,0),(1,1)]", "polygon": "(0,0),(1,1),(1,0)", "tsvector": "a:1 b", "tsquery": "a & b"},
    **{"oid": "4294967295", "xid": "1", "xid8": "1", "cid": "1", "tid": "(1,2)", "pg_lsn": "1/A", "refcursor": "a"},
    **{"pg_snapshot": "1:2:", "txid_snapshot": "1:2:", "aclitem": "mill=r/mill", "int2vector": "1", "oidvector": "1"},
    **{"regclass": "pg_class", "regtype": "int4", "regproc": "now", "regprocedure": "now()", "regrole": "mill"},
    **{"regoper": "||/", "regoperator": "+(int4,int4)", "regconfig": "english", "regdictionary": "simple"},
    **{"regnamespace": "public", "regcollation": '"C"', "mood": "ok", "pair": '(1,"a b")'},
    **dict.fromkeys(("int4range", "int8range", "numrange"), "[1,2]"),
    **dict.fromkeys(("int4multirange", "int8multirange", "nummultirange"), "{[1,2]}"),
    **dict.fromkeys(("daterange", "tsrange", "tstzrange"), "[2024-01-01,)"),
    **dict.fromkeys(("datemultirange", "tsmultirange", "tstzmultirange"), "{[2024-01-01,)}"),
}
MARIADB = {
    **{f"{size}int{sign}": "127" for size in ("tiny", "small", "medium", "", "big") for sign in ("", " unsigned")},
    **{f"{size}{kind}": "'ä '" for size in ("tiny", "", "medium", "long") for kind in ("text", "blob")},
    **{"boolean": "1", "decimal(65,30)": "1.5", "float": "0.1", "double": "1e300", "float(5,2)": "1.1"},
    **{"double(6,2)": "1.1", "bit(1)": "1", "bit(9)": "257", "char(3)": "'a'", "varchar(3)": "'a '", "year": "1901"},
    **{"binary(3)": "'a'", "varbinary(3)": "'a'", "enum('a','b')": "'b'", "set('a','b')": "'b,a'", "json": "'[1 ]'"},
    **{"date": "'2024-02-29'", "time": "'-838:59:59'", "time(3)": "'1:2:3.4'", "datetime(3)": "'2024-01-01 1:2:3.4'"},
    **{"timestamp null": "'2024-01-01'", "uuid": f"'{'1' * 32}'", "inet4": "'10.0.0.1'", "inet6": "'::1'"},
    **{
        shape.partition("(")[0]: f"st_geomfromtext('{shape}')"
        for shape in (
            *("point(1 2)", "linestring(0 0,1 1)", "polygon((0 0,1 1,1 0,0 0))", "multipoint(1 2)"),
            *("multilinestring((0 0,1 1))", "multipolygon(((0 0,1 1,1 0,0 0)))", "geometrycollection(point(1 2))"),
        )
    },
    "geometry": "point(1, 2)",
}


def assert_history_keeps(lake, database, cases, as_text):
    """The cases are pairs of a type and a value in the database's SQL."""
    columns = ", ".join(f"c{index} {native}" for index, (native, _) in enumerate(cases))
    time = "datetime(6)" if database.kind == "mariadb" else "timestamptz"
    database.sql(
        f"create table sales (id int, {columns})",
        f"create table copy (id int, {columns}, dl_ts_captured {time}, dl_ts_delimited {time})",
        f"insert into sales values (1, {', '.join(value for _, value in cases)})",
        "insert into sales (id) values (2)",
    )
    lake.configure(f"""
        {database.connection()}
        dataObjects.src {{ type = JdbcTableDataObject, connectionId = db, table.name = sales }}
        dataObjects.out {{ type = JdbcTableDataObject, connectionId = db, table {{ name = copy, primaryKey = [id] }} }}
        actions.load {{ type = HistorizeAction, inputId = src, outputId = out }}
    """)
    texts = ", ".join(f"{as_text.format(f'c{index}')} as c{index}" for index in range(len(cases)))
    for day in range(2):
        lake.run(day)
        assert database.sql(f"select {texts} from copy order by id") == database.sql(
            f"select {texts} from sales order by id"
        )


def test_every_type_of_postgres_with_its_array_and_domains(lake, postgres):
    public = "typtype in ('b', 'r', 'm') and typarray <> 0 and typnamespace = 'pg_catalog'::regnamespace"
    names = {name for (name,) in postgres.sql(f"select typname::text from pg_type where {public}")}
    assert names - POSTGRES.keys() == {"gtsvector"}  # It takes no input.
    postgres.sql("create type mood as enum ('ok')", "create type pair as (a int, b text)")
    cases = []
    for name, text in POSTGRES.items():
        value = f"'{text}'::\"{name}\""
        postgres.sql(f'create domain d_{name} as "{name}"; create domain dd_{name} as d_{name}')
        cases += [(f'"{name}"', value), (f"dd_{name}", value)]
        if not name.endswith("2vector") and name != "oidvector":  # These are arrays themselves.
            cases += [(f'"{name}"[]', f"array[{value}, null]"), (f"dd_{name}[]", f"array[{value}, null]")]
    assert_history_keeps(lake, postgres, cases, "{}::text")
    schema = lake.project().sql("select * from src").schema
    arrays = [f"c{index}" for index, (native, _) in enumerate(cases) if native.endswith("[]")]
    assert all(str(schema.field(name).type).startswith("list") for name in arrays)


def test_every_type_of_mariadb(lake, mariadb):
    assert_history_keeps(lake, mariadb, [*MARIADB.items()], "hex(concat({}))")


CHANGED = {  # A type, a value that it would change, and one that it keeps.
    "postgres": [
        ("bit(3)", "10101", "101"),
        ("bit(3)", "1", "100"),
        ("time(0)", "10:00:00.5", "10:00"),
        ("time", "10:00:00.1234567", "10:00:00.123456"),
        ("time(0)[]", ["10:00:00.5"], ["10:00:00"]),
        ("interval day", "1 day 02:00:00", "1 day"),
        ("money", Decimal("1.005"), Decimal("1.010")),
        ("numeric(5,-2)", 1250, 1200),
        ("cents", Decimal("1.005"), Decimal("1.010")),
        ("cents[]", [Decimal("1.005")], [Decimal("1.010")]),
        ("varchar(2)[]", ["ab "], ["ab"]),
        ("name", "a" * 64, "a" * 63),
        ('"char"', "ab", "a"),
        ("jsonb", '{"a":1,"a":2}', '{"b":1e2,"a":2}'),
        ("point", "(0.12345678901234567891,1)", "(0.5, 1)"),
    ],
    "mariadb": [
        ("time", "10:00:00.5", "10:00"),
        ("double(6,2)", 1.005, 1.25),
        ("year", 5, 2005),
        ("binary(3)", b"a", b"abc"),
        ("enum('a','b')", "2", "b"),
    ],
}


@pytest.mark.parametrize("kind", CHANGED)
def test_a_value_that_would_change_is_refused_and_a_fitting_one_is_kept(lake, request, kind):
    database = request.getfixturevalue(kind)
    if kind == "postgres":
        database.sql("create domain amount as numeric(5,2)", "create domain cents as amount")
    into(lake, database, target="saveMode = Append")
    for native, changed, kept in CHANGED[kind]:
        database.sql("drop table if exists sales", f"create table sales (id int, v {native})")
        lake.deliver({"id": [1], "v": [changed]})
        assert "cannot keep" in lake.failure(), native
        lake.deliver({"id": [2], "v": [kept]})
        lake.run()
        assert database.sql("select id from sales") == [(2,)]


def test_a_custom_schema_hides_no_rounding(lake, postgres):
    postgres.sql("create table sales (id numeric(5,2))")
    into(lake, postgres, target='jdbcOptions.customSchema = "id decimal(9,4)"')
    lake.deliver({"id": [Decimal("1.005")]})
    assert "it would become '1.0100'" in lake.failure()


UUID = "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11"


@pytest.mark.parametrize("kind", ["postgres", "mariadb"])
def test_a_key_that_the_server_respells_is_merged_once(lake, request, kind):
    database = request.getfixturevalue(kind)
    target = 'saveMode = Merge, createSql = "create table sales (id uuid, code char(4), v int)"'
    into(lake, database, target=target, key="id, code")
    lake.deliver({"id": [UUID, UUID.lower()], "code": ["a", "a"], "v": [0, 1]})
    assert f"spells '{UUID}' as '{UUID.lower()}'" in lake.failure()
    for v in range(2):
        lake.deliver({"id": [UUID, None], "code": ["a ", "b"], "v": [v, v]})
        lake.run()
    assert lake.sql("select * from out") == [(None, "b", 1), (UUID.lower(), "a", 1)]


def test_a_history_of_respelled_values_gains_no_version_from_a_rerun(lake, postgres):
    times = "dl_ts_captured timestamp, dl_ts_delimited timestamp"
    postgres.sql(f"create table sales (id uuid, doc jsonb, ids uuid[], {times})")
    into(lake, postgres, "type = HistorizeAction")
    for day, document in enumerate(['{"b":1,"a":2}', '{"a":2,"b":1}', '{"a":3}']):
        lake.deliver({"id": [UUID], "doc": [document], "ids": [[UUID]]})
        lake.run(day)
    assert postgres.sql("select cast(doc as text) from sales order by dl_ts_captured") == [
        ('{"a": 2, "b": 1}',),
        ('{"a": 3}',),
    ]


def test_infinity_is_read_as_the_servers_text_as_the_hint_says(lake, postgres):
    postgres.sql("create table sales (d date, z timestamptz, a int[])")
    postgres.sql("insert into sales values ('infinity', '-infinity', '[0:0]={1}')")
    out_of(lake, postgres, 'jdbcOptions.customSchema = "z string, a string"')
    assert 'customSchema = "d string"' in lake.failure()
    out_of(lake, postgres, 'jdbcOptions.customSchema = "d string, z string"')
    assert "renumbered or nested array" in lake.failure()
    out_of(lake, postgres, 'jdbcOptions.customSchema = "d string, z string, a string"')
    lake.run()
    assert lake.delta() == [("infinity", "-infinity", "[0:0]={1}")]


def test_a_sequence_goes_on_after_the_ids_that_were_written(lake, postgres):
    postgres.sql("create table sales (id int generated always as identity, other serial)")
    into(lake, postgres, target="saveMode = Append")
    for id_ in (7, 3):
        lake.deliver({"id": [id_], "other": [id_ + 10]})
        lake.run()
    postgres.sql("insert into sales default values")
    assert postgres.sql("select * from sales order by id") == [(3, 13), (7, 17), (8, 18)]


@pytest.mark.parametrize("way_out", ["saveMode = Merge", 'preWriteSql = "delete from items"'])
def test_an_overwrite_does_not_empty_a_referring_table(lake, database, way_out):
    database.url += "?foreign_keys=true" * (database.kind == "sqlite")
    database.sql(
        "create table sales (id int primary key, v int)",
        "create table items (sale int, foreign key (sale) references sales (id) on delete cascade)",
        "insert into sales values (1, 1)",
        "insert into items values (1)",
    )
    into(lake, database)
    lake.deliver({"id": [1], "v": [2]})
    assert "items that refer to it" in lake.failure()
    add(lake, f"dataObjects.out {{ {way_out} }}")
    lake.run()
    assert database.sql("select * from sales") == [(1, 2)]
    assert database.sql("select * from items") == ([(1,)] if "Merge" in way_out else [])


def test_mariadb_merges_where_keys_are_required_and_keeps_a_comment(lake, mariadb):
    mariadb.sql("create table sales (id int primary key, v int comment 'it''s net')", "insert into sales values (1, 1)")
    into(lake, mariadb, target="saveMode = Merge, allowSchemaEvolution = true")
    lake.deliver({"id": [1], "v": [2**40]})
    mariadb.sql("set global innodb_force_primary_key = on")
    try:
        lake.run()
    finally:
        mariadb.sql("set global innodb_force_primary_key = off")
    assert mariadb.sql("select * from sales") == [(1, 2**40)]
    assert mariadb.sql("show full columns from sales")[1][-1] == "it's net"


def test_a_long_fraction_stays_a_decimal_as_the_hint_says(lake, postgres):
    postgres.sql("create table sales (v numeric)", "insert into sales values (1::numeric / 3)")
    out_of(lake, postgres)
    assert 'customSchema = "v decimal(38,20)"' in lake.failure()
    out_of(lake, postgres, 'jdbcOptions.customSchema = "v decimal(38,20)"')
    assert lake.sql("select v from src") == [(Decimal("0." + "3" * 20),)]


def test_seconds_in_a_timestamp_column_are_read_as_the_hint_says(lake, sqlite):
    sqlite.sql("create table sales (ts timestamp)", "insert into sales values (1598313600)")
    out_of(lake, sqlite)
    assert 'customSchema = "ts bigint", and convert it' in lake.failure()
    out_of(lake, sqlite, 'jdbcOptions.customSchema = "ts bigint"')
    assert lake.sql("select string(timestamp_seconds(ts)) from src") == [("2020-08-25 00:00:00",)]


def test_a_name_in_mixed_case_is_quoted_as_the_hint_says(lake, postgres):
    postgres.sql('create table "OrderItems" (id int)', 'insert into "OrderItems" values (1)')
    out_of(lake, postgres, table="name = OrderItems")
    setting = lake.failure().partition("put that in quotes: table.")[2].splitlines()[0]
    out_of(lake, postgres, table=setting)
    assert lake.sql("select id from src") == [(1,)]


def test_text_with_a_zero_byte_is_named(lake, postgres):
    into(lake, postgres)
    lake.deliver({"id": [1], "s": ["a\0b"]})
    assert "column 's' of 'out' is text, in which PostgreSQL cannot keep 'a\\u0000b'" in lake.failure(0).replace(
        "TEXT", "text"
    )


def test_a_time_that_could_not_be_read_back_is_not_written(lake, sqlite):
    into(lake, sqlite, sql="select id, timestamp'9999-12-31 23:59:59-06:00' as ts from src")
    lake.deliver({"id": [1]})
    assert "cannot keep a time outside the years 1 to 9999" in lake.failure(0)
