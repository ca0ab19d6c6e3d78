import os
import select
import shutil
import signal
import subprocess
import sys
import time
from itertools import count

import pytest
from crashing import crasher
from run_projects import APPEND, BY_DAY, DIFF, NEW, arrive, copy, csv, custom, declare, delta, ids, parquet, states
from watchdog import watched_process

from millpond.run.records import recent_runs

SPLIT = {"table": "select * from src", "files": "select * from src"}
KILLED = -signal.SIGKILL


@pytest.fixture(scope="module")
def processes():
    with crasher() as one:
        yield one


def killed_at_every_step(lake, processes, *arguments, ends_with=0):
    """Gives the same start again and again, each time after a command that got one step further."""
    saved = lake.root.with_name("saved")
    shutil.copytree(lake.root, saved)
    for step in count():
        [(status, shown)] = processes.run(["-C", lake.root, *arguments], kill_at=step)
        if status != KILLED:
            assert (status, step > 3) == (ends_with, True), shown
            return
        yield
        shutil.rmtree(lake.root)
        shutil.copytree(saved, lake.root)


@pytest.mark.parametrize("mode", [NEW, "executionMode { type = FileIncrementalMoveMode, archivePath = done }"])
def test_increments_reach_a_table_and_files_exactly_once(lake, processes, mode):
    declare(lake, csv("src"), delta("table", APPEND), parquet("files", APPEND), custom("split", "src", SPLIT, mode))
    arrive(lake, "src/a.csv", 1)
    lake.run()
    arrive(lake, "src/b.csv", 2)
    arrive(lake, "src/c.csv", 3)
    for _ in killed_at_every_step(lake, processes, "run"):
        assert ids(lake, "files") in ([1], [1, 2, 3]) and len(lake.delta("table")) in (1, 3)
        arrive(lake, "src/d.csv", 4)
        lake.run()
        assert ids(lake, "files") == [row[0] for row in lake.delta("table")] == [1, 2, 3, 4]
        assert sorted(lake.files("src")) == [("" if mode == NEW else "done/") + f"{name}.csv" for name in "abcd"]
        assert not list(lake.root.rglob(".millpond-scratch-*"))


def test_partitions_are_appended_downstream_exactly_once(lake, processes):
    stores = csv("raw", BY_DAY), parquet("src", BY_DAY), delta("table", APPEND), parquet("files", APPEND)
    declare(lake, *stores, copy("raw", "src", DIFF), custom("split", "src", SPLIT))
    arrive(lake, "raw/d=1/a.csv", 1)
    for _ in killed_at_every_step(lake, processes, "run"):
        arrive(lake, "raw/d=2/a.csv", 2)
        lake.run()
        assert ids(lake, "files") == [row[0] for row in lake.delta("table")] == [1, 2]


def test_a_retry_repeats_neither_an_append_nor_a_version(lake, processes):
    history = copy("src", "history", kind="HistorizeAction")
    declare(lake, csv("src"), parquet("log", APPEND), delta("history"), copy("src", "log"), history)
    arrive(lake, "src/a.csv", 1)
    retrying = "run", "--state-path", "state", "--name", "nightly"
    for _ in killed_at_every_step(lake, processes, *retrying):
        assert lake.cli(*retrying).status == 0
        assert (ids(lake, "log"), len(lake.delta("history"))) == ([1], 1)


def test_an_interrupted_rollback_is_finished_by_the_next(lake, processes):
    declare(lake, csv("src"), delta("table", APPEND), delta("files", APPEND), custom("split", "src", SPLIT, NEW))
    for id_ in (1, 2):
        arrive(lake, f"src/{id_}.csv", id_)
        lake.run()
    for _ in killed_at_every_step(lake, processes, "rollback", "2"):
        assert lake.cli("rollback", "2").status == 0
        assert lake.delta("table") == lake.delta("files") == [(1, "a")]


def test_deletion_vectors_compaction_checkpoint_and_vacuum_survive_a_kill(lake, processes):
    options = '"delta.enableDeletionVectors" = true, "delta.checkpointInterval" = 1'
    table = delta("table", f"saveMode = Merge, retentionPeriod = 0, options {{ {options} }}")
    declare(lake, csv("src"), table, copy("src", "table", NEW))
    for name, new in (("a", range(10)), ("b", [0])):
        arrive(lake, f"src/{name}.csv", *new, value=name)
        lake.run()
    before = lake.delta("table")
    after = [(id_, "c" if 0 < id_ < 5 else value) for id_, value in before]
    arrive(lake, "src/c.csv", 1, 2, 3, 4, value="c")
    for _ in killed_at_every_step(lake, processes, "run"):
        assert lake.delta("table") in (before, after)
        arrive(lake, "src/d.csv", 9, value="d")
        lake.run()
        assert lake.delta("table") == lake.sql("select * from `table`") == [*after[:9], (9, "d")]


