"""What reading any kind of file on Spark needs."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import NamedTuple, TypeVar
from urllib.parse import quote

from pyspark.sql import Column, DataFrame
from pyspark.sql.connect import functions as f
from pyspark.sql.connect.readwriter import DataFrameReader
from pyspark.sql.connect.session import SparkSession

from millpond import sql
from millpond.diagnostics import DataError
from millpond.engines.duckdb.engine import DuckDBEngine
from millpond.engines.engine import FILE_NUMBER, Engine, WriteOptions
from millpond.engines.frame import Frame
from millpond.engines.masks import ROW_POSITION
from millpond.engines.scratch import Scratch
from millpond.sql import trees
from millpond.sql.types import INT, Field, Schema

R = TypeVar("R")

# Hadoop's usual local file system writes `.crc` files, and refuses a file that has changed since.
NO_CHECKSUMS = {"fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem", "fs.file.impl.disable.cache": "true"}
NUMBER = "_mp_number"
"""Becomes `FILE_NUMBER` in the end, as a working file may have a column of that name."""
MALFORMED = "MALFORMED_RECORD"
"""How Spark's messages about a row that it cannot parse begin, and ours."""
_NO_PARTITION_COLUMNS = {"recursiveFileLookup": "true"}
_COMPRESSED = (".bz2", ".deflate", ".lz4", ".snappy", ".zst", ".zstd", ".gzip")


@dataclass
class Scan:
    """The handle of a frame that reads files."""

    files: Sequence[str]
    schema: Schema
    """Without `FILE_NUMBER`."""
    on_spark: Callable[[Reading], list[DataFrame]]
    on_duckdb: Callable[[Engine, Sequence[str]], Frame]
    """The same rows of some of the files, numbered."""
    has_positions: bool = False
    """Whether `schema` ends in `ROW_POSITION`, which the files do not hold."""


@dataclass
class Reading:
    """One scan on its way to Spark. Files are known by their numbers, and every data frame ends in `NUMBER`."""

    spark: SparkSession
    engine: Engine
    scan: Scan
    frame: Frame
    paths: list[str] = field(init=False)

    def __post_init__(self) -> None:
        self.paths = list(self.scan.files)
        awkward = [number for number, path in enumerate(self.paths) if _is_awkward(path)]
        links = self.engine.scratch.folder() if awkward else Path()
        for number in awkward:
            link = links / f"{number}{'.gz' if self.paths[number].endswith('.gz') else ''}"
            link.symlink_to(self.paths[number])
            self.paths[number] = str(link)

    def rows(self) -> DataFrame:
        united = reduce(lambda left, right: left.union(right), self.scan.on_spark(self))
        is_numbered = self.frame.schema != self.scan.schema
        return united.withColumnRenamed(NUMBER, FILE_NUMBER) if is_numbered else united.drop(NUMBER)

    def load(self, numbers: Sequence[int], format_: str, schema: Schema | None = None, **options: object) -> DataFrame:
        source = reader(self.spark, format_, schema, **options).load(
            [pattern(self.paths[number]) for number in numbers]
        )
        added = [self._number(source, numbers).alias(NUMBER)]
        if self.scan.has_positions:
            added.insert(0, source.metadataColumn("_metadata").getField("row_index").alias(ROW_POSITION))
        return source.select("*", *added)

    def _number(self, source: DataFrame, numbers: Sequence[int]) -> Column:
        if len(numbers) == 1:
            return f.lit(numbers[0])
        paths = f.lit("\n".join(_as_spark_spells(self.paths[number]) for number in numbers))
        values = f.split(f.lit(",".join(map(str, numbers))), ",").cast("array<int>")
        path = source.metadataColumn("_metadata").getField("file_path")
        found = f.try_element_at(f.map_from_arrays(f.split(paths, "\n"), values), path)
        return f.coalesce(found, f.raise_error(f.concat(f.lit("Spark read a file it was not given: "), path)))

    def through_duckdb(self, numbers: Sequence[int]) -> list[DataFrame]:
        """For files that Spark would misread: DuckDB refuses them, or copies their rows to Parquet."""
        if not numbers:
            return []
        folder = self.engine.scratch.folder()

        def copy(engine: Engine, rows: Frame, some: Sequence[int]) -> Path:
            number = trees.call("get", trees.call("array", *map(trees.literal, some)), trees.column(FILE_NUMBER))
            columns = (*map(trees.column, rows.schema.names[:-1]), trees.named(number, NUMBER))
            return engine.write(engine.select(rows, *columns), folder, WriteOptions(one_file=True))[0].path

        schema = Schema((*self.scan.schema, Field(NUMBER, INT)))
        return [reader(self.spark, "parquet", schema).load(list(map(pattern, self._on_duckdb(numbers, copy))))]

    def require_well_formed(self) -> None:
        def count(engine: Engine, rows: Frame, _: Sequence[int]) -> None:
            engine.rows(engine.select(rows, *(trees.call("count", trees.column(name)) for name in rows.schema.names)))

        self._on_duckdb(range(len(self.paths)), count)

    def _on_duckdb(self, numbers: Sequence[int], use: Callable[[Engine, Frame, Sequence[int]], R]) -> list[R]:
        """Each task reads some of the files with a DuckDB of its own."""
        files = self.scan.files
        read = self.scan.on_duckdb
        zone = self.engine.session.time_zone

        def task(some: Sequence[int]) -> R | _Refusal:
            messages: list[str] = []
            with (
                closing(Scratch(None)) as scratch,
                closing(DuckDBEngine(sql.Session(time_zone=zone), scratch)) as engine,
            ):
                rows = read(engine, [files[number] for number in some])
                rows.explain = messages.append
                try:
                    return use(engine, rows, some)
                except DataError as error:
                    return _Refusal(error, "".join(messages))

        results = []
        for result in self.engine.spread(task, numbers):
            if isinstance(result, _Refusal):
                raise (self.frame.explain and self.frame.explain(result.message)) or result.error
            results.append(result)
        return results


class _Refusal(NamedTuple):
    error: DataError
    message: str
    """DuckDB's own, in which the frame may find the cause."""


def reader(spark: SparkSession, format_: str, schema: Schema | None = None, **options: object) -> DataFrameReader:
    settings = {**NO_CHECKSUMS, **_NO_PARTITION_COLUMNS, **{key: str(value) for key, value in options.items()}}
    source = spark.read.format(format_).options(**settings)
    return (
        source.schema(", ".join(f"{quoted(name)} {sql.spark_ddl(type_)}" for name, type_ in schema))
        if schema
        else source
    )


def url(path: Path | str) -> str:
    """A cluster takes a bare path for one on HDFS."""
    return f"file:{path}"


def pattern(path: Path | str) -> str:
    """Spark takes every path that it reads for a pattern."""
    return url(re.sub(r"[\[\]{}*?\\]", r"\\\g<0>", str(path)))


def quoted(name: str) -> str:
    return f"`{name.replace('`', '``')}`"


def column(name: str) -> Column:
    return f.col(quoted(name))


def _is_awkward(path: str) -> bool:
    """Spark skips some names, takes others for compressed, and cannot spell the rest in every locale."""
    name = path.rpartition("/")[2]
    is_skipped = name.startswith(("_", ".")) or name.endswith(("._COPYING_", *_COMPRESSED))
    return is_skipped or ":" in path or not (path.isascii() and path.isprintable())


def _as_spark_spells(path: str) -> str:
    return url("".join(quote(c, safe="/:@&=+$,;!*'()") if c.isascii() else c for c in path))
