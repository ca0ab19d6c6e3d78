import re
from datetime import UTC, date, datetime

import pyarrow as pa
import pytest
from deltalake import DeltaTable

DELTA = "type = DeltaLakeTableDataObject, table.name = out"
PARQUET = "type = ParquetFileDataObject"
KEYED = "type = DeltaLakeTableDataObject, table { name = out, primaryKey = [id] }"
BY_DAY = f"{PARQUET}, partitions = [d]"


def load(lake, rows, **options):
    lake.deliver(rows)
    return lake.run(**options).actions["load"].metrics


def merging(lake, options, target=KEYED):
    lake.one_action(f"type = CopyAction, saveModeOptions {{ type = SaveModeMergeOptions, {options} }}", target=target)


@pytest.mark.parametrize("target", [DELTA, PARQUET])
def test_error_and_ignore_leave_stored_rows_alone(lake, target):
    lake.one_action(target=f"{target}, saveMode = Error")
    load(lake, {"id": [1]})
    lake.deliver({"id": [2], "other": [2]})
    assert "'out' holds data, and its save mode is Error" in lake.failure()
    lake.one_action(target=f"{target}, saveMode = Ignore")
    assert lake.run().actions["load"].metrics == {"read": 1, "inserted": 0}
    assert lake.sql("select * from out") == [(1,)]


def test_the_actions_save_mode_beats_the_outputs(lake):
    lake.one_action("type = CopyAction, saveModeOptions { type = SaveModeGenericOptions, saveMode = Append }")
    load(lake, {"id": [1]})
    load(lake, {"id": [2]})
    assert lake.delta() == [(1,), (2,)]


@pytest.mark.parametrize("target", [DELTA, PARQUET])
def test_overwriting_replaces_the_partitions_asked_for_or_those_of_the_rows(lake, target):
    lake.one_action(source=BY_DAY, target=f"{target}, partitions = [d]", sql="select * from src where id > 0")
    lake.deliver({"id": [1]}, folder="src/d=007")
    lake.deliver({"id": [2]}, folder="src/d=7")
    lake.run()
    lake.deliver({"id": [0]}, folder="src/d=007")
    lake.deliver({"id": [3]}, folder="src/d=7")
    lake.run(partition_values=[{"d": "7"}])
    assert lake.sql("select id, d from out") == [(1, "007"), (3, "7")]
    lake.run()
    assert lake.sql("select id, d from out") == [(3, "7")]
    lake.one_action(source=BY_DAY, target=f"{target}, partitions = [d]", sql="select id, 'x' as d from src")
    assert "fall into d=x, which is not among" in lake.failure(partition_values=[{"d": "7"}])


@pytest.mark.parametrize("mode", ["OverwriteOptimized", "OverwritePreserveDirectories"])
def test_deleting_all_partitions_has_to_be_allowed(lake, mode):
    lake.one_action(target=f"{BY_DAY}, saveMode = {mode}")
    lake.deliver({"id": [1], "d": ["a"]})
    assert "would delete every partition of 'out'" in lake.failure()
    lake.configure("global.allowOverwriteAllPartitionsWithoutPartitionValues = [out]", "global.conf")
    lake.run()
    load(lake, {"id": [2], "d": ["b"]})
    assert lake.sql("select * from out") == [(2, "b")]


@pytest.mark.parametrize("target", [DELTA, PARQUET])
def test_odd_partition_values_are_overwritten_and_an_empty_one_is_refused(lake, target):
    values = [None, "007", "100%", "New York", "Zürich", "a%2Fb", "a/b", "a=b"]
    lake.one_action(target=f"{target}, partitions = [d]")
    for number in (1, 2):
        load(lake, {"id": [number] * len(values), "d": values})
    lake.deliver({"id": [3], "d": [""]})
    assert "holds an empty string" in lake.failure()
    assert lake.sql("select id, d from out") == [(2, value) for value in values]


