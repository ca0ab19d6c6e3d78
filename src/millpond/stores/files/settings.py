"""The settings that all file data objects share, and the methods that a format supplies."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from pydantic import Field as Setting

from millpond.diagnostics import Diagnostic, RunError
from millpond.engines import Frame, WriteOptions, WrittenFile
from millpond.model import Local, Settings
from millpond.model.durations import parse_duration
from millpond.sql.types import STRING, Field, Schema
from millpond.stores.change import SaveMode
from millpond.stores.columns.evolution import differences
from millpond.stores.columns.schemas import lacking_providers, read_schema
from millpond.stores.connections import FileConnection
from millpond.stores.files.folders import Folder, location_problems, open_folder
from millpond.stores.files.layouts import PartitionLayout
from millpond.stores.files.repartition import Repartition
from millpond.stores.files.source_files import Batch, SourceFile
from millpond.stores.files.subfolders import unread_file
from millpond.stores.files.surroundings import Surroundings
from millpond.stores.setting_checks import missing_columns
from millpond.stores.store import Ability, Lake, Store


class FileOptions(Settings):
    """Which files are read."""

    ignored_settings = "recursive_file_lookup"  # Files that it brings in are deliveries like any other.
    reading_settings = "path_glob_filter"

    path_glob_filter: str = "*"
    """Only files whose name fits this pattern, such as `*.csv`."""
    recursive_file_lookup: bool = False
    """Also files in folders that are not partitions. Unless it is set, such files fail the read."""


class FileSettings(Store):
    """All of a file data object but opening it, so that the code which reads and writes it can depend on this."""

    ignored_settings = "path save_mode connection_id files_are_collected settle_time replace_other_files"
    reading_settings = "filename_column"
    writing_settings = "spark_repartition"
    abilities: ClassVar[frozenset[Ability]] = frozenset({"read rows", "write rows", "read files", "write files"})
    keeps_marks: ClassVar[bool] = True
    pattern: ClassVar[str] = "*"
    """The names of its files, for FileTransferAction."""
    extensions: ClassVar[tuple[str, ...]] = ()
    """A path that ends in one of these names a file."""
    has_fields: ClassVar[bool] = False
    """Whether each line of its files has the same number of delimited fields."""

    path: Local
    """A folder, or one file. It may be a URL, such as `s3a://bucket/orders`."""
    partitions: tuple[str, ...] = ()
    """Columns whose values are `name=value` folders."""
    schema_: str | None = Setting(default=None, alias="schema")
    """All columns and their types, as DDL such as `id int, name string`, or `PROVIDER#file`."""
    save_mode: SaveMode = "Overwrite"
    """What a write does to the files that are there."""
    connection_id: str | None = None
    """A HadoopFileConnection or an SFtpFileRefConnection."""
    filename_column: str | None = None
    """On reading, adds a column of this name with the URL of each row's file."""
    spark_repartition: Repartition | None = None
    """How many files are written, in which order and under which name."""
    files_are_collected: bool = False
    """Another program takes the files away, so an empty folder does not put an increment's cursor in doubt."""
    settle_time: str | None = None
    """A file is complete once unchanged for this long, such as `2 minutes`. Without it, once it is closed."""
    replace_other_files: bool = False
    """Let an overwrite delete files in the folder that Millpond did not write."""

    def decode(
        self, lake: Lake, files: Sequence[SourceFile], schema: Schema | None, around: Surroundings
    ) -> list[Batch]:
        """Reads files as rows, in the columns of `schema` if those are declared. All batches have the same columns."""
        raise NotImplementedError

    def encode(self, lake: Lake, rows: Frame, folder: Path, output: WriteOptions) -> list[WrittenFile]:
        """Writes rows, whose partition columns are text, as the `partitions` and `one_file` of `output` say."""
        raise NotImplementedError

    def peek(self, lake: Lake, files: Sequence[SourceFile]) -> Schema | None:
        """The columns, if headers or footers tell them."""
        return None

    @property
    def file_options(self) -> FileOptions:
        """The options that say which of its files are read."""
        return FileOptions.model_construct()

    @property
    def has_lines(self) -> bool:
        """Whether its rows are lines of text, of which one that is cut off still looks like a row."""
        return False

    @property
    def codec(self) -> str | None:
        """The compression that is applied to each file as a whole, if any."""
        return None

    @property
    def layout_setting(self) -> str | None:
        """The setting that holds a layout, if its partitions are not `name=value` folders."""
        return None

    @property
    def layout(self) -> PartitionLayout | None:
        """How partition values stand in its file names, if not as `name=value` folders."""
        return PartitionLayout(getattr(self, self.layout_setting), self.partitions) if self.layout_setting else None

    @property
    def name_pattern(self) -> str:
        """The pattern of the file names that a transfer takes."""
        return self.pattern

    @property
    def partition_columns(self) -> Sequence[str]:
        return self.partitions

    @property
    def mode(self) -> SaveMode:
        return self.save_mode

    @property
    def has_increments(self) -> bool:
        return True

    def location(self, lake: Lake) -> Path | str:
        if connection := lake.connection(self, FileConnection):
            return connection.locate(lake, self.path, self.origin_of("path"))
        return lake.locate(self.path, None, self.origin_of("path"))

    def address(self, lake: Lake) -> str:
        address = super().address(lake)
        glob = self.file_options.path_glob_filter
        return address if glob == "*" else f"{address}/{glob}"

    @property
    def is_drained(self) -> bool:
        return self.files_are_collected

    def folder(self, lake: Lake) -> Folder:
        """The folder of its files. Nothing is reached until that is used."""
        name = re.sub(r"\.(gz|bz2|xz|zip|zst)\Z", "", (self.path or "").lower())
        is_many = self.partitions or self.spark_repartition or self.mode == "Append"
        may_be_file = name.endswith(self.extensions) and not is_many
        location = self.location(lake)
        connection = lake.connection(self, FileConnection)
        if connection and (connect := connection.connector(lake, location)):
            return Folder(lake, location, connect, may_be_file=may_be_file)
        return open_folder(lake, location, may_be_file=may_be_file)

    def declared_schema(self, lake: Lake) -> Schema | None:
        schema = read_schema(self, "schema_", lake.pipeline)
        return schema and self.with_filename(self.with_partitions(schema))

    def with_partitions(self, schema: Schema) -> Schema:
        """The schema with any partition column that it lacks, as text."""
        return _with(schema, self.partitions)

    def without_partitions(self, schema: Schema) -> Schema:
        """The schema less the partition columns, which files do not hold."""
        return _without(schema, self.partitions)

    def with_filename(self, schema: Schema) -> Schema:
        """The schema with the `filenameColumn`, if there is one."""
        return _with(schema, [self.filename_column]) if self.filename_column else schema

    def without_filename(self, schema: Schema) -> Schema:
        """The schema less the `filenameColumn`."""
        return _without(schema, [self.filename_column]) if self.filename_column else schema

    def problems(self) -> Iterator[Diagnostic]:
        yield from super().problems()
        if self.save_mode == "Merge" and not self.can("change rows"):
            yield self.problem("save_mode", "files cannot be merged into", "use a DeltaLakeTableDataObject")
        if "*" in (self.path or ""):
            yield self.problem("path", "a path is no pattern", "name the folder, and set the option pathGlobFilter")
        if self.settle_time is not None and not parse_duration(self.settle_time):
            yield self.problem("settle_time", f"'{self.settle_time}' is no duration", 'such as "2 minutes"')
        try:
            _ = self.layout
        except ValueError as error:
            yield self.problem(self.layout_setting or "", f"this layout does not work: {error}")

    def lacks(self) -> Iterator[Diagnostic]:
        yield from super().lacks()
        yield from lacking_providers(self, "schema_")

    def check(self, lake: Lake) -> Iterator[Diagnostic]:
        yield from super().check(lake)
        yield from location_problems(lake, self.location(lake), self.origin_of("path"))
        if self.is_local(lake) and self._may_pass_over(lake):
            folder = self.folder(lake)
            with suppress(RunError):  # The run reports a folder that cannot be listed.
                folder.look_for_folders()
                yield from (replace(note, severity="warning") for note in self.unread(folder))

    def _may_pass_over(self, lake: Lake) -> bool:
        is_decided = self.layout_setting or "recursive_file_lookup" in self.file_options.model_fields_set
        return not is_decided and self.id not in lake.pipeline.writers

    def unread(self, folder: Folder) -> Iterator[Diagnostic]:
        """Reports files in the folders that a listing has passed over, unless the project says that it means this."""
        glob = self.file_options.path_glob_filter
        pattern = self.pattern if glob == "*" else glob
        if self._may_pass_over(folder.lake) and (name := unread_file(folder, self.id, pattern)):
            message = f"'{self.id}' has files in subfolders, such as {folder.show(name)}, which it would not read"
            hint = (
                "set the option recursiveFileLookup = true to read them; if they are not meant to be read, "
                "set it to false, or start their folder's name with _"
            )
            yield self.problem("path", message, hint)

    def write_problems(self, lake: Lake, schema: Schema) -> Iterator[Diagnostic]:
        yield from super().write_problems(lake, schema)
        if (declared := self.declared_schema(lake)) and (found := differences(self.with_filename(schema), declared)):
            yield self.problem("schema_", f"the rows for '{self.id}' do not match its schema: {'; '.join(found)}")
        if repartition := self.spark_repartition:
            yield from missing_columns(repartition, "key_cols", repartition.key_cols, schema, "key column")
            yield from missing_columns(repartition, "sort_cols", list(repartition.order), schema, "sort column")


def _with(schema: Schema, names: Sequence[str]) -> Schema:
    return Schema((*schema, *(Field(name, STRING) for name in names if not schema.find(name))))


def _without(schema: Schema, names: Sequence[str]) -> Schema:
    folded = {name.lower() for name in names}
    return Schema(tuple(field for field in schema if field.name.lower() not in folded))
