"""Parquet files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar, Literal

from millpond.diagnostics import DataError
from millpond.engines import Frame, WriteOptions, WrittenFile
from millpond.engines.duckdb.inspecting import ParquetLayout, first_sub_microsecond, parquet_layouts
from millpond.sql.types import Schema
from millpond.stores.evolution import fits, wider
from millpond.stores.files.base import FileStore
from millpond.stores.files.formats.headers import wrong_shape
from millpond.stores.files.settings import FileOptions
from millpond.stores.files.source_files import Batch, SourceFile
from millpond.stores.files.surroundings import Surroundings
from millpond.stores.lake import Lake


class ParquetOptions(FileOptions):
    """How Parquet files are written."""

    ignored_settings = "datetime_rebase_mode merge_schema"
    writing_settings = "compression"

    compression: Literal["snappy", "zstd", "gzip", "lz4", "uncompressed", "none"] = "snappy"
    """The codec."""
    datetime_rebase_mode: Literal["CORRECTED"] = "CORRECTED"
    """Accepted; dates are always in the Gregorian calendar."""
    merge_schema: bool = True
    """Accepted; the columns of all files are always united."""


class ParquetFileDataObject(FileStore):
    """Parquet files. Their columns are united by name, and types that differ must widen without loss."""

    pattern: ClassVar[str] = "*.parquet*"
    extensions: ClassVar[tuple[str, ...]] = (".parquet",)
    grows_columns: ClassVar[bool] = False
    """Whether all files of a read may be older than a column."""

    parquet_options: ParquetOptions = ParquetOptions.model_construct()
    """Options for writing."""

    @property
    def file_options(self) -> ParquetOptions:
        return self.parquet_options

    def peek(self, lake: Lake, files: Sequence[SourceFile]) -> Schema:
        return united(_columns(parquet_layouts([file.path for file in files]), files), None)

    def decode(
        self, lake: Lake, files: Sequence[SourceFile], schema: Schema | None, around: Surroundings
    ) -> list[Batch]:
        paths = [file.path for file in files]
        layouts = parquet_layouts(paths)
        schema = self.without_partitions(united(_columns(layouts, files), schema, may_lack=self.grows_columns))
        for layout in layouts:
            for name in layout.nanosecond_columns:
                search = partial(first_sub_microsecond, name=name)
                for found in filter(None, lake.engine.spread(search, layout.files) if schema.find(name) else ()):
                    message = f"{_shown(files, found[0])}: column '{name}': {found[1]} is finer than a microsecond"
                    raise DataError(message, self.origin, "round it at the source, or leave it out with 'schema'")
        return [Batch(files, lake.engine.read_parquet(paths, schema, numbered=True))]

    def encode(self, lake: Lake, rows: Frame, folder: Path, output: WriteOptions) -> list[WrittenFile]:
        compression = self.parquet_options.compression.replace("none", "uncompressed")
        return lake.engine.write(rows, folder, replace(output, compression=compression))


def _columns(layouts: Sequence[ParquetLayout], files: Sequence[SourceFile]) -> list[tuple[str, Schema]]:
    return [(_shown(files, layout.files[0]), layout.schema) for layout in layouts]


def united(files: Sequence[tuple[str, Schema]], declared: Schema | None, *, may_lack: bool = False) -> Schema:
    """The columns in which to read files that have types of their own, given each one's name and columns."""
    schema = declared or files[0][1]
    for shown, own in files:
        if not any(map(schema.find, own.names)):
            message, hint = wrong_shape(shown, own.names)
            raise DataError(message, hint=hint)
        for name, type_ in own:
            if (field := schema.find(name)) and not (fits(type_, field.type) if declared else wider(field.type, type_)):
                other = "the schema says" if declared else "other files have"
                raise DataError(f"{shown}: column '{name}' is {type_}, but {other} {field.type}")
        if not declared and isinstance(both := wider(schema, own), Schema):
            schema = both
    missing = [name for name in schema.names if not any(own.find(name) for _, own in files)]
    if missing and not may_lack:
        raise DataError(f"{files[0][0]}: the schema has a column '{missing[0]}', but no file does")
    return schema


def _shown(files: Sequence[SourceFile], path: str) -> str:
    return next((file.shown for file in files if file.path == path), path)
