"""Rows that appear below a database's cursor arrive, or the run fails."""

import json
import shutil

import pytest
from database_projects import add, out_of
from deltalake import DeltaTable
from opened_lakes import opened_lake

from millpond.stores.tables.jdbc import ranges, values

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
    database.sql("delete from sales", "insert into sales values (1, 'new')")
    assert "the incrementalOutputExpr of 'src' has begun again" in lake.failure()
    add(lake, MERGE if way_out == "merge" else "")
    result = lake.cli("run", *(["--accept-changes"] if way_out == "merge" else ["--full-refresh", "--force"]))
    assert result.status == 0, result.err
    assert lake.delta() == ([(1, "new"), (2, "old")] if way_out == "merge" else [(1, "new")])


@pytest.mark.slow
@pytest.mark.parametrize("count", [30, 40, 50])
def test_a_refilled_table_is_noticed_though_some_rows_are_alike(lake, sqlite, count):
    def fill(count, v):
        rows = ", ".join(f"({id_}, '{v if id_ % 4 else 'alike'}')" for id_ in range(count))
        sqlite.sql("delete from sales", f"insert into sales values {rows}")

    sqlite.sql("create table sales (id int primary key, v text)")
    out_of(lake, sqlite, "incrementalOutputExpr = id, incrementalLookBack = 5", INCREMENTAL)
    fill(40, "old")
    lake.run()
    fill(count, "new")
    assert "if the rows were only updated, run with --accept-changes" in lake.failure()
    assert lake.cli("run", "--accept-changes").status == 0
    assert lake.delta(columns=["id"]) == [(id_,) for id_ in range(max(count, 40))]
    assert load(lake, sqlite) == "skipped"


@pytest.mark.slow
def test_ids_that_begin_again_after_a_run_has_seen_them_gone_are_new(lake, sqlite):
    sqlite.sql("create table sales (id int primary key, v text)")
    out_of(lake, sqlite, "incrementalOutputExpr = id, incrementalLookBack = 0", INCREMENTAL)
    load(lake, sqlite, (1, "old"), (2, "old"), (3, "old"))
    sqlite.sql("delete from sales")
    load(lake, sqlite)
    load(lake, sqlite, (1, "new"), (2, "new"))
    load(lake, sqlite, (3, "new"))
    assert lake.delta() == [(id_, v) for id_ in (1, 2, 3) for v in ("new", "old")]


def at(hour):
    return f"2024-01-01 {hour}:00"


@pytest.mark.parametrize("target", ["", MERGE])
def test_an_update_does_not_hide_a_late_row(lake, sqlite, target):
    sqlite.sql("create table sales (id int, at timestamp)")
    out_of(lake, sqlite, "incrementalOutputExpr = at", INCREMENTAL)
    add(lake, target)
    load(lake, sqlite, (1, at("08:00")), (2, at("12:00")))
    sqlite.sql(f"update sales set at = '{at('13:00')}' where id = 1")
    load(lake, sqlite, (3, at("11:50")))
    assert lake.sql("select id, hour(at) from out") == [(1, 8)] * (not target) + [(1, 13), (2, 12), (3, 11)]


@pytest.mark.slow
@pytest.mark.parametrize("hour", ["08:00", "12:00"])
def test_an_update_in_a_table_with_no_key_stops_an_append_until_it_has_one(lake, sqlite, hour):
    sqlite.sql("create table sales (id int, at timestamp, v text)")
    out_of(lake, sqlite, "incrementalOutputExpr = at", INCREMENTAL)
    load(lake, sqlite, (1, at("08:00"), "a"), (2, at("12:00"), "a"))
    sqlite.sql(f"update sales set v = 'b' where at = '{at(hour)}'", f"insert into sales values (3, '{at(hour)}', 'c')")
    assert "give 'src' a primaryKey and run with --accept-changes" in lake.failure()
    add(lake, "dataObjects.src.table.primaryKey = [id]")
    assert lake.cli("run", "--accept-changes").status == 0
    assert lake.delta(columns=["id", "v"]) == [(1, "a"), (2, "a"), (3, "c")]


