"""What the rest of Millpond relies on: schemas, lineage, composed trees, plans, and the text for Spark."""

import gc
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest
from sql.answers import connect, run
from sqlglot import exp

from millpond.diagnostics import ProjectError, RunError, Source, Text
from millpond.sql import (
    Session,
    analyze,
    parse_expression,
    parse_query,
    parse_schema,
    parse_type,
    spark_ddl,
    type_node,
    types,
)
from millpond.sql.reference import function_table
from millpond.sql.spark.rules.registry import all_names
from millpond.sql.spark.rules.spark_only import SPARK_ONLY

TABLES = {
    "orders": parse_schema("id int, note string, at timestamp"),
    "crm.people": parse_schema("id int, name string"),
}
NEW_YEAR = Session(now=datetime(2024, 12, 31, 23, 30, tzinfo=UTC), time_zone="Europe/Zurich")


@pytest.fixture
def database():
    connection = connect()
    connection.execute(
        """CREATE TABLE orders AS SELECT range::INT id, 'n' || id note, to_timestamp(id) "at" FROM range(9)"""
    )
    return connection


def rows(database, sql, session=None):
    return run(database, sql, TABLES, session)[1]


def plan(database, sql):
    text = analyze(sql, TABLES, Session()).duckdb({"orders": "orders"})
    return database.execute(f"EXPLAIN (FORMAT json) {text}").fetchall()[0][1]


def test_a_schema_reads_back_from_its_ddl():
    schema = parse_schema("`a b` LONG NOT NULL COMMENT 'x, y', m: map<string, struct<`k``` : dec(5,1)>>, v VARCHAR(3)")
    assert str(schema) == "struct<a b:bigint,m:map<string,struct<k`:decimal(5,1)>>,v:string>"
    assert parse_type(spark_ddl(schema)) == schema


def test_schemas_do_not_load_sqlglot():
    code = "import sys, millpond.sql as sql; sql.parse_schema('a int'); sys.exit('sqlglot' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("sql", "schema"),
    [
        ("select * from later", None),
        ("select a + 1 from later", None),
        ("select count(*) n, cast(a as int) k, upper(b) u from later group by 2, 3", "struct<n:bigint,k:int,u:string>"),
        ("select v, v + 1 w, v > 1 b from vague", "struct<v:unknown,w:unknown,b:boolean>"),
    ],
)
def test_what_is_not_known_yet_is_no_mistake(sql, schema):
    query = analyze(sql, {"later": None, "vague": types.StructType((types.Field("v", types.UNKNOWN),))}, Session())
    assert (query.schema and str(query.schema)) == schema
    with pytest.raises(RunError, match="before the types of its columns are known"):
        query.duckdb({"later": "later", "vague": "vague"})


def test_lineage_follows_ctes_aggregates_and_unions():
    query = analyze(
        """with named as (select o.id, concat(note, name) label from orders o join crm.people using (id))
        select max(label) top, 1 one, id from named group by id union all select name, 2, 3 from crm.people""",
        TABLES,
        Session(),
    )
    assert query.tables == ("orders", "crm.people")
    assert query.deciding == {("orders", "id"), ("crm.people", "id")}
    assert query.lineage == {
        "top": {("orders", "note"), ("crm.people", "name")},
        "one": set(),
        "id": {("orders", "id")},
    }


@pytest.mark.parametrize(
    ("sql", "columns"),
    [
        ("select transform(array(1), x -> x + id) v from orders", {"id"}),
        ("select max(note) filter (where id > 1) v from orders", {"id", "note"}),
        ("select rank() over (partition by note order by id) v from orders", {"id", "note"}),
        ("select (select max(id) from orders where note = 'a') v", {"id", "note"}),
        ("select s.* from (select named_struct('v', id) s from orders)", {"id"}),
        ("select v from orders lateral view explode(split(note, ',')) e as v", {"note"}),
        ("select v from (select id, note from orders) pivot (max(id) for note in ('v'))", {"id", "note"}),
        ("select rand() v from orders where id > 1", set()),
    ],
)
def test_a_column_knows_its_sources(sql, columns):
    assert analyze(sql, TABLES, Session()).lineage["v"] == {("orders", name) for name in columns}


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("select rand() from orders", True),
        ("select id from (select id from orders where uuid() > 'a')", True),
        ("select transform(array(id), x -> x + randn()) from orders", True),
        ("select sum(r) from (select rand() r from orders)", True),
        ("select 'random()', concat(note, 'uuid()') from orders", False),
    ],
)
def test_a_query_is_volatile_by_its_calls_and_not_by_its_text(sql, expected):
    query = analyze(sql, TABLES, Session())
    assert query.is_volatile is expected
    assert query.is_row_wise is not expected


def test_text_that_spells_a_random_call_is_a_constant(database):
    assert rows(database, "select * from range(length('random()') - 7)") == [[0]]


def test_a_volatile_argument_is_evaluated_once(database):
    sql = "select count(*) from range(2000) where nullif(rand() < 0.5, true) or rand() between 0.6 and 0.4"
    assert rows(database, sql) == [[0]]


def test_spark_gets_the_users_text_with_new_names_and_one_clock():
    sql = "select crm.people.id, now() > at -- a; b\nfrom crm.people, orders o where current_date is not null; -- end"
    assert analyze(sql, TABLES, NEW_YEAR).spark({"orders": "v1", "crm.people": "v2"}) == (
        "select people.id, CAST('2024-12-31 23:30:00+00:00' AS timestamp) > at -- a; b\n"
        "from `v2` AS `people`, `v1` o where CAST('2025-01-01' AS date) is not null"
    )


