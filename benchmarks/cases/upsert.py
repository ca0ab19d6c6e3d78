"""500,000 rows into 5M, four in five of them updates all over the table, beside dbt and a delta-rs merge."""

import sys
from functools import partial

import duckdb
import pyarrow as pa
from customers import COLUMNS, checksum, dbt_project, deliver, show_growth, snapshot
from deltalake import DeltaTable
from harness import MILLPOND, Contender, restore, run

PROJECT = """
    dataObjects {
      batch { type = ParquetFileDataObject, path = "../source" }
      customers { type = DeltaLakeTableDataObject, path = table, table { name = t, primaryKey = [id] } }
    }
    actions.upsert { type = DeduplicateAction, inputId = batch, outputId = customers }
"""
MODEL = """
    {{ config(materialized='incremental', unique_key='id') }}
    select *, now() as dl_ts_captured from read_parquet('../source/rows.parquet')
"""
MERGE = """
    from datetime import UTC, datetime

    import pyarrow as pa
    import pyarrow.parquet as pq
    from deltalake import DeltaTable, write_deltalake

    rows = pq.read_table("../source/rows.parquet")
    rows = rows.append_column("dl_ts_captured", pa.repeat(datetime.now(UTC), len(rows)))
    if DeltaTable.is_deltatable("table"):
        merge = DeltaTable("table").merge(rows, "new.id = old.id", source_alias="new", target_alias="old")
        merge.when_matched_update_all().when_not_matched_insert_all().execute()
    else:
        write_deltalake("table", rows)
"""


def result(path):
    if path.is_file():
        with duckdb.connect(path, read_only=True) as connection:
            return checksum("customers", "true", connection)
    connection = duckdb.connect()
    connection.register("customers", pa.RecordBatchReader.from_stream(DeltaTable(path).scan()))
    return checksum("customers", "true", connection)


def measure(bench):
    rows, source = bench.sized(5_000_000), bench.folder / "source/rows.parquet"
    bench.write("millpond/lake.conf", PROJECT)
    bench.write("dbt/models/customers.sql", MODEL)
    bench.write("delta-rs/merge.py", MERGE)
    ways = {
        "millpond run": ([MILLPOND, "run"], bench.folder / "millpond/table"),
        "dbt incremental model": ([dbt_project(bench), "run"], bench.folder / "dbt/lake.duckdb"),
        "delta-rs merge": ([sys.executable, "merge.py"], bench.folder / "delta-rs/table"),
    }
    deliver(snapshot(rows, 0), source)
    contenders = []
    for name, (command, table) in ways.items():
        run(command, table.parent)
        saved = bench.folder / f"saved-{table.parent.name}"
        restore(table, saved)
        contenders.append(
            Contender(name, command, table.parent, partial(restore, saved, table), partial(result, table))
        )
    changed = COLUMNS.replace("score", "score + 1 AS score")
    deliver(f"SELECT {changed} FROM ({snapshot(rows + rows // 50, 0)}) WHERE id >= {rows} OR id % 25 < 2", source)
    bench.race(f"Upsert {rows // 10:,} rows into {rows:,}", contenders)
    show_growth(bench.folder / "saved-millpond", bench.folder / "millpond/table")
