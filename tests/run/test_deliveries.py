import os
import shutil
import time
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from file_servers import place, s3_bucket
from run_projects import APPEND, BY_DAY, DIFF, NEW, arrive, copy, csv, declare, delta, ids, states

from millpond.actions.context import RunContext
from millpond.actions.modes.base import Position
from millpond.actions.step import Step
from millpond.engines.choice import EngineChoice
from millpond.stores.files.deliveries import Absentees, Delivery

NESTED = "csvOptions.recursiveFileLookup = true"


def appending(lake, more=""):
    declare(lake, csv("src", more), delta("out", APPEND), copy("src", "out", NEW))


def move(file, to):
    to.parent.mkdir(exist_ok=True)
    return file.rename(to)


def grow(file, id_):
    with file.open("a") as stream:
        stream.write(f"{id_},a\n")


@pytest.mark.parametrize("name", ["b.csv", "done/a.csv"])
def test_a_renamed_file_is_loaded_once_and_may_grow(lake, name):
    appending(lake, NESTED)
    file = arrive(lake, "src/a.csv", 1)
    lake.run()
    file = move(file, lake.root / "src" / name)
    assert states(lake.run()) == {"to-out": "skipped"}
    grow(file, 2)
    lake.run()
    assert ids(lake, "out") == [1, 2]


def test_a_file_that_is_taken_away_and_put_back_is_loaded_once(lake):
    appending(lake)
    file = arrive(lake, "src/a.csv", 1)
    lake.run()
    away = move(file, lake.root / "a.csv")
    arrive(lake, "src/b.csv", 2)
    lake.run()
    move(away, lake.root / "src/back.csv")
    lake.run()
    assert ids(lake, "out") == [1, 2]


@pytest.mark.parametrize("by_copy", [False, True])
def test_a_rotated_log_gives_each_row_once(lake, by_copy):
    appending(lake)
    log = arrive(lake, "src/app.csv", 1)
    lake.run()
    grow(log, 2)
    if by_copy:
        lake.write("src/app.1.csv", log.read_text())
    else:
        move(log, lake.root / "src/app.1.csv")
    arrive(lake, "src/app.csv", 3)
    lake.run()
    assert ids(lake, "out") == [1, 2, 3]


def test_equal_bytes_beside_elsewhere_or_on_a_later_day_are_deliveries_of_their_own(lake):
    appending(lake, BY_DAY)
    first = arrive(lake, "src/d=1/monday.csv", 1)
    os.utime(first, (1, 1))
    lake.run()
    second = arrive(lake, "src/d=1/copy.csv", 1)
    os.utime(second, (1, 1))
    lake.run()
    move(second, lake.root / "src/d=2/copy.csv")
    lake.run()
    first.unlink()
    arrive(lake, "src/d=1/tuesday.csv", 1)
    arrive(lake, "src/d=1/wednesday.csv", 1, 2)
    lake.run()
    assert ids(lake, "out") == [1, 1, 1, 1, 1, 2]


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("orders.csv", "orders-2024-05-01.csv", True),
        ("inbox/a.csv", "done/a.csv", True),
        ("a.csv", "b.csv", True),
        ("day1.csv", "day10.csv", False),
        ("x-3f2a9c1e-77b0.csv", "x-b41d02aa-0c9e.csv", False),
        ("05-01/a.csv", "05-02/a.csv", False),
    ],
)
def test_where_a_rename_gives_a_new_time_the_names_tell(old, new, is_same):
    absentees = Absentees([Delivery(old, {}, 9, 1, "digest")])
    found = absentees.forerunners(Delivery(new, {}, 9, 2, "digest"), {new: 9}, renames_keep_times=False)
    assert bool(found) == is_same


@pytest.mark.server
def test_a_file_that_is_renamed_and_grows_on_sftp_gives_each_row_once(lake, request):
    connection, folder = place("sftp", request)
    source = csv("src", f'connectionId = server, path = "{folder}"')
    declare(lake, connection + "\n", source, delta("out", APPEND), copy("src", "out", NEW))
    file = arrive(lake, f"{folder}/a.csv", 1)
    lake.run()
    file = move(file, file.with_name("b.csv"))
    arrive(lake, f"{folder}/c.csv", 2)
    lake.run()
    grow(move(file, file.with_name("b-old.csv")), 3)
    lake.run()
    assert ids(lake, "out") == [1, 2, 3]


