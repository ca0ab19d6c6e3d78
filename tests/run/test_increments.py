import os
import shutil
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from run_projects import APPEND, BY_DAY, NEW, arrive, copy, csv, custom, declare, delta, ids, parquet, states

MOVE = "executionMode { type = FileIncrementalMoveMode, %s }"
ABOVE = "executionMode { type = DataFrameIncrementalMode, compareCol = %s }"


def put(lake, rows, mode="append", **options):
    write_deltalake(lake.root / "src", pa.Table.from_pylist(rows), mode=mode, **options)


@pytest.mark.parametrize("target", [delta, parquet])
def test_files_are_known_by_identity_and_not_by_a_newest_time(lake, target):
    declare(lake, csv("src"), target("out", APPEND), copy("src", "out", NEW))
    first = arrive(lake, "src/a.csv", 1)
    lake.run()
    before = lake.files("out")
    assert states(lake.run()) == {"to-out": "skipped"}
    os.utime(first, (1, 1))
    assert states(lake.run()) == {"to-out": "skipped"}
    assert lake.files("out") == before
    os.utime(arrive(lake, "src/b.csv", 2), (0, 0))
    assert lake.run().actions["to-out"].metrics["read"] == 1
    arrive(lake, "src/a.csv", 3)
    lake.run()
    assert ids(lake, "out") == [1, 2, 3]


def test_a_file_that_grows_gives_only_its_new_rows(lake):
    declare(lake, csv("src"), delta("out", APPEND), copy("src", "out", NEW))
    lake.write("src/log.csv", "")
    assert states(lake.run()) == {"to-out": "skipped"}
    arrive(lake, "src/log.csv", 1, 2)
    lake.run()
    arrive(lake, "src/log.csv", 1, 2, 2, 3)
    lake.run()
    assert ids(lake, "out") == [1, 2, 2, 3]


def test_a_cursor_outlives_the_state_folder_other_runs_and_a_new_name(lake):
    pieces = csv("src"), delta("out", APPEND), delta("other"), copy("src", "other")
    declare(lake, *pieces, copy("src", "out", NEW))
    arrive(lake, "src/a.csv", 1)
    lake.run(name="nightly")
    lake.run(feed="ids:to-other", name="nightly")
    shutil.rmtree(lake.root / ".millpond")
    arrive(lake, "src/b.csv", 2)
    lake.run(name="nightly")
    declare(lake, *pieces, copy("src", "out", NEW).replace("to-out", "renamed"))
    arrive(lake, "src/c.csv", 3)
    lake.run()
    assert ids(lake, "out") == [1, 2, 3]


def test_a_failure_leaves_the_cursor_where_it_was(lake):
    declare(lake, csv("src"), delta("out", APPEND), copy("src", "out", NEW))
    arrive(lake, "src/a.csv", 1)
    arrive(lake, "src/b.csv", "two")
    assert "b.csv" in lake.failure()
    arrive(lake, "src/b.csv", 2)
    lake.run()
    assert ids(lake, "out") == [1, 2]


def test_a_file_that_changes_while_it_is_read_is_left_for_the_next_run(lake, monkeypatch):
    from millpond.stores.tables.delta.snapshot import DeltaSnapshot

    declare(lake, csv("src"), delta("out", APPEND), copy("src", "out", NEW))
    arrive(lake, "src/a.csv", 1)
    stage = DeltaSnapshot.stage
    with monkeypatch.context() as patch:
        patch.setattr(DeltaSnapshot, "stage", lambda *given: (arrive(lake, "src/a.csv", 1, 2), stage(*given))[1])
        assert "src/a.csv changed while it was read" in lake.failure()
    lake.run()
    assert ids(lake, "out") == [1, 2]


@pytest.mark.parametrize("feed", ["false", pytest.param("true", marks=pytest.mark.both_engines)])
def test_delta_gives_inserted_and_updated_rows(lake, feed):
    declare(lake, delta("src"), delta("out", APPEND), copy("src", "out", NEW))
    put(lake, [{"id": 1, "v": "a"}, {"id": 2, "v": "a"}], configuration={"delta.enableChangeDataFeed": feed})
    lake.run()
    put(lake, [{"id": 3, "v": "a"}, {"id": 1, "v": "a"}])
    DeltaTable(lake.root / "src").update({"v": "'b'"}, predicate="id = 2")
    DeltaTable(lake.root / "src").optimize.compact()
    lake.run()
    assert lake.delta() == [(1, "a"), (1, "a"), (2, "a"), (2, "b"), (3, "a")]
    put(lake, [{"id": 4, "v": "a"}])
    lake.run()
    DeltaTable(lake.root / "src").optimize.compact()
    assert states(lake.run()) == {"to-out": "skipped"}


