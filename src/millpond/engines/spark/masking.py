"""Reads some rows of Parquet files on Spark, by a join with their positions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import pyarrow as pa
from sqlglot import exp

from millpond.engines.engine import FILE_NUMBER, Engine
from millpond.engines.frame import Frame
from millpond.engines.masks import ROW_POSITION, RowMask
from millpond.engines.spark import parquet
from millpond.engines.spark.scans import Scan
from millpond.sql import trees
from millpond.sql.types import BIGINT, INT, Field, Schema

_PLACE = pa.schema({FILE_NUMBER: pa.int32(), ROW_POSITION: pa.int64()})


def read(engine: Engine, files: Sequence[str], schema: Schema, masks: Sequence[RowMask | None]) -> Frame:
    """What `Engine.read_masked` gives."""

    def on_duckdb(embedded: Engine, some: Sequence[str]) -> Frame:
        rows = embedded.read_masked(some, schema, [None] * len(some))
        return embedded.select(rows, *map(trees.column, [*schema.names, ROW_POSITION, FILE_NUMBER]))

    positioned = Schema((*schema, Field(ROW_POSITION, BIGINT)))
    scan = Scan(files, positioned, parquet.read, on_duckdb, has_positions=True)
    rows = Frame(Schema((*positioned, Field(FILE_NUMBER, INT))), handle=scan, is_materialized=True)
    columns = [trees.column(name, "rows") for name in (*schema.names, FILE_NUMBER, ROW_POSITION)]
    query = trees.select(rows, *columns, alias="rows")
    if not (given := {number: mask for number, mask in enumerate(masks) if mask}):
        return engine.derive(query, rows)
    listed = _listed(engine, given)
    same = trees.all_of(trees.column(name, "rows").eq(trees.column(name, "listed")) for name in _PLACE.names)
    keeping = [trees.literal(number) for number, mask in given.items() if mask.keeps]
    keeps = exp.In(this=trees.column(FILE_NUMBER, "rows"), expressions=keeping) if keeping else exp.false()
    passes = trees.when(trees.is_null(trees.column(ROW_POSITION, "listed")), trees.not_(keeps.copy()), keeps)
    masked = engine.derive(trees.join(query, "LEFT OUTER", listed, "listed", same).where(passes), rows, listed)
    masked.is_materialized = True
    return masked


def _listed(engine: Engine, masks: Mapping[int, RowMask]) -> Frame:
    def batch(number: int, mask: RowMask) -> pa.RecordBatch:
        count = len(mask.positions)
        positions = pa.Array.from_buffers(pa.int64(), count, [None, pa.py_buffer(mask.positions.to_array())])
        return pa.record_batch([pa.repeat(pa.scalar(number, pa.int32()), count), positions], schema=_PLACE)

    return engine.from_arrow(pa.RecordBatchReader.from_batches(_PLACE, map(batch, masks, masks.values())))
