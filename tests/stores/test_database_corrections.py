"""A database append stops at a row that has changed in place, be it an update or an id that is used again."""

import re
import shutil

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


@pytest.mark.parametrize("again", [["old1", "old2"], ["tea", "milk"], ["old1", "milk"]])
@pytest.mark.slow
def test_ids_that_come_again_are_all_put_back_or_all_new_or_stop_an_append(lake, sqlite, again):
    loaded(lake, sqlite, count=2, sql="select id, name from src")
    sqlite.sql("delete from sales")
    lake.run()
    sqlite.sql(*(f"insert into sales (name) values ('{name}')" for name in again))
    if again == ["old1", "milk"]:
        assert "'out' has 1 such row with the same values, but not the others" in lake.failure()
    lake.run(accept_changes=again == ["old1", "milk"])
    assert lake.delta() == sorted({(1, "old1"), (2, "old2"), *enumerate(again, 1)})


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
    lake.run()
    assert lake.delta(columns=["id"]) == [(1,), (5,)]


def large(lake, sqlite, sql, settings="", columns="id integer primary key, v text, n int"):
    """So many rows that old ones share their checksums."""
    sqlite.sql(
        f"create table sales ({columns})",
        "with recursive s(i) as (select 1 union all select i + 1 from s where i < 1500)"
        " insert into sales select i, 'a', i from s",
    )
    lake.write("labels/a.csv", "v,label\na,One\n")
    redeclare(lake, sqlite, sql, settings)
    lake.run(0)


def redeclare(lake, sqlite, sql, settings=""):
    out_of(lake, sqlite, "incrementalOutputExpr = id")
    text = (lake.root / "lake.conf").read_text().partition("actions.load")[0]
    lake.configure(f"""{text}
        dataObjects.labels {{ type = CsvFileDataObject, path = labels }}
        dataObjects.out.allowSchemaEvolution = true
        actions.load {{
          type = CustomDataFrameAction, inputIds = [src, labels], outputIds = [out], inputIdsToIgnoreFilter = [labels]
          {INCREMENTAL}, transformers = [{{ type = SQLDfsTransformer, code.out = "{sql}" }}]
        }}
        {settings}
    """)


BY_COLUMN = """
    actions.load.executionMode { type = DataFrameIncrementalMode, compareCol = id }
    dataObjects.src.table.primaryKey = [id]
"""
SINK = """
class Sink:
    def write(self, table, context):
        (context.project / "last").write_text(str(max(table["id"].to_pylist())))
"""
JOINED = "select id, v, n, label from src left join labels using (v)"
DATED = "select *, date_format(current_date(), 'yyyyMMdd') day from src"


@pytest.mark.parametrize(
    ("before", "after", "alteration"),
    [
        (DATED, DATED, None),
        (JOINED, JOINED, None),
        ("select *, uuid() token from src", "select *, uuid() token from src", None),
        ("select * from src", "select * from src", "alter table sales add column c text default 'EUR'"),
        ("select id, v from src", "select id, v, n from src", None),
        ("select id, v w, n from src", "select id, upper(v) w, n from src", None),
    ],
    ids=["date", "lookup", "random", "added in the source", "added in the query", "edit"],
)
@pytest.mark.parametrize("mode", ["", BY_COLUMN], ids=["state", "column"])
@pytest.mark.slow
def test_rows_that_would_be_transformed_otherwise_today_are_no_corrections(
    lake, sqlite, before, after, alteration, mode
):
    large(lake, sqlite, before, mode)
    lake.write("labels/a.csv", "v,label\na,Uno\n")
    redeclare(lake, sqlite, after, mode)
    sqlite.sql(*filter(None, [alteration]), "insert into sales (id, v) values (1501, 'a')")
    assert lake.cli("run", *["--accept-changes"] * ("upper" in after)).status == 0
    sqlite.sql("delete from sales where id = 50", "insert into sales (id, v) values (1502, 'a')")
    lake.run(2)
    assert lake.sql("select count(*) from out") == [(1502,)]


@pytest.mark.parametrize("sql", [DATED, JOINED, "select id k, n amount from src", "select id, 2 * n twice from src"])
@pytest.mark.slow
def test_a_delete_does_not_hide_the_update_beside_it(lake, sqlite, sql):
    large(lake, sqlite, sql)
    sqlite.sql("delete from sales where id = 50", "update sales set n = 0 where id in (49, 51)")
    assert "an append cannot take 2 changed rows" in lake.failure(1)


