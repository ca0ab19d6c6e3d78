"""A sandbox builds what differs, changes nothing outside itself, and tells how its tables differ."""

import json
import sqlite3
from contextlib import closing

import httpx
import pytest
from file_servers import s3_bucket
from run_projects import APPEND, BY_DAY, NEW, arrive, copy, csv, declare, delta, parquet, states
from scratch_project import day, ordered, tuples

import millpond

DATABASE = 'connections.db { type = JdbcTableConnection, url = "jdbc:sqlite:t.db" }\n'


def jdbc(id_, more=""):
    table = f"table {{ name = {id_}, primaryKey = [id] }}"
    return f"dataObjects.{id_} {{\n type = JdbcTableDataObject, connectionId = db, {table}\n {more}\n}}\n"


def outside(lake):
    """Every file that is not the sandboxes', with its content."""
    paths = (path for path in lake.root.rglob("*") if path.is_file() and "sandboxes" not in path.parts)
    return {path: path.read_bytes() for path in paths}


def try_out(lake, on_day, **options):
    """Runs the sandbox `try`, and gives the actions that had work."""
    before = outside(lake)
    result = lake.run(on_day, sandbox="try", **options)
    assert outside(lake) == before
    return {id_ for id_, state in states(result).items() if state == "succeeded"}


def inside(lake, query):
    return ordered(tuples(lake.project().in_sandbox("try").sql(query)))


def totals(diff):
    return {one.kind: one.total for one in diff.rows}


def shop(lake, value="v"):
    declare(
        lake,
        *(csv("src"), delta("raw"), delta("clean"), delta("history"), parquet("counts"), delta("other")),
        copy("src", "raw"),
        copy("raw", "clean", sql=f"select id, {value} as v from raw"),
        copy("clean", "history", kind="HistorizeAction"),
        copy("clean", "counts", sql="select v, count(*) n from clean group by v"),
        copy("raw", "other"),
    )


@pytest.mark.both_engines
def test_an_edit_is_built_on_the_stored_tables(lake):
    shop(lake)
    lake.write("src/a.csv", "id,v\n1,a\n2,B\n")
    lake.run(0)
    assert try_out(lake, 1) == set()
    assert lake.project().diff("try") == {}

    shop(lake, "upper(v)")
    assert try_out(lake, 2) == {"to-clean", "to-history", "to-counts"}
    assert inside(lake, "select * from clean join other using (id)") == [(1, "A", "a"), (2, "B", "B")]
    history = inside(lake, "select id, v, dl_ts_captured, dl_ts_delimited = '9999-12-31' from history")
    assert history == [(1, "A", day(2), True), (1, "a", day(0), False), (2, "B", day(0), True)]
    diffs = lake.project().diff("try", **lake.engine_options)
    assert {id_: totals(diff) for id_, diff in diffs.items()} == {
        "clean": {"changed": 1},
        "history": {"inserted": 1, "changed": 1},
        "counts": {"inserted": 1, "deleted": 1},
    }
    assert diffs["clean"].changed_values == {"v": 1}
    assert [list(row) for row in diffs["clean"].rows[0].sample] == [["1", "a -> A"]]


@pytest.mark.slow
def test_it_follows_later_edits_and_later_days(lake):
    shop(lake)
    arrive(lake, "src/a.csv", 1)
    lake.run(0)
    shop(lake, "upper(v)")
    try_out(lake, 1)
    assert try_out(lake, 2) == set()

    shop(lake, "v || '!'")
    assert "its definition has changed" in lake.project().diff("try")["clean"].notes[0]
    try_out(lake, 3)
    assert inside(lake, "select v, dl_ts_captured from history") == [("a", day(0)), ("a!", day(3))]

    shop(lake)
    arrive(lake, "src/a.csv", 1, value="b")
    lake.run(4)
    shop(lake, "v || '!'")
    assert "the stored table has changed" in lake.project().diff("try")["clean"].notes[0]
    try_out(lake, 5)
    assert inside(lake, "select v, dl_ts_captured from history") == [("a", day(0)), ("b", day(4)), ("b!", day(5))]

    shop(lake)
    assert try_out(lake, 6) == set()
    assert lake.project().diff("try") == {}
    lake.project().drop_sandbox("try")
    assert lake.sql("select v from history where dl_ts_delimited = '9999-12-31'") == [("b",)]


