from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq


def test_files_are_united_by_name_without_loss(lake):
    lake.one_action()
    lake.deliver({"id": pa.array([200], pa.uint8()), "file_index": ["a"]})
    pq.write_table(pa.table({"new": [True], "ID": [2**40]}), lake.root / "src/z[1].parquet")
    lake.run()
    assert lake.delta() == [(200, "a", None), (2**40, None, True)]
    pq.write_table(pa.table({"id": [1.5]}), lake.root / "src/zz.parquet")
    assert "src/zz.parquet: column 'id' is double, but other files have bigint" in lake.failure()


def test_a_schema_never_rounds(lake):
    lake.one_action(source='type = ParquetFileDataObject, schema = "id int"')
    lake.deliver({"id": [1.7]})
    assert "column 'id' is double, but the schema says int" in lake.failure()


def test_nanoseconds_are_not_cut(lake):
    lake.one_action()
    lake.deliver({"id": [1], "t": pa.array([2000], pa.timestamp("ns"))})
    lake.run()
    assert lake.delta()[0][1].microsecond == 2
    lake.deliver({"id": [1], "t": pa.array([2001], pa.timestamp("ns"))})
    assert "finer than a microsecond" in lake.failure()


def test_partition_folders_must_be_declared(lake):
    lake.one_action()
    lake.deliver({"id": [1]}, folder="src/code=007")
    assert "partitioned by [code]" in lake.failure()
    lake.one_action(source="type = ParquetFileDataObject, partitions = [code]")
    lake.run()
    assert lake.delta() == [(1, "007")]


def test_a_broken_file_is_named(lake):
    lake.one_action()
    lake.write("src/a.parquet", "this is not Parquet")
    assert "a.parquet" in lake.failure()


def test_what_duckdb_would_round_or_rename_is_refused(lake):
    lake.one_action()
    lake.deliver({"id": pa.array([Decimal("1" * 45)], pa.decimal256(50, 0))})
    assert "rows.parquet: column 'id' is a decimal of more than 38 digits" in lake.failure()
    lake.deliver({"id": [1], "ID": [2]})
    assert "two columns are named 'ID'" in lake.failure()