@pytest.mark.slow
def test_with_no_key_a_date_of_the_load_makes_no_row_look_late(lake, sqlite):
    large(lake, sqlite, DATED, columns="id int, v text, n int")
    sqlite.sql("delete from sales where id = 50", "insert into sales values (1501, 'a', 0)")
    lake.run(1)
    assert lake.sql("select count(*) from out") == [(1501,)]


@pytest.mark.slow
def test_a_quarantined_row_that_is_fixed_in_the_source_is_appended(lake, sqlite):
    settings = """
        dataObjects.bad { type = DeltaLakeTableDataObject, path = bad, table.name = bad, saveMode = Append }
        dataObjects.out.constraints = [{ name = odd, expression = "n not in (7, 8)", quarantineId = bad }]
    """
    large(lake, sqlite, "select * from src", settings)
    sqlite.sql("update sales set n = 0 where id = 7")
    lake.run(1)
    assert lake.sql("select id from out where id between 6 and 9") == [(6,), (7,), (9,)]
    assert lake.sql("select id from bad") == [(7,), (8,)]


@pytest.mark.parametrize("mode", [INCREMENTAL, "executionMode { type = DataFrameIncrementalMode, compareCol = id }"])
@pytest.mark.slow
def test_a_merge_beside_an_append_is_not_left_stale(lake, sqlite, mode):
    def declare(*actions):
        out_of(lake, sqlite, "incrementalOutputExpr = id", table="name = sales, primaryKey = [id]")
        text = (lake.root / "lake.conf").read_text().partition("actions.load")[0]
        text += "dataObjects.now = ${dataObjects.out} { path = now, table.primaryKey = [id], saveMode = Merge }"
        code = {"out": "select id from src", "now": "select * from src"}
        for name, outputs in zip(["load", "merge"], actions, strict=False):
            queries = ", ".join(f'code.{id_} = "{code[id_]}"' for id_ in outputs)
            text += f"""
                actions.{name} {{ type = CustomDataFrameAction, inputIds = [src], outputIds = {list(outputs)}, {mode}
                  transformers = [{{ type = SQLDfsTransformer, {queries} }}] }}""".replace("'", "")
        lake.configure(text)

    sqlite.sql("create table sales (id int primary key, n int)", "insert into sales values (1, 0), (2, 0), (3, 0)")
    declare(["out", "now"])
    lake.run()
    sqlite.sql("update sales set n = 9 where id = 1")
    assert "write 'now' in an action of its own" in lake.failure()
    add(lake, IGNORING)
    assert "'now' is not appended to, and would miss corrections too" in lake.cli("check").err
    declare(["out"], ["now"])
    lake.run()
    assert (lake.delta(), lake.delta("now")) == ([(1,), (2,), (3,)], [(1, 9), (2, 0), (3, 0)])


@pytest.mark.parametrize("mode", ["", BY_COLUMN], ids=["state", "column"])
@pytest.mark.slow
def test_a_value_that_is_filled_in_beside_a_delete_is_a_correction(lake, sqlite, mode):
    large(lake, sqlite, "select id, nullif(n, 49) n from src", mode)
    sqlite.sql("delete from sales where id = 50", "update sales set n = 0 where id = 49")
    assert "set ignoreCorrections = true" in lake.failure(1)


@pytest.mark.slow
def test_a_late_row_is_traced_through_new_names(lake, sqlite):
    large(lake, sqlite, "select id k, v w from src")
    sqlite.sql("delete from sales where id = 50", "insert into sales values (0, 'a', 0)")
    lake.run(1)
    assert lake.sql("select count(*), min(k) from out") == [(1501, 0)]


