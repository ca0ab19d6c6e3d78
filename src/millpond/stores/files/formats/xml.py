"""XML files."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from pathlib import Path
from typing import Any, ClassVar

from millpond.diagnostics import DataError, Diagnostic
from millpond.engines import Engine, Frame, WriteOptions, WrittenFile, trees
from millpond.sql import types as t
from millpond.stores.columns.schemas import read_schema
from millpond.stores.files.formats.conversion import as_text, convert, fields_with_leaves, leaf_name
from millpond.stores.files.formats.format_inference import FileSpellings, ValueFormats, detect_spellings, leaf_types
from millpond.stores.files.formats.headers import wrong_shape
from millpond.stores.files.formats.records import Record, park, write_each
from millpond.stores.files.formats.renamed_keys import KeyedFileStore, RenameCheck, find_gaps
from millpond.stores.files.formats.source_spellings import source_spellings
from millpond.stores.files.formats.text_options import TextOptions
from millpond.stores.files.formats.xml_elements import ElementShape, RowReader, XmlElement
from millpond.stores.files.source_files import Batch, SourceFile
from millpond.stores.files.surroundings import Surroundings
from millpond.stores.store import Lake

_NAME = re.compile(r"[^\W\d][\w.:-]*")
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_IN_TEXT = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}
_ESCAPES = str.maketrans(_IN_TEXT)
_ATTRIBUTE_ESCAPES = str.maketrans({**_IN_TEXT, '"': "&quot;", "\n": "&#10;", "\t": "&#9;"})
_XSI = 'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"'


class XmlOptions(TextOptions):
    """How elements become rows."""

    ignored_settings = "mode treat_empty_values_as_nulls"
    reading_settings = "exclude_attribute ignore_namespace ignore_surrounding_spaces infer_schema null_value"
    writing_settings = "root_tag"

    row_tag: str = "ROW"
    """The element that is a row, at any depth."""
    root_tag: str = "ROWS"
    """For writing: the element around the rows."""
    attribute_prefix: str = "_"
    """Stands before the names of attributes."""
    value_tag: str = "_VALUE"
    """The field for the text of an element that also has attributes or children."""
    exclude_attribute: bool = False
    """Leave attributes out."""
    ignore_namespace: bool = False
    """Leave the prefixes of namespaces out of names."""
    ignore_surrounding_spaces: bool = True
    """Drop blanks around text."""
    infer_schema: bool = True
    """Without a schema, give each field the first type that holds all of its values. Otherwise they are text."""
    null_value: str | None = None
    """On reading, text that means null."""
    treat_empty_values_as_nulls: bool = True
    """Accepted; an empty element is null, unless Millpond wrote it."""


class XmlFileDataObject(KeyedFileStore):
    """XML files. Children become fields, and repeated ones arrays."""

    reading_settings = "flatten"
    pattern: ClassVar[str] = "*.xml*"
    extensions: ClassVar[tuple[str, ...]] = (".xml",)

    xml_options: XmlOptions = XmlOptions.model_construct()
    """How elements become rows."""
    row_tag: str | None = None
    """The same as the option `rowTag`, over which it wins."""
    flatten: bool = False
    """On reading, give a row for each item of an array, and a column `a_b` for each field of a struct."""

    @property
    def file_options(self) -> XmlOptions:
        return self.xml_options

    @property
    def codec(self) -> str | None:
        return self.xml_options.packing

    def declared_schema(self, lake: Lake) -> t.Schema | None:
        schema = super().declared_schema(lake)
        return _flat(lake.engine, lake.engine.empty(schema)).schema if schema and self.flatten else schema

    def _rows(self, file: SourceFile) -> Iterator[XmlElement]:
        options = self.xml_options
        return RowReader(
            file,
            self.row_tag or options.row_tag,
            None if options.exclude_attribute else options.attribute_prefix,
            trims=options.ignore_surrounding_spaces,
            drops_namespaces=options.ignore_namespace,
            null=options.null_value,
        ).rows(options.encoding or options.charset)

    def _leaves(self, file: SourceFile) -> Iterator[tuple[str, XmlElement]]:
        """Each element, with the name of the field that its text is."""
        for row in self._rows(file):
            pending = [row]
            while pending:
                element = pending.pop()
                pending += element.children
                yield (self.xml_options.value_tag if element.children else element.name).lower(), element

    def decode(
        self, lake: Lake, files: Sequence[SourceFile], schema: t.Schema | None, around: Surroundings
    ) -> list[Batch]:
        options = self.xml_options
        engine = lake.engine
        if self.flatten and (nested := read_schema(self, "schema_", lake.pipeline)):
            schema = self.without_partitions(nested)
        is_declared = schema is not None
        types = leaf_types(schema) if schema else {}
        if not schema:
            if not (found := self._inferred(engine, files)).fields:
                return []
            schema = around.settle(found, partial(self._inferred, engine), self._reshaped)
        text = fields_with_leaves(schema)
        folder = lake.scratch.folder()

        def detect(file: SourceFile) -> FileSpellings:
            values = () if file.is_written else ((name, element.text) for name, element in self._leaves(file))
            return detect_spellings(values, types, options.declared, file.shown)

        def read(file: SourceFile) -> tuple[FileSpellings, str]:
            return detect(file), park(folder, text, (self._record(row, text, file) for row in self._rows(file)))

        def read_keys(file: SourceFile, keys: t.Schema) -> Frame:
            shape = fields_with_leaves(keys)
            paths = engine.each(
                lambda one: park(folder, shape, (self._shaped(row, shape, one) or {} for row in self._rows(one))),
                [file],
            )
            return engine.read_parquet(paths, shape)

        parts = engine.each(read, files)
        source = source_spellings(engine, [spellings for spellings, _ in parts], around, detect)
        groups: dict[ValueFormats, dict[str, SourceFile]] = defaultdict(dict)
        for file, (spellings, path) in zip(files, parts, strict=True):
            groups[source.formats(spellings)][path] = file
        batches = []
        for formats, parked in groups.items():
            paths = list(parked)
            group = list(parked.values())
            raw = engine.read_parquet(paths, text, numbered=True)
            if is_declared and not all(file.is_written for file in group):
                check = RenameCheck(self, schema, around, partial(self._inferred, engine), read_keys)
                check.run(engine, files, find_gaps(engine, group, raw, schema))
            rows = convert(engine, raw, schema, formats, partial(self._locate, group), self.origin_of("schema_"))
            batches.append(Batch(group, _flat(engine, rows) if self.flatten else rows))
        return batches

    def _shape(self, files: Sequence[SourceFile]) -> ElementShape:
        shape = ElementShape("")
        for file in files:
            for row in self._rows(file):
                shape.see(row)
        return shape

    def _inferred(self, engine: Engine, files: Sequence[SourceFile]) -> t.Schema:
        found = reduce(ElementShape.join, engine.spread(self._shape, files)).struct(self.xml_options.value_tag)
        return found if self.xml_options.infer_schema else fields_with_leaves(found)

    def _reshaped(self, found: t.DataType, known: t.DataType) -> t.DataType:
        """A list of one element looks like a single one, and an element without its attributes like plain text."""
        if isinstance(known, t.ArrayType) and not isinstance(found, t.ArrayType):
            return t.ArrayType(found)
        has_text = isinstance(known, t.StructType) and known.find(self.xml_options.value_tag)
        return known if has_text and not isinstance(found, t.StructType | t.ArrayType) else found

    def _record(self, row: XmlElement, schema: t.Schema, file: SourceFile) -> Record:
        record: Record = self._shaped(row, schema, file) or {}
        if not record and (row.children or row.text):
            names = [child.name for child in row.children] or [self.xml_options.value_tag]
            message, hint = wrong_shape(f"{file.shown}:{row.line}: <{row.name}>", names)
            raise DataError(message, hint=hint)
        return record

    def _shaped(self, element: XmlElement, type_: t.DataType, file: SourceFile) -> Any:
        """In the shape of a type whose leaves are text."""
        if isinstance(type_, t.MapType):
            return {child.name: self._shaped(child, type_.value, file) for child in element.children}
        if not isinstance(type_, t.StructType):
            if element.children and element.text is None and not all(map(self._is_attribute, element.children)):
                raise DataError(
                    f"{file.shown}:{element.line}: <{element.name}> holds elements, but its column is no struct"
                )
            return element.text
        if not element.children and element.text is None:
            return None
        record: dict[str, Any] = {}
        if element.text and (own := type_.find(self.xml_options.value_tag)):
            record[own.name] = element.text
        for child in element.children:
            if not (field := type_.find(child.name) or type_.find(child.name.rpartition(":")[2])):
                continue
            if isinstance(field.type, t.ArrayType):
                record.setdefault(field.name, []).append(self._shaped(child, field.type.element, file))
            elif field.name in record:
                raise DataError(f"{file.shown}:{child.line}: <{child.name}> is repeated, but its column is no array")
            else:
                record[field.name] = self._shaped(child, field.type, file)
        return record

    def _is_attribute(self, element: XmlElement) -> bool:
        return element.name.startswith(self.xml_options.attribute_prefix or "\0")

    def _locate(self, files: Sequence[SourceFile], column: str, value: str) -> str | None:
        name = leaf_name(column).lower()
        for file in files:
            for key, element in self._leaves(file):
                if element.text == value and name in (key, element.name.lower(), self.xml_options.value_tag.lower()):
                    return f"{file.shown}:{element.line}"
        return None

    def encode(self, lake: Lake, rows: Frame, folder: Path, output: WriteOptions) -> list[WrittenFile]:
        options = self.xml_options
        tag = self.row_tag or self.xml_options.row_tag

        def write(path: Path, schema: t.Schema, records: Iterator[Record]) -> None:
            with path.open("w", encoding=options.character_set, errors="xmlcharrefreplace", newline="") as file:
                file.write(f'<?xml version="1.0" encoding="{options.character_set}"?>\n<{options.root_tag}>\n')
                for record in records:
                    if found := _FORBIDDEN.search(row := self._element(tag, record)):
                        raise DataError(f"XML cannot hold the character {found[0]!r}, which a value has", self.origin)
                    file.write(f"  {row}\n")
                file.write(f"</{options.root_tag}>\n")

        text = as_text(lake.engine, rows, options.declared, lambda _: True, iso=True)
        return write_each(lake, text, folder, output, ".xml", write)

    def _element(self, name: str, value: Any) -> str:
        if value is None:
            return f'<{name} xsi:nil="true" {_XSI}/>'
        if isinstance(value, str):
            return f"<{name}>{value.translate(_ESCAPES)}</{name}>"
        prefix = self.xml_options.attribute_prefix
        attributes = ""
        content = ""
        for key, inner in value.items():
            if inner is None:
                continue
            if key == self.xml_options.value_tag and isinstance(inner, str):
                content += inner.translate(_ESCAPES)
            elif prefix and key.startswith(prefix) and isinstance(inner, str):
                attributes += f' {key[len(prefix) :]}="{inner.translate(_ATTRIBUTE_ESCAPES)}"'
            else:
                content += "".join(self._element(key, item) for item in (inner if isinstance(inner, list) else [inner]))
        return f"<{name}{attributes}>{content}</{name}>"

    def write_problems(self, lake: Lake, schema: t.Schema) -> Iterator[Diagnostic]:
        yield from super().write_problems(lake, schema)
        options = self.xml_options
        tags = [t.Field(tag, t.STRING) for tag in (options.root_tag, self.row_tag or options.row_tag)]
        for fault in self._faults(t.Schema((*tags, *self.without_partitions(schema)))):
            yield Diagnostic(f"cannot write '{self.id}': {fault}", None, "change the column in a transformer")
        if self.flatten and any(isinstance(type_, t.ArrayType | t.StructType) for _, type_ in schema):
            yield self.problem("flatten", f"'{self.id}' is written, and 'flatten' is only for reading")

    def _faults(self, struct: t.StructType) -> Iterator[str]:
        for name, type_ in struct:
            item = type_.element if isinstance(type_, t.ArrayType) else type_
            if not _NAME.fullmatch(name.removeprefix(self.xml_options.attribute_prefix)):
                yield f"XML does not allow the name '{name}'"
            if isinstance(item, t.ArrayType | t.MapType):
                yield f"XML has no form for '{name}', which is {type_}"
            elif isinstance(item, t.StructType):
                yield from self._faults(item)


def _flat(engine: Engine, rows: Frame) -> Frame:
    while nested := next((f for f in rows.schema if isinstance(f.type, t.ArrayType | t.StructType)), None):
        name, type_ = nested
        value = trees.column(name)
        if isinstance(type_, t.StructType):
            new = [trees.named(trees.member(value, key), f"{name}_{key}") for key in type_.names]
        else:
            new = [trees.named(trees.call("explode_outer", value), name)]
        columns = ([*new] if other == name else [trees.column(other)] for other in rows.schema.names)
        rows = engine.select(rows, *(column for group in columns for column in group))
    return rows
