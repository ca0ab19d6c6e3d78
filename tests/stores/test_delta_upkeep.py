import json
import os
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from millpond.stores.tables.delta.format.log import Log
from millpond.stores.tables.delta.maintenance import upkeep
from millpond.stores.tracking.marks import COMPACTION, EXPIRY

DELTA = "type = DeltaLakeTableDataObject, table { name = out, primaryKey = [id] }"
APPENDING = f"{DELTA}, saveMode = Append"


def live(lake):
    return {unquote(path) for path in DeltaTable(lake.root / "out").get_add_actions()["path"].to_pylist()}


def on_disk(lake):
    return {name for name in lake.files("out") if name.endswith(".parquet") and not name.startswith("_")}


def load(lake, number):
    lake.deliver({"id": [number], "d": ["a b/%"]})
    lake.run(number)


def crash(lake, monkeypatch, number, *, committed):
    commit = Log.commit

    def dying(*arguments):
        if committed:
            commit(*arguments)
        raise OSError("gone")

    with monkeypatch.context() as patch:
        patch.setattr(Log, "commit", dying)
        lake.deliver({"id": [number], "d": ["a b/%"]})
        assert "gone" in lake.failure(number)


def test_many_small_loads_leave_few_files_and_a_checkpoint(lake, monkeypatch):
    monkeypatch.setattr(upkeep, "FILES_TO_COMPACT", 4)
    lake.one_action("type = HistorizeAction")
    for number in range(10):
        load(lake, number)
    assert lake.delta(columns=["id"]) == [(number,) for number in range(10)]
    assert len(live(lake)) <= 4
    ends = [set(pq.read_table(lake.root / "out" / name)["dl_ts_delimited"].to_pylist()) for name in live(lake)]
    assert {len({end.year for end in found}) for found in ends} == {1}  # No file mixes current and closed versions.
    entries = [text for name, text in lake.files("out/_delta_log").items() if b"compaction" in text and "json" in name]
    assert entries
    assert not any(b'"dataChange":true' in text for text in entries)
    assert any("checkpoint.parquet" in name for name in lake.files("out/_delta_log"))


def test_marks_expire_with_the_log(lake):
    lake.one_action(target=f'{APPENDING}, options {{ "delta.checkpointInterval" = 2 }}')
    for number in range(4):
        load(lake, number)
    for path in sorted((lake.root / "out").glob("_*/*.*"), key=os.path.getmtime):
        os.utime(path, (0, path.stat().st_mtime - 40 * 86400))
    load(lake, 4)
    assert len(list((lake.root / "out/_millpond").glob("*.json"))) == 1
    load(lake, 5)
    assert lake.delta(columns=["id"]) == [(number,) for number in range(6)]


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ("", 3),
        ("retentionPeriod = 1", 3),
        ("retentionPeriod = 0", 1),
        ("retentionPeriod = 0, minVacuumInterval = PT1H", 3),
    ],
)
def test_vacuum_follows_the_retention_period(lake, settings, kept):
    lake.one_action(target=f"{DELTA}, partitions = [d], {settings}")
    for number in range(3):
        load(lake, number)
    assert (len(on_disk(lake)), lake.version(), lake.delta()) == (kept, 2, [(2, "a b/%")])


def test_a_long_retention_period_is_told_to_other_tools(lake):
    lake.one_action()
    load(lake, 0)
    lake.one_action(target=f"{DELTA}, retentionPeriod = 240")
    load(lake, 1)
    assert DeltaTable(lake.root / "out").metadata().configuration == {
        "delta.deletedFileRetentionDuration": "interval 240 hours"
    }


def test_the_next_write_deletes_what_a_crash_left_uncommitted(lake, monkeypatch):
    lake.one_action(target=f"{DELTA}, partitions = [d]")
    crash(lake, monkeypatch, 0, committed=False)
    load(lake, 1)
    assert on_disk(lake) == live(lake)
    crash(lake, monkeypatch, 2, committed=True)
    crash(lake, monkeypatch, 3, committed=False)
    load(lake, 4)
    assert (len(on_disk(lake)), len(lake.files("out/_millpond"))) == (3, 3)
    assert pa.table(DeltaTable(lake.root / "out", version=1).scan())["id"].to_pylist() == [2]


def test_the_files_of_a_writer_that_can_still_commit_stay(lake):
    lake.one_action(target=f"{DELTA}, retentionPeriod = 0")
    load(lake, 0)
    lake.write("out/part-theirs.parquet", "rows")
    lake.write(
        "out/_millpond/pending/a.json", json.dumps({"version": 1, "commit": 2, "files": ["part-theirs.parquet"]})
    )
    load(lake, 1)
    assert on_disk(lake) - live(lake) == {"part-theirs.parquet"}
    load(lake, 2)
    assert on_disk(lake) == live(lake)


def test_parquet_files_are_not_hidden_by_a_new_table(lake):
    lake.one_action(target="type = ParquetFileDataObject")
    load(lake, 0)
    lake.one_action()
    assert "out holds other files" in lake.failure()