def test_delta_rows_with_maps_and_mapped_columns_are_compared(lake):
    declare(lake, delta("src"), delta("out", APPEND), copy("src", "out", NEW))
    maps = pa.array([[("k", 1)], [("k", 2)]], pa.map_(pa.string(), pa.int64()))
    mapped = {"delta.columnMapping.mode": "name"}
    write_deltalake(lake.root / "src", pa.table({"id": [1, 2], "m": maps}), configuration=mapped)
    lake.run()
    assert states(lake.run()) == {"to-out": "skipped"}
    write_deltalake(lake.root / "src", pa.table({"id": [1, 3], "m": maps}), mode="overwrite")
    lake.run()
    assert ids(lake, "out") == [1, 2, 3]


@pytest.mark.parametrize("mode", ["Append", "Merge"])
def test_a_vacuumed_past_never_doubles_rows(lake, mode):
    declare(lake, delta("src"), delta("out", f"saveMode = {mode}"), copy("src", "out", NEW))
    put(lake, [{"id": 1}])
    lake.run()
    put(lake, [{"id": 1}, {"id": 2}], "overwrite")
    DeltaTable(lake.root / "src").vacuum(0, dry_run=False, enforce_retention_duration=False)
    if mode == "Append":
        assert "have been vacuumed" in lake.failure()
    lake.run(full_refresh=mode == "Append")
    assert ids(lake, "out") == [1, 2]


@pytest.mark.parametrize("source", ["files", "delta"])
def test_partition_values_do_not_move_the_cursor_past_other_partitions(lake, source):
    def add(id_, day):
        if source == "files":
            arrive(lake, f"src/d={day}/{id_}.csv", id_)
        else:
            put(lake, [{"id": id_, "d": day}], partition_by=["d"])

    declare(lake, (csv if source == "files" else delta)("src", BY_DAY), delta("out", APPEND), copy("src", "out", NEW))
    add(1, "x")
    add(2, "y")
    lake.run(partition_values=[{"d": "x"}])
    add(3, "x")
    lake.run(partition_values=[{"d": "x"}])
    assert ids(lake, "out") == [1, 3]
    add(4, "x")
    lake.run()
    assert ids(lake, "out") == [1, 2, 3, 4]


def test_an_increment_that_replaces_partitions_rereads_them_whole(lake):
    declare(lake, csv("src", BY_DAY), delta("out", BY_DAY), copy("src", "out", NEW))
    arrive(lake, "src/d=1/a.csv", 1)
    arrive(lake, "src/d=2/a.csv", 2)
    lake.run()
    arrive(lake, "src/d=1/b.csv", 3)
    assert lake.run().actions["to-out"].metrics["read"] == 2
    assert ids(lake, "out") == [1, 2, 3]


def test_a_lookup_is_read_whole_and_a_new_output_catches_up(lake):
    join = {"out": "select id, names.v from src join names using (id)"}
    pieces = csv("src"), csv("names"), delta("out", APPEND), delta("more", APPEND)
    settings = f"{NEW}, inputIdsToIgnoreFilter = [names]"
    declare(lake, *pieces, custom("join", "src, names", join, settings))
    arrive(lake, "names/all.csv", 1, 2, value="known")
    arrive(lake, "src/a.csv", 1)
    lake.run()
    arrive(lake, "src/b.csv", 2)
    declare(lake, *pieces, custom("join", "src, names", {**join, "more": "select * from src"}, settings))
    lake.run()
    assert (lake.delta(), ids(lake, "more")) == ([(1, "known"), (2, "known")], [1, 2])


def test_bad_rows_reach_the_quarantine_once(lake):
    rule = 'constraints = [{ name = small, expression = "id < 10", quarantineId = bad }]'
    declare(lake, csv("src"), delta("out", f"{APPEND}, {rule}"), delta("bad", APPEND), copy("src", "out", NEW))
    for name, rows in {"a": (1, 11), "b": (2,), "c": (12,)}.items():
        arrive(lake, f"src/{name}.csv", *rows)
        lake.run()
    assert states(lake.run()) == {"to-out": "skipped"}
    assert (ids(lake, "out"), ids(lake, "bad")) == ([1, 2], [11, 12])


