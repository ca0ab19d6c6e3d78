"""A database append stops at a row that has changed in place, be it an update or an id that is used again."""

import pytest
from database_projects import add, out_of

INCREMENTAL = "executionMode.type = DataObjectStateIncrementalMode"
STOP = "an append cannot take"
IGNORING = "actions.load.executionMode.ignoreCorrections = true"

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


def test_a_new_row_that_differs_in_one_value_from_the_one_whose_id_it_has_is_noticed(lake, database):
    database.sql("create table sales (id int primary key, n int)", "insert into sales values (1, 5), (2, 5), (3, 5)")
    out_of(lake, database, "incrementalOutputExpr = id", INCREMENTAL)
    lake.run()
    database.sql("delete from sales where id = 3", "insert into sales values (3, 6), (4, 6)")
    assert "an append cannot take 1 changed row of 'src'" in lake.failure()
    assert lake.delta() == [(1, 5), (2, 5), (3, 5)]


@pytest.mark.parametrize("source", ["", ", incrementalLookBack = 0"])
@pytest.mark.parametrize("update", ["state = 'paid' where id > 27", "name = 'fixed' where id < 4"])
@pytest.mark.slow
def test_updates_stop_an_append_until_they_are_to_be_ignored(lake, sqlite, source, update):
    loaded(lake, sqlite, source=source, sql="select *, uuid() token, now() loaded from src")
    sqlite.sql(f"update sales set {update}", "insert into sales (name) values ('new')")
    assert "an append cannot take 3 changed rows of 'src'" in lake.failure()
    add(lake, IGNORING)
    result = lake.cli("run")
    assert (result.status, "warning" in result.err) == (0, False)
    assert lake.delta(columns=["id", "state"]) == [*((id_, "open") for id_ in range(1, 31)), (31, None)]


@pytest.mark.parametrize("source", ["", ", incrementalLookBack = 0"])
@pytest.mark.slow
def test_deletes_and_changes_to_a_column_that_is_not_loaded_stop_nothing(lake, sqlite, source):
    loaded(lake, sqlite, source=source, sql="select id, name, uuid() token, now() loaded from src")
    sqlite.sql("update sales set note = 'seen' where id % 7 = 0", "delete from sales where id in (2, 29)")
    sqlite.sql("insert into sales (name) values ('new')")
    lake.run()
    assert lake.delta(columns=["id"]) == [(id_,) for id_ in range(1, 32)]


def test_a_row_that_an_update_lets_through_the_filter_is_not_missed(lake, sqlite):
    loaded(lake, sqlite, sql="select * from src where state = 'paid' or id = 1")
    sqlite.sql("update sales set state = 'paid' where id = 5")
    assert STOP in lake.failure()
    add(lake, "dataObjects.out { saveMode = Merge, table.primaryKey = [id] }")
    assert lake.cli("run", "--accept-changes").status == 0
    assert lake.delta(columns=["id"]) == [(1,), (5,)]
