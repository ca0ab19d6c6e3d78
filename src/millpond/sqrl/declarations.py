"""CREATE TABLE, once it has what LIKE or a schema file adds."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from millpond.diagnostics import Diagnostic, suggest
from millpond.sql.flink import types as f
from millpond.sql.flink.syntax import nodes as n
from millpond.sql.flink.syntax.tokens import Place
from millpond.sqrl.modules import TABLE_FILE, ScriptFiles
from millpond.sqrl.packages import joined
from millpond.sqrl.schema_files import avro_columns, yaml_columns
from millpond.sqrl.statements import CreateTable

_IDLE_OPTIONS = {
    "*.fail-on-missing-field": "a missing field is null; declare its column NOT NULL",
    "scan.watermark.idle-timeout": "a source has one watermark, which its idle partitions do not hold back",
    "sink.partition-commit.policy.*": "a partition is complete when it appears, and gets no success file",
    "*json.map-null-key.*": "a map cannot have null as a key",
    "parquet.ignore-parse-errors": "only records in JSON or CSV can be skipped",
}


@dataclass(frozen=True)
class Declaration:
    """A CREATE TABLE with all its columns and options."""

    table: CreateTable
    folder: str
    """That of the file which has it."""
    data_file: str | None = None
    """The file that LIKE names, whose columns were discovered."""

    @property
    def key(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.table.key)

    @property
    def stored(self) -> tuple[f.FlinkColumn, ...]:
        """All columns but the computed ones. Those of the key and the event time cannot be null."""
        required = {*self.key, *(self.table.event_time or ())[:1]}
        return tuple(
            f.FlinkColumn(
                column.name, column.type.or_null(column.type.nullable and column.name not in required), column.doc
            )
            for column in self.table.columns
            if column.type
        )

    @property
    def metadata(self) -> dict[str, n.ColumnDefinition]:
        return {column.name: column for column in self.table.columns if column.metadata}

    @property
    def physical(self) -> tuple[f.FlinkColumn, ...]:
        return tuple(column for column in self.stored if column.name not in self.metadata)

    def with_columns(self, columns: Sequence[f.FlinkColumn]) -> Declaration:
        """These come first. One that the statement also has is as it says."""
        at = self.table.like[1] if self.table.like else self.table.at
        given = [n.ColumnDefinition(at, name, type_, doc=doc) for name, type_, doc in columns]
        return replace(self, table=replace(self.table, columns=_merged(given, self.table.columns)))

    def check(self) -> None:
        table = self.table
        seen = set()
        if not self.stored:
            hint = "list them, name a file with LIKE, or put a .schema.yml or .avsc of the same name beside it"
            raise table.at.error(f"the table '{table.name}' has no columns", hint)
        for column in table.columns:
            if column.name.lower() in seen:
                raise column.at.error(f"there is a column '{column.name}' already")
            seen.add(column.name.lower())
        names = [column.name for column in table.columns]
        for name, at in (*table.key, *filter(None, [table.event_time]), *((x, table.at) for x in table.partitions)):
            if name not in names:
                raise at.error(f"unknown column '{name}'", suggest(name, names, listing="the columns are"))


def _merged(inherited: Sequence[n.ColumnDefinition], own: Sequence[n.ColumnDefinition]) -> list[n.ColumnDefinition]:
    replacing = {column.name: column for column in own}
    names = {column.name for column in inherited}
    return [*(replacing.get(c.name, c) for c in inherited), *(c for c in own if c.name not in names)]


def declare(table: CreateTable, file: str, files: ScriptFiles, earlier: Mapping[str, Declaration]) -> Declaration:
    declaration = Declaration(table, posixpath.dirname(file))
    if not table.like:
        return _with_schema_file(declaration, file, files) if file.lower().endswith(TABLE_FILE) else declaration
    name, at = table.like
    if name == "*":
        return declaration
    if name in earlier:
        return _inherit(declaration, earlier[name])
    if not name.lower().endswith((".avsc", ".jsonl", ".csv", ".gz", ".gzip")):
        hint = suggest(name, earlier) or "it takes a table of CREATE TABLE, or a .jsonl, .csv or .avsc file"
        raise at.error(f"LIKE names the unknown table '{name}'", hint)
    found = files.find(joined(declaration.folder, name)) or files.find(files.package.name_of(name))
    if not found:
        near = map(posixpath.basename, files.listing(posixpath.dirname(joined(declaration.folder, name))))
        raise at.error(f"there is no file {joined(declaration.folder, name)}", suggest(posixpath.basename(name), near))
    if found.lower().endswith(".avsc"):
        return _with_avro(declaration, found, files)
    from millpond.sqrl.discovery import discover, is_csv

    options = {"connector": ("filesystem", at), "format": ("csv" if is_csv(found) else "json", at)}
    is_file = table.options.get("connector", options["connector"])[0] == "filesystem"
    table = replace(table, options={**options, **table.options}) if is_file else table
    return Declaration(table, declaration.folder, found).with_columns(discover(files, found, at.origin))


def _with_schema_file(declaration: Declaration, file: str, files: ScriptFiles) -> Declaration:
    stem = file[: -len(TABLE_FILE)]
    yaml = files.find(f"{stem}.schema.yml")
    avro = files.find(f"{stem}.avsc")
    if yaml and avro:
        raise declaration.table.at.error(f"both {yaml} and {avro} give its columns", "remove one")
    if avro:
        return _with_avro(declaration, avro, files)
    return declaration.with_columns(yaml_columns(files.text(yaml))) if yaml else declaration


def _with_avro(declaration: Declaration, file: str, files: ScriptFiles) -> Declaration:
    columns = avro_columns(files.text(file))
    options = declaration.table.options
    if any(name.endswith("timestamp_mapping.legacy") and value == "true" for name, (value, _) in options.items()):
        columns = retyped(f.row(columns), "TIMESTAMP_LTZ", "TIMESTAMP").fields
    return declaration.with_columns(columns)


def retyped(type_: f.Type, old: str, new: str) -> f.Type:
    fields = tuple(field._replace(type=retyped(field.type, old, new)) for field in type_.fields)
    items = tuple(retyped(item, old, new) for item in type_.items)
    return replace(type_, kind=new if type_.kind == old else type_.kind, items=items, fields=fields)


def _inherit(declaration: Declaration, parent: Declaration) -> Declaration:
    own = declaration.table
    other = parent.table

    def kept(part: str) -> bool:
        return part not in own.excluded

    columns = [c for c in other.columns if (kept("GENERATED") or c.type) and (kept("METADATA") or not c.metadata)]
    table = replace(
        own,
        columns=_merged(columns, own.columns),
        key=own.key or (other.key if kept("CONSTRAINTS") else []),
        event_time=own.event_time or (other.event_time if kept("WATERMARKS") else None),
        watermark=own.watermark or (other.watermark if kept("WATERMARKS") else None),
        partitions=own.partitions or (other.partitions if kept("PARTITIONS") else []),
        options={**(other.options if kept("OPTIONS") else {}), **own.options},
    )
    return Declaration(table, declaration.folder, parent.data_file if kept("OPTIONS") else None)


def idle_options(table: CreateTable) -> Iterator[Diagnostic]:
    """Warns of the options that change what Flink does with rows, and that nothing here follows."""
    for name, (value, at) in table.options.items():
        for pattern, hint in _IDLE_OPTIONS.items():
            if fnmatchcase(name, pattern) and value.lower() != "false":
                yield Diagnostic(f"the option '{name}' has no effect", at.origin, hint, "warning")


def place_of(declaration: Declaration, option: str) -> Place:
    return declaration.table.options.get(option, ("", declaration.table.at))[1]
