from datetime import timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scratch_project import END, day, ordered

from millpond.engines.duckdb.engine import DuckDBEngine
from millpond.stores.tables.delta.writes import writing

PAIRS = pa.schema({"id": pa.int64(), "v": pa.string()})
EVOLVING = (
    "type = DeltaLakeTableDataObject, table { name = out, primaryKey = [id] }, "
    "allowSchemaEvolution = true, allowMissingColumns = [tel]"
)
TWO_KEYS = "type = DeltaLakeTableDataObject, table { name = out, primaryKey = [a, b] }"


def load(lake, pairs, on_day):
    lake.deliver([{"id": key, "v": value} for key, value in pairs], PAIRS)
    return lake.run(on_day).actions["load"].metrics


def period(first, last):
    return day(first), END if last is None else day(last) - timedelta(milliseconds=1)


HISTORIES = {  # one {key: value} snapshot a day -> (key, value, first day, day it was replaced)
    "an unchanged row adds no version": ([{1: "a"}, {1: "a"}], [(1, "a", 0, None)]),
    "a deleted row returns": (
        [{1: "a", 2: "x"}, {2: "x"}, {1: "a", 2: "x"}],
        [(1, "a", 0, 1), (1, "a", 2, None), (2, "x", 0, None)],
    ),
    "null is a value": ([{1: None}, {1: "a"}, {1: None}], [(1, None, 0, 1), (1, "a", 1, 2), (1, None, 2, None)]),
    "null is a key": ([{None: "a"}, {None: "a"}, {None: "b"}], [(None, "a", 0, 2), (None, "b", 2, None)]),
    "null is not empty text": ([{1: None}, {1: ""}], [(1, None, 0, 1), (1, "", 1, None)]),
    "a deletion is recorded once": ([{1: "a", 2: "x"}, {2: "x"}, {2: "x"}], [(1, "a", 0, 1), (2, "x", 0, None)]),
    "updates and deletions share a clock": (
        [{1: "a", 2: "x"}, {1: "b"}],
        [(1, "a", 0, 1), (1, "b", 1, None), (2, "x", 0, 1)],
    ),
    "closed versions keep their period": (
        [{1: "a"}, {1: "b"}, {1: "c"}],
        [(1, "a", 0, 1), (1, "b", 1, 2), (1, "c", 2, None)],
    ),
    "texts with one Java hash differ": ([{1: "Aa"}, {1: "BB"}], [(1, "Aa", 0, 1), (1, "BB", 1, None)]),
    "a history may start empty": ([{}, {1: "a"}], [(1, "a", 1, None)]),
}


@pytest.mark.parametrize(("snapshots", "expected"), HISTORIES.values(), ids=list(HISTORIES))
def test_history(lake, snapshots, expected):
    lake.one_action("type = HistorizeAction")
    for number, rows in enumerate(snapshots):
        load(lake, rows.items(), number)
    assert lake.delta() == ordered((key, value, *period(first, last)) for key, value, first, last in expected)


def test_compound_keys_and_values_compare_column_by_column(lake):
    lake.one_action("type = HistorizeAction", target=TWO_KEYS)
    lake.deliver({"a": ["1", "1"], "b": ["23", None], "x": ["p", "q"], "y": ["qr", "r"]})
    lake.run(0)
    lake.deliver({"a": ["1", "1", "12"], "b": ["23", None, "3"], "x": ["pq", "q", "p"], "y": ["r", "r", "qr"]})
    assert lake.run(1).actions["load"].metrics == {"read": 3, "inserted": 2, "closed": 1}


