"""Lays out the data files of a commit."""

from __future__ import annotations

import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from urllib.parse import quote

from millpond.engines import Engine, Frame, WriteOptions, trees
from millpond.sql.types import TIMESTAMP
from millpond.stores import partitions as parts
from millpond.stores.tables.delta.format import statistics
from millpond.stores.tables.delta.format.columns import DeltaColumns
from millpond.stores.tables.delta.format.partition_values import partition_text
from millpond.stores.tables.delta.format.statistics import RETIRED, DataFile
from millpond.stores.tables.delta.scanning import with_names

FILE_BYTES = 32 * 2**20
"""Small enough that a change to a few rows rewrites little."""
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def write_slices(
    engine: Engine, slices: Sequence[Frame], staging: Path, columns: DeltaColumns, *, retired: bool
) -> list[DataFile]:
    """Writes slices of rows as data files, two at a time, as each ends with work that only one core can do."""
    write = partial(write_files, engine, staging=staging, columns=columns, retired=retired)
    if len(slices) == 1:
        return write(slices[0])
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(2) as pool:
        return [file for files in pool.map(write, slices) for file in files]


def write_files(
    engine: Engine, rows: Frame, staging: Path, columns: DeltaColumns, *, retired: bool = False
) -> list[DataFile]:
    """Writes rows that have the table's columns as data files."""
    partitions = [columns.physical_names[name.lower()] for name in columns.partition_columns]
    if columns.is_mapped:
        rows = with_names(engine, rows, columns.physical)
    # As text in the session's zone, an instant would be another one to readers, and one hour a year is ambiguous.
    instants = [name for name, type_ in rows.schema if name in partitions and type_ == TIMESTAMP]
    if instants:
        micros = {name: trees.named(trees.call("unix_micros", trees.column(name)), name) for name in instants}
        rows = engine.select(rows, *(micros.get(name) or trees.column(name) for name in rows.schema.names))
    rows = parts.with_text_partitions(engine, rows, partitions)
    ids = {path: id_ for path, id_ in columns.field_ids.items() if path[0] not in partitions}
    options = WriteOptions("parquet", partitions, "snappy", FILE_BYTES, field_ids=ids)
    files = []
    for path, count, found in engine.write(rows, staging, options):
        if not count:
            path.unlink()
            continue
        partition = parts.partition_of(path.relative_to(staging).as_posix())
        for column in instants:
            if text := partition[column]:
                partition[column] = partition_text(_EPOCH + timedelta(microseconds=int(text)))
        name = parts.folder_of(partition, partitions) + (RETIRED if retired else "") + path.name
        (staging / name).parent.mkdir(parents=True, exist_ok=True)
        path = path.rename(staging / name)
        action = {
            "path": quote(name, safe="/="),
            "partitionValues": partition,
            "size": path.stat().st_size,
            "modificationTime": time.time_ns() // 10**6,
            "stats": statistics.to_log(count, found),
        }
        files.append(DataFile(action, columns.partition(partition), columns, str(path)))
    return files
