"""The tables of an unbounded source: its log, its rows with their computed columns, and its watermark."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from sqlglot import exp

from millpond.actions.modes.state import DataObjectStateIncrementalMode
from millpond.diagnostics import ProjectError
from millpond.model import ActionMetadata, Element
from millpond.model.settings import SettingOrigins
from millpond.sql.flink import types as f
from millpond.sql.flink.catalog import ARRIVAL, MADE, RETRACTED, WATERMARK, FlinkCatalog, Stored, Stream, TableShape
from millpond.sql.flink.rules.times import local_milliseconds
from millpond.sql.flink.streams import milliseconds
from millpond.sql.flink.syntax import nodes as n
from millpond.sql.flink.terms import Term, fill
from millpond.sql.trees import column, named
from millpond.sql.types import BIGINT, Field, Schema
from millpond.sqrl.actions import Plan
from millpond.sqrl.connectors.connector import Connector, select
from millpond.sqrl.declarations import Declaration
from millpond.sqrl.expiring import TopicIntakeMode
from millpond.sqrl.external import DECLARED, declared_rows, with_computed_columns
from millpond.sqrl.lateness import LOCAL_TIME, TIME
from millpond.sqrl.logs import IntakeAction, log_table
from millpond.sqrl.packages import Package
from millpond.sqrl.script import Mutation, ScriptTable
from millpond.sqrl.units import Unit, Units
from millpond.stores.store import Store

_MARK = f.FlinkColumn("watermark", f.BIGINT)
_IDLE_TIMEOUT = ("engines", "flink", "config", "table.exec.source.idle-timeout")
_UNITS = {
    "|ms|millis?|milliseconds?": 1,
    "s|secs?|seconds?": 1000,
    "m|min|minutes?": 60_000,
    "h|hours?": 3_600_000,
    "d|days?": 86_400_000,
}


class UnboundedSource:
    """A table of CREATE TABLE whose rows come from mutations, if it has no connector, or from an unbounded one."""

    def __init__(
        self, declaration: Declaration, catalog: FlinkCatalog, id_: str, units: Units, connector: Connector | None
    ) -> None:
        self._declaration = declaration
        self._units = units
        self._is_changelog = bool(connector and connector.is_changelog)
        self._delay = _delay(declaration)
        self.log = units.new_id(f"{id_}-log")
        self.watermark_id: str | None = None
        """The data object that has its watermark, if that follows its rows."""
        extra = [ARRIVAL, MADE, RETRACTED] if self._is_changelog else [ARRIVAL]
        result = with_computed_columns(declaration, catalog, self.log, extra)
        time = result.shape.event_time
        stamp = declaration.metadata.get(time or "")
        is_stamped = not connector and stamp is not None and stamp.metadata == "timestamp"
        stream = Stream(self.log, self._delay)
        if time and not is_stamped and time not in result.shape.streams:
            self.watermark_id = units.new_id(f"{id_}-watermark")
            stream = Stream(self.log, self._delay, Stored(self.watermark_id, self.watermark_id, TableShape((_MARK,))))
            if not self._is_changelog:
                result = with_computed_columns(declaration, catalog, self.log, [ARRIVAL, WATERMARK])
        self.stream = stream
        streams = {**result.shape.streams, **dict.fromkeys([time, WATERMARK] if time else [], (stream,))}
        self.result = result._replace(shape=replace(result.shape, streams=streams))
        """The table's query over `DECLARED`."""

    def add_watermark_table(self, table: ScriptTable) -> ScriptTable | None:
        """Defines the table that has the watermark of this one, if it needs one."""
        if not (id_ := self.watermark_id):
            return None
        source = table.data_object
        own = ScriptTable(f"_{id_}", (_MARK,), id_, f.schema([_MARK]), base=f"_{id_}", origin=table.origin)
        definition = (table.event_time, self._delay)
        plan = Plan({"": self._watermark(source.lower())}, {source: table.stored}, definition=(definition,))
        self._units.by_id[id_] = Unit([source], partial(self._units.table, own, plan, [source]), own)
        return own

    @property
    def _time(self) -> Term:
        shape = self.result.shape
        return next(Term(column(name), type_) for name, type_, _ in shape.columns if name == shape.event_time)

    def _watermark(self, source: str) -> exp.Query:
        return select(source, {_MARK.name: fill("max($0 - $1)", milliseconds(self._time), self._delay or 0)})

    def _times(self, source: str) -> exp.Query:
        times = {TIME: milliseconds(self._time), LOCAL_TIME: local_milliseconds(self._time)}
        return select(source, {**times, WATERMARK: column(WATERMARK)})

    def mutation_elements(self, mutation: Mutation, table: ScriptTable) -> list[Element]:
        return self._from_log(table, mutation.stored, {DECLARED: _everything(self.log)})

    def intake_elements(self, connector: Connector, table: ScriptTable, *, written: bool) -> list[Element]:
        store = connector.store(written=written)
        stores = [store] if store else []
        steps = declared_rows(connector)
        watermark = times = None
        if self._is_changelog:
            assert isinstance(store, Store)
            records = store.declared_schema(connector.files.lake)
            assert records
            schema = Schema((*records, Field(ARRIVAL, BIGINT), Field(MADE, BIGINT)))
            stored = self._from_log(table, schema, {store.id.lower(): _everything(self.log), **steps}, connector)
            steps = {"": _everything(store.id).select(*(named(connector.position(), one) for one in (ARRIVAL, MADE)))}
        else:
            schema = f.schema((*self._declaration.stored, *self.result.shape.extra))
            from_log = {DECLARED: _everything(self.log)}
            stored = self._from_log(table, schema, from_log)
            if self.watermark_id:
                marking = {**from_log, "_rows": self.result.tree, "": self._watermark("_rows")}
                watermark = Plan(marking, {self.log: schema}, definition=())
                times = replace(watermark, steps={**marking, "": self._times("_rows")})
        lacking = tuple(dict.fromkeys(connector.lacking))
        origins = SettingOrigins(table.origin)
        intake = IntakeAction(
            id=self.log,
            type="ScriptAction",
            written=origins,
            metadata=ActionMetadata.model_construct(feed=self._units.feed),
            input_ids=tuple(one.id for one in stores),
            output_id=self.log,
            query=Plan(steps, connector.columns(), lacking, definition=(connector.definition(),), reads_connector=True),
            watermark=watermark,
            times=times,
            rows_per_second=connector.rows_per_second,
        )
        kind = TopicIntakeMode if "kafka" in connector.name else DataObjectStateIncrementalMode
        mode = kind.model_construct(type="DataObjectStateIncrementalMode", written=origins)
        intake = intake.model_copy(update={"execution_mode": mode if store else None, "on_change": "forward"})
        return [*connector.connections, *stores, stored[0], intake, *stored[1:]]

    def _from_log(
        self, table: ScriptTable, schema: Schema, steps: Mapping[str, exp.Query], connector: Connector | None = None
    ) -> list[Element]:
        """The log, and then the table that these steps make of it."""
        required = () if connector else tuple(name for name, type_, _ in self._declaration.stored if not type_.nullable)
        log = log_table(self.log, schema, required, self._declaration.table.at.origin, table.doc)
        definition = (self.result.definition, connector.definition()) if connector else (self.result.definition,)
        plan = Plan({**steps, "": self.result.tree}, {log.id: schema}, definition=definition)
        return [log, *self._units.table(table, plan, [log.id], [log.id])]