@pytest.mark.parametrize("shares_state", [True, False])
def test_of_colliding_runs_one_waits_or_fails_cleanly(lake, processes, shares_state):
    stores = csv("src", BY_DAY), delta("table", APPEND), parquet("files", APPEND), delta("days", f"{APPEND}, {BY_DAY}")
    history = delta("history"), copy("src", "history", kind="HistorizeAction")
    declare(lake, *stores, *history, custom("split", "src", SPLIT, NEW), copy("src", "days", DIFF))
    for id_ in (1, 2):
        arrive(lake, f"src/d={id_}/a.csv", id_)
        commands = [
            ["-C", lake.root, "run", "--state-path", "state" if shares_state else f"state{n}"] for n in range(3)
        ]
        for status, shown in processes.run(*commands):
            assert status == 0 or (status == 1 and ("changed during" in shown or "is not after" in shown)), shown
        lake.run()
    assert [ids(lake, id_) for id_ in ("table", "files", "days", "history")] == [[1, 2]] * 4


def test_a_full_disk_loses_and_doubles_nothing(lake, processes):
    declare(lake, csv("src"), delta("table", APPEND), csv("files", APPEND), custom("split", "src", SPLIT, NEW))
    expected = []
    for limit in (100, 400, 700, 1000, 3000):
        expected += (new := list(range(limit * 10, limit * 10 + (limit // 3 if limit > 1000 else 2))))
        arrive(lake, f"src/{limit}.csv", *new)
        [(status, shown)] = processes.run(["-C", lake.root, "run"], file_bytes=limit)
        assert (status, "too large" in shown, "unexpected" in shown) == (1, True, False), shown
        lake.run(resume=True)
        assert ids(lake, "table") == ids(lake, "files") == expected


def start(lake, *arguments):
    command = [sys.executable, "-m", "millpond", "-C", lake.root, "run", *arguments]
    return watched_process(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0)


def next_line(process):
    assert select.select([process.stdout], [], [], 60)[0]
    return process.stdout.readline().decode()


@pytest.mark.parametrize(("number", "parallelism"), [(signal.SIGTERM, "1"), (signal.SIGINT, "2")])
def test_a_signal_stops_a_long_query(lake, number, parallelism):
    endless = "select max(a.id * b.id % 7) id from mid, range(3000000) a, range(3000000) b"
    declare(lake, csv("src"), delta("mid"), delta("out"), copy("src", "mid"), copy("mid", "out", sql=endless))
    arrive(lake, "src/a.csv", 1)
    with start(lake, "--parallelism", parallelism) as process:
        try:
            assert next_line(process).startswith("to-mid succeeded")
            time.sleep(0.3)
            assert recent_runs(lake.root / ".millpond")[0].state == "running"
            os.kill(process.pid, number)
            errors = process.communicate(timeout=60)[1].decode()
        finally:
            process.kill()
    assert (process.returncode, "Traceback" in errors) == (130, False)
    assert recent_runs(lake.root / ".millpond")[0].state == "interrupted"
    assert not list(lake.root.rglob(".millpond-scratch-*"))
    declare(lake, csv("src"), delta("mid"), delta("out"), copy("src", "mid"), copy("mid", "out"))
    assert states(lake.run(resume=True)) == {"to-mid": "skipped", "to-out": "succeeded"}


def test_streaming_gives_each_batch_a_clock_and_stops_cleanly(lake):
    mode = 'executionMode { type = SparkStreamingMode, triggerType = ProcessingTime, triggerTime = "20 ms" }'
    declare(lake, csv("src"), delta("out"), copy("src", "out", f"{mode}, closeMissing = false", kind="HistorizeAction"))
    (lake.root / "src").mkdir()
    with start(lake, "--streaming", "--reference-time", "2024-01-01") as process:
        try:
            for value in "abc":
                arrive(lake, "src/.coming", 1, value=value).rename(lake.root / f"src/{value}.csv")
                assert next_line(process).startswith("to-out succeeded")
                time.sleep(0.1)
            process.terminate()
            errors = process.communicate(timeout=60)[1].decode()
        finally:
            process.kill()
    assert (process.returncode, "Traceback" in errors) == (0, False)
    assert lake.sql("select v, dl_ts_captured <= dl_ts_delimited from out") == [(value, True) for value in "abc"]
    assert [(run.id, run.state) for run in recent_runs(lake.root / ".millpond")][-3:] == [
        (id_, "succeeded") for id_ in (3, 2, 1)
    ]


def test_an_interrupted_erasure_is_finished_by_the_next(lake, processes):
    declare(
        lake,
        csv("src"),
        delta("mid"),
        delta("log", APPEND),
        copy("src", "mid"),
        copy("mid", "log", NEW, "select id from mid"),
    )
    lake.write("src/a.csv", "id,v\n1,secret\n2,b\n")
    lake.run()
    command = ("erase", "mid", "--where", "v = 'secret'", "--yes")
    for _ in killed_at_every_step(lake, processes, *command, ends_with=1):
        assert "not erased from 'src'" in lake.cli(*command).err
        lake.run()
        assert ids(lake, "mid") == ids(lake, "log") == [2]
        assert not [name for name, content in lake.files("mid").items() if b"secret" in content]
