"""Daily snapshots of eight columns, and the projects that keep their history."""

import shutil
from pathlib import Path

import duckdb
import pyarrow as pa
from deltalake import DeltaTable
from harness import MILLPOND, Bench, Contender, peer, restore, run

COLUMNS = "id, name, email, city, amount, score, signup, active"


def snapshot(rows: int, day: int, *, changed: float = 0.01, shuffled: bool = False) -> str:
    """The query for a day's rows. Each day `changed` of them change, 0.5% are new and 0.5% go."""
    step = rows // 200
    changes = " + ".join(
        ["0", *(f"(hash(hash(i) // 2 + {n}) % 10000 < {changed * 10000})::int" for n in range(1, day + 1))]
    )
    return f"""
        SELECT i AS id, 'name-' || hash(i) % 1000000 AS name, 'user' || i || '@example.org' AS email,
            'city ' || i % 5000 AS city, (hash(i + 1) % 1000000 / 100)::decimal(12, 2) AS amount,
            (i % 100 + {changes})::int AS score, DATE '2020-01-01' + (i % 1500)::int AS signup, i % 3 = 0 AS active
        FROM range({rows + step * day}) t(i) WHERE i >= {rows} OR hash(-i) % 200 >= {day}
        {f"ORDER BY hash(hash(i) // 2 + {day})" if shuffled else ""}"""


def deliver(query: str, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    duckdb.execute(f"COPY ({query}) TO '{path}'")


def checksum(table: str, is_current: str, connection=duckdb, columns: str = COLUMNS) -> list:
    """The number and a digest of the current versions and of the closed ones."""
    digest = f"sum(hash(concat_ws('|', {columns})))"
    return connection.execute(f"SELECT {is_current}, count(*), {digest} FROM {table} GROUP BY 1 ORDER BY 1").fetchall()


def delta_checksum(folder: Path, columns: str = COLUMNS) -> list:
    connection = duckdb.connect()
    connection.register("history", pa.RecordBatchReader.from_stream(DeltaTable(folder).scan()))
    return checksum("history", "year(dl_ts_delimited) = 9999", connection, columns)


def millpond_project(bench: Bench, name: str, source: Path, *, key: str = "id", type_: str = "Parquet") -> list[str]:
    """Writes the project, and gives the command that runs it."""
    bench.write(
        f"{name}/lake.conf",
        f"""
        dataObjects {{
          snapshot {{ type = {type_}FileDataObject, path = "{source}" }}
          history {{ type = DeltaLakeTableDataObject, path = history, table {{ name = t, primaryKey = [{key}] }} }}
        }}
        actions.historize {{ type = HistorizeAction, inputId = snapshot, outputId = history }}
        """,
    )
    return [MILLPOND, "run"]


def dbt_project(bench: Bench) -> Path:
    """An empty project in `dbt`, whose database is `lake.duckdb`. Gives the program."""
    bench.write("dbt/dbt_project.yml", "{name: bench, profile: bench, models: {bench: {+materialized: table}}}")
    bench.write(
        "dbt/profiles.yml", "bench: {target: dev, outputs: {dev: {type: duckdb, path: lake.duckdb, threads: 2}}}"
    )
    return peer("dbt") / "dbt"


def dbt_snapshot(bench: Bench, source: Path, key: str | list[str] = "id", reader: str = "read_parquet") -> list:
    bench.write(
        "dbt/snapshots/history.sql",
        f"""
        {{% snapshot history %}}
        {{{{ config(unique_key={key!r}, strategy='check', check_cols='all', hard_deletes='invalidate') }}}}
        select * from {reader}('{source}')
        {{% endsnapshot %}}
        """,
    )
    return [dbt_project(bench), "snapshot"]


def dbt_checksum(folder: Path, columns: str = COLUMNS) -> list:
    with duckdb.connect(folder / "lake.duckdb", read_only=True) as connection:
        return checksum("history", "dbt_valid_to IS NULL", connection, columns)


def show_growth(before: Path, after: Path) -> None:
    """Prints how much more of the disk a table takes than its saved copy."""
    old, new = (sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) for folder in (before, after))
    print(f"  Millpond's table grew from {old / 2**20:.0f} MB by {new / old - 1:.1%}", flush=True)


def race_history(
    bench: Bench, title: str, first: str, second: str, key: list[str] | None = None, form: str = "parquet"
):
    """Times the second load beside `dbt snapshot`. The queries give the two snapshots."""
    key, source = key or ["id"], bench.folder / f"source/rows.{form}"
    ours, theirs = bench.folder / "millpond", bench.folder / "dbt"
    for folder in (ours, theirs):
        shutil.rmtree(folder, ignore_errors=True)
    millpond = millpond_project(bench, "millpond", source, key=", ".join(key), type_=form.title())
    dbt = dbt_snapshot(bench, source, key if len(key) > 1 else key[0], f"read_{form}")
    columns = ", ".join(duckdb.sql(first).columns)
    deliver(first, source)
    run(millpond, ours)
    run(dbt, theirs)
    restore(ours / "history", bench.folder / "history")
    restore(theirs / "lake.duckdb", bench.folder / "lake.duckdb")
    deliver(second, source)
    contenders = [
        Contender(
            "millpond run",
            millpond,
            ours,
            lambda: restore(bench.folder / "history", ours / "history"),
            lambda: delta_checksum(ours / "history", columns),
        ),
        Contender(
            "dbt snapshot",
            dbt,
            theirs,
            lambda: restore(bench.folder / "lake.duckdb", theirs / "lake.duckdb"),
            lambda: dbt_checksum(theirs, columns),
        ),
    ]
    timings = bench.race(title, contenders)
    show_growth(bench.folder / "history", ours / "history")
    return timings
