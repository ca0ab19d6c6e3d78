"""Reads Parquet files whose types may be narrower than those asked for, and the statistics in their footers."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Context, Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import Column, DataFrame
from pyspark.sql.connect import functions as f

from millpond import sql
from millpond.diagnostics import DataError
from millpond.engines.arrow import spark_type
from millpond.engines.engine import ColumnStatistics, WrittenFile
from millpond.engines.masks import ROW_POSITION
from millpond.engines.spark.scans import NUMBER, Reading, column
from millpond.sql import types as t

_EPOCH = datetime(1970, 1, 1)
_NOT_IN_SPARK = ("UUID", "TIME", "FLOAT16", "INTERVAL", "UNKNOWN")


def footer(path: Path | str) -> pq.FileMetaData:
    try:
        return pq.read_metadata(path)
    except pa.ArrowInvalid as error:
        raise DataError(f"{path} is not a Parquet file: {error}") from error


def read(reading: Reading) -> list[DataFrame]:
    """Each group of files is read in its own types and then cast, as Spark's reader widens only some."""
    added = [ROW_POSITION] if reading.scan.has_positions else []
    wanted = t.Schema(tuple(field for field in reading.scan.schema if field.name not in added))
    groups = defaultdict[t.Schema | None, list[int]](list)
    known: list[tuple[pq.ParquetSchema, t.Schema | None]] = []
    for number, path in enumerate(reading.scan.files):
        layout = footer(path).schema
        if not (seen := next((pair for pair in known if pair[0].equals(layout)), None)):
            known.append(seen := (layout, _as_stored(layout, wanted)))
        groups[seen[1]].append(number)
    frames = reading.through_duckdb(groups.pop(None, []))
    for stored, numbers in groups.items():
        assert stored
        columns = (_widened(name, found.type, type_) for found, (name, type_) in zip(stored, wanted, strict=True))
        frames.append(reading.load(numbers, "parquet", stored).select(*columns, *added, NUMBER))
    return frames


def _as_stored(layout: pq.ParquetSchema, wanted: t.Schema) -> t.Schema | None:
    """`wanted` with the file's own types as leaves. None if Spark cannot read one of them."""
    arrow = layout.to_arrow_schema()
    top = {field.name.lower(): field.type for field in arrow}
    nanoseconds = set()
    for leaf in (layout.column(index) for index in range(len(layout))):
        path = leaf.path.lower()
        logical = leaf.logical_type
        if not wanted.find(path if path in top else path.partition(".")[0]):
            continue
        is_fine = logical.type == "TIMESTAMP" and "nanoseconds" in logical.to_json()
        if logical.type in _NOT_IN_SPARK or (is_fine and path not in top):
            return None
        nanoseconds |= {path} if is_fine else set()
    return t.Schema(
        tuple(
            t.Field(name, t.BIGINT if name.lower() in nanoseconds else _own_type(top.get(name.lower()), type_, name))
            for name, type_ in wanted
        )
    )


def _own_type(arrow: pa.DataType | None, wanted: t.DataType, name: str) -> t.DataType:
    if arrow is None:
        return wanted
    if isinstance(wanted, t.StructType):
        fields = {field.name.lower(): field.type for field in arrow}
        return t.StructType(tuple(t.Field(n, _own_type(fields.get(n.lower()), inner, name)) for n, inner in wanted))
    if isinstance(wanted, t.ArrayType):
        return t.ArrayType(_own_type(arrow.value_type, wanted.element, name))
    if isinstance(wanted, t.MapType):
        return t.MapType(_own_type(arrow.key_type, wanted.key, name), _own_type(arrow.item_type, wanted.value, name))
    if pa.types.is_date(arrow):
        return t.DATE
    is_number = wanted in (*t.INTEGERS, t.FLOAT, t.DOUBLE) or isinstance(wanted, t.DecimalType)
    if not is_number:
        return wanted
    return t.BIGINT if pa.types.is_duration(arrow) else spark_type(arrow, name)


def _widened(name: str, stored: t.DataType, wanted: t.DataType) -> Column:
    value = column(name)
    if stored == t.BIGINT and wanted in (t.TIMESTAMP, t.TIMESTAMP_NTZ):  # Nanoseconds.
        value = f.timestamp_micros(f.call_function("div", value, f.lit(1000)))
        if wanted == t.TIMESTAMP_NTZ:  # Not by way of the session's zone, in which an hour may repeat.
            value = f.timestamp_add("MICROSECOND", f.unix_micros(value), f.expr("TIMESTAMP_NTZ '1970-01-01 00:00:00'"))
    elif stored != wanted:
        value = value.cast(sql.spark_ddl(wanted))
    return value.alias(name)


def describe(path: Path, schema: t.Schema) -> WrittenFile:
    """A file that Spark has written with these columns."""
    metadata = footer(path)
    statistics = {}
    index = 0
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    for name, type_ in schema:
        if t.holds(type_, t.Primitive("variant")):  # It has several leaves, and is never published.
            break
        if isinstance(type_, t.Primitive | t.DecimalType):
            statistics[name] = _statistics([group.column(index) for group in groups], type_)
        index += _leaves(type_)
    return WrittenFile(path, metadata.num_rows, statistics)


def _leaves(type_: t.DataType) -> int:
    if isinstance(type_, t.StructType):
        return sum(_leaves(inner) for _, inner in type_)
    if isinstance(type_, t.MapType):
        return _leaves(type_.key) + _leaves(type_.value)
    return _leaves(type_.element) if isinstance(type_, t.ArrayType) else 1


def _statistics(chunks: Sequence[pq.ColumnChunkMetaData], type_: t.DataType) -> ColumnStatistics:
    found = [chunk.statistics for chunk in chunks]
    if not all(part is not None and part.has_null_count for part in found):
        return ColumnStatistics(None, None, None)
    nulls = sum(part.null_count for part in found)
    filled = [part for part in found if part.num_values]
    if filled and all(part.has_min_max for part in filled):
        bounds = [_value(raw, type_) for part in filled for raw in (part.min_raw, part.max_raw)]
        if None not in bounds:
            return ColumnStatistics(min(bounds), max(bounds), nulls)
    return ColumnStatistics(None, None, nulls)


def _value(raw: Any, type_: t.DataType) -> Any:
    """A bound as the footer stores it, in the column's type."""
    try:
        if isinstance(type_, t.DecimalType):
            digits = raw if isinstance(raw, int) else int.from_bytes(raw, "big", signed=True)
            return Decimal(digits).scaleb(-type_.scale, Context(prec=38))
        if type_ in (t.TIMESTAMP, t.TIMESTAMP_NTZ):
            return (_EPOCH + timedelta(microseconds=raw)).replace(tzinfo=UTC if type_ == t.TIMESTAMP else None)
        if type_ == t.DATE:
            return date(1970, 1, 1) + timedelta(days=raw)
        if type_ == t.STRING:
            return raw.decode()
    except (OverflowError, UnicodeError):
        return None
    return raw if type_ in t.INTEGERS or (type_ == t.DOUBLE and not math.isnan(raw)) else None