@pytest.mark.slow
def test_an_edit_before_its_tables_leaves_no_trace_of_the_last_try(lake):
    def pipeline(first, second):
        declare(
            lake,
            *(csv("src"), delta("raw"), copy("src", "raw", sql=f"select id, {first} v from src"), delta("history")),
            copy("raw", "history", sql=f"select id, {second} v from raw", kind="HistorizeAction"),
        )

    pipeline("v", "v")
    arrive(lake, "src/a.csv", 1)
    lake.run(0)
    pipeline("v", "upper(v)")
    assert try_out(lake, 1) == {"to-history"}
    pipeline("v || v", "upper(v)")
    try_out(lake, 2)
    assert inside(lake, "select v from history") == [("AA",), ("a",)]

    pipeline("string(int(v))", "upper(v)")
    assert "cannot cast" in lake.failure(3, sandbox="try")
    assert "'to-raw' failed in the sandbox" in lake.project().diff("try", "raw")["raw"].notes[0]


def test_cursors_go_on_and_no_file_is_taken(lake):
    moving = "executionMode.type = FileIncrementalMoveMode"
    declare(
        lake,
        *(csv("src"), delta("raw", APPEND), delta("log", APPEND), parquet("files", APPEND), csv("report")),
        *(copy("src", "raw", moving), copy("raw", "log", NEW), copy("raw", "files", NEW), copy("log", "report")),
    )
    arrive(lake, "src/a.csv", 1)
    lake.run(0)
    arrive(lake, "src/b.csv", 2)
    for number in (1, 2):
        try_out(lake, number)
        for id_ in ("raw", "log", "files", "report"):
            assert inside(lake, f"select id from {id_}") == [(1,), (2,)]
    lake.run(3)
    assert lake.sql("select id from log") == [(1,), (2,)]


@pytest.mark.slow
def test_a_stopped_action_is_rebuilt_with_a_warning(lake):
    def pipeline(value):
        declare(lake, csv("src"), delta("raw", APPEND), copy("src", "raw", NEW, f"select id, {value} v from src"))

    pipeline("v")
    arrive(lake, "src/a.csv", 1)
    lake.run(0)
    pipeline("upper(v)")
    assert "a real run would stop here" in lake.cli("run", "--sandbox", "try").err
    assert inside(lake, "select * from raw") == [(1, "A")]
    assert "as with --full-refresh" in lake.project().diff("try")["raw"].notes[0]

    (lake.root / "src/a.csv").unlink()
    arrive(lake, "src/b.csv", 2)
    pipeline("v || v")
    try_out(lake, 1)
    assert inside(lake, "select * from raw") == [(1, "a"), (2, "aa")]
    assert "as with --accept-changes" in lake.project().diff("try")["raw"].notes[0]


def test_databases_services_and_programs_are_left_alone(lake):
    def pipeline(value, more=""):
        declare(
            lake,
            *(DATABASE, csv("src"), delta("back"), copy("history", "back", sql="select id, v from history")),
            jdbc(
                "export", 'postReadSql = "insert into audit values (1)"\npreWriteSql = "insert into audit values (2)"'
            ),
            copy("src", "export", sql=f"select id, {value} v from src"),
            *(jdbc("history"), copy("export", "history", kind="HistorizeAction"), more),
        )

    with closing(sqlite3.connect(lake.root / "t.db")) as database:
        database.execute("create table audit (n int)")
    pipeline("v")
    arrive(lake, "src/a.csv", 1)
    lake.run(0)
    pipeline(
        "upper(v)",
        """dataObjects.hook { type = WebserviceFileDataObject, url = "http://127.0.0.1:9/in" }
        dataObjects.made { type = RawFileDataObject, path = made }
        actions.send { type = FileTransferAction, inputId = src, outputId = hook }
        actions.program {
          type = CustomScriptAction, inputIds = [src], outputIds = [made]
          scripts = [{ type = CmdScript, linuxCmd = "touch ran" }]
        }""",
    )
    assert try_out(lake, 1) == {"to-export", "to-history", "to-back", "send"}
    assert inside(lake, "select v, dl_ts_captured from history") == [("A", day(1)), ("a", day(0))]
    diffs = lake.project().diff("try")
    assert totals(diffs["export"]) == {"changed": 1}
    assert (diffs["hook"].count_after, diffs["hook"].unit) == (1, "file")


