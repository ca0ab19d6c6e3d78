"""Rows that appear below a database's cursor arrive, or the run fails."""

import pytest
from database_projects import add, out_of
from opened_lakes import opened_lake

INCREMENTAL = "executionMode.type = DataObjectStateIncrementalMode"
MERGE = "dataObjects.out { saveMode = Merge, table.primaryKey = [id] }"

pytestmark = pytest.mark.duckdb_only("all databases use the engine alike")


def load(lake, database, *rows):
    for row in rows:
        database.sql(f"insert into sales values {row}")
    return lake.run().actions["load"].state


def test_a_time_far_in_the_future_hides_no_later_row(lake, database):
    database.sql(f"create table sales (id int, at {'datetime' if database.kind == 'mariadb' else 'timestamp'})")
    out_of(lake, database, "incrementalOutputExpr = at", INCREMENTAL)
    load(lake, database, (0, "2023-01-01"), (1, "2024-01-01"), (2, "2972-01-01"))
    database.sql("delete from sales where id = 0")  # So that counting would not find the next row.
    load(lake, database, (3, "2024-01-02"))
    assert load(lake, database) == "skipped"
    assert lake.delta(columns=["id"]) == [(0,), (1,), (2,), (3,)]


def test_a_released_cursor_that_stands_in_the_future_is_repaired(lake, sqlite):
    sqlite.sql("create table sales (id int, at timestamp)")
    out_of(lake, sqlite, "incrementalOutputExpr = at", INCREMENTAL)
    load(lake, sqlite, (1, "2024-01-01"), (2, "2972-01-01"))
    with opened_lake(lake) as opened:
        contents = opened.open("out")
        mark = contents.mark("load")
        [(key, cursor)] = [(key, one) for key, one in mark.cursor.items() if key.endswith("/src")]
        released = {name: cursor[name] for name in ("expression", "high", "columns")}
        released |= {"version": 1, "floor": "2971-12-31 23:55:00", "seen": "".join(cursor["seen"].values())}
        contents.publish_mark(mark._replace(cursor={**mark.cursor, key: released}))
    load(lake, sqlite, (3, "2024-01-02"))
    assert lake.delta(columns=["id"]) == [(1,), (2,), (3,)]


@pytest.mark.parametrize(("expression", "target"), [("id", ""), ("id", MERGE), ('"id + 0"', "")])
def test_rows_far_below_the_greatest_value_arrive_once(lake, database, expression, target):
    database.sql("create table sales (id int, v text)")
    out_of(lake, database, f"incrementalOutputExpr = {expression}", INCREMENTAL)
    add(lake, target)
    load(lake, database, (1, "a"), (999999, "b"))
    load(lake, database, (2, "c"), (1000000, "d"))
    assert load(lake, database) == "skipped"
    database.sql("delete from sales where id = 1000000")
    load(lake, database)
    assert load(lake, database) == "skipped"
    assert lake.delta() == [(1, "a"), (2, "c"), (999999, "b"), (1000000, "d")]


@pytest.mark.parametrize("way_out", ["merge", "rebuild"])
def test_restarted_ids_stop_an_append_and_the_hint_leads_on(lake, database, way_out):
    database.sql("create table sales (id int, v text)")
    out_of(lake, database, "incrementalOutputExpr = id", INCREMENTAL, "name = sales, primaryKey = [id]")
    load(lake, database, (1, "old"), (2, "old"))
    database.sql("update sales set v = 'updated'")
    assert load(lake, database) == "skipped"
    database.sql("delete from sales", "insert into sales values (1, 'new')")
    assert "the incrementalOutputExpr of 'src' has begun again" in lake.failure()
    add(lake, MERGE if way_out == "merge" else "")
    result = lake.cli("run", *(["--accept-changes"] if way_out == "merge" else ["--full-refresh", "--force"]))
    assert result.status == 0, result.err
    assert lake.delta() == ([(1, "new"), (2, "old")] if way_out == "merge" else [(1, "new")])


def test_restarted_ids_that_have_overtaken_the_cursor_are_noticed(lake, postgres):
    postgres.sql("create table sales (id int, v text)")
    out_of(lake, postgres, "incrementalOutputExpr = id", INCREMENTAL, "name = sales, primaryKey = [id]")
    add(lake, MERGE)
    load(lake, postgres, (1, "old"))
    postgres.sql("truncate sales")
    load(lake, postgres, (1, "new"), (2, "new"))
    assert lake.delta() == [(1, "new"), (2, "new")]


@pytest.mark.parametrize("native", ["datetime", "timestamp null"])
def test_mariadb_sends_only_recent_rows_and_zero_dates(lake, mariadb, native):
    mariadb.sql(f"create table sales (id int, at {native}, flag boolean)")
    mariadb.url += "?zeroDateTimeBehavior=convertToNull"
    out_of(lake, mariadb, "incrementalOutputExpr = at", INCREMENTAL)
    load(lake, mariadb, (1, "2023-01-01", 1), (2, "2024-01-01", 1))
    mariadb.sql("update sales set flag = 2 where id = 1")  # Reading it again would fail.
    load(lake, mariadb, (3, "0000-00-00", 1))
    assert lake.delta(columns=["id"]) == [(1,), (2,), (3,)]


@pytest.mark.parametrize("column", ["id", "at"])
def test_a_long_transaction_loses_no_row(lake, postgres, other_postgres_session, column):
    postgres.sql("create table sales (id serial, at timestamptz default now())", "insert into sales default values")
    out_of(lake, postgres, f"incrementalOutputExpr = {column}, incrementalLookBack = 0", INCREMENTAL)
    other_postgres_session.execute("insert into sales default values")
    postgres.sql("insert into sales default values")
    lake.run()
    other_postgres_session.connection.commit()
    if column == "at":  # The open transaction has held the floor back, so not even a delete hides its row.
        postgres.sql("delete from sales where id = 1")
    lake.run()
    assert lake.delta(columns=["id"]) == [(1,), (2,), (3,)]