def test_nested_and_odd_values(lake):
    lake.one_action("type = HistorizeAction")
    types = [pa.int64(), pa.list_(pa.int32()), pa.map_(pa.string(), pa.int32()), pa.float64(), pa.decimal128(38, 2)]
    schema = pa.schema(zip(("id", "l", "m", "f", "d"), types, strict=True))
    row = {"l": None, "m": [("a", 1), ("b", 2)], "f": float("nan"), "d": Decimal(0)}
    lake.deliver([{"id": key, **row} for key in range(4)], schema)
    lake.run(0)
    changes = [{"m": [("b", 2), ("a", 1)]}, {"l": []}, {"d": Decimal("-0.01")}, {"m": [("a", 1), ("b", 3)]}]
    lake.deliver([{"id": key, **row, **change} for key, change in enumerate(changes)], schema)
    lake.run(1)
    assert lake.sql("select id from out where year(dl_ts_delimited) < 9999") == [(1,), (2,), (3,)]


@pytest.mark.parametrize("stored", [[], [(1, "a")], [(1, "z")], [(2, "b")]], ids=["first", "same", "changed", "new"])
@pytest.mark.duckdb_only("the same check at other moments", but="first|changed")
def test_repeated_keys(lake, stored):
    lake.one_action("type = HistorizeAction")
    if stored:
        load(lake, stored, 0)
    lake.deliver({"id": [1, 1, 3], "v": ["a", "b", "c"]})
    assert "rows that differ but share a key: id=1" in lake.failure(1)
    load(lake, [(1, "a"), (1, "a")], 2)
    assert lake.sql("select id, v from out where year(dl_ts_delimited) = 9999") == [(1, "a")]


def test_a_repeated_key_is_not_hidden_by_a_deleted_one(lake):
    lake.one_action("type = HistorizeAction")
    load(lake, [(1, "a"), (2, "b")], 0)
    lake.deliver({"id": [1, 1], "v": ["a", "x"]})
    assert "share a key: id=1" in lake.failure(1)


def test_an_empty_snapshot_closes_nothing_unless_allowed(lake):
    lake.one_action("type = HistorizeAction")
    load(lake, [(1, "a")], 0)
    lake.deliver([], PAIRS)
    assert "allowEmptySnapshot" in lake.failure(1)
    assert lake.version() == 0
    lake.one_action("type = HistorizeAction, allowEmptySnapshot = true")
    lake.run(1)
    assert lake.delta() == [(1, "a", *period(0, 1))]


@pytest.mark.parametrize("on_day", [0, 1, 2])
@pytest.mark.parametrize("last", [[(1, "a"), (2, "c")], [(1, "a")]], ids=["change", "deletion"])
@pytest.mark.duckdb_only("the same check on other days", but="deletion-1")
def test_the_clock_must_move_on(lake, last, on_day):
    lake.one_action("type = HistorizeAction")
    load(lake, [(1, "a"), (2, "b")], 0)
    load(lake, last, 2)
    lake.deliver({"id": [1], "v": ["later"]})
    assert "not after the newest version of the history, 2024-01-03T00:00:00.000" in lake.failure(on_day)


def test_the_reference_time_is_an_instant(lake):
    lake.one_action("type = HistorizeAction")
    lake.configure('global.sparkOptions { "spark.sql.session.timeZone" = "America/Chicago" }', "global.conf")
    for value, time in (("a", "2024-01-01T12:00:00+02:00"), ("b", "2024-01-01T10:30:00")):
        lake.deliver({"id": [1], "v": [value]})
        lake.run(reference_time=time)
    assert [str(time) for time in lake.delta()[0][2:]] == [
        "2024-01-01 10:00:00+00:00",
        "2024-01-01 10:29:59.999000+00:00",
    ]
    assert lake.delta()[1][3] == END


def test_a_column_that_goes_is_null_in_the_new_version_only(lake):
    lake.one_action("type = HistorizeAction")
    lake.deliver({"id": [1, 2], "v": ["a", "b"], "tel": [5, None]})
    lake.run(0)
    lake.deliver({"id": [1, 2], "v": ["a", "b"]})
    assert "column 'tel' is missing" in lake.failure(1)
    lake.one_action("type = HistorizeAction", target=EVOLVING)
    lake.run(1)
    assert lake.delta() == [
        (1, "a", None, *period(1, None)),
        (1, "a", 5, *period(0, 1)),
        (2, "b", None, *period(0, None)),
    ]


