"""Excel workbooks."""

from __future__ import annotations

import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

from pydantic import Field as Setting

from millpond.diagnostics import DataError, Diagnostic
from millpond.engines import Frame, WriteOptions, WrittenFile
from millpond.sql import types as t
from millpond.stores.files.base import FileStore
from millpond.stores.files.formats import headers
from millpond.stores.files.formats.conversion import convert, fields_with_leaves
from millpond.stores.files.formats.csv import not_flat
from millpond.stores.files.formats.format_inference import (
    Declared,
    FileSpellings,
    Style,
    ValueFormats,
    detect_spellings,
    leaf_types,
)
from millpond.stores.files.formats.headers import CellRow, Header
from millpond.stores.files.formats.records import Record, park, write_each
from millpond.stores.files.formats.source_spellings import SourceSpellings, source_spellings
from millpond.stores.files.formats.text_options import pattern_problems
from millpond.stores.files.formats.workbooks import Sheet, cell_text, column_number, read_sheets, write_workbook
from millpond.stores.files.settings import FileOptions
from millpond.stores.files.source_files import Batch, SourceFile
from millpond.stores.files.surroundings import Surroundings
from millpond.stores.store import Lake

_ALL_SHEETS = "*"
"""No sheet can have this name."""
_USUAL_TIMESTAMP = Style(("dd-MM-yyyy HH:mm:ss",))
_KINDS: dict[type, t.DataType] = {float: t.DOUBLE, int: t.DOUBLE, bool: t.BOOLEAN, date: t.DATE, datetime: t.TIMESTAMP}


class ExcelOptions(FileOptions):
    """Where the table is in a workbook."""

    ignored_settings = "max_rows_in_memory excerpt_size"
    reading_settings = "row_limit infer_schema decimal_separator truncate_to_microseconds treat_empty_values_as_nulls"

    sheet_name: str | None = None
    """Without it, the first visible sheet. `"*"` adds the visible ones that have the same header."""
    num_lines_to_skip: int | None = Setting(default=None, ge=0)
    """Rows above the header. Without it, a title is passed over where it is certain to be one."""
    start_column: str | None = Setting(default=None, pattern=r"^[A-Za-z]{1,3}$")
    """The letters of the first column."""
    end_column: str | None = Setting(default=None, pattern=r"^[A-Za-z]{1,3}$")
    """The letters of the last column."""
    row_limit: int | None = Setting(default=None, ge=0)
    """Read only this many rows below the header."""
    use_header: bool = True
    """Whether the first row names the columns."""
    infer_schema: bool = True
    """Without a schema, columns take the type of their cells. Otherwise they are text."""
    date_format: str | None = None
    """A Spark pattern for dates that were typed as text."""
    timestamp_format: str | None = None
    """A Spark pattern for timestamps that were typed as text. Without it, what they prove or `dd-MM-yyyy HH:mm:ss`."""
    decimal_separator: Literal[".", ","] | None = None
    """For numbers such as `1,234` that were typed as text."""
    truncate_to_microseconds: bool = False
    """In timestamps that were typed as text, drop the digits of a second beyond the sixth."""
    treat_empty_values_as_nulls: bool = True
    """Whether a cell with empty text is null, as an empty cell is."""
    max_rows_in_memory: int | None = None
    """Accepted; it only tunes the JVM."""
    excerpt_size: int | None = None
    """Accepted; types are inferred from all rows."""

    def problems(self) -> Iterator[Diagnostic]:
        yield from pattern_problems(self, "date_format", "timestamp_format")
        if self.end_column and column_number(self.start_column or "A") > column_number(self.end_column):
            yield self.problem("end_column", "this column is before 'startColumn'")


