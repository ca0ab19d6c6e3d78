"""CSV files."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

from millpond.diagnostics import DataError, Diagnostic, MillpondError
from millpond.engines import FILE_NUMBER, CsvDialect, Engine, Frame, WriteOptions, WrittenFile, trees
from millpond.engines.scratch import fresh_path
from millpond.sql.trees import call, literal
from millpond.sql.types import BINARY, BOOLEAN, STRING, UNKNOWN, DecimalType, Field, Primitive, Schema
from millpond.stores.files.base import FileStore
from millpond.stores.files.formats import headers
from millpond.stores.files.formats.conversion import as_text, convert, is_filled
from millpond.stores.files.formats.csv_layout import SMALL_FILE_BYTES, CsvLayout, Inspector
from millpond.stores.files.formats.csv_options import CsvOptions
from millpond.stores.files.formats.csv_syntax import syntax_of
from millpond.stores.files.formats.format_inference import (
    SAMPLE_VALUES,
    FileSpellings,
    ValueFormats,
    detect_spellings,
    leaf_types,
)
from millpond.stores.files.formats.packing import is_utf8
from millpond.stores.files.formats.source_spellings import SourceSpellings, source_spellings
from millpond.stores.files.formats.type_inference import infer
from millpond.stores.files.source_files import Batch, SourceFile
from millpond.stores.files.surroundings import Surroundings
from millpond.stores.files.writes import rewrite
from millpond.stores.store import Lake

_SAMPLED_FILES = 200
"""If this many files spell their values plainly, the rest are expected to."""


class _Kind(NamedTuple):
    """What files must share to be read in one scan."""

    names: tuple[str, ...]
    dialect: CsvDialect
    is_padded: bool
    is_written: bool
    formats: ValueFormats


class Member(NamedTuple):
    file: SourceFile
    layout: CsvLayout
    path: str
    """Its own, or that of its tidied copy."""


class CsvFileDataObject(FileStore):
    """CSV files. Columns are matched by their header, and a malformed row is an error."""

    ignored_settings = "date_column_type"
    pattern: ClassVar[str] = "*.csv*"
    extensions: ClassVar[tuple[str, ...]] = (".csv", ".tsv", ".txt")
    has_fields: ClassVar[bool] = True

    csv_options: CsvOptions = CsvOptions.model_construct()
    """The layout of the files."""
    date_column_type: Literal["date", "string"] = "date"
    """Accepted; a date is always written as a date."""

    @property
    def has_lines(self) -> bool:
        return True

    @property
    def file_options(self) -> CsvOptions:
        return self.csv_options

    @property
    def codec(self) -> str | None:
        return self.csv_options.packing

    def peek(self, lake: Lake, files: Sequence[SourceFile]) -> Schema | None:
        type_ = UNKNOWN if self.csv_options.infer_schema else STRING
        layout = next(filter(None, map(Inspector(self.csv_options, None).layout, files)), None)
        return layout and Schema(tuple(Field(name, type_) for name in layout.names))

    def decode(
        self, lake: Lake, files: Sequence[SourceFile], schema: Schema | None, around: Surroundings
    ) -> list[Batch]:
        if schema and self.partitions and (declared := self.declared_schema(lake)) and not files[0].is_written:
            # People may repeat a partition column in the file.
            first = Inspector(self.csv_options, schema.names).layout(files[0])
            repeated = {name.lower() for name in self.partitions} & {n.lower() for n in (first.names if first else ())}
            schema = Schema((*schema, *(field for field in declared if field.name.lower() in repeated)))
        inspector = Inspector(self.csv_options, schema.names if schema else None)
        origin = self.origin_of("schema_")
        if not (groups := self._grouped(lake, inspector, files, schema, around)):
            return []
        texts = {kind: self._text(lake, inspector, kind, members) for kind, members in groups.items()}
        names = next(iter(groups)).names
        if not schema and self.csv_options.infer_schema:
            schema = around.settle(_inferred(lake, texts), partial(self._infer_others, lake, around))
        schema = schema or Schema(tuple(Field(name, STRING) for name in names))
        return [
            Batch(
                [member.file for member in members],
                convert(lake.engine, texts[kind], schema, kind.formats, partial(locate, inspector, members), origin),
            )
            for kind, members in groups.items()
        ]

    def _infer_others(self, lake: Lake, around: Surroundings, files: Sequence[SourceFile]) -> Schema | None:
        inspector = Inspector(self.csv_options, None)
        groups = self._grouped(lake, inspector, files, None, around)
        texts = {kind: self._text(lake, inspector, kind, members) for kind, members in groups.items()}
        return _inferred(lake, texts) if texts else None

    def _grouped(
        self, lake: Lake, inspector: Inspector, files: Sequence[SourceFile], schema: Schema | None, around: Surroundings
    ) -> dict[_Kind, list[Member]]:
        options = self.csv_options
        is_embedded = lake.engine is lake.embedded
        known = schema.names if schema else None
        other = "the schema"
        if not known:
            if not (first := next(((file, found) for file in files if (found := inspector.layout(file))), None)):
                return {}
            known = list(first[1].names)
            other = first[0].shown
        copies = lake.scratch.folder()
        sample = max(SAMPLE_VALUES // len(files), 200)
        matched: dict[CsvLayout, CsvLayout] = {}

        def examine(file: SourceFile, *, is_sampled: bool) -> tuple[_Kind, Member, FileSpellings | None] | None:
            layout, is_clean = inspector.inspect(file, thorough=is_embedded)
            if not layout:
                return None
            if layout not in matched:
                matched[layout] = layout._replace(names=self._matched(layout, known, file, other))
            layout = matched[layout]
            path = file.path
            null = options.null_value if file.is_written else ""
            # A cluster passes over the empty line that stands for the null of a single column.
            if not is_clean or (file.is_written and len(known) == 1 and not is_embedded):
                path = str(fresh_path(copies, ".csv"))
                is_clean = False
                null = null or (copies.name if file.is_written else "")
                inspector.normalize(file, layout, Path(path), null)
            spellings = None
            if is_sampled and not file.is_written:
                spellings = spellings_of(inspector, schema, file, layout, sample)
            syntax = layout.syntax
            dialect = CsvDialect(syntax.delimiter, syntax.quote, syntax.quote, layout.has_header and is_clean, null)
            kind = _Kind(layout.names, dialect, layout.is_padded, file.is_written, ValueFormats(options.declared))
            return kind, Member(file, layout, path), spellings

        examined = list(filter(None, lake.engine.each(partial(examine, is_sampled=True), files[:_SAMPLED_FILES])))
        if rest := files[_SAMPLED_FILES:]:
            alone = SourceSpellings(())
            is_sampled = any(alone.formats(spellings).found for _, _, spellings in examined if spellings)
            examined += filter(None, lake.engine.each(partial(examine, is_sampled=is_sampled), rest))
        sampled = [spellings for _, _, spellings in examined if spellings]
        source = source_spellings(lake.engine, sampled, around, partial(spellings_of_other, inspector, schema, known))
        groups: dict[_Kind, list[Member]] = defaultdict(list)
        for kind, member, spellings in examined:
            groups[kind._replace(formats=source.formats(spellings)) if spellings else kind].append(member)
        return groups

    def _matched(self, layout: CsvLayout, known: Sequence[str], file: SourceFile, other: str) -> tuple[str, ...]:
        if self.csv_options.enforce_schema and len(layout.names) == len(known):
            return tuple(known)
        names = headers.respelled(layout.names, known)
        place = f"{file.shown}:{layout.skipped_lines + 1}"
        hint = "to read it as null from such files, set type = RelaxedCsvFileDataObject, with a 'schema' of all columns"
        headers.require_same(names, known, place, other, self.origin_of("schema_"), hint)
        return names

    def _text(self, lake: Lake, inspector: Inspector, kind: _Kind, members: Sequence[Member]) -> Frame:
        options = self.csv_options
        text = lake.engine.read_csv([member.path for member in members], kind.names, kind.dialect, numbered=True)
        text.explain = partial(_explain, lake.engine, inspector, members)
        null = "" if kind.is_written else options.null_value
        columns = [trees.named(cleaned(trees.column(name), options, kind.is_padded, null), name) for name in kind.names]
        is_row = None if kind.is_written else trees.any_of(is_filled(trees.column(name)) for name in kind.names)
        is_large = any(m.path == m.file.path and m.file.stored.size > SMALL_FILE_BYTES // 20 for m in members)
        if is_row and is_large and lake.engine is not lake.embedded:  # Its middle has not been searched.
            message = literal(f"a file of '{self.id}' mixes line ends; save it with one kind")
            has_return = call("endswith", trees.column(kind.names[-1]), literal("\r"))
            is_row = trees.when(has_return, trees.cast(call("raise_error", message), BOOLEAN), is_row)
        return lake.engine.select(text, *columns, trees.column(FILE_NUMBER), where=is_row)

    def encode(self, lake: Lake, rows: Frame, folder: Path, output: WriteOptions) -> list[WrittenFile]:
        options = self.csv_options
        syntax = self.csv_options.syntax()
        text = as_text(lake.engine, rows, options.declared, lambda _: True)
        is_standard = (
            syntax.escape == syntax.quote != ""
            and is_utf8(options.character_set)
            and (options.null_value, options.line_sep, options.quote_all) == ("", "\n", False)
        )
        if not is_standard:
            written = lake.engine.write(
                text, folder, replace(output, format="csv", dialect=CsvDialect(header=options.header))
            )
            rewrite(lake, folder, {file.path: file.path for file in written}, partial(_respell, options))
            return written
        dialect = CsvDialect(syntax.delimiter, syntax.quote, syntax.quote, options.header)
        compression = "gzip" if self.codec == "gzip" else None
        return lake.engine.write(text, folder, replace(output, format="csv", dialect=dialect, compression=compression))

    def write_problems(self, lake: Lake, schema: Schema) -> Iterator[Diagnostic]:
        yield from super().write_problems(lake, schema)
        yield from not_flat(self, schema, "CSV")


def not_flat(store: FileStore, schema: Schema, format_: str) -> Iterator[Diagnostic]:
    for name, type_ in schema:
        if not isinstance(type_, Primitive | DecimalType) or type_ == BINARY:
            message = f"cannot write '{store.id}': {format_} has no form for column '{name}', which is {type_}"
            yield Diagnostic(message, None, "make it text, with to_json or base64")


def cleaned(value: trees.Node, options: CsvOptions, is_padded: bool, null: str) -> trees.Node:
    """Trimmed as the options ask, and null for `null`."""
    ends = [r"^[ \t]+"] * (options.ignore_leading_white_space or is_padded)
    ends += [r"[ \t]+\z"] * options.ignore_trailing_white_space
    if ends:
        trimmed = call("regexp_replace", value.copy(), literal("|".join(ends)), literal(""))
        value = trees.when(value.copy().eq(literal("")), value, call("nullif", trimmed, literal("")))
    return call("nullif", value, literal(null)) if null else value


def _inferred(lake: Lake, texts: Mapping[_Kind, Frame]) -> Schema:
    return infer(lake.engine, ((text, kind.formats) for kind, text in texts.items()), next(iter(texts)).names)


def spellings_of_other(
    inspector: Inspector, schema: Schema | None, names: Sequence[str], file: SourceFile
) -> FileSpellings | None:
    """Those of a file that is not being read, in which the columns may be others."""
    if not (layout := inspector.layout(file)):
        return None
    is_by_position = inspector.options.enforce_schema and len(names) == len(layout.names)
    layout = layout._replace(names=tuple(names) if is_by_position else headers.respelled(layout.names, names))
    return spellings_of(inspector, schema, file, layout, SAMPLE_VALUES // 10)


def spellings_of(
    inspector: Inspector, schema: Schema | None, file: SourceFile, layout: CsvLayout, sample: int
) -> FileSpellings:
    options = inspector.options
    names = [name.lower() for name in layout.names]
    types = leaf_types(schema) if schema else dict.fromkeys(names if options.infer_schema else (), UNKNOWN)

    def values() -> Iterator[tuple[str, str | None]]:
        for _, record in inspector.data(file, layout):
            cells = layout.syntax.split(record, options.null_value)
            if len(cells) > layout.positions[-1]:
                yield from zip(names, map(cells.__getitem__, layout.positions), strict=True)

    delimiter = layout.syntax.delimiter
    return detect_spellings(
        values(),
        types,
        options.declared,
        file.shown,
        sample=sample,
        delimiter=delimiter,
        assumes_point=delimiter == ",",
    )


def locate(inspector: Inspector, members: Sequence[Member], column: str, value: str) -> str | None:
    for file, layout, _ in members:
        position = layout.positions[layout.names.index(column)]
        for line, record in inspector.data(file, layout):
            cells = layout.syntax.split(record)[position : position + 1]
            if cells and (cells[0] or "").strip() == value.strip():
                return f"{file.shown}:{line}"
    return None


def _explain(engine: Engine, inspector: Inspector, members: Sequence[Member], message: str) -> MillpondError | None:
    named = [member for member in members if member.path in message]
    suspects = named or (members if "CSV" in message else ())
    return next(filter(None, engine.spread(partial(_first_fault, inspector), suspects)), None)


def _first_fault(inspector: Inspector, members: Sequence[Member]) -> DataError | None:
    for file, layout, _ in members:
        try:
            for line, record in inspector.records(file, layout.syntax, layout.skipped_lines):
                if record:
                    inspector.values(file, layout, line, record)
        except DataError as error:
            return error
    return None


def _respell(options: CsvOptions, path: Path, target: Path) -> None:
    """Writes standard CSV again in a form that engines do not write, or not alike."""
    standard = syntax_of()
    syntax = options.syntax()
    with path.open(encoding="utf-8", newline="") as lines:
        try:
            with target.open("w", encoding=options.character_set, newline="") as out:
                for _, record in standard.records(lines, path.name):
                    values = standard.split(record)
                    out.write(syntax.join(values, options.null_value, quote_all=options.quote_all) + options.line_sep)
        except UnicodeEncodeError as error:
            message = f"{options.character_set} has no '{error.object[error.start]}', which a value holds"
            raise DataError(message, options.origin_of("encoding"), "write UTF-8") from error
