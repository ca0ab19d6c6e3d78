"""Adds the tables and exports of scripts to a pipeline."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from zoneinfo import ZoneInfo

from millpond import sql
from millpond.diagnostics import Diagnostic, ProjectError, suggest
from millpond.model import Action, Connection, DataObject, Element, Pipeline
from millpond.model.secrets import Secret
from millpond.render import Tree
from millpond.sql.flink.syntax.tokens import Place
from millpond.sql.types import Schema
from millpond.sqrl.compiled import Script
from millpond.sqrl.compiler import Compiler
from millpond.sqrl.exports import ExportAction
from millpond.sqrl.hints import Preface
from millpond.sqrl.modules import ScriptFiles
from millpond.sqrl.packages import Package, read_packages
from millpond.sqrl.tables import Namespace, TableCompiler
from millpond.sqrl.units import Units
from millpond.stores.views import view_name

ColumnsOf = Callable[[Pipeline, str], Schema | None]
"""Tells the columns that a data object of a pipeline will have."""

_ZONE = ("engines", "flink", "config", "table.local-time-zone")
_SPARK_ZONE = "spark.sql.session.timeZone"


def add_scripts(
    pipeline: Pipeline,
    tree: Tree,
    packages: Sequence[str] = (),
    overrides: Sequence[str] = (),
    columns_of: ColumnsOf = lambda pipeline, id_: None,
) -> tuple[Pipeline, list[Script], list[Diagnostic]]:
    """The pipeline as far as the scripts' mistakes allow, the scripts, and those mistakes. Nothing is written.

    `packages` are the package files and scripts that were named; without any, the project's own are found.
    """
    scripts: list[Script] = []
    diagnostics: list[Diagnostic] = []
    try:
        for package in read_packages(tree, packages, overrides):
            pipeline = _in_time_zone(pipeline, package)
            with closing(ScriptFiles(tree, package)) as files:
                assembly = _Assembly(pipeline, files, columns_of)
                pipeline = assembly.compile()
            scripts.append(assembly.script)
            diagnostics += assembly.diagnostics
        if not scripts and tree.find(".sqrl"):
            hint = "name its package file, or put it at the top of the project"
            diagnostics.append(Diagnostic(f"{tree.find('.sqrl')[0]} is not compiled", hint=hint, severity="warning"))
    except ProjectError as error:
        diagnostics += error.diagnostics
    return pipeline, scripts, list(dict.fromkeys(diagnostics))


def _in_time_zone(pipeline: Pipeline, package: Package) -> Pipeline:
    """A run has one zone, and scripts need ANSI mode."""
    options = pipeline.options
    origin = package.origin(*_ZONE)
    if not options.ansi:
        raise ProjectError("scripts cannot run with ANSI mode turned off", options.origin_of("spark_options"))
    if (zone := str(package.get(*_ZONE, default=options.time_zone))) == options.time_zone:
        return pipeline
    try:
        ZoneInfo(zone)
    except (KeyError, ValueError, OSError):
        raise ProjectError(f"unknown time zone '{zone}'", origin, "use a name such as Europe/Zurich") from None
    if pipeline.actions or _SPARK_ZONE in options.spark_options:
        message = f"the script's time zone is {zone}, and the rest of the project has {options.time_zone}"
        raise ProjectError(message, origin, f'set global.sparkOptions."{_SPARK_ZONE}" to the same')
    settings = {**options.spark_options, _SPARK_ZONE: Secret(zone, origin)}
    return replace(pipeline, options=options.model_copy(update={"spark_options": settings}))


class _Assembly:
    def __init__(self, pipeline: Pipeline, files: ScriptFiles, columns_of: ColumnsOf) -> None:
        self._pipeline = pipeline
        self._files = files
        self._columns_of = columns_of
        package = files.package
        if not (main := package.get("script", "main")):
            raise ProjectError(
                "the package names no script", package.settings.origin, 'add "script": {"main": "x.sqrl"}'
            )
        self._main = package.name_of(str(main))
        if not files.path(self._main).is_file():
            hint = suggest(self._main, files.tree.find(".sqrl"))
            raise ProjectError(f"there is no script {self._main}", package.origin("script", "main"), hint)
        self.script = Script(posixpath.basename(self._main).removesuffix(".sqrl"), package, files=files)
        taken = {view_name(id_) for id_ in (*pipeline.data_objects, *pipeline.actions)}
        self._units = Units(taken, self.script.name, pipeline.readers)
        self._tables = TableCompiler(self.script, files, self._units, sql.Session(time_zone=pipeline.options.time_zone))
        self._tables.python_functions |= pipeline.options.python_udfs
        self._compiler = Compiler(self._tables, self._imported_columns)
        self.diagnostics = self._compiler.diagnostics

    def compile(self) -> Pipeline:
        self._compiler.run(self._main, self._files.root, Namespace(), Preface())
        script = self.script
        units = self._units
        for id_ in self._tables.sinks.keys() & units.by_id.keys():  # A sink is read only if a query does so.
            units.by_id[id_].is_wanted = False
            script.queries.pop(self._tables.of[id_].name, None)
        self._name_mutations()
        script.sinks = list(self._tables.sinks.values())
        script.time_zone = self._pipeline.options.time_zone
        elements: list[Element] = []
        failed: set[str] = set()
        for id_ in units.needed(self._roots()):
            unit = units.by_id[id_]
            elements += (made := self._built(unit.build) if failed.isdisjoint(unit.reads) else [])
            failed.update([] if made else [id_])
            self.diagnostics += unit.lacking
        for sink in (sink for sink in self._tables.sinks.values() if sink.queries and failed.isdisjoint(sink.reads)):
            elements += self._built(lambda: sink.elements(units, self._files))  # noqa: B023
        script.exports += [element.id for element in elements if isinstance(element, ExportAction)]
        pipeline = self._with(elements)
        script.tables = {name: x for name, x in script.tables.items() if x.data_object in pipeline.data_objects}
        return pipeline

    def _roots(self) -> Iterator[str]:
        script = self.script
        units = self._units
        for function in (*script.queries.values(), *script.subscriptions.values(), *script.tests.values()):
            yield from function.reads
        for table in script.tables.values():
            if table.data_object not in units.by_id:
                yield from (id_ for function in table.relationships.values() for id_ in function.reads)
        yield from (id_ for sink in self._tables.sinks.values() for id_ in sink.reads)
        yield from self._pipeline.readers
        yield from self._mutated
        yield from (mutation.watermark for mutation in script.mutations.values() if mutation.watermark)
        for id_, unit in units.by_id.items():
            if unit.is_wanted and not any(units.by_id[read].lacking for read in units.needed([id_])):
                yield id_

    def _name_mutations(self) -> None:
        """Those of a namespace go by their own names too."""
        given = self.script.mutations
        self.script.mutations = {}
        self._mutated = [self.script.tables[name].data_object for name in given]
        for mutation in given.values():
            if self.script.mutations.setdefault(mutation.name, mutation) is not mutation:
                self.diagnostics.append(Diagnostic(f"there is a mutation '{mutation.name}' already", mutation.origin))

    def _built(self, build: Callable[[], Iterable[Element]]) -> list[Element]:
        try:
            return list(build())
        except ProjectError as error:
            self.diagnostics += error.diagnostics
            self.script.embedded_only += error.diagnostics
            return []

    def _imported_columns(self, id_: str, at: Place) -> Schema:
        """The data object may itself be made from tables that the script has defined so far."""
        known = self._pipeline.data_objects
        if id_ not in known:
            raise at.error(f"unknown data object '{id_}'", suggest(id_, known, listing="the data objects are"))
        elements: list[Element] = []
        for needed in self._units.needed(self._pipeline.readers):
            with suppress(ProjectError):
                elements += self._units.by_id[needed].build()
        if not (schema := self._columns_of(self._with(elements), id_)):
            hint = "declare its schema or that of its source; a table that it is made from has to be defined first"
            if self._pipeline.confined:
                hint = f"a push is checked without reading data or running code: {hint}"
            raise at.error(f"the columns of '{id_}' are not known", hint)
        return schema

    def _with(self, elements: Sequence[Element]) -> Pipeline:
        """The pipeline with these elements, and with the functions that the script has imported."""
        pipeline = self._pipeline
        return replace(
            pipeline,
            connections={**pipeline.connections, **{x.id: x for x in elements if isinstance(x, Connection)}},
            data_objects={**pipeline.data_objects, **{x.id: x for x in elements if isinstance(x, DataObject)}},
            actions={**pipeline.actions, **{x.id: x for x in elements if isinstance(x, Action)}},
            options=pipeline.options.model_copy(update={"python_udfs": dict(self._tables.python_functions)}),
        )