class _Table:
    """The rows of one file: those of one sheet, or of all that have the same header."""

    def __init__(self, file: SourceFile, options: ExcelOptions, known: Sequence[str] | None) -> None:
        self.file = file
        self._takes_all = takes_all = options.sheet_name == _ALL_SHEETS
        end = options.end_column and column_number(options.end_column) + 1
        columns = slice(column_number(options.start_column or "A"), end or None)
        sheets = read_sheets(file, None if takes_all else options.sheet_name, columns)
        first = next(sheets)
        if first.width < 2:
            sheets = iter(others := list(sheets))
            if table := next((one.name for one in others if one.width > 1), None):
                message = f"{file.shown}: the sheet '{first.name}' may be a cover, with the table on '{table}'"
                raise DataError(message, hint="set the option sheetName")
        self._parts = [_SheetRows(file, first, options, known)]
        self.header = self._parts[0].header
        for sheet in sheets if takes_all or options.use_header else ():
            with suppress(DataError):  # Then it has no such header.
                part = _SheetRows(file, sheet, options, known or self.header.names)
                if part.has_rows and sorted(part.header.names) == sorted(self.header.names):
                    self._parts.append(part)
        if len(self._parts) > 1 and not takes_all:
            names = ", ".join(f"'{part.name}'" for part in self._parts)
            hint = f'set the option sheetName to one of them, or to "{_ALL_SHEETS}" for the rows of all'
            raise DataError(f"{file.shown}: the sheets {names} have the same header", hint=hint)

    def rows(self) -> Iterator[tuple[str, list[Any]]]:
        """Each with its place."""
        for part in self._parts:
            shown = f"{self.file.shown}[{part.name}]" if self._takes_all else self.file.shown
            yield from part.rows(shown, self.header.names)


class _SheetRows:
    """The cells of one sheet, between its title and its row limit."""

    def __init__(self, file: SourceFile, sheet: Sheet, options: ExcelOptions, known: Sequence[str] | None) -> None:
        self.file = file
        self.name = sheet.name
        self._options = options
        self._sheet = sheet
        self._first = (options.num_lines_to_skip or 0) + 1
        texts = (CellRow(line, list(map(cell_text, cells))) for line, cells in self._sheet.rows(self._first))
        top = list(islice((row for row in texts if headers.filled(row.cells)), headers.SAMPLE_ROWS))
        self.header = self._header(top, known) if top else Header((), ())
        self.has_rows = any(row.line >= self._first for row in top)

    def _header(self, top: Sequence[CellRow], known: Sequence[str] | None) -> Header:
        options = self._options
        shown = self.file.shown
        if not options.use_header:
            names = tuple(known or (f"_c{n}" for n in range(len(top[0].cells))))
            return Header(names, tuple(range(len(names))))
        is_told = self.file.is_written or options.num_lines_to_skip is not None
        index = 0 if is_told else headers.header_index(top, known, shown, "the option numLinesToSkip")
        self._first = top[index].line + 1
        names, positions = headers.header_of(top[index], top[index + 1 :], shown)
        near = headers.respelled(names, known or ())
        names = headers.respelled([name if name in (known or ()) else _cleaned(name) for name in near], known or ())
        headers.header_of(CellRow(top[index].line, names), (), shown)
        return Header(names, positions)

    def rows(self, shown: str, names: Sequence[str]) -> Iterator[tuple[str, list[Any]]]:
        positions = [self.header.positions[self.header.names.index(name)] for name in names]
        empty = "" if self._options.treat_empty_values_as_nulls else None
        for line, cells in islice(self._sheet.rows(self._first), self._options.row_limit):
            count = sum(cell is not None and not (isinstance(cell, str) and not cell.strip()) for cell in cells)
            values = [cells[position] if position < len(cells) else None for position in positions]
            if count > len(values) - values.count(None):
                message = f"{shown}:{line}: the row has a value in a column that has no name"
                raise DataError(message, hint="name the column, or set the option endColumn")
            if self.file.is_written:
                yield f"{shown}:{line}", values
            elif count:
                yield f"{shown}:{line}", [None if value == empty else value for value in values]


class _Copy(NamedTuple):
    """The cells of a workbook as text in a Parquet file."""

    file: SourceFile
    path: str
    spellings: FileSpellings | None
    formats: ValueFormats