def idle_timeout(package: Package) -> int | None:
    """The milliseconds of Flink's setting. A bare number counts as those, and 0 turns it off."""
    given = str(package.get(*_IDLE_TIMEOUT, default=0))
    match = re.fullmatch(r"(\d+) *([a-z]*)", given.strip().lower())
    unit = match and next((size for names, size in _UNITS.items() if re.fullmatch(names, match[2])), None)
    if not (match and unit):
        raise ProjectError(f"'{given}' is not a duration", package.origin(*_IDLE_TIMEOUT), 'write it like "30 s"')
    return int(match[1]) * unit or None


def _everything(id_: str) -> exp.Query:
    return exp.select("*").from_(exp.table_(id_.lower(), quoted=True))


def _delay(declaration: Declaration) -> int | None:
    """The milliseconds by which a watermark is behind its column, if they are a constant."""
    given = declaration.table.watermark
    if isinstance(given, n.FunctionCall) and given.name == "-" and len(given.arguments) == 2:
        time, span = given.arguments
        if isinstance(time, n.Name) and isinstance(span, n.Constant) and span.kind == "INTERVAL":
            return int(span.text)
    if isinstance(given, n.FunctionCall) and given.name == "source_watermark":
        return 0
    return 0 if given is None or isinstance(given, n.Name) else None