@pytest.mark.parametrize("key", ["id", ""])
def test_rows_that_are_tied_or_late_are_loaded_once(lake, key):
    def at(id_, hour):
        return {"id": id_, "at": hour and datetime(2024, 1, 1, hour, tzinfo=UTC)}

    declare(lake, delta("src"), delta("out", APPEND, key), copy("src", "out", ABOVE % "at"))
    put(lake, [at(1, 10)])
    lake.run()
    assert states(lake.run()) == {"to-out": "skipped"}
    put(lake, [at(2, 9), at(3, 10), at(4, None)])
    lake.run()
    put(lake, [at(5, 11)])
    assert lake.run().actions["to-out"].metrics["read"] == 1
    assert ids(lake, "out") == [1, 2, 3, 4, 5]


def test_an_output_that_was_filled_by_other_means_sets_the_start(lake):
    declare(lake, delta("src"), delta("out", APPEND), copy("src", "out", ABOVE % "id"))
    put(lake, [{"id": number} for number in (1, 2, 3, 4)])
    write_deltalake(lake.root / "out", pa.table({"id": [1, 2]}))
    lake.run()
    assert ids(lake, "out") == [1, 2, 3, 4]


def test_a_stage_is_filled_until_the_end_of_the_chain_has_its_rows(lake):
    first = copy("src", "stage", ABOVE % "id, alternativeOutputId = out")
    declare(lake, csv("src"), parquet("stage"), delta("out", APPEND), first, copy("stage", "out"))
    arrive(lake, "src/a.csv", 1)
    lake.run()
    arrive(lake, "src/b.csv", 2)
    lake.run(feed="ids:to-stage")
    arrive(lake, "src/c.csv", 3)
    lake.run()
    assert set(states(lake.run()).values()) == {"skipped"}
    assert ids(lake, "out") == [1, 2, 3]


@pytest.mark.parametrize(
    ("settings", "left"),
    [
        ("", []),
        ("archivePath = done", ["done/d=1/a.csv", "done/d=1/a.csv"]),
        ("archivePath = done, archiveInsidePartition = true", ["d=1/done/a.csv", "d=1/done/a.csv"]),
    ],
)
def test_loaded_files_are_archived_or_deleted(lake, settings, left):
    mode = MOVE % settings if settings else "executionMode.type = FileIncrementalMoveMode"
    declare(lake, csv("src", BY_DAY), delta("out", APPEND), copy("src", "out", mode))
    for _ in range(2):  # The same file again is another delivery.
        os.utime(arrive(lake, "src/d=1/a.csv", 1), (0, 0))
        lake.run()
    assert states(lake.run()) == {"to-out": "skipped"}
    assert ids(lake, "out") == [1, 1]
    assert [name.rstrip("0123456789.") for name in lake.files("src")] == left


def test_only_what_was_read_is_deleted(lake, monkeypatch):
    from millpond.stores.tables.delta.writes.staging import StagedCommit

    declare(lake, csv("src"), delta("out", APPEND), copy("src", "out", "deleteDataAfterRead = true"))
    arrive(lake, "src/a.csv", 1)
    arrive(lake, "src/b.csv", 2)
    publish = StagedCommit.publish

    def publish_as_more_arrives(*given):
        publish(*given)
        arrive(lake, "src/b.csv", 30)
        arrive(lake, "src/c.csv", 4)

    with monkeypatch.context() as patch:
        patch.setattr(StagedCommit, "publish", publish_as_more_arrives)
        lake.run()
    assert sorted(lake.files("src")) == ["b.csv", "c.csv"]
    lake.run()
    assert (ids(lake, "out"), lake.files("src")) == ([1, 2, 4, 30], {})


def test_a_transfer_takes_only_the_files_that_it_copies(lake):
    transfer = copy("src", "out", "executionMode.type = FileIncrementalMoveMode", kind="FileTransferAction")
    declare(lake, csv("src"), csv("out", APPEND), transfer)
    arrive(lake, "src/a.csv", 1)
    lake.write("src/notes.txt", "keep me")
    lake.run()
    assert (list(lake.files("src")), list(lake.files("out"))) == (["notes.txt"], ["a.csv"])


def test_a_web_service_gets_each_file_once_if_it_is_moved_away(lake, web):
    service = f'dataObjects.out {{ type = WebserviceFileDataObject, url = "{web.url}/in" }}\n'
    declare(lake, csv("src"), service, copy("src", "out", NEW, kind="FileTransferAction"))
    assert "'out' cannot keep a cursor" in lake.failure()
    declare(lake, csv("src"), service, copy("src", "out", MOVE % "archivePath = sent", kind="FileTransferAction"))
    web.answers["/in"] = "thanks"
    for id_ in (1, 2):
        arrive(lake, f"src/{id_}.csv", id_)
        lake.run()
    assert [request.body for request in web.requests] == [b"id,v\n1,a\n", b"id,v\n2,a\n"]


