"""Has Spark write files, and gives them the names and folders that DuckDB would."""

from __future__ import annotations

import gzip
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import quote, unquote, unquote_plus
from uuid import uuid4

from pyspark.sql import Column, DataFrame
from pyspark.sql.connect import functions as f
from pyspark.sql.connect.observation import Observation
from pyspark.sql.connect.window import Window
from pyspark.sql.types import ArrayType, DataType, MapType, StructField, StructType

from millpond.engines.engine import CsvDialect, WriteOptions, WrittenFile
from millpond.engines.spark.parquet import describe
from millpond.engines.spark.scans import NO_CHECKSUMS, column, url
from millpond.sql.types import Schema

_BYTES_PER_VALUE = 6
"""Spark can limit a file only by its rows."""
_TASKS_KEPT = 2**31 - 1
_ROW_IN_TASK = 2**33 - 1
_FIELD_ID = "parquet.field.id"
_CODECS = {"lz4": "lz4_raw"}  # Spark's `lz4` is the framing that Parquet has deprecated.
_JSON = {
    "ignoreNullFields": "false",
    "timestampFormat": "yyyy-MM-dd HH:mm:ss.SSSSSSXXXXX",
    "timestampNTZFormat": "yyyy-MM-dd HH:mm:ss.SSSSSS",
}


