import shutil

import pytest
from run_projects import (
    APPEND,
    BY_DAY,
    DIFF,
    NEW,
    arrive,
    breakable,
    copy,
    csv,
    custom,
    declare,
    delta,
    ids,
    messages,
    parquet,
    states,
)

MOVE = "executionMode.type = FileIncrementalMoveMode"
ABOVE = "executionMode { type = DataFrameIncrementalMode, compareCol = %s }"


def chain(lake, more="", sql=None):
    stores = csv("src"), delta("mid", APPEND), delta("out")
    declare(lake, *stores, copy("src", "mid", NEW), copy("mid", "out", more, sql))


def test_skipping_passes_on_but_leaves_nothing_stale(lake):
    chain(lake)
    (lake.root / "src").mkdir()
    assert set(states(lake.run()).values()) == {"skipped"}
    arrive(lake, "src/a.csv", 1)
    lake.run()
    assert set(states(lake.run()).values()) == {"skipped"}

    def catches_up(rows):
        return (states(lake.run()), ids(lake, "out")) == ({"to-mid": "skipped", "to-out": "succeeded"}, rows)

    chain(lake, sql=breakable("mid"))
    arrive(lake, "src/b.csv", 2)
    lake.failure()
    chain(lake)
    assert catches_up([1, 2])
    arrive(lake, "src/c.csv", 3)
    lake.run(feed="ids:to-mid")
    assert catches_up([1, 2, 3])
    shutil.rmtree(lake.root / "out")
    assert catches_up([1, 2, 3])
    chain(lake, sql="select * from mid where id > 1")
    assert catches_up([2, 3])


def test_a_skip_does_not_hide_a_change_to_another_input(lake):
    join = custom("join", "mid, other", {"out": "select id, other.v from mid join other using (id)"})
    declare(lake, csv("src"), csv("other"), delta("mid", APPEND), delta("out"), copy("src", "mid", NEW), join)
    arrive(lake, "src/a.csv", 1)
    for value in ("old", "newer"):
        arrive(lake, "other/a.csv", 1, value=value)
        assert [states(lake.run())["join"] for _ in range(2)] == ["succeeded", "skipped"]
    assert lake.delta() == [(1, "newer")]


def test_an_action_reads_what_is_stored_whatever_was_selected(lake):
    chain(lake)
    for name, id_ in (("a", 1), ("b", 2)):
        arrive(lake, f"src/{name}.csv", id_)
        lake.run()
    together = ids(lake, "out")
    lake.run(feed="ids:to-out")
    assert together == ids(lake, "out") == [1, 2]


def test_no_files_skip_and_no_rows_overwrite(lake):
    declare(lake, csv("src"), delta("out"), copy("src", "out"))
    file = arrive(lake, "src/a.csv", 1)
    lake.run()
    file.unlink()
    assert "to-out skipped" in lake.cli("run").out
    assert ids(lake, "out") == [1]
    arrive(lake, "src/a.csv")
    lake.run()
    assert ids(lake, "out") == []


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("true", ["succeeded", "succeeded"]),
        ("!inputSubFeeds.mid.isSkipped", ["succeeded", "skipped"]),
        ("inputSubFeeds['mid'].metrics['records_written'] > 1", ["succeeded", "skipped"]),
        ("inputSubFeeds.mid.isDAGStart or runId = 2", ["skipped", "succeeded"]),
    ],
)
def test_an_execution_condition_takes_the_place_of_skipping(lake, expression, expected):
    chain(lake, f'executionCondition.expression = "{expression}"')
    arrive(lake, "src/a.csv", 1, 2)
    assert [states(lake.run())["to-out"] for _ in range(2)] == expected


def test_metrics_fail_an_action_before_it_publishes(lake):
    condition = "key = 'records_written' and value > 2 or key = 'skipped' and value = 'true'"
    declare(lake, csv("src"), delta("out", APPEND), copy("src", "out", f'{NEW}, metricsFailCondition = "{condition}"'))
    arrive(lake, "src/a.csv", 1)
    lake.run()
    assert "holds for skipped = true of 'out'" in lake.failure()
    arrive(lake, "src/b.csv", 2, 3, 4)
    assert "holds for records_written = 3 of 'out'; nothing was published" in lake.failure()
    arrive(lake, "src/b.csv", 2, 3)
    lake.run(resume=True)
    assert ids(lake, "out") == [1, 2, 3]


def test_an_action_reads_its_own_output_as_it_was(lake):
    query = {"out": "select id, int(sum(n)) n from (select id, 1 n from src union all select * from out) group by id"}
    action = custom("count", "src", query, "recursiveInputIds = [out]")
    declare(lake, csv("src"), delta("out"), action)
    assert "declare them in its 'schemaMin'" in messages(lake)
    declare(lake, csv("src"), delta("out", 'schemaMin = "id int, n int"'), action)
    for rows in ((1,), (1, 2)):
        arrive(lake, "src/a.csv", *rows)
        lake.run()
    assert lake.delta() == [(1, 2), (2, 1)]


