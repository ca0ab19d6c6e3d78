"""Users' strings and names that look like generated SQL change nothing in how a query is analysed."""

import pytest
from sql.answers import connect, run

from millpond.diagnostics import ProjectError
from millpond.sql import Session, analyze, parse_schema

TABLES = {"orders": parse_schema("id int, note string")}

CASES = {
    "a key that looks like a window": (
        "select concat(note, ' OVER ('), count(*) from orders group by 1",
        [("n OVER (", 2)],
    ),
    "a string that looks like a random key": (
        "select distinct 'random()' from orders group by rand()",
        [("random()",)],
    ),
    "a string that ends like a key": (
        "select 'a', 'b''a', 'a''b' from orders group by rollup('a') order by 1",
        [(None, "b'a", "a'b"), ("a", "b'a", "a'b")],
    ),
    "a delimiter that looks like a lambda's variable": (
        "select listagg(note, concat('_v1', '')) from orders",
        [("n_v1n",)],
    ),
    "a field name that looks like a Python function": (
        "select named_struct(concat('_mp_', 'x'), 1)._mp_x",
        [(1,)],
    ),
    "a choice of PIVOT that looks like a lambda's variable": (
        "select `_v1` from orders pivot (max(id) for note in (lower('_V1'), lower('_v1') as other, 'n'))",
        [(None,)],
    ),
    "a step that looks like a window": (
        "select concat(' OVER (', rand() > 2) as a, a as b from orders group by note order by count(*)",
        [(" OVER (false", " OVER (false")],
    ),
    "a constant that Python computes": (
        "select named_struct(soundex('Robert'), 1).R163",
        [(1,)],
    ),
    "a key that is cast implicitly": (
        "select id + 1L from orders group by cast(id as bigint) order by 1",
        [(1,), (2,)],
    ),
    "a key at the start of a long sum": (
        "select id + length(note) + 1 + 1 from orders group by id + length(note) order by 1",
        [(3,), (4,)],
    ),
}


@pytest.fixture(scope="module")
def database():
    connection = connect()
    connection.execute("CREATE TABLE orders AS SELECT range::INT id, 'n' note FROM range(2)")
    return connection


@pytest.mark.parametrize(("sql", "expected"), CASES.values(), ids=list(CASES))
def test_rows(database, sql, expected):
    assert [tuple(row) for row in run(database, sql, TABLES)[1]] == expected


def test_only_a_call_needs_a_python_function():
    sql = "select '_mp_crc32(', named_struct('_mp_hmac(', 1), soundex(note) from orders"
    assert analyze(sql, TABLES, Session()).python_functions == {"soundex"}


@pytest.mark.parametrize(
    "item",
    [
        "id + length(note) + id",
        "transform(array(1), x -> x + id)",
        "explode(array(id))",
        "sum(id) over ()",
        "rank() over (order by id / 2)",
    ],
)
def test_a_column_outside_the_keys_is_found_at_any_depth(item):
    with pytest.raises(ProjectError, match="the column 'id' is not grouped"):
        analyze(f"select {item} from orders group by id + length(note)", TABLES, Session())
