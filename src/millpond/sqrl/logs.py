"""The log of an unbounded source, which keeps each of its rows for good, and the action that fills it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress

from pydantic import InstanceOf
from sqlglot import exp

from millpond import sql
from millpond.actions.base import StagedOutputs, Step
from millpond.diagnostics import Diagnostic, MillpondError, Origin
from millpond.engines import Frame, trees
from millpond.sql.flink.catalog import ARRIVAL, MADE, WATERMARK
from millpond.sql.flink.terms import fill
from millpond.sql.types import BIGINT, Schema
from millpond.sqrl.actions import Plan, ScriptAction
from millpond.sqrl.lateness import late_rows
from millpond.sqrl.units import delta_settings
from millpond.stores.columns.evolution import conform, fits, trimmed
from millpond.stores.store import Contents, Lake
from millpond.stores.tables.delta.table import DeltaLakeTableDataObject

NUMBERS = "_numbers"
"""What the query of an endless generator calls the numbers of its new rows, which are in the column `id`."""
_LONGEST_GENERATED_MILLISECONDS = 60_000


class LogTable(DeltaLakeTableDataObject):
    """The rows that have come through the API, or from an unbounded source."""

    ignored_settings = "required"

    columns: str
    required: tuple[str, ...] = ()
    """The columns that cannot be null."""

    def declared_schema(self, lake: object) -> Schema:
        return sql.parse_schema(self.columns)

    def check(self, lake: Lake) -> Iterator[Diagnostic]:
        yield from super().check(lake)
        if self.is_local(lake) and not lake.pipeline.confined:
            with suppress(MillpondError, OSError):  # Reading it reports that.
                yield from self.misfits(self.open(lake))

    def misfits(self, contents: Contents) -> Iterator[Diagnostic]:
        """Finds the declared columns that cannot hold what the log has stored."""
        if not contents.exists or not (stored := contents.columns()):
            return
        for name, type_ in self.declared_schema(None):
            if (old := stored.find(name)) and not fits(trimmed(old.type, type_), type_):
                message = f"the stored rows have {old.type} in '{name}', which {type_} cannot hold"
                hint = (
                    f"keep the type and CAST it in a query, or give the column a new name; the rows are{contents.place}"
                )
                yield Diagnostic(message, self.origin, hint)
        if self.required and (rows := contents.read()):
            engine = contents.lake.engine
            counts = (
                trees.call("count", trees.column(name) if stored.find(name) else exp.Null()) for name in self.required
            )
            [(total, *filled)] = engine.rows(engine.select(rows, trees.count_all(), *counts))
            for name, count in zip(self.required, filled, strict=True):
                if count < total:
                    message = f"'{name}' cannot be null, and {total - count:,} of the stored rows have no value for it"
                    yield Diagnostic(message, self.origin, "leave out NOT NULL, and COALESCE it in a query")


def log_table(id_: str, schema: Schema, required: tuple[str, ...], origin: Origin | None, doc: str | None) -> LogTable:
    settings = {**delta_settings(id_, origin, doc), "columns": sql.spark_ddl(schema), "required": required}
    return LogTable.model_construct(**settings, save_mode="Append")  # type: ignore[arg-type]


def last_arrival(contents: Contents) -> int:
    """The greatest arrival in a log, or 0."""
    if not contents.exists or not (rows := contents.read()):
        return 0
    engine = contents.lake.engine
    return engine.rows(engine.select(rows, trees.call("max", trees.column(ARRIVAL))))[0][0] or 0


def _next_millisecond(lake: Lake, log: Contents) -> int:
    """The run's time. If that has not moved on, a time after all logs' rows, as windows compare their arrivals."""
    now = int(lake.now.timestamp() * 1000)
    if now > last_arrival(log) // 1000:
        return now
    logs = (id_ for id_, store in lake.pipeline.data_objects.items() if isinstance(store, LogTable))
    return max(last_arrival(lake.open(id_)) for id_ in logs) // 1000 + 1


class IntakeAction(ScriptAction):
    """Appends what is new in an unbounded source to its log, each row with its arrival."""

    ignored_settings = "watermark times rows_per_second"

    watermark: InstanceOf[Plan] | None = None
    """From the log to the source's watermark, if that follows its rows."""
    times: InstanceOf[Plan] | None = None
    """Likewise, to what tells whether each row was late."""
    rows_per_second: float | None = None
    """For a source that makes up its rows, and so has no input."""

    def stage(self, step: Step) -> StagedOutputs | None:
        outputs = super().stage(step)
        if outputs and self.times:
            log = self.output_id
            rows = conform(step.engine, outputs.staged[log].written(), self.times.columns[log])
            times = self.times.frame(step.engine, {log: rows}, self.origin)
            outputs.warnings += late_rows(step.engine, step.lake.pipeline, log, times)
        return outputs

    def transform(self, step: Step, inputs: Mapping[str, Frame], mistakes: list[Diagnostic]) -> dict[str, Frame]:
        if self.rows_per_second:
            inputs = {NUMBERS: self._numbers(step, self.rows_per_second)}
        rows = super().transform(step, inputs, mistakes)[self.output_id]
        if not rows.known_schema or not rows.schema.find(ARRIVAL):
            return {self.output_id: rows}
        values: dict[str, trees.Node] = {name: trees.column(name) for name in rows.schema.names}
        if self.watermark:
            values[WATERMARK] = trees.cast(exp.Null(), BIGINT)
        if step.context.phase == "Exec":
            log = step.lake.open(self.output_id)
            first = _next_millisecond(step.lake, log) * 1000
            values[ARRIVAL] = trees.cast(
                fill("row_number() OVER (ORDER BY $0) + $1", values[ARRIVAL], first - 1), BIGINT
            )
            if MADE in values:
                values[MADE] = trees.cast(trees.literal(first), BIGINT)
            if self.watermark:
                values[WATERMARK] = trees.cast(trees.literal(self._watermark_so_far(log)), BIGINT)
        named = (trees.named(value, name) for name, value in values.items())
        return {self.output_id: step.engine.select(rows, *named)}

    def _numbers(self, step: Step, rate: float) -> Frame:
        """Those of the rows for the time since the last ones, up to a minute; at first, for one second."""
        first = count = 0
        if step.context.phase == "Exec":
            log = step.lake.open(self.output_id)
            now = int(step.lake.now.timestamp() * 1000)
            since = max(last_arrival(log) // 1000 or now - 1000, now - _LONGEST_GENERATED_MILLISECONDS)
            first = step.engine.count(rows) if log.exists and (rows := log.read()) else 0
            count = max(int(now * rate // 1000) - int(since * rate // 1000), 0 if first else 1)
        return step.engine.sql(exp.select("id").from_(exp.Table(this=fill("range($0, $1)", first, first + count))), {})

    def _watermark_so_far(self, log: Contents) -> int | None:
        assert self.watermark
        if not log.exists or not (rows := log.read()):
            return None
        engine = log.lake.engine
        rows = conform(engine, rows, self.watermark.columns[self.output_id])
        mark: int | None = engine.rows(self.watermark.frame(engine, {self.output_id: rows}, self.origin))[0][0]
        return mark
