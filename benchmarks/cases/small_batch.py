"""Appends and merges 10,000 recent rows, half of them updates, into 5M and into 50M rows."""

import os
import shutil
from functools import partial

from customers import COLUMNS, deliver, snapshot
from deltalake import DeltaTable
from harness import MILLPOND, Contender, run

PROJECT = """
    dataObjects {
      batch { type = ParquetFileDataObject, path = source }
      customers { type = DeltaLakeTableDataObject, path = table, table { name = t, primaryKey = [id] } }
    }
    actions.load { type = CopyAction, inputId = batch, outputId = customers }
"""


def reset(folder):
    """Links will do, as no write changes a file of a table."""
    shutil.rmtree(folder / "table")
    shutil.copytree(folder / "saved", folder / "table", copy_function=os.link)


def gained(folder, rows):
    return DeltaTable(folder / "table").count() - rows


def measure(bench):
    half, folders = bench.sized(5_000), {}
    for rows in (bench.sized(5_000_000), bench.sized(50_000_000)):
        folder = folders[rows] = bench.write(f"{rows}/lake.conf", PROJECT).parent
        deliver(snapshot(rows, 0), folder / "source/rows.parquet")
        run([MILLPOND, "run"], folder)
        shutil.copytree(folder / "table", folder / "saved", copy_function=os.link)
        changed = COLUMNS.replace("score", "score + 1 AS score")
        batch = f"SELECT {changed} FROM ({snapshot(rows + half, 0)}) WHERE id >= {rows - half}"
        deliver(batch, folder / "source/rows.parquet")
    for mode in ("Append", "Merge"):
        command = [MILLPOND, "run", "-o", f"dataObjects.customers.saveMode={mode}"]
        contenders = [
            Contender(f"into {rows:,} rows", command, folder, partial(reset, folder), partial(gained, folder, rows))
            for rows, folder in folders.items()
        ]
        bench.race(f"{mode} {2 * half:,} recent rows", contenders)
