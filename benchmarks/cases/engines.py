"""The same historize on DuckDB and on Spark, at two sizes.

With a running server, the memory is Millpond's own. With a Spark that Millpond starts, it is the JVM's.
"""

from functools import partial

from customers import deliver, delta_checksum, millpond_project, snapshot
from harness import Contender, restore, run

from millpond.engines.spark.server import SparkServer


def race(bench, rows, remote):
    folder, saved = bench.folder / f"{rows}", bench.folder / f"{rows}-saved"
    source = folder / "source/rows.parquet"
    command = millpond_project(bench, folder.name, source)
    deliver(snapshot(rows, 0), source)
    run(command, folder)
    restore(folder / "history", saved)
    deliver(snapshot(rows, 1), source)
    prepare, result = partial(restore, saved, folder / "history"), partial(delta_checksum, folder / "history")
    engines = {
        "DuckDB": [],
        "Spark, a running server": ["--engine", "spark", "--remote", remote],
        "Spark, started for the run": ["--engine", "spark", "--master", "local[*]"],
    }
    contenders = [Contender(name, [*command, *flags], folder, prepare, result) for name, flags in engines.items()]
    bench.race(f"Historize {rows:,} rows, 2% churn", contenders)


def measure(bench):
    server = SparkServer("local[*]", {})
    try:
        for rows in (1_000_000, 10_000_000):
            race(bench, bench.sized(rows), server.remote)
    finally:
        server.stop()
