"""CSV files."""

from __future__ import annotations

import csv
import gzip
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

from millpond.diagnostics import DataError, Diagnostic, MillpondError, suggest
from millpond.engines import FILE_NUMBER, CsvDialect, Frame, Output, WrittenFile, trees
from millpond.engines.duckdb.engine import MAX_CSV_LINE_BYTES
from millpond.model import Settings
from millpond.sql.types import STRING, UNKNOWN, DecimalType, Field, Primitive, Schema
from millpond.stores.evolution import conform
from millpond.stores.files import Batch, FileStore, SourceFile
from millpond.stores.formats.conversion import Patterns, convert, infer
from millpond.stores.lake import Lake

_DELIMITERS = ",;\t|"


class CsvOptions(Settings):
    """How CSV files are laid out."""

    header: bool = True
    """Whether the first row names the columns."""
    delimiter: str | None = None
    """Without it, each file's header tells which of `,` `;` tab and `|` it uses; writing uses a comma."""
    sep: str | None = None
    """The same as `delimiter`."""
    quote: str = '"'
    """Encloses a value that holds the delimiter or a line break."""
    escape: str | None = None
    """Stands before a quote inside a quoted value. Without it, the quote is doubled."""
    null_value: str = ""
    """Text that means null, besides an empty field."""
    infer_schema: bool = False
    """Give each column the first type that holds all of its values. Otherwise columns are text."""
    date_format: str | None = None
    """A Spark pattern, for reading dates that are not ISO."""
    timestamp_format: str | None = None
    """A Spark pattern, for reading timestamps that are not ISO."""
    multi_line: bool = True
    """Accepted; quoted line breaks are always understood."""
    mode: Literal["FAILFAST", "PERMISSIVE"] = "FAILFAST"
    """Accepted; a malformed row always fails the read."""

    def problems(self) -> Iterator[Diagnostic]:
        for field in ("delimiter", "sep", "quote", "escape"):
            if (value := getattr(self, field)) is not None and len(value.replace("\\t", "\t")) != 1:
                yield self.problem(field, f"'{field}' must be one character")

    def dialect(self, delimiter: str = ",") -> CsvDialect:
        delimiter = (self.sep or self.delimiter or delimiter).replace("\\t", "\t")
        return CsvDialect(delimiter, self.quote, self.escape or self.quote, self.header, self.null_value)


class _Layout(NamedTuple):
    dialect: CsvDialect
    names: tuple[str, ...]


