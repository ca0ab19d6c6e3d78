"""Sends a table to a sink. A table of the project remembers what was sent, so that a run sends only changes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Literal

from pydantic import InstanceOf
from sqlglot import exp

from millpond.actions.base import Runnable, StagedOutputs, Step
from millpond.actions.rows.saving import SkippedWrite
from millpond.diagnostics import Diagnostic, ProjectError, RunError
from millpond.engines import Engine, Frame, trees
from millpond.sql.flink.catalog import ARRIVAL, SortKey
from millpond.sql.flink.expressions import over
from millpond.sql.flink.terms import fill
from millpond.sql.flink.versions import windowed
from millpond.sqrl.actions import Plan
from millpond.stores.change import Change, Keys, Replaces
from millpond.stores.columns.evolution import conform
from millpond.stores.store import Contents

ROWS = "_rows"
"""What an encoding calls the rows to send."""
GONE = "_gone"
"""Their last column, which marks a key that has ceased to exist."""
_DIGEST, _COPY = "_digest", "_copy"


class ExportAction(Runnable):
    """The sink is published before the memory of it: after a crash between the two, rows are sent again."""

    ignored_settings = "input_ids output_ids query encoding keeps_sent"

    input_ids: tuple[str, ...]
    output_ids: tuple[str, str]
    """The sink, and the table of what it was sent."""
    query: InstanceOf[Plan]
    """The rows in the sink's columns, and then their arrival."""
    encoding: InstanceOf[exp.Query] | None = None
    delivery: Literal["log", "upsert log", "table", "overwrite"] = "table"
    key: tuple[str, ...] = ()
    clock_columns: tuple[str, ...] = ()
    """They differ from run to run, which makes no row new."""
    keeps_sent: bool = False
    """A row can only go because its file has been cleared away, so it stays in the sink."""

    def lacks(self) -> Iterator[Diagnostic]:
        return iter(self.query.lacking)

    def plan(self, step: Step, inputs: Mapping[str, Frame]) -> dict[str, Frame]:
        rows = self._numbered(step.engine, self.query.frame(step.engine, inputs, self.origin))
        encoded = self._encoded(step.engine, rows)
        if problems := list(step.lake.store(self.output_ids[0]).write_problems(step.lake, encoded.schema)):
            raise ProjectError(problems)
        return dict(zip(self.output_ids, (encoded, rows), strict=True))

    def stage(self, step: Step) -> StagedOutputs | None:
        if (inputs := self.read_inputs(step)) is None:
            return None
        engine = step.engine
        sink, memory = map(step.lake.open, self.output_ids)
        rows = self._numbered(engine, self.query.frame(engine, inputs, self.origin))
        is_kept = memory.exists and (sink.exists or "log" in self.delivery)
        sent = conform(engine, (memory.read() if is_kept else None) or engine.empty(rows.schema), rows.schema)
        if self.keeps_sent and memory.exists and memory.columns() == rows.schema:
            rows = engine.materialize(rows)
            rows = engine.union([rows, _without(engine, sent, rows, self.key or (_DIGEST, _COPY))])
        remembered = memory.stage(
            Change(conform(engine, rows, memory.accept(rows.schema, replacing=True)), "everything")
        )
        rows = remembered.written()
        new, gone = _without(engine, rows, sent, (_DIGEST, _COPY)), _without(engine, sent, rows, (_DIGEST, _COPY))
        counts = {"inserted": engine.count(new), "deleted": 0 if self.delivery == "log" else engine.count(gone)}
        if not any(counts.values()) and is_kept:
            return StagedOutputs({one.store.id: SkippedWrite(one) for one in (sink, memory)}, {"inserted": 0})
        given, replaces = self._change(engine, sink, rows, sent, new, gone if counts["deleted"] else None)
        given = conform(engine, given, sink.accept(given.schema, replacing=replaces == "everything"))
        return StagedOutputs(
            dict(zip(self.output_ids, (sink.stage(Change(given, replaces)), remembered), strict=True)), counts
        )

    def _change(
        self, engine: Engine, sink: Contents, rows: Frame, sent: Frame, new: Frame, gone: Frame | None
    ) -> tuple[Frame, Replaces]:
        if self.delivery == "overwrite":
            return self._encoded(engine, rows), "everything"
        if self.delivery == "upsert log":
            return self._encoded(engine, new, gone and _without(engine, gone, rows, self.key)), "nothing"
        if self.key:
            keys = engine.select(engine.union([new, gone] if gone else [new]), *map(trees.column, self.key))
            distinct = engine.derive(trees.select(keys).distinct(copy=False), keys)
            return self._encoded(engine, new), Keys(engine.materialize(distinct))
        if not gone:
            return self._encoded(engine, new), "nothing"
        if (present := sink.read()) and engine.count(present) != engine.count(sent):
            message = f"rows that were sent to '{sink.store.id}' have changed, and it also holds rows from elsewhere"
            raise RunError(message, self.origin, "give the sink a place of its own, or use INSERT OVERWRITE")
        return self._encoded(engine, rows), "everything"

    def _numbered(self, engine: Engine, rows: Frame) -> Frame:
        """Equal rows are told apart by a count. Of several rows with one key, the last counts."""
        steady = [trees.column(name) for name in rows.schema.names if name not in (*self.clock_columns, ARRIVAL)]
        digest = fill("sha2(to_json(struct(0 AS _, $*)), 256)", *steady)
        rows = engine.select(rows, exp.Star(), trees.named(digest, _DIGEST))
        order = [SortKey(name, descending=True).node() for name in (ARRIVAL, _DIGEST)]
        copy = windowed(fill("row_number()"), over([trees.column(name) for name in self.key or (_DIGEST,)], order))
        rows = engine.select(rows, exp.Star(), trees.named(copy, _COPY))
        return engine.select(rows, where=fill("$0 = 1", trees.column(_COPY))) if self.key else rows

    def _encoded(self, engine: Engine, rows: Frame, gone: Frame | None = None) -> Frame:
        names = [name for name in rows.schema.names if name not in (ARRIVAL, _DIGEST, _COPY)]
        marked = [
            engine.select(frame, exp.Star(), trees.named(trees.literal(frame is gone), GONE))
            for frame in (rows, gone)
            if frame
        ]
        both = engine.union(marked)
        ordered = trees.select(both, *map(trees.column, [*names, GONE] if self.encoding else names))
        ordered.set("order", exp.Order(expressions=[SortKey(name).node() for name in (ARRIVAL, _DIGEST)]))
        frame = engine.derive(ordered, both)
        return engine.sql(self.encoding, {ROWS: frame}) if self.encoding else frame


def _without(engine: Engine, rows: Frame, others: Frame, key: tuple[str, ...]) -> Frame:
    same = trees.same_key(key, "own", "other")
    return engine.derive(trees.join(trees.select(rows, alias="own"), "LEFT ANTI", others, "other", same), rows, others)