def test_selectors_follow_every_branch_and_say_what_they_leave_out(lake):
    readers = copy("mid", "x"), copy("mid", "y")
    declare(lake, csv("src"), *map(delta, ("mid", "x", "y")), copy("src", "mid", "metadata.feed = Load"), *readers)
    arrive(lake, "src/a.csv", 1)
    assert set(lake.run(feed=r"startFromActionIds:TO\D{1,1}mid").actions) == {"to-mid", "to-x", "to-y"}
    assert "leaves out the actions that have no feed: to-x, to-y" in lake.cli("run", "-f", ".*").err


JOIN = {"out": "select id, other.v from src join other using (id)"}
STAGED = ABOVE % "id, alternativeOutputId = last"
REFUSED = {
    "an increment overwrites": ([delta("out"), copy("src", "out", NEW)], "would overwrite all of 'out' with it"),
    "rows above overwrite": ([parquet("out"), copy("src", "out", ABOVE % "id")], "set saveMode = Append on 'out'"),
    "moved files overwrite": ([csv("out"), copy("src", "out", MOVE, kind="FileTransferAction")], "would overwrite"),
    "an increment overwrites partitions": (
        [delta("out", "partitions = [v]"), copy("src", "out", NEW)],
        "whole partitions of 'out'",
    ),
    "an increment is ignored": ([parquet("out", "saveMode = Ignore"), copy("src", "out", NEW)], "its first batch"),
    "an increment as a snapshot": ([delta("out"), copy("src", "out", NEW, kind="HistorizeAction")], "closeMissing"),
    "a staged increment as a snapshot": (
        [delta("out"), delta("last"), copy("src", "out", STAGED), copy("out", "last", kind="HistorizeAction")],
        "closeMissing",
    ),
    "a staged increment overwrites": (
        [delta("out"), delta("last"), copy("src", "out", STAGED), copy("out", "last")],
        "all of 'last' would be overwritten",
    ),
    "an append rereads": (
        [delta("out", APPEND), delta("last", APPEND), copy("src", "out", NEW), copy("out", "last")],
        "would append all of them again on every run",
    ),
    "increments are joined": ([delta("out", APPEND), custom("x", "src, other", JOIN, NEW)], "inputIdsToIgnoreFilter"),
    "files are taken from another reader": (
        [delta("out", APPEND), delta("last"), copy("src", "out", MOVE), copy("src", "last")],
        "which 'to-last' may not have read yet",
    ),
    "unloaded files are deleted": (
        [parquet("out", "saveMode = Ignore"), copy("src", "out", "deleteDataAfterRead = true")],
        "files would be deleted that were never loaded",
    ),
    "no shared partitions": ([delta("out"), copy("src", "out", DIFF)], "do not begin with the same partition column"),
    "an unknown column": ([delta("out", APPEND), copy("src", "out", ABOVE % "idd")], "did you mean 'id'?"),
    "an unknown input": (
        [delta("out"), copy("src", "out", 'executionCondition.expression = "inputSubFeeds.scr.isSkipped"')],
        "'scr' is not an input",
    ),
    "no condition": ([delta("out"), copy("src", "out", 'metricsFailCondition = "key"')], "not true or false"),
    "an unknown field": ([delta("out"), copy("src", "out", 'metricsFailCondition = "vale > 1"')], "'value'"),
}


@pytest.mark.parametrize(("pieces", "message"), REFUSED.values(), ids=list(REFUSED))
def test_check_refuses(lake, pieces, message):
    declare(lake, csv("src"), csv("other"), *pieces)
    arrive(lake, "src/a.csv", 1)
    assert message in messages(lake)
    assert lake.cli("run").status == 2
    assert not (lake.root / "out").exists()


def test_check_accepts_the_ways_to_do_it(lake):
    union = {"both": "with a as (select * from src) select * from a union all select * from other"}
    declare(
        lake,
        *(csv("src"), csv("other"), csv("days", BY_DAY)),
        *(delta("both", APPEND), custom("unite", "src, other", union, NEW)),
        *(delta("merged", "saveMode = Merge"), copy("src", "merged", NEW)),
        *(delta("latest"), copy("src", "latest", NEW, kind="DeduplicateAction")),
        *(delta("copies", APPEND), copy("both", "copies", "executionMode.type = ProcessAllMode")),
        *(delta("log", f"{APPEND}, {BY_DAY}"), copy("days", "log", DIFF), delta("more", APPEND), copy("log", "more")),
    )
    assert lake.errors() == []
    arrive(lake, "days/d=1/a.csv", 1)
    lake.run(feed="ids:to-log|to-more")
    assert states(lake.run(feed="ids:to-more")) == {"to-more": "skipped"}
    assert ids(lake, "more") == [1]