@pytest.mark.slow
def test_kept_partitions_and_single_files(lake):
    def pipeline(value):
        declare(
            lake,
            *(csv("src", BY_DAY), delta("days", BY_DAY), copy("src", "days", sql=f"select id, {value} v, d from src")),
            *("dataObjects.one { type = CsvFileDataObject, path = out/one.csv }\n", copy("days", "one")),
        )

    pipeline("v")
    arrive(lake, "src/d=1/a.csv", 1)
    arrive(lake, "src/d=2/a.csv", 2)
    lake.run(0)
    (lake.root / "src/d=1/a.csv").unlink()
    lake.run(1)
    pipeline("upper(v)")
    try_out(lake, 2)
    assert inside(lake, "select id, v from days") == inside(lake, "select id, v from one") == [(1, "a"), (2, "A")]


@pytest.mark.slow
def test_the_command_line(lake):
    def pipeline(columns):
        query = f"select {columns}, current_timestamp() loaded from src"
        declare(lake, csv("src"), delta("out", "allowSchemaEvolution = true"), copy("src", "out", sql=query))

    pipeline("id, v, 1 n, 2 gone")
    arrive(lake, "src/a.csv", 1, 2)
    lake.run(0)
    assert "millpond run --sandbox try" in lake.cli("diff", "try").err
    pipeline("id, if(id = 1, '@all | <b>`x', v) v, '1' n, 3 more")
    assert lake.cli("run", "--sandbox", "try").status == 0

    diff = json.loads(lake.cli("diff", "try", "--format", "json").out)["tables"]["out"]
    columns = [tuple(one.values()) for one in diff["columns"]]
    assert columns == [("gone", "int", None), ("n", "int", "string"), ("more", None, "int")]
    assert (diff["key"], diff["changed_values"]) == (["id"], {"v": 1})
    assert "| `1` | `` a -> @all \\| <b>`x `` | `1` |" in lake.cli("diff", "try", "--format", "markdown").out
    assert "column v differs in 1 row" in lake.cli("diff", "try").out
    assert "row changed" not in lake.cli("diff", "try", "--ignore", "V").out
    assert "1 row deleted" in lake.cli("diff", "try", "out", "--key", "v").out
    assert "did you mean 'id'" in lake.cli("diff", "try", "out", "--key", "idd").err
    assert lake.cli("sql", "select max(more) m from out", "--sandbox", "try", "--format", "csv").out == "m\n3\n"
    assert lake.cli("catalog", "--sandbox", "try", "--out", "site").status == 0

    assert lake.cli("sandbox", "list").out.splitlines()[2].split()[::4] == ["try", "out"]
    assert "did you mean 'try'" in lake.cli("sandbox", "drop", "tri").err
    assert lake.cli("sandbox", "drop", "try").status == 0
    assert lake.project().sandboxes() == []


def test_mistakes(lake):
    shop(lake)
    arrive(lake, "src/a.csv", 1)
    for name in ("", "..", "a/b"):
        assert "cannot be the name of a sandbox" in lake.failure(sandbox=name)
    assert "exclude each other" in lake.failure(sandbox="try", preview=True)
    lake.write("envConfig/dev.conf", "")
    lake.write("envConfig/prod.conf", "")
    lake.project(profile="prod").run(sandbox="try")
    assert not (lake.root / "raw").exists()
    with pytest.raises(millpond.ProjectError, match="was built with the profile 'prod'"):
        lake.project(profile="dev").diff("try")


