"""An action that reads a place under one id runs after the action that writes it under another."""

import re
import shlex
import sqlite3
from contextlib import closing

import pytest
from run_projects import APPEND, BY_DAY, NEW, arrive, breakable, copy, csv, declare, delta, ids, states

import millpond

DATABASE = "".join(f'connections.{id_} {{ type = JdbcTableConnection, url = "jdbc:sqlite:t.db" }}\n' for id_ in "ab")
RECURSIVE = f"{BY_DAY}, csvOptions.recursiveFileLookup = true"


def at(id_, path, more=""):
    return csv(id_, f'path = "{path}"\n{more}')


def jdbc(id_, table, connection="a"):
    return f"dataObjects.{id_} {{ type = JdbcTableDataObject, connectionId = {connection}, table {{ {table} }} }}\n"


def raw(id_, more=""):
    return f"dataObjects.{id_} {{ type = RawFileDataObject, path = {id_}, {more} }}\n"


LOAD = csv("src", BY_DAY) + copy("src", "written")
TRANSFER = raw("src", BY_DAY) + raw("written", BY_DAY) + copy("src", "written", kind="FileTransferAction")
SERVED = {
    "a Delta table": LOAD + delta("written") + delta("seen", 'path = "./x/../written/"'),
    "a folder of raw files": TRANSFER + at("seen", "written", BY_DAY),
    "a partition": TRANSFER + at("seen", "written/d=1"),
    "a file in the folder": TRANSFER + at("seen", "written/d=1/a.csv"),
    "a database table": LOAD + DATABASE + jdbc("written", "name = t") + jdbc("seen", "name = T", "b"),
}
UNSERVED = {
    "the folder around it": TRANSFER + 'dataObjects.written.path = "all/w"\n' + at("seen", "all", RECURSIVE),
    "a query": LOAD + DATABASE + jdbc("written", "name = t") + jdbc("seen", 'name = q, query = "select * from t"'),
}
CASES = SERVED | UNSERVED
REPORT = delta("report") + copy("seen", "report", sql="select id from seen")


def loaded(lake, case, report=REPORT):
    """By their ids alone, the reader `to-report` would run before the writer `to-written`."""
    declare(lake, case, report)
    arrive(lake, "src/d=1/a.csv", 1)
    lake.run(0)
    arrive(lake, "src/d=1/a.csv", 1, 2)


@pytest.mark.parametrize("parallelism", [1, 3])
@pytest.mark.parametrize("case", CASES.values(), ids=list(CASES))
def test_the_reader_follows_the_writer(lake, case, parallelism):
    loaded(lake, case)
    assert list(lake.project().plan().actions) == ["to-written", "to-report"]
    lake.run(1, parallelism=parallelism)
    assert ids(lake, "report") == [1, 2]


@pytest.mark.parametrize("case", CASES.values(), ids=list(CASES))
def test_a_plan_and_a_selector_follow_the_place(lake, case):
    loaded(lake, case)
    project = lake.project()
    assert project.pipeline.predecessors("to-report") == ["to-written"]
    for feed in ("startFromActionIds:to-written", "endWithActionIds:to-report"):
        actions = project.plan(feed).actions
        assert list(actions) == ["to-written", "to-report"]
        assert actions["to-report"].work != "none"


def test_a_link_names_the_same_place(lake):
    (lake.root / "link").symlink_to("written")
    loaded(lake, LOAD + delta("written") + delta("seen", "path = link"))
    lake.run(1)
    assert ids(lake, "report") == [1, 2]


def test_urls_name_the_same_place_in_any_spelling(lake):
    declare(lake, LOAD, at("written", "s3a://bucket/t/"), at("seen", "s3://bucket/t"), REPORT)
    project = lake.project()
    with project.checking_lake(project.pipeline) as opened:
        assert opened.pipeline.predecessors("to-report") == ["to-written"]


@pytest.mark.parametrize("parallelism", [1, 3])
def test_a_failed_writer_cancels_the_reader(lake, parallelism):
    writer = copy("src", "written", sql=breakable("src", "id = 2"))
    loaded(lake, csv("src", BY_DAY) + writer + delta("written") + delta("seen", "path = written"))
    with pytest.raises(millpond.RunFailedError) as caught:
        lake.run(1, parallelism=parallelism)
    assert states(caught.value.result) == {"to-written": "failed", "to-report": "cancelled"}


LOOK_ALIKES = {
    "a longer name": at("written", "in") + at("seen", "in2"),
    "a subfolder that is not read": at("written", "in2/out") + at("seen", "in2"),
    "a file that is not read": at("written", "in2/out.csv") + at("seen", "in2", 'csvOptions.pathGlobFilter = "a*.csv"'),
    "another table of the database": DATABASE + jdbc("written", "name = t") + jdbc("seen", "name = t2"),
    "a query of another table": DATABASE
    + jdbc("written", "name = t")
    + jdbc("seen", 'name = t, query = "select * from t2"'),
}