def test_a_stream_can_recompute_a_whole_result(lake):
    mode = "executionMode { type = SparkStreamingMode, checkpointLocation = x, outputMode = complete }"
    declare(lake, csv("src"), delta("out"), copy("src", "out", mode, "select count(*) id from src"))
    for name in "ab":
        arrive(lake, f"src/{name}.csv", 1, 2)
        lake.run()
    assert (states(lake.run()), ids(lake, "out")) == ({"to-out": "skipped"}, [4])


@pytest.mark.parametrize("target", [delta, parquet])
def test_full_refresh_rebuilds_an_output_with_its_new_columns(lake, target):
    declare(lake, csv("src"), target("out", APPEND), copy("src", "out", NEW))
    arrive(lake, "src/a.csv", 1)
    arrive(lake, "src/b.csv", 2)
    lake.run()
    (lake.root / "src/a.csv").unlink()
    more = f"{APPEND}, allowSchemaEvolution = true" if target is delta else APPEND
    declare(lake, csv("src"), target("out", more), copy("src", "out", NEW, "select id, id * 2 twice from src"))
    assert "would drop the rows of 'out' whose input is gone" in lake.cli("run", "--full-refresh").err
    assert lake.cli("run", "--full-refresh", "--force").status == 0
    arrive(lake, "src/c.csv", 3)
    lake.run()
    assert lake.sql("select * from out") == [(2, 4), (3, 6)]


def test_full_refresh_is_the_way_out_when_the_files_of_an_output_are_gone(lake):
    declare(lake, csv("src"), parquet("out", APPEND), copy("src", "out", NEW))
    arrive(lake, "src/a.csv", 1)
    lake.run()
    for name in lake.files("out"):
        (lake.root / "out" / name).unlink()
    assert "'out' has been emptied" in lake.failure()
    lake.run(full_refresh=True)
    assert ids(lake, "out") == [1]


def test_full_refresh_spares_a_history_and_what_cannot_be_read_again(lake):
    history = copy("src", "history", f"{NEW}, closeMissing = false", kind="HistorizeAction")
    moved = copy("inbox", "out", "executionMode.type = FileIncrementalMoveMode")
    latest = copy("src", "latest", NEW, kind="DeduplicateAction")
    declare(
        lake, csv("src"), csv("inbox"), delta("history"), delta("latest"), delta("out", APPEND), history, moved, latest
    )
    for day, value in enumerate("ab"):
        arrive(lake, "src/a.csv", 1, 2 + day, value=value)
        arrive(lake, "inbox/a.csv", day)
        lake.run(day)
    before = lake.delta("history")
    shown = lake.cli("run", "--full-refresh", "--force").err
    assert "a history is never discarded" in shown and "the files that it has loaded are gone" in shown
    assert (lake.delta("history"), ids(lake, "out"), ids(lake, "latest")) == (before, [0, 1], [1, 3])


def test_full_refresh_neither_doubles_nor_discards_the_work_of_others(lake):
    chain = csv("src"), parquet("mid", APPEND), delta("out", APPEND), copy("src", "mid", NEW), copy("mid", "out", NEW)
    declare(lake, *chain)
    arrive(lake, "src/a.csv", 1)
    lake.run()
    lake.run(feed="ids:to-mid", full_refresh=True)
    assert (lake.run().actions["to-out"].reason, ids(lake, "out")) == ("rebuilt: mid was rebuilt", [1])
    lake.run(full_refresh=True)
    assert ids(lake, "out") == [1]
    declare(lake, *chain, copy("src", "out", NEW).replace("to-out", "also"))
    assert "would discard what" in lake.failure(full_refresh=True)


def test_rows_in_quarantine_do_not_hide_a_late_row(lake):
    checked = f'{APPEND}, constraints = [{{ name = odd, expression = "id % 2 = 1", quarantineId = bad }}]'
    declare(lake, csv("src"), delta("out", checked), delta("bad", APPEND), copy("src", "out", ABOVE % "id"))
    arrive(lake, "src/a.csv", 4, 5)
    lake.run()
    arrive(lake, "src/b.csv", 2, 3)
    lake.run()
    assert (ids(lake, "out"), ids(lake, "bad")) == ([3, 5], [2, 4])