def test_tables_in_a_bucket_and_in_iceberg(lake, monkeypatch):
    bucket = s3_bucket(monkeypatch)

    def pipeline(value):
        pieces = (delta("far", f"{BY_DAY}, {APPEND}"), csv("files", f"{BY_DAY}, {APPEND}", schema=""))
        declare(
            lake,
            *(piece.replace("path = ", f'path = "s3a://{bucket.name}/"') for piece in pieces),
            'connections.ice { type = IcebergTableConnection, catalog = c, db = d, pathPrefix = "ice" }\n',
            "dataObjects.ice { type = IcebergTableDataObject, connectionId = ice }\n",
            "dataObjects.ice.table { name = t, primaryKey = [id] }\n",
            *(csv("src", BY_DAY), copy("src", "far", NEW), copy("far", "files", NEW)),
            copy(
                "far",
                "ice",
                kind="HistorizeAction",
                more="executionMode.type = ProcessAllMode",
                sql=f"select id, {value} v from far",
            ),
        )

    def stored():
        return httpx.get(f"{bucket.endpoint}/{bucket.name}", trust_env=False).text

    pipeline("v")
    arrive(lake, "src/d=1/a.csv", 1)
    lake.run(0)
    before = stored()
    pipeline("upper(v)")
    arrive(lake, "src/d=2/a.csv", 2)
    assert try_out(lake, 1, parallelism=2) == {"to-far", "to-files", "to-ice"}
    assert "far/_delta_log" in before
    assert stored() == before
    assert {id_: totals(diff) for id_, diff in lake.project().diff("try").items()} == {
        "far": {"inserted": 1},
        "files": {"inserted": 1},
        "ice": {"inserted": 2, "changed": 1},
    }
    assert list(lake.project().views().copies) == ["far", "files", "ice"]


def test_nothing_is_sent_to_kafka(lake, kafka):
    def pipeline(value):
        declare(
            lake,
            f'connections.cluster {{ type = KafkaConnection, brokers = "{kafka[0]}" }}\n',
            "dataObjects.topic { type = KafkaTopicDataObject, connectionId = cluster, topicName = t }\n",
            "dataObjects.topic.selectCols = [value]\n",
            *(csv("src"), copy("src", "topic", f"{NEW}, onChange = forward", f"select {value} as value from src")),
        )

    kafka[1].list_topics("t", timeout=30)
    pipeline("v")
    arrive(lake, "src/a.csv", 1)
    lake.run(0)
    assert try_out(lake, 1) == set()
    pipeline("upper(v)")
    arrive(lake, "src/b.csv", 2, value="b")
    assert try_out(lake, 2) == {"to-topic"}
    assert inside(lake, "select value from topic") == [("A",), ("B",)]
    assert lake.sql("select value from topic") == [("a",)]


@pytest.mark.parametrize(
    ("value", "shortfall"),
    [("vv", "its last run stopped at the check"), ("string(int(v))", "its last run failed")],
)
def test_a_sandbox_that_failed_does_not_pass_for_unchanged(lake, value, shortfall):
    shop(lake)
    lake.write("src/a.csv", "id,v\n1,a\n")
    lake.run(0)
    shop(lake, value)
    lake.failure(1, sandbox="try")
    result = lake.cli("diff", "try")
    assert (result.status, result.out.splitlines()[-1]) == (1, f"Sandbox 'try' is incomplete, as {shortfall}")
    assert json.loads(lake.cli("diff", "try", "--format", "json").out)["shortfall"] == shortfall
    shop(lake)
    lake.run(1, sandbox="try")
    result = lake.cli("diff", "try")
    assert (result.status, result.out.splitlines()[-1]) == (0, "Sandbox 'try' differs in no table")
