"""TPC-H at scale 1 as a pipeline: eight tables are loaded from Parquet, and each of the 22 queries becomes a table.

`MILLPOND_BENCHMARK_TPCH` names a folder with the queries in Spark SQL, `q1.sql` to `q22.sql`. dbt gets them as sqlglot
translates them for DuckDB.
"""

import os
import re
import shutil
import subprocess
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
import sqlglot
from customers import dbt_project
from deltalake import DeltaTable
from harness import MILLPOND, Contender
from sqlglot import exp

TABLES = ("customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier")
GENERATOR = Path(MILLPOND).with_name("tpcgen-cli")


def measure(bench):
    folder = os.environ.get("MILLPOND_BENCHMARK_TPCH")
    if not folder:
        print("\nTPC-H is left out: set MILLPOND_BENCHMARK_TPCH to the folder of its queries")
        return
    queries = {f"q{number}": _named(Path(folder, f"q{number}.sql").read_text()) for number in range(1, 23)}
    data = bench.folder / "data"
    subprocess.run([GENERATOR, "tpch", "parquet", "-s", str(bench.scale), "--output-dir", data], check=True)
    bench.race(f"TPC-H at scale {bench.scale:g}", [_millpond(bench, data, queries), _dbt(bench, data, queries)])


def _named(text):
    """The query with a name for each column, which a stored table needs."""
    query = sqlglot.parse_one(text, "spark")
    for position, column in enumerate(query.selects):
        if not isinstance(column, exp.Alias | exp.Column):
            column.replace(column.copy().as_(f"column_{position}"))
    return query


def _millpond(bench, data, queries):
    folder = bench.folder / "millpond"
    blocks = [
        f'dataObjects.{id_} {{ type = DeltaLakeTableDataObject, path = "lake/{id_}", table.name = {id_} }}'
        for id_ in (*TABLES, *queries)
    ]
    for id_ in TABLES:
        blocks.append(f'dataObjects.raw_{id_} {{ type = ParquetFileDataObject, path = "{data}/{id_}.parquet" }}')
        blocks.append(f"actions.{id_} {{ type = CopyAction, inputId = raw_{id_}, outputId = {id_} }}")
    for id_, query in queries.items():
        bench.write(f"millpond/{id_}.sql", query.sql("spark"))
        transformer = f'{{ type = SQLDfsTransformer, files.{id_} = "{id_}.sql" }}'
        blocks.append(
            f"actions.{id_} {{ type = CustomDataFrameAction, outputIds = [{id_}], transformers = [{transformer}] }}"
        )
    bench.write("millpond/lake.conf", "\n".join(blocks))

    def clear():
        for name in ("lake", ".millpond"):
            shutil.rmtree(folder / name, ignore_errors=True)

    def results():
        tables = (pa.table(DeltaTable(folder / "lake" / id_).scan()) for id_ in queries)
        return [_comparable(row.values() for row in table.to_pylist()) for table in tables]

    return Contender("millpond run", [MILLPOND, "run"], folder, clear, results)


def _dbt(bench, data, queries):
    folder = bench.folder / "dbt"
    program = dbt_project(bench)
    for id_ in TABLES:
        bench.write(f"dbt/models/{id_}.sql", f"select * from read_parquet('{data}/{id_}.parquet')")
    for id_, query in queries.items():
        marked = query.copy()
        for table in marked.find_all(exp.Table):
            if table.name in TABLES:
                table.set("alias", exp.TableAlias(this=exp.to_identifier(table.alias_or_name)))
                table.set("this", exp.to_identifier(f"model_{table.name}"))
        bench.write(f"dbt/models/{id_}.sql", re.sub(r"\bmodel_(\w+)", r"{{ ref('\1') }}", marked.sql("duckdb")))

    def clear():
        (folder / "lake.duckdb").unlink(missing_ok=True)

    def results():
        with duckdb.connect(folder / "lake.duckdb", read_only=True) as connection:
            return [_comparable(connection.execute(f"from {id_}").fetchall()) for id_ in queries]

    return Contender("dbt run", [program, "run"], folder, clear, results)


def _comparable(rows):
    """Spark divides decimals where DuckDB takes doubles, so fractions are compared to two places."""
    return sorted(
        repr([round(float(value), 2) if isinstance(value, Decimal | float) else value for value in row]) for row in rows
    )
