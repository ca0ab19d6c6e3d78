"""JSON and JSON Lines files."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Literal

from millpond.diagnostics import DataError
from millpond.engines import FILE_NUMBER, Frame, Output, WrittenFile, trees
from millpond.engines.duckdb.inspecting import json_structure
from millpond.model import Settings
from millpond.sql import types as t
from millpond.stores.files import Batch, FileStore, SourceFile
from millpond.stores.formats.conversion import Patterns, convert
from millpond.stores.lake import Lake

_LEAVES = {
    "BIGINT": t.BIGINT,
    "UBIGINT": t.BIGINT,
    "HUGEINT": t.DecimalType(38, 0),
    "DOUBLE": t.DOUBLE,
    "BOOLEAN": t.BOOLEAN,
}


class JsonOptions(Settings):
    """How JSON files are read."""

    date_format: str | None = None
    """A Spark pattern, for reading dates that are not ISO."""
    timestamp_format: str | None = None
    """A Spark pattern, for reading timestamps that are not ISO."""
    multi_line: bool = True
    """Accepted; the layout of each file is recognised."""
    mode: Literal["FAILFAST", "PERMISSIVE"] = "FAILFAST"
    """Accepted; malformed JSON always fails the read."""


class JsonFileDataObject(FileStore):
    """Files with one JSON object, an array of objects, or an object on each line, which is what it writes."""

    pattern: ClassVar[str] = "*.json*"

    json_options: JsonOptions = JsonOptions.model_construct()
    """Options for reading."""
    stringify: bool = False
    """Read every column as text."""

    def decode(self, lake: Lake, files: Sequence[SourceFile], schema: t.Schema | None) -> list[Batch]:
        engine, paths = lake.engine, [file.path for file in files]
        found = schema or _inferred(json_structure(paths))
        if not isinstance(found, t.StructType):
            raise DataError(f"{files[0].shown} holds no JSON object with a key", self.origin, "declare its 'schema'")
        schema = self.without_partitions(found)
        raw = engine.read_json(
            paths, t.Schema(tuple(t.Field(n, _as_read(type_)) for n, type_ in schema)), numbered=True
        )
        patterns = Patterns(self.json_options.date_format, self.json_options.timestamp_format)
        rows = convert(engine, raw, schema, patterns, partial(_locate, files), self.origin_of("schema_"))
        if self.stringify:
            text = [trees.named(trees.cast(trees.column(name), t.STRING), name) for name in schema.names]
            rows = engine.select(rows, *text, trees.column(FILE_NUMBER))
        return [Batch(files, rows)]

    def encode(self, lake: Lake, rows: Frame, folder: Path) -> list[WrittenFile]:
        return lake.engine.write(rows, folder, Output("json", self.partitions))


def _inferred(structure: Any) -> t.DataType:
    """Spark's rules: keys in the order of their names, and text for whatever is mixed."""
    if isinstance(structure, list):
        return t.ArrayType(_inferred(structure[0]))
    if not isinstance(structure, dict):
        return _LEAVES.get(structure, t.STRING)
    fields: dict[str, t.Field] = {}
    for name in sorted(structure):
        field = t.Field(name, _inferred(structure[name]))
        if fields.setdefault(name.lower(), field) is not field:
            raise DataError(f"the JSON keys '{fields[name.lower()].name}' and '{name}' differ only in letter case")
    return t.StructType(tuple(fields.values()))


def _as_read(type_: t.DataType) -> t.DataType:
    """Leaves are read as text and then checked, as an engine would round 1.5 into an integer."""
    if isinstance(type_, t.StructType):
        return t.StructType(tuple(t.Field(name, _as_read(inner)) for name, inner in type_))
    if isinstance(type_, t.ArrayType):
        return t.ArrayType(_as_read(type_.element))
    if isinstance(type_, t.MapType):
        return t.MapType(t.STRING, _as_read(type_.value))
    if isinstance(type_, t.DecimalType) and type_.precision > 15:  # As text, it would pass through a double.
        return t.DecimalType(38, 38 - type_.precision + type_.scale)
    return t.STRING


def _locate(files: Sequence[SourceFile], column: str, value: str) -> str | None:
    key = re.escape(column.rpartition(".")[2].replace("[]", ""))
    for pattern in (rf'"{key}"\s*:\s*"?{re.escape(value)}', re.escape(value)):
        search = re.compile(pattern, re.IGNORECASE).search
        for file in files:
            with Path(file.path).open(encoding="utf-8", errors="replace") as lines:
                if number := next((number for number, line in enumerate(lines, 1) if search(line)), None):
                    return f"{file.shown}:{number}"
    return None
