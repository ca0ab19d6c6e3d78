"""The TPC-H and TPC-DS queries over generated data, and a record of Spark's answers to them.

To record the answers again, run `python -m sql.tpc sc://HOST:PORT` in `tests/`, with a Spark on this machine.
"""

import hashlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow.parquet as pq
from scratch_project import SHARED
from sql.answers import connect, in_order, plain_rows, run

from millpond.engines.arrow import spark_schema

ANSWERS = Path(__file__).parent / "cases" / "tpc.json"
GENERATOR = Path(sys.executable).with_name("tpcgen-cli")
BENCHMARKS = ("tpch", "tpcds")


def generate(benchmark, folder):
    """The Parquet file of each table."""
    command = [GENERATOR, benchmark, "parquet", "-s", "0.01", "--output-dir", folder]
    subprocess.run(command, check=True, capture_output=True)
    return {path.stem: path for path in Path(folder).glob("*.parquet")}


def queries(benchmark):
    return {path.stem: path.read_text() for path in sorted((SHARED / "cases" / "tpc" / benchmark).glob("*.sql"))}


def summary(schema, rows):
    digest = hashlib.sha256(json.dumps(in_order(rows)).encode()).hexdigest()[:16]
    return f"{len(rows)} rows, {digest}, {' '.join(str(field.type) for field in schema)}"


def answers_on_duckdb(files, texts):
    connection = connect()
    for name, path in files.items():
        connection.read_parquet(str(path)).create_view(name)
    tables = {name: spark_schema(pq.read_schema(path)) for name, path in files.items()}
    return {name: summary(*run(connection, text, tables)) for name, text in texts.items()}


def answers_on_spark(remote, files, texts):
    """A query that Spark does not run has no answer."""
    from pyspark.errors import PySparkException
    from pyspark.sql import SparkSession

    from millpond.engines.spark.schemas import schema_of

    spark = SparkSession.builder.remote(remote).create()
    for name, path in files.items():
        spark.read.parquet(str(path)).createTempView(name)
    answers = {}
    for name, text in texts.items():
        try:
            frame = spark.sql(text)
            schema = schema_of(frame.schema)
            table = frame.toDF(*(f"c{index}" for index in range(len(frame.columns)))).toArrow()
            answers[name] = summary(schema, plain_rows(table, schema))
        except PySparkException as error:
            print(f"{name}: {str(error).splitlines()[0]}", file=sys.stderr)
    return answers


def record(remote):
    answers = {}
    for benchmark in BENCHMARKS:
        with tempfile.TemporaryDirectory() as folder:
            answers[benchmark] = answers_on_spark(remote, generate(benchmark, folder), queries(benchmark))
    ANSWERS.write_text(json.dumps(answers, indent=1) + "\n")


if __name__ == "__main__":
    record(sys.argv[1])
