"""CSV files that need not agree with their schema."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import Field as Setting

from millpond.diagnostics import DataError, Diagnostic
from millpond.engines import FILE_NUMBER, CsvDialect, Frame, trees
from millpond.engines.scratch import fresh_path
from millpond.sql.trees import call, literal
from millpond.sql.types import STRING, Schema
from millpond.stores.files.formats import headers
from millpond.stores.files.formats.conversion import convert, is_filled, parse
from millpond.stores.files.formats.csv import (
    CsvFileDataObject,
    Member,
    cleaned,
    locate,
    spellings_of,
    spellings_of_other,
)
from millpond.stores.files.formats.csv_layout import Inspector
from millpond.stores.files.formats.csv_options import CsvOptions
from millpond.stores.files.formats.csv_syntax import syntax_of
from millpond.stores.files.formats.format_inference import SAMPLE_VALUES, FileSpellings, ValueFormats
from millpond.stores.files.formats.source_spellings import source_spellings
from millpond.stores.files.source_files import Batch, SourceFile
from millpond.stores.files.surroundings import Surroundings
from millpond.stores.store import Lake

_RECORD = "_mp_record"
_FAULT = "_mp_fault"


class RelaxedCsvOptions(CsvOptions):
    """How CSV files are laid out, and what becomes of bad rows."""

    mode: Literal["FAILFAST", "PERMISSIVE", "DROPMALFORMED"] = "PERMISSIVE"  # type: ignore[assignment]
    """A bad row fails the read, unless it is dropped, or kept because the schema has a column for it."""
    column_name_of_corrupt_record: str = "_corrupt_record"
    """The column that gets the text of a bad row. With `_msg` after it, the one that gets the cause."""


class RelaxedCsvFileDataObject(CsvFileDataObject):
    """CSV files whose headers differ. Columns that a file lacks are null, and those beyond the schema are left out."""

    schema_: str = Setting(alias="schema")
    """The columns to read, as DDL such as `id int, name string`."""
    csv_options: RelaxedCsvOptions = RelaxedCsvOptions.model_construct()
    """The layout of the files."""
    treat_missing_columns_as_corrupt: bool = False
    """The rows of a file that lacks a column are bad."""
    treat_superfluous_columns_as_corrupt: bool = False
    """The rows of a file with a column beyond the schema are bad."""

    def problems(self) -> Iterator[Diagnostic]:
        yield from super().problems()
        if not self.csv_options.header:
            yield self.csv_options.problem("header", "relaxed files are matched by their header, so they need one")

    @property
    def _extras(self) -> tuple[str, str]:
        name = self.csv_options.column_name_of_corrupt_record.lower()
        return name, f"{name}_msg"

    def decode(
        self, lake: Lake, files: Sequence[SourceFile], schema: Schema | None, around: Surroundings
    ) -> list[Batch]:
        assert schema
        options = self.csv_options
        columns = Schema(tuple(field for field in schema if field.name.lower() not in self._extras))
        is_strict = options.mode == "FAILFAST" or (options.mode == "PERMISSIVE" and columns == schema)
        inspector = Inspector(options, columns.names)
        folder = lake.scratch.folder()
        sample = max(SAMPLE_VALUES // len(files), 200)

        def copy(file: SourceFile) -> tuple[FileSpellings, Member] | None:
            if not (layout := inspector.layout(file)):
                return None
            layout = layout._replace(names=headers.respelled(layout.names, columns.names))
            member = Member(file, layout, str(fresh_path(folder, ".csv")))
            self._copy(inspector, member, columns.names, is_strict=is_strict)
            return spellings_of(inspector, columns, file, layout, sample), member

        copied = list(filter(None, lake.engine.each(copy, files)))
        detect = partial(spellings_of_other, inspector, columns, columns.names)
        source = source_spellings(lake.engine, [spellings for spellings, _ in copied], around, detect)
        groups: dict[ValueFormats, list[Member]] = {}
        for spellings, member in copied:
            groups.setdefault(source.formats(spellings), []).append(member)
        batches = []
        for formats, members in groups.items():
            paths = [member.path for member in members]
            names = (*columns.names, _RECORD, _FAULT)
            text = lake.engine.read_csv(paths, names, CsvDialect(header=False), numbered=True)
            values = [
                trees.named(cleaned(trees.column(n), options, False, options.null_value), n) for n in columns.names
            ]
            text = lake.engine.select(text, *values, *map(trees.column, (_RECORD, _FAULT, FILE_NUMBER)))
            if is_strict:
                place = partial(_locate, inspector, members)
                rows = convert(lake.engine, text, schema, formats, place, self.origin_of("schema_"))
            else:
                rows = self._lenient(lake, text, schema, formats)
            batches.append(Batch([member.file for member in members], rows))
        return batches

    def _copy(self, inspector: Inspector, member: Member, names: Sequence[str], *, is_strict: bool) -> None:
        """Writes its rows in the columns of the schema, each followed by its text and its fault."""
        file, layout, path = member
        positions = dict(zip(layout.names, layout.positions, strict=True))
        missing = [n for n in names if n not in positions]
        extra = [n for n in layout.names if n not in names]
        if len(missing) == len(names):
            raise DataError(f"{file.shown}: the header has none of the schema's columns", self.origin_of("schema_"))
        of_file = None
        if missing and self.treat_missing_columns_as_corrupt:
            of_file = f"the header lacks {', '.join(missing)}"
        elif extra and self.treat_superfluous_columns_as_corrupt:
            of_file = f"the header also has {', '.join(extra)}"
        if of_file and is_strict:
            raise DataError(f"{file.shown}:{layout.skipped_lines + 1}: {of_file}", self.origin_of("schema_"))
        wanted = [positions.get(name, -1) for name in names]
        with Path(path).open("w", encoding="utf-8", newline="") as out:
            for line, record in inspector.data(file, layout):
                cells = layout.syntax.split(record)
                fault = of_file
                if layout.is_padded:
                    cells = [(cell or "").lstrip(" ") or None for cell in cells]
                try:
                    inspector.values(file, layout, line, record)
                except DataError as error:
                    if is_strict:
                        hint = f"add {self._extras[0]} to the schema to keep such rows, or set mode = DROPMALFORMED"
                        raise DataError(error.diagnostics[0].message, hint=hint) from error
                    fault = error.diagnostics[0].message.removeprefix(f"{file.shown}:{line}: ")
                values = [cells[position] if 0 <= position < len(cells) else None for position in wanted]
                out.write(f"{syntax_of().join([*values, None if is_strict else record, fault])}\n")

    def _lenient(self, lake: Lake, text: Frame, schema: Schema, formats: ValueFormats) -> Frame:
        zone = lake.engine.session.time_zone
        values = {}
        faults: list[trees.Node] = [trees.column(_FAULT)]
        for name, type_ in schema:
            if name.lower() not in self._extras:
                column = trees.column(name)
                values[name] = column if type_ == STRING else parse(column, type_, formats, name, zone)
                misfits = trees.all_of([is_filled(column), trees.is_null(values[name].copy())])
                faults.append(trees.when(misfits, literal(f"column '{name}' does not fit the type {type_}")))
        fault = call("coalesce", *faults)
        record = trees.when(trees.not_(trees.is_null(fault.copy())), trees.column(_RECORD))
        extras = dict(zip(self._extras, (record, fault.copy()), strict=True))
        columns = [trees.named(values[n] if n in values else extras[n.lower()], n) for n in schema.names]
        kept = trees.is_null(fault) if self.csv_options.mode == "DROPMALFORMED" else None
        return lake.engine.select(text, *columns, trees.column(FILE_NUMBER), where=kept)


def _locate(inspector: Inspector, members: Sequence[Member], column: str, value: str) -> str | None:
    return locate(inspector, [member for member in members if column in member.layout.names], column, value)