class ExcelFileDataObject(FileStore):
    """One sheet of each `.xlsx`, `.xls`, `.xlsb` or `.ods` file. It writes `.xlsx`, and never a formula."""

    pattern: ClassVar[str] = "*.xls*"
    extensions: ClassVar[tuple[str, ...]] = (".xlsx",)

    excel_options: ExcelOptions = ExcelOptions.model_construct()
    """Where the table is."""

    @property
    def file_options(self) -> ExcelOptions:
        return self.excel_options

    def decode(
        self, lake: Lake, files: Sequence[SourceFile], schema: t.Schema | None, around: Surroundings
    ) -> list[Batch]:
        folder = lake.scratch.folder()
        read = partial(self._park, folder, schema, None)
        # Without a schema, how a file's columns are spelled depends on the files before it.
        shares = lake.engine.spread(read, files) if schema else [lake.engine.run_task(partial(read, files))]
        copies = [one for parked, _ in shares for one in parked]
        groups: dict[ValueFormats, dict[str, SourceFile]] = defaultdict(dict)
        for copy in self._respelled(lake, copies, schema, around) if schema else copies:
            groups[copy.formats][copy.path] = copy.file

        def infer(others: Sequence[SourceFile]) -> t.Schema:
            return self._schema(lake.engine.run_task(partial(read, others))[1])

        schema = schema or around.settle(self._schema(shares[0][1]), infer)
        batches = []
        for formats, parked in groups.items():
            group = list(parked.values())
            raw = lake.engine.read_parquet(list(parked), fields_with_leaves(schema), numbered=True)
            locate = partial(self._locate, group, schema.names)
            batches.append(Batch(group, convert(lake.engine, raw, schema, formats, locate, self.origin_of("schema_"))))
        return batches

    def _respelled(self, lake: Lake, copies: Sequence[_Copy], schema: t.Schema, around: Surroundings) -> list[_Copy]:
        """Copies those files again whose text means something else beside the other files than alone."""

        def detect(file: SourceFile) -> FileSpellings | None:
            return self._spellings(_Table(file, self.excel_options, schema.names), schema)

        source = source_spellings(lake.engine, [one.spellings for one in copies if one.spellings], around, detect)
        kept = [one for one in copies if _formats(source, one.spellings, schema) == one.formats]
        kept_paths = {one.path for one in kept}
        stale = [one.file for one in copies if one.path not in kept_paths]
        shares = lake.engine.spread(partial(self._park, lake.scratch.folder(), schema, source), stale)
        return [*kept, *(one for parked, _ in shares for one in parked)]

    def _park(
        self, folder: Path, schema: t.Schema | None, source: SourceSpellings | None, files: Sequence[SourceFile]
    ) -> tuple[list[_Copy], dict[str, set[t.DataType]]]:
        """The cells of each file as text in a Parquet file, and the kinds of each column's cells."""
        parked = []
        kinds = dict[str, set[t.DataType]]()
        for file in files:
            table = _Table(file, self.excel_options, schema.names if schema else list(kinds))
            if not (names := table.header.names):
                continue
            if schema:
                hint = "add the column to the sheet, or read without 'schema', which unites the columns of all files"
                headers.require_same(names, schema.names, file.shown, "the schema", self.origin_of("schema_"), hint)
            spellings = self._spellings(table, schema)
            formats = _formats(source or SourceSpellings(filter(None, [spellings])), spellings, schema)
            found = [kinds.setdefault(name, set()) for name in names]
            text = t.Schema(tuple(t.Field(name, t.STRING) for name in names))
            parked.append(_Copy(file, park(folder, text, _texts(table, schema, formats, found)), spellings, formats))
        return parked, kinds

    def _spellings(self, table: _Table, schema: t.Schema | None) -> FileSpellings | None:
        """Of the cells that were typed as text."""
        if not schema or table.file.is_written:
            return None
        options = self.excel_options
        names = [name.lower() for name in table.header.names]
        declared = Declared(
            options.date_format,
            options.timestamp_format,
            options.timestamp_format,
            options.decimal_separator,
            options.truncate_to_microseconds,
        )
        cells = (pair for _, values in table.rows() for pair in zip(names, values, strict=True))
        texts = (pair for pair in cells if isinstance(pair[1], str))
        shown = table.file.shown
        return detect_spellings(texts, leaf_types(schema), declared, shown, sample=sys.maxsize, assumes_point=False)

    def _schema(self, kinds: dict[str, set[t.DataType]]) -> t.Schema:
        return t.Schema(tuple(t.Field(name, self._type(found)) for name, found in kinds.items()))

    def _type(self, kinds: set[t.DataType]) -> t.DataType:
        if not kinds and self.excel_options.infer_schema:
            return t.VOID
        if kinds == {t.DATE, t.TIMESTAMP}:
            kinds = {t.TIMESTAMP}
        return next(iter(kinds)) if len(kinds) == 1 and self.excel_options.infer_schema else t.STRING

    def _locate(self, files: Sequence[SourceFile], known: Sequence[str], column: str, value: str) -> str | None:
        for table in (_Table(file, self.excel_options, known) for file in files):
            for place, values in table.rows():
                cell = dict(zip(table.header.names, values, strict=True)).get(column)
                if value in (cell_text(cell), cell_text(cell, as_shown=True)):
                    return place
        return None

    def encode(self, lake: Lake, rows: Frame, folder: Path, output: WriteOptions) -> list[WrittenFile]:
        options = self.excel_options
        zone = lake.engine.session.time_zone
        scratch = lake.scratch.folder()

        def write(path: Path, schema: t.Schema, records: Iterator[Record]) -> None:
            header = schema.names if options.use_header else None
            write_workbook(path, options.sheet_name, header, records, zone, scratch)

        return write_each(lake, rows, folder, replace(output, one_file=True), ".xlsx", write)

    def write_problems(self, lake: Lake, schema: t.Schema) -> Iterator[Diagnostic]:
        yield from super().write_problems(lake, schema)
        yield from not_flat(self, schema, "Excel")
        options = self.excel_options
        for field in ("start_column", "end_column", "num_lines_to_skip", "row_limit"):
            if getattr(options, field):
                yield options.problem(field, f"'{self.id}' is written, and this option is only for reading")
        if options.sheet_name is not None and not re.fullmatch(r"(?!')[^][:*?/\\]{1,31}(?<!')", options.sheet_name):
            yield options.problem("sheet_name", "a sheet's name has 1 to 31 characters, and none of [ ] : * ? / \\")


