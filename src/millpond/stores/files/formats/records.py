"""For formats that no engine knows: rows pass through Python, a few thousand at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from millpond.diagnostics import DataError
from millpond.engines import Frame, WriteOptions, WrittenFile
from millpond.engines.scratch import fresh_path
from millpond.sql.types import Schema
from millpond.stores.files.writes import by_folder, drafts, parked_by_folder
from millpond.stores.store import Lake

if TYPE_CHECKING:
    import pyarrow as pa

_FIRST_BATCH_ROWS = 64
_BATCH_BYTES = 2 * 2**20
_BATCH_ROWS = 50_000
_READ_ROWS = 1024

Record = Mapping[str, Any]
Write = Callable[[Path, Schema, Iterator[Record]], None]


def park(folder: Path, schema: Schema, records: Iterable[Record], batch_rows: int = _FIRST_BATCH_ROWS) -> str:
    """Writes records to a Parquet file for an engine. Each batch's size tells how many rows the next may have."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    from millpond.engines.arrow import arrow_schema

    path = fresh_path(folder, ".parquet")
    columns = arrow_schema(schema)
    pending = iter(records)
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
    lake: Lake, rows: Frame, folder: Path, output: WriteOptions, extension: str, write: Write
) -> list[WrittenFile]:
    """Has `write` make a file for each partition or, on a cluster, for each file in which the engine gives the rows."""
    engine = lake.engine
    written = []
    if engine is not lake.embedded:
        return _write_on_cluster(lake, rows, folder, output, extension, write)
    for prefix, part in by_folder(lake, rows, output.partitions).items():
        (folder / prefix).mkdir(parents=True, exist_ok=True)
        written.append(_written(write, folder / prefix, extension, part.schema, engine.to_arrow(part)))
    return written


def _write_on_cluster(
    lake: Lake, rows: Frame, folder: Path, output: WriteOptions, extension: str, write: Write
) -> list[WrittenFile]:
    schema, parked = parked_by_folder(lake, rows, output.partitions, one_file=output.one_file)
    groups = [
        (prefix, group)
        for prefix, paths in parked.items()
        for group in ([paths] if output.one_file else [[path] for path in paths])
    ]
    with drafts(folder) as draft:
        files = lake.engine.each(
            lambda paths: _written(write, draft, extension, schema, _batches(paths, schema)),
            [group for _, group in groups],
        )
        for prefix in parked:
            (folder / prefix).mkdir(parents=True, exist_ok=True)
        return [
            file._replace(path=file.path.rename(folder / prefix / file.path.name))
            for file, (prefix, _) in zip(files, groups, strict=True)
        ]


def _batches(paths: Sequence[str], schema: Schema) -> Iterator[pa.RecordBatch]:
    import pyarrow.parquet as pq

    from millpond.engines.arrow import conformed

    for path in paths:
        with pq.ParquetFile(path, buffer_size=_BATCH_BYTES, pre_buffer=False) as file:
            yield from conformed(file.iter_batches(_READ_ROWS), file.schema_arrow, schema)


def _written(
    write: Write, folder: Path, extension: str, schema: Schema, batches: Iterable[pa.RecordBatch]
) -> WrittenFile:
    path = folder / f"part-{uuid4().hex}{extension}"
    sizes = list[int]()

    def records() -> Iterator[Record]:
        for batch in batches:
            sizes.append(len(batch))
            step = _rows_to_take(batch)
            for start in range(0, len(batch), step):
                yield from _as_records(batch.slice(start, step))

    write(path, schema, records())
    return WrittenFile(path, sum(sizes))


def _as_records(batch: pa.RecordBatch) -> list[Record]:
    try:
        return list(batch.to_pylist(maps_as_pydicts="strict"))
    except OverflowError as error:
        for name in batch.column_names:
            try:
                batch[name].to_pylist()
            except OverflowError:
                message = (
                    f"column '{name}' has a time outside the years 1 to 9999 of UTC, which this format cannot hold"
                )
                raise DataError(message, hint="cast it to timestamp_ntz or string in a transformer") from error
        raise


def _rows_to_take(like: pa.RecordBatch) -> int:
    return max(1, min(_BATCH_ROWS, _BATCH_BYTES * len(like) // max(int(like.nbytes), 1)))