@pytest.mark.slow
def test_only_the_ranges_that_differ_are_fetched_and_the_cursor_stays_small(lake, database, monkeypatch):
    rows = ", ".join(f"({id_}, 0)" for id_ in range(3000))
    database.sql("create table sales (id int primary key, v int)", f"insert into sales values {rows}")
    out_of(lake, database, "incrementalOutputExpr = id, incrementalLookBack = 0", INCREMENTAL)
    add(lake, MERGE)
    lake.run()
    database.sql("update sales set v = 1 where id = 700", "delete from sales where id = 1500")
    fetched = []
    convert = values.from_database
    monkeypatch.setattr(values, "from_database", lambda *given: fetched.append(given[:2]) or convert(*given))
    assert lake.run().actions["load"].metrics["read"] == 1
    assert 0 < sum(len(batch) for batch, column in fetched if column.name == "id") < 100
    assert lake.sql("select count(*), sum(v) from out") == [(3000, 1)]
    with opened_lake(lake) as opened:
        assert len(json.dumps(opened.open("out").mark("load").cursor)) < 6000


@pytest.mark.slow
@pytest.mark.parametrize("target", ["", MERGE])
def test_edits_by_another_tool_stand_when_their_range_is_read_again(lake, sqlite, monkeypatch, target):
    monkeypatch.setattr(ranges, "MOST_RANGES", 1)
    sqlite.sql("create table sales (id int primary key, v text)")
    out_of(lake, sqlite, "incrementalOutputExpr = id, incrementalLookBack = 0", INCREMENTAL)
    add(lake, target)
    load(lake, sqlite, *((id_, "a") for id_ in (1, 2, 3, 4, 9)))
    DeltaTable(lake.root / "out").delete("id = 2")
    DeltaTable(lake.root / "out").update({"v": "'mended'"}, predicate="id = 4")
    sqlite.sql("delete from sales where id = 3")
    load(lake, sqlite, (5, "late"))
    assert lake.delta() == [(1, "a"), (3, "a"), (4, "mended"), (5, "late"), (9, "a")]


@pytest.mark.slow
def test_an_append_stops_when_it_cannot_tell_a_deleted_row_from_a_late_one(lake, sqlite, monkeypatch):
    monkeypatch.setattr(ranges, "MOST_RANGES", 1)
    sqlite.sql("create table sales (id int primary key, v text)")
    out_of(lake, sqlite, "incrementalOutputExpr = id, incrementalLookBack = 0", INCREMENTAL)
    load(lake, sqlite, *((id_, "a") for id_ in range(1, 6)))
    DeltaTable(lake.root / "out").delete("id = 2")
    DeltaTable(lake.root / "out").vacuum(0, dry_run=False, enforce_retention_duration=False)
    sqlite.sql("delete from sales where id = 3")
    shutil.rmtree(lake.root / ".millpond")
    assert "if no row came late, run with --accept-changes" in lake.failure()
    assert lake.cli("run", "--accept-changes").status == 0
    assert lake.delta(columns=["id"]) == [(1,), (3,), (4,), (5,)]


def test_overwritten_partitions_follow_deletes_and_moves(lake, sqlite):
    sqlite.sql("create table sales (id int, region text)")
    out_of(lake, sqlite, "incrementalOutputExpr = id, virtualPartitions = [region]", INCREMENTAL)
    add(lake, "dataObjects.out { saveMode = Overwrite, partitions = [region] }")
    load(lake, sqlite, (1, "n"), (2, "n"), (3, "s"), (4, "s"), (5, "w"))
    sqlite.sql("delete from sales where id = 1", "update sales set region = 'w' where id = 3")
    load(lake, sqlite)
    assert lake.delta() == [(2, "n"), (3, "w"), (4, "s"), (5, "w")]


