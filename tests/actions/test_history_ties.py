"""Changes of one key and time, which the order of their feed tells apart across batches."""

import random
import shutil
from datetime import timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from scratch_project import END, day

MS = timedelta(milliseconds=1)
FEED = "type = HistorizeAction, mergeModeCDCColumn = op, mergeModeCDCDeletedValue = D, sourceTimestampColumn = at"
NOTHING = {"inserted": 0, "closed": 0}

pytestmark = pytest.mark.slow
ON_DUCKDB = pytest.mark.duckdb_only("the same path with other rows")


def deliver(lake, changes):
    """Each is a key, a value or None for a deletion, a day and an order."""
    keys, values, days, orders = zip(*changes, strict=True)
    kinds = ["U" if value else "D" for value in values]
    columns = {"id": keys, "v": pa.array(values, pa.string()), "op": kinds, "at": [*map(day, days)]}
    lake.deliver({**columns, "_change_ordinal": orders})


def load(lake, changes, **options):
    deliver(lake, changes)
    metrics = lake.run(99, **options).actions["load"].metrics
    return {name: metrics[name] for name in NOTHING}


def current(lake):
    return {key: value for key, value, _, end in lake.delta() if end == END and (key or 0) < 100}


def crowd(on_day, first_order):
    """So many changes of other keys that all up to their day are forgotten."""
    return [(100 + number, "x", on_day, first_order + number) for number in range(1100)]


@pytest.mark.both_engines
def test_a_lower_order_changes_nothing_in_a_later_batch(lake):
    lake.one_action(FEED)
    earlier = [(1, "a", 0, 1), (1, "b", 1, 2), (2, "a", 1, 9), (None, "a", 1, 4), (3, "a", 0, 6), (3, "b", 1, 7)]
    later = [(1, None, 1, 3), (2, "b", 1, 10), (None, None, 1, 5), (3, "a", 1, 8)]
    load(lake, [earlier[0], earlier[4], *later])
    stored = lake.version()
    assert load(lake, earlier) == load(lake, earlier + later) == NOTHING
    assert lake.version() == stored
    assert lake.delta() == [(1, "a", day(0), day(1) - MS), (2, "b", day(1), END), (3, "a", day(0), END)]
    load(lake, crowd(2, 20))
    deliver(lake, earlier)
    assert "cannot tell whether these changes came before or after" in lake.failure(99)


@ON_DUCKDB
def test_a_higher_or_equal_order_follows_the_stored_change(lake):
    lake.one_action(FEED)
    for value, order, expected in [("a", 1, "a"), ("b", 3, "b"), ("c", 3, "c"), ("a", 1, "c"), ("a", 4, "a")]:
        load(lake, [(1, value, 1, order), (2, "z", 0, 50)])
        assert current(lake) == {1: expected, 2: "z"}


@ON_DUCKDB
@pytest.mark.parametrize(
    ("low", "high"),
    [
        (None, 0),
        (2**62, 2**62 + 1),
        (9.5, 10.25),
        (Decimal("9.50"), Decimal("10.25")),
        ("0/16B3", "0/16C0"),
        (b"\x0f\xff", b"\x80\x00"),
        (day(0), day(0) + MS / 1000),
        ({"file": "log.1", "at": 90}, {"file": "log.1", "at": 100}),
        ([1, 90], [1, 100]),
    ],
    ids=["null", "bigint", "double", "decimal", "string", "binary", "timestamp", "struct", "array"],
)
def test_an_order_of_any_type_sorts_as_in_one_load(lake, low, high):
    lake.one_action(FEED)
    load(lake, [(1, "a", 1, low), (2, "b", 1, high)])
    load(lake, [(1, "b", 1, high), (2, "a", 1, low)])
    assert current(lake) == {1: "b", 2: "b"}


@ON_DUCKDB
def test_the_commit_version_comes_before_the_ordinal(lake):
    lake.one_action("type = HistorizeAction")
    for value, commit, ordinal, expected in [("b", 2, 1, "b"), ("a", 1, 5, "b"), ("a", 2, 0, "b"), ("c", 3, 0, "c")]:
        order = {"_commit_version": commit, "_change_ordinal": ordinal, "_commit_timestamp": day(1)}
        lake.deliver([{"id": 1, "v": value, "_change_type": "update_postimage", **order}])
        lake.run(99)
        assert current(lake) == {1: expected}


