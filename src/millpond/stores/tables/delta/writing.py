"""Lays out the data files of a commit."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from millpond.engines import Engine, Frame, WriteOptions, trees
from millpond.sql.types import TIMESTAMP
from millpond.stores import partitions as parts
from millpond.stores.tables.delta import statistics
from millpond.stores.tables.delta.log import partition_text
from millpond.stores.tables.delta.statistics import RETIRED, DataFile

FILE_BYTES = 32 * 2**20
"""Small enough that a change to a few rows rewrites little."""
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def write_slices(
    engine: Engine, slices: Sequence[Frame], staging: Path, partitions: Sequence[str], *, retired: bool
) -> dict[DataFile, str]:
    """Writes slices of rows as data files, two at a time, as each ends with work that only one core can do."""
    write = partial(write_files, engine, staging=staging, partitions=partitions, retired=retired)
    if len(slices) == 1:
        return write(slices[0])
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(2) as pool:
        return {file: stats for files in pool.map(write, slices) for file, stats in files.items()}


def write_files(
    engine: Engine, rows: Frame, staging: Path, partitions: Sequence[str], *, retired: bool = False
) -> dict[DataFile, str]:
    """Writes rows as data files, and gives each with the JSON of its statistics."""
    # As text in the session's zone, an instant would be another one to readers, and one hour a year is ambiguous.
    instants = [name for name, type_ in rows.schema if name in partitions and type_ == TIMESTAMP]
    if instants:
        micros = {name: trees.named(trees.call("unix_micros", trees.column(name)), name) for name in instants}
        rows = engine.select(rows, *(micros.get(name) or trees.column(name) for name in rows.schema.names))
    rows = parts.with_text_partitions(engine, rows, partitions)
    files = {}
    for path, count, found in engine.write(rows, staging, WriteOptions("parquet", partitions, "snappy", FILE_BYTES)):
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
        folded = {column.lower(): bounds for column, bounds in found.items()}
        files[DataFile(name, path.stat().st_size, count, partition, folded, str(path))] = statistics.to_log(
            count, found
        )
    return files