@pytest.mark.server
def test_a_file_that_is_renamed_on_s3_is_loaded_once(lake, monkeypatch):
    from s3fs import S3FileSystem

    bucket = s3_bucket(monkeypatch)
    declare(lake, csv("src", f'path = "s3a://{bucket.name}/in"'), delta("out", APPEND), copy("src", "out", NEW))
    s3 = S3FileSystem(endpoint_url=bucket.endpoint, skip_instance_cache=True)
    s3.pipe(f"{bucket.name}/in/orders.csv", b"id,v\n1,a\n")
    lake.run()
    s3.mv(f"{bucket.name}/in/orders.csv", f"{bucket.name}/in/monday.csv")
    s3.pipe(f"{bucket.name}/in/orders.csv", b"id,v\n2,a\n")
    lake.run()
    s3.pipe(f"{bucket.name}/in/orders.csv", b"id,v\n2,a\n")
    lake.run()
    assert ids(lake, "out") == [1, 2]
    s3.copy(f"{bucket.name}/in/monday.csv", f"{bucket.name}/in/copy.csv")
    lake.run()
    assert ids(lake, "out") == [1, 1, 2]


READERS = {"derived": "", "cursor": NEW, "partitions": DIFF}


def correct(lake, name, id_, second=1):
    os.utime(arrive(lake, name, id_), (second, second))


@pytest.mark.parametrize("mode", READERS.values(), ids=list(READERS))
def test_a_correction_that_keeps_size_and_time_arrives(lake, mode):
    declare(lake, csv("src", BY_DAY), delta("out", BY_DAY), copy("src", "out", mode))
    for id_ in (1, 2):
        correct(lake, "src/d=1/a.csv", id_)
        lake.run()
    assert ids(lake, "out") == [2]


@pytest.mark.parametrize("mode", READERS.values(), ids=list(READERS))
def test_a_restored_source_is_compared_once_and_not_loaded_again(lake, mode, monkeypatch):
    declare(lake, csv("src", BY_DAY), delta("out", f"{BY_DAY}, {APPEND if mode else ''}"), copy("src", "out", mode))
    correct(lake, "src/d=1/a.csv", 1)
    lake.run()
    shutil.copytree((lake.root / "src").rename(lake.root / "backup"), lake.root / "src")
    assert states(lake.run()) == {"to-out": "skipped"}
    monkeypatch.delattr("millpond.stores.files.tokens._file_digest")
    assert states(lake.run()) == {"to-out": "skipped"}
    monkeypatch.undo()
    correct(lake, "src/d=2/a.csv", 2)
    lake.run()
    assert ids(lake, "out") == [1, 2]


@pytest.mark.parametrize("mode", READERS.values(), ids=list(READERS))
def test_a_correction_of_a_file_that_spark_wrote_arrives(lake, mode):
    declare(lake, csv("src", BY_DAY), delta("out", BY_DAY), copy("src", "out", mode))
    for id_ in (1, 2):
        correct(lake, "src/d=1/part-00000-0a1b2c3d-1111-2222-3333-444455556666-c000.csv", id_, second=id_)
        lake.run()
    assert ids(lake, "out") == [2]


def test_an_edit_of_a_written_file_passes_downstream(lake):
    declare(lake, csv("src"), csv("mid"), delta("out"), copy("src", "mid"), copy("mid", "out"))
    arrive(lake, "src/a.csv", 1)
    lake.run()
    (file,) = (lake.root / "mid").glob("part-*")
    file.write_text(file.read_text().replace("1", "2"))
    lake.run()
    assert ids(lake, "out") == [2]


def from_sftp(lake, request, mode, *, trusts_times=False, output=BY_DAY):
    connection, folder = place("sftp", request)
    connection += f"\nconnections.server.trustFileTimes = {str(trusts_times).lower()}\n"
    source = csv("src", f'connectionId = server, path = "{folder}", {BY_DAY}')
    declare(lake, connection, source, delta("out", output), copy("src", "out", mode))
    return folder


