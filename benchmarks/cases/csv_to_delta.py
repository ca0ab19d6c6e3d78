"""CSV to a Delta table, beside DuckDB's bare COPY of the same files to Parquet."""

import shutil
import sys

import duckdb
from harness import MILLPOND, Contender

ROWS = """
    SELECT i AS id, 'customer ' || i % 50021 AS name, ['Bern', 'New York', 'Paris, Texas'][i % 3 + 1] AS town,
        (i * 7919 % 1000003 / 100)::DECIMAL(12, 2) AS amount, DATE '2020-01-01' + (i % 1500)::INT AS day,
        TIMESTAMP '2020-01-01' + INTERVAL (i * 13) SECOND AS seen, md5(i::VARCHAR) AS note
    FROM range({start}, {end}) AS numbers(i)
"""
SCHEMA = "id bigint, name string, town string, amount decimal(12,2), day date, seen timestamp, note string"
CHECKSUM = """
    SELECT count(*), sum(hash(id::BIGINT, name, town, amount::DECIMAL(12, 2), day::DATE, seen::TIMESTAMP, note))
    FROM read_parquet('{}/*.parquet')
"""


def measure(bench):
    rows, files = bench.sized(5_000_000), bench.sized(10_000)
    (bench.folder / "large").mkdir()
    duckdb.execute(f"COPY ({ROWS.format(start=0, end=rows)}) TO '{bench.folder}/large/all.csv'")
    with (bench.folder / "large/all.csv").open() as lines:
        header = next(lines)
        for number in range(files):
            bench.write(f"small/{number}.csv", header + "".join(next(lines) for _ in range(20)))
    race(bench, f"CSV to Delta, {rows:,} rows as text", "large", "", ", all_varchar = true")
    race(bench, f"CSV to Delta, {rows:,} rows with every value checked against a type", "large", SCHEMA, "")
    race(bench, f"CSV to Delta, {files:,} files of 20 rows", "small", "", ", all_varchar = true")


def race(bench, title, source, schema, options):
    declared = f'schema = "{schema}"' if schema else ""
    bench.write(
        "lake.conf",
        f"""
        dataObjects.source {{ type = CsvFileDataObject, path = {source}, {declared} }}
        dataObjects.target {{ type = DeltaLakeTableDataObject, path = out, table.name = target }}
        actions.load {{ type = CopyAction, inputId = source, outputId = target }}
        """,
    )

    def clear():
        for name in ("out", ".millpond"):
            shutil.rmtree(bench.folder / name, ignore_errors=True)
        (bench.folder / "out").mkdir()

    def checksum():
        with duckdb.connect() as connection:
            connection.execute("SET TimeZone = 'UTC'")
            return connection.execute(CHECKSUM.format(bench.folder / "out")).fetchall()

    copy = f"COPY (FROM read_csv('{source}/*.csv'{options})) TO 'out/all.parquet'"
    bare = [sys.executable, "-c", "import duckdb, sys; duckdb.execute(sys.argv[1])", copy]
    bench.race(
        title,
        [
            Contender("DuckDB's COPY to Parquet", bare, bench.folder, clear, checksum),
            Contender("Millpond", [MILLPOND, "run"], bench.folder, clear, checksum),
        ],
    )