@pytest.mark.parametrize(("newer", "expected"), [("kept", 20), ("noise", 15)])
@pytest.mark.slow
def test_a_row_that_comes_within_the_look_back_does_not_replace_a_newer_one(lake, sqlite, newer, expected):
    sqlite.sql("create table sales (id int primary key, device int, kind text)")
    sqlite.sql(f"insert into sales values (10, 1, 'kept'), (20, 1, '{newer}')")
    is_latest = "row_number() over (partition by device order by id desc) = 1"
    latest = f"select device k, id from src where kind = 'kept' qualify {is_latest}"
    out_of(lake, sqlite, "incrementalOutputExpr = id", INCREMENTAL)
    add(lake, f'actions.load.transformers = [{{ type = SQLDfTransformer, code = "{latest}" }}]')
    add(lake, "dataObjects.out { saveMode = Merge, table.primaryKey = [k] }")
    lake.run()
    sqlite.sql("insert into sales values (15, 1, 'kept'), (16, 2, 'kept')")
    lake.run()
    assert lake.delta() == [(1, expected), (2, 16)]


@pytest.mark.parametrize("way_out", ["dataObjects.out.idempotent = true", "dataObjects.src.verifyPassedRows = false"])
@pytest.mark.slow
def test_a_sink_that_cannot_be_compared_stops_and_the_hint_leads_on(lake, sqlite, way_out):
    lake.write("sinks.py", SINK)
    large(
        lake,
        sqlite,
        "select * from src",
        "dataObjects.out = null\ndataObjects.out { type = sinks.Sink, saveMode = Append }",
    )
    sqlite.sql("delete from sales where id = 50", "insert into sales values (1501, 'a', 0)")
    lake.run()
    assert (lake.root / "last").read_text() == "1501"
    sqlite.sql("insert into sales values (0, 'a', 0), (1502, 'a', 0)")
    assert "'out' cannot be read, to see what it has" in lake.failure()
    add(lake, way_out)
    lake.run()
    assert (lake.root / "last").read_text() == "1502"


def test_a_late_copy_of_a_row_is_not_taken_for_the_one_that_was_sent(lake, sqlite):
    lake.write("sinks.py", SINK)
    sqlite.sql("create table sales (id int)", "insert into sales values (1), (2), (3)")
    out_of(lake, sqlite, "incrementalOutputExpr = id", INCREMENTAL)
    add(lake, "dataObjects.out = null\ndataObjects.out { type = sinks.Sink, saveMode = Append }")
    lake.run()
    sqlite.sql("delete from sales where id = 2", "insert into sales values (1)")
    assert "'out' cannot be read, to see what it has" in lake.failure()


LABELLED = "select id, label from src left join labels using (v)"


@pytest.mark.parametrize(
    ("sql", "update"),
    [
        (LABELLED, "v = 'b' where id = 49"),
        ("select id, 2 * n twice from src", "n = -n where id < 100"),
        ("select n from src", "n = 0 where id = 49"),
        ("select id, 100 div (n - 2000) share from src", "n = 2000 where id = 49"),
        ("select v, n % 5 amount from src", "n = 0 where id = 49"),
        ("select id, date_add(date '2024-01-01', sign(n - id)::int) day from src", "n = 50 where id = 49"),
        ("select id, explode(sequence(0, n % 3)) part from src", "n = 0 where id = 49"),
        ("select id k from src where v = 'a'", "v = 'void' where id = 49"),
    ],
    ids=["lookup", "most rows", "key not loaded", "fails", "equals another", "today", "fewer rows", "filtered out"],
)
@pytest.mark.parametrize("mode", ["", BY_COLUMN], ids=["state", "column"])
@pytest.mark.parametrize("has_state", [True, False])
@pytest.mark.slow
def test_an_update_beside_a_delete_stops_an_append_wherever_it_shows(lake, sqlite, sql, update, mode, has_state):
    large(lake, sqlite, sql, mode)
    rows = lake.delta()
    sqlite.sql("delete from sales where id = 50", f"update sales set {update}")
    if not has_state:
        shutil.rmtree(lake.root / ".millpond")
    assert re.search("an append cannot take|cannot be told from updates|by zero", lake.failure(1))
    assert lake.delta() == rows


@pytest.mark.parametrize("mode", ["", BY_COLUMN], ids=["state", "column"])
@pytest.mark.parametrize("loss", ["deleted", "cut off"])
@pytest.mark.slow
def test_without_its_cache_an_append_stops_once_at_a_changed_lookup(lake, sqlite, mode, loss):
    large(lake, sqlite, LABELLED, mode)
    lake.write("labels/a.csv", "v,label\na,Uno\n")
    [file] = (lake.root / ".millpond/rows").glob("*/*")
    file.unlink() if loss == "deleted" else file.write_bytes(b"abc")
    sqlite.sql("delete from sales where id = 50", "insert into sales values (1501, 'a', 0)")
    assert "if only a lookup or an edit makes them differ, run with --accept-changes" in lake.failure()
    assert lake.cli("run", "--accept-changes").status == 0
    sqlite.sql("delete from sales where id = 400", "insert into sales values (1502, 'a', 0)")
    lake.run()
    assert lake.sql("select label, count(*) from out group by all order by all") == [("One", 1500), ("Uno", 2)]