@pytest.mark.parametrize("case", LOOK_ALIKES.values(), ids=list(LOOK_ALIKES))
def test_a_neighbour_is_not_cancelled(lake, case):
    declare(lake, csv("src"), copy("src", "written", sql=breakable("src")), case, REPORT)
    arrive(lake, "src/a.csv", 1)
    arrive(lake, "in2/a.csv", 7)
    with closing(sqlite3.connect(lake.root / "t.db")) as database:
        database.executescript("create table t2 (id int); insert into t2 values (7)")
    with pytest.raises(millpond.RunFailedError) as caught:
        lake.run(0, parallelism=2)
    assert states(caught.value.result) == {"to-written": "failed", "to-report": "succeeded"}
    assert ids(lake, "report") == [7]


def test_a_second_id_may_read_what_the_last_run_wrote(lake):
    """The reader `to-audit` is outside the cycle, and still follows the writer."""
    arrive(lake, "seen/a.csv", 1)
    declare(lake, csv("seen"), delta("total"), copy("seen", "total"))
    lake.run(0)
    declare(
        lake,
        *(delta("last", "path = total"), delta("next"), copy("last", "next", sql="select id + 1 id, v from last")),
        *(delta("total"), copy("next", "total"), delta("audit"), copy("last", "audit")),
    )
    assert lake.errors() == []
    lake.run(1, full_refresh=True)
    lake.run(2, parallelism=2)
    assert ids(lake, "total") == ids(lake, "audit") == [3]


def test_a_long_chain(lake):
    steps = [delta(f"w{n}") + delta(f"r{n}", f"path = w{n + 1}") + copy(f"r{n}", f"w{n}") for n in range(1000)]
    declare(lake, *steps)
    project = lake.project()
    with project.checking_lake(project.pipeline) as opened:
        pipeline = opened.pipeline
    assert [one.id for one in pipeline.in_order(pipeline.actions)] == [f"to-w{n}" for n in reversed(range(1000))]


def test_a_preview_says_what_the_reader_does_not_see(lake):
    loaded(lake, SERVED["a Delta table"])
    [warning] = lake.run(1, preview=True).actions["to-report"].warnings
    assert warning.message == "'to-report' reads 'seen' as it is, without what the run would write to 'written'"


@pytest.mark.parametrize("case", SERVED.values(), ids=list(SERVED))
def test_the_reader_sees_the_table_of_a_sandbox(lake, case):
    loaded(lake, case)
    lake.run(1, sandbox="try")
    inside = lake.project().in_sandbox("try")
    for id_ in ("seen", "report"):
        assert inside.sql(f"select id from {id_} order by id")["id"].to_pylist() == [1, 2]
        assert ids(lake, id_) == [1]


def test_an_edit_starts_the_readers_table_in_a_sandbox_afresh(lake):
    def project(value):
        writer = copy("src", "written", NEW, sql=f"select id * {value} as id from src")
        tables = delta("written", APPEND) + delta("seen", "path = written") + delta("report", "saveMode = Merge")
        declare(lake, csv("src"), writer, tables, copy("seen", "report"))

    project(1)
    arrive(lake, "src/a.csv", 1)
    lake.run(0)
    for value in (10, 100):
        project(value)
        lake.run(1, sandbox="try")
    assert lake.project().in_sandbox("try").sql("select id from report order by id")["id"].to_pylist() == [1, 100]


def test_a_sandbox_takes_in_each_transferred_file_once(lake):
    loaded(lake, SERVED["a folder of raw files"], delta("report", APPEND) + copy("seen", "report", NEW))
    arrive(lake, "src/d=1/a.csv", 1)
    arrive(lake, "src/d=2/a.csv", 2)
    lake.run(1, sandbox="try")
    assert lake.project().in_sandbox("try").sql("select id from report order by id")["id"].to_pylist() == [1, 2]
    lake.run(1)
    assert ids(lake, "report") == [1, 2]


@pytest.mark.parametrize("case", UNSERVED.values(), ids=list(UNSERVED))
def test_a_sandbox_refuses_a_reader_that_cannot_see_its_table(lake, case):
    loaded(lake, case)
    refusal = lake.cli("run", "--sandbox", "try")
    assert refusal.status == 1
    assert "'seen' reads data of 'written', and cannot see the sandbox's version of that" in refusal.err
    flags = shlex.split(re.search(r"leave it out with (.*)", refusal.err)[1])
    assert lake.cli("run", "--sandbox", "try", *flags).status == 0
    assert list(lake.project().diff("try")) == ["written"]


def test_a_sandbox_runs_that_reader_once_it_reads_the_written_id(lake):
    loaded(lake, UNSERVED["a query"])
    assert "let 'to-report' read 'written' itself" in lake.failure(1, sandbox="try")
    declare(lake, UNSERVED["a query"], delta("report"), copy("written", "report", sql="select id from written"))
    lake.run(1, sandbox="try")
    assert lake.project().in_sandbox("try").sql("select id from report order by id")["id"].to_pylist() == [1, 2]


@pytest.mark.parametrize("path", ["s3://[bucket/t", "loop", " "])
def test_a_bad_path_does_not_stop_other_actions(lake, path):
    (lake.root / "loop").symlink_to("loop")
    declare(lake, LOAD, delta("written"), at("seen", path), REPORT)
    arrive(lake, "src/d=1/a.csv", 1)
    lake.run(0, feed="ids:to-written")
    assert ids(lake, "written") == [1]