def _formats(source: SourceSpellings, spellings: FileSpellings | None, schema: t.Schema | None) -> ValueFormats:
    if not (spellings and schema):
        return ValueFormats()
    usual = {name.lower(): _USUAL_TIMESTAMP for name, type_ in schema if type_ in (t.TIMESTAMP, t.TIMESTAMP_NTZ)}
    return ValueFormats(spellings.declared, tuple((usual | dict(source.formats(spellings).found)).items()))


def _texts(
    table: _Table, schema: t.Schema | None, formats: ValueFormats, kinds: Sequence[set[t.DataType]]
) -> Iterator[Record]:
    """Also notes the kinds of each column's cells."""
    names = table.header.names
    is_exact = [not schema or (schema.find(name) or (name, None))[1] in (t.DOUBLE, t.FLOAT) for name in names]
    has_comma = [formats.style(name).separator == "," for name in names]
    for _, values in table.rows():
        record = {}
        for name, value, found, exact, comma in zip(names, values, kinds, is_exact, has_comma, strict=True):
            if (text := cell_text(value, as_shown=not exact)) is not None:
                record[name] = text.replace(".", ",") if comma and isinstance(value, float) else text
                if type(value).__name__ != "CellError":
                    found.add(_KINDS.get(type(value), t.STRING))
        yield record


def _cleaned(name: str) -> str:
    """As SDLB names columns: `Unit Price` and `unitPrice` become `unit_price`. Letters of any alphabet stay."""
    joined = re.sub(r"[\s.-]", "_", unicodedata.normalize("NFC", name))
    plain = "".join(sign for sign in joined if sign == "_" or unicodedata.category(sign).startswith(("L", "M", "Nd")))
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", plain).lower() if plain.strip("_") else name
