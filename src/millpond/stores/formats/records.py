"""For formats that no engine knows: rows pass through this process, a few thousand at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from millpond.diagnostics import DataError
from millpond.engines import Frame, Output, WrittenFile
from millpond.sql.types import Schema
from millpond.stores.file_writes import by_folder
from millpond.stores.lake import Lake

if TYPE_CHECKING:
    import pyarrow as pa

_FIRST_BATCH_ROWS = 64
_BATCH_BYTES = 2 * 2**20
_BATCH_ROWS = 50_000

Record = Mapping[str, Any]


def park(lake: Lake, schema: Schema, records: Iterable[Record], batch_rows: int = _FIRST_BATCH_ROWS) -> str:
    """Writes records to a Parquet file for an engine. Each batch's size tells how many rows the next may have."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    from millpond.engines.arrow import arrow_schema

    path, columns, pending = lake.scratch.folder() / "records.parquet", arrow_schema(schema), iter(records)
    with pq.ParquetWriter(path, columns, compression="lz4", use_dictionary=False, write_statistics=False) as writer:
        while batch := list(islice(pending, batch_rows)):
            try:
                arrow = pa.RecordBatch.from_pylist(batch, columns)
            except (pa.ArrowInvalid, OverflowError) as error:
                raise DataError(f"a value does not fit its column: {error}") from error
            writer.write_batch(arrow)
            batch_rows = min(_rows_to_take(arrow), batch_rows * 16)
    return str(path)


def write_each(
    lake: Lake,
    rows: Frame,
    folder: Path,
    output: Output,
    extension: str,
    write: Callable[[Path, Schema, Iterator[Record]], None],
) -> list[WrittenFile]:
    """Has `write` make one file for each partition."""
    written = []
    for prefix, part in by_folder(lake, rows, output.partitions).items():
        (folder / prefix).mkdir(parents=True, exist_ok=True)
        path, sizes = folder / prefix / f"part-{uuid4().hex}{extension}", list[int]()
        write(path, part.schema, _records(lake, part, sizes))
        written.append(WrittenFile(path, sum(sizes)))
    return written


def _records(lake: Lake, rows: Frame, sizes: list[int]) -> Iterator[Record]:
    for batch in lake.engine.to_arrow(rows):
        sizes.append(len(batch))
        step = _rows_to_take(batch)
        for start in range(0, len(batch), step):
            yield from batch.slice(start, step).to_pylist(maps_as_pydicts="strict")


def _rows_to_take(like: pa.RecordBatch) -> int:
    return max(1, min(_BATCH_ROWS, _BATCH_BYTES * len(like) // max(int(like.nbytes), 1)))
