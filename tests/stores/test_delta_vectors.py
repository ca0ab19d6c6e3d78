"""Delta tables whose replaced rows are marked in deletion vectors."""

import json
import os
import random
from importlib.util import find_spec

import pyarrow as pa
import pytest
from deltalake import DeltaTable
from scratch_project import ordered, require

from millpond.stores.tables.delta.writes import staging

TABLE = "type = DeltaLakeTableDataObject, table { name = out, primaryKey = [id] }"
MARKING = '"delta.enableDeletionVectors" = true'
MERGING = f"{TABLE}, saveMode = Merge, options {{ {MARKING} }}"
only_logs = pytest.mark.duckdb_only("it is about the log, which no engine reads")
READERS = """
    dataObjects.copy { type = DeltaLakeTableDataObject, path = copy, table.name = copy, saveMode = Append }
    actions.read {
      type = CopyAction, inputId = out, outputId = copy, executionMode.type = DataObjectStateIncrementalMode
    }
    dataObjects.odd { type = DeltaLakeTableDataObject, path = odd, table.name = odd }
    actions.derive {
      type = CopyAction, inputId = out, outputId = odd
      transformers = [{ type = SQLDfTransformer, code = "select id, sum(n) as n from out where n % 2 = 1 group by id" }]
    }
"""


def load(lake, values, on_day=None, **options):
    lake.deliver({"id": list(values), "n": list(values.values())})
    return lake.run(on_day, **options)


def live_files(lake):
    """The rows in each file of the table, and how many of them are deleted."""
    files = {}
    for commit in sorted((lake.root / "out/_delta_log").glob("*.json")):
        for action in map(json.loads, commit.read_text().splitlines()):
            if add := action.get("add"):
                deleted = add.get("deletionVector", {}).get("cardinality", 0)
                files[add["path"]] = json.loads(add["stats"])["numRecords"], deleted
            elif "remove" in action:
                del files[action["remove"]["path"]]
    return sorted(files.values())


def data_files(lake):
    return {name for name in lake.files("out") if not name.startswith("_")}


def test_a_merge_writes_only_its_rows_until_a_file_is_mostly_dead(lake):
    lake.one_action(target=MERGING)
    rows = dict.fromkeys(range(20), 0)
    load(lake, rows)
    for batch, files in [
        ({0: 1, 8: 1, 20: 1}, [(3, 0), (20, 2)]),
        ({0: 2, 8: 2, 20: 2, 15: 2}, [(4, 0), (20, 3)]),
        (dict.fromkeys(range(1, 6), 3), [(21, 0)]),
    ]:
        load(lake, batch)
        rows |= batch
        assert lake.delta() == lake.sql("select * from out") == sorted(rows.items())
        assert [sum(column) for column in zip(*live_files(lake), strict=True)] == [*map(sum, zip(*files, strict=True))]


def test_a_history_marks_the_versions_that_it_closes(lake):
    lake.one_action("type = HistorizeAction", target=f"{TABLE}, options {{ {MARKING} }}")
    names = ["file_index", "file_row_number"]  # DuckDB has columns of its own under these.
    for number, changed in enumerate([None, 3, 4]):
        values = [int(id_ == changed) for id_ in range(20)]
        lake.deliver({"id": range(20), **dict.fromkeys(names, values)})
        lake.run(number)
    versions = ordered([*((id_, 0) for id_ in range(20)), (3, 1), (3, 0), (4, 1)])
    assert lake.delta(columns=["id", names[1]]) == lake.sql("select id, file_index from out") == versions
    assert live_files(lake)[-1] == (20, 2)


@only_logs
@pytest.mark.parametrize(
    ("rows", "options", "marks"),
    [(9, "", False), (10, "", True), (10, '"delta.enableDeletionVectors" = false', False)],
)
def test_only_a_large_table_gets_them_unasked(lake, monkeypatch, rows, options, marks):
    monkeypatch.setattr(staging, "ROWS_FOR_DELETION_VECTORS", 10)
    lake.one_action(target=f"{TABLE}, saveMode = Merge, options {{ {options} }}")
    load(lake, dict.fromkeys(range(rows), 0))
    load(lake, {1: 1, 99: 1})
    assert (DeltaTable(lake.root / "out").protocol().min_reader_version == 3) == marks
    assert live_files(lake)[-1][1] == marks
    lake.one_action(target=MERGING)
    load(lake, {2: 1})
    assert live_files(lake)[-1][1] == marks + 1
    assert lake.delta(predicate="n = 1") == [(1, 1), (2, 1), (99, 1)]


