from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from deltalake import DeltaTable, write_deltalake

from millpond.stores.tables.delta.format.log import Log

APPENDING = "type = DeltaLakeTableDataObject, table.name = out, saveMode = Append"
EXTREMES = {
    "big": [-(2**63), 2**63 - 1],
    "amount": [Decimal("-12345678901234567890.01"), Decimal("12345678901234567890.01")],
    "ratio": [0.1, float("inf")],
    "small": pa.array([0.1, 1.1], pa.float32()),
    "text": ["a" * 300, "z" * 299 + "é"],
    "day": [date(1, 1, 1), date(9999, 12, 31)],
    "time": [datetime(1969, 12, 31, 23, 59, 59, 999999, tzinfo=UTC), datetime(2024, 1, 1, 0, 0, 0, 1, tzinfo=UTC)],
    "local": [datetime(2024, 1, 1, 0, 0, 0, 999), datetime(2024, 1, 1, 0, 0, 0, 1001)],
    "flag": [False, True],
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_statistics_hide_no_row_from_other_tools(lake):
    lake.one_action(target=APPENDING)
    source = pa.table({**EXTREMES, "nan": [1.0, float("nan")], "hole": [None, 1]})
    for part in (source.slice(0, 1), source):
        lake.deliver(part)
        lake.run()
    dataset = DeltaTable(lake.root / "out").to_pyarrow_dataset()
    for name in EXTREMES:
        assert [dataset.count_rows(pc.field(name) == value) for value in source[name]] == [2, 1], name
    for predicate in ("nan > 2", "hole is not null", "big > 0", "text > 'z'", "time > '2024-01-01T00:00:00Z'"):
        assert len(lake.delta(columns=["big"], predicate=predicate)) == 1, predicate
    assert len(list(dataset.get_fragments(pc.field("big") > 0))) == 1


def test_a_write_from_a_stale_version_fails(lake, monkeypatch):
    lake.one_action()
    lake.deliver({"id": [1]})
    commit = Log.commit

    def commit_second(*arguments):
        write_deltalake(lake.root / "out", pa.table({"id": [9]}), mode="append")
        commit(*arguments)

    monkeypatch.setattr(Log, "commit", commit_second)
    for expected in ([(9,)], [(9,), (9,)]):  # As the table is created, and later.
        assert "'out' changed during this run" in lake.failure()
        assert lake.delta() == expected


def test_rules_of_the_table_are_kept(lake):
    schema = pa.schema([pa.field("id", pa.int64(), nullable=False), ("n", pa.int64())])
    write_deltalake(lake.root / "out", pa.table({"id": [1], "n": [1]}, schema))
    DeltaTable(lake.root / "out").alter.add_constraint({"positive": "n > 0"})
    lake.one_action()
    lake.deliver({"id": [None, 2], "n": [1, 1]})
    assert "NOT NULL on 'id'" in lake.failure()
    lake.deliver({"id": [2], "n": [-1]})
    assert "the constraint positive" in lake.failure()
    assert lake.delta() == [(1, 1)]


def test_columns_change_only_where_allowed(lake):
    lake.one_action(target=APPENDING)
    lake.deliver({"id": pa.array([1], pa.int32())})
    lake.run()
    lake.deliver({"id": [2**40], "seen": [datetime(2024, 1, 1)]})
    assert "column 'id' is bigint, not int; column 'seen' is new" in lake.failure()
    lake.one_action(target=f"{APPENDING}, allowSchemaEvolution = true, allowMissingColumns = [seen]")
    lake.run()
    lake.deliver({"id": [3], "mail": ["m"]})
    lake.run()
    assert lake.delta() == [(1, None, None), (3, None, "m"), (2**40, datetime(2024, 1, 1), None)]
    lake.deliver({"id": ["x"]})
    assert "column 'id' of 'out' is bigint, and cannot also hold string" in lake.failure()


def test_replaced_files_stay_for_time_travel(lake):
    lake.one_action()
    for number in (1, 2):
        lake.deliver({"id": [number]})
        lake.run()
    table = DeltaTable(lake.root / "out")
    assert table.vacuum(dry_run=False) == []
    table.restore(0)
    assert lake.sql("select * from out") == [(1,)]


def test_a_folder_of_other_files_is_not_made_a_table(lake):
    lake.one_action()
    lake.deliver({"id": [1]})
    lake.deliver({"id": [2]}, folder="out")
    assert "out holds other files" in lake.failure()


def test_paths_with_odd_characters(lake):
    lake.one_action(target='type = DeltaLakeTableDataObject, table.name = out, path = "my lake/ü [1] #"')
    lake.deliver({"id": [1]})
    lake.run()
    lake.run()
    assert lake.sql("select * from out") == [(1,)]
    assert sorted(path.name for path in lake.root.iterdir()) == [".millpond", "lake.conf", "my lake", "src"]


REQUIRED = pa.field("a", pa.int64(), nullable=False)


@pytest.mark.parametrize(
    ("type_", "good", "bad", "place"),
    [
        (pa.struct([REQUIRED]), {"a": 1}, {"a": None}, "v.a"),
        (pa.list_(REQUIRED), [1], [1, None], "v.element"),
        (pa.list_(pa.struct([REQUIRED])), [{"a": 1}, None], [{"a": None}], "v.element.a"),
        (pa.map_(pa.string(), REQUIRED), [("k", 1)], [("k", None)], "v.value"),
    ],
)
def test_not_null_is_kept_at_any_depth(lake, type_, good, bad, place):
    write_deltalake(lake.root / "out", pa.table({"v": pa.array([good], type_)}))
    lake.one_action(target=APPENDING)
    loose = pa.map_(pa.string(), pa.int64()) if pa.types.is_map(type_) else pa.array([good]).type
    lake.deliver({"v": pa.array([good, bad], loose)})
    assert f"NOT NULL on '{place}' of the table 'out' fails for 1 row" in lake.failure()
    lake.deliver({"v": pa.array([good, None], loose)})
    lake.run()
    assert sorted(pa.table(DeltaTable(lake.root / "out").scan())["v"].to_pylist(), key=bool) == [None, good, good]


def test_the_options_of_spark_for_schema_evolution_load(lake):
    lake.one_action(target=f"{APPENDING}, options.mergeSchema = true")
    lake.deliver({"id": [1]})
    assert "'mergeSchema' has no effect" in lake.cli("check").err
    lake.run()
    assert "mergeSchema" not in DeltaTable(lake.root / "out").metadata().configuration
