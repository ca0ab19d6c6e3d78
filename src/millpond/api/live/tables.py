"""Holds the tables of scripts in the server's database, and passes each change of their inputs through them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from millpond.api.live.database import Database, Reader, RowDelta, only_value
from millpond.api.live.sources import blamed_on, evaluated, reading_action, script_actions
from millpond.api.live.updates import TableQuery, Update, appending, replacing
from millpond.api.live.windows import Cause, ClosingWindows
from millpond.diagnostics import DataError, RunError
from millpond.engines import Frame
from millpond.engines.duckdb.connection import identifier
from millpond.sql.flink.catalog import ARRIVAL, idle_timeout_of
from millpond.sql.flink.streams import Progress, with_all_closed
from millpond.sql.types import Schema
from millpond.sqrl.actions import ScriptAction
from millpond.sqrl.logs import LogTable
from millpond.stores.columns.evolution import conform
from millpond.stores.selection import Range, Selection
from millpond.stores.store import Lake

_CHECKED = "checked "
_LEAST_DELETED_FOR_REWRITE = 2048


class _Source(NamedTuple):
    """A table that is loaded from outside the database."""

    inputs: frozenset[str]
    """The data objects whose changes concern it."""
    update: Callable[[], Update]


class ServedTables:
    """The tables that a server or a test answers from. They are never published to the lake."""

    def __init__(self, lake: Lake, database: Database, more: Collection[str] = ()) -> None:
        """It has the data objects that requests read, and `more`."""
        self._lake = lake
        self._database = database
        self._engine = database.engine
        self._sources: dict[str, _Source] = {}
        self._queries: list[TableQuery] = []
        self._windows: dict[str, ClosingWindows] = {}
        self._progress: dict[str, Progress] = {}
        self._deleted = Counter[str]()
        self._sizes = Counter[str]()
        self._is_loaded = False
        actions = script_actions(lake.pipeline, [*database.stored, *more], with_intakes=database.is_test)
        made = {action.output_id for action in actions}
        for id_, schema in database.stored.items():
            if id_ not in made:
                self._add_source(id_, [id_], partial(self._read, id_, schema))
        for action in actions:
            with blamed_on(action.origin):
                self._add(action, made)
        self.inputs = frozenset[str]().union(*(source.inputs for source in self._sources.values()))

    def _add(self, action: ScriptAction, made: Collection[str]) -> None:
        lake = self._lake
        if self._database.is_test:
            action = action.model_copy(update={"query": replace(action.query.rewritten(with_all_closed), closings=())})
        if action.query.reads_connector:
            self._add_source(action.output_id, action.inputs, partial(self._evaluate, action))
            return
        names = {id_: id_ for id_ in action.inputs}
        for id_ in set(action.inputs).difference(made):
            if isinstance(store := lake.store(id_), LogTable):
                self._sources[id_] = _Source(frozenset([id_]), partial(self._read_log, store))
            else:
                names[id_] = _CHECKED + id_
                self._add_source(names[id_], [id_], partial(self._evaluate, reading_action(action, id_)))
        self._queries.append(query := TableQuery(lake, self._engine, action, names))
        query.statement()  # A transaction does not see the Python functions that are added after its start.
        if len(closings := action.query.closings) == 1 and not idle_timeout_of(closings[0].streams):
            self._windows[query.id] = ClosingWindows(query)

    def _add_source(self, name: str, inputs: Collection[str], rows: Callable[[], Frame]) -> None:
        self._sources[name] = _Source(frozenset(inputs), lambda: replacing(name, self._engine.compile(rows())))

    @property
    def follows_clock(self) -> bool:
        """Whether a table changes as time passes."""
        return any(query.ages for query in self._queries)

    def orders_arrivals(self, logs: Collection[str]) -> bool:
        """Whether rows of these logs meet a watermark that moves without them: by the clock, or by another stream."""
        for query in self._queries:
            streams = [stream for closing in query.action.query.closings for stream in closing.streams]
            actions = script_actions(self._lake.pipeline, [query.id]) if streams else []
            read = {id_ for action in actions for id_ in action.logs}
            if not read.isdisjoint(logs) and (len(read) > 1 or not all(stream.watermark for stream in streams)):
                return True
        return False

    def _read(self, id_: str, schema: Schema) -> Frame:
        rows = self._lake.read(self._lake.open(id_)) or self._engine.empty(schema)
        return self._engine.cache(conform(self._engine, rows, schema))

    def _evaluate(self, action: ScriptAction) -> Frame:
        with blamed_on(action.origin):
            return self._engine.cache(evaluated(self._lake, action))

    def _read_log(self, store: LogTable) -> Update:
        """Reads only the rows that have arrived since the last time, if the others are still there."""
        engine = self._engine
        contents = self._lake.open(store.id)
        schema = store.declared_schema(None)

        def rows(*ranges: Range) -> Frame:
            found = contents.read(Selection(ranges=ranges)) if contents.exists else None
            return engine.cache(conform(engine, found or engine.empty(schema), schema))

        if self._is_loaded and schema.find(ARRIVAL):
            with self._database.reading() as reader:
                [(last,)] = reader.run(f"SELECT coalesce(max({ARRIVAL}), 0) FROM {identifier(store.id)}")
            new = rows(Range(ARRIVAL, low=last + 1))
            if contents.exists and contents.row_count() == self._sizes[store.id] + engine.count(new):
                return appending(store.id, engine.compile(new))
        return replacing(store.id, engine.compile(rows()))

    def load(self) -> None:
        """Computes all tables for the first time."""
        sources = {name: source.update() for name, source in self._sources.items()}
        with self._database.writing() as writer:
            for name, update in sources.items():
                self._create(writer, name, update)
            for query in self._queries:
                with blamed_on(query.action.origin):
                    if windows := self._windows.get(query.id):
                        rows, self._progress[query.id] = windows.first_rows(writer)
                    else:
                        rows = query.statement()
                    self._create(writer, query.id, replacing(query.id, rows))
        self._is_loaded = True

    def _create(self, writer: Reader, name: str, update: Update) -> None:
        self._sizes[name] = _count(writer, update.before[0])
        writer.run(update.after[-1])

    def refresh(self, changed: Collection[str]) -> dict[str, RowDelta]:
        """Reads these inputs again, and catches up with the clock. If it fails, every table stays as it was."""
        sources = self._sources.items()
        updates = {name: source.update() for name, source in sources if not source.inputs.isdisjoint(changed)}
        return self._apply(updates, is_mutation=False)

    def append(self, log: str, rows: Frame, store: Callable[[], None]) -> dict[str, RowDelta]:
        """Takes in new rows of a log. Nobody sees them unless all tables, and then `store`, have succeeded."""
        updates = {log: appending(log, self._engine.compile(rows))} if log in self._sources else {}
        return self._apply(updates, store, is_mutation=True)

    def watermark(self, id_: str) -> int | None:
        """The value in a table that has a watermark."""
        with self._database.reading() as reader:
            return only_value(reader, id_)

    def _apply(
        self, sources: Mapping[str, Update], store: Callable[[], None] = lambda: None, *, is_mutation: bool
    ) -> dict[str, RowDelta]:
        changes: dict[str, RowDelta] = {}
        progress = dict(self._progress)
        with self._database.writing() as writer:
            for name, source in sources.items():
                changes |= _changed(writer, name, source)
            cause = Cause(frozenset(changes), is_mutation)
            for query in self._queries:
                own = {id_: changes[name] for id_, name in query.names.items() if name in changes}
                update = None
                if windows := self._windows.get(query.id):
                    if own or query.ages:
                        update, progress[query.id] = windows.update(writer, own, progress[query.id], cause)
                elif own or (query.ages and not is_mutation):
                    update = query.update(own)
                if update:
                    with blamed_on(query.action.origin):
                        changes |= _changed(writer, query.id, update)
            store()
        self._progress = progress
        self._tidy(changes)
        return changes

    def _tidy(self, changes: Mapping[str, RowDelta]) -> None:
        """Rewrites each table that holds more deleted rows than live ones, as DuckDB would go on scanning them."""
        for name, delta in changes.items():
            self._sizes[name] += delta.added - delta.removed
            self._deleted[name] += delta.removed
            if self._deleted[name] > max(self._sizes[name], _LEAST_DELETED_FOR_REWRITE):
                with self._database.writing() as writer:
                    writer.run(f"CREATE OR REPLACE TABLE {identifier(name)} AS FROM {identifier(name)}")
                self._deleted[name] = 0


def _changed(writer: Reader, name: str, update: Update) -> dict[str, RowDelta]:
    for statement in update.before:
        _count(writer, statement)
    removed = _count(writer, update.removed) if update.removed else 0
    added = _count(writer, update.added)
    for statement in update.after:
        writer.run(statement)
    return {name: RowDelta(added, removed)} if added or removed else {}


def _count(writer: Reader, statement: str) -> int:
    """Runs a statement that computes rows, and gives their number."""
    try:
        return int(writer.run(statement)[0][0])
    except RunError as error:
        raise DataError(error.diagnostics) from error
