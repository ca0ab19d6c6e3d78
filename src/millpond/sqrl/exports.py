"""Sends a table to a sink. A table of the project remembers what was sent, so that a run sends only changes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, Literal, NamedTuple

from pydantic import InstanceOf
from sqlglot import exp

from millpond.actions.base import Runnable, StagedOutputs, Step
from millpond.actions.keyed.keys import extended
from millpond.actions.rows.saving import SkippedWrite
from millpond.diagnostics import Diagnostic, ProjectError, RunError
from millpond.engines import Engine, Frame, trees
from millpond.sql.flink.catalog import ARRIVAL, SortKey
from millpond.sql.flink.expressions import over
from millpond.sql.flink.terms import fill
from millpond.sql.flink.versions import windowed
from millpond.sql.types import Field, Schema
from millpond.sqrl.actions import Plan
from millpond.sqrl.folders import file_of
from millpond.stores.change import Change, Keys, Replaces
from millpond.stores.columns.evolution import conform
from millpond.stores.rows.difference import unmatched
from millpond.stores.rows.pending import distinct
from millpond.stores.store import Contents

ROWS = "_rows"
"""What an encoding calls the rows to send."""
GONE = "_gone"
"""Their last column, which marks a key that has ceased to exist."""
FILE = "_file"
"""For a row that comes from a folder, its file, as far as the query tells."""
_DIGEST = "_digest"
_COPY = "_copy"
_NOTE = "sent"
_GONE_FILE = ""
"""In place of the file of a row that is known to have outlived it."""


class _Summary(NamedTuple):
    """Of all rows that a sink with no key has been given. It is committed with them."""

    rows: int
    digest: int
    arrival: int
    """The last."""


class ExportAction(Runnable):
    """The sink is published before the memory of it: if the notes of the two differ, a run has ended between them."""

    ignored_settings = "input_ids output_ids query encoding folders"
    remembers_rows: ClassVar[bool] = True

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
    folders: tuple[str, ...] = ()
    """Inputs that are the tables of folders. A row that goes because its file is cleared away stays in the sink."""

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
        given = self.query.frame(engine, inputs, self.origin)
        rows = self._numbered(engine, given)
        is_kept = memory.exists and (sink.exists or "log" in self.delivery)
        sent = conform(engine, (memory.read() if is_kept else None) or engine.empty(rows.schema), rows.schema)
        if self.folders:
            files = _files(engine, [inputs[id_] for id_ in self.folders])
            if memory.exists and _sent_columns(memory.columns()) == _sent_columns(rows.schema):
                rows = self._with_outliving(engine, given, sent, files)
            rows = engine.union([rows, conform(engine, files, rows.schema)])
        remembered = memory.stage(
            Change(conform(engine, rows, memory.accept(rows.schema, replacing=True)), "everything")
        )
        rows = _rows_only(engine, remembered.written())
        sent = _rows_only(engine, sent)
        rewrites = False
        if unremembered := self._unremembered(step, sink):
            earlier = engine.select(rows, where=fill("$0 <= $1", trees.column(ARRIVAL), unremembered.arrival))
            if _summary(engine, earlier) == unremembered:
                sent = earlier
            elif not (rewrites := self._holds_only(sink, unremembered)) and not step.accepts_changes:
                message = f"'{sink.store.id}' was sent rows that were not noted, and their table has changed since"
                raise RunError(message, self.origin, "to go on, which may send those again, run with --accept-changes")
        new = unmatched(engine, rows, sent, (_DIGEST, _COPY))
        gone = unmatched(engine, sent, rows, (_DIGEST, _COPY))
        counts = {"inserted": engine.count(new), "deleted": 0 if self.delivery == "log" else engine.count(gone)}
        if not any(counts.values()) and is_kept and not unremembered:
            unsent = (SkippedWrite(sink), remembered if self.folders else SkippedWrite(memory))
            return StagedOutputs(dict(zip(self.output_ids, unsent, strict=True)), {"inserted": 0})
        replaces: Replaces
        if rewrites:
            given, replaces = self._encoded(engine, rows), "everything"
        else:
            given, replaces = self._change(engine, sink, rows, sent, new, gone if counts["deleted"] else None)
        given = conform(engine, given, sink.accept(given.schema, replacing=replaces == "everything"))
        staged = (sink.stage(Change(given, replaces)), remembered)
        note = {_NOTE: list(_summary(engine, rows))} if self._adds_rows else {}
        notes = dict.fromkeys(self.output_ids, note)
        return StagedOutputs(dict(zip(self.output_ids, staged, strict=True)), counts, notes=dict(notes))

    @property
    def _adds_rows(self) -> bool:
        """Whether a row that is sent again is there twice."""
        return not self.key and self.delivery != "overwrite"

    def _unremembered(self, step: Step, sink: Contents) -> _Summary | None:
        """What the sink was last given, if the memory does not know of that."""
        in_sink, in_memory = (step.notes.get(id_, {}).get(_NOTE) for id_ in self.output_ids)
        return _Summary(*in_sink) if self._adds_rows and in_sink and in_sink != in_memory and sink.exists else None

    def _holds_only(self, sink: Contents, given: _Summary) -> bool:
        """Whether the sink has no other rows than those that it was given, so that it can be written anew."""
        present = sink.read() if self.delivery == "table" and not self.folders else None
        return present is not None and sink.lake.engine.count(present) == given.rows

    def _with_outliving(self, engine: Engine, given: Frame, memory: Frame, files: Frame) -> Frame:
        """The query's rows, and those that were sent from files which have been cleared away since.

        Beside the rows, the memory has one for each file that was there, with no digest.
        """
        file = trees.column(FILE)
        sent = _rows_only(engine, memory)
        outliving = engine.select(unmatched(engine, sent, files, (FILE,)), where=fill("$0 IS NOT NULL", file))
        # A row of a join does not tell its files. It stays if it has gone together with some file.
        untraced = fill("$0 IS NULL", file)
        earlier = engine.select(memory, file, where=fill("$0 IS NULL", trees.column(_DIGEST)))
        if len(self.folders) > 1:
            outliving = engine.select(sent, where=fill("$0 = $1", file, _GONE_FILE))
            untraced = fill("NOT ($0 <=> $1)", file, _GONE_FILE)
        kept = [outliving]
        if not engine.count(earlier) or engine.count(unmatched(engine, earlier, files, (FILE,))):
            before = self._numbered(engine, conform(engine, engine.select(sent, where=untraced), given.schema))
            gone = unmatched(engine, before, self._numbered(engine, given), self.key or (_DIGEST, _COPY))
            kept.append(extended(engine, gone, {FILE: trees.literal(_GONE_FILE)}))
        old = engine.union([conform(engine, rows, given.schema) for rows in kept])
        old = unmatched(engine, old, given, self.key) if self.key else old
        return self._numbered(engine, engine.union([given, old]))

    def _change(
        self, engine: Engine, sink: Contents, rows: Frame, sent: Frame, new: Frame, gone: Frame | None
    ) -> tuple[Frame, Replaces]:
        if self.delivery == "overwrite":
            return self._encoded(engine, rows), "everything"
        if self.delivery == "upsert log":
            return self._encoded(engine, new, gone and unmatched(engine, gone, rows, self.key)), "nothing"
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
        steady = [trees.column(name) for name in rows.schema.names if name not in (*self.clock_columns, ARRIVAL, FILE)]
        digest = fill("sha2(to_json(struct(0 AS _, $*)), 256)", *steady)
        rows = engine.select(rows, exp.Star(), trees.named(digest, _DIGEST))
        order = [SortKey(name, descending=True).node() for name in (ARRIVAL, _DIGEST)]
        copy = windowed(fill("row_number()"), over([trees.column(name) for name in self.key or (_DIGEST,)], order))
        rows = engine.select(rows, exp.Star(), trees.named(copy, _COPY))
        return engine.select(rows, where=fill("$0 = 1", trees.column(_COPY))) if self.key else rows

    def _encoded(self, engine: Engine, rows: Frame, gone: Frame | None = None) -> Frame:
        names = [name for name in rows.schema.names if name not in (ARRIVAL, FILE, _DIGEST, _COPY)]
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


def _files(engine: Engine, folders: Sequence[Frame]) -> Frame:
    """The names of the files that have rows in these tables. With several, each starts with a number."""
    names = []
    for number, rows in enumerate(folders):
        name = fill("concat($0, $1)", f"{number}/" if len(folders) > 1 else "", file_of(trees.column(ARRIVAL)))
        names.append(engine.select(rows, trees.named(name, FILE)))
    return engine.cache(distinct(engine, engine.union(names)))


def _summary(engine: Engine, rows: Frame) -> _Summary:
    digest = fill("coalesce(sum(CAST(conv(substr($0, 1, 7), 16, 10) AS bigint)), 0)", trees.column(_DIGEST))
    arrival = fill("coalesce(max($0), 0)", trees.column(ARRIVAL))
    return _Summary(*map(int, engine.rows(engine.select(rows, trees.count_all(), digest, arrival))[0]))


def _rows_only(engine: Engine, memory: Frame) -> Frame:
    return engine.select(memory, where=fill("$0 IS NOT NULL", trees.column(_DIGEST)))


def _sent_columns(schema: Schema | None) -> list[Field]:
    return [field for field in schema or () if field.name != FILE]
