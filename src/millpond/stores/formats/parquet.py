"""Parquet files."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Literal

from millpond.diagnostics import DataError
from millpond.engines import Frame, Output, WrittenFile
from millpond.engines.duckdb.inspecting import ParquetLayout, first_sub_microsecond, parquet_layouts
from millpond.model import Settings
from millpond.sql.types import Schema
from millpond.stores.evolution import fits, wider
from millpond.stores.files import Batch, FileStore, SourceFile
from millpond.stores.lake import Lake


class ParquetOptions(Settings):
    """How Parquet files are written."""

    compression: Literal["snappy", "zstd", "gzip", "lz4", "uncompressed", "none"] = "snappy"
    """The codec."""
    merge_schema: bool = True
    """Accepted; the columns of all files are always united."""


class ParquetFileDataObject(FileStore):
    """Parquet files. Their columns are united by name, and types that differ must widen without loss."""

    pattern: ClassVar[str] = "*.parquet*"

    parquet_options: ParquetOptions = ParquetOptions.model_construct()
    """Options for writing."""

    def peek(self, lake: Lake, files: Sequence[SourceFile]) -> Schema:
        return _united(parquet_layouts([file.path for file in files]), files, None)

    def decode(self, lake: Lake, files: Sequence[SourceFile], schema: Schema | None) -> list[Batch]:
        paths = [file.path for file in files]
        layouts = parquet_layouts(paths)
        schema = self.without_partitions(_united(layouts, files, schema))
        for layout in layouts:
            for name in layout.nanosecond_columns:
                if schema.find(name) and (found := first_sub_microsecond(layout.files, name)):
                    message = f"{_shown(files, found[0])}: column '{name}': {found[1]} is finer than a microsecond"
                    raise DataError(message, self.origin, "round it at the source, or leave it out with 'schema'")
        return [Batch(files, lake.engine.read_parquet(paths, schema, numbered=True))]

    def encode(self, lake: Lake, rows: Frame, folder: Path) -> list[WrittenFile]:
        compression = self.parquet_options.compression.replace("none", "uncompressed")
        return lake.engine.write(rows, folder, Output("parquet", self.partitions, compression))


def _united(layouts: Sequence[ParquetLayout], files: Sequence[SourceFile], declared: Schema | None) -> Schema:
    schema = declared or layouts[0].schema
    for layout in layouts:
        for name, type_ in layout.schema:
            if (field := schema.find(name)) and not (fits(type_, field.type) if declared else wider(field.type, type_)):
                other = "the schema says" if declared else "other files have"
                raise DataError(
                    f"{_shown(files, layout.files[0])}: column '{name}' is {type_}, but {other} {field.type}"
                )
        if not declared and isinstance(both := wider(schema, layout.schema), Schema):
            schema = both
    if missing := [name for name in schema.names if not any(layout.schema.find(name) for layout in layouts)]:
        raise DataError(f"{files[0].shown}: the schema has a column '{missing[0]}', but no file does")
    return schema


def _shown(files: Sequence[SourceFile], path: str) -> str:
    return next((file.shown for file in files if file.path == path), path)
