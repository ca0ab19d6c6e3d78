"""Runs a script's statements in order, following its imports."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from millpond.diagnostics import Diagnostic, ProjectError, Source, Text, suggest
from millpond.sql.flink import types as f
from millpond.sql.flink.catalog import ARRIVAL, AlreadyReportedError, Stored, TableShape, View
from millpond.sql.flink.queries import translate
from millpond.sql.flink.syntax import nodes as n
from millpond.sql.flink.syntax.tokens import Place, statements
from millpond.sql.types import Schema
from millpond.sqrl.declarations import Declaration, declare, idle_options
from millpond.sqrl.engine_hints import iceberg_hint, iceberg_sink
from millpond.sqrl.external import Sink
from millpond.sqrl.function_imports import PythonImports, import_library
from millpond.sqrl.hints import Preface, warnings_of
from millpond.sqrl.modules import DATA_FILE, TABLE_FILE, Location
from millpond.sqrl.statements import (
    TOO_DEEP,
    CreateFunction,
    CreateTable,
    Definition,
    Export,
    Import,
    Mistaken,
    Statement,
    parse_script,
)
from millpond.sqrl.tables import Namespace, TableCompiler

DATA_OBJECTS = "dataObjects"
"""The first part of the path that imports a data object of the configuration."""
_DATA_SUFFIXES = [f".{kind}{packing}" for kind in ("jsonl", "csv") for packing in ("", ".gz", ".gzip")]


@dataclass
class _Reading:
    """One script, as it is being compiled."""

    file: str
    folder: Location
    space: Namespace
    text: Text
    preface: Preface
    """That of the import which brought it in."""

    @cached_property
    def words(self) -> set[str]:
        """The names that it uses outside its imports, and does not define."""
        own = [tokens for tokens in statements(self.text) if tokens[0].key != "IMPORT"]
        return {token.value for tokens in own for token in tokens} - {x[0].value for x in own if x[1].key == ":="}


class Compiler:
    """Compiles a script's statements in order, following its imports."""

    def __init__(self, tables: TableCompiler, columns_of: Callable[[str, Place], Schema]) -> None:
        self.tables = tables
        self.files = tables.files
        self.script = tables.script
        self.diagnostics: list[Diagnostic] = []
        self._columns_of = columns_of
        self._python = PythonImports(tables)
        self._open: list[str] = []
        self._namespaces: dict[tuple[str, str], Namespace] = {}

    def run(self, file: str, config: Location, space: Namespace, preface: Preface, only: str | None = None) -> None:
        """With `only`, just the declarations that this table needs are read."""
        folder = config._replace(path=posixpath.dirname(file))
        reading = _Reading(file, folder, space, self.files.text(file, config.config), preface)
        parsed = parse_script(reading.text)
        if not parsed:
            raise ProjectError(f"the script {file} is empty", reading.text.locate(0))
        self._open.append(file)
        for statement in parsed:
            try:
                if only is None:
                    self._statement(statement, reading)
                else:
                    self._declaration_only(statement, reading, only)
            except (ProjectError, AlreadyReportedError, RecursionError) as error:
                cause = statement.at.error(*TOO_DEEP) if isinstance(error, RecursionError) else error
                self.diagnostics += cause.diagnostics if isinstance(cause, ProjectError) else []
                self._give_up(statement, space)
        self._open.pop()

    def _give_up(self, statement: Statement, space: Namespace) -> None:
        """What reads a table that is wrong is not reported as well."""
        name = statement.name if isinstance(statement, CreateTable | Mistaken) else None
        if isinstance(statement, Definition) and len(statement.path) == 1:
            name = statement.path[0]
        elif isinstance(statement, Import):
            name = statement.alias or statement.path[-1]
            space.catalog.is_incomplete = True
        if isinstance(statement, Import | CreateFunction):
            called = statement.name if isinstance(statement, CreateFunction) else str(name)
            space.catalog.user_functions.setdefault(called.lower(), None)
        if name:
            space.catalog.tables.setdefault(name, None)

    def _statement(self, statement: Statement, reading: _Reading) -> None:
        preface = statement.preface.under(reading.preface)
        space = reading.space
        self.diagnostics += warnings_of(statement.preface)
        if isinstance(statement, Mistaken):
            raise ProjectError(statement.diagnostics)
        if isinstance(statement, Import):
            self._import(statement, reading, preface)
        elif isinstance(statement, Export):
            self._export(statement, reading)
        elif isinstance(statement, CreateTable):
            space.claim(statement.name, statement.at)
            self.tables.declare(
                statement.name, self._declared(statement, reading.file, space), space, preface, statement.at
            )
        elif isinstance(statement, Definition):
            if len(statement.path) == 1:
                space.claim(statement.path[0], statement.at)
            self.tables.define(statement, space, preface)
        elif isinstance(statement, CreateFunction):
            self._python.create(statement, space)
        if isinstance(statement, Definition | CreateTable) and (at := iceberg_hint(preface)):
            self._copy_to_iceberg(
                statement.name if isinstance(statement, CreateTable) else ".".join(statement.path), space, at
            )

    def _copy_to_iceberg(self, name: str, space: Namespace, at: Place) -> None:
        stored = space.catalog.tables.get(name)
        if not isinstance(stored, Stored):  # A function or a test has no rows to store.
            return
        declaration = iceberg_sink(self.tables.of[stored.data_object], self.script.package, at)
        export = Export(at, n.Select([(n.Star(at), None)], n.TableReference([name], at=at), at=at), [name], at)
        result = translate(View("", export.query, space.catalog))
        sink = Sink(declaration, self.tables.units.new_id(f"{stored.data_object}-copy"))
        sink.add(export, result._replace(updates=True))
        self.tables.sinks[sink.id] = sink

    def _declaration_only(self, statement: Statement, reading: _Reading, name: str) -> None:
        if isinstance(statement, Import):
            self._import(statement, reading, Preface())
        elif isinstance(statement, Mistaken):
            raise ProjectError(statement.diagnostics)
        elif isinstance(statement, CreateTable):
            is_costly = statement.like and DATA_FILE.fullmatch(posixpath.basename(statement.like[0]))
            if statement.name.lower() == name.lower() or not is_costly:
                reading.space.declarations[statement.name] = self._declared(statement, reading.file, reading.space)

    def _declared(self, table: CreateTable, file: str, space: Namespace) -> Declaration:
        if table.like and table.like[0] in space.catalog.tables:
            if not (pattern := space.catalog.tables[table.like[0]]):
                raise AlreadyReportedError
            self.tables.use_as_pattern(pattern.name)
        self.diagnostics += idle_options(table)
        return declare(table, file, self.files, space.declarations)

    def _import(self, statement: Import, reading: _Reading, preface: Preface) -> None:
        *module, last = statement.path
        if statement.path[0] == "stdlib":
            return import_library(statement, reading.space)
        if module == [DATA_OBJECTS]:
            return self._import_data_object(statement, reading.space, preface)
        places = self.files.locations(module or ["."] if last == "*" else statement.path, reading.folder)
        for place in places:
            if last == "*":
                has_functions = self._python.all(place, statement, reading.space)
                if self._import_all(place, statement, reading, preface) or has_functions:
                    return None
            elif self._import_one(place, statement, reading, preface) or self._python.one(
                place, statement, reading.space
            ):
                return None
        for place in places:
            self._python.refuse_java(place, statement)
        raise self.files.not_found(statement.path, places, statement.at)

    def _import_all(self, place: Location, statement: Import, reading: _Reading, preface: Preface) -> bool:
        script = self.files.find(f"{place.path}.sqrl")
        names = self.files.listing(place.path)
        tables = [name for name in names if name.lower().endswith(TABLE_FILE)]
        if script and not tables:
            self._refuse_cycle(script, statement.at)
            if statement.alias:
                raise statement.at.error(
                    "a script that is imported with .* takes no AS", "leave out .* for a namespace"
                )
            if script not in reading.space.inlined:
                reading.space.inlined.add(script)
                self.run(script, place, reading.space, preface)
            return True
        found = sorted({*tables, *(name for name in names if self.files.may_discover(name))})
        for name in found:
            declaration = self._table_file(name, statement.at, reading.space)
            if declaration.stored:  # The others are sinks.
                stem = posixpath.basename(name).partition(".")[0].lower()
                self._bring(declaration, stem, statement, reading, preface, statement.alias or "")
        return bool(found)

    def _import_one(self, place: Location, statement: Import, reading: _Reading, preface: Preface) -> bool:
        if script := self.files.find(f"{place.path}.sqrl"):
            name = statement.alias or statement.path[-1]
            inner = self._namespace(script, place, name, statement.at)
            reading.space.catalog.is_incomplete |= inner.catalog.is_incomplete
            for own, table in inner.catalog.tables.items():
                reading.space.catalog.tables[f"{name}.{own}"] = table
            reading.space.declarations |= {f"{name}.{own}": found for own, found in inner.declarations.items()}
        elif declaration := self._find_table(place, statement.at, reading.space):
            self._bring(declaration, statement.path[-1], statement, reading, preface)
        return bool(script or declaration)

    def _namespace(self, script: str, place: Location, name: str, at: Place) -> Namespace:
        self._refuse_cycle(script, at)
        if (key := (script, repr(place.config))) not in self._namespaces:
            prefixes = {space.prefix for space in self._namespaces.values()}
            prefix = next(p for i in range(len(prefixes) + 1) if (p := f"{name}{i or ''}.") not in prefixes)
            self._namespaces[key] = Namespace(prefix)
            self.run(script, place, self._namespaces[key], Preface())
        return self._namespaces[key]

    def _refuse_cycle(self, script: str, at: Place) -> None:
        if script in self._open:
            cycle = " -> ".join([*self._open[self._open.index(script) :], script])
            raise at.error(f"imports form a cycle: {cycle}", "move what both need into a script of its own")

    def _find_table(self, place: Location, at: Place, space: Namespace) -> Declaration | None:
        """In a file of its own, in a script, under its own name in another file, or by discovery."""
        folder, name = posixpath.split(place.path)
        if file := self.files.find(place.path + TABLE_FILE):
            return self._table_file(file, at, space)
        if script := self.files.find(f"{folder}.sqrl"):
            self._refuse_cycle(script, at)
            self.run(script, place, inner := Namespace(f"{posixpath.basename(folder)}."), Preface(), only=name)
            if found := next((x for own, x in inner.declarations.items() if own.lower() == name.lower()), None):
                return found
            raise at.error(f"{script} has no CREATE TABLE {name}", suggest(name, inner.declarations))
        for file in self.files.listing(folder):
            if (
                file.lower().endswith(TABLE_FILE)
                and self._create_table(self.files.text(file)).name.lower() == name.lower()
            ):
                return self._table_file(file, at, space)
        data = next(filter(None, (self.files.find(place.path + suffix) for suffix in _DATA_SUFFIXES)), None)
        return self._table_file(data, at, space) if data and self.files.may_discover(data) else None

    def _table_file(self, file: str, at: Place, space: Namespace) -> Declaration:
        if file.lower().endswith(TABLE_FILE):
            return self._declared(self._create_table(self.files.text(file)), file, space)
        from millpond.sqrl.discovery import discover, table_file, table_text

        text = self.script.discovered[table_file(file)] = table_text(file, discover(self.files, file, at.origin))
        table = self._create_table(Text.of(Source(table_file(file), text, via=at.origin)))
        return Declaration(table, posixpath.dirname(file))

    def _create_table(self, text: Text) -> CreateTable:
        parsed = parse_script(text)
        if mistakes := [found for x in parsed if isinstance(x, Mistaken) for found in x.diagnostics]:
            raise ProjectError(mistakes)
        if len(parsed) != 1 or not isinstance(parsed[0], CreateTable):
            raise ProjectError(f"a {TABLE_FILE} file holds one CREATE TABLE", text.locate(0))
        return parsed[0]

    def _bring(
        self,
        declaration: Declaration,
        spelled: str,
        statement: Import,
        reading: _Reading,
        preface: Preface,
        prefix: str = "",
    ) -> None:
        """DataSQRL 0.7 names a table as its import does, and later ones as its definition does. Its use tells."""
        table = declaration.table
        names = [prefix + name for name in ((table.name, spelled) if table.like else (spelled, table.name))]
        name = next((name for name in names if name in reading.words), names[0])
        if statement.alias and statement.path[-1] != "*":
            name = statement.alias
        reading.space.claim(name, statement.at)
        preface = replace(table.preface.under(preface), doc=preface.doc or table.preface.doc)
        self.tables.declare(name, declaration, reading.space, preface, statement.at)

    def _import_data_object(self, statement: Import, space: Namespace, preface: Preface) -> None:
        id_ = statement.path[-1]
        at = statement.at
        columns = []
        for name, type_ in self._columns_of(id_, at):
            if not (own := f.from_spark(type_)):
                raise at.error(f"the column '{name}' of '{id_}' has the type {type_}", "declare the source's schema")
            columns.append(f.FlinkColumn(name, own))
        shape = TableShape(
            tuple(x for x in columns if x.name != ARRIVAL), tuple(x for x in columns if x.name == ARRIVAL)
        )
        name = statement.alias or id_.replace("-", "_")
        space.claim(name, at)
        stored, _ = self.tables.record(Stored(space.prefix + name, id_, shape), preface, at)
        self.tables.register(name, stored, space, preface, at)

    def _export(self, export: Export, reading: _Reading) -> None:
        result = translate(View("", export.query, reading.space.catalog))
        if result.lacking:
            raise ProjectError(result.lacking)
        if sink := self._sink(export.path, export.target_at, reading):
            sink.add(export, result)

    def _sink(self, path: Sequence[str], at: Place, reading: _Reading) -> Sink | None:
        space = reading.space
        name = ".".join(path)
        sinks = self.tables.sinks
        stored = space.catalog.tables.get(name, False)
        declaration = space.declarations.get(name)
        if stored is None:
            raise AlreadyReportedError
        if declaration and "connector" not in declaration.table.options:
            raise at.error(f"'{name}' gets its rows from the API, and cannot be written by a script")
        if not declaration and len(path) == 2 and path[0] in ("print", "logger", "log"):
            if path[0] == "logger" and self.script.package.get("compiler", "logger") == "none":
                return None
            options = {"connector": ("print", at), "print-identifier": (path[1], at)}
            declaration = Declaration(CreateTable(at, path[1], options=options), "")
            name = f"{name} {at.origin}"  # Tables with other columns may share a label.
        places = self.files.locations(path, reading.folder)
        declaration = declaration or next(filter(None, (self._find_table(x, at, space) for x in places)), None)
        if not declaration:
            if len(path) == 1:
                raise at.error(f"'{name}' is not a table of CREATE TABLE", suggest(name, space.declarations))
            raise self.files.not_found(path, places, at)
        key = stored.data_object if isinstance(stored, Stored) else name
        if key not in sinks:
            sinks[key] = Sink(declaration, key if isinstance(stored, Stored) else self.tables.units.new_id(path[-1]))
        return sinks[key]
