"""Files of any kind."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import ClassVar

from millpond.diagnostics import DataError, Diagnostic
from millpond.engines import FILE_NUMBER, Frame, WriteOptions, WrittenFile
from millpond.sql import types as t
from millpond.stores.files.base import FileStore
from millpond.stores.files.formats.packing import encoding_problems, open_text
from millpond.stores.files.formats.records import Record, park, write_each
from millpond.stores.files.settings import FileOptions
from millpond.stores.files.source_files import Batch, SourceFile
from millpond.stores.files.surroundings import Surroundings
from millpond.stores.store import Ability, Lake

MAX_VALUE_BYTES = 256 * 2**20
_COLUMNS = {
    "text": {"value": t.STRING},
    "binaryfile": {"path": t.STRING, "modificationTime": t.TIMESTAMP, "length": t.BIGINT, "content": t.BINARY},
}


class RawOptions(FileOptions):
    """How `customFormat` reads."""

    wholetext: bool = False
    """For `text`: a row for each file, not for each line."""
    encoding: str = "UTF-8"
    """For `text`: the character set."""

    def problems(self) -> Iterator[Diagnostic]:
        return encoding_problems(self, "encoding")


class RawFileDataObject(FileStore):
    """Files whose bytes are moved as they are by FileTransferAction, or read as lines or as a whole."""

    abilities: ClassVar[frozenset[Ability]] = frozenset({"read files", "write files"})

    file_name: str = "*"
    """A pattern for the names of its files."""
    custom_format: str | None = None
    """`text` gives each line as `value`. `binaryFile` gives `path`, `modificationTime`, `length` and `content`."""
    options: RawOptions = RawOptions.model_construct()
    """Options of that format."""
    custom_partition_layout: str | None = None
    """How partition values stand in the names of folders and files, such as `%town%/sales_%year:[0-9]+%_`."""

    @property
    def name_pattern(self) -> str:
        return self.file_name

    @property
    def file_options(self) -> RawOptions:
        return self.options

    @property
    def layout_setting(self) -> str | None:
        return "custom_partition_layout" if self.custom_partition_layout else None

    @property
    def _format(self) -> str:
        return (self.custom_format or "").lower()

    @property
    def has_lines(self) -> bool:
        return self._format == "text"

    def can(self, ability: Ability) -> bool:
        if ability == "write rows":
            return self._format not in ("", "binaryfile") and not self.custom_partition_layout
        return super().can(ability) or (ability == "read rows" and bool(self._format))

    def lacks(self) -> Iterator[Diagnostic]:
        yield from super().lacks()
        if self._format and self._format not in _COLUMNS:
            is_ours = self._format in ("csv", "json", "parquet", "avro", "xml", "excel")
            hint = f"use type = {self._format.title()}FileDataObject" if is_ours else "there are text and binaryFile"
            yield self.problem("custom_format", f"Millpond has no custom format '{self.custom_format}'", hint)

    def peek(self, lake: Lake, files: Sequence[SourceFile]) -> t.Schema | None:
        columns = _COLUMNS.get(self._format)
        return t.Schema(tuple(t.Field(*column) for column in columns.items())) if columns else None

    def declared_schema(self, lake: Lake) -> t.Schema | None:
        fixed = self.peek(lake, ()) if self.id not in lake.pipeline.writers else None
        return super().declared_schema(lake) or (fixed and self.with_filename(self.with_partitions(fixed)))

    def decode(
        self, lake: Lake, files: Sequence[SourceFile], schema: t.Schema | None, around: Surroundings
    ) -> list[Batch]:
        own = self.peek(lake, files)
        assert own
        if schema and self._format == "text" and [type_ for _, type_ in schema] == [t.STRING]:
            own = schema
        if schema and not set(schema) <= set(own):
            raise DataError(f"the columns of {self.custom_format} are {own}", self.origin_of("schema_"))
        numbered = t.Schema((*(schema or own), t.Field(FILE_NUMBER, t.INT)))
        is_whole = self._format != "text" or self.options.wholetext
        batch_rows = max(1, 2**26 // max(file.stored.size for file in files)) if is_whole else 64
        folder = lake.scratch.folder()
        location = self.location(lake)
        name = own.names[0]

        def records(numbers: Sequence[int]) -> Iterator[Record]:
            for number in numbers:
                file = files[number]
                for record in self._lines(file, name) if self._format == "text" else [self._whole(location, file)]:
                    yield {**record, FILE_NUMBER: number}

        paths = lake.engine.spread(lambda some: park(folder, numbered, records(some), batch_rows), range(len(files)))
        return [Batch(files, lake.engine.read_parquet(paths, numbered))]

    def _lines(self, file: SourceFile, name: str) -> Iterator[Record]:
        with open_text(file, self.options.encoding) as text:
            while line := (text.read if self.options.wholetext else text.readline)(MAX_VALUE_BYTES + 1):
                _require_size(len(line), file)
                yield {name: line if self.options.wholetext else line.rstrip("\r\n")}

    def _whole(self, location: Path | str, file: SourceFile) -> Record:
        name, size, modified_ns = file.stored[:3]
        _require_size(size, file)
        return {
            "path": Path(file.path).as_uri()
            if isinstance(location, Path)
            else f"{location.removesuffix(f'/{name}')}/{name}",
            "modificationTime": datetime.fromtimestamp(modified_ns // 10**6 / 1000, UTC),
            "length": size,
            "content": Path(file.path).read_bytes(),
        }

    def encode(self, lake: Lake, rows: Frame, folder: Path, output: WriteOptions) -> list[WrittenFile]:
        def write(path: Path, schema: t.Schema, records: Iterator[Record]) -> None:
            with path.open("w", encoding=self.options.encoding, newline="") as file:
                for value in (record[schema.names[0]] for record in records):
                    if value is None or "\n" in value or "\r" in value:
                        raise DataError(f"a line of text cannot hold {'null' if value is None else 'a line break'}")
                    try:
                        file.write(f"{value}\n")
                    except UnicodeError as error:
                        raise DataError(f"{self.options.encoding} cannot hold '{value[:200]}'") from error

        return write_each(lake, rows, folder, output, ".txt", write)

    def write_problems(self, lake: Lake, schema: t.Schema) -> Iterator[Diagnostic]:
        yield from super().write_problems(lake, schema)
        types = [type_ for _, type_ in self.without_filename(self.without_partitions(schema))]
        if self._format == "text" and types not in ([t.STRING], [t.UNKNOWN]):
            yield self.problem(
                "custom_format", f"text has one string column, but the rows for '{self.id}' are {schema}"
            )


def _require_size(size: int, file: SourceFile) -> None:
    if size > MAX_VALUE_BYTES:
        raise DataError(f"{file.shown}: one value can hold at most {MAX_VALUE_BYTES // 2**20} MiB")