@pytest.mark.parametrize("lists", ["historizeBlacklist = [SEEN]", "historizeWhitelist = [v]"])
def test_uncompared_columns_start_no_version(lake, lists):
    lake.one_action(f"type = HistorizeAction, {lists}")
    for number, values in enumerate((["a", "b"], ["a", "c"])):
        lake.deliver({"id": [1, 2], "v": values, "seen": [number, number]})
        lake.run(number)
    assert lake.delta(columns=["id", "v", "seen"]) == [(1, "a", 0), (2, "b", 0), (2, "c", 1)]


def test_continues_a_table_that_holds_hashes_and_mixes_versions_in_a_file(lake):
    stamps = list(zip(period(0, 1), period(1, None), period(0, None), strict=True))
    stored = {"id": [1, 1, 2], "v": ["z", "a", "b"], "dl_hash": [None, None, 7]}
    write_deltalake(lake.root / "out", pa.table({**stored, "dl_ts_captured": stamps[0], "dl_ts_delimited": stamps[1]}))
    lake.one_action("type = HistorizeAction, mergeModeEnable = true")
    assert load(lake, [(1, "a"), (2, "b")], 2) == {"read": 2, "inserted": 0, "closed": 0}
    load(lake, [(1, "y"), (2, "b")], 3)
    assert lake.delta(columns=["id", "v", "dl_ts_captured", "dl_ts_delimited"]) == [
        (1, "a", *period(1, 3)),
        (1, "y", *period(3, None)),
        (1, "z", *period(0, 1)),
        (2, "b", *period(0, None)),
    ]


@pytest.mark.duckdb_only("only DuckDB joins range by range")
@pytest.mark.slow
def test_a_table_of_many_files_is_loaded_range_by_range(lake, monkeypatch):
    monkeypatch.setattr(writing, "FILE_BYTES", 300_000)
    monkeypatch.setattr(DuckDBEngine, "slice_rows", 100_000)
    keys = "select id from range(500000) where id % 1000 <> {0} union all select null"
    for number in range(3):
        query = f"select id, if(id % 997 = {number}, 'x', 'a') as v from ({keys.format(number)})"
        lake.deliver({"n": [1]})
        lake.one_action("type = HistorizeAction", sql=query)
        lake.run(number)
        current = "select id, v from out where year(dl_ts_delimited) = 9999"
        assert lake.sql(f"({current} except all {query}) union all ({query} except all {current})") == []
    assert len(lake.files("out")) > 10


SNAPSHOTS = st.lists(
    st.dictionaries(st.sampled_from([None, *range(6)]), st.sampled_from([None, "", "a", "b"])), min_size=3, max_size=7
)


@settings(max_examples=5, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(snapshots=SNAPSHOTS)
@pytest.mark.duckdb_only("dozens of loads along the paths of test_history")
@pytest.mark.slow
def test_random_loads_agree_with_a_model(lake, tmp_path_factory, snapshots):
    lake.root = tmp_path_factory.mktemp("model")
    lake.one_action("type = HistorizeAction, allowEmptySnapshot = true")
    current, closed = {}, []
    for number, rows in enumerate(snapshots):
        today = 2 * number
        for key in [key for key, (value, _) in current.items() if (key, value) not in rows.items()]:
            value, first = current.pop(key)
            closed.append((key, value, *period(first, today)))
        current |= {key: (value, today) for key, value in rows.items() if key not in current}
        opened = [(key, value, *period(first, None)) for key, (value, first) in current.items()]
        load(lake, rows.items(), today)
        assert lake.delta() == ordered(closed + opened)
        assert lake.delta(predicate="dl_ts_delimited > '2200-01-01T00:00:00Z'") == ordered(opened)
        version = lake.version()
        load(lake, reversed(rows.items()), today + 1)
        assert lake.version() == version
