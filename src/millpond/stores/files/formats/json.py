"""JSON and JSON Lines files."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar, Literal

from millpond.diagnostics import DataError, Diagnostic, MillpondError
from millpond.engines import FILE_NUMBER, Frame, WriteOptions, WrittenFile, trees
from millpond.engines.duckdb.inspecting import json_structure
from millpond.engines.scratch import fresh_path
from millpond.sql import types as t
from millpond.stores.files.formats.conversion import as_text, convert, fields_with_leaves, leaf_name
from millpond.stores.files.formats.format_inference import (
    SAMPLE_VALUES,
    FileSpellings,
    ValueFormats,
    detect_spellings,
    leaf_types,
)
from millpond.stores.files.formats.json_faults import first_fault
from millpond.stores.files.formats.json_types import has_empty_key, is_deeper, leaf_count, record_type
from millpond.stores.files.formats.key_switches import successors
from millpond.stores.files.formats.long_numbers import may_lack_digits, quoted_copy
from millpond.stores.files.formats.packing import engines_read, is_in_utf8, is_utf8, open_text, packed_with
from millpond.stores.files.formats.renamed_keys import Gaps, KeyedFileStore, RenameCheck, find_gaps
from millpond.stores.files.formats.source_spellings import source_spellings
from millpond.stores.files.formats.text_options import TextOptions
from millpond.stores.files.source_files import Batch, SourceFile
from millpond.stores.files.surroundings import Surroundings
from millpond.stores.store import Lake

MAX_DEPTH = 32
MAX_INFERRED_FIELDS = 2000
_TEXT_VALUE = re.compile(r'"([^"\\]*)"\s*:\s*\[?\s*"([^"\\]*)"')
_SAMPLE_CHARACTERS = 2**20
_WORTH_CACHING = range(4 * 2**20, 256 * 2**20)
"""The rows of so many bytes are kept after the look at their keys. For others, a second parse costs less."""


class JsonOptions(TextOptions):
    """How JSON files are read."""

    ignored_settings = "mode ignore_null_fields allow_non_numeric_numbers"
    reading_settings = "primitives_as_string"

    primitives_as_string: bool = False
    """Without a schema, read numbers and booleans as text."""
    ignore_null_fields: bool = True
    """Accepted; a key that is null and one that is missing read the same."""
    allow_non_numeric_numbers: Literal["true"] = "true"
    """Accepted; NaN and Infinity are always read."""


class JsonFileDataObject(KeyedFileStore):
    """Files with one JSON object, an array of objects, or an object on each line, which is what it writes."""

    reading_settings = "stringify"
    pattern: ClassVar[str] = "*.json*"
    extensions: ClassVar[tuple[str, ...]] = (".json", ".jsonl", ".ndjson")

    json_options: JsonOptions = JsonOptions.model_construct()
    """Options for reading and writing."""
    stringify: bool = False
    """Read every column as text."""

    @property
    def file_options(self) -> JsonOptions:
        return self.json_options

    @property
    def codec(self) -> str | None:
        return self.json_options.packing

    def declared_schema(self, lake: Lake) -> t.Schema | None:
        schema = super().declared_schema(lake)
        is_only_read = self.stringify and self.id not in lake.pipeline.writers
        return t.Schema(tuple(t.Field(name, t.STRING) for name in schema.names)) if schema and is_only_read else schema

    def decode(
        self, lake: Lake, files: Sequence[SourceFile], schema: t.Schema | None, around: Surroundings
    ) -> list[Batch]:
        paths = self._readable(lake, files)
        is_declared = schema is not None
        if not (found := schema or lake.engine.run_task(partial(self._inferred, files, list(paths.values())))):
            return []
        if not is_declared:
            found = around.settle(found, partial(self._infer_others, lake))
        schema = self.without_partitions(found)
        groups = dict[ValueFormats, list[SourceFile]]()
        types = {name: type_ for name, type_ in leaf_types(schema).items() if type_ in t.DATETIMES}
        declared = self.json_options.declared._replace(decimal_separator=None)
        sampled = [file for file in files if types and not file.is_written]

        def detect(file: SourceFile) -> FileSpellings:
            return detect_spellings(self._text_values(file, len(files)), types, declared, file.shown)

        spellings = lake.engine.each(detect, sampled)
        source = source_spellings(lake.engine, spellings, around, detect)
        by_path = {file.path: source.formats(one) for file, one in zip(sampled, spellings, strict=True)}
        for file in files:
            groups.setdefault(by_path.get(file.path, ValueFormats(declared)), []).append(file)

        def read_keys(file: SourceFile, keys: t.Schema) -> Frame:
            return lake.engine.read_json([paths[file.path]], fields_with_leaves(keys))

        batches = []
        for formats, group in groups.items():
            raw = self._raw(lake, group, paths, schema)
            if is_declared and not all(file.is_written for file in group):
                if sum(file.stored.size for file in group) in _WORTH_CACHING:
                    raw = lake.engine.cache(raw)
                gaps = find_gaps(lake.engine, group, raw, schema, may_lack_digits(schema))
                self._require_known_keys(lake, gaps.with_empty_records, schema)
                check = RenameCheck(self, schema, around, partial(self._keys, lake), read_keys)
                self._refuse_renames(lake, files, paths, gaps, check)
                if gaps.flagged:
                    copy = partial(_exact_copy, lake.scratch.folder(), self.json_options.character_set, schema)
                    copies = zip(
                        (file.path for file in gaps.flagged), lake.engine.each(copy, gaps.flagged), strict=True
                    )
                    raw = self._raw(lake, group, paths | dict(copies), schema)
            batches.append(Batch(group, self._rows(lake, group, raw, schema, formats)))
        return batches

    def _refuse_renames(
        self, lake: Lake, files: Sequence[SourceFile], paths: Mapping[str, str], gaps: Gaps, check: RenameCheck
    ) -> None:
        engine = lake.engine
        check.run(engine, files, gaps)
        check.run_within_files(
            engine,
            files,
            gaps,
            lambda file, names: engine.run_task(partial(successors, file._replace(path=paths[file.path]), names)),
        )

    def _raw(self, lake: Lake, files: Sequence[SourceFile], readable: Mapping[str, str], schema: t.Schema) -> Frame:
        engine = lake.engine
        paths = [readable[file.path] for file in files]
        raw = engine.read_json(paths, fields_with_leaves(schema, _as_read), numbered=True)
        raw.explain = lambda message: engine.run_task(partial(self._explain, files, paths, schema, message))
        return raw

    def _require_known_keys(self, lake: Lake, suspects: Sequence[SourceFile], schema: t.Schema) -> None:
        """An engine gives nulls alike for keys that are null and for a document of another shape, such as an error."""
        search = partial(first_fault, encoding=self.json_options.character_set, schema=schema, needs_a_key=True)
        if fault := next(filter(None, lake.engine.each(search, suspects)), None):
            raise fault

    def _keys(self, lake: Lake, files: Sequence[SourceFile]) -> t.Schema | None:
        structure = lake.engine.run_task(partial(json_structure, list(self._readable(lake, files).values())))
        return record_type(structure) if isinstance(structure, dict) and not is_deeper(structure, MAX_DEPTH) else None

    def _infer_others(self, lake: Lake, files: Sequence[SourceFile]) -> t.Schema | None:
        return lake.engine.run_task(partial(self._inferred, files, list(self._readable(lake, files).values())))

    def _rows(
        self, lake: Lake, files: Sequence[SourceFile], raw: Frame, schema: t.Schema, formats: ValueFormats
    ) -> Frame:
        engine = lake.engine
        rows = convert(engine, raw, schema, formats, partial(self._locate, files), self.origin_of("schema_"))
        if not self.stringify:
            return rows
        text = [trees.named(trees.cast(trees.column(name), t.STRING), name) for name in schema.names]
        return engine.select(rows, *text, trees.column(FILE_NUMBER))

    def _readable(self, lake: Lake, files: Sequence[SourceFile]) -> dict[str, str]:
        """For the path of each file, itself or that of a copy in plain UTF-8."""
        encoding = self.json_options.character_set
        paths = {file.path: file.path for file in files}
        if odd := [
            file for file in files if not (is_in_utf8(file, encoding) and engines_read(file, packed_with(file.path)))
        ]:
            copies = lake.engine.each(partial(_plain_copy, lake.scratch.folder(), encoding), odd)
            paths.update(zip((file.path for file in odd), copies, strict=True))
        return paths

    def _inferred(self, files: Sequence[SourceFile], paths: Sequence[str]) -> t.Schema | None:
        """None if the files hold no record, as an empty page of a web service does."""
        try:
            structure = json_structure(paths)
        except DataError as error:
            raise self._explain(files, paths, None, str(error)) or error from error
        if structure is None:
            return None
        if is_deeper(structure, MAX_DEPTH):
            message = f"the JSON of '{self.id}' is nested more than {MAX_DEPTH} deep"
            raise DataError(message, self.origin, "declare its 'schema', with string for the deep part")
        if has_empty_key(structure):
            message = f"the JSON of '{self.id}' has an empty key, which cannot name a column"
            raise DataError(message, self.origin, "declare its 'schema', with string for the object that has this key")
        if not isinstance(structure, dict) or not structure:
            unclear = DataError(
                f"{files[0].shown} holds no JSON object with a key", self.origin, "declare its 'schema'"
            )
            raise self._explain(files, paths, None, "JSON") or unclear
        found = record_type(structure)
        if (count := leaf_count(found)) > MAX_INFERRED_FIELDS:
            message = f"the JSON of '{self.id}' has {count:,} different keys, more than {MAX_INFERRED_FIELDS:,}"
            hint = (
                "declare the columns that you need in 'schema', with map<string,string> for an object whose keys are "
                "data; if the records' own keys are, read it as a RawFileDataObject with customFormat = text"
            )
            raise DataError(message, self.origin, hint)
        return fields_with_leaves(found) if self.json_options.primitives_as_string else found

    def _explain(
        self, files: Sequence[SourceFile], paths: Sequence[str], schema: t.Schema | None, message: str
    ) -> MillpondError | None:
        named = [file for file, path in zip(files, paths, strict=True) if path in message]
        suspects = named or (files if "JSON" in message or "MALFORMED" in message else ())
        return next(
            filter(None, (first_fault(file, self.json_options.character_set, schema) for file in suspects)), None
        )

    def _text_values(self, file: SourceFile, files: int) -> Iterator[tuple[str, str]]:
        size = max(_SAMPLE_CHARACTERS // files, SAMPLE_VALUES)
        with open_text(file, self.json_options.character_set) as text:
            yield from ((key.lower(), value) for key, value in _TEXT_VALUE.findall(text.read(size)))

    def _locate(self, files: Sequence[SourceFile], column: str, value: str) -> str | None:
        for pattern in (rf'"{re.escape(leaf_name(column))}"\s*:\s*"?{re.escape(value)}', re.escape(value)):
            search = re.compile(pattern, re.IGNORECASE).search
            for file in files:
                with open_text(file, self.json_options.character_set) as lines:
                    if number := next((number for number, line in enumerate(lines, 1) if search(line)), None):
                        return f"{file.shown}:{number}"
        return files[0].shown if len(files) == 1 else None

    def encode(self, lake: Lake, rows: Frame, folder: Path, output: WriteOptions) -> list[WrittenFile]:
        declared = self.json_options.declared

        def is_spelled(type_: t.DataType) -> bool:
            return type_ in (t.BINARY, t.TIMESTAMP) or bool(declared.pattern(type_))

        output = replace(output, format="json", compression="gzip" if self.codec == "gzip" else None)
        return lake.engine.write(as_text(lake.engine, rows, declared, is_spelled, iso=True), folder, output)

    def write_problems(self, lake: Lake, schema: t.Schema) -> Iterator[Diagnostic]:
        yield from super().write_problems(lake, schema)
        if not is_utf8(self.json_options.character_set):
            yield self.json_options.problem("encoding", "JSON is written only as UTF-8, as its standard asks")


def _plain_copy(folder: Path, encoding: str, file: SourceFile) -> str:
    with open_text(file, encoding) as text, fresh_path(folder, ".json").open("w", encoding="utf-8") as out:
        shutil.copyfileobj(text, out)
    return out.name


def _exact_copy(folder: Path, encoding: str, schema: t.Schema, file: SourceFile) -> str:
    return quoted_copy(folder, schema, _plain_copy(folder, encoding, file))


def _as_read(type_: t.DataType) -> t.DataType:
    """Leaves are read as text and then checked, as an engine would round 1.5 into an integer."""
    if isinstance(type_, t.DecimalType) and type_.precision > 15:  # As text, it would pass through a double.
        return t.DecimalType(38, 38 - type_.precision + type_.scale)
    return t.STRING