def write(rows: DataFrame, schema: Schema, folder: Path, output: WriteOptions) -> list[WrittenFile]:
    folded = {name.lower() for name in output.partitions}
    stored = Schema(tuple(field for field in schema if field.name.lower() not in folded))
    # Only ASCII reaches a folder's name, as Spark spells the rest in the locale of each executor.
    keys = {
        f"mp_part_{n}": f.translate(f.url_encode(column(name)), "%", "~") for n, name in enumerate(output.partitions)
    }
    columns = _with_field_ids(rows, stored, output.field_ids) if output.field_ids else map(column, stored.names)
    rows = rows.select(*columns, *(value.alias(name) for name, value in keys.items()))
    counted = Observation() if output.format != "parquet" else None
    if counted:
        rows = rows.observe(counted, f.count(f.lit(1)).alias("rows"))  # type: ignore[arg-type]
    if output.one_file and not keys:
        rows = rows.coalesce(1)
    if output.format == "csv":
        rows = _csv_lines(rows, stored, list(keys), output.dialect)
    elif keys:
        rows = rows.hint("rebalance", *keys)  # Or each task would write a file into each folder.
    options = {**NO_CHECKSUMS, **(_JSON if output.format == "json" else {})}
    options["compression"] = _CODECS.get(output.compression or "", output.compression) or (
        "snappy" if output.format == "parquet" else "none"
    )
    if output.file_bytes and output.format != "csv":
        options["maxRecordsPerFile"] = str(max(1, output.file_bytes // (_BYTES_PER_VALUE * len(schema.fields))))
    work = folder / f"spark-{uuid4().hex}"
    format_ = "text" if output.format == "csv" else output.format
    rows.write.format(format_).options(**options).partitionBy(*keys).save(url(work))
    paths = list(_move(work, folder, output))
    if not counted:
        return _without_empty([describe(path, stored) for path in paths])
    return _text_files(paths, counted.get.get("rows", 0), stored, output)


def _with_field_ids(rows: DataFrame, stored: Schema, ids: Mapping[tuple[str, ...], int]) -> Iterator[Column]:
    """Spark takes Parquet's ids from the metadata of fields."""

    def marked(type_: DataType, path: tuple[str, ...]) -> DataType:
        if isinstance(type_, ArrayType):
            return ArrayType(marked(type_.elementType, (*path, "element")))
        if isinstance(type_, MapType):
            return MapType(marked(type_.keyType, (*path, "key")), marked(type_.valueType, (*path, "value")))
        if isinstance(type_, StructType):
            inner = (((*path, field.name), field.dataType) for field in type_)
            return StructType([StructField(at[-1], marked(of, at), True, {_FIELD_ID: ids[at]}) for at, of in inner])
        return type_

    for name in stored.names:
        value = column(name).cast(marked(rows.schema[name].dataType, (name,)))
        yield value.alias(name, metadata={_FIELD_ID: ids[name,]})


def _csv_lines(rows: DataFrame, schema: Schema, keys: list[str], dialect: CsvDialect) -> DataFrame:
    """Spark's CSV writer drops a lone null, and does not quote text that looks like null."""
    line = f.concat_ws(dialect.delimiter, *(_csv_field(column(name).cast("string"), dialect) for name in schema.names))
    if keys:
        position = f.row_number().over(Window.partitionBy(*keys).orderBy(*keys)) - 1
        rows = rows.select(line.alias("line"), *keys, position.alias("position")).sortWithinPartitions(
            *keys, "position"
        )
    else:  # Without `coalesce`, constant rows would be numbered before they are dealt out to tasks.
        position = f.monotonically_increasing_id().bitwiseAND(_ROW_IN_TASK)
        rows = rows.coalesce(_TASKS_KEPT).select(line.alias("line"), position.alias("position"))
    header = f.when(f.col("position") == 0, f.lit(_csv_header(schema, dialect))).otherwise("")
    return rows.select(f.concat(header, f.col("line")).alias("value"), *keys)


def _csv_field(text: Column, dialect: CsvDialect) -> Column:
    _, mark, escape, _, null, _ = dialect
    if not mark:
        return f.coalesce(text, f.lit(null))
    escaped = text if escape == mark else f.replace(text, f.lit(escape), f.lit(escape * 2))
    enclosed = f.concat(f.lit(mark), f.replace(escaped, f.lit(mark), f.lit(escape + mark)), f.lit(mark))
    needs_quotes = f.lit(True) if null else (text == "") | text.rlike(_special(dialect))
    return f.when(text.isNull(), null).when(needs_quotes, enclosed).otherwise(text)


def _special(dialect: CsvDialect) -> str:
    """A pattern that Java and Python read alike."""
    return "|".join(map(re.escape, (dialect.delimiter, dialect.quote, "\r", "\n", "#")))


def _csv_header(schema: Schema, dialect: CsvDialect) -> str:
    mark = dialect.quote
    names = (
        mark + name.replace(mark, dialect.escape + mark) + mark if mark and re.search(_special(dialect), name) else name
        for name in schema.names
    )
    return dialect.delimiter.join(names) + "\n" if dialect.header else ""


def _move(work: Path, folder: Path, output: WriteOptions) -> Iterator[Path]:
    """Takes the data files out of Spark's folder, and removes it with its markers."""
    extension = output.format + (".gz" if output.format != "parquet" and output.compression == "gzip" else "")
    name = uuid4().hex
    for number, path in enumerate(sorted(work.rglob("part-*"))):
        encoded = (unquote(part.partition("=")[2]).replace("~", "%") for part in path.relative_to(work).parts[:-1])
        folders = (
            f"{quote(key, safe='')}={quote(unquote_plus(value), safe='')}"
            for key, value in zip(output.partitions, encoded, strict=True)
        )
        target = folder.joinpath(*folders, f"part-{name}-{number:05}.{extension}")
        target.parent.mkdir(parents=True, exist_ok=True)
        yield path.rename(target)
    shutil.rmtree(work)


def _without_empty(files: list[WrittenFile]) -> list[WrittenFile]:
    """Spark's first task writes a file even if it has no rows."""
    if len(files) > 1 and not files[0].rows:
        files.pop(0).path.unlink()
    return files


def _text_files(paths: list[Path], rows: int, schema: Schema, output: WriteOptions) -> list[WrittenFile]:
    opener = gzip.open if output.compression == "gzip" else open
    if paths:
        with opener(paths[0], "rb") as first:
            is_empty = not first.read(1)
        if is_empty and len(paths) > 1:
            paths.pop(0).unlink()
        elif is_empty and output.format == "csv":
            with opener(paths[0], "wb") as only:
                only.write(_csv_header(schema, output.dialect).encode())
    return [WrittenFile(path, rows if len(paths) == 1 else None) for path in paths]
