"""Avro files."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import time
from pathlib import Path
from typing import Any, ClassVar, Literal
from uuid import UUID

from millpond.diagnostics import DataError, Diagnostic, MillpondError, import_extra
from millpond.engines import Frame, WriteOptions, WrittenFile
from millpond.sql import types as t
from millpond.stores.files.base import FileStore
from millpond.stores.files.formats.conversion import fields_with_leaves
from millpond.stores.files.formats.packing import open_bytes
from millpond.stores.files.formats.parquet import united
from millpond.stores.files.formats.records import Record, park, write_each
from millpond.stores.files.settings import FileOptions
from millpond.stores.files.source_files import Batch, SourceFile
from millpond.stores.files.surroundings import Surroundings
from millpond.stores.schema_files.avro import from_avro, to_avro
from millpond.stores.store import Lake

_SMALL = (t.TINYINT, t.SMALLINT)


class AvroOptions(FileOptions):
    """How Avro files are written."""

    writing_settings = "compression record_name record_namespace"

    compression: Literal["snappy", "deflate", "bzip2", "xz", "uncompressed"] = "snappy"
    """The codec."""
    record_name: str = "topLevelRecord"
    """The name of the schema's record."""
    record_namespace: str = ""
    """Its namespace."""


class AvroFileDataObject(FileStore):
    """Avro files. Their columns are united by name, and types that differ must widen without loss."""

    pattern: ClassVar[str] = "*.avro*"
    extensions: ClassVar[tuple[str, ...]] = (".avro",)

    avro_options: AvroOptions = AvroOptions.model_construct()
    """Options for writing."""

    @property
    def file_options(self) -> AvroOptions:
        return self.avro_options

    def peek(self, lake: Lake, files: Sequence[SourceFile]) -> t.Schema:
        return united([(file.shown, _columns(file)) for file in files], None)

    def decode(
        self, lake: Lake, files: Sequence[SourceFile], schema: t.Schema | None, around: Surroundings
    ) -> list[Batch]:
        columns = [_columns(file) for file in files]
        # Avro has no small integers, so those that we wrote come back as int.
        as_written = schema and fields_with_leaves(schema, lambda type_: t.INT if type_ in _SMALL else type_)
        told = [
            (file.shown, schema if schema and file.is_written and own == as_written else own)
            for file, own in zip(files, columns, strict=True)
        ]
        schema = self.without_partitions(united(told, schema))
        folder = lake.scratch.folder()
        own = [self.without_partitions(columns) for _, columns in told]
        paths = lake.engine.each(lambda n: park(folder, own[n], _records(files[n])), range(len(files)))
        return [Batch(files, lake.engine.read_parquet(paths, schema, numbered=True))]

    def encode(self, lake: Lake, rows: Frame, folder: Path, output: WriteOptions) -> list[WrittenFile]:
        options = self.avro_options

        def write(path: Path, schema: t.Schema, records: Iterator[Record]) -> None:
            fastavro = import_extra("fastavro", extra="avro")
            name = f"{options.record_namespace}.{options.record_name}".lstrip(".")
            with path.open("wb") as file:
                fastavro.writer(
                    file, to_avro(schema, name), records, options.compression.replace("uncompressed", "null")
                )

        return write_each(lake, rows, folder, output, ".avro", write)

    def write_problems(self, lake: Lake, schema: t.Schema) -> Iterator[Diagnostic]:
        yield from super().write_problems(lake, schema)
        try:
            to_avro(self.without_partitions(schema))
        except ValueError as error:
            yield Diagnostic(f"cannot write '{self.id}': {error}", None, "change the column in a transformer")


@contextmanager
def _reading(file: SourceFile) -> Iterator[Any]:
    fastavro = import_extra("fastavro", extra="avro")
    try:
        with open_bytes(file) as stream:
            yield fastavro.reader(stream)
    except MillpondError:
        raise
    except Exception as error:  # Damaged bytes surface as whatever the decoder trips over.
        raise DataError(f"{file.shown} cannot be read as Avro: {error or 'it is cut off'}") from error


def _columns(file: SourceFile) -> t.Schema:
    with _reading(file) as reader:
        if not isinstance(schema := from_avro(reader.writer_schema), t.StructType):
            raise DataError(f"{file.shown} holds values of the type {schema}, not records")
        return schema


def _records(file: SourceFile) -> Iterator[Record]:
    with _reading(file) as reader:
        has_objects = any(f"'{name}" in str(reader.writer_schema) for name in ("uuid'", "time-"))
        yield from map(_with_text, reader) if has_objects else reader


def _with_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_text(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_with_text, value))
    return str(value) if isinstance(value, UUID | time) else value
