"""Parquet files."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar, Literal

from millpond.diagnostics import DataError
from millpond.engines import Frame, WriteOptions, WrittenFile
from millpond.engines.duckdb.inspecting import ParquetLayout, first_sub_microsecond, parquet_layouts, spark_metadata
from millpond.engines.scratch import fresh_path
from millpond.sql.types import Schema
from millpond.stores.columns.evolution import fits, wider
from millpond.stores.files.base import FileStore
from millpond.stores.files.formats.headers import wrong_shape
from millpond.stores.files.formats.legacy_calendar import LegacyCalendar, legacy_calendar, rebased
from millpond.stores.files.settings import FileOptions
from millpond.stores.files.source_files import Batch, SourceFile
from millpond.stores.files.surroundings import Surroundings
from millpond.stores.store import Lake

_OWN_NAME = re.compile(r"part-[0-9a-f]{32}")


class ParquetOptions(FileOptions):
    """How Parquet files are read and written."""

    ignored_settings = "datetime_rebase_mode merge_schema"
    reading_settings = "truncate_to_microseconds"
    writing_settings = "compression"

    compression: Literal["snappy", "zstd", "gzip", "lz4", "uncompressed", "none"] = "snappy"
    """The codec."""
    datetime_rebase_mode: Literal["CORRECTED"] = "CORRECTED"
    """Accepted; dates are in the Gregorian calendar, unless a file says that Spark wrote it in the old one."""
    truncate_to_microseconds: bool = False
    """On reading, drop the digits of a second beyond the sixth. Otherwise they are an error, unless they are zeros."""
    merge_schema: bool = True
    """Accepted; the columns of all files are always united."""


class ParquetFileDataObject(FileStore):
    """Parquet files. Their columns are united by name, and types that differ must widen without loss."""

    pattern: ClassVar[str] = "*.parquet*"
    extensions: ClassVar[tuple[str, ...]] = (".parquet",)
    grows_columns: ClassVar[bool] = False
    """Whether all files of a read may be older than a column."""

    parquet_options: ParquetOptions = ParquetOptions.model_construct()
    """Options for reading and writing."""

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
        readable = dict(zip(paths, paths, strict=True))
        for layout in layouts:
            if layout.nanosecond_columns and self.parquet_options.truncate_to_microseconds:
                copy = partial(_truncated_copy, lake.scratch.folder(), layout.nanosecond_columns)
                readable.update(zip(layout.files, lake.engine.each(copy, layout.files), strict=True))
                continue
            for name in layout.nanosecond_columns:
                search = partial(first_sub_microsecond, name=name)
                for found in filter(None, lake.engine.spread(search, layout.files) if schema.find(name) else ()):
                    message = f"{_shown(files, found[0])}: column '{name}': {found[1]} is finer than a microsecond"
                    raise DataError(message, self.origin, "set the option truncateToMicroseconds = true")
        # Spark itself reads its old calendar rightly.
        calendars = _calendars(layouts) if lake.engine is lake.embedded else {}
        groups: dict[LegacyCalendar | None, list[SourceFile]] = {}
        for file in files:
            groups.setdefault(calendars.get(file.path), []).append(file)
        batches = []
        for calendar, group in groups.items():
            rows = lake.engine.read_parquet([readable[file.path] for file in group], schema, numbered=True)
            batches.append(Batch(group, rebased(lake.engine, rows, calendar, f"'{self.id}'") if calendar else rows))
        return batches

    def encode(self, lake: Lake, rows: Frame, folder: Path, output: WriteOptions) -> list[WrittenFile]:
        compression = self.parquet_options.compression.replace("none", "uncompressed")
        return lake.engine.write(rows, folder, replace(output, compression=compression))


def _truncated_copy(folder: Path, names: Sequence[str], path: str) -> str:
    """A copy in which these columns hold whole microseconds. Left to the engines, one rounds and the other cuts."""
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    copy = fresh_path(folder, ".parquet")
    with pq.ParquetFile(path) as file, pq.ParquetWriter(copy, file.schema_arrow, compression="lz4") as writer:
        for batch in file.iter_batches():
            for index in map(batch.schema.get_field_index, names):
                whole = pc.floor_temporal(batch[index], unit="microsecond")
                batch = batch.set_column(index, batch.schema.field(index), whole)
            writer.write_batch(batch)
    return str(copy)


def _calendars(layouts: Sequence[ParquetLayout]) -> dict[str, LegacyCalendar | None]:
    """By path. Files without dates, and those that the embedded engine has named, are spared the look."""
    calendars = {}
    for layout in layouts:
        has_dates = re.search("date|timestamp", str(layout.schema))
        if has_dates and (paths := [path for path in layout.files if not _OWN_NAME.search(path)]):
            for path, metadata in spark_metadata(paths).items():
                calendars[path] = legacy_calendar(metadata, has_int96=layout.has_int96)
    return calendars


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
    if declared and not may_lack:
        _refuse_renamed(files, declared)
    return schema


def _refuse_renamed(files: Sequence[tuple[str, Schema]], declared: Schema) -> None:
    """Raises if some files lack a declared column, and have one in its place that the other files lack."""
    layouts = {tuple(name.lower() for name in own.names): shown for shown, own in files}
    for column in declared.names if len(layouts) > 1 else ():
        beside = {name for names in layouts if column.lower() in names for name in names}
        for names, shown in layouts.items():
            new = [name for name in names if name not in beside and not declared.find(name)]
            if new and column.lower() not in names:
                message = f"{shown} lacks the column '{column}', and has '{new[0]}', which the schema lacks"
                hint = f"add '{new[0]}' to 'schema'; if it is the new name, take either with coalesce in a transformer"
                raise DataError(message, hint=hint)


def _shown(files: Sequence[SourceFile], path: str) -> str:
    return next((file.shown for file in files if file.path == path), path)
