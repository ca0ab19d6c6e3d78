"""Turns definitions and declarations into the tables, functions and sinks of a script."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial

from millpond.diagnostics import ProjectError, suggest
from millpond.model import Element
from millpond.model.user_functions import PythonFunction
from millpond.sql import Session
from millpond.sql.flink import types as f
from millpond.sql.flink.catalog import FlinkCatalog, Stored, Translated, UserFunction, VersionedSource, View
from millpond.sql.flink.queries import translate, versions_of
from millpond.sql.flink.syntax import nodes as n
from millpond.sql.flink.syntax.tokens import Place
from millpond.sqrl import external, functions
from millpond.sqrl.actions import Plan
from millpond.sqrl.compiled import Script
from millpond.sqrl.connectors import connector_for
from millpond.sqrl.connectors.connector import Connector
from millpond.sqrl.declarations import Declaration
from millpond.sqrl.external import Sink
from millpond.sqrl.hints import Preface
from millpond.sqrl.modules import ScriptFiles
from millpond.sqrl.script import Function, ScriptTable
from millpond.sqrl.statements import Definition
from millpond.sqrl.unbounded import UnboundedSource, idle_timeout
from millpond.sqrl.units import Unit, Units, schemas_read, stored_schema

_UPSERTING = ("upsert-kafka", "upsert-kafka-safe")


@dataclass
class Namespace:
    """The names that one script sees, with those of the scripts that it has imported in place."""

    prefix: str = ""
    """Empty for the main script, whose tables alone get endpoints."""
    catalog: FlinkCatalog = field(default_factory=FlinkCatalog)
    places: dict[str, Place] = field(default_factory=dict)
    declarations: dict[str, Declaration] = field(default_factory=dict)
    inlined: set[str] = field(default_factory=set)

    def claim(self, name: str, at: Place) -> None:
        if name in self.places:
            hint = "give one of them another name; an import takes AS"
            raise at.error(f"'{name}' is already defined at {self.places[name].origin}", hint)
        self.places[name] = at


class TableCompiler:
    """Compiles a script's definitions and declarations, one after another."""

    def __init__(self, script: Script, files: ScriptFiles, units: Units, session: Session) -> None:
        self.script = script
        self.files = files
        self.units = units
        self.session = session
        self.sinks: dict[str, Sink] = {}
        """By the id of their table."""
        self.of: dict[str, ScriptTable] = {}
        """By data object."""
        self.python_functions: dict[str, PythonFunction] = {}
        """All that the pipeline has, by their names in the engine."""

    def declare_function(self, function: UserFunction) -> None:
        self.session = replace(
            self.session, functions={**self.session.functions, function.name: function.returns.spark}
        )

    def define(self, statement: Definition, space: Namespace, preface: Preface) -> None:
        name = statement.path[-1]
        at = statement.at
        view = View(name, statement.query, space.catalog, tuple(statement.parameters or ()), statement.returns)
        if len(statement.path) == 2:
            self._relate(statement, view, space, preface)
        elif statement.parameters is not None or statement.returns is not None or "test" in preface.hints:
            if "test" in preface.hints and statement.parameters:
                raise at.error("a test cannot take arguments")
            function = self._function(view, preface, at)
            space.catalog.tables[name] = view
            self._expose(function, space, preface, subscribes=statement.subscribes)
        else:
            stored = self._derive(space.prefix + name, view, preface, at)
            self.register(name, stored, space, preface, at, subscribes=statement.subscribes)

    def _function(self, view: View, preface: Preface, at: Place, parent: ScriptTable | None = None) -> Function:
        function, result = functions.function_of(view, preface, at, parent)
        if result.lacking:
            raise ProjectError(result.lacking)
        functions.check(function, result, self.session)
        function.base = self._base(result)
        return function

    def _base(self, result: Translated) -> str | None:
        """A table that has no endpoint lends its type only for the sake of its relationships."""
        if not result.like or not (table := self.of.get(result.like.data_object)):
            return None
        base = self.script.tables[table.base]
        return base.name if base.relationships or not (base.name.startswith("_") or "." in base.name) else None

    def _relate(self, statement: Definition, view: View, space: Namespace, preface: Preface) -> None:
        (owner, name) = statement.path
        at = statement.at
        stored = space.catalog.tables.get(owner, False)
        if stored is None:
            return
        if not isinstance(stored, Stored):
            hint = "only a table can have a relationship" if stored else suggest(owner, space.catalog.tables)
            raise at.error(f"'{owner}' is not a table", hint)
        parent = self.of[stored.data_object]
        if statement.subscribes or "test" in preface.hints:
            raise at.error("a relationship cannot be a subscription or a test")
        if parent.base != parent.name:
            parent.relationships, parent.base = dict(self.script.tables[parent.base].relationships), parent.name
            for endpoint in filter(None, (self.script.queries.get(owner), self.script.subscriptions.get(owner))):
                endpoint.base = parent.name
        if name in parent.relationships or any(column.name == name for column in parent.columns):
            raise at.error(f"'{owner}' has a field '{name}' already")
        parent.relationships[name] = replace(self._function(view, preface, at, parent), kind="relationship")

    def _derive(self, name: str, view: View, preface: Preface, at: Place) -> Stored:
        result = translate(view)
        query = view.query
        source = view.catalog.tables.get(".".join(query.source.parts)) if isinstance(query, n.Latest) else None
        stored = Stored(name, self.units.new_id(name), result.shape, versions_of(query, source), view)
        stored, table = self.record(_with_traits(stored, result), preface, at)
        table.limit = result.limit
        table.base = self._base(result) or name
        plan = Plan({"": result.tree}, schemas_read(result), definition=(result.definition,), closings=result.closings)
        build = partial(self.units.table, table, plan, list(result.reads))
        self.units.by_id[table.data_object] = Unit(list(result.reads), build, table, result.lacking)
        return stored

    def record(self, stored: Stored, preface: Preface, at: Place) -> tuple[Stored, ScriptTable]:
        names = [column.name for column in stored.shape.columns]
        preface.check(names)
        shape = replace(stored.shape, columns=functions.documented(stored.shape.columns, preface))
        if key := preface.columns("primary_key", names):
            is_unique = bool(shape.key) and set(shape.key) <= set(key) and not stored.collapses
            stored = replace(stored, collapses=not is_unique)
            shape = replace(shape, key=key)
        stored, id_ = replace(stored, shape=shape), stored.data_object
        if shape.extra and id_ in self.units.read_outside:
            stored = replace(stored, data_object=self.units.new_id(f"{id_}-ordered"))
        table = ScriptTable(
            stored.name, shape.columns, stored.data_object, stored_schema(stored), shape.key, shape.order
        )
        table.event_time = shape.event_time
        table.base = stored.name
        table.hints = preface.hints
        table.doc = preface.doc
        table.origin = at.origin
        self.script.tables[table.name] = self.of[table.data_object] = table
        if table.data_object != id_:
            self.units.add_plain_copy(id_, table)
        return stored, table

    def register(
        self, name: str, stored: Stored, space: Namespace, preface: Preface, at: Place, *, subscribes: bool = False
    ) -> None:
        space.catalog.tables[name] = stored
        if not space.prefix and (not name.startswith("_") or "test" in preface.hints):
            if unit := self.units.by_id.get(stored.data_object):
                unit.is_wanted = True
            endpoint = functions.endpoint_of(name, self.of[stored.data_object], stored, preface, at)
            self._expose(endpoint, space, preface, subscribes=subscribes)

    def _expose(self, function: Function, space: Namespace, preface: Preface, *, subscribes: bool) -> None:
        if space.prefix:
            return
        if "test" in preface.hints:
            self.script.tests[function.name] = function
        elif not (function.name.startswith("_") or {"no_query", "workload"} & set(preface.hints)):
            (self.script.subscriptions if subscribes else self.script.queries)[function.name] = function

    def declare(self, name: str, declaration: Declaration, space: Namespace, preface: Preface, at: Place) -> None:
        space.declarations[name] = declaration
        if not declaration.stored and "connector" in declaration.table.options and declaration.table.like:
            return  # A sink that takes the columns of what is exported to it.
        has_engine = bool({"engine", "exec", "insert"} & set(preface.hints))
        if space.prefix and not declaration.table.options and not has_engine:
            return  # It only lends its columns to LIKE.
        declaration.check()
        is_internal = "connector" not in declaration.table.options
        if is_internal and declaration.table.options and not has_engine:
            raise at.error(f"the table '{name}' has options, but no 'connector'")
        full = space.prefix + name
        id_ = self.units.new_id(full)
        self.script.declarations[full] = declaration
        connector = None if is_internal else self._connector(declaration, id_)
        is_unbounded = is_internal or bool(connector and connector.is_unbounded)
        is_changelog = bool(connector and is_unbounded and connector.is_changelog)
        if is_unbounded:
            source = UnboundedSource(declaration, space.catalog, id_, self.units, connector)
            result = source.result
        else:
            arrival = f.STRING if connector and connector.is_folder else f.BIGINT
            result = external.with_computed_columns(declaration, space.catalog, extra_type=arrival)
        rows = Stored(full, id_, result.shape, is_unbounded=is_unbounded, updates=is_changelog)
        if not (
            declaration.key and (is_internal or is_changelog or declaration.table.options["connector"][0] in _UPSERTING)
        ):
            stored, table = self.record(replace(rows, collapses=bool(declaration.key)), preface, at)
            rows = stored
            if declaration.key and (time := stored.shape.event_time):
                stored = replace(stored, versions=VersionedSource(stored, declaration.key, time))
        else:
            changes = replace(rows, name=f"_{full}.changes", data_object=self.units.new_id(f"{id_}-changes"))
            changes, table = self.record(replace(changes, shape=replace(result.shape, key=())), Preface(), at)
            rows = changes
            stored = self._upserted(full, id_, changes, declaration, preface, at)

        def elements() -> list[Element]:
            written = stored.data_object in self.sinks
            own = connector_for(declaration, id_, self.files)
            if is_unbounded:
                made = source.intake_elements(own, table, written=written)
            else:
                made = external.source_elements(own, table, result, self.units, written=written)
            return made if written else [*made, *own.for_bad_records(self.units.feed)]

        unit = Unit([], elements, table, result.lacking, is_folder=bool(connector and connector.is_folder))
        self.units.by_id[table.data_object] = unit
        if is_unbounded:
            unit.is_folder = False
            source.stream.rows = rows
            source.stream.idle_timeout = idle_timeout(self.script.package)
            if watermark := source.add_watermark_table(table):
                self.script.tables[watermark.name] = watermark
        if is_internal:
            mutation = external.mutation_of(declaration, name, source.log, preface)
            mutation.watermark = source.watermark_id
            self.script.mutations[full] = mutation
            unit.build = partial(source.mutation_elements, mutation, table)
        self.register(name, stored, space, preface, at)

    def _connector(self, declaration: Declaration, id_: str) -> Connector | None:
        """None for one that cannot be read. That is a mistake only if something needs its rows."""
        try:
            connector = connector_for(declaration, id_, self.files)
            if connector.is_unbounded:
                connector.rows()
        except ProjectError:
            return None
        return connector

    def use_as_pattern(self, name: str) -> None:
        """A table with no connector that another is LIKE only lends its columns, unless a hint gives it an engine."""
        table = self.script.tables.get(name)
        if table and name in self.script.mutations and not {"engine", "exec", "insert"} & set(table.hints):
            del self.script.mutations[name]
            self.script.queries.pop(name, None)
            self.units.by_id[table.data_object].is_wanted = False

    def _upserted(
        self, name: str, id_: str, changes: Stored, declaration: Declaration, preface: Preface, at: Place
    ) -> Stored:
        """The last row of each key."""
        key = [n.Name(at, [part]) for part in declaration.key]
        time = changes.shape.event_time
        query = n.Latest(n.TableReference([name], at=at), key, [], at=at)
        view = View(name, query, FlinkCatalog({name: changes}))
        result = translate(view)
        versions = VersionedSource(changes, declaration.key, time) if time else None
        stored, table = self.record(_with_traits(Stored(name, id_, result.shape, versions, view), result), preface, at)
        plan = Plan({"": result.tree}, schemas_read(result), definition=(result.definition,))
        reads = [changes.data_object]
        self.units.by_id[table.data_object] = Unit(reads, partial(self.units.table, table, plan, reads), table)
        return stored


def _with_traits(stored: Stored, result: Translated) -> Stored:
    """The table with what its query has inherited from its sources, or made of them."""
    is_unbounded = any(table.is_unbounded for table in result.reads.values())
    stored = replace(stored, is_unbounded=is_unbounded, mixes_streams=result.mixes_streams)
    return replace(stored, updates=result.updates, repeats_rows=result.repeats_rows)
