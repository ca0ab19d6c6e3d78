"""A database append stops at ids that are used again, and goes on after updates."""

import pytest
from database_projects import add, out_of

INCREMENTAL = "executionMode.type = DataObjectStateIncrementalMode"
STOP = "the newest ids of 'src' seem to have been used again"

pytestmark = pytest.mark.duckdb_only("all databases use the engine alike")


def loaded(lake, sqlite, count=30, source="", sql=None):
    rows = ", ".join(f"({id_}, 'old{id_}', 'open', 'day {id_}', null)" for id_ in range(1, count + 1))
    sqlite.sql("create table sales (id integer primary key, name text, state text, updated_at text, note text)")
    sqlite.sql(f"insert into sales values {rows}")
    transformers = f', transformers = [{{ type = SQLDfTransformer, code = "{sql}" }}]' if sql else ""
    out_of(lake, sqlite, f"incrementalOutputExpr = id {source}", INCREMENTAL + transformers)
    lake.run()


def reuse(sqlite, kept, count):
    rows = ", ".join(f"('new{number}', 'open')" for number in range(count))
    sqlite.sql(f"delete from sales where id > {kept}", f"insert into sales (name, state) values {rows}")


@pytest.mark.parametrize(
    ("way_out", "old", "new"), [("id", 27, 5), ("id, name", 30, 5), ("rebuild", 27, 5), ("", 30, 2)]
)
@pytest.mark.slow
def test_reused_ids_stop_an_append_and_the_hint_leads_on(lake, sqlite, way_out, old, new):
    loaded(lake, sqlite)
    reuse(sqlite, 27, 5)
    assert STOP in lake.failure()
    if "id" in way_out:
        add(lake, f"dataObjects.out {{ saveMode = Merge, table.primaryKey = [{way_out}] }}")
    result = lake.cli("run", *(["--full-refresh", "--force"] if way_out == "rebuild" else ["--accept-changes"]))
    assert result.status == 0, result.err
    assert lake.sql("select count_if(name like 'old%'), count_if(name like 'new%') from out") == [(old, new)]
    assert lake.run().actions["load"].state == "skipped"


@pytest.mark.parametrize(
    ("source", "sql"), [(", incrementalLookBack = 0", None), ("", "select id order_id, upper(name) who from src")]
)
def test_fewer_rows_than_were_deleted_are_noticed_too(lake, sqlite, source, sql):
    loaded(lake, sqlite, source=source, sql=sql)
    reuse(sqlite, 25, 2)
    assert STOP in lake.failure()


def test_one_reused_id_is_noticed(lake, sqlite):
    sqlite.sql(
        "create table sales (id integer primary key, v text, n int)",
        "insert into sales (v, n) values ('a', 1), ('b', 2), ('c', 3)",
    )
    out_of(lake, sqlite, "incrementalOutputExpr = id", INCREMENTAL)
    lake.run()
    sqlite.sql("update sales set v = 'C' where id = 3")
    assert "left out 1 changed row" in lake.cli("run").err
    sqlite.sql("delete from sales where id = 3", "insert into sales (v, n) values ('new', 4)")
    assert STOP in lake.failure()


@pytest.mark.parametrize("source", ["", ", incrementalLookBack = 0"])
@pytest.mark.parametrize(
    "update",
    [
        "state = 'paid', updated_at = 'later ' || id, note = 'n' || id where id > 27",
        "name = 'fixed' || id where id < 4",
    ],
)
@pytest.mark.slow
def test_updates_are_left_out_and_counted(lake, sqlite, source, update):
    loaded(lake, sqlite, source=source, sql="select *, uuid() token, now() loaded from src")
    sqlite.sql(f"update sales set {update}", "insert into sales (name) values ('new')")
    result = lake.cli("run")
    assert result.status == 0 and "left out 3 changed rows of 'src'" in result.err, result.err
    assert lake.delta(columns=["id", "state"]) == [*((id_, "open") for id_ in range(1, 31)), (31, None)]