@pytest.mark.slow
def test_a_merge_of_a_log_keeps_the_newest_row_of_a_key(lake, sqlite):
    sqlite.sql("create table sales (n int primary key, id int, v text)")
    out_of(lake, sqlite, 'incrementalOutputExpr = "n + 0"', INCREMENTAL)
    add(lake, MERGE)
    load(lake, sqlite, (1, 7, "first"), (2, 8, "other"))
    load(lake, sqlite, (3, 7, "second"))
    sqlite.sql("update sales set v = 'fixed' where n < 3")
    load(lake, sqlite)
    assert lake.delta() == [(2, 8, "fixed"), (3, 7, "second")]


@pytest.mark.parametrize("native", ["datetime", "timestamp null"])
def test_mariadb_sends_only_recent_rows_and_zero_dates(lake, mariadb, native):
    mariadb.sql(f"create table sales (id int, at {native}, flag boolean)")
    mariadb.url += "?zeroDateTimeBehavior=convertToNull"
    out_of(lake, mariadb, "incrementalOutputExpr = at", INCREMENTAL)
    load(lake, mariadb, (1, "2023-01-01", 1), (2, "2024-01-01", 1))
    mariadb.sql("update sales set flag = 2 where id = 1")  # Reading it again would fail.
    add(lake, "dataObjects.src.verifyPassedRows = false")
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


@pytest.mark.slow
@pytest.mark.parametrize("action", ["type = HistorizeAction, closeMissing = false", "type = DeduplicateAction", ""])
def test_a_range_that_is_read_again_doubles_no_version_and_no_quarantined_row(lake, sqlite, monkeypatch, action):
    monkeypatch.setattr(ranges, "MOST_RANGES", 1)
    sqlite.sql("create table sales (id int primary key, v text)")
    out_of(lake, sqlite, "incrementalOutputExpr = id, incrementalLookBack = 0", INCREMENTAL)
    add(
        lake,
        f"""
        {MERGE}
        dataObjects.out.constraints = [{{ name = good, expression = "v != 'bad'", quarantineId = held }}]
        dataObjects.held {{ type = DeltaLakeTableDataObject, path = held, table.name = held, saveMode = Append }}
        actions.load {{ {action} }}
    """,
    )
    load(lake, sqlite, (1, "a"), (2, "bad"), (3, "a"), (4, "a"), (9, "a"))
    sqlite.sql("delete from sales where id = 3", "update sales set v = 'b' where id = 4")
    load(lake, sqlite, (5, "late"))
    earlier = [(4, "a")] if "Historize" in action else []
    assert lake.delta(columns=["id", "v"]) == [(1, "a"), (3, "a"), *earlier, (4, "b"), (5, "late"), (9, "a")]
    assert lake.delta("held", ["id"]) == [(2,)]


@pytest.mark.slow
def test_each_of_two_tables_is_compared_alone(lake, sqlite, monkeypatch):
    monkeypatch.setattr(ranges, "MOST_RANGES", 1)
    table = "type = JdbcTableDataObject, connectionId = db, incrementalOutputExpr = id, incrementalLookBack = 0"
    lake.configure(f"""
        {sqlite.connection()}
        dataObjects.a {{ {table}, table.name = sales }}
        dataObjects.b {{ {table}, table.name = returns }}
        dataObjects.out {{ type = DeltaLakeTableDataObject, path = out, table.name = out, saveMode = Append }}
        actions.load {{
          type = CustomDataFrameAction, inputIds = [a, b], outputIds = [out], {INCREMENTAL}
          transformers = [{{ type = SQLDfsTransformer, code.out = "select * from a union all select * from b" }}]
        }}
    """)
    sqlite.sql("create table sales (id int, v text)", "create table returns as select * from sales")
    sqlite.sql("insert into returns values (1, 'r'), (2, 'r'), (9, 'r')")
    load(lake, sqlite, (1, "s"), (2, "s"), (9, "s"))
    sqlite.sql("update returns set id = 3 where id = 2")
    load(lake, sqlite, (3, "s"), (10, "s"))
    assert lake.delta() == [*((id_, v) for id_ in (1, 2, 3, 9) for v in "rs"), (10, "s")]