@pytest.mark.parametrize(
    ("type_", "given", "other", "stored"),
    [
        ("int", "07", "8", 7),
        ("date", "2024-1-2", "2024-01-03", date(2024, 1, 2)),
        ("timestamp", "2024-01-01 18:00", "2024-01-02 00:00", datetime(2024, 1, 2, tzinfo=UTC)),
    ],
)
def test_typed_partitions_match_the_values_given(lake, type_, given, other, stored):
    lake.configure('global.sparkOptions { "spark.sql.session.timeZone" = "America/Chicago" }', "global.conf")
    sql = f"select id, cast(d as {type_}) as d from src"
    lake.one_action(source=BY_DAY, target=f"{DELTA}, partitions = [d]", sql=sql)
    for number, options in ((1, {}), (2, {"partition_values": [{"d": given}]})):
        lake.deliver({"id": [number]}, folder=f"src/d={given}")
        lake.deliver({"id": [10 * number]}, folder=f"src/d={other}")
        lake.run(**options)
    assert lake.delta()[0] == lake.sql("select * from out")[0] == (2, stored)
    assert lake.delta(columns=["id"]) == [(2,), (10,)]


def test_merge_with_every_option(lake):
    options = """
        deleteCondition = "new.op = 'D'", updateCondition = "new.op = 'U'", updateColumns = [v]
        updateExistingCondition = "new.op = 'R' and existing.v <> 'locked'"
        insertCondition = "new.id is distinct from 100"
        insertColumnsToIgnore = [op], insertValuesOverride { n = "new.n * 10", first = "upper(v)" }
    """
    merging(lake, options)
    load(lake, {"id": [1, 2, 3, 4, None], "v": ["a", "b", "c", "locked", "e"], "n": [1] * 5, "op": ["I"] * 5})
    changes = {"id": [1, 2, 3, 4, None, 6, 7, 100], "v": ["x"] * 8, "n": [2] * 8, "op": list("DURRUIDI")}
    assert load(lake, changes) == {"read": 8, "inserted": 1, "updated": 3, "deleted": 1}
    assert lake.delta() == [
        (None, "x", 10, "E"),
        (2, "x", 10, "B"),
        (3, "x", 2, "C"),
        (4, "locked", 10, "LOCKED"),
        (6, "x", 20, "X"),
    ]


def test_merge_rewrites_only_the_files_that_change(lake):
    lake.one_action(target=f"{KEYED}, saveMode = Merge, partitions = [city]")
    load(lake, {"id": [1, 2, 3], "v": ["a", "b", "c"], "city": ["New York", "Bern", "Oslo"]})
    before = set(DeltaTable(lake.root / "out").file_uris())
    changes = {"id": [1, 1, 2], "v": ["x", "x", "b"], "city": ["a/b", "a/b", "Bern"]}
    assert load(lake, changes) == {"read": 3, "inserted": 0, "updated": 1}
    assert len(before & set(DeltaTable(lake.root / "out").file_uris())) == 2
    load(lake, changes)
    assert lake.version() == 1
    lake.deliver({"id": [9, 9], "v": ["a", "b"], "city": ["Bern", "Bern"]})
    assert "share a key: id=9" in lake.failure()
    assert lake.delta() == [(1, "x", "a/b"), (2, "b", "Bern"), (3, "c", "Oslo")]


def test_a_merge_predicate_never_doubles_a_key(lake):
    merging(lake, 'additionalMergePredicate = "existing.v > 1"')
    load(lake, {"id": [1, 2], "v": [1, 2]})
    load(lake, {"id": [2], "v": [3]})
    lake.deliver({"id": [1], "v": [5]})
    assert "additionalMergePredicate excludes: id=1" in lake.failure()
    assert lake.delta() == [(1, 1), (2, 3)]


def test_merge_changes_columns_only_where_allowed(lake):
    merging(lake, "updateColumns = []")
    load(lake, {"id": pa.array([1, 2], pa.int32()), "v": [1, 2]})
    lake.deliver({"id": [1, 2**40], "mail": ["m", "n"]})
    assert "column 'mail' is new" in lake.failure()
    merging(
        lake, 'updateCondition = "existing.v < 5"', f"{KEYED}, allowSchemaEvolution = true, allowMissingColumns = [v]"
    )
    lake.run()
    lake.deliver({"id": [1], "v": ["x"]})
    assert "column 'v' of 'out' is bigint, and cannot also hold string" in lake.failure()
    assert lake.delta() == [(1, 1, "m"), (2, 2, None), (2**40, None, "n")]


