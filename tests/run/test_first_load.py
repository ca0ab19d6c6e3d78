"""The first run of a cursor into an output that another tool has filled."""

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from run_projects import APPEND, NEW, arrive, copy, csv, declare, delta, ids, parquet, states

ABOVE = "executionMode { type = DataFrameIncrementalMode, compareCol = id %s }"


def fill(lake, *numbers, value="a", target=delta, **more):
    rows = pa.table({"id": pa.array(numbers, pa.int32()), "v": [value] * len(numbers), **more})
    write_deltalake(lake.root / "out", rows) if target is delta else lake.deliver(rows, folder="out")


def appending(lake, mode=NEW, key="", sql=None):
    declare(lake, csv("src"), delta("out", APPEND, key), copy("src", "out", mode, sql))


@pytest.mark.parametrize("target", [delta, parquet])
@pytest.mark.parametrize(
    ("stored", "expected"),
    [((1, 2), [1, 2, 3]), ((0, 1, 2, 3), [0, 1, 2, 3]), ((7, 8), [1, 2, 3, 7, 8])],
    ids=["some", "all", "unrelated"],
)
def test_the_output_gets_what_it_lacks(lake, target, stored, expected):
    output = delta("out", APPEND, "") if target is delta else parquet("out", APPEND)
    declare(lake, csv("src"), output, copy("src", "out", NEW))
    fill(lake, *stored, target=target)
    arrive(lake, "src/a.csv", 1, 2, 3)
    lake.run()
    assert (ids(lake, "out"), states(lake.run())) == (expected, {"to-out": "skipped"})
    arrive(lake, "src/b.csv", 1)
    lake.run()
    assert ids(lake, "out") == sorted([*expected, 1])


@pytest.mark.both_engines
def test_a_key_tells_the_rows_and_a_deleted_one_stays_away(lake):
    appending(lake, key="id", sql="select *, uuid() token from src")
    fill(lake, 0, 1, 2, token=["x", "y", "z"])
    DeltaTable(lake.root / "out").delete("id = 2")
    arrive(lake, "src/a.csv", 1, 2, 3)
    assert "has 2 rows of 'src' already, so it gets only the others" in lake.cli("run").err
    assert ids(lake, "out") == [0, 1, 3]


@pytest.mark.parametrize(("way_out", "expected"), [("accept", [0, 1, 2]), ("rebuild", [1, 2]), ("all", [0, 1, 1, 2])])
def test_rows_that_may_be_equal_by_chance_stop_it_and_the_hint_leads_on(lake, way_out, expected):
    appending(lake)
    fill(lake, 0, 1)
    arrive(lake, "src/a.csv", 1, 2)
    assert "'out' was filled by other means, and has 1 row of 'src' already" in lake.failure()
    if way_out == "all":
        appending(lake, "")
        lake.run()
        appending(lake)
    assert (
        lake.cli("run", *(["--full-refresh", "--force"] if way_out == "rebuild" else ["--accept-changes"])).status == 0
    )
    assert (ids(lake, "out"), states(lake.run())) == (expected, {"to-out": "skipped"})


def test_a_key_with_other_values_stops_it(lake):
    appending(lake, key="id")
    fill(lake, 1, value="old")
    arrive(lake, "src/a.csv", 1, 2)
    assert "1 with other values" in lake.failure()
    lake.run(accept_changes=True)
    assert lake.delta() == [(1, "old"), (2, "a")]


@pytest.mark.parametrize("stamp", ["current_date()", "date_format(now(), 'yyyyMMdd')"])
def test_rows_that_differ_only_in_a_stamp_stop_it(lake, stamp):
    appending(lake, sql=f"select *, cast({stamp} as string) loaded from src")
    fill(lake, 1, 2, loaded=["earlier"] * 2)
    arrive(lake, "src/a.csv", 1, 2, 3)
    assert "has 2 rows of 'src' already" in lake.failure()
    lake.run(accept_changes=True)
    assert ids(lake, "out") == [1, 2, 3]


@pytest.mark.parametrize("stored", [(1, 2), (2,), (1,)], ids=["both", "the other", "the given"])
def test_partition_values_hide_no_stored_row_from_the_comparison(lake, stored):
    declare(lake, csv("src", "partitions = [day]"), delta("out", APPEND, ""), copy("src", "out", NEW))
    fill(lake, *stored, day=[*map(str, stored)])
    for day in (1, 2):
        arrive(lake, f"src/day={day}/a.csv", day)
    result = lake.cli("run", "--partition-values", "day=1")
    assert ("run once without partition values" in result.err, result.status) == (2 in stored, 2 in stored)
    lake.run()
    assert ids(lake, "out") == [1, 2]


def test_a_second_writer_appends_rows_that_equal_those_of_the_first(lake):
    second = copy("more", "out", NEW).replace("to-out", "also")
    declare(lake, csv("src"), csv("more"), delta("out", APPEND, ""), copy("src", "out", NEW), second)
    arrive(lake, "src/a.csv", 1)
    arrive(lake, "more/a.csv", 1)
    lake.run()
    assert ids(lake, "out") == [1, 1]


@pytest.mark.parametrize("fills", [False, pytest.param(True, marks=pytest.mark.both_engines)])
def test_a_gap_below_the_highest_value_stops_it_and_the_hint_leads_on(lake, fills):
    appending(lake, ABOVE % "")
    fill(lake, 1, 3)
    arrive(lake, "src/a.csv", 0, 1, 2, 3, 4)
    assert "'out' lacks 1 row of 'src' whose 'id' is not above its highest" in lake.failure()
    appending(lake, ABOVE % (", loadMissingRows = true" if fills else ""))
    lake.run(accept_changes=not fills)
    assert (ids(lake, "out"), states(lake.run())) == ([1, 2, 3, 4] if fills else [1, 3, 4], {"to-out": "skipped"})


def test_rows_that_were_deleted_filtered_or_too_old_are_no_gap(lake):
    appending(lake, ABOVE % "", sql="select * from src where id != 4")
    fill(lake, 2, 3, 5, value="as it was")
    DeltaTable(lake.root / "out").delete("id = 3")
    arrive(lake, "src/a.csv", 1, 2, 3, 4, 5, 6)
    assert "'out' does not get 1 row of 'src' below its lowest 'id'" in lake.cli("run").err
    assert ids(lake, "out") == [2, 5, 6]