def test_an_append_only_table_is_only_appended_to(lake):
    write_deltalake(lake.root / "out", pa.table({"id": [0], "d": ["a"]}), configuration={"delta.appendOnly": "true"})
    lake.one_action(target=f"{DELTA}, saveMode = Merge")
    load(lake, 1)
    lake.deliver({"id": [0], "d": ["b"]})
    assert "is append-only" in lake.failure()
    assert on_disk(lake) == live(lake)


def test_a_change_feed_of_a_merge_adds_up(lake):
    lake.one_action(target=f'{DELTA}, saveMode = Merge, options {{ "delta.enableChangeDataFeed" = true }}')
    for rows in ({"id": [1, 2], "d": ["a", "b"]}, {"id": [2], "d": ["c"]}):
        lake.deliver(rows)
        lake.run()
    feed = pa.table(DeltaTable(lake.root / "out").load_cdf(1)).to_pylist()
    rows = {
        kind: {(row["id"], row["d"]) for row in feed if row["_change_type"] == kind} for kind in ("insert", "delete")
    }
    assert (rows["insert"] - rows["delete"], rows["delete"] - rows["insert"]) == ({(2, "c")}, {(2, "b")})


@pytest.mark.parametrize("is_outside", [True, False])
def test_files_with_no_statistics_and_files_of_another_folder(lake, is_outside):
    write_deltalake(lake.root / "out", pa.table({"id": [1], "d": ["a"]}))
    file = lake.root / ("far.parquet" if is_outside else "out/near.parquet")
    pq.write_table(pa.table({"id": [2, 3], "d": ["b", "c"]}), file)
    add = {"path": file.as_uri() if is_outside else file.name, "size": file.stat().st_size, "partitionValues": {}}
    lake.write(f"out/_delta_log/{1:020}.json", json.dumps({"add": {**add, "modificationTime": 1, "dataChange": True}}))
    lake.one_action(target=f"{DELTA}, saveMode = Merge")
    lake.deliver({"id": [2], "d": ["x"]})
    if is_outside:
        assert "files outside its folder" in lake.failure()
    else:
        lake.run()
    assert lake.sql("select * from out") == [(1, "a"), (2, "b" if is_outside else "x"), (3, "c")]


def test_a_wider_column_keeps_its_comment_and_rule(lake):
    field = pa.field("id", pa.int32(), nullable=False, metadata={"comment": "the key"})
    write_deltalake(
        lake.root / "out", pa.table({"id": [1], "d": [1]}, pa.schema([field, ("d", pa.int32())])), partition_by=["d"]
    )
    lake.one_action(target=f"{APPENDING}, partitions = [d], allowSchemaEvolution = true")
    lake.deliver({"id": [2**40], "d": [2**40]})
    lake.run()
    stored = DeltaTable(lake.root / "out").schema().fields[0]
    assert (stored.nullable, stored.metadata) == (False, {"comment": "the key"})
    assert lake.delta() == [(1, 1), (2**40, 2**40)]


def test_vacuum_and_expiry_of_the_log_wait_for_a_reader(lake, monkeypatch):
    monkeypatch.setattr(upkeep, "FILES_TO_COMPACT", 3)
    options = '"delta.checkpointInterval" = 1, "delta.logRetentionDuration" = "interval 0 seconds"'
    lake.one_action(target=f"{APPENDING}, retentionPeriod = 0, options {{ {options} }}")
    reader = """
        dataObjects.copy { type = DeltaLakeTableDataObject, path = copy, table.name = copy, saveMode = Append }
        actions.read {
          type = CopyAction, inputId = out, outputId = copy, executionMode.type = DataObjectStateIncrementalMode
        }
    """
    lake.configure(reader, "reader.conf")
    load(lake, 0)
    for number in range(1, 5):
        lake.deliver({"id": [number], "d": ["a"]})
        assert lake.cli("run", "-f", "ids:load").status == 0
    load(lake, 5)
    load(lake, 6)
    assert lake.delta("copy", columns=["id"]) == [(number,) for number in range(7)]
    assert len(on_disk(lake) - live(lake)) <= 1
    assert not (lake.root / f"out/_delta_log/{3:020}.json").exists()


def test_housekeeping_of_a_folder_leaves_marks(lake):
    keep = """type = PartitionRetentionMode, retentionCondition = "elements['d'] = 'b'" """
    merge = 'type = PartitionArchiveCompactionMode, compactPartitionExpression = "true"'
    for number, mode in enumerate([keep, merge, merge]):
        folder = "type = ParquetFileDataObject, partitions = [d], saveMode = Append"
        lake.one_action(target=f"{folder}, housekeepingMode {{ {mode} }}")
        lake.deliver({"id": [number] * 2, "d": ["a", "b"]})
        lake.run(number)
    marks = json.loads((lake.root / "out/.millpond.json").read_text())["marks"]
    assert (marks[EXPIRY][1], marks[COMPACTION][1]) == ([{"d": "a"}], 2)