@pytest.mark.parametrize(
    ("options", "target", "message"),
    [
        ('deleteCondition = "new.opp = 1"', KEYED, "opp"),
        ('updateCondition = "v > 1"', KEYED, "ambiguous"),
        ('insertCondition = "new.v + 1"', KEYED, "(?i)boolean|condition"),
        ("updateColumns = [w]", KEYED, "column 'w' is not among"),
        ('insertValuesOverride.v = "1.5"', KEYED, "but 'v' is bigint"),
        ("updateColumns = []", DELTA, "needs a primary key"),
        ("updateColumns = []", PARQUET, "cannot be merged into"),
    ],
)
def test_check_finds_mistakes_in_a_merge(lake, options, target, message):
    merging(lake, options, target)
    lake.deliver({"id": [1], "v": [1]})
    [error] = lake.errors()
    assert error.line
    assert re.search(message, error.message)


def test_nested_fields_come_and_go_only_where_allowed(lake):
    lake.one_action(target=f"{DELTA}, saveMode = Append")
    load(lake, {"id": [1], "items": [[{"a": 1, "b": "x"}]]})
    lake.deliver({"id": [2], "items": [[{"a": 2}]]})
    assert "column 'items' is array<struct<a:bigint>>, not" in lake.failure()
    lake.one_action(target=f"{DELTA}, saveMode = Append, allowSchemaEvolution = true, allowMissingColumns = [items.b]")
    load(lake, {"id": [2], "items": [[{"c": True, "a": 2}, None]]})
    assert lake.delta() == [(1, [{"a": 1, "b": "x", "c": None}]), (2, [{"a": 2, "b": None, "c": True}, None])]


def test_narrower_types_are_stored_exactly(lake):
    lake.one_action(target=f"{DELTA}, saveMode = Append")
    load(lake, {"id": [1], "price": [1.5]})
    load(lake, {"id": pa.array([2], pa.int8()), "price": [2]})
    lake.deliver({"id": [3], "price": [2**53 + 1]})
    assert "cannot hold exactly the value 9007199254740993" in lake.failure()
    assert lake.delta() == [(1, 1.5), (2, 2.0)]


@pytest.mark.parametrize("target", [DELTA, PARQUET])
def test_retention_deletes_partitions(lake, target):
    mode = 'housekeepingMode { type = PartitionRetentionMode, retentionCondition = "elements.y >= year(runStartTime)" }'
    lake.one_action(target=f"{target}, partitions = [y], {mode}")
    load(lake, {"id": [1, 2, 3], "y": [2023, 2024, 2025]}, on_day=0)
    assert lake.sql("select * from out") == [(2, 2024), (3, 2025)]
    lake.one_action(target=f"{target}, partitions = [y], {mode.replace('runStartTime', 'runStart')}")
    assert "runStart" in lake.errors()[0].message


@pytest.mark.parametrize("target", [DELTA, PARQUET])
def test_archiving_and_compacting_keep_every_row(lake, target):
    mode = """housekeepingMode { type = PartitionArchiveCompactionMode
        archivePartitionExpression = "map('d', if(elements.d < '2024', left(elements.d, 4), elements.d))"
        compactPartitionExpression = "elements.d > '2024'" }"""
    lake.one_action(target=f"{target}, partitions = [d], saveMode = Append, {mode}")
    load(lake, {"id": [1, 2], "d": ["2023-01", "2024-01"]})
    load(lake, {"id": [3, 4], "d": ["2023-02", "2024-01"]})
    assert lake.sql("select * from out") == [(1, "2023"), (2, "2024-01"), (3, "2023"), (4, "2024-01")]
    names = DeltaTable(lake.root / "out").file_uris() if target == DELTA else lake.files("out")
    assert sum("d=2024-01" in name for name in names) == 1


@pytest.mark.parametrize("setting", ['acl { permission = "rwx" }', 'postWriteSql = "optimize out"'])
def test_what_a_store_cannot_do_stops_the_run(lake, setting):
    lake.one_action(target=f"{DELTA}, {setting}")
    lake.deliver({"id": [1]})
    assert "cannot" in lake.failure()
    assert not (lake.root / "out").exists()