@pytest.mark.duckdb_only("a random walk, of which the other tests here take each step on Spark")
@pytest.mark.parametrize("mapping", ["none", "name"])
@pytest.mark.slow
def test_readers_previews_and_rollbacks_agree_with_a_model(lake, mapping):
    options = f'{MARKING}, "delta.columnMapping.mode" = {mapping}, "delta.checkpointInterval" = 3'
    lake.one_action(target=f"{TABLE}, saveMode = Merge, options {{ {options} }}")
    lake.configure(READERS, "readers.conf")
    chance = random.Random(mapping)
    rows = dict.fromkeys(range(30), 1)
    load(lake, rows)
    copied = list(rows.items())
    for step in range(2, 6):
        before = dict(rows)
        for turn in range(chance.choice([1, 2])):
            batch = dict.fromkeys(chance.sample(range(33), 4), 10 * step + chance.randrange(2) + 2 * turn)
            result = load(lake, batch, feed="ids:load")
            if step == 3:
                lake.project().rollback(result.run_id)
            else:
                rows |= batch
        load(lake, {0: step}, preview=True)
        load(lake, {0: rows[0]})
        copied += rows.items() - before.items()
        assert lake.delta() == sorted(rows.items())
        assert lake.delta("copy") == sorted(copied)
        assert lake.delta("odd") == sorted(row for row in rows.items() if row[1] % 2)


def test_partition_values_narrow_an_increment(lake):
    options = f'{MARKING}, "delta.columnMapping.mode" = name'
    lake.one_action(target=f"{TABLE}, saveMode = Merge, partitions = [p], options {{ {options} }}")
    lake.deliver({"id": range(10), "n": [0] * 10, "p": list("ab") * 5})
    lake.run()
    reader = READERS.partition("dataObjects.odd")[0].replace("saveMode", "partitions = [p], saveMode")
    lake.configure(reader, "reader.conf")
    lake.run()
    lake.deliver({"id": [0, 1], "n": [1, 1], "p": list("ab")})
    lake.run(feed="ids:load")
    assert lake.cli("run", "-f", "ids:read", "--partition-values", "p=a").status == 0
    assert lake.delta("copy", predicate="n = 1") == [(0, 1, "a")]
    lake.run(feed="ids:read")
    assert lake.delta("copy", predicate="n = 1") == [(0, 1, "a"), (1, 1, "b")]
    assert len(lake.delta("copy")) == 12


@only_logs
def test_vacuum_takes_only_the_vectors_that_were_replaced(lake):
    lake.one_action(target=f"{MERGING}, retentionPeriod = 0")
    load(lake, dict.fromkeys(range(20), 0))
    for number in (1, 2, 3):
        load(lake, {number: 1})
    assert len([name for name in data_files(lake) if name.endswith(".bin")]) == 1
    assert lake.delta(predicate="id < 5") == [(0, 0), (1, 1), (2, 1), (3, 1), (4, 0)]


@only_logs
def test_files_go_with_the_last_version_in_the_log_that_needs_them(lake):
    options = f'{MARKING}, "delta.checkpointInterval" = 2, "delta.deletedFileRetentionDuration" = "interval 0 days"'
    lake.one_action(target=f"{TABLE}, saveMode = Merge, options {{ {options} }}")
    load(lake, dict.fromkeys(range(40), 0))
    lake.write("out/notes.parquet", "not the table's")
    seen = [data_files(lake)]
    for number in range(1, 7):
        if number == 5:
            assert len(seen[-1]) == 10
            for path in (lake.root / "out/_delta_log").iterdir():
                os.utime(path, (0, path.stat().st_mtime - 40 * 86400))
        load(lake, {number: number})
        seen.append(data_files(lake))
    gone = set().union(*seen) - seen[-1]
    assert gone == {name for name in seen[2] if name.endswith(".bin")}
    for version in (4, 5, 6):
        assert len(pa.table(DeltaTable(lake.root / "out", version).scan())) == 40


@only_logs
def test_a_damaged_vector_is_refused(lake):
    lake.one_action(target=MERGING)
    load(lake, dict.fromkeys(range(20), 0))
    load(lake, {1: 1})
    [vector] = (lake.root / "out").glob("*.bin")
    content = bytearray(vector.read_bytes())
    content[-6] ^= 2
    vector.write_bytes(content)
    assert f"the deletion vector {vector.name} of 'out' is damaged" in lake.cli("sql", "select * from out").err


@pytest.mark.slow
@only_logs
def test_polars_sees_the_same_rows(lake):
    require(find_spec("polars"), "Polars is not installed")
    import polars

    lake.one_action(target=f'{MERGING}, options {{ "delta.checkpointInterval" = 2 }}')
    rows = dict.fromkeys(range(200_000), 0)
    load(lake, rows)
    for batch in (dict.fromkeys(range(0, 200_000, 7), 1), dict.fromkeys(range(70_000, 80_000), 2)):
        load(lake, batch)
        rows |= batch
        assert sorted(polars.read_delta(str(lake.root / "out")).rows()) == lake.delta() == sorted(rows.items())