TIES = {  # The loads that come first, and the current values that they give.
    "a version": ([[(1, "b", 1, 5)]], {1: "b"}),
    "a moved version": ([[(1, "a", 1, 4)], [(1, "b", 1, 5)]], {1: "b"}),
    "a deletion": ([[(1, "b", 0, 1), (1, None, 1, 5)]], {}),
    "a row that changed nothing": ([[(1, "b", 0, 1), (1, "b", 1, 5)]], {1: "b"}),
    "a forgotten deletion": ([[(1, None, 1, 5), *((-key, None, 1, 6) for key in range(1100))]], {}),
}


@ON_DUCKDB
@pytest.mark.parametrize(("loads", "stored"), TIES.values(), ids=list(TIES))
@pytest.mark.parametrize("choice", ["Place", "LeaveOut"])
def test_a_tie_of_forgotten_order_needs_a_choice(lake, loads, stored, choice):
    action = f"{FEED}, executionMode.type = DataObjectStateIncrementalMode"
    lake.one_action(action)
    for changes in (*loads, crowd(2, 10)):
        load(lake, changes)
    assert load(lake, loads[-1]) == NOTHING
    deliver(lake, [(1, "a", 1, 4), (2, "z", 3, 7)])
    message = lake.failure(99)
    assert "before or after a loaded one of the same key and time" in message and "remembered: id=1\n" in message
    assert f"lateChanges = {choice}" in message
    assert current(lake) == stored
    lake.one_action(f"{action}, lateChanges = {choice}")
    warning = "left out 1 row that may be older than a change of the same key and time: id=1"
    assert (warning in lake.cli("run").err) == (choice == "LeaveOut")
    assert current(lake) == {**({1: "a"} if choice == "Place" else stored), 2: "z"}


@ON_DUCKDB
def test_a_large_feed_may_be_split_in_a_tie_and_read_again(lake):
    lake.one_action(FEED)
    feed = [(key, value, 1, 1100 * step + key) for step, value in enumerate("aba") for key in range(1100)]
    for start in range(0, 3300, 1100):
        assert load(lake, feed[start : start + 1100])["inserted"] == 1100
    stored = lake.version()
    assert load(lake, feed) == load(lake, feed[::-1]) == NOTHING
    assert lake.version() == stored
    assert load(lake, [(1, "late", 0, 0), (-1, "new", 1, 0)])["inserted"] == 2


@ON_DUCKDB
def test_a_large_commit_may_come_in_parts(lake):
    lake.one_action("type = HistorizeAction")
    commit = {"v": "a", "_commit_version": 7, "_commit_timestamp": day(1)}
    for keys, kind in ((range(100, 1200), "delete"), ([1], "delete"), ([1, 2], "insert")):
        lake.deliver([{"id": key, "_change_type": kind, **commit} for key in keys])
        lake.run(99)
    assert current(lake) == {1: "a", 2: "a"}


@ON_DUCKDB
def test_a_history_that_remembers_no_order_takes_a_tie_as_the_later(lake):
    stored = {"id": 1, "v": "b", "dl_ts_captured": day(1), "dl_ts_delimited": END}
    write_deltalake(lake.root / "out", pa.Table.from_pylist([stored]))
    lake.one_action(FEED)
    load(lake, [(1, "a", 1, 4)])
    load(lake, [(1, "c", 1, 3)])
    assert lake.delta() == [(1, "a", day(1) + MS, END), (1, "b", day(1), day(1))]


@ON_DUCKDB
def test_a_new_table_starts_with_no_order(lake):
    lake.one_action(FEED)
    load(lake, [(1, "b", 1, 5)])
    shutil.rmtree(lake.root / "out")
    load(lake, [(1, "a", 1, 4)])
    assert lake.delta() == [(1, "a", day(1), END)]


@ON_DUCKDB
def test_overlapping_batches_end_as_one_load_does(lake):
    chance = random.Random(0)
    steps = [[(key, chance.choice([None, *"abc"]), n // 3, n) for key in range(40)] for n in range(9)]
    lake.one_action(FEED)
    for first, last in ((0, 2), (1, 5), (4, 9), (2, 7), (0, 8), (0, 1)):
        load(lake, [change for step in steps[first:last] for change in step])
    assert current(lake) == {key: value for key, value, _, _ in steps[-1] if value}