class CsvFileDataObject(FileStore):
    """CSV files. Columns are matched by their header, and a malformed row is an error."""

    pattern: ClassVar[str] = "*.csv*"

    csv_options: CsvOptions = CsvOptions.model_construct()
    """The layout of the files."""
    date_column_type: Literal["date", "string"] = "date"
    """Accepted; a date is always written as a date."""

    def peek(self, lake: Lake, files: Sequence[SourceFile]) -> Schema:
        type_ = UNKNOWN if self.csv_options.infer_schema else STRING
        return Schema(tuple(Field(name, type_) for name in self._layout(files[0], None).names))

    def decode(self, lake: Lake, files: Sequence[SourceFile], schema: Schema | None) -> list[Batch]:
        engine, options = lake.engine, self.csv_options
        groups: dict[_Layout, list[SourceFile]] = defaultdict(list)
        for file in files:
            groups[self._layout(file, schema)].append(file)
        columns = schema or Schema(tuple(Field(name, STRING) for name in next(iter(groups)).names))
        texts = {}
        for layout, group in groups.items():
            self._match(layout.names, columns, group[0], "the schema" if schema else files[0].shown)
            text = engine.read_csv([file.path for file in group], layout.names, layout.dialect, numbered=True)
            text.explain = partial(self._explain, group, layout)
            filled = trees.any_of(trees.not_(trees.is_null(trees.column(name))) for name in layout.names)
            texts[layout] = engine.select(text, where=filled)
        patterns = Patterns(options.date_format, options.timestamp_format)
        if options.infer_schema and not schema:
            columns = infer(engine, engine.union([conform(engine, text, columns) for text in texts.values()]), patterns)
        origin = self.origin_of("schema_")
        return [
            Batch(group, convert(engine, texts[layout], columns, patterns, partial(_locate, group, layout), origin))
            for layout, group in groups.items()
        ]

    def _layout(self, file: SourceFile, schema: Schema | None) -> _Layout:
        dialects = dict.fromkeys(self.csv_options.dialect(delimiter) for delimiter in _DELIMITERS)
        firsts = {dialect: next(_records(file, dialect, strict=False), (1, []))[1] for dialect in dialects}
        dialect = max(dialects, key=lambda candidate: len(firsts[candidate]))
        if not dialect.header:
            return _Layout(dialect, tuple(schema.names if schema else (f"_c{n}" for n in range(len(firsts[dialect])))))
        names = tuple(name.strip() or f"_c{n}" for n, name in enumerate(firsts[dialect]))
        if twice := [name for name, times in Counter(name.lower() for name in names).items() if times > 1]:
            raise DataError(f"{file.shown}:1: the header names '{twice[0]}' twice", self.origin)
        return _Layout(dialect, names)

    def _match(self, names: Sequence[str], schema: Schema, file: SourceFile, other: str) -> None:
        folded = {name.lower() for name in (*names, FILE_NUMBER)}
        if extra := [name for name in names if not schema.find(name)]:
            message = f"{file.shown}:1: the header has a column '{extra[0]}', which {other} lacks"
            raise DataError(message, self.origin_of("schema_"), suggest(extra[0], schema.names))
        if missing := [name for name in schema.names if name.lower() not in folded]:
            message = f"{file.shown}:1: the header lacks the column '{missing[0]}', which {other} has"
            raise DataError(message, self.origin_of("schema_"))

    def _explain(self, files: Sequence[SourceFile], layout: _Layout, message: str) -> MillpondError | None:
        for file in (file for file in files if file.path in message):
            try:
                for line, values in _records(file, layout.dialect):
                    if len(values) != len(layout.names):
                        problem = f"the row has {len(values)} fields, not {len(layout.names)}"
                        return DataError(f"{file.shown}:{line}: {problem}", self.origin)
            except DataError as error:
                return error
        return None

    def encode(self, lake: Lake, rows: Frame, folder: Path) -> list[WrittenFile]:
        text = [trees.named(trees.cast(trees.column(name), STRING), name) for name in rows.schema.names]
        output = Output("csv", self.partitions, dialect=self.csv_options.dialect())
        return lake.engine.write(lake.engine.select(rows, *text), folder, output)

    def unfit_to_write(self, lake: Lake, schema: Schema) -> Iterator[Diagnostic]:
        yield from super().unfit_to_write(lake, schema)
        for name, type_ in schema:
            if not isinstance(type_, Primitive | DecimalType) or str(type_) == "binary":
                message = f"cannot write '{self.id}': CSV has no form for column '{name}', which is {type_}"
                yield Diagnostic(message, None, "make it text, with to_json or base64")


def _records(file: SourceFile, dialect: CsvDialect, *, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    """Rows with the line that each starts on. Only for headers, and for placing an error."""
    csv.field_size_limit(MAX_CSV_LINE_BYTES)
    escape = None if dialect.escape == dialect.quote else dialect.escape
    line = 1
    with (gzip.open if file.path.endswith(".gz") else open)(file.path, "rt", encoding="utf-8-sig", newline="") as text:
        reader = csv.reader(
            text, delimiter=dialect.delimiter, quotechar=dialect.quote, escapechar=escape, strict=strict
        )
        try:
            for values in reader:
                if values:
                    yield line, values
                line = reader.line_num + 1
        except csv.Error as error:
            raise DataError(f"{file.shown}:{line}: malformed CSV: {error}") from error
        except UnicodeError as error:
            raise DataError(f"{file.shown} is not UTF-8 text", hint="save it as UTF-8") from error


def _locate(files: Sequence[SourceFile], layout: _Layout, column: str, value: str) -> str | None:
    index = [name.lower() for name in layout.names].index(column.lower())
    for file in files:
        for line, values in islice(_records(file, layout.dialect), int(layout.dialect.header), None):
            if values[index : index + 1] == [value]:
                return f"{file.shown}:{line}"
    return None