@pytest.mark.parametrize("mode", ["", BY_COLUMN], ids=["state", "column"])
@pytest.mark.slow
def test_a_new_column_in_the_source_and_a_changed_lookup_hide_no_update(lake, sqlite, mode):
    large(lake, sqlite, LABELLED, mode)
    lake.write("labels/a.csv", "v,label\na,Uno\n")
    sqlite.sql("alter table sales add column c text default 'EUR'", "update sales set v = 'b' where id = 49")
    assert "an append cannot take 1 changed row" in lake.failure()
    sqlite.sql("update sales set v = 'a'")
    lake.run()
    sqlite.sql("delete from sales where id in (50, 1400)", "update sales set c = 'CHF' where id = 49")
    assert "an append cannot take 1 changed row" in lake.failure()


@pytest.mark.parametrize("mode", ["", BY_COLUMN], ids=["state", "column"])
@pytest.mark.slow
def test_a_row_that_an_undone_run_has_accepted_is_a_correction_again(lake, sqlite, mode):
    large(lake, sqlite, LABELLED, mode)
    sqlite.sql("delete from sales where id = 50", "update sales set v = 'b' where id = 49")
    sqlite.sql("insert into sales values (1501, 'a', 0)")
    assert lake.cli("run", "--accept-changes").status == 0
    assert lake.cli("rollback", "2").status == 0
    assert "an append cannot take 1 changed row" in lake.failure()


@pytest.mark.parametrize("mode", ["", BY_COLUMN], ids=["state", "column"])
@pytest.mark.slow
def test_a_row_that_gets_through_the_filter_beside_a_delete_is_appended(lake, sqlite, mode):
    large(lake, sqlite, "select * from src where n not in (49, 50)", mode)
    sqlite.sql("delete from sales where id = 50", "update sales set n = 0 where id = 49")
    lake.run(1)
    assert lake.sql("select id from out where id between 48 and 51 order by id") == [(48,), (49,), (51,)]


@pytest.mark.parametrize("mode", ["", BY_COLUMN.splitlines()[1]], ids=["state", "column"])
@pytest.mark.slow
def test_with_no_key_a_changed_lookup_stops_no_run_preview_or_sandbox_after_a_delete(lake, sqlite, mode):
    large(lake, sqlite, JOINED, mode, columns="id int, v text, n int")
    sqlite.sql("insert into sales values (1501, 'a', 0), (1501, 'a', 0)")
    lake.run(1)
    lake.write("labels/a.csv", "v,label\na,Uno\n")
    sqlite.sql("delete from sales where id = 1500", "delete from sales where id = 50")
    for flags in (["--preview"], ["--sandbox", "trial"], []):
        assert lake.cli("run", *flags).status == 0
    assert lake.sql("select count(*) from out") == [(1502,)]


@pytest.mark.slow
def test_a_refresh_that_fails_leaves_the_cache(lake, sqlite):
    large(lake, sqlite, LABELLED)
    lake.write("labels/a.csv", "v,label\na,Uno\n")
    refusal = 'dataObjects.out.constraints = [{name = none, expression = "id < 0"}]'
    redeclare(lake, sqlite, LABELLED, refusal)
    assert lake.cli("run", "--full-refresh", "--force").status == 1
    redeclare(lake, sqlite, LABELLED)
    sqlite.sql("delete from sales where id = 50")
    assert lake.run().actions["load"].state == "skipped"


def test_a_sink_is_sent_the_rows_above_its_highest_value(lake, sqlite):
    lake.write("sinks.py", SINK)
    sink = "dataObjects.out = null\ndataObjects.out { type = sinks.Sink, saveMode = Append }"
    large(lake, sqlite, "select * from src", BY_COLUMN + sink)
    sqlite.sql("delete from sales where id = 50", "insert into sales values (1501, 'a', 0)")
    lake.run()
    assert (lake.root / "last").read_text() == "1501"
