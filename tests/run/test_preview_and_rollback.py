import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from run_projects import APPEND, BY_DAY, DIFF, NEW, arrive, breakable, copy, csv, declare, delta, ids, parquet, states


def previews(result):
    found = {id_: differences for action in result.actions.values() for id_, differences in action.preview.items()}
    return {
        id_: {one.kind: (one.total, [row[:2] for row in one.sample]) for one in all_} for id_, all_ in found.items()
    }


@pytest.mark.parametrize("stage", [delta, parquet])
def test_a_preview_shows_each_step_on_the_staged_result_of_the_last(lake, stage):
    history = copy("mid", "history", kind="HistorizeAction")
    stores = csv("src"), stage("mid"), delta("history"), delta("latest", "saveMode = Merge"), delta("new", APPEND)
    declare(lake, *stores, copy("src", "mid"), history, copy("mid", "latest"), copy("latest", "new", NEW))
    lake.write("src/a.csv", "id,v\n1,a\n2,b\n3,c\n")
    lake.run(1)
    lake.write("src/a.csv", "id,v\n1,a\n2,x\n4,d\n")
    before = lake.files(".")
    found = previews(lake.run(2, preview=True))
    assert lake.files(".") == before
    assert found["history"] == {"inserted": (2, [("2", "x"), ("4", "d")]), "closed": (2, [("2", "b"), ("3", "c")])}
    assert found["latest"] == {"inserted": (1, [("4", "d")]), "changed": (1, [("2", "b -> x")])}
    assert found["new"] == {"inserted": (2, [("2", "x"), ("4", "d")])}
    assert found["mid"]["deleted"][0] == (1 if stage is delta else 2)
    assert lake.run(2).actions["to-history"].metrics == {"read": 3, "inserted": 2, "closed": 2}


def test_a_preview_of_a_first_run_has_totals_files_and_failures(lake):
    transfer = copy("src", "raw", kind="FileTransferAction")
    stores = csv("src"), csv("raw"), delta("out"), delta("bad")
    declare(lake, *stores, transfer, copy("raw", "out"), copy("out", "bad", sql=breakable("out")))
    arrive(lake, "src/a.csv", *range(1200))
    result = lake.cli("run", "--preview")
    assert "raw: 1 inserted" in result.out and "a.csv" in result.out and "out: 1,200 inserted" in result.out
    assert (result.status, "broken on purpose" in result.err) == (1, True)


def test_rollback_returns_rows_and_cursors_as_new_commits(lake):
    history = copy("log", "history", f"{NEW}, closeMissing = false", kind="HistorizeAction")
    declare(lake, csv("src"), delta("log", APPEND), delta("history"), copy("src", "log", NEW), history)
    snapshots = []
    for day, value in enumerate("abc"):
        arrive(lake, f"src/{value}.csv", 1, value=value)
        lake.run(day)
        snapshots.append((lake.delta("log"), lake.delta("history")))
    assert "cannot roll back run 2: 'log' has been written since" in lake.cli("rollback", 2).err
    assert lake.cli("rollback", "last").out == "log restored to version 1\nhistory restored to version 1\n"
    assert (lake.cli("rollback", 3).out, lake.version("log")) == ("Nothing to roll back\n", 3)
    assert lake.cli("rollback", 2).status == 0
    assert (lake.delta("log"), lake.delta("history")) == snapshots[0]
    (lake.root / "src/b.csv").unlink()
    lake.run(5)
    assert lake.sql("select v from log") == lake.sql("select v from history") == [("a",), ("c",)]


def test_rollback_of_a_first_run_new_columns_and_odd_partitions(lake):
    declare(lake, parquet("src"), delta("out", f"{BY_DAY}, allowSchemaEvolution = true"), copy("src", "out"))
    values = ["a b", "50%", "x/y=ü", None]
    lake.deliver({"id": [1, 2, 3, 4], "d": values})
    lake.run()
    before = lake.sql("select * from out")
    lake.deliver({"id": [5, 6, 7, 8], "d": values, "more": [0, 0, 0, 0]})
    lake.run()
    assert lake.cli("rollback", 2).status == 0
    assert lake.sql("select * from out") == lake.delta() == before
    assert lake.cli("rollback", 1).out == "out emptied: the run had made it\n"
    assert ids(lake, "out") == []


def test_what_is_rolled_back_is_done_again_by_the_next_run(lake):
    stores = csv("src", BY_DAY), delta("mid", BY_DAY), delta("out", APPEND), delta("flat")
    declare(lake, *stores, copy("src", "mid", DIFF), copy("mid", "out"), copy("out", "flat"))
    for day in (1, 2):
        arrive(lake, f"src/d={day}/a.csv", day)
        lake.run(feed="ids:to-mid|to-out")
    lake.run(feed="ids:to-flat")
    DeltaTable(lake.root / "out").optimize.compact()
    assert lake.cli("rollback", 2).status == 0
    assert ids(lake, "mid") == ids(lake, "out") == [1]
    assert set(states(lake.run()).values()) == {"succeeded"}
    assert ids(lake, "out") == ids(lake, "flat") == [1, 2]


def test_rollback_refuses_rows_that_a_later_run_has_appended_elsewhere(lake):
    stores = csv("src", BY_DAY), delta("mid", BY_DAY), delta("out", APPEND)
    declare(lake, *stores, copy("src", "mid", DIFF), copy("mid", "out", NEW))
    arrive(lake, "src/d=1/a.csv", 1)
    lake.run(feed="ids:to-mid")
    lake.run(feed="ids:to-out")
    assert "'to-out' has since appended its rows of 'mid'" in lake.cli("rollback", 1).err
    assert [lake.cli("rollback", run).status for run in (2, 1)] == [0, 0]
    lake.run()
    assert ids(lake, "out") == [1]


