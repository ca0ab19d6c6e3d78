"""What reading any kind of file on Spark needs."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from urllib.parse import quote

from pyspark.sql import Column, DataFrame
from pyspark.sql.connect import functions as f
from pyspark.sql.connect.readwriter import DataFrameReader
from pyspark.sql.connect.session import SparkSession

from millpond import sql
from millpond.engines.engine import FILE_NUMBER, Engine, Output
from millpond.engines.frame import Frame
from millpond.sql.types import Schema

# Hadoop's usual local file system writes `.crc` files, and refuses a file that has changed since.
NO_CHECKSUMS = {"fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem", "fs.file.impl.disable.cache": "true"}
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


@dataclass
class Reading:
    """One scan on its way to Spark. Files are known by their numbers, and every data frame ends in `FILE_NUMBER`."""

    spark: SparkSession
    embedded: Engine
    scan: Scan
    frame: Frame
    paths: list[str] = field(init=False)

    def __post_init__(self) -> None:
        self.paths = list(self.scan.files)
        awkward = [number for number, path in enumerate(self.paths) if _is_awkward(path)]
        links = self.embedded.scratch.folder() if awkward else Path()
        for number in awkward:
            link = links / f"{number}{'.gz' if self.paths[number].endswith('.gz') else ''}"
            link.symlink_to(self.paths[number])
            self.paths[number] = str(link)

    def rows(self) -> DataFrame:
        united = reduce(lambda left, right: left.union(right), self.scan.on_spark(self))
        return united if self.frame.schema.find(FILE_NUMBER) else united.drop(FILE_NUMBER)

    def load(self, numbers: Sequence[int], format_: str, schema: Schema | None = None, **options: object) -> DataFrame:
        source = reader(self.spark, format_, schema, **options).load(
            [pattern(self.paths[number]) for number in numbers]
        )
        return source.select("*", self._number(source, numbers).alias(FILE_NUMBER))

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
        rows = self.scan.on_duckdb(self.embedded, [self.scan.files[number] for number in numbers])
        rows.explain = self.frame.explain
        written = self.embedded.write(rows, self.embedded.scratch.folder(), Output())
        copy = reader(self.spark, "parquet", rows.schema).load([pattern(file.path) for file in written])
        return [copy.withColumn(FILE_NUMBER, f.get(f.lit(list(numbers)), f.col(FILE_NUMBER)))]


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