@pytest.mark.server
@pytest.mark.parametrize("is_fresh", [False, True], ids=["an old file", "within one second, with trusted times"])
@pytest.mark.parametrize("mode", READERS.values(), ids=list(READERS))
def test_a_correction_that_keeps_size_and_time_arrives_from_sftp(lake, request, mode, is_fresh, monkeypatch):
    monkeypatch.setattr("millpond.stores.files.tokens._CHEAP_TO_READ", 0)
    folder = from_sftp(lake, request, mode, trusts_times=is_fresh)
    second = int(time.time()) if is_fresh else 1
    for id_ in (1, 2):
        correct(lake, f"{folder}/d=1/a.csv", id_, second)
        lake.run()
    assert (ids(lake, "out"), states(lake.run())) == ([2], {"to-out": "skipped"})


@pytest.mark.server
@pytest.mark.parametrize(("trusts_times", "expected"), [(False, ["a.csv", "b.csv", "c.csv"]), (True, ["c.csv"])])
def test_loaded_files_on_sftp_are_fetched_once_to_compare_and_not_loaded_again(
    lake, request, monkeypatch, trusts_times, expected
):
    from millpond.stores.files.disks.ssh import SftpDisk

    folder = from_sftp(lake, request, NEW, trusts_times=trusts_times, output=APPEND)
    for id_, name in enumerate(["d=1/a.csv", "d=2/b.csv"], 1):
        correct(lake, f"{folder}/{name}", id_)
        lake.run(partition_values=[{"d": str(id_)}])
    correct(lake, f"{folder}/d=2/c.csv", 3)
    fetched = []
    get = SftpDisk.get
    monkeypatch.setattr(SftpDisk, "get", lambda disk, path, to: (fetched.append(path[-5:]), get(disk, path, to)))
    lake.run()
    assert (sorted(fetched), ids(lake, "out")) == (expected, [1, 2, 3])


@pytest.mark.server
@pytest.mark.parametrize("mode", READERS.values(), ids=list(READERS))
def test_a_correction_within_one_second_arrives_from_s3(lake, monkeypatch, mode):
    from s3fs import S3FileSystem

    from millpond.stores.files.disks import remote

    entry = remote._entry
    monkeypatch.setattr(remote, "_entry", lambda info: entry(info)._replace(modified_ns=10**9))
    bucket = s3_bucket(monkeypatch)
    source = csv("src", f'path = "s3a://{bucket.name}/in", {BY_DAY}')
    declare(lake, source, delta("out", BY_DAY), copy("src", "out", mode))
    s3 = S3FileSystem(endpoint_url=bucket.endpoint, skip_instance_cache=True)
    for id_ in (1, 2):
        s3.pipe(f"{bucket.name}/in/d=1/a.csv", b"id,v\n%d,a\n" % id_)
        lake.run()
    assert (ids(lake, "out"), states(lake.run())) == ([2], {"to-out": "skipped"})


@contextmanager
def planning(lake, *values):
    """What the planner gives a mode: a step, the action and the stored cursor."""
    now = datetime.now(UTC)
    with lake.project().workspace.lake(now, EngineChoice()) as opened:
        action = opened.pipeline.actions["to-out"]
        step = Step(opened, action, RunContext(now), values)
        yield step, action, opened.open("out").mark("to-out").cursor


def test_only_files_that_are_gone_or_replaced_are_lost(lake):
    appending(lake, BY_DAY)
    files = {fate: arrive(lake, f"src/d={fate}/a.csv", 1) for fate in ("gone", "replaced", "renamed", "grown")}
    lake.run()
    files["gone"].unlink()
    arrive(lake, "src/d=replaced/a.csv", 22)
    move(files["renamed"], files["renamed"].with_name("b.csv"))
    grow(files["grown"], 2)
    for _ in range(2):  # Before and after the cursor has taken this in.
        with planning(lake) as (step, action, cursor):
            lost = action.mode.lost_partitions(step, action, cursor)
        assert sorted(one["d"] for one in lost) == ["gone", "replaced"]
        lake.run()