def test_rollback_brings_back_what_housekeeping_deleted(lake):
    keeping = 'housekeepingMode { type = PartitionRetentionMode, retentionCondition = "elements.d >= runId" }'
    declare(lake, csv("src", BY_DAY), delta("out", f"{APPEND}, {BY_DAY}, {keeping}"), copy("src", "out", NEW))
    for day in (1, 2):
        arrive(lake, f"src/d={day}/a.csv", day)
        lake.run()
    assert ids(lake, "out") == [2]
    assert (lake.cli("rollback", 2).status, ids(lake, "out")) == (0, [1])


REFUSALS = {
    "files": (
        parquet("other", APPEND),
        "",
        "it is a ParquetFileDataObject, in which Millpond keeps no earlier version",
    ),
    "vacuum": (
        delta("other", "saveMode = Merge, retentionPeriod = 0"),
        "",
        "earlier files of 'other' have been vacuumed",
    ),
    "taken": (
        delta("other", "saveMode = Append"),
        "deleteDataAfterRead = true",
        "the files that it read from 'inbox' have been taken away",
    ),
    "foreign": (delta("other"), "", "'other' has been written since"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_a_rollback_names_what_it_cannot_undo_and_never_discards_later_work(lake, case):
    other, settings, message = REFUSALS[case]
    declare(lake, csv("src"), csv("inbox"), delta("out"), other, copy("src", "out"), copy("inbox", "other", settings))
    for id_ in (1, 2):
        arrive(lake, "src/a.csv", id_)
        arrive(lake, "inbox/a.csv", 1, value=id_)
        lake.run()
    if case == "foreign":
        write_deltalake(lake.root / "other", pa.table({"id": pa.array([9], pa.int32()), "v": ["z"]}), mode="append")
    result = lake.cli("rollback", 2)
    assert (result.status, message in result.err, ids(lake, "out")) == (1, True, [2 if case == "foreign" else 1])
    assert "the last run is 2" in lake.cli("rollback", "7").err


def exporting(lake, mart=""):
    database = 'connections.db { type = JdbcTableConnection, url = "jdbc:sqlite:mart.db" }\n'
    table = f"dataObjects.mart {{ type = JdbcTableDataObject, connectionId = db, table.name = mart\n{mart} }}\n"
    history = copy("src", "history", kind="HistorizeAction")
    export = copy("history", "mart", NEW if mart else "", "select id, v from history")
    declare(
        lake, database, table, csv("src"), delta("history"), parquet("copy"), history, export, copy("history", "copy")
    )
    for day, value in enumerate(["good", "bad"]):
        arrive(lake, "src/a.csv", 1, value=value)
        lake.run(day)


def test_derived_exports_are_left_to_the_next_run(lake):
    exporting(lake)
    result = lake.project().rollback("last")
    assert (result.restored, sorted(result.left), result.not_undone) == ({"history": 0}, ["copy", "mart"], {})
    assert lake.project().status().data_objects["mart"].state == "behind"
    arrive(lake, "src/a.csv", 1, value="good")
    lake.run(2)
    assert lake.sql("select v from mart") == lake.sql("select v from copy") == [("good",)]


@pytest.mark.parametrize("selector", [[], ["-f", "ids:to-history"]])
def test_an_appended_export_is_named_and_never_doubled(lake, selector):
    exporting(lake, APPEND)
    result = lake.cli("rollback", "last", *selector)
    assert (result.status, "'mart' cannot be undone" in result.err) == (1, True)
    assert lake.sql("select v from history") == [("good",)]
    assert lake.run(2).actions["to-mart"].reason == "rebuilt: history was rebuilt"
    assert lake.sql("select v from mart") == [("bad",), ("good",)]


def test_a_part_of_a_run_is_undone(lake):
    stores = csv("src"), delta("log", APPEND), delta("archive", APPEND), delta("other")
    declare(lake, *stores, copy("src", "log", NEW), copy("log", "archive", NEW), copy("src", "other"))
    for id_ in (1, 2):
        arrive(lake, f"src/{id_}.csv", id_)
        lake.run()
    assert "add ids:to-archive to -f" in lake.cli("rollback", 2, "-f", "ids:to-log").err
    assert list(lake.project().rollback(2, "startFromActionIds:to-log").restored) == ["log", "archive"]
    assert [ids(lake, id_) for id_ in ("log", "archive", "other")] == [[1], [1], [1, 2]]
    assert list(lake.project().rollback(2).restored) == ["other"]


def test_the_runs_of_profiles_are_kept_apart(lake):
    declare(lake, csv("src"), delta("out", "path = ${place}"), copy("src", "out", sql=breakable("src", "id = 3")))
    for profile in ("dev", "prod"):
        lake.write(f"envConfig/{profile}.conf", f"place = {profile}")
    for id_, profile in enumerate(["prod", "prod", "dev"]):
        arrive(lake, "src/a.csv", id_)
        lake.project(profile=profile).run()
    assert "belongs to the profile 'dev'" in lake.cli("rollback", 3, "--profile", "prod").err
    assert lake.project(profile="prod").rollback("last").run_id == 2
    assert (lake.delta("prod"), lake.delta("dev")) == ([(0, "a")], [(2, "a")])
    arrive(lake, "src/a.csv", 3)
    assert lake.cli("run", "--profile", "prod").status == 1
    arrive(lake, "src/a.csv", 4)
    assert [lake.project(profile=profile).run(resume=True).run_id for profile in ("dev", "prod")] == [5, 4]
