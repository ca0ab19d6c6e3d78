import pyarrow as pa
import pytest
from scratch_project import day


@pytest.mark.parametrize(("option", "seen"), [("", 1), ("updateCapturedColumnOnlyWhenChanged = true", 0)])
def test_keeps_the_latest_row_of_every_key(lake, option, seen):
    lake.one_action(f"type = DeduplicateAction, {option}")
    lake.deliver({"id": [1, 2, 3], "v": ["a", "b", "c"]})
    lake.run(0)
    lake.deliver({"id": [1, 2, 4], "v": ["x", "b", "d"]})
    assert lake.run(1).actions["load"].metrics == {"read": 3, "inserted": 1, "updated": 1 + seen}
    assert lake.delta() == [(1, "x", day(1)), (2, "b", day(seen)), (3, "c", day(0)), (4, "d", day(1))]


@pytest.mark.parametrize("key", ["a, b", "b, a"])
def test_a_null_in_the_key_matches(lake, key):
    target = f"type = DeltaLakeTableDataObject, table {{ name = out, primaryKey = [{key}] }}"
    lake.one_action("type = DeduplicateAction", target=target)
    for number in (1, 2):
        lake.deliver({"a": ["b"], "b": pa.array([None], pa.int32()), "v": [number]})
        lake.run(number)
    assert lake.delta() == [("b", None, 2, day(2))]


@pytest.mark.parametrize("stored", [None, 1, 2], ids=["first load", "stored key", "new key"])
@pytest.mark.duckdb_only("the same check at other moments", but="stored")
def test_conflicting_rows_fail_and_identical_ones_collapse(lake, stored):
    lake.one_action("type = DeduplicateAction")
    if stored:
        lake.deliver({"id": [stored], "v": ["x"]})
        lake.run(0)
    lake.deliver({"id": [1, 1], "v": ["a", "b"]})
    assert "share a key: id=1" in lake.failure(1)
    lake.deliver({"id": [1, 1], "v": ["a", "a"]})
    lake.run(1)
    assert lake.delta(predicate="id = 1") == [(1, "a", day(1))]


def test_odd_partition_values_match(lake):
    cities = ["New York", "100%", "a/b", "a=b", "Zürich", "007", "NULL", None]
    target = "type = DeltaLakeTableDataObject, partitions = [city], table { name = out, primaryKey = [id] }"
    lake.one_action("type = DeduplicateAction", target=target)
    lake.deliver({"id": range(len(cities)), "city": cities})
    lake.run(0)
    lake.run(1)
    expected = [(number, city, day(1)) for number, city in enumerate(cities)]
    assert lake.delta(columns=["id", "city", "dl_ts_captured"]) == lake.sql("select * from out") == expected


def test_a_fraction_is_not_rounded_into_an_integer_column(lake):
    lake.one_action("type = DeduplicateAction")
    lake.deliver({"id": [1], "v": [2]})
    lake.run(0)
    lake.deliver({"id": [1], "v": [2.7]})
    assert "column 'v' is double, not bigint" in lake.failure(1)
    assert lake.delta() == [(1, 2, day(0))]


def test_the_sources_clock_orders_rows_within_and_between_loads(lake):
    lake.one_action("type = DeduplicateAction, sourceTimestampColumn = at")
    lake.deliver({"id": [1, 1, 2], "v": ["b", "a", "x"], "at": [day(2), day(1), day(2)]})
    lake.run()
    assert lake.delta() == [(1, "b", day(2)), (2, "x", day(2))]
    lake.deliver({"id": [1, 2], "v": ["late", "tie"], "at": [day(1), day(2)]})
    lake.run()
    lake.run()
    assert (lake.delta(), lake.version()) == ([(1, "b", day(2)), (2, "tie", day(2))], 1)
    lake.deliver({"id": [1, 1], "v": ["p", "q"], "at": [day(3), day(3)]})
    assert "share a key and a place in their order: id=1" in lake.failure()
    lake.deliver({"id": [1, 2], "v": ["p", "q"], "at": [day(3), None]})
    assert "column 'at' is null, or not an ISO time, for: id=2" in lake.failure()


def test_a_change_in_a_derived_column_counts(lake):
    action = "type = DeduplicateAction, updateCapturedColumnOnlyWhenChanged = true"
    lake.deliver({"id": [1, 2], "v": [0, 1]})
    for number in (1, 2):
        lake.one_action(action, sql=f"select id, v * {number} as renamed from src")
        lake.run(number)
    assert lake.delta() == [(1, 0, day(1)), (2, 2, day(2))]


def test_a_table_that_is_kept_by_key_is_not_archived(lake):
    archiving = """type = PartitionArchiveCompactionMode, archivePartitionExpression = "map('p', 'old')" """
    table = "type = DeltaLakeTableDataObject, partitions = [p], table { name = t, primaryKey = [id] }"
    lake.one_action("type = DeduplicateAction", target=f"{table}, housekeepingMode {{ {archiving} }}")
    assert ["archiving changes values" in error.message for error in lake.errors()] == [True]