def test_the_clock_is_the_sessions(database):
    found = rows(database, "select now(), current_date, localtimestamp(), unix_timestamp()", NEW_YEAR)
    assert found == [["2024-12-31T23:30:00", "2025-01-01", "2025-01-01T00:30:00", 1735687800]]


def test_a_time_of_day_is_on_the_sessions_day(database):
    assert rows(database, "select timestamp('03:04')", NEW_YEAR) == [["2025-01-01T02:04:00"]]


def test_a_tree_means_the_same_as_its_text_for_spark(database):
    total = exp.Mul(this=parse_expression("id + 1L"), expression=exp.Literal.number(2))
    number = exp.TryCast(this=exp.column("note"), to=type_node(types.INT))
    test = parse_expression(r"note like 'n\\_%' or at + interval 1 day > date '1970-01-02' and id between 1 and 2")
    tree = exp.select(exp.alias_(total, "a b", quoted=True), exp.alias_(number, "n")).from_("orders").where(test)
    text = analyze(tree, TABLES, Session()).spark({"orders": "orders"})
    assert rows(database, tree) == rows(database, text) == [[4, None], [6, None]]


def test_a_mistake_inside_a_tree_is_reported_where_the_user_wrote_it():
    test = parse_expression(Text.of(Source("pipeline.conf", "id > 0 and\n  nte = ''")))
    with pytest.raises(ProjectError, match=r"pipeline\.conf:2:3: error: unknown column 'nte'"):
        analyze(exp.select("*").from_("orders").where(test).copy(), TABLES, Session())


def test_a_users_function_is_called_by_name(database):
    database.execute("CREATE MACRO twice(x) AS x * 2")
    assert rows(database, "select max(Twice(id)) from orders", Session(functions={"twice": types.BIGINT})) == [[16]]


def test_python_functions_outlive_the_cursor_that_prepared_them(database):
    for _ in range(2):
        with database.cursor() as cursor:
            assert rows(cursor, "select soundex('Robert')") == [["R163"]]
        del cursor
        gc.collect()


def test_a_tree_keeps_its_inner_ctes_for_spark(database):
    inner = "with w as (select 2) select * from w"
    tree = parse_query(f"with w as (select 1 k) select * from w union all select * from ({inner})")
    assert rows(database, analyze(tree, {}, Session()).spark({})) == [[1], [2]]


def test_text_that_looks_like_a_template_stays_text(database):
    schema, found = run(database, r"""select named_struct('$0 "x', 'FAIL($1) \001 '' @sum(') `$1 "_c1_`""")
    assert (schema.names, found) == (['$1 "_c1_'], [[["FAIL($1) \x01 ' @sum("]]])


def test_a_random_value_is_drawn_once(database):
    sql = "select r, r - r, nullif(r, 2) = r from (select rand() q, q r from range(200)) where abs(r) between 0 and 1"
    found = rows(database, sql)
    assert len({row[0] for row in found}) == 200
    assert {tuple(row[1:]) for row in found} == {(0, True)}
    assert {row[0] for row in rows(database, "select nullif(rand() < 0.5, true) from range(200)")} == {None, False}


def test_long_and_deep_queries_stay_small(database):
    nested = "id"
    for _ in range(25):
        nested = f"cast(cast(pmod({nested}, 7) as string) as int)"
    aliases = ", ".join(f"a{n} + a{n} - a{n} a{n + 1}" for n in range(40))
    choices = " or ".join(f"id = {n}" for n in range(3, 2000))
    sql = f"select {nested} a0, {aliases} from orders where {choices} order by id desc limit 1"
    assert len(analyze(sql, TABLES, Session()).duckdb({"orders": "orders"})) < 100_000
    assert rows(database, sql) == [[1] * 41]


def test_filters_reach_the_scan_and_joins_stay_hashed(database):
    assert '"FILTER"' not in plan(database, "select * from orders where at >= '1970-01-01 00:00:05' and id < 7L")
    assert "HASH_JOIN" in plan(database, "select * from orders a full join orders b on a.note <=> b.note")


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("select upper(note) from (select * from orders) where id > 1", True),
        ("select rand() from orders", False),
        ("select id from orders limit 1", False),
        ("select max(id) from orders", False),
        ("select explode(array(id)) from orders", False),
    ],
)
def test_is_row_wise(sql, expected):
    assert analyze(sql, TABLES, Session()).is_row_wise is expected


@pytest.mark.parametrize(
    ("name", "signature"),
    [
        ("hmac", "(binary, binary, string='SHA-256')"),
        ("lag", "(any, int=1, any=NULL)"),
        ("sort_array", "(array, boolean=true)"),
        ("array_contains", "(array<T>, T)"),
    ],
)
def test_the_manual_spells_signatures_in_spark_sql(name, signature):
    assert f"`{signature}`" in next(line for line in function_table().splitlines() if line.startswith(f"| `{name}` "))


def test_the_manual_lists_the_rules():
    assert not SPARK_ONLY.intersection(all_names())
    assert (Path(__file__).parents[2] / "docs" / "sql-functions.md").read_text("utf-8") == function_table()