@pytest.mark.parametrize("kind", ["files", "delta"])
def test_a_cursor_forgets_some_partitions_and_keeps_its_place_in_the_others(lake, kind):
    def add(id_, day):
        if kind == "files":
            arrive(lake, f"src/d={day}/{id_}.csv", id_)
            return
        rows = pa.table({"id": [id_], "d": [day]})
        write_deltalake(lake.root / "src", rows, mode="append", partition_by=["d"])

    def read(step):
        return sorted(row[0] for row in step.engine.rows(step.read(step.source("src"))))

    declare(lake, (csv if kind == "files" else delta)("src", BY_DAY), delta("out", APPEND), copy("src", "out", NEW))
    add(1, "x")
    add(2, "y")
    lake.run()
    add(3, "x")
    add(4, "y")
    with planning(lake, {"d": "x"}) as (step, action, cursor):
        forgetful = action.mode.cursor_without(step, action, cursor, step.partition_values)
        rebuild = action.mode.choose(step, action, Position(forgetful, rebuilds=True))
        assert read(rebuild.step) == [1, 3]
        assert read(action.mode.choose(replace(step, partition_values=()), action, Position(rebuild.cursor)).step) == [
            4
        ]


def test_a_file_that_is_written_anew_each_day_is_appended_whole(lake):
    declare(lake, csv("src"), delta("out", APPEND, key=""), copy("src", "out", NEW))
    for rows in ((1, 2), (1, 3), (1, 2)):
        arrive(lake, "src/stock.csv", *rows)
        lake.run()
    assert ids(lake, "out") == [1, 1, 1, 2, 2, 3]


@pytest.mark.parametrize(("mode", "values"), [("Append", ["a", "b"]), ("Merge", ["a"])])
def test_an_earlier_content_that_is_put_back_undoes_a_merge(lake, mode, values):
    declare(lake, csv("src"), delta("out", f"saveMode = {mode}", "id" * (mode == "Merge")), copy("src", "out", NEW))
    for value, second in (("a", 1), ("b", 2), ("a", 1)):
        os.utime(arrive(lake, "src/a.csv", 1, value=value), (second, second))
        lake.run()
    assert lake.sql("select v from out order by v") == [(value,) for value in values]


def test_a_consumed_file_that_comes_again_after_a_crash_is_loaded(lake, monkeypatch):
    from millpond.stores.files.base import FileContents

    declare(lake, csv("src"), delta("out", APPEND), copy("src", "out", "deleteDataAfterRead = true"))
    os.utime(arrive(lake, "src/a.csv", 1), (1, 1))
    remove = FileContents.remove

    def remove_and_fail(*given):
        remove(*given)
        raise OSError("the power is gone")

    with monkeypatch.context() as patch:
        patch.setattr(FileContents, "remove", remove_and_fail)
        assert "the power is gone" in lake.failure()
    arrive(lake, "src/a.csv", 1)
    lake.run()
    assert ids(lake, "out") == [1, 1]


@pytest.mark.parametrize("mode", [NEW, "executionMode { type = DataFrameIncrementalMode, compareCol = id }"])
def test_a_partition_that_only_lost_rows_is_redone(lake, mode):
    declare(lake, delta("src", BY_DAY), delta("out", BY_DAY), copy("src", "out", mode))
    write_deltalake(lake.root / "src", pa.table({"id": [1, 2, 3], "d": ["x", "x", "y"]}), partition_by=["d"])
    lake.run()
    DeltaTable(lake.root / "src").delete("id = 2")
    assert lake.run().actions["to-out"].metrics["read"] == 1
    assert (ids(lake, "out"), states(lake.run())) == ([1, 3], {"to-out": "skipped"})


def test_a_recomputed_result_follows_a_file_that_is_gone(lake):
    mode = "executionMode { type = SparkStreamingMode, outputMode = complete }"
    declare(lake, csv("src"), delta("out"), copy("src", "out", mode, "select count(*) id from src"))
    arrive(lake, "src/a.csv", 1)
    second = arrive(lake, "src/b.csv", 2)
    lake.run()
    second.unlink()
    lake.run()
    assert (ids(lake, "out"), states(lake.run())) == ([1], {"to-out": "skipped"})
